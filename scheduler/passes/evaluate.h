/* Computing one node on the host while a plan is being built. */
#pragma once

#include "kernels/core/graph.h"
#include "kernels/core/tensor.h"

/* The node's inputs are constants. `results` starts zeroed, and has an entry for each output; the
 * caller releases them, even after a failure. */
Status evaluate_node(const Node *node, Tensor *results, Error *error);
