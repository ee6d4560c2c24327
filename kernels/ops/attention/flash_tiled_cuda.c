/* Flash attention on a GPU by kernels of our own, which take every problem. */
#include "kernels/cuda/context.h"
#include "kernels/ops/attention/flash.h"
#include "kernels/ops/attention/launchers.h"

/* CUDA cores have no TF32. */
static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Flash flash = flash_layout(problem->node);
    if (problem->node->op == &flash_backward_op)
        kernel->workspace_bytes = (size_t)(flash.batch * flash.heads * flash.queries) *
                                  dtype_size(dtype_widened(flash.dtype));
    return flash_note_precision(problem, precision_of(flash.dtype), kernel, error);
}

static Status launch_tiled(const Kernel *kernel, const Launch *launch, Error *error) {
    Flash flash = flash_layout(kernel->node);
    FlashTensors tensors = flash_tensors(kernel->node, launch);
    cudaStream_t stream = cuda_stream(launch->stream)->handle;
    cudaError_t result = kernel->node->op == &flash_op
                             ? flash_launch_forward(&flash, &tensors, stream)
                             : flash_launch_backward(&flash, &tensors, launch->workspace, stream);
    return cuda_check(launch->stream->device, result, "launching flash attention", error);
}

FLASH_CANDIDATE(forward_tiled, .op = &flash_op, .device = DEVICE_CUDA, .provider = "tensorpost",
                .last_resort = true, .prepare = prepare, .launch = launch_tiled);
FLASH_CANDIDATE(backward_tiled, .op = &flash_backward_op, .device = DEVICE_CUDA,
                .provider = "tensorpost", .last_resort = true, .prepare = prepare,
                .launch = launch_tiled);
