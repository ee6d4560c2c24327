#include "kernels/core/dtype.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/core/minifloat.h"
#include "kernels/core/names.h"
#include "kernels/core/util.h"

typedef struct DTypeTraits {
    const char *name;
    const char *aliases;
    size_t size;
} DTypeTraits;

/* "float" is no alias: NumPy means FP64 by it, and ONNX and PyTorch FP32. */
static const DTypeTraits traits[DTYPE_END] = {
    [DTYPE_BOOL] = {"BOOL", NULL, 1},
    [DTYPE_INT8] = {"INT8", NULL, 1},
    [DTYPE_INT16] = {"INT16", NULL, 2},
    [DTYPE_INT32] = {"INT32", NULL, 4},
    [DTYPE_INT64] = {"INT64", NULL, 8},
    [DTYPE_UINT8] = {"UINT8", NULL, 1},
    [DTYPE_UINT16] = {"UINT16", NULL, 2},
    [DTYPE_UINT32] = {"UINT32", NULL, 4},
    [DTYPE_UINT64] = {"UINT64", NULL, 8},
    [DTYPE_FP8E4M3] = {"FP8E4M3", "float8_e4m3fn", 1},
    [DTYPE_FP8E5M2] = {"FP8E5M2", "float8_e5m2", 1},
    [DTYPE_FP16] = {"FP16", "float16 half", 2},
    [DTYPE_BF16] = {"BF16", "bfloat16", 2},
    [DTYPE_FP32] = {"FP32", "float32 single", 4},
    [DTYPE_FP64] = {"FP64", "float64 double", 8},
    [DTYPE_COMPLEX64] = {"COMPLEX64", NULL, 8},
    [DTYPE_COMPLEX128] = {"COMPLEX128", NULL, 16},
    [DTYPE_BYTES] = {"BYTES", "str string", 8},
};

/* The order in which messages list them. */
static const DType listed[] = {
    DTYPE_BOOL,   DTYPE_INT8,   DTYPE_INT16,  DTYPE_INT32,     DTYPE_INT64,      DTYPE_UINT8,
    DTYPE_UINT16, DTYPE_UINT32, DTYPE_UINT64, DTYPE_FP8E4M3,   DTYPE_FP8E5M2,    DTYPE_FP16,
    DTYPE_BF16,   DTYPE_FP32,   DTYPE_FP64,   DTYPE_COMPLEX64, DTYPE_COMPLEX128, DTYPE_BYTES,
};

const char *dtype_name(DType dtype) {
    return dtype_in(dtype, TYPES_ALL) ? traits[dtype].name : "none";
}

DType dtype_from_name(const char *name) {
    for (DType dtype = DTYPE_FP32; dtype < DTYPE_END; dtype++) {
        const DTypeTraits *entry = &traits[dtype];
        if (entry->name &&
            (names_match(entry->name, name) || names_match_any(entry->aliases, name)))
            return dtype;
    }
    return DTYPE_NONE;
}

size_t dtype_size(DType dtype) {
    return traits[dtype].size;
}

static bool is_minifloat(DType dtype) {
    return dtype_in(dtype, TYPE(FP16) | TYPE(BF16) | TYPES_FP8);
}

DType dtype_widened(DType dtype) {
    return is_minifloat(dtype) ? DTYPE_FP32 : dtype;
}

DTypeSetText dtype_set_text(DTypeSet set) {
    DTypeSetText result = {""};
    size_t length = 0;
    int left = __builtin_popcount(set & TYPES_ALL);
    for (int i = 0; i < COUNT_OF(listed); i++) {
        if (!dtype_in(listed[i], set))
            continue;
        left--;
        const char *separator = left > 1 ? ", " : (left == 1 ? " or " : "");
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%s",
                                   dtype_name(listed[i]), separator);
    }
    return result;
}

/* These two keep each copy's size constant, so that it compiles to one move. */
static uint64_t load_bits(size_t size, const void *array, int64_t index) {
    const char *element = (const char *)array + (size_t)index * size;
    uint64_t bits = 0;
    if (size == 4)
        memcpy(&bits, element, 4);
    else if (size == 2)
        memcpy(&bits, element, 2);
    else if (size == 8)
        memcpy(&bits, element, 8);
    else
        memcpy(&bits, element, 1);
    return bits;
}

static void store_bits(size_t size, void *array, int64_t index, uint64_t bits) {
    char *element = (char *)array + (size_t)index * size;
    if (size == 4)
        memcpy(element, &bits, 4);
    else if (size == 2)
        memcpy(element, &bits, 2);
    else if (size == 8)
        memcpy(element, &bits, 8);
    else
        memcpy(element, &bits, 1);
}

int64_t dtype_load_integer(DType dtype, const void *array, int64_t index) {
    size_t size = dtype_size(dtype);
    uint64_t bits = load_bits(size, array, index);
    if (!dtype_in(dtype, TYPES_SIGNED))
        return (int64_t)bits;
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return (int64_t)((bits ^ sign) - sign);
}

double dtype_load(DType dtype, const void *array, int64_t index) {
    if (dtype == DTYPE_FP32) {
        float value;
        memcpy(&value, (const char *)array + index * sizeof value, sizeof value);
        return value;
    }
    if (dtype == DTYPE_FP64) {
        double value;
        memcpy(&value, (const char *)array + index * sizeof value, sizeof value);
        return value;
    }
    if (is_minifloat(dtype))
        return minifloat_decode(dtype, (uint16_t)load_bits(dtype_size(dtype), array, index));
    int64_t integer = dtype_load_integer(dtype, array, index);
    return dtype == DTYPE_UINT64 ? (double)(uint64_t)integer : (double)integer;
}

void dtype_store_integer(DType dtype, void *array, int64_t index, int64_t value) {
    store_bits(dtype_size(dtype), array, index, dtype == DTYPE_BOOL ? value != 0 : (uint64_t)value);
}

static uint64_t saturated_integer(DType dtype, double value) {
    bool is_signed = dtype_in(dtype, TYPES_SIGNED);
    int value_bits = 8 * (int)dtype_size(dtype) - is_signed;
    uint64_t largest = UINT64_MAX >> (64 - value_bits);
    double end = ldexp(1, value_bits);
    if (isnan(value))
        return 0;
    if (value >= end)
        return largest;
    if (!is_signed)
        return value <= 0 ? 0 : (uint64_t)value;
    return value <= -end ? ~largest : (uint64_t)(int64_t)value;
}

void dtype_store(DType dtype, void *array, int64_t index, double value) {
    size_t size = dtype_size(dtype);
    if (dtype == DTYPE_FP32) {
        float narrowed = (float)value;
        memcpy((char *)array + index * sizeof narrowed, &narrowed, sizeof narrowed);
    } else if (dtype == DTYPE_FP64) {
        memcpy((char *)array + index * sizeof value, &value, sizeof value);
    } else if (is_minifloat(dtype)) {
        store_bits(size, array, index, minifloat_encode(dtype, value, dtype_in(dtype, TYPES_FP8)));
    } else {
        store_bits(size, array, index,
                   dtype == DTYPE_BOOL ? value != 0 : saturated_integer(dtype, value));
    }
}

double dtype_round(DType dtype, double value) {
    uint64_t element = 0;
    dtype_store(dtype, &element, 0, value);
    return dtype_load(dtype, &element, 0);
}

void dtype_convert(DType to, void *target, DType from, const void *source, int64_t count) {
    if (to == from && count > 0) {
        memmove(target, source, (size_t)count * dtype_size(to));
        return;
    }
    for (int64_t i = 0; i < count; i++)
        dtype_store(to, target, i, dtype_load(from, source, i));
}
