/* The simulator on the CPU. A tile is copied to where the cache holds it, and worked on in FP64. */
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "kernels/ops/quantum/state/simulator.h"
#include "kernels/ops/quantum/state/tasks.h"

enum { TILE_QUBITS = 11, TILE_SIZE = 1 << TILE_QUBITS };

typedef struct Tile {
    const Chunk *chunk;
    const Sweep *sweep;
    int64_t row;
    uint64_t corner; /* the index of its first amplitude */
    int size;
    Amplitude state[TILE_SIZE], adjoint[TILE_SIZE];
} Tile;

/* The next number up that has only bits of `mask`. */
static uint64_t next_within(uint64_t bits, uint64_t mask) {
    return (bits - mask) & mask;
}

static void load(const Tile *tile, const void *source, int64_t stride, Amplitude *amplitudes) {
    const Pass *pass = &tile->sweep->pass;
    uint64_t offset = 0;
    for (int i = 0; i < tile->size; i++, offset = next_within(offset, pass->tile)) {
        uint64_t index = tile->corner | offset;
        if (source && !(index & ~pass->filled))
            amplitudes[i] =
                amplitude_load(tile->chunk->wide, source, tile->row * stride + (int64_t)index);
        else
            amplitudes[i] = amplitude_of(index == 0, 0);
    }
}

static void store(const Tile *tile, void *target, const Amplitude *amplitudes) {
    int64_t start = tile->row * tile->chunk->size + (int64_t)tile->corner;
    uint64_t offset = 0;
    for (int i = 0; i < tile->size; i++, offset = next_within(offset, tile->sweep->pass.tile))
        amplitude_store(tile->chunk->wide, target, start + (int64_t)offset, amplitudes[i]);
}

static void add_moments(const Tile *tile, uint64_t low, uint64_t high, double *moments) {
    Amplitude a = tile->state[low], b = tile->state[high];
    Amplitude p = tile->adjoint[low], q = tile->adjoint[high];
    Amplitude forth = amplitude_product(a, amplitude_conjugate(q));
    Amplitude back = amplitude_product(p, amplitude_conjugate(b));
    moments[0] += amplitude_product(a, amplitude_conjugate(p)).imaginary;
    moments[1] += amplitude_product(b, amplitude_conjugate(q)).imaginary;
    moments[2] += forth.real - back.real;
    moments[3] += forth.imaginary - back.imaginary;
}

static inline void turn_pair(const Matrix *m, Amplitude *low, Amplitude *high) {
    Amplitude a = *low, b = *high;
    *low = amplitude_dot(m->at[0], a, m->at[1], b);
    *high = amplitude_dot(m->at[2], a, m->at[3], b);
}

static Matrix load_matrix(const Tile *tile, int gate, int side) {
    int64_t number = tile->row * tile->sweep->matrix_count + tile->sweep->first_matrix + gate;
    Matrix matrix;
    for (int i = 0; i < 4; i++)
        matrix.at[i] =
            amplitude_load(tile->chunk->wide, tile->chunk->matrices, 8 * number + 4 * side + i);
    return matrix;
}

/* Applies one of the matrices of the pass's gate `number`, where `controls` have `values`. */
static void turn(Tile *tile, int number, int side, uint64_t controls, uint64_t values) {
    const Pass *pass = &tile->sweep->pass;
    if ((tile->corner & controls) != (values & ~pass->tile))
        return;
    const FusedGate *gate = &tile->chunk->tables.gates[pass->first_gate + number];
    Matrix matrix = load_matrix(tile, number, side);
    double *moments = tile->sweep->moments;
    if (moments)
        moments += (tile->row * pass->gate_count + number) * GATE_MOMENTS + 4 * side;
    uint64_t step = mask_gather(mask_of(gate->target), pass->tile);
    uint64_t first = mask_gather(values, pass->tile);
    uint64_t others = ((uint64_t)tile->size - 1) & ~(step | mask_gather(controls, pass->tile));
    uint64_t offset = 0;
    do {
        uint64_t low = first | offset, high = low | step;
        if (moments) {
            add_moments(tile, low, high, moments);
            turn_pair(&matrix, &tile->adjoint[low], &tile->adjoint[high]);
        }
        turn_pair(&matrix, &tile->state[low], &tile->state[high]);
        offset = next_within(offset, others);
    } while (offset != 0);
}

static void run_tile(Tile *tile) {
    const Chunk *chunk = tile->chunk;
    const Sweep *sweep = tile->sweep;
    load(tile, sweep->source, sweep->source_stride, tile->state);
    if (sweep->moments)
        load(tile, chunk->adjoint, chunk->size, tile->adjoint);
    for (int i = 0; i < sweep->pass.gate_count; i++) {
        const FusedGate *gate = &chunk->tables.gates[sweep->pass.first_gate + i];
        uint64_t selector = gate->selector == NO_QUBIT ? 0 : mask_of(gate->selector);
        turn(tile, i, 0, gate->controls | selector, gate->values);
        if (selector)
            turn(tile, i, 1, selector, selector);
    }
    store(tile, chunk->state, tile->state);
    if (sweep->moments)
        store(tile, chunk->adjoint, tile->adjoint);
}

static Status sweep_on_cpu(const Launch *launch, const Chunk *chunk, const Sweep *sweep,
                           Error *error) {
    if (sweep->moments)
        memset(sweep->moments, 0,
               (size_t)(chunk->rows * sweep->pass.gate_count) * GATE_MOMENTS * sizeof(double));
    Tile tile = {chunk, sweep, .size = 1 << mask_count(sweep->pass.tile)};
    for (; tile.row < chunk->rows; tile.row++) {
        do {
            if (tile.corner != 0)
                TRY(watch_pass(launch->stream, error));
            run_tile(&tile);
            tile.corner = next_within(tile.corner, sweep->pass.outer);
        } while (tile.corner != 0);
    }
    return STATUS_OK;
}

static Status task_on_cpu(const Launch *launch, const Chunk *chunk, const Task *task,
                          Error *error) {
    enum { WATCHED_EVERY = 64 };
    for (int64_t index = 0; index < task->count; index++) {
        if (index % WATCHED_EVERY == 0)
            TRY(watch_pass(launch->stream, error));
        task_run(chunk, task, task->kind, chunk->wide, index);
    }
    return STATUS_OK;
}

static Status prepare_on_cpu(const Problem *problem, Kernel *kernel, Error *error) {
    Geometry geometry = {.tile = TILE_QUBITS, .line = 3};
    Engine engine = {geometry, geometry, 1, 16 * MIB, task_on_cpu, sweep_on_cpu};
    TRY(simulator_prepare(problem, &engine, kernel, error));
    kernel->compute = PRECISION_FP64;
    return STATUS_OK;
}

SIMULATOR_CANDIDATE(state_vector_on_cpu, op_state_vector, DEVICE_CPU, prepare_on_cpu);
SIMULATOR_CANDIDATE(random_state_vector_on_cpu, op_random_state_vector, DEVICE_CPU, prepare_on_cpu);
