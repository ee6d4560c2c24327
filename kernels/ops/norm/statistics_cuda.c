/* Statistics on a GPU. */
#include <stdlib.h>

#include "kernels/core/candidate.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/norm/statistics_kernel.h"

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    const Value *x = problem->node->inputs[0];
    StatisticsPlan *plan = malloc(sizeof *plan);
    if (!plan)
        return FAIL_NO_MEMORY(error);
    *plan = statistics_plan(&x->shape, x->dtype);
    kernel->state = plan;
    kernel->workspace_bytes = plan->workspace_bytes;
    kernel->compute = kernel->accumulate = precision_of(dtype_widened(x->dtype));
    return STATUS_OK;
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    cudaError_t result = statistics_launch(kernel->state, call->inputs[0], call->outputs,
                                           call->workspace, cuda_stream(call->stream)->handle);
    return cuda_check(call->stream->device, result, "launching a norm's statistics", error);
}

static const Candidate statistics_cuda = {
    .op = &op_statistics,
    .device = DEVICE_CUDA,
    .algorithm = "welford",
    .provider = "tensorpost",
    .prepare = prepare,
    .launch = launch,
};
CANDIDATE_REGISTER(statistics_cuda);
