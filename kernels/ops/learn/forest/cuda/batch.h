/* Trees that grow together on the GPU, a level at a time. Each has `rows` places in the arrays of
 * samples, and a branch is a range of those. A block of threads takes one branch, or one feature
 * of it, so histograms never leave shared memory. */
#pragma once

#include "kernels/ops/learn/forest/bins.h"

/* Branches are listed by size, and each list gets blocks that suit it. */
typedef enum Tier { TIER_SMALL, TIER_MEDIUM, TIER_LARGE, TIERS } Tier;

enum { MEDIUM_ROWS = 8192 };

typedef struct Branch {
    uint32_t start, count;
    uint32_t left_turns; /* on the way from its root */
    int32_t root_exponent;
} Branch;

/* A finished node. They are recorded in any order, and find their places at the end: in depth-first
 * order a node's index is its left turns, plus twice the leaves that lie before its samples. */
typedef struct Record {
    double number;
    uint32_t feature;
    uint32_t start, end; /* of a leaf's samples, or of those of a split's left child */
    uint32_t left_turns;
} Record;

typedef struct Counters {
    uint32_t branches[TIERS]; /* of the next level */
    uint32_t records;
    uint32_t depth; /* of the deepest leaf */
} Counters;

typedef struct Batch {
    Training training;
    uint32_t first_tree, trees;
    uint32_t depth; /* of the branches being split */
    Sample *samples;
    Sample *spare; /* these two are scratch, with one entry for each place and one more */
    uint32_t *keys;
    Branch *next[TIERS];
    Record *records;
    Counters *counters;
    uint64_t *gains; /* [trees, features] */
    TreeStart *sizes;
} Batch;

/* Branches of one tier. A task is one of `shares` parts of a branch's features. */
typedef struct Slice {
    Tier tier;
    const Branch *branches;
    uint32_t count, shares;
    Cut *cuts;            /* by task */
    const int64_t *tasks; /* the order in which to run them; NULL for their own */
} Slice;
