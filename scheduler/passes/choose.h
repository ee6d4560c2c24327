/* Choosing the kernel that runs a node. */
#pragma once

#include "kernels/core/candidate.h"

/* False when the node forces another algorithm. */
bool choose_allows(const Node *node, const Candidate *candidate);

/* Prepares the most preferred candidate that fits. When the node forces an algorithm that does
 * not, the error names those that do. */
Status choose_kernel(const Problem *problem, Kernel *kernel, Error *error);
