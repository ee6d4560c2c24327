/* Elementwise ops that make or take BOOL: comparisons, logic and Where. */
#include <math.h>

#include "kernels/ops/elementwise/elementwise.h"

#define NUMBER_OR_BOOL (TYPES_NUMBER | TYPE(BOOL))
#define EXAMPLE_LOGIC "{\"inputs\": {\"A\": [[true], [false]], \"B\": [true, false]}}"

#define PREDICATE(op, words, set, sample, sentence)                                  \
    ELEMENTWISE(op, .aliases = (words), .summary = (sentence), .example = (sample),  \
                .inputs = PORTS(TYPED("A", set), {"B", "other", (set), .group = 1}), \
                .outputs = PORTS({"C", .types = TYPE(BOOL)}))

PREDICATE(Equal, "eq", NUMBER_OR_BOOL, EXAMPLE_PAIR, "Where A equals B, with broadcasting.");
PREDICATE(Less, "lt", TYPES_NUMBER, EXAMPLE_PAIR, "Where A is less than B, with broadcasting.");
PREDICATE(LessOrEqual, "le less_equal", TYPES_NUMBER, EXAMPLE_PAIR,
          "Where A is at most B, with broadcasting.");
PREDICATE(Greater, "gt", TYPES_NUMBER, EXAMPLE_PAIR,
          "Where A is greater than B, with broadcasting.");
PREDICATE(GreaterOrEqual, "ge greater_equal", TYPES_NUMBER, EXAMPLE_PAIR,
          "Where A is at least B, with broadcasting.");
PREDICATE(And, "logical_and", TYPE(BOOL), EXAMPLE_LOGIC,
          "Where both A and B are true, with broadcasting.");
PREDICATE(Or, "logical_or", TYPE(BOOL), EXAMPLE_LOGIC, "Where A or B is true, with broadcasting.");
PREDICATE(Xor, "logical_xor", TYPE(BOOL), EXAMPLE_LOGIC,
          "Where exactly one of A and B is true, with broadcasting.");

ELEMENTWISE(Not, .aliases = "logical_not", .summary = "Where X is false.",
            .example = "{\"inputs\": {\"X\": [true, false]}}",
            .inputs = PORTS(TYPED("X", TYPE(BOOL))), .outputs = PORTS(TYPED("Y", TYPE(BOOL))));

ELEMENTWISE(IsNaN, .summary = "Where X is not a number.",
            .example = "{\"inputs\": {\"X\": [1, \"NaN\"]}}",
            .inputs = PORTS(TYPED("X", TYPES_FLOAT | TYPES_FP8)),
            .outputs = PORTS({"Y", .types = TYPE(BOOL)}));

static bool expand_is_inf(Builder *builder, const Node *node, const Value **results) {
    const Value *x = build_cast(builder, node->inputs[0], dtype_widened(node->inputs[0]->dtype));
    bool positive = node_int(node, "detect_positive"), negative = node_int(node, "detect_negative");
    if (positive && negative)
        x = BUILD(builder, "Abs", x);
    double sought = negative ? -INFINITY : NAN; /* nothing equals NaN */
    results[0] =
        BUILD(builder, "Equal", x, build_scalar(builder, x->dtype, positive ? INFINITY : sought));
    return true;
}

ELEMENTWISE(IsInf, .summary = "Where X is infinite.",
            .example = "{\"inputs\": {\"X\": [1, \"-Infinity\"]}}",
            .inputs = PORTS(TYPED("X", TYPES_FLOAT | TYPES_FP8)),
            .outputs = PORTS({"Y", .types = TYPE(BOOL)}),
            .attributes = ATTRIBUTES({"detect_negative", .kind = ATTRIBUTE_FLAG, .integer = 1},
                                     {"detect_positive", .kind = ATTRIBUTE_FLAG, .integer = 1}),
            .expand = expand_is_inf);

ELEMENTWISE(Where,
            .summary = "Takes X where the condition is true and Y elsewhere, with broadcasting.",
            .example = "{\"inputs\": {\"condition\": [true, false], \"X\": [1, 2], \"Y\": 0}}",
            .inputs = PORTS({"condition", .types = TYPE(BOOL)}, TYPED("X", NUMBER_OR_BOOL),
                            {"Y", "other", NUMBER_OR_BOOL, .group = 1}),
            .outputs = PORTS(TYPED("output", NUMBER_OR_BOOL)), .gradient = gradient_where);
