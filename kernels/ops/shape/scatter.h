/* ScatterAdd, the internal op behind Gather's gradient. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/shape/scatter_layout.h"

extern const Op scatter_add_op;

ScatterLayout scatter_layout(const Node *node);

/* Fills in the precisions of the report. */
void scatter_describe(Kernel *kernel);
