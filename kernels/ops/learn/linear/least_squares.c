/* Solves the normal equations in FP64, through the eigenvectors of their matrix.
 *
 * Columns are first scaled to one length, so that their units decide neither the accuracy nor the
 * rank. Directions with a singular value below CUTOFF count as absent. In the weakest that remain,
 * the normal equations have four correct digits, and each correction from the table's own residual
 * adds as many. A ridge also needs directions too weak for that, and measures the table again to
 * find them. Last, the part of the solution that changes no prediction is taken out. */
#include "kernels/ops/learn/linear/least_squares.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/core/util.h"

/* Of the largest singular value: scikit-learn's `tol`. Its ridge has none, so that gets the least
 * that one pass of the normal equations can resolve. */
static const double CUTOFF = 1e-6, RIDGE_CUTOFF = 1e-7;

/* How much of the predictions' sum of squares may go for the sake of a smaller norm. */
static const double HARMLESS = 1e-8;

/* A column this many times as long as the median is in other units. */
static const double OUTSIZED = 1e4;

typedef struct Solver {
    Algebra *algebra;
    const Centred *x, *y;
    double alpha, cutoff;
    const double *noise; /* by column: how much of its length may be rounding */
    double *factors;     /* that scale the columns */
    double condition;    /* of the scaled normal equations */
    Matrix root;         /* root' root is their pseudo-inverse */
    Matrix idle;         /* orthonormal rows that x maps to nothing */
} Solver;

/* A column is magnified no further than keeps its rounding below the cut-off, or one that is
 * constant but for its last bit would pass for a feature. */
static Status scale_columns(Solver *solver, Matrix gram) {
    TRY(algebra_diagonal(solver->algebra, gram, solver->alpha, &solver->factors));
    double *factors = solver->factors, longest = 0;
    for (int64_t j = 0; j < gram.rows; j++)
        longest = fmax(longest, sqrt(factors[j]));
    for (int64_t j = 0; j < gram.rows; j++) {
        double length = fmax(sqrt(factors[j]), fmin(solver->noise[j] / solver->cutoff, longest));
        bool counts = factors[j] >= DBL_MIN && sqrt(factors[j]) > solver->cutoff * length;
        factors[j] = counts ? 1 / length : 0;
    }
    return algebra_scale(solver->algebra, gram, 1, factors, factors);
}

static Status find_spectrum(Algebra *algebra, Matrix gram, double **values) {
    TRY(algebra_vector(algebra, gram.rows, values));
    return algebra_eigen(algebra, gram, *values);
}

static int64_t count_above(const double *values, int64_t count, double cutoff) {
    int64_t rank = 0;
    while (rank < count && values[rank] > cutoff * cutoff * values[0])
        rank++;
    return rank;
}

/* `root` is the eigenvectors above the cut-off, each divided in place by its singular value. */
static Status take_root(Algebra *algebra, Matrix vectors, const double *values, double cutoff,
                        Matrix *root, double *condition) {
    int64_t rank = count_above(values, vectors.rows, cutoff);
    *condition = rank > 0 ? values[0] / values[rank - 1] : 1;
    double *weights;
    TRY(algebra_vector(algebra, rank, &weights));
    for (int64_t i = 0; i < rank; i++)
        weights[i] = 1 / sqrt(values[i]);
    *root = matrix_rows(vectors, 0, rank);
    return algebra_scale(algebra, *root, 1, weights, NULL);
}

/* Replaces a Gram matrix by its eigenvectors, and takes their root. */
static Status invert(Algebra *algebra, Matrix gram, double cutoff, Matrix *root,
                     double *condition) {
    double *values;
    TRY(find_spectrum(algebra, gram, &values));
    return take_root(algebra, gram, values, cutoff, root, condition);
}

/* Takes the absent directions back to the columns' own units. A column that has no more part in
 * them than the cut-off is left out: were it tiny, that error would swamp the rest. */
