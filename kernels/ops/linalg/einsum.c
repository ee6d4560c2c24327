/* Einsum, as diagonals, sums and matrix products, from left to right. Axes of size 1 are dropped at
 * the start and restored at the end, which is all that broadcasting takes. */
#include "kernels/ops/linalg/equation.h"
#include "kernels/ops/matmul/product.h"

/* A value, and the index of each of its axes. The value itself may have any shape that holds its
 * elements in that order. */
typedef struct Factor {
    const Value *value;
    Indices indices;
} Factor;

typedef struct Einsum {
    Builder *builder;
    Equation equation;
    int input; /* the one being multiplied in */
} Einsum;

static Shape shape_of(const Einsum *einsum, const Indices *indices) {
    Shape shape = {.rank = indices->count};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = einsum->equation.sizes[indices->list[axis]];
    return shape;
}

static int64_t count_of(const Einsum *einsum, const Indices *indices) {
    Shape shape = shape_of(einsum, indices);
    return shape_count(&shape);
}

static void append(const Einsum *einsum, Indices *indices, int index) {
    if (indices->count < SHAPE_MAX_RANK)
        indices->list[indices->count++] = index;
    else
        builder_fail(einsum->builder, STATUS_UNSUPPORTED, "attributes.equation",
                     "a partial product would have more than %d axes; reorder the inputs",
                     SHAPE_MAX_RANK);
}

static Indices join(const Einsum *einsum, Indices first, const Indices *second) {
    for (int i = 0; i < second->count; i++)
        append(einsum, &first, second->list[i]);
    return first;
}

/* The factor's value, with its axes in that order. */
static const Value *arrange(const Einsum *einsum, const Factor *factor, const Indices *order) {
    if (einsum->builder->status != STATUS_OK)
        return factor->value;
    int64_t permutation[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < order->count; axis++)
        permutation[axis] = indices_find(&factor->indices, order->list[axis]);
    Shape shape = shape_of(einsum, &factor->indices);
    return build_transpose(einsum->builder, build_reshape(einsum->builder, factor->value, shape),
                           permutation);
}

/* Replaces two axes of one index by their diagonal, which comes last. */
static Factor take_diagonal(const Einsum *einsum, const Factor *factor, int first, int second) {
    Builder *builder = einsum->builder;
    Shape shape = shape_of(einsum, &factor->indices);
    Factor result = {0};
    int64_t permutation[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axis == first || axis == second)
            continue;
        permutation[result.indices.count] = axis;
        append(einsum, &result.indices, factor->indices.list[axis]);
    }
    permutation[shape.rank - 2] = first;
    permutation[shape.rank - 1] = second;
    int64_t size = shape.dims[first];
    const Value *moved =
        build_transpose(builder, build_reshape(builder, factor->value, shape), permutation);
    moved = build_reshape(builder, moved, SHAPE(count_of(einsum, &result.indices), size * size));
    result.value = build_slice(builder, moved, 1, 0, size * size, size + 1);
    append(einsum, &result.indices, factor->indices.list[first]);
    return result;
}

/* The input with each index once, and without its axes of size 1. */
static Factor simplify(const Einsum *einsum, const Value *value, const Indices *term) {
    Factor factor = {value};
    for (int axis = 0; axis < term->count; axis++)
        if (value->shape.dims[axis] != 1)
            append(einsum, &factor.indices, term->list[axis]);
    for (int axis = 0; axis < factor.indices.count; axis++) {
        int first = indices_find(&factor.indices, factor.indices.list[axis]);
        if (first != axis) {
            factor = take_diagonal(einsum, &factor, first, axis);
            axis = 0;
        }
    }
    return factor;
}

static bool needed_later(const Einsum *einsum, int index) {
    return einsum->equation.last_input[index] > einsum->input ||
           indices_find(&einsum->equation.output, index) >= 0;
}

/* Sums over the indices that neither `other` nor anything later has. */
static Factor sum_own(const Einsum *einsum, const Factor *factor, const Indices *other) {
    Builder *builder = einsum->builder;
    Shape shape = shape_of(einsum, &factor->indices), kept = shape;
    Factor result = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        int index = factor->indices.list[axis];
        if (needed_later(einsum, index) || indices_find(other, index) >= 0)
            append(einsum, &result.indices, index);
        else
            kept.dims[axis] = 1;
    }
    if (result.indices.count == shape.rank)
        return *factor;
    DType dtype = factor->value->dtype;
    const Value *wide =
        build_cast(builder, build_reshape(builder, factor->value, shape), dtype_widened(dtype));
    result.value = build_cast(builder, build_sum_to(builder, wide, kept), dtype);
    return result;
}

