/* Prediction, as both back ends do it: every row is walked down every tree, and then each row adds
 * up its leaves in the trees' order, so that the sums do not depend on the device. */
#pragma once

#include "kernels/ops/learn/forest/format.h"
#include "kernels/ops/learn/table_layout.h"

/* Some of the rows against some of the trees. A row meets its trees in ascending order. */
typedef struct Ballot {
    Forest forest;
    Table x; /* FP32 or FP64 */
    int64_t first_row;
    uint32_t rows, first_tree, trees;
    uint32_t *leaves;   /* [trees, rows] */
    double *sums;       /* [classes or 1, rows], kept from one ballot of these rows to the next */
    uint32_t *too_deep; /* set if a walk fails */
    int label_size;     /* 0 puts the class's number in y, as a uint32_t */
    void *y;
    void *probabilities; /* of X's type; may be NULL */
} Ballot;

FOREST_INLINE double forest_element(const Table *x, int64_t row, uint32_t feature) {
    int64_t at = row * x->columns + feature;
    return x->dtype == DTYPE_FP32 ? ((const float *)x->data)[at] : ((const double *)x->data)[at];
}

/* False if the path is longer than the header allows. */
FOREST_INLINE bool ballot_walk(const Ballot *ballot, uint32_t tree, uint32_t row) {
    const Forest *forest = &ballot->forest;
    uint32_t index = forest->starts[ballot->first_tree + tree].node;
    ForestNode node = forest->nodes[index];
    for (uint32_t depth = 0; node.feature != FOREST_LEAF && depth < forest->header.depth; depth++) {
        uint32_t feature = node.feature & ~FOREST_MISSING_LEFT;
        double element = forest_element(&ballot->x, ballot->first_row + row, feature);
        bool left = node.feature == feature ? element <= node.number : !(element > node.number);
        index += left ? 1 : node.link;
        node = forest->nodes[index];
    }
    ballot->leaves[tree * ballot->rows + row] = index;
    return node.feature == FOREST_LEAF;
}

FOREST_INLINE void ballot_store(DType dtype, void *array, int64_t at, double number) {
    if (dtype == DTYPE_FP32)
        ((float *)array)[at] = (float)number;
    else
        ((double *)array)[at] = number;
}

/* Of equally likely classes the first wins. */
FOREST_INLINE void ballot_declare(const Ballot *ballot, uint32_t row) {
    const ForestHeader *header = &ballot->forest.header;
    const double *sums = ballot->sums + row;
    int64_t at = ballot->first_row + row;
    if (header->classes == 0) {
        ballot_store((DType)header->dtype, ballot->y, at, sums[0] / header->trees);
        return;
    }
    uint32_t winner = 0;
    double highest = 0;
    for (uint32_t label = 0; label < header->classes; label++) {
        double probability = sums[label * ballot->rows] / header->trees;
        if (ballot->probabilities)
            ballot_store(ballot->x.dtype, ballot->probabilities, at * header->classes + label,
                         probability);
        if (probability > highest) {
            highest = probability;
            winner = label;
        }
    }
    if (ballot->label_size == 0)
        ((uint32_t *)ballot->y)[at] = winner;
    else
        forest_copy_element(ballot->label_size, ballot->y, at, ballot->forest.labels, winner);
}

FOREST_INLINE void ballot_add_leaf(const Ballot *ballot, uint32_t tree, uint32_t row) {
    const Forest *forest = &ballot->forest;
    ForestNode leaf = forest->nodes[ballot->leaves[tree * ballot->rows + row]];
    if (forest->header.classes == 0) {
        ballot->sums[row] += leaf.number;
    } else if (leaf.feature == FOREST_LEAF) { /* it is not if the path was too long */
        const Vote *votes = forest->votes + forest->starts[ballot->first_tree + tree].vote;
        for (uint32_t i = 0; i < leaf.votes.count; i++) {
            Vote vote = votes[leaf.votes.first + i];
            ballot->sums[vote.label * ballot->rows + row] += (double)vote.weight / leaf.link;
        }
    }
}

/* After the row's walks. */
FOREST_INLINE void ballot_count(const Ballot *ballot, uint32_t row) {
    const ForestHeader *header = &ballot->forest.header;
    uint32_t width = header->classes ? header->classes : 1;
    for (uint32_t i = 0; ballot->first_tree == 0 && i < width; i++)
        ballot->sums[i * ballot->rows + row] = 0;
    for (uint32_t tree = 0; tree < ballot->trees; tree++)
        ballot_add_leaf(ballot, tree, row);
    if (ballot->first_tree + ballot->trees == header->trees)
        ballot_declare(ballot, row);
}
