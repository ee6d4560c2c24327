/* The starts and iterations of k-means, which follow scikit-learn's step for step. */
#include "kernels/ops/learn/kmeans/lloyd.h"

#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/kmeans/pooled.h"
#include "kernels/ops/learn/kmeans/twister.h"

enum { COMPARED_ROWS = 1 << 15 };

typedef struct Fit {
    Lloyd lloyd;
    const LloydDevice *device;
    const LloydSettings *settings;
    double tolerance;
    Matrix init;
    Twister twister;
    int trials;
    double *uniforms, *uploaded;
    int64_t *compared; /* on the host: two runs of labels, and a label for each cluster */
    Pooled *pooled;    /* NULL unless it is one of a team */
} Fit;

static const LloydDevice *device_of(const Procedure *procedure) {
#ifdef TENSORPOST_CUDA
    if (procedure->device->kind == DEVICE_CUDA)
        return &lloyd_cuda;
#endif
    (void)procedure;
    return &lloyd_cpu;
}

static Status prepare_starts(Fit *fit) {
    Algebra *algebra = fit->lloyd.algebra;
    const LloydSettings *settings = fit->settings;
    if (settings->init) {
        Table init = *settings->init;
        Centred checked;
        Moments moments;
        TRY(table_convert(algebra->procedure, &init, DTYPE_FP64));
        fit->init = (Matrix){(double *)init.data, init.rows, init.columns};
        return algebra_centre(algebra, init, &checked, &moments);
    }
    twister_seed(&fit->twister, settings->seed);
    fit->trials = 2 + (int)log((double)settings->clusters);
    TRY(algebra_vector(algebra, settings->clusters * fit->trials, &fit->uniforms));
    return PROCEDURE_NEW(algebra->procedure, settings->clusters * fit->trials, &fit->uploaded);
}

static Status prepare(Fit *fit, Table x) {
    Algebra *algebra = fit->lloyd.algebra;
    Clusters *clusters = &fit->lloyd.clusters;
    Centred centred;
    Moments moments;
    TRY(algebra_centre(algebra, x, &centred, &moments));
    clusters->x = centred.table;
    for (int64_t j = 0; j < x.columns; j++)
        fit->tolerance += fit->settings->tolerance * moments.variances[j] / (double)x.columns;
    TRY(prepare_starts(fit));
    TRY(algebra_matrix(algebra, fit->settings->clusters, x.columns, &clusters->centres));
    TRY(PROCEDURE_NEW(algebra->procedure, clusters->centres.rows * x.columns, &clusters->next));
    TRY(PROCEDURE_NEW(algebra->procedure, x.rows, &clusters->distances));
    if (algebra->procedure->member)
        TRY(pooled_create(&fit->lloyd, fit->device, &fit->pooled));
    return fit->device->start(&fit->lloyd);
}

static Status choose_centres(Fit *fit) {
    Algebra *algebra = fit->lloyd.algebra;
    const Clusters *clusters = &fit->lloyd.clusters;
    if (fit->settings->init)
        return algebra_copy(algebra, clusters->centres, fit->init);
    int64_t rows = table_all_rows(algebra->procedure, &clusters->x);
    SeedDraws draws = {(int64_t)(twister_uniform(&fit->twister) * (double)rows), fit->trials,
                       fit->uploaded};
    size_t count = (size_t)(clusters->centres.rows - 1) * (size_t)fit->trials;
    for (size_t i = 0; i < count; i++)
        fit->uniforms[i] = twister_uniform(&fit->twister);
    TRY(procedure_copy(algebra->procedure, fit->uploaded, fit->uniforms, count * sizeof(double)));
    return fit->pooled ? pooled_seed(fit->pooled, &draws) : fit->device->seed(&fit->lloyd, &draws);
}

static Status move_centres(Fit *fit, Movement *movement) {
    Lloyd *lloyd = &fit->lloyd;
    TRY(fit->device->assign(lloyd));
    TRY(fit->pooled ? pooled_average(fit->pooled, movement)
                    : fit->device->average(lloyd, movement));
    if (movement->empty > 0) {
        TRY(fit->device->measure(lloyd));
        TRY(fit->pooled ? pooled_relocate(fit->pooled, movement)
                        : fit->device->relocate(lloyd, movement));
    }
    double *old = lloyd->clusters.centres.data;
    lloyd->clusters.centres.data = lloyd->clusters.next;
    lloyd->clusters.next = old;
    return STATUS_OK;
}

