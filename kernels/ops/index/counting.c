/* Ops that follow from their elements' positions: Range, Trilu, EyeLike and OneHot. */
#include <math.h>

#include "kernels/ops/index/positions.h"
#include "kernels/ops/shape/axes.h"

enum { START, LIMIT, DELTA };

static int64_t host_integer(const Value *value) {
    return dtype_load_integer(value->dtype, value->constant, 0);
}

/* Exact for any that is small enough to be a size, though the distance may exceed INT64_MAX. */
static double count_integers(const Node *node) {
    int64_t start = host_integer(node->inputs[START]), limit = host_integer(node->inputs[LIMIT]);
    int64_t delta = host_integer(node->inputs[DELTA]);
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t distance = (uint64_t)limit - (uint64_t)start, step = (uint64_t)delta;
    uint64_t last = delta > 0 ? (distance - 1) / step : (0 - distance - 1) / (0 - step);
    return (double)last + 1;
}

static Status infer_range(const Node *node, ValueType *outputs, Error *error) {
    double numbers[3];
    for (int i = START; i <= DELTA; i++)
        TRY(node_host_number(node, i, &numbers[i], error));
    if (numbers[DELTA] == 0 || !isfinite(numbers[DELTA]))
        return INVALID(error, "inputs.delta", "delta is %g; it must be finite and not 0",
                       numbers[DELTA]);
    double count = dtype_in(outputs[0].dtype, TYPES_FLOAT)
                       ? ceil((numbers[LIMIT] - numbers[START]) / numbers[DELTA])
                       : count_integers(node);
    if (!(count <= (double)SHAPE_MAX_ELEMENTS))
        return INVALID(error, "inputs.limit",
                       "from %g to %g by %g is too many elements, or no number of them",
                       numbers[START], numbers[LIMIT], numbers[DELTA]);
    outputs[0].shape = SHAPE((int64_t)fmax(count, 0));
    return STATUS_OK;
}

/* FP64 serves for every `stash_type`: each element is rounded once. */
static bool expand_range(Builder *builder, const Node *node, const Value **results) {
    const Value *output = node->outputs[0];
    DType wide = dtype_in(output->dtype, TYPES_FLOAT) ? DTYPE_FP64 : DTYPE_INT64;
    const Value *start = build_reshape(builder, node->inputs[START], (Shape){0});
    const Value *delta = build_reshape(builder, node->inputs[DELTA], (Shape){0});
    const Value *y = build_cast(builder, build_positions(builder, output->shape.dims[0], 1), wide);
    y = BUILD(builder, "Mul", y, build_cast(builder, delta, wide));
    y = BUILD(builder, "Add", y, build_cast(builder, start, wide));
    results[0] = build_cast(builder, y, output->dtype);
    return true;
}

#define RANGE_TYPES (TYPES_FLOAT | TYPES_INDEX | TYPE(INT16))

static const Op range_op = {
    .name = "Range",
    .aliases = "arange",
    .summary = "The numbers from `start` up to `limit`, `delta` apart.",
    .example = "{\"inputs\": {\"start\": {\"datatype\": \"INT64\", \"shape\": [], \"data\": [3]}, "
               "\"limit\": 12, \"delta\": 2}}",
    .inputs = PORTS({"start", NULL, RANGE_TYPES, 1, PORT_HOST},
                    {"limit", "end", RANGE_TYPES, 1, PORT_HOST},
                    {"delta", "step", RANGE_TYPES, 1, PORT_HOST}),
    .outputs = PORTS({"output", NULL, RANGE_TYPES, 1}),
    .attributes = ATTRIBUTES({"stash_type", NULL, ATTRIBUTE_DTYPE, .integer = DTYPE_FP32}),
    .infer = infer_range,
    .expand = expand_range,
};
OP_REGISTER(range_op);

/* Column minus row, over the last two axes of `shape`. */
static const Value *build_diagonals(Builder *builder, const Shape *shape) {
    Shape matrix = SHAPE(shape->dims[shape->rank - 2], shape->dims[shape->rank - 1]);
    const Value *columns = build_positions_along(builder, &matrix, 1, 1);
    return BUILD(builder, "Sub", columns, build_positions_along(builder, &matrix, 0, 1));
}

static Status infer_trilu(const Node *node, ValueType *outputs, Error *error) {
    const Value *x = node->inputs[0], *k = node->inputs[1];
    if (x->shape.rank < 2)
        return INVALID(error, "inputs.input", "input is %s; it must have at least two axes",
                       shape_text(&x->shape).text);
    if (k && shape_count(&k->shape) != 1)
        return INVALID(error, "inputs.k", "k has the shape %s; it must be one number",
                       shape_text(&k->shape).text);
    return op_infer_same(node, outputs, error);
}

static bool expand_trilu(Builder *builder, const Node *node, const Value **results) {
    if (expand_if_empty(builder, node, results))
        return true;
    const Value *x = node->inputs[0], *k = node->inputs[1];
    k = k ? build_reshape(builder, k, (Shape){0}) : build_scalar(builder, DTYPE_INT64, 0);
    const char *compare = node_int(node, "upper") ? "GreaterOrEqual" : "LessOrEqual";
    const Value *kept = BUILD(builder, compare, build_diagonals(builder, &x->shape), k);
    results[0] = BUILD(builder, "Where", kept, x, build_scalar(builder, x->dtype, 0));
    return true;
}

#define PLAIN_TYPES (TYPES_NUMBER | TYPE(BOOL))

