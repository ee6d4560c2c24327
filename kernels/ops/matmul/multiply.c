/* Products in the precision that a request asks for, forward and backward. */
#include "kernels/core/device.h"
#include "kernels/core/util.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/precision.h"

/* Whether the node is a Transpose of the last two axes and no others. */
static bool transposes_matrices(const Node *node) {
    if (!node || node->op != op_named("Transpose"))
        return false;
    const Attribute *perm = node_attribute(node, "perm");
    int rank = node->inputs[0]->shape.rank;
    for (int i = 0; i < perm->count; i++) {
        int swapped = i < rank - 2 ? i : 2 * rank - 3 - i;
        if (perm->integers[i] != swapped && perm->integers[i] != swapped - rank)
            return false;
    }
    return perm->count > 0 || rank == 2;
}

static void fold_transpose(const Value **operand, bool *transposed) {
    if (!transposes_matrices((*operand)->producer))
        return;
    *operand = (*operand)->producer->inputs[0];
    *transposed = !*transposed;
}

static void fold_transposes(const Builder *builder, ProductSpec *spec) {
    if (!builder->options->fusion)
        return;
    fold_transpose(&spec->a, &spec->transpose_a);
    fold_transpose(&spec->b, &spec->transpose_b);
}

/* With operands cast to `operand`. Sums are not narrowed before they have spec.output. */
static const Value *multiply_in(Builder *builder, ProductSpec spec, DType operand) {
    DType wanted = spec.output;
    bool is_direct = wanted == (operand == DTYPE_FP8E4M3 ? DTYPE_BF16 : operand);
    spec.output = is_direct ? wanted : precision_sum_type(operand);
    spec.a = build_cast(builder, spec.a, operand);
    spec.b = build_cast(builder, spec.b, operand);
    const Value *bias = spec.bias ? build_cast(builder, spec.bias, spec.output) : NULL;
    spec.bias = operand == DTYPE_INT8 ? NULL : bias; /* tensor cores take none with integers */
    const Value *y = product_build(builder, spec);
    if (bias && !spec.bias)
        y = BUILD(builder, "Add", y, bias);
    return build_cast(builder, y, wanted);
}

/* A has one scale, and B, the weight, one for each column of the product. */
static const Value *multiply_quantized(Builder *builder, ProductSpec spec, DType type) {
    int last = spec.b->shape.rank - 1;
    Shape stored = spec.b->shape;
    stored.dims[spec.transpose_b ? last : last - 1] = 1;
    Shape columns = stored;
    columns.dims[last] = stored.dims[last] * stored.dims[last - 1];
    columns.dims[last - 1] = 1;

    Quantized a = precision_quantize_first(builder, spec.a, type);
    Quantized b = precision_quantize(builder, spec.b, type, &stored);
    ProductSpec bare = {a.value,          b.value,    .transpose_a = spec.transpose_a,
                        spec.transpose_b, .alpha = 1, precision_sum_type(type)};
    const Value *y = product_build(builder, bare);
    y = precision_dequantize(builder, y, a.scale, build_reshape(builder, b.scale, columns));
    if (spec.alpha != 1)
        y = BUILD(builder, "Mul", y, build_scalar(builder, y->dtype, spec.alpha));
    if (spec.bias)
        y = BUILD(builder, "Add", y, build_cast(builder, spec.bias, y->dtype));
    return build_cast(builder, y, spec.output);
}

/* No GPU multiplies FP8E5M2 by itself, and some have no FP8 at all. BF16 holds every FP8 number. */
static DType multipliable(Builder *builder, DType operand) {
    bool lacking = operand == DTYPE_FP8E4M3 && builder->device && builder->device->lacks_fp8;
    if (operand != DTYPE_FP8E5M2 && !lacking)
        return operand;
    if (builder->options->strict)
        builder_fail(builder, STATUS_UNSUPPORTED, "parameters.strict",
                     "%s tensors are multiplied in bf16 here, and strict forbids that fallback; "
                     "Cast them, or leave strict out",
                     dtype_name(operand));
    return DTYPE_BF16;
}

