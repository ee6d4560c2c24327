/* ReduceSum and its kin. Each is a short formula over the internal `Reduce`, so it fuses with its
 * neighbours and batches with no code of its own. */
#include <math.h>

#include "kernels/ops/fused/afresh.h"
#include "kernels/ops/reduce/axes.h"
#include "kernels/ops/shape/axes.h"

enum { INPUT_DATA, INPUT_AXES };

typedef struct Reduction {
    const Value *(*formula)(Builder *builder, const Value *x, const Axes *axes);
    DType (*working_type)(DType dtype);
} Reduction;

static DType as_number(DType dtype) {
    return dtype == DTYPE_BOOL ? DTYPE_UINT8 : dtype_widened(dtype);
}

/* A mean fits its type even where the sum does not. */
static DType as_long_number(DType dtype) {
    if (dtype_in(dtype, TYPES_INTEGER))
        return dtype_in(dtype, TYPES_SIGNED) ? DTYPE_INT64 : DTYPE_UINT64;
    return dtype_widened(dtype);
}

static DType as_float(DType dtype) {
    return dtype_in(dtype, TYPES_INTEGER) ? DTYPE_FP64 : dtype_widened(dtype);
}

static const Value *sum(Builder *builder, const Value *x, const Axes *axes) {
    return axes_reduce(builder, x, "sum", axes);
}

static const Value *largest(Builder *builder, const Value *x, const Axes *axes) {
    return axes_reduce(builder, x, "max", axes);
}

static const Value *smallest(Builder *builder, const Value *x, const Axes *axes) {
    return axes_reduce(builder, x, "min", axes);
}

static const Value *product(Builder *builder, const Value *x, const Axes *axes) {
    return axes_reduce(builder, x, "prod", axes);
}

static const Value *l1_norm(Builder *builder, const Value *x, const Axes *axes) {
    return sum(builder, BUILD(builder, "Abs", x), axes);
}

static const Value *sum_square(Builder *builder, const Value *x, const Axes *axes) {
    return sum(builder, BUILD(builder, "Mul", x, x), axes);
}

static const Value *l2_norm(Builder *builder, const Value *x, const Axes *axes) {
    return BUILD(builder, "NormRoot", sum_square(builder, x, axes));
}

static const Value *log_sum(Builder *builder, const Value *x, const Axes *axes) {
    return BUILD(builder, "Log", sum(builder, x, axes));
}

/* Shifting by the maximum keeps Exp from overflowing. An infinite maximum would give inf - inf, so
 * such a row is not shifted, and comes out as that infinity. The result does not depend on the
 * shift, so no gradient need go through it. */
static const Value *safe_shift(Builder *builder, const Value *x, const Axes *axes) {
    const Value *top = largest(builder, x, axes);
    const Value *infinity = build_scalar(builder, x->dtype, INFINITY);
    const Value *is_infinite = BUILD(builder, "Equal", BUILD(builder, "Abs", top), infinity);
    const Value *zero = build_scalar(builder, x->dtype, 0);
    return BUILD(builder, "Where", is_infinite, zero, top);
}

static const Value *shifted_exp(Builder *builder, const Value *x, const Value *shift) {
    return BUILD(builder, "Exp", BUILD(builder, "Sub", x, shift));
}

static const Value *log_sum_exp(Builder *builder, const Value *x, const Axes *axes) {
    const Value *shift = safe_shift(builder, x, axes);
    return BUILD(builder, "Add", log_sum(builder, shifted_exp(builder, x, shift), axes), shift);
}

static Status read_axes(const Node *node, Axes *axes, Error *error) {
    int rank = node->inputs[INPUT_DATA]->shape.rank;
    int64_t given[SHAPE_MAX_RANK];
    int count = 0;
    TRY(node_host_integers(node, INPUT_AXES, given, &count, error));
    if (count == 0) {
        *axes = axes_range(0, node_int(node, "noop_with_empty_axes") ? 0 : rank);
        return STATUS_OK;
    }

    bool chosen[SHAPE_MAX_RANK] = {0};
    TRY(axes_resolve(given, count, rank, "inputs.axes", chosen, error));
    *axes = (Axes){0};
    for (int axis = 0; axis < rank; axis++)
        if (chosen[axis])
            axes->list[axes->count++] = axis;
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Axes axes;
    TRY(read_axes(node, &axes, error));
    bool keep = node_int(node, "keepdims");
    outputs[0].shape = axes_reduced_shape(&axes, node->inputs[INPUT_DATA]->shape, keep);
    return STATUS_OK;
}

/* For a node that has passed its `infer`. */
static Axes axes_of(const Node *node) {
    Axes axes = {0};
    Error unused;
    read_axes(node, &axes, &unused);
    return axes;
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Reduction *reduction = node->op->traits;
    const Value *data = node->inputs[INPUT_DATA];
    Axes axes = axes_of(node);
    const Value *x = build_cast(builder, data, reduction->working_type(data->dtype));
    const Value *reduced = build_cast(builder, reduction->formula(builder, x, &axes), data->dtype);
    results[0] = build_reshape(builder, reduced, node->outputs[0]->shape);
    return true;
}

