/* GridSample, a host op, and AffineGrid, which makes its grids. A grid's last axis holds x first,
 * and -1 and 1 are the image's ends. */
#include <inttypes.h>
#include <math.h>

#include "kernels/ops/index/positions.h"
#include "kernels/ops/resample/filters.h"
#include "kernels/ops/resample/sampling.h"

enum { X, GRID };

typedef struct Sampler {
    bool aligned, nearest, cubic, clamps, reflects;
} Sampler;

static Status infer_sample(const Node *node, ValueType *outputs, Error *error) {
    const Shape *x = &node->inputs[X]->shape, *grid = &node->inputs[GRID]->shape;
    if (x->rank < 3 || x->rank > 2 + SAMPLING_MAX_AXES)
        return INVALID(error, "inputs.X", "X is %s; it must be [N, C] and then 1 to %d axes",
                       shape_text(x).text, SAMPLING_MAX_AXES);
    if (grid->rank != x->rank || grid->dims[0] != x->dims[0] ||
        grid->dims[grid->rank - 1] != x->rank - 2)
        return INVALID(
            error, "inputs.grid", "grid is %s; for X %s it must be [%" PRId64 ", %d sizes, %d]",
            shape_text(grid).text, shape_text(x).text, x->dims[0], x->rank - 2, x->rank - 2);
    outputs[0].shape = *grid;
    outputs[0].shape.rank--;
    shape_insert(&outputs[0].shape, 1, x->dims[1]);
    return STATUS_OK;
}

/* Brings a position outside the axis back in, unless the padding is zeros. */
static double bring_inside(const Sampler *sampler, double position, int64_t size) {
    double last = (double)(size - 1), margin = sampler->aligned ? 0 : 0.5, span = last + 2 * margin;
    if (sampler->reflects && span > 0)
        position = fabs(remainder(position + margin, 2 * span)) - margin;
    return sampler->reflects || sampler->clamps ? fmin(fmax(position, 0), last) : position;
}

static void add_axis(const Sampler *sampler, Stencil *stencil, double coordinate, int64_t size) {
    double position = sampler->aligned ? (coordinate + 1) / 2 * (double)(size - 1)
                                       : ((coordinate + 1) * (double)size - 1) / 2;
    if (sampler->cubic) {
        double pixels[4], weights[4];
        for (int i = 0; i < 4; i++) {
            double pixel = floor(position) + i - 1;
            pixels[i] = bring_inside(sampler, pixel, size);
            weights[i] = filter_cubic(pixel - position, -0.75);
        }
        stencil_extend(stencil, size, 4, pixels, weights);
    } else if (sampler->nearest) {
        double pixel = rint(bring_inside(sampler, position, size));
        stencil_extend(stencil, size, 1, &pixel, &(const double){1});
    } else {
        stencil_extend_linear(stencil, size, bring_inside(sampler, position, size));
    }
}

static Status evaluate_sample(const Node *node, const Tensor *inputs, Tensor *outputs,
                              Error *error) {
    const Tensor *x = &inputs[X], *grid = &inputs[GRID];
    Sampler sampler = {node_int(node, "align_corners"), node_chose(node, "mode", "nearest"),
                       node_chose(node, "mode", "cubic"),
                       node_chose(node, "padding_mode", "border"),
                       node_chose(node, "padding_mode", "reflection")};
    TRY(tensor_create(x->dtype, &node->outputs[0]->shape, &outputs[0], error));
    int axes = x->shape.rank - 2;
    int64_t channels = x->shape.dims[1], pixels = shape_span(&x->shape, 2, x->shape.rank);
    int64_t points = shape_span(&grid->shape, 1, 1 + axes);
    for (int64_t point = 0; point < x->shape.dims[0] * points; point++) {
        Stencil stencil;
        stencil_begin(&stencil);
        for (int i = 0; i < axes; i++)
            add_axis(&sampler, &stencil,
                     dtype_load(grid->dtype, grid->data, (point + 1) * axes - 1 - i),
                     x->shape.dims[2 + i]);
        for (int64_t c = 0; c < channels; c++) {
            int64_t plane = point / points * channels + c;
            dtype_store(x->dtype, outputs[0].data, plane * points + point % points,
                        stencil_apply(&stencil, x, plane * pixels));
        }
    }
    return STATUS_OK;
}

