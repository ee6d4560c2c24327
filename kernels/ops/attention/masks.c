/* Attention's masks. All but the causal one become a bias, which stays as small as they are. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/ops/attention/attention.h"

/* Positions are a constant of the plan, which must stay small. */
enum { MOST_POSITIONS = 1 << 24 };

/* first, first + 1, ... in the given shape. */
static const Value *build_positions(Builder *builder, int64_t first, Shape shape) {
    int64_t count = shape_count(&shape);
    if (count > MOST_POSITIONS)
        return builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                            "a sequence of %" PRId64 " tokens is too long to mask; the most is %d",
                            count, MOST_POSITIONS);
    int64_t *positions = malloc(((size_t)count + 1) * sizeof *positions);
    for (int64_t i = 0; positions && i < count; i++)
        positions[i] = first + i;
    builder_has(builder, positions);
    const Value *constant = build_constant(builder, DTYPE_INT64, &shape, positions);
    free(positions);
    return constant;
}

static const Value *hide_unless(Builder *builder, const Value *seen, const Value *scores) {
    return BUILD(builder, "Where", seen, scores, build_scalar(builder, scores->dtype, -INFINITY));
}

const Value *attention_pad(Builder *builder, const Value *value, int64_t count, double filling) {
    if (count == 0 || builder->status != STATUS_OK)
        return value;
    Shape shape = value->shape;
    shape.dims[shape.rank - 1] = count;
    const Value *pad =
        build_broadcast(builder, build_scalar(builder, value->dtype, filling), shape);
    return BUILD_WITH(builder, "Concat", INPUTS(value, pad), SET_INT("axis", -1));
}

static const Value *bias_of_mask(Builder *builder, const Attention *attention, const Value *mask) {
    int64_t keys = heads_length(attention->k);
    if (mask->shape.rank == 0)
        mask = build_broadcast(builder, mask, SHAPE(keys));
    if (keys == 0) /* a last axis of 1 broadcasts to none */
        mask = build_slice(builder, mask, mask->shape.rank - 1, 0, 0, 1);
    Shape shape = mask->shape;
    while (shape.rank < 4)
        shape_insert(&shape, 0, 1);
    const Value *bias = build_reshape(builder, mask, shape);
    if (mask->dtype == DTYPE_BOOL)
        bias = hide_unless(builder, bias, build_scalar(builder, attention->operand, 0));
    /* In a narrower type a large number would become infinite. */
    if (bias->dtype != attention->operand)
        bias = build_cast(builder, bias, dtype_widened(attention->operand));
    return attention_pad(builder, bias, keys - shape.dims[3], -INFINITY);
}

const Value *attention_build_bias(Builder *builder, const Attention *attention, const Value *mask,
                                  const Value *key_counts) {
    const Value *bias = mask ? bias_of_mask(builder, attention, mask) : NULL;
    if (!key_counts)
        return bias;
    if (!bias)
        bias = build_scalar(builder, attention->operand, 0);
    const Value *ends =
        build_reshape(builder, key_counts, SHAPE(key_counts->shape.dims[0], 1, 1, 1));
    const Value *keys = build_positions(builder, 0, SHAPE(heads_length(attention->k)));
    return hide_unless(builder, BUILD(builder, "Less", keys, ends), bias);
}

const Value *attention_hide_future(Builder *builder, const Attention *attention,
                                   const Value *scores) {
    if (!attention_is_causal(attention))
        return scores;
    const Value *keys = build_positions(builder, 0, SHAPE(heads_length(attention->k)));
    const Value *last_seen =
        build_positions(builder, attention->diagonal, SHAPE(heads_length(attention->q), 1));
    return hide_unless(builder, BUILD(builder, "LessOrEqual", keys, last_seen), scores);
}
