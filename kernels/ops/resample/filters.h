/* The weight that interpolation gives to an element at some distance from the sampled point. */
#pragma once

#include <math.h>

static inline double filter_linear(double distance) {
    return fmax(1 - fabs(distance), 0);
}

/* Keys's cubic convolution, whose slope at distance 1 is `a`. */
static inline double filter_cubic(double distance, double a) {
    double x = fabs(distance);
    if (x <= 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}
