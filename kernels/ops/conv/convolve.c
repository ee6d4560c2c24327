/* The internal ops of conv.h: their shapes, their batching, and describing them to candidates. */
#include <stdlib.h>

#include "kernels/core/batching.h"
#include "kernels/core/util.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/conv/conv_build.h"
#include "kernels/ops/precision.h"

enum { X, W, BIAS, RESIDUAL };
enum { MOST_INPUTS = 6 };

Status convolve_infer(const Node *node, ValueType *outputs, Error *error) {
    Convolution conv;
    TRY(conv_read(node, &conv, error));
    return window_output_shape(&conv.window, conv.filters, &outputs[0].shape, error);
}

static int bias_axis(const Node *node) {
    return node_int(node, "channels_last") ? node->inputs[X]->shape.rank - 1 : 1;
}

static const Value *as_rows(Builder *builder, const Node *node, const Batching *batching,
                            int input) {
    if (node->inputs[input] == NULL)
        return NULL;
    Shape rows = batch_single_shape(node, batching, input);
    rows.dims[0] *= batching->count;
    return build_reshape(builder, batch_spread(builder, node, batching, input), rows);
}

bool convolve_batch(Builder *builder, const Node *node, const Batching *batching,
                    const Value **results) {
    const Value *inputs[MOST_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        if (batching->has_axis[i] && i != X && i != RESIDUAL)
            return false;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = i == X || i == RESIDUAL ? as_rows(builder, node, batching, i) : node->inputs[i];
    build_like(builder, node, (Inputs){node->input_count, inputs}, NULL, results);
    Shape shape = batch_shape(builder, batching, node->outputs[0]->shape);
    results[0] = build_reshape(builder, results[0], shape);
    return true;
}

#define TYPES_OPERAND (TYPES_FLOAT | TYPE(INT8) | TYPE(FP8E4M3))

const Op convolve_op = {
    .name = "Convolve",
    .summary = "Conv with an epilogue, whose W has its channels where X has them.",
    .flags = OP_INTERNAL | OP_PRODUCT | OP_EPILOGUE,
    .inputs =
        PORTS({"X", .types = TYPES_OPERAND, .group = 1}, {"W", .types = TYPES_OPERAND, .group = 1},
              {"bias", .types = TYPES_FLOAT, .group = 2, .flags = PORT_OPTIONAL},
              {"residual", .types = TYPES_FLOAT, .group = 2, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .type_attribute = "output_type"}),
    .attributes =
        ATTRIBUTES(CONV_ATTRIBUTES, {"output_type", .kind = ATTRIBUTE_DTYPE}, EPILOGUE_ATTRIBUTE),
    .algorithms = conv_algorithms,
    .traits = &(const EpilogueTraits){bias_axis},
    .infer = convolve_infer,
    .batch = convolve_batch,
};
OP_REGISTER(convolve_op);

static int64_t number_at(const Node *node, const char *name, int index) {
    return node_attribute(node, name)->integers[index];
}

/* The convolution that a backward op belongs to. Its builder has spelt out every attribute. */
static Convolution read_backward(const Node *node) {
    const Shape *y = &node->inputs[0]->shape;
    int rank = y->rank - 2;
    bool last = node_int(node, "channels_last");
    Convolution conv = {
        .direction = node->op == &convolve_data_op ? CONV_BACKWARD_DATA : CONV_BACKWARD_FILTER,
        .window = window_of_ones(rank, last, y->dims[0], node_int(node, "channels")),
        .groups = node_int(node, "group"),
        .filters = y->dims[last ? rank + 1 : 1],
    };
    conv.group_channels = conv.window.channels / conv.groups;
    for (int i = 0; i < rank; i++)
        conv.window.axes[WINDOW_AXES - rank + i] = (WindowAxis){
            .input = number_at(node, "input_shape", i),
            .output = y->dims[(last ? 1 : 2) + i],
            .kernel = number_at(node, "kernel_shape", i),
            .stride = number_at(node, "strides", i),
            .dilation = number_at(node, "dilations", i),
            .pad_begin = number_at(node, "pads", i),
            .pad_end = number_at(node, "pads", rank + i),
        };
    return conv;
}

static Status infer_backward(const Node *node, ValueType *outputs, Error *error) {
    Convolution conv = read_backward(node);
    bool data = conv.direction == CONV_BACKWARD_DATA;
    const Attribute *sizes = node_attribute(node, data ? "input_shape" : "kernel_shape");
    Shape *shape = &outputs[0].shape;
    *shape = SHAPE(data ? conv.window.batch : conv.filters);
    for (int i = 0; i < sizes->count; i++)
        shape->dims[shape->rank++] = sizes->integers[i];
    shape_insert(shape, conv.window.channels_last ? shape->rank : 1,
                 data ? conv.window.channels : conv.group_channels);
    return shape_check(shape, error);
}

/* An empty input can have any number of images or positions, which no kernel should count off. */
static bool expand_empty(Builder *builder, const Node *node, const Value **results) {
    if (shape_count(&node->inputs[0]->shape) > 0 && shape_count(&node->inputs[1]->shape) > 0)
        return false;
    results[0] = build_zeros_like(builder, node->outputs[0]);
    return true;
}

static const AttributeSpec backward_attributes[] = {
    CONV_ATTRIBUTES,
    {"channels", .kind = ATTRIBUTE_INT},     /* of X */
    {"input_shape", .kind = ATTRIBUTE_INTS}, /* its spatial sizes */
    {0},
};

/* The one algorithm that they have on every device. Any other binds only the forward op. */
static const char *const backward_algorithms[] = {"direct", NULL};

const Op convolve_data_op = {
    .name = "ConvolveBackwardData",
    .summary = "The gradient of Convolve at X.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs =
        PORTS({"dY", .types = TYPES_FLOAT, .group = 1}, {"W", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"dX", .types = TYPES_FLOAT, .group = 1}),
    .attributes = backward_attributes,
    .algorithms = backward_algorithms,
    .infer = infer_backward,
    .expand = expand_empty,
    .batch = batch_rows,
};
OP_REGISTER(convolve_data_op);

/* An input with the requests' channels side by side. */
static const Value *as_channels(Builder *builder, const Node *node, const Batching *batching,
                                int input) {
    Shape shape = batch_single_shape(node, batching, input);
    int axis = node_int(node, "channels_last") ? shape.rank - 1 : 1;
    Shape parts =
        SHAPE(batching->count, shape_span(&shape, 0, axis), shape_span(&shape, axis, shape.rank));
    const Value *value =
        build_reshape(builder, batch_spread(builder, node, batching, input), parts);
    shape.dims[axis] *= batching->count;
    return build_reshape(builder, build_transpose(builder, value, (const int64_t[]){1, 0, 2}),
                         shape);
}

/* It sums over rows, so requests become more groups. */
static bool batch_filter(Builder *builder, const Node *node, const Batching *batching,
                         const Value **results) {
    if (shape_count(&node->outputs[0]->shape) == 0) /* then nothing bounds the groups */
        return false;
    const Value *dy = as_channels(builder, node, batching, 0);
    const Value *x = as_channels(builder, node, batching, 1);
    build_like(builder, node, INPUTS(dy, x),
               SETTINGS(SET_INT("group", node_int(node, "group") * batching->count),
                        SET_INT("channels", node_int(node, "channels") * batching->count)),
               results);
    Shape shape = batch_shape(builder, batching, node->outputs[0]->shape);
    results[0] = build_reshape(builder, results[0], shape);
    return true;
}

const Op convolve_filter_op = {
    .name = "ConvolveBackwardFilter",
    .summary = "The gradient of Convolve at W.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs =
        PORTS({"dY", .types = TYPES_FLOAT, .group = 1}, {"X", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"dW", .types = TYPES_FLOAT, .group = 1}),
    .attributes = backward_attributes,
    .algorithms = backward_algorithms,
    .infer = infer_backward,
    .expand = expand_empty,
    .batch = batch_filter,
};
OP_REGISTER(convolve_filter_op);

Status conv_describe(const Problem *problem, Kernel *kernel, Convolution *conv, Error *error) {
    const Node *node = problem->node;
    if (node->op == &convolve_op) {
        TRY(conv_read(node, conv, error));
        conv->epilogue = epilogue_of(node);
    } else {
        *conv = read_backward(node);
        conv->epilogue = (Epilogue){.bias_input = -1, .residual_input = -1};
    }
    const Window *window = &conv->window;
    conv->dtype = node->inputs[0]->dtype;
    conv->output_dtype = node->outputs[0]->dtype;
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
