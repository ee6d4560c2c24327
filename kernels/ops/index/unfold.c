/* Ops that put the contents of windows back into an image: MaxUnpool and Col2Im. */
#include <inttypes.h>

#include "kernels/core/util.h"
#include "kernels/ops/index/pad.h"
#include "kernels/ops/index/positions.h"
#include "kernels/ops/index/rows.h"
#include "kernels/ops/index/window_lists.h"

enum { X, INDICES, OUTPUT_SHAPE };

/* The smallest shape that MaxPool could have taken; the indices count within it. */
static Status unpooled_shape(const Node *node, Shape *shape, Error *error) {
    *shape = node->inputs[X]->shape;
    int rank = shape->rank - 2;
    if (rank < 1)
        return INVALID(error, "inputs.X", "X is %s; it must be [N, C] and then spatial axes",
                       shape_text(shape).text);
    int64_t kernel[SHAPE_MAX_RANK], strides[SHAPE_MAX_RANK], pads[2 * SHAPE_MAX_RANK];
    TRY(window_list(node, "kernel_shape", rank, 1, kernel, error));
    TRY(window_list(node, "strides", rank, 1, strides, error));
    TRY(window_list(node, "pads", 2 * rank, 0, pads, error));
    for (int i = 0; i < rank; i++) {
        int64_t *size = &shape->dims[2 + i];
        *size = *size == 0 ? 0 : (*size - 1) * strides[i] + kernel[i] - pads[i] - pads[rank + i];
    }
    return shape_check(shape, error);
}

static Status infer_unpool(const Node *node, ValueType *outputs, Error *error) {
    Shape least, *shape = &outputs[0].shape;
    TRY(unpooled_shape(node, &least, error));
    if (!shape_equal(&node->inputs[INDICES]->shape, &node->inputs[X]->shape))
        return INVALID(error, "inputs.I", "I is %s, but must have the shape of X, %s",
                       shape_text(&node->inputs[INDICES]->shape).text,
                       shape_text(&node->inputs[X]->shape).text);
    if (shape_count(&least) == 0 && shape_count(&node->inputs[X]->shape) > 0)
        return INVALID(error, "attributes.pads", "pads leave the empty shape %s; make them smaller",
                       shape_text(&least).text);
    *shape = least;
    if (node->inputs[OUTPUT_SHAPE])
        TRY(node_host_integers(node, OUTPUT_SHAPE, shape->dims, &shape->rank, error));
    bool fits = shape->rank == least.rank;
    for (int i = 0; fits && i < least.rank; i++)
        fits = shape->dims[i] >= least.dims[i];
    if (!fits)
        return INVALID(error, "inputs.output_shape", "output_shape is %s; it must be at least %s",
                       shape_text(shape).text, shape_text(&least).text);
    return STATUS_OK;
}

static bool expand_unpool(Builder *builder, const Node *node, const Value **results) {
    Shape least;
    Error unused; /* `infer` has accepted the node */
    if (unpooled_shape(node, &least, &unused) != STATUS_OK)
        return false;
    const Value *x = node->inputs[X];
    int64_t count = shape_count(&x->shape), size = shape_count(&least);
    const Value *rows = build_reshape(builder, node->inputs[INDICES], SHAPE(count));
    rows = build_checked(builder, rows, 0, size, "I");
    const Value *zeros = build_zeros(builder, x->dtype, SHAPE(size, 1));
    const Value *y =
        build_overwrite(builder, zeros, rows, build_reshape(builder, x, SHAPE(count, 1)));
    Margins margins = {0};
    for (int i = 0; i < least.rank; i++)
        margins.after[i] = node->outputs[0]->shape.dims[i] - least.dims[i];
    results[0] = build_zero_padded(builder, build_reshape(builder, y, least), &margins);
    return true;
}

