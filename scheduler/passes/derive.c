#include "scheduler/passes/derive.h"

#include <stdlib.h>

#include "kernels/core/util.h"

enum { NOT_DERIVED = -1, MOST_DEPTH = 32, MOST_GROWTH = 4 };

/* What is known of one value. */
typedef struct Lineage {
    int source;  /* an input that it depends on, or NOT_DERIVED; the only one unless `is_own` */
    bool is_own; /* its sources are a model's own */
    int paths;   /* then, the ways back to them, which bounds their number */
    size_t source_bytes;
    int depth;         /* nodes on the longest way back */
    bool is_converted; /* more than a view of the source */
    bool is_cut;       /* and the rest of the graph reads it */
    /* Its counterpart in the derivation being written. */
    const Graph *copied_into;
    const Value *copy;
} Lineage;

/* Only what a product's own expansion adds: the nodes that a request names are its to run. */
static bool is_conversion(const Node *node) {
    const Origin *origin = node->origin_count == 1 ? &node->origins[0] : NULL;
    return origin && origin->op->flags & OP_PRODUCT && !origin->backward && !origin->algorithm &&
           !(node->op->flags & OP_PRODUCT);
}

/* Indices and sizes often follow from a request's shapes, and would make a copy for each of those.
 * Integers can also be at fault, which only a plan's own steps can report. */
static bool is_weight_work(const Node *node) {
    for (int i = node->op->explain_fault ? 0 : 1; i < node->input_count; i++)
        if (node->inputs[i] && dtype_in(node->inputs[i]->dtype, TYPES_INTEGER) &&
            node->inputs[i]->dtype != DTYPE_INT8) /* which is a quantised weight */
            return false;
    return !node->op->evaluate && !(node->op->flags & (OP_PRODUCT | OP_RANDOM));
}

/* False when the two cannot be derived together. */
static bool inherit(Lineage *result, const Lineage *input) {
    bool is_first = result->source == NOT_DERIVED;
    bool both_own = result->is_own && input->is_own;
    if (input->source == NOT_DERIVED || !(is_first || both_own || result->source == input->source))
        return false;
    result->source = input->source;
    result->is_own = input->is_own;
    result->paths += input->is_own ? input->paths : 0;
    result->source_bytes = input->source_bytes + (both_own ? result->source_bytes : 0);
    result->depth = (int)max_i64(result->depth, input->depth + 1);
    result->is_converted |= input->is_converted;
    return result->depth <= MOST_DEPTH && result->paths <= DERIVATION_MAX_SOURCES;
}

static Lineage trace_node(const Node *node, const Lineage *lineages) {
    const Lineage none = {NOT_DERIVED};
    bool is_view = node->op->flags & OP_VIEW;
    Lineage result = {NOT_DERIVED, .is_converted = !is_view};
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (input && input->kind != VALUE_CONSTANT && !inherit(&result, &lineages[input->id]))
            return none;
    }
    bool may_move = is_view || is_conversion(node) || (result.is_own && is_weight_work(node));
    if (!may_move || node->output_count != 1 ||
        value_bytes(node->outputs[0]) > MOST_GROWTH * result.source_bytes)
        return none;
    return result;
}

/* Returns how many values are cut. */
static int trace(const Graph *graph, const Lifetime *lifetimes, Lineage *lineages) {
    for (int id = 0; id < graph->value_count; id++)
        lineages[id].source = NOT_DERIVED;
    for (int i = 0; i < graph->input_count; i++)
        if (lifetimes[i] != LIFETIME_BRIEF && graph->inputs[i]->kind == VALUE_STORED)
            lineages[graph->inputs[i]->id] =
                (Lineage){i, lifetimes[i] == LIFETIME_MODEL, 1, value_bytes(graph->inputs[i])};
    int cuts = 0;
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = graph->nodes[index];
        Lineage lineage = trace_node(node, lineages);
        if (lineage.source != NOT_DERIVED)
            lineages[node->outputs[0]->id] = lineage;
        for (int i = 0; lineage.source == NOT_DERIVED && i < node->input_count; i++) {
            Lineage *input = node->inputs[i] ? &lineages[node->inputs[i]->id] : NULL;
            if (input && input->is_converted && !input->is_cut) {
                input->is_cut = true;
                cuts++;
            }
        }
    }
    return cuts;
}

static const Value *add_stored_input(Builder *builder, const Value *like) {
    Value *input = graph_add_value(builder->graph, NULL, VALUE_STORED);
    if (!input || !graph_add_input(builder->graph, input)) {
        builder_has(builder, NULL);
        return like;
    }
    input->dtype = like->dtype;
    input->shape = like->shape;
    return input;
}

/* Recurses at most MOST_DEPTH deep. */
static const Value *copy_value(Builder *builder, const Value *value, Lineage *lineages,
                               Sources *sources) {
    if (value->kind == VALUE_CONSTANT)
        return build_constant(builder, value->dtype, &value->shape, value->constant);
    Lineage *lineage = &lineages[value->id];
    if (lineage->copied_into == builder->graph)
        return lineage->copy;
    const Node *node = value->producer;
    const Value **inputs =
        REGION_NEW(&builder->graph->region, const Value *, node ? node->input_count : 0);
    if (!builder_has(builder, inputs))
        return value;
    if (node) {
        for (int i = 0; i < node->input_count; i++)
            inputs[i] =
                node->inputs[i] ? copy_value(builder, node->inputs[i], lineages, sources) : NULL;
        build_like(builder, node, (Inputs){node->input_count, inputs}, NULL, &lineage->copy);
    } else {
        lineage->copy = add_stored_input(builder, value);
        sources->inputs[sources->count++] = lineage->source;
    }
    lineage->copied_into = builder->graph;
    return lineage->copy;
}

static Status write_derivation(const Value *value, Lineage *lineages, const Target *target,
                               Derivation *derivation, Error *error) {
    /* With no origins, equal conversions in different requests have equal graphs. */
    Builder builder = {graph_create(), target->device, &target->options, &(Node){0},
                       .error = error};
    *derivation = (Derivation){.graph = builder.graph};
    if (builder_has(&builder, builder.graph) &&
        !graph_add_output(builder.graph,
                          copy_value(&builder, value, lineages, &derivation->sources)))
        builder_has(&builder, NULL);
    return builder.status;
}

Status pass_derive(const Graph *graph, const Lifetime *lifetimes, const Target *target,
                   Graph **result, Derivation **derivations, int *count, Error *error) {
    Lineage *lineages = calloc((size_t)graph->value_count + 1, sizeof *lineages);
    int cuts = lineages ? trace(graph, lifetimes, lineages) : 0;
    *count = 0;
    *derivations = calloc((size_t)cuts + 1, sizeof **derivations);
    if (!lineages || !*derivations) {
        free(lineages);
        return FAIL_NO_MEMORY(error);
    }
    Rewrite rewrite;
    Builder *builder = &rewrite.builder;
    rewrite_begin(&rewrite, graph, target->device, &target->options, error);
    for (int i = 0; i < graph->node_count; i++) {
        rewrite_node(&rewrite, graph->nodes[i], NULL, NULL);
        const Value *value = graph->nodes[i]->outputs[0];
        if (builder->status != STATUS_OK || !value || !lineages[value->id].is_cut)
            continue;
        builder->status =
            write_derivation(value, lineages, target, &(*derivations)[(*count)++], error);
        rewrite.mapped[value->id] = add_stored_input(builder, value);
    }
    free(lineages);
    return rewrite_finish(&rewrite, result);
}
