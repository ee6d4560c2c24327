/* Flash attention's ops: how Attention becomes one, and their rules. */
#include "kernels/ops/attention/flash.h"

#include "kernels/core/batching.h"
#include "kernels/core/util.h"
#include "kernels/ops/attention/attention.h"
#include "kernels/ops/attention/lift.h"
#include "kernels/ops/gradient/rules.h"
#include "kernels/ops/precision.h"

/* The backward op's inputs that follow the operands. */
enum { IN_Y = FLASH_OPERANDS, IN_LSE, IN_DY, MOST_INPUTS };

static Heads heads_of(const Node *node, int input) {
    return (Heads){node->inputs[input],
                   node_int(node, input == FLASH_Q ? "packed_q" : "packed_kv")};
}

static HeadStrides strides_of(Heads heads, int64_t size) {
    int64_t count = heads_count(heads), length = heads_length(heads), item = count * length * size;
    return heads.packed ? (HeadStrides){item, size, count * size}
                        : (HeadStrides){item, length * size, size};
}

static void describe_bias(const Value *bias, Flash *flash) {
    flash->bias_dtype = bias->dtype;
    flash->bias_items = bias->shape.dims[0];
    flash->bias_heads = bias->shape.dims[1];
    flash->bias_rows = bias->shape.dims[2];
    HeadStrides dense = strides_of((Heads){bias}, flash->keys);
    flash->bias =
        (HeadStrides){flash->bias_items > 1 ? dense.item : 0,
                      flash->bias_heads > 1 ? dense.head : 0, flash->bias_rows > 1 ? dense.row : 0};
}

Flash flash_layout(const Node *node) {
    Heads q = heads_of(node, FLASH_Q), k = heads_of(node, FLASH_K), v = heads_of(node, FLASH_V);
    Flash flash = {
        .dtype = q.value->dtype,
        .batch = q.value->shape.dims[0],
        .heads = heads_count(q),
        .key_heads = heads_count(k),
        .queries = heads_length(q),
        .keys = heads_length(k),
        .head_size = heads_size(q),
        .value_size = heads_size(v),
        .q = strides_of(q, heads_size(q)),
        .k = strides_of(k, heads_size(k)),
        .v = strides_of(v, heads_size(v)),
        .y = strides_of(q, heads_size(v)),
        .diagonal = node_int(node, "diagonal"),
        .scale = node_real(node, "scale"),
        .softcap = node_real(node, "softcap"),
    };
    if (node->inputs[FLASH_BIAS])
        describe_bias(node->inputs[FLASH_BIAS], &flash);
    return flash;
}

FlashTensors flash_tensors(const Node *node, const Launch *launch) {
    const void *const *in = launch->inputs;
    void *const *out = launch->outputs;
    FlashTensors tensors = {in[FLASH_Q], in[FLASH_K], in[FLASH_V], in[FLASH_BIAS]};
    if (node->op == &flash_op) {
        tensors.factor = in[FLASH_FACTOR];
        tensors.y = out[0];
        tensors.lse = out[1];
        return tensors;
    }
    tensors.y = (void *)in[IN_Y];
    tensors.lse = (void *)in[IN_LSE];
    tensors.dy = in[IN_DY];
    tensors.dq = out[FLASH_Q];
    tensors.dk = out[FLASH_K];
    tensors.dv = out[FLASH_V];
    tensors.dbias = out[FLASH_BIAS];
    return tensors;
}

Status flash_note_precision(const Problem *problem, Precision compute, Kernel *kernel,
                            Error *error) {
    DType dtype = problem->node->inputs[FLASH_Q]->dtype;
    kernel->compute = compute;
    kernel->accumulate = precision_accumulate(dtype);
    return precision_check_strict(problem->options, dtype, compute, error);
}

static Status infer_forward(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    Heads q = heads_of(node, FLASH_Q);
    outputs[0].shape = q.value->shape;
    outputs[0].shape.dims[3] = heads_size(heads_of(node, FLASH_V));
    outputs[1] = (ValueType){dtype_widened(q.value->dtype),
                             SHAPE(q.value->shape.dims[0], heads_count(q), heads_length(q))};
    return STATUS_OK;
}

static Status infer_backward(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    for (int i = 0; i < FLASH_OPERANDS; i++)
        if (node->inputs[i])
            outputs[i] = (ValueType){node->inputs[i]->dtype, node->inputs[i]->shape};
    return STATUS_OK;
}

