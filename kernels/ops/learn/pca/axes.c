/* The axes are the eigenvectors of the centred table's Gram matrix. That matrix resolves variances
 * only to about 1e-16 of the largest, so where smaller ones are wanted, the table is measured again
 * along their axes alone. This gives the accuracy of a singular value decomposition. */
#include "kernels/ops/learn/pca/axes.h"

#include "kernels/core/util.h"
#include "kernels/ops/learn/pca/pca.h"

/* As shares of the largest variance that was measured with them: a wanted one below BLURRED makes
 * all those below REMEASURED be measured again. */
static const double BLURRED = 1e-8, REMEASURED = 1e-6;

/* Below this share of the very largest, variances are the rounding of the table itself. */
static const double NEGLIGIBLE = 1e-28;

static Status sharpen(Algebra *algebra, const Centred *table, Matrix vectors, double *squares,
                      int64_t count) {
    int64_t first = 0;
    while (count > 0 && squares[count - 1] < BLURRED * squares[first] &&
           squares[first] > NEGLIGIBLE * squares[0]) {
        double bound = REMEASURED * squares[first];
        while (squares[first] >= bound)
            first++;
        Matrix small = matrix_rows(vectors, first, vectors.rows - first), rotation, rotated;
        TRY(algebra_gram_along(algebra, table, small, &rotation));
        TRY(algebra_eigen(algebra, rotation, squares + first));
        TRY(algebra_product(algebra, rotation, small, &rotated));
        TRY(algebra_copy(algebra, small, rotated));
    }
    return STATUS_OK;
}

static int64_t count_wanted(const PrincipalAxes *axes, int64_t most, double wanted) {
    if (wanted == 0 || wanted >= 1)
        return (int64_t)wanted;
    int64_t count = 1;
    double explained = axes->squares[0];
    while (count < most && explained <= wanted * axes->total)
        explained += axes->squares[count++];
    return count;
}

static Status find_tall(Algebra *algebra, const Centred *table, double wanted,
                        PrincipalAxes *axes) {
    Matrix vectors;
    TRY(algebra_cross(algebra, table, table, &vectors));
    TRY(algebra_diagonal(algebra, vectors, 0, &axes->squares));
    axes->total = 0;
    for (int64_t i = 0; i < vectors.rows; i++)
        axes->total += axes->squares[i];
    TRY(algebra_eigen(algebra, vectors, axes->squares));
    axes->components = matrix_rows(vectors, 0, count_wanted(axes, vectors.rows, wanted));
    return sharpen(algebra, table, vectors, axes->squares, axes->components.rows);
}

static Status find_wide(Algebra *algebra, double wanted, PrincipalAxes *axes) {
    Centred square;
    Matrix basis;
    TRY(algebra_narrow(algebra, &axes->table, &square, &basis));
    TRY(find_tall(algebra, &square, wanted, axes));
    return algebra_product(algebra, axes->components, basis, &axes->components);
}

Status principal_axes_find(Algebra *algebra, Table table, double wanted, PrincipalAxes *axes) {
    Moments moments;
    TRY(algebra_centre(algebra, table, &axes->table, &moments));
    bool is_wide = table_all_rows(algebra->procedure, &table) < table.columns;
    TRY(is_wide ? find_wide(algebra, wanted, axes)
                : find_tall(algebra, &axes->table, wanted, axes));
    return algebra_orient(algebra, axes->components);
}

static Status find_scores(Algebra *algebra, const Table *table, Matrix scores) {
    TRY(algebra_check_size(algebra->procedure->node, algebra->procedure->error));
    PrincipalAxes axes;
    TRY(principal_axes_find(algebra, *table, (double)scores.columns, &axes));
    int64_t most = algebra_block_rows(algebra, table->rows, table->columns);
    Matrix block;
    TRY(algebra_matrix(algebra, most, table->columns, &block));
    for (int64_t first = 0; first < table->rows; first += most) {
        block.rows = min_i64(most, table->rows - first);
        TRY(algebra_read(algebra, &axes.table, first, block));
        TRY(algebra_multiply(algebra, 1, block, matrix_transposed(axes.components), 0,
                             matrix_rows(scores, first, block.rows)));
    }
    return procedure_free(algebra->procedure, block.data);
}

Status pca_scores(Procedure *procedure, const Table *table, int64_t count, double *scores) {
    Algebra algebra = algebra_begin(procedure, 0);
    Status status = find_scores(&algebra, table, (Matrix){scores, table->rows, count});
    algebra_end(&algebra);
    return status;
}
