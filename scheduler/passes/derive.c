#include "scheduler/passes/derive.h"

#include <stdlib.h>

#include "kernels/core/util.h"

enum { NOT_DERIVED = -1, MOST_DEPTH = 32, MOST_GROWTH = 4 };

/* What is known of one value. */
typedef struct Lineage {
    int source;        /* the only input that it depends on, or NOT_DERIVED */
    int depth;         /* nodes between the two */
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

static Lineage trace_node(const Graph *graph, const Node *node, const Lineage *lineages) {
    const Lineage none = {NOT_DERIVED};
    bool is_view = node->op->flags & OP_VIEW;
    if (node->output_count != 1 || !(is_view || is_conversion(node)))
        return none;
    Lineage result = {NOT_DERIVED, .is_converted = !is_view};
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || node->inputs[i]->kind == VALUE_CONSTANT)
            continue;
        const Lineage *input = &lineages[node->inputs[i]->id];
        if (input->source == NOT_DERIVED ||
            (result.source != NOT_DERIVED && result.source != input->source))
            return none;
        result.source = input->source;
        result.depth = (int)max_i64(result.depth, input->depth + 1);
        result.is_converted |= input->is_converted;
    }
    if (result.source == NOT_DERIVED || result.depth > MOST_DEPTH)
        return none;
    size_t most_bytes = MOST_GROWTH * value_bytes(graph->inputs[result.source]);
    return value_bytes(node->outputs[0]) <= most_bytes ? result : none;
}

/* Returns how many values are cut. */
static int trace(const Graph *graph, const bool *lasting, Lineage *lineages) {
    for (int id = 0; id < graph->value_count; id++)
        lineages[id].source = NOT_DERIVED;
    for (int i = 0; i < graph->input_count; i++)
        if (lasting[i] && graph->inputs[i]->kind == VALUE_STORED)
            lineages[graph->inputs[i]->id].source = i;
    int cuts = 0;
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = graph->nodes[index];
        Lineage lineage = trace_node(graph, node, lineages);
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
static const Value *copy_value(Builder *builder, const Value *value, Lineage *lineages) {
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
            inputs[i] = node->inputs[i] ? copy_value(builder, node->inputs[i], lineages) : NULL;
        build_like(builder, node, (Inputs){node->input_count, inputs}, NULL, &lineage->copy);
    } else {
        lineage->copy = add_stored_input(builder, value);
    }
    lineage->copied_into = builder->graph;
    return lineage->copy;
}

static Status write_derivation(const Value *value, Lineage *lineages, const Target *target,
                               Derivation *derivation, Error *error) {
    /* With no origins, equal conversions in different requests have equal graphs. */
    Builder builder = {graph_create(), target->device, &target->options, &(Node){0},
                       .error = error};
    *derivation = (Derivation){lineages[value->id].source, builder.graph};
    if (builder_has(&builder, builder.graph) &&
        !graph_add_output(builder.graph, copy_value(&builder, value, lineages)))
        builder_has(&builder, NULL);
    return builder.status;
}

Status pass_derive(const Graph *graph, const bool *lasting, const Target *target, Graph **result,
                   Derivation **derivations, int *count, Error *error) {
    Lineage *lineages = calloc((size_t)graph->value_count + 1, sizeof *lineages);
    int cuts = lineages ? trace(graph, lasting, lineages) : 0;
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
