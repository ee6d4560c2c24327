#include "kernels/ops/learn/algebra/algebra.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/algebra/device.h"

enum { FEWEST_BLOCK_ROWS = 256 };

/* Of a fit's time. */
static const double GRAM_SHARE = 0.8;

Algebra algebra_begin(Procedure *procedure, double weight) {
    Algebra algebra = {procedure, &algebra_cpu, .weight = weight};
#ifdef TENSORPOST_CUDA
    if (procedure->device->kind == DEVICE_CUDA)
        algebra.device = &algebra_cuda;
#endif
    return algebra;
}

void algebra_end(Algebra *algebra) {
    region_destroy(&algebra->region);
}

Status algebra_run(Procedure *procedure, Status (*fit)(Algebra *algebra)) {
    Algebra algebra = algebra_begin(procedure, 1);
    Status status = fit(&algebra);
    algebra_end(&algebra);
    return status;
}

Status algebra_check_size(const Node *node, Error *error) {
    const Shape *shape = &node->inputs[0]->shape;
    if (min_i64(shape->dims[0], shape->dims[1]) > ALGEBRA_LARGEST_ORDER)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "inputs.X",
                       "X has shape %s, but its rows or its columns must number at most %d",
                       shape_text(shape).text, ALGEBRA_LARGEST_ORDER);
    if (shape->dims[0] < shape->dims[1] && shape_count(shape) > INT_MAX)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "inputs.X",
                       "X has shape %s, but with more columns than rows it may hold at most %d "
                       "numbers",
                       shape_text(shape).text, INT_MAX);
    return STATUS_OK;
}

Status algebra_check_info(const Procedure *procedure, int info) {
    if (info == 0)
        return STATUS_OK;
    return FAIL(procedure->error, STATUS_INTERNAL, "a factorisation failed with code %d", info);
}

static bool is_empty(Matrix matrix) {
    return matrix.rows == 0 || matrix.columns == 0;
}

static Status scale_into(Algebra *algebra, Matrix source, Scaling scaling, double *target) {
    if (is_empty(source))
        return STATUS_OK;
    return algebra->device->scale(algebra->procedure, source, &scaling, target);
}

Status algebra_vector(Algebra *algebra, int64_t count, double **vector) {
    *vector = REGION_NEW(&algebra->region, double, (size_t)count + 1);
    return *vector ? STATUS_OK : FAIL_NO_MEMORY(algebra->procedure->error);
}

static Status allocate(Algebra *algebra, int64_t rows, int64_t columns, Matrix *matrix) {
    *matrix = (Matrix){NULL, rows, columns};
    return PROCEDURE_NEW(algebra->procedure, rows * columns, &matrix->data);
}

Status algebra_matrix(Algebra *algebra, int64_t rows, int64_t columns, Matrix *matrix) {
    TRY(allocate(algebra, rows, columns, matrix));
    return scale_into(algebra, *matrix, (Scaling){0}, matrix->data);
}

Status algebra_upload(Algebra *algebra, const double *vector, int64_t count, Matrix *matrix) {
    TRY(allocate(algebra, 1, count, matrix));
    return procedure_copy(algebra->procedure, matrix->data, vector, (size_t)count * sizeof *vector);
}

static Status download(Algebra *algebra, Matrix row, double *vector) {
    return procedure_copy(algebra->procedure, vector, row.data,
                          (size_t)row.columns * sizeof *vector);
}

Status algebra_copy(Algebra *algebra, Matrix target, Matrix source) {
    return scale_into(algebra, source, (Scaling){1}, target.data);
}

/* Their sum is taken later, so that must be finite too. */
static bool are_finite(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += fabs(values[i]);
    return isfinite(sum);
}

