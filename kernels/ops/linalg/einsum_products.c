/* Einsum as diagonals, sums and matrix products, which fuse with their neighbours and follow the
 * request's precision. Axes of size 1 are dropped at the start and restored at the end, which is
 * all that broadcasting takes. */
#include "kernels/ops/linalg/einsum_products.h"

#include "kernels/ops/matmul/product.h"

/* A value, and the index of each of its axes. The value itself may have any shape that holds its
 * elements in that order. */
typedef struct Factor {
    const Value *value;
    Indices indices;
} Factor;

typedef struct Einsum {
    Builder *builder;
    const Equation *equation;
} Einsum;

static int64_t count_of(const Einsum *einsum, const Indices *indices) {
    Shape shape = equation_shape(einsum->equation, indices);
    return shape_count(&shape);
}

static void append(Indices *indices, int index) {
    indices->list[indices->count++] = index;
}

static Indices join(Indices first, const Indices *second) {
    for (int i = 0; i < second->count; i++)
        append(&first, second->list[i]);
    return first;
}

/* The factor's value, with its axes in that order. */
static const Value *arrange(const Einsum *einsum, const Factor *factor, const Indices *order) {
    if (einsum->builder->status != STATUS_OK)
        return factor->value;
    int64_t permutation[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < order->count; axis++)
        permutation[axis] = indices_find(&factor->indices, order->list[axis]);
    Shape shape = equation_shape(einsum->equation, &factor->indices);
    return build_transpose(einsum->builder, build_reshape(einsum->builder, factor->value, shape),
                           permutation);
}

/* Replaces two axes of one index by their diagonal, which comes last. */
static Factor take_diagonal(const Einsum *einsum, const Factor *factor, int first, int second) {
    Builder *builder = einsum->builder;
    Shape shape = equation_shape(einsum->equation, &factor->indices);
    Factor result = {0};
    int64_t permutation[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axis == first || axis == second)
            continue;
        permutation[result.indices.count] = axis;
        append(&result.indices, factor->indices.list[axis]);
    }
    permutation[shape.rank - 2] = first;
    permutation[shape.rank - 1] = second;
    int64_t size = shape.dims[first];
    const Value *moved =
        build_transpose(builder, build_reshape(builder, factor->value, shape), permutation);
    moved = build_reshape(builder, moved, SHAPE(count_of(einsum, &result.indices), size * size));
    result.value = build_slice(builder, moved, 1, 0, size * size, size + 1);
    append(&result.indices, factor->indices.list[first]);
    return result;
}

/* The input with each index once, and without its axes of size 1. */
static Factor simplify(const Einsum *einsum, const Value *value, const Shape *shape,
                       const Indices *term) {
    Factor factor = {value};
    for (int axis = 0; axis < term->count; axis++)
        if (shape->dims[axis] != 1)
            append(&factor.indices, term->list[axis]);
    for (int axis = 0; axis < factor.indices.count; axis++) {
        int first = indices_find(&factor.indices, factor.indices.list[axis]);
        if (first != axis) {
            factor = take_diagonal(einsum, &factor, first, axis);
            axis = 0;
        }
    }
    return factor;
}

/* Sums over the indices that nothing else has. */
static Factor sum_own(const Einsum *einsum, const Factor *factor, const Legs *shared) {
    Builder *builder = einsum->builder;
    Shape shape = equation_shape(einsum->equation, &factor->indices), kept = shape;
    Factor result = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        int index = factor->indices.list[axis];
        if (legs_have(shared, index))
            append(&result.indices, index);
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
    Indices order = join(join(*stack, outer), inner);
    Shape shape = SHAPE(count_of(einsum, stack), count_of(einsum, outer), count_of(einsum, inner));
    const Value *value = build_reshape(einsum->builder, arrange(einsum, factor, &order), shape);
    return transposed ? build_transpose(einsum->builder, value, (int64_t[]){0, 2, 1}) : value;
}

static Factor multiply(const Einsum *einsum, const Factor *a, const Factor *b, const Legs *kept) {
    Indices stack = {0}, rows = {0}, summed = {0}, columns = {0};
    for (int axis = 0; axis < a->indices.count; axis++) {
        int index = a->indices.list[axis];
        if (indices_find(&b->indices, index) < 0)
            append(&rows, index);
        else
            append(legs_have(kept, index) ? &stack : &summed, index);
    }
    for (int axis = 0; axis < b->indices.count; axis++)
        if (indices_find(&a->indices, b->indices.list[axis]) < 0)
            append(&columns, b->indices.list[axis]);

    const Value *left = as_matrices(einsum, a, &stack, &rows, &summed);
    const Value *right = as_matrices(einsum, b, &stack, &summed, &columns);
    const Value *product = BUILD(einsum->builder, summed.count ? "MatMul" : "Mul", left, right);
    return (Factor){product, join(join(stack, &rows), &columns)};
}

bool einsum_fits_shapes(const Tree *tree) {
    for (int i = tree->leaf_count; i < tree->count; i++)
        if (tree->vertices[i].legs.count > SHAPE_MAX_RANK ||
            tree->vertices[i].size > (double)SHAPE_MAX_ELEMENTS)
            return false;
    return true;
}

const Value *einsum_by_products(Builder *builder, const Node *node, const Equation *equation,
                                const Tree *tree, Region *region) {
    const Einsum einsum = {builder, equation};
    DType dtype = node->inputs[0]->dtype;
    DType working = dtype_in(dtype, TYPES_PRODUCT) ? dtype : DTYPE_INT32;
    Factor *factors = REGION_NEW(region, Factor, tree->count);
    if (!builder_has(builder, factors))
        return node->inputs[0];
    for (int i = 0; i < tree->leaf_count; i++) {
        const Value *input = build_cast(builder, node->inputs[i], working);
        Factor whole = simplify(&einsum, input, &node->inputs[i]->shape, &equation->terms[i]);
        factors[i] = sum_own(&einsum, &whole, &tree->vertices[i].legs);
    }
    for (int i = tree->leaf_count; i < tree->count; i++) {
        const Vertex *vertex = &tree->vertices[i];
        factors[i] =
            multiply(&einsum, &factors[vertex->left], &factors[vertex->right], &vertex->legs);
    }

    Indices order = {0};
    for (int axis = 0; axis < equation->output.count; axis++)
        if (node->outputs[0]->shape.dims[axis] != 1)
            append(&order, equation->output.list[axis]);
    const Value *result =
        build_cast(builder, arrange(&einsum, &factors[tree->count - 1], &order), dtype);
    return build_reshape(builder, result, node->outputs[0]->shape);
}
