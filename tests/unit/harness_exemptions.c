/* The ops that the harness spares some of its demands. Each list has one name a line. */
#include <string.h>

#include "tests/unit/harness.h"

/* clang-format off */

/* Asking for their gradient is refused. */
static const char *const without_gradient[] = {
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    NULL,
};

/* Their inputs constrain one another too much to be drawn at random, in other shapes and types.
 * Case files and ONNX's node tests check them. */
static const char *const not_swept[] = {
    "Adagrad",
    "Adam",
    "Constant",
    "ConstantOfShape",
    "Momentum",
    "Shape",
    "Size",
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

bool harness_sweeps(const Op *op) {
    return !op->evaluate && !is_listed(not_swept, op);
}
