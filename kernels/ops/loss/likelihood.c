/* NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. The target's class is picked by a mask and
 * a sum, which fuses with the softmax before it, forward and backward. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/ops/gradient/rules.h"
#include "kernels/ops/shape/gather.h"
#include "kernels/ops/single.h"

enum { SCORES, TARGET, WEIGHT };

/* A plan holds the list of the classes' numbers. */
enum { MOST_CLASSES = 1 << 22 };

static Status infer_labels(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    outputs[0].shape = node->inputs[1]->shape;
    return STATUS_OK;
}

static bool batch_labels(Builder *builder, const Node *node, const Batching *batching,
                         const Value **results) {
    (void)batching; /* the classes are a constant */
    build_like(builder, node, (Inputs){node->input_count, node->inputs}, NULL, results);
    return true;
}

static Status explain_label(const Node *node, int64_t index, Error *error) {
    int64_t classes = node->inputs[0]->shape.dims[0];
    return INVALID(error, "inputs",
                   "the target %" PRId64 " is not one of the %" PRId64
                   " classes, which count from 0, nor the ignore_index",
                   index < 0 ? index + classes : index, classes);
}

const Op gather_labels_op = {
    .name = "GatherLabels",
    .summary = "Gather from the numbers of the classes, whose fault speaks of targets.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"classes", .types = TYPE(INT32)}, {"indices", .types = TYPE(INT64)}),
    .outputs = PORTS({"labels", .types = TYPE(INT32)}),
    .attributes = ATTRIBUTES({"axis", .kind = ATTRIBUTE_INT}),
    .infer = infer_labels,
    .batch = batch_labels,
    .explain_fault = explain_label,
};
OP_REGISTER(gather_labels_op);

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Shape *scores = &node->inputs[SCORES]->shape, *target = &node->inputs[TARGET]->shape;
    const Port *ports = node->op->inputs;
    if (scores->rank < 2 || scores->dims[1] < 1 || scores->dims[1] > MOST_CLASSES)
        return INVALID_INPUT(error, node, SCORES,
                             "%s has shape %s, but needs a batch and then from 1 to %d classes",
                             ports[SCORES].name, shape_text(scores).text, MOST_CLASSES);
    Shape places = *scores;
    shape_remove(&places, 1);
    if (!shape_equal(target, &places))
        return INVALID_INPUT(error, node, TARGET,
                             "%s has shape %s, but must be %s: that of %s without the classes",
                             ports[TARGET].name, shape_text(target).text, shape_text(&places).text,
                             ports[SCORES].name);
    const Value *weight = node->inputs[WEIGHT];
    if (weight && !shape_equal(&weight->shape, &SHAPE(scores->dims[1])))
        return INVALID_INPUT(error, node, WEIGHT,
                             "%s has shape %s, but must be [%" PRId64 "]: one for each class",
                             ports[WEIGHT].name, shape_text(&weight->shape).text, scores->dims[1]);
    outputs[0].shape = node_chose(node, "reduction", "none") ? places : (Shape){0};
    if (node->output_count > 1)
        outputs[1].shape = *scores;
    return STATUS_OK;
}

static const Value *list_classes(Builder *builder, int64_t count) {
    int32_t *numbers = calloc((size_t)count + 1, sizeof *numbers);
    builder_has(builder, numbers);
    for (int32_t i = 0; numbers && i < count; i++)
        numbers[i] = i;
    const Value *classes = build_constant(builder, DTYPE_INT32, &SHAPE(count), numbers);
    free(numbers);
    return classes;
}

/* Faults on a target that is no class. Gather counts back from the end, so negative ones move
 * beyond its reach. */
static const Value *check_labels(Builder *builder, const Value *classes, const Value *target) {
    const Value *negative = single_apply(builder, "Less", target, 0);
    const Value *moved = single_apply(builder, "Sub", target, (double)classes->shape.dims[0]);
    return BUILD(builder, "GatherLabels", classes,
                 BUILD(builder, "Where", negative, moved, target));
}

/* `value` where `kept` is true, and zero elsewhere. NULL keeps everything. */
static const Value *mask(Builder *builder, const Value *kept, const Value *value) {
    return kept ? gradient_mask(builder, kept, value) : value;
}

static const Value *not_ignored(Builder *builder, const Node *node, const Value *target) {
    const Attribute *ignored = node_attribute(node, "ignore_index");
    if (!ignored->given)
        return NULL;
    const Value *index = build_constant(builder, DTYPE_INT64, &(Shape){0}, &ignored->integer);
    return BUILD(builder, "Not", BUILD(builder, "Equal", target, index));
}

