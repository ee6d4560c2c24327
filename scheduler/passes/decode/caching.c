/* Attention over a present becomes CachedAttention. The optimiser has found it by now, however the
 * model spelt it. */
#include <math.h>

#include "kernels/ops/decode/decode.h"
#include "kernels/ops/precision.h"
#include "scheduler/passes/decode/padding.h"

enum { IN_Q, IN_K, IN_V, IN_MASK };
enum { BATCH, HEADS, TOKENS, SIZE };

/* Only marks a present until attention takes it in, so it has no kernel. */
static const Op cache_append_op = {
    .name = "CacheAppend",
    .summary = "Stands for a cache with one more token in it.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"cache", .types = TYPES_FLOAT, .group = 1},
                    {"token", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .infer = op_infer_same,
};
OP_REGISTER(cache_append_op);

/* Whether an Expand repeats each head of the cache, so that the copies are neighbours. */
static bool repeats_heads(const Node *expand, const Shape *cache) {
    const Shape *from = &expand->inputs[0]->shape, *to = &expand->outputs[0]->shape;
    for (int axis = 0; from->rank == to->rank && axis < from->rank; axis++)
        if (from->dims[axis] != to->dims[axis])
            return shape_span(to, 0, axis) == shape_span(cache, BATCH, TOKENS) &&
                   shape_span(to, axis + 1, to->rank) == shape_span(cache, TOKENS, cache->rank) &&
                   shape_count(to) == shape_count(from) * to->dims[axis];
    return false;
}

/* The CacheAppend that gives K or V, perhaps through heads repeated for a group; else NULL. */
static const Node *find_append(const Value *heads) {
    const Value *value = match_behind_reshapes(heads);
    const Node *expand = match_producer(value, "Expand");
    const Node *append =
        match_producer(expand ? match_behind_reshapes(expand->inputs[0]) : value, "CacheAppend");
    if (!append || append->inputs[0]->producer || heads->shape.rank != 4)
        return NULL;
    Shape cache = append->inputs[0]->shape, seen = heads->shape;
    seen.dims[HEADS] = cache.dims[HEADS];
    return shape_equal(&seen, &cache) && (!expand || repeats_heads(expand, &cache)) ? append : NULL;
}

/* The optimiser makes a hidden row of the bias NaN by adding its maximum less itself. That would
 * read the padding, so the kernel does it instead. */
static const Value *before_spoiling(const Value *bias) {
    const Node *add = match_producer(bias, "Add");
    const Node *nothing = add ? match_producer(add->inputs[1], "Sub") : NULL;
    const Node *top = nothing ? match_producer(nothing->inputs[0], "ReduceMax") : NULL;
    bool spoils =
        top && nothing->inputs[0] == nothing->inputs[1] && top->inputs[0] == add->inputs[0];
    return spoils ? add->inputs[0] : bias;
}

static const Value *build_bias(Builder *builder, const Value *mask) {
    if (!mask)
        return NULL;
    Shape shape = mask->shape;
    while (shape.rank < 4)
        shape_insert(&shape, 0, 1);
    shape_remove(&shape, TOKENS);
    if (mask->dtype == DTYPE_BOOL) {
        const Value *hidden = build_scalar(builder, DTYPE_FP32, -INFINITY);
        mask = BUILD(builder, "Where", mask, build_scalar(builder, DTYPE_FP32, 0), hidden);
    }
    return build_reshape(builder, build_cast(builder, mask, DTYPE_FP32), shape);
}

static bool fits_kernel(const Shape *q, const Value *keys, const Value *values) {
    return q->rank == 4 && q->dims[TOKENS] == 1 &&
           q->dims[SIZE] <= CACHED_ATTENTION_MAX_HEAD_SIZE && shape_count(q) > 0 &&
           shape_count(q) <= INT32_MAX && keys != values &&
           shape_equal(&keys->shape, &values->shape) && keys->dtype == values->dtype &&
           keys->dtype != DTYPE_FP64;
}

static const Value *build_token(Builder *builder, const Value *heads, DType dtype) {
    const Shape *shape = &heads->shape;
    Shape rows = SHAPE(shape->dims[BATCH], shape_span(shape, HEADS, shape->rank));
    return build_cast(builder, build_reshape(builder, heads, rows), dtype);
}

typedef struct Caching {
    Rewrite rewrite;
    const Value *length; /* new */
    bool *is_written;    /* by the id of a past */
} Caching;

static bool replace_attention(Caching *caching, const Node *node, const Value **results) {
    Rewrite *rewrite = &caching->rewrite;
    Builder *builder = &rewrite->builder;
    const Node *keys = find_append(node->inputs[IN_K]), *values = find_append(node->inputs[IN_V]);
    const Shape *q = &node->inputs[IN_Q]->shape;
    if (!keys || !values || node->algorithm || !fits_kernel(q, keys->inputs[0], values->inputs[0]))
        return false;
    caching->is_written[keys->inputs[0]->id] = caching->is_written[values->inputs[0]->id] = true;
    const Value *mask = before_spoiling(node->inputs[IN_MASK]);
    const Value *inputs[] = {
        [CACHED_Q] = rewrite_value(rewrite, node->inputs[IN_Q]),
        [CACHED_K] = rewrite_value(rewrite, keys->inputs[1]),
        [CACHED_V] = rewrite_value(rewrite, values->inputs[1]),
        [CACHED_KEYS] = rewrite_value(rewrite, keys->inputs[0]),
        [CACHED_VALUES] = rewrite_value(rewrite, values->inputs[0]),
        [CACHED_LENGTH] = caching->length,
    };
    inputs[CACHED_BIAS] = build_bias(builder, rewrite_value(rewrite, mask));
    for (int i = CACHED_Q; i <= CACHED_V && builder->status == STATUS_OK; i++)
        inputs[i] = build_token(builder, inputs[i], inputs[CACHED_KEYS]->dtype);
    const Attribute *scale = node_attribute(node, "scale");
    const Value *y =
        BUILD_WITH(builder, "CachedAttention", ((Inputs){CACHED_LENGTH + 1, inputs}),
                   SET_INT("heads", q->dims[HEADS]),
                   SET_REAL("scale", scale->given ? scale->real : 1 / sqrt((double)q->dims[SIZE])),
                   SET_INT("unseeing_is_nan", mask != node->inputs[IN_MASK]),
                   SET_INTS("offsets", 3, ((const int64_t[]){0, 0, 0})));
    y = build_cast(builder, y, node->outputs[0]->dtype);
    results[0] = build_reshape(builder, y, node->outputs[0]->shape);
    return true;
}

/* As MatMul and Add, a layer becomes a Linear, whose weight a GPU holds as one token wants it. */
static bool part_gemm(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[0], *w = node->inputs[1], *bias = node->inputs[2];
    if (node_int(node, "transA") || node_real(node, "alpha") != 1 || node->algorithm ||
        (bias && (node_real(node, "beta") != 1 ||
                  !shape_equal(&bias->shape, &SHAPE(node->outputs[0]->shape.dims[1])))))
        return false;
    if (node_int(node, "transB") && dtype_in(x->dtype, TYPES_FLOAT)) {
        results[0] = BUILD(builder, "Linear", x, w, bias);
    } else if (!node_int(node, "transB")) {
        const Value *sums = BUILD(builder, "MatMul", x, w);
        results[0] = bias ? BUILD(builder, "Add", sums, bias) : sums;
    }
    return results[0] != NULL;
}

static bool cache_node(Builder *builder, const Node *fresh, const Value **results, void *context) {
    Caching *caching = context;
    const Node *node = caching->rewrite.from->nodes[fresh->id];
    if (match_op(node, "Gemm"))
        return part_gemm(builder, fresh, results);
    if (match_op(node, "Attention") && !node->outputs[1] && !node->outputs[2])
        return replace_attention(caching, node, results);
    if (node->op != &cache_append_op)
        return false;
    /* The cache may have a narrower type by now. */
    results[0] =
        BUILD(builder, "CacheAppend",
              build_cast(builder, fresh->inputs[0], node->outputs[0]->dtype), fresh->inputs[1]);
    return true;
}

static const char *name_of(const Value *past) {
    return past->name ? past->name : "";
}

static Status check_caches(const Graph *graph, const Growth *inputs, Error *error) {
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        for (int i = 0; node->op != &cached_attention_op && i < node->input_count; i++) {
            const Value *value = node->inputs[i]; /* the inputs have the first ids */
            if (value && value->id < graph->input_count - 1 && inputs[value->id].cache != NOT_FED)
                return FAIL(error, STATUS_UNSUPPORTED,
                            "the past \"%.80s\" is read by more than attention", name_of(value));
        }
    }
    return STATUS_OK;
}

