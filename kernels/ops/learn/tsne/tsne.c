/* The op TSNE. */
#include "kernels/ops/learn/tsne/tsne.h"

#include <inttypes.h>
#include <math.h>

#include "kernels/core/util.h"

/* Each is sorted twice over, and counted in an int. */
enum { MOST_AFFINITIES = 1000000000 };

int64_t tsne_neighbour_count(const Node *node) {
    int64_t rows = node->inputs[0]->shape.dims[0];
    return min_i64(rows - 1, (int64_t)(3 * node_real(node, "perplexity") + 1));
}

static Status check_perplexity(const Node *node, Error *error) {
    int64_t rows = node->inputs[0]->shape.dims[0];
    double perplexity = node_real(node, "perplexity");
    if (!(perplexity > 0 && perplexity < (double)rows))
        return INVALID(error, "attributes.perplexity",
                       "perplexity is %g, but must be above 0 and less than the %" PRId64
                       " rows of X",
                       perplexity, rows);
    int64_t neighbours = tsne_neighbour_count(node);
    if (rows * neighbours > MOST_AFFINITIES)
        return FAIL_AT(error, STATUS_TOO_LARGE, "attributes.perplexity",
                       "a perplexity of %g takes %" PRId64 " neighbours for each of %" PRId64
                       " rows, but there may be at most %d in all; lower it, or send fewer rows",
                       perplexity, neighbours, rows, MOST_AFFINITIES);
    return STATUS_OK;
}

static Status check_descent(const Node *node, Error *error) {
    TRY(table_check_range(node, "max_iter", TSNE_EXAGGERATED_STEPS, INT32_MAX, error));
    TRY(table_check_range(node, "n_iter_without_progress", -1, INT32_MAX, error));
    const Attribute *rate = node_attribute(node, "learning_rate");
    if (rate->given && !(rate->real > 0 && rate->real <= 1e30))
        return INVALID(error, "attributes.learning_rate",
                       "learning_rate is %g, but must be above 0 and at most 1e30; leave it out to "
                       "have it chosen",
                       rate->real);
    double exaggeration = node_real(node, "early_exaggeration");
    if (!(exaggeration >= 1 && exaggeration <= 1e30))
        return INVALID(error, "attributes.early_exaggeration",
                       "early_exaggeration is %g, but must be from 1 to 1e30", exaggeration);
    if (!(node_real(node, "min_grad_norm") >= 0))
        return INVALID(error, "attributes.min_grad_norm",
                       "min_grad_norm is %g, but must be at least 0",
                       node_real(node, "min_grad_norm"));
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(table_check(node, 0, 2, error));
    TRY(table_check_range(node, "n_components", 1, 3, error));
    TRY(table_check_seed(node, error));
    TRY(check_perplexity(node, error));
    TRY(check_descent(node, error));
    const Shape *shape = &node->inputs[0]->shape;
    int64_t components = node_int(node, "n_components");
    if (node_chose(node, "init", "pca") && components > min_i64(shape->dims[0], shape->dims[1]))
        return INVALID(error, "attributes.n_components",
                       "X has shape %s, and so fewer than %" PRId64
                       " principal components to start "
                       "from; lower n_components, or set init to \"random\"",
                       shape_text(shape).text, components);
    outputs[TSNE_EMBEDDING].shape = SHAPE(shape->dims[0], components);
    outputs[TSNE_DIVERGENCE].shape = (Shape){0};
    return STATUS_OK;
}

const Op tsne_op = {
    .name = "TSNE",
    .aliases = "t-sne",
    .summary = "Embeds the rows of a table in one to three dimensions, keeping neighbours close.",
    .example = "{\"inputs\": {\"X\": [[0, 0, 0], [0, 1, 1], [1, 0, 1], [8, 9, 9], [9, 8, 9], "
               "[9, 9, 8]]}, \"attributes\": {\"perplexity\": 2, \"random_state\": 0}}",
    .flags = OP_PROCEDURE,
    .inputs = PORTS({"X", .types = TABLE_TYPES}),
    .outputs = PORTS(FIT_OUTPUT("embedding", TYPE(FP32)), FIT_OUTPUT("kl_divergence", TYPE(FP32))),
    .attributes =
        ATTRIBUTES({"n_components", .kind = ATTRIBUTE_INT, .integer = 2},
                   {"perplexity", .kind = ATTRIBUTE_REAL, .real = 30},
                   {"max_iter", "n_iter", ATTRIBUTE_INT, .integer = 1000},
                   {"learning_rate", .kind = ATTRIBUTE_REAL, .choices = CHOICES("auto")},
                   RANDOM_STATE_ATTRIBUTE,
                   {"init", .kind = ATTRIBUTE_CHOICE, .choices = CHOICES("pca", "random")},
                   {"early_exaggeration", .kind = ATTRIBUTE_REAL, .real = 12},
                   {"n_iter_without_progress", .kind = ATTRIBUTE_INT, .integer = 300},
                   {"min_grad_norm", .kind = ATTRIBUTE_REAL, .real = 1e-7}),
    .infer = infer,
};
OP_REGISTER(tsne_op);
