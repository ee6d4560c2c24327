/* Concat and its inverse, Split: a whole tensor and its parts along one axis. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/core/batching.h"
#include "kernels/core/util.h"
#include "kernels/ops/shape/axes.h"
#include "kernels/ops/shape/moves.h"

static Status check_part(const Node *node, int index, int axis, Error *error) {
    const Shape *first = &node->inputs[0]->shape, *part = &node->inputs[index]->shape;
    Shape fitted = *part;
    fitted.dims[axis] = first->dims[axis];
    if (!shape_equal(&fitted, first))
        return INVALID(error, "inputs",
                       "input %d is %s and input 0 is %s; they may differ only along axis %d",
                       index, shape_text(part).text, shape_text(first).text, axis);
    return STATUS_OK;
}

static Status infer_concat(const Node *node, ValueType *outputs, Error *error) {
    Shape whole = node->inputs[0]->shape;
    int axis = 0;
    TRY(shape_axis(node_int(node, "axis"), whole.rank, "attributes.axis", &axis, error));
    for (int i = 1; i < node->input_count; i++) {
        TRY(check_part(node, i, axis, error));
        whole.dims[axis] += node->inputs[i]->shape.dims[axis];
        TRY(shape_check(&whole, error));
    }
    outputs[0].shape = whole;
    return STATUS_OK;
}

static void build_in_batch(Builder *builder, const Node *node, const Value *const *inputs,
                           const Value **results) {
    int64_t axis = axis_in_batch(node_int(node, "axis"));
    build_like(builder, node, (Inputs){node->input_count, inputs}, SETTINGS(SET_INT("axis", axis)),
               results);
}

static bool batch_concat(Builder *builder, const Node *node, const Batching *batching,
                         const Value **results) {
    const Value **parts = calloc((size_t)node->input_count, sizeof *parts);
    if (!parts)
        return false;
    for (int i = 0; i < node->input_count; i++)
        parts[i] = batch_spread(builder, node, batching, i);
    build_in_batch(builder, node, parts, results);
    free(parts);
    return true;
}

static void gradient_concat(Builder *builder, const Node *node, const Backward *backward) {
    int axis = axis_from_front(node_int(node, "axis"), node->outputs[0]->shape.rank);
    int64_t *sizes = REGION_NEW(&builder->graph->region, int64_t, node->input_count);
    if (!builder_has(builder, sizes))
        return;
    for (int i = 0; i < node->input_count; i++)
        sizes[i] = node->inputs[i]->shape.dims[axis];
    const Value *split = build_integers(builder, node->input_count, sizes);
    build_many(builder, "Split", INPUTS(backward->output_grads[0], split),
               SETTINGS(SET_INT("axis", axis)), node->input_count, backward->input_grads);
}

static void describe_concat(const Node *node, Moves *moves) {
    const Value *whole = node->outputs[0];
    int axis = axis_from_front(node_int(node, "axis"), whole->shape.rank);
    int64_t position = 0;
    for (int i = 0; i < node->input_count; i++) {
        StridedCopy copy = strided_copy_dense(whole->dtype, &node->inputs[i]->shape);
        shape_strides(&whole->shape, copy.target_strides);
        copy.target_offset = position * copy.target_strides[axis];
        position += copy.shape.dims[axis];
        moves_add(moves, i, 0, &copy);
    }
}

const Op concat_op = {
    .name = "Concat",
    .aliases = "cat concatenate",
    .summary = "Joins tensors along an axis.",
    .example = "{\"inputs\": [[[1, 2]], [[3, 4], [5, 6]]], \"attributes\": {\"axis\": 0}}",
    .inputs = PORTS({"inputs", .types = TYPES_ALL, .group = 1, .flags = PORT_VARIADIC}),
    .outputs = PORTS({"concat_result", .types = TYPES_ALL, .group = 1}),
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT, .required = true}),
    .traits = &(const MoveTraits){describe_concat},
    .infer = infer_concat,
    .batch = batch_concat,
    .gradient = gradient_concat,
};
OP_REGISTER(concat_op);

/* The size of output `index` along an axis of `total`. */
static int64_t part_size(const Node *node, int64_t total, int index) {
    const Value *split = node->inputs[1];
    if (split)
        return dtype_load_integer(split->dtype, split->constant, index);
    int64_t each = divide_up(total, node->output_count);
    return index + 1 < node->output_count ? each : total - each * index;
}

