/* CachedAttention: one token's attention over a cache of fixed capacity, whose length is data. */
#include "kernels/core/util.h"
#include "kernels/ops/decode/decode.h"
#include "kernels/ops/index/candidates.h"
#include "kernels/ops/precision.h"

enum { BATCH, HEADS, CAPACITY, SIZE };

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    const int64_t *cache = node->inputs[CACHED_KEYS]->shape.dims;
    outputs[0].shape = SHAPE(cache[BATCH], node_int(node, "heads") * cache[SIZE]);
    return STATUS_OK;
}

#define CACHED(name) \
    { name, .types = TYPE(FP16) | TYPE(BF16) | TYPE(FP32), .group = 1 }

/* Q, K and V are [batch, anything], with their heads from `offsets` on, so that one product's
 * result can serve as all three. The bias is [batch or 1, heads or 1, capacity]. */
const Op cached_attention_op = {
    .name = "CachedAttention",
    .summary = "Appends a token's key and value to a cache, and attends to all that it holds.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS(CACHED("Q"), CACHED("K"), CACHED("V"),
                    {"bias", .types = TYPE(FP32), .flags = PORT_OPTIONAL}, CACHED("keys"),
                    CACHED("values"), {"length", .types = TYPE(INT64)}),
    .outputs = PORTS(CACHED("Y")),
    .attributes = ATTRIBUTES({"heads", .kind = ATTRIBUTE_INT}, {"scale", .kind = ATTRIBUTE_REAL},
                             {"unseeing_is_nan", .kind = ATTRIBUTE_FLAG},
                             {"offsets", .kind = ATTRIBUTE_INTS}),
    .infer = infer,
};
OP_REGISTER(cached_attention_op);

static HeadsPlace place_of(const Node *node, int input) {
    return (HeadsPlace){node->inputs[input]->shape.dims[1],
                        node_attribute(node, "offsets")->integers[input]};
}

CachedAttention cached_attention_layout(const Node *node) {
    const int64_t *cache = node->inputs[CACHED_KEYS]->shape.dims;
    const Shape bias = node->inputs[CACHED_BIAS] ? node->inputs[CACHED_BIAS]->shape : SHAPE(1, 1);
    return (CachedAttention){
        .dtype = node->outputs[0]->dtype,
        .batch = (int)cache[BATCH],
        .heads = (int)node_int(node, "heads"),
        .key_heads = (int)cache[HEADS],
        .head_size = (int)cache[SIZE],
        .capacity = (int)cache[CAPACITY],
        .q = place_of(node, CACHED_Q),
        .k = place_of(node, CACHED_K),
        .v = place_of(node, CACHED_V),
        .bias_item_stride = bias.dims[BATCH] > 1 ? bias.dims[HEADS] * cache[CAPACITY] : 0,
        .bias_head_stride = bias.dims[HEADS] > 1 ? cache[CAPACITY] : 0,
        .scale = (float)node_real(node, "scale"),
        .unseeing = node_int(node, "unseeing_is_nan") ? NAN : 0,
    };
}

CachedTensors cached_attention_tensors(const Launch *launch) {
    const void *const *inputs = launch->inputs;
    return (CachedTensors){
        .q = inputs[CACHED_Q],
        .k = inputs[CACHED_K],
        .v = inputs[CACHED_V],
        .bias = inputs[CACHED_BIAS],
        .keys = (void *)inputs[CACHED_KEYS],
        .values = (void *)inputs[CACHED_VALUES],
        .length = inputs[CACHED_LENGTH],
        .y = launch->outputs[0],
    };
}

Status cached_attention_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    DType dtype = problem->node->outputs[0]->dtype;
    kernel->compute = precision_of(dtype);
    kernel->accumulate = PRECISION_FP32;
    if (problem->device->kind == DEVICE_CPU)
        kernel->workspace_bytes =
            (size_t)cached_attention_layout(problem->node).capacity * sizeof(float);
    return precision_check_strict(problem->options, dtype, kernel->compute, error);
}

