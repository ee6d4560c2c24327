/* The numbers of a tensor as JSON, read and printed on several cores when they are many. */
#pragma once

#include "api/json/outline.h"
#include "kernels/core/host.h"
#include "kernels/core/tensor.h"
#include "kernels/core/text.h"
#include "kernels/core/util.h"

enum { NUMBERS_MOST_THREADS = 16 };

/* For work of so many parts, each worth a thread's start. */
static inline int numbers_threads(int64_t parts) {
    return parts > 1 ? (int)min_i64(parts, min_i64(host_core_count(), NUMBERS_MOST_THREADS)) : 1;
}

/* Fills `array`, of a type in TYPES_REAL, from lists that nest exactly as their outline implies.
 * For any other text, and for no element, it gives false and no reason. */
bool numbers_read(Span data, const Outline *outline, const Nesting *nesting, DType dtype,
                  void *array);

/* With commas between them, and no brackets. */
void numbers_write(Text *text, int64_t count, DType dtype, const void *array);
