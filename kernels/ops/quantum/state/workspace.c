/* How many rows run at once, and where their scratch lies. */
#include "kernels/core/util.h"
#include "kernels/ops/quantum/state/simulator.h"

enum { MOST_ROWS = 1 << 20, WARP = 32, LEAST_SLICE = 8, BACKWARD_BLOCKS = 2048 };

/* Into how many interleaved slices each of so many readings of a state is cut. */
static int64_t count_slices(const Simulator *simulator, int64_t readings) {
    int64_t threads = simulator->engine.threads;
    int64_t wanted = max_i64(threads / max_i64(readings, 1), min_i64(threads, WARP));
    int64_t slices = 1;
    while (slices < wanted && slices * LEAST_SLICE < simulator->chunk.size)
        slices *= 2;
    return slices;
}

static int64_t count_slots(const Simulator *simulator, int64_t rows) {
    const Pass *pass = LIST_ITEMS(Pass, &simulator->passes) + simulator->backward.first_pass;
    if (pass->stage_count == 0)
        return 1;
    int64_t blocks = (int64_t)1 << mask_count(pass->outer);
    while (blocks > 1 && blocks * rows > BACKWARD_BLOCKS)
        blocks /= 2;
    return (blocks << mask_count(pass->tile & ~pass->first_registers)) / WARP;
}

/* The numbers in all levels of a tree. */
static int64_t tree_size(int64_t width) {
    int64_t size = width;
    while (width > 1) {
        width = fold_width(width);
        size += width;
    }
    return size;
}

static int most_gates_in_pass(const Simulator *simulator, Course course) {
    const Pass *passes = LIST_ITEMS(Pass, &simulator->passes) + course.first_pass;
    int most = 0;
    for (int i = 0; i < course.pass_count; i++)
        most = (int)max_i64(most, passes[i].gate_count);
    return most;
}

static int most_gates_in_course(const Simulator *simulator) {
    int most = simulator->backward.gate_count;
    for (int i = 0; i < LIST_COUNT(Course, &simulator->courses); i++)
        most = (int)max_i64(most, LIST_ITEMS(Course, &simulator->courses)[i].gate_count);
    return most;
}

/* The sums of a row. Their uses take turns. */
static int64_t count_sums(const Simulator *simulator, const Node *node, Workspace *workspace) {
    const Chunk *chunk = &simulator->chunk;
    workspace->measure_slices = count_slices(simulator, workspace->rows);
    workspace->expect_slices = count_slices(simulator, workspace->rows * chunk->group_count);
    int64_t most = 0;
    if (LIST_COUNT(Course, &simulator->courses) > 1)
        most = 2 * tree_size(workspace->measure_slices);
    if (node->outputs[CIRCUIT_EXPECTATIONS])
        most = max_i64(most, chunk->term_count * tree_size(workspace->expect_slices));
    if (node->outputs[CIRCUIT_SAMPLES])
        most = max_i64(most, tree_size(fold_width(chunk->size)));
    if (node->outputs[STATE_GRADIENT]) {
        workspace->moment_slots = count_slots(simulator, workspace->rows);
        most = max_i64(most, most_gates_in_pass(simulator, simulator->backward) * GATE_MOMENTS *
                                 tree_size(workspace->moment_slots));
    }
    return most;
}

static size_t take(Workspace *workspace, int64_t count_in_row, size_t size) {
    size_t offset = workspace->bytes;
    workspace->bytes += align_up((size_t)(workspace->rows * count_in_row) * size, DEVICE_ALIGNMENT);
    return offset;
}

static Workspace lay_out_rows(const Simulator *simulator, const Node *node, int64_t rows) {
    const Chunk *chunk = &simulator->chunk;
    size_t amplitude = (size_t)amplitude_bytes(chunk->wide);
    bool backward = node->outputs[STATE_GRADIENT];
    Workspace made = {rows};
    made.state = take(&made, simulator_uses_output(simulator, node) ? 0 : chunk->size, amplitude);
    made.adjoint = take(&made, backward ? chunk->size : 0, amplitude);
    made.matrices = take(&made, most_gates_in_course(simulator), 8 * amplitude);
    made.records = take(&made, chunk->record_bytes, 1);
    made.collapses = take(&made, chunk->record_bytes > 0, sizeof(Collapse));
    made.forks = take(&made, chunk->fork_count, sizeof(Fork));
    made.slopes = take(&made, backward ? chunk->instruction_count : 0, sizeof(double));
    made.sums = take(&made, count_sums(simulator, node, &made), sizeof(double));
    return made;
}

Workspace simulator_lay_out(const Simulator *simulator, const Node *node, size_t budget) {
    int64_t rows = min_i64(simulator->all_rows, MOST_ROWS);
    Workspace workspace = lay_out_rows(simulator, node, rows);
    while (workspace.rows > 1 && workspace.bytes > budget)
        workspace = lay_out_rows(simulator, node, divide_up(workspace.rows, 2));
    return workspace;
}
