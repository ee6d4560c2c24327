/* A product or convolution of two dequantised tensors runs on their bytes, and is scaled after. */
#include "kernels/ops/conv/conv_build.h"
#include "kernels/ops/quantize/quantize.h"
#include "kernels/ops/reduce/axes.h"
#include "scheduler/passes/optimise/optimiser.h"

/* INT32 could not hold a longer sum of products of differences of bytes. */
enum { MOST_TERMS = INT32_MAX / (UINT8_MAX * UINT8_MAX) };
enum { NO_AXIS = -1 };

bool match_codes(const Value *value, int axis, Codes *codes) {
    const Node *node = match_producer(value, "DequantizeLinear");
    if (!node || !dtype_in(node->inputs[0]->dtype, TYPES_QUANTIZED_BYTE))
        return false;
    *codes = (Codes){node->inputs[0], node->inputs[1], node->inputs[2]};
    if (codes->zero_point && match_exactly(codes->zero_point, 0))
        codes->zero_point = NULL;
    if (shape_count(&codes->scale->shape) == 1)
        return true;
    return node_int(node, "block_size") == 0 && axes_of_attribute(node).list[0] == axis;
}

static const Value *bias_of(const Node *node) {
    return node->input_count > 2 ? node->inputs[2] : NULL;
}

static void claim(Optimiser *optimiser, const Node *node, const Codes *a, const Codes *b) {
    optimiser_claim(optimiser, node,
                    INPUTS(a->bytes, a->scale, a->zero_point, b->bytes, b->scale, b->zero_point,
                           bias_of(node)));
}

/* A scale or zero point as a new vector; NULL for NULL. */
static const Value *vector_of(Optimiser *optimiser, const Value *value) {
    if (!value)
        return NULL;
    return build_reshape(optimiser->builder, optimiser_value(optimiser, value),
                         SHAPE(shape_count(&value->shape)));
}

static const Value *scale_of(Optimiser *optimiser, const Codes *codes) {
    return build_cast(optimiser->builder, vector_of(optimiser, codes->scale), DTYPE_FP32);
}

/* Tensor cores want a weight stored [out, in]. The product takes in the last transpose, and the one
 * before that is done once. */
static const Value *right_operand(Optimiser *optimiser, const Value *b, bool transposed) {
    const int64_t swap[] = {1, 0};
    const Value *value = optimiser_value(optimiser, b);
    bool relays = !transposed && b->shape.rank == 2 && optimiser->fixed[b->id];
    if (relays)
        value = build_transpose(optimiser->builder, value, swap);
    return transposed || relays ? build_transpose(optimiser->builder, value, swap) : value;
}

static bool is_plain_gemm(const Node *node) {
    return match_op(node, "Gemm") && !node_int(node, "transA") && node_real(node, "alpha") == 1 &&
           node_real(node, "beta") == 1;
}

static bool rewrite_product(Optimiser *optimiser, const Node *node) {
    const Shape *left = &node->inputs[0]->shape, *right = &node->inputs[1]->shape;
    bool transposed =
        match_op(node, "Linear") || (match_op(node, "Gemm") && node_int(node, "transB"));
    Codes a, b;
    if (left->rank < 2 || right->rank < 2 || left->dims[left->rank - 1] > MOST_TERMS ||
        !match_codes(node->inputs[0], NO_AXIS, &a) ||
        !match_codes(node->inputs[1], transposed ? 0 : right->rank - 1, &b))
        return false;

    claim(optimiser, node, &a, &b);
    Builder *builder = optimiser->builder;
    const Value *inputs[4] = {optimiser_value(optimiser, a.bytes)};
    inputs[1] = right_operand(optimiser, b.bytes, transposed);
    inputs[2] = vector_of(optimiser, a.zero_point);
    inputs[3] = vector_of(optimiser, b.zero_point);
    const Value *sums = build_one(builder, "MatMulInteger", (Inputs){4, inputs}, NULL);
    const Value *a_scale = scale_of(optimiser, &a);
    const Value *y = precision_dequantize(builder, sums, a_scale, scale_of(optimiser, &b));
    if (bias_of(node))
        y = BUILD(builder, "Add", y, optimiser_value(optimiser, node->inputs[2]));
    return optimiser_replace(optimiser, node, y);
}

/* For those that byte_layer.c does not take. cuDNN's INT8 engines know no zero points. */
static bool is_symmetric(const Codes *codes) {
    return codes->bytes->dtype == DTYPE_INT8 && !codes->zero_point;
}

static Quantized quantized_of(Optimiser *optimiser, const Codes *codes) {
    const Value *scale = scale_of(optimiser, codes);
    return (Quantized){optimiser_value(optimiser, codes->bytes), scale};
}

static bool rewrite_conv(Optimiser *optimiser, const Node *node) {
    const Shape *filters = &node->inputs[1]->shape;
    Codes x, w;
    Convolution conv;
    Error unused;
    if (!match_codes(node->inputs[0], NO_AXIS, &x) || !match_codes(node->inputs[1], 0, &w) ||
        !is_symmetric(&x) || !is_symmetric(&w) ||
        shape_span(filters, 1, filters->rank) > MOST_TERMS ||
        conv_read(node, &conv, &unused) != STATUS_OK)
        return false;

    claim(optimiser, node, &x, &w);
    Quantized image = quantized_of(optimiser, &x);
    const Value *y =
        conv_build_quantized(optimiser->builder, &conv, image, quantized_of(optimiser, &w));
    const Value *inputs[] = {image.value, NULL, optimiser_value(optimiser, node->inputs[2])};
    Node biased = *node;
    biased.inputs = inputs;
    return optimiser_replace(optimiser, node, conv_build_bias(optimiser->builder, &biased, y));
}

bool rule_quantized(Optimiser *optimiser, const Node *node) {
    Precision asked = optimiser->builder->options->precision;
    const Value *y = node->outputs[0];
    if ((asked != PRECISION_NATIVE && asked != PRECISION_INT8) || node->algorithm ||
        y->dtype != DTYPE_FP32 || shape_count(&y->shape) == 0)
        return false;
    if (match_op(node, "Conv"))
        return !match_byte_conv(optimiser, node) && rewrite_conv(optimiser, node);
    bool multiplies = match_op(node, "MatMul") || match_op(node, "Linear") || is_plain_gemm(node);
    return multiplies && rewrite_product(optimiser, node);
}
