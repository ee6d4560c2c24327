/* What expansions that work by index share: counting constants, and views around an axis. */
#pragma once

#include "kernels/core/builder.h"

/* The most entries of a table that a plan holds for one axis. */
enum { POSITIONS_MAX_TABLE = 1 << 24 };

/* 0, step, 2 * step, ... as an INT64 list of `count` entries. */
const Value *build_positions(Builder *builder, int64_t count, int64_t step);

/* The same along one axis of `shape`, with size 1 on the others. */
const Value *build_positions_along(Builder *builder, const Shape *shape, int axis, int64_t step);

/* `value` as [all before the axis, the axis, all after it]. */
const Value *build_around_axis(Builder *builder, const Value *value, int axis);

/* A list, as the one axis of a tensor of that rank whose size is not 1. */
const Value *build_along_axis(Builder *builder, const Value *list, int rank, int axis);

/* Zeros of any type. */
const Value *build_zeros(Builder *builder, DType dtype, Shape shape);

/* Zeroed memory for a table of `rows` by `columns` 8-byte entries, which the caller frees. NULL,
 * with the builder failed, when the table, or the graph with it, would be too large. */
void *positions_allocate_table(Builder *builder, int64_t rows, int64_t columns);

/* For `expand`: sets the result, and is true, when the node's first output has no elements. */
bool expand_if_empty(Builder *builder, const Node *node, const Value **results);

/* Reads a PORT_HOST input that must hold one number. */
Status node_host_number(const Node *node, int input, double *number, Error *error);
