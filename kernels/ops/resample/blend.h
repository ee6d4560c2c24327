/* Blend, the internal op that resamples one axis from tables of sources and weights. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/resample/blend_layout.h"

extern const Op blend_op;

BlendLayout blend_layout(const Node *node);

/* Fills in the precisions of the report. */
Status blend_prepare(const Problem *problem, Kernel *kernel, Error *error);
