/* The ops of a decoding step.
 *
 * CachedAttention and ThinLinear are internal: scheduler/passes/decode and the optimiser make them.
 */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/decode/cached_attention_layout.h"
#include "kernels/ops/decode/sample_layout.h"
#include "kernels/ops/decode/thin_layout.h"

extern const Op sample_op, cached_attention_op, thin_linear_op;

SampleLayout sample_layout(const Node *node);

/* Alone among kernels, CachedAttention's write to inputs: they put the token's key and value into
 * the caches, at `length`. So the caches must be memory that the loop owns. */
enum { CACHED_Q, CACHED_K, CACHED_V, CACHED_BIAS, CACHED_KEYS, CACHED_VALUES, CACHED_LENGTH };

CachedAttention cached_attention_layout(const Node *node);
CachedTensors cached_attention_tensors(const Launch *launch);
Status cached_attention_prepare(const Problem *problem, Kernel *kernel, Error *error);

/* The first four are Product's. */
enum { THIN_X, THIN_W, THIN_BIAS, THIN_RESIDUAL, THIN_SCALE, THIN_SHIFT };
