/* Printing one element with the fewest digits that read back the same in its own type. */
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/formats/chars.h"
#include "api/json/element.h"
#include "kernels/core/minifloat.h"

enum { NARROW_DIGITS_MAX = 5 };

static double decimal_value(long digits, int exponent) {
    char text[2 * CHARS_MAX];
    snprintf(text, sizeof text, "%lde%d", digits, exponent);
    return strtod(text, NULL);
}

/* The shortest decimal that reads back as the positive narrow float with these bits. */
static double search_shortest(DType dtype, uint16_t bits) {
    double value = minifloat_decode(dtype, bits);
    if (!isfinite(value))
        return value;
    int exponent = (int)floor(log10(value));
    for (int count = 1; count <= NARROW_DIGITS_MAX; count++, exponent--) {
        long nearest = lrint(value / pow(10, exponent));
        /* At a power of two, more room lies above the value than below it. */
        for (long digits = nearest; digits <= nearest + 1; digits++) {
            double decimal = decimal_value(digits, exponent);
            if (minifloat_encode(dtype, decimal, false) == bits)
                return decimal;
        }
    }
    return value;
}

/* The search is slow, and a narrow type has few values, so each is searched once. */
static double shortest_decimal(DType dtype, const void *array, int64_t index) {
    static _Atomic double fp16[1 << 15], bf16[1 << 15], e4m3[1 << 7], e5m2[1 << 7];
    static _Atomic double *const TABLES[] = {
        [DTYPE_FP16] = fp16, [DTYPE_BF16] = bf16, [DTYPE_FP8E4M3] = e4m3, [DTYPE_FP8E5M2] = e5m2};
    bool is_byte = dtype_in(dtype, TYPES_FP8);
    int64_t all_bits = dtype_load_integer(is_byte ? DTYPE_INT8 : DTYPE_INT16, array, index);
    uint16_t bits = (uint16_t)(all_bits & (is_byte ? INT8_MAX : INT16_MAX));
    double decimal = atomic_load_explicit(&TABLES[dtype][bits], memory_order_relaxed);
    if (decimal == 0 && bits != 0) {
        decimal = search_shortest(dtype, bits);
        atomic_store_explicit(&TABLES[dtype][bits], decimal, memory_order_relaxed);
    }
    return copysign(decimal, (double)all_bits);
}

static char *print_real(char *at, DType dtype, double value) {
    if (isnan(value))
        return stpcpy(at, "\"NaN\"");
    if (isinf(value))
        return stpcpy(at, value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
    if (dtype == DTYPE_FP32)
        return chars_print_float(at, (float)value);
    return chars_print_double(at, value);
}

size_t element_most_chars(DType dtype) {
    switch (dtype) {
    case DTYPE_BOOL:
        return strlen("false");
    case DTYPE_INT8:
    case DTYPE_UINT8:
        return strlen("-128");
    case DTYPE_INT16:
    case DTYPE_UINT16:
        return strlen("-32768");
    case DTYPE_INT32:
    case DTYPE_UINT32:
        return strlen("-2147483648");
    case DTYPE_FP8E4M3:
    case DTYPE_FP8E5M2:
    case DTYPE_FP16:
    case DTYPE_BF16:
        return strlen("\"-Infinity\"");
    case DTYPE_FP32:
        return strlen("-1.00000335e-36");
    default:
        return strlen("-2.2250738585072014e-308");
    }
}

char *element_print(char *at, DType dtype, const void *array, int64_t index) {
    if (dtype == DTYPE_FP32 || dtype == DTYPE_FP64)
        return print_real(at, dtype, dtype_load(dtype, array, index));
    if (dtype_in(dtype, TYPES_FLOAT | TYPES_FP8))
        return print_real(at, dtype, shortest_decimal(dtype, array, index));
    int64_t value = dtype_load_integer(dtype, array, index);
    if (dtype == DTYPE_BOOL)
        return stpcpy(at, value ? "true" : "false");
    if (dtype == DTYPE_UINT64)
        return chars_print_unsigned(at, (uint64_t)value);
    return chars_print_signed(at, value);
}
