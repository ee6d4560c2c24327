/* The order of a simulation's work, a chunk of rows at a time. */
#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "kernels/ops/quantum/state/simulator.h"

/* Its first error sticks, and nothing is launched after it. */
typedef struct Simulation {
    const Simulator *simulator;
    const Launch *launch;
    Chunk chunk;
    double *sums;
    Status status;
    Error *error;
} Simulation;

static void run_task(Simulation *run, Task task) {
    if (run->status == STATUS_OK && task.count > 0)
        run->status = run->simulator->engine.task(run->launch, &run->chunk, &task, run->error);
}

static void run_sweep(Simulation *run, const Sweep *sweep) {
    if (run->status == STATUS_OK)
        run->status = watch_pass(run->launch->stream, run->error);
    if (run->status == STATUS_OK)
        run->status = run->simulator->engine.sweep(run->launch, &run->chunk, sweep, run->error);
}

/* Sums each of the lines in `sums`, and returns the totals. */
static double *fold(Simulation *run, int64_t lines, int64_t width) {
    double *level = run->sums;
    for (; width > 1; width = fold_width(width)) {
        run_task(run, (Task){TASK_FOLD, lines * fold_width(width), .width = width, .sums = level});
        level += lines * width;
    }
    return level;
}

/* Returns the expectations by row and term. */
static double *expect(Simulation *run, int first_group, int groups, int terms, int64_t slices) {
    int64_t rows = run->chunk.rows;
    run_task(run, (Task){TASK_EXPECT, rows * groups * slices, first_group, groups, .terms = terms,
                         .width = slices, .sums = run->sums});
    return fold(run, rows * terms, slices);
}

static void make_matrices(Simulation *run, Course course, bool backward) {
    run_task(run, (Task){TASK_MATRICES, run->chunk.rows * course.gate_count, course.first_gate,
                         course.gate_count, .backward = backward});
}

static Sweep sweep_in_place(const Simulation *run, Course course, int index) {
    Pass pass = LIST_ITEMS(Pass, &run->simulator->passes)[course.first_pass + index];
    return (Sweep){pass, run->chunk.state, run->chunk.size, pass.first_gate - course.first_gate,
                   course.gate_count};
}

/* Has the first pass read the initial state itself, where it can. */
static void find_source(Simulation *run, Sweep *sweep) {
    const Chunk *chunk = &run->chunk;
    bool same_type = !chunk->initial_is_real && chunk->initial_is_wide == chunk->wide;
    if (!chunk->initial) {
        sweep->source = NULL;
        sweep->source_stride = 0;
    } else if (same_type && (chunk->rows_per_set == 1 || chunk->initial_stride == 0)) {
        int64_t skipped = chunk->first_row * chunk->initial_stride;
        sweep->source = (const char *)chunk->initial + skipped * amplitude_bytes(chunk->wide);
        sweep->source_stride = chunk->initial_stride;
    } else {
        run_task(run, (Task){TASK_LOAD, chunk->rows * chunk->size});
    }
}

/* Takes the measurement that ended the stretch before, if any, and runs this one's tests. */
static void decide(Simulation *run, int index) {
    const Stretch *stretch = LIST_ITEMS(Stretch, &run->simulator->stretches) + index;
    Task task = {TASK_DECIDE, run->chunk.rows, stretch->first_test, stretch->test_count, -1};
    if (index > 0) {
        task.fork = index - 1;
        task.measurement = stretch[-1].measurement;
        task.sums = expect(run, run->chunk.group_count + stretch[-1].qubit, 1, 2,
                           run->simulator->workspace.measure_slices);
    }
    run_task(run, task);
}

static void run_forward(Simulation *run) {
    const Simulator *simulator = run->simulator;
    for (int index = 0; index < LIST_COUNT(Stretch, &simulator->stretches); index++) {
        Course course = LIST_ITEMS(Course, &simulator->courses)[index];
        if (run->chunk.record_bytes > 0)
            decide(run, index);
        make_matrices(run, course, false);
        for (int i = 0; i < course.pass_count; i++) {
            Sweep sweep = sweep_in_place(run, course, i);
            if (index == 0 && i == 0)
                find_source(run, &sweep);
            run_sweep(run, &sweep);
        }
    }
}

