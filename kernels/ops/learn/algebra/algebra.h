/* Dense linear algebra in FP64 on a procedure's device, so that a fit is written once for both
 * kinds. Matrices stay on the device; only vectors, which steer the fit, come to the host. */
#pragma once

#include "kernels/ops/learn/algebra/layout.h"
#include "kernels/ops/learn/table.h"

/* The order of the largest eigenproblem. */
enum { ALGEBRA_LARGEST_ORDER = 16384 };

typedef struct AlgebraDevice AlgebraDevice;

typedef struct Algebra {
    Procedure *procedure;
    const AlgebraDevice *device;
    Region region;   /* of the host's vectors */
    double progress; /* what checkpoints report */
    double weight;   /* the share of the job that this fit is */
} Algebra;

/* The mean and the variance of each column, on the host. */
typedef struct Moments {
    const double *means, *variances;
} Moments;

Algebra algebra_begin(Procedure *procedure, double weight);
void algebra_end(Algebra *algebra);

/* Calls `fit` between those two. */
Status algebra_run(Procedure *procedure, Status (*fit)(Algebra *algebra));

/* Registers a conductor for both kinds of device. It names its own algorithm and provider. */
#define ALGEBRA_CONDUCTORS(op, function)                                        \
    static const Conductor op##_cpu = {&(op), DEVICE_CPU, .run = (function)};   \
    static const Conductor op##_cuda = {&(op), DEVICE_CUDA, .run = (function)}; \
    CONDUCTOR_REGISTER(op##_cpu);                                               \
    CONDUCTOR_REGISTER(op##_cuda)

/* Says in the procedure's report that this algebra ran it. */
void algebra_report(const Algebra *algebra, const char *algorithm);

/* Waits for the device, and passes procedure_checkpoint. */
Status algebra_checkpoint(const Algebra *algebra);

/* For `infer`: refuses a first input that is too large to factor. */
Status algebra_check_size(const Node *node, Error *error);

/* Zeros, on the host and on the device. */
Status algebra_vector(Algebra *algebra, int64_t count, double **vector);
Status algebra_matrix(Algebra *algebra, int64_t rows, int64_t columns, Matrix *matrix);

/* A host vector as a matrix of one row. */
Status algebra_upload(Algebra *algebra, const double *vector, int64_t count, Matrix *matrix);

Status algebra_copy(Algebra *algebra, Matrix target, Matrix source);

/* Where the table is a team's member's rows, replaces what was summed over them by the sum over
 * all. algebra_centre, algebra_cross and algebra_gram_along see to that themselves. */
Status algebra_sum_over_rows(Algebra *algebra, const Table *table, Matrix terms);

/* Makes the table FP32 or FP64, and measures it in one pass. Refuses what is not finite. */
Status algebra_centre(Algebra *algebra, Table table, Centred *centred, Moments *moments);

/* Of at least one number on the device. */
Status algebra_sum(Algebra *algebra, const double *values, int64_t count, double *sum);

/* A matrix as a table that has nothing subtracted. */
Status algebra_as_table(Algebra *algebra, Matrix matrix, Centred *table);

/* How many rows of `columns` numbers make a block that is worth a product, and stays in cache. */
int64_t algebra_block_rows(const Algebra *algebra, int64_t rows, int64_t columns);

/* Writes block.rows of the centred rows, from `first` on, and passes a checkpoint. */
Status algebra_read(Algebra *algebra, const Centred *table, int64_t first, Matrix block);

/* A new matrix: a' b. With `a` and `b` the same, this is most of a fit's progress. */
Status algebra_cross(Algebra *algebra, const Centred *a, const Centred *b, Matrix *product);

/* A new matrix: the Gram matrix of table * axes'. */
Status algebra_gram_along(Algebra *algebra, const Centred *table, Matrix axes, Matrix *gram);

/* c = alpha a b + beta c. `a` and `b` may have been through matrix_transposed. */
Status algebra_multiply(Algebra *algebra, double alpha, Matrix a, Matrix b, double beta, Matrix c);

/* A new matrix: a b. */
Status algebra_product(Algebra *algebra, Matrix a, Matrix b, Matrix *product);

/* Multiplies each element by `factor`, and by those of its row and of its column, which are on the
 * host and may be NULL. */
Status algebra_scale(Algebra *algebra, Matrix matrix, double factor, const double *by_row,
                     const double *by_column);

/* Adds `addend` to the diagonal, and gives the result on the host. Refuses an overflow. */
Status algebra_diagonal(Algebra *algebra, Matrix square, double addend, double **diagonal);

/* Replaces a Gram matrix by its eigenvectors, as rows. `values`, on the host, descend to 0. */
Status algebra_eigen(Algebra *algebra, Matrix square, double *values);

/* Writes a table with more columns than rows as square * basis, where the rows of `basis` are
 * orthonormal. Whatever depends only on lengths and angles can then be found from `square`. */
Status algebra_narrow(Algebra *algebra, const Centred *table, Centred *square, Matrix *basis);

/* Negates each row whose entry of largest size is negative. */
Status algebra_orient(Algebra *algebra, Matrix matrix);
