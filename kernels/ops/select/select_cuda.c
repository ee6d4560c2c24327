/* The GPU candidates of Order and Cumulate. */
#include "kernels/cuda/context.h"
#include "kernels/ops/index/candidates.h"
#include "kernels/ops/select/launchers.h"
#include "kernels/ops/select/select.h"

static Status prepare_order(const Problem *problem, Kernel *kernel, Error *error) {
    OrderLayout layout = order_layout(problem->node);
    if (layout.rows * layout.length > INT32_MAX)
        return FAIL(error, STATUS_UNSUPPORTED, "a sort takes at most %d elements", INT32_MAX);
    return cuda_check(problem->device, order_measure(&layout, &kernel->workspace_bytes),
                      "sizing the sort of Order", error);
}

static Status launch_order(const Kernel *kernel, const Launch *launch, Error *error) {
    OrderLayout layout = order_layout(kernel->node);
    cudaError_t result =
        order_launch(&layout, launch->outputs[0], launch->inputs[0], launch->workspace,
                     kernel->workspace_bytes, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching Order", error);
}

OWN_CANDIDATE(order_op, DEVICE_CUDA, "radix_sort", prepare_order, launch_order);

static Status launch_cumulate(const Kernel *kernel, const Launch *launch, Error *error) {
    CumulateLayout layout = cumulate_layout(kernel->node);
    cudaError_t result = cumulate_launch(&layout, launch->outputs[0], launch->inputs[0],
                                         cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching Cumulate", error);
}

OWN_CANDIDATE(cumulate_op, DEVICE_CUDA, "scan", cumulate_prepare, launch_cumulate);