static void read_out(Simulation *run) {
    const Chunk *chunk = &run->chunk;
    int64_t sets = chunk_set(chunk, chunk->rows - 1) - chunk_set(chunk, 0) + 1;
    if (chunk->final && chunk->rows_per_set > 1)
        run_task(run, (Task){TASK_KEEP_STATE, sets * chunk->size});
    if (chunk->probabilities)
        run_task(run, (Task){TASK_PROBABILITIES, sets * chunk->size});
    if (chunk->expectations) {
        double *sums = expect(run, 0, chunk->group_count, chunk->term_count,
                              run->simulator->workspace.expect_slices);
        run_task(run, (Task){TASK_EXPECTATIONS, sets * chunk->term_count, .sums = sums});
    }
    if (chunk->samples) {
        int64_t nodes = fold_width(chunk->size);
        run_task(run, (Task){TASK_WEIGH, chunk->rows * nodes, .width = nodes, .sums = run->sums});
        fold(run, chunk->rows, nodes);
        run_task(run, (Task){TASK_SAMPLE, chunk->rows * chunk->shots_per_row, .sums = run->sums});
    }
}

/* The adjoint method: the gates are undone on the state and on the observables' image of it. */
static void run_backward(Simulation *run) {
    const Chunk *chunk = &run->chunk;
    Course course = run->simulator->backward;
    run_task(run, (Task){TASK_ADJOINT, chunk->rows * chunk->size});
    make_matrices(run, course, true);
    for (int i = 0; i < course.pass_count; i++) {
        Sweep sweep = sweep_in_place(run, course, i);
        sweep.moments = run->sums;
        sweep.slots = run->simulator->workspace.moment_slots;
        run_sweep(run, &sweep);
        int64_t gates = chunk->rows * sweep.pass.gate_count;
        double *moments = fold(run, gates * GATE_MOMENTS, sweep.slots);
        run_task(run, (Task){TASK_SLOPES, gates, sweep.pass.first_gate, sweep.pass.gate_count,
                             .sums = moments});
    }
    run_task(run, (Task){TASK_GRADIENT, chunk->rows * chunk->input_count});
}

static void bind(Chunk *chunk, const Workspace *workspace, const Launch *launch) {
    chunk->angles = launch->inputs[CIRCUIT_ANGLES];
    chunk->initial = launch->inputs[CIRCUIT_INITIAL_STATE];
    chunk->probability_weights = launch->inputs[STATE_PROBABILITY_WEIGHTS];
    chunk->expectation_weights = launch->inputs[STATE_EXPECTATION_WEIGHTS];
    chunk->final = launch->outputs[CIRCUIT_STATE];
    chunk->probabilities = launch->outputs[CIRCUIT_PROBABILITIES];
    chunk->expectations = launch->outputs[CIRCUIT_EXPECTATIONS];
    chunk->samples = launch->outputs[CIRCUIT_SAMPLES];
    chunk->gradient = launch->outputs[STATE_GRADIENT];
    char *base = launch->workspace;
    chunk->state = base + workspace->state;
    chunk->adjoint = base + workspace->adjoint;
    chunk->matrices = base + workspace->matrices;
    chunk->records = (void *)(base + workspace->records);
    chunk->collapses = (void *)(base + workspace->collapses);
    chunk->forks = (void *)(base + workspace->forks);
    chunk->slopes = (void *)(base + workspace->slopes);
    chunk->draws = launch->draws;
    chunk->fault = (FaultSlot){launch->fault, launch->step};
}

Status simulator_launch(const Kernel *kernel, const Launch *launch, Error *error) {
    const Simulator *simulator = kernel->state;
    const Workspace *workspace = &simulator->workspace;
    double *sums = (void *)((char *)launch->workspace + workspace->sums);
    Simulation run = {simulator, launch, simulator->chunk, sums, .error = error};
    Chunk *chunk = &run.chunk;
    bind(chunk, workspace, launch);
    for (; chunk->first_row < simulator->all_rows && run.status == STATUS_OK;
         chunk->first_row += chunk->rows) {
        chunk->rows = min_i64(workspace->rows, simulator->all_rows - chunk->first_row);
        if (simulator_uses_output(simulator, kernel->node))
            chunk->state = (char *)chunk->final +
                           chunk->first_row * chunk->size * amplitude_bytes(chunk->wide);
        run_forward(&run);
        read_out(&run);
        if (chunk->gradient)
            run_backward(&run);
    }
    return run.status;
}
