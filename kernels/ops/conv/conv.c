/* Conv: its declaration, its shapes, and its expansion into Convolve and the nodes around that. */
#include "kernels/ops/conv/conv.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kernels/core/batching.h"
#include "kernels/core/util.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/window/window.h"

#define CONV_ATTRIBUTES                                                                     \
    {"kernel_shape", "kernel_size", ATTRIBUTE_INTS}, {"strides", "stride", ATTRIBUTE_INTS}, \
        {"group", "groups", ATTRIBUTE_INT, .integer = 1}, WINDOW_ATTRIBUTES

static Status check_groups(const Convolution *conv, const Shape *w, Error *error) {
    int64_t channels = conv->window.channels;
    if (conv->groups < 1)
        return INVALID(error, "attributes.group", "group is %" PRId64 "; it must be at least 1",
                       conv->groups);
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

static Status read_convolution(const Node *node, Convolution *conv, Error *error) {
    TRY(window_check_rank(node, error));
    const Shape *w = &node->inputs[1]->shape;
    int rank = node->inputs[0]->shape.rank;
    if (w->rank != rank)
        return INVALID(error, "inputs.W",
                       "W has shape %s, but it needs rank %d like X: filters, channels per group, "
                       "then the kernel's size on each spatial axis",
                       shape_text(w).text, rank);
    bool relaid = node->op == &convolve_op && node_int(node, "channels_last");
    *conv = (Convolution){
        .dtype = node->inputs[0]->dtype,
        .groups = node_int(node, "group"),
        .filters = w->dims[0],
        .group_channels = w->dims[relaid ? rank - 1 : 1],
    };
    TRY(window_read(node, &w->dims[relaid ? 1 : 2], false, &conv->window, error));
    return check_groups(conv, w, error);
}

static Status infer_convolve(const Node *node, ValueType *outputs, Error *error) {
    Convolution conv;
    TRY(read_convolution(node, &conv, error));
    return window_output_shape(&conv.window, conv.filters, &outputs[0].shape, error);
}

static Status infer_conv(const Node *node, ValueType *outputs, Error *error) {
    TRY(infer_convolve(node, outputs, error));
    const Value *bias = node->inputs[2];
    int64_t filters = node->inputs[1]->shape.dims[0];
    if (bias != NULL && !shape_equal(&bias->shape, &SHAPE(filters)))
        return INVALID(error, "inputs.B",
                       "B has shape %s, but it must be [%" PRId64 "]: one number for each filter",
                       shape_text(&bias->shape).text, filters);
    return STATUS_OK;
}

static const Value *move_channels_last(Builder *builder, const Value *w) {
    int64_t permutation[SHAPE_MAX_RANK] = {0};
    for (int axis = 1; axis < w->shape.rank - 1; axis++)
        permutation[axis] = axis + 1;
    permutation[w->shape.rank - 1] = 1;
    return build_transpose(builder, w, permutation);
}

static const Value *add_bias(Builder *builder, const Node *node, const Value *y) {
    Shape shape = node->inputs[2]->shape;
    while (!node_int(node, "channels_last") && shape.rank < y->shape.rank - 1)
        shape.dims[shape.rank++] = 1;
    return BUILD(builder, "Add", y, build_reshape(builder, node->inputs[2], shape));
}

static const AttributeSpec conv_attributes[] = {CONV_ATTRIBUTES, {0}};

/* The bias is a node of its own so that it fuses with the norm or activation that follows. */
static bool expand_conv(Builder *builder, const Node *node, const Value **results) {
    DType dtype = node->inputs[0]->dtype;
    DType operand = precision_operand_type(builder, dtype);
    const Value *x = build_cast(builder, node->inputs[0], operand);
    const Value *w = build_cast(builder, node->inputs[1], operand);
    if (builder->status == STATUS_OK && node_int(node, "channels_last"))
        w = move_channels_last(builder, w);

    Setting settings[COUNT_OF(conv_attributes) + 1] = {SET_INT("output_type", operand)};
    for (int i = 0; conv_attributes[i].name != NULL; i++)
        settings[i + 1] = (Setting){conv_attributes[i].name, node->attributes[i]};
    const Value *y = build_one(builder, convolve_op.name, INPUTS(x, w), settings);
    y = build_cast(builder, y, dtype);
    results[0] = node->inputs[2] != NULL ? add_bias(builder, node, y) : y;
    return true;
}

static const char *const conv_algorithms[] = {"implicit_gemm", "gemm",   "winograd",
                                              "fft",           "direct", NULL};

static const Op conv_op = {
    .name = "Conv",
    .aliases = "conv1d conv2d conv3d convolution",
    .summary = "Slides the filters W over 1 to 3 spatial axes of X, and adds the bias B.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2, 3], [4, 5, 6], [7, 8, 9]]]], "
               "\"W\": [[[[1, 0], [0, 1]]]], \"B\": [0.5]}}",
    .flags = OP_PRODUCT,
    .inputs =
        PORTS({"X", .types = TYPES_FLOAT, .group = 1}, {"W", "weight", TYPES_FLOAT, .group = 1},
              {"B", "bias", TYPES_FLOAT, .group = 1, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .attributes = conv_attributes,
    .algorithms = conv_algorithms,
    .infer = infer_conv,
    .expand = expand_conv,
};
OP_REGISTER(conv_op);

static int bias_axis(const Node *node) {
    return node_int(node, "channels_last") ? node->inputs[0]->shape.rank - 1 : 1;
}

/* Requests become more rows, of the residual too. */
static bool batch_convolve(Builder *builder, const Node *node, const Batching *batching,
                           const Value **results) {
    if (batching->has_axis[1] || batching->has_axis[2])
        return false;
    const Value *inputs[] = {NULL, node->inputs[1], node->inputs[2], NULL};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        if (inputs[i] != NULL || node->inputs[i] == NULL)
            continue;
        Shape rows = batch_single_shape(node, batching, i);
        rows.dims[0] *= batching->count;
        inputs[i] = build_reshape(builder, batch_spread(builder, node, batching, i), rows);
    }
    build_like(builder, node, (Inputs){COUNT_OF(inputs), inputs}, NULL, results);
    Shape shape = batch_shape(builder, batching, node->outputs[0]->shape);
    results[0] = build_reshape(builder, results[0], shape);
    return true;
}

#define TYPES_OPERAND (TYPES_FLOAT | TYPE(INT8) | TYPE(FP8E4M3))

const Op convolve_op = {
    .name = "Convolve",
    .summary = "Conv with an epilogue, whose W has its channels where X has them.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs =
        PORTS({"X", .types = TYPES_OPERAND, .group = 1}, {"W", .types = TYPES_OPERAND, .group = 1},
              {"bias", .types = TYPES_FLOAT, .group = 2, .flags = PORT_OPTIONAL},
              {"residual", .types = TYPES_FLOAT, .group = 2, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .type_attribute = "output_type"}),
    .attributes =
        ATTRIBUTES(CONV_ATTRIBUTES, {"output_type", .kind = ATTRIBUTE_DTYPE}, EPILOGUE_ATTRIBUTE),
    .traits = &(const EpilogueTraits){bias_axis},
    .algorithms = conv_algorithms,
    .infer = infer_convolve,
    .batch = batch_convolve,
};
OP_REGISTER(convolve_op);

Status conv_describe(const Problem *problem, Kernel *kernel, Convolution *conv, Error *error) {
    TRY(read_convolution(problem->node, conv, error));
    const Window *window = &conv->window;
    conv->output_dtype = problem->node->outputs[0]->dtype;
    conv->epilogue = (Epilogue){.bias_input = -1, .residual_input = -1};
    conv->group_filters = conv->filters / conv->groups;
    conv->x = layout_of(window->channels_last, window->channels, window_inputs(window));
    conv->w = layout_of(window->channels_last, conv->group_channels, window_taps(window));
    conv->y = layout_of(window->channels_last, conv->filters, window_outputs(window));
    kernel->compute = precision_compute(problem->options, conv->dtype);
    kernel->accumulate = precision_accumulate(conv->dtype);
    conv->tf32 = kernel->compute == PRECISION_TF32;
    return STATUS_OK;
}

Status conv_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Convolution described;
    TRY(conv_describe(problem, kernel, &described, error));
    Convolution *conv = malloc(sizeof *conv);
    if (conv == NULL)
        return FAIL_NO_MEMORY(error);
    *conv = described;
    kernel->state = conv;
    return STATUS_OK;
}
