/* Builds the internal ops of conv.h, with the casts, quantisation, layouts and padding that they
 * need, and from those the gradients of Conv and ConvTranspose. */
#include "kernels/ops/conv/conv_build.h"

#include "kernels/core/util.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/precision.h"

/* Tensor cores load channels in runs of this many bytes. */
enum { CHANNEL_BYTES = 16 };

static const Value *build_zeros(Builder *builder, const Value *like, int axis, int64_t size) {
    Shape shape = like->shape;
    shape.dims[axis] = size;
    return build_broadcast(builder, build_scalar(builder, like->dtype, 0), shape);
}

const Value *conv_build_range(Builder *builder, const Value *value, int axis, int64_t start,
                              int64_t size) {
    if (builder->status != STATUS_OK)
        return value;
    int64_t own = value->shape.dims[axis];
    int64_t end = min_i64(start + size, own);
    if (end - start < own) {
        const Value *starts = build_integers(builder, 1, &start);
        const Value *ends = build_integers(builder, 1, &end);
        const Value *axes = build_integers(builder, 1, &(int64_t){axis});
        value = BUILD(builder, "Slice", value, starts, ends, axes);
    }
    if (start + size <= own)
        return value;
    const Value *zeros = build_zeros(builder, value, axis, start + size - own);
    return BUILD_WITH(builder, "Concat", INPUTS(value, zeros), SET_INT("axis", axis));
}

static int channel_axis(const Window *window) {
    return window->channels_last ? window->rank + 1 : 1;
}

static const WindowAxis *spatial_axis(const Window *window, int index) {
    return &window->axes[WINDOW_AXES - window->rank + index];
}

const Value *conv_build_move_channels(Builder *builder, const Value *value, bool to_last) {
    if (builder->status != STATUS_OK)
        return value;
    int last = value->shape.rank - 1;
    int64_t permutation[SHAPE_MAX_RANK] = {0};
    for (int axis = 1; axis <= last; axis++)
        permutation[axis] = to_last ? axis % last + 1 : (axis + last - 2) % last + 1;
    return build_transpose(builder, value, permutation);
}

/* Whether the value is a cast that was made for the convolution being built. */
static bool is_own_cast(const Builder *builder, const Value *value) {
    const Node *cast = value->producer, *source = builder->source;
    return cast && cast->op == op_named("Cast") && source && cast->origin_count > 0 &&
           source->origin_count > 0 && cast->origins[0].index == source->origins[0].index;
}

/* Weights that change are laid out at each run. That shares the cast's kernel if it comes first. */
static const Value *lay_out_weights(Builder *builder, const Window *window, const Value *w) {
    if (!window->channels_last)
        return w;
    if (!is_own_cast(builder, w))
        return conv_build_move_channels(builder, w, true);
    const Value *moved = conv_build_move_channels(builder, w->producer->inputs[0], true);
    build_like(builder, w->producer, INPUTS(moved), NULL, &moved);
    return moved;
}

/* Several pads at the end give the same windows. Engines are best with that of the beginning. */
static int64_t settle_pad_end(const WindowAxis *axis) {
    if (axis->output == 0)
        return axis->pad_end;
    int64_t least =
        (axis->output - 1) * axis->stride + window_extent(axis) - axis->input - axis->pad_begin;
    bool even = axis->pad_begin >= least && axis->pad_begin < least + axis->stride;
    return even ? axis->pad_begin : max_i64(least, 0);
}

/* Adds one of the internal ops; `output_type` matters only to Convolve. */
static const Value *build_internal(Builder *builder, const Op *op, const Convolution *conv,
                                   Inputs inputs, DType output_type) {
    const Window *window = &conv->window;
    int rank = window->rank;
    int64_t sizes[WINDOW_AXES], kernel[WINDOW_AXES], strides[WINDOW_AXES], dilations[WINDOW_AXES];
    int64_t pads[2 * WINDOW_AXES];
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = spatial_axis(window, i);
        sizes[i] = axis->input;
        kernel[i] = axis->kernel;
        strides[i] = axis->stride;
        dilations[i] = axis->dilation;
        pads[i] = axis->pad_begin;
        pads[rank + i] = settle_pad_end(axis);
    }
    bool forward = op == &convolve_op;
    return BUILD_WITH(builder, op->name, inputs, SET_INTS("kernel_shape", rank, kernel),
                      SET_INTS("strides", rank, strides), SET_INTS("dilations", rank, dilations),
                      SET_INTS("pads", 2 * rank, pads), SET_INT("group", conv->groups),
                      SET_INT("channels_last", window->channels_last),
                      forward ? SET_INT("output_type", output_type)
                              : SET_INT("channels", window->channels),
                      forward ? (Setting){0} : SET_INTS("input_shape", rank, sizes));
}

