/* LRN. Its sum over neighbouring channels is an AveragePool. */
#include <inttypes.h>

#include "kernels/ops/single.h"

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Shape *x = &node->inputs[0]->shape;
    if (x->rank < 2)
        return INVALID(error, "inputs.X", "X has shape %s, but needs a batch and channels",
                       shape_text(x).text);
    int64_t size = node_int(node, "size");
    if (size < 1 || size > INT32_MAX)
        return INVALID(error, "attributes.size", "size is %" PRId64 "; it must be from 1 to %d",
                       size, INT32_MAX);
    return op_infer_same(node, outputs, error);
}

static const Value *local_mean(Builder *builder, const Value *x, const Shape *shape, int64_t size) {
    int64_t pads[] = {(size - 1) / 2, size / 2};
    Shape lines = SHAPE(shape->dims[0], shape->dims[1], shape_span(shape, 2, shape->rank));
    const Value *means =
        BUILD_WITH(builder, "AveragePool", INPUTS(build_reshape(builder, x, lines)),
                   SET_INTS("kernel_shape", 1, &size), SET_INTS("pads", 2, pads),
                   SET_INT("count_include_pad", true), SET_INT("channels_last", true));
    return build_reshape(builder, means, *shape);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *input = node->inputs[0];
    results[0] = input;
    if (shape_count(&input->shape) == 0)
        return true;
    const Value *x = build_cast(builder, input, dtype_widened(input->dtype));
    const Value *squares = BUILD(builder, "Mul", x, x);
    const Value *energy = local_mean(builder, squares, &input->shape, node_int(node, "size"));
    energy = single_apply(builder, "Mul", energy, node_real(node, "alpha"));
    energy = single_apply(builder, "Add", energy, node_real(node, "bias"));
    const Value *factor = single_apply(builder, "Pow", energy, -node_real(node, "beta"));
    results[0] = build_cast(builder, BUILD(builder, "Mul", x, factor), input->dtype);
    return true;
}

static const Op lrn_op = {
    .name = "LRN",
    .summary = "Divides each element by a power of the squares in the channels round it.",
    .example = "{\"inputs\": {\"X\": [[[1, 2], [3, 4], [5, 6]]]}, "
               "\"attributes\": {\"size\": 3, \"alpha\": 0.5}}",
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES({"size", .kind = ATTRIBUTE_INT, .required = true},
                             {"alpha", .kind = ATTRIBUTE_REAL, .real = 1e-4},
                             {"beta", .kind = ATTRIBUTE_REAL, .real = 0.75},
                             {"bias", "k", ATTRIBUTE_REAL, .real = 1}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(lrn_op);
