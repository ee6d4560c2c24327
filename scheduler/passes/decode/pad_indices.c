/* The rules for ops that count along a padded axis: from its true end, or past it. */
#include "kernels/core/util.h"
#include "kernels/ops/index/positions.h"
#include "kernels/ops/shape/axes.h"
#include "scheduler/passes/decode/padding.h"

enum { DATA, INDICES };
enum { STARTS = 1, ENDS, AXES, STEPS };

static int64_t slice_entry(const Padder *padder, int probe, const Value *list, int at,
                           int64_t otherwise) {
    const Value *known = list ? probes_value(padder->probes, probe, list) : NULL;
    return known ? dtype_load_integer(known->dtype, known->constant, at) : otherwise;
}

/* Where the slice's entry `at` starts along `axis`, as a line. */
static bool find_start(const Padder *padder, const Node *node, int at, int axis, int64_t *base,
                       int64_t *slope) {
    int64_t starts[PROBES];
    for (int probe = 0; probe < PROBES; probe++) {
        int64_t size = probes_value(padder->probes, probe, node->inputs[DATA])->shape.dims[axis];
        int64_t start = slice_entry(padder, probe, node->inputs[STARTS], at, 0);
        starts[probe] = min_i64(max_i64(start < 0 ? start + size : start, 0), size);
    }
    return probes_fit_line(padder->probes, starts, base, slope);
}

/* `count` entries from a start that moves. Those past the end are padding, and repeat the last. */
static const Value *gather_run(Padder *padder, const Value *data, int axis, const Value *start,
                               int64_t count) {
    Builder *builder = padder->builder;
    const Value *places = BUILD(builder, "Add", build_positions(builder, count, 1), start);
    places = BUILD(builder, "Min", places, padding_line(padder, data->shape.dims[axis] - 1, 0));
    return BUILD_WITH(builder, "Gather", INPUTS(data, places), SET_INT("axis", axis));
}

static bool pad_slice(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    if (padding_varies(padder, node->inputs[AXES]) || padding_varies(padder, node->inputs[STEPS]))
        return false;
    Shape shape = padding_shape(padder, node->outputs[0]);
    int count = (int)shape_count(&fresh->inputs[STARTS]->shape);
    for (int at = 0; at < count; at++)
        if (slice_entry(padder, 0, node->inputs[STEPS], at, 1) != 1)
            return padding_axis(padder, node->inputs[DATA]) == NO_AXIS &&
                   padding_copy(padder, node, fresh, results);
    const Value *data = fresh->inputs[DATA];
    for (int at = 0; at < count && padder->builder->status == STATUS_OK; at++) {
        int axis = axis_from_front(slice_entry(padder, 0, node->inputs[AXES], at, at), shape.rank);
        int64_t base, slope, size = shape.dims[axis];
        if (!find_start(padder, node, at, axis, &base, &slope))
            return false;
        if (slope == 0 && base + size <= data->shape.dims[axis])
            data = build_slice(padder->builder, data, axis, base, base + size, 1);
        else
            data = gather_run(padder, data, axis, padding_line(padder, base, slope), size);
    }
    results[0] = data;
    return true;
}

/* The node's indices, with `filling` in their padding, where they could be out of range. */
static const Value *tame_indices(Padder *padder, const Node *node, const Node *fresh,
                                 int64_t filling) {
    const Value *indices = build_cast(padder->builder, fresh->inputs[INDICES], DTYPE_INT64);
    return padding_fill(padder, node->inputs[INDICES], indices, padding_line(padder, filling, 0));
}

static const Value *count_from_end(Padder *padder, const Value *indices, const Value *size) {
    Builder *builder = padder->builder;
    const Value *negative = BUILD(builder, "Less", indices, padding_line(padder, 0, 0));
    return BUILD(builder, "Where", negative, BUILD(builder, "Add", indices, size), indices);
}

/* An axis with others merged into it has padding after each run of tokens. */
static const Value *skip_padding(Padder *padder, const Padded *data, const Shape *shape,
                                 const Value *indices) {
    Builder *builder = padder->builder;
    const Stretch *stretch = &data->stretch;
    int64_t each = data->inner / max_i64(shape_span(shape, stretch->axis + 1, shape->rank), 1);
    const Value *size = padding_line(padder, stretch->factor * stretch->offset, stretch->factor);
    indices = count_from_end(padder, indices, size);
    const Value *runs =
        BUILD(builder, "Div", indices, padding_line(padder, each * stretch->offset, each));
    const Value *gap = padding_line(padder, each * (padder->extent - stretch->offset), -each);
    return BUILD(builder, "Add", indices, BUILD(builder, "Mul", runs, gap));
}

static bool pad_gather(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    const Padded *data = &padder->values[node->inputs[DATA]->id];
    const Shape *shape = &fresh->inputs[DATA]->shape;
    const Value *indices = tame_indices(padder, node, fresh, 0);
    if (axis_from_front(node_int(node, "axis"), shape->rank) == data->stretch.axis)
        indices = skip_padding(padder, data, shape, indices);
    fresh->inputs[INDICES] = indices;
    return padding_copy(padder, node, fresh, results);
}

/* For GatherND and ScatterND. Padding scatters to the very last entry, which is never in use. */
static bool pad_tuples(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    Builder *builder = padder->builder;
    const Stretch *data = &padder->values[node->inputs[DATA]->id].stretch;
    const Shape *shape = &fresh->inputs[INDICES]->shape;
    int64_t width = shape->dims[shape->rank - 1];
    bool scatters = match_op(node, "ScatterND"),
         counts = data->axis != NO_AXIS && data->axis < width;
    int growing = padding_axis(padder, node->inputs[INDICES]);
    if (growing == shape->rank - 1 ||
        (scatters ? growing != NO_AXIS && !counts : node_int(node, "batch_dims") != 0))
        return false;
    const Value *indices = build_cast(builder, fresh->inputs[INDICES], DTYPE_INT64);
    if (counts) {
        int64_t chosen[SHAPE_MAX_RANK] = {0};
        chosen[data->axis] = 1;
        const Value *size = padding_line(padder, data->offset, 1);
        size = BUILD(builder, "Mul", size, build_integers(builder, (int)width, chosen));
        indices = count_from_end(padder, indices, size);
    }
    fresh->inputs[INDICES] = indices;
    fresh->inputs[INDICES] = tame_indices(padder, node, fresh, scatters ? -1 : 0);
    return padding_copy(padder, node, fresh, results);
}

PadRule padding_index_rule(const Node *node) {
    if (match_op(node, "Slice"))
        return pad_slice;
    if (match_op(node, "Gather"))
        return pad_gather;
    return match_op(node, "GatherND") || match_op(node, "ScatterND") ? pad_tuples : NULL;
}
