/* What the algorithms in this folder share in planning. */
#include "kernels/ops/conv/algorithms/chunks.h"

#include <stdlib.h>
#include <string.h>

Status chunks_describe(const Problem *problem, Kernel *kernel, Convolution *conv, Error *error) {
    TRY(conv_describe(problem, kernel, conv, error));
    if (!dtype_in(conv->dtype, TYPES_FLOAT))
        return FAIL(error, STATUS_UNSUPPORTED, "%s takes no %s operands", kernel->algorithm,
                    dtype_name(conv->dtype));
    return STATUS_OK;
}

size_t chunks_library_limit(const Problem *problem) {
    if (problem->device->kind == DEVICE_CPU)
        return 0;
    return problem->options->workspace_limit / 8 / CHUNKS_ALIGNMENT * CHUNKS_ALIGNMENT;
}

int64_t chunks_budget(const Problem *problem) {
    size_t usual = problem->device->kind == DEVICE_CPU ? CHUNKS_BUDGET_CPU : CHUNKS_BUDGET_CUDA;
    size_t allowed = problem->options->workspace_limit - chunks_library_limit(problem);
    return max_i64(0, (int64_t)min_size(usual, allowed) - 3 * CHUNKS_ALIGNMENT);
}

int64_t chunks_even(int64_t count, int64_t most) {
    return most < 1 || count < 1 ? 1 : divide_up(count, divide_up(count, most));
}

size_t chunks_reserve(Kernel *kernel, size_t bytes) {
    size_t offset = kernel->workspace_bytes;
    kernel->workspace_bytes += align_up(bytes, CHUNKS_ALIGNMENT);
    return offset;
}

Status chunks_keep_plan(Kernel *kernel, const void *plan, size_t size, Error *error) {
    kernel->state = malloc(size);
    if (kernel->state == NULL)
        return FAIL_NO_MEMORY(error);
    memcpy(kernel->state, plan, size);
    return STATUS_OK;
}