static Status find_idle(Solver *solver, Matrix absent) {
    Algebra *algebra = solver->algebra;
    Matrix projection, gram, root;
    double *factors, largest = DBL_MIN, condition;
    TRY(algebra_product(algebra, matrix_transposed(absent), absent, &projection));
    TRY(algebra_diagonal(algebra, projection, 0, &factors));
    TRY(procedure_free(algebra->procedure, projection.data));
    for (int64_t j = 0; j < absent.columns; j++) {
        factors[j] = factors[j] > CUTOFF * CUTOFF ? solver->factors[j] : 0;
        largest = fmax(largest, factors[j]);
    }
    for (int64_t j = 0; j < absent.columns; j++)
        factors[j] /= largest;
    TRY(algebra_scale(algebra, absent, 1, NULL, factors));
    TRY(algebra_product(algebra, absent, matrix_transposed(absent), &gram));
    TRY(invert(algebra, gram, CUTOFF, &root, &condition));
    solver->condition = fmax(solver->condition, condition);
    return algebra_product(algebra, root, absent, &solver->idle);
}

/* scikit-learn judges the unscaled table, and scaling can lift the largest singular value further
 * than the least. This lowers the cut-off by a bound on that, to keep all that scikit-learn does.
 */
static Status lower_cutoff(Solver *solver, Matrix strongest, double value) {
    Algebra *algebra = solver->algebra;
    double *lengths, *share, longest = 0;
    TRY(algebra_vector(algebra, strongest.columns, &lengths));
    for (int64_t j = 0; j < strongest.columns; j++) {
        lengths[j] = solver->factors[j] > 0 ? 1 / solver->factors[j] : 0;
        longest = fmax(longest, lengths[j]);
    }
    Matrix unscaled, square;
    TRY(algebra_matrix(algebra, 1, strongest.columns, &unscaled));
    TRY(algebra_copy(algebra, unscaled, strongest));
    TRY(algebra_scale(algebra, unscaled, 1 / longest, NULL, lengths));
    TRY(algebra_product(algebra, unscaled, matrix_transposed(unscaled), &square));
    TRY(algebra_diagonal(algebra, square, 0, &share));
    solver->cutoff = fmax(RIDGE_CUTOFF, CUTOFF * sqrt(fmin(1, fmax(*share, 1 / value))));
    return STATUS_OK;
}

/* The second pass's cut-off, which is relative to `faint`. It stays above the table's rounding. */
static double second_cutoff(const Solver *solver, double faint) {
    double cutoff = CUTOFF;
    for (int64_t j = 0; j < solver->x->table.columns; j++)
        cutoff = fmax(cutoff, solver->noise[j] * solver->factors[j] / faint);
    return cutoff;
}

/* gram += alpha axes axes' */
static Status add_ridge(const Solver *solver, Matrix axes, Matrix gram) {
    return algebra_multiply(solver->algebra, solver->alpha, axes, matrix_transposed(axes), 1, gram);
}

/* Whether the table itself reaches into the axes beyond the root's. If only the ridge does, as
 * where columns are dependent, solving along them would fit nothing but rounding. */
static Status finds_more(const Solver *solver, Matrix axes, Matrix gram, double cutoff,
                         bool *found) {
    Algebra *algebra = solver->algebra;
    int64_t rank = solver->root.rows;
    Matrix strong, trial;
    double *values;
    TRY(algebra_matrix(algebra, axes.rows, axes.columns, &strong));
    TRY(algebra_copy(algebra, matrix_rows(strong, 0, rank), matrix_rows(axes, 0, rank)));
    TRY(algebra_matrix(algebra, gram.rows, gram.columns, &trial));
    TRY(algebra_copy(algebra, trial, gram));
    TRY(add_ridge(solver, strong, trial));
    TRY(procedure_free(algebra->procedure, strong.data));
    TRY(find_spectrum(algebra, trial, &values));
    *found = count_above(values, trial.rows, cutoff) > rank;
    return procedure_free(algebra->procedure, trial.data);
}

/* Measures the table again along `vectors`, which are the root and then the absent directions. With
 * the root shrunk to the singular value `faint`, at which those begin, it no longer drowns them.
 * If any prove present, the root and `vectors` are replaced. */
