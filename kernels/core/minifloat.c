#include "kernels/core/minifloat.h"

#include <math.h>
#include <string.h>

typedef struct Format {
    int sign_bit;
    int mantissa_bits;
    int bias;
    uint16_t largest; /* the bits of the largest finite value */
    uint16_t nan;
    bool has_infinity; /* if so, its bits follow `largest` */
} Format;

static const Format *format_of(DType dtype) {
    static const Format formats[] = {
        [DTYPE_FP16] = {0x8000, 10, 15, 0x7BFF, 0x7E00, true},
        [DTYPE_BF16] = {0x8000, 7, 127, 0x7F7F, 0x7FC0, true},
        [DTYPE_FP8E4M3] = {0x80, 3, 7, 0x7E, 0x7F, false},
        [DTYPE_FP8E5M2] = {0x80, 2, 15, 0x7B, 0x7E, true},
    };
    return &formats[dtype];
}

enum { DOUBLE_MANTISSA_BITS = 52, DOUBLE_BIAS = 1023 };

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA_BITS;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static int exponent_of(double magnitude) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return (int)(bits >> DOUBLE_MANTISSA_BITS) - DOUBLE_BIAS;
}

double minifloat_decode(DType dtype, uint16_t bits) {
    const Format *format = format_of(dtype);
    int magnitude_bits = bits & (format->sign_bit - 1);
    double sign = bits & format->sign_bit ? -1 : 1;
    if (magnitude_bits > format->largest) {
        bool infinite = format->has_infinity && magnitude_bits == format->largest + 1;
        return infinite ? sign * INFINITY : NAN;
    }
    int one = 1 << format->mantissa_bits;
    int exponent = magnitude_bits >> format->mantissa_bits;
    int steps = exponent == 0 ? magnitude_bits : one + (magnitude_bits & (one - 1));
    int scale = (exponent == 0 ? 1 : exponent) - format->bias - format->mantissa_bits;
    return sign * steps * power_of_two(scale);
}

/* The bits of a magnitude, which may be past the largest. A mantissa that rounds up to 2 carries
 * into the exponent by itself. */
static int encode_magnitude(const Format *format, double magnitude) {
    int exponent = exponent_of(magnitude);
    if (exponent > format->bias + 1)
        return format->largest + 1;
    if (exponent < 1 - format->bias)
        exponent = 1 - format->bias;
    int steps = (int)rint(magnitude * power_of_two(format->mantissa_bits - exponent));
    return ((exponent + format->bias - 1) << format->mantissa_bits) + steps;
}

uint16_t minifloat_encode(DType dtype, double value, bool saturate) {
    const Format *format = format_of(dtype);
    if (isnan(value))
        return format->nan;
    int bits = encode_magnitude(format, fabs(value));
    if (bits > format->largest)
        bits = saturate ? format->largest : format->largest + 1;
    return (uint16_t)(bits | (signbit(value) ? format->sign_bit : 0));
}
