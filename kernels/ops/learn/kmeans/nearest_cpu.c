/* The scorer, and KMeansPredict's CPU candidate. */
#include "kernels/ops/learn/kmeans/nearest_cpu.h"

#include <cblas.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/cpu/blas.h"
#include "kernels/ops/learn/kmeans/kmeans.h"
#include "kernels/ops/learn/table.h"

enum { BLOCK_ELEMENTS = 1 << 17, FEWEST_BLOCK_ROWS = 8 };

static int64_t block_rows(const Table *x, int64_t count) {
    return min_i64(x->rows, max_i64(BLOCK_ELEMENTS / (x->columns + count), FEWEST_BLOCK_ROWS));
}

int64_t scorer_size(const Table *x, int64_t count) {
    return (block_rows(x, count) + 1) * (x->columns + count) + count * x->columns;
}

Scorer scorer_start(const Table *x, Matrix centres, double *memory) {
    int64_t count = centres.rows, columns = centres.columns;
    Scorer scorer = {count, columns, block_rows(x, count), memory};
    scorer.centres = scorer.origin + columns;
    scorer.biases = scorer.centres + count * columns;
    scorer.block = scorer.biases + count;
    scorer.scores = scorer.block + scorer.block_rows * columns;
    for (int64_t j = 0; j < columns; j++)
        scorer.origin[j] = kmeans_origin(centres, j);
    Table table = {centres.data, DTYPE_FP64, count, columns};
    for (int64_t i = 0; i < count; i++) {
        double *centre = scorer.centres + i * columns;
        table_read_row(&table, i, scorer.origin, centre);
        scorer.biases[i] = -cblas_ddot((int)columns, centre, 1, centre, 1) / 2;
    }
    return scorer;
}

int64_t scorer_score(const Scorer *scorer, const Table *x, int64_t first) {
    int64_t rows = min_i64(scorer->block_rows, x->rows - first), count = scorer->count;
    for (int64_t i = 0; i < rows; i++) {
        table_read_row(x, first + i, scorer->origin, scorer->block + i * x->columns);
        memcpy(scorer->scores + i * count, scorer->biases, (size_t)count * sizeof(double));
    }
    BlasGemm gemm = {DTYPE_FP64,          rows,       count,    x->columns,
                     .transpose_b = true, .alpha = 1, .beta = 1};
    blas_gemm(&gemm, scorer->block, scorer->centres, scorer->scores);
    return rows;
}

int64_t scorer_nearest(const Scorer *scorer, int64_t row) {
    const double *scores = scorer->scores + row * scorer->count;
    double highest = scores[0];
    int64_t nearest = 0;
    for (int64_t i = 1; i < scorer->count; i++) {
        if (scores[i] > highest) {
            highest = scores[i];
            nearest = i;
        }
    }
    return nearest;
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    Clusters clusters = kmeans_predict_clusters(problem->node, NULL);
    kernel->workspace_bytes =
        (size_t)scorer_size(&clusters.x, clusters.centres.rows) * sizeof(double);
    kernel->compute = kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

static Status launch_predict(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    Clusters clusters = kmeans_predict_clusters(kernel->node, launch);
    Scorer scorer = scorer_start(&clusters.x, clusters.centres, launch->workspace);
    for (int64_t i = 0; i < scorer.count; i++)
        if (!isfinite(scorer.biases[i]))
            launch_raise_fault(launch, KMEANS_BAD_CENTRE + i);
    for (int64_t first = 0; first < clusters.x.rows; first += scorer.block_rows) {
        int64_t rows = scorer_score(&scorer, &clusters.x, first);
        for (int64_t i = 0; i < rows; i++) {
            int64_t label = clusters.labels[first + i] = scorer_nearest(&scorer, i);
            if (!isfinite(scorer.scores[i * scorer.count + label]))
                launch_raise_fault(launch, first + i);
        }
    }
    return STATUS_OK;
}

static const Candidate predict_candidate = {
    .op = &kmeans_predict_op,
    .device = DEVICE_CPU,
    .algorithm = "nearest_centre",
    .provider = "openblas",
    .prepare = prepare,
    .launch = launch_predict,
};
CANDIDATE_REGISTER(predict_candidate);