static Status look_closer(Solver *solver, double faint, Matrix *vectors) {
    Algebra *algebra = solver->algebra;
    double cutoff = second_cutoff(solver, faint), *weights, condition;
    if (cutoff >= 1)
        return STATUS_OK;
    TRY(algebra_vector(algebra, vectors->rows, &weights));
    for (int64_t i = 0; i < vectors->rows; i++)
        weights[i] = i < solver->root.rows ? faint : 1;
    Matrix axes, gram, root;
    bool found;
    TRY(algebra_matrix(algebra, vectors->rows, vectors->columns, &axes));
    TRY(algebra_copy(algebra, axes, *vectors));
    TRY(algebra_scale(algebra, axes, 1, weights, solver->factors));
    TRY(algebra_gram_along(algebra, solver->x, axes, &gram));
    TRY(finds_more(solver, axes, gram, cutoff, &found));
    if (found) {
        TRY(add_ridge(solver, axes, gram));
        TRY(invert(algebra, gram, cutoff, &root, &condition));
        TRY(algebra_scale(algebra, gram, 1, NULL, weights));
        TRY(algebra_product(algebra, gram, *vectors, vectors));
        solver->root = matrix_rows(*vectors, 0, root.rows);
        solver->condition = condition / (RIDGE_CUTOFF * RIDGE_CUTOFF);
    }
    TRY(procedure_free(algebra->procedure, axes.data));
    return procedure_free(algebra->procedure, gram.data);
}

static Status decompose(Solver *solver) {
    Algebra *algebra = solver->algebra;
    Matrix gram;
    double *values;
    TRY(algebra_cross(algebra, solver->x, solver->x, &gram));
    TRY(scale_columns(solver, gram));
    TRY(find_spectrum(algebra, gram, &values));
    bool deficient = values[0] > 0 && count_above(values, gram.rows, solver->cutoff) < gram.rows;
    if (deficient && solver->alpha == 0)
        TRY(lower_cutoff(solver, matrix_rows(gram, 0, 1), values[0]));
    TRY(take_root(algebra, gram, values, solver->cutoff, &solver->root, &solver->condition));
    if (deficient && solver->alpha > 0)
        TRY(look_closer(solver, solver->cutoff * sqrt(values[0]), &gram));
    TRY(algebra_scale(algebra, solver->root, 1, NULL, solver->factors));
    int64_t rank = solver->root.rows;
    if (rank == gram.rows)
        return STATUS_OK;
    return find_idle(solver, matrix_rows(gram, rank, gram.rows - rank));
}

/* target += sign * source rows' rows */
static Status add_through(Algebra *algebra, double sign, Matrix source, Matrix rows,
                          Matrix target) {
    Matrix along;
    TRY(algebra_product(algebra, source, matrix_transposed(rows), &along));
    return algebra_multiply(algebra, sign, along, rows, 1, target);
}

/* What the coefficients leave of the normal equations' right side: residual' x - alpha coef. */
static Status find_shortfall(const Solver *solver, Matrix coefficients, Matrix shortfall) {
    Algebra *algebra = solver->algebra;
    int64_t rows = solver->x->table.rows;
    int64_t most = algebra_block_rows(algebra, rows, coefficients.rows + coefficients.columns);
    Matrix block, residual;
    TRY(algebra_matrix(algebra, most, coefficients.columns, &block));
    TRY(algebra_matrix(algebra, most, coefficients.rows, &residual));
    const Member *member = algebra->procedure->member; /* of a team, one brings the ridge */
    TRY(algebra_copy(algebra, shortfall, coefficients));
    TRY(algebra_scale(algebra, shortfall, member && member->rank > 0 ? 0 : -solver->alpha, NULL,
                      NULL));
    for (int64_t first = 0; first < rows; first += most) {
        block.rows = residual.rows = min_i64(most, rows - first);
        TRY(algebra_read(algebra, solver->x, first, block));
        TRY(algebra_read(algebra, solver->y, first, residual));
        TRY(algebra_multiply(algebra, -1, block, matrix_transposed(coefficients), 1, residual));
        TRY(algebra_multiply(algebra, 1, matrix_transposed(residual), block, 1, shortfall));
    }
    TRY(procedure_free(algebra->procedure, block.data));
    TRY(procedure_free(algebra->procedure, residual.data));
    return algebra_sum_over_rows(algebra, &solver->x->table, shortfall);
}

/* An absent direction is not always quite so. Where columns differ much in size, the least norm can
 * lie so far along it that predictions suffer; then the solution stays as it is. The first few
 * targets stand for all. */
