/* Noise, the internal op that fills a tensor with standard draws. CUDA C++ also includes this. */
#pragma once

#include <math.h>

#include "kernels/core/draws.h"
#include "kernels/core/dtype.h"

typedef struct Noise {
    DrawSeed seed;
    DType dtype;    /* FP32 or FP64 */
    bool is_normal; /* else uniform in [0, 1) */
    int64_t count;
} Noise;

extern const struct Op noise_op; /* its payload is `is_normal` */

Noise noise_of(const struct Node *node);

/* A normal number comes by Box and Muller's method. A uniform one is exact in its type. */
DRAW_INLINE double noise_at(const Noise *noise, uint64_t key, int64_t position) {
    DrawBits bits = draw_bits(key, (uint64_t)position);
    double first = draw_double(bits.words[0], bits.words[1]);
    if (!noise->is_normal)
        return noise->dtype == DTYPE_FP64 ? first : draw_float(bits.words[0]);
    return sqrt(-2 * log(1 - first)) * cos(2 * M_PI * draw_double(bits.words[2], bits.words[3]));
}
