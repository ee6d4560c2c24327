/* A Product as its kernels see it: Y = activation(alpha A B + bias + residual) for each of
 * `batches` dense, row-major matrices, where A is [m, k], B is [k, n] and the bias is [n]. Only k
 * can be 0. */
#pragma once

#include "kernels/ops/epilogue_layout.h"

typedef struct ProductLayout {
    DType operand;
    DType output; /* also the bias's and the residual's; see ProductSpec */
    int64_t batches, m, n, k;
    bool transpose_a, transpose_b; /* the operand is stored the other way round */
    int64_t stride_a, stride_b;    /* elements from one matrix to the next; 0 when shared */
    double alpha;                  /* 1 for integers */
    bool has_bias;
    Activation activation;
} ProductLayout;

/* Elements from one row of a matrix to the next, and from one column to the next. */
typedef struct MatrixSteps {
    int64_t row, column;
} MatrixSteps;

static inline MatrixSteps matrix_steps(int64_t rows, int64_t columns, bool transposed) {
    MatrixSteps steps = {transposed ? 1 : columns, transposed ? rows : 1};
    return steps;
}
