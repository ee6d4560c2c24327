/* Scores of a table's rows against centres on the CPU, a block of rows at a time. The score is
 * x'c - c'c / 2, so the nearest centre has the highest. */
#pragma once

#include "kernels/ops/learn/kmeans/layout.h"

typedef struct Scorer {
    int64_t count, columns; /* of the centres */
    int64_t block_rows;
    double *origin, *centres, *biases;
    double *block;  /* the rows last scored, less the origin */
    double *scores; /* [rows, count] */
} Scorer;

/* The doubles that a scorer needs. */
int64_t scorer_size(const Table *x, int64_t count);

Scorer scorer_start(const Table *x, Matrix centres, double *memory);

/* Scores a block from row `first` on. Returns how many rows that is. */
int64_t scorer_score(const Scorer *scorer, const Table *x, int64_t first);

/* The nearest centre to a row of the block, the first of equals. */
int64_t scorer_nearest(const Scorer *scorer, int64_t row);
