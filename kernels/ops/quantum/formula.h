/* Formulas: the postfix programs that give a circuit's angles from its inputs, and its conditions
 * from its classical bits. Host and device code both evaluate them. */
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define FORMULA_INLINE static inline __host__ __device__
#else
#define FORMULA_INLINE static inline
#endif

/* No formula needs a deeper stack. */
enum { FORMULA_DEPTH = 24 };

typedef enum TokenKind {
    /* These push a value. */
    TOKEN_NUMBER,
    TOKEN_INPUT, /* angles[index] */
    TOKEN_BITS,  /* `number` classical bits from `index` on, the first being the lowest */
    /* These replace one. */
    TOKEN_NEGATE,
    TOKEN_SIN,
    TOKEN_COS,
    TOKEN_TAN,
    TOKEN_ARCSIN,
    TOKEN_ARCCOS,
    TOKEN_ARCTAN,
    TOKEN_EXP,
    TOKEN_LOG,
    TOKEN_SQRT,
    TOKEN_ABS,
    TOKEN_FLOOR,
    TOKEN_NOT,
    /* These replace two by one. */
    TOKEN_ADD,
    TOKEN_SUBTRACT,
    TOKEN_MULTIPLY,
    TOKEN_DIVIDE,
    TOKEN_POWER,
    TOKEN_REMAINDER,
    TOKEN_EQUAL,
    TOKEN_LESS,
    TOKEN_AT_MOST,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_BIT_AND,
    TOKEN_BIT_OR,
    TOKEN_BIT_XOR,
} TokenKind;

typedef struct Token {
    int32_t kind; /* a TokenKind */
    int32_t index;
    double number;
} Token;

/* A run of Circuit.tokens. */
typedef struct Formula {
    int32_t first, count;
} Formula;

/* A value, and its derivative by one input. */
typedef struct Dual {
    double value, slope;
} Dual;

/* The chain rule. What does not depend on the input stays so, even where `rate` is not finite. */
FORMULA_INLINE double formula_chain(double slope, double rate) {
    return slope == 0 ? 0 : slope * rate;
}

FORMULA_INLINE Dual formula_unary(int kind, Dual a) {
    double x = a.value, y, rate;
    switch (kind) {
    case TOKEN_NEGATE:
        y = -x, rate = -1;
        break;
    case TOKEN_SIN:
        y = sin(x), rate = cos(x);
        break;
    case TOKEN_COS:
        y = cos(x), rate = -sin(x);
        break;
    case TOKEN_TAN:
        y = tan(x), rate = 1 + y * y;
        break;
    case TOKEN_ARCSIN:
        y = asin(x), rate = 1 / sqrt(1 - x * x);
        break;
    case TOKEN_ARCCOS:
        y = acos(x), rate = -1 / sqrt(1 - x * x);
        break;
    case TOKEN_ARCTAN:
        y = atan(x), rate = 1 / (1 + x * x);
        break;
    case TOKEN_EXP:
        y = exp(x), rate = y;
        break;
    case TOKEN_LOG:
        y = log(x), rate = 1 / x;
        break;
    case TOKEN_SQRT:
        y = sqrt(x), rate = 0.5 / y;
        break;
    case TOKEN_ABS:
        y = fabs(x), rate = (x > 0) - (x < 0);
        break;
    case TOKEN_FLOOR:
        y = floor(x), rate = 0;
        break;
    default:
        y = x == 0, rate = 0;
        break;
    }
    Dual result = {y, formula_chain(a.slope, rate)};
    return result;
}

FORMULA_INLINE uint64_t formula_integer(double x) {
    return x > 0 && x < 0x1p63 ? (uint64_t)x : 0;
}

FORMULA_INLINE Dual formula_binary(int kind, Dual a, Dual b) {
    double x = a.value, y = b.value, z, by_x = 0, by_y = 0;
    switch (kind) {
    case TOKEN_ADD:
        z = x + y, by_x = 1, by_y = 1;
        break;
    case TOKEN_SUBTRACT:
        z = x - y, by_x = 1, by_y = -1;
        break;
    case TOKEN_MULTIPLY:
        z = x * y, by_x = y, by_y = x;
        break;
    case TOKEN_DIVIDE:
        z = x / y, by_x = 1 / y, by_y = -z / y;
        break;
    case TOKEN_POWER:
        z = pow(x, y), by_x = y ? y * pow(x, y - 1) : 0, by_y = z ? z * log(x) : 0;
        break;
    case TOKEN_REMAINDER:
        z = fmod(x, y), by_x = 1, by_y = -trunc(x / y);
        break;
    case TOKEN_EQUAL:
        z = x == y;
        break;
    case TOKEN_LESS:
        z = x < y;
        break;
    case TOKEN_AT_MOST:
        z = x <= y;
        break;
    case TOKEN_AND:
        z = x != 0 && y != 0;
        break;
    case TOKEN_OR:
        z = x != 0 || y != 0;
        break;
    case TOKEN_BIT_AND:
        z = (double)(formula_integer(x) & formula_integer(y));
        break;
    case TOKEN_BIT_OR:
        z = (double)(formula_integer(x) | formula_integer(y));
        break;
    default:
        z = (double)(formula_integer(x) ^ formula_integer(y));
        break;
    }
    Dual result = {z, formula_chain(a.slope, by_x) + formula_chain(b.slope, by_y)};
    return result;
}

FORMULA_INLINE Dual formula_leaf(Token token, const double *angles, const uint8_t *bits, int by) {
    Dual leaf = {token.number, 0};
    if (token.kind == TOKEN_INPUT && angles) {
        leaf.value = angles[token.index];
        leaf.slope = token.index == by;
    } else if (token.kind == TOKEN_BITS && bits) {
        leaf.value = 0;
        for (int bit = (int)token.number - 1; bit >= 0; bit--)
            leaf.value = 2 * leaf.value + bits[token.index + bit];
    }
    return leaf;
}

/* The value, and its derivative by angles[by] (-1 for none). An angle reads only `angles`, and a
 * test only `bits`, which hold 0 or 1 in each byte; the other may be NULL. */
FORMULA_INLINE Dual formula_evaluate(const Token *tokens, Formula formula, const double *angles,
                                     const uint8_t *bits, int by) {
    Dual stack[FORMULA_DEPTH], top = {0, 0};
    int depth = 0;
    for (int i = 0; i < formula.count; i++) {
        Token token = tokens[formula.first + i];
        if (token.kind < TOKEN_NEGATE) {
            stack[depth++] = top;
            top = formula_leaf(token, angles, bits, by);
        } else if (token.kind < TOKEN_ADD) {
            top = formula_unary(token.kind, top);
        } else if (depth > 0) {
            top = formula_binary(token.kind, stack[--depth], top);
        }
    }
    return top;
}
