/* Recurrence's GPU candidates: `persistent` for small weights, then `standard`, which is a tick
 * kernel and a cuBLASLt product for each phase of each step. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/cublas_gemm.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/recurrent/launchers.h"
#include "kernels/ops/recurrent/recurrence.h"

/* What every GPU gives a block without being asked. */
#define SHARED_BYTES (48 * KIB)

static Status prepare_persistent(const Problem *problem, Kernel *kernel, Error *error) {
    const Recurrence *r = recurrence_of(problem->node);
    size_t size = dtype_size(r->wide), bytes = (size_t)recurrence_shared_numbers(r) * size;
    if (bytes > SHARED_BYTES)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "a hidden size of %" PRId64
                    " needs %zu bytes of shared memory, and the most is %zu",
                    r->hidden, bytes, SHARED_BYTES);
    if (r->batch > INT_MAX)
        return FAIL(error, STATUS_UNSUPPORTED, "it takes at most %d sequences", INT_MAX);
    recurrence_note_precision(problem, true, kernel);
    kernel->workspace_bytes = (size_t)(r->directions * r->gates * r->hidden * r->hidden) * size;
    return STATUS_OK;
}

static Status prepare_small(const Problem *problem, Kernel *kernel, Error *error) {
    TRY(recurrence_check_small(recurrence_of(problem->node), error));
    return prepare_persistent(problem, kernel, error);
}

static Status launch_persistent(const Kernel *kernel, const Launch *launch, Error *error) {
    RecurrenceData data = recurrence_data(launch);
    cudaError_t result =
        recurrence_persistent_launch(recurrence_of(kernel->node), &data, kernel->compute,
                                     launch->workspace, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching the persistent recurrence", error);
}

static const Candidate persistent_small = {
    .op = &recurrence_op,
    .device = DEVICE_CUDA,
    .algorithm = "persistent",
    .provider = "tensorpost",
    .preference = 2,
    .prepare = prepare_small,
    .launch = launch_persistent,
};
CANDIDATE_REGISTER(persistent_small);

/* For larger weights: when the request forces it, or cuBLASLt refuses. */
static const Candidate persistent_large = {
    .op = &recurrence_op,
    .device = DEVICE_CUDA,
    .algorithm = "persistent",
    .provider = "tensorpost",
    .last_resort = true,
    .prepare = prepare_persistent,
    .launch = launch_persistent,
};
CANDIDATE_REGISTER(persistent_large);

/* The workspace holds the four arrays of a TickMemory, and then cuBLASLt's own. */
typedef struct Standard {
    CublasGemm *products[MOST_PHASES];
    size_t state_bytes, gate_bytes;
} Standard;

static void destroy_standard(void *state) {
    Standard *standard = state;
    for (int phase = 0; phase < MOST_PHASES; phase++)
        cublas_gemm_destroy(standard->products[phase]);
    free(standard);
}

static CublasProblem phase_product(const Problem *problem, int phase) {
    const Recurrence *r = recurrence_of(problem->node);
    int64_t n = recurrence_sum_count(r, phase) * r->hidden;
    int64_t k = recurrence_operand_count(r, phase) * r->hidden;
    return (CublasProblem){
        .operand = r->operand,
        .output = r->wide,
        .tf32 = precision_compute(problem->options, r->operand) == PRECISION_TF32,
        .batches = r->directions,
        .m = r->batch,
        .n = n,
        .k = k,
        .transpose_b = !r->backward,
        .stride_a = r->batch * k,
        .stride_b = k * n,
        .alpha = 1,
        .deterministic = problem->options->deterministic,
        .workspace_limit = problem->options->workspace_limit,
    };
}

static Status plan_products(const Problem *problem, Standard *standard, Kernel *kernel,
                            Error *error) {
    const Recurrence *r = recurrence_of(problem->node);
    kernel->accumulate = precision_accumulate(r->operand);
    for (int phase = 0; phase < r->phases; phase++) {
        CublasProblem wanted = phase_product(problem, phase);
        CublasGemm **product = &standard->products[phase];
        TRY(cublas_gemm_create(problem->device, &wanted, problem->choice, product, error));
        Precision compute = cublas_gemm_precision(*product);
        TRY(precision_check_strict(problem->options, r->operand, compute, error));
        if (kernel->compute != PRECISION_TF32) /* the report names the coarser phase */
            kernel->compute = compute;
        kernel->workspace_bytes =
            max_size(kernel->workspace_bytes, cublas_gemm_workspace(*product));
    }
    return STATUS_OK;
}

static Status prepare_standard(const Problem *problem, Kernel *kernel, Error *error) {
    Standard *standard = calloc(1, sizeof *standard);
    if (!standard)
        return FAIL_NO_MEMORY(error);
    Status status = plan_products(problem, standard, kernel, error);
    if (status != STATUS_OK) {
        destroy_standard(standard);
        return status;
    }
    const Recurrence *r = recurrence_of(problem->node);
    size_t bytes = (size_t)(r->directions * r->batch * r->hidden) * dtype_size(r->wide);
    standard->state_bytes = align_up(bytes, DEVICE_ALIGNMENT);
    standard->gate_bytes = align_up(bytes * (size_t)r->gates, DEVICE_ALIGNMENT);
    kernel->workspace_bytes += 2 * (standard->state_bytes + standard->gate_bytes);
    kernel->state = standard;
    return STATUS_OK;
}

static Status launch_standard(const Kernel *kernel, const Launch *launch, Error *error) {
    const Recurrence *r = recurrence_of(kernel->node);
    const Standard *standard = kernel->state;
    RecurrenceData data = recurrence_data(launch);
    char *states = launch->workspace, *gates = states + 2 * standard->state_bytes;
    TickMemory memory = {states, states + standard->state_bytes, gates,
                         gates + standard->gate_bytes};
    void *scratch = gates + 2 * standard->gate_bytes;
    for (int64_t tick = 0;; tick++) {
        cudaError_t result =
            recurrence_tick_launch(r, &data, memory, tick, cuda_stream(launch->stream)->handle);
        TRY(cuda_check(launch->stream->device, result, "launching a recurrent step", error));
        if (tick == recurrence_last_tick(r))
            return STATUS_OK;
        int phase = recurrence_phase(r, tick);
        TRY(cublas_gemm_launch(standard->products[phase], launch->stream, memory.operands,
                               data.in[IN_WEIGHTS + phase], NULL, memory.sums, scratch, error));
    }
}

static const Candidate standard_candidate = {
    .op = &recurrence_op,
    .device = DEVICE_CUDA,
    .algorithm = "standard",
    .provider = "cublaslt",
    .preference = 1,
    .choices = 3,
    .prepare = prepare_standard,
    .launch = launch_standard,
    .destroy = destroy_standard,
};
CANDIDATE_REGISTER(standard_candidate);
