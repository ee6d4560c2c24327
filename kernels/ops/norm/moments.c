/* Means and variances for the norms.
 *
 * The variance comes from centred values, since E[x^2] - E[x]^2 cancels. That is not enough: the
 * mean itself is rounded, and far from zero its error can be as large as the spread. The mean of
 * the centred values measures that error, so it is taken out too. */
#include "kernels/ops/norm/moments.h"

#include "kernels/ops/norm/statistics.h"

enum {
    /* FP32 has at least 13 bits more than a 16-bit float, so it sums this many close ones
     * exactly. */
    EXACTLY_SUMMED = 1 << 13,
    HELD_IN_REGISTERS = 1 << 14,
    /* Below these, a tensor or a group stays in a cache between passes. */
    CACHED_TENSOR = 1 << 18,
    CACHED_GROUP = 256,
};

static const Value *mean_square(Builder *builder, const Value *x, const Axes *axes) {
    return axes_mean(builder, BUILD(builder, "Mul", x, x), axes);
}

Moments moments_build(Builder *builder, const Value *x, DType dtype, const Axes *axes) {
    const Value *wide = build_cast(builder, x, dtype);
    Moments moments = {.mean = axes_mean(builder, wide, axes)};
    moments.centred = BUILD(builder, "Sub", wide, moments.mean);

    bool has_spare_bits = dtype != x->dtype && axes_span(axes, &x->shape) <= EXACTLY_SUMMED;
    if (!has_spare_bits) {
        moments.drift = axes_mean(builder, moments.centred, axes);
        moments.centred = BUILD(builder, "Sub", moments.centred, moments.drift);
    }
    moments.variance = mean_square(builder, moments.centred, axes);
    return moments;
}

/* Merges axes into the four of Statistics, which are kept and reduced in turn. */
static bool fold_axes(const Shape *shape, const Axes *axes, Shape *folded) {
    *folded = SHAPE(1, 1, 1, 1);
    int run = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1)
            continue;
        run += axes_contain(axes, axis) != run % 2;
        if (run == folded->rank)
            return false;
        folded->dims[run] *= shape->dims[axis];
    }
    int64_t *dims = folded->dims;
    if (dims[STATISTICS_GROUPS] == 1)
        *folded = SHAPE(dims[STATISTICS_IMAGES], 1, 1, dims[STATISTICS_ROWS]);
    return true;
}

static bool is_worth_a_step(const Builder *builder, const Shape *folded, DType dtype) {
    int64_t rows = folded->dims[STATISTICS_ROWS];
    int64_t group = rows * folded->dims[STATISTICS_DEPTH];
    if (shape_count(folded) < CACHED_TENSOR ||
        group <= (rows == 1 ? HELD_IN_REGISTERS : CACHED_GROUP))
        return false;
    return statistics_plan(folded, dtype).workspace_bytes <= builder->options->workspace_limit;
}

Moments moments_build_in_one_pass(Builder *builder, const Value *x, DType dtype, const Axes *axes) {
    Shape folded;
    if (dtype != dtype_widened(x->dtype) || !fold_axes(&x->shape, axes, &folded) ||
        !is_worth_a_step(builder, &folded, x->dtype))
        return moments_build(builder, x, dtype, axes);

    const Value *results[STATISTICS_OUTPUTS];
    build_many(builder, "Statistics", INPUTS(build_reshape(builder, x, folded)), NULL,
               STATISTICS_OUTPUTS, results);
    for (int i = 0; i < STATISTICS_OUTPUTS; i++)
        results[i] = build_reshape(builder, results[i], axes_reduced_shape(axes, x->shape, true));
    Moments moments = {NULL, results[0], results[1], results[2]};
    moments.centred = moments_centre(builder, &moments, x);
    return moments;
}

Moments moments_about_zero(Builder *builder, const Value *x, DType dtype, const Axes *axes) {
    const Value *wide = build_cast(builder, x, dtype);
    return (Moments){.centred = wide, .variance = mean_square(builder, wide, axes)};
}

const Value *moments_centre(Builder *builder, const Moments *moments, const Value *x) {
    x = build_cast(builder, x, moments->variance->dtype);
    if (moments->mean)
        x = BUILD(builder, "Sub", x, moments->mean);
    return moments->drift ? BUILD(builder, "Sub", x, moments->drift) : x;
}

const Value *moments_mean(Builder *builder, const Moments *moments) {
    return moments->drift ? BUILD(builder, "Add", moments->mean, moments->drift) : moments->mean;
}
