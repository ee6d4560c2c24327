/* Computing one node on the host while a plan is being built. */
#pragma once

#include "kernels/core/graph.h"
#include "kernels/core/tensor.h"

/* The node's inputs are constants. `results` starts zeroed, and has an entry for each output; the
 * caller releases them, even after a failure. */
Status evaluate_node(const Node *node, Tensor *results, Error *error);

/* Checks a host op's node against its inputs, which need not be aligned, and evaluates it. The
 * node's values need no types. The caller releases `outputs`, which starts zeroed, either way. */
Status evaluate_host_op(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error);
