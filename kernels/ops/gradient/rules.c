#include "kernels/ops/gradient/rules.h"

const Value *gradient_widen(Builder *builder, const Value *value) {
    return build_cast(builder, value, dtype_widened(value->dtype));
}

const Value *gradient_fit(Builder *builder, const Value *gradient, const Value *input) {
    if (shape_count(&gradient->shape) != shape_count(&input->shape))
        gradient = gradient_widen(builder, gradient);
    return build_cast(builder, build_sum_to(builder, gradient, input->shape), input->dtype);
}

const Value *gradient_mask(Builder *builder, const Value *condition, const Value *gradient) {
    return BUILD(builder, "Where", condition, gradient, build_scalar(builder, gradient->dtype, 0));
}
