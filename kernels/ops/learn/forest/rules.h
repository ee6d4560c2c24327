/* How a tree grows, as both back ends share it. Every sum is of integers, and no product feeds an
 * addition unless it is exact, so the two grow the same trees, bit for bit.
 *
 * Rows are numbered in the order of their targets, and splitting keeps that order. So a branch's
 * classes come in runs, and its first and last rows tell whether it is pure and what its targets
 * span. A feature is seen only through each value's rank among the column's distinct values. */
#pragma once

#include <math.h>

#include "kernels/ops/learn/forest/ballot.h"

#define RANK_MISSING UINT32_MAX

enum {
    FOREST_MOST_ROWS = 1 << 30,
    EXACT_ROWS = 128, /* a branch of no more rows has every cut tried, and needs no bins */
    TARGET_BITS = 23, /* of a target within its branch's span, while cuts are compared */
};

/* Its arrays are in the device's memory. */
typedef struct Training {
    uint32_t rows, features;
    uint32_t classes; /* 0 for regression */
    uint32_t trees, max_depth, min_samples_split, min_samples_leaf, max_features;
    bool bootstrap;
    uint64_t seed;
    Table x;               /* FP32 or FP64 */
    const uint32_t *order; /* each row's place in X */
    const uint32_t *codes; /* the rank of each row's target, which is its class */
    const double *targets; /* of a regression, by rank */
    const uint32_t *ranks; /* [features, rows] */
} Training;

/* A row in one tree. */
typedef struct __attribute__((aligned(8))) Sample {
    uint32_t row;
    uint32_t weight : 8; /* how often the bootstrap drew it; 256 draws will never happen */
    uint32_t label : 24; /* its class, or its target as the branch's Scale rounds it */
} Sample;

/* Randomness. A branch is known by where its samples lie in its tree. */

FOREST_INLINE uint64_t branch_seed(const Training *training, uint32_t tree, uint32_t start,
                                   uint32_t count) {
    return forest_hash(forest_hash(training->seed, tree), (uint64_t)start << 32 | count);
}

FOREST_INLINE uint32_t bootstrap_row(const Training *training, uint32_t tree, uint32_t draw) {
    uint64_t bits = forest_hash(branch_seed(training, tree, 0, 0), draw);
    return (uint32_t)((double)(bits >> 11) * 0x1p-53 * training->rows);
}

FOREST_INLINE int bit_length(uint32_t number) {
#ifdef __CUDA_ARCH__
    return 32 - __clz(number);
#else
    return number ? 32 - __builtin_clz(number) : 0;
#endif
}

/* The feature at a slot of the branch's random order of them. Each round permutes the numbers
 * below a power of two, and one that lands beyond the features goes round again. */
FOREST_INLINE uint32_t feature_at(const Training *training, uint64_t seed, uint32_t slot) {
    int bits = bit_length(training->features - 1);
    do {
        uint64_t key = seed;
        for (int round = 0; round < 6; round++) {
            key = key * 6364136223846793005U + 1442695040888963407U;
            slot = (slot * (uint32_t)(key >> 24 | 1) + (uint32_t)(key >> 40)) & ((1U << bits) - 1);
            slot ^= slot >> (bits / 2 + bits % 2);
        }
    } while (slot >= training->features);
    return slot;
}

FOREST_INLINE const uint32_t *ranks_of(const Training *training, uint32_t feature) {
    return training->ranks + (size_t)feature * training->rows;
}

/* Branches and leaves. */

FOREST_INLINE bool may_split(const Training *training, const Sample *samples, uint32_t count,
                             uint32_t depth) {
    return depth < training->max_depth && count >= training->min_samples_split &&
           count / 2 >= training->min_samples_leaf &&
           training->codes[samples[0].row] != training->codes[samples[count - 1].row];
}

/* The position of the first sample after `from` whose label is at least `label`, or `count`. */
FOREST_INLINE uint32_t find_label(const Sample *samples, uint32_t from, uint32_t count,
                                  uint32_t label) {
    if (samples[count - 1].label < label)
        return count;
    while (count - from > 1) {
        uint32_t middle = from + (count - from) / 2;
        if (samples[middle].label < label)
            from = middle;
        else
            count = middle;
    }
    return count;
}

/* A branch's targets lie in [lowest, lowest + 2^exponent). Each branch rounds them afresh, so
 * neither an offset nor an outlier elsewhere costs precision. */
typedef struct Scale {
    double lowest;
    int exponent;
} Scale;

FOREST_INLINE double target_of(const Training *training, Sample sample) {
    return training->targets[training->codes[sample.row]];
}

FOREST_INLINE Scale scale_of(const Training *training, const Sample *samples, uint32_t count) {
    Scale scale = {0, 0};
    if (training->classes == 0) {
        scale.lowest = target_of(training, samples[0]);
        frexp(target_of(training, samples[count - 1]) - scale.lowest, &scale.exponent);
    }
    return scale;
}

FOREST_INLINE uint64_t scale_round(Scale scale, double target, int bits) {
    return (uint64_t)rint(ldexp(target - scale.lowest, bits - scale.exponent));
}

/* The targets of a leaf of `count` samples, rounded as finely as their sum allows. */
typedef struct LeafSums {
    uint64_t weight, targets;
} LeafSums;

