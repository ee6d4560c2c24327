/* Tasks that read the state through Pauli strings. */
#pragma once

#include "kernels/ops/quantum/state/chunk.h"

FORMULA_INLINE double signed_by_parity(double value, uint64_t bits) {
    return mask_count((uint32_t)(bits ^ bits >> 32)) & 1 ? -value : value;
}

/* Several loads are in flight before the first is used. */
enum { EXPECT_BATCH = 4 };

/* For each row, group and slice: the slice's share of each term, to sums[row][term][slice]. Indices
 * i and i ^ flips contribute the same, so only those without the pivot are read. */
FORMULA_INLINE void task_expect(const Chunk *chunk, const Task *task, bool wide, int64_t index) {
    int64_t slices = task->width, slice = index % slices;
    int64_t row = index / slices / task->length;
    PauliGroup group = chunk->tables.groups[task->first + index / slices % task->length];
    PauliTerm terms[GROUP_MAX_TERMS];
    double sums[GROUP_MAX_TERMS] = {0};
    for (int k = 0; k < GROUP_MAX_TERMS; k++)
        terms[k] = chunk->tables.terms[group.first + (k < group.count ? k : 0)];
    int64_t start = row * chunk->size, end = group.flips ? chunk->size / 2 : chunk->size;
    for (int64_t at = slice; at < end; at += EXPECT_BATCH * slices) {
        uint64_t places[EXPECT_BATCH];
        Amplitude own[EXPECT_BATCH], partner[EXPECT_BATCH];
        for (int i = 0; i < EXPECT_BATCH; i++) {
            uint64_t count = (uint64_t)(at + i * slices < end ? at + i * slices : at);
            places[i] = count + (count & ~(group.pivot - 1));
            own[i] = amplitude_load(wide, chunk->state, start + (int64_t)places[i]);
            partner[i] =
                amplitude_load(wide, chunk->state, start + (int64_t)(places[i] ^ group.flips));
        }
        for (int i = 0; i < EXPECT_BATCH; i++) {
            Amplitude product = amplitude_product(amplitude_conjugate(partner[i]), own[i]);
            for (int k = 0; k < GROUP_MAX_TERMS; k++)
                if (k < group.count && at + i * slices < end)
                    sums[k] +=
                        signed_by_parity(terms[k].turns & 1 ? -product.imaginary : product.real,
                                         places[i] & terms[k].signs);
        }
    }
    int64_t line = row * task->terms + group.first - chunk->tables.groups[task->first].first;
    for (int k = 0; k < GROUP_MAX_TERMS; k++)
        if (k < group.count)
            task->sums[(line + k) * slices + slice] =
                sums[k] * (terms[k].turns & 2 ? -1 : 1) * (group.flips ? 2 : 1);
}

/* For each amplitude: the state, times the sum of the observables and projectors whose
 * expectations are differentiated, each with its weight. */
FORMULA_INLINE void task_adjoint(const Chunk *chunk, bool wide, int64_t index) {
    int64_t set = chunk->first_row + (index >> chunk->qubits);
    uint64_t place = (uint64_t)(index & (chunk->size - 1));
    Amplitude sum = amplitude_of(0, 0);
    if (chunk->probability_weights) {
        double weight =
            real_load(wide, chunk->probability_weights, set * chunk->size + (int64_t)place);
        sum = amplitude_product(amplitude_of(weight, 0), amplitude_load(wide, chunk->state, index));
    }
    for (int i = 0; chunk->expectation_weights && i < chunk->group_count; i++) {
        PauliGroup group = chunk->tables.groups[i];
        Amplitude factor = amplitude_of(0, 0);
        for (int k = 0; k < group.count; k++) {
            PauliTerm term = chunk->tables.terms[group.first + k];
            double weight = real_load(wide, chunk->expectation_weights,
                                      set * chunk->term_count + term.observable);
            weight = signed_by_parity(term.turns & 2 ? -weight : weight,
                                      (place ^ group.flips) & term.signs);
            factor = amplitude_sum(factor, term.turns & 1 ? amplitude_of(0, weight)
                                                          : amplitude_of(weight, 0));
        }
        Amplitude partner = amplitude_load(wide, chunk->state, index ^ (int64_t)group.flips);
        sum = amplitude_sum(sum, amplitude_product(factor, partner));
    }
    amplitude_store(wide, chunk->adjoint, index, sum);
}
