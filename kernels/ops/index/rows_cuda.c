/* The GPU candidates of CheckIndex and LastWriter. */
#include "kernels/cuda/context.h"
#include "kernels/ops/index/candidates.h"
#include "kernels/ops/index/launchers.h"
#include "kernels/ops/index/rows.h"

static Status launch_check(const Kernel *kernel, const Launch *launch, Error *error) {
    IndexCheck check = index_check(kernel->node);
    FaultSlot fault = {launch->fault, launch->step};
    cudaError_t result = index_check_launch(&check, launch->outputs[0], launch->inputs[0], fault,
                                            cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching CheckIndex", error);
}

OWN_CANDIDATE(check_index_op, DEVICE_CUDA, "check_index", NULL, launch_check);

static Status launch_writers(const Kernel *kernel, const Launch *launch, Error *error) {
    WriterLayout layout = writer_layout(kernel->node);
    cudaError_t result = last_writer_launch(&layout, launch->outputs[0], launch->inputs[0],
                                            cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching LastWriter", error);
}

OWN_CANDIDATE(last_writer_op, DEVICE_CUDA, "last_writer", NULL, launch_writers);
