/* The Product op, and how operands that broadcast are brought to the forms that it takes. */
#include "kernels/ops/matmul/product.h"

#include "kernels/core/batching.h"
#include "kernels/core/util.h"
#include "kernels/ops/epilogue.h"
#include "kernels/ops/precision.h"

/* The size of an axis counted from the last, which is 1; an axis that is missing has size 1. */
static int64_t size_from_end(const Value *value, int position) {
    return position > value->shape.rank ? 1 : value->shape.dims[value->shape.rank - position];
}

static int64_t row_count(const Value *value, bool transposed) {
    return size_from_end(value, transposed ? 1 : 2);
}

static int64_t column_count(const Value *value, bool transposed) {
    return row_count(value, !transposed);
}

ProductLayout product_layout(const Node *node) {
    const Value *a = node->inputs[0], *b = node->inputs[1];
    ProductLayout layout = {
        .operand = a->dtype,
        .output = (DType)node_int(node, "to"),
        .batches = size_from_end(a->shape.rank == 3 ? a : b, 3),
        .transpose_a = node_int(node, "transA"),
        .transpose_b = node_int(node, "transB"),
        .alpha = node_real(node, "alpha"),
        .has_bias = node->inputs[2] != NULL,
        .activation = epilogue_activation(node),
    };
    layout.m = row_count(a, layout.transpose_a);
    layout.k = column_count(a, layout.transpose_a);
    layout.n = column_count(b, layout.transpose_b);
    layout.stride_a = a->shape.rank == 3 ? layout.m * layout.k : 0;
    layout.stride_b = b->shape.rank == 3 ? layout.k * layout.n : 0;
    return layout;
}

Status product_note_precision(const Problem *problem, Precision compute, Kernel *kernel,
                              Error *error) {
    DType operand = problem->node->inputs[0]->dtype;
    kernel->compute = compute;
    kernel->accumulate = precision_accumulate(operand);
    return precision_check_strict(problem->options, operand, compute, error);
}

static Status infer_product(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    ProductLayout layout = product_layout(node);
    outputs[0].shape = SHAPE(layout.m, layout.n);
    if (node->inputs[0]->shape.rank == 3 || node->inputs[1]->shape.rank == 3)
        shape_insert(&outputs[0].shape, 0, layout.batches);
    return STATUS_OK;
}

/* The axes before the matrices. Those along which only A varies fold into its rows, which makes one
 * large product of many small ones, and saves repeating B. The others stack. */
typedef struct Stacking {
    Shape result;                  /* the product's */
    Shape a;                       /* A's, without the leading axes that are 1 in the result */
    Shape leading;                 /* the result's leading axes that are not 1 */
    int64_t order[SHAPE_MAX_RANK]; /* of the axes of `a`: stacked, folded, then the matrix's */
    int stacked_count;
} Stacking;

static Stacking plan_stacking(const ProductSpec *spec) {
    Stacking plan = {0};
    int rank = (int)max_i64(spec->a->shape.rank, spec->b->shape.rank);
    int64_t folded[SHAPE_MAX_RANK];
    int folded_count = 0;
    for (int position = rank; position > 2; position--) {
        int64_t in_a = size_from_end(spec->a, position), in_b = size_from_end(spec->b, position);
        int64_t size = in_b == 1 ? in_a : in_b;
        plan.result.dims[plan.result.rank++] = size;
        if (size == 1)
            continue;
        if (in_b == 1)
            folded[folded_count++] = plan.a.rank;
        else
            plan.order[plan.stacked_count++] = plan.a.rank;
        plan.a.dims[plan.a.rank++] = in_a;
        plan.leading.dims[plan.leading.rank++] = size;
    }
    for (int i = 0; i < folded_count; i++)
        plan.order[plan.stacked_count + i] = folded[i];
    for (int position = 2; position > 0; position--) {
        plan.order[plan.a.rank] = plan.a.rank;
        plan.a.dims[plan.a.rank++] = size_from_end(spec->a, position);
    }
    plan.result.dims[plan.result.rank++] = row_count(spec->a, spec->transpose_a);
    plan.result.dims[plan.result.rank++] = column_count(spec->b, spec->transpose_b);
    return plan;
}

/* `value` as matrices of `rows` by `columns`: one alone, or a stack of `count`. */
static const Value *as_matrices(Builder *builder, const Value *value, int64_t count, int64_t rows,
                                int64_t columns) {
    return build_reshape(builder, value,
                         count == 1 ? SHAPE(rows, columns) : SHAPE(count, rows, columns));
}

static const Value *stack_a(Builder *builder, ProductSpec *spec, Stacking plan) {
    int matrix = plan.leading.rank, stacked = plan.stacked_count;
    if (spec->transpose_a && stacked < matrix) {
        /* Rows can be added only to a matrix that is stored by rows. */
        plan.order[matrix] = matrix + 1;
        plan.order[matrix + 1] = matrix;
        spec->transpose_a = false;
    }
    const Value *a = build_transpose(builder, build_reshape(builder, spec->a, plan.a), plan.order);
    if (builder->status != STATUS_OK)
        return a;

    Shape shape = a->shape;
    if (shape_span(&shape, 0, stacked) != 1) {
        for (int i = 0; i < stacked; i++)
            shape.dims[i] = plan.leading.dims[plan.order[i]];
        a = build_broadcast(builder, a, shape);
        if (builder->status != STATUS_OK)
            return a;
    }
    return as_matrices(builder, a, shape_span(&shape, 0, stacked),
                       shape_span(&shape, stacked, matrix + 1), shape.dims[matrix + 1]);
}

