/* What the `precision` parameter means for an OP_PRODUCT. */
#include "kernels/ops/precision.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/core/device.h"

static DType requested_operand_type(Precision requested, DType dtype) {
    if (!dtype_in(dtype, TYPES_FLOAT))
        return dtype;
    if (requested == PRECISION_FP16)
        return DTYPE_FP16;
    return requested == PRECISION_BF16 ? DTYPE_BF16 : dtype;
}

DType precision_operand_type(Builder *builder, DType dtype) {
    const PlanOptions *options = builder->options;
    DType operand = requested_operand_type(options->precision, dtype);
    Precision compute = precision_compute(options, operand);
    if (options->strict && options->precision != PRECISION_NATIVE && compute != options->precision)
        builder_fail(builder, STATUS_UNSUPPORTED, "parameters.precision",
                     "precision %s is not available for %s tensors, and strict forbids falling "
                     "back to %s; ask for another precision, or leave strict out",
                     precision_name(options->precision), dtype_name(dtype),
                     precision_name(compute));
    return operand;
}

DType precision_quantized_type(const Builder *builder, DType dtype) {
    Precision requested = builder->options->precision;
    if (!dtype_in(dtype, TYPES_FLOAT))
        return DTYPE_NONE;
    if (requested == PRECISION_FP8 && !(builder->device && builder->device->lacks_fp8))
        return DTYPE_FP8E4M3;
    return requested == PRECISION_INT8 ? DTYPE_INT8 : DTYPE_NONE;
}

static const Value *absolute_maximum(Builder *builder, const Value *x, const Shape *scales) {
    int64_t axes[SHAPE_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (x->shape.dims[axis] != (scales ? scales->dims[axis] : 1))
            axes[count++] = axis;
    const Value *top = BUILD(builder, "Abs", x);
    if (count > 0)
        top = BUILD_WITH(builder, "Reduce", INPUTS(top), SET_CHOICE("kind", "max"),
                         SET_INTS("axes", count, axes));
    return scales ? top : build_reshape(builder, top, (Shape){0});
}

enum { FP8E4M3_MAX = 448 };

static double largest_of(DType type) {
    return type == DTYPE_INT8 ? INT8_MAX : FP8E4M3_MAX;
}

static double least_scale(DType wide) {
    return wide == DTYPE_FP64 ? DBL_MIN : FLT_MIN;
}

static Quantized round_to(Builder *builder, const Value *scaled, DType type, const Value *scale) {
    if (type == DTYPE_INT8)
        scaled = BUILD(builder, "Round", scaled);
    return (Quantized){build_cast(builder, scaled, type), scale};
}

/* No quotient needs clipping: INT8's round to at most 127, and a cast to FP8 saturates. */
Quantized precision_quantize(Builder *builder, const Value *x, DType type, const Shape *scales) {
    DType wide = dtype_widened(x->dtype);
    const Value *top = build_cast(builder, absolute_maximum(builder, x, scales), wide);
    const Value *limit = build_scalar(builder, wide, largest_of(type));
    const Value *least = build_scalar(builder, wide, least_scale(wide));
    const Value *scale = BUILD(builder, "Max", BUILD(builder, "Div", top, limit), least);
    const Value *scaled = BUILD(builder, "Div", build_cast(builder, x, wide), scale);
    return round_to(builder, scaled, type, scale);
}

Quantized precision_quantize_first(Builder *builder, const Value *x, DType type) {
    double range = builder->source ? node_range(builder->source) : 0;
    if (range == 0)
        return precision_quantize(builder, x, type, NULL);
    DType wide = dtype_widened(x->dtype);
    double limit = largest_of(type);
    const Value *scale = build_scalar(builder, wide, fmax(range / limit, least_scale(wide)));
    const Value *scaled = BUILD(builder, "Div", build_cast(builder, x, wide), scale);
    scaled = BUILD(builder, "Min", scaled, build_scalar(builder, wide, limit));
    scaled = BUILD(builder, "Max", scaled, build_scalar(builder, wide, -limit));
    return round_to(builder, scaled, type, scale);
}

const Value *precision_dequantize(Builder *builder, const Value *sums, const Value *first_scale,
                                  const Value *second_scale) {
    const Value *wide = build_cast(builder, sums, first_scale->dtype);
    return BUILD(builder, "Mul", BUILD(builder, "Mul", wide, first_scale), second_scale);
}

Precision precision_compute(const PlanOptions *options, DType dtype) {
    if (dtype == DTYPE_FP32 && options->precision == PRECISION_TF32)
        return PRECISION_TF32;
    return precision_of(dtype);
}

DType precision_sum_type(DType dtype) {
    return dtype == DTYPE_INT8 ? DTYPE_INT32 : dtype_widened(dtype);
}

Precision precision_accumulate(DType dtype) {
    return precision_of(precision_sum_type(dtype));
}

Status precision_check_strict(const PlanOptions *options, DType dtype, Precision actual,
                              Error *error) {
    Precision wanted = precision_compute(options, dtype);
    if (options->strict && actual != wanted)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "parameters.precision",
                       "it would run in %s, and strict forbids falling back from %s",
                       precision_name(actual), precision_name(wanted));
    return STATUS_OK;
}

static float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* TF32 and FP16 have this many fraction bits fewer than FP32. */
enum { DROPPED_BITS = 13 };

float precision_round_tf32(float value) {
    if (!isfinite(value))
        return value;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return float_from_bits((bits + (1U << (DROPPED_BITS - 1))) & (~0U << DROPPED_BITS));
}

/* In FP32's fields, FP16's bits read 2^112 too small, subnormal numbers included. */
static float widen_fp16(uint32_t bits) {
    const uint32_t sign = 0x8000, exponent = 0x7C00, wide_exponent = 0x7F800000;
    uint32_t moved = (bits & sign) << 16 | (bits & ~sign) << DROPPED_BITS;
    if ((bits & exponent) == exponent)
        return float_from_bits(moved | wide_exponent);
    return float_from_bits(moved) * 0x1p112F;
}

/* Every request widens its weights anew, and going through double would cost more than using them.
 */
void precision_widen(float *target, DType dtype, const void *source, int64_t count,
                     Precision compute) {
    const uint16_t *halves = source;
    const float *floats = source;
    for (int64_t i = 0; i < count; i++) {
        if (dtype == DTYPE_BF16)
            target[i] = float_from_bits((uint32_t)halves[i] << 16);
        else if (dtype == DTYPE_FP16)
            target[i] = widen_fp16(halves[i]);
        else if (dtype != DTYPE_FP32)
            target[i] = (float)dtype_load(dtype, source, i);
        else
            target[i] = compute == PRECISION_TF32 ? precision_round_tf32(floats[i]) : floats[i];
    }
}
