/* LSTM, GRU and RNN. Each becomes a Projection of all its inputs, and a Recurrence over the result.
 * Where cuDNN has a faster way to the whole layer, it becomes that. */
#include <math.h>

#include "kernels/ops/precision.h"
#include "kernels/ops/recurrent/cudnn_lstm.h"
#include "kernels/ops/recurrent/layer.h"
#include "kernels/ops/recurrent/recurrence.h"

/* Leaves a missing value missing. */
static const Value *cast(Builder *builder, const Value *value, DType dtype) {
    return value ? build_cast(builder, value, dtype) : NULL;
}

/* Exchanges `axis` with the one after it. */
static const Value *swap_axes(Builder *builder, const Value *value, int axis) {
    int64_t order[] = {0, 1, 2, 3};
    order[axis] = axis + 1;
    order[axis + 1] = axis;
    return value && builder->status == STATUS_OK ? build_transpose(builder, value, order) : value;
}

static void build_steps(Builder *builder, const Recurrence *r, const Value *const *layer,
                        const Value **results) {
    int64_t rows = r->gates * r->hidden;
    const Value *inputs[RECURRENCE_INPUTS] = {[IN_LENGTHS] = layer[LAYER_LENGTHS]};
    const Value *bias = cast(builder, layer[LAYER_B], r->wide);
    if (bias) {
        const Value *recurrent = build_slice(builder, bias, 1, rows, 2 * rows, 1);
        bias = build_slice(builder, bias, 1, 0, rows, 1);
        if (r->kind == CELL_GRU && r->phases == 1) /* its reset scales the bias too */
            inputs[IN_BIAS] = recurrent;
        else
            bias = BUILD(builder, "Add", bias, recurrent);
    }
    inputs[IN_GATES] = recurrence_project(builder, r, layer[LAYER_X], layer[LAYER_W], bias);

    const Value *weights = build_cast(builder, layer[LAYER_R], r->operand);
    inputs[IN_WEIGHTS] = weights;
    if (r->phases == 2) {
        inputs[IN_WEIGHTS] = build_slice(builder, weights, 1, 0, rows - r->hidden, 1);
        inputs[IN_WEIGHTS + 1] = build_slice(builder, weights, 1, rows - r->hidden, rows, 1);
    }
    inputs[IN_PEEPHOLES] = cast(builder, layer[LAYER_P], r->wide);
    inputs[IN_H] = cast(builder, layer[LAYER_H], r->wide);
    inputs[IN_C] = cast(builder, layer[LAYER_C], r->wide);

    const Value *outputs[RECURRENCE_OUTPUTS];
    recurrence_build(builder, r, inputs, outputs);
    results[LAYER_Y] = outputs[OUT_STEPS];
    results[LAYER_Y_H] = outputs[OUT_H];
    results[LAYER_Y_C] = outputs[OUT_C];
}

/* Inside, X is [T, B, features], Y is [T, B, D, H], and states are [D, B, H]. */
static bool expand_layer(Builder *builder, const Node *node, const Value **results) {
    Recurrence r;
    builder->status = layer_read(node, &r, builder->error);
    DType dtype = node->inputs[LAYER_X]->dtype;
    r.operand = precision_operand_type(builder, dtype);
    r.wide = dtype_widened(r.operand);
    if (builder->status != STATUS_OK)
        return true;

    bool batch_first = node_int(node, "layout");
    const Value *layer[LAYER_INPUTS] = {0}, *outputs[LAYER_OUTPUTS];
    for (int i = 0; i < node->input_count; i++) {
        bool swaps = batch_first && (i == LAYER_X || i == LAYER_H || i == LAYER_C);
        layer[i] = swaps ? swap_axes(builder, node->inputs[i], 0) : node->inputs[i];
    }
    if (!cudnn_lstm_build(builder, &r, layer, outputs))
        build_steps(builder, &r, layer, outputs);
    for (int i = 0; i < node->output_count; i++) {
        results[i] = build_cast(builder, outputs[i], dtype);
        if (batch_first || i == LAYER_Y)
            results[i] = swap_axes(builder, results[i], batch_first ? 0 : 1);
    }
    return true;
}

#define REQUIRED(name, aliases) \
    { name, aliases, TYPES_FLOAT, .group = 1 }
#define OPTIONAL(name, aliases) \
    { name, aliases, TYPES_FLOAT, .group = 1, .flags = PORT_OPTIONAL }

