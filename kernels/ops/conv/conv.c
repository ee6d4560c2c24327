/* Conv: its declaration and its shapes. It expands into Convolve and the nodes around that. */
#include <inttypes.h>

#include "kernels/ops/conv/conv_build.h"

const char *const conv_algorithms[] = {"implicit_gemm", "gemm", "winograd", "fft", "direct", NULL};

Status conv_check_ranks(const Node *node, const char *axes, Error *error) {
    TRY(window_check_rank(node, error));
    const Shape *w = &node->inputs[1]->shape;
    int rank = node->inputs[0]->shape.rank;
    if (w->rank != rank)
        return INVALID(error, "inputs.W",
                       "W has shape %s, but it needs rank %d like X: %s, then the kernel's size on "
                       "each spatial axis",
                       shape_text(w).text, rank, axes);
    if (node_int(node, "group") < 1)
        return INVALID(error, "attributes.group", "group is %" PRId64 "; it must be at least 1",
                       node_int(node, "group"));
    return STATUS_OK;
}

Status conv_check_bias(const Node *node, int64_t channels, Error *error) {
    const Value *bias = node->inputs[2];
    if (bias == NULL || shape_equal(&bias->shape, &SHAPE(channels)))
        return STATUS_OK;
    return INVALID(error, "inputs.B",
                   "B has shape %s, but it must be [%" PRId64 "]: one number for each channel of Y",
                   shape_text(&bias->shape).text, channels);
}

static Status check_groups(const Convolution *conv, const Shape *w, Error *error) {
    int64_t channels = conv->window.channels;
    if (channels % conv->groups != 0 || conv->filters % conv->groups != 0)
        return INVALID(error, "attributes.group",
                       "group is %" PRId64 "; it must divide both X's %" PRId64
                       " channels and W's %" PRId64 " filters",
                       conv->groups, channels, conv->filters);
    if (conv->group_channels != channels / conv->groups)
        return INVALID(error, "inputs.W",
                       "W has shape %s, but its axis 1 must be %" PRId64 ": X has %" PRId64
                       " channels (on its %s axis) and group is %" PRId64,
                       shape_text(w).text, channels / conv->groups, channels,
                       conv->window.channels_last ? "last" : "second", conv->groups);
    return STATUS_OK;
}

Status conv_read(const Node *node, Convolution *conv, Error *error) {
    TRY(conv_check_ranks(node, "filters, channels per group", error));
    const Shape *w = &node->inputs[1]->shape;
    bool relaid = node->op->flags & OP_INTERNAL && node_int(node, "channels_last");
    *conv = (Convolution){
        .groups = node_int(node, "group"),
        .filters = w->dims[0],
        .group_channels = w->dims[relaid ? w->rank - 1 : 1],
    };
    TRY(window_read(node, &w->dims[relaid ? 1 : 2], false, &conv->window, error));
    return check_groups(conv, w, error);
}

static Status infer_conv(const Node *node, ValueType *outputs, Error *error) {
    Convolution conv;
    TRY(conv_read(node, &conv, error));
    TRY(conv_check_bias(node, conv.filters, error));
    return window_output_shape(&conv.window, conv.filters, &outputs[0].shape, error);
}

static bool read_for_rule(Builder *builder, const Node *node, Convolution *conv) {
    if (builder->status == STATUS_OK)
        builder->status = conv_read(node, conv, builder->error);
    return builder->status == STATUS_OK;
}

/* The bias is an Add, which the epilogue pass moves in where the result needs no other work. */
static bool expand_conv(Builder *builder, const Node *node, const Value **results) {
    Convolution conv;
    if (!read_for_rule(builder, node, &conv))
        return false;
    const Value *y = conv_build_forward(builder, &conv, node->inputs[0], node->inputs[1]);
    results[0] = conv_build_bias(builder, node, y);
    return true;
}

static void differentiate_conv(Builder *builder, const Node *node, const Backward *backward) {
    Convolution conv;
    if (read_for_rule(builder, node, &conv))
        conv_build_gradients(builder, node, &conv, false, backward);
}

static const Op conv_op = {
    .name = "Conv",
    .aliases = "conv1d conv2d conv3d convolution",
    .summary = "Slides the filters W over 1 to 3 spatial axes of X, and adds the bias B.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2, 3], [4, 5, 6], [7, 8, 9]]]], "
               "\"W\": [[[[1, 0], [0, 1]]]], \"B\": [0.5]}}",
    .flags = OP_PRODUCT,
    .inputs = CONV_INPUTS,
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES(CONV_ATTRIBUTES),
    .algorithms = conv_algorithms,
    .infer = infer_conv,
    .expand = expand_conv,
    .gradient = differentiate_conv,
};
OP_REGISTER(conv_op);
