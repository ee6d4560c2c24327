/* Attention: its declaration, its shape rule, and the choice between its two algorithms. */
#include "kernels/ops/attention/attention.h"
#include "kernels/ops/attention/lift.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/core/device.h"
#include "kernels/core/util.h"
#include "kernels/ops/attention/flash.h"
#include "kernels/ops/precision.h"

enum { IN_Q, IN_K, IN_V, IN_MASK, IN_PAST_KEY, IN_PAST_VALUE, IN_KEY_COUNTS };
enum { OUT_Y, OUT_PRESENT_KEY, OUT_PRESENT_VALUE, OUT_SCORES };
enum { BATCH, HEADS, LENGTH, SIZE };

/* Above this many bytes of scores, memory matters more than speed. */
#define LARGE_SCORES (256 * MIB)

/* Up to this many multiplications, flash takes a CPU a few milliseconds at most. */
enum { SMALL_WORK = 1 << 22 };

static const char *heads_attribute(int input) {
    return input == IN_Q ? "q_num_heads" : "kv_num_heads";
}

/* Q, K or V as [batch, heads, length, size], whatever its rank. */
static Shape unpacked_shape(const Node *node, int input) {
    const Shape *shape = &node->inputs[input]->shape;
    if (shape->rank == 4)
        return *shape;
    int64_t heads = node_int(node, heads_attribute(input));
    return SHAPE(shape->dims[0], heads, shape->dims[1], shape->dims[2] / heads);
}

