/* QLinearMatMul, which is MatMulInteger rescaled, and what QLinearConv shares with it. */
#include "kernels/ops/quantize/qlinear.h"

#include "kernels/ops/matmul/matmul.h"

Node qlinear_plain_node(const Node *node, const Value *operands[2]) {
    operands[0] = node->inputs[QLINEAR_A];
    operands[1] = node->inputs[QLINEAR_B];
    Node plain = *node;
    plain.inputs = operands;
    plain.input_count = 2;
    return plain;
}

Status qlinear_check_output(const Node *node, Error *error) {
    TRY(single_check(node, QLINEAR_Y_SCALE, error));
    return single_check(node, QLINEAR_Y_ZERO_POINT, error);
}

const Value *qlinear_requantize(Builder *builder, const Node *node, const Value *sums,
                                const Value *a_scale, const Value *b_scale) {
    a_scale = build_cast(builder, a_scale, DTYPE_FP32);
    const Value *scale = BUILD(builder, "Mul", a_scale, build_cast(builder, b_scale, DTYPE_FP32));
    scale = BUILD(builder, "Div", scale, single_build(builder, node, QLINEAR_Y_SCALE, DTYPE_FP32));
    const Value *steps = BUILD(builder, "Mul", build_cast(builder, sums, DTYPE_FP32), scale);
    const Value *zero = single_build(builder, node, QLINEAR_Y_ZERO_POINT, DTYPE_FP32);
    return quantize_round(builder, steps, zero, node->outputs[0]->dtype);
}

static Shape matrices_of(const Node *node, int operand) {
    return matmul_as_matrix(node->inputs[operand]->shape, operand == QLINEAR_B);
}

/* Of a scale or zero point. A vector lies along a's rows, and along b's columns. */
static Shape parameter_shape(const Node *node, int input) {
    return matmul_as_matrix(node->inputs[input]->shape, input < QLINEAR_B);
}

static Status check_parameters(const Node *node, int operand, Error *error) {
    Shape lines = matrices_of(node, operand);
    lines.dims[lines.rank - (operand == QLINEAR_A ? 1 : 2)] = 1;
    for (int input = operand + QLINEAR_SCALE; input <= operand + QLINEAR_ZERO_POINT; input++) {
        Shape given = parameter_shape(node, input);
        if (!shape_broadcasts_to(&given, &lines))
            return INVALID_INPUT(
                error, node, input, "%s is %s, but it must be one number, or one for each %s: %s",
                node->op->inputs[input].name, shape_text(&node->inputs[input]->shape).text,
                operand == QLINEAR_A ? "row of a" : "column of b", shape_text(&lines).text);
    }
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Value *operands[2];
    Node plain = qlinear_plain_node(node, operands);
    TRY(matmul_infer(&plain, outputs, error));
    TRY(check_parameters(node, QLINEAR_A, error));
    TRY(check_parameters(node, QLINEAR_B, error));
    return qlinear_check_output(node, error);
}

static const Value *scale_of(Builder *builder, const Node *node, int operand) {
    int input = operand + QLINEAR_SCALE;
    return build_reshape(builder, node->inputs[input], parameter_shape(node, input));
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *a = build_reshape(builder, node->inputs[QLINEAR_A], matrices_of(node, QLINEAR_A));
    const Value *b = build_reshape(builder, node->inputs[QLINEAR_B], matrices_of(node, QLINEAR_B));
    const Value *sums =
        BUILD(builder, "MatMulInteger", a, b, node->inputs[QLINEAR_A + QLINEAR_ZERO_POINT],
              node->inputs[QLINEAR_B + QLINEAR_ZERO_POINT]);
    const Value *a_scale = scale_of(builder, node, QLINEAR_A);
    const Value *y =
        qlinear_requantize(builder, node, sums, a_scale, scale_of(builder, node, QLINEAR_B));
    results[0] = build_reshape(builder, y, node->outputs[0]->shape);
    return true;
}

static const Op qlinear_matmul_op = {
    .name = "QLinearMatMul",
    .summary = "Multiplies quantised matrices with exact sums, and quantises the product.",
    .example = "{\"inputs\": {\"a\": [[11, 7], [10, 200]], \"a_scale\": 0.5, \"a_zero_point\": 8, "
               "\"b\": [[1, 4], [2, 5]], \"b_scale\": 0.25, \"b_zero_point\": 1, "
               "\"y_scale\": 1, \"y_zero_point\": 10}}",
    .inputs = PORTS(QLINEAR_INPUTS("a", "b")),
    .outputs = QLINEAR_OUTPUTS,
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(qlinear_matmul_op);
