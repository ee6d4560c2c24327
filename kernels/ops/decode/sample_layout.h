/* Sample as the kernels of both back ends see it.
 *
 * Each word gets an integer weight and a rank that is its own. top_k, top_p and the draw are then
 * one question, asked three times: going down the ranks, at which word does the count, or the
 * weight, reach a target? Integers add up alike in any order, so every device draws the same word.
 */
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/core/draws.h"
#include "kernels/ops/index/rows_layout.h"

enum {
    SAMPLE_DIGIT_BITS = 10, /* ranks are sorted by digits of this many bits */
    SAMPLE_BINS = 1 << SAMPLE_DIGIT_BITS,
    SAMPLE_FIRST_SHIFT = 64 - SAMPLE_DIGIT_BITS,
    SAMPLE_INDEX_BITS = 23,
    SAMPLE_DEPTH_BITS = 31,
    SAMPLE_HALVING_BITS = 26, /* a weight halves with each 2^26 of depth */
};

typedef struct SampleLayout {
    DType dtype;
    int64_t rows;
    int words;
    bool greedy;
    float steepness; /* the depth of a logit that is 1 below the largest */
    int top_k;       /* at most `words` */
    double top_p;
    DrawSeed seed;
    int64_t first_row; /* its place in a request that is split over devices */
} SampleLayout;

/* Some words: how many, and their weight. */
typedef struct Tally {
    uint64_t count, weight;
} Tally;

/* For a word whose logit is `distance` below the largest. False when it is too unlikely to have a
 * weight. */
static inline BOTH_BACK_ENDS bool sample_depth(const SampleLayout *layout, float distance,
                                               uint32_t *depth) {
    float scaled = distance * layout->steepness;
    bool counts = scaled < (float)(1U << SAMPLE_DEPTH_BITS);
    *depth = counts ? (uint32_t)scaled : 0;
    return counts;
}

static inline BOTH_BACK_ENDS uint32_t sample_first_digit(uint32_t depth) {
    return depth >> (SAMPLE_DEPTH_BITS - SAMPLE_DIGIT_BITS);
}

/* Lower is likelier, and of equals the first comes first. The leading digit is linear in the logit,
 * which spreads the words over the bins as a float's own bits would not. */
static inline BOTH_BACK_ENDS uint64_t sample_rank(uint32_t depth, float distance, int word) {
    uint32_t bits;
    memcpy(&bits, &distance, sizeof bits);
    return (uint64_t)sample_first_digit(depth) << SAMPLE_FIRST_SHIFT |
           (uint64_t)bits << SAMPLE_INDEX_BITS | (uint64_t)word;
}

/* About 2^31 for the likeliest word. A series, since libraries round their exp differently. */
static inline BOTH_BACK_ENDS uint32_t sample_weight(uint32_t depth) {
    const int32_t halving = 1 << SAMPLE_HALVING_BITS;
    int32_t from_middle = halving / 2 - (int32_t)(depth % (uint32_t)halving);
    float z = (float)from_middle * (0.69314718F / (float)halving);
    float power = fmaf(z, 1.0F / 720, 1.0F / 120);
    power = fmaf(z, fmaf(z, power, 1.0F / 24), 1.0F / 6);
    power = fmaf(z, fmaf(z, fmaf(z, power, 0.5F), 1), 1);
    uint32_t whole = (uint32_t)(power * (0.70710678F * (float)(1U << SAMPLE_DEPTH_BITS)));
    uint32_t halvings = depth >> SAMPLE_HALVING_BITS;
    return (whole + (1U << halvings >> 1)) >> halvings;
}

/* The weight that the words which top_p keeps must reach. */
static inline BOTH_BACK_ENDS uint64_t sample_nucleus(const SampleLayout *layout, uint64_t weight) {
    uint64_t target = (uint64_t)ceil(layout->top_p * (double)weight);
    return target < 1 ? 1 : target < weight ? target : weight;
}

/* Uniform from 1 to `weight`. */
static inline BOTH_BACK_ENDS uint64_t sample_target(const SampleLayout *layout, const Draws *draws,
                                                    int64_t row, uint64_t weight) {
    DrawBits bits = draw_bits(draw_key(layout->seed, draws), (uint64_t)(layout->first_row + row));
    uint64_t below = (uint64_t)(draw_double(bits.words[0], bits.words[1]) * (double)weight);
    return below < weight ? below + 1 : weight;
}
