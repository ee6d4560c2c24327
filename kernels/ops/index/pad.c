/* Pad and CenterCropPad. Negative pads crop, before anything is added. */
#include "kernels/ops/index/pad.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/ops/index/positions.h"
#include "kernels/ops/shape/axes.h"

enum { DATA, PADS, CONSTANT_VALUE, AXES };

static const int64_t all_axes[SHAPE_MAX_RANK] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                 8, 9, 10, 11, 12, 13, 14, 15};

static int64_t kept_size(const Margins *margins, const Shape *shape, int axis) {
    return shape->dims[axis] + min_i64(margins->before[axis], 0) + min_i64(margins->after[axis], 0);
}

/* Applies the negative margins, and leaves the others. */
static const Value *build_cropped(Builder *builder, const Value *value, Margins *margins) {
    Shape shape = value->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t first = max_i64(-margins->before[axis], 0);
        value =
            build_slice(builder, value, axis, first, first + kept_size(margins, &shape, axis), 1);
        margins->before[axis] = max_i64(margins->before[axis], 0);
        margins->after[axis] = max_i64(margins->after[axis], 0);
    }
    return value;
}

const Value *build_zero_padded(Builder *builder, const Value *value, const Margins *margins) {
    Margins added = *margins;
    value = build_cropped(builder, value, &added);
    Shape whole = value->shape;
    int64_t ends[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < whole.rank; axis++) {
        ends[axis] = added.before[axis] + whole.dims[axis];
        whole.dims[axis] = ends[axis] + added.after[axis];
    }
    if (shape_equal(&whole, &value->shape))
        return value;
    const Value *from = build_integers(builder, whole.rank, added.before);
    const Value *to = build_integers(builder, whole.rank, ends);
    const Value *zero = build_zeros(builder, value->dtype, (Shape){0});
    return BUILD_WITH(builder, "Unslice", INPUTS(value, from, to, NULL, NULL, zero),
                      SET_INTS("shape", whole.rank, whole.dims));
}

static const Value *build_filled_axis(Builder *builder, const Value *value, const Value *fill,
                                      const Margins *margins, int axis) {
    Shape before = value->shape, after = value->shape;
    before.dims[axis] = margins->before[axis];
    after.dims[axis] = margins->after[axis];
    const Value *head = build_broadcast(builder, fill, before);
    const Value *tail = build_broadcast(builder, fill, after);
    return BUILD_WITH(builder, "Concat", INPUTS(head, value, tail), SET_INT("axis", axis));
}

/* The element that stands at `position`, which may lie outside the axis. */
static int64_t source_of(const Node *node, int64_t position, int64_t size) {
    if (size == 1 || node_chose(node, "mode", "edge"))
        return min_i64(max_i64(position, 0), size - 1);
    int64_t period = node_chose(node, "mode", "wrap") ? size : 2 * (size - 1);
    int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase;
}

static const Value *build_repeated_axis(Builder *builder, const Node *node, const Value *value,
                                        const Margins *margins, int axis) {
    int64_t size = value->shape.dims[axis], count = node->outputs[0]->shape.dims[axis];
    int64_t *sources = positions_allocate_table(builder, count, 1);
    for (int64_t i = 0; sources && i < count; i++)
        sources[i] = source_of(node, i - margins->before[axis], size);
    const Value *table = build_constant(builder, DTYPE_INT64, &SHAPE(count), sources);
    free(sources);
    return BUILD_WITH(builder, "Gather", INPUTS(value, table), SET_INT("axis", axis));
}

static Status read_margins(const Node *node, Margins *margins, Error *error) {
    const Value *pads = node->inputs[PADS];
    int rank = node->inputs[DATA]->shape.rank, count = 0;
    int64_t listed[SHAPE_MAX_RANK];
    TRY(node_host_integers(node, AXES, listed, &count, error));
    TRY(axes_resolve(listed, count, rank, "inputs.axes", NULL, error));
    const int64_t *axes = node->inputs[AXES] ? listed : all_axes;
    count = node->inputs[AXES] ? count : rank;
    if (!pads->constant || !shape_equal(&pads->shape, &SHAPE(2 * (int64_t)count)))
        return INVALID(error, "inputs.pads",
                       "pads is %s; for %d axes it must list %d numbers: all the beginnings, and "
                       "then all the ends",
                       shape_text(&pads->shape).text, count, 2 * count);
    *margins = (Margins){0};
    for (int i = 0; i < 2 * count; i++) {
        int64_t pad = dtype_load_integer(pads->dtype, pads->constant, i);
        if (pad < -SHAPE_MAX_ELEMENTS || pad > SHAPE_MAX_ELEMENTS)
            return INVALID(error, "inputs.pads", "a pad of %" PRId64 " is too large", pad);
        (i < count ? margins->before : margins->after)[axes[i % count]] = pad;
    }
    return STATUS_OK;
}

