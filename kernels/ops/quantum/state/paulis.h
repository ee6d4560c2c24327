/* Tasks that read the state through Pauli strings. */
#pragma once

#include "kernels/ops/quantum/state/chunk.h"

FORMULA_INLINE double signed_by_parity(double value, uint64_t bits) {
    return mask_count((uint32_t)(bits ^ bits >> 32)) & 1 ? -value : value;
}

/* So many loads are in flight before the first is used. */
enum { EXPECT_BATCH = 4 };

/* The products conjugate(state[place ^ flips]) state[place]. */
typedef struct Overlaps {
    uint64_t places[EXPECT_BATCH];
    Amplitude products[EXPECT_BATCH];
} Overlaps;

/* Reads `count` of the places without the pivot: every `stride`th from the `first`th on. Those with
 * it would contribute the same. */
FORMULA_INLINE Overlaps read_overlaps(const void *state, bool wide, PauliGroup group, int64_t first,
                                      int64_t stride, int count) {
    Overlaps read;
    for (int i = 0; i < count; i++) {
        uint64_t number = (uint64_t)(first + i * stride);
        read.places[i] = number + (number & ~(group.pivot - 1));
    }
    if (!group.flips) {
        for (int i = 0; i < count; i++) {
            Amplitude own = amplitude_load(wide, state, (int64_t)read.places[i]);
            read.products[i] = amplitude_of(amplitude_weight(own), 0);
        }
        return read;
    }
    for (int i = 0; i < count; i++) {
        Amplitude own = amplitude_load(wide, state, (int64_t)read.places[i]);
        Amplitude partner = amplitude_load(wide, state, (int64_t)(read.places[i] ^ group.flips));
        read.products[i] = amplitude_product(amplitude_conjugate(partner), own);
    }
    return read;
}

FORMULA_INLINE void add_overlaps(Overlaps read, int count, const PauliTerm *terms, int term_count,
                                 double *sums) {
    for (int k = 0; k < GROUP_MAX_TERMS; k++) {
        if (k >= term_count)
            return;
        PauliTerm term = terms[k];
        for (int i = 0; i < count; i++)
            sums[k] += signed_by_parity(term.turns & 1 ? -read.products[i].imaginary
                                                       : read.products[i].real,
                                        read.places[i] & term.signs);
    }
}

/* For each row, group and slice: the slice's share of each term, to sums[row][term][slice]. */
FORMULA_INLINE void task_expect(const Chunk *chunk, const Task *task, bool wide, int64_t index) {
    int64_t slices = task->width, slice = index % slices;
    int64_t row = index / slices / task->length;
    PauliGroup group = chunk->tables.groups[task->first + index / slices % task->length];
    const PauliTerm *terms = chunk->tables.terms + group.first;
    const char *state = (const char *)chunk->state + row * chunk->size * amplitude_bytes(wide);
    double sums[GROUP_MAX_TERMS] = {0};
    int64_t at = slice, end = group.flips ? chunk->size / 2 : chunk->size;
    for (; at + (EXPECT_BATCH - 1) * slices < end; at += EXPECT_BATCH * slices)
        add_overlaps(read_overlaps(state, wide, group, at, slices, EXPECT_BATCH), EXPECT_BATCH,
                     terms, group.count, sums);
    for (; at < end; at += slices)
        add_overlaps(read_overlaps(state, wide, group, at, slices, 1), 1, terms, group.count, sums);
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