/* Takes the folded axes out of the rows again, and back to their places. */
static const Value *unstack_result(Builder *builder, const Value *y, const Stacking *plan) {
    Shape shape = {.rank = plan->a.rank};
    int64_t inverse[SHAPE_MAX_RANK];
    for (int i = 0; i < shape.rank; i++) {
        inverse[plan->order[i]] = i;
        shape.dims[i] = i < plan->leading.rank
                            ? plan->leading.dims[plan->order[i]]
                            : plan->result.dims[plan->result.rank - (shape.rank - i)];
    }
    y = build_transpose(builder, build_reshape(builder, y, shape), inverse);
    return build_reshape(builder, y, plan->result);
}

const Value *product_build(Builder *builder, ProductSpec spec) {
    if (builder->status != STATUS_OK)
        return spec.a;
    Stacking plan = plan_stacking(&spec);
    const Value *a = stack_a(builder, &spec, plan);
    const Value *b =
        as_matrices(builder, spec.b, shape_span(&spec.b->shape, 0, spec.b->shape.rank - 2),
                    size_from_end(spec.b, 2), size_from_end(spec.b, 1));
    const Value *y =
        BUILD_WITH(builder, "Product", INPUTS(a, b, spec.bias), SET_INT("transA", spec.transpose_a),
                   SET_INT("transB", spec.transpose_b), SET_REAL("alpha", spec.alpha),
                   SET_INT("to", spec.output));
    return unstack_result(builder, y, &plan);
}

static ProductSpec spec_of(const Node *node) {
    return (ProductSpec){
        .a = node->inputs[0],
        .b = node->inputs[1],
        .bias = node->inputs[2],
        .transpose_a = node_int(node, "transA"),
        .transpose_b = node_int(node, "transB"),
        .alpha = node_real(node, "alpha"),
        .output = node->outputs[0]->dtype,
    };
}

static const Value *add_batched(Builder *builder, const Node *node, const Batching *batching,
                                int input, const Value *y) {
    const Value *addend = batch_align(builder, node, batching, input, node->outputs[0]->shape.rank);
    return BUILD(builder, "Add", y, build_cast(builder, addend, y->dtype));
}

/* The request axis is one more that broadcasts. The epilogue becomes nodes again, which its pass
 * takes back in. It cannot take a bias for each request or a residual that they share, so those are
 * added to sums that have not been narrowed. */
static bool batch_product(Builder *builder, const Node *node, const Batching *batching,
                          const Value **results) {
    const Value *single = node->outputs[0], *residual = node->inputs[3];
    ProductSpec spec = spec_of(node);
    spec.a = batch_align(builder, node, batching, 0, single->shape.rank);
    spec.b = batch_align(builder, node, batching, 1, single->shape.rank);
    if (batching->has_axis[2])
        spec.bias = NULL;
    if (batching->has_axis[2] || (residual && !batching->has_axis[3]))
        spec.output = dtype_widened(spec.output);
    if (spec.bias)
        spec.bias = build_cast(builder, spec.bias, spec.output);

    const Value *y = product_build(builder, spec);
    if (batching->has_axis[2])
        y = add_batched(builder, node, batching, 2, y);
    if (residual)
        y = add_batched(builder, node, batching, 3, y);
    if (epilogue_activation(node) != ACTIVATION_NONE)
        y = BUILD(builder, node_attribute(node, "activation")->choice, y);
    results[0] = build_cast(builder, y, single->dtype);
    return true;
}

static void differentiate_product(Builder *builder, const Node *node, const Backward *backward) {
    product_differentiate(builder, node, spec_of(node), backward);
}

static int last_axis(const Node *node) {
    return node->outputs[0]->shape.rank - 1;
}

const Op product_op = {
    .name = "Product",
    .summary = "Multiplies stacks of matrices, scales the result and applies an epilogue.",
    .flags = OP_INTERNAL | OP_PRODUCT | OP_EPILOGUE,
    .inputs = PORTS({"A", .types = TYPES_PRODUCT | TYPES_QUANTIZED, .group = 1},
                    {"B", .types = TYPES_PRODUCT | TYPES_QUANTIZED, .group = 1},
                    {"bias", .types = TYPES_PRODUCT, .flags = PORT_OPTIONAL},
                    {"residual", .types = TYPES_FLOAT, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"Y", .types = TYPES_PRODUCT, .type_attribute = "to"}),
    .attributes = ATTRIBUTES({"transA", .kind = ATTRIBUTE_FLAG}, {"transB", .kind = ATTRIBUTE_FLAG},
                             {"alpha", .kind = ATTRIBUTE_REAL, .real = 1},
                             {"to", .kind = ATTRIBUTE_DTYPE, .required = true}, EPILOGUE_ATTRIBUTE),
    .algorithms = CHOICES("gemm", "gemv", "thin", "plain"),
    .traits = &(const EpilogueTraits){last_axis},
    .infer = infer_product,
    .batch = batch_product,
    .gradient = differentiate_product,
};
OP_REGISTER(product_op);
