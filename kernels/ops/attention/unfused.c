/* Unfused attention: a product, a softmax over the whole matrix of scores, and another product. */
#include <float.h>

#include "kernels/ops/attention/attention.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/reduce/axes.h"

static const Value *reduce_rows(Builder *builder, const Value *value, const char *kind) {
    Axes last = axes_range(3, 4);
    return axes_reduce(builder, value, kind, &last);
}

/* A row that is all minus infinity gets a finite maximum, so its powers are 0, and a sum of 1,
 * which every other row reaches anyway. */
static bool expand_softmax(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[0], *one = build_scalar(builder, x->dtype, 1);
    const Value *lowest =
        build_scalar(builder, x->dtype, x->dtype == DTYPE_FP64 ? -DBL_MAX : -FLT_MAX);
    const Value *top = BUILD(builder, "Max", reduce_rows(builder, x, "max"), lowest);
    const Value *powers = BUILD(builder, "Exp", BUILD(builder, "Sub", x, top));
    const Value *sum = BUILD(builder, "Max", reduce_rows(builder, powers, "sum"), one);
    results[0] = BUILD(builder, "Mul", powers, BUILD(builder, "Div", one, sum));
    return true;
}

static void differentiate_softmax(Builder *builder, const Node *node, const Backward *backward) {
    const Value *y = node->outputs[0], *dy = backward->output_grads[0];
    const Value *mean = reduce_rows(builder, BUILD(builder, "Mul", y, dy), "sum");
    backward->input_grads[0] = BUILD(builder, "Mul", y, BUILD(builder, "Sub", dy, mean));
}

static const Op masked_softmax_op = {
    .name = "MaskedSoftmax",
    .summary = "Softmax over the keys of attention's scores, with zeros for a row that is masked.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"X", NULL, TYPE(FP32) | TYPE(FP64), 1}),
    .outputs = PORTS({"Y", NULL, TYPE(FP32) | TYPE(FP64), 1}),
    .infer = op_infer_same,
    .expand = expand_softmax,
    .gradient = differentiate_softmax,
};
OP_REGISTER(masked_softmax_op);

static ProductSpec spec_of(const Node *node) {
    return (ProductSpec){node->inputs[0], node->inputs[1], .transpose_b = node_int(node, "scoring"),
                         .alpha = node_real(node, "alpha"), .output = (DType)node_int(node, "to")};
}

static Status infer_product(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    outputs[0].shape = node->inputs[0]->shape;
    outputs[0].shape.dims[3] = node->inputs[1]->shape.dims[node_int(node, "scoring") ? 2 : 3];
    return STATUS_OK;
}

/* The weights of a long row are so small that 8 bits would lose them all beside those of a short
 * one, so each row is first stretched to reach 1. */
static const Value *mix_quantized(Builder *builder, ProductSpec spec) {
    DType wanted = spec.output, wide = dtype_widened(wanted);
    const Value *weights = build_cast(builder, spec.a, wide);
    const Value *least = build_scalar(builder, wide, FLT_MIN);
    const Value *top = BUILD(builder, "Max", reduce_rows(builder, weights, "max"), least);
    spec.a = build_cast(builder, BUILD(builder, "Div", weights, top), spec.b->dtype);
    spec.output = wide;
    return build_cast(builder, BUILD(builder, "Mul", product_multiply(builder, spec), top), wanted);
}

static bool expand_product(Builder *builder, const Node *node, const Value **results) {
    ProductSpec spec = spec_of(node);
    bool stretches = !spec.transpose_b && precision_quantized_type(builder, spec.a->dtype);
    results[0] = stretches ? mix_quantized(builder, spec) : product_multiply(builder, spec);
    return true;
}

static void differentiate_product(Builder *builder, const Node *node, const Backward *backward) {
    product_differentiate(builder, node, spec_of(node), backward);
}

static const Op head_product_op = {
    .name = "HeadProduct",
    .summary = "Queries times transposed keys if `scoring`, and else weights times values.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS({"A", NULL, TYPES_FLOAT, 1}, {"B", NULL, TYPES_FLOAT, 1}),
    .outputs = PORTS({"Y", NULL, TYPES_FLOAT, .type_attribute = "to"}),
    .attributes = ATTRIBUTES({"scoring", .kind = ATTRIBUTE_FLAG}, {"alpha", .kind = ATTRIBUTE_REAL},
                             {"to", .kind = ATTRIBUTE_DTYPE}),
    .infer = infer_product,
    .expand = expand_product,
    .gradient = differentiate_product,
};
OP_REGISTER(head_product_op);

/* Multiplies each head of `spec.a` by its group's head of `spec.b`. The heads of a group become
 * more rows of one matrix, so that keys and values are not repeated. */
static const Value *multiply_heads(Builder *builder, const Attention *attention, ProductSpec spec) {
    if (builder->status != STATUS_OK)
        return spec.a;
    Shape result = spec.a->shape, grouped = result;
    result.dims[3] = spec.b->shape.dims[spec.transpose_b ? 2 : 3];
    grouped.dims[1] = spec.b->shape.dims[1];
    if (grouped.dims[1] > 0)
        grouped.dims[2] *= result.dims[1] / grouped.dims[1];
    spec.a = build_cast(builder, build_reshape(builder, spec.a, grouped), attention->operand);
    spec.b = build_cast(builder, spec.b, attention->operand);
    const Value *product = BUILD_WITH(builder, head_product_op.name, INPUTS(spec.a, spec.b),
                                      SET_INT("scoring", spec.transpose_b),
                                      SET_REAL("alpha", spec.alpha), SET_INT("to", spec.output));
    return build_reshape(builder, product, result);
}

static const Value *cap(Builder *builder, const Value *scores, double softcap) {
    if (softcap == 0)
        return scores;
    const Value *limit = build_scalar(builder, scores->dtype, softcap);
    return BUILD(builder, "Mul", BUILD(builder, "Tanh", BUILD(builder, "Div", scores, limit)),
                 limit);
}

const Value *attention_build_unfused(Builder *builder, const Attention *attention,
                                     const Value *stages[STAGE_COUNT]) {
    builder_name_algorithm(builder, "unfused");
    DType dtype = attention->q.value->dtype, wide = dtype_widened(attention->operand);
    ProductSpec scoring = {.transpose_b = true, .alpha = attention->scale, .output = wide};
    scoring.a = heads_arranged(builder, attention->q, false);
    scoring.b = heads_arranged(builder, attention->k, false);
    stages[STAGE_PRODUCT] = multiply_heads(builder, attention, scoring);
    stages[STAGE_CAPPED] = cap(builder, stages[STAGE_PRODUCT], attention->softcap);

    const Value *scores = build_cast(builder, stages[STAGE_CAPPED], attention->softmax);
    if (attention->bias)
        scores = BUILD(builder, "Add", scores, build_cast(builder, attention->bias, scores->dtype));
    stages[STAGE_MASKED] = attention_hide_future(builder, attention, scores);
    stages[STAGE_SOFTMAX] = BUILD(builder, "MaskedSoftmax", stages[STAGE_MASKED]);

    ProductSpec mixing = {.alpha = 1, .output = dtype == attention->operand ? dtype : wide};
    mixing.a = stages[STAGE_SOFTMAX];
    mixing.b = heads_arranged(builder, attention->v, false);
    Heads y = {multiply_heads(builder, attention, mixing), false};
    return heads_arranged(builder, y, attention->q.packed);
}
