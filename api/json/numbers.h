/* The numbers of a tensor as JSON, read and printed on several cores when they are many. */
#pragma once

#include "api/json/syntax.h"
#include "kernels/core/shape.h"
#include "kernels/core/tensor.h"
#include "kernels/core/text.h"

/* Complex data may nest one deeper than its shape. */
enum { NESTING_MAX = SHAPE_MAX_RANK + 1 };

typedef struct Nesting {
    int depth;
    int64_t lengths[NESTING_MAX];
} Nesting;

int64_t numbers_count_commas(const char *at, size_t length);

/* Fills `array` with `count` elements of a type in TYPES_REAL, from lists that nest exactly so.
 * For any other text, and for no list or no element, it gives false and no reason. */
bool numbers_read(Span data, const Nesting *nesting, int64_t count, DType dtype, void *array);

/* With commas between them, and no brackets. */
void numbers_write(Text *text, int64_t count, DType dtype, const void *array);
