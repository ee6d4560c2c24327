/* Datatypes: their names, sizes and sets, and conversion to and from double. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The numbers are ONNX's TensorProto codes, which stored files and Cast's `to` also use. */
typedef enum DType {
    DTYPE_NONE = 0,
    DTYPE_FP32 = 1,
    DTYPE_UINT8 = 2,
    DTYPE_INT8 = 3,
    DTYPE_UINT16 = 4,
    DTYPE_INT16 = 5,
    DTYPE_INT32 = 6,
    DTYPE_INT64 = 7,
    DTYPE_BYTES = 8,
    DTYPE_BOOL = 9,
    DTYPE_FP16 = 10,
    DTYPE_FP64 = 11,
    DTYPE_UINT32 = 12,
    DTYPE_UINT64 = 13,
    DTYPE_COMPLEX64 = 14,
    DTYPE_COMPLEX128 = 15,
    DTYPE_BF16 = 16,
    DTYPE_FP8E4M3 = 17,
    DTYPE_FP8E5M2 = 19,
    DTYPE_END = 20,
} DType;

typedef uint32_t DTypeSet;

#define TYPE(name) (1U << DTYPE_##name)
#define TYPES_FLOAT (TYPE(FP16) | TYPE(BF16) | TYPE(FP32) | TYPE(FP64))
#define TYPES_FP8 (TYPE(FP8E4M3) | TYPE(FP8E5M2))
#define TYPES_SIGNED (TYPE(INT8) | TYPE(INT16) | TYPE(INT32) | TYPE(INT64))
#define TYPES_UNSIGNED (TYPE(UINT8) | TYPE(UINT16) | TYPE(UINT32) | TYPE(UINT64))
#define TYPES_INTEGER (TYPES_SIGNED | TYPES_UNSIGNED)
#define TYPES_INDEX (TYPE(INT32) | TYPE(INT64))
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INTEGER)
#define TYPES_REAL (TYPES_NUMBER | TYPES_FP8 | TYPE(BOOL))
#define TYPES_COMPLEX (TYPE(COMPLEX64) | TYPE(COMPLEX128))
#define TYPES_ALL (TYPES_REAL | TYPES_COMPLEX | TYPE(BYTES))

static inline bool dtype_in(DType dtype, DTypeSet set) {
    return (unsigned)dtype < DTYPE_END && (set >> dtype & 1U) != 0;
}

/* The interface's name, like "FP32". */
const char *dtype_name(DType dtype);

/* Takes the interface's names and NumPy's, in any case. DTYPE_NONE for any other. */
DType dtype_from_name(const char *name);

/* Bytes an element. Inside a graph a BYTES element is an 8-byte handle, which ops only move. */
size_t dtype_size(DType dtype);

/* The type in which arithmetic on `dtype` is carried: FP32 for narrower floats, else itself. */
DType dtype_widened(DType dtype);

typedef struct DTypeSetText {
    char text[160];
} DTypeSetText;

/* "FP16, FP32 or FP64", for a message: `dtype_set_text(set).text`. */
DTypeSetText dtype_set_text(DTypeSet set);

/* Element `index` of an array of a type in TYPES_REAL. The array need not be aligned. */
double dtype_load(DType dtype, const void *array, int64_t index);

/* The same for integer types and BOOL, exactly; UINT64 keeps its bits. */
int64_t dtype_load_integer(DType dtype, const void *array, int64_t index);

/* Floats round to nearest even, once. FP8 saturates, as ONNX's Cast does by default. Integers
 * truncate and saturate, and take NaN as 0. */
void dtype_store(DType dtype, void *array, int64_t index, double value);

/* For integer types, keeps the low bits. BOOL is value != 0. */
void dtype_store_integer(DType dtype, void *array, int64_t index, int64_t value);

/* What dtype_load gives after dtype_store. */
double dtype_round(DType dtype, double value);

/* Converts `count` elements between types in TYPES_REAL, through double. */
void dtype_convert(DType to, void *target, DType from, const void *source, int64_t count);
