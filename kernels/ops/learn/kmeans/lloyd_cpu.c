/* The steps of k-means on the CPU. */
#include <cblas.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/kmeans/lloyd.h"
#include "kernels/ops/learn/kmeans/nearest_cpu.h"

typedef struct Scratch {
    double *scorer;
    double *row;
    int64_t *sizes; /* by cluster */
    bool relabelled;
} Scratch;

static Status start(Lloyd *lloyd) {
    Procedure *procedure = lloyd->algebra->procedure;
    const Clusters *clusters = &lloyd->clusters;
    Scratch *scratch = lloyd->scratch = REGION_NEW(&lloyd->algebra->region, Scratch, 1);
    if (!scratch)
        return FAIL_NO_MEMORY(procedure->error);
    TRY(PROCEDURE_NEW(procedure, scorer_size(&clusters->x, clusters->centres.rows),
                      &scratch->scorer));
    TRY(PROCEDURE_NEW(procedure, clusters->x.columns, &scratch->row));
    return PROCEDURE_NEW(procedure, clusters->centres.rows, &scratch->sizes);
}

static Status pass_checkpoint(const Lloyd *lloyd) {
    return procedure_checkpoint(lloyd->algebra->procedure, lloyd->algebra->progress);
}

static double squared_length(const double *vector, int64_t count) {
    return cblas_ddot((int)count, vector, 1, vector, 1);
}

/* One round of k-means++: some rows are tried as the next centre. */
typedef struct Trials {
    Matrix candidates;
    double *scorer;
    double *distances; /* [candidates, rows]: to the nearest centre, if that one joined them */
    double totals[KMEANS_MOST_TRIALS];
} Trials;

static void propose(const Table *x, int64_t row, Matrix candidates, int64_t trial) {
    dtype_convert(DTYPE_FP64, candidates.data + trial * x->columns, x->dtype,
                  table_rows(x, row, 1).data, x->columns);
}

/* The first row at which the running sum of `weights` reaches `target`. */
static int64_t search(const double *weights, int64_t count, double target) {
    int64_t row = 0;
    double sum = weights[0];
    while (sum < target && row + 1 < count)
        sum += weights[++row];
    return row;
}

/* `closest` is one of the trials' own rows of distances. */
static Status run_trials(Lloyd *lloyd, Trials *trials, const double *closest) {
    const Table *x = &lloyd->clusters.x;
    Scorer scorer = scorer_start(x, trials->candidates, trials->scorer);
    memset(trials->totals, 0, sizeof trials->totals);
    for (int64_t first = 0; first < x->rows; first += scorer.block_rows) {
        TRY(pass_checkpoint(lloyd));
        int64_t rows = scorer_score(&scorer, x, first);
        for (int64_t i = 0; i < rows; i++) {
            double length = squared_length(scorer.block + i * x->columns, x->columns);
            double most = closest[first + i];
            for (int64_t trial = 0; trial < scorer.count; trial++) {
                double distance = length - 2 * scorer.scores[i * scorer.count + trial];
                distance = distance < 0 ? 0 : distance < most ? distance : most;
                trials->distances[trial * x->rows + first + i] = distance;
                trials->totals[trial] += distance;
            }
        }
    }
    return STATUS_OK;
}

static Status seed(Lloyd *lloyd, const SeedDraws *draws) {
    Procedure *procedure = lloyd->algebra->procedure;
    const Table *x = &lloyd->clusters.x;
    Matrix centres = lloyd->clusters.centres;
    double *memory;
    int64_t size = draws->trials * (x->columns + x->rows) + scorer_size(x, draws->trials);
    TRY(PROCEDURE_NEW(procedure, size, &memory));
    Trials trials = {{memory, draws->trials, x->columns}};
    trials.distances = memory + draws->trials * x->columns;
    trials.scorer = trials.distances + draws->trials * x->rows;
    const double *closest = trials.distances, *uniform = draws->uniforms;
    double total = 0;
    for (int64_t row = 0; row < x->rows; row++)
        trials.distances[row] = INFINITY;
    for (int64_t centre = 0; centre < centres.rows; centre++) {
        for (int trial = 0; trial < draws->trials; trial++) {
            int64_t row =
                centre > 0 ? search(closest, x->rows, *uniform++ * total) : draws->first_row;
            propose(x, row, trials.candidates, trial);
        }
        TRY(run_trials(lloyd, &trials, closest));
        int best = 0;
        for (int trial = 1; trial < draws->trials; trial++)
            best = trials.totals[trial] < trials.totals[best] ? trial : best;
        closest = trials.distances + best * x->rows;
        total = trials.totals[best];
        TRY(algebra_copy(lloyd->algebra, matrix_rows(centres, centre, 1),
                         matrix_rows(trials.candidates, best, 1)));
    }
    return procedure_free(procedure, memory);
}

