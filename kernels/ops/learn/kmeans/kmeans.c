/* KMeansFit and KMeansPredict. */
#include "kernels/ops/learn/kmeans/kmeans.h"

#include <inttypes.h>

#include "kernels/core/batching.h"
#include "kernels/ops/learn/kmeans/lloyd.h"

enum { X, INIT };
enum { CENTRES, LABELS, INERTIA, ITERATIONS };

static int64_t cluster_count(const Node *node) {
    if (node->inputs[INIT] && !node_attribute(node, "n_clusters")->given)
        return node->inputs[INIT]->shape.dims[0];
    return node_int(node, "n_clusters");
}

static double start_count(const Node *node) {
    const Attribute *attribute = node_attribute(node, "n_init");
    return attribute->choice ? 1 : attribute->real;
}

static Status check_clusters(const Node *node, Error *error) {
    const Value *init = node->inputs[INIT];
    if (init)
        TRY(table_check_fitted(node, INIT, 2, 2, error));
    int64_t count = cluster_count(node), rows = node->inputs[X]->shape.dims[0];
    if (count < 1 || count > KMEANS_MOST_CLUSTERS)
        return INVALID(error, "attributes.n_clusters",
                       "n_clusters is %" PRId64 ", but must be from 1 to %d", count,
                       KMEANS_MOST_CLUSTERS);
    if (count > rows)
        return INVALID(error, "attributes.n_clusters",
                       "n_clusters is %" PRId64 ", but can be at most the %" PRId64 " rows of X",
                       count, rows);
    if (init && init->shape.dims[0] != count)
        return INVALID(error, "inputs.init",
                       "init has %" PRId64 " rows, but n_clusters is %" PRId64
                       "; give one row for each cluster",
                       init->shape.dims[0], count);
    return STATUS_OK;
}

static Status infer_fit(const Node *node, ValueType *outputs, Error *error) {
    TRY(table_check(node, X, 1, error));
    TRY(check_clusters(node, error));
    double starts = start_count(node);
    if (!(starts >= 1 && starts <= INT32_MAX) || starts != floor(starts))
        return INVALID(error, "attributes.n_init",
                       "n_init is %g, but must be \"auto\" or a whole number from 1 to %d", starts,
                       INT32_MAX);
    TRY(table_check_range(node, "max_iter", 1, INT64_MAX, error));
    TRY(table_check_amount(node, "tol", error));
    TRY(table_check_seed(node, error));
    const Value *x = node->inputs[X];
    outputs[CENTRES].dtype = outputs[INERTIA].dtype = typing_result_type(x->dtype);
    outputs[CENTRES].shape = SHAPE(cluster_count(node), x->shape.dims[1]);
    outputs[LABELS].shape = SHAPE(x->shape.dims[0]);
    outputs[INERTIA].shape = outputs[ITERATIONS].shape = (Shape){0};
    return STATUS_OK;
}

static Status write_outputs(Algebra *algebra, Table x, const LloydResult *best) {
    Procedure *procedure = algebra->procedure;
    DType dtype = typing_result_type(x.dtype);
    Matrix numbers;
    TRY(algebra_upload(algebra, (double[]){best->inertia, (double)best->iterations}, 2, &numbers));
    TRY(table_output(procedure, CENTRES, dtype, &SHAPE(best->centres.rows, x.columns), DTYPE_FP64,
                     best->centres.data));
    TRY(table_output(procedure, LABELS, DTYPE_INT64, &SHAPE(x.rows), DTYPE_INT64, best->labels));
    TRY(table_output(procedure, INERTIA, dtype, &(Shape){0}, DTYPE_FP64, numbers.data));
    return table_output(procedure, ITERATIONS, DTYPE_INT64, &(Shape){0}, DTYPE_FP64,
                        numbers.data + 1);
}

static Status fit(Algebra *algebra) {
    const Node *node = algebra->procedure->node;
    Table x = table_of(algebra->procedure, X), init;
    LloydSettings settings = {cluster_count(node), (int64_t)start_count(node),
                              node_int(node, "max_iter"), node_real(node, "tol"), table_seed(node)};
    if (node->inputs[INIT]) {
        init = table_of(algebra->procedure, INIT);
        settings.init = &init;
        settings.starts = 1;
    }
    LloydResult best;
    TRY(lloyd_fit(algebra, x, &settings, &best));
    return write_outputs(algebra, x, &best);
}

