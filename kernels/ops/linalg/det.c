/* Det, a host op: Gaussian elimination with partial pivoting, in FP64. */
#include <math.h>
#include <stdlib.h>

#include "kernels/core/graph.h"

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Shape *x = &node->inputs[0]->shape;
    if (x->rank < 2 || x->dims[x->rank - 1] != x->dims[x->rank - 2])
        return INVALID(error, "inputs.X", "X has shape %s, but its last two axes must be square",
                       shape_text(x).text);
    outputs[0].shape = *x;
    outputs[0].shape.rank -= 2;
    return STATUS_OK;
}

/* Brings the row with the largest entry in that column up to the diagonal. True if it moved. */
static bool raise_pivot(double *matrix, int64_t size, int64_t column) {
    double *top = &matrix[column * size], *best = top;
    for (double *row = top + size; row < matrix + size * size; row += size)
        if (fabs(row[column]) > fabs(best[column]) || isnan(row[column]))
            best = row;
    for (int64_t i = column; i < size; i++) {
        double held = top[i];
        top[i] = best[i];
        best[i] = held;
    }
    return best != top;
}

/* Overwrites the matrix. */
static double determinant(double *matrix, int64_t size) {
    double product = 1;
    for (int64_t column = 0; column < size; column++) {
        const double *top = &matrix[column * size];
        product *= raise_pivot(matrix, size, column) ? -1 : 1;
        if (top[column] == 0)
            return 0;
        product *= top[column];
        for (int64_t row = column + 1; row < size; row++) {
            double factor = matrix[row * size + column] / top[column];
            for (int64_t i = column + 1; i < size; i++)
                matrix[row * size + i] -= factor * top[i];
        }
    }
    return product;
}

static Status evaluate(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    ValueType type;
    TRY(infer(node, &type, error));
    TRY(tensor_create(inputs->dtype, &type.shape, outputs, error));
    if (outputs->bytes == 0)
        return STATUS_OK; /* an empty stack may declare matrices of any size */
    int64_t size = inputs->shape.dims[inputs->shape.rank - 1];
    double *matrix = calloc((size_t)(size * size) + 1, sizeof *matrix);
    if (!matrix)
        return FAIL_NO_MEMORY(error);
    for (int64_t i = 0; i < shape_count(&type.shape); i++) {
        for (int64_t k = 0; k < size * size; k++)
            matrix[k] = dtype_load(inputs->dtype, inputs->data, i * size * size + k);
        dtype_store(outputs->dtype, outputs->data, i, determinant(matrix, size));
    }
    free(matrix);
    return STATUS_OK;
}

static const Op det_op = {
    .name = "Det",
    .summary = "The determinant of each square matrix.",
    .example = "{\"inputs\": {\"X\": [[1, 2], [3, 4]]}}",
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .infer = infer,
    .evaluate = evaluate,
};
OP_REGISTER(det_op);
