/* The GPU candidates of the ops that move data. */
#include "kernels/cuda/context.h"
#include "kernels/ops/shape/gather.h"
#include "kernels/ops/shape/launchers.h"
#include "kernels/ops/shape/moves.h"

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
    GatherFault fault = {&launch->fault->step, &launch->fault->value, launch->step};
    cudaError_t result =
        gather_launch(&layout, launch->outputs[0], launch->inputs[0], launch->inputs[1], fault,
                      cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching Gather", error);
}

GATHER_REGISTER(DEVICE_CUDA, launch_gather);
