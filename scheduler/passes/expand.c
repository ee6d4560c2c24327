/* Expansion: composite ops become the simple ones that fusion, batching and the kernels know. */
#include "scheduler/passes/expand.h"

#include "kernels/core/util.h"
#include "scheduler/passes/effort.h"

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

bool expand_node(Builder *builder, const Node *node, const Value **results, void *changed) {
    if (!effort_check_nodes(builder))
        return false;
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

Status expand_in_rounds(const Graph *graph, const Target *target, ExpandRound round, Graph **result,
                        Error *error) {
    Graph *current = NULL;
    for (int done = 0; done < MOST_ROUNDS; done++) {
        bool again = false;
        Graph *next;
        Status status = round(current ? current : graph, target, &next, &again, error);
        graph_destroy(current);
        TRY(status);
        current = next;
        if (!again) {
            *result = current;
            return STATUS_OK;
        }
    }
    graph_destroy(current);
    return FAIL(error, STATUS_INTERNAL, "ops are still expanding after %d rounds", MOST_ROUNDS);
}

typedef struct Round {
    Effort effort;
    bool changed;
} Round;

static bool expand_in_time(Builder *builder, const Node *node, const Value **results,
                           void *context) {
    Round *round = context;
    return effort_check_time(builder, &round->effort) &&
           expand_node(builder, node, results, &round->changed);
}

static Status expand_once(const Graph *graph, const Target *target, Graph **result, bool *again,
                          Error *error) {
    Round round = {effort_begin()};
    TRY(rewrite_graph(graph, target->device, &target->options, expand_in_time, &round, result,
                      error));
    *again = round.changed && may_expand(*result);
    return STATUS_OK;
}

static Status expand_all(const Graph *graph, const Target *target, Graph **result, Error *error) {
    return expand_in_rounds(graph, target, expand_once, result, error);
}

/* A rule may repeat a whole forward node or a part of its expansion, hence the two merges. */
static Status expand_with_gradients(const Graph *graph, const Target *target, Graph **result,
                                    Error *error) {
    typedef Status (*Pass)(const Graph *, const Target *, Graph **, Error *);
    static const Pass passes[] = {pass_gradient, pass_share, expand_all, pass_share};
    Graph *current = NULL;
    for (int i = 0; i < COUNT_OF(passes); i++) {
        Graph *next;
        Status status = passes[i](current ? current : graph, target, &next, error);
        graph_destroy(current);
        TRY(status);
        current = next;
    }
    *result = current;
    return STATUS_OK;
}

Status pass_expand(const Graph *graph, const Target *target, Graph **result, Error *error) {
    if (pass_has_gradients(graph))
        return expand_with_gradients(graph, target, result, error);
    return expand_all(graph, target, result, error);
}
