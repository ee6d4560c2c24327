/* RotaryEmbedding: turns pairs of each head's elements by angles that depend on the position. */
#include "kernels/ops/attention/rotary.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/core/batching.h"

int64_t rotary_head_count(const Node *node) {
    const Shape *x = &node->inputs[ROTARY_X]->shape;
    return x->rank == 4 ? x->dims[1] : node_int(node, "num_heads");
}

/* Whether one item's positions serve the whole batch. */
static bool shares_tokens(const Node *node) {
    const Value *positions = node->inputs[ROTARY_POSITIONS];
    const Shape *shape = &(positions ? positions : node->inputs[ROTARY_COS])->shape;
    return shape->rank > 0 && shape->dims[0] == 1;
}

Rotary rotary_layout(const Node *node) {
    const Value *x = node->inputs[ROTARY_X];
    const Shape *cache = &node->inputs[ROTARY_COS]->shape;
    bool packed = x->shape.rank == 3, interleaved = node_int(node, "interleaved");
    int64_t heads = rotary_head_count(node), turned = node_int(node, "rotary_embedding_dim");
    Rotary rotary = {
        .dtype = x->dtype,
        .head_size = packed ? x->shape.dims[2] / heads : x->shape.dims[3],
        .cache_rows = shape_span(cache, 0, cache->rank - 1),
        .length = x->shape.dims[packed ? 1 : 2],
        .rows_per_token = packed ? heads : 1,
        .pair_step = interleaved ? 2 : 1,
        .sign = node->op == &rotary_inverse_op ? -1 : 1,
    };
    rotary.pairs = (turned == 0 ? rotary.head_size : turned) / 2;
    rotary.partner = interleaved ? 1 : rotary.pairs;
    rotary.rows_per_item = rotary.head_size == 0 ? 0 : heads * rotary.length;
    rotary.rows = x->shape.dims[0] * rotary.rows_per_item;
    rotary.item_tokens = shares_tokens(node) ? 0 : rotary.length;
    return rotary;
}

static Status check_heads(const Node *node, Error *error) {
    const Shape *x = &node->inputs[ROTARY_X]->shape;
    if (x->rank != 3 && x->rank != 4)
        return INVALID(error, "inputs.X",
                       "X is %s; it must be [batch, heads, length, head size], or [batch, length, "
                       "heads x head size]",
                       shape_text(x).text);
    int64_t heads = node_int(node, "num_heads");
    if (x->rank == 3 && (heads < 1 || x->dims[2] % heads != 0))
        return INVALID(error, "attributes.num_heads",
                       "num_heads is %" PRId64
                       ", but for X %s it must be given, at least 1, and divide the last axis",
                       heads, shape_text(x).text);
    int64_t size = x->rank == 3 ? x->dims[2] / heads : x->dims[3];
    if (size % 2 != 0)
        return INVALID(error, "inputs.X",
                       "X %s has heads of size %" PRId64 ", which must be even to form pairs",
                       shape_text(x).text, size);
    int64_t turned = node_int(node, "rotary_embedding_dim");
    if (turned < 0 || turned > size || turned % 2 != 0)
        return INVALID(error, "attributes.rotary_embedding_dim",
                       "rotary_embedding_dim is %" PRId64
                       ", but must be even, and from 0 to the head size, %" PRId64,
                       turned, size);
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_heads(node, error));
    const Value *positions = node->inputs[ROTARY_POSITIONS];
    const Shape *x = &node->inputs[ROTARY_X]->shape, *cos = &node->inputs[ROTARY_COS]->shape;
    const Shape *sin = &node->inputs[ROTARY_SIN]->shape;
    Rotary rotary = rotary_layout(node);
    Shape tokens = SHAPE(shares_tokens(node) ? 1 : x->dims[0], rotary.length);
    if (positions && !shape_equal(&positions->shape, &tokens))
        return INVALID(error, "inputs.position_ids",
                       "position_ids is %s, but for X %s it must be [batch, length], %s",
                       shape_text(&positions->shape).text, shape_text(x).text,
                       shape_text(&tokens).text);
    Shape cache = positions ? SHAPE(rotary.cache_rows) : tokens;
    shape_insert(&cache, cache.rank, rotary.pairs);
    if (!shape_equal(cos, &cache))
        return INVALID(error, "inputs.cos_cache",
                       "cos_cache is %s, but for X %s it must be [%s, pairs to turn], like %s",
                       shape_text(cos).text, shape_text(x).text,
                       positions ? "positions" : "batch, length", shape_text(&cache).text);
    if (!shape_equal(sin, cos))
        return INVALID(error, "inputs.sin_cache",
                       "sin_cache is %s, but must be as cos_cache is, %s", shape_text(sin).text,
                       shape_text(cos).text);
    return op_infer_same(node, outputs, error);
}

