/* Turns each row of the scalar table into loops for the CPU and text for the GPU. */
#include "kernels/fusion/scalar.h"

#include <math.h>
#include <string.h>

/* What formulas may call besides <math.h>. prelude.cuh has the GPU's versions. */

#define rsqrt(x) (1 / sqrt(x))
#define bits(x) ((uint64_t)(x))
#define quotient(x, y) _Generic((x), int64_t : signed_quotient, default : unsigned_quotient)(x, y)
#define power(x, y) signed_power((int64_t)(x), (int64_t)(y))

static uint64_t unsigned_quotient(uint64_t x, uint64_t y) {
    return y == 0 ? 0 : x / y;
}

static uint64_t signed_quotient(int64_t x, int64_t y) {
    if (y == -1)
        return 0 - bits(x); /* dividing the lowest integer would trap */
    return y == 0 ? 0 : bits(x / y);
}

/* A negative exponent gives a fraction, which truncates to 0 unless the base is 1 or -1. */
static uint64_t signed_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1;
    uint64_t square = bits(base);
    for (uint64_t rest = bits(exponent); rest != 0; rest >>= 1) {
        if (rest & 1)
            result *= square;
        square *= square;
    }
    return result;
}

#define LOOP(function, Type, field, formula)                                 \
    static void function(Cell *result, const Operand *operands, int count) { \
        typedef Type T;                                                      \
        const Operand a = operands[0], b = operands[1], c = operands[2];     \
        for (ptrdiff_t i = 0; i < count; i++) {                              \
            __attribute__((unused)) const T x = a.cells[i * a.step].field;   \
            __attribute__((unused)) const T y = b.cells[i * b.step].field;   \
            __attribute__((unused)) const T z = c.cells[i * c.step].field;   \
            result[i].field = (T)(formula);                                  \
        }                                                                    \
    }

#define SCALAR(name, real_formula, integer_formula, quick) \
    LOOP(real_##name, double, real, real_formula)          \
    LOOP(signed_##name, int64_t, integer, integer_formula) \
    LOOP(unsigned_##name, uint64_t, natural, integer_formula)
#define UNARY(name, input, output, attributes, summary, formula, quick, gradient, quick_gradient) \
    LOOP(real_##name, double, real, formula)                                                      \
    LOOP(gradient_##name, double, real, gradient)
#include "kernels/fusion/scalar_table.h"

static const Scalar scalars[SCALAR_END] = {
#define SCALAR(name, real, integer, quick) \
    [SCALAR_##                             \
        name] = {#name, {real_##name, signed_##name, unsigned_##name}, #real, #integer, quick},
#define UNARY(name, input, output, attributes, summary, formula, quick, gradient, quick_gradient) \
    [SCALAR_##name] = {#name, {real_##name}, #formula, NULL, quick},                              \
    [SCALAR_##name##Grad] = {#name "Grad", {gradient_##name}, #gradient, NULL, quick_gradient},
#include "kernels/fusion/scalar_table.h"
};

const Scalar *scalar_at(ScalarId id) {
    return &scalars[id];
}

ScalarId scalar_named(const char *name) {
    for (int id = SCALAR_NONE + 1; id < SCALAR_END; id++)
        if (strcmp(scalars[id].name, name) == 0)
            return (ScalarId)id;
    return SCALAR_NONE;
}