Status caching_run(const Graph *graph, const Growth *inputs, const Target *target, Graph **result,
                   Error *error) {
    Region scratch = {0};
    Caching caching = {.is_written = REGION_NEW(&scratch, bool, graph->value_count)};
    Builder *builder = &caching.rewrite.builder;
    int last = graph->input_count - 1;
    rewrite_begin(&caching.rewrite, graph, target->device, &target->options, error);
    for (int i = 0; builder_has(builder, caching.is_written) && i <= last; i++) {
        Value *input = builder->graph->values[builder->graph->inputs[i]->id];
        caching.length = input;
        if (i < last && inputs[i].cache != NOT_FED) {
            input->kind = VALUE_STORED;
            input->dtype = precision_operand_type(builder, input->dtype);
        }
    }
    for (int n = 0; n < graph->node_count; n++)
        rewrite_node(&caching.rewrite, graph->nodes[n], cache_node, &caching);
    for (int i = 0; builder->status == STATUS_OK && i < last; i++)
        if (inputs[i].cache != NOT_FED && !caching.is_written[graph->inputs[i]->id])
            builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                         "the past \"%.80s\" reaches no attention of one token, with heads of at "
                         "most %d in FP32, FP16 or BF16",
                         name_of(graph->inputs[i]), CACHED_ATTENTION_MAX_HEAD_SIZE);
    region_destroy(&scratch);
    TRY(rewrite_finish(&caching.rewrite, result));
    Status status = check_caches(*result, inputs, error);
    if (status != STATUS_OK)
        graph_destroy(*result);
    return status;
}
