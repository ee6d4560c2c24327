/* The steps of k-means on a GPU, and KMeansPredict's candidate there. */
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/kmeans/kmeans.h"
#include "kernels/ops/learn/kmeans/launchers.h"
#include "kernels/ops/learn/kmeans/lloyd.h"
#include "kernels/ops/learn/table_cuda.h"

/* Multiplications between two checkpoints. */
#define SLAB_WORK ((int64_t)1 << 38)
enum { FEWEST_SLAB_ROWS = 1 << 15, MOST_SEEDS_AHEAD = 64 };

typedef struct Scratch {
    Packed packed;
    Grouping grouping;
    int32_t *doubtful;
} Scratch;

/* With fewer centres, FP64 tensor cores keep up with the memory. */
static bool is_screened(const Clusters *clusters) {
    return clusters->centres.rows > 32;
}

static Status start_grouping(Procedure *procedure, const Clusters *clusters, Grouping *grouping) {
    int64_t rows = clusters->x.rows;
    TRY(PROCEDURE_NEW(procedure, rows, &grouping->rows));
    TRY(PROCEDURE_NEW(procedure, rows, &grouping->sorted_rows));
    TRY(PROCEDURE_NEW(procedure, rows, &grouping->sorted_labels));
    TRY(PROCEDURE_NEW(procedure, clusters->centres.rows + 1, &grouping->starts));
    TRY(PROCEDURE_NEW(procedure, kmeans_pieces_size(clusters), &grouping->pieces));
    TRY(PROCEDURE_NEW(procedure, 1, &grouping->movement));
    TRY_LAUNCH(procedure, kmeans_sorting_bytes(rows, &grouping->sorting_bytes));
    TRY(procedure_allocate(procedure, grouping->sorting_bytes, 1, &grouping->sorting));
    TRY_LAUNCH(procedure, kmeans_launch_number(grouping->rows, rows, table_stream(procedure)));
    return STATUS_OK;
}

static Status start(Lloyd *lloyd) {
    Procedure *procedure = lloyd->algebra->procedure;
    const Clusters *clusters = &lloyd->clusters;
    Scratch *scratch = lloyd->scratch = REGION_NEW(&lloyd->algebra->region, Scratch, 1);
    if (!scratch)
        return FAIL_NO_MEMORY(procedure->error);
    double *memory;
    TRY(PROCEDURE_NEW(procedure, kmeans_packed_size(clusters->centres), &memory));
    scratch->packed = kmeans_packed_in(clusters->centres, memory);
    if (is_screened(clusters)) {
        procedure->algorithm = "lloyd_bf16_screen";
        TRY(PROCEDURE_NEW(procedure, clusters->x.rows + 1, &scratch->doubtful));
    }
    return start_grouping(procedure, clusters, &scratch->grouping);
}

static Status seed(Lloyd *lloyd, const SeedDraws *draws) {
    Procedure *procedure = lloyd->algebra->procedure;
    const Clusters *clusters = &lloyd->clusters;
    const Table *x = &clusters->x;
    int64_t work = x->rows * x->columns * KMEANS_MOST_TRIALS;
    int64_t ahead = min_i64(divide_up(SLAB_WORK, work), MOST_SEEDS_AHEAD);
    double *memory;
    TRY(PROCEDURE_NEW(procedure, kmeans_seeding_size(x, draws->trials), &memory));
    for (int64_t centre = 0; centre < clusters->centres.rows; centre++) {
        TRY_LAUNCH(procedure,
                   kmeans_launch_seed(clusters, draws, centre, memory, table_stream(procedure)));
        if ((centre + 1) % ahead == 0)
            TRY(algebra_checkpoint(lloyd->algebra));
    }
    return procedure_free(procedure, memory);
}

