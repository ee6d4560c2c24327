/* Resize, one axis at a time, from tables made when the plan is built: a Gather for the nearest
 * element, and a Blend for the other modes. */
#include <stdlib.h>

#include "kernels/ops/index/positions.h"
#include "kernels/ops/resample/filters.h"
#include "kernels/ops/resample/resize_axes.h"

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    ResizeAxis axes[SHAPE_MAX_RANK];
    TRY(resize_read_axes(node, axes, error));
    if (node_chose(node, "mode", "nearest") && node_int(node, "antialias"))
        return INVALID(error, "attributes.antialias", "antialias needs the mode linear or cubic");
    outputs[0].shape = node->inputs[RESIZE_X]->shape;
    for (int i = 0; i < outputs[0].shape.rank; i++)
        outputs[0].shape.dims[i] = axes[i].to;
    return STATUS_OK;
}

static int64_t clamp_to_axis(double position, const ResizeAxis *axis) {
    return (int64_t)fmin(fmax(position, 0), (double)(axis->from - 1));
}

static double round_position(const Node *node, double position) {
    if (node_chose(node, "nearest_mode", "floor"))
        return floor(position);
    if (node_chose(node, "nearest_mode", "ceil"))
        return ceil(position);
    if (node_chose(node, "nearest_mode", "round_prefer_ceil"))
        return floor(position + 0.5);
    return ceil(position - 0.5);
}

static const Value *build_nearest(Builder *builder, const Node *node, const Value *x,
                                  const ResizeAxis *axis, int index) {
    int64_t *sources = positions_allocate_table(builder, axis->to, 1);
    for (int64_t i = 0; sources && i < axis->to; i++)
        sources[i] = clamp_to_axis(round_position(node, resize_position(node, axis, i)), axis);
    const Value *table = build_constant(builder, DTYPE_INT64, &SHAPE(axis->to), sources);
    free(sources);
    return BUILD_WITH(builder, "Gather", INPUTS(x, table), SET_INT("axis", index));
}

typedef struct Filter {
    bool cubic, excludes_outside;
    double a;
    double narrowing; /* of distances, which widens the filter against aliasing */
    int64_t reach;    /* taps on each side */
} Filter;

static Filter filter_of(const Node *node, const ResizeAxis *axis) {
    Filter filter = {
        .cubic = node_chose(node, "mode", "cubic"),
        .excludes_outside = node_int(node, "exclude_outside"),
        .a = node_real(node, "cubic_coeff_a"),
        .narrowing = node_int(node, "antialias") ? fmin(axis->above / axis->below, 1) : 1,
    };
    filter.reach = (int64_t)ceil((filter.cubic ? 2 : 1) / filter.narrowing);
    return filter;
}

/* One result's row of the tables. Taps beyond the edge repeat it, unless they are excluded. */
static void fill_taps(const Filter *filter, const ResizeAxis *axis, double position,
                      int64_t *sources, double *weights) {
    double total = 0;
    for (int64_t tap = 0; tap < 2 * filter->reach; tap++) {
        double source = floor(position) + (double)(tap + 1 - filter->reach);
        double distance = (source - position) * filter->narrowing;
        sources[tap] = clamp_to_axis(source, axis);
        if (!filter->excludes_outside || (double)sources[tap] == source)
            weights[tap] =
                filter->cubic ? filter_cubic(distance, filter->a) : filter_linear(distance);
        total += weights[tap];
    }
    for (int64_t tap = 0; total != 0 && tap < 2 * filter->reach; tap++)
        weights[tap] /= total;
}

static const Value *build_blend(Builder *builder, const Node *node, const Value *x,
                                const ResizeAxis *axis, int index, DType to) {
    Filter filter = filter_of(node, axis);
    int64_t taps = 2 * filter.reach;
    int64_t *sources = positions_allocate_table(builder, axis->to, taps);
    double *weights = positions_allocate_table(builder, axis->to, taps);
    for (int64_t i = 0; sources && weights && i < axis->to; i++)
        fill_taps(&filter, axis, resize_position(node, axis, i), sources + i * taps,
                  weights + i * taps);
    DType wide = dtype_widened(x->dtype);
    for (int64_t i = 0; weights && i < axis->to * taps; i++)
        dtype_store(wide, weights, i, dtype_load(DTYPE_FP64, weights, i));
    const Value *from = build_constant(builder, DTYPE_INT64, &SHAPE(axis->to, taps), sources);
    const Value *shares = build_constant(builder, wide, &SHAPE(axis->to, taps), weights);
    free(sources);
    free(weights);

    Shape shape = x->shape;
    shape.dims[index] = axis->to;
    const Value *y =
        BUILD_WITH(builder, "Blend", INPUTS(build_around_axis(builder, x, index), from, shares),
                   SET_INT("to", to));
    return build_reshape(builder, y, shape);
}