/* An input with the requests as more items of its batch. */
static const Value *merge_requests(Builder *builder, const Node *node, const Batching *batching,
                                   int input) {
    const Value *value = node->inputs[input];
    if (input == FLASH_BIAS && !batching->has_axis[input] && value->shape.dims[0] == 1)
        return value;
    int64_t items = batch_single_shape(node, batching, FLASH_Q).dims[0];
    return batch_merge(builder, node, batching, input, items);
}

/* Shared keys and values may be a whole cache. */
static bool too_large_to_repeat(const Node *node, const Batching *batching, int input) {
    return !batching->has_axis[input] && value_bytes(node->inputs[input]) > MIB;
}

/* A kernel has one FP8 factor, and would sum the gradient of a bias over the requests. */
static bool batch(Builder *builder, const Node *node, const Batching *batching,
                  const Value **results) {
    if (too_large_to_repeat(node, batching, FLASH_K) ||
        too_large_to_repeat(node, batching, FLASH_V) ||
        (node->op == &flash_op ? node->inputs[FLASH_FACTOR] : node->outputs[FLASH_BIAS]))
        return false;
    const Value *inputs[MOST_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            inputs[i] = merge_requests(builder, node, batching, i);
    build_like(builder, node, (Inputs){node->input_count, inputs}, NULL, results);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            results[i] = build_reshape(builder, results[i],
                                       batch_shape(builder, batching, node->outputs[i]->shape));
    return true;
}

/* `saved` are Y, the log-sum-exp and the gradient of Y. */
static void build_backward(Builder *builder, const Node *node, const Value *const saved[3],
                           bool for_bias, const Value **gradients) {
    const Value *const *in = node->inputs;
    build_many(
        builder, flash_backward_op.name,
        INPUTS(in[FLASH_Q], in[FLASH_K], in[FLASH_V], in[FLASH_BIAS], saved[0], saved[1], saved[2]),
        SETTINGS(SET_INT("packed_q", node_int(node, "packed_q")),
                 SET_INT("packed_kv", node_int(node, "packed_kv")),
                 SET_INT("diagonal", node_int(node, "diagonal")),
                 SET_REAL("scale", node_real(node, "scale")),
                 SET_REAL("softcap", node_real(node, "softcap")), SET_INT("for_bias", for_bias)),
        for_bias ? FLASH_OPERANDS : FLASH_BIAS, gradients);
}

/* The bias gets a node of its own, so that an engine without that gradient can do the others. */
static void build_gradients(Builder *builder, const Node *node, bool forward_again,
                            const Backward *backward) {
    const Value *saved[] = {node->outputs[0], node->outputs[1], backward->output_grads[0]};
    precision_operand_type(builder, saved[0]->dtype); /* `strict` refuses that */
    if (forward_again)
        build_like(builder, node, (Inputs){node->input_count, node->inputs},
                   SETTINGS(SET_INT("in_fp8", false)), saved);
    if (backward->wanted[FLASH_BIAS])
        build_backward(builder, node, saved, true, backward->input_grads);
    build_backward(builder, node, saved, false, backward->input_grads);
}

static void build_lifted_gradients(Builder *builder, const Node *node, const Backward *backward) {
    const Value *inputs[MOST_INPUTS] = {0}, **gradients = backward->input_grads;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i];
    Attention attention = {heads_of(node, FLASH_Q), heads_of(node, FLASH_K),
                           .diagonal = node_int(node, "diagonal")};
    inputs[FLASH_BIAS] = attention_hide_future(builder, &attention, inputs[FLASH_BIAS]);
    const Value *heard = attention_lift_rows(builder, &inputs[FLASH_BIAS]);
    inputs[FLASH_Q] = attention_mute_rows(builder, inputs[FLASH_Q], attention.q.packed, heard);
    Node lifted = *node;
    lifted.inputs = inputs;
    build_gradients(builder, &lifted, true, backward);
    gradients[FLASH_Q] =
        attention_mute_rows(builder, gradients[FLASH_Q], attention.q.packed, heard);
    if (backward->wanted[FLASH_BIAS])
        gradients[FLASH_BIAS] =
            gradient_fit(builder, gradients[FLASH_BIAS], node->inputs[FLASH_BIAS]);
}

/* FP8 is passed straight through, which takes the forward pass again without it. The CPU's backward
 * pass does not read the log-sum-exp, so it needs no lifting. */
static void differentiate(Builder *builder, const Node *node, const Backward *backward) {
    if (node_int(node, "may_swamp") && builder->device && builder->device->kind != DEVICE_CPU)
        build_lifted_gradients(builder, node, backward);
    else
        build_gradients(builder, node, node_int(node, "in_fp8"), backward);
}

