/* Dropout: a mask that a kernel draws, and arithmetic that fuses, forward and backward. */
#include "kernels/ops/dropout/dropout.h"

#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/ops/gradient/rules.h"
#include "kernels/ops/single.h"

enum { DATA, RATIO, TRAINING_MODE };

static double number_or(const Value *value, double otherwise) {
    return value ? dtype_load(value->dtype, value->constant, 0) : otherwise;
}

double dropout_ratio(const Node *node) {
    bool training = number_or(node->inputs[TRAINING_MODE], false) != 0;
    return training ? number_or(node->inputs[RATIO], 0.5) : 0;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(single_check(node, RATIO, error));
    TRY(single_check(node, TRAINING_MODE, error));
    double ratio = dropout_ratio(node);
    if (!(ratio >= 0 && ratio < 1))
        return INVALID(error, "inputs.ratio", "ratio is %g, but must be at least 0 and below 1",
                       ratio);
    return op_infer_same(node, outputs, error);
}

static const Value *build_mask(Builder *builder, const Node *node, double ratio) {
    ValueType type = {DTYPE_BOOL, node->inputs[DATA]->shape};
    Node *mask =
        build_typed(builder, &dropout_mask_op, (Inputs){0}, 1, &type, &ratio, sizeof ratio);
    if (!mask)
        return node->inputs[DATA];
    mask->attributes[0] = *node_attribute(node, "seed");
    return mask->outputs[0];
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *data = node->inputs[DATA];
    double ratio = dropout_ratio(node);
    if (ratio == 0) {
        results[0] = data;
        results[1] = build_broadcast(builder, build_scalar(builder, DTYPE_BOOL, true), data->shape);
        return true;
    }
    results[1] = build_mask(builder, node, ratio);
    const Value *wide =
        build_cast(builder, data, data->dtype == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32);
    const Value *scaled = single_apply(builder, "Mul", wide, 1 / (1 - ratio));
    results[0] = build_cast(builder, gradient_mask(builder, results[1], scaled), data->dtype);
    return true;
}

#define DROPOUT_TYPES (TYPES_FLOAT | TYPES_FP8)

static const Op dropout_op = {
    .name = "Dropout",
    .summary = "In training mode, zeroes a random share of the elements and scales the rest up to "
               "keep the mean. Otherwise returns its input.",
    .example = "{\"inputs\": {\"data\": [1, 2, 3]}}",
    .flags = OP_RANDOM,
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