/* One head of one item. */
typedef struct Head {
    const CachedAttention *layout;
    const char *q;
    char *keys, *values, *y;
    const float *bias;
    int64_t count; /* of keys */
} Head;

static void load_row(const Head *head, const char *rows, int64_t row, float *target) {
    int64_t size = head->layout->head_size;
    DType dtype = head->layout->dtype;
    precision_widen(target, dtype, rows + (size_t)(row * size) * dtype_size(dtype), size,
                    precision_of(dtype));
}

/* Returns the largest. */
static float score_keys(const Head *head, float *scores) {
    float q[CACHED_ATTENTION_MAX_HEAD_SIZE], key[CACHED_ATTENTION_MAX_HEAD_SIZE];
    float top = -INFINITY;
    load_row(head, head->q, 0, q);
    for (int64_t row = 0; row < head->count; row++) {
        load_row(head, head->keys, row, key);
        float sum = 0;
        for (int i = 0; i < head->layout->head_size; i++)
            sum += q[i] * key[i];
        scores[row] = sum * head->layout->scale + (head->bias ? head->bias[row] : 0);
        top = fmaxf(top, scores[row]);
    }
    return top;
}

static void attend(const Head *head, float *scores) {
    const CachedAttention *layout = head->layout;
    float value[CACHED_ATTENTION_MAX_HEAD_SIZE], sums[CACHED_ATTENTION_MAX_HEAD_SIZE] = {0};
    float top = score_keys(head, scores), total = 0;
    for (int64_t row = 0; row < head->count; row++) {
        float weight = expf(scores[row] - (top == -INFINITY ? 0 : top));
        load_row(head, head->values, row, value);
        for (int i = 0; i < layout->head_size; i++)
            sums[i] += weight * value[i];
        total += weight;
    }
    for (int i = 0; i < layout->head_size; i++)
        dtype_store(layout->dtype, head->y, i, total == 0 ? layout->unseeing : sums[i] / total);
}

static const char *new_head(const CachedAttention *layout, const void *tensor, HeadsPlace place,
                            int64_t item, int64_t head) {
    int64_t element = item * place.stride + place.offset + head * layout->head_size;
    return (const char *)tensor + (size_t)element * dtype_size(layout->dtype);
}

static Status launch_heads(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    CachedAttention layout = cached_attention_layout(kernel->node);
    CachedTensors tensors = cached_attention_tensors(launch);
    int64_t length = min_i64(max_i64(*tensors.length, 0), layout.capacity - 1);
    int64_t row_bytes = layout.head_size * (int64_t)dtype_size(layout.dtype);
    for (int64_t index = 0; index < (int64_t)layout.batch * layout.heads; index++) {
        int64_t item = index / layout.heads, own = index % layout.heads;
        int64_t shared = own / (layout.heads / layout.key_heads);
        int64_t cached = (item * layout.key_heads + shared) * layout.capacity * row_bytes;
        Head head = {
            .layout = &layout,
            .q = new_head(&layout, tensors.q, layout.q, item, own),
            .keys = (char *)tensors.keys + cached,
            .values = (char *)tensors.values + cached,
            .y = (char *)tensors.y + index * row_bytes,
            .count = length + 1,
        };
        if (tensors.bias)
            head.bias =
                tensors.bias + item * layout.bias_item_stride + own * layout.bias_head_stride;
        memcpy(head.keys + length * row_bytes, new_head(&layout, tensors.k, layout.k, item, shared),
               (size_t)row_bytes);
        memcpy(head.values + length * row_bytes,
               new_head(&layout, tensors.v, layout.v, item, shared), (size_t)row_bytes);
        attend(&head, launch->workspace);
    }
    return STATUS_OK;
}

OWN_CANDIDATE(cached_attention_op, DEVICE_CPU, "kv_cache", cached_attention_prepare, launch_heads);