static Status iterate(Fit *fit, int64_t start, int64_t *iterations) {
    const LloydSettings *settings = fit->settings;
    Algebra *algebra = fit->lloyd.algebra;
    for (*iterations = 1;; ++*iterations) {
        Movement movement;
        TRY(move_centres(fit, &movement));
        double done = (double)*iterations / (double)settings->most_iterations;
        algebra->progress = ((double)start + done) / (double)settings->starts;
        TRY(procedure_checkpoint(algebra->procedure, algebra->progress));
        if (*iterations > 1 && !movement.relabelled)
            return STATUS_OK;
        if (movement.shift <= fit->tolerance || *iterations == settings->most_iterations)
            return fit->device->assign(&fit->lloyd); /* so that the labels fit the last centres */
    }
}

static Status find_inertia(Fit *fit, double *inertia) {
    const Clusters *clusters = &fit->lloyd.clusters;
    TRY(fit->device->measure(&fit->lloyd));
    TRY(algebra_sum(fit->lloyd.algebra, clusters->distances, clusters->x.rows, inertia));
    return team_sum_on_host(fit->lloyd.algebra->procedure, inertia, 1);
}

/* Whether the labels are the best's in another order. Others nearly always show it at once. */
static Status repeats_best(Fit *fit, const LloydResult *best, bool *repeats) {
    Algebra *algebra = fit->lloyd.algebra;
    const Clusters *clusters = &fit->lloyd.clusters;
    size_t count = (size_t)clusters->centres.rows;
    if (!fit->compared)
        fit->compared = REGION_NEW(&algebra->region, int64_t, 2 * (size_t)COMPARED_ROWS + count);
    if (!fit->compared)
        return FAIL_NO_MEMORY(algebra->procedure->error);
    int64_t *own = fit->compared, *other = own + COMPARED_ROWS, *renamed = other + COMPARED_ROWS;
    memset(renamed, -1, count * sizeof *renamed);
    *repeats = true;
    for (int64_t first = 0; *repeats && first < clusters->x.rows; first += COMPARED_ROWS) {
        size_t rows = (size_t)min_i64(COMPARED_ROWS, clusters->x.rows - first);
        TRY(procedure_copy(algebra->procedure, own, clusters->labels + first, rows * sizeof *own));
        TRY(procedure_copy(algebra->procedure, other, best->labels + first, rows * sizeof *own));
        for (size_t i = 0; i < rows; i++) {
            *repeats &= renamed[own[i]] < 0 || renamed[own[i]] == other[i];
            renamed[own[i]] = other[i];
        }
    }
    return fit->pooled ? pooled_agree(fit->pooled, renamed, repeats) : STATUS_OK;
}

/* Labels are kept by exchanging their memory with the best's. */
static Status run_start(Fit *fit, int64_t start, LloydResult *best) {
    Algebra *algebra = fit->lloyd.algebra;
    Clusters *clusters = &fit->lloyd.clusters;
    if (!clusters->labels) {
        Matrix zeros;
        TRY(algebra_matrix(algebra, clusters->x.rows, 1, &zeros));
        clusters->labels = (int64_t *)zeros.data;
    }
    LloydResult result = {best->centres, clusters->labels};
    TRY(choose_centres(fit));
    TRY(iterate(fit, start, &result.iterations));
    TRY(find_inertia(fit, &result.inertia));
    bool loses = start > 0 && result.inertia >= best->inertia;
    if (start > 0 && !loses)
        TRY(repeats_best(fit, best, &loses));
    if (loses)
        return STATUS_OK;
    clusters->labels = best->labels;
    *best = result;
    return algebra_copy(algebra, best->centres, clusters->centres);
}

Status lloyd_fit(Algebra *algebra, Table x, const LloydSettings *settings, LloydResult *best) {
    Fit fit = {{algebra}, device_of(algebra->procedure), settings};
    algebra_report(algebra, "lloyd");
    algebra->procedure->provider = fit.device->provider;
    TRY(prepare(&fit, x));
    *best = (LloydResult){0};
    TRY(algebra_matrix(algebra, settings->clusters, x.columns, &best->centres));
    for (int64_t start = 0; start < settings->starts; start++)
        TRY(run_start(&fit, start, best));
    return STATUS_OK;
}
