/* MatMul, Gemm and Linear: their shape rules, how each becomes a Product, and their gradients. */
#include "kernels/ops/matmul/matmul.h"

#include <inttypes.h>

#define OPERAND(name, words, more) \
    { name, words, TYPES_PRODUCT | TYPES_FP8 | (more), .group = 1 }
#define BIAS(name) \
    { name, "bias", TYPES_PRODUCT, .group = 1, .flags = PORT_OPTIONAL | PORT_SUMS }
#define RESULT \
    { "Y", .types = TYPES_PRODUCT, .group = 1, .flags = PORT_SUMS }

Shape matmul_as_matrix(Shape shape, int axis) {
    if (shape.rank == 1)
        shape_insert(&shape, axis, 1);
    return shape;
}

static Status check_inner_sizes(const Node *node, int64_t columns, int64_t rows, Error *error) {
    if (columns == rows)
        return STATUS_OK;
    return INVALID(error, "inputs.B",
                   "A %s and B %s cannot be multiplied: A brings %" PRId64 " columns and B %" PRId64
                   " rows, which must be as many",
                   shape_text(&node->inputs[0]->shape).text,
                   shape_text(&node->inputs[1]->shape).text, columns, rows);
}

Status matmul_infer(const Node *node, ValueType *outputs, Error *error) {
    const Shape *given_a = &node->inputs[0]->shape, *given_b = &node->inputs[1]->shape;
    if (given_a->rank == 0 || given_b->rank == 0)
        return INVALID(error, given_a->rank == 0 ? "inputs.A" : "inputs.B",
                       "A is %s and B is %s, but each needs an axis; to scale by a number, use Mul",
                       shape_text(given_a).text, shape_text(given_b).text);
    Shape a = matmul_as_matrix(*given_a, 0), b = matmul_as_matrix(*given_b, 1);
    int64_t rows = a.dims[a.rank - 2], columns = b.dims[b.rank - 1];
    TRY(check_inner_sizes(node, a.dims[a.rank - 1], b.dims[b.rank - 2], error));

    Shape *y = &outputs[0].shape;
    a.rank -= 2;
    b.rank -= 2;
    if (!shape_broadcast(&a, &b, y))
        return INVALID(error, "inputs.B",
                       "A %s and B %s cannot be multiplied: their leading axes, %s and %s, do not "
                       "broadcast; counted from the last, sizes must be equal or 1",
                       shape_text(given_a).text, shape_text(given_b).text, shape_text(&a).text,
                       shape_text(&b).text);
    if (given_a->rank > 1)
        shape_insert(y, y->rank, rows);
    if (given_b->rank > 1)
        shape_insert(y, y->rank, columns);
    return STATUS_OK;
}

ProductSpec matmul_spec(Builder *builder, const Node *node) {
    const Value *a = node->inputs[0], *b = node->inputs[1];
    ProductSpec spec = {.alpha = 1, .output = node->outputs[0]->dtype};
    spec.a = build_reshape(builder, a, matmul_as_matrix(a->shape, 0));
    spec.b = build_reshape(builder, b, matmul_as_matrix(b->shape, 1));
    return spec;
}

static bool expand_matmul(Builder *builder, const Node *node, const Value **results) {
    const Value *y = product_multiply(builder, matmul_spec(builder, node));
    results[0] = build_reshape(builder, y, node->outputs[0]->shape);
    return true;
}

static void differentiate_matmul(Builder *builder, const Node *node, const Backward *backward) {
    product_differentiate(builder, node, matmul_spec(builder, node), backward);
}

static const Op matmul_op = {
    .name = "MatMul",
    .aliases = "mm bmm",
    .summary = "Multiplies matrices as NumPy's matmul does, broadcasting the axes before them.",
    .example = "{\"inputs\": {\"A\": [[1, 2], [3, 4]], \"B\": [[5, 6], [7, 8]]}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS(OPERAND("A", NULL, 0), OPERAND("B", "other", 0)),
    .outputs = PORTS(RESULT),
    .infer = matmul_infer,
    .expand = expand_matmul,
    .gradient = differentiate_matmul,
};
OP_REGISTER(matmul_op);

