/* The algebra on the CPU, by OpenBLAS and the LAPACK within it. That is column-major, so it sees
 * each matrix transposed. */
#include <cblas.h>
#include <lapack.h>
#include <math.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/algebra/device.h"

enum { CROSS_BLOCK_ROWS = 1024 };

/* Sums differences from the first row, so that a constant column has exactly its value as mean. */
static Status measure(Procedure *procedure, const Table *table, double *moments) {
    int64_t columns = table->columns;
    double *first, *sums = moments, *squares = moments + columns;
    TRY(PROCEDURE_NEW(procedure, 2 * columns, &first));
    double *row = first + columns;
    dtype_convert(DTYPE_FP64, first, table->dtype, table->data, columns);
    memset(moments, 0, 2 * (size_t)columns * sizeof *moments);
    for (int64_t i = 0; i < table->rows; i++) {
        table_read_row(table, i, first, row);
        for (int64_t j = 0; j < columns; j++) {
            sums[j] += row[j];
            squares[j] += row[j] * row[j];
        }
    }
    for (int64_t j = 0; j < columns; j++) {
        double shift = sums[j] / (double)table->rows;
        sums[j] = first[j] + shift;
        squares[j] = fabs(squares[j] / (double)table->rows - shift * shift);
    }
    return procedure_free(procedure, first);
}

static void read_rows(const Centred *centred, int64_t first, int64_t count, double *block) {
    const Table *table = &centred->table;
    for (int64_t i = 0; i < count; i++)
        table_read_row(table, first + i, centred->means, block + i * table->columns);
}

static Status read_all(Procedure *procedure, const Centred *table, double *block) {
    (void)procedure;
    read_rows(table, 0, table->table.rows, block);
    return STATUS_OK;
}

static Status cross(Procedure *procedure, const Centred *a, const Centred *b, double *product) {
    int m = (int)a->table.columns, n = (int)b->table.columns;
    int64_t rows = a->table.rows, most = min_i64(rows, CROSS_BLOCK_ROWS);
    double *left;
    TRY(PROCEDURE_NEW(procedure, most * ((int64_t)m + n), &left));
    double *right = left + most * m;
    for (int64_t first = 0; first < rows; first += most) {
        int k = (int)min_i64(most, rows - first);
        read_rows(a, first, k, left);
        if (a == b) {
            cblas_dsyrk(CblasRowMajor, CblasLower, CblasTrans, n, k, 1, left, n, 1, product, n);
            continue;
        }
        read_rows(b, first, k, right);
        blas_gemm(&(BlasGemm){DTYPE_FP64, m, n, k, true, .alpha = 1, .beta = 1}, left, right,
                  product);
    }
    for (int64_t i = 0; a == b && i < n; i++)
        for (int64_t j = 0; j < i; j++)
            product[j * n + i] = product[i * n + j];
    return procedure_free(procedure, left);
}

static Status multiply(Procedure *procedure, const BlasGemm *gemm, const double *a, const double *b,
                       double *c) {
    (void)procedure;
    blas_gemm(gemm, a, b, c);
    return STATUS_OK;
}

static Status scale(Procedure *procedure, Matrix source, const Scaling *scaling, double *target) {
    (void)procedure;
    for (int64_t i = 0, at = 0; i < source.rows; i++) {
        double factor = scaling->factor * (scaling->by_row ? scaling->by_row[i] : 1);
        for (int64_t j = 0; j < source.columns; j++, at++) {
            double element = scaling->factor == 0 ? 0 : source.data[at] * factor;
            target[at] = scaling->by_column ? element * scaling->by_column[j] : element;
        }
    }
    return STATUS_OK;
}

static Status diagonal(Procedure *procedure, Matrix square, double addend, double *entries) {
    (void)procedure;
    for (int64_t i = 0; i < square.rows; i++)
        entries[i] = square.data[i * square.columns + i] += addend;
    return STATUS_OK;
}

static Status eigen(Procedure *procedure, Matrix square, double *values) {
    /* The sizes of workspace are those that dsyevd documents. */
    int n = (int)square.rows, real_count = 1 + 6 * n + 2 * n * n, integer_count = 3 + 5 * n;
    double *reals;
    int *integers, info;
    TRY(PROCEDURE_NEW(procedure, real_count, &reals));
    TRY(PROCEDURE_NEW(procedure, integer_count, &integers));
    LAPACK_dsyevd("V", "L", &n, square.data, &n, values, reals, &real_count, integers,
                  &integer_count, &info);
    TRY(algebra_check_info(procedure, info));
    return procedure_free(procedure, reals);
}

static Status factor(Procedure *procedure, Matrix wide, double *lower) {
    enum { PANEL = 64 };
    int m = (int)wide.columns, n = (int)wide.rows, work_count = PANEL * n, info;
    double *scalars;
    TRY(PROCEDURE_NEW(procedure, n + work_count, &scalars));
    double *work = scalars + n;
    LAPACK_dgeqrf(&m, &n, wide.data, &m, scalars, work, &work_count, &info);
    TRY(algebra_check_info(procedure, info));
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++)
            lower[i * n + j] = j <= i ? wide.data[i * m + j] : 0;
    LAPACK_dorgqr(&m, &n, &n, wide.data, &m, scalars, work, &work_count, &info);
    return algebra_check_info(procedure, info);
}

static Status orient(Procedure *procedure, Matrix matrix) {
    (void)procedure;
    for (int64_t i = 0; i < matrix.rows; i++) {
        double *row = matrix.data + i * matrix.columns;
        double largest = fabs(row[cblas_idamax((int)matrix.columns, row, 1)]);
        int64_t leader = 0;
        while (fabs(row[leader]) < ORIENT_TIE * largest)
            leader++;
        if (row[leader] < 0)
            cblas_dscal((int)matrix.columns, -1, row, 1);
    }
    return STATUS_OK;
}

const AlgebraDevice algebra_cpu = {
    .provider = "openblas",
    .block_elements = 1 << 17,
    .slab_work = 1 << 30,
    .measure = measure,
    .read = read_all,
    .cross = cross,
    .multiply = multiply,
    .scale = scale,
    .diagonal = diagonal,
    .eigen = eigen,
    .factor = factor,
    .orient = orient,
};