/* Requests become more items of the batch. A table of positions must be common to them. */
static bool batch(Builder *builder, const Node *node, const Batching *batching,
                  const Value **results) {
    bool tabled = node->inputs[ROTARY_POSITIONS] != NULL;
    if (tabled && (batching->has_axis[ROTARY_COS] || batching->has_axis[ROTARY_SIN]))
        return false;
    const Value *inputs[ROTARY_INPUTS];
    for (int i = 0; i < ROTARY_INPUTS; i++) {
        inputs[i] = node->inputs[i];
        if (!inputs[i] || (tabled && (i == ROTARY_COS || i == ROTARY_SIN)))
            continue;
        inputs[i] = batch_merge(builder, node, batching, i, node->outputs[0]->shape.dims[0]);
    }
    build_like(builder, node, (Inputs){ROTARY_INPUTS, inputs}, NULL, results);
    results[0] =
        build_reshape(builder, results[0], batch_shape(builder, batching, node->outputs[0]->shape));
    return true;
}

static Status explain_position(const Node *node, int64_t position, Error *error) {
    return INVALID(error, "inputs.position_ids",
                   "position %" PRId64 " is out of range: it must be at least 0 and below %" PRId64
                   ", the number of rows of cos_cache",
                   position, rotary_layout(node).cache_rows);
}

static const Port inputs[] = {
    {"X", NULL, TYPES_FLOAT, 1},
    {"cos_cache", "cos", TYPES_FLOAT, 1},
    {"sin_cache", "sin", TYPES_FLOAT, 1},
    {"position_ids", NULL, TYPE(INT64), .flags = PORT_OPTIONAL},
    {0},
};
static const Port outputs[] = {{"Y", NULL, TYPES_FLOAT, 1}, {0}};
static const AttributeSpec attributes[] = {
    {"interleaved", .kind = ATTRIBUTE_FLAG},
    {"num_heads", .kind = ATTRIBUTE_INT},
    {"rotary_embedding_dim", .kind = ATTRIBUTE_INT},
    {0},
};

const Op rotary_op = {
    .name = "RotaryEmbedding",
    .aliases = "rope",
    .summary = "Turns pairs of each head's elements by angles that depend on the token's position.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2], [3, 4], [5, 6]]]], "
               "\"cos_cache\": [[[1], [0.6], [0]]], \"sin_cache\": [[[0], [0.8], [1]]]}}",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .infer = infer,
    .batch = batch,
    .gradient = rotary_differentiate,
    .explain_fault = explain_position,
};
OP_REGISTER(rotary_op);

const Op rotary_inverse_op = {
    .name = "RotaryEmbeddingInverse",
    .summary = "RotaryEmbedding by the opposite angles.",
    .flags = OP_INTERNAL,
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .infer = infer,
    .batch = batch,
    .explain_fault = explain_position,
};
OP_REGISTER(rotary_inverse_op);

Status rotary_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    kernel->compute = precision_of(dtype_widened(problem->node->inputs[ROTARY_X]->dtype));
    kernel->accumulate = kernel->compute;
    return STATUS_OK;
}

static void turn_head(const Rotary *rotary, const Launch *launch, int64_t start, int64_t angles) {
    const void *const *in = launch->inputs;
    for (int64_t i = 0; i < rotary->pairs; i++) {
        int64_t first = start + i * rotary->pair_step, second = first + rotary->partner;
        double x = dtype_load(rotary->dtype, in[ROTARY_X], first);
        double y = dtype_load(rotary->dtype, in[ROTARY_X], second);
        double cos = dtype_load(rotary->dtype, in[ROTARY_COS], angles + i);
        double sin = rotary->sign * dtype_load(rotary->dtype, in[ROTARY_SIN], angles + i);
        dtype_store(rotary->dtype, launch->outputs[0], first, cos * x - sin * y);
        dtype_store(rotary->dtype, launch->outputs[0], second, sin * x + cos * y);
    }
}

static Status launch_cpu(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    Rotary rotary = rotary_layout(kernel->node);
    const int64_t *positions = launch->inputs[ROTARY_POSITIONS];
    memcpy(launch->outputs[0], launch->inputs[ROTARY_X], value_bytes(kernel->node->outputs[0]));
    for (int64_t row = 0; row < rotary.rows; row++) {
        int64_t token = rotary_token(&rotary, row), position = positions ? positions[token] : token;
        if (position < 0 || position >= rotary.cache_rows)
            launch_raise_fault(launch, position);
        else
            turn_head(&rotary, launch, row * rotary.head_size, position * rotary.pairs);
    }
    return STATUS_OK;
}

ROTARY_REGISTER(DEVICE_CPU, launch_cpu);