static int64_t aligned_channels(int64_t channels, DType dtype) {
    return (int64_t)align_up((size_t)channels, CHANNEL_BYTES / dtype_size(dtype));
}

/* The engines that give a wider type than they read take only aligned channels. */
static const Value *build_convolve(Builder *builder, const Convolution *conv, const Value *x,
                                   const Value *w, DType output_type) {
    const Window *window = &conv->window;
    w = lay_out_weights(builder, window, w);
    int axis = channel_axis(window);
    if (output_type != x->dtype && conv->groups == 1) {
        int64_t channels = aligned_channels(window->channels, x->dtype);
        int64_t filters = aligned_channels(conv->filters, output_type);
        x = conv_build_range(builder, x, axis, 0, channels);
        w = conv_build_range(builder, w, axis, 0, channels);
        w = conv_build_range(builder, w, 0, 0, filters);
    }
    const Value *y = build_internal(builder, &convolve_op, conv, INPUTS(x, w), output_type);
    y = conv_build_range(builder, y, axis, 0, conv->filters);
    /* A transposed convolution's output padding can leave room for more windows than it had. */
    for (int i = 0; i < window->rank; i++)
        y = conv_build_range(builder, y, (window->channels_last ? 1 : 2) + i, 0,
                             spatial_axis(window, i)->output);
    return y;
}

static const Value *build_floating(Builder *builder, const Convolution *conv, const Value *x,
                                   const Value *w) {
    DType dtype = x->dtype, operand = precision_operand_type(builder, dtype);
    x = build_cast(builder, x, operand);
    w = build_cast(builder, w, operand);
    const Value *y = build_convolve(builder, conv, x, w, operand == dtype ? dtype : DTYPE_FP32);
    return build_cast(builder, y, dtype);
}

/* The shape in which a number for each channel broadcasts to Y. */
static Shape per_channel(int64_t channels, int spatial_rank, bool channels_last) {
    Shape shape = SHAPE(channels);
    while (!channels_last && shape.rank <= spatial_rank)
        shape.dims[shape.rank++] = 1;
    return shape;
}

/* INT8 and FP8 engines need the channels last. */
const Value *conv_build_quantized(Builder *builder, const Convolution *conv, Quantized image,
                                  Quantized filters) {
    const Window *window = &conv->window;
    Convolution last = *conv;
    last.window.channels_last = true;
    if (!window->channels_last)
        image.value = conv_build_move_channels(builder, image.value, true);
    const Value *sums = build_convolve(builder, &last, image.value, filters.value, DTYPE_FP32);
    if (!window->channels_last)
        sums = conv_build_move_channels(builder, sums, false);
    int64_t count = shape_count(&filters.scale->shape);
    const Value *scales = build_reshape(builder, filters.scale,
                                        per_channel(count, window->rank, window->channels_last));
    return precision_dequantize(builder, sums, image.scale, scales);
}

static const Value *build_quantized(Builder *builder, const Convolution *conv, const Value *x,
                                    const Value *w, DType type) {
    Shape each_filter = per_channel(conv->filters, conv->window.rank + 1, false);
    Quantized image = precision_quantize_first(builder, x, type);
    Quantized filters = precision_quantize(builder, w, type, &each_filter);
    return build_cast(builder, conv_build_quantized(builder, conv, image, filters), x->dtype);
}

const Value *conv_build_forward(Builder *builder, const Convolution *conv, const Value *x,
                                const Value *w) {
    if (builder->status != STATUS_OK)
        return x;
    DType type = precision_quantized_type(builder, x->dtype);
    bool overflows =
        type == DTYPE_INT8 && shape_span(&w->shape, 1, w->shape.rank) > INT8_MOST_TERMS;
    if (type == DTYPE_NONE || overflows)
        return build_floating(builder, conv, x, w);
    return build_quantized(builder, conv, x, w, type);
}

