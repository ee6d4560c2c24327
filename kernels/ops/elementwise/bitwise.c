/* Elementwise ops on the bits of integers. */
#include "kernels/ops/elementwise/elementwise.h"

#define BITWISE(op, sentence)                                                                    \
    ELEMENTWISE(op, .summary = (sentence), .example = EXAMPLE_PAIR,                              \
                .inputs =                                                                        \
                    PORTS(TYPED("A", TYPES_INTEGER), {"B", "other", TYPES_INTEGER, .group = 1}), \
                .outputs = PORTS(TYPED("C", TYPES_INTEGER)))

BITWISE(BitwiseAnd, "The bits that are set in both A and B, with broadcasting.");
BITWISE(BitwiseOr, "The bits that are set in A or B, with broadcasting.");
BITWISE(BitwiseXor, "The bits that are set in exactly one of A and B, with broadcasting.");

ELEMENTWISE(BitwiseNot, .summary = "Flips every bit.", .example = "{\"inputs\": {\"X\": [0, 5]}}",
            .inputs = PORTS(TYPED("X", TYPES_INTEGER)),
            .outputs = PORTS(TYPED("Y", TYPES_INTEGER)));

#define SHIFT_PORTS                                                          \
    .inputs = PORTS(TYPED("X", TYPES_UNSIGNED), TYPED("Y", TYPES_UNSIGNED)), \
    .outputs = PORTS(TYPED("Z", TYPES_UNSIGNED))

ELEMENTWISE(ShiftLeft, .summary = "BitShift to the left.", .flags = OP_INTERNAL, SHIFT_PORTS);
ELEMENTWISE(ShiftRight, .summary = "BitShift to the right.", .flags = OP_INTERNAL, SHIFT_PORTS);

static bool expand_shift(Builder *builder, const Node *node, const Value **results) {
    const char *op = node_chose(node, "direction", "LEFT") ? "ShiftLeft" : "ShiftRight";
    results[0] = BUILD(builder, op, node->inputs[0], node->inputs[1]);
    return true;
}

ELEMENTWISE(BitShift, .summary = "Moves the bits of X by Y places, with broadcasting.",
            .example = "{\"inputs\": {\"X\": [16, 4, 1], \"Y\": [1, 2, 3]}, "
                       "\"attributes\": {\"direction\": \"LEFT\"}}",
            SHIFT_PORTS,
            .attributes = ATTRIBUTES({"direction", .kind = ATTRIBUTE_CHOICE, .required = true,
                                      .choices = CHOICES("LEFT", "RIGHT")}),
            .expand = expand_shift);
