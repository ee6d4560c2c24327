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
        chunk_raise_fault(chunk, FAULT_NO_NORM);
}

/* `sums` has the expectations of the identity and of Z. The collapse keeps the state's norm. */
FORMULA_INLINE int collapse_row(const Chunk *chunk, const Task *task, int64_t row) {
    double total = task->sums[2 * row];
    double of_one = (total - task->sums[2 * row + 1]) / 2;
    check_norm(chunk, total);
    int outcome = shot_draw(chunk, task->measurement + 1, chunk->first_row + row) * total < of_one;
    chunk->collapses[row].outcome = outcome;
    chunk->collapses[row].scale = sqrt(total / (outcome ? of_one : total - of_one));
    return outcome;
}

/* For each row, before a stretch: starts its record or measures, and then runs the tests. */
FORMULA_INLINE void task_decide(const Chunk *chunk, const Task *task, int64_t row) {
    const Tables *tables = &chunk->tables;
    uint8_t *record = chunk->records + row * chunk->record_bytes;
    if (task->measurement < 0) {
        for (int i = 0; i < chunk->record_bytes; i++)
            record[i] = 0;
    } else if (chunk_runs(chunk, row, &tables->instructions[task->measurement])) {
        const Instruction *measurement = &tables->instructions[task->measurement];
        int outcome = collapse_row(chunk, task, row);
        if (measurement->kind == INSTRUCTION_MEASURE && measurement->other >= 0)
            record[measurement->other] = (uint8_t)outcome;
    }
    for (int i = task->first; i < task->first + task->length; i++) {
        const Instruction *test = &tables->instructions[tables->tests[i]];
        bool holds = chunk_runs(chunk, row, test) &&
                     formula_evaluate(tables->tokens, test->formula, NULL, record, -1).value != 0;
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
    int64_t shot = chunk->first_row * chunk->shots_per_row + index;
    int64_t found = descend(chunk, task->sums, wide, row, shot_draw(chunk, 0, shot));
    for (int column = 0; column < chunk->columns; column++) {
        int qubit = chunk->tables.sources[column];
        uint8_t bit = qubit == NO_QUBIT ? 0 : found >> qubit & 1;
        if (qubit == NO_QUBIT && chunk->record_bytes > 0)
            bit = chunk->records[row * chunk->record_bytes + column];
        chunk->samples[shot * chunk->columns + column] = bit;
    }
}