/* A stack of matrices. A product reads transposed ones for free, so the last axis stays last. */
static const Value *as_matrices(const Einsum *einsum, const Factor *factor, const Indices *stack,
                                const Indices *rows, const Indices *columns) {
    const Indices *own = &factor->indices;
    bool transposed = own->count > 0 && indices_find(rows, own->list[own->count - 1]) >= 0;
    const Indices *outer = transposed ? columns : rows, *inner = transposed ? rows : columns;
    Indices order = join(einsum, join(einsum, *stack, outer), inner);
    Shape shape = SHAPE(count_of(einsum, stack), count_of(einsum, outer), count_of(einsum, inner));
    const Value *value = build_reshape(einsum->builder, arrange(einsum, factor, &order), shape);
    return transposed ? build_transpose(einsum->builder, value, (int64_t[]){0, 2, 1}) : value;
}

static Factor multiply(const Einsum *einsum, const Factor *a, const Factor *b) {
    Indices stack = {0}, rows = {0}, summed = {0}, columns = {0};
    for (int axis = 0; axis < a->indices.count; axis++) {
        int index = a->indices.list[axis];
        if (indices_find(&b->indices, index) < 0)
            append(einsum, &rows, index);
        else
            append(einsum, needed_later(einsum, index) ? &stack : &summed, index);
    }
    for (int axis = 0; axis < b->indices.count; axis++)
        if (indices_find(&a->indices, b->indices.list[axis]) < 0)
            append(einsum, &columns, b->indices.list[axis]);

    const Value *left = as_matrices(einsum, a, &stack, &rows, &summed);
    const Value *right = as_matrices(einsum, b, &stack, &summed, &columns);
    const Value *product = BUILD(einsum->builder, summed.count ? "MatMul" : "Mul", left, right);
    Factor result = {product, join(einsum, join(einsum, stack, &rows), &columns)};
    Shape shape = shape_of(einsum, &result.indices);
    if (einsum->builder->status == STATUS_OK) /* an empty product may hide sizes too large */
        einsum->builder->status = shape_check(&shape, einsum->builder->error);
    return result;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Einsum einsum = {0};
    TRY(equation_read(node, &einsum.equation, error));
    outputs[0].shape = shape_of(&einsum, &einsum.equation.output);
    return STATUS_OK;
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    Einsum einsum = {builder};
    Error unused; /* `infer` has passed the equation */
    equation_read(node, &einsum.equation, &unused);
    DType dtype = node->inputs[0]->dtype;
    DType working = dtype_in(dtype, TYPES_PRODUCT) ? dtype : DTYPE_INT32;

    const char *text = node_string(node, "equation");
    Factor total = {node->inputs[0]};
    for (; einsum.input < node->input_count && builder->status == STATUS_OK; einsum.input++) {
        const Value *input = node->inputs[einsum.input];
        Indices term = {0};
        equation_next_term(&text, input->shape.rank, &term, &unused);
        Factor next = simplify(&einsum, build_cast(builder, input, working), &term);
        next = sum_own(&einsum, &next, &total.indices);
        total = einsum.input == 0 ? next : multiply(&einsum, &total, &next);
    }

    Indices order = {0};
    for (int axis = 0; axis < einsum.equation.output.count; axis++)
        if (node->outputs[0]->shape.dims[axis] != 1)
            append(&einsum, &order, einsum.equation.output.list[axis]);
    const Value *result = build_cast(builder, arrange(&einsum, &total, &order), dtype);
    results[0] = build_reshape(builder, result, node->outputs[0]->shape);
    return true;
}

static const Op einsum_op = {
    .name = "Einsum",
    .summary = "Sums of products in Einstein's notation, multiplied from left to right.",
    .example = "{\"inputs\": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]], "
               "\"attributes\": {\"equation\": \"ij,kj->ik\"}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS({"Inputs", "operands", TYPES_NUMBER, .group = 1, .flags = PORT_VARIADIC}),
    .outputs = PORTS({"Output", .types = TYPES_NUMBER, .group = 1}),
    .attributes = ATTRIBUTES({"equation", .kind = ATTRIBUTE_STRING, .required = true}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(einsum_op);