static Status run_fit(Procedure *procedure) {
    return algebra_run(procedure, fit);
}

static const Op fit_op = {
    .name = "KMeansFit",
    .summary = "Clusters the rows of a table by k-means, as scikit-learn's KMeans does.",
    .example = "{\"inputs\": {\"X\": [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]}, "
               "\"attributes\": {\"n_clusters\": 2, \"random_state\": 0}}",
    .flags = OP_PROCEDURE,
    .inputs = PORTS({"X", .types = TABLE_TYPES},
                    {"init", .types = TABLE_TYPES, .flags = PORT_OPTIONAL | PORT_RESULT_OF_FIRST}),
    .outputs = PORTS(FIT_RESULT("cluster_centers"), FIT_OUTPUT("labels", TYPE(INT64)),
                     FIT_RESULT("inertia"), FIT_OUTPUT("n_iter", TYPE(INT64))),
    .attributes = ATTRIBUTES({"n_clusters", .kind = ATTRIBUTE_INT, .integer = 8},
                             {"n_init", .kind = ATTRIBUTE_REAL, .choices = CHOICES("auto")},
                             {"max_iter", .kind = ATTRIBUTE_INT, .integer = 300},
                             {"tol", .kind = ATTRIBUTE_REAL, .real = 1e-4}, RANDOM_STATE_ATTRIBUTE),
    .infer = infer_fit,
};
OP_REGISTER(fit_op);
ALGEBRA_CONDUCTORS(fit_op, run_fit);

static Status infer_predict(const Node *node, ValueType *outputs, Error *error) {
    TRY(table_check(node, X, 0, error));
    TRY(table_check(node, 1, 1, error));
    TRY(table_check_fitted(node, 1, 2, 2, error));
    outputs[0].shape = SHAPE(node->inputs[X]->shape.dims[0]);
    return STATUS_OK;
}

static bool expand_predict(Builder *builder, const Node *node, const Value **results) {
    const Value *x =
        build_cast(builder, node->inputs[X], typing_result_type(node->inputs[X]->dtype));
    const Value *centres = build_cast(builder, node->inputs[1], DTYPE_FP64);
    if (x == node->inputs[X] && centres == node->inputs[1])
        return false;
    build_like(builder, node, INPUTS(x, centres), NULL, results);
    return true;
}

static Status explain_fault(const Node *node, int64_t value, Error *error) {
    const char *name = node->op->inputs[value < 0].name;
    error_format(error, STATUS_INVALID_ARGUMENT,
                 "%s holds NaN, Infinity or a number too large to square at row %" PRId64
                 " (counting from 0); drop that row, or put finite numbers there",
                 name, value < 0 ? value - KMEANS_BAD_CENTRE : value);
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

const Op kmeans_predict_op = {
    .name = "KMeansPredict",
    .summary = "Labels each row with the index of its nearest centre.",
    .example = "{\"inputs\": {\"X\": [[0, 0], [12, 3], [2, 5], [7, 1]], "
               "\"cluster_centers\": [[10, 2], [1, 2], [3, 6]]}}",
    .inputs = PORTS({"X", .types = TABLE_TYPES}, FITTED_INPUT("cluster_centers")),
    .outputs = PORTS({"labels", .types = TYPE(INT64)}),
    .infer = infer_predict,
    .expand = expand_predict,
    .batch = batch_rows,
    .explain_fault = explain_fault,
};
OP_REGISTER(kmeans_predict_op);

Clusters kmeans_predict_clusters(const Node *node, const Launch *launch) {
    const Value *x = node->inputs[X];
    Clusters clusters = {
        .x = {NULL, x->dtype, x->shape.dims[0], x->shape.dims[1]},
        .centres = {NULL, node->inputs[1]->shape.dims[0], x->shape.dims[1]},
    };
    if (launch) {
        clusters.x.data = launch->inputs[X];
        clusters.centres.data = (double *)launch->inputs[1];
        clusters.labels = launch->outputs[0];
    }
    return clusters;
}
