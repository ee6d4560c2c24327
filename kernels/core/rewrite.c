/* Carrying one graph over into a new one, node by node: the frame of every pass. */
#include <stdlib.h>

#include "kernels/core/builder.h"
#include "kernels/core/watch.h"

static void copy_input(Rewrite *rewrite, const Value *old) {
    Builder *builder = &rewrite->builder;
    Value *value = graph_add_value(builder->graph, old->name, old->kind);
    if (!value || !graph_add_input(builder->graph, value)) {
        builder_has(builder, NULL);
        return;
    }
    value->dtype = old->dtype;
    value->shape = old->shape;
    rewrite->mapped[old->id] = value;
    if (old->kind != VALUE_CONSTANT)
        return;
    value->constant = region_copy(&builder->graph->region, old->constant, value_bytes(old));
    builder_has(builder, value->constant);
}

void rewrite_begin(Rewrite *rewrite, const Graph *from, const Device *device,
                   const PlanOptions *options, Error *error) {
    *rewrite = (Rewrite){
        .builder = {.graph = graph_create(), .device = device, .options = options, .error = error},
        .from = from,
        .mapped = calloc((size_t)from->value_count + 1, sizeof(const Value *)),
    };
    Builder *builder = &rewrite->builder;
    if (!builder_has(builder, builder->graph) || !builder_has(builder, rewrite->mapped))
        return;
    for (int i = 0; i < from->input_count && builder->status == STATUS_OK; i++)
        copy_input(rewrite, from->inputs[i]);
}

const Value *rewrite_value(Rewrite *rewrite, const Value *old) {
    Builder *builder = &rewrite->builder;
    if (!old)
        return NULL;
    if (builder->status == STATUS_OK) {
        const Value **mapped = &rewrite->mapped[old->id];
        if (!*mapped && old->kind == VALUE_CONSTANT)
            *mapped = build_constant(builder, old->dtype, &old->shape, old->constant);
        if (*mapped)
            return *mapped;
    }
    return builder_fail(builder, STATUS_INTERNAL, NULL, "a pass read a value before it was made");
}

/* `ports` has room for the node's inputs and then its results. */
static void carry_over(Rewrite *rewrite, const Node *old, RewriteRule rule, void *context,
                       const Value **ports) {
    Builder *builder = &rewrite->builder;
    const Value **results = ports + old->input_count;
    Node node = *old;
    node.inputs = ports;
    for (int i = 0; i < old->input_count; i++)
        node.inputs[i] = rewrite_value(rewrite, old->inputs[i]);
    if (builder->status != STATUS_OK)
        return;
    if (!rule || !rule(builder, &node, results, context))
        build_like(builder, &node, (Inputs){node.input_count, node.inputs}, NULL, results);
    for (int i = 0; i < old->output_count; i++)
        if (old->outputs[i])
            rewrite->mapped[old->outputs[i]->id] = results[i];
}

void rewrite_node(Rewrite *rewrite, const Node *old, RewriteRule rule, void *context) {
    Builder *builder = &rewrite->builder;
    if (builder->status == STATUS_OK)
        builder->status = watch_check(builder->error);
    if (builder->status != STATUS_OK)
        return;
    const Value **ports = calloc((size_t)old->input_count + old->output_count + 1, sizeof *ports);
    builder->source = old;
    if (builder_has(builder, ports))
        carry_over(rewrite, old, rule, context, ports);
    builder->source = NULL;
    free(ports);
    if (builder->status != STATUS_OK)
        node_locate_error(old, builder->error);
}

/* Whether anything needs the node. Optional outputs that nothing needs are no longer wanted. */
static bool trim_node(Node *node, const bool *needed) {
    bool any = false;
    for (int i = 0; i < node->output_count; i++) {
        const Port *port = op_port_at(node->op->outputs, i);
        if (node->outputs[i] && needed[node->outputs[i]->id])
            any = true;
        else if (port && port->flags & PORT_OPTIONAL)
            node->outputs[i] = NULL;
    }
    return any;
}

/* `needed` is by value id, and starts all false. */
static void drop_dead_nodes(Graph *graph, bool *needed) {
    for (int i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i]->id] = true;
    for (int i = graph->node_count - 1; i >= 0; i--) {
        Node *node = graph->nodes[i];
        if (!trim_node(node, needed)) {
            graph->nodes[i] = NULL;
            continue;
        }
        for (int input = 0; input < node->input_count; input++)
            if (node->inputs[input])
                needed[node->inputs[input]->id] = true;
    }
    int kept = 0;
    for (int i = 0; i < graph->node_count; i++) {
        if (!graph->nodes[i])
            continue;
        graph->nodes[i]->id = kept;
        graph->nodes[kept++] = graph->nodes[i];
    }
    graph->node_count = kept;
}

Status rewrite_finish(Rewrite *rewrite, Graph **graph) {
    Builder *builder = &rewrite->builder;
    for (int i = 0; i < rewrite->from->output_count && builder->status == STATUS_OK; i++) {
        const Value *output = rewrite_value(rewrite, rewrite->from->outputs[i]);
        builder_has(builder, graph_add_output(builder->graph, output) ? output : NULL);
    }
    if (builder->status == STATUS_OK) {
        bool *needed = calloc((size_t)builder->graph->value_count + 1, sizeof *needed);
        if (builder_has(builder, needed))
            drop_dead_nodes(builder->graph, needed);
        free(needed);
    }
    free(rewrite->mapped);
    if (builder->status != STATUS_OK) {
        graph_destroy(builder->graph);
        builder->graph = NULL;
    }
    *graph = builder->graph;
    return builder->status;
}

Status rewrite_graph(const Graph *from, const Device *device, const PlanOptions *options,
                     RewriteRule rule, void *context, Graph **graph, Error *error) {
    Rewrite rewrite;
    rewrite_begin(&rewrite, from, device, options, error);
    for (int i = 0; i < from->node_count; i++)
        rewrite_node(&rewrite, from->nodes[i], rule, context);
    return rewrite_finish(&rewrite, graph);
}
