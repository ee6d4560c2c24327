/* CumSum and CumProd, and Cumulate, which does both along the last axis but one. */
#include "kernels/core/batching.h"
#include "kernels/ops/index/candidates.h"
#include "kernels/ops/index/positions.h"
#include "kernels/ops/select/select.h"

#define CUMULATED_TYPES (TYPE(FP32) | TYPE(FP64) | TYPE(INT64) | TYPE(UINT64))

CumulateLayout cumulate_layout(const Node *node) {
    const Shape *shape = &node->inputs[0]->shape;
    return (CumulateLayout){
        .outer = shape_span(shape, 0, shape->rank - 2),
        .length = shape->dims[shape->rank - 2],
        .inner = shape->dims[shape->rank - 1],
        .dtype = node->inputs[0]->dtype,
        .multiplies = node_int(node, "multiplies"),
        .exclusive = node_int(node, "exclusive"),
        .reverse = node_int(node, "reverse"),
    };
}

static const Value *build_cumulate(Builder *builder, const Node *like, const Value *x,
                                   bool multiplies, bool turned) {
    return BUILD_WITH(builder, "Cumulate", INPUTS(x), SET_INT("multiplies", multiplies),
                      SET_INT("exclusive", node_int(like, "exclusive")),
                      SET_INT("reverse", node_int(like, "reverse") != turned));
}

/* Dividing the products by an element leaves the others, unless it is zero. Then they are the
 * products that take zeros as ones, among those that hold only that zero. */
static const Value *product_gradient(Builder *builder, const Node *node, const Value *dy) {
    const Value *x = node->inputs[0], *zero = build_scalar(builder, x->dtype, 0);
    const Value *is_zero = BUILD(builder, "Equal", x, zero);
    const Value *own_zero = build_cast(builder, is_zero, x->dtype);
    const Value *factors = BUILD(builder, "Add", x, own_zero);
    const Value *zeros = build_cumulate(builder, node, own_zero, false, false);
    const Value *one_zero = BUILD(builder, "Equal", zeros, build_scalar(builder, x->dtype, 1));
    const Value *rest =
        BUILD(builder, "Mul", dy, build_cumulate(builder, node, factors, true, false));
    rest =
        build_cumulate(builder, node, BUILD(builder, "Where", one_zero, rest, zero), false, true);
    const Value *usual =
        build_cumulate(builder, node, BUILD(builder, "Mul", dy, node->outputs[0]), false, true);
    return BUILD(builder, "Where", is_zero, rest, BUILD(builder, "Div", usual, factors));
}

static void gradient(Builder *builder, const Node *node, const Backward *backward) {
    const Value *dy = backward->output_grads[0];
    backward->input_grads[0] = node_int(node, "multiplies")
                                   ? product_gradient(builder, node, dy)
                                   : build_cumulate(builder, node, dy, false, true);
}

const Op cumulate_op = {
    .name = "Cumulate",
    .summary = "Running sums or products along the last axis but one.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"x", NULL, CUMULATED_TYPES, 1}),
    .outputs = PORTS({"y", NULL, CUMULATED_TYPES, 1}),
    .attributes =
        ATTRIBUTES({"multiplies", NULL, ATTRIBUTE_FLAG}, {"exclusive", NULL, ATTRIBUTE_FLAG},
                   {"reverse", NULL, ATTRIBUTE_FLAG}),
    .infer = op_infer_same,
    .batch = batch_elementwise,
    .gradient = gradient,
};
OP_REGISTER(cumulate_op);

Status cumulate_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    if (dtype_in(problem->node->inputs[0]->dtype, TYPES_FLOAT))
        kernel->compute = kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

static void cumulate_reals(const CumulateLayout *layout, int64_t line, const void *x, void *y) {
    double total = layout->multiplies;
    for (int64_t step = 0; step < layout->length; step++) {
        int64_t at = cumulate_place(layout, line, step);
        double before = total, element = dtype_load(layout->dtype, x, at);
        total = layout->multiplies ? total * element : total + element;
        dtype_store(layout->dtype, y, at, layout->exclusive ? before : total);
    }
}

static void cumulate_integers(const CumulateLayout *layout, int64_t line, const uint64_t *x,
                              uint64_t *y) {
    uint64_t total = layout->multiplies;
    for (int64_t step = 0; step < layout->length; step++) {
        int64_t at = cumulate_place(layout, line, step);
        uint64_t before = total;
        total = layout->multiplies ? total * x[at] : total + x[at];
        y[at] = layout->exclusive ? before : total;
    }
}

static Status launch_cumulate(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    CumulateLayout layout = cumulate_layout(kernel->node);
    for (int64_t line = 0; line < layout.outer * layout.inner; line++) {
        if (dtype_in(layout.dtype, TYPES_FLOAT))
            cumulate_reals(&layout, line, launch->inputs[0], launch->outputs[0]);
        else
            cumulate_integers(&layout, line, launch->inputs[0], launch->outputs[0]);
    }
    return STATUS_OK;
}

OWN_CANDIDATE(cumulate_op, DEVICE_CPU, "scan", cumulate_prepare, launch_cumulate);

static Status read_axis(const Node *node, int *axis, Error *error) {
    const Value *given = node->inputs[1];
    double unused = 0;
    TRY(node_host_number(node, 1, &unused, error));
    return shape_axis(dtype_load_integer(given->dtype, given->constant, 0),
                      node->inputs[0]->shape.rank, "inputs.axis", axis, error);
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    int axis = 0;
    TRY(read_axis(node, &axis, error));
    return op_infer_same(node, outputs, error);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[0];
    int axis = 0;
    Error unused; /* `infer` has accepted the node */
    if (read_axis(node, &axis, &unused) != STATUS_OK)
        return false;
    DType wide = dtype_widened(x->dtype);
    wide = dtype_in(wide, CUMULATED_TYPES) ? wide : DTYPE_INT64;
    const Value *y = build_cast(builder, build_around_axis(builder, x, axis), wide);
    y = build_cumulate(builder, node, y, *(const bool *)node->op->traits, false);
    results[0] = build_reshape(builder, build_cast(builder, y, x->dtype), x->shape);
    return true;
}

#define RUNNING(op, what, multiplies)                                                              \
    static const Op op = {                                                                         \
        .name = #op,                                                                               \
        .summary = "The running " what " along an axis.",                                          \
        .example = "{\"inputs\": {\"x\": [[1, 2, 3], [4, 5, 6]], \"axis\": 1}}",                   \
        .inputs = PORTS({"x", NULL, TYPES_NUMBER, 1}, {"axis", "dim", TYPES_INDEX, 0, PORT_HOST}), \
        .outputs = PORTS({"y", NULL, TYPES_NUMBER, 1}),                                            \
        .attributes =                                                                              \
            ATTRIBUTES({"exclusive", NULL, ATTRIBUTE_FLAG}, {"reverse", NULL, ATTRIBUTE_FLAG}),    \
        .traits = &(const bool){multiplies},                                                       \
        .infer = infer,                                                                            \
        .expand = expand,                                                                          \
    };                                                                                             \
    OP_REGISTER(op)

RUNNING(CumSum, "sum", false);
RUNNING(CumProd, "product", true);
