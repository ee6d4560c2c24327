/* Ops whose result is known when the plan is built: Shape, Size, Constant and ConstantOfShape. */
#include "kernels/core/builder.h"
#include "kernels/core/util.h"

#define MEASURED \
    { "data", "input", TYPES_ALL, .flags = PORT_SHAPE_ONLY }

static int clamp_axis(int64_t axis, int rank) {
    return (int)min_i64(max_i64(axis < 0 ? axis + rank : axis, 0), rank);
}

/* How many sizes are asked for, and the axis of the first. */
static int asked_axes(const Node *node, int *first) {
    int rank = node->inputs[0]->shape.rank;
    const Attribute *end = node_attribute(node, "end");
    *first = clamp_axis(node_int(node, "start"), rank);
    return (int)max_i64((end->given ? clamp_axis(end->integer, rank) : rank) - *first, 0);
}

static Status infer_shape(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    int first;
    outputs[0].shape = SHAPE(asked_axes(node, &first));
    return STATUS_OK;
}

static bool expand_shape(Builder *builder, const Node *node, const Value **results) {
    int first, count = asked_axes(node, &first);
    results[0] = build_integers(builder, count, node->inputs[0]->shape.dims + first);
    return true;
}

static const Op shape_op = {
    .name = "Shape",
    .summary = "Lists the sizes of a tensor's axes, from `start` up to `end`.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]]}}",
    .inputs = PORTS(MEASURED),
    .outputs = PORTS({"shape", .types = TYPE(INT64)}),
    .attributes = ATTRIBUTES({"start", .kind = ATTRIBUTE_INT}, {"end", .kind = ATTRIBUTE_INT}),
    .infer = infer_shape,
    .expand = expand_shape,
};
OP_REGISTER(shape_op);

static Status infer_size(const Node *node, ValueType *outputs, Error *error) {
    (void)node, (void)error;
    outputs[0].shape = (Shape){0};
    return STATUS_OK;
}

static bool expand_size(Builder *builder, const Node *node, const Value **results) {
    int64_t count = shape_count(&node->inputs[0]->shape);
    results[0] = build_constant(builder, DTYPE_INT64, &(Shape){0}, &count);
    return true;
}

static const Op size_op = {
    .name = "Size",
    .aliases = "numel",
    .summary = "Counts the elements of a tensor.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]]}}",
    .inputs = PORTS(MEASURED),
    .outputs = PORTS({"size", .types = TYPE(INT64)}),
    .infer = infer_size,
    .expand = expand_size,
};
OP_REGISTER(size_op);

/* The position of the one attribute that is given, or -1. */
static int given_attribute(const Node *node) {
    int found = -1;
    for (int i = 0; i < op_attribute_count(node->op); i++) {
        if (node->attributes[i].given && found >= 0)
            return -1;
        if (node->attributes[i].given)
            found = i;
    }
    return found;
}

static Status infer_constant(const Node *node, ValueType *outputs, Error *error) {
    int index = given_attribute(node);
    if (index < 0)
        return INVALID(error, "attributes",
                       "give exactly one of value, value_float, value_floats, value_int and "
                       "value_ints");
    const Attribute *value = &node->attributes[index];
    AttributeKind kind = node->op->attributes[index].kind;
    bool is_real = kind == ATTRIBUTE_REAL || kind == ATTRIBUTE_REALS;
    outputs[0] = (ValueType){is_real ? DTYPE_FP32 : DTYPE_INT64};
    if (kind == ATTRIBUTE_REALS || kind == ATTRIBUTE_INTS)
        outputs[0].shape = SHAPE(value->count);
    if (kind == ATTRIBUTE_TENSOR)
        outputs[0] = (ValueType){value->tensor->dtype, value->tensor->shape};
    return STATUS_OK;
}

static const void *constant_data(Builder *builder, const Attribute *value, AttributeKind kind) {
    if (kind == ATTRIBUTE_TENSOR)
        return value->tensor->data;
    if (kind == ATTRIBUTE_INT || kind == ATTRIBUTE_INTS)
        return kind == ATTRIBUTE_INT ? &value->integer : value->integers;
    int count = kind == ATTRIBUTE_REAL ? 1 : value->count;
    float *floats = REGION_NEW(&builder->graph->region, float, count);
    if (builder_has(builder, floats))
        dtype_convert(DTYPE_FP32, floats, DTYPE_FP64,
                      kind == ATTRIBUTE_REAL ? &value->real : value->reals, count);
    return floats;
}

static bool expand_constant(Builder *builder, const Node *node, const Value **results) {
    int index = given_attribute(node);
    const void *data =
        constant_data(builder, &node->attributes[index], node->op->attributes[index].kind);
    results[0] = build_constant(builder, node->outputs[0]->dtype, &node->outputs[0]->shape, data);
    return true;
}

static const Op constant_op = {
    .name = "Constant",
    .summary = "Gives the tensor, number or list that its one attribute holds.",
    .example = "{\"inputs\": {}, \"attributes\": {\"value_floats\": [1, 2, 3]}}",
    .inputs = (const Port[]){{0}},
    .outputs = PORTS({"output", .types = TYPES_REAL | TYPES_COMPLEX}),
    .attributes =
        ATTRIBUTES({"value", .kind = ATTRIBUTE_TENSOR}, {"value_float", .kind = ATTRIBUTE_REAL},
                   {"value_floats", .kind = ATTRIBUTE_REALS}, {"value_int", .kind = ATTRIBUTE_INT},
                   {"value_ints", .kind = ATTRIBUTE_INTS}),
    .infer = infer_constant,
    .expand = expand_constant,
};
OP_REGISTER(constant_op);

static Status infer_filled(const Node *node, ValueType *outputs, Error *error) {
    const AttributeTensor *value = node_attribute(node, "value")->tensor;
    if (value && shape_count(&value->shape) != 1)
        return INVALID(error, "attributes.value", "value is %s, but must hold one number",
                       shape_text(&value->shape).text);
    outputs[0].dtype = value ? value->dtype : DTYPE_FP32;
    Shape *shape = &outputs[0].shape;
    TRY(node_host_integers(node, 0, shape->dims, &shape->rank, error));
    if (shape_check(shape, error) == STATUS_OK)
        return STATUS_OK;
    error_locate(error, "inputs.input");
    return error->status;
}

static bool expand_filled(Builder *builder, const Node *node, const Value **results) {
    const AttributeTensor *value = node_attribute(node, "value")->tensor;
    const Value *element = value ? build_constant(builder, value->dtype, &(Shape){0}, value->data)
                                 : build_scalar(builder, DTYPE_FP32, 0);
    results[0] = build_broadcast(builder, element, node->outputs[0]->shape);
    return true;
}

static const Op constant_of_shape_op = {
    .name = "ConstantOfShape",
    .aliases = "full",
    .summary = "Fills a tensor of the given shape with `value`, which is an FP32 zero by default.",
    .example = "{\"inputs\": {\"input\": [2, 3]}}",
    .inputs = PORTS({"input", "shape", TYPE(INT64), .flags = PORT_HOST}),
    .outputs = PORTS({"output", .types = TYPES_REAL}),
    .attributes = ATTRIBUTES({"value", .kind = ATTRIBUTE_TENSOR}),
    .infer = infer_filled,
    .expand = expand_filled,
};
OP_REGISTER(constant_of_shape_op);
