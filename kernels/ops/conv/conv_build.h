/* What the declarations of the convolution ops share: checks, and building one of the three
 * directions of a convolution in the requested precision. Weights are laid out as ONNX has them. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/ops/conv/convolution.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/window/window.h"

// clang-format off
#define CONV_ATTRIBUTES                                 \
    {"kernel_shape", "kernel_size", ATTRIBUTE_INTS},    \
    {"strides", "stride", ATTRIBUTE_INTS},              \
    {"group", "groups", ATTRIBUTE_INT, .integer = 1},   \
    WINDOW_ATTRIBUTES

#define CONV_INPUTS                                                     \
    PORTS({"X", .types = TYPES_FLOAT, .group = 1},                      \
          {"W", "weight", TYPES_FLOAT, .group = 1},                     \
          {"B", "bias", TYPES_FLOAT, .group = 1, .flags = PORT_OPTIONAL})
// clang-format on

extern const char *const conv_algorithms[];

/* Reads the window, the groups and the counts of channels from a Conv or a Convolve. */
Status conv_read(const Node *node, Convolution *conv, Error *error);

/* Checks the ranks of X and W, and that there is a group. `axes` words W's first two axes. */
Status conv_check_ranks(const Node *node, const char *axes, Error *error);

/* Checks B, if there is one, against Y's channels. */
Status conv_check_bias(const Node *node, int64_t channels, Error *error);

/* These take a Convolution with what conv_read sets, whose sizes decide the pads at the end.
 * Results have their operands' type. */
const Value *conv_build_forward(Builder *builder, const Convolution *conv, const Value *x,
                                const Value *w);
const Value *conv_build_data(Builder *builder, const Convolution *conv, const Value *y,
                             const Value *w);

/* The filters have one scale, or one each. The result has the scales' type. */
const Value *conv_build_quantized(Builder *builder, const Convolution *conv, Quantized image,
                                  Quantized filters);

/* Adds the node's B, if it has one, to `y`. */
const Value *conv_build_bias(Builder *builder, const Node *node, const Value *y);

/* The gradient rule of a Conv, or of the ConvTranspose that is `conv` run backward. */
void conv_build_gradients(Builder *builder, const Node *node, const Convolution *conv,
                          bool transposed, const Backward *backward);

/* The `size` positions from `start` along an axis, with zeros past the end of `value`. */
const Value *conv_build_range(Builder *builder, const Value *value, int axis, int64_t start,
                              int64_t size);

/* Moves the channels from the second axis to the last, or back. */
const Value *conv_build_move_channels(Builder *builder, const Value *value, bool to_last);
