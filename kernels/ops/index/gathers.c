/* GatherElements, GatherND and ReverseSequence: each computes row numbers for a Gather. */
#include <inttypes.h>

#include "kernels/ops/index/addressing.h"
#include "kernels/ops/index/positions.h"
#include "kernels/ops/index/rows.h"

static bool gather_rows(Builder *builder, const Node *node, Addresses addresses,
                        const Value **results) {
    const Value *picked = BUILD(builder, "Gather", addresses.matrix, addresses.rows);
    results[0] = build_reshape(builder, picked, node->outputs[0]->shape);
    return true;
}

static Status infer_elements(const Node *node, ValueType *outputs, Error *error) {
    outputs[0].shape = node->inputs[1]->shape;
    return addressing_check_elements(node, error);
}

static bool expand_elements(Builder *builder, const Node *node, const Value **results) {
    return expand_if_empty(builder, node, results) ||
           gather_rows(builder, node, addressing_build_elements(builder, node), results);
}

static const Op gather_elements_op = {
    .name = "GatherElements",
    .aliases = "take_along_dim take_along_axis",
    .summary = "Picks an element along an axis for each index, as torch.gather does.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]], \"indices\": [[0, -1], [0, 0]]}, "
               "\"attributes\": {\"axis\": 1}}",
    .inputs = PORTS({"data", NULL, TYPES_ALL, 1}, {"indices", "index", TYPES_INDEX}),
    .outputs = PORTS({"output", NULL, TYPES_ALL, 1}),
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT}),
    .infer = infer_elements,
    .expand = expand_elements,
};
OP_REGISTER(gather_elements_op);

static Status infer_tuples(const Node *node, ValueType *outputs, Error *error) {
    return addressing_check_tuples(node, node_int(node, "batch_dims"), &outputs[0].shape, error);
}

static bool expand_tuples(Builder *builder, const Node *node, const Value **results) {
    int batch_dims = (int)node_int(node, "batch_dims");
    return expand_if_empty(builder, node, results) ||
           gather_rows(builder, node, addressing_build_tuples(builder, node, batch_dims), results);
}

static const Op gather_nd_op = {
    .name = "GatherND",
    .summary = "Picks the elements or slices that tuples of coordinates name.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]], \"indices\": [[0, -1], [-1, 0]]}}",
    .inputs = PORTS({"data", NULL, TYPES_ALL, 1}, {"indices", NULL, TYPES_INDEX}),
    .outputs = PORTS({"output", NULL, TYPES_ALL, 1}),
    .attributes = ATTRIBUTES({"batch_dims", NULL, ATTRIBUTE_INT}),
    .infer = infer_tuples,
    .expand = expand_tuples,
};
OP_REGISTER(gather_nd_op);

static Status infer_reverse(const Node *node, ValueType *outputs, Error *error) {
    const Shape *shape = &node->inputs[0]->shape, *lengths = &node->inputs[1]->shape;
    int64_t batch = node_int(node, "batch_axis"), time = node_int(node, "time_axis");
    if (shape->rank < 2)
        return INVALID(error, "inputs.input", "input is %s; it needs a time and a batch axis",
                       shape_text(shape).text);
    if (batch < 0 || batch > 1 || time != 1 - batch)
        return INVALID(error, "attributes.batch_axis",
                       "batch_axis is %" PRId64 " and time_axis is %" PRId64
                       "; one must be 0 and the other 1",
                       batch, time);
    if (!shape_equal(lengths, &SHAPE(shape->dims[batch])))
        return INVALID(error, "inputs.sequence_lens",
                       "sequence_lens is %s; it must be [%" PRId64 "], a length for each sequence",
                       shape_text(lengths).text, shape->dims[batch]);
    return op_infer_same(node, outputs, error);
}

static bool expand_reverse(Builder *builder, const Node *node, const Value **results) {
    if (expand_if_empty(builder, node, results))
        return true;
    const Shape *shape = &node->inputs[0]->shape;
    int batch = (int)node_int(node, "batch_axis"), time = 1 - batch;
    Shape grid = SHAPE(shape->dims[0], shape->dims[1]);
    int64_t strides[] = {grid.dims[1], 1}, count = shape_count(&grid);

    const Value *lengths =
        build_checked(builder, node->inputs[1], 0, grid.dims[time] + 1, "sequence_lens");
    lengths = build_along_axis(builder, lengths, 2, batch);
    const Value *last = BUILD(builder, "Sub", lengths, build_scalar(builder, DTYPE_INT64, 1));
    const Value *steps = build_positions_along(builder, &grid, time, 1);
    const Value *inside = BUILD(builder, "Less", steps, lengths);
    const Value *rows = BUILD(builder, "Where", inside, BUILD(builder, "Sub", last, steps), steps);
    rows = BUILD(builder, "Mul", rows, build_scalar(builder, DTYPE_INT64, (double)strides[time]));
    rows =
        BUILD(builder, "Add", rows, build_positions_along(builder, &grid, batch, strides[batch]));
    const Value *matrix =
        build_reshape(builder, node->inputs[0], SHAPE(count, shape_span(shape, 2, shape->rank)));
    return gather_rows(builder, node, (Addresses){matrix, rows}, results);
}

static const Op reverse_sequence_op = {
    .name = "ReverseSequence",
    .summary = "Reverses the first `sequence_lens` steps of each sequence in a batch.",
    .example = "{\"inputs\": {\"input\": [[1, 2], [3, 4], [5, 6]], \"sequence_lens\": [3, 2]}}",
    .inputs = PORTS({"input", NULL, TYPES_ALL, 1}, {"sequence_lens", NULL, TYPE(INT64)}),
    .outputs = PORTS({"Y", NULL, TYPES_ALL, 1}),
    .attributes = ATTRIBUTES({"batch_axis", NULL, ATTRIBUTE_INT, .integer = 1},
                             {"time_axis", NULL, ATTRIBUTE_INT}),
    .infer = infer_reverse,
    .expand = expand_reverse,
};
OP_REGISTER(reverse_sequence_op);
