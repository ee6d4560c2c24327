/* GELU, in both forms, and SiLU from their pieces. Each is x (a + b f(p(x))) for a function f and a
 * polynomial p. The nodes are multiplied out, so their order and grouping do not matter. */
#include <math.h>

#include "kernels/core/util.h"
#include "scheduler/passes/optimise/optimiser.h"

enum { X_POWERS = 4, F_POWERS = 2, MOST_DEPTH = 6 };

/* terms[j][i] multiplies f^j x^i. */
typedef struct Polynomial {
    double terms[F_POWERS][X_POWERS];
} Polynomial;

typedef struct Form {
    const char *function;
    Polynomial argument;
    Polynomial result;
    const char *op;
    const char *approximate;
} Form;

#define ROOT_OF_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)

static const Form forms[] = {
    {"Erf", {{{0, M_SQRT1_2}}}, {{{0, 0.5}, {0, 0.5}}}, "Gelu", "none"},
    {"Tanh",
     {{{0, ROOT_OF_2_OVER_PI, 0, 0.044715 * ROOT_OF_2_OVER_PI}}},
     {{{0, 0.5}, {0, 0.5}}},
     "Gelu",
     "tanh"},
    {"Sigmoid", {{{0, 1}}}, {{{0}, {0, 1}}}, "Silu", NULL},
};

typedef struct Unknowns {
    const Value *x, *f;
} Unknowns;

static bool is_arithmetic(const Node *node) {
    static const char *const ops[] = {"Add", "Mul", "Div", "Pow", NULL};
    return match_any_op(node, ops);
}

/* False when the product has too high a power. */
static bool multiply(Polynomial a, Polynomial b, Polynomial *product) {
    *product = (Polynomial){0};
    for (int m = 0; m < F_POWERS * X_POWERS; m++) {
        for (int n = 0; n < F_POWERS * X_POWERS; n++) {
            double left = a.terms[m / X_POWERS][m % X_POWERS];
            double right = b.terms[n / X_POWERS][n % X_POWERS];
            int f = m / X_POWERS + n / X_POWERS, x = m % X_POWERS + n % X_POWERS;
            if (left == 0 || right == 0)
                continue;
            if (f >= F_POWERS || x >= X_POWERS)
                return false;
            product->terms[f][x] += left * right;
        }
    }
    return true;
}

/* Applies a Div or a Pow, whose second input must be a number. */
static bool apply_number(const Node *node, Polynomial *result) {
    double number;
    if (!match_number(node->inputs[1], &number))
        return false;
    Polynomial base = *result;
    if (match_op(node, "Div"))
        return number != 0 && multiply(base, (Polynomial){{{1 / number}}}, result);
    return (number == 2 || number == 3) && multiply(base, base, result) &&
           (number == 2 || multiply(*result, base, result));
}

static bool multiply_out(const Value *value, Unknowns unknowns, int depth, Polynomial *result) {
    *result = (Polynomial){{{0, value == unknowns.x}, {value == unknowns.f}}};
    if (value == unknowns.x || value == unknowns.f || match_number(value, &result->terms[0][0]))
        return true;
    const Node *node = value->producer;
    if (depth == MOST_DEPTH || !is_arithmetic(node) ||
        !multiply_out(node->inputs[0], unknowns, depth + 1, result))
        return false;
    if (match_op(node, "Div") || match_op(node, "Pow"))
        return apply_number(node, result);
    Polynomial other;
    if (!multiply_out(node->inputs[1], unknowns, depth + 1, &other))
        return false;
    if (match_op(node, "Mul"))
        return multiply(*result, other, result);
    for (int f = 0; f < F_POWERS; f++)
        for (int x = 0; x < X_POWERS; x++)
            result->terms[f][x] += other.terms[f][x];
    return true;
}

/* Room for a few constants, each rounded to the type. */
static double tolerance(DType dtype) {
    if (dtype_size(dtype) == 2)
        return dtype == DTYPE_BF16 ? 8e-3 : 1e-3;
    return dtype == DTYPE_FP64 ? 1e-14 : 1e-6;
}

static bool equals(const Value *value, Unknowns unknowns, const Polynomial *wanted) {
    Polynomial found;
    bool equal = multiply_out(value, unknowns, 0, &found);
    for (int f = 0; f < F_POWERS; f++)
        for (int x = 0; x < X_POWERS; x++)
            equal &= fabs(found.terms[f][x] - wanted->terms[f][x]) <=
                     tolerance(value->dtype) * wanted->terms[f][x];
    return equal;
}

/* x is somewhere on every path back from the function's argument. */
static const Value *find_x(const Value *result, const Value *f, const Form *form) {
    const Value *argument = f->producer->inputs[0], *x = argument;
    for (int depth = 0; depth < MOST_DEPTH; depth++) {
        if (x->dtype == result->dtype && shape_equal(&x->shape, &result->shape) &&
            equals(argument, (Unknowns){x}, &form->argument) &&
            equals(result, (Unknowns){x, f}, &form->result))
            return x;
        if (!is_arithmetic(x->producer))
            return NULL;
        x = x->producer->inputs[x->producer->inputs[0]->kind == VALUE_CONSTANT];
    }
    return NULL;
}

/* Tries each use of the form's function that `value` is made from. */
static const Value *search(const Value *result, const Value *value, const Form *form, int depth) {
    if (match_producer(value, form->function))
        return find_x(result, value, form);
    if (depth == MOST_DEPTH / 2 || !is_arithmetic(value->producer))
        return NULL;
    const Value *x = search(result, value->producer->inputs[0], form, depth + 1);
    return x ? x : search(result, value->producer->inputs[1], form, depth + 1);
}

bool rule_activation(Optimiser *optimiser, const Node *node) {
    for (int i = 0; is_arithmetic(node) && i < COUNT_OF(forms); i++) {
        const Form *form = &forms[i];
        const Value *x = search(node->outputs[0], node->outputs[0], form, 0);
        if (!x)
            continue;
        optimiser_claim(optimiser, node, INPUTS(x));
        Setting choice[2] = {0};
        if (form->approximate)
            choice[0] = SET_CHOICE("approximate", form->approximate);
        Inputs inputs = INPUTS(optimiser_value(optimiser, x));
        return optimiser_replace(optimiser, node,
                                 build_one(optimiser->builder, form->op, inputs, choice));
    }
    return false;
}