static Status refuse_shape(const Node *node, int input, const char *rule, Error *error) {
    const char *name = node->op->inputs[input].name;
    error_format(error, STATUS_INVALID_ARGUMENT, "%s is %s, but with Q %s and K %s it must %s",
                 name, shape_text(&node->inputs[input]->shape).text,
                 shape_text(&node->inputs[IN_Q]->shape).text,
                 shape_text(&node->inputs[IN_K]->shape).text, rule);
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status check_heads(const Node *node, int input, Error *error) {
    const Shape *shape = &node->inputs[input]->shape;
    if (shape->rank != node->inputs[IN_Q]->shape.rank)
        return refuse_shape(node, input, "have as many axes as Q", error);
    const char *name = heads_attribute(input);
    int64_t heads = node_int(node, name);
    bool packed = shape->rank == 3;
    if (packed ? heads > 0 && shape->dims[2] % heads == 0 : heads == 0 || heads == shape->dims[1])
        return STATUS_OK;
    error_format(error, STATUS_INVALID_ARGUMENT, "%s is %" PRId64 ", but for %s %s it must %s",
                 name, heads, node->op->inputs[input].name, shape_text(shape).text,
                 packed ? "be given, at least 1, and divide the last axis"
                        : "be left out, or be the size of axis 1");
    error_locate(error, "attributes.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status check_operands(const Node *node, Error *error) {
    const Shape *given = &node->inputs[IN_Q]->shape;
    if (given->rank != 3 && given->rank != 4)
        return INVALID(error, "inputs.Q",
                       "Q is %s; it must be [batch, heads, length, head size], or [batch, length, "
                       "heads x head size]",
                       shape_text(given).text);
    for (int input = IN_Q; input <= IN_V; input++)
        TRY(check_heads(node, input, error));
    Shape q = unpacked_shape(node, IN_Q), k = unpacked_shape(node, IN_K);
    Shape v = unpacked_shape(node, IN_V);
    if (q.dims[SIZE] == 0)
        return INVALID(error, "inputs.Q", "Q is %s, but a head's size must be at least 1",
                       shape_text(given).text);
    if (k.dims[BATCH] != q.dims[BATCH] || k.dims[SIZE] != q.dims[SIZE])
        return refuse_shape(node, IN_K, "have Q's batch size and head size", error);
    if (k.dims[HEADS] == 0 ? q.dims[HEADS] != 0 : q.dims[HEADS] % k.dims[HEADS] != 0)
        return refuse_shape(node, IN_K, "have a number of heads that divides Q's", error);
    v.dims[SIZE] = k.dims[SIZE];
    if (!shape_equal(&v, &k))
        return refuse_shape(node, IN_V, "have K's batch size, heads and length", error);
    return STATUS_OK;
}

static int64_t past_length(const Node *node) {
    const Value *past = node->inputs[IN_PAST_KEY];
    return past && past->shape.rank == 4 ? past->shape.dims[LENGTH] : 0;
}

/* The shape of K or V with the past before it. */
static Status infer_present(const Node *node, int input, Shape *present, Error *error) {
    int past_input = input == IN_K ? IN_PAST_KEY : IN_PAST_VALUE;
    Shape past = *present = unpacked_shape(node, input);
    past.dims[LENGTH] = past_length(node);
    present->dims[LENGTH] += past_length(node);
    if (!node->inputs[past_input] || shape_equal(&node->inputs[past_input]->shape, &past))
        return STATUS_OK;
    char rule[sizeof(ShapeText) + 64];
    snprintf(rule, sizeof rule, "be [batch, heads, past length, head size], like %s",
             shape_text(&past).text);
    return refuse_shape(node, past_input, rule, error);
}

static Status check_cache(const Node *node, Error *error) {
    const Value *past = node->inputs[IN_PAST_KEY], *counts = node->inputs[IN_KEY_COUNTS];
    if (!past != !node->inputs[IN_PAST_VALUE])
        return INVALID(error, past ? "inputs.past_value" : "inputs.past_key",
                       "only one of past_key and past_value came; give both or neither");
    if (past && counts)
        return INVALID(error, "inputs.nonpad_kv_seqlen",
                       "nonpad_kv_seqlen is for K and V that are the whole cache; leave out "
                       "either it, or past_key and past_value");
    if (counts && !shape_equal(&counts->shape, &SHAPE(node->inputs[IN_Q]->shape.dims[BATCH])))
        return refuse_shape(node, IN_KEY_COUNTS, "list one length for each item of the batch",
                            error);
    return STATUS_OK;
}

static Status check_mask(const Value *mask, const Shape *scores, Error *error) {
    Shape padded = mask->shape;
    if (padded.rank > 0)
        padded.dims[padded.rank - 1] = max_i64(padded.dims[padded.rank - 1], scores->dims[3]);
    if (shape_broadcasts_to(&padded, scores))
        return STATUS_OK;
    return INVALID(error, "inputs.attn_mask",
                   "attn_mask is %s, but must broadcast to [batch, heads, queries, keys], which is "
                   "%s; only its last axis may be shorter",
                   shape_text(&mask->shape).text, shape_text(scores).text);
}

static Status check_attributes(const Node *node, Error *error) {
    int64_t mode = node_int(node, "qk_matmul_output_mode");
    if (mode < 0 || mode >= STAGE_COUNT)
        return INVALID(error, "attributes.qk_matmul_output_mode",
                       "qk_matmul_output_mode is %" PRId64 ", but must be 0, 1, 2 or 3", mode);
    const Attribute *softmax = node_attribute(node, "softmax_precision");
    bool known = softmax->integer > DTYPE_NONE && softmax->integer < DTYPE_END;
    if (softmax->given && !(known && dtype_in((DType)softmax->integer, TYPES_FLOAT)))
        return INVALID(error, "attributes.softmax_precision",
                       "softmax_precision has the code %" PRId64 ", but must be %s",
                       softmax->integer, dtype_set_text(TYPES_FLOAT).text);
    double scale = node_real(node, "scale"), softcap = node_real(node, "softcap");
    if (!isfinite(scale) || !isfinite(softcap))
        return INVALID(error, isfinite(scale) ? "attributes.softcap" : "attributes.scale",
                       "scale is %g and softcap is %g, but both must be finite", scale, softcap);
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_attributes(node, error));
    TRY(check_operands(node, error));
    TRY(check_cache(node, error));
    TRY(infer_present(node, IN_K, &outputs[OUT_PRESENT_KEY].shape, error));
    TRY(infer_present(node, IN_V, &outputs[OUT_PRESENT_VALUE].shape, error));

    Shape y = unpacked_shape(node, IN_Q), scores = y;
    y.dims[SIZE] = outputs[OUT_PRESENT_VALUE].shape.dims[SIZE];
    scores.dims[3] = outputs[OUT_PRESENT_KEY].shape.dims[LENGTH];
    TRY(shape_check(&y, error));
    if (node->inputs[IN_Q]->shape.rank == 3)
        y = SHAPE(y.dims[BATCH], y.dims[LENGTH], y.dims[HEADS] * y.dims[SIZE]);
    outputs[OUT_Y].shape = y;
    outputs[OUT_SCORES].shape = scores;
    return node->inputs[IN_MASK] ? check_mask(node->inputs[IN_MASK], &scores, error) : STATUS_OK;
}

static Heads split_heads(Builder *builder, const Node *node, int input) {
    const Value *value = node->inputs[input];
    if (value->shape.rank == 4)
        return (Heads){value, false};
    Shape shape = unpacked_shape(node, input);
    shape = SHAPE(shape.dims[BATCH], shape.dims[LENGTH], shape.dims[HEADS], shape.dims[SIZE]);
    return (Heads){build_reshape(builder, value, shape), true};
}

static Heads join_past(Builder *builder, const Node *node, int input, int past_input) {
    Heads heads = split_heads(builder, node, input);
    if (!node->inputs[past_input])
        return heads;
    const Value *recent = heads_arranged(builder, heads, false);
    const Value *past = node->inputs[past_input];
    return (Heads){BUILD_WITH(builder, "Concat", INPUTS(past, recent), SET_INT("axis", LENGTH))};
}

/* The narrowest type that holds both. */
static DType common_type(DType a, DType b) {
    if (a == b)
        return a;
    return a == DTYPE_FP64 || b == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32;
}

/* Casts the operands to one type, and settles those of the arithmetic. softmax_precision is a
 * floor: no softmax is carried in less than FP32. */
static void settle_types(Builder *builder, const Node *node, Attention *attention) {
    DType dtype = common_type(attention->q.value->dtype, attention->v.value->dtype);
    attention->q.value = build_cast(builder, attention->q.value, dtype);
    attention->k.value = build_cast(builder, attention->k.value, dtype);
    attention->v.value = build_cast(builder, attention->v.value, dtype);
    bool quantized = precision_quantized_type(builder, dtype) != DTYPE_NONE;
    attention->operand = quantized ? dtype : precision_operand_type(builder, dtype);
    bool wide = node_int(node, "softmax_precision") == DTYPE_FP64;
    attention->softmax = wide ? DTYPE_FP64 : dtype_widened(attention->operand);
}

/* Why flash cannot compute the node; NULL when it can. */
static const char *flash_obstacle(const Builder *builder, const Node *node,
                                  const Attention *attention) {
    if (node->outputs[OUT_SCORES])
        return "it never holds the scores, which qk_matmul_output asks for";
    if (attention->softmax != dtype_widened(attention->operand))
        return "softmax_precision is FP64, and its softmax is in FP32 for these operands";
    if (builder->options->strict && precision_quantized_type(builder, attention->operand) &&
        !attention_flash_in_fp8(builder, attention))
        return "strict forbids falling back, and it has no int8, and fp8 only with no mask, "
               "softcap or causal past";
    if (attention_flash_lacks_room(builder, attention))
        return "it needs more workspace than workspace_limit";
    return NULL;
}

/* Flash is the faster where a GPU has a fused engine. Elsewhere a library's products beat it, but
 * on 16-bit operands they round the weights, which a small problem need not put up with. */
static bool flash_is_better(const Builder *builder, const Attention *attention) {
    bool on_gpu = builder->device && builder->device->kind == DEVICE_CUDA;
    if (on_gpu && builder->options->strict && builder->options->precision == PRECISION_TF32)
        return false; /* only products have TF32 there */
    double scores =
        (double)shape_span(&attention->q.value->shape, 0, 3) * (double)heads_length(attention->k);
    if (scores * (double)dtype_size(attention->softmax) > (double)LARGE_SCORES)
        return true;
    if (dtype_size(attention->operand) != 2 ||
        precision_quantized_type(builder, attention->operand))
        return false;
    int64_t head_size = heads_size(attention->q), value_size = heads_size(attention->v);
    return scores * (double)(head_size + value_size) <= SMALL_WORK ||
           (on_gpu && attention->softcap == 0 &&
            max_i64(head_size, value_size) <= FLASH_FUSED_MAX_HEAD_SIZE);
}

static bool chooses_flash(Builder *builder, const Node *node, const Attention *attention) {
    const char *obstacle = flash_obstacle(builder, node, attention);
    if (!node->algorithm)
        return !obstacle && flash_is_better(builder, attention);
    bool flash = strcmp(node->algorithm, "flash") == 0;
    if (flash && obstacle)
        builder_fail(builder, STATUS_UNSUPPORTED, "parameters.algorithm",
                     "the algorithm flash does not fit (%s); those that do: unfused", obstacle);
    return flash;
}

/* Sets Y and the scores, where they are wanted. */
static void attend(Builder *builder, const Node *node, const Attention *attention,
                   const Value **results) {
    const Value *y = node->outputs[OUT_Y], *scores = node->outputs[OUT_SCORES];
    bool empty = !y || shape_count(&y->shape) == 0 || heads_length(attention->k) == 0;
    bool flash = chooses_flash(builder, node, attention);
    if (y && empty)
        results[OUT_Y] = build_zeros_like(builder, y);
    if ((empty && !scores) || builder->status != STATUS_OK)
        return;
    const Value *stages[STAGE_COUNT] = {0};
    const Value *heads = flash ? attention_build_flash(builder, attention)
                               : attention_build_unfused(builder, attention, stages);
    if (!empty)
        results[OUT_Y] = build_reshape(builder, build_cast(builder, heads, y->dtype), y->shape);
    if (scores && !flash)
        results[OUT_SCORES] =
            build_cast(builder, stages[node_int(node, "qk_matmul_output_mode")], scores->dtype);
}

/* FP16 has no number that large. */
static bool may_swamp(const Value *mask) {
    return mask && !dtype_in(mask->dtype, TYPE(BOOL) | TYPE(FP16)) && !attention_is_lifted(mask);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    Attention attention = {.softcap = fmax(node_real(node, "softcap"), 0)};
    attention.q = split_heads(builder, node, IN_Q);
    attention.k = join_past(builder, node, IN_K, IN_PAST_KEY);
    attention.v = join_past(builder, node, IN_V, IN_PAST_VALUE);
    results[OUT_PRESENT_KEY] = heads_arranged(builder, attention.k, false);
    results[OUT_PRESENT_VALUE] = heads_arranged(builder, attention.v, false);
    settle_types(builder, node, &attention);
    if (builder->status != STATUS_OK)
        return true;

    const Attribute *scale = node_attribute(node, "scale");
    attention.scale = scale->given ? scale->real : 1 / sqrt((double)heads_size(attention.q));
    attention.diagonal =
        node_int(node, "is_causal") ? past_length(node) : heads_length(attention.k);
    attention.bias = attention_build_bias(builder, &attention, node->inputs[IN_MASK],
                                          node->inputs[IN_KEY_COUNTS]);
    attention.may_swamp = may_swamp(node->inputs[IN_MASK]);
    attend(builder, node, &attention, results);
    return true;
}

static const Op attention_op = {
    .name = "Attention",
    .aliases = "scaled_dot_product_attention sdpa",
    .summary = "Scaled dot-product attention, with masks, grouped heads and a cache of keys and "
               "values; a query that sees no key gives zeros.",
    .example = "{\"inputs\": {\"Q\": [[[[1, 0], [0, 1], [1, 1]]]], "
               "\"K\": [[[[1, 0], [0, 1], [1, -1]]]], \"V\": [[[[1, 2], [3, 4], [5, 6]]]]}, "
               "\"attributes\": {\"is_causal\": true}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS(
        {"Q", "query", TYPES_FLOAT, 1}, {"K", "key", TYPES_FLOAT, 1},
        {"V", "value", TYPES_FLOAT, 2, PORT_LIKE_FIRST},
        {"attn_mask", "mask", TYPES_NUMBER | TYPE(BOOL), .flags = PORT_OPTIONAL | PORT_LIKE_FIRST},
        {"past_key", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL},
        {"past_value", NULL, TYPES_FLOAT, 2, PORT_OPTIONAL},
        {"nonpad_kv_seqlen", NULL, TYPE(INT64), .flags = PORT_OPTIONAL}),
    .outputs =
        PORTS({"Y", NULL, TYPES_FLOAT, 1}, {"present_key", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL},
              {"present_value", NULL, TYPES_FLOAT, 2, PORT_OPTIONAL},
              {"qk_matmul_output", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL}),
    .attributes = ATTRIBUTES(
        {"is_causal", .kind = ATTRIBUTE_FLAG}, {"kv_num_heads", .kind = ATTRIBUTE_INT},
        {"q_num_heads", .kind = ATTRIBUTE_INT}, {"qk_matmul_output_mode", .kind = ATTRIBUTE_INT},
        {"scale", .kind = ATTRIBUTE_REAL}, {"softcap", .kind = ATTRIBUTE_REAL},
        {"softmax_precision", .kind = ATTRIBUTE_DTYPE}),
    .algorithms = CHOICES("flash", "unfused"),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(attention_op);
