/* The type of a node's output, where the op's shape rule cannot be asked. */
#pragma once

#include "kernels/core/graph.h"

/* The node's inputs have their types, and `of_port` is what typing_check_node gave. DTYPE_NONE if
 * only a run can tell. */
DType output_type_without_shapes(const Node *node, int output, DType of_port);
