/* Means and variances for the norms.
 *
 * The variance comes from centred values, since E[x^2] - E[x]^2 cancels. That is not enough: the
 * mean itself is rounded, and far from zero its error can be as large as the spread. The mean of
 * the centred values measures that error, so it is taken out too. */
#include "kernels/ops/norm/moments.h"

/* FP32 has at least 13 bits more than a 16-bit float, so it sums this many close ones exactly. */
enum { EXACTLY_SUMMED = 1 << 13 };

Moments moments_build(Builder *builder, const Value *x, DType dtype, const Axes *axes) {
    const Value *wide = build_cast(builder, x, dtype);
    const Value *mean = axes_mean(builder, wide, axes);
    const Value *centred = BUILD(builder, "Sub", wide, mean);

    bool has_spare_bits = dtype != x->dtype && axes_span(axes, &x->shape) <= EXACTLY_SUMMED;
    if (!has_spare_bits) {
        const Value *drift = axes_mean(builder, centred, axes);
        centred = BUILD(builder, "Sub", centred, drift);
        mean = BUILD(builder, "Add", mean, drift);
    }
    const Value *variance = axes_mean(builder, BUILD(builder, "Mul", centred, centred), axes);
    return (Moments){centred, mean, variance};
}

Status moments_check_epsilon(const Node *node, Error *error) {
    double epsilon = node_real(node, "epsilon");
    if (epsilon >= 0)
        return STATUS_OK;
    return INVALID(error, "attributes.epsilon",
                   "epsilon is %g; it must be 0 or more, and is usually 1e-5", epsilon);
}

const Value *moments_inverse_deviation(Builder *builder, const Node *node, const Value *variance) {
    const Value *epsilon = build_scalar(builder, variance->dtype, node_real(node, "epsilon"));
    return BUILD(builder, "Rsqrt", BUILD(builder, "Add", variance, epsilon));
}
