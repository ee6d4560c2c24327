/* ScatterAdd: sums updates into zeros by index. An index out of range is a Fault, and adds nothing.
 */
#include "kernels/ops/shape/scatter.h"

#include <string.h>

#include "kernels/core/batching.h"
#include "kernels/ops/shape/gather.h"

enum { UPDATES, INDICES };
enum { REQUESTS, OUTER, AXIS, INNER }; /* the axes of the updates and of the output */

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Shape *updates = &node->inputs[UPDATES]->shape;
    Shape indices = SHAPE(updates->dims[REQUESTS], updates->dims[AXIS]);
    if (updates->rank != 4 || !shape_equal(&indices, &node->inputs[INDICES]->shape))
        return FAIL(error, STATUS_INTERNAL, "ScatterAdd takes [R, O, N, C] and [R, N]");
    outputs[0].shape = *updates;
    outputs[0].shape.dims[AXIS] = node_int(node, "size");
    return STATUS_OK;
}

static bool batch(Builder *builder, const Node *node, const Batching *batching,
                  const Value **results) {
    int64_t rows = node->outputs[0]->shape.dims[REQUESTS];
    const Value *updates = batch_merge(builder, node, batching, UPDATES, rows);
    const Value *indices = batch_merge(builder, node, batching, INDICES, rows);
    build_like(builder, node, INPUTS(updates, indices), NULL, results);
    results[0] =
        build_reshape(builder, results[0], batch_shape(builder, batching, node->outputs[0]->shape));
    return true;
}

/* Gradients are built before batching, so there is one request. */
static void gradient(Builder *builder, const Node *node, const Backward *backward) {
    const Value *indices = node->inputs[INDICES];
    indices = build_reshape(builder, indices, SHAPE(indices->shape.dims[1]));
    backward->input_grads[UPDATES] = BUILD_WITH(
        builder, "Gather", INPUTS(backward->output_grads[0], indices), SET_INT("axis", AXIS));
}

static Status explain_fault(const Node *node, int64_t index, Error *error) {
    return gather_explain_index(node_int(node, "size"), index, error);
}

const Op scatter_add_op = {
    .name = "ScatterAdd",
    .summary = "Sums updates into zeros by index.",
    .flags = OP_INTERNAL,
    .inputs =
        PORTS({"updates", .types = TYPES_FLOAT, .group = 1}, {"indices", .types = TYPES_INDEX}),
    .outputs = PORTS({"output", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES({"size", .kind = ATTRIBUTE_INT, .required = true}),
    .infer = infer,
    .batch = batch,
    .gradient = gradient,
    .explain_fault = explain_fault,
};
OP_REGISTER(scatter_add_op);

ScatterLayout scatter_layout(const Node *node) {
    const int64_t *sizes = node->inputs[UPDATES]->shape.dims;
    return (ScatterLayout){
        .requests = sizes[REQUESTS],
        .outer = sizes[OUTER],
        .index_count = sizes[AXIS],
        .inner = sizes[INNER],
        .axis_size = node_int(node, "size"),
        .dtype = node->inputs[UPDATES]->dtype,
        .index_type = node->inputs[INDICES]->dtype,
    };
}

void scatter_describe(Kernel *kernel) {
    bool wide = kernel->node->inputs[UPDATES]->dtype == DTYPE_FP64;
    kernel->compute = kernel->accumulate = wide ? PRECISION_FP64 : PRECISION_FP32;
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    ScatterLayout layout = scatter_layout(problem->node);
    kernel->workspace_bytes = (size_t)(layout.axis_size * layout.inner) * sizeof(double);
    scatter_describe(kernel);
    return STATUS_OK;
}

/* Adds up block (r, o) in `sums`. */
static void sum_block(const ScatterLayout *layout, const Launch *launch, int64_t block,
                      double *sums) {
    int64_t size = layout->axis_size, count = layout->index_count;
    DType wide = dtype_widened(layout->dtype);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = dtype_load_integer(layout->index_type, launch->inputs[INDICES],
                                           block / layout->outer * count + i);
        if (index < -size || index >= size) {
            launch_raise_fault(launch, index);
            continue;
        }
        double *row = sums + (index < 0 ? index + size : index) * layout->inner;
        int64_t first = (block * count + i) * layout->inner;
        for (int64_t c = 0; c < layout->inner; c++) {
            double update = dtype_load(layout->dtype, launch->inputs[UPDATES], first + c);
            row[c] = dtype_round(wide, row[c] + update);
        }
    }
}

static Status launch_scatter(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    ScatterLayout layout = scatter_layout(kernel->node);
    int64_t length = layout.axis_size * layout.inner;
    char *output = launch->outputs[0];
    for (int64_t block = 0; block < layout.requests * layout.outer; block++) {
        memset(launch->workspace, 0, kernel->workspace_bytes);
        sum_block(&layout, launch, block, launch->workspace);
        dtype_convert(layout.dtype, output, DTYPE_FP64, launch->workspace, length);
        output += (size_t)length * dtype_size(layout.dtype);
    }
    return STATUS_OK;
}

static const Candidate scatter_candidate = {
    .op = &scatter_add_op,
    .device = DEVICE_CPU,
    .algorithm = "scatter_add",
    .provider = "tensorpost",
    .prepare = prepare,
    .launch = launch_scatter,
};
CANDIDATE_REGISTER(scatter_candidate);