static Status check_part_count(const Node *node, Error *error) {
    const Value *split = node->inputs[1];
    const Attribute *num_outputs = node_attribute(node, "num_outputs");
    if ((split != NULL) == num_outputs->given)
        return INVALID(error, "attributes.num_outputs",
                       "give either the input split or the attribute num_outputs, %s",
                       split ? "not both" : "to say where to cut");
    if (split && split->shape.rank > 1)
        return INVALID(error, "inputs.split", "split is %s; it must be a list of sizes",
                       shape_text(&split->shape).text);
    int64_t parts = split ? shape_count(&split->shape) : num_outputs->integer;
    if (parts != node->output_count)
        return INVALID(error, split ? "inputs.split" : "attributes.num_outputs",
                       "%s makes %" PRId64 " parts, but there are %d outputs; name one for each",
                       split ? "split" : "num_outputs", parts, node->output_count);
    return STATUS_OK;
}

static Status infer_split(const Node *node, ValueType *outputs, Error *error) {
    const Shape *whole = &node->inputs[0]->shape;
    int axis = 0;
    TRY(shape_axis(node_int(node, "axis"), whole->rank, "attributes.axis", &axis, error));
    TRY(check_part_count(node, error));

    const char *field = node->inputs[1] ? "inputs.split" : "attributes.num_outputs";
    int64_t total = whole->dims[axis], left = total;
    for (int i = 0; i < node->output_count; i++) {
        int64_t size = part_size(node, total, i);
        if (size < 0 || size > left)
            return INVALID(error, field,
                           "part %d would have size %" PRId64 ", but axis %d of input %s has "
                           "%" PRId64 " left for it",
                           i, size, axis, shape_text(whole).text, left);
        outputs[i].shape = *whole;
        outputs[i].shape.dims[axis] = size;
        left -= size;
    }
    if (left != 0)
        return INVALID(error, field,
                       "the parts add up to %" PRId64 ", but axis %d of input %s has size %" PRId64,
                       total - left, axis, shape_text(whole).text, total);
    return STATUS_OK;
}

static bool batch_split(Builder *builder, const Node *node, const Batching *batching,
                        const Value **results) {
    (void)batching;
    build_in_batch(builder, node, node->inputs, results);
    return true;
}

static void gradient_split(Builder *builder, const Node *node, const Backward *backward) {
    const Value **parts = REGION_NEW(&builder->graph->region, const Value *, node->output_count);
    if (!builder_has(builder, parts))
        return;
    for (int i = 0; i < node->output_count; i++) {
        const Value *part = backward->output_grads[i];
        parts[i] = part ? part : build_zeros_like(builder, node->outputs[i]);
    }
    backward->input_grads[0] = build_one(builder, "Concat", (Inputs){node->output_count, parts},
                                         SETTINGS(SET_INT("axis", node_int(node, "axis"))));
}

static void describe_split(const Node *node, Moves *moves) {
    const Value *whole = node->inputs[0];
    int axis = axis_from_front(node_int(node, "axis"), whole->shape.rank);
    int64_t position = 0;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            StridedCopy copy = strided_copy_dense(whole->dtype, &node->outputs[i]->shape);
            shape_strides(&whole->shape, copy.source_strides);
            copy.source_offset = position * copy.source_strides[axis];
            moves_add(moves, 0, i, &copy);
        }
        position += part_size(node, whole->shape.dims[axis], i);
    }
}

const Op split_op = {
    .name = "Split",
    .summary =
        "Cuts a tensor along an axis, into the sizes in `split` or `num_outputs` equal parts.",
    .example = "{\"inputs\": {\"input\": [[1, 2, 3], [4, 5, 6]]}, "
               "\"attributes\": {\"axis\": 1, \"num_outputs\": 2}, "
               "\"outputs\": [\"head\", \"tail\"]}",
    .inputs = PORTS({"input", .types = TYPES_ALL, .group = 1},
                    {"split", .types = TYPE(INT64), .flags = PORT_HOST | PORT_OPTIONAL}),
    .outputs = PORTS({"outputs", .types = TYPES_ALL, .group = 1, .flags = PORT_VARIADIC}),
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT}, {"num_outputs", NULL, ATTRIBUTE_INT}),
    .traits = &(const MoveTraits){describe_split},
    .infer = infer_split,
    .batch = batch_split,
    .gradient = gradient_split,
};
OP_REGISTER(split_op);
