/* The operands of algebra.h, as host and device code both see them. */
#pragma once

#include "kernels/ops/learn/table_layout.h"

/* Dense and row-major, on the device. */
typedef struct Matrix {
    double *data;
    int64_t rows, columns;
    bool transposed; /* it is stored as [columns, rows] */
} Matrix;

/* An FP32 or FP64 table, whose means are subtracted in FP64 as it is read. */
typedef struct Centred {
    Table table;
    double *means; /* on the device */
} Centred;

typedef struct Scaling {
    double factor;
    const double *by_row, *by_column; /* on the device, or NULL */
} Scaling;

/* An entry within this share of the largest ties with it, so that rounding picks no sign. */
#define ORIENT_TIE (1 - 1e-12)

static inline Matrix matrix_transposed(Matrix matrix) {
    Matrix turned = {matrix.data, matrix.columns, matrix.rows, !matrix.transposed};
    return turned;
}

static inline Matrix matrix_rows(Matrix matrix, int64_t first, int64_t count) {
    Matrix part = {matrix.data + first * matrix.columns, count, matrix.columns, false};
    return part;
}
