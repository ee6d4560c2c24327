/* UnfoldRows, which turns [..., positions, channels] into [..., windows, width]. */
#include "kernels/core/batching.h"
#include "kernels/ops/conv/bytes/bytes.h"
#include "kernels/ops/quantize/quantize.h"

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Shape *shape = &outputs[0].shape;
    *shape = node->inputs[0]->shape;
    shape->dims[shape->rank - 2] = node_int(node, "windows");
    shape->dims[shape->rank - 1] = node_int(node, "width");
    return shape_check(shape, error);
}

const Op unfold_rows_op = {
    .name = "UnfoldRows",
    .summary = "Lays each window along a row of bytes out as channels.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"X", .types = TYPES_QUANTIZED_BYTE, .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_QUANTIZED_BYTE, .group = 1}),
    .attributes = ATTRIBUTES({"windows", .kind = ATTRIBUTE_INT}, {"width", .kind = ATTRIBUTE_INT},
                             {"step", .kind = ATTRIBUTE_INT}, {"before", .kind = ATTRIBUTE_INT},
                             {"zero_point", .kind = ATTRIBUTE_INT}),
    .infer = infer,
    .batch = batch_rows,
};
OP_REGISTER(unfold_rows_op);

Unfolding unfolding_of(const Node *node) {
    const Shape *x = &node->inputs[0]->shape;
    return (Unfolding){
        .rows = shape_span(x, 0, x->rank - 2),
        .row_bytes = shape_span(x, x->rank - 2, x->rank),
        .windows = node_int(node, "windows"),
        .width = node_int(node, "width"),
        .step = node_int(node, "step"),
        .before = node_int(node, "before"),
        .zero_point = node_int(node, "zero_point"),
    };
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    (void)error;
    Unfolding unfolding = unfolding_of(kernel->node);
    const uint8_t *row = call->inputs[0];
    uint8_t *y = call->outputs[0];
    for (int64_t r = 0; r < unfolding.rows; r++, row += unfolding.row_bytes) {
        for (int64_t window = 0; window < unfolding.windows; window++) {
            int first = (int)(window * unfolding.step - unfolding.before);
            for (int i = 0; i < unfolding.width; i++)
                *y++ = unfolding_byte(&unfolding, row, first + i);
        }
    }
    return STATUS_OK;
}

static const Candidate unfold_rows_cpu = {
    .op = &unfold_rows_op,
    .device = DEVICE_CPU,
    .algorithm = "copy",
    .provider = "tensorpost",
    .launch = launch,
};
CANDIDATE_REGISTER(unfold_rows_cpu);
