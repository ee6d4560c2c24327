/* For ops that run outside plans: a copy of a node whose values have the types of one call. */
#pragma once

#include "kernels/core/graph.h"

/* Checks the types, and the shapes if the op has an `infer`. `inputs` follow the node's ports.
 * Those with data become constants: unaligned data is first replaced, in `inputs`, by a copy.
 * The copy of the node points into `region`. */
Status typed_node_make(const Node *node, Tensor *inputs, Region *region, Node *typed, Error *error);
