/* Descend on a GPU. */
#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/loss/descend.h"
#include "kernels/ops/loss/descend_kernel.h"

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    const Node *node = kernel->node;
    int total = descend_tensor_count(node);
    for (int first = 0; first < total; first += DESCEND_LAUNCH_TENSORS) {
        DescentTensor tensors[DESCEND_LAUNCH_TENSORS];
        int count = (int)min_i64(total - first, DESCEND_LAUNCH_TENSORS);
        for (int i = 0; i < count; i++)
            tensors[i] = descend_tensor(node, call, first + i);
        cudaError_t result = descend_launch(node->payload, node->outputs[0]->dtype,
                                            call->inputs[DESCEND_RATE], call->inputs[DESCEND_PUSH],
                                            tensors, count, cuda_stream(call->stream)->handle);
        TRY(cuda_check(call->stream->device, result, "launching an optimiser's step", error));
    }
    return STATUS_OK;
}

static const Candidate descend_cuda = {
    .op = &descend_op,
    .device = DEVICE_CUDA,
    .algorithm = "multi_tensor",
    .provider = "tensorpost",
    .prepare = descend_prepare,
    .launch = launch,
    .works_in_place = descend_works_in_place,
};
CANDIDATE_REGISTER(descend_cuda);