static const Op trilu_op = {
    .name = "Trilu",
    .summary = "Keeps the upper or lower triangle of each matrix, from diagonal `k`.",
    .example = "{\"inputs\": {\"input\": [[1, 2, 3], [4, 5, 6]], \"k\": 1}}",
    .inputs = PORTS({"input", NULL, PLAIN_TYPES, 1},
                    {"k", "diagonal", TYPE(INT64), .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"output", NULL, PLAIN_TYPES, 1}),
    .attributes = ATTRIBUTES({"upper", NULL, ATTRIBUTE_FLAG, .integer = 1}),
    .infer = infer_trilu,
    .expand = expand_trilu,
};
OP_REGISTER(trilu_op);

static Status infer_eye(const Node *node, ValueType *outputs, Error *error) {
    const Value *x = node->inputs[0];
    const Attribute *named = node_attribute(node, "dtype");
    if (x->shape.rank != 2)
        return INVALID(error, "inputs.input", "input is %s; it must have two axes",
                       shape_text(&x->shape).text);
    outputs[0].shape = x->shape;
    outputs[0].dtype = named->given ? outputs[0].dtype : x->dtype;
    return STATUS_OK;
}

static bool expand_eye(Builder *builder, const Node *node, const Value **results) {
    if (expand_if_empty(builder, node, results))
        return true;
    const Value *k = build_scalar(builder, DTYPE_INT64, (double)node_int(node, "k"));
    const Value *on = BUILD(builder, "Equal", build_diagonals(builder, &node->inputs[0]->shape), k);
    results[0] = build_cast(builder, on, node->outputs[0]->dtype);
    return true;
}

static const Op eye_like_op = {
    .name = "EyeLike",
    .summary = "Ones on diagonal `k` and zeros elsewhere, in the input's shape and, unless `dtype` "
               "is given, its type.",
    .example = "{\"inputs\": {\"input\": [[0, 0, 0], [0, 0, 0]]}, \"attributes\": {\"k\": 1}}",
    .inputs = PORTS({"input", NULL, PLAIN_TYPES}),
    .outputs = PORTS({"output", NULL, PLAIN_TYPES, .type_attribute = "dtype"}),
    .attributes = ATTRIBUTES({"dtype", NULL, ATTRIBUTE_DTYPE, .integer = DTYPE_FP32},
                             {"k", NULL, ATTRIBUTE_INT}),
    .infer = infer_eye,
    .expand = expand_eye,
};
OP_REGISTER(eye_like_op);

enum { INDICES, DEPTH, VALUES };

static Status infer_one_hot(const Node *node, ValueType *outputs, Error *error) {
    Shape shape = node->inputs[INDICES]->shape;
    double depth = 0;
    int axis = 0;
    TRY(node_host_number(node, DEPTH, &depth, error));
    if (!(depth >= 1 && depth <= (double)SHAPE_MAX_ELEMENTS))
        return INVALID(error, "inputs.depth", "depth is %g; it must be a size, from 1", depth);
    if (!shape_equal(&node->inputs[VALUES]->shape, &SHAPE(2)))
        return INVALID(error, "inputs.values", "values is %s; it must be [2]: off, then on",
                       shape_text(&node->inputs[VALUES]->shape).text);
    TRY(shape_axis(node_int(node, "axis"), shape.rank + 1, "attributes.axis", &axis, error));
    if (!shape_insert(&shape, axis, (int64_t)depth))
        return INVALID(error, "inputs.indices", "the result would have more than %d axes",
                       SHAPE_MAX_RANK);
    outputs[0].shape = shape;
    return STATUS_OK;
}

static bool expand_one_hot(Builder *builder, const Node *node, const Value **results) {
    if (expand_if_empty(builder, node, results))
        return true;
    const Value *values = node->inputs[VALUES], *indices = node->inputs[INDICES];
    Shape shape = node->outputs[0]->shape, each = shape;
    int axis = axis_from_front(node_int(node, "axis"), shape.rank);
    each.dims[axis] = 1;
    indices = build_cast(builder, build_reshape(builder, indices, each), DTYPE_INT64);
    const Value *positions = build_positions_along(builder, &shape, axis, 1);
    const Value *depth = build_scalar(builder, DTYPE_INT64, (double)shape.dims[axis]);
    const Value *from_end =
        BUILD(builder, "Equal", indices, BUILD(builder, "Sub", positions, depth));
    const Value *hot = BUILD(builder, "Or", from_end, BUILD(builder, "Equal", indices, positions));
    const Value *on = build_slice(builder, values, 0, 1, 2, 1);
    results[0] = BUILD(builder, "Where", hot, on, build_slice(builder, values, 0, 0, 1, 1));
    return true;
}

static const Op one_hot_op = {
    .name = "OneHot",
    .summary = "Adds an axis of `depth` that is on at each index, and off elsewhere.",
    .example = "{\"inputs\": {\"indices\": {\"datatype\": \"INT64\", \"data\": [0, 2, -1]}, "
               "\"depth\": 4, \"values\": [0, 1]}}",
    .inputs = PORTS({"indices", NULL, TYPES_NUMBER},
                    {"depth", "num_classes", TYPES_NUMBER, .flags = PORT_HOST},
                    {"values", NULL, PLAIN_TYPES, 1}),
    .outputs = PORTS({"output", NULL, PLAIN_TYPES, 1}),
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT, .integer = -1}),
    .infer = infer_one_hot,
    .expand = expand_one_hot,
};
OP_REGISTER(one_hot_op);