FOREST_INLINE int leaf_bits(uint32_t count) {
    return 55 - bit_length(count);
}

FOREST_INLINE void leaf_add(LeafSums *sums, const Training *training, Scale scale, Sample sample,
                            uint32_t count) {
    sums->weight += sample.weight;
    sums->targets +=
        sample.weight * scale_round(scale, target_of(training, sample), leaf_bits(count));
}

FOREST_INLINE double leaf_mean(LeafSums sums, Scale scale, uint32_t count) {
    double mean = (double)sums.targets / (double)sums.weight;
    return scale.lowest + ldexp(mean, scale.exponent - leaf_bits(count));
}

/* Cuts. A sample's key is its rank plus `missing_left`, which wraps RANK_MISSING round to 0. */

typedef struct Cut {
    double gain;        /* the fall in weighted impurity; -INFINITY for no cut */
    uint32_t threshold; /* keys up to this go left */
    uint32_t slot : 24;
    uint32_t missing_left : 1;
    uint32_t shift : 7; /* the bins beside it were 2^shift keys wide; 0 if it is exact */
} Cut;

FOREST_INLINE Cut cut_none(void) {
    Cut cut = {-INFINITY, 0, 0, 0, 0};
    return cut;
}

FOREST_INLINE bool cut_exists(Cut cut) {
    return cut.gain > -INFINITY;
}

FOREST_INLINE Cut cut_better(Cut a, Cut b) {
    if (a.gain != b.gain)
        return a.gain > b.gain ? a : b;
    if (a.slot != b.slot)
        return a.slot < b.slot ? a : b;
    if (a.missing_left != b.missing_left)
        return a.missing_left ? b : a;
    return a.threshold <= b.threshold ? a : b;
}

/* What a cut leaves on each side. `left` and `right` are the sums of the classes' squared weights,
 * or of the weighted targets. With all on the left, it describes the branch. */
typedef struct Sides {
    uint32_t left_rows, left_weight;
    uint64_t left, right;
} Sides;

FOREST_INLINE void sides_add_class(Sides *sides, uint32_t left_weight, uint32_t class_weight) {
    sides->left_weight += left_weight;
    sides->left += (uint64_t)left_weight * left_weight;
    sides->right += (uint64_t)(class_weight - left_weight) * (class_weight - left_weight);
}

FOREST_INLINE double side_merit(const Training *training, uint64_t sum, uint32_t weight) {
    return (training->classes ? (double)sum : (double)sum * (double)sum) / weight;
}

/* By Gini impurity or squared error. Rows are looked at only if min_samples_leaf exceeds 1. */
FOREST_INLINE double sides_gain(const Training *training, Sides sides, Sides whole) {
    uint32_t least = training->min_samples_leaf;
    uint32_t right_weight = whole.left_weight - sides.left_weight;
    if (sides.left_weight == 0 || right_weight == 0 ||
        (least > 1 && (sides.left_rows < least || whole.left_rows - sides.left_rows < least)))
        return -INFINITY;
    return side_merit(training, sides.left, sides.left_weight) +
           side_merit(training, sides.right, right_weight) -
           side_merit(training, whole.left, whole.left_weight);
}

/* A gain as an integer that the tree's other gains can be added to. */
FOREST_INLINE uint64_t gain_in_tree(const Training *training, double gain, int exponent,
                                    int root_exponent) {
    int units = training->classes ? 0 : 2 * (exponent - root_exponent - TARGET_BITS);
    return gain > 0 ? (uint64_t)rint(ldexp(gain, units + 62 - bit_length(training->rows))) : 0;
}

/* The samples nearest to a cut, each as its key above its row. */
typedef struct Gap {
    uint64_t below, above;
    bool has_missing; /* on the right */
} Gap;

FOREST_INLINE Gap gap_open(void) {
    Gap gap = {0, UINT64_MAX, false};
    return gap;
}

FOREST_INLINE void gap_narrow(Gap *gap, Cut cut, uint32_t key, uint32_t row) {
    uint64_t place = (uint64_t)key << 32 | row;
    if (key <= cut.threshold)
        gap->below = place > gap->below ? place : gap->below;
    else
        gap->above = place < gap->above ? place : gap->above;
    gap->has_missing |= key == RANK_MISSING;
}

/* The threshold lies midway in the gap. If the branch has no missing value, one met later goes to
 * the side with more rows. The link is left to the caller. */
FOREST_INLINE ForestNode split_node(const Training *training, uint32_t feature, Cut cut, Gap gap,
                                    bool left_is_larger) {
    double below = forest_element(&training->x, training->order[(uint32_t)gap.below], feature);
    double above = forest_element(&training->x, training->order[(uint32_t)gap.above], feature);
    double middle = (below + above) / 2;
    bool missing_left = cut.missing_left || (!gap.has_missing && left_is_larger);
    ForestNode node = {{middle}, feature | (missing_left ? FOREST_MISSING_LEFT : 0), 0};
    if (gap.above >> 32 == RANK_MISSING)
        node.number = INFINITY;
    else if (middle < below || middle >= above) /* it overflowed, or rounded up */
        node.number = below;
    return node;
}
