/* The gradients of RotaryEmbedding. X's is the output's, turned back. */
#include "kernels/ops/attention/attention.h"
#include "kernels/ops/attention/rotary.h"
#include "kernels/ops/shape/gather.h"

/* The first (0) or second (1) element of each pair, widened: [batch, length, heads, pairs]. */
static const Value *pick(Builder *builder, const Node *node, const Value *value, int element) {
    Rotary rotary = rotary_layout(node);
    Heads heads = {value, value->shape.rank == 3};
    Shape shape =
        SHAPE(value->shape.dims[0], rotary.length, rotary_head_count(node), rotary.head_size);
    if (heads.packed)
        heads.value = build_reshape(builder, value, shape);
    int64_t start = element * rotary.partner, end = start + rotary.pairs * rotary.pair_step;
    heads.value = build_slice(builder, heads.value, 3, start, end, rotary.pair_step);
    return build_cast(builder, heads_arranged(builder, heads, true), dtype_widened(value->dtype));
}

/* Sums a cache's gradient over the heads, and over the tokens that share a row. */
static const Value *sum_into_cache(Builder *builder, const Node *node, int input,
                                   const Value *terms) {
    const Value *cache = node->inputs[input], *positions = node->inputs[ROTARY_POSITIONS];
    const Value *rows = positions ? BUILD(builder, "Gather", cache, positions) : cache;
    Shape tokens = rows->shape;
    if (builder->status != STATUS_OK || !shape_insert(&tokens, 2, 1))
        return cache;
    const Value *sum = build_reshape(builder, build_sum_to(builder, terms, tokens), rows->shape);
    sum = build_cast(builder, sum, cache->dtype);
    if (!positions)
        return sum;
    const Value *gradients[2] = {0};
    gather_op.gradient(builder, rows->producer,
                       &(Backward){&sum, (bool[]){true, false}, gradients});
    return gradients[0];
}

static void differentiate_caches(Builder *builder, const Node *node, const Backward *backward) {
    const Value *x[2], *dy[2], *products[2][2];
    for (int i = 0; i < 2; i++) {
        x[i] = pick(builder, node, node->inputs[ROTARY_X], i);
        dy[i] = pick(builder, node, backward->output_grads[0], i);
    }
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            products[i][j] = BUILD(builder, "Mul", dy[i], x[j]);
    backward->input_grads[ROTARY_COS] = sum_into_cache(
        builder, node, ROTARY_COS, BUILD(builder, "Add", products[0][0], products[1][1]));
    backward->input_grads[ROTARY_SIN] = sum_into_cache(
        builder, node, ROTARY_SIN, BUILD(builder, "Sub", products[1][0], products[0][1]));
}

void rotary_differentiate(Builder *builder, const Node *node, const Backward *backward) {
    const Value *const *in = node->inputs;
    if (shape_count(&in[ROTARY_X]->shape) == 0)
        return;
    backward->input_grads[ROTARY_X] = BUILD_WITH(
        builder, rotary_inverse_op.name,
        INPUTS(backward->output_grads[0], in[ROTARY_COS], in[ROTARY_SIN], in[ROTARY_POSITIONS]),
        SET_INT("interleaved", node_int(node, "interleaved")),
        SET_INT("num_heads", node_int(node, "num_heads")),
        SET_INT("rotary_embedding_dim", node_int(node, "rotary_embedding_dim")));
    if (backward->wanted[ROTARY_COS] || backward->wanted[ROTARY_SIN])
        differentiate_caches(builder, node, backward);
}