static Status check_idle(Solver *solver, Matrix coefficients) {
    enum { MOST_TARGETS = 16 };
    Algebra *algebra = solver->algebra;
    Matrix kept = matrix_rows(coefficients, 0, min_i64(coefficients.rows, MOST_TARGETS));
    Matrix both, gram;
    TRY(algebra_matrix(algebra, 2 * kept.rows, kept.columns, &both));
    TRY(algebra_copy(algebra, matrix_rows(both, 0, kept.rows), kept));
    TRY(add_through(algebra, 1, kept, solver->idle, matrix_rows(both, kept.rows, kept.rows)));
    TRY(algebra_gram_along(algebra, solver->x, both, &gram));
    double *squares;
    TRY(algebra_diagonal(algebra, gram, 0, &squares));
    for (int64_t i = 0; i < kept.rows; i++)
        if (squares[kept.rows + i] > HARMLESS * squares[i])
            solver->idle.rows = 0;
    return STATUS_OK;
}

static int count_corrections(const Solver *solver) {
    if (solver->condition > 1e8)
        return solver->condition > 1e12 ? 6 : 3;
    return solver->condition > 1e4 || solver->idle.rows > 0 ? 1 : 0;
}

static Status solve_tall(Solver *solver, Matrix *coefficients) {
    Algebra *algebra = solver->algebra;
    Matrix shortfall;
    TRY(algebra_cross(algebra, solver->y, solver->x, &shortfall));
    TRY(decompose(solver));
    TRY(algebra_matrix(algebra, shortfall.rows, shortfall.columns, coefficients));
    TRY(add_through(algebra, 1, shortfall, solver->root, *coefficients));
    if (solver->idle.rows > 0)
        TRY(check_idle(solver, *coefficients));
    for (int left = count_corrections(solver); left > 0; left--) {
        if (solver->idle.rows > 0)
            TRY(add_through(algebra, -1, *coefficients, solver->idle, *coefficients));
        TRY(find_shortfall(solver, *coefficients, shortfall));
        TRY(add_through(algebra, 1, shortfall, solver->root, *coefficients));
    }
    return STATUS_OK;
}

/* The length of a column before it was centred. */
static double raw_length(const Regression *regression, int64_t column) {
    const Moments *moments = &regression->moments;
    return sqrt((double)regression->rows) *
           hypot(moments->means[column], sqrt(moments->variances[column]));
}

static int compare_doubles(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Narrowing a wide table spreads the rounding of its columns over all the new ones, and adds its
 * own. Outsized columns keep theirs to themselves. */
static void spread_noise(const Regression *regression, double *noise) {
    const Table *x = &regression->x.table;
    double length = 0;
    int64_t varying = 0;
    for (int64_t j = 0; j < x->columns; j++) {
        length = hypot(length, raw_length(regression, j));
        if (regression->moments.variances[j] > 0)
            noise[varying++] = noise[j];
    }
    qsort(noise, (size_t)varying, sizeof *noise, compare_doubles);
    double spread = 0;
    for (int64_t j = 0; j < varying && noise[j] <= OUTSIZED * noise[varying / 2]; j++)
        spread = hypot(spread, noise[j]);
    for (int64_t j = 0; j < x->rows; j++)
        noise[j] = fmax(spread, 4 * DBL_EPSILON * length);
}

Status least_squares_solve(Algebra *algebra, const Regression *regression, Matrix *coefficients) {
    const Table *x = &regression->x.table;
    /* A ridge keeps the rounding of the input from mattering. */
    double epsilon = x->dtype == DTYPE_FP32 && regression->alpha == 0 ? FLT_EPSILON : DBL_EPSILON;
    double *noise;
    TRY(algebra_vector(algebra, x->columns, &noise));
    for (int64_t j = 0; j < x->columns; j++)
        noise[j] = epsilon * raw_length(regression, j);
    double cutoff = regression->alpha > 0 ? RIDGE_CUTOFF : CUTOFF;
    Solver solver = {algebra, &regression->x, &regression->y, regression->alpha, cutoff, noise};
    if (regression->rows >= x->columns)
        return solve_tall(&solver, coefficients);

    Centred square;
    Matrix basis, narrow;
    TRY(algebra_narrow(algebra, &regression->x, &square, &basis));
    spread_noise(regression, noise);
    solver.x = &square;
    TRY(solve_tall(&solver, &narrow));
    return algebra_product(algebra, narrow, basis, coefficients);
}
