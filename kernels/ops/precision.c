/* What the `precision` parameter means for an OP_PRODUCT. */
#include "kernels/ops/precision.h"

#include <math.h>
#include <string.h>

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

Precision precision_compute(const PlanOptions *options, DType dtype) {
    if (dtype == DTYPE_FP32 && options->precision == PRECISION_TF32)
        return PRECISION_TF32;
    return precision_of(dtype);
}

Precision precision_accumulate(DType dtype) {
    return precision_of(dtype_widened(dtype));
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
        else
            target[i] = compute == PRECISION_TF32 ? precision_round_tf32(floats[i]) : floats[i];
    }
}
