/* The ops that the harness spares some of its demands. Each list has one name a line. */
#include <string.h>

#include "tests/unit/harness.h"

/* clang-format off */

/* Asking for their gradient is refused. */
static const char *const without_gradient[] = {
    "BitCast",
    NULL,
};

/* They take no FP64, so their gradients have no reference here. */
static const char *const without_fp64[] = {
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    NULL,
};

/* Their inputs constrain one another too much to be drawn at random, in other shapes and types.
 * Case files and ONNX's node tests check them. */
static const char *const not_swept[] = {
    "Adagrad",
    "Adam",
    "Bernoulli",
    "BitCast",
    "BlackmanWindow",
    "Constant",
    "ConstantOfShape",
    "HammingWindow",
    "HannWindow",
    "Momentum",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Shape",
    "Size",
    NULL,
};

/* They check their indices within an expansion, and small shapes put the example's out of range. */
static const char *const checking_indices[] = {
    "MaxUnpool",
    "ReverseSequence",
    NULL,
};

/* clang-format on */

static bool is_listed(const char *const *names, const Op *op) {
    for (; *names; names++)
        if (strcmp(*names, op->name) == 0)
            return true;
    return false;
}

bool harness_expects_gradient(const Op *op) {
    return !is_listed(without_gradient, op);
}

bool harness_sweeps(const Op *op, Direction direction) {
    if (direction != DIRECTION_FORWARD && is_listed(without_fp64, op))
        return false;
    return !op->evaluate && !(op->flags & OP_PROCEDURE) && !is_listed(not_swept, op);
}

bool harness_expects_faults(const Op *op) {
    return op->explain_fault || is_listed(checking_indices, op);
}
