/* Reading one element straight into its type, so that it is rounded once or not at all. */
#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/formats/chars.h"
#include "api/json/element.h"
#include "kernels/core/minifloat.h"

DType element_part_type(DType dtype) {
    if (dtype == DTYPE_COMPLEX64)
        return DTYPE_FP32;
    return dtype == DTYPE_COMPLEX128 ? DTYPE_FP64 : dtype;
}

/* from_chars also takes 01, .5 and 1., which JSON does not: "1,05" must not pass as two numbers. */
static bool starts_number(const char *at) {
    at += *at == '-';
    if (!syntax_is_digit(at[0]))
        return false;
    if (at[1] == '.') /* the common case, with no branch on the digit's value */
        return syntax_is_digit(at[2]);
    if (at[0] == '0' && syntax_is_digit(at[1]))
        return false;
    while (syntax_is_digit(*at))
        at++;
    return at[0] != '.' || syntax_is_digit(at[1]);
}

/* NaN or an infinity, bare or quoted. Returns its end, or NULL. */
static const char *read_non_finite(const char *at, const char *end, double *value) {
    bool quoted = *at == '"';
    Span word = {at + quoted, syntax_word_end(at + quoted, end)};
    if (!syntax_non_finite(word, value) || (quoted && *word.end != '"'))
        return NULL;
    return word.end + quoted;
}

/* A decimal that is just off the midpoint of two narrow floats can land on it as a double. Moving
 * the double one step towards the decimal keeps the second rounding right. */
static double leave_false_tie(const char *text, DType dtype, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((uint32_t)bits != 0 || minifloat_encode(dtype, nextafter(value, INFINITY), false) ==
                                   minifloat_encode(dtype, nextafter(value, -INFINITY), false))
        return value;
    fesetround(FE_UPWARD);
    double above = strtod(text, NULL);
    fesetround(FE_DOWNWARD);
    double below = strtod(text, NULL);
    fesetround(FE_TONEAREST);
    return above != value ? above : below;
}

/* Returns what the array then holds. */
static double store_real(DType dtype, void *array, int64_t index, double value) {
    if (dtype == DTYPE_FP64)
        return ((double *)array)[index] = value;
    if (dtype == DTYPE_FP32)
        return ((float *)array)[index] = (float)value;
    uint16_t bits = minifloat_encode(dtype, value, false);
    if (dtype_in(dtype, TYPES_FP8))
        ((uint8_t *)array)[index] = (uint8_t)bits;
    else
        ((uint16_t *)array)[index] = bits;
    return minifloat_decode(dtype, bits);
}

/* `value` is the double nearest to `text`. One that the type holds exactly is no tie. */
static double store_decimal(const char *text, DType dtype, void *array, int64_t index,
                            double value) {
    double stored = store_real(dtype, array, index, value);
    double untied = stored == value ? value : leave_false_tie(text, dtype, value);
    return untied == value ? stored : store_real(dtype, array, index, untied);
}

static ElementResult read_real(const char **at, const char *end, DType dtype, void *array,
                               int64_t index) {
    const char *next;
    double value = 0;
    bool fits;
    if (!starts_number(*at)) {
        next = read_non_finite(*at, end, &value);
        fits = !isinf(value) || dtype != DTYPE_FP8E4M3;
        store_real(dtype, array, index, value);
    } else if (dtype == DTYPE_FP32) {
        float *element = (float *)array + index;
        next = chars_read_float(*at, end, element);
        fits = isfinite(*element);
    } else {
        next = chars_read_double(*at, end, &value);
        fits = isfinite(store_decimal(*at, dtype, array, index, value));
    }
    if (!next)
        return ELEMENT_WRONG_KIND;
    if (!fits)
        return ELEMENT_OUT_OF_RANGE;
    *at = next;
    return ELEMENT_OK;
}

/* A number as digits * 10^exponent, where `digits` does not end in zero if the exponent is
 * negative. */
typedef struct Decimal {
    bool negative;
    bool overflow;
    uint64_t digits;
    int64_t exponent;
} Decimal;

