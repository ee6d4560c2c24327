/* Slice: takes evenly spaced elements along some axes. Unslice, its gradient, puts them back among
 * zeros. */
#include "kernels/core/batching.h"
#include "kernels/core/util.h"
#include "kernels/ops/shape/axes.h"
#include "kernels/ops/shape/moves.h"

enum { DATA, STARTS, ENDS, AXES, STEPS, ZERO };

/* The node's lists, with defaults filled in and axes counted from the front. */
typedef struct Ranges {
    int count;
    int64_t starts[SHAPE_MAX_RANK], ends[SHAPE_MAX_RANK];
    int64_t axes[SHAPE_MAX_RANK], steps[SHAPE_MAX_RANK];
} Ranges;

/* Leaves `list` as it is when the input is left out. */
static Status read_list(const Node *node, int input, int wanted, int64_t *list, Error *error) {
    if (!node->inputs[input])
        return STATUS_OK;
    int count = 0;
    TRY(node_host_integers(node, input, list, &count, error));
    if (count == wanted)
        return STATUS_OK;
    const char *name = node->op->inputs[input].name;
    error_format(error, STATUS_INVALID_ARGUMENT,
                 "%s has %d entries and starts has %d; give one for each sliced axis", name, count,
                 wanted);
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status read_ranges(const Node *node, int rank, Ranges *ranges, Error *error) {
    *ranges = (Ranges){0};
    TRY(node_host_integers(node, STARTS, ranges->starts, &ranges->count, error));
    if (ranges->count > rank)
        return INVALID(error, "inputs.starts", "starts has %d entries, but data has only %d axes",
                       ranges->count, rank);
    for (int i = 0; i < ranges->count; i++) {
        ranges->axes[i] = i;
        ranges->steps[i] = 1;
    }
    TRY(read_list(node, ENDS, ranges->count, ranges->ends, error));
    TRY(read_list(node, AXES, ranges->count, ranges->axes, error));
    TRY(read_list(node, STEPS, ranges->count, ranges->steps, error));
    for (int i = 0; i < ranges->count; i++) {
        if (ranges->steps[i] == 0)
            return INVALID(error, "inputs.steps",
                           "entry %d of steps is 0; a step is positive, or negative to go back", i);
    }
    return axes_resolve(ranges->axes, ranges->count, rank, "inputs.axes", NULL, error);
}

static int64_t clamp_position(int64_t position, int64_t size, int64_t low, int64_t high) {
    return min_i64(max_i64(position < 0 ? position + size : position, low), high);
}

/* Narrows one axis of a copy of the whole input. */
static void apply_range(StridedCopy *copy, const Ranges *ranges, int index) {
    int64_t axis = ranges->axes[index], size = copy->shape.dims[axis];
    /* Any longer step also takes one element, and could overflow the stride. */
    int64_t step = min_i64(max_i64(ranges->steps[index], -size - 1), size + 1);
    bool forward = step > 0;
    int64_t high = forward ? size : size - 1;
    int64_t start = clamp_position(ranges->starts[index], size, 0, high);
    int64_t end = clamp_position(ranges->ends[index], size, forward ? 0 : -1, high);
    int64_t distance = max_i64(forward ? end - start : start - end, 0);

    copy->shape.dims[axis] = divide_up(distance, forward ? step : -step);
    copy->source_offset += start * copy->source_strides[axis];
    copy->source_strides[axis] *= step;
}

/* The copy that takes the node's ranges out of `data`. */
static Status slice_copy(const Node *node, const Value *data, StridedCopy *copy, Error *error) {
    Ranges ranges;
    *copy = strided_copy_dense(data->dtype, &data->shape);
    TRY(read_ranges(node, data->shape.rank, &ranges, error));
    for (int i = 0; i < ranges.count; i++)
        apply_range(copy, &ranges, i);
    shape_strides(&copy->shape, copy->target_strides);
    return STATUS_OK;
}

static Status infer_slice(const Node *node, ValueType *outputs, Error *error) {
    StridedCopy copy;
    TRY(slice_copy(node, node->inputs[DATA], &copy, error));
    outputs[0].shape = copy.shape;
    return STATUS_OK;
}

/* `inputs` are as Slice's, and `whole` is the result's shape. */
static const Value *build_unslice(Builder *builder, const Value *const *inputs, Shape whole) {
    const Value *zero = build_scalar(builder, inputs[DATA]->dtype, 0);
    return BUILD_WITH(
        builder, "Unslice",
        INPUTS(inputs[DATA], inputs[STARTS], inputs[ENDS], inputs[AXES], inputs[STEPS], zero),
        SET_INTS("shape", whole.rank, whole.dims));
}

/* For both ops. */
static bool batch_slice(Builder *builder, const Node *node, const Batching *batching,
                        const Value **results) {
    Ranges ranges;
    Error unused;
    if (read_ranges(node, batch_single_shape(node, batching, DATA).rank, &ranges, &unused) !=
        STATUS_OK)
        return false;
    for (int i = 0; i < ranges.count; i++)
        ranges.axes[i] = axis_in_batch(ranges.axes[i]);
    const Value *starts = build_integers(builder, ranges.count, ranges.starts);
    const Value *ends = build_integers(builder, ranges.count, ranges.ends);
    const Value *axes = build_integers(builder, ranges.count, ranges.axes);
    const Value *steps = build_integers(builder, ranges.count, ranges.steps);
    if (node->op == &slice_op) {
        results[0] = BUILD(builder, "Slice", node->inputs[DATA], starts, ends, axes, steps);
        return true;
    }
    results[0] =
        build_unslice(builder, INPUTS(node->inputs[DATA], starts, ends, axes, steps).values,
                      batch_shape(builder, batching, node->outputs[0]->shape));
    return true;
}

static void gradient_slice(Builder *builder, const Node *node, const Backward *backward) {
    const Value *const *own = node->inputs;
    const Value *inputs[] = {backward->output_grads[0], own[STARTS], own[ENDS], own[AXES],
                             own[STEPS]};
    backward->input_grads[DATA] = build_unslice(builder, inputs, own[DATA]->shape);
}

static void describe_slice(const Node *node, Moves *moves) {
    StridedCopy copy;
    Error unused; /* `infer` has accepted the node */
    if (slice_copy(node, node->inputs[DATA], &copy, &unused) == STATUS_OK)
        moves_add(moves, DATA, 0, &copy);
}

#define SLICE_PORTS                                                                     \
    {"data", .types = TYPES_ALL, .group = 1},                                           \
        {"starts", NULL, TYPES_INDEX, .group = 2, .flags = PORT_HOST},                  \
        {"ends", NULL, TYPES_INDEX, .group = 2, .flags = PORT_HOST},                    \
        {"axes", "dim", TYPES_INDEX, .group = 2, .flags = PORT_HOST | PORT_OPTIONAL}, { \
        "steps", NULL, TYPES_INDEX, .group = 2, .flags = PORT_HOST | PORT_OPTIONAL      \
    }

const Op slice_op = {
    .name = "Slice",
    .summary = "Takes the elements from `starts` up to `ends` along `axes`, `steps` apart.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3, 4], [5, 6, 7, 8]], \"starts\": [1], "
               "\"ends\": [4], \"axes\": [1], \"steps\": [2]}}",
    .inputs = PORTS(SLICE_PORTS),
    .outputs = PORTS({"output", .types = TYPES_ALL, .group = 1}),
    .traits = &(const MoveTraits){describe_slice},
    .infer = infer_slice,
    .batch = batch_slice,
    .gradient = gradient_slice,
};
OP_REGISTER(slice_op);

static Status infer_unslice(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    const Attribute *whole = node_attribute(node, "shape");
    outputs[0].shape = (Shape){.rank = whole->count};
    for (int i = 0; i < whole->count; i++)
        outputs[0].shape.dims[i] = whole->integers[i];
    return STATUS_OK;
}

/* Fills the whole with the zero, and then runs Slice's copy the other way. */
static void describe_unslice(const Node *node, Moves *moves) {
    const Value *whole = node->outputs[0];
    StridedCopy fill = strided_copy_dense(whole->dtype, &SHAPE(shape_count(&whole->shape)));
    fill.source_strides[0] = 0;
    moves_add(moves, ZERO, 0, &fill);

    StridedCopy out;
    Error unused; /* Slice has accepted the ranges */
    if (slice_copy(node, whole, &out, &unused) != STATUS_OK)
        return;
    StridedCopy back = strided_copy_dense(whole->dtype, &out.shape);
    back.target_offset = out.source_offset;
    for (int axis = 0; axis < out.shape.rank; axis++)
        back.target_strides[axis] = out.source_strides[axis];
    moves_add(moves, DATA, 0, &back);
}

static void gradient_unslice(Builder *builder, const Node *node, const Backward *backward) {
    const Value *const *own = node->inputs;
    backward->input_grads[DATA] = BUILD(builder, "Slice", backward->output_grads[0], own[STARTS],
                                        own[ENDS], own[AXES], own[STEPS]);
}

const Op unslice_op = {
    .name = "Unslice",
    .summary = "Puts a slice back in its place, among zeros.",
    .flags = OP_INTERNAL,
    .inputs = PORTS(SLICE_PORTS, {"zero", .types = TYPES_ALL, .group = 1}),
    .outputs = PORTS({"output", .types = TYPES_ALL, .group = 1}),
    .attributes = ATTRIBUTES({"shape", .kind = ATTRIBUTE_INTS}),
    .traits = &(const MoveTraits){describe_unslice},
    .infer = infer_unslice,
    .batch = batch_slice,
    .gradient = gradient_unslice,
};
OP_REGISTER(unslice_op);
