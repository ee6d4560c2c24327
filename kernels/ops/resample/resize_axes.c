/* Resize's sizes, scales and coordinates. */
#include "kernels/ops/resample/resize_axes.h"

#include <math.h>

#include "kernels/ops/shape/axes.h"

typedef struct Listed {
    int count;
    int64_t axes[SHAPE_MAX_RANK];
} Listed;

/* Older files give an empty tensor for an input that they leave out. */
static bool is_given(const Node *node, int input) {
    return node->inputs[input] && shape_count(&node->inputs[input]->shape) > 0;
}

static bool transforms_by(const Node *node, const char *mode) {
    return node_chose(node, "coordinate_transformation_mode", mode);
}

static Status read_listed(const Node *node, Listed *listed, Error *error) {
    const Attribute *axes = node_attribute(node, "axes");
    int rank = node->inputs[RESIZE_X]->shape.rank;
    if (axes->count > rank)
        return INVALID(error, "attributes.axes", "axes has %d entries, but X has only %d axes",
                       axes->count, rank);
    listed->count = axes->count > 0 ? axes->count : rank;
    for (int i = 0; i < listed->count; i++)
        listed->axes[i] = axes->count > 0 ? axes->integers[i] : i;
    return axes_resolve(listed->axes, listed->count, rank, "attributes.axes", NULL, error);
}

/* Reads `count` numbers, each from `lowest` up to the largest size. */
static Status read_numbers(const Node *node, int input, int count, double lowest, double *numbers,
                           Error *error) {
    const Value *value = node->inputs[input];
    const char *name = node->op->inputs[input].name;
    Status status = STATUS_OK;
    if (!value->constant || !shape_equal(&value->shape, &SHAPE(count)))
        status = INVALID(error, "", "%s is %s; for these axes of X it must list %d numbers", name,
                         shape_text(&value->shape).text, count);
    for (int i = 0; i < count && status == STATUS_OK; i++) {
        numbers[i] = dtype_load(value->dtype, value->constant, i);
        if (!(numbers[i] >= lowest && numbers[i] <= (double)SHAPE_MAX_ELEMENTS))
            status = INVALID(error, "", "%s holds %g; each must be from %g to %g", name, numbers[i],
                             lowest, (double)SHAPE_MAX_ELEMENTS);
    }
    if (status != STATUS_OK)
        error_locate(error, "inputs.%s", name);
    return status;
}

/* Sets the size that the axis's scale gives, after adding `rounding`. */
static Status scale_axis(ResizeAxis *axis, double rounding, const char *field, Error *error) {
    double size = floor((double)axis->from * axis->above / axis->below + rounding);
    if (!(size <= (double)SHAPE_MAX_ELEMENTS))
        return INVALID(error, field, "an axis would have %g elements, which is too many", size);
    axis->to = (int64_t)size;
    return STATUS_OK;
}

static Status apply_scales(const Node *node, const Listed *listed, ResizeAxis *axes, Error *error) {
    double scales[SHAPE_MAX_RANK];
    TRY(read_numbers(node, RESIZE_SCALES, listed->count, 0x1p-126, scales, error));
    for (int i = 0; i < listed->count; i++) {
        axes[listed->axes[i]].above = scales[i];
        TRY(scale_axis(&axes[listed->axes[i]], 0, "inputs.scales", error));
    }
    return STATUS_OK;
}

/* Gives all the listed axes the smallest of their scales, or the largest. */
static Status keep_aspect_ratio(const Listed *listed, bool smallest, ResizeAxis *axes,
                                Error *error) {
    ResizeAxis chosen = axes[listed->axes[0]];
    for (int i = 1; i < listed->count; i++) {
        const ResizeAxis *axis = &axes[listed->axes[i]];
        if ((axis->above * chosen.below < chosen.above * axis->below) == smallest)
            chosen = *axis;
    }
    for (int i = 0; i < listed->count; i++) {
        ResizeAxis *axis = &axes[listed->axes[i]];
        axis->above = chosen.above;
        axis->below = chosen.below;
        TRY(scale_axis(axis, 0.5, "inputs.sizes", error));
    }
    return STATUS_OK;
}

