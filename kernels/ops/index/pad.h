/* Padding, for other ops' expansions. */
#pragma once

#include "kernels/core/builder.h"

/* What is added before and after each axis; a negative number crops. */
typedef struct Margins {
    int64_t before[SHAPE_MAX_RANK], after[SHAPE_MAX_RANK];
} Margins;

const Value *build_zero_padded(Builder *builder, const Value *value, const Margins *margins);
