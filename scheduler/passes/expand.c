/* Expansion: composite ops become the simple ones that fusion, batching and the kernels know. */
#include "scheduler/passes/passes.h"

enum { MOST_ROUNDS = 16 };

static void check_results(Builder *builder, const Node *node, const Value *const *results) {
    for (int i = 0; i < node->output_count && builder->status == STATUS_OK; i++) {
        const Value *wanted = node->outputs[i];
        const Value *got = results[i];
        if (wanted &&
            (!got || got->dtype != wanted->dtype || !shape_equal(&got->shape, &wanted->shape)))
            builder_fail(builder, STATUS_INTERNAL, NULL,
                         "the expansion of %s changed the type or shape of output %d",
                         node->op->name, i);
    }
}

static bool expand_node(Builder *builder, const Node *node, const Value **results, void *changed) {
    if (!node->op->expand || !node->op->expand(builder, node, results))
        return false;
    check_results(builder, node, results);
    *(bool *)changed = true;
    return true;
}

static bool may_expand(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op->expand)
            return true;
    return false;
}

Status pass_expand(const Graph *graph, const Target *target, Graph **result, Error *error) {
    Graph *current = NULL;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        bool changed = false;
        Graph *next;
        Status status = rewrite_graph(current ? current : graph, target->device, &target->options,
                                      expand_node, &changed, &next, error);
        graph_destroy(current);
        TRY(status);
        current = next;
        if (!changed || !may_expand(current)) {
            *result = current;
            return STATUS_OK;
        }
    }
    graph_destroy(current);
    return FAIL(error, STATUS_INTERNAL, "ops are still expanding after %d rounds", MOST_ROUNDS);
}