static Status apply_sizes(const Node *node, const Listed *listed, ResizeAxis *axes, Error *error) {
    double sizes[SHAPE_MAX_RANK];
    TRY(read_numbers(node, RESIZE_SIZES, listed->count, 0, sizes, error));
    for (int i = 0; i < listed->count; i++) {
        ResizeAxis *axis = &axes[listed->axes[i]];
        if (axis->from == 0 && sizes[i] > 0)
            return INVALID(error, "inputs.sizes", "axis %d of X is empty, so its size must stay 0",
                           (int)listed->axes[i]);
        axis->to = (int64_t)sizes[i];
        if (axis->from > 0) {
            axis->above = sizes[i];
            axis->below = (double)axis->from;
        }
    }
    if (node_chose(node, "keep_aspect_ratio_policy", "stretch"))
        return STATUS_OK;
    return keep_aspect_ratio(listed, node_chose(node, "keep_aspect_ratio_policy", "not_larger"),
                             axes, error);
}

static Status apply_roi(const Node *node, const Listed *listed, ResizeAxis *axes, Error *error) {
    if (!is_given(node, RESIZE_ROI))
        return INVALID(error, "inputs.roi", "tf_crop_and_resize needs roi");
    double roi[2 * SHAPE_MAX_RANK] = {0};
    TRY(read_numbers(node, RESIZE_ROI, 2 * listed->count, -(double)SHAPE_MAX_ELEMENTS, roi, error));
    for (int i = 0; i < listed->count; i++) {
        axes[listed->axes[i]].start = roi[i];
        axes[listed->axes[i]].end = roi[listed->count + i];
    }
    return STATUS_OK;
}

Status resize_read_axes(const Node *node, ResizeAxis axes[SHAPE_MAX_RANK], Error *error) {
    const Shape *shape = &node->inputs[RESIZE_X]->shape;
    for (int i = 0; i < shape->rank; i++)
        axes[i] = (ResizeAxis){shape->dims[i], shape->dims[i], .above = 1, .below = 1, .end = 1};
    Listed listed = {0};
    TRY(read_listed(node, &listed, error));
    if (is_given(node, RESIZE_SCALES) == is_given(node, RESIZE_SIZES))
        return INVALID(error, "inputs.scales", "give exactly one of scales and sizes");
    if (transforms_by(node, "tf_crop_and_resize"))
        TRY(apply_roi(node, &listed, axes, error));
    if (is_given(node, RESIZE_SCALES))
        return apply_scales(node, &listed, axes, error);
    return apply_sizes(node, &listed, axes, error);
}

/* As in ONNX's tests, the length that a scale gives counts with its fraction. */
double resize_position(const Node *node, const ResizeAxis *axis, int64_t index) {
    double x = (double)index, from = (double)axis->from, length = from * axis->above / axis->below;
    double middle = (x + 0.5) * axis->below / axis->above;
    if (transforms_by(node, "half_pixel"))
        return middle - 0.5;
    if (transforms_by(node, "asymmetric"))
        return x * axis->below / axis->above;
    if (transforms_by(node, "pytorch_half_pixel"))
        return axis->to > 1 ? middle - 0.5 : 0;
    if (transforms_by(node, "half_pixel_symmetric"))
        return (from - 1) / 2 + (x + 0.5 - (double)axis->to / 2) * axis->below / axis->above;
    if (transforms_by(node, "tf_half_pixel_for_nn"))
        return middle;
    if (transforms_by(node, "align_corners"))
        return axis->to > 1 ? x * (from - 1) / (length - 1) : 0;
    if (axis->to == 1)
        return (axis->start + axis->end) * (from - 1) / 2;
    return axis->start * (from - 1) + x * (axis->end - axis->start) * (from - 1) / (length - 1);
}
