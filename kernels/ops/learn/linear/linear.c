/* LinearRegressionFit and LinearRegressionPredict. */
#include "kernels/ops/learn/linear/least_squares.h"
#include "kernels/ops/reduce/axes.h"

enum { COEF, INTERCEPT };

static Shape without_axis(Shape shape, int axis) {
    shape_remove(&shape, axis);
    return shape;
}

/* As in scikit-learn, a `y` of rank 1 gives results with no axis of targets. */
static void describe_outputs(const Node *node, ValueType *outputs) {
    const Value *x = node->inputs[0];
    Shape targets = without_axis(node->inputs[1]->shape, 0);
    outputs[COEF] = outputs[INTERCEPT] = (ValueType){typing_result_type(x->dtype), targets};
    shape_insert(&outputs[COEF].shape, targets.rank, x->shape.dims[1]);
}

static Status infer_fit(const Node *node, ValueType *outputs, Error *error) {
    TRY(table_check(node, 0, 1, error));
    TRY(table_check_targets(node, 1, error));
    TRY(algebra_check_size(node, error));
    TRY(table_check_amount(node, "alpha", error));
    describe_outputs(node, outputs);
    return STATUS_OK;
}

static Matrix means_of(const Centred *centred) {
    return (Matrix){centred->means, 1, centred->table.columns};
}

static Status read_regression(Algebra *algebra, Regression *regression) {
    Procedure *procedure = algebra->procedure;
    Table y = table_of(procedure, 1);
    Moments of_y;
    regression->rows = table_all_rows(procedure, &y);
    regression->alpha = node_real(procedure->node, "alpha");
    TRY(algebra_centre(algebra, table_of(procedure, 0), &regression->x, &regression->moments));
    TRY(table_convert(procedure, &y, DTYPE_FP64));
    TRY(algebra_centre(algebra, y, &regression->y, &of_y));
    if (node_int(procedure->node, "fit_intercept"))
        return STATUS_OK;
    TRY(algebra_scale(algebra, means_of(&regression->x), 0, NULL, NULL));
    return algebra_scale(algebra, means_of(&regression->y), 0, NULL, NULL);
}

static Status fit(Algebra *algebra) {
    Regression regression;
    TRY(read_regression(algebra, &regression));
    bool wide = regression.rows < regression.x.table.columns;
    algebra_report(algebra, wide ? "qr_normal_equations" : "normal_equations");
    Matrix results[] = {[COEF] = {0}, [INTERCEPT] = means_of(&regression.y)};
    TRY(least_squares_solve(algebra, &regression, &results[COEF]));
    TRY(algebra_multiply(algebra, -1, means_of(&regression.x), matrix_transposed(results[COEF]), 1,
                         results[INTERCEPT]));
    ValueType types[2];
    describe_outputs(algebra->procedure->node, types);
    for (int port = COEF; port <= INTERCEPT; port++)
        TRY(table_output(algebra->procedure, port, types[port].dtype, &types[port].shape,
                         DTYPE_FP64, results[port].data));
    return STATUS_OK;
}

static Status run_fit(Procedure *procedure) {
    return algebra_run(procedure, fit);
}

static const Op fit_op = {
    .name = "LinearRegressionFit",
    .summary = "Fits least squares, or with alpha a ridge regression, as scikit-learn does.",
    .example = "{\"inputs\": {\"X\": [[1, 1], [1, 2], [2, 2], [2, 3]], \"y\": [6, 8, 9, 11]}}",
    .flags = OP_PROCEDURE,
    .inputs = PORTS({"X", .types = TABLE_TYPES}, FITTED_INPUT("y")),
    .outputs = PORTS(FIT_RESULT("coef"), FIT_RESULT("intercept")),
    .attributes = ATTRIBUTES({"fit_intercept", .kind = ATTRIBUTE_FLAG, .integer = 1},
                             {"alpha", .kind = ATTRIBUTE_REAL}),
    .infer = infer_fit,
};
OP_REGISTER(fit_op);
ALGEBRA_CONDUCTORS(fit_op, run_fit);

static Status infer_predict(const Node *node, ValueType *outputs, Error *error) {
    TRY(table_check(node, 0, 0, error));
    TRY(table_check_fitted(node, 1, 1, 2, error));
    const Shape *coef = &node->inputs[1]->shape, *intercept = &node->inputs[2]->shape;
    Shape targets = without_axis(*coef, coef->rank - 1);
    bool is_single = intercept->rank <= 1 && shape_count(intercept) == 1;
    if (!is_single && !shape_equal(intercept, &targets))
        return INVALID(error, "inputs.intercept",
                       "intercept has shape %s, but with coef of shape %s it must be %s",
                       shape_text(intercept).text, shape_text(coef).text,
                       shape_text(&targets).text);
    outputs[0].shape = targets;
    shape_insert(&outputs[0].shape, 0, node->inputs[0]->shape.dims[0]);
    return STATUS_OK;
}

/* Far from zero the intercept cancels most of the sum, so that is carried in FP64. For one target
 * it is a reduction, which fuses with the casts into a single pass over X. */
static bool expand_predict(Builder *builder, const Node *node, const Value **results) {
    const Value *x = build_cast(builder, node->inputs[0], DTYPE_FP64);
    const Value *coef = build_cast(builder, node->inputs[1], DTYPE_FP64);
    const Value *intercept = build_cast(builder, node->inputs[2], DTYPE_FP64);
    Axes columns = axes_range(1, 2);
    const Value *sums = coef->shape.rank == 2 && coef->shape.dims[0] != 1
                            ? BUILD(builder, "Linear", x, coef)
                            : axes_reduce(builder, BUILD(builder, "Mul", x, coef), "sum", &columns);
    const Value *y = BUILD(builder, "Add", sums, intercept);
    y = build_cast(builder, y, node->outputs[0]->dtype);
    results[0] = build_reshape(builder, y, node->outputs[0]->shape);
    return true;
}

static const Op predict_op = {
    .name = "LinearRegressionPredict",
    .summary = "Predicts from the coefficients that LinearRegressionFit found.",
    .example =
        "{\"inputs\": {\"X\": [[3, 5], [1, 0], [2, 2]], \"coef\": [1, 2], \"intercept\": 3}}",
    .inputs = PORTS({"X", .types = TABLE_TYPES}, FITTED_INPUT("coef"), FITTED_INPUT("intercept")),
    .outputs = PORTS({"y", .types = TABLE_RESULT_TYPES, .flags = PORT_RESULT_OF_ALL}),
    .infer = infer_predict,
    .expand = expand_predict,
};
OP_REGISTER(predict_op);
