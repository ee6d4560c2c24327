/* CheckIndex, which faults on an index out of range, and LastWriter, which turns a scatter into a
 * gather: it gives for each row its own number, or `size` + n where write n is the last to it. */
#include "kernels/ops/index/rows.h"

#include <inttypes.h>

#include "kernels/core/batching.h"
#include "kernels/ops/index/candidates.h"

IndexCheck index_check(const Node *node) {
    const Value *indices = node->inputs[0];
    return (IndexCheck){shape_count(&indices->shape), node_int(node, "lowest"),
                        node_int(node, "size"), indices->dtype};
}

static Status explain_index(const Node *node, int64_t index, Error *error) {
    IndexCheck check = index_check(node);
    const char *port = node_attribute(node, "port")->choice;
    if (check.size == 0)
        error_format(error, STATUS_INVALID_ARGUMENT,
                     "%s holds %" PRId64 ", but its axis is empty, so no index is in range", port,
                     index);
    else
        error_format(error, STATUS_INVALID_ARGUMENT,
                     "%s holds %" PRId64 ", which is out of range: it must be from %" PRId64
                     " to %" PRId64,
                     port, index, check.lowest, check.size - 1);
    error_locate(error, "inputs.%s", port);
    return STATUS_INVALID_ARGUMENT;
}

const Op check_index_op = {
    .name = "CheckIndex",
    .summary = "Checks indices, and counts negative ones from the end.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"indices", .types = TYPES_INDEX}),
    .outputs = PORTS({"positions", .types = TYPE(INT64)}),
    .attributes =
        ATTRIBUTES({"lowest", .kind = ATTRIBUTE_INT}, {"size", .kind = ATTRIBUTE_INT},
                   {"port", .kind = ATTRIBUTE_CHOICE,
                    .choices = CHOICES("indices", "write_indices", "sequence_lens", "I")}),
    .infer = op_infer_same,
    .batch = batch_elementwise,
    .explain_fault = explain_index,
};
OP_REGISTER(check_index_op);

static Status launch_check(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    IndexCheck check = index_check(kernel->node);
    int64_t *positions = launch->outputs[0], index;
    for (int64_t at = 0; at < check.count; at++)
        if (!index_check_one(&check, launch->inputs[0], at, &index, &positions[at]))
            launch_raise_fault(launch, index);
    return STATUS_OK;
}

OWN_CANDIDATE(check_index_op, DEVICE_CPU, "check_index", NULL, launch_check);

const Value *build_checked(Builder *builder, const Value *indices, int64_t lowest, int64_t size,
                           const char *port) {
    return BUILD_WITH(builder, "CheckIndex", INPUTS(indices), SET_INT("lowest", lowest),
                      SET_INT("size", size), SET_CHOICE("port", port));
}

WriterLayout writer_layout(const Node *node) {
    const Shape *shape = &node->inputs[0]->shape;
    int last = shape->rank - 1;
    return (WriterLayout){shape_span(shape, 0, last), shape->dims[last], node_int(node, "size")};
}

static Status infer_writers(const Node *node, ValueType *outputs, Error *error) {
    TRY(op_infer_same(node, outputs, error));
    outputs[0].shape.dims[outputs[0].shape.rank - 1] = node_int(node, "size");
    return STATUS_OK;
}

const Op last_writer_op = {
    .name = "LastWriter",
    .summary = "Finds the last write to each row.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"rows", .types = TYPE(INT64)}),
    .outputs = PORTS({"sources", .types = TYPE(INT64)}),
    .attributes = ATTRIBUTES({"size", .kind = ATTRIBUTE_INT}),
    .infer = infer_writers,
    .batch = batch_elementwise,
};
OP_REGISTER(last_writer_op);

static Status launch_writers(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    WriterLayout layout = writer_layout(kernel->node);
    const int64_t *rows = launch->inputs[0];
    int64_t *sources = launch->outputs[0];
    for (int64_t at = 0; at < layout.lists * layout.size; at++)
        sources[at] = at % layout.size;
    for (int64_t at = 0; at < layout.lists * layout.writes; at++)
        sources[at / layout.writes * layout.size + rows[at]] = layout.size + at % layout.writes;
    return STATUS_OK;
}

OWN_CANDIDATE(last_writer_op, DEVICE_CPU, "last_writer", NULL, launch_writers);

const Value *build_overwrite(Builder *builder, const Value *data, const Value *rows,
                             const Value *updates) {
    const Value *sources =
        BUILD_WITH(builder, "LastWriter", INPUTS(rows), SET_INT("size", data->shape.dims[0]));
    const Value *both = BUILD_WITH(builder, "Concat", INPUTS(data, updates), SET_INT("axis", 0));
    return BUILD(builder, "Gather", both, sources);
}