static const Op grid_sample_op = {
    .name = "GridSample",
    .summary = "Samples an image at the points of a grid.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2], [3, 4]]]], \"grid\": [[[[0, 0], [0.5, -0.5]]]]}}",
    .inputs = PORTS({"X", NULL, TYPES_FLOAT, 1}, {"grid", NULL, TYPES_FLOAT}),
    .outputs = PORTS({"Y", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES(
        {"align_corners", NULL, ATTRIBUTE_FLAG},
        {"mode", NULL, ATTRIBUTE_CHOICE, .choices = CHOICES("linear", "nearest", "cubic")},
        {"padding_mode", NULL, ATTRIBUTE_CHOICE,
         .choices = CHOICES("zeros", "border", "reflection")}),
    .infer = infer_sample,
    .evaluate = evaluate_sample,
};
OP_REGISTER(grid_sample_op);

static Status infer_affine(const Node *node, ValueType *outputs, Error *error) {
    const Shape *theta = &node->inputs[0]->shape;
    Shape size = {0};
    TRY(node_host_integers(node, 1, size.dims, &size.rank, error));
    int axes = size.rank - 2;
    if (axes != 2 && axes != 3)
        return INVALID(error, "inputs.size",
                       "size is %s; it must be [N, C, H, W] or [N, C, D, H, W]",
                       shape_text(&size).text);
    Shape wanted = SHAPE(size.dims[0], axes, axes + 1);
    if (!shape_equal(theta, &wanted))
        return INVALID(error, "inputs.theta", "theta is %s, but for this size must be %s",
                       shape_text(theta).text, shape_text(&wanted).text);
    shape_remove(&size, 1);
    shape_insert(&size, size.rank, axes);
    outputs[0].shape = size;
    return STATUS_OK;
}

/* The pixels' coordinates along one axis of the grid. */
static const Value *build_coordinates(Builder *builder, const Node *node, int axis, DType dtype) {
    const Shape *shape = &node->outputs[0]->shape;
    double size = (double)shape->dims[axis];
    bool aligned = node_int(node, "align_corners");
    double step = 2 / (aligned ? fmax(size - 1, 1) : size), first = aligned ? -1 : step / 2 - 1;
    const Value *x = build_cast(builder, build_positions_along(builder, shape, axis, 1), dtype);
    x = BUILD(builder, "Mul", x, build_scalar(builder, dtype, step));
    return BUILD(builder, "Add", x, build_scalar(builder, dtype, first));
}

/* One column of each matrix, to broadcast over the grid. */
static const Value *build_column(Builder *builder, const Value *theta, int column, Shape grid) {
    for (int axis = 1; axis < grid.rank - 1; axis++)
        grid.dims[axis] = 1;
    return build_reshape(builder, build_slice(builder, theta, 2, column, column + 1, 1), grid);
}

static bool expand_affine(Builder *builder, const Node *node, const Value **results) {
    if (expand_if_empty(builder, node, results))
        return true;
    const Value *output = node->outputs[0];
    DType wide = dtype_widened(output->dtype);
    const Value *theta = build_cast(builder, node->inputs[0], wide);
    int axes = output->shape.rank - 2;
    const Value *grid = build_column(builder, theta, axes, output->shape);
    for (int i = 0; i < axes; i++) {
        const Value *column = build_column(builder, theta, i, output->shape);
        const Value *coordinates = build_coordinates(builder, node, axes - i, wide);
        grid = BUILD(builder, "Add", grid, BUILD(builder, "Mul", column, coordinates));
    }
    results[0] = build_cast(builder, grid, output->dtype);
    return true;
}

static const Op affine_grid_op = {
    .name = "AffineGrid",
    .summary = "The grid with which GridSample applies each affine matrix in `theta`.",
    .example = "{\"inputs\": {\"theta\": [[[1, 0, 0.5], [0, 2, 0]]], \"size\": [1, 3, 2, 4]}}",
    .inputs =
        PORTS({"theta", NULL, TYPES_FLOAT, 1}, {"size", NULL, TYPE(INT64), .flags = PORT_HOST}),
    .outputs = PORTS({"grid", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES({"align_corners", NULL, ATTRIBUTE_FLAG}),
    .infer = infer_affine,
    .expand = expand_affine,
};
OP_REGISTER(affine_grid_op);
