/* Noise's candidate on a GPU. */
#include "kernels/cuda/context.h"
#include "kernels/ops/random/launchers.h"

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    Noise noise = noise_of(kernel->node);
    cudaError_t result =
        noise_launch(&noise, call->draws, call->outputs[0], cuda_stream(call->stream)->handle);
    return cuda_check(call->stream->device, result, "launching random draws", error);
}

static const Candidate noise_cuda = {
    .op = &noise_op,
    .device = DEVICE_CUDA,
    .algorithm = "philox",
    .provider = "tensorpost",
    .launch = launch,
};
CANDIDATE_REGISTER(noise_cuda);
