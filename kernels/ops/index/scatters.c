/* ScatterElements, ScatterND and TensorScatter. Updates that meet in one place are combined in an
 * order that only the indices decide, so every run gives the same bits. */
#include <inttypes.h>

#include "kernels/ops/index/addressing.h"
#include "kernels/ops/index/positions.h"
#include "kernels/ops/index/rows.h"
#include "kernels/ops/shape/axes.h"

enum { DATA, INDICES, UPDATES };
enum { PAST_CACHE, UPDATE, WRITE_INDICES };

/* The op that combines two values. BOOL adds by "or", and multiplies by "and". */
static const char *combining_op(const Node *node) {
    bool logical = node->inputs[DATA]->dtype == DTYPE_BOOL;
    if (node_chose(node, "reduction", "add"))
        return logical ? "Max" : "Add";
    if (node_chose(node, "reduction", "mul"))
        return logical ? "Min" : "Mul";
    return node_chose(node, "reduction", "max") ? "Max" : "Min";
}

static const Value *build_sums(Builder *builder, const Value *data, const Value *rows,
                               const Value *updates) {
    int64_t count = updates->shape.dims[0], columns = updates->shape.dims[1];
    updates = build_reshape(builder, updates, SHAPE(1, 1, count, columns));
    rows = build_reshape(builder, rows, SHAPE(1, count));
    const Value *sums = BUILD_WITH(builder, "ScatterAdd", INPUTS(updates, rows),
                                   SET_INT("size", data->shape.dims[0]));
    return BUILD(builder, "Add", data, build_reshape(builder, sums, data->shape));
}

/* Combines each update with the one `distance` before it, where both go to one row. */
static const Value *combine_back(Builder *builder, const char *op, const Value *rows,
                                 const Value *updates, int64_t distance) {
    int64_t count = updates->shape.dims[0];
    const Value *earlier_rows = build_slice(builder, rows, 0, 0, count - distance, 1);
    const Value *same =
        BUILD(builder, "Equal", earlier_rows, build_slice(builder, rows, 0, distance, count, 1));
    const Value *earlier = build_slice(builder, updates, 0, 0, count - distance, 1);
    const Value *later = build_slice(builder, updates, 0, distance, count, 1);
    later = BUILD(builder, "Where", same, BUILD(builder, op, earlier, later), later);
    const Value *first = build_slice(builder, updates, 0, 0, distance, 1);
    return BUILD_WITH(builder, "Concat", INPUTS(first, later), SET_INT("axis", 0));
}

/* Sorts the updates by row, and combines them over doubling distances. The last of each row's then
 * holds them all, and is the one that is written. */
static const Value *build_folds(Builder *builder, const char *op, const Value *data,
                                const Value *rows, const Value *updates) {
    int64_t count = updates->shape.dims[0];
    const Value *order = BUILD_WITH(builder, "Order", INPUTS(rows), SET_INT("k", count));
    rows = BUILD(builder, "Gather", rows, order);
    updates = BUILD(builder, "Gather", updates, order);
    const Value *column = build_reshape(builder, rows, SHAPE(count, 1));
    for (int64_t distance = 1; distance < count; distance *= 2)
        updates = combine_back(builder, op, column, updates, distance);
    updates = BUILD(builder, op, BUILD(builder, "Gather", data, rows), updates);
    return build_overwrite(builder, data, rows, updates);
}

static const Value *build_reduced(Builder *builder, const Node *node, Addresses addresses,
                                  const Value *updates) {
    DType dtype = node->inputs[DATA]->dtype;
    DType wide = dtype == DTYPE_BOOL ? DTYPE_UINT8 : dtype_widened(dtype);
    const Value *data = build_cast(builder, addresses.matrix, wide);
    updates = build_cast(builder, updates, wide);
    if (node_chose(node, "reduction", "add") && dtype_in(wide, TYPES_FLOAT))
        return build_cast(builder, build_sums(builder, data, addresses.rows, updates), dtype);
    return build_cast(
        builder, build_folds(builder, combining_op(node), data, addresses.rows, updates), dtype);
}

