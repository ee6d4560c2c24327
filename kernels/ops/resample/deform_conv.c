/* DeformConv, a host op: a convolution whose taps are moved by offsets that the data gives. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/ops/index/window_lists.h"
#include "kernels/ops/resample/sampling.h"

enum { X, W, OFFSET, B, MASK };

typedef struct Deformation {
    Shape image, kernel, places; /* the spatial axes of X, of W and of the result */
    WindowLists lists;
    int64_t channels, filters, groups, offset_groups;
} Deformation;

static Shape spatial_axes(Shape shape) {
    shape_remove(&shape, 0);
    shape_remove(&shape, 0);
    return shape;
}

static Status check_groups(const Deformation *layer, const Shape *w, Error *error) {
    if (layer->groups < 1 || layer->filters % layer->groups != 0 ||
        layer->channels % layer->groups != 0 || layer->channels / layer->groups != w->dims[1])
        return INVALID(error, "inputs.W",
                       "W is %s; with %" PRId64 " channels and group %" PRId64
                       " it must be [a multiple of group, channels / group, ...]",
                       shape_text(w).text, layer->channels, layer->groups);
    if (layer->offset_groups < 1 || layer->offset_groups > layer->channels ||
        layer->channels % layer->offset_groups != 0)
        return INVALID(error, "attributes.offset_group",
                       "offset_group is %" PRId64 "; it must divide the %" PRId64 " channels",
                       layer->offset_groups, layer->channels);
    return sampling_check_work((double)layer->channels * (double)shape_count(&layer->kernel),
                               "inputs.W", error);
}

static Status read_layer(const Node *node, Deformation *layer, Error *error) {
    const Shape *x = &node->inputs[X]->shape, *w = &node->inputs[W]->shape;
    if (x->rank < 3 || x->rank > 2 + SAMPLING_MAX_AXES || w->rank != x->rank)
        return INVALID(error, "inputs.X", "X is %s and W is %s; both must have 3 to %d axes, alike",
                       shape_text(x).text, shape_text(w).text, 2 + SAMPLING_MAX_AXES);
    *layer = (Deformation){spatial_axes(*x),
                           spatial_axes(*w),
                           .channels = x->dims[1],
                           .filters = w->dims[0],
                           .groups = node_int(node, "group"),
                           .offset_groups = node_int(node, "offset_group")};
    TRY(check_groups(layer, w, error));
    Shape stated = layer->kernel;
    if (node_attribute(node, "kernel_shape")->count > 0)
        TRY(window_list(node, "kernel_shape", stated.rank, 1, stated.dims, error));
    if (!shape_equal(&stated, &layer->kernel))
        return INVALID(error, "attributes.kernel_shape", "kernel_shape is %s, but W has %s",
                       shape_text(&stated).text, shape_text(&layer->kernel).text);
    TRY(window_lists_read(node, layer->image.rank, &layer->lists, error));
    return window_lists_count(&layer->lists, &layer->image, &layer->kernel, &layer->places, error);
}

static Status check_shape(const Node *node, int input, Shape wanted, Error *error) {
    const Value *value = node->inputs[input];
    if (!value || shape_equal(&value->shape, &wanted))
        return STATUS_OK;
    const char *name = node->op->inputs[input].name;
    error_format(error, STATUS_INVALID_ARGUMENT, "%s is %s, but must be %s", name,
                 shape_text(&value->shape).text, shape_text(&wanted).text);
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Deformation layer;
    TRY(read_layer(node, &layer, error));
    Shape shape = layer.places;
    shape_insert(&shape, 0, layer.offset_groups * shape_count(&layer.kernel));
    shape_insert(&shape, 0, node->inputs[X]->shape.dims[0]);
    TRY(check_shape(node, MASK, shape, error));
    shape.dims[1] *= layer.image.rank;
    TRY(check_shape(node, OFFSET, shape, error));
    TRY(check_shape(node, B, SHAPE(layer.filters), error));
    shape.dims[1] = layer.filters;
    outputs[0].shape = shape;
    TRY(shape_check(&shape, error));
    double each = (double)shape_span(&node->inputs[W]->shape, 1, shape.rank);
    return sampling_check_work((double)shape_count(&shape) * each, "inputs.X", error);
}

static int64_t coordinate_of(const Shape *shape, int64_t index, int axis) {
    return index / shape_span(shape, axis + 1, shape->rank) % shape->dims[axis];
}

