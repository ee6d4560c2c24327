/* Reading a node's epilogue, and applying it on the CPU. */
#include "kernels/ops/epilogue.h"

#include <math.h>
#include <string.h>

static const AttributeSpec attribute = EPILOGUE_ATTRIBUTE;

static Activation activation_named(const char *name) {
    for (int i = 0; attribute.choices[i]; i++)
        if (strcmp(attribute.choices[i], name) == 0)
            return (Activation)i;
    return ACTIVATION_NONE;
}

const char *epilogue_activation_choice(const Op *op) {
    Activation activation = activation_named(op->name);
    return activation == ACTIVATION_NONE ? NULL : attribute.choices[activation];
}

Activation epilogue_activation(const Node *node) {
    return activation_named(node_attribute(node, attribute.name)->choice);
}

static int given_input(const Node *node, const char *name) {
    int position = op_input_index(node->op, name);
    return position >= 0 && node->inputs[position] ? position : -1;
}

Epilogue epilogue_of(const Node *node) {
    const EpilogueTraits *traits = node->op->traits;
    const Value *y = node->outputs[0];
    int axis = traits->bias_axis(node);
    return (Epilogue){
        .dtype = y->dtype,
        .outer = shape_span(&y->shape, 0, axis),
        .channels = y->shape.dims[axis],
        .inner = shape_span(&y->shape, axis + 1, y->shape.rank),
        .bias_input = given_input(node, "bias"),
        .residual_input = given_input(node, "residual"),
        .activation = epilogue_activation(node),
    };
}

EpilogueData epilogue_data(const Epilogue *epilogue, const Launch *launch) {
    return (EpilogueData){
        .bias = epilogue->bias_input < 0 ? NULL : launch->inputs[epilogue->bias_input],
        .residual = epilogue->residual_input < 0 ? NULL : launch->inputs[epilogue->residual_input],
    };
}

double epilogue_activate(Activation activation, double x) {
    const double cubic = 0.044715;
    switch (activation) {
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_GELU:
        return x * (erfc(-x * M_SQRT1_2) / 2);
    case ACTIVATION_GELU_TANH:
        return x / (1 + exp(-2 * sqrt(M_2_PI) * (x + cubic * x * x * x)));
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_TANH:
        return tanh(x);
    default:
        return x;
    }
}

double epilogue_finish(const Epilogue *epilogue, const Launch *launch, int64_t index,
                       double result) {
    if (epilogue->bias_input >= 0)
        result += dtype_load(epilogue->dtype, launch->inputs[epilogue->bias_input],
                             index / epilogue->inner % epilogue->channels);
    if (epilogue->residual_input >= 0)
        result += dtype_load(epilogue->dtype, launch->inputs[epilogue->residual_input], index);
    return epilogue_activate(epilogue->activation, result);
}

/* By a mask, since a branch on the sign would be mispredicted half of the time. */
static void rectify(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        bits &= values[i] < 0 ? 0 : UINT32_MAX;
        memcpy(&values[i], &bits, sizeof bits);
    }
}

void epilogue_apply(const Epilogue *epilogue, const Launch *launch) {
    if (epilogue_is_empty(epilogue))
        return;
    void *y = launch->outputs[0];
    int64_t count = epilogue->outer * epilogue->channels * epilogue->inner;
    bool has_addend = epilogue->bias_input >= 0 || epilogue->residual_input >= 0;
    if (!has_addend && epilogue->activation == ACTIVATION_RELU && epilogue->dtype == DTYPE_FP32) {
        rectify(y, count);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        dtype_store(epilogue->dtype, y, i,
                    epilogue_finish(epilogue, launch, i, dtype_load(epilogue->dtype, y, i)));
}