static bool expand_scatter(Builder *builder, const Node *node, const Value **results) {
    const Value *data = node->inputs[DATA], *updates = node->inputs[UPDATES];
    results[0] = data;
    if (shape_count(&updates->shape) == 0)
        return true;
    bool has_axis = op_attribute_index(node->op, "axis") >= 0;
    Addresses at = has_axis ? addressing_build_elements(builder, node)
                            : addressing_build_tuples(builder, node, 0);
    updates =
        build_reshape(builder, updates, SHAPE(at.rows->shape.dims[0], at.matrix->shape.dims[1]));
    const Value *matrix = node_chose(node, "reduction", "none")
                              ? build_overwrite(builder, at.matrix, at.rows, updates)
                              : build_reduced(builder, node, at, updates);
    results[0] = build_reshape(builder, matrix, data->shape);
    return true;
}

static Status check_updates(const Node *node, const Shape *named, Error *error) {
    const Value *updates = node->inputs[UPDATES];
    if (!shape_equal(&updates->shape, named))
        return INVALID(error, "inputs.updates", "updates is %s, but with these indices must be %s",
                       shape_text(&updates->shape).text, shape_text(named).text);
    if (shape_count(named) > 0 && shape_count(&node->inputs[DATA]->shape) == 0)
        return INVALID(error, "inputs.indices",
                       "data %s is empty, so no index is in range; indices must be empty too",
                       shape_text(&node->inputs[DATA]->shape).text);
    if (!node_chose(node, "reduction", "none") && !dtype_in(updates->dtype, TYPES_REAL))
        return FAIL_AT(error, STATUS_UNSUPPORTED, "attributes.reduction",
                       "with %s, reduction must be none", dtype_name(updates->dtype));
    return STATUS_OK;
}

static Status infer_elements(const Node *node, ValueType *outputs, Error *error) {
    TRY(addressing_check_elements(node, error));
    TRY(check_updates(node, &node->inputs[INDICES]->shape, error));
    return op_infer_same(node, outputs, error);
}

static Status infer_tuples(const Node *node, ValueType *outputs, Error *error) {
    Shape named;
    TRY(addressing_check_tuples(node, 0, &named, error));
    TRY(check_updates(node, &named, error));
    return op_infer_same(node, outputs, error);
}

static const Port scatter_inputs[] = {
    {"data", NULL, TYPES_ALL, 1},
    {"indices", "index", TYPES_INDEX},
    {"updates", "src", TYPES_ALL, 1},
    {0},
};
static const Port scatter_outputs[] = {{"output", NULL, TYPES_ALL, 1}, {0}};
static const char *const reductions[] = {"none", "add", "mul", "max", "min", NULL};

static const Op scatter_elements_op = {
    .name = "ScatterElements",
    .aliases = "scatter",
    .summary = "Writes or combines an update along an axis for each index; the last write wins.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]], \"indices\": [[0, -1], [0, 0]], "
               "\"updates\": [[10, 20], [30, 40]]}, "
               "\"attributes\": {\"axis\": 1}}",
    .inputs = scatter_inputs,
    .outputs = scatter_outputs,
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT},
                             {"reduction", NULL, ATTRIBUTE_CHOICE, .choices = reductions}),
    .infer = infer_elements,
    .expand = expand_scatter,
};
OP_REGISTER(scatter_elements_op);

static const Op scatter_nd_op = {
    .name = "ScatterND",
    .summary = "Writes or combines updates where tuples of coordinates say; the last write wins.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6], [7, 8, 9], [0, 0, 0]], "
               "\"indices\": [[0], [-1]], \"updates\": [[10, 20, 30], [40, 50, 60]]}}",
    .inputs = scatter_inputs,
    .outputs = scatter_outputs,
    .attributes = ATTRIBUTES({"reduction", NULL, ATTRIBUTE_CHOICE, .choices = reductions}),
    .infer = infer_tuples,
    .expand = expand_scatter,
};
OP_REGISTER(scatter_nd_op);

