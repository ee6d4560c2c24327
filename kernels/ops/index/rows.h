/* The two internal ops on which gathers and scatters by computed index stand. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/ops/index/rows_layout.h"

extern const Op check_index_op, last_writer_op;

IndexCheck index_check(const Node *node);
WriterLayout writer_layout(const Node *node);

/* `indices` as INT64 positions from 0. One outside [lowest, size) is a Fault that names `port`. */
const Value *build_checked(Builder *builder, const Value *indices, int64_t lowest, int64_t size,
                           const char *port);

/* `data` [S, C] with row rows[n] replaced by row n of `updates` [N, C]. The last write wins.
 * `rows` has been checked. */
const Value *build_overwrite(Builder *builder, const Value *data, const Value *rows,
                             const Value *updates);
