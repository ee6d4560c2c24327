/* The Fused op on a GPU: a kernel generated for its Program, and compiled by NVRTC. */
#include <stdlib.h>

#include "kernels/cuda/nvrtc_module.h"
#include "kernels/fusion/emit.h"
#include "kernels/ops/fused/fused.h"

typedef struct State {
    Schedule schedule;
    KernelArguments arguments;
    NvrtcModule *module;
} State;

static Status build(const Problem *problem, const Walk *walk, State *state, Error *error) {
    Schedule *schedule = &state->schedule;
    schedule_plan(walk, cuda_device(problem->device)->multiprocessors, schedule);
    if (schedule->workspace_bytes > problem->options->workspace_limit) {
        schedule->splits = 1; /* slower, but it needs no workspace */
        schedule->workspace_bytes = 0;
    }
    if (schedule->blocks > INT32_MAX)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "it would take %lld blocks, more than a GPU launches; send smaller tensors",
                    (long long)schedule->blocks);

    Text source = {0};
    Status status = emit_kernel(schedule, &source, &state->arguments, error);
    if (status == STATUS_OK)
        status = nvrtc_module_acquire(problem->device, text_string(&source), EMIT_KERNEL_NAME,
                                      &state->module, error);
    text_destroy(&source);
    return status;
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Walk walk;
    TRY(fused_prepare(problem, kernel, &walk, error));
    State *state = calloc(1, sizeof *state);
    if (!state)
        return FAIL_NO_MEMORY(error);
    Status status = build(problem, &walk, state, error);
    if (status != STATUS_OK) {
        free(state);
        return status;
    }
    kernel->state = state;
    kernel->workspace_bytes = state->schedule.workspace_bytes;
    return STATUS_OK;
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    const State *state = kernel->state;
    KernelArguments arguments = state->arguments;
    emit_bind(kernel->node->payload, call, &arguments);
    void *parameters[] = {&arguments};
    cudaLaunchAttribute early = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                 .val.programmaticStreamSerializationAllowed = 1};
    /* See await_earlier_kernels in the prelude. */
    bool starts_early = cuda_device(call->stream->device)->architecture >= 90;
    for (int i = 0; i < schedule_launch_count(&state->schedule); i++) {
        Grid grid = schedule_grid(&state->schedule, i);
        cudaLaunchConfig_t config = {.gridDim = {grid.blocks[0], grid.blocks[1], 1},
                                     .blockDim = {grid.threads[0], grid.threads[1], 1},
                                     .stream = cuda_stream(call->stream)->handle,
                                     .attrs = &early,
                                     .numAttrs = starts_early};
        arguments.launch = i;
        cudaError_t result =
            cudaLaunchKernelExC(&config, nvrtc_module_kernel(state->module), parameters);
        TRY(cuda_check(call->stream->device, result, "launching a generated kernel", error));
    }
    return STATUS_OK;
}

static void destroy(void *state) {
    if (state)
        nvrtc_module_release(((State *)state)->module);
    free(state);
}

static const Candidate fused_cuda = {
    .op = &op_fused,
    .device = DEVICE_CUDA,
    .algorithm = "pointwise",
    .provider = "nvrtc",
    .prepare = prepare,
    .launch = launch,
    .destroy = destroy,
    .works_in_place = fused_works_in_place,
};
CANDIDATE_REGISTER(fused_cuda);
