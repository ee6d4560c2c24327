/* ConvTranspose: a convolution run backward, from its Y to its X. The Convolution here describes
 * that one, so its input is this op's output, and W has the layout that it would have there. */
#include <inttypes.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/conv/conv_build.h"

static Status check_channels(const Node *node, int64_t channels, Error *error) {
    const Shape *w = &node->inputs[1]->shape;
    int64_t groups = node_int(node, "group");
    if (w->dims[0] != channels)
        return INVALID(error, "inputs.W",
                       "W has shape %s, but its axis 0 must be %" PRId64 ", the channels of X",
                       shape_text(w).text, channels);
    if (channels % groups != 0)
        return INVALID(error, "attributes.group",
                       "group is %" PRId64 "; it must divide X's %" PRId64 " channels", groups,
                       channels);
    if (w->dims[1] > SHAPE_MAX_ELEMENTS / groups)
        return INVALID(error, "attributes.group",
                       "group is %" PRId64 ", which gives Y too many channels", groups);
    return STATUS_OK;
}

static Status read_transposed(const Node *node, Convolution *conv, Error *error) {
    TRY(conv_check_ranks(node, "channels of X, channels of Y per group", error));
    const Shape *w = &node->inputs[1]->shape;
    *conv = (Convolution){
        .groups = node_int(node, "group"),
        .filters = w->dims[0],
        .group_channels = w->dims[1],
    };
    TRY(window_read_transposed(node, &w->dims[2], &conv->window, error));
    TRY(check_channels(node, conv->window.channels, error));
    conv->window.channels = conv->groups * conv->group_channels;
    return STATUS_OK;
}

static Status infer_transpose(const Node *node, ValueType *outputs, Error *error) {
    Convolution conv;
    TRY(read_transposed(node, &conv, error));
    TRY(conv_check_bias(node, conv.window.channels, error));
    for (int i = 0; i < WINDOW_AXES; i++)
        conv.window.axes[i].output = conv.window.axes[i].input;
    return window_output_shape(&conv.window, conv.window.channels, &outputs[0].shape, error);
}

/* Puts `stride` - 1 zeros after each position along an axis. */
static const Value *spread(Builder *builder, const Value *x, int axis, int64_t stride) {
    if (builder->status != STATUS_OK)
        return x;
    Shape split = x->shape, joined = x->shape;
    shape_insert(&split, axis + 1, 1);
    joined.dims[axis] *= stride;
    x = conv_build_range(builder, build_reshape(builder, x, split), axis + 1, 0, stride);
    return build_reshape(builder, x, joined);
}

/* Swaps the two channel axes within each group, and reverses the kernel. */
static const Value *mirror(Builder *builder, const Convolution *conv, const Value *w) {
    Shape shape = w->shape;
    shape.dims[0] = conv->window.channels;
    shape.dims[1] = conv->filters / conv->groups;
    w = build_reshape(
        builder, w,
        SHAPE(conv->groups, shape.dims[1], conv->group_channels, window_taps(&conv->window)));
    w = build_transpose(builder, w, (const int64_t[]){0, 2, 1, 3});
    const Value *back = build_integers(builder, 1, &(int64_t){-1});
    const Value *past_first = build_integers(builder, 1, &(int64_t){INT64_MIN});
    return build_reshape(builder, BUILD(builder, "Slice", w, back, past_first, back, back), shape);
}

/* The same sums as a forward convolution of stride 1, over X with zeros between its positions. It
 * does more work, but has every algorithm and precision that Conv has. */
static const Value *build_as_forward(Builder *builder, const Convolution *conv, const Value *x,
                                     const Value *w) {
    Convolution forward = *conv;
    Window *window = &forward.window;
    forward.filters = conv->window.channels;
    forward.group_channels = conv->filters / conv->groups;
    window->channels = conv->filters;
    int first = window->channels_last ? 1 : 2, unused = WINDOW_AXES - window->rank;
    int64_t
        skipped[WINDOW_AXES]; /* outputs before the first, where the pad outreaches the kernel */
    for (int i = 0; i < window->rank; i++) {
        WindowAxis *axis = &window->axes[unused + i];
        int64_t stride = axis->output > 1 ? axis->stride : 1;
        int64_t pad = window_extent(axis) - 1 - axis->pad_begin;
        skipped[i] = max_i64(-pad, 0);
        x = spread(builder, x, first + i, stride);
        *axis = (WindowAxis){.input = axis->output * stride,
                             .output = skipped[i] + axis->input,
                             .kernel = axis->kernel,
                             .stride = 1,
                             .dilation = axis->dilation,
                             .pad_begin = max_i64(pad, 0)};
    }
    const Value *y = conv_build_forward(builder, &forward, x, mirror(builder, conv, w));
    for (int i = 0; i < window->rank; i++)
        y = conv_build_range(builder, y, first + i, skipped[i],
                             conv->window.axes[unused + i].input);
    return y;
}

static bool read_for_rule(Builder *builder, const Node *node, Convolution *conv) {
    if (builder->status == STATUS_OK)
        builder->status = read_transposed(node, conv, builder->error);
    return builder->status == STATUS_OK;
}

static bool expand_transpose(Builder *builder, const Node *node, const Value **results) {
    Convolution conv;
    if (!read_for_rule(builder, node, &conv))
        return false;
    Precision precision = builder->options->precision;
    bool forward_only = precision == PRECISION_INT8 || precision == PRECISION_FP8 ||
                        (node->algorithm != NULL && strcmp(node->algorithm, "direct") != 0);
    const Value *x = node->inputs[0], *w = node->inputs[1];
    const Value *y = forward_only ? build_as_forward(builder, &conv, x, w)
                                  : conv_build_data(builder, &conv, x, w);
    results[0] = conv_build_bias(builder, node, y);
    return true;
}

static void differentiate_transpose(Builder *builder, const Node *node, const Backward *backward) {
    Convolution conv;
    if (read_for_rule(builder, node, &conv))
        conv_build_gradients(builder, node, &conv, true, backward);
}

static const Op conv_transpose_op = {
    .name = "ConvTranspose",
    .aliases = "conv_transpose1d conv_transpose2d conv_transpose3d deconvolution",
    .summary = "Spreads each position of X over a window of Y by the filters W, and adds the "
               "bias B.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2], [3, 4]]]], \"W\": [[[[1, 0], [0, 1]]]], "
               "\"B\": [0.5]}, \"attributes\": {\"strides\": 2}}",
    .flags = OP_PRODUCT,
    .inputs = CONV_INPUTS,
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES(CONV_ATTRIBUTES, {"output_padding", .kind = ATTRIBUTE_INTS},
                             {"output_shape", .kind = ATTRIBUTE_INTS}),
    .algorithms = conv_algorithms,
    .infer = infer_transpose,
    .expand = expand_transpose,
    .gradient = differentiate_transpose,
};
OP_REGISTER(conv_transpose_op);
