/* Finding the principal axes of a table. */
#pragma once

#include "kernels/ops/learn/algebra/algebra.h"

typedef struct PrincipalAxes {
    Centred table;
    Matrix components; /* as rows, with scikit-learn's signs */
    double *squares;   /* on the host: the squared singular value of each */
    double total;      /* of all of those, wanted or not */
} PrincipalAxes;

/* `wanted` is a count up to the table's shorter side, or a fraction: the share of the variance to
 * exceed. */
Status principal_axes_find(Algebra *algebra, Table table, double wanted, PrincipalAxes *axes);
