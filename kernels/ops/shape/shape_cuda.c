/* The GPU candidates of the ops that move data. */
#include "kernels/cuda/context.h"
#include "kernels/ops/shape/gather.h"
#include "kernels/ops/shape/launchers.h"
#include "kernels/ops/shape/moves.h"
#include "kernels/ops/shape/scatter.h"

static Status launch_moves(const Kernel *kernel, const Launch *launch, Error *error) {
    const Moves *moves = kernel->state;
    for (int i = 0; i < moves->count; i++) {
        const Move *move = &moves->list[i];
        cudaError_t result =
            strided_copy_launch(&move->copy, launch->outputs[move->output],
                                launch->inputs[move->input], cuda_stream(launch->stream)->handle);
        TRY(cuda_check(launch->stream->device, result, "launching a strided copy", error));
    }
    return STATUS_OK;
}

MOVES_REGISTER(DEVICE_CUDA, launch_moves);

static Status launch_gather(const Kernel *kernel, const Launch *launch, Error *error) {
    GatherLayout layout = gather_layout(kernel->node);
    FaultSlot fault = {launch->fault, launch->step};
    cudaError_t result =
        gather_launch(&layout, launch->outputs[0], launch->inputs[0], launch->inputs[1], fault,
                      cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching Gather", error);
}

GATHER_REGISTER(DEVICE_CUDA, launch_gather);

static Status prepare_scatter(const Problem *problem, Kernel *kernel, Error *error) {
    ScatterLayout layout = scatter_layout(problem->node);
    if (layout.requests * layout.index_count > INT32_MAX)
        return FAIL(error, STATUS_UNSUPPORTED, "Gather's gradient takes at most %d indices",
                    INT32_MAX);
    scatter_describe(kernel);
    return cuda_check(problem->device, scatter_measure(&layout, &kernel->workspace_bytes),
                      "sizing the sort of ScatterAdd", error);
}

static Status launch_scatter(const Kernel *kernel, const Launch *launch, Error *error) {
    ScatterLayout layout = scatter_layout(kernel->node);
    FaultSlot fault = {launch->fault, launch->step};
    cudaError_t result = scatter_launch(
        &layout, launch->outputs[0], launch->inputs[0], launch->inputs[1], launch->workspace,
        kernel->workspace_bytes, fault, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching ScatterAdd", error);
}

static const Candidate scatter_candidate = {
    .op = &scatter_add_op,
    .device = DEVICE_CUDA,
    .algorithm = "sorted_scatter_add",
    .provider = "tensorpost",
    .prepare = prepare_scatter,
    .launch = launch_scatter,
};
CANDIDATE_REGISTER(scatter_candidate);