static Status infer_gemm(const Node *node, ValueType *outputs, Error *error) {
    const Shape *a = &node->inputs[0]->shape, *b = &node->inputs[1]->shape;
    if (a->rank != 2 || b->rank != 2)
        return INVALID(error, a->rank != 2 ? "inputs.A" : "inputs.B",
                       "A is %s and B is %s, but Gemm takes two matrices; MatMul takes other ranks",
                       shape_text(a).text, shape_text(b).text);
    int a_rows = node_int(node, "transA") ? 1 : 0, b_rows = node_int(node, "transB") ? 1 : 0;
    TRY(check_inner_sizes(node, a->dims[1 - a_rows], b->dims[b_rows], error));

    outputs[0].shape = SHAPE(a->dims[a_rows], b->dims[1 - b_rows]);
    const Value *c = node->inputs[2];
    if (c && !shape_broadcasts_to(&c->shape, &outputs[0].shape))
        return INVALID(error, "inputs.C", "C is %s, which does not broadcast to the product's %s",
                       shape_text(&c->shape).text, shape_text(&outputs[0].shape).text);
    return STATUS_OK;
}

static const Value *scale(Builder *builder, const Value *value, double factor) {
    if (factor == 1)
        return value;
    return BUILD(builder, "Mul", value, build_scalar(builder, value->dtype, factor));
}

static bool is_one_row(const Shape *shape, int64_t columns) {
    return shape->rank > 0 && shape->dims[shape->rank - 1] == columns &&
           shape_count(shape) == columns;
}

/* Without C. */
static ProductSpec gemm_spec(const Node *node) {
    DType output = node->outputs[0]->dtype;
    return (ProductSpec){
        .a = node->inputs[0],
        .b = node->inputs[1],
        .transpose_a = node_int(node, "transA"),
        .transpose_b = node_int(node, "transB"),
        .alpha = dtype_in(output, TYPES_FLOAT) ? node_real(node, "alpha") : 1,
        .output = output,
    };
}

static bool expand_gemm(Builder *builder, const Node *node, const Value **results) {
    const Value *y = node->outputs[0];
    double alpha = node_real(node, "alpha"), beta = node_real(node, "beta");
    const Value *c = beta == 0 ? NULL : node->inputs[2]; /* as in BLAS, even its NaNs are ignored */
    bool floating = dtype_in(y->dtype, TYPES_FLOAT);
    ProductSpec spec = gemm_spec(node);
    if (floating && c && beta == 1 && is_one_row(&c->shape, y->shape.dims[1])) {
        spec.bias = build_reshape(builder, c, SHAPE(y->shape.dims[1]));
        c = NULL;
    }

    /* What is left is summed in a wide type and rounded once. Integers are scaled in FP64. */
    if (c)
        spec.output = dtype_widened(y->dtype);
    if (!floating && (alpha != 1 || (c && beta != 1)))
        spec.output = DTYPE_FP64;
    const Value *sum = scale(builder, product_multiply(builder, spec), floating ? 1 : alpha);
    if (c)
        sum = BUILD(builder, "Add", sum, scale(builder, build_cast(builder, c, spec.output), beta));
    results[0] = build_cast(builder, sum, y->dtype);
    return true;
}

static void differentiate_gemm(Builder *builder, const Node *node, const Backward *backward) {
    product_differentiate(builder, node, gemm_spec(node), backward);
    const Value *c = node->inputs[2];
    double beta = node_real(node, "beta");
    if (!backward->wanted[2] || beta == 0)
        return;
    const Value *wide = build_cast(builder, backward->output_grads[0], dtype_widened(c->dtype));
    const Value *sum = scale(builder, build_sum_to(builder, wide, c->shape), beta);
    backward->input_grads[2] = build_cast(builder, sum, c->dtype);
}

