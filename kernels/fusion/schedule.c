/* Chooses a Schedule. Generated kernels are bound by memory, so it aims for wide accesses, many
 * bytes in flight, and few enough registers that a multiprocessor holds 1,024 threads. */
#include "kernels/fusion/schedule.h"

#include "kernels/core/util.h"

enum {
    WARP = 32,
    VECTOR_BYTES = 16,
    MAX_WIDTH = 8,
    LEAN_WIDTH = 4,
    LEAST_TEAM = 8,
    DATA_REGISTERS = 32, /* of a thread's 64 */
    RESIDENT_THREADS = 1024,
    LOOPING_TEAM = 512,
    MAX_SPLITS = 1024,
    GATHERED_PARTIALS = 4, /* that a thread should have to read */
    LINE_ELEMENTS = 64,    /* fill a cache line, at 16 bits each */
    PARTIAL_BYTES = 16,    /* a value and a position */
};

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return max_i64(low, min_i64(value, high));
}

static int power_of_two_from(int64_t count, int most) {
    int power = 1;
    while (power < count && power < most)
        power *= 2;
    return power;
}

static int element_bytes(const Program *program, int instruction) {
    return (int)dtype_size(program->instructions[instruction].dtype);
}

/* Every tensor is dense, so its other strides are multiples of the size of an axis with stride 1,
 * which the width divides. Vectors are therefore aligned. */
bool schedule_packs(const Schedule *schedule, int access) {
    return space_last_stride(walk_dense_space(&schedule->walk), access) == 1;
}

bool schedule_streams(const Schedule *schedule, int access) {
    const Program *program = schedule->walk.program;
    for (int axis = 0; axis < program->domain.rank; axis++)
        if (program->accesses[access].strides[axis] == 0)
            return false;
    return true;
}

/* The narrowest type gets whole vectors, unless the widest would then take more than two. */
static int choose_width(const Walk *walk) {
    const Program *program = walk->program;
    const Space *dense = walk_dense_space(walk);
    int64_t narrowest = VECTOR_BYTES / 4, widest = 1;
    for (int a = 0; a < program->access_count; a++) {
        if (space_last_stride(dense, a) != 1)
            continue;
        narrowest = min_i64(narrowest, element_bytes(program, program->accesses[a].instruction));
        widest = max_i64(widest, element_bytes(program, program->accesses[a].instruction));
    }
    int64_t width = min_i64(VECTOR_BYTES / narrowest, 2 * (VECTOR_BYTES / widest));
    width = min_i64(width, MAX_WIDTH);
    while (space_last_size(dense) % width != 0)
        width /= 2;
    return (int)width;
}

/* The registers that one chunk of a pass's streamed loads lands in. */
static int loaded_registers(const Schedule *schedule, const Needs *needs) {
    const Program *program = schedule->walk.program;
    int64_t registers = 0;
    for (int a = 0; a < program->load_count; a++) {
        int load = program->accesses[a].instruction;
        int lanes = schedule_packs(schedule, a) ? schedule->width : 1;
        if (needs->has[load] && schedule_streams(schedule, a))
            registers +=
                divide_up(lanes * element_bytes(program, load), 4) * (schedule->width / lanes);
    }
    return (int)registers;
}

/* The registers that one chunk of the values from earlier passes keeps while `pass` starts. */
static int held_registers(const Schedule *schedule, int pass, const Needs *known) {
    const Walk *walk = &schedule->walk;
    const Program *program = walk->program;
    Needs held = {0};
    for (int i = 0; i < program->instruction_count; i++) {
        bool is_later =
            instruction_reduces(&program->instructions[i]) ? walk->ready[i] > pass : !known->has[i];
        for (int k = 0; is_later && k < program->instructions[i].operand_count; k++)
            held.has[program->instructions[i].operands[k]] = true;
    }
    int registers = 0;
    for (int i = 0; i < program->instruction_count; i++)
        if (held.has[i] && known->has[i] && walk->varies[i])
            registers += schedule->width * (element_bytes(program, i) == 8 ? 2 : 1);
    return registers;
}

static int choose_chunks(const Schedule *schedule) {
    const Walk *walk = &schedule->walk;
    int64_t registers = 1;
    Needs known = {0};
    for (int pass = 0; pass <= walk->rounds; pass++) {
        Needs needs = walk_needs(walk, pass, &known);
        registers = max_i64(registers, loaded_registers(schedule, &needs) +
                                           held_registers(schedule, pass, &known));
        for (int i = 0; !schedule->loops && i < walk->program->instruction_count; i++)
            known.has[i] |= needs.has[i];
    }
    bool holds_row = walk->kind == WALK_ROWS && !schedule->loops;
    int most = schedule->width < 4 || (holds_row && schedule->width == 4) ? 8 : 4;
    return (int)clamp(DATA_REGISTERS / registers, 1, most);
}

/* Compiling takes time for each element that a thread may hold, and the most for wide vectors. So
 * a tensor that gives no thread more than one of those has a kernel of its own. */
static bool deserves_lean_kernel(const Schedule *schedule, int64_t vectors, int64_t threads) {
    return schedule->width >= LEAN_WIDTH && vectors <= threads;
}

