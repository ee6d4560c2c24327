/* All of the simulator's work but the passes, as functions of an index. The CPU calls them in a
 * loop, and a GPU with a thread for each index. Sums have a fixed order, so results repeat. */
#pragma once

#include "kernels/ops/quantum/state/matrices.h"
#include "kernels/ops/quantum/state/paulis.h"
#include "kernels/ops/quantum/state/shots.h"

/* For each amplitude: the initial state, where the first pass cannot read that itself. */
FORMULA_INLINE void task_load(const Chunk *chunk, bool wide, int64_t index) {
    int64_t from = chunk_set(chunk, index >> chunk->qubits) * chunk->initial_stride +
                   (index & (chunk->size - 1));
    Amplitude value = chunk->initial_is_real
                          ? amplitude_of(real_load(chunk->initial_is_wide, chunk->initial, from), 0)
                          : amplitude_load(chunk->initial_is_wide, chunk->initial, from);
    amplitude_store(wide, chunk->state, index, value);
}

/* For each line and node: the next level of a tree, which follows `sums`. */
FORMULA_INLINE void task_fold(const Task *task, int64_t index) {
    int64_t nodes = fold_width(task->width);
    int children = (int)(task->width / nodes);
    const double *first = task->sums + index / nodes * task->width + index % nodes;
    double sum = 0;
    for (int i = 0; i < children; i++)
        sum += first[i * nodes];
    task->sums[task->count * children + index] = sum;
}

/* The rows of a chunk that belong to one of the sets that it meets. */
typedef struct Share {
    int64_t set;
    int64_t first, end;
    bool opens; /* the set's first row is among them */
} Share;

FORMULA_INLINE Share share_of(const Chunk *chunk, int64_t nth_set) {
    int64_t set = chunk_set(chunk, 0) + nth_set;
    int64_t first = set * chunk->rows_per_set - chunk->first_row;
    int64_t end = first + chunk->rows_per_set;
    Share share = {set, first > 0 ? first : 0, end < chunk->rows ? end : chunk->rows, first >= 0};
    return share;
}

/* Adds a share's `sum` to the set's mean. */
FORMULA_INLINE void share_average(const Chunk *chunk, Share share, bool wide, void *means,
                                  int64_t index, double sum) {
    double earlier = share.opens ? 0 : real_load(wide, means, index);
    real_store(wide, means, index, earlier + sum / (double)chunk->rows_per_set);
}

/* For each set and amplitude: the state of its first row. */
FORMULA_INLINE void task_keep_state(const Chunk *chunk, bool wide, int64_t index) {
    Share share = share_of(chunk, index >> chunk->qubits);
    int64_t place = index & (chunk->size - 1);
    if (share.opens)
        amplitude_store(wide, chunk->final, share.set * chunk->size + place,
                        amplitude_load(wide, chunk->state, share.first * chunk->size + place));
}

/* For each set and amplitude. */
FORMULA_INLINE void task_probabilities(const Chunk *chunk, bool wide, int64_t index) {
    Share share = share_of(chunk, index >> chunk->qubits);
    int64_t place = index & (chunk->size - 1);
    double sum = 0;
    for (int64_t row = share.first; row < share.end; row++)
        sum += amplitude_weight(amplitude_load(wide, chunk->state, row * chunk->size + place));
    share_average(chunk, share, wide, chunk->probabilities, share.set * chunk->size + place, sum);
}

/* For each set and term, from sums[row][term]. */
FORMULA_INLINE void task_expectations(const Chunk *chunk, const Task *task, bool wide,
                                      int64_t index) {
    Share share = share_of(chunk, index / chunk->term_count);
    int64_t term = index % chunk->term_count;
    double sum = 0;
    for (int64_t row = share.first; row < share.end; row++)
        sum += task->sums[row * chunk->term_count + term];
    share_average(chunk, share, wide, chunk->expectations,
                  share.set * chunk->term_count + chunk->tables.terms[term].observable, sum);
}

/* `kind` and `wide` are the task's and the chunk's, for a caller that has them as constants. */
FORMULA_INLINE void task_run(const Chunk *chunk, const Task *task, TaskKind kind, bool wide,
                             int64_t index) {
    switch (kind) {
    case TASK_LOAD:
        task_load(chunk, wide, index);
        break;
    case TASK_MATRICES:
        task_matrices(chunk, task, wide, index);
        break;
    case TASK_FOLD:
        task_fold(task, index);
        break;
    case TASK_EXPECT:
        task_expect(chunk, task, wide, index);
        break;
    case TASK_DECIDE:
        task_decide(chunk, task, index);
        break;
    case TASK_WEIGH:
        task_weigh(chunk, task, wide, index);
        break;
    case TASK_SAMPLE:
        task_sample(chunk, task, wide, index);
        break;
    case TASK_KEEP_STATE:
        task_keep_state(chunk, wide, index);
        break;
    case TASK_PROBABILITIES:
        task_probabilities(chunk, wide, index);
        break;
    case TASK_EXPECTATIONS:
        task_expectations(chunk, task, wide, index);
        break;
    case TASK_ADJOINT:
        task_adjoint(chunk, wide, index);
        break;
    case TASK_SLOPES:
        task_slopes(chunk, task, index);
        break;
    default:
        task_gradient(chunk, index);
        break;
    }
}
