/* A few rows against a 16-bit weight that is stored [out, in], as the GPU's kernel sees them:
 *
 *     Y = activation(alpha norm(X) W' + bias + residual) */
#pragma once

#include "kernels/ops/epilogue_layout.h"

enum {
    THIN_MAX_ROWS = 16,
    THIN_INPUTS_MULTIPLE = 8,
    THIN_MAX_NORMED_INPUTS = 1536, /* a block holds whole rows in its registers */
    THIN_MAX_SIZE = 1 << 24,
};

typedef enum ThinNorm { THIN_NORM_NONE, THIN_NORM_LAYER, THIN_NORM_RMS } ThinNorm;

typedef struct ThinLayout {
    DType dtype; /* the weight's */
    bool wide_x; /* X is FP32; only with a norm */
    bool wide_y; /* Y, the bias and the residual are FP32 */
    int rows, inputs, outputs;
    ThinNorm norm;
    float epsilon, alpha;
    Activation activation;
    bool starts_early; /* no step writes the weight, or the norm's scale and shift */
} ThinLayout;

typedef struct ThinData {
    const void *x, *w;
    EpilogueData addends;
    const float *scale, *shift; /* each may be NULL */
    void *y;
} ThinData;

static inline bool thin_fits(DType dtype, int64_t rows, int64_t inputs, int64_t outputs) {
    return (dtype == DTYPE_FP16 || dtype == DTYPE_BF16) && rows > 0 && rows <= THIN_MAX_ROWS &&
           inputs > 0 && inputs <= THIN_MAX_SIZE && inputs % THIN_INPUTS_MULTIPLE == 0 &&
           outputs > 0 && outputs <= THIN_MAX_SIZE;
}