static const Value *total(Builder *builder, const Value *value) {
    return build_sum_to(builder, value, (Shape){0});
}

/* Of logarithms of probabilities that have the widened type. */
static const Value *build_loss(Builder *builder, const Node *node, const Value *logs) {
    Shape places = node->inputs[SCORES]->shape, along = {.rank = places.rank - 1};
    for (int axis = 0; axis < along.rank; axis++)
        along.dims[axis] = axis == 0 ? places.dims[1] : 1;
    places.dims[1] = 1;

    const Value *target = build_cast(builder, node->inputs[TARGET], DTYPE_INT64);
    target = build_reshape(builder, target, places);
    const Value *kept = not_ignored(builder, node, target);
    const Value *classes = list_classes(builder, along.dims[0]);
    const Value *labels = check_labels(builder, classes, mask(builder, kept, target));
    const Value *chosen = BUILD(builder, "Equal", build_reshape(builder, classes, along), labels);
    const Value *picked = build_sum_to(builder, mask(builder, chosen, logs), places);

    const Value *weights = build_broadcast(builder, build_scalar(builder, logs->dtype, 1), places);
    if (node->inputs[WEIGHT])
        weights = BUILD(builder, "Gather", gradient_widen(builder, node->inputs[WEIGHT]), labels);
    const Value *losses = BUILD(builder, "Mul", BUILD(builder, "Neg", picked), weights);
    losses = mask(builder, kept, losses);
    if (node_chose(node, "reduction", "none"))
        return build_reshape(builder, losses, node->inputs[TARGET]->shape);
    const Value *sum = total(builder, losses);
    if (node_chose(node, "reduction", "sum"))
        return sum;
    return BUILD(builder, "Div", sum, total(builder, mask(builder, kept, weights)));
}

static bool expand_likelihood(Builder *builder, const Node *node, const Value **results) {
    const Value *logs = node->inputs[SCORES];
    results[0] =
        build_cast(builder, build_loss(builder, node, gradient_widen(builder, logs)), logs->dtype);
    return true;
}

static bool expand_cross_entropy(Builder *builder, const Node *node, const Value **results) {
    DType dtype = node->inputs[SCORES]->dtype;
    const Value *scores = gradient_widen(builder, node->inputs[SCORES]);
    const Value *logs = BUILD_WITH(builder, "LogSoftmax", INPUTS(scores), SET_INT("axis", 1));
    results[0] = build_cast(builder, build_loss(builder, node, logs), dtype);
    if (node->outputs[1])
        results[1] = build_cast(builder, logs, dtype);
    return true;
}

static const AttributeSpec attributes[] = {
    {"ignore_index", .kind = ATTRIBUTE_INT},
    {"reduction", .kind = ATTRIBUTE_CHOICE, .choices = CHOICES("mean", "sum", "none")},
    {0},
};

static const Op likelihood_op = {
    .name = "NegativeLogLikelihoodLoss",
    .aliases = "nll_loss",
    .summary = "Minus the log-probability of each target's class, weighted and reduced.",
    .example = "{\"inputs\": {\"input\": [[-1, -2], [-0.5, -3]], \"target\": [0, 0]}}",
    .inputs = PORTS({"input", .types = TYPES_FLOAT, .group = 1}, {"target", .types = TYPES_INDEX},
                    {"weight", .types = TYPES_FLOAT, .group = 1, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"loss", .types = TYPES_FLOAT, .group = 1}),
    .attributes = attributes,
    .infer = infer,
    .expand = expand_likelihood,
};
OP_REGISTER(likelihood_op);

static const Op cross_entropy_op = {
    .name = "SoftmaxCrossEntropyLoss",
    .aliases = "cross_entropy",
    .summary = "NegativeLogLikelihoodLoss of the LogSoftmax of scores along axis 1.",
    .example = "{\"inputs\": {\"scores\": [[1, 2], [0.5, -3]], \"labels\": [0, 0]}}",
    .inputs = PORTS({"scores", .types = TYPES_FLOAT, .group = 1}, {"labels", "target", TYPES_INDEX},
                    {"weights", "weight", TYPES_FLOAT, .group = 1, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"output", .types = TYPES_FLOAT, .group = 1},
                     {"log_prob", .types = TYPES_FLOAT, .group = 1, .flags = PORT_OPTIONAL}),
    .attributes = attributes,
    .infer = infer,
    .expand = expand_cross_entropy,
};
OP_REGISTER(cross_entropy_op);
