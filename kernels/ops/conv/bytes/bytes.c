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

enum { UNFOLDED_RUN = 32, MOST_UNFOLDED = 128 };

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

static const Value *build_node(Builder *builder, const Window *window, const ByteLayer *layer,
                               Inputs inputs) {
    int rank = window->rank;
    int64_t strides[2], dilations[2], pads[4];
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window->axes[WINDOW_AXES - rank + i];
        strides[i] = axis->stride;
        dilations[i] = axis->dilation;
        pads[i] = axis->pad_begin;
        pads[rank + i] = max_i64(axis->pad_end, 0);
    }
    return BUILD_WITH(builder, convolve_bytes_op.name, inputs, SET_INTS("strides", rank, strides),
                      SET_INTS("dilations", rank, dilations), SET_INTS("pads", 2 * rank, pads),
                      SET_INT("channels_last", 1), SET_CHOICE("activation", layer->activation),
                      SET_INT("output_type", layer->y_coding.dtype),
                      SET_INT("zero_point", layer->x_coding.zero_point),
                      SET_REAL("residual_scale", layer->residual_coding.scale),
                      SET_INT("residual_zero_point", layer->residual_coding.zero_point),
                      SET_REAL("y_scale", layer->y_coding.scale),
                      SET_INT("y_zero_point", layer->y_coding.zero_point));
}

/* Padding a picture's three channels would waste most of the work. So the taps along a row, which
 * lie side by side, become the channels of a kernel that is one tap wide. */
static void unfold_few_channels(Builder *builder, Window *window, int zero_point, const Value **x,
                                const Value **w) {
    WindowAxis *across = &window->axes[WINDOW_AXES - 1];
    int64_t channels = window->channels, joined = channels * across->kernel;
    if (channels >= BYTES_RUN || across->kernel == 1 || across->dilation != 1 ||
        joined > MOST_UNFOLDED || builder->status != STATUS_OK)
        return;
    Shape filters = (*w)->shape;
    filters.dims[filters.rank - 2] = 1;
    filters.dims[filters.rank - 1] = joined;
    *w = build_reshape(builder, *w, filters);
    window->channels = (int64_t)align_up((size_t)joined, UNFOLDED_RUN);
    *x = BUILD_WITH(builder, "UnfoldRows", INPUTS(*x), SET_INT("windows", across->output),
                    SET_INT("width", window->channels), SET_INT("step", across->stride * channels),
                    SET_INT("before", across->pad_begin * channels),
                    SET_INT("zero_point", zero_point));
    *across = (WindowAxis){across->output, across->output, 1, 1, 1};
}

const Value *byte_conv_build(Builder *builder, const Node *node, const ByteLayer *layer) {
    Convolution conv;
    Error unused; /* it fits */
    conv_read(node, &conv, &unused);
    const Value *x = to_last(builder, node, layer->x);
    const Value *w = conv_build_move_channels(builder, layer->w, true);
    unfold_few_channels(builder, &conv.window, layer->x_coding.zero_point, &x, &w);

    int64_t filters = (int64_t)align_up((size_t)conv.filters, BYTES_RUN);
    int64_t channels = (int64_t)align_up((size_t)conv.window.channels, BYTES_RUN);
    x = pad_last(builder, x, channels);
    w = conv_build_range(builder, pad_last(builder, w, channels), 0, 0, filters);
    const Value *bias = pad_last(builder, layer->bias, filters);
    const Value *residual = pad_last(builder, to_last(builder, node, layer->residual), filters);
    const Value *scales = build_broadcast(builder, layer->scales, SHAPE(conv.filters));
    scales = pad_last(builder, scales, filters);
    if (builder->status != STATUS_OK)
        return x;

    const Value *y = build_node(builder, &conv.window, layer,
                                INPUTS(x, w, bias, residual, scales, sum_filters(builder, w)));
    y = pad_last(builder, y, conv.filters);
    return node_int(node, "channels_last") ? y : conv_build_move_channels(builder, y, false);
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
