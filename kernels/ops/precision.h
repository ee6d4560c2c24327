/* What the `precision` parameter means for an OP_PRODUCT.
 *
 * fp16 and bf16 cast floating operands to that type, and outputs keep their own. tf32 applies to
 * FP32 tensors only. Anything else falls back to the tensors' own type, which `strict` refuses. */
#pragma once

#include "kernels/core/builder.h"

/* For `expand`: the type to cast the operands of a product of `dtype` tensors to, which is `dtype`
 * when they stay as they are. Fails the builder on a fallback under `strict`. */
DType precision_operand_type(Builder *builder, DType dtype);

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

/* Gives the CPU `count` operands of type FP16, BF16 or FP32 as floats, rounded to TF32 if that is
 * `compute`. */
void precision_widen(float *target, DType dtype, const void *source, int64_t count,
                     Precision compute);
