/* Pieces that gradient rules are made of. Arithmetic on 16-bit floats is carried in FP32. */
#pragma once

#include "kernels/core/builder.h"

const Value *gradient_widen(Builder *builder, const Value *value);

/* Makes `gradient` that of `input`: sums over the axes that were broadcast, then rounds once. */
const Value *gradient_fit(Builder *builder, const Value *gradient, const Value *input);

/* `gradient` where `condition` is true and zero elsewhere, even if it is infinite there. */
const Value *gradient_mask(Builder *builder, const Value *condition, const Value *gradient);
