/* Arithmetic on tensors that broadcast together. Integers wrap round. */
#include "kernels/ops/elementwise/elementwise.h"

#define ARITHMETIC(op, rule, sentence)                                                         \
    ELEMENTWISE(op, .summary = (sentence), .example = EXAMPLE_PAIR,                            \
                .inputs =                                                                      \
                    PORTS(TYPED("A", TYPES_NUMBER), {"B", "other", TYPES_NUMBER, .group = 1}), \
                .outputs = PORTS(TYPED("C", TYPES_NUMBER)), .gradient = (rule))

ARITHMETIC(Add, gradient_add, "Adds two tensors, with broadcasting.");
ARITHMETIC(Sub, gradient_sub, "Subtracts B from A, with broadcasting.");
ARITHMETIC(Mul, gradient_mul, "Multiplies two tensors element by element, with broadcasting.");
ARITHMETIC(Div, gradient_div, "Divides A by B, with broadcasting; integers truncate towards zero.");

DType elementwise_power_type(DType base, DType exponent) {
    if (dtype_in(base, TYPES_INTEGER) && dtype_in(exponent, TYPES_INTEGER))
        return DTYPE_INT64;
    bool narrow = dtype_widened(base) == DTYPE_FP32 && dtype_widened(exponent) == DTYPE_FP32;
    return narrow ? DTYPE_FP32 : DTYPE_FP64;
}

static bool expand_pow(Builder *builder, const Node *node, const Value **results) {
    DType dtype = node->inputs[0]->dtype;
    if (node->inputs[1]->dtype == dtype)
        return false;
    DType common = elementwise_power_type(dtype, node->inputs[1]->dtype);
    const Value *base = build_cast(builder, node->inputs[0], common);
    const Value *exponent = build_cast(builder, node->inputs[1], common);
    results[0] = build_cast(builder, BUILD(builder, "Pow", base, exponent), dtype);
    return true;
}

ELEMENTWISE(Pow, .summary = "Raises X to the power Y, with broadcasting.",
            .example = "{\"inputs\": {\"X\": [1, 2, 3], \"Y\": 2}}",
            .inputs = PORTS(TYPED("X", TYPES_FLOAT | TYPES_INDEX),
                            {"Y", "exponent", TYPES_NUMBER, .flags = PORT_LIKE_FIRST}),
            .outputs = PORTS(TYPED("Z", TYPES_FLOAT | TYPES_INDEX)), .expand = expand_pow,
            .gradient = gradient_pow);

/* Applies a binary op to `total` and `next`; either may be missing. */
static const Value *combine(Builder *builder, const char *op, const Value *total,
                            const Value *next) {
    if (!total || !next)
        return total ? total : next;
    return BUILD(builder, op, total, next);
}

static const Value *combine_all(Builder *builder, const char *op, const Node *node) {
    const Value *total = NULL;
    for (int i = 0; i < node->input_count; i++)
        total = combine(builder, op, total, node->inputs[i]);
    return total;
}

static bool expand_extremum(Builder *builder, const Node *node, const Value **results) {
    if (node->input_count == 2 && node->inputs[0] && node->inputs[1])
        return false;
    results[0] = combine_all(builder, node->op->name, node);
    return true;
}

static bool expand_sum(Builder *builder, const Node *node, const Value **results) {
    results[0] = combine_all(builder, "Add", node);
    return true;
}

static bool expand_mean(Builder *builder, const Node *node, const Value **results) {
    DType dtype = node->inputs[0]->dtype, wide = dtype_widened(dtype);
    const Value *total = NULL;
    for (int i = 0; i < node->input_count; i++)
        total = combine(builder, "Add", total, build_cast(builder, node->inputs[i], wide));
    const Value *count = build_scalar(builder, wide, node->input_count);
    results[0] = build_cast(builder, BUILD(builder, "Div", total, count), dtype);
    return true;
}

#define VARIADIC(op, output, set, rule, backward, sentence)                                      \
    ELEMENTWISE(op, .summary = (sentence), .example = "{\"inputs\": [[1, 5], [4, 2], 3]}",       \
                .inputs = PORTS({"data_0", .types = (set), .group = 1, .flags = PORT_VARIADIC}), \
                .outputs = PORTS(TYPED(output, set)), .expand = (rule), .gradient = (backward))

VARIADIC(Max, "max", TYPES_NUMBER, expand_extremum, gradient_max,
         "The largest of its inputs at each position, with broadcasting.");
VARIADIC(Min, "min", TYPES_NUMBER, expand_extremum, gradient_min,
         "The smallest of its inputs at each position, with broadcasting.");
VARIADIC(Sum, "sum", TYPES_FLOAT, expand_sum, gradient_add,
         "Adds any number of tensors, with broadcasting.");
VARIADIC(Mean, "mean", TYPES_FLOAT, expand_mean, NULL,
         "The mean of its inputs at each position, with broadcasting; ReduceMean averages axes.");

static bool expand_clip(Builder *builder, const Node *node, const Value **results) {
    const Value *raised = combine(builder, "Max", node->inputs[0], node->inputs[1]);
    results[0] = combine(builder, "Min", raised, node->inputs[2]);
    return true;
}

ELEMENTWISE(Clip, .aliases = "clamp",
            .summary = "Limits each element to the range from min to max.",
            .example = "{\"inputs\": {\"input\": [-2, 0.5, 7], \"min\": 0, \"max\": 6}}",
            .inputs = PORTS(TYPED("input", TYPES_NUMBER),
                            {"min", .types = TYPES_NUMBER, .group = 1, .flags = PORT_OPTIONAL},
                            {"max", .types = TYPES_NUMBER, .group = 1, .flags = PORT_OPTIONAL}),
            .outputs = PORTS(TYPED("output", TYPES_NUMBER)), .expand = expand_clip);
