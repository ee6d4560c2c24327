/* DecisionTreeFit and RandomForestFit: their declarations, and what their attributes mean. */
#include "kernels/ops/learn/forest/fit_ops.h"

#include <inttypes.h>

#include "kernels/core/util.h"

static bool is_forest(const Node *node) {
    return node->op == &random_forest_fit_op;
}

static Status check_max_features(const Node *node, int64_t features, Error *error) {
    const Attribute *given = node_attribute(node, "max_features");
    bool is_whole = given->real == floor(given->real);
    if (given->choice || (given->real > 0 && given->real <= (is_whole ? (double)features : 1)))
        return STATUS_OK;
    return INVALID(error, "attributes.max_features",
                   "max_features is %g, but must be a count from 1 to %" PRId64
                   " (the columns of X), a fraction up to 1.0, \"sqrt\", \"log2\" or \"all\"",
                   given->real, features);
}

static uint32_t max_features_of(const Node *node, uint32_t features) {
    const Attribute *given = node_attribute(node, "max_features");
    bool takes_root = is_forest(node) && node_chose(node, "task", "classification");
    double count = features;
    if (!given->choice)
        count = given->integer || given->real > 1 ? given->real : given->real * features;
    else if (node_chose(node, "max_features", "log2"))
        count = log2(features);
    else if (node_chose(node, "max_features", "sqrt") ||
             (takes_root && node_chose(node, "max_features", "auto")))
        count = sqrt(features);
    return count < 1 ? 1 : (uint32_t)count;
}

static Status check_inputs(const Node *node, Error *error) {
    TRY(table_check(node, FIT_X, 1, error));
    TRY(table_check_targets(node, FIT_Y, error));
    const Shape *x = &node->inputs[FIT_X]->shape;
    const Value *y = node->inputs[FIT_Y];
    if (x->dims[0] > FOREST_MOST_ROWS || x->dims[1] > FOREST_MOST_FEATURES)
        return INVALID(error, "inputs.X", "X has shape %s, but may be at most [%d, %d]",
                       shape_text(x).text, FOREST_MOST_ROWS, FOREST_MOST_FEATURES);
    if (shape_count(&y->shape) != x->dims[0])
        return FAIL_AT(error, STATUS_UNSUPPORTED, "inputs.y",
                       "y has shape %s, but trees take one target for each row; fit each column "
                       "of y on its own",
                       shape_text(&y->shape).text);
    if (y->dtype == DTYPE_BYTES && node_chose(node, "task", "regression"))
        return INVALID(error, "inputs.y", "y is text, so the task must be \"classification\"");
    return STATUS_OK;
}

static Status infer_fit(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_inputs(node, error));
    const Value *x = node->inputs[FIT_X];
    if (is_forest(node))
        TRY(table_check_range(node, "n_estimators", 1, FOREST_MOST_TREES, error));
    TRY(table_check_range(node, "max_depth", 1, INT32_MAX, error));
    TRY(table_check_range(node, "min_samples_split", 2, INT32_MAX, error));
    TRY(table_check_range(node, "min_samples_leaf", 1, INT32_MAX, error));
    TRY(check_max_features(node, x->shape.dims[1], error));
    outputs[FIT_IMPORTANCES] = (ValueType){typing_result_type(x->dtype), SHAPE(x->shape.dims[1])};
    return table_check_seed(node, error);
}

Training training_of(const Node *node) {
    const Shape *x = &node->inputs[FIT_X]->shape;
    return (Training){
        .rows = (uint32_t)x->dims[0],
        .features = (uint32_t)x->dims[1],
        .trees = is_forest(node) ? (uint32_t)node_int(node, "n_estimators") : 1,
        .max_depth = (uint32_t)min_i64(node_int(node, "max_depth"), FOREST_MOST_DEPTH),
        .min_samples_split = (uint32_t)node_int(node, "min_samples_split"),
        .min_samples_leaf = (uint32_t)node_int(node, "min_samples_leaf"),
        .max_features = max_features_of(node, (uint32_t)x->dims[1]),
        .bootstrap = is_forest(node) && node_int(node, "bootstrap"),
        .seed = forest_hash(table_seed(node), 0),
    };
}

static const Port inputs[] = {
    [FIT_X] = {"X", .types = TABLE_TYPES},
    [FIT_Y] = {"y", .types = FOREST_LABEL_TYPES},
    {0},
};

static const Port outputs[] = {
    [FIT_FOREST] = FIT_OUTPUT("forest", TYPE(UINT8)),
    [FIT_IMPORTANCES] = FIT_RESULT("feature_importances"),
    {0},
};

enum { ONLY_FOR_FORESTS = 2 };

static const AttributeSpec attributes[] = {
    {"n_estimators", NULL, ATTRIBUTE_INT, .integer = 100},
    {"bootstrap", NULL, ATTRIBUTE_FLAG, .integer = 1},
    [ONLY_FOR_FORESTS] = {"task", NULL, ATTRIBUTE_CHOICE, .required = true,
                          .choices = CHOICES("classification", "regression")},
    {"max_depth", NULL, ATTRIBUTE_INT, .integer = FOREST_MOST_DEPTH},
    {"max_features", NULL, ATTRIBUTE_REAL, .choices = CHOICES("auto", "sqrt", "log2", "all")},
    {"min_samples_leaf", NULL, ATTRIBUTE_INT, .integer = 1},
    {"min_samples_split", NULL, ATTRIBUTE_INT, .integer = 2},
    RANDOM_STATE_ATTRIBUTE,
    {0},
};

#define EXAMPLE_INPUTS \
    "{\"inputs\": {\"X\": [[0, 1], [1, 3], [4, 2], [5, 0]], \"y\": [7, 7, 9, 9]}, "

const Op decision_tree_fit_op = {
    .name = "DecisionTreeFit",
    .summary = "Fits a decision tree, for classes or for regression.",
    .example = EXAMPLE_INPUTS "\"attributes\": {\"task\": \"classification\"}}",
    .flags = OP_PROCEDURE,
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes + ONLY_FOR_FORESTS,
    .infer = infer_fit,
};
OP_REGISTER(decision_tree_fit_op);

const Op random_forest_fit_op = {
    .name = "RandomForestFit",
    .summary = "Fits a random forest, for classes or for regression.",
    .example = EXAMPLE_INPUTS "\"attributes\": {\"task\": \"regression\", \"n_estimators\": 3}}",
    .flags = OP_PROCEDURE,
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .infer = infer_fit,
};
OP_REGISTER(random_forest_fit_op);
