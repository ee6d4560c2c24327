#include "kernels/ops/learn/kmeans/pooled.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

/* A row that could go to an empty cluster. */
typedef struct Outlier {
    double distance;
    int64_t row; /* among all the members' */
} Outlier;

struct Pooled {
    Lloyd *lloyd;
    const LloydDevice *device;
    Procedure *procedure;
    Table whole; /* X, for the first member once it has seeded */
    /* On the host. `sums` is what is summed: the rows' offsets from each centre, then `sizes`, then
     * whether a label has changed. */
    double *centres, *sums, *sizes;
    int64_t *renamings;
};

Status pooled_create(Lloyd *lloyd, const LloydDevice *device, Pooled **pooled) {
    Algebra *algebra = lloyd->algebra;
    Matrix centres = lloyd->clusters.centres;
    Pooled *made = *pooled = REGION_NEW(&algebra->region, Pooled, 1);
    if (!made)
        return FAIL_NO_MEMORY(algebra->procedure->error);
    *made = (Pooled){lloyd, device, algebra->procedure};
    TRY(algebra_vector(algebra, centres.rows * centres.columns, &made->centres));
    TRY(algebra_vector(algebra, centres.rows * (centres.columns + 1) + 1, &made->sums));
    made->sizes = made->sums + centres.rows * centres.columns;
    return STATUS_OK;
}

static Status seed_from_all(Pooled *pooled, const SeedDraws *draws) {
    Lloyd all = *pooled->lloyd;
    if (!pooled->whole.data) {
        pooled->whole = table_of(pooled->procedure, 0);
        pooled->whole.rows = table_all_rows(pooled->procedure, &pooled->whole);
        TRY(table_convert(pooled->procedure, &pooled->whole, all.clusters.x.dtype));
    }
    all.clusters.x = pooled->whole;
    return pooled->device->seed(&all, draws);
}

Status pooled_seed(Pooled *pooled, const SeedDraws *draws) {
    Matrix centres = pooled->lloyd->clusters.centres;
    TRY(pooled->procedure->member->rank == 0
            ? seed_from_all(pooled, draws)
            : algebra_scale(pooled->lloyd->algebra, centres, 0, NULL, NULL));
    return team_sum(pooled->procedure, centres.data, centres.rows * centres.columns);
}

/* The device gives the means of this member's rows, from which their sums follow. */
static Status find_terms(Pooled *pooled, size_t bytes) {
    const Clusters *clusters = &pooled->lloyd->clusters;
    int64_t count = clusters->centres.rows, columns = clusters->centres.columns;
    Movement own;
    TRY(pooled->device->average(pooled->lloyd, &own));
    TRY(pooled->device->count(pooled->lloyd, pooled->sizes));
    TRY(procedure_copy(pooled->procedure, pooled->centres, clusters->centres.data, bytes));
    TRY(procedure_copy(pooled->procedure, pooled->sums, clusters->next, bytes));
    for (int64_t at = 0; at < count * columns; at++)
        pooled->sums[at] = (pooled->sums[at] - pooled->centres[at]) * pooled->sizes[at / columns];
    pooled->sizes[count] = own.relabelled != 0;
    return STATUS_OK;
}

Status pooled_average(Pooled *pooled, Movement *movement) {
    const Clusters *clusters = &pooled->lloyd->clusters;
    int64_t count = clusters->centres.rows, columns = clusters->centres.columns;
    size_t bytes = (size_t)(count * columns) * sizeof(double);
    TRY(find_terms(pooled, bytes));
    TRY(team_sum_on_host(pooled->procedure, pooled->sums, count * (columns + 1) + 1));
    *movement = (Movement){pooled->sizes[count] != 0};
    for (int64_t i = 0; i < count; i++) {
        movement->empty += pooled->sizes[i] == 0;
        for (int64_t at = i * columns; at < (i + 1) * columns; at++) {
            double step = pooled->sums[at] / fmax(pooled->sizes[i], 1);
            pooled->centres[at] += step;
            movement->shift += step * step;
        }
    }
    return procedure_copy(pooled->procedure, clusters->next, pooled->centres, bytes);
}