#define COMMON_INPUTS                                                                             \
    REQUIRED("X", NULL), REQUIRED("W", "weight_ih"), REQUIRED("R", "weight_hh"),                  \
        OPTIONAL("B", "bias"), {"sequence_lens", "lengths", TYPE(INT32), .flags = PORT_OPTIONAL}, \
        OPTIONAL("initial_h", "h_0")

#define COMMON_OUTPUTS OPTIONAL("Y", NULL), OPTIONAL("Y_h", "h_n")

#define COMMON_ATTRIBUTES                                                                       \
    {"hidden_size", .kind = ATTRIBUTE_INT},                                                     \
        {"direction", .kind = ATTRIBUTE_CHOICE,                                                 \
         .choices = CHOICES("forward", "reverse", "bidirectional")},                            \
        {"layout", .kind = ATTRIBUTE_FLAG}, {"clip", .kind = ATTRIBUTE_REAL, .real = INFINITY}, \
        {"activations", .kind = ATTRIBUTE_CHOICES, .choices = layer_function_names},            \
        {"activation_alpha", .kind = ATTRIBUTE_REALS}, {                                        \
        "activation_beta", .kind = ATTRIBUTE_REALS                                              \
    }

#define GATE_ORDER                                                                             \
    {                                                                                          \
        "gate_order", .kind = ATTRIBUTE_CHOICE, .choices = CHOICES("onnx", "pytorch"),         \
                      .warning = "gate_order was left out, so the gates are in ONNX's order; " \
                                 "weights from PyTorch need \"pytorch\""                       \
    }

static const Op lstm_op = {
    .name = "LSTM",
    .summary = "A layer of long short-term memory, run over a batch of sequences.",
    .example = "{\"inputs\": {\"X\": [[[1, 2, 3], [0, 1, 0]]], "
               "\"W\": [[[0.1, 0, 0], [0, 0.2, 0], [0, 0, 0.3], [0.1, 0.1, 0.1]]], "
               "\"R\": [[[0.5], [-0.5], [0.25], [1]]], \"B\": [[0, 0, 1, 0, 0, 0, 0, 0]]}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS(COMMON_INPUTS, OPTIONAL("initial_c", "c_0"), OPTIONAL("P", NULL)),
    .outputs = PORTS(COMMON_OUTPUTS, OPTIONAL("Y_c", "c_n")),
    .attributes =
        ATTRIBUTES(COMMON_ATTRIBUTES, GATE_ORDER, {"input_forget", .kind = ATTRIBUTE_FLAG}),
    .algorithms = RECURRENT_ALGORITHMS,
    .traits = &(const CellKind){CELL_LSTM},
    .infer = layer_infer,
    .expand = expand_layer,
};
OP_REGISTER(lstm_op);

static const Op gru_op = {
    .name = "GRU",
    .summary = "A layer of gated recurrent units, run over a batch of sequences.",
    .example = "{\"inputs\": {\"X\": [[[1, 2]], [[0, -1]]], "
               "\"W\": [[[0.1, 0], [0, 0.2], [0.3, 0.3]]], \"R\": [[[0.5], [-0.5], [1]]]}, "
               "\"attributes\": {\"linear_before_reset\": true}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS(COMMON_INPUTS),
    .outputs = PORTS(COMMON_OUTPUTS),
    .attributes = ATTRIBUTES(COMMON_ATTRIBUTES, GATE_ORDER,
                             {"linear_before_reset", .kind = ATTRIBUTE_FLAG,
                              .warning = "linear_before_reset is 0 here, as in ONNX; PyTorch's GRU "
                                         "is the form with 1"}),
    .algorithms = RECURRENT_ALGORITHMS,
    .traits = &(const CellKind){CELL_GRU},
    .infer = layer_infer,
    .expand = expand_layer,
};
OP_REGISTER(gru_op);

static const Op rnn_op = {
    .name = "RNN",
    .summary = "A simple recurrent layer, run over a batch of sequences.",
    .example = "{\"inputs\": {\"X\": [[[1, 2]], [[0, -1]], [[3, 1]]], \"W\": [[[0.1, 0.2]]], "
               "\"R\": [[[0.5]]], \"B\": [[0.1, 0]]}, "
               "\"attributes\": {\"hidden_size\": 1, \"activations\": [\"Sigmoid\"]}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS(COMMON_INPUTS),
    .outputs = PORTS(COMMON_OUTPUTS),
    .attributes = ATTRIBUTES(COMMON_ATTRIBUTES),
    .algorithms = RECURRENT_ALGORITHMS,
    .traits = &(const CellKind){CELL_RNN},
    .infer = layer_infer,
    .expand = expand_layer,
};
OP_REGISTER(rnn_op);
