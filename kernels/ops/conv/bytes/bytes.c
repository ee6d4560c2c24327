#include "kernels/ops/conv/bytes/bytes.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/conv/conv_build.h"
#include "kernels/ops/quantize/quantize.h"

/* INT32 could not hold a longer sum of a byte's difference from its zero point, times a weight. */
enum { MOST_TERMS = INT32_MAX / (UINT8_MAX * -INT8_MIN) };

/* The GPU's kernel finds a pixel in 32 bits, also in a batch of requests. */
enum { MOST_PIXELS = 1 << 24, MOST_STEP = 1 << 10 };

enum { MOST_SETTINGS = 24 };

#define TYPES_CODED (TYPES_QUANTIZED_BYTE | TYPE(BF16) | TYPE(FP32))

const Op convolve_bytes_op = {
    .name = "ConvolveBytes",
    .summary = "A quantised Conv, with its scales, its epilogue and the rounding of its result.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS({"X", .types = TYPES_QUANTIZED_BYTE}, {"W", .types = TYPE(INT8)},
                    {"bias", .types = TYPE(FP32), .flags = PORT_OPTIONAL},
                    {"residual", .types = TYPES_CODED, .flags = PORT_OPTIONAL},
                    {"scales", .types = TYPE(FP32)},
                    {"sums", .types = TYPE(INT32)}), /* of each filter's weights */
    .outputs = PORTS({"Y", .types = TYPES_CODED, .type_attribute = "output_type"}),
    .attributes = ATTRIBUTES(
        CONV_ATTRIBUTES, EPILOGUE_ATTRIBUTE, {"output_type", .kind = ATTRIBUTE_DTYPE},
        {"zero_point", .kind = ATTRIBUTE_INT}, {"residual_scale", .kind = ATTRIBUTE_REAL},
        {"residual_zero_point", .kind = ATTRIBUTE_INT}, {"y_scale", .kind = ATTRIBUTE_REAL},
        {"y_zero_point", .kind = ATTRIBUTE_INT}),
    .infer = convolve_infer,
    .batch = convolve_batch,
};
OP_REGISTER(convolve_bytes_op);

static bool has_small_steps(const WindowAxis *axis) {
    int64_t pad = max_i64(axis->pad_begin, axis->pad_end);
    return max_i64(pad, max_i64(axis->stride, axis->dilation)) <= MOST_STEP;
}

static int64_t padded_channels(int64_t channels) {
    bool few = channels <= BYTES_RUN - BYTES_SHORT_RUN;
    return (int64_t)align_up((size_t)channels, few ? BYTES_SHORT_RUN : BYTES_RUN);
}

bool byte_conv_fits(const Node *node) {
    Convolution conv;
    Error unused;
    if (node->algorithm || conv_read(node, &conv, &unused) != STATUS_OK ||
        shape_count(&node->inputs[0]->shape) == 0 || shape_count(&node->outputs[0]->shape) == 0)
        return false;
    const Window *window = &conv.window;
    int64_t pixels = window->batch * max_i64(window_inputs(window), window_outputs(window));
    return conv.groups == 1 && window->rank <= 2 && pixels <= MOST_PIXELS &&
           window->channels * window_taps(window) <= MOST_TERMS &&
           has_small_steps(&window->axes[1]) && has_small_steps(&window->axes[2]);
}

/* Padding adds zeros. Where X gains channels, W's zeros cancel them whatever the zero point. */
static const Value *pad_last(Builder *builder, const Value *value, int64_t size) {
    return value ? conv_build_range(builder, value, value->shape.rank - 1, 0, size) : NULL;
}

static const Value *to_last(Builder *builder, const Node *conv, const Value *value) {
    bool moves = value && !node_int(conv, "channels_last");
    return moves ? conv_build_move_channels(builder, value, true) : value;
}

static const Value *sum_filters(Builder *builder, const Value *w) {
    int64_t filters = w->shape.dims[0];
    const Value *rows = build_reshape(builder, build_cast(builder, w, DTYPE_INT32),
                                      SHAPE(filters, shape_span(&w->shape, 1, w->shape.rank)));
    return build_reshape(builder, build_sum_to(builder, rows, SHAPE(filters, 1)), SHAPE(filters));
}

static void list_settings(const Node *conv, const ByteLayer *layer, Setting *list) {
    for (int i = 0; i < op_attribute_count(conv->op); i++)
        if (conv->attributes[i].given && i != op_attribute_index(conv->op, "channels_last"))
            *list++ = (Setting){conv->op->attributes[i].name, conv->attributes[i]};
    *list++ = SET_INT("channels_last", 1);
    *list++ = SET_CHOICE("activation", layer->activation);
    *list++ = SET_INT("output_type", layer->y_coding.dtype);
    *list++ = SET_INT("zero_point", layer->x_coding.zero_point);
    *list++ = SET_REAL("residual_scale", layer->residual_coding.scale);
    *list++ = SET_INT("residual_zero_point", layer->residual_coding.zero_point);
    *list++ = SET_REAL("y_scale", layer->y_coding.scale);
    *list = SET_INT("y_zero_point", layer->y_coding.zero_point);
}

const Value *byte_conv_build(Builder *builder, const Node *conv, const ByteLayer *layer) {
    const Shape *given = &conv->inputs[1]->shape;
    int64_t filters = (int64_t)align_up((size_t)given->dims[0], BYTES_RUN);
    int64_t channels = padded_channels(given->dims[1]);
    const Value *x = pad_last(builder, to_last(builder, conv, layer->x), channels);
    const Value *w = pad_last(builder, conv_build_move_channels(builder, layer->w, true), channels);
    w = conv_build_range(builder, w, 0, 0, filters);
    const Value *bias = pad_last(builder, layer->bias, filters);
    const Value *residual = pad_last(builder, to_last(builder, conv, layer->residual), filters);
    const Value *scales = build_broadcast(builder, layer->scales, SHAPE(given->dims[0]));
    scales = pad_last(builder, scales, filters);
    if (builder->status != STATUS_OK)
        return x;

    Setting settings[MOST_SETTINGS] = {0};
    list_settings(conv, layer, settings);
    const Value *y =
        build_one(builder, convolve_bytes_op.name,
                  INPUTS(x, w, bias, residual, scales, sum_filters(builder, w)), settings);
    y = pad_last(builder, y, given->dims[0]);
    return node_int(conv, "channels_last") ? y : conv_build_move_channels(builder, y, false);
}

static Coding coding_of(const Node *node, const Value *value, const char *scale,
                        const char *zero_point) {
    return (Coding){value ? value->dtype : DTYPE_NONE, scale ? (float)node_real(node, scale) : 1,
                    (int)node_int(node, zero_point)};
}

Status byte_conv_prepare(const Problem *problem, size_t state_bytes, Kernel *kernel, Error *error) {
    const Node *node = problem->node;
    Convolution described;
    TRY(conv_read(node, &described, error));
    ByteConv *conv = kernel->state = calloc(1, state_bytes);
    if (!conv)
        return FAIL_NO_MEMORY(error);
    *conv = (ByteConv){
        .window = described.window,
        .filters = described.filters,
        .x = coding_of(node, node->inputs[BYTES_X], NULL, "zero_point"),
        .residual =
            coding_of(node, node->inputs[BYTES_RESIDUAL], "residual_scale", "residual_zero_point"),
        .y = coding_of(node, node->outputs[0], "y_scale", "y_zero_point"),
        .activation = epilogue_activation(node),
    };
    kernel->compute = PRECISION_INT8;
    kernel->accumulate = PRECISION_INT32;
    return STATUS_OK;
}
