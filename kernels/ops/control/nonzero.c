/* NonZero, a host op: how many elements it finds decides its shape. */
#include "kernels/core/graph.h"

static Status evaluate_nonzero(const Node *node, const Tensor *inputs, Tensor *outputs,
                               Error *error) {
    (void)node;
    const Tensor *x = &inputs[0];
    int64_t total = shape_count(&x->shape);
    int64_t found = 0;
    for (int64_t i = 0; i < total; i++)
        found += dtype_load(x->dtype, x->data, i) != 0;
    TRY(tensor_create(DTYPE_INT64, &SHAPE(x->shape.rank, found), &outputs[0], error));

    int64_t *indices = outputs[0].data;
    for (int64_t i = 0, column = 0; i < total; i++) {
        if (dtype_load(x->dtype, x->data, i) == 0)
            continue;
        int64_t rest = i;
        for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
            indices[axis * found + column] = rest % x->shape.dims[axis];
            rest /= x->shape.dims[axis];
        }
        column++;
    }
    return STATUS_OK;
}

static const Op op_nonzero = {
    .name = "NonZero",
    .summary = "Lists the indices of the elements that are not zero, with a row for each axis.",
    .example = "{\"inputs\": {\"X\": [[1, 0], [1, 1]]}}",
    .inputs = PORTS({"X", .types = TYPES_REAL}),
    .outputs = PORTS({"Y", .types = TYPE(INT64)}),
    .evaluate = evaluate_nonzero,
};
OP_REGISTER(op_nonzero);
