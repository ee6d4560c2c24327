/* The algebra on a GPU: our kernels pass over the table, and cuBLAS and cuSOLVER do the rest. Those
 * are column-major, so they see each matrix transposed. */
#include "kernels/cuda/solvers.h"
#include "kernels/ops/learn/algebra/device.h"
#include "kernels/ops/learn/algebra/launchers.h"
#include "kernels/ops/learn/table_cuda.h"

/* As TRY_LAUNCH, for a call of the library whose results `check` words. */
#define TRY_LIBRARY(procedure, check, call)                                    \
    do {                                                                       \
        device_hold_captures((procedure)->device);                             \
        Status called_ = check((procedure)->device, call, (procedure)->error); \
        device_allow_captures((procedure)->device);                            \
        TRY(called_);                                                          \
    } while (0)
#define TRY_CUSOLVER(procedure, call) TRY_LIBRARY(procedure, solvers_check_cusolver, call)

static Status measure(Procedure *procedure, const Table *table, double *moments) {
    double *partials;
    TRY(PROCEDURE_NEW(procedure, algebra_measure_partials(table), &partials));
    TRY_LAUNCH(procedure,
               algebra_launch_measure(table, partials, moments, table_stream(procedure)));
    return procedure_free(procedure, partials);
}

static Status read_all(Procedure *procedure, const Centred *table, double *block) {
    TRY_LAUNCH(procedure, algebra_launch_read(table, block, table_stream(procedure)));
    return STATUS_OK;
}

static Status cross(Procedure *procedure, const Centred *a, const Centred *b, double *product) {
    int multiprocessors = cuda_device(procedure->device)->multiprocessors;
    double *partials;
    TRY(PROCEDURE_NEW(procedure, algebra_cross_partials(a, b, multiprocessors), &partials));
    TRY_LAUNCH(procedure, algebra_launch_cross(a, b, multiprocessors, partials, product,
                                               table_stream(procedure)));
    return procedure_free(procedure, partials);
}

static Status multiply(Procedure *procedure, const BlasGemm *gemm, const double *a, const double *b,
                       double *c) {
    const Solvers *solvers;
    TRY(solvers_of(procedure->stream, &solvers, procedure->error));
    int m = (int)gemm->m, n = (int)gemm->n, k = (int)gemm->k;
    cublasOperation_t order_a = gemm->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t order_b = gemm->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    int lda = gemm->transpose_a ? m : k, ldb = gemm->transpose_b ? k : n;
    TRY_LIBRARY(procedure, solvers_check_cublas,
                cublasDgemm(solvers->cublas, order_b, order_a, n, m, k, &gemm->alpha, b, ldb, a,
                            lda, &gemm->beta, c, n));
    return STATUS_OK;
}

static Status scale(Procedure *procedure, Matrix source, const Scaling *scaling, double *target) {
    TRY_LAUNCH(procedure, algebra_launch_scale(source, scaling, target, table_stream(procedure)));
    return STATUS_OK;
}

static Status diagonal(Procedure *procedure, Matrix square, double addend, double *entries) {
    TRY_LAUNCH(procedure,
               algebra_launch_diagonal(square, addend, entries, table_stream(procedure)));
    return STATUS_OK;
}

/* What a call of cuSOLVER works in. */
typedef struct Workspace {
    double *reals;
    int count;
    int *info;
} Workspace;

static Status open_workspace(Procedure *procedure, Workspace *workspace) {
    TRY(PROCEDURE_NEW(procedure, 1, &workspace->info));
    return PROCEDURE_NEW(procedure, workspace->count, &workspace->reals);
}

static Status close_workspace(Procedure *procedure, const Workspace *workspace) {
    int info;
    TRY(procedure_copy(procedure, &info, workspace->info, sizeof info));
    TRY(algebra_check_info(procedure, info));
    return procedure_free(procedure, workspace->reals);
}

static Status eigen(Procedure *procedure, Matrix square, double *values) {
    const cusolverEigMode_t mode = CUSOLVER_EIG_MODE_VECTOR;
    const cublasFillMode_t half = CUBLAS_FILL_MODE_LOWER;
    const Solvers *solvers;
    TRY(solvers_of(procedure->stream, &solvers, procedure->error));
    int n = (int)square.rows;
    Workspace work;
    TRY_CUSOLVER(procedure, cusolverDnDsyevd_bufferSize(solvers->cusolver, mode, half, n,
                                                        square.data, n, values, &work.count));
    TRY(open_workspace(procedure, &work));
    TRY_CUSOLVER(procedure, cusolverDnDsyevd(solvers->cusolver, mode, half, n, square.data, n,
                                             values, work.reals, work.count, work.info));
    return close_workspace(procedure, &work);
}

static Status factor(Procedure *procedure, Matrix wide, double *lower) {
    const Solvers *solvers;
    TRY(solvers_of(procedure->stream, &solvers, procedure->error));
    cusolverDnHandle_t handle = solvers->cusolver;
    int m = (int)wide.columns, n = (int)wide.rows;
    double *scalars;
    TRY(PROCEDURE_NEW(procedure, n, &scalars));

    Workspace work;
    TRY_CUSOLVER(procedure, cusolverDnDgeqrf_bufferSize(handle, m, n, wide.data, m, &work.count));
    TRY(open_workspace(procedure, &work));
    TRY_CUSOLVER(procedure, cusolverDnDgeqrf(handle, m, n, wide.data, m, scalars, work.reals,
                                             work.count, work.info));
    TRY_LAUNCH(procedure, algebra_launch_lower(wide, lower, table_stream(procedure)));
    TRY(close_workspace(procedure, &work));

    TRY_CUSOLVER(procedure,
                 cusolverDnDorgqr_bufferSize(handle, m, n, n, wide.data, m, scalars, &work.count));
    TRY(open_workspace(procedure, &work));
    TRY_CUSOLVER(procedure, cusolverDnDorgqr(handle, m, n, n, wide.data, m, scalars, work.reals,
                                             work.count, work.info));
    return close_workspace(procedure, &work);
}

static Status orient(Procedure *procedure, Matrix matrix) {
    TRY_LAUNCH(procedure, algebra_launch_orient(matrix, table_stream(procedure)));
    return STATUS_OK;
}

const AlgebraDevice algebra_cuda = {
    .provider = "cusolver",
    .block_elements = 1 << 23,
    .slab_work = (int64_t)1 << 37,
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
