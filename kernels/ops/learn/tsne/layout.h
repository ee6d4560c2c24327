/* The data of a t-SNE run, which both back ends lay out alike. For C and CUDA. */
#pragma once

#include <stdint.h>

enum {
    TSNE_TILE_ROWS = 128,
    TSNE_FANOUT_BITS = 3,
    TSNE_FANOUT = 1 << TSNE_FANOUT_BITS,
    TSNE_MAX_LEVELS = 11, /* enough for 2^30 rows */
};

/* X for the neighbour search: in FP32, centred, and scaled so that no squared distance overflows.
 * It is [tile][column][TSNE_TILE_ROWS], and the rows that fill the last tile are infinite. */
typedef struct TsneTiles {
    int rows, count;
    int64_t columns;
    float *values;
} TsneTiles;

/* A neighbour, with its squared distance during the search and its affinity afterwards. */
typedef struct __attribute__((aligned(8))) TsneEdge {
    int32_t row;
    float value;
} TsneEdge;

/* A ball round some points of the embedding, centred on their mean. */
typedef struct __attribute__((aligned(16))) TsneCell {
    float centre[3];
    float radius;
} TsneCell;

/* The Barnes-Hut tree has no pointers. Level 0 is the points in their order along a Hilbert curve,
 * and cell i of each further level holds cells 8i to 8i + 7 of the one below. Any order gives a
 * valid tree, so the points are sorted only now and then, and the cells refitted at every step. */
typedef struct TsneTree {
    int root; /* its level; at least 2 */
    int first[TSNE_MAX_LEVELS], count[TSNE_MAX_LEVELS];
    TsneCell *cells;
    int32_t *order; /* the row at each place of level 0 */
} TsneTree;

typedef struct TsneTotals {
    double similarity; /* over all pairs: what Q is divided by */
    double mismatch;   /* the divergence, less the logarithm of that */
    double gradient;   /* its squared norm */
} TsneTotals;

/* The embedding as it moves. All addresses are the device's. */
typedef struct TsneMap {
    int rows, components;
    int space;  /* 2 or 3; one component is a line in the plane, since both have Cauchy tails */
    int stride; /* floats from one row to the next in the five arrays below: 2 or 4 */
    float *points, *velocity, *gains, *attraction, *repulsion;
    int32_t *offsets; /* row i has the edges from offsets[i] up to offsets[i + 1] */
    TsneEdge *edges;  /* the symmetric affinities P, which sum to 1 */
    TsneTree tree;
    TsneTotals *totals;

    /* Scratch. */
    float *terms;         /* of a total, one a row */
    uint64_t *keys;       /* one a row */
    int32_t *spare_order; /* the rest is the GPU's */
    void *sorter;
    uint64_t sorter_bytes;
} TsneMap;

/* One stage of the descent. */
typedef struct TsnePace {
    float exaggeration, momentum, learning_rate;
} TsnePace;
