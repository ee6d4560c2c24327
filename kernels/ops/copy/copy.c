/* Copy: gives a value memory of its own. The planner adds it where an output would otherwise be an
 * input, a constant or another output. BitCast is a copy too, since the passes take a view to keep
 * its numbers. */
#include <string.h>

#include "kernels/core/batching.h"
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

static Status infer_bit_cast(const Node *node, ValueType *outputs, Error *error) {
    DType from = node->inputs[0]->dtype, to = outputs[0].dtype;
    if (dtype_size(from) != dtype_size(to))
        return INVALID(error, "attributes.to",
                       "%s has %zu bytes and %s has %zu, but they must be equally wide",
                       dtype_name(from), dtype_size(from), dtype_name(to), dtype_size(to));
    return op_infer_same(node, outputs, error);
}

/* A BOOL must be 0 or 1. */
static bool expand_bit_cast(Builder *builder, const Node *node, const Value **results) {
    if (node->outputs[0]->dtype != DTYPE_BOOL)
        return false;
    build_like(builder, node, INPUTS(node->inputs[0]), SETTINGS(SET_INT("to", DTYPE_UINT8)),
               results);
    results[0] = build_cast(builder, results[0], DTYPE_BOOL);
    return true;
}

static const Op bit_cast = {
    .name = "BitCast",
    .summary = "Reads the bits of each element as another datatype of the same width.",
    .example = "{\"inputs\": {\"input\": [1, -2]}, \"attributes\": {\"to\": \"INT32\"}}",
    .inputs = PORTS({"input", .types = TYPES_REAL | TYPES_COMPLEX}),
    .outputs = PORTS({"output", .types = TYPES_REAL | TYPES_COMPLEX, .type_attribute = "to"}),
    .attributes = ATTRIBUTES({"to", "dtype", ATTRIBUTE_DTYPE, .required = true}),
    .infer = infer_bit_cast,
    .expand = expand_bit_cast,
    .batch = batch_elementwise,
};
OP_REGISTER(bit_cast);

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

#define COPY_CANDIDATE(name, copying_op, kind, by, run) \
    static const Candidate name = {                     \
        .op = &(copying_op),                            \
        .device = (kind),                               \
        .algorithm = "copy",                            \
        .provider = (by),                               \
        .launch = (run),                                \
    };                                                  \
    CANDIDATE_REGISTER(name)

COPY_CANDIDATE(copy_on_cpu, copy, DEVICE_CPU, "tensorpost", launch_on_cpu);
COPY_CANDIDATE(copy_on_gpu, copy, DEVICE_CUDA, "cuda", launch_on_gpu);
COPY_CANDIDATE(bit_cast_on_cpu, bit_cast, DEVICE_CPU, "tensorpost", launch_on_cpu);
COPY_CANDIDATE(bit_cast_on_gpu, bit_cast, DEVICE_CUDA, "cuda", launch_on_gpu);