static void scale_up(Decimal *decimal, int64_t powers) {
    for (; powers > 0 && decimal->digits != 0 && !decimal->overflow; powers--)
        decimal->overflow = __builtin_mul_overflow(decimal->digits, 10, &decimal->digits);
}

static const char *read_exponent(const char *at, int64_t *exponent) {
    const int64_t beyond_any_body = (int64_t)1 << 50;
    if (*at != 'e' && *at != 'E')
        return at;
    const char *digit = at + 1 + (at[1] == '+' || at[1] == '-');
    if (!syntax_is_digit(*digit))
        return at;
    int64_t size = 0;
    for (; syntax_is_digit(*digit); digit++)
        size = size < beyond_any_body ? size * 10 + (*digit - '0') : size;
    *exponent += at[1] == '-' ? -size : size;
    return digit;
}

static const char *read_decimal(const char *at, Decimal *decimal) {
    *decimal = (Decimal){.negative = *at == '-'};
    bool in_fraction = false;
    int64_t zeros = 0; /* read, but not yet in `digits` */
    for (at += decimal->negative; syntax_is_digit(*at) || (*at == '.' && !in_fraction); at++) {
        if (*at == '.') {
            in_fraction = true;
            continue;
        }
        decimal->exponent -= in_fraction;
        zeros++;
        if (*at == '0')
            continue;
        scale_up(decimal, zeros);
        decimal->overflow |= __builtin_add_overflow(decimal->digits, *at - '0', &decimal->digits);
        zeros = 0;
    }
    decimal->exponent += zeros;
    return read_exponent(at, &decimal->exponent);
}

/* The common case: too few digits to overflow, and no point or exponent. Else NULL. */
static const char *read_plain_integer(const char *at, Decimal *decimal) {
    enum { SAFE_DIGITS = 19 };
    bool negative = *at == '-';
    const char *first = at + negative;
    uint64_t digits = 0;
    for (at = first; syntax_is_digit(*at); at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    bool is_padded = *first == '0' && at - first > 1;
    if (at == first || at - first > SAFE_DIGITS || is_padded || *at == '.' || *at == 'e' ||
        *at == 'E')
        return NULL;
    *decimal = (Decimal){.negative = negative, .digits = digits};
    return at;
}

static uint64_t largest_magnitude(DType dtype, bool negative) {
    uint64_t all_ones = dtype == DTYPE_BOOL ? 1 : UINT64_MAX >> (64 - 8 * dtype_size(dtype));
    if (dtype_in(dtype, TYPES_SIGNED))
        return all_ones / 2 + negative;
    return negative ? 0 : all_ones;
}

static ElementResult read_integer(const char **at, DType dtype, void *array, int64_t index) {
    Decimal decimal;
    const char *next = read_plain_integer(*at, &decimal);
    if (!next && !starts_number(*at))
        return ELEMENT_WRONG_KIND;
    if (!next)
        next = read_decimal(*at, &decimal);
    if (decimal.exponent < 0 && (decimal.digits != 0 || decimal.overflow))
        return ELEMENT_FRACTION;
    scale_up(&decimal, decimal.exponent);
    if (decimal.overflow || decimal.digits > largest_magnitude(dtype, decimal.negative))
        return ELEMENT_OUT_OF_RANGE;
    uint64_t bits = decimal.negative ? 0 - decimal.digits : decimal.digits;
    dtype_store_integer(dtype, array, index, (int64_t)bits);
    *at = next;
    return ELEMENT_OK;
}

static ElementResult read_truth(const char **at, const char *end, void *array, int64_t index) {
    Span word = {*at, syntax_word_end(*at, end)};
    bool truth = syntax_word_is(word, "true");
    if (!truth && !syntax_word_is(word, "false"))
        return read_integer(at, DTYPE_BOOL, array, index);
    ((uint8_t *)array)[index] = truth;
    *at = word.end;
    return ELEMENT_OK;
}

ElementResult element_read(const char **at, const char *end, DType dtype, void *array,
                           int64_t index) {
    if (dtype_in(dtype, TYPES_FLOAT | TYPES_FP8))
        return read_real(at, end, dtype, array, index);
    if (dtype == DTYPE_BOOL)
        return read_truth(at, end, array, index);
    return read_integer(at, dtype, array, index);
}
