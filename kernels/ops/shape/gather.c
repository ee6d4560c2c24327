/* Gather: picks entries along an axis by index. An index out of range is a Fault, and picks zeros.
 */
#include "kernels/ops/shape/gather.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/core/batching.h"
#include "kernels/ops/shape/axes.h"

/* GatherPerRequest's data and indices both lead with a request axis, which is 1 for shared data. */
static int request_axes(const Node *node) {
    return node->op == &gather_per_request_op ? 1 : 0;
}

static Status infer_gather(const Node *node, ValueType *outputs, Error *error) {
    const Shape *indices = &node->inputs[1]->shape;
    Shape shape = node->inputs[0]->shape;
    int axis = 0, leading = request_axes(node);
    TRY(shape_axis(node_int(node, "axis"), shape.rank, "attributes.axis", &axis, error));
    shape_remove(&shape, axis);
    for (int i = leading; i < indices->rank; i++) {
        if (!shape_insert(&shape, axis++, indices->dims[i]))
            return INVALID(
                error, "inputs.indices", "data %s and indices %s would give more than %d axes",
                shape_text(&node->inputs[0]->shape).text, shape_text(indices).text, SHAPE_MAX_RANK);
    }
    if (leading)
        shape.dims[0] = indices->dims[0];
    outputs[0].shape = shape;
    return STATUS_OK;
}

GatherLayout gather_layout(const Node *node) {
    const Value *data = node->inputs[0], *indices = node->inputs[1];
    int rank = data->shape.rank, leading = request_axes(node);
    int axis = axis_from_front(node_int(node, "axis"), rank);
    return (GatherLayout){
        .requests = shape_span(&indices->shape, 0, leading),
        .outer = shape_span(&data->shape, leading, axis),
        .index_count = shape_span(&indices->shape, leading, indices->shape.rank),
        .axis_size = data->shape.dims[axis],
        .run_bytes = shape_span(&data->shape, axis + 1, rank) * (int64_t)dtype_size(data->dtype),
        .shared_data = shape_span(&data->shape, 0, leading) == 1,
        .index_type = indices->dtype,
    };
}

static bool batch_gather(Builder *builder, const Node *node, const Batching *batching,
                         const Value **results) {
    const Value *data = node->inputs[0];
    if (!batching->has_axis[0]) {
        Shape shared = data->shape;
        if (!shape_insert(&shared, 0, 1))
            return false;
        data = build_reshape(builder, data, shared);
    }
    const Op *op = batching->has_axis[1] ? &gather_per_request_op : &gather_op;
    results[0] = BUILD_WITH(builder, op->name, INPUTS(data, node->inputs[1]),
                            SET_INT("axis", axis_in_batch(node_int(node, "axis"))));
    return true;
}

static void gradient_gather(Builder *builder, const Node *node, const Backward *backward) {
    const Value *data = node->inputs[0];
    GatherLayout layout = gather_layout(node);
    int64_t inner = layout.run_bytes / (int64_t)dtype_size(data->dtype);
    const Value *updates = build_reshape(builder, backward->output_grads[0],
                                         SHAPE(1, layout.outer, layout.index_count, inner));
    const Value *indices = build_reshape(builder, node->inputs[1], SHAPE(1, layout.index_count));
    const Value *sums = BUILD_WITH(builder, "ScatterAdd", INPUTS(updates, indices),
                                   SET_INT("size", layout.axis_size));
    backward->input_grads[0] = build_reshape(builder, sums, data->shape);
}

Status gather_explain_index(int64_t size, int64_t index, Error *error) {
    if (size == 0)
        return INVALID(error, "inputs.indices",
                       "index %" PRId64 " is out of range: the axis of data is empty, so indices "
                       "must be empty too",
                       index);
    return INVALID(error, "inputs.indices",
                   "index %" PRId64 " is out of range: the axis of data has size %" PRId64
                   ", so an index must be from %" PRId64 " to %" PRId64,
                   index, size, -size, size - 1);
}

static Status explain_index(const Node *node, int64_t index, Error *error) {
    return gather_explain_index(gather_layout(node).axis_size, index, error);
}

static const Port gather_inputs[] = {
    {"data", .types = TYPES_ALL, .group = 1},
    {"indices", .types = TYPES_INDEX},
    {0},
};
static const Port gather_outputs[] = {{"output", .types = TYPES_ALL, .group = 1}, {0}};
static const AttributeSpec gather_attributes[] = {{"axis", "dim", ATTRIBUTE_INT}, {0}};

const Op gather_op = {
    .name = "Gather",
    .summary = "Picks entries along an axis by index, as an embedding picks rows.",
    .example = "{\"inputs\": {\"data\": [[1, 2], [3, 4], [5, 6]], \"indices\": [2, 0]}}",
    .inputs = gather_inputs,
    .outputs = gather_outputs,
    .attributes = gather_attributes,
    .infer = infer_gather,
    .batch = batch_gather,
    .gradient = gradient_gather,
    .explain_fault = explain_index,
};
OP_REGISTER(gather_op);

const Op gather_per_request_op = {
    .name = "GatherPerRequest",
    .summary = "Gather for a batch in which each request has its own indices.",
    .flags = OP_INTERNAL,
    .inputs = gather_inputs,
    .outputs = gather_outputs,
    .attributes = gather_attributes,
    .infer = infer_gather,
    .explain_fault = explain_index,
};
OP_REGISTER(gather_per_request_op);

static Status launch_gather(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    GatherLayout layout = gather_layout(kernel->node);
    const char *data = launch->inputs[0];
    char *output = launch->outputs[0];
    int64_t size = layout.axis_size;

    for (int64_t block = 0; block < layout.requests * layout.outer; block++) {
        int64_t first_index = block / layout.outer * layout.index_count;
        int64_t first_run = (layout.shared_data ? block % layout.outer : block) * size;
        for (int64_t i = 0; i < layout.index_count; i++, output += layout.run_bytes) {
            int64_t index =
                dtype_load_integer(layout.index_type, launch->inputs[1], first_index + i);
            if (index < -size || index >= size) {
                launch_raise_fault(launch, index);
                memset(output, 0, (size_t)layout.run_bytes);
                continue;
            }
            int64_t run = first_run + (index < 0 ? index + size : index);
            memcpy(output, data + run * layout.run_bytes, (size_t)layout.run_bytes);
        }
    }
    return STATUS_OK;
}

GATHER_REGISTER(DEVICE_CPU, launch_gather);
