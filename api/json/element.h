/* One number or truth value of a tensor, from JSON text and to it. */
#pragma once

#include "api/json/syntax.h"
#include "kernels/core/dtype.h"

typedef enum ElementResult {
    ELEMENT_OK,
    ELEMENT_WRONG_KIND, /* not a JSON value of a kind that the type takes */
    ELEMENT_FRACTION,
    ELEMENT_OUT_OF_RANGE,
} ElementResult;

/* The type of a complex type's two parts; any other type is its own. */
DType element_part_type(DType dtype);

/* Reads the token at *at as array[index], of a type in TYPES_REAL. On success moves *at past it.
 * The array is aligned. */
ElementResult element_read(const char **at, const char *end, DType dtype, void *array,
                           int64_t index);

/* The longest text of an element of this type. */
size_t element_most_chars(DType dtype);

/* Prints array[index], with no NUL, and returns the end. It needs CHARS_MAX bytes of room. The
 * array need not be aligned. */
char *element_print(char *at, DType dtype, const void *array, int64_t index);
