/* Batching rules that many ops share (Op.batch), and helpers for writing others. */
#pragma once

#include "kernels/core/builder.h"

/* For ops whose inputs broadcast against each other. */
bool batch_elementwise(Builder *builder, const Node *node, const Batching *batching,
                       const Value **results);

/* For ops that treat each row of their first input's axis 0 alone, and keep that axis in every
 * output. Requests become more rows. Refuses when any other input differs between requests. */
bool batch_rows(Builder *builder, const Node *node, const Batching *batching,
                const Value **results);

/* For OP_VIEW ops. */
bool batch_view(Builder *builder, const Node *node, const Batching *batching,
                const Value **results);

/* The shape of input `index` for one request. */
Shape batch_single_shape(const Node *node, const Batching *batching, int index);

/* `shape` with the request axis in front. Fails the builder when the rank has no room. */
Shape batch_shape(Builder *builder, const Batching *batching, Shape shape);

/* Input `index` with the request axis, repeated for each request if it lacks one. */
const Value *batch_spread(Builder *builder, const Node *node, const Batching *batching, int index);

/* Input `index` with its first axis, which broadcasts to `rows`, as that many for each request. */
const Value *batch_merge(Builder *builder, const Node *node, const Batching *batching, int index,
                         int64_t rows);

/* Input `index` such that it broadcasts against batched values whose single rank is `rank`. */
const Value *batch_align(Builder *builder, const Node *node, const Batching *batching, int index,
                         int rank);