static Status assign(Lloyd *lloyd) {
    Procedure *procedure = lloyd->algebra->procedure;
    const Clusters *clusters = &lloyd->clusters;
    const Scratch *scratch = lloyd->scratch;
    cudaStream_t stream = table_stream(procedure);
    int64_t *relabelled = &scratch->grouping.movement->relabelled;
    TRY_LAUNCH(procedure, cudaMemsetAsync(relabelled, 0, sizeof *relabelled, stream));
    TRY_LAUNCH(procedure,
               kmeans_launch_pack(&clusters->x, clusters->centres, &scratch->packed, stream));
    int64_t work = scratch->packed.count * clusters->x.columns;
    int64_t slab = max_i64(SLAB_WORK / work, FEWEST_SLAB_ROWS);
    for (int64_t first = 0; first < clusters->x.rows; first += slab) {
        if (first > 0)
            TRY(algebra_checkpoint(lloyd->algebra));
        Table part = table_rows(&clusters->x, first, slab);
        Labelling labelling = {clusters->labels + first, relabelled, scratch->doubtful};
        TRY_LAUNCH(procedure, kmeans_launch_assign(&part, &scratch->packed, &labelling, stream));
    }
    return STATUS_OK;
}

static Status average_by(Lloyd *lloyd, const int64_t *labels, Movement *movement) {
    Procedure *procedure = lloyd->algebra->procedure;
    const Grouping *grouping = &((const Scratch *)lloyd->scratch)->grouping;
    TRY_LAUNCH(procedure,
               kmeans_launch_average(&lloyd->clusters, labels, grouping, table_stream(procedure)));
    return procedure_copy(procedure, movement, grouping->movement, sizeof *movement);
}

static Status average(Lloyd *lloyd, Movement *movement) {
    return average_by(lloyd, lloyd->clusters.labels, movement);
}

static Status measure(Lloyd *lloyd) {
    Procedure *procedure = lloyd->algebra->procedure;
    TRY_LAUNCH(procedure, kmeans_launch_measure(&lloyd->clusters, table_stream(procedure)));
    return STATUS_OK;
}

static Status relocate(Lloyd *lloyd, Movement *movement) {
    Procedure *procedure = lloyd->algebra->procedure;
    const Scratch *scratch = lloyd->scratch;
    int64_t *labels;
    TRY(PROCEDURE_NEW(procedure, lloyd->clusters.x.rows, &labels));
    TRY_LAUNCH(procedure, kmeans_launch_relocate(&lloyd->clusters, &scratch->grouping, labels,
                                                 table_stream(procedure)));
    TRY(average_by(lloyd, labels, movement));
    return procedure_free(procedure, labels);
}

static Status count_rows(Lloyd *lloyd, double *sizes) {
    Procedure *procedure = lloyd->algebra->procedure;
    const Scratch *scratch = lloyd->scratch;
    size_t count = (size_t)lloyd->clusters.centres.rows;
    int32_t *starts = calloc(count + 1, sizeof *starts);
    if (!starts)
        return FAIL_NO_MEMORY(procedure->error);
    Status status =
        procedure_copy(procedure, starts, scratch->grouping.starts, (count + 1) * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        sizes[i] = starts[i + 1] - starts[i];
    free(starts);
    return status;
}

const LloydDevice lloyd_cuda = {"tensorpost", start,   seed,     assign,
                                average,      measure, relocate, count_rows};

static Status prepare_predict(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    Clusters clusters = kmeans_predict_clusters(problem->node, NULL);
    kernel->workspace_bytes = (size_t)kmeans_packed_size(clusters.centres) * sizeof(double);
    if (is_screened(&clusters)) {
        kernel->algorithm = "nearest_centre_bf16_screen";
        kernel->workspace_bytes += (size_t)(clusters.x.rows + 1) * sizeof(int32_t);
    }
    kernel->compute = kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

static Status launch_predict(const Kernel *kernel, const Launch *launch, Error *error) {
    Clusters clusters = kmeans_predict_clusters(kernel->node, launch);
    FaultSlot fault = {launch->fault, launch->step};
    double *packed = launch->workspace, *rest = packed + kmeans_packed_size(clusters.centres);
    int32_t *doubtful = is_screened(&clusters) ? (int32_t *)rest : NULL;
    cudaError_t result = kmeans_launch_predict(&clusters, packed, doubtful, fault,
                                               cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching KMeansPredict", error);
}

static const Candidate predict_candidate = {
    .op = &kmeans_predict_op,
    .device = DEVICE_CUDA,
    .algorithm = "nearest_centre",
    .provider = "tensorpost",
    .prepare = prepare_predict,
    .launch = launch_predict,
};
CANDIDATE_REGISTER(predict_candidate);
