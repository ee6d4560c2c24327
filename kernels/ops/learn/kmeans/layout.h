/* The state of k-means, as host and device code both see it. */
#pragma once

#include <math.h>

#include "kernels/ops/learn/algebra/layout.h"

#ifdef __CUDACC__
#define KMEANS_FUNCTION static inline __device__
#else
#define KMEANS_FUNCTION static inline
#endif

enum { KMEANS_MOST_CLUSTERS = 1 << 20, KMEANS_MOST_TRIALS = 16 };

/* All on the device. */
typedef struct Clusters {
    Table x; /* FP32 or FP64 */
    Matrix centres;
    double *next;      /* the centres after this iteration */
    int64_t *labels;   /* by row */
    double *distances; /* by row, squared */
} Clusters;

/* What the host needs to know of an iteration. */
typedef struct Movement {
    int64_t relabelled; /* not 0 if any label changed */
    int64_t empty;      /* clusters with no row */
    double shift;       /* the sum of the squared distances that centres moved */
} Movement;

/* The draws of one k-means++ start. */
typedef struct SeedDraws {
    int64_t first_row;
    int trials;             /* candidates for each later centre */
    const double *uniforms; /* on the device: [centres - 1, trials] */
} SeedDraws;

/* KMeansPredict's Fault holds the first row of X that is not finite, or this plus a centre's. */
#define KMEANS_BAD_CENTRE (-(int64_t)INT32_MAX)

/* Distances come from products, x'c - c'c / 2, which cancel far from the origin. So both sides are
 * first moved by the median of three centres, which a stray one cannot drag away. */
KMEANS_FUNCTION double kmeans_origin(Matrix centres, int64_t column) {
    double a = centres.data[column];
    double b = centres.data[centres.rows / 2 * centres.columns + column];
    double c = centres.data[(centres.rows - 1) * centres.columns + column];
    return fmax(fmin(a, b), fmin(fmax(a, b), c));
}