static void plan_pointwise(Schedule *schedule, int64_t resident) {
    int64_t vectors = schedule->walk.span.count / schedule->width;
    bool is_lean = deserves_lean_kernel(schedule, vectors, resident);
    schedule->chunks = is_lean ? 1 : choose_chunks(schedule);
    schedule->used_chunks = (int)clamp(vectors / resident, 1, schedule->chunks);
    schedule->team = SCHEDULE_BLOCK;
    schedule->blocks = divide_up(vectors, SCHEDULE_BLOCK * schedule->used_chunks);
}

/* Splits rows until the device is full, but leaves each thread two turns of its loop. */
static void split_rows(Schedule *schedule, int64_t vectors, int64_t resident) {
    int64_t threads = schedule->blocks * schedule->team * schedule->teams;
    int64_t turns = vectors / (schedule->team * schedule->chunks);
    schedule->splits = (int)clamp(min_i64(resident / threads, turns / 2), 1, MAX_SPLITS);
}

static void plan_rows(Schedule *schedule, int64_t resident) {
    int64_t rows = schedule->walk.rows.count;
    int64_t vectors = schedule->walk.span.count / schedule->width;
    int64_t spare = clamp(resident / 2 / rows, LEAST_TEAM, SCHEDULE_MAX_TEAM);
    schedule->chunks = deserves_lean_kernel(schedule, vectors, spare) ? 1 : choose_chunks(schedule);
    int64_t team = divide_up(vectors, schedule->chunks);
    if (team > SCHEDULE_MAX_TEAM) {
        schedule->loops = true;
        schedule->chunks = choose_chunks(schedule);
        schedule->team = LOOPING_TEAM;
        schedule->blocks = rows;
        split_rows(schedule, vectors, resident);
        return;
    }
    /* More threads than the row needs: to read whole cache lines, or to fill an idle device. */
    team = max_i64(team, min_i64(vectors, min_i64(spare, SCHEDULE_BLOCK)));
    schedule->team = team <= WARP ? power_of_two_from(team, WARP) : (int)align_up(team, WARP);
    schedule->teams = team <= WARP ? SCHEDULE_BLOCK / 2 / schedule->team : 1;
    schedule->blocks = divide_up(rows, schedule->teams);
}

/* A block is at least `across` vectors wide, if the tensor is. */
static void shape_columns(Schedule *schedule, int across, int64_t resident) {
    int64_t vectors = schedule->walk.rows.count / schedule->width;
    int64_t length = schedule->walk.span.count;
    int largest = SCHEDULE_BLOCK / power_of_two_from(vectors, across);
    int64_t useful = min_i64(divide_up(length, schedule->chunks), divide_up(resident, vectors));
    schedule->team = power_of_two_from(useful, largest);
    schedule->teams = SCHEDULE_BLOCK / schedule->team;
    schedule->blocks = divide_up(vectors, schedule->teams);
    split_rows(schedule, length, resident);
}

/* Each block reads all the partial totals of its rows. Where those are many, narrower blocks need
 * fewer splits, and have more threads to read them. */
static void plan_columns(Schedule *schedule, int64_t resident) {
    schedule->loops = true;
    schedule->chunks = choose_chunks(schedule);
    shape_columns(schedule, WARP, resident);
    if (schedule->splits > GATHERED_PARTIALS * schedule->team)
        shape_columns(schedule, (int)min_i64(LINE_ELEMENTS / schedule->width, WARP), resident);
}

size_t schedule_partials_bytes(const Schedule *schedule) {
    if (schedule->splits == 1)
        return 0;
    return (size_t)schedule->walk.rows.count * schedule->splits * PARTIAL_BYTES;
}

void schedule_plan(const Walk *walk, int multiprocessors, Schedule *schedule) {
    const Program *program = walk->program;
    *schedule = (Schedule){
        .walk = *walk,
        .width = choose_width(walk),
        .long_indices = shape_count(&program->domain) > INT32_MAX,
        .teams = 1,
        .splits = 1,
    };
    int64_t resident = (int64_t)multiprocessors * RESIDENT_THREADS;
    if (walk->kind == WALK_POINTWISE)
        plan_pointwise(schedule, resident);
    else if (walk->kind == WALK_ROWS)
        plan_rows(schedule, resident);
    else
        plan_columns(schedule, resident);

    for (int i = 0; i < program->instruction_count; i++)
        if (instruction_reduces(&program->instructions[i]))
            schedule->workspace_bytes += schedule_partials_bytes(schedule);
}

int schedule_launch_count(const Schedule *schedule) {
    return schedule->splits == 1 ? 1 : schedule->walk.rounds + 1;
}

Grid schedule_grid(const Schedule *schedule, int launch) {
    const Walk *walk = &schedule->walk;
    bool walks = launch < walk->rounds || walk_pass_has_stores(walk, walk->rounds);
    bool team_along_y = walk->kind == WALK_COLUMNS;
    Grid grid = {.blocks = {(unsigned)schedule->blocks, walks ? schedule->splits : 1}};
    grid.threads[team_along_y] = (unsigned)schedule->team;
    grid.threads[!team_along_y] = (unsigned)schedule->teams;
    return grid;
}
