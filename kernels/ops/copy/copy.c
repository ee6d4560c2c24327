/* Copy: gives a value memory of its own. The planner adds it where an output would otherwise be an
 * input, a constant or another output. */
#include <string.h>

#include "kernels/core/candidate.h"

static const Op copy = {
    .name = "Copy",
    .summary = "Copies a tensor.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({.name = "X", .types = TYPES_ALL, .group = 1}),
    .outputs = PORTS({.name = "Y", .types = TYPES_ALL, .group = 1}),
    .infer = op_infer_same,
};
OP_REGISTER(copy);

static Status launch_on_cpu(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    memcpy(launch->outputs[0], launch->inputs[0], value_bytes(kernel->node->inputs[0]));
    return STATUS_OK;
}

static Status launch_on_gpu(const Kernel *kernel, const Launch *launch, Error *error) {
    return launch->stream->device->backend->copy(launch->stream, launch->outputs[0],
                                                 launch->inputs[0],
                                                 value_bytes(kernel->node->inputs[0]), error);
}

static const Candidate copy_on_cpu = {
    .op = &copy,
    .device = DEVICE_CPU,
    .algorithm = "copy",
    .provider = "tensorpost",
    .launch = launch_on_cpu,
};
CANDIDATE_REGISTER(copy_on_cpu);

static const Candidate copy_on_gpu = {
    .op = &copy,
    .device = DEVICE_CUDA,
    .algorithm = "copy",
    .provider = "cuda",
    .launch = launch_on_gpu,
};
CANDIDATE_REGISTER(copy_on_gpu);
