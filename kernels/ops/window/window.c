/* Turns ONNX's window attributes into sizes and padding, and clips windows to their input. */
#include "kernels/ops/window/window.h"

#include <inttypes.h>

#include "kernels/core/util.h"

/* Bounds every attribute, so that a dilated kernel and its padding fit in 63 bits. */
#define WINDOW_MAX_NUMBER INT32_MAX

static Status check_numbers(const char *name, const Attribute *list, int64_t least, Error *error) {
    for (int i = 0; i < list->count; i++) {
        if (list->integers[i] >= least && list->integers[i] <= WINDOW_MAX_NUMBER)
            continue;
        error_format(error, STATUS_INVALID_ARGUMENT,
                     "%s holds %" PRId64 "; each number must be from %" PRId64 " to %d", name,
                     list->integers[i], least, WINDOW_MAX_NUMBER);
        error_locate(error, "attributes.%s", name);
        return STATUS_INVALID_ARGUMENT;
    }
    return STATUS_OK;
}

/* Checks a list of numbers from `least` up: none, one for all axes, or one for each. */
static Status check_per_axis(const Node *node, const char *name, int rank, int64_t least,
                             Error *error) {
    const Attribute *list = node_attribute(node, name);
    if (list->count <= 1 || list->count == rank)
        return check_numbers(name, list, least, error);
    error_format(error, STATUS_INVALID_ARGUMENT,
                 "%s has %d numbers, but X has %d spatial axes; give one number, or one for each",
                 name, list->count, rank);
    error_locate(error, "attributes.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status check_pads(const Node *node, int rank, Error *error) {
    const Attribute *pads = node_attribute(node, "pads");
    if (pads->count > 1 && pads->count != rank && pads->count != 2 * rank)
        return INVALID(error, "attributes.pads",
                       "pads has %d numbers, but X has %d spatial axes; give one number, one for "
                       "each axis, or %d: the beginning of each axis, then the end of each",
                       pads->count, rank, 2 * rank);
    for (int i = 0; i < pads->count; i++) {
        if (pads->integers[i] != 0 && !node_chose(node, "auto_pad", "NOTSET"))
            return INVALID(error, "attributes.pads",
                           "pads cannot be combined with auto_pad %s; leave one of them out",
                           node_attribute(node, "auto_pad")->choice);
    }
    return check_numbers("pads", pads, 0, error);
}

/* A short list repeats, which spreads one number over the axes, and an axis's pad to both ends. */
static int64_t number_at(const Node *node, const char *name, int index, int64_t fallback) {
    const Attribute *list = node_attribute(node, name);
    return list->count == 0 ? fallback : list->integers[index % list->count];
}

static Status check_kernel(const Node *node, const int64_t *kernel, int rank, Error *error) {
    if (kernel == NULL && node_attribute(node, "kernel_shape")->count == 0)
        return INVALID(error, "attributes.kernel_shape",
                       "kernel_shape is empty; give one number, or one for each spatial axis");
    TRY(check_per_axis(node, "kernel_shape", rank, 1, error));
    for (int i = 0; kernel != NULL && i < rank; i++) {
        if (kernel[i] < 1 || kernel[i] > WINDOW_MAX_NUMBER)
            return INVALID(error, "inputs.W",
                           "W has size %" PRId64 " on spatial axis %d; it must be from 1 to %d",
                           kernel[i], i, WINDOW_MAX_NUMBER);
        int64_t stated = number_at(node, "kernel_shape", i, kernel[i]);
        if (stated != kernel[i])
            return INVALID(error, "attributes.kernel_shape",
                           "kernel_shape is %" PRId64 " on spatial axis %d, where W has size "
                           "%" PRId64 "; make them agree, or leave kernel_shape out",
                           stated, i, kernel[i]);
    }
    return STATUS_OK;
}

static void pad_to_same(WindowAxis *axis, bool extra_at_end) {
    axis->output = divide_up(axis->input, axis->stride);
    int64_t total =
        max_i64(0, (axis->output - 1) * axis->stride + window_extent(axis) - axis->input);
    axis->pad_begin = extra_at_end ? total / 2 : total - total / 2;
    axis->pad_end = total - axis->pad_begin;
}

static Status count_windows(WindowAxis *axis, int index, bool ceil_mode, Error *error) {
    int64_t padded = axis->pad_begin + axis->input + axis->pad_end;
    int64_t room = padded - window_extent(axis) + (ceil_mode ? axis->stride - 1 : 0);
    if (room < 0 && axis->input > 0)
        return INVALID(error, "inputs.X",
                       "the kernel spans %" PRId64 " on spatial axis %d, where X has only %" PRId64
                       " with its padding; use a smaller kernel or dilation, or more pads",
                       window_extent(axis), index, padded);
    axis->output = room < 0 ? 0 : room / axis->stride + 1;
    if (ceil_mode) /* no window starts in the padding at the end */
        axis->output = min_i64(axis->output, divide_up(padded - axis->pad_end, axis->stride));
    return STATUS_OK;
}

static Status size_axis(const Node *node, WindowAxis *axis, int index, bool ceil_mode,
                        Error *error) {
    bool upper = node_chose(node, "auto_pad", "SAME_UPPER");
    if (upper || node_chose(node, "auto_pad", "SAME_LOWER")) {
        pad_to_same(axis, upper);
        return STATUS_OK;
    }
    /* ONNX's two formulas for VALID give the same size. */
    return count_windows(axis, index, ceil_mode && node_chose(node, "auto_pad", "NOTSET"), error);
}

Status window_check_rank(const Node *node, Error *error) {
    const Shape *x = &node->inputs[0]->shape;
    const char *order = node_int(node, "channels_last") ? "batch, the spatial axes, channels"
                                                        : "batch, channels, the spatial axes";
    if (node->spatial_rank != 0 && x->rank != node->spatial_rank + 2)
        return INVALID(error, "inputs.X", "X has shape %s, but a %d-D %s needs rank %d: %s",
                       shape_text(x).text, node->spatial_rank, node->op->name,
                       node->spatial_rank + 2, order);
    if (x->rank < 3 || x->rank > WINDOW_AXES + 2)
        return INVALID(error, "inputs.X", "X has shape %s, but %s needs rank 3, 4 or 5: %s",
                       shape_text(x).text, node->op->name, order);
    return STATUS_OK;
}

Window window_of_ones(int rank, bool channels_last, int64_t batch, int64_t channels) {
    Window window = {rank, channels_last, batch, channels};
    for (int i = 0; i < WINDOW_AXES; i++)
        window.axes[i] = (WindowAxis){1, 1, 1, 1, 1, 0, 0};
    return window;
}

/* All but the sizes of the output, and the padding that follows from them. */
static Status read_axes(const Node *node, const int64_t *kernel, Window *window, Error *error) {
    const Shape *x = &node->inputs[0]->shape;
    int rank = x->rank - 2;
    TRY(check_kernel(node, kernel, rank, error));
    TRY(check_per_axis(node, "strides", rank, 1, error));
    TRY(check_per_axis(node, "dilations", rank, 1, error));
    TRY(check_pads(node, rank, error));

    bool last = node_int(node, "channels_last");
    *window = window_of_ones(rank, last, x->dims[0], x->dims[last ? rank + 1 : 1]);
    for (int i = 0; i < rank; i++) {
        WindowAxis *axis = &window->axes[WINDOW_AXES - rank + i];
        *axis = (WindowAxis){
            .input = x->dims[(last ? 1 : 2) + i],
            .kernel = kernel != NULL ? kernel[i] : number_at(node, "kernel_shape", i, 1),
            .stride = number_at(node, "strides", i, 1),
            .dilation = number_at(node, "dilations", i, 1),
            .pad_begin = number_at(node, "pads", i, 0),
            .pad_end = number_at(node, "pads", rank + i, 0),
        };
    }
    return STATUS_OK;
}

Status window_read(const Node *node, const int64_t *kernel, bool ceil_mode, Window *window,
                   Error *error) {
    TRY(read_axes(node, kernel, window, error));
    for (int i = 0; i < window->rank; i++)
        TRY(size_axis(node, &window->axes[WINDOW_AXES - window->rank + i], i, ceil_mode, error));
    return STATUS_OK;
}

/* The size that a transposed window gives with no pads. */
static Status full_size(const Node *node, const WindowAxis *axis, int index, int64_t *size,
                        Error *error) {
    int64_t extra = number_at(node, "output_padding", index, 0);
    int64_t step = max_i64(axis->stride, axis->dilation);
    if (extra >= step)
        return INVALID(error, "attributes.output_padding",
                       "output_padding is %" PRId64 " on spatial axis %d; it must be below %" PRId64
                       ", the larger of the stride and the dilation there",
                       extra, index, step);
    if (axis->output == 0)
        return INVALID(error, "inputs.X", "X has size 0 on spatial axis %d; it must be at least 1",
                       index);
    if (axis->output > SHAPE_MAX_ELEMENTS / axis->stride ||
        window_extent(axis) > SHAPE_MAX_ELEMENTS)
        return INVALID(
            error, "attributes.strides",
            "the output is too large on spatial axis %d; use a smaller stride or dilation", index);
    *size = (axis->output - 1) * axis->stride + window_extent(axis) + extra;
    return STATUS_OK;
}

/* An output that is wanted larger than the full one gains zeros at its end. */
static Status size_transposed(const Node *node, WindowAxis *axis, int index, Error *error) {
    axis->output = axis->input;
    int64_t full = 0;
    TRY(full_size(node, axis, index, &full, error));
    bool upper = node_chose(node, "auto_pad", "SAME_UPPER");
    bool same = upper || node_chose(node, "auto_pad", "SAME_LOWER");
    int64_t wanted = number_at(node, "output_shape", index, same ? axis->output * axis->stride : 0);
    if (wanted > 0) {
        int64_t total = max_i64(0, full - wanted);
        axis->pad_begin = upper ? total / 2 : total - total / 2;
        axis->pad_end = full - wanted - axis->pad_begin;
    }
    axis->input = full - axis->pad_begin - axis->pad_end;
    if (axis->input < 1)
        return INVALID(error, "attributes.pads",
                       "pads take %" PRId64
                       " from spatial axis %d, where the output has only %" PRId64
                       "; use smaller pads",
                       axis->pad_begin + axis->pad_end, index, full);
    return STATUS_OK;
}

Status window_read_transposed(const Node *node, const int64_t *kernel, Window *window,
                              Error *error) {
    TRY(read_axes(node, kernel, window, error));
    TRY(check_per_axis(node, "output_padding", window->rank, 0, error));
    TRY(check_per_axis(node, "output_shape", window->rank, 1, error));
    for (int i = 0; i < window->rank; i++)
        TRY(size_transposed(node, &window->axes[WINDOW_AXES - window->rank + i], i, error));
    return STATUS_OK;
}

Status window_output_shape(const Window *window, int64_t channels, Shape *shape, Error *error) {
    *shape = SHAPE(window->batch);
    for (int i = WINDOW_AXES - window->rank; i < WINDOW_AXES; i++)
        shape->dims[shape->rank++] = window->axes[i].output;
    shape_insert(shape, window->channels_last ? shape->rank : 1, channels);
    Status status = shape_check(shape, error);
    if (status != STATUS_OK) {
        error_prefix(error, "the output is too large; check pads: ");
        error_locate(error, "attributes.pads");
    }
    return status;
}

/* How many taps of a window lie less than `distance` past its start. */
static int64_t taps_within(const WindowAxis *axis, int64_t distance) {
    if (distance <= 0)
        return 0;
    return min_i64(axis->kernel,
                   axis->dilation == 1 ? distance : divide_up(distance, axis->dilation));
}

static WindowSpan span_of(const WindowAxis *axis, int64_t output) {
    int64_t start = output * axis->stride - axis->pad_begin;
    int64_t first = taps_within(axis, -start);
    return (WindowSpan){
        .count = taps_within(axis, axis->input - start) - first,
        .tap = first,
        .input = start + first * axis->dilation,
        .padded = taps_within(axis, axis->input + axis->pad_end - start),
    };
}

WindowWalk window_walk(const Window *window, int64_t output) {
    WindowWalk walk = {window};
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        walk.spans[i] = span_of(axis, output % axis->output);
        walk.done |= walk.spans[i].count == 0;
        output /= axis->output;
    }
    return walk;
}
