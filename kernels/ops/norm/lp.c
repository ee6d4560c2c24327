/* Ops built on the p-norm: LpNormalization, LpPool and GlobalLpPool. */
#include <inttypes.h>

#include "kernels/core/util.h"
#include "kernels/ops/reduce/axes.h"
#include "kernels/ops/single.h"
#include "kernels/ops/window/window.h"

static Status check_p(const Node *node, Error *error) {
    if (node_int(node, "p") >= 1)
        return STATUS_OK;
    return INVALID(error, "attributes.p", "p is %" PRId64 "; it must be at least 1",
                   node_int(node, "p"));
}

static const Value *widened_input(Builder *builder, const Node *node) {
    return build_cast(builder, node->inputs[0], dtype_widened(node->inputs[0]->dtype));
}

static const Value *powers(Builder *builder, const Node *node, const Value *x) {
    int64_t p = node_int(node, "p");
    if (p == 2)
        return BUILD(builder, "Mul", x, x);
    const Value *magnitude = BUILD(builder, "Abs", x);
    return p == 1 ? magnitude : single_apply(builder, "Pow", magnitude, (double)p);
}

static const Value *root(Builder *builder, const Node *node, const Value *sum) {
    int64_t p = node_int(node, "p");
    if (p == 2)
        return BUILD(builder, "NormRoot", sum);
    return p == 1 ? sum : single_apply(builder, "Pow", sum, 1 / (double)p);
}

static const Value *norm_over(Builder *builder, const Node *node, const Value *x,
                              const Axes *axes) {
    return root(builder, node, axes_reduce(builder, powers(builder, node, x), "sum", axes));
}

static Status infer_normalization(const Node *node, ValueType *outputs, Error *error) {
    Axes axes;
    TRY(check_p(node, error));
    TRY(axes_from_attribute(node, &axes, error));
    return op_infer_same(node, outputs, error);
}

static bool expand_normalization(Builder *builder, const Node *node, const Value **results) {
    Axes axes = axes_of_attribute(node);
    const Value *x = widened_input(builder, node);
    const Value *norm = norm_over(builder, node, x, &axes);
    const Value *is_zero = single_apply(builder, "Equal", norm, 0);
    norm = BUILD(builder, "Where", is_zero, build_scalar(builder, x->dtype, 1), norm);
    results[0] = build_cast(builder, BUILD(builder, "Div", x, norm), node->inputs[0]->dtype);
    return true;
}

#define ORDER \
    { "p", "norm_type", ATTRIBUTE_INT, .integer = 2 }

static const Op lp_normalization_op = {
    .name = "LpNormalization",
    .summary = "Scales each vector along an axis to a p-norm of 1; zeros stay zeros.",
    .example = "{\"inputs\": {\"input\": [[3, 4], [1, -1]]}}",
    .inputs = PORTS({"input", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"output", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT, .integer = -1}, ORDER),
    .infer = infer_normalization,
    .expand = expand_normalization,
};
OP_REGISTER(lp_normalization_op);

static Axes spatial_axes(const Node *node) {
    int first = node_int(node, "channels_last") ? 1 : 2;
    return axes_range(first, first + node->inputs[0]->shape.rank - 2);
}

static Status infer_global(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_p(node, error));
    return op_named("GlobalAveragePool")->infer(node, outputs, error);
}

static bool expand_global(Builder *builder, const Node *node, const Value **results) {
    Axes axes = spatial_axes(node);
    const Value *norm = norm_over(builder, node, widened_input(builder, node), &axes);
    results[0] = build_cast(builder, norm, node->inputs[0]->dtype);
    return true;
}

#define POOL_PORTS                                            \
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}), \
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1})

static const Op global_lp_pool_op = {
    .name = "GlobalLpPool",
    .summary = "The p-norm of each channel over all spatial axes, which stay with size 1.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2], [2, 4]], [[8, 7], [6, 5]]]]}}",
    POOL_PORTS,
    .attributes = ATTRIBUTES(ORDER, {"channels_last", .kind = ATTRIBUTE_FLAG}),
    .infer = infer_global,
    .expand = expand_global,
};
OP_REGISTER(global_lp_pool_op);

static Status infer_pool(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_p(node, error));
    return op_named("AveragePool")->infer(node, outputs, error);
}

/* An AveragePool whose pads cover even the windows that ceil_mode adds, so that every mean has the
 * same divisor. */
static const Value *sum_windows(Builder *builder, const Value *x, const Window *window) {
    int rank = window->rank;
    int64_t kernel[WINDOW_AXES], strides[WINDOW_AXES], dilations[WINDOW_AXES];
    int64_t pads[2 * WINDOW_AXES];
    double taps = 1;
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window->axes[WINDOW_AXES - rank + i];
        int64_t reach = (axis->output - 1) * axis->stride + window_extent(axis);
        kernel[i] = axis->kernel;
        strides[i] = axis->stride;
        dilations[i] = axis->dilation;
        pads[i] = axis->pad_begin;
        pads[rank + i] = max_i64(reach - axis->input - axis->pad_begin, 0);
        taps *= (double)axis->kernel;
    }
    const Value *means =
        BUILD_WITH(builder, "AveragePool", INPUTS(x), SET_INTS("kernel_shape", rank, kernel),
                   SET_INTS("strides", rank, strides), SET_INTS("dilations", rank, dilations),
                   SET_INTS("pads", 2 * rank, pads), SET_INT("count_include_pad", true),
                   SET_INT("channels_last", window->channels_last));
    return single_apply(builder, "Mul", means, taps);
}

static bool expand_pool(Builder *builder, const Node *node, const Value **results) {
    if (shape_count(&node->outputs[0]->shape) == 0) {
        results[0] = build_zeros_like(builder, node->outputs[0]);
        return true;
    }
    Window window = {0};
    Error unused;
    window_read(node, NULL, node_int(node, "ceil_mode"), &window, &unused);
    const Value *terms = powers(builder, node, widened_input(builder, node));
    const Value *norm = root(builder, node, sum_windows(builder, terms, &window));
    results[0] = build_cast(builder, norm, node->inputs[0]->dtype);
    return true;
}

static const Op lp_pool_op = {
    .name = "LpPool",
    .summary = "The p-norm of each window over 1 to 3 spatial axes.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2, 3, 4], [8, 7, 6, 5]]]]}, "
               "\"attributes\": {\"kernel_shape\": 2, \"strides\": 2}}",
    POOL_PORTS,
    .attributes = ATTRIBUTES(POOL_ATTRIBUTES, ORDER),
    .infer = infer_pool,
    .expand = expand_pool,
};
OP_REGISTER(lp_pool_op);