/* cuDNN's backward engines give only the type that they read. */
static const Value *build_backward(Builder *builder, const Op *op, const Convolution *conv,
                                   const Value *y, const Value *other) {
    DType dtype = y->dtype, operand = precision_operand_type(builder, dtype);
    y = build_cast(builder, y, operand);
    other = build_cast(builder, other, operand);
    return build_cast(builder, build_internal(builder, op, conv, INPUTS(y, other), operand), dtype);
}

/* cuDNN gets only even pads backward. So the excess of the larger pad becomes part of X, unless
 * that would more than double it. */
static Convolution with_even_pads(const Convolution *conv) {
    Convolution even = *conv;
    for (int i = 0; i < WINDOW_AXES; i++) {
        WindowAxis *axis = &even.window.axes[i];
        int64_t end = settle_pad_end(axis), pad = min_i64(axis->pad_begin, end);
        int64_t excess = axis->pad_begin + end - 2 * pad;
        if (excess < axis->input) {
            axis->input += excess;
            axis->pad_begin = axis->pad_end = pad;
        }
    }
    return even;
}

/* Cuts or pads an X of the window `from` into one of the window `to`. */
static const Value *refit_input(Builder *builder, const Value *x, const Window *from,
                                const Window *to) {
    for (int i = 0; i < from->rank; i++) {
        int axis = (from->channels_last ? 1 : 2) + i;
        int64_t start = spatial_axis(to, i)->pad_begin - spatial_axis(from, i)->pad_begin;
        if (start < 0 && builder->status == STATUS_OK) {
            const Value *zeros = build_zeros(builder, x, axis, -start);
            x = BUILD_WITH(builder, "Concat", INPUTS(zeros, x), SET_INT("axis", axis));
        }
        x = conv_build_range(builder, x, axis, max_i64(start, 0), spatial_axis(to, i)->input);
    }
    return x;
}

const Value *conv_build_data(Builder *builder, const Convolution *conv, const Value *y,
                             const Value *w) {
    Convolution even = with_even_pads(conv);
    w = lay_out_weights(builder, &conv->window, w);
    const Value *x = build_backward(builder, &convolve_data_op, &even, y, w);
    return refit_input(builder, x, &even.window, &conv->window);
}

static const Value *build_filter(Builder *builder, const Convolution *conv, const Value *y,
                                 const Value *x) {
    Convolution even = with_even_pads(conv);
    x = refit_input(builder, x, &conv->window, &even.window);
    const Value *w = build_backward(builder, &convolve_filter_op, &even, y, x);
    return conv->window.channels_last ? conv_build_move_channels(builder, w, false) : w;
}

static Shape bias_shape(const Node *node) {
    return per_channel(node->inputs[2]->shape.dims[0], node->inputs[0]->shape.rank - 2,
                       node_int(node, "channels_last"));
}

const Value *conv_build_bias(Builder *builder, const Node *node, const Value *y) {
    if (node->inputs[2] == NULL)
        return y;
    return BUILD(builder, "Add", y, build_reshape(builder, node->inputs[2], bias_shape(node)));
}

/* Nothing is quantised here, so gradients pass straight through INT8 and FP8. */
void conv_build_gradients(Builder *builder, const Node *node, const Convolution *conv,
                          bool transposed, const Backward *backward) {
    /* A forced algorithm that fits the forward problem need not fit these. */
    const Node *source = builder->source;
    Node unforced = *source;
    unforced.algorithm = op_algorithm(&convolve_data_op, source->algorithm);
    builder->source = &unforced;

    const Value *x = node->inputs[0], *w = node->inputs[1], *dy = backward->output_grads[0];
    const Value **grads = backward->input_grads;
    if (backward->wanted[0])
        grads[0] = transposed ? build_floating(builder, conv, dy, w)
                              : conv_build_data(builder, conv, dy, w);
    if (backward->wanted[1])
        grads[1] =
            transposed ? build_filter(builder, conv, x, dy) : build_filter(builder, conv, dy, x);
    if (backward->wanted[2])
        grads[2] = build_reshape(builder, build_sum_to(builder, dy, bias_shape(node)),
                                 node->inputs[2]->shape);
    builder->source = source;
}
