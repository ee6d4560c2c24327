/* RotaryEmbedding on a GPU. */
#include "kernels/cuda/context.h"
#include "kernels/ops/attention/launchers.h"
#include "kernels/ops/attention/rotary.h"

static Status launch_cuda(const Kernel *kernel, const Launch *launch, Error *error) {
    Rotary rotary = rotary_layout(kernel->node);
    const void *const *in = launch->inputs;
    RotaryTensors tensors = {in[ROTARY_X], in[ROTARY_COS], in[ROTARY_SIN], in[ROTARY_POSITIONS],
                             launch->outputs[0]};
    FaultSlot fault = {launch->fault, launch->step};
    cudaError_t result =
        rotary_launch(&rotary, &tensors, fault, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching a rotary embedding", error);
}

ROTARY_REGISTER(DEVICE_CUDA, launch_cuda);
