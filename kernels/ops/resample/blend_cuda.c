/* Blend's GPU candidate. */
#include "kernels/cuda/context.h"
#include "kernels/ops/index/candidates.h"
#include "kernels/ops/resample/blend.h"
#include "kernels/ops/resample/launchers.h"

static Status launch_blend(const Kernel *kernel, const Launch *launch, Error *error) {
    BlendLayout layout = blend_layout(kernel->node);
    cudaError_t result =
        blend_launch(&layout, launch->outputs[0], launch->inputs[0], launch->inputs[1],
                     launch->inputs[2], cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching Blend", error);
}

OWN_CANDIDATE(blend_op, DEVICE_CUDA, "separable", blend_prepare, launch_blend);
