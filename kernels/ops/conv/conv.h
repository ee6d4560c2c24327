/* The internal ops that Conv, ConvTranspose and their gradients become, as their candidates see
 * them. Casts, quantisation and the weights' layout are nodes of their own by then. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/conv/convolution.h"
#include "kernels/ops/epilogue.h"

extern const Op convolve_op;        /* Y from X, W, and an epilogue's bias and residual */
extern const Op convolve_data_op;   /* the gradient at X, from that at Y, and W */
extern const Op convolve_filter_op; /* the gradient at W, from that at Y, and X */

/* Convolve's rules, for ops whose ports start like its own. Requests become more rows, of the
 * residual too. */
Status convolve_infer(const Node *node, ValueType *outputs, Error *error);
bool convolve_batch(Builder *builder, const Node *node, const Batching *batching,
                    const Value **results);

/* Describes the problem, and sets the kernel's precisions to those that were asked for. */
Status conv_describe(const Problem *problem, Kernel *kernel, Convolution *conv, Error *error);

/* A Candidate's `prepare`, for those whose whole state is the Convolution. */
Status conv_prepare(const Problem *problem, Kernel *kernel, Error *error);
