/* One quick pass over a tensor's lists, which finds their end and counts their commas. However
 * lists nest, one comma stands between two elements. So the counts give the shape, and the index of
 * the element at each place where the text can be shared out among threads. */
#pragma once

#include "api/json/syntax.h"
#include "kernels/core/shape.h"

/* Complex data may nest one deeper than its shape. */
enum { NESTING_MAX = SHAPE_MAX_RANK + 1 };
enum { OUTLINE_MOST_MARKS = 127, OUTLINE_LEAST_STEP = 256 << 10 };

typedef struct Nesting {
    int depth;
    int64_t lengths[NESTING_MAX];
} Nesting;

typedef struct OutlineMark {
    const char *at;
    int64_t commas; /* before it */
} OutlineMark;

typedef struct Outline {
    int64_t depth;               /* at the first ']' */
    int64_t counts[NESTING_MAX]; /* of the elements in the first list at each depth */
    int mark_count;              /* 0 for a short text */
    OutlineMark marks[OUTLINE_MOST_MARKS];
} Outline;

/* Moves *at from a '[' to just past its ']'. Or gives false, with *at on what stands in the way:
 * a brace, a colon, a NUL, a string that does not close, or `end`. */
bool outline_trace(const char **at, const char *end, Outline *outline);

/* How the lists nest, provided that they are well formed, and neither ragged nor empty. That is
 * for the reader to check; false means that they cannot be. */
bool outline_nesting(const Outline *outline, Nesting *nesting);