#define TYPES_OPERAND (TYPES_FLOAT | TYPE(FP8E4M3))

/* clang-format off */
#define OPERAND_PORTS                                                                            \
    {"Q", NULL, TYPES_OPERAND, 1}, {"K", NULL, TYPES_OPERAND, 1}, {"V", NULL, TYPES_OPERAND, 1}, \
    {"bias", NULL, TYPES_FLOAT, .flags = PORT_OPTIONAL}
/* clang-format on */

static const AttributeSpec attributes[] = {
    {"packed_q", .kind = ATTRIBUTE_FLAG},
    {"packed_kv", .kind = ATTRIBUTE_FLAG},
    {"diagonal", .kind = ATTRIBUTE_INT},
    {"scale", .kind = ATTRIBUTE_REAL},
    {"softcap", .kind = ATTRIBUTE_REAL},
    {"may_swamp", .kind = ATTRIBUTE_FLAG},
    {"in_fp8", .kind = ATTRIBUTE_FLAG},   /* the operands are yet to be quantised */
    {"for_bias", .kind = ATTRIBUTE_FLAG}, /* keeps the two backward nodes from merging */
    {0},
};

const Op flash_op = {
    .name = "FlashAttention",
    .summary = "Attention that keeps, of the scores, only each row's log-sum-exp.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS(OPERAND_PORTS, {"factor", NULL, TYPE(FP32), .flags = PORT_OPTIONAL},
                    {"constants", NULL, TYPE(FP32), .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"Y", NULL, TYPES_OPERAND, 1}, {"lse", NULL, TYPES_FLOAT}),
    .attributes = attributes,
    .algorithms = CHOICES("flash"),
    .infer = infer_forward,
    .expand = flash_expand_fp8,
    .batch = batch,
    .gradient = differentiate,
};
OP_REGISTER(flash_op);

const Op flash_backward_op = {
    .name = "FlashAttentionBackward",
    .summary = "The gradients of FlashAttention's inputs.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS(OPERAND_PORTS, {"Y", NULL, TYPES_FLOAT, 1}, {"lse", NULL, TYPES_FLOAT},
                    {"dY", NULL, TYPES_FLOAT, 1}),
    .outputs = PORTS({"dQ", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL},
                     {"dK", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL},
                     {"dV", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL},
                     {"dbias", NULL, TYPES_FLOAT, .flags = PORT_OPTIONAL}),
    .attributes = attributes,
    .algorithms = CHOICES("flash"),
    .infer = infer_backward,
    .batch = batch,
};
OP_REGISTER(flash_backward_op);

/* The size of a head with the zeros after it that tensor cores would need. */
static int64_t padded_size(const Builder *builder, const Attention *attention, Heads heads) {
    int64_t bytes =
        attention_flash_in_fp8(builder, attention) ? 1 : (int64_t)dtype_size(attention->operand);
    int64_t step = bytes <= 2 ? FLASH_HEAD_BYTES / bytes : 1;
    return divide_up(heads_size(heads), step) * step;
}

static const Value *build_operand(Builder *builder, const Attention *attention, Heads heads) {
    const Value *operand = build_cast(builder, heads.value, attention->operand);
    int64_t zeros = padded_size(builder, attention, heads) - heads_size(heads);
    return attention_pad(builder, operand, zeros, 0);
}

bool attention_flash_lacks_room(const Builder *builder, const Attention *attention) {
    if (builder->device && builder->device->kind != DEVICE_CPU)
        return false;
    size_t needed = flash_cpu_workspace(heads_length(attention->k),
                                        padded_size(builder, attention, attention->q),
                                        padded_size(builder, attention, attention->v));
    return needed > builder->options->workspace_limit;
}

const Value *attention_build_flash(Builder *builder, const Attention *attention) {
    const Value *q = build_operand(builder, attention, attention->q);
    const Value *k = build_operand(builder, attention, attention->k);
    const Value *v = build_operand(builder, attention, attention->v);
    const Value *results[2];
    build_many(
        builder, flash_op.name, INPUTS(q, k, v, attention->bias),
        SETTINGS(
            SET_INT("packed_q", attention->q.packed), SET_INT("packed_kv", attention->k.packed),
            SET_INT("diagonal", attention->diagonal), SET_REAL("scale", attention->scale),
            SET_REAL("softcap", attention->softcap), SET_INT("may_swamp", attention->may_swamp),
            SET_INT("in_fp8", attention_flash_in_fp8(builder, attention))),
        COUNT_OF(results), results);
    return build_slice(builder, results[0], 3, 0, heads_size(attention->v), 1);
}
