/* The bit patterns of floats narrower than FP32. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/dtype.h"

/* `dtype` is FP16, BF16, FP8E4M3 or FP8E5M2. */
double minifloat_decode(DType dtype, uint16_t bits);

/* Rounds to nearest even. Past the largest finite value it gives that value if `saturate`, else
 * infinity, or NaN for FP8E4M3, which has no infinity. */
uint16_t minifloat_encode(DType dtype, double value, bool saturate);