static Status assign(Lloyd *lloyd) {
    const Clusters *clusters = &lloyd->clusters;
    Scratch *scratch = lloyd->scratch;
    Scorer scorer = scorer_start(&clusters->x, clusters->centres, scratch->scorer);
    scratch->relabelled = false;
    for (int64_t first = 0; first < clusters->x.rows; first += scorer.block_rows) {
        TRY(pass_checkpoint(lloyd));
        int64_t rows = scorer_score(&scorer, &clusters->x, first);
        for (int64_t i = 0; i < rows; i++) {
            int64_t label = scorer_nearest(&scorer, i);
            scratch->relabelled |= clusters->labels[first + i] != label;
            clusters->labels[first + i] = label;
        }
    }
    return STATUS_OK;
}

/* A row less a centre. */
static const double *offset_of(const Lloyd *lloyd, int64_t row, int64_t label) {
    const Clusters *clusters = &lloyd->clusters;
    const Scratch *scratch = lloyd->scratch;
    table_read_row(&clusters->x, row, matrix_rows(clusters->centres, label, 1).data, scratch->row);
    return scratch->row;
}

/* Sums offsets from the old centre, so that equal rows have exactly their value as mean. */
static void average_by(Lloyd *lloyd, const int64_t *labels, Movement *movement) {
    const Clusters *clusters = &lloyd->clusters;
    const Scratch *scratch = lloyd->scratch;
    int64_t count = clusters->centres.rows, columns = clusters->x.columns;
    memset(scratch->sizes, 0, (size_t)count * sizeof *scratch->sizes);
    memset(clusters->next, 0, (size_t)(count * columns) * sizeof *clusters->next);
    for (int64_t row = 0; row < clusters->x.rows; row++) {
        const double *offset = offset_of(lloyd, row, labels[row]);
        double *sums = clusters->next + labels[row] * columns;
        for (int64_t j = 0; j < columns; j++)
            sums[j] += offset[j];
        scratch->sizes[labels[row]]++;
    }
    *movement = (Movement){scratch->relabelled};
    for (int64_t i = 0; i < count; i++) {
        movement->empty += scratch->sizes[i] == 0;
        for (int64_t at = i * columns; at < (i + 1) * columns; at++) {
            double step = clusters->next[at] / (double)max_i64(scratch->sizes[i], 1);
            clusters->next[at] = clusters->centres.data[at] + step;
            movement->shift += step * step;
        }
    }
}

static Status average(Lloyd *lloyd, Movement *movement) {
    average_by(lloyd, lloyd->clusters.labels, movement);
    return STATUS_OK;
}

static Status measure(Lloyd *lloyd) {
    const Clusters *clusters = &lloyd->clusters;
    for (int64_t row = 0; row < clusters->x.rows; row++)
        clusters->distances[row] =
            squared_length(offset_of(lloyd, row, clusters->labels[row]), clusters->x.columns);
    return STATUS_OK;
}

static int farthest_first(const void *a, const void *b, void *context) {
    const double *distances = context;
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    if (distances[left] != distances[right])
        return distances[left] > distances[right] ? -1 : 1;
    return (left > right) - (left < right);
}

static Status relocate(Lloyd *lloyd, Movement *movement) {
    const Clusters *clusters = &lloyd->clusters;
    const Scratch *scratch = lloyd->scratch;
    int64_t rows = clusters->x.rows, movable = 0, *labels;
    TRY(PROCEDURE_NEW(lloyd->algebra->procedure, 2 * rows, &labels));
    int64_t *order = labels + rows;
    for (int64_t row = 0; row < rows; row++) {
        labels[row] = clusters->labels[row];
        if (clusters->distances[row] > 0)
            order[movable++] = row;
    }
    qsort_r(order, (size_t)movable, sizeof *order, farthest_first, clusters->distances);
    for (int64_t i = 0, moved = 0; i < clusters->centres.rows && moved < movable; i++)
        if (scratch->sizes[i] == 0)
            labels[order[moved++]] = i;
    average_by(lloyd, labels, movement);
    return procedure_free(lloyd->algebra->procedure, labels);
}

static Status count_rows(Lloyd *lloyd, double *sizes) {
    const Scratch *scratch = lloyd->scratch;
    for (int64_t i = 0; i < lloyd->clusters.centres.rows; i++)
        sizes[i] = (double)scratch->sizes[i];
    return STATUS_OK;
}

const LloydDevice lloyd_cpu = {"openblas", start,   seed,     assign,
                               average,    measure, relocate, count_rows};
