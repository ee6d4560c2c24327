/* Dropout's mask on a GPU. */
#include "kernels/cuda/context.h"
#include "kernels/ops/dropout/dropout.h"
#include "kernels/ops/dropout/mask_kernel.h"

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    DropoutMask mask = dropout_mask_of(kernel->node);
    cudaError_t result = dropout_launch_mask(&mask, call->draws, call->outputs[0],
                                             cuda_stream(call->stream)->handle);
    return cuda_check(call->stream->device, result, "launching a dropout's mask", error);
}

static const Candidate mask_cuda = {
    .op = &dropout_mask_op,
    .device = DEVICE_CUDA,
    .algorithm = "philox",
    .provider = "tensorpost",
    .launch = launch,
};
CANDIDATE_REGISTER(mask_cuda);
