/* Flash attention on a GPU by kernels of our own, which take every problem. */
#include "kernels/cuda/context.h"
#include "kernels/ops/attention/flash.h"
#include "kernels/ops/attention/launchers.h"

/* CUDA cores have no TF32. */
static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Flash flash = flash_layout(problem->node);
    if (problem->node->op == &flash_backward_op)
        kernel->workspace_bytes = FLASH_ROW_TOTALS *
                                  (size_t)(flash.batch * flash.heads * flash.queries) *
                                  dtype_size(dtype_widened(flash.dtype));
    return flash_note_precision(problem, precision_of(flash.dtype), kernel, error);
}

/* Up to this many multiplications, these kernels take well under a millisecond. */
enum { SMALL_WORK = 1 << 26 };

/* cuDNN takes a second to compile an engine. A small problem that is left to us starts on these
 * kernels, and the autotuner moves it if it proves hot. */
static Status prepare_small(const Problem *problem, Kernel *kernel, Error *error) {
    Flash flash = flash_layout(problem->node);
    double work = (double)(flash.batch * flash.heads * flash.queries) * (double)flash.keys *
                  (double)(flash.head_size + flash.value_size);
    if (work > SMALL_WORK || problem->node->algorithm)
        return FAIL(error, STATUS_UNSUPPORTED, "the problem is worth compiling an engine for");
    return prepare(problem, kernel, error);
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

#define TILED_CANDIDATE(name, flash_kind, ...)                                                  \
    FLASH_CANDIDATE(name, .op = &(flash_kind), .device = DEVICE_CUDA, .provider = "tensorpost", \
                    .launch = launch_tiled, __VA_ARGS__)

TILED_CANDIDATE(forward_small, flash_op, .preference = 2, .prepare = prepare_small);
TILED_CANDIDATE(backward_small, flash_backward_op, .preference = 2, .prepare = prepare_small);
TILED_CANDIDATE(forward_tiled, flash_op, .last_resort = true, .prepare = prepare);
TILED_CANDIDATE(backward_tiled, flash_backward_op, .last_resort = true, .prepare = prepare);
