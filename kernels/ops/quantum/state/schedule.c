#include "kernels/ops/quantum/state/schedule.h"

#include "kernels/core/util.h"

enum {
    /* From here on, the size of a pass counts for more than its launch. */
    LARGE_QUBITS = 24,
    SHORT_CIRCUIT = 4096,
    WIDE_WINDOW = 2048,
    NARROW_WINDOW = 256,
    STAGE_WINDOW = 128,
    /* So many gates are worth a pass of their own while the state is still small. */
    EARLY_GATES = 6,
};

typedef struct Planner {
    Schedule *schedule;
    const Geometry *geometry;
    uint64_t all;    /* the state's qubits */
    uint64_t lines;  /* those in every tile */
    uint64_t filled; /* those that have been in one */
    int tile_size;
    bool large;
} Planner;

static uint64_t fill_from_bottom(uint64_t chosen, uint64_t spare, int size) {
    for (spare &= ~chosen; spare && mask_count(chosen) < size; spare &= spare - 1)
        chosen |= mask_lowest(spare);
    return chosen;
}

/* Each qubit that leaves zero doubles the cost of every later pass. So a large state runs what it
 * can without a new one, and takes in the last few singly. */
static uint64_t choose_tile(const Planner *planner, const Queue *queue) {
    uint64_t filled = planner->filled | planner->lines;
    uint64_t empty = planner->all & ~filled;
    Search search = {planner->lines, planner->all, planner->tile_size};
    uint64_t tile = 0;
    if (planner->large && empty && planner->filled) {
        Search within = search;
        within.allowed = filled;
        tile = grouping_choose(queue, &within);
        search.costly = empty;
        search.costly_size = (mask_count(empty) + 1) / 2;
    }
    if (grouping_count(queue, tile) < EARLY_GATES)
        tile = grouping_choose(queue, &search);
    tile = fill_from_bottom(tile, filled, planner->tile_size);
    return fill_from_bottom(tile, UINT64_MAX, planner->tile_size);
}

/* Returns the stage's register qubits. */
static uint64_t add_stage(Planner *planner, Pass *pass, Queue *queue, uint64_t allowed) {
    Schedule *schedule = planner->schedule;
    int size = planner->geometry->stage;
    Search search = {0, allowed, size};
    uint64_t registers =
        fill_from_bottom(grouping_choose(queue, &search), pass->tile & ~planner->lines, size);
    Gate taken[GROUP_MAX_GATES];
    int count = grouping_take(queue, registers, taken);
    int first_gate = LIST_COUNT(FusedGate, &schedule->gates);
    schedule_fuse(schedule, taken, count, registers);
    schedule_stage(schedule, planner->geometry, pass, registers, first_gate);
    pass->stage_count++;
    return registers;
}

/* The first stage loads from the state, and the last stores to it. There the threads of a warp have
 * to run along the lines. */
static void add_stages(Planner *planner, Pass *pass, Queue *queue) {
    uint64_t off_lines = pass->tile & ~planner->lines;
    pass->first_registers = pass->last_registers = add_stage(planner, pass, queue, off_lines);
    while (queue->count > 0)
        pass->last_registers = add_stage(planner, pass, queue, pass->tile);
    if (pass->last_registers & planner->lines)
        pass->last_registers = add_stage(planner, pass, queue, off_lines);
}

static void add_pass(Planner *planner, Queue *queue) {
    Schedule *schedule = planner->schedule;
    Pass pass = {
        .tile = choose_tile(planner, queue),
        .filled = planner->filled,
        .first_stage = LIST_COUNT(Stage, &schedule->stages),
        .first_gate = LIST_COUNT(FusedGate, &schedule->gates),
    };
    Gate taken[GROUP_MAX_GATES];
    Queue own = {taken, grouping_take(queue, pass.tile, taken), STAGE_WINDOW};
    /* The last pass writes whatever no other has. */
    planner->filled |= queue->count > 0 ? pass.tile & planner->all : planner->all;
    pass.outer = planner->filled & ~pass.tile;
    if (planner->geometry->stage > 0)
        add_stages(planner, &pass, &own);
    else
        schedule_fuse(schedule, taken, own.count, pass.tile);
    pass.gate_count = LIST_COUNT(FusedGate, &schedule->gates) - pass.first_gate;
    LIST_ADD(&schedule->passes, pass);
}

Course schedule_add(Schedule *schedule, const Geometry *geometry, int qubits, Gate *gates,
                    int count, bool from_zero) {
    int tile_size = (int)max_i64(min_i64(qubits, geometry->tile), geometry->least_tile);
    Planner planner = {
        .schedule = schedule,
        .geometry = geometry,
        .all = mask_of(qubits) - 1,
        .lines = mask_of((int)min_i64(geometry->line, tile_size)) - 1,
        .filled = from_zero ? 0 : mask_of(qubits) - 1,
        .tile_size = tile_size,
        .large = qubits >= LARGE_QUBITS,
    };
    Course course = {.first_pass = LIST_COUNT(Pass, &schedule->passes),
                     .first_gate = LIST_COUNT(FusedGate, &schedule->gates)};
    Queue queue = {gates, count, count <= SHORT_CIRCUIT ? WIDE_WINDOW : NARROW_WINDOW};
    do {
        add_pass(&planner, &queue);
        course.pass_count++;
    } while (queue.count > 0);
    course.gate_count = LIST_COUNT(FusedGate, &schedule->gates) - course.first_gate;
    return course;
}

bool schedule_failed(const Schedule *schedule) {
    return schedule->passes.failed || schedule->stages.failed || schedule->gates.failed ||
           schedule->register_gates.failed || schedule->factors.failed;
}

void schedule_destroy(Schedule *schedule) {
    text_destroy(&schedule->passes);
    text_destroy(&schedule->stages);
    text_destroy(&schedule->gates);
    text_destroy(&schedule->register_gates);
    text_destroy(&schedule->factors);
}