/* Puts `extrapolation_value` where the region of interest leaves the input. */
static const Value *build_extrapolated(Builder *builder, const Node *node, const Value *y,
                                       const ResizeAxis *axis, int index) {
    bool *outside = positions_allocate_table(builder, axis->to, 1);
    for (int64_t i = 0; outside && i < axis->to; i++) {
        double position = resize_position(node, axis, i), slack = 1e-12 * (double)axis->from;
        outside[i] = position < -slack || position > (double)(axis->from - 1) + slack;
    }
    const Value *mask = build_constant(builder, DTYPE_BOOL, &SHAPE(axis->to), outside);
    free(outside);
    const Value *fill = build_scalar(builder, y->dtype, node_real(node, "extrapolation_value"));
    return BUILD(builder, "Where", build_along_axis(builder, mask, y->shape.rank, index), fill, y);
}

static bool is_cropped(const ResizeAxis *axis) {
    return axis->start != 0 || axis->end != 1;
}

/* Lists the axes that change, so that the steps between them stay small: those that shrink, and
 * then those that grow, from the last. */
static int order_axes(const ResizeAxis *axes, int rank, int order[SHAPE_MAX_RANK]) {
    int count = 0;
    for (int i = 0; i < rank; i++)
        if (axes[i].to < axes[i].from)
            order[count++] = i;
    for (int i = rank - 1; i >= 0; i--)
        if (axes[i].to >= axes[i].from && (axes[i].above != axes[i].below || is_cropped(&axes[i])))
            order[count++] = i;
    return count;
}

/* Only the last step rounds to the result's type. */
static const Value *build_blends(Builder *builder, const Node *node, const ResizeAxis *axes,
                                 const int *order, int count) {
    const Value *y = node->inputs[RESIZE_X];
    DType own = y->dtype, floating = own;
    if (!dtype_in(own, TYPES_FLOAT))
        floating = dtype_size(own) > 2 ? DTYPE_FP64 : DTYPE_FP32;
    y = build_cast(builder, y, floating);
    for (int i = 0; i < count; i++)
        y = build_blend(builder, node, y, &axes[order[i]], order[i],
                        i == count - 1 ? floating : dtype_widened(floating));
    return floating == own ? y : build_cast(builder, BUILD(builder, "Round", y), own);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *y = node->inputs[RESIZE_X];
    ResizeAxis axes[SHAPE_MAX_RANK];
    Error unused; /* `infer` has accepted the node */
    if (resize_read_axes(node, axes, &unused) != STATUS_OK)
        return false;
    if (expand_if_empty(builder, node, results))
        return true;
    int order[SHAPE_MAX_RANK], count = order_axes(axes, y->shape.rank, order);
    bool nearest = node_chose(node, "mode", "nearest");
    for (int i = 0; nearest && i < count; i++)
        y = build_nearest(builder, node, y, &axes[order[i]], order[i]);
    if (!nearest && count > 0)
        y = build_blends(builder, node, axes, order, count);
    for (int i = 0; i < count; i++)
        if (is_cropped(&axes[order[i]]))
            y = build_extrapolated(builder, node, y, &axes[order[i]], order[i]);
    results[0] = y;
    return true;
}

#define HOST_LIST (PORT_HOST | PORT_OPTIONAL)

static const Op resize_op = {
    .name = "Resize",
    .summary = "Resamples a tensor to `sizes`, or by `scales`: nearest, linear or cubic.",
    .example = "{\"inputs\": {\"X\": [[1, 2, 3], [4, 5, 6]], \"sizes\": [4, 5]}, "
               "\"attributes\": {\"mode\": \"linear\"}}",
    .inputs = PORTS({"X", NULL, TYPES_NUMBER | TYPE(BOOL), 1},
                    {"roi", NULL, TYPES_FLOAT, .flags = HOST_LIST},
                    {"scales", NULL, TYPE(FP32), .flags = HOST_LIST},
                    {"sizes", NULL, TYPE(INT64), .flags = HOST_LIST}),
    .outputs = PORTS({"Y", NULL, TYPES_NUMBER | TYPE(BOOL), 1}),
    .attributes = ATTRIBUTES(
        {"antialias", NULL, ATTRIBUTE_FLAG}, {"axes", NULL, ATTRIBUTE_INTS},
        {"coordinate_transformation_mode", NULL, ATTRIBUTE_CHOICE,
         .choices =
             CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn")},
        {"cubic_coeff_a", NULL, ATTRIBUTE_REAL, .real = -0.75},
        {"exclude_outside", NULL, ATTRIBUTE_FLAG}, {"extrapolation_value", NULL, ATTRIBUTE_REAL},
        {"keep_aspect_ratio_policy", NULL, ATTRIBUTE_CHOICE,
         .choices = CHOICES("stretch", "not_larger", "not_smaller")},
        {"mode", NULL, ATTRIBUTE_CHOICE, .choices = CHOICES("nearest", "linear", "cubic")},
        {"nearest_mode", NULL, ATTRIBUTE_CHOICE,
         .choices = CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(resize_op);
