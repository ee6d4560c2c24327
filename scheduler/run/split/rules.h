/* How ops treat rows. A rule answers one question: if this input is cut along this axis, how must
 * the others be cut, so that the node on the pieces gives pieces of its results, or their terms?
 * An op with no rule is judged by its expansion. */
#pragma once

#include "kernels/core/builder.h"
#include "scheduler/run/split/rows.h"

/* An output that is the sum of what the devices compute. */
enum { ROWS_SUMMED = -2 };

/* The axis of each port that holds the rows, or one of ROWS_NONE and ROWS_SUMMED. */
typedef struct RowMap {
    int *inputs, *outputs;
    int64_t groups; /* of the inputs */
    int64_t output_groups;
} RowMap;

/* False when memory is short. */
bool row_map_allocate(RowMap *map, const Node *node, Region *region);

Rows row_map_input(const RowMap *map, int input);
Rows row_map_output(const RowMap *map, int output); /* ROWS_WHOLE for a sum */

bool rules_know(const Op *op);

/* Fills the map. False if the node mixes the `total` rows, or its op has no rule. */
bool rules_apply(const Node *node, int input, Rows rows, int64_t total, RowMap *map);

/* Whether the node may scale its operands by their largest element, which no rule takes into
 * account. Its expansion shows whether it does. */
bool rules_may_quantize(const Node *node, const PlanOptions *options);

/* Builds one device's part of a node. The inputs of `part` are that device's values, which may be
 * replaced, and its outputs have the shapes that the results must have. */
void rules_build_part(Builder *builder, const Node *part, Share share, const Value **results);
