/* Least squares and ridge regression on centred tables. */
#pragma once

#include "kernels/ops/learn/algebra/algebra.h"

typedef struct Regression {
    Centred x, y;    /* y is FP64 */
    Moments moments; /* of x */
    int64_t rows;    /* of x, and of the rest of a team */
    double alpha;
} Regression;

/* The coefficients, [targets, columns]. Where many fit equally well, those of least norm. */
Status least_squares_solve(Algebra *algebra, const Regression *regression, Matrix *coefficients);
