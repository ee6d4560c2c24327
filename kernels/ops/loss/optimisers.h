/* What the passes and the API need to know of Momentum, Adagrad and Adam. */
#pragma once

#include "kernels/core/builder.h"

/* Their inputs: these two, all the tensors, all their gradients, and then each kind of state. */
enum { OPTIMISER_RATE, OPTIMISER_STEP, OPTIMISER_FIRST_TENSOR };

/* The states that the op keeps for each tensor; 0 when it is no optimiser. */
int optimisers_state_count(const Op *op);

int optimisers_tensor_count(const Node *node);

/* Like the op's `expand`, but as one kernel for all tensors, which has no gradient. */
void optimisers_build_fused(Builder *builder, const Node *node, const Value **results);