static Status refuse_overflow(const Algebra *algebra, const char *name) {
    error_format(algebra->procedure->error, STATUS_INVALID_ARGUMENT,
                 "the squares of the numbers in %s overflow FP64; scale them below 1e150", name);
    error_locate(algebra->procedure->error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

/* Each of `all` is a member's rows, then its means and its variances. Means are taken from the
 * first member's, so that a constant column stays exactly that. */
static void pool_moments(const double *all, int members, int64_t columns, double *moments) {
    const double *end = all + members * (2 * columns + 1);
    double rows = 0;
    for (const double *own = all; own < end; own += 2 * columns + 1)
        rows += own[0];
    for (int64_t j = 0; j < columns; j++) {
        double shift = 0, variance = 0;
        for (const double *own = all; own < end; own += 2 * columns + 1)
            shift += own[0] / rows * (own[1 + j] - all[1 + j]);
        for (const double *own = all; own < end; own += 2 * columns + 1) {
            double offset = own[1 + j] - all[1 + j] - shift;
            variance += own[0] / rows * (own[1 + columns + j] + offset * offset);
        }
        moments[j] = all[1 + j] + shift;
        moments[columns + j] = variance;
    }
}

/* Replaces a member's moments, on the host and on the device, by those of all the rows. */
static Status share_moments(Algebra *algebra, const Table *table, double *moments,
                            Matrix measured) {
    Procedure *procedure = algebra->procedure;
    int members = procedure->member->team->count;
    size_t bytes = (size_t)measured.columns * sizeof(double), each = bytes + sizeof(double);
    double *own, *all;
    TRY(algebra_vector(algebra, measured.columns + 1, &own));
    TRY(algebra_vector(algebra, members * (measured.columns + 1), &all));
    own[0] = (double)table->rows;
    memcpy(own + 1, moments, bytes);
    TRY(team_gather(procedure, own, each, all, (size_t)members * each));
    pool_moments(all, members, table->columns, moments);
    if (!are_finite(moments, measured.columns))
        return refuse_overflow(algebra, table->name);
    return procedure_copy(procedure, measured.data, moments, bytes);
}

Status algebra_sum_over_rows(Algebra *algebra, const Table *table, Matrix terms) {
    if (!table_is_shared(algebra->procedure, table))
        return STATUS_OK;
    return team_sum(algebra->procedure, terms.data, terms.rows * terms.columns);
}

Status algebra_centre(Algebra *algebra, Table table, Centred *centred, Moments *moments) {
    Procedure *procedure = algebra->procedure;
    TRY(table_convert(procedure, &table, typing_result_type(table.dtype)));
    Matrix measured;
    double *numbers;
    TRY(allocate(algebra, 1, 2 * table.columns, &measured));
    TRY(algebra_vector(algebra, measured.columns, &numbers));
    TRY(algebra->device->measure(procedure, &table, measured.data));
    TRY(download(algebra, measured, numbers));
    *centred = (Centred){table, measured.data};
    *moments = (Moments){numbers, numbers + table.columns};
    if (are_finite(numbers, measured.columns))
        return table_is_shared(procedure, &table)
                   ? share_moments(algebra, &table, numbers, measured)
                   : STATUS_OK;
    TRY(table_check_finite(procedure, &table, false));
    return refuse_overflow(algebra, table.name);
}

Status algebra_sum(Algebra *algebra, const double *values, int64_t count, double *sum) {
    Matrix measured;
    TRY(allocate(algebra, 1, 2, &measured));
    Table column = {values, DTYPE_FP64, count, 1};
    TRY(algebra->device->measure(algebra->procedure, &column, measured.data));
    TRY(procedure_copy(algebra->procedure, sum, measured.data, sizeof *sum));
    *sum *= (double)count;
    return procedure_free(algebra->procedure, measured.data);
}

Status algebra_as_table(Algebra *algebra, Matrix matrix, Centred *table) {
    Matrix zeros;
    TRY(algebra_matrix(algebra, 1, matrix.columns, &zeros));
    *table = (Centred){{matrix.data, DTYPE_FP64, matrix.rows, matrix.columns}, zeros.data};
    return STATUS_OK;
}

int64_t algebra_block_rows(const Algebra *algebra, int64_t rows, int64_t columns) {
    return min_i64(rows, max_i64(algebra->device->block_elements / columns, FEWEST_BLOCK_ROWS));
}

static Centred rows_of(const Centred *whole, int64_t first, int64_t most) {
    return (Centred){table_rows(&whole->table, first, most), whole->means};
}

/* Waits first, or a GPU's host would run ahead of the work that it is to cancel. */
Status algebra_checkpoint(const Algebra *algebra) {
    TRY(stream_finish(algebra->procedure->stream, algebra->procedure->error));
    return procedure_checkpoint(algebra->procedure, algebra->progress);
}

Status algebra_read(Algebra *algebra, const Centred *table, int64_t first, Matrix block) {
    TRY(algebra_checkpoint(algebra));
    Centred part = rows_of(table, first, block.rows);
    return algebra->device->read(algebra->procedure, &part, block.data);
}

Status algebra_cross(Algebra *algebra, const Centred *a, const Centred *b, Matrix *product) {
    TRY(algebra_matrix(algebra, a->table.columns, b->table.columns, product));
    int64_t rows = a->table.rows, work = product->rows * product->columns;
    int64_t slab = max_i64(algebra->device->slab_work / work, FEWEST_BLOCK_ROWS);
    for (int64_t first = 0; first < rows; first += slab) {
        Centred left = rows_of(a, first, slab), right = rows_of(b, first, slab);
        TRY(algebra->device->cross(algebra->procedure, &left, a == b ? &left : &right,
                                   product->data));
        double done = (double)(first + left.table.rows) / (double)rows;
        if (a == b)
            algebra->progress = algebra->weight * GRAM_SHARE * done;
        TRY(algebra_checkpoint(algebra));
    }
    return algebra_sum_over_rows(algebra, &a->table, *product);
}

Status algebra_multiply(Algebra *algebra, double alpha, Matrix a, Matrix b, double beta, Matrix c) {
    if (is_empty(a) || is_empty(b))
        return scale_into(algebra, c, (Scaling){beta}, c.data);
    BlasGemm gemm = {DTYPE_FP64,   c.rows,       c.columns,      a.columns,
                     a.transposed, b.transposed, .alpha = alpha, .beta = beta};
    return algebra->device->multiply(algebra->procedure, &gemm, a.data, b.data, c.data);
}

Status algebra_gram_along(Algebra *algebra, const Centred *table, Matrix axes, Matrix *gram) {
    int64_t rows = table->table.rows, most = algebra_block_rows(algebra, rows, axes.columns);
    Matrix block, scores;
    TRY(algebra_matrix(algebra, most, axes.columns, &block));
    TRY(algebra_matrix(algebra, most, axes.rows, &scores));
    TRY(algebra_matrix(algebra, axes.rows, axes.rows, gram));
    for (int64_t first = 0; first < rows; first += most) {
        block.rows = scores.rows = min_i64(most, rows - first);
        TRY(algebra_read(algebra, table, first, block));
        TRY(algebra_multiply(algebra, 1, block, matrix_transposed(axes), 0, scores));
        TRY(algebra_multiply(algebra, 1, matrix_transposed(scores), scores, 1, *gram));
    }
    TRY(procedure_free(algebra->procedure, block.data));
    TRY(procedure_free(algebra->procedure, scores.data));
    return algebra_sum_over_rows(algebra, &table->table, *gram);
}

Status algebra_product(Algebra *algebra, Matrix a, Matrix b, Matrix *product) {
    TRY(allocate(algebra, a.rows, b.columns, product));
    return algebra_multiply(algebra, 1, a, b, 0, *product);
}

Status algebra_scale(Algebra *algebra, Matrix matrix, double factor, const double *by_row,
                     const double *by_column) {
    Matrix rows = {0}, columns = {0};
    if (by_row)
        TRY(algebra_upload(algebra, by_row, matrix.rows, &rows));
    if (by_column)
        TRY(algebra_upload(algebra, by_column, matrix.columns, &columns));
    return scale_into(algebra, matrix, (Scaling){factor, rows.data, columns.data}, matrix.data);
}

Status algebra_diagonal(Algebra *algebra, Matrix square, double addend, double **diagonal) {
    Matrix entries;
    TRY(allocate(algebra, 1, square.rows, &entries));
    TRY(algebra_vector(algebra, square.rows, diagonal));
    TRY(algebra->device->diagonal(algebra->procedure, square, addend, entries.data));
    TRY(download(algebra, entries, *diagonal));
    return are_finite(*diagonal, square.rows) ? STATUS_OK : refuse_overflow(algebra, "X");
}

/* The solvers put the smallest value first, so they are given the negated matrix. */
Status algebra_eigen(Algebra *algebra, Matrix square, double *values) {
    Matrix found;
    TRY(algebra_checkpoint(algebra));
    TRY(allocate(algebra, 1, square.rows, &found));
    TRY(scale_into(algebra, square, (Scaling){-1}, square.data));
    TRY(algebra->device->eigen(algebra->procedure, square, found.data));
    TRY(download(algebra, found, values));
    for (int64_t i = 0; i < square.rows; i++)
        values[i] = values[i] < 0 ? -values[i] : 0;
    return STATUS_OK;
}

Status algebra_narrow(Algebra *algebra, const Centred *table, Centred *square, Matrix *basis) {
    Matrix lower;
    TRY(allocate(algebra, table->table.rows, table->table.columns, basis));
    TRY(allocate(algebra, basis->rows, basis->rows, &lower));
    TRY(algebra_read(algebra, table, 0, *basis));
    TRY(algebra->device->factor(algebra->procedure, *basis, lower.data));
    return algebra_as_table(algebra, lower, square);
}

Status algebra_orient(Algebra *algebra, Matrix matrix) {
    return is_empty(matrix) ? STATUS_OK : algebra->device->orient(algebra->procedure, matrix);
}

void algebra_report(const Algebra *algebra, const char *algorithm) {
    Procedure *procedure = algebra->procedure;
    procedure->algorithm = algorithm;
    procedure->provider = algebra->device->provider;
    procedure->compute = procedure->accumulate = PRECISION_FP64;
}