const Value *product_multiply(Builder *builder, ProductSpec spec) {
    if (builder->status != STATUS_OK)
        return spec.a;
    fold_transposes(builder, &spec);
    const Shape *a = &spec.a->shape;
    int64_t terms = a->dims[a->rank - (spec.transpose_a ? 2 : 1)];
    DType quantized = precision_quantized_type(builder, spec.a->dtype);
    if (quantized == DTYPE_FP8E4M3 || (quantized == DTYPE_INT8 && terms <= INT8_MOST_TERMS))
        return multiply_quantized(builder, spec, quantized);
    DType operand = precision_operand_type(builder, spec.a->dtype);
    return multiply_in(builder, spec, multipliable(builder, operand));
}

/* One side of a product. */
typedef struct Factor {
    const Value *value;
    bool transposed;
} Factor;

static Factor flipped(Factor factor) {
    return (Factor){factor.value, !factor.transposed};
}

static int64_t matrix_count(const Value *value) {
    return shape_span(&value->shape, 0, value->shape.rank - 2);
}

static const Value *as_one_matrix(Builder *builder, const Value *value) {
    int last = value->shape.rank - 1;
    return build_reshape(builder, value,
                         SHAPE(shape_span(&value->shape, 0, last), value->shape.dims[last]));
}

/* The gradient of the operand `of`, which as it is multiplied is alpha times `left` times `right`,
 * summed over the axes along which it was broadcast. */
static const Value *operand_gradient(Builder *builder, Factor of, Factor left, Factor right,
                                     double alpha, DType operand) {
    Factor a = of.transposed ? flipped(right) : left, b = of.transposed ? flipped(left) : right;
    ProductSpec spec = {a.value,      b.value, .transpose_a = a.transposed,
                        b.transposed, alpha,   of.value->dtype};
    fold_transposes(builder, &spec);
    int64_t count = matrix_count(of.value);
    if (count == 1 && spec.transpose_a && !spec.transpose_b &&
        matrix_count(spec.a) == matrix_count(spec.b)) {
        /* Both are summed along their rows, so one long product sums over the matrices too. */
        spec.a = as_one_matrix(builder, spec.a);
        spec.b = as_one_matrix(builder, spec.b);
    }
    if (max_i64(matrix_count(spec.a), matrix_count(spec.b)) > count)
        spec.output = dtype_widened(spec.output);
    const Value *gradient = multiply_in(builder, spec, operand);
    if (builder->status != STATUS_OK)
        return gradient;
    return build_cast(builder, build_sum_to(builder, gradient, of.value->shape), of.value->dtype);
}

/* The product's shape, with the axes that a vector operand drops from the node's output. */
static Shape result_shape(const ProductSpec *spec) {
    Shape a = spec->a->shape, b = spec->b->shape, result;
    int64_t rows = a.dims[a.rank - (spec->transpose_a ? 1 : 2)];
    int64_t columns = b.dims[b.rank - (spec->transpose_b ? 2 : 1)];
    a.rank -= 2;
    b.rank -= 2;
    shape_broadcast(&a, &b, &result);
    shape_insert(&result, result.rank, rows);
    shape_insert(&result, result.rank, columns);
    return result;
}

/* Quantisation is passed straight through, so nothing here is multiplied in 8 bits. */
void product_differentiate(Builder *builder, const Node *node, ProductSpec spec,
                           const Backward *backward) {
    if (builder->status != STATUS_OK)
        return;
    const Value *dy = build_reshape(builder, backward->output_grads[0], result_shape(&spec));
    if (spec.bias && backward->wanted[2] && builder->status == STATUS_OK)
        backward->input_grads[2] = build_sum_to(builder, dy, spec.bias->shape);
    if (!backward->wanted[0] && !backward->wanted[1])
        return;

    DType own = dtype_in(spec.a->dtype, TYPES_FP8) ? DTYPE_BF16 : spec.a->dtype;
    Factor a = {spec.a, spec.transpose_a}, b = {spec.b, spec.transpose_b};
    Factor y = {build_cast(builder, dy, precision_operand_type(builder, own))};
    for (int i = 0; i < 2 && builder->status == STATUS_OK; i++) {
        if (!backward->wanted[i])
            continue;
        DType operand = y.value->dtype;
        const Value *gradient =
            i == 0 ? operand_gradient(builder, a, y, flipped(b), spec.alpha, operand)
                   : operand_gradient(builder, b, flipped(a), y, spec.alpha, operand);
        backward->input_grads[i] = build_reshape(builder, gradient, node->inputs[i]->shape);
    }
}
