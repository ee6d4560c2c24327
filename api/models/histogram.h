/* A histogram of absolute values, and the range for 8 bits that a method finds in it. */
#pragma once

#include "kernels/core/tensor.h"

enum { HISTOGRAM_BINS = 4096 };

typedef enum RangeMethod { RANGE_MINMAX, RANGE_PERCENTILE, RANGE_ENTROPY } RangeMethod;

extern const char *const RANGE_METHOD_NAMES[]; /* ends with NULL */

/* Start from {0}. The bins part evenly the least power of two above `maximum`, so two histograms
 * merge exactly. Zeros are not counted, since every scale keeps them. */
typedef struct Histogram {
    double maximum;
    uint64_t bins[HISTOGRAM_BINS];
} Histogram;

/* For a floating tensor. False, with nothing added, if it holds a NaN or an infinity. */
bool histogram_add(Histogram *histogram, const Tensor *tensor);

void histogram_merge(Histogram *histogram, const Histogram *other);

/* The absolute value above which numbers should saturate; 0 for an empty histogram. */
double histogram_range(const Histogram *histogram, RangeMethod method);
