/* MaxPool and AveragePool on a GPU. */
#include "kernels/cuda/context.h"
#include "kernels/ops/pool/pool.h"
#include "kernels/ops/pool/pool_kernel.h"

static Status launch_pool(const Kernel *kernel, const Launch *launch, Error *error) {
    cudaError_t result =
        pool_launch(kernel->state, launch->inputs[0], launch->outputs[0],
                    pool_indices(kernel, launch), cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching a pool", error);
}

static const Candidate max_pool_cuda = {
    .op = &max_pool_op,
    .device = DEVICE_CUDA,
    .algorithm = "direct",
    .provider = "tensorpost",
    .prepare = pool_prepare,
    .launch = launch_pool,
};
CANDIDATE_REGISTER(max_pool_cuda);

static const Candidate average_pool_cuda = {
    .op = &average_pool_op,
    .device = DEVICE_CUDA,
    .algorithm = "direct",
    .provider = "tensorpost",
    .prepare = pool_prepare,
    .launch = launch_pool,
};
CANDIDATE_REGISTER(average_pool_cuda);