/* `moved` counts the taps of all samples and offset groups. */
static void locate_tap(const Deformation *layer, const Tensor *offset, int64_t moved, int64_t place,
                       Stencil *stencil) {
    int rank = layer->image.rank;
    stencil_begin(stencil);
    for (int i = 0; i < rank; i++) {
        int64_t pixel = coordinate_of(&layer->places, place, i) * layer->lists.strides[i] +
                        coordinate_of(&layer->kernel, moved, i) * layer->lists.dilations[i] -
                        layer->lists.pads[i];
        int64_t at = (moved * rank + i) * shape_count(&layer->places) + place;
        stencil_extend_linear(stencil, layer->image.dims[i],
                              (double)pixel + dtype_load(offset->dtype, offset->data, at));
    }
}

/* Samples what one place of the result sees, as [channels, taps]. */
static void sample_column(const Deformation *layer, const Tensor *inputs, int64_t sample,
                          int64_t place, double *column) {
    int64_t taps = shape_count(&layer->kernel), each = layer->channels / layer->offset_groups;
    int64_t pixels = shape_count(&layer->image), places = shape_count(&layer->places);
    const Tensor *mask = &inputs[MASK];
    for (int64_t i = 0; i < layer->offset_groups * taps; i++) {
        int64_t moved = sample * layer->offset_groups * taps + i, first = i / taps * each;
        Stencil stencil;
        locate_tap(layer, &inputs[OFFSET], moved, place, &stencil);
        double weight =
            mask->dtype ? dtype_load(mask->dtype, mask->data, moved * places + place) : 1;
        for (int64_t c = first; c < first + each; c++)
            column[c * taps + i % taps] =
                weight *
                stencil_apply(&stencil, &inputs[X], (sample * layer->channels + c) * pixels);
    }
}

static double apply_filter(const Deformation *layer, const Tensor *inputs, int64_t filter,
                           const double *column) {
    const Tensor *w = &inputs[W], *bias = &inputs[B];
    int64_t length = shape_span(&w->shape, 1, w->shape.rank);
    const double *own = column + filter / (layer->filters / layer->groups) * length;
    double sum = bias->dtype ? dtype_load(bias->dtype, bias->data, filter) : 0;
    for (int64_t i = 0; i < length; i++)
        sum += own[i] * dtype_load(w->dtype, w->data, filter * length + i);
    return sum;
}

static Status evaluate(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    Deformation layer;
    TRY(read_layer(node, &layer, error));
    TRY(tensor_create(inputs[X].dtype, &node->outputs[0]->shape, &outputs[0], error));
    if (outputs[0].bytes == 0)
        return STATUS_OK;
    double *column = calloc((size_t)(layer.channels * shape_count(&layer.kernel)), sizeof *column);
    if (!column)
        return FAIL_NO_MEMORY(error);
    int64_t places = shape_count(&layer.places);
    for (int64_t at = 0; at < inputs[X].shape.dims[0] * places; at++) {
        int64_t sample = at / places, place = at % places;
        sample_column(&layer, inputs, sample, place, column);
        for (int64_t filter = 0; filter < layer.filters; filter++)
            dtype_store(outputs[0].dtype, outputs[0].data,
                        (sample * layer.filters + filter) * places + place,
                        apply_filter(&layer, inputs, filter, column));
    }
    free(column);
    return STATUS_OK;
}

static const Op deform_conv_op = {
    .name = "DeformConv",
    .summary = "A convolution whose taps are moved by `offset`, and weighted by `mask`.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2], [3, 4]]]], \"W\": [[[[2]]]], "
               "\"offset\": [[[[0.5, 0], [0, 0]], [[0, 0], [0, -0.5]]]]}}",
    .inputs = PORTS({"X", NULL, TYPES_FLOAT, 1}, {"W", "weight", TYPES_FLOAT, 1},
                    {"offset", NULL, TYPES_FLOAT, 1}, {"B", "bias", TYPES_FLOAT, 1, PORT_OPTIONAL},
                    {"mask", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL}),
    .outputs = PORTS({"Y", NULL, TYPES_FLOAT, 1}),
    .attributes =
        ATTRIBUTES(WINDOW_LIST_ATTRIBUTES, {"group", "groups", ATTRIBUTE_INT, .integer = 1},
                   {"kernel_shape", "kernel_size", ATTRIBUTE_INTS},
                   {"offset_group", NULL, ATTRIBUTE_INT, .integer = 1}),
    .infer = infer,
    .evaluate = evaluate,
};
OP_REGISTER(deform_conv_op);
