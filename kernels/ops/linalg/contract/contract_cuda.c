/* Contract on the GPU: products by cuBLASLt, and each other wave in one launch of our kernel, which
 * also takes a product that cuBLASLt refuses. */
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/cublas_gemm.h"
#include "kernels/ops/linalg/contract/contract.h"
#include "kernels/ops/linalg/contract/launcher.h"

typedef struct State {
    Contraction contraction;
    Buffer *tables;     /* the strokes, and then the loops */
    CublasGemm **gemms; /* by wave; their workspace follows the contraction's */
} State;

static void destroy(void *opaque) {
    State *state = opaque;
    for (int i = 0; state->gemms && i < state->contraction.wave_count; i++)
        cublas_gemm_destroy(state->gemms[i]);
    free(state->gemms);
    buffer_release(state->tables);
    contraction_destroy(&state->contraction);
    free(state);
}

static Status upload_tables(Device *device, State *state, Error *error) {
    const Contraction *contraction = &state->contraction;
    size_t stroke_bytes = (size_t)contraction->stroke_count * sizeof(Stroke);
    size_t loop_bytes = (size_t)contraction->loop_count * sizeof(Loop);
    TRY(device_allocate(device, stroke_bytes + loop_bytes, &state->tables, error));
    char *tables = buffer_data(state->tables);
    TRY(device_transfer(device, tables, contraction->strokes, stroke_bytes, error));
    if (loop_bytes == 0)
        return STATUS_OK;
    return device_transfer(device, tables + stroke_bytes, contraction->loops, loop_bytes, error);
}

static Status prepare_product(const Problem *problem, Kernel *kernel, State *state, int wave,
                              Error *error) {
    const Contraction *contraction = &state->contraction;
    const Matrices *matrices = &contraction->waves[wave].matrices;
    size_t limit = problem->options->workspace_limit;
    CublasProblem product = {
        .operand = contraction->dtype,
        .output = contraction->dtype,
        .batches = matrices->batches,
        .m = matrices->m,
        .n = matrices->n,
        .k = matrices->k,
        .transpose_a = matrices->transpose_a,
        .transpose_b = matrices->transpose_b,
        .stride_a = matrices->m * matrices->k,
        .stride_b = matrices->k * matrices->n,
        .alpha = 1,
        .deterministic = problem->options->deterministic,
        .workspace_limit = limit - min_size(limit, contraction->workspace_bytes),
    };
    Status status = cublas_gemm_create(problem->device, &product, 0, &state->gemms[wave], error);
    if (status != STATUS_OK)
        return status == STATUS_UNSUPPORTED ? STATUS_OK : status;
    size_t bytes = contraction->workspace_bytes + cublas_gemm_workspace(state->gemms[wave]);
    kernel->workspace_bytes = max_size(kernel->workspace_bytes, bytes);
    kernel->provider = "cublaslt";
    return STATUS_OK;
}

static Status fill_state(const Problem *problem, Kernel *kernel, State *state, Error *error) {
    TRY(contract_prepare(problem, kernel, &state->contraction, error));
    TRY(upload_tables(problem->device, state, error));
    state->gemms = calloc((size_t)state->contraction.wave_count, sizeof(CublasGemm *));
    if (!state->gemms)
        return FAIL_NO_MEMORY(error);
    for (int wave = 0; wave < state->contraction.wave_count; wave++)
        if (state->contraction.waves[wave].matrices.m > 0)
            TRY(prepare_product(problem, kernel, state, wave, error));
    return STATUS_OK;
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    State *state = calloc(1, sizeof *state);
    if (!state)
        return FAIL_NO_MEMORY(error);
    Status status = fill_state(problem, kernel, state, error);
    if (status == STATUS_OK)
        kernel->state = state;
    else
        destroy(state);
    return status;
}

static Status run_product(const State *state, const Launch *launch, const Wave *wave,
                          void *const *buffers, Error *error) {
    const Contraction *contraction = &state->contraction;
    const Stroke *stroke = &contraction->strokes[wave->first_stroke];
    char *data[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++)
        data[role] = (char *)buffers[stroke->buffers[role]] +
                     (size_t)stroke->offsets[role] * dtype_size(contraction->dtype);
    char *workspace =
        launch->workspace ? (char *)launch->workspace + contraction->workspace_bytes : NULL;
    return cublas_gemm_launch(state->gemms[wave - contraction->waves], launch->stream, data[ROLE_A],
                              data[ROLE_B], NULL, data[ROLE_C], workspace, error);
}

static Status run_wave(const Kernel *kernel, const Launch *launch, const Wave *wave,
                       void *const *buffers, int64_t slice, Error *error) {
    const State *state = kernel->state;
    const Contraction *contraction = &state->contraction;
    if (state->gemms[wave - contraction->waves])
        return run_product(state, launch, wave, buffers, error);
    const Stroke *strokes = buffer_data(state->tables);
    WaveArguments arguments = {
        strokes + wave->first_stroke, (const Loop *)(strokes + contraction->stroke_count),
        wave->stroke_count,           slice,
        wave != contraction->waves,   contraction->strokes[wave->first_stroke]};
    for (int i = 0; i < wave->buffer_count; i++)
        arguments.buffers[i] = buffers[i];
    cudaStream_t stream = cuda_stream(launch->stream)->handle;
    cudaError_t result =
        arguments.first.tile_size > 0
            ? permute_launch(dtype_size(contraction->dtype), &arguments, stream)
            : wave_launch(contraction->dtype, wave->wide, wave->blocks, &arguments, stream);
    return cuda_check(launch->stream->device, result, "launching a contraction", error);
}

static Status launch(const Kernel *kernel, const Launch *launch, Error *error) {
    const State *state = kernel->state;
    return contraction_run(&state->contraction, run_wave, kernel, launch, error);
}

static const Candidate contract_cuda = {
    .op = &op_contract,
    .device = DEVICE_CUDA,
    .algorithm = "contraction",
    .provider = "tensorpost",
    .is_watched = true,
    .prepare = prepare,
    .launch = launch,
    .destroy = destroy,
};
CANDIDATE_REGISTER(contract_cuda);
