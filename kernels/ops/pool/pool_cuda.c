/* The pools on a GPU. */
#include "kernels/cuda/context.h"
#include "kernels/ops/pool/pool.h"
#include "kernels/ops/pool/pool_kernel.h"

static Status launch_pool(const Kernel *kernel, const Launch *launch, Error *error) {
    cudaError_t result =
        pool_launch(kernel->state, launch->inputs[0], launch->outputs[0],
                    pool_indices(kernel, launch), cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching a pool", error);
}

static Status launch_backward(const Kernel *kernel, const Launch *launch, Error *error) {
    cudaError_t result =
        pool_launch_backward(kernel->state, launch->inputs[0], launch->inputs[1],
                             launch->outputs[0], cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching a pool's gradient", error);
}

POOL_CANDIDATE(max_pool_cuda, max_pool_op, DEVICE_CUDA, pool_prepare, launch_pool);
POOL_CANDIDATE(average_pool_cuda, average_pool_op, DEVICE_CUDA, pool_prepare, launch_pool);
POOL_CANDIDATE(adaptive_max_pool_cuda, adaptive_max_pool_op, DEVICE_CUDA, pool_prepare,
               launch_pool);
POOL_CANDIDATE(adaptive_average_pool_cuda, adaptive_average_pool_op, DEVICE_CUDA, pool_prepare,
               launch_pool);
POOL_CANDIDATE(pool_backward_cuda, pool_backward_op, DEVICE_CUDA, pool_prepare, launch_backward);
