/* Tasks that draw: measurements in mid-circuit, and the samples at the end. */
#pragma once

#include "kernels/ops/quantum/state/chunk.h"

enum { FOLD_MAX_LEVELS = 7 };

/* Uniform in [0, 1). Each measurement has a stream of its own. */
FORMULA_INLINE double shot_draw(const Chunk *chunk, int stream, int64_t shot) {
    uint64_t key = draw_mix(draw_key(chunk->seed, chunk->draws) + (uint64_t)stream);
    DrawBits bits = draw_bits(key, (uint64_t)shot);
    return draw_double(bits.words[0], bits.words[1]);
}

FORMULA_INLINE void check_norm(const Chunk *chunk, double total) {
    if (!(total > 0 && isfinite(total)))
        raise_fault(chunk->fault, FAULT_NO_NORM);
}

FORMULA_INLINE int shot_outcome(const Chunk *chunk, Fork fork, int64_t shot) {
    return shot_draw(chunk, (int)fork.measurement + 1, shot) < fork.chance;
}

FORMULA_INLINE int branch_outcome(const Chunk *chunk, int64_t row, int fork) {
    return (int)((chunk->first_row + row) >> fork & 1);
}

/* Branches that have agreed so far hold the same bits, so exactly one takes each shot. */
FORMULA_INLINE bool branch_takes(const Chunk *chunk, int64_t row, int64_t shot) {
    for (int i = 0; i < chunk->fork_count; i++)
        if (shot_outcome(chunk, chunk->forks[row * chunk->fork_count + i], shot) !=
            branch_outcome(chunk, row, i))
            return false;
    return true;
}

/* `sums` has the expectations of the identity and of Z. The collapse keeps the state's norm. */
FORMULA_INLINE void measure_row(const Chunk *chunk, const Task *task, int64_t row,
                                uint8_t *record) {
    const Instruction *measurement = &chunk->tables.instructions[task->measurement];
    bool runs = chunk_runs(chunk, row, measurement);
    double total = task->sums[2 * row];
    Fork fork = {runs ? (1 - task->sums[2 * row + 1] / total) / 2 : 0, task->measurement};
    int outcome;
    if (chunk->fork_count > 0) {
        chunk->forks[row * chunk->fork_count + task->fork] = fork;
        outcome = branch_outcome(chunk, row, task->fork);
    } else {
        check_norm(chunk, total);
        outcome = shot_outcome(chunk, fork, chunk->first_row + row);
    }
    double share = outcome ? fork.chance : 1 - fork.chance;
    Collapse collapse = {share > 0 ? 1 / sqrt(share) : 0, outcome};
    chunk->collapses[row] = collapse;
    if (runs && measurement->kind == INSTRUCTION_MEASURE && measurement->other >= 0)
        record[measurement->other] = (uint8_t)outcome;
}

/* For each row, before a stretch: starts its record or measures, and then runs the tests. */
FORMULA_INLINE void task_decide(const Chunk *chunk, const Task *task, int64_t row) {
    const Tables *tables = &chunk->tables;
    uint8_t *record = chunk_record(chunk, row);
    if (task->measurement < 0) {
        for (int i = 0; i < chunk->record_bytes; i++)
            record[i] = 0;
    } else {
        measure_row(chunk, task, row, record);
    }
    for (int i = task->first; i < task->first + task->length; i++) {
        const Instruction *test = &tables->instructions[tables->tests[i]];
        bool holds =
            chunk_runs(chunk, row, test) && chunk_evaluate(chunk, row, test, -1).value != 0;
        record[test->other] = record[chunk->first_result + i] = holds;
    }
}

/* For each row and node: the lowest level of the tree of probabilities. */
FORMULA_INLINE void task_weigh(const Chunk *chunk, const Task *task, bool wide, int64_t index) {
    int64_t nodes = task->width;
    int64_t first = index / nodes * chunk->size + index % nodes;
    int children = (int)(chunk->size / nodes);
    double sum = 0;
    for (int i = 0; i < children; i++)
        sum += amplitude_weight(amplitude_load(wide, chunk->state, first + i * nodes));
    task->sums[index] = sum;
}

/* Walks down a row's tree, whose levels follow one another in `sums`, to an index of the state. */
FORMULA_INLINE int64_t descend(const Chunk *chunk, const double *sums, bool wide, int64_t row,
                               double draw) {
    const double *levels[FOLD_MAX_LEVELS] = {NULL};
    int64_t widths[FOLD_MAX_LEVELS] = {chunk->size};
    int top = 0;
    do {
        widths[top + 1] = fold_width(widths[top]);
        top++;
        levels[top] = sums + row * widths[top];
        sums += chunk->rows * widths[top];
    } while (widths[top] > 1);
    check_norm(chunk, levels[top][0]);
    double left = draw * levels[top][0];
    int64_t node = 0;
    for (int level = top - 1; level >= 0; level--) {
        for (int64_t child = node; child < widths[level]; child += widths[level + 1]) {
            double weight = level > 0 ? levels[level][child]
                                      : amplitude_weight(amplitude_load(wide, chunk->state,
                                                                        row * chunk->size + child));
            /* Rounding may leave a little over, which must not pick what cannot happen. */
            node = weight > 0 ? child : node;
            if (left < weight)
                break;
            left -= weight;
        }
    }
    return node;
}

/* For each row and shot. */
FORMULA_INLINE void task_sample(const Chunk *chunk, const Task *task, bool wide, int64_t index) {
    int64_t row = index / chunk->shots_per_row;
    int64_t shot = ((chunk->first_row + row) >> chunk->fork_count) * chunk->shots_per_row +
                   index % chunk->shots_per_row;
    if (!branch_takes(chunk, row, shot))
        return;
    int64_t found = descend(chunk, task->sums, wide, row, shot_draw(chunk, 0, shot));
    for (int column = 0; column < chunk->columns; column++) {
        int qubit = chunk->tables.sources[column];
        uint8_t bit = qubit == NO_QUBIT ? 0 : found >> qubit & 1;
        if (qubit == NO_QUBIT && chunk->record_bytes > 0)
            bit = chunk_record(chunk, row)[column];
        chunk->samples[shot * chunk->columns + column] = bit;
    }
}