static const Op max_unpool_op = {
    .name = "MaxUnpool",
    .summary = "Puts MaxPool's results back at their indices, among zeros.",
    .example = "{\"inputs\": {\"X\": [[[5, 7]]], \"I\": [[[1, 2]]]}, "
               "\"attributes\": {\"kernel_shape\": [2], \"strides\": [2]}}",
    .inputs = PORTS({"X", NULL, TYPES_FLOAT, 1}, {"I", "indices", TYPE(INT64)},
                    {"output_shape", NULL, TYPE(INT64), .flags = PORT_HOST | PORT_OPTIONAL}),
    .outputs = PORTS({"output", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES({"kernel_shape", "kernel_size", ATTRIBUTE_INTS, .required = true},
                             {"pads", "padding", ATTRIBUTE_INTS},
                             {"strides", "stride", ATTRIBUTE_INTS,
                              .warning = "strides defaults to 1, as in ONNX, where PyTorch takes "
                                         "the kernel's size; give strides to choose"}),
    .infer = infer_unpool,
    .expand = expand_unpool,
};
OP_REGISTER(max_unpool_op);

enum { COLUMNS, IMAGE_SHAPE, BLOCK_SHAPE };

/* The shapes have one size for each spatial axis. */
typedef struct Folding {
    Shape image, padded, block, blocks;
    WindowLists lists;
} Folding;

static Status read_folding(const Node *node, Folding *folding, Error *error) {
    Shape *image = &folding->image, *block = &folding->block;
    TRY(node_host_integers(node, IMAGE_SHAPE, image->dims, &image->rank, error));
    TRY(node_host_integers(node, BLOCK_SHAPE, block->dims, &block->rank, error));
    if (image->rank < 1 || image->rank > SHAPE_MAX_RANK - 2 || block->rank != image->rank)
        return INVALID(error, "inputs.block_shape",
                       "block_shape is %s and image_shape is %s; give both a size for each of 1 to "
                       "%d axes",
                       shape_text(block).text, shape_text(image).text, SHAPE_MAX_RANK - 2);
    TRY(shape_check(image, error));
    TRY(shape_check(block, error));
    TRY(window_lists_read(node, image->rank, &folding->lists, error));
    TRY(window_lists_count(&folding->lists, image, block, &folding->blocks, error));
    folding->padded = *image;
    for (int i = 0; i < image->rank; i++)
        folding->padded.dims[i] += folding->lists.pads[i] + folding->lists.pads[image->rank + i];
    return shape_check(&folding->padded, error);
}

/* [N, C] and then `spatial`. */
static Shape with_channels(const Node *node, const Folding *folding, Shape spatial) {
    const int64_t *columns = node->inputs[COLUMNS]->shape.dims;
    shape_insert(&spatial, 0, columns[1] / shape_count(&folding->block));
    shape_insert(&spatial, 0, columns[0]);
    return spatial;
}

static Status infer_fold(const Node *node, ValueType *outputs, Error *error) {
    const Shape *columns = &node->inputs[COLUMNS]->shape;
    Folding folding = {0};
    TRY(read_folding(node, &folding, error));
    int64_t taps = shape_count(&folding.block), blocks = shape_count(&folding.blocks);
    if (columns->rank != 3 || columns->dims[1] % taps != 0 || columns->dims[2] != blocks)
        return INVALID(error, "inputs.input",
                       "input is %s; for these blocks it must be [N, C * %" PRId64 ", %" PRId64 "]",
                       shape_text(columns).text, taps, blocks);
    outputs[0].shape = with_channels(node, &folding, folding.image);
    return STATUS_OK;
}

/* The offsets in the padded image of a grid's points, which are `spacings` apart, as a column. */
static const Value *build_grid(Builder *builder, const Folding *folding, const Shape *grid,
                               const int64_t *spacings) {
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(&folding->padded, strides);
    const Value *sum = build_positions_along(builder, grid, 0, spacings[0] * strides[0]);
    for (int i = 1; i < grid->rank; i++)
        sum = BUILD(builder, "Add", sum,
                    build_positions_along(builder, grid, i, spacings[i] * strides[i]));
    return build_reshape(builder, sum, SHAPE(shape_count(grid), 1));
}

static bool expand_fold(Builder *builder, const Node *node, const Value **results) {
    Folding folding = {0};
    Error unused; /* `infer` has accepted the node */
    if (read_folding(node, &folding, &unused) != STATUS_OK)
        return false;
    if (expand_if_empty(builder, node, results))
        return true;
    Shape padded = with_channels(node, &folding, folding.padded);
    const Value *taps = build_grid(builder, &folding, &folding.block, folding.lists.dilations);
    const Value *corners = build_grid(builder, &folding, &folding.blocks, folding.lists.strides);
    const Value *places = BUILD(builder, "Add", taps, build_along_axis(builder, corners, 2, 1));
    int64_t count = shape_count(&places->shape);
    places = build_reshape(builder, places, SHAPE(1, count));
    const Value *updates = build_reshape(builder, node->inputs[COLUMNS],
                                         SHAPE(1, shape_span(&padded, 0, 2), count, 1));
    const Value *sums = BUILD_WITH(builder, "ScatterAdd", INPUTS(updates, places),
                                   SET_INT("size", shape_count(&folding.padded)));
    Margins margins = {0};
    for (int i = 0; i < folding.image.rank; i++) {
        margins.before[2 + i] = -folding.lists.pads[i];
        margins.after[2 + i] = -folding.lists.pads[folding.image.rank + i];
    }
    results[0] = build_zero_padded(builder, build_reshape(builder, sums, padded), &margins);
    return true;
}

static const Op col2im_op = {
    .name = "Col2Im",
    .aliases = "fold",
    .summary = "Sums sliding blocks, given as columns, into an image.",
    .example = "{\"inputs\": {\"input\": [[[1, 2, 3], [4, 5, 6]]], \"image_shape\": [1, 4], "
               "\"block_shape\": [1, 2]}}",
    .inputs = PORTS({"input", NULL, TYPES_FLOAT, 1},
                    {"image_shape", "output_size", TYPE(INT64), .flags = PORT_HOST},
                    {"block_shape", "kernel_size", TYPE(INT64), .flags = PORT_HOST}),
    .outputs = PORTS({"output", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES(WINDOW_LIST_ATTRIBUTES),
    .infer = infer_fold,
    .expand = expand_fold,
};
OP_REGISTER(col2im_op);
