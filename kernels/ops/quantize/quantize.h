/* What the ops on quantised tensors share. */
#pragma once

#include "kernels/ops/single.h"

#define TYPES_QUANTIZED_BYTE (TYPE(INT8) | TYPE(UINT8))
#define TYPES_SCALE (TYPE(FP32) | TYPE(FP16) | TYPE(BF16))

/* Rounds `steps`, which are in units of the scale, adds the zero point unless it is NULL, and
 * saturates to the integer type `dtype`. */
const Value *quantize_round(Builder *builder, const Value *steps, const Value *zero_point,
                            DType dtype);
