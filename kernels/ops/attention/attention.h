/* Attention once its inputs are in one form, and the two algorithms that build it from there. */
#pragma once

#include "kernels/core/builder.h"

/* A tensor of heads: [batch, heads, length, size], or [batch, length, heads, size] if `packed`. */
typedef struct Heads {
    const Value *value;
    bool packed;
} Heads;

static inline int64_t heads_count(Heads heads) {
    return heads.value->shape.dims[heads.packed ? 2 : 1];
}

static inline int64_t heads_length(Heads heads) {
    return heads.value->shape.dims[heads.packed ? 1 : 2];
}

static inline int64_t heads_size(Heads heads) {
    return heads.value->shape.dims[3];
}

/* The tensor with its axes in the order that `packed` asks for. */
static inline const Value *heads_arranged(Builder *builder, Heads heads, bool packed) {
    static const int64_t swap[] = {0, 2, 1, 3};
    if (heads.packed == packed || builder->status != STATUS_OK)
        return heads.value;
    return build_transpose(builder, heads.value, swap);
}

/* The values of ONNX's qk_matmul_output_mode. */
typedef enum Stage { STAGE_PRODUCT, STAGE_CAPPED, STAGE_MASKED, STAGE_SOFTMAX, STAGE_COUNT } Stage;

typedef struct Attention {
    Heads q, k, v; /* of one type; K and V are packed alike, and hold the past too */
    /* NULL, or what is added to the scores: [batch or 1, heads or 1, queries or 1, keys]. */
    const Value *bias;
    bool may_swamp;   /* a row of the bias may be finite, yet so large as to leave no score */
    int64_t diagonal; /* query i sees the keys up to i + diagonal */
    double scale;
    double softcap; /* 0 for none */
    DType operand;  /* what Q, K and V are cast to for multiplying */
    DType softmax;  /* FP32 or FP64 */
} Attention;

/* Whether the diagonal hides any key. */
static inline bool attention_is_causal(const Attention *attention) {
    return attention->diagonal < heads_length(attention->k) - 1;
}

/* Sums up a mask and the number of keys in each item, of which either may be NULL, as a bias. */
const Value *attention_build_bias(Builder *builder, const Attention *attention, const Value *mask,
                                  const Value *key_counts);

/* The scores, with minus infinity beyond the diagonal. */
const Value *attention_hide_future(Builder *builder, const Attention *attention,
                                   const Value *scores);

/* Both return the result packed as Q is, in a type for the caller to cast. `stages` gets the scores
 * as [batch, heads, queries, keys]. Flash takes no empty tensor. */
const Value *attention_build_unfused(Builder *builder, const Attention *attention,
                                     const Value *stages[STAGE_COUNT]);
const Value *attention_build_flash(Builder *builder, const Attention *attention);

/* Whether flash would run on the CPU, and need more than workspace_limit there. */
bool attention_flash_lacks_room(const Builder *builder, const Attention *attention);

/* Whether the request asks for FP8, and flash has it for this problem. */
bool attention_flash_in_fp8(const Builder *builder, const Attention *attention);

/* `value` with `count` more entries of `filling` along its last axis. */
const Value *attention_pad(Builder *builder, const Value *value, int64_t count, double filling);
