/* Dropout, where it drops nothing: in inference, or with a ratio of 0. */
#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/ops/single.h"

enum { DATA, RATIO, TRAINING_MODE };

static double number_or(const Value *value, double otherwise) {
    return value ? dtype_load(value->dtype, value->constant, 0) : otherwise;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(single_check(node, RATIO, error));
    TRY(single_check(node, TRAINING_MODE, error));
    double ratio = number_or(node->inputs[RATIO], 0.5);
    if (number_or(node->inputs[TRAINING_MODE], false) != 0 && ratio != 0)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "inputs.training_mode",
                       "training_mode with a ratio of %g is not supported; set training_mode to "
                       "false, or multiply by a mask of your own",
                       ratio);
    return op_infer_same(node, outputs, error);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    results[0] = node->inputs[DATA];
    if (node->outputs[1])
        results[1] =
            build_broadcast(builder, build_scalar(builder, DTYPE_BOOL, true), results[0]->shape);
    return true;
}

#define DROPOUT_TYPES (TYPES_FLOAT | TYPES_FP8)

static const Op dropout_op = {
    .name = "Dropout",
    .summary = "Returns its input, as in inference; training with a ratio above 0 is refused.",
    .example = "{\"inputs\": {\"data\": [1, 2, 3]}}",
    .inputs = PORTS(TYPED("data", DROPOUT_TYPES),
                    {"ratio", "p", DROPOUT_TYPES, .flags = PORT_OPTIONAL | PORT_HOST},
                    {"training_mode", "training", TYPE(BOOL), .flags = PORT_OPTIONAL | PORT_HOST}),
    .outputs = PORTS(TYPED("output", DROPOUT_TYPES),
                     {"mask", .types = TYPE(BOOL), .flags = PORT_OPTIONAL}),
    .attributes = ATTRIBUTES({"seed", .kind = ATTRIBUTE_INT}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(dropout_op);
