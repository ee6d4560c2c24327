/* What the `precision` parameter means for an OP_PRODUCT.
 *
 * fp16 and bf16 cast floating operands to that type, and outputs keep their own. tf32 applies to
 * FP32 tensors only. fp8 and int8 quantise the operands, in the ops that ask
 * precision_quantized_type first:
 *
 *     Quantized x = precision_quantize_first(builder, node->inputs[0], type);
 *     Quantized w = precision_quantize(builder, node->inputs[1], type, &one_for_each_filter);
 *     sums = ...x.value, w.value..., of the type precision_sum_type(type)
 *     y = precision_dequantize(builder, sums, x.scale, w.scale reshaped to broadcast);
 *
 * Their gradients pass straight through: a rule multiplies the tensors as they came, in
 * precision_operand_type. Anything else falls back to the tensors' own type, which `strict`
 * refuses. */
#pragma once

#include "kernels/core/builder.h"

/* INT32 could not hold a sum of more products of 127 and 127. */
enum { INT8_MOST_TERMS = INT32_MAX / (INT8_MAX * INT8_MAX) };

/* For `expand`: the type to cast the operands of a product of `dtype` tensors to, which is `dtype`
 * when they stay as they are. Fails the builder on a fallback under `strict`. */
DType precision_operand_type(Builder *builder, DType dtype);

/* For `expand`: FP8E4M3 or INT8 when the request asks for that, `dtype` is a floating type and the
 * device can multiply so. Else DTYPE_NONE, and precision_operand_type decides. */
DType precision_quantized_type(const Builder *builder, DType dtype);

/* A tensor that is about `value` times `scale`. The scale is FP32, or FP64 for an FP64 tensor. It
 * is never 0, and is not finite where a number that it covers is not, which makes results NaN. */
typedef struct Quantized {
    const Value *value;
    const Value *scale;
} Quantized;

/* Maps the absolute maximum to the largest number of `type`, in nodes that fuse and batch. The
 * scale has the shape `scales`: that of `x` with 1 for each axis that shares a scale. NULL gives
 * one scale, of rank 0. */
Quantized precision_quantize(Builder *builder, const Value *x, DType type, const Shape *scales);

/* For the first operand of the node being expanded: one scale, which is fixed if the node has a
 * calibrated range. Numbers beyond that saturate. */
Quantized precision_quantize_first(Builder *builder, const Value *x, DType type);

/* `sums` times both scales, which broadcast to it, in the scales' type. */
const Value *precision_dequantize(Builder *builder, const Value *sums, const Value *first_scale,
                                  const Value *second_scale);

/* The type that holds sums of products of `dtype`: INT32 for INT8, FP32 for narrow floats. */
DType precision_sum_type(DType dtype);

/* For `prepare`: what to multiply operands of `dtype` in. That is PRECISION_TF32 when they are FP32
 * and the request asks for it, and else their own precision. */
Precision precision_compute(const PlanOptions *options, DType dtype);

/* What sums of products of `dtype` are carried in. */
Precision precision_accumulate(DType dtype);

/* For `prepare`: STATUS_UNSUPPORTED when the request is `strict` and a kernel that multiplies in
 * `actual` would be a fallback from precision_compute. */
Status precision_check_strict(const PlanOptions *options, DType dtype, Precision actual,
                              Error *error);

/* Rounds to TF32's 10 fraction bits, ties away from zero, as a GPU's conversion does. */
float precision_round_tf32(float value);

/* Gives the CPU `count` operands of type FP8, FP16, BF16 or FP32 as floats, rounded to TF32 if that
 * is `compute`. */
void precision_widen(float *target, DType dtype, const void *source, int64_t count,
                     Precision compute);