/* What a gradient starts from, all widened. Reductions of `x` are shared with the forward work. */
typedef struct Operands {
    Axes axes;
    const Value *x;
    const Value *own_x; /* for elementwise work, which is repeated */
    const Value *dy;    /* with the reduced axes kept */
} Operands;

static Operands operands_of(Builder *builder, const Node *node, const Backward *backward) {
    const Value *data = node->inputs[INPUT_DATA];
    DType wide = dtype_widened(data->dtype);
    Operands operands = {axes_of(node), build_cast(builder, data, wide)};
    operands.own_x = build_cast(builder, build_afresh(builder, data, 0), wide);
    Shape kept = axes_reduced_shape(&operands.axes, data->shape, true);
    operands.dy =
        build_cast(builder, build_reshape(builder, backward->output_grads[0], kept), wide);
    return operands;
}

/* At zero the norm has a corner, whose gradient is taken as 0. */
static void l2_gradient(Builder *builder, const Node *node, const Backward *backward) {
    Operands given = operands_of(builder, node, backward);
    const Value *norm = l2_norm(builder, given.x, &given.axes);
    const Value *zero = build_scalar(builder, norm->dtype, 0);
    const Value *at_corner = BUILD(builder, "Equal", norm, zero);
    const Value *slope =
        BUILD(builder, "Where", at_corner, zero, BUILD(builder, "Div", given.dy, norm));
    const Value *dx = BUILD(builder, "Mul", given.own_x, slope);
    backward->input_grads[INPUT_DATA] = build_cast(builder, dx, node->inputs[INPUT_DATA]->dtype);
}

/* A softmax. Taking it as exp(x - result) would carry the result's rounding, far from zero. */
static void log_sum_exp_gradient(Builder *builder, const Node *node, const Backward *backward) {
    Operands given = operands_of(builder, node, backward);
    const Value *shift = safe_shift(builder, given.x, &given.axes);
    const Value *total = sum(builder, shifted_exp(builder, given.x, shift), &given.axes);
    const Value *slope = BUILD(builder, "Div", given.dy, total);
    const Value *dx = BUILD(builder, "Mul", shifted_exp(builder, given.own_x, shift), slope);
    backward->input_grads[INPUT_DATA] = build_cast(builder, dx, node->inputs[INPUT_DATA]->dtype);
}

static const AttributeSpec attributes[] = {
    AXES_KEEPDIMS,
    {"noop_with_empty_axes", NULL, ATTRIBUTE_FLAG},
    {0},
};

#define SUMMED (TYPES_FLOAT | TYPES_INDEX | TYPE(UINT32) | TYPE(UINT64))
#define COMPARED (SUMMED | TYPE(INT8) | TYPE(UINT8) | TYPE(BOOL))

/* With no `rule`, the gradient is that of the formula. */
#define REDUCTION(op, alias, types, formula, working_type, rule, what)                          \
    static const Op op = {                                                                      \
        .name = #op,                                                                            \
        .aliases = (alias),                                                                     \
        .summary = what " along the given axes, or along all of them.",                         \
        .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]], \"axes\": [1]}, "           \
                   "\"attributes\": {\"keepdims\": 0}}",                                        \
        .inputs = PORTS({"data", NULL, (types), 1},                                             \
                        {"axes", "dim axis", TYPE(INT64), .flags = PORT_OPTIONAL | PORT_HOST}), \
        .outputs = PORTS({"reduced", NULL, (types), 1}),                                        \
        .attributes = attributes,                                                               \
        .traits = &(const Reduction){(formula), (working_type)},                                \
        .infer = infer,                                                                         \
        .expand = expand,                                                                       \
        .gradient = (rule),                                                                     \
    };                                                                                          \
    OP_REGISTER(op)

REDUCTION(ReduceSum, NULL, SUMMED, sum, as_number, NULL, "The sum");
REDUCTION(ReduceMean, NULL, SUMMED, axes_mean, as_long_number, NULL, "The mean");
REDUCTION(ReduceMax, "amax", COMPARED, largest, as_number, NULL, "The largest element");
REDUCTION(ReduceMin, "amin", COMPARED, smallest, as_number, NULL, "The smallest element");
REDUCTION(ReduceProd, "prod", SUMMED, product, as_number, NULL, "The product");
REDUCTION(ReduceL1, NULL, SUMMED, l1_norm, as_number, NULL, "The sum of absolute values");
REDUCTION(ReduceL2, NULL, SUMMED, l2_norm, as_float, l2_gradient, "The Euclidean norm");
REDUCTION(ReduceSumSquare, NULL, SUMMED, sum_square, as_number, NULL, "The sum of squares");
REDUCTION(ReduceLogSum, NULL, SUMMED, log_sum, as_float, NULL, "The logarithm of the sum");
REDUCTION(ReduceLogSumExp, "logsumexp", SUMMED, log_sum_exp, as_float, log_sum_exp_gradient,
          "The logarithm of the sum of exponentials");
