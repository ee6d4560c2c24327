/* ThinLinear: a layer of a decoding step, with the norm before it. Only GPUs have it. */
#include "kernels/ops/decode/decode.h"
#include "kernels/ops/epilogue.h"

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    outputs[0].shape =
        SHAPE(node->inputs[THIN_X]->shape.dims[0], node->inputs[THIN_W]->shape.dims[0]);
    return STATUS_OK;
}

static int features_axis(const Node *node) {
    (void)node;
    return 1;
}

const Op thin_linear_op = {
    .name = "ThinLinear",
    .summary = "Normalises a few rows, multiplies them by a weight and applies an epilogue.",
    .flags = OP_INTERNAL | OP_PRODUCT | OP_EPILOGUE,
    .inputs = PORTS({"X", .types = TYPES_FLOAT}, {"W", .types = TYPE(FP16) | TYPE(BF16)},
                    {"bias", .types = TYPES_FLOAT, .flags = PORT_OPTIONAL},
                    {"residual", .types = TYPES_FLOAT, .flags = PORT_OPTIONAL},
                    {"scale", .types = TYPE(FP32), .flags = PORT_OPTIONAL},
                    {"shift", .types = TYPE(FP32), .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .type_attribute = "to"}),
    .attributes = ATTRIBUTES({"norm", .kind = ATTRIBUTE_INT}, {"epsilon", .kind = ATTRIBUTE_REAL},
                             {"to", .kind = ATTRIBUTE_DTYPE, .required = true}, EPILOGUE_ATTRIBUTE),
    .traits = &(const EpilogueTraits){features_axis},
    .infer = infer,
};
OP_REGISTER(thin_linear_op);