static int farthest_first(const void *a, const void *b) {
    const Outlier *left = a, *right = b;
    if (left->distance != right->distance)
        return left->distance > right->distance ? -1 : 1;
    return (left->row > right->row) - (left->row < right->row);
}

/* Sets the `wanted` farthest of all the members' rows, followed by others. */
static Status find_outliers(Pooled *pooled, int64_t wanted, Region *region, Outlier **all) {
    const Clusters *clusters = &pooled->lloyd->clusters;
    const Member *member = pooled->procedure->member;
    size_t rows = (size_t)clusters->x.rows, count = (size_t)(wanted * member->team->count);
    double *distances = REGION_NEW(region, double, rows);
    Outlier *own = REGION_NEW(region, Outlier, max_size(rows, (size_t)wanted));
    *all = REGION_NEW(region, Outlier, count);
    if (!distances || !own || !*all)
        return FAIL_NO_MEMORY(pooled->procedure->error);
    TRY(procedure_copy(pooled->procedure, distances, clusters->distances, rows * sizeof(double)));
    for (size_t row = 0; row < rows; row++)
        own[row] = (Outlier){distances[row], member->first_row + (int64_t)row};
    qsort(own, rows, sizeof *own, farthest_first);
    TRY(team_gather(pooled->procedure, own, (size_t)wanted * sizeof *own, *all,
                    count * sizeof *own));
    qsort(*all, count, sizeof *own, farthest_first);
    return STATUS_OK;
}

/* The labels are changed only for as long as the averaging takes. */
static Status relocate(Pooled *pooled, Movement *movement, Region *region) {
    Procedure *procedure = pooled->procedure;
    const Clusters *clusters = &pooled->lloyd->clusters;
    size_t bytes = (size_t)clusters->x.rows * sizeof(int64_t);
    Outlier *outlier;
    TRY(find_outliers(pooled, movement->empty, region, &outlier));
    int64_t *kept = REGION_NEW(region, int64_t, 2 * clusters->x.rows);
    if (!kept)
        return FAIL_NO_MEMORY(procedure->error);
    TRY(procedure_copy(procedure, kept, clusters->labels, bytes));
    int64_t *labels = memcpy(kept + clusters->x.rows, kept, bytes);
    for (int64_t i = 0; i < clusters->centres.rows; i++) {
        if (pooled->sizes[i] > 0 || outlier->distance == 0)
            continue;
        int64_t row = outlier++->row - procedure->member->first_row;
        if (row >= 0 && row < clusters->x.rows)
            labels[row] = i;
    }
    TRY(procedure_copy(procedure, clusters->labels, labels, bytes));
    TRY(pooled_average(pooled, movement));
    return procedure_copy(procedure, clusters->labels, kept, bytes);
}

Status pooled_relocate(Pooled *pooled, Movement *movement) {
    Region region = {0};
    Status status = relocate(pooled, movement, &region);
    region_destroy(&region);
    return status;
}

Status pooled_agree(Pooled *pooled, const int64_t *renamed, bool *agrees) {
    Procedure *procedure = pooled->procedure;
    size_t count = (size_t)pooled->lloyd->clusters.centres.rows;
    size_t members = (size_t)procedure->member->team->count, bytes = count * sizeof *renamed;
    if (!pooled->renamings)
        pooled->renamings = REGION_NEW(&pooled->lloyd->algebra->region, int64_t, members * count);
    int64_t *all = pooled->renamings;
    if (!all)
        return FAIL_NO_MEMORY(procedure->error);
    TRY(team_gather(procedure, renamed, bytes, all, members * bytes));
    for (size_t at = 0; at < members * count; at++)
        *agrees &= all[at] < 0 || renamed[at % count] < 0 || all[at] == renamed[at % count];
    double objections = !*agrees;
    TRY(team_sum_on_host(procedure, &objections, 1));
    *agrees = objections == 0;
    return STATUS_OK;
}
