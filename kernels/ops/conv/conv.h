/* What Conv's declaration offers its candidates. They implement Convolve, the internal op that is
 * left once the bias, the casts and the weights' layout have become nodes of their own. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/conv/convolution.h"
#include "kernels/ops/epilogue.h"

extern const Op convolve_op;

/* Describes the problem, and sets the kernel's precisions to those that were asked for. */
Status conv_describe(const Problem *problem, Kernel *kernel, Convolution *conv, Error *error);

/* A Candidate's `prepare`, for those whose whole state is the Convolution. */
Status conv_prepare(const Problem *problem, Kernel *kernel, Error *error);
