/* Ops that repeat or rearrange blocks: Tile, DepthToSpace and SpaceToDepth. */
#include <inttypes.h>

#include "kernels/ops/index/positions.h"

static Status infer_tile(const Node *node, ValueType *outputs, Error *error) {
    Shape shape = node->inputs[0]->shape;
    int64_t repeats[SHAPE_MAX_RANK];
    int count = 0;
    TRY(node_host_integers(node, 1, repeats, &count, error));
    if (count != shape.rank)
        return INVALID(error, "inputs.repeats",
                       "repeats has %d entries; give one for each axis of %s", count,
                       shape_text(&shape).text);
    for (int i = 0; i < count; i++)
        if (repeats[i] < 0 || __builtin_mul_overflow(shape.dims[i], repeats[i], &shape.dims[i]))
            return INVALID(error, "inputs.repeats",
                           "repeats holds %" PRId64
                           "; it must be from 0, and give a size that fits",
                           repeats[i]);
    outputs[0].shape = shape;
    return STATUS_OK;
}

/* From the last axis, so that the larger copies move long runs. */
static bool expand_tile(Builder *builder, const Node *node, const Value **results) {
    if (expand_if_empty(builder, node, results))
        return true;
    const Value *y = node->inputs[0];
    const Shape *from = &y->shape, *to = &node->outputs[0]->shape;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        int64_t outer = shape_span(from, 0, axis), repeats = to->dims[axis] / from->dims[axis];
        int64_t run = from->dims[axis] * shape_span(to, axis + 1, to->rank);
        if (repeats > 1)
            y = build_broadcast(builder, build_reshape(builder, y, SHAPE(outer, 1, run)),
                                SHAPE(outer, repeats, run));
    }
    results[0] = build_reshape(builder, y, *to);
    return true;
}

static const Op tile_op = {
    .name = "Tile",
    .summary = "Repeats the whole tensor along each axis.",
    .example = "{\"inputs\": {\"input\": [[1, 2, 3], [4, 5, 6]], \"repeats\": [1, 2]}}",
    .inputs =
        PORTS({"input", NULL, TYPES_ALL, 1}, {"repeats", "reps", TYPE(INT64), .flags = PORT_HOST}),
    .outputs = PORTS({"output", NULL, TYPES_ALL, 1}),
    .infer = infer_tile,
    .expand = expand_tile,
};
OP_REGISTER(tile_op);

enum { BATCH, CHANNELS, HEIGHT, WIDTH, LARGEST_BLOCK = 1 << 9 };

static Status check_blocks(const Node *node, Error *error) {
    int64_t block = node_int(node, "blocksize");
    if (node->inputs[0]->shape.rank != 4)
        return INVALID(error, "inputs.input", "input is %s; it must be [N, C, H, W]",
                       shape_text(&node->inputs[0]->shape).text);
    if (block < 1 || block > LARGEST_BLOCK)
        return INVALID(error, "attributes.blocksize",
                       "blocksize is %" PRId64 "; it must be from 1 to %d", block, LARGEST_BLOCK);
    return STATUS_OK;
}

static bool rearrange(Builder *builder, const Node *node, Shape split, const int64_t *order,
                      const Value **results) {
    const Value *y =
        build_transpose(builder, build_reshape(builder, node->inputs[0], split), order);
    results[0] = build_reshape(builder, y, node->outputs[0]->shape);
    return true;
}

static Status infer_to_space(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_blocks(node, error));
    const int64_t *x = node->inputs[0]->shape.dims;
    int64_t block = node_int(node, "blocksize"), area = block * block;
    if (x[CHANNELS] % area != 0)
        return INVALID(error, "inputs.input",
                       "input has %" PRId64 " channels; it needs a multiple of %" PRId64
                       ", the square of blocksize",
                       x[CHANNELS], area);
    outputs[0].shape = SHAPE(x[BATCH], x[CHANNELS] / area, x[HEIGHT] * block, x[WIDTH] * block);
    return STATUS_OK;
}

static bool expand_to_space(Builder *builder, const Node *node, const Value **results) {
    const int64_t *x = node->inputs[0]->shape.dims;
    int64_t block = node_int(node, "blocksize"), channels = x[CHANNELS] / (block * block);
    if (node_chose(node, "mode", "DCR"))
        return rearrange(builder, node,
                         SHAPE(x[BATCH], block, block, channels, x[HEIGHT], x[WIDTH]),
                         (const int64_t[]){0, 3, 4, 1, 5, 2}, results);
    return rearrange(builder, node, SHAPE(x[BATCH], channels, block, block, x[HEIGHT], x[WIDTH]),
                     (const int64_t[]){0, 1, 4, 2, 5, 3}, results);
}

static const Op depth_to_space_op = {
    .name = "DepthToSpace",
    .summary = "Moves channels into square blocks of pixels; the mode CRD is a pixel shuffle.",
    .example = "{\"inputs\": {\"input\": [[[[1, 2]], [[3, 4]], [[5, 6]], [[7, 8]]]]}, "
               "\"attributes\": {\"blocksize\": 2}}",
    .inputs = PORTS({"input", NULL, TYPES_ALL, 1}),
    .outputs = PORTS({"output", NULL, TYPES_ALL, 1}),
    .attributes = ATTRIBUTES({"blocksize", NULL, ATTRIBUTE_INT, .required = true},
                             {"mode", NULL, ATTRIBUTE_CHOICE, .choices = CHOICES("DCR", "CRD")}),
    .infer = infer_to_space,
    .expand = expand_to_space,
};
OP_REGISTER(depth_to_space_op);

static Status infer_to_depth(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_blocks(node, error));
    const int64_t *x = node->inputs[0]->shape.dims;
    int64_t block = node_int(node, "blocksize");
    if (x[HEIGHT] % block != 0 || x[WIDTH] % block != 0)
        return INVALID(error, "inputs.input",
                       "input is %s; its height and width must be multiples of blocksize, %" PRId64,
                       shape_text(&node->inputs[0]->shape).text, block);
    outputs[0].shape =
        SHAPE(x[BATCH], x[CHANNELS] * block * block, x[HEIGHT] / block, x[WIDTH] / block);
    return STATUS_OK;
}

static bool expand_to_depth(Builder *builder, const Node *node, const Value **results) {
    const int64_t *x = node->inputs[0]->shape.dims;
    int64_t block = node_int(node, "blocksize");
    Shape split = SHAPE(x[BATCH], x[CHANNELS], x[HEIGHT] / block, block, x[WIDTH] / block, block);
    return rearrange(builder, node, split, (const int64_t[]){0, 3, 5, 1, 2, 4}, results);
}

static const Op space_to_depth_op = {
    .name = "SpaceToDepth",
    .summary = "Moves square blocks of pixels into channels.",
    .example = "{\"inputs\": {\"input\": [[[[1, 2, 3, 4], [5, 6, 7, 8]]]]}, "
               "\"attributes\": {\"blocksize\": 2}}",
    .inputs = PORTS({"input", NULL, TYPES_ALL, 1}),
    .outputs = PORTS({"output", NULL, TYPES_ALL, 1}),
    .attributes = ATTRIBUTES({"blocksize", NULL, ATTRIBUTE_INT, .required = true}),
    .infer = infer_to_depth,
    .expand = expand_to_depth,
};
OP_REGISTER(space_to_depth_op);
