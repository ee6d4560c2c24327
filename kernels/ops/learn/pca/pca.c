/* PCAFit and PCATransform. */
#include <inttypes.h>
#include <math.h>

#include "kernels/core/builder.h"
#include "kernels/core/util.h"
#include "kernels/ops/learn/pca/axes.h"

enum { COMPONENTS, MEAN, VARIANCE, VARIANCE_RATIO, SINGULAR_VALUES, OUTPUT_COUNT };

static int64_t shorter_side(const Node *node) {
    const Shape *shape = &node->inputs[0]->shape;
    return min_i64(shape->dims[0], shape->dims[1]);
}

static double components_wanted(const Node *node) {
    const Attribute *attribute = node_attribute(node, "n_components");
    return attribute->given ? attribute->real : (double)shorter_side(node);
}

static Status infer_fit(const Node *node, ValueType *outputs, Error *error) {
    TRY(table_check(node, 0, 2, error));
    TRY(algebra_check_size(node, error));
    const Value *x = node->inputs[0];
    double wanted = components_wanted(node);
    if (!(wanted >= 0 && wanted <= (double)shorter_side(node)) ||
        (wanted > 1 && wanted != floor(wanted)))
        return INVALID(error, "attributes.n_components",
                       "n_components is %g, but for X of shape %s it must be a whole number up to "
                       "%" PRId64 ", or the share of the variance to explain, between 0 and 1",
                       wanted, shape_text(&x->shape).text, shorter_side(node));
    int64_t count = (int64_t)wanted; /* for a share, the fit decides */
    for (int i = 0; i < OUTPUT_COUNT; i++)
        outputs[i] = (ValueType){typing_result_type(x->dtype), SHAPE(count)};
    outputs[COMPONENTS].shape = SHAPE(count, x->shape.dims[1]);
    outputs[MEAN].shape = SHAPE(x->shape.dims[1]);
    return STATUS_OK;
}

/* The three outputs that have a number for each component. */
static Status output_spectrum(Algebra *algebra, const PrincipalAxes *axes) {
    const Table *table = &axes->table.table;
    int64_t count = axes->components.rows;
    int64_t rows = table_all_rows(algebra->procedure, table);
    double *numbers;
    TRY(algebra_vector(algebra, 3 * count, &numbers));
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = axes->squares[i] / (double)(rows - 1);
        numbers[count + i] = axes->total > 0 ? axes->squares[i] / axes->total : 0;
        numbers[2 * count + i] = sqrt(axes->squares[i]);
    }
    Matrix spectrum;
    TRY(algebra_upload(algebra, numbers, 3 * count, &spectrum));
    for (int i = 0; i < 3; i++)
        TRY(table_output(algebra->procedure, VARIANCE + i, table->dtype, &SHAPE(count), DTYPE_FP64,
                         spectrum.data + i * count));
    return STATUS_OK;
}

static Status fit(Algebra *algebra) {
    Procedure *procedure = algebra->procedure;
    Table x = table_of(procedure, 0);
    bool is_wide = table_all_rows(procedure, &x) < x.columns;
    algebra_report(algebra, is_wide ? "qr_covariance" : "covariance");
    PrincipalAxes axes;
    TRY(principal_axes_find(algebra, x, components_wanted(procedure->node), &axes));
    DType dtype = typing_result_type(x.dtype);
    TRY(table_output(procedure, COMPONENTS, dtype, &SHAPE(axes.components.rows, x.columns),
                     DTYPE_FP64, axes.components.data));
    TRY(table_output(procedure, MEAN, dtype, &SHAPE(x.columns), DTYPE_FP64, axes.table.means));
    return output_spectrum(algebra, &axes);
}

static Status run_fit(Procedure *procedure) {
    return algebra_run(procedure, fit);
}

static const Op fit_op = {
    .name = "PCAFit",
    .summary = "Finds the principal components of a table, as scikit-learn's PCA does.",
    .example = "{\"inputs\": {\"X\": [[1, 2], [2, 4.5], [3, 5.5], [4, 8]]}, "
               "\"attributes\": {\"n_components\": 1}}",
    .flags = OP_PROCEDURE,
    .inputs = PORTS({"X", .types = TABLE_TYPES}),
    .outputs = PORTS(FIT_RESULT("components"), FIT_RESULT("mean"), FIT_RESULT("explained_variance"),
                     FIT_RESULT("explained_variance_ratio"), FIT_RESULT("singular_values")),
    .attributes = ATTRIBUTES({"n_components", .kind = ATTRIBUTE_REAL}),
    .infer = infer_fit,
};
OP_REGISTER(fit_op);
ALGEBRA_CONDUCTORS(fit_op, run_fit);

static Status infer_transform(const Node *node, ValueType *outputs, Error *error) {
    TRY(table_check(node, 0, 0, error));
    TRY(table_check_fitted(node, 1, 2, 2, error));
    TRY(table_check_fitted(node, 2, 1, 1, error));
    outputs[0].shape = SHAPE(node->inputs[0]->shape.dims[0], node->inputs[1]->shape.dims[0]);
    return STATUS_OK;
}

/* The mean goes first: far from zero, products of uncentred rows would cancel. */
static bool expand_transform(Builder *builder, const Node *node, const Value **results) {
    DType dtype = node->outputs[0]->dtype;
    const Value *x = build_cast(builder, node->inputs[0], dtype);
    const Value *centred = BUILD(builder, "Sub", x, build_cast(builder, node->inputs[2], dtype));
    results[0] = BUILD(builder, "Linear", centred, build_cast(builder, node->inputs[1], dtype));
    return true;
}

static const Op transform_op = {
    .name = "PCATransform",
    .summary = "Gives each row's coordinates along the components that PCAFit found.",
    .example = "{\"inputs\": {\"X\": [[1, 2], [3, 5], [4, 9]], \"components\": [[0.6, 0.8]], "
               "\"mean\": [2, 5]}}",
    .inputs = PORTS({"X", .types = TABLE_TYPES}, FITTED_INPUT("components"), FITTED_INPUT("mean")),
    .outputs = PORTS({"Y", .types = TABLE_RESULT_TYPES, .flags = PORT_RESULT_OF_ALL}),
    .infer = infer_transform,
    .expand = expand_transform,
};
OP_REGISTER(transform_op);