static Status infer_pad(const Node *node, ValueType *outputs, Error *error) {
    const Value *data = node->inputs[DATA], *fill = node->inputs[CONSTANT_VALUE];
    bool constant = node_chose(node, "mode", "constant");
    Margins margins;
    TRY(read_margins(node, &margins, error));
    if (fill ? shape_count(&fill->shape) != 1 : constant && data->dtype == DTYPE_BYTES)
        return INVALID(error, "inputs.constant_value", "constant_value must be one element");
    outputs[0].shape = data->shape;
    for (int axis = 0; axis < data->shape.rank; axis++) {
        int64_t kept = kept_size(&margins, &data->shape, axis);
        outputs[0].shape.dims[axis] += margins.before[axis] + margins.after[axis];
        if (kept < 0)
            return INVALID(error, "inputs.pads", "pads crop more than axis %d of %s has", axis,
                           shape_text(&data->shape).text);
        if (kept == 0 && !constant && outputs[0].shape.dims[axis] > 0)
            return INVALID(error, "inputs.pads",
                           "axis %d is empty, so only the mode constant can pad it", axis);
    }
    return STATUS_OK;
}

static bool is_constant_zero(const Value *value) {
    const char *bytes = value->constant;
    bool zero = value->kind == VALUE_CONSTANT && value->dtype != DTYPE_BYTES;
    for (size_t i = 0; zero && i < value_bytes(value); i++)
        zero = bytes[i] == 0;
    return zero;
}

static bool expand_pad(Builder *builder, const Node *node, const Value **results) {
    const Value *fill = node->inputs[CONSTANT_VALUE];
    bool constant = node_chose(node, "mode", "constant");
    Margins margins;
    Error unused; /* `infer` has accepted the node */
    if (read_margins(node, &margins, &unused) != STATUS_OK)
        return false;
    if (expand_if_empty(builder, node, results))
        return true;
    if (constant && (!fill || is_constant_zero(fill))) {
        results[0] = build_zero_padded(builder, node->inputs[DATA], &margins);
        return true;
    }
    const Value *y = build_cropped(builder, node->inputs[DATA], &margins);
    fill = constant ? build_reshape(builder, fill, (Shape){0}) : NULL;
    for (int axis = y->shape.rank - 1; axis >= 0 && builder->status == STATUS_OK; axis--)
        if (margins.before[axis] + margins.after[axis] > 0)
            y = constant ? build_filled_axis(builder, y, fill, &margins, axis)
                         : build_repeated_axis(builder, node, y, &margins, axis);
    results[0] = y;
    return true;
}

static const Op pad_op = {
    .name = "Pad",
    .summary = "Adds elements around axes; `pads` lists all the beginnings, then all the ends.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]], \"pads\": [0, 1, 0, 2]}}",
    .inputs = PORTS({"data", NULL, TYPES_ALL, 1}, {"pads", NULL, TYPE(INT64), .flags = PORT_HOST},
                    {"constant_value", "value", TYPES_ALL, 1, PORT_OPTIONAL},
                    {"axes", NULL, TYPES_INDEX, .flags = PORT_HOST | PORT_OPTIONAL}),
    .outputs = PORTS({"output", NULL, TYPES_ALL, 1}),
    .attributes = ATTRIBUTES({"mode", NULL, ATTRIBUTE_CHOICE,
                              .choices = CHOICES("constant", "reflect", "edge", "wrap")}),
    .infer = infer_pad,
    .expand = expand_pad,
};
OP_REGISTER(pad_op);

static Status infer_center(const Node *node, ValueType *outputs, Error *error) {
    const Attribute *listed = node_attribute(node, "axes");
    Shape shape = node->inputs[DATA]->shape;
    int64_t sizes[SHAPE_MAX_RANK], axes[SHAPE_MAX_RANK];
    int count = 0, wanted = listed->count > 0 ? listed->count : shape.rank;
    TRY(node_host_integers(node, 1, sizes, &count, error));
    if (count != wanted)
        return INVALID(error, "inputs.shape", "shape has %d entries; give one for each of %d axes",
                       count, wanted);
    for (int i = 0; i < count; i++)
        axes[i] = listed->count > 0 ? listed->integers[i] : i;
    TRY(axes_resolve(axes, count, shape.rank, "attributes.axes", NULL, error));
    for (int i = 0; i < count; i++)
        shape.dims[axes[i]] = sizes[i];
    outputs[0].shape = shape;
    return STATUS_OK;
}

static bool expand_center(Builder *builder, const Node *node, const Value **results) {
    const Shape *from = &node->inputs[DATA]->shape, *to = &node->outputs[0]->shape;
    Margins margins = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        int64_t change = to->dims[axis] - from->dims[axis];
        margins.before[axis] = change / 2;
        margins.after[axis] = change - change / 2;
    }
    results[0] = build_zero_padded(builder, node->inputs[DATA], &margins);
    return true;
}

static const Op center_crop_pad_op = {
    .name = "CenterCropPad",
    .summary = "Crops, or pads with zeros, evenly on both sides to reach `shape`.",
    .example = "{\"inputs\": {\"input_data\": [[1, 2, 3], [4, 5, 6]], \"shape\": [4, 1]}}",
    .inputs = PORTS({"input_data", NULL, TYPES_ALL & ~TYPE(BYTES), 1},
                    {"shape", NULL, TYPES_INDEX, .flags = PORT_HOST}),
    .outputs = PORTS({"output_data", NULL, TYPES_ALL & ~TYPE(BYTES), 1}),
    .attributes = ATTRIBUTES({"axes", NULL, ATTRIBUTE_INTS}),
    .infer = infer_center,
    .expand = expand_center,
};
OP_REGISTER(center_crop_pad_op);
