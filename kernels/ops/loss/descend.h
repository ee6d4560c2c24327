/* Descend: an internal op that takes an optimiser's step on many tensors in one kernel. Its inputs
 * are the rate and the push, and then, like its outputs, those of the optimiser, all at full size.
 * Its payload is a Descent. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/loss/descent.h"

enum { DESCEND_RATE, DESCEND_PUSH, DESCEND_FIRST_TENSOR };

extern const Op descend_op;

int descend_tensor_count(const Node *node);
DescentTensor descend_tensor(const Node *node, const Launch *launch, int index);

/* These two serve the Candidate of any back end. */
bool descend_works_in_place(const Kernel *kernel, int output, int input);
Status descend_prepare(const Problem *problem, Kernel *kernel, Error *error);