static Status infer_cache(const Node *node, ValueType *outputs, Error *error) {
    const Shape *cache = &node->inputs[PAST_CACHE]->shape, *update = &node->inputs[UPDATE]->shape;
    const Value *starts = node->inputs[WRITE_INDICES];
    int axis = 0;
    TRY(shape_axis(node_int(node, "axis"), cache->rank, "attributes.axis", &axis, error));
    if (axis == 0)
        return INVALID(error, "attributes.axis", "axis 0 is the batch; name the sequence's axis");
    Shape widened = *update;
    widened.dims[axis] = cache->dims[axis];
    if (!shape_equal(&widened, cache) || update->dims[axis] > cache->dims[axis])
        return INVALID(error, "inputs.update",
                       "update is %s and past_cache is %s; it may differ only by being shorter on "
                       "axis %d",
                       shape_text(update).text, shape_text(cache).text, axis);
    if (starts && !shape_equal(&starts->shape, &SHAPE(cache->dims[0])))
        return INVALID(error, "inputs.write_indices",
                       "write_indices is %s; it must be [%" PRId64 "], one for each sample",
                       shape_text(&starts->shape).text, cache->dims[0]);
    return op_infer_same(node, outputs, error);
}

/* Of the sign of `value`, and smaller than `size`. */
static const Value *build_remainder(Builder *builder, const Value *value, int64_t size) {
    const Value *divisor = build_scalar(builder, DTYPE_INT64, (double)size);
    const Value *whole = BUILD(builder, "Mul", BUILD(builder, "Div", value, divisor), divisor);
    return BUILD(builder, "Sub", value, whole);
}

/* Where each of `length` steps goes in a sequence of `size`: [batch, 1, length], or a list. */
static const Value *build_places(Builder *builder, const Node *node, int64_t length, int64_t size) {
    const Value *steps = build_positions(builder, length, 1);
    if (!node->inputs[WRITE_INDICES])
        return steps;
    const Value *starts = build_along_axis(builder, node->inputs[WRITE_INDICES], 3, 0);
    if (node_chose(node, "mode", "linear")) {
        starts = build_checked(builder, starts, 0, size - length + 1, "write_indices");
        return BUILD(builder, "Add", starts, steps);
    }
    steps = BUILD(builder, "Add", build_remainder(builder, starts, size), steps);
    return build_checked(builder, build_remainder(builder, steps, size), -size, size,
                         "write_indices");
}

static bool expand_cache(Builder *builder, const Node *node, const Value **results) {
    const Value *cache = node->inputs[PAST_CACHE], *update = node->inputs[UPDATE];
    const Shape *shape = &cache->shape;
    results[0] = cache;
    if (shape_count(&update->shape) == 0)
        return true;
    int axis = axis_from_front(node_int(node, "axis"), shape->rank);
    int64_t size = shape->dims[axis], length = update->shape.dims[axis];
    int64_t lines = shape_span(shape, 0, axis), inner = shape_span(shape, axis + 1, shape->rank);

    const Value *firsts = build_reshape(builder, build_positions(builder, lines, size),
                                        SHAPE(shape->dims[0], shape_span(shape, 1, axis), 1));
    const Value *rows = BUILD(builder, "Add", firsts, build_places(builder, node, length, size));
    rows = build_reshape(builder, rows, SHAPE(lines * length));
    update = build_reshape(builder, update, SHAPE(lines * length, inner));
    const Value *matrix = build_reshape(builder, cache, SHAPE(lines * size, inner));
    results[0] = build_reshape(builder, build_overwrite(builder, matrix, rows, update), *shape);
    return true;
}

static const Op tensor_scatter_op = {
    .name = "TensorScatter",
    .summary = "Writes new steps into a cache of keys or values, from each sample's own index.",
    .example = "{\"inputs\": {\"past_cache\": [[[1, 2], [3, 4], [5, 6]]], "
               "\"update\": [[[7, 8]]], \"write_indices\": [4]}, "
               "\"attributes\": {\"mode\": \"circular\"}}",
    .inputs = PORTS({"past_cache", NULL, TYPES_ALL, 1}, {"update", NULL, TYPES_ALL, 1},
                    {"write_indices", NULL, TYPE(INT64), .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"present_cache", NULL, TYPES_ALL, 1}),
    .attributes =
        ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT, .integer = -2},
                   {"mode", NULL, ATTRIBUTE_CHOICE, .choices = CHOICES("linear", "circular")}),
    .infer = infer_cache,
    .expand = expand_cache,
};
OP_REGISTER(tensor_scatter_op);
