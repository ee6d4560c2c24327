/* What Dropout offers the optimiser and its mask's candidates. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/dropout/mask.h"

/* It has no inputs, and gives true for each element that is kept. The payload is the ratio. */
extern const Op dropout_mask_op;

/* The share that a checked Dropout node drops: 0 unless it is in training mode. */
double dropout_ratio(const Node *node);

DropoutMask dropout_mask_of(const Node *node);
