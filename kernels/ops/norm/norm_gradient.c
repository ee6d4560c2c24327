/* The norms backward. With z the standardised x, and g the output's gradient times the scale:
 *
 *     dx = (g - mean(g) - z * mean(g * z)) / deviation
 *
 * Only centred values enter it, so it is as accurate far from zero as near. The sums and dx run as
 * different kernels, and each works z out from x, which is cheaper than storing it. */
#include "kernels/ops/fused/afresh.h"
#include "kernels/ops/norm/norm.h"

typedef struct Work {
    Builder *builder;
    const Norm *norm;
    const Backward *backward;
    const Value *inverse;
} Work;

/* dy and z as one kernel has them. */
typedef struct Operands {
    const Value *dy;
    const Value *z;
} Operands;

/* dy and dy * z, or sums of them. */
typedef struct Sums {
    const Value *plain;
    const Value *weighted;
} Sums;

enum { FOR_SUMS, FOR_X };

static Operands operands_for(const Work *work, int use) {
    Builder *builder = work->builder;
    const Norm *norm = work->norm;
    const Value *centred =
        moments_centre(builder, &norm->moments, build_afresh(builder, norm->x, use));
    const Value *z = BUILD(builder, "Mul", centred, work->inverse);
    const Value *dy = build_reshape(builder, work->backward->output_grads[0], norm->x->shape);
    return (Operands){build_cast(builder, build_afresh(builder, dy, use), z->dtype), z};
}

static Sums sum_over(Builder *builder, Operands operands, const Axes *axes) {
    const Value *product = BUILD(builder, "Mul", operands.dy, operands.z);
    const Value *plain = axes_reduce(builder, operands.dy, "sum", axes);
    return (Sums){plain, axes_reduce(builder, product, "sum", axes)};
}

static const Value *scaled(const Work *work, const Value *value) {
    const Value *scale = work->norm->scale;
    if (!scale)
        return value;
    scale = build_cast(work->builder, build_afresh(work->builder, scale, FOR_X), value->dtype);
    return BUILD(work->builder, "Mul", value, scale);
}

void norm_set_gradient(Builder *builder, const Node *node, const Backward *backward, int input,
                       const Value *gradient) {
    if (!gradient || !backward->wanted[input])
        return;
    gradient = build_cast(builder, gradient, node->inputs[input]->dtype);
    backward->input_grads[input] = build_reshape(builder, gradient, node->inputs[input]->shape);
}

static void set_parameter_gradient(const Work *work, int input, const Value *parameter,
                                   const Value *sum) {
    if (parameter && work->backward->wanted[input])
        norm_set_gradient(work->builder, work->norm->node, work->backward, input,
                          build_sum_to(work->builder, sum, parameter->shape));
}

/* Returns the sums over the shared axes, which dx can start from. */
static Sums set_parameter_gradients(const Work *work) {
    const Norm *norm = work->norm;
    Sums sums = sum_over(work->builder, operands_for(work, FOR_SUMS), &norm->shared);
    set_parameter_gradient(work, NORM_BIAS, norm->bias, sums.plain);
    set_parameter_gradient(work, NORM_SCALE, norm->scale, sums.weighted);
    return sums;
}

static const Value *per_element(const Work *work, const Value *total) {
    double count = (double)axes_span(&work->norm->axes, &work->norm->x->shape);
    return norm_times(work->builder, total, 1 / count);
}

static const Value *through_result(const Work *work, Sums sums) {
    Builder *builder = work->builder;
    const Norm *norm = work->norm;
    Operands operands = operands_for(work, FOR_X);
    operands.dy = scaled(work, operands.dy);
    Axes rest = axes_without(&norm->axes, &norm->shared);
    if (norm->shared.count == 0) {
        sums = sum_over(builder, operands, &rest);
    } else {
        sums.plain = axes_reduce(builder, scaled(work, sums.plain), "sum", &rest);
        sums.weighted = axes_reduce(builder, scaled(work, sums.weighted), "sum", &rest);
    }
    const Value *dx = operands.dy;
    if (norm->moments.mean)
        dx = BUILD(builder, "Sub", dx, per_element(work, sums.plain));
    const Value *along_z = BUILD(builder, "Mul", operands.z, per_element(work, sums.weighted));
    return BUILD(builder, "Mul", BUILD(builder, "Sub", dx, along_z), work->inverse);
}

static const Value *add_through_moments(const Work *work, const Value *dx, MomentGrads extra) {
    Builder *builder = work->builder;
    if (extra.mean)
        dx = BUILD(builder, "Add", dx, per_element(work, extra.mean));
    if (!extra.variance)
        return dx;
    const Value *slope = per_element(work, norm_times(builder, extra.variance, 2));
    return BUILD(builder, "Add", dx, BUILD(builder, "Mul", work->norm->moments.centred, slope));
}

void norm_gradient(Builder *builder, const Norm *norm, MomentGrads extra,
                   const Backward *backward) {
    Work work = {builder, norm, backward, norm_inverse_deviation(builder, norm)};
    const Value *dx = backward->output_grads[0]
                          ? through_result(&work, set_parameter_gradients(&work))
                          : build_zeros_like(builder, norm->moments.centred);
    norm_set_gradient(builder, norm->node, backward, NORM_X, add_through_moments(&work, dx, extra));
}

MomentGrads norm_gradient_given(Builder *builder, const Norm *norm, const Backward *backward) {
    Work work = {builder, norm, backward, norm_inverse_deviation(builder, norm)};
    Sums sums = set_parameter_gradients(&work);
    const Value *factor = scaled(&work, work.inverse);
    const Value *dx = BUILD(builder, "Mul", operands_for(&work, FOR_X).dy, factor);
    norm_set_gradient(builder, norm->node, backward, NORM_X, dx);

    const Value *mean = BUILD(builder, "Neg", BUILD(builder, "Mul", sums.plain, factor));
    const Value *slope = norm_times(builder, BUILD(builder, "Mul", factor, work.inverse), -0.5);
    return (MomentGrads){mean, BUILD(builder, "Mul", sums.weighted, slope)};
}
