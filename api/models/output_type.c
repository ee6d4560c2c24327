#include "api/models/output_type.h"

#include <string.h>

#include "kernels/core/typing.h"
#include "kernels/core/util.h"

/* Ops whose shape rule overrides the type that their ports give. The result has the type that the
 * attribute names, else that of the input, else the port's. */
static const struct {
    const char *op;
    const char *attribute;
    const char *input;
} own_types[] = {
    {"Bernoulli", "dtype", "input"},         {"DequantizeLinear", "output_dtype", "x_scale"},
    {"EyeLike", "dtype", "input"},           {"QuantizeLinear", "output_dtype", NULL},
    {"RMSNormalization", NULL, "scale"},     {"RandomNormalLike", "dtype", "input"},
    {"RandomUniformLike", "dtype", "input"},
};

static DType own_type(const Node *node, const char *attribute, const char *input, DType of_port) {
    const Attribute *named = attribute ? node_attribute(node, attribute) : NULL;
    if (named && named->given && named->integer != DTYPE_NONE)
        return named->integer > 0 && named->integer < DTYPE_END ? (DType)named->integer
                                                                : DTYPE_NONE;
    const Value *like = input ? node->inputs[op_input_index(node->op, input)] : NULL;
    return like ? like->dtype : of_port;
}

DType output_type_without_shapes(const Node *node, int output, DType of_port) {
    const Op *op = node->op;
    if (op->flags & OP_CONTROL || op_port_at(op->outputs, output)->flags & PORT_TYPED_BY_DATA)
        return DTYPE_NONE;
    if (strcmp(op->name, "ConstantOfShape") == 0) {
        const AttributeTensor *value = node_attribute(node, "value")->tensor;
        return value ? value->dtype : DTYPE_FP32;
    }
    for (int i = 0; i < COUNT_OF(own_types); i++)
        if (strcmp(op->name, own_types[i].op) == 0)
            return own_type(node, own_types[i].attribute, own_types[i].input, of_port);
    return of_port;
}
