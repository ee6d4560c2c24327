/* A convolution of dequantised bytes becomes one ConvolveBytes, with what follows it:
 *
 *     Conv -> Add of a residual -> Relu or Silu -> MaxPool -> QuantizeLinear, or a cast to BF16
 *
 * Any of those after the Conv may be missing. Rounding keeps order, so the pool can come after it.
 */
#include "kernels/ops/conv/bytes/bytes.h"
#include "kernels/ops/quantize/quantize.h"
#include "scheduler/passes/optimise/optimiser.h"
#include "scheduler/passes/origins.h"

/* The values in `layer` are the old graph's. */
typedef struct Chain {
    const Node *conv, *pool;
    ByteLayer layer;
} Chain;

/* For a QuantizeLinear or DequantizeLinear with one constant scale and zero point. */
static bool match_coding(const Node *node, DType dtype, Coding *coding) {
    const Value *scale = node->inputs[1], *zero_point = node->inputs[2];
    double step, zero = 0;
    if (!dtype_in(dtype, TYPES_QUANTIZED_BYTE) || scale->dtype != DTYPE_FP32 ||
        !match_number(scale, &step) || !(step > 0) ||
        (zero_point && !match_number(zero_point, &zero)))
        return false;
    *coding = (Coding){dtype, (float)step, (int)zero};
    return true;
}

/* The bytes behind an FP32 value, or NULL. */
static const Value *match_bytes(const Value *value, Coding *coding) {
    const Node *node = match_producer(value, "DequantizeLinear");
    return node && match_coding(node, node->inputs[0]->dtype, coding) ? node->inputs[0] : NULL;
}

static bool match_conv(const Node *node, ByteLayer *layer) {
    Codes w;
    if (!match_op(node, "Conv") || node->outputs[0]->dtype != DTYPE_FP32 ||
        !match_codes(node->inputs[1], 0, &w) || w.bytes->dtype != DTYPE_INT8 || w.zero_point)
        return false;
    layer->x = match_bytes(node->inputs[0], &layer->x_coding);
    layer->w = w.bytes;
    layer->scales = w.scale;
    layer->bias = node->inputs[2];
    return layer->x && byte_conv_fits(node);
}

bool match_byte_conv(const Optimiser *optimiser, const Node *node) {
    Precision asked = optimiser->builder->options->precision;
    return (asked == PRECISION_NATIVE || asked == PRECISION_INT8) &&
           match_conv(node, &(ByteLayer){0});
}

/* The node that makes an input for this reader alone, or NULL. */
static const Node *feeder(const Optimiser *optimiser, const Node *node, int input) {
    const Value *value = node->inputs[input];
    bool is_first = value->producer && value->producer->outputs[0] == value;
    return is_first && optimiser->reads[value->id] == 1 ? value->producer : NULL;
}

/* Gives the Conv that the Add follows, or NULL. */
static const Node *match_residual(const Optimiser *optimiser, const Node *add, ByteLayer *layer) {
    if (!shape_equal(&add->inputs[0]->shape, &add->inputs[1]->shape))
        return NULL;
    int side = match_byte_conv(optimiser, feeder(optimiser, add, 0)) ? 0 : 1;
    const Value *residual = add->inputs[1 - side];
    const Node *cast = match_producer(residual, "Cast");
    layer->residual = match_bytes(residual, &layer->residual_coding);
    if (!layer->residual)
        layer->residual = cast && cast->inputs[0]->dtype == DTYPE_BF16 ? cast->inputs[0] : residual;
    return feeder(optimiser, add, side);
}

/* Gives the last node before the rounding, if there is any, or NULL. */
static const Node *match_rounding(const Optimiser *optimiser, const Node *root, Chain *chain) {
    Coding *coding = &chain->layer.y_coding;
    *coding = (Coding){root->outputs[0]->dtype, 1};
    if (match_op(root, "Cast"))
        return coding->dtype == DTYPE_BF16 ? feeder(optimiser, root, 0) : NULL;
    if (!match_op(root, "QuantizeLinear"))
        return root;
    if (node_int(root, "precision") != 0 || !match_coding(root, coding->dtype, coding))
        return NULL;
    const Node *node = feeder(optimiser, root, 0);
    if (!match_op(node, "MaxPool") || node->outputs[1])
        return node;
    chain->pool = node;
    return feeder(optimiser, node, 0);
}

static bool match_chain(const Optimiser *optimiser, const Node *root, Chain *chain) {
    const Node *node = match_rounding(optimiser, root, chain);
    chain->layer.activation = "none";
    if (match_op(node, "Relu") || match_op(node, "Silu")) {
        chain->layer.activation = node->op->name;
        node = feeder(optimiser, node, 0);
    }
    if (match_op(node, "Add"))
        node = match_residual(optimiser, node, &chain->layer);
    chain->conv = node;
    return match_byte_conv(optimiser, node) && match_conv(node, &chain->layer);
}

static ByteLayer carry_over(Optimiser *optimiser, ByteLayer layer) {
    Builder *builder = optimiser->builder;
    const Value **values[] = {&layer.x, &layer.w, &layer.scales, &layer.bias, &layer.residual};
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++)
        *values[i] = optimiser_value(optimiser, *values[i]);
    const Value *scales = build_cast(builder, layer.scales, DTYPE_FP32);
    scales = build_reshape(builder, scales, SHAPE(shape_count(&scales->shape)));
    layer.scales =
        BUILD(builder, "Mul", scales, build_scalar(builder, DTYPE_FP32, layer.x_coding.scale));
    return layer;
}

bool rule_byte_layer(Optimiser *optimiser, const Node *node) {
    Chain chain = {0};
    if (!match_chain(optimiser, node, &chain))
        return false;
    const Node *last = chain.pool ? chain.pool->inputs[0]->producer : node;
    optimiser_claim(optimiser, last, INPUTS(chain.layer.x, chain.layer.w, chain.layer.residual));
    Builder *builder = optimiser->builder;
    Node before = optimiser->claimed;
    origins_unite(builder, &optimiser->claimed, (const Node *[]){&before, node}, 2);
    ByteLayer layer = carry_over(optimiser, chain.layer);
    const Value *results[2] = {byte_conv_build(builder, chain.conv, &layer)};
    if (chain.pool) {
        const Value *bytes = results[0];
        builder->source = chain.pool;
        build_like(builder, chain.pool, INPUTS(bytes), NULL, results);
    }
    return optimiser_replace(optimiser, node, results[0]);
}