static const Op gemm_op = {
    .name = "Gemm",
    .summary = "Computes alpha A B + beta C, where A and B are matrices that may be transposed.",
    .example = "{\"inputs\": {\"A\": [[1, 2], [3, 4]], \"B\": [[5, 6], [7, 8]], \"C\": [1, -1]}, "
               "\"attributes\": {\"alpha\": 0.5, \"transB\": true}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS(OPERAND("A", NULL, 0), OPERAND("B", NULL, 0), BIAS("C")),
    .outputs = PORTS(RESULT),
    .attributes = ATTRIBUTES(
        {"alpha", .kind = ATTRIBUTE_REAL, .real = 1}, {"beta", .kind = ATTRIBUTE_REAL, .real = 1},
        {"transA", .kind = ATTRIBUTE_FLAG}, {"transB", .kind = ATTRIBUTE_FLAG}),
    .infer = infer_gemm,
    .expand = expand_gemm,
    .gradient = differentiate_gemm,
};
OP_REGISTER(gemm_op);

static Status infer_linear(const Node *node, ValueType *outputs, Error *error) {
    const Shape *x = &node->inputs[0]->shape, *w = &node->inputs[1]->shape;
    if (x->rank == 0)
        return INVALID(error, "inputs.X", "X is a single number; its last axis must hold features");
    if (w->rank != 2)
        return INVALID(error, "inputs.W", "W is %s; it must be a matrix, [out, in]",
                       shape_text(w).text);
    if (x->dims[x->rank - 1] != w->dims[1])
        return INVALID(error, "inputs.W",
                       "X %s has %" PRId64
                       " features, but W %s, which is [out, in], takes %" PRId64,
                       shape_text(x).text, x->dims[x->rank - 1], shape_text(w).text, w->dims[1]);
    const Value *bias = node->inputs[2];
    if (bias && !shape_equal(&bias->shape, &SHAPE(w->dims[0])))
        return INVALID(error, "inputs.B", "B is %s, but for W %s it must be [%" PRId64 "]",
                       shape_text(&bias->shape).text, shape_text(w).text, w->dims[0]);
    outputs[0].shape = *x;
    outputs[0].shape.dims[x->rank - 1] = w->dims[0];
    return STATUS_OK;
}

static ProductSpec linear_spec(Builder *builder, const Node *node) {
    const Value *x = node->inputs[0];
    return (ProductSpec){
        .a = build_reshape(builder, x, matmul_as_matrix(x->shape, 0)),
        .b = node->inputs[1],
        .bias = node->inputs[2],
        .transpose_b = true,
        .alpha = 1,
        .output = node->outputs[0]->dtype,
    };
}

static bool expand_linear(Builder *builder, const Node *node, const Value **results) {
    const Value *y = product_multiply(builder, linear_spec(builder, node));
    results[0] = build_reshape(builder, y, node->outputs[0]->shape);
    return true;
}

static void differentiate_linear(Builder *builder, const Node *node, const Backward *backward) {
    product_differentiate(builder, node, linear_spec(builder, node), backward);
}

static const Op linear_op = {
    .name = "Linear",
    .summary = "A fully connected layer over the last axis: X times the transpose of W, plus B.",
    .example = "{\"inputs\": {\"X\": [[1, 2]], \"W\": [[1, 0], [0, 1], [1, 1]], "
               "\"B\": [0.5, 0.5, 0.5]}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS(OPERAND("X", NULL, TYPE(INT8)), OPERAND("W", "weight", TYPE(INT8)), BIAS("B")),
    .outputs = PORTS(RESULT),
    .infer = infer_linear,
    .expand = expand_linear,
    .gradient = differentiate_linear,
};
OP_REGISTER(linear_op);
