/* TopK, and Order, the stable sort behind it. Of equal elements, the earlier comes first. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/core/batching.h"
#include "kernels/ops/index/candidates.h"
#include "kernels/ops/index/positions.h"
#include "kernels/ops/select/select.h"
#include "kernels/ops/shape/axes.h"

OrderLayout order_of_type(DType dtype) {
    OrderLayout layout = {.bits = 8 * (int)dtype_size(dtype),
                          .is_signed = dtype_in(dtype, TYPES_SIGNED)};
    if (dtype_in(dtype, TYPES_FLOAT))
        dtype_store(dtype, &layout.infinity, 0, INFINITY); /* the low bytes */
    return layout;
}

OrderLayout order_layout(const Node *node) {
    const Shape *shape = &node->inputs[0]->shape;
    OrderLayout layout = order_of_type(node->inputs[0]->dtype);
    layout.rows = shape_span(shape, 0, shape->rank - 1);
    layout.length = shape->dims[shape->rank - 1];
    layout.k = node_int(node, "k");
    layout.descending = node_int(node, "descending");
    return layout;
}

static Status infer_order(const Node *node, ValueType *outputs, Error *error) {
    TRY(op_infer_same(node, outputs, error));
    outputs[0].shape.dims[outputs[0].shape.rank - 1] = node_int(node, "k");
    return STATUS_OK;
}

const Op order_op = {
    .name = "Order",
    .summary = "The positions of the first k elements of each row, once sorted.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"X", NULL, TYPES_NUMBER}),
    .outputs = PORTS({"positions", NULL, TYPE(INT64)}),
    .attributes = ATTRIBUTES({"k", NULL, ATTRIBUTE_INT}, {"descending", NULL, ATTRIBUTE_FLAG}),
    .infer = infer_order,
    .batch = batch_elementwise,
};
OP_REGISTER(order_op);

typedef struct Entry {
    uint64_t key;
    int64_t position;
} Entry;

static int compare_entries(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static Status prepare_order(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    kernel->workspace_bytes = (size_t)order_layout(problem->node).length * sizeof(Entry);
    return STATUS_OK;
}

static Status launch_order(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    OrderLayout layout = order_layout(kernel->node);
    Entry *entries = launch->workspace;
    int64_t *positions = launch->outputs[0];
    for (int64_t row = 0; row < layout.rows; row++) {
        for (int64_t i = 0; i < layout.length; i++)
            entries[i] = (Entry){order_key(&layout, launch->inputs[0], row * layout.length + i), i};
        qsort(entries, (size_t)layout.length, sizeof *entries, compare_entries);
        for (int64_t i = 0; i < layout.k; i++)
            *positions++ = entries[i].position;
    }
    return STATUS_OK;
}

OWN_CANDIDATE(order_op, DEVICE_CPU, "sort", prepare_order, launch_order);

static Status infer_top_k(const Node *node, ValueType *outputs, Error *error) {
    Shape shape = node->inputs[0]->shape;
    double k = 0;
    int axis = 0;
    TRY(shape_axis(node_int(node, "axis"), shape.rank, "attributes.axis", &axis, error));
    TRY(node_host_number(node, 1, &k, error));
    if (k < 0 || k > (double)shape.dims[axis])
        return INVALID(error, "inputs.K",
                       "K is %.0f; it must be from 0 to %" PRId64 ", the size of axis %d", k,
                       shape.dims[axis], axis);
    shape.dims[axis] = (int64_t)k;
    outputs[0].shape = outputs[1].shape = shape;
    return STATUS_OK;
}

static bool expand_top_k(Builder *builder, const Node *node, const Value **results) {
    static const int64_t swap[] = {0, 2, 1};
    const Value *x = node->inputs[0];
    Shape shape = node->outputs[node->outputs[0] ? 0 : 1]->shape;
    int axis = axis_from_front(node_int(node, "axis"), shape.rank);
    bool is_last = axis == shape.rank - 1;
    const Value *rows =
        is_last ? x : build_transpose(builder, build_around_axis(builder, x, axis), swap);
    const Value *order = BUILD_WITH(builder, "Order", INPUTS(rows), SET_INT("k", shape.dims[axis]),
                                    SET_INT("descending", node_int(node, "largest")));
    results[1] =
        is_last ? order : build_reshape(builder, build_transpose(builder, order, swap), shape);
    results[0] =
        BUILD_WITH(builder, "GatherElements", INPUTS(x, results[1]), SET_INT("axis", axis));
    return true;
}

static const Op top_k_op = {
    .name = "TopK",
    .summary = "The K largest or smallest elements along an axis, in order, and their indices.",
    .example = "{\"inputs\": {\"X\": [[1, 5, 3, 7], [6, 2, 4, 0], [8, 9, 8, 1]], \"K\": [2]}}",
    .inputs = PORTS({"X", NULL, TYPES_NUMBER, 1}, {"K", NULL, TYPE(INT64), .flags = PORT_HOST}),
    .outputs = PORTS({"Values", NULL, TYPES_NUMBER, 1}, {"Indices", NULL, TYPE(INT64)}),
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT, .integer = -1},
                             {"largest", NULL, ATTRIBUTE_FLAG, .integer = 1},
                             {"sorted", NULL, ATTRIBUTE_FLAG, .integer = 1}),
    .infer = infer_top_k,
    .expand = expand_top_k,
};
OP_REGISTER(top_k_op);
