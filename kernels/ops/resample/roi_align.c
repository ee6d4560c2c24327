/* RoiAlign, a host op: pools regions of images into a fixed grid of bins. */
#include <inttypes.h>
#include <math.h>

#include "kernels/core/graph.h"
#include "kernels/ops/resample/sampling.h"

enum { X, ROIS, BATCH_INDICES };

/* A region along one axis. */
typedef struct Extent {
    int64_t size, bins; /* of the image, and of the result */
    double start, bin_length;
    double samples; /* in each bin; a whole number */
} Extent;

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Shape *x = &node->inputs[X]->shape, *rois = &node->inputs[ROIS]->shape;
    const Shape *indices = &node->inputs[BATCH_INDICES]->shape;
    int64_t height = node_int(node, "output_height"), width = node_int(node, "output_width");
    if (x->rank != 4)
        return INVALID(error, "inputs.X", "X is %s; it must be [N, C, H, W]", shape_text(x).text);
    if (indices->rank != 1 || !shape_equal(rois, &SHAPE(indices->dims[0], 4)))
        return INVALID(error, "inputs.rois",
                       "rois is %s and batch_indices is %s; they must be [R, 4] and [R]",
                       shape_text(rois).text, shape_text(indices).text);
    if (height < 1 || width < 1)
        return INVALID(error, "attributes.output_height",
                       "output_height is %" PRId64 " and output_width is %" PRId64
                       "; each must be at least 1",
                       height, width);
    outputs[0].shape = SHAPE(indices->dims[0], x->dims[1], height, width);
    return STATUS_OK;
}

/* `axis` is 0 for the height; a region is x1, y1, x2, y2. */
static Extent extent_of(const Node *node, const Tensor *inputs, int64_t region, int axis) {
    const Tensor *rois = &inputs[ROIS];
    bool centered = node_chose(node, "coordinate_transformation_mode", "half_pixel");
    double scale = node_real(node, "spatial_scale"),
           ratio = (double)node_int(node, "sampling_ratio");
    double start = dtype_load(rois->dtype, rois->data, 4 * region + 1 - axis) * scale;
    double length = dtype_load(rois->dtype, rois->data, 4 * region + 3 - axis) * scale - start;
    Extent extent = {inputs[X].shape.dims[2 + axis], node->outputs[0]->shape.dims[2 + axis]};
    extent.start = start - (centered ? 0.5 : 0);
    extent.bin_length = (centered ? length : fmax(length, 1)) / (double)extent.bins;
    extent.samples = ratio > 0 ? ratio : fmax(ceil(extent.bin_length), 0);
    return extent;
}

/* A sample within a pixel of the image moves onto it; any farther is zero. */
static void add_axis(Stencil *stencil, const Extent *extent, int64_t bin, int64_t sample) {
    double within = ((double)sample + 0.5) / extent->samples, size = (double)extent->size;
    double position = extent->start + ((double)bin + within) * extent->bin_length;
    if (position >= -1 && position <= size)
        position = fmin(fmax(position, 0), size - 1);
    stencil_extend_linear(stencil, extent->size, position);
}

/* As ONNX defines it, the maximum is over a sample's four weighted pixels, not over their sum. */
static double largest_term(const Stencil *stencil, const Tensor *x, int64_t first) {
    double largest = stencil->count < 4 ? 0 : -INFINITY;
    for (int tap = 0; tap < stencil->count; tap++)
        largest = fmax(largest, stencil_term(stencil, tap, x, first));
    return largest;
}

static double pool_bin(const Extent *rows, const Extent *columns, int64_t bin, bool averages,
                       const Tensor *x, int64_t first) {
    double count = rows->samples * columns->samples, sum = 0, largest = -INFINITY;
    for (int64_t sample = 0; (double)sample < count; sample++) {
        Stencil stencil;
        stencil_begin(&stencil);
        add_axis(&stencil, rows, bin / columns->bins, sample / (int64_t)columns->samples);
        add_axis(&stencil, columns, bin % columns->bins, sample % (int64_t)columns->samples);
        if (averages)
            sum += stencil_apply(&stencil, x, first) / count;
        else
            largest = fmax(largest, largest_term(&stencil, x, first));
    }
    return averages || count == 0 ? sum : largest;
}

static Status check_regions(const Node *node, const Tensor *inputs, Error *error) {
    const Shape *shape = &node->outputs[0]->shape;
    int64_t images = inputs[X].shape.dims[0];
    double samples = 0;
    for (int64_t region = 0; region < shape->dims[0]; region++) {
        int64_t image = dtype_load_integer(DTYPE_INT64, inputs[BATCH_INDICES].data, region);
        if (image < 0 || image >= images)
            return INVALID(error, "inputs.batch_indices",
                           "batch_indices holds %" PRId64
                           "; each must be from 0 and below %" PRId64,
                           image, images);
        samples +=
            extent_of(node, inputs, region, 0).samples * extent_of(node, inputs, region, 1).samples;
    }
    return sampling_check_work(samples * (double)shape_span(shape, 1, 4), "inputs.rois", error);
}

static Status evaluate(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    const Tensor *x = &inputs[X];
    const Shape *shape = &node->outputs[0]->shape;
    TRY(check_regions(node, inputs, error));
    TRY(tensor_create(x->dtype, shape, &outputs[0], error));
    bool averages = node_chose(node, "mode", "avg");
    int64_t channels = shape->dims[1], bins = shape_span(shape, 2, 4);
    for (int64_t region = 0; region < shape->dims[0]; region++) {
        Extent rows = extent_of(node, inputs, region, 0);
        Extent columns = extent_of(node, inputs, region, 1);
        int64_t image = dtype_load_integer(DTYPE_INT64, inputs[BATCH_INDICES].data, region);
        for (int64_t at = 0; at < channels * bins; at++) {
            int64_t first = (image * channels + at / bins) * rows.size * columns.size;
            dtype_store(x->dtype, outputs[0].data, region * channels * bins + at,
                        pool_bin(&rows, &columns, at % bins, averages, x, first));
        }
    }
    return STATUS_OK;
}

static const Op roi_align_op = {
    .name = "RoiAlign",
    .summary = "Pools each region of interest into a grid of bins, by bilinear sampling.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2, 3], [4, 5, 6]]]], \"rois\": [[0, 0, 3, 2]], "
               "\"batch_indices\": [0]}, \"attributes\": {\"output_width\": 2}}",
    .inputs = PORTS({"X", NULL, TYPES_FLOAT, 1}, {"rois", NULL, TYPES_FLOAT, 1},
                    {"batch_indices", NULL, TYPE(INT64)}),
    .outputs = PORTS({"Y", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES({"coordinate_transformation_mode", NULL, ATTRIBUTE_CHOICE,
                              .choices = CHOICES("half_pixel", "output_half_pixel")},
                             {"mode", NULL, ATTRIBUTE_CHOICE, .choices = CHOICES("avg", "max")},
                             {"output_height", NULL, ATTRIBUTE_INT, .integer = 1},
                             {"output_width", NULL, ATTRIBUTE_INT, .integer = 1},
                             {"sampling_ratio", NULL, ATTRIBUTE_INT},
                             {"spatial_scale", NULL, ATTRIBUTE_REAL, .real = 1}),
    .infer = infer,
    .evaluate = evaluate,
};
OP_REGISTER(roi_align_op);
