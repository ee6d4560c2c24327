/* What the simulator's kernels are given. For C and CUDA C++.
 *
 * A *row* is one state, and rows run in chunks that fit the workspace. A set of angles has one row,
 * unless the circuit measures in mid-circuit. Then it has one for each shot or, if those are fewer,
 * for each *branch*: a row whose number spells the outcomes. The shots come out the same. */
#pragma once

#include "kernels/core/draws.h"
#include "kernels/core/fault.h"
#include "kernels/ops/quantum/state/amplitude.h"
#include "kernels/ops/quantum/state/tables.h"

/* Sums are trees with this many children to a node. Node j of n has the children j, j + n, ..., so
 * neighbouring threads read neighbouring addresses. */
enum { FOLD_CHILDREN = 64 };

/* A Fault's value, unless it is the line of an angle that is not finite. */
enum { FAULT_NO_NORM = -1 };

typedef struct Collapse {
    double scale;
    int64_t outcome;
} Collapse;

/* What a branch met at a measurement. */
typedef struct Fork {
    double chance; /* of a 1 */
    int64_t measurement;
} Fork;

typedef struct Chunk {
    Tables tables;
    int qubits, input_count, instruction_count;
    int columns;                    /* of the samples */
    int first_result, record_bytes; /* see Program */
    int term_count, group_count;    /* of the observables */
    int64_t size;                   /* of a state */
    int64_t rows_per_set, shots_per_row;
    int fork_count; /* the measurements, where rows are branches; else 0 */
    int64_t first_row, rows;
    bool wide; /* COMPLEX128 */
    bool initial_is_wide, initial_is_real;
    int64_t initial_stride; /* 0 where all sets share one */

    /* The op's tensors, for all sets. */
    const double *angles;
    const void *initial, *probability_weights, *expectation_weights;
    void *final, *probabilities, *expectations;
    uint8_t *samples;
    double *gradient;

    /* By row of the chunk. */
    void *state, *adjoint, *matrices;
    uint8_t *records;
    Collapse *collapses;
    Fork *forks;
    double *slopes; /* by instruction: the derivative by its angle */

    DrawSeed seed;
    const Draws *draws;
    FaultSlot fault;
} Chunk;

/* Work that is the same function of each index below `count`: see tasks.h. */
typedef enum TaskKind {
    TASK_LOAD,
    TASK_MATRICES,
    TASK_FOLD,
    TASK_EXPECT,
    TASK_DECIDE,
    TASK_WEIGH,
    TASK_SAMPLE,
    TASK_KEEP_STATE,
    TASK_PROBABILITIES,
    TASK_EXPECTATIONS,
    TASK_ADJOINT,
    TASK_SLOPES,
    TASK_GRADIENT,
    TASK_KINDS,
} TaskKind;

typedef struct Task {
    TaskKind kind;
    int64_t count;
    int first, length;     /* of the gates, groups or tests that it is about */
    int measurement, fork; /* its instruction, and how many came before it */
    int terms;
    bool backward;
    int64_t width; /* of each line of `sums` */
    double *sums;
} Task;

/* One pass over every row of a chunk. */
typedef struct Sweep {
    Pass pass;
    const void *source; /* NULL makes the state |0> */
    int64_t source_stride;
    int first_matrix,
        matrix_count; /* the pass's first gate among a row's, and how many those are */
    /* A backward pass moves `adjoint` too. Before each gate that varies it sums, over pairs of
     * amplitudes, the anti-Hermitian part of state adjoint*: four numbers for each value of the
     * selector. They go to moments[row][gate][GATE_MOMENTS][slots], to be summed over the slots. */
    double *moments;
    int64_t slots;
} Sweep;

FORMULA_INLINE int64_t fold_width(int64_t width) {
    return width > FOLD_CHILDREN ? width / FOLD_CHILDREN : 1;
}

FORMULA_INLINE int64_t chunk_set(const Chunk *chunk, int64_t row) {
    return (chunk->first_row + row) / chunk->rows_per_set;
}

FORMULA_INLINE uint8_t *chunk_record(const Chunk *chunk, int64_t row) {
    return chunk->records + row * chunk->record_bytes;
}

/* The instruction's angle or test in that row, and its derivative by an input (-1 for none). */
FORMULA_INLINE Dual chunk_evaluate(const Chunk *chunk, int64_t row, const Instruction *instruction,
                                   int by) {
    const double *angles =
        chunk->angles ? chunk->angles + chunk_set(chunk, row) * chunk->input_count : NULL;
    return formula_evaluate(chunk->tables.tokens, instruction->formula, angles,
                            chunk_record(chunk, row), by);
}

/* Whether the instruction's condition holds in that row. */
FORMULA_INLINE bool chunk_runs(const Chunk *chunk, int64_t row, const Instruction *instruction) {
    return instruction->condition < 0 || chunk_record(chunk, row)[instruction->condition];
}
