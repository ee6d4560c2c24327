/* The fusion pass. It indexes the graph, grows groups from its end towards its start, and then
 * writes the nodes and groups in the order of their places (fuse_group.h). */
#include "kernels/ops/fused/fused.h"
#include "scheduler/passes/fuse_group.h"
#include "scheduler/passes/origins.h"
#include "scheduler/passes/passes.h"

typedef struct Pass {
    Region region;
    Fusion fusion;
    FusedNode **fused; /* by place */
    Rewrite rewrite;
} Pass;

static const Value *source_of(const Pass *pass, const Value *value) {
    return pass->fusion.sources[value->id];
}

static void classify_node(Pass *pass, const Node *node) {
    Fusion *fusion = &pass->fusion;
    Role role = fuse_role(node);
    fusion->roles[node->id] = role;
    fusion->groups[node->id] = NO_GROUP;
    fusion->places[node->id] = node->id;
    fusion->follows_reduction[node->id] = role == ROLE_REDUCE;
    if (role == ROLE_VIEW)
        fusion->sources[node->outputs[0]->id] = source_of(pass, node->inputs[0]);
    for (int i = 0; role == ROLE_ELEMENTWISE && i < node->input_count; i++) {
        const Value *input = source_of(pass, node->inputs[i]);
        if (input->producer && fusion->follows_reduction[input->producer->id] &&
            shape_count(&input->shape) == shape_count(&node->outputs[0]->shape))
            fusion->follows_reduction[node->id] = true;
    }
}

/* Moves each value's cursor on by one for each of its readers, listing them if there is a list. */
static void visit_readers(const Pass *pass, int *cursors, const Node **list) {
    const Graph *graph = pass->fusion.graph;
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        for (int i = 0; pass->fusion.roles[n] != ROLE_VIEW && i < node->input_count; i++) {
            if (!node->inputs[i])
                continue;
            int at = cursors[source_of(pass, node->inputs[i])->id]++;
            if (list)
                list[at] = node;
        }
    }
}

static bool list_readers(Pass *pass) {
    Fusion *fusion = &pass->fusion;
    int values = fusion->graph->value_count;
    int *cursors = REGION_NEW(&pass->region, int, values);
    if (!cursors)
        return false;
    visit_readers(pass, cursors, NULL);
    for (int id = 0; id < values; id++) {
        fusion->first_reader[id + 1] = fusion->first_reader[id] + cursors[id];
        cursors[id] = fusion->first_reader[id];
    }
    fusion->readers = REGION_NEW(&pass->region, const Node *, fusion->first_reader[values]);
    if (fusion->readers)
        visit_readers(pass, cursors, fusion->readers);
    return fusion->readers != NULL;
}

static bool index_graph(Pass *pass) {
    Fusion *fusion = &pass->fusion;
    const Graph *graph = fusion->graph;
    Region *region = &pass->region;
    fusion->sources = REGION_NEW(region, const Value *, graph->value_count);
    fusion->returned = REGION_NEW(region, bool, graph->value_count);
    fusion->first_reader = REGION_NEW(region, int, graph->value_count + 1);
    fusion->roles = REGION_NEW(region, Role, graph->node_count);
    fusion->follows_reduction = REGION_NEW(region, bool, graph->node_count);
    fusion->groups = REGION_NEW(region, int, graph->node_count);
    fusion->places = REGION_NEW(region, int, graph->node_count);
    pass->fused = REGION_NEW(region, FusedNode *, graph->node_count);
    if (!fusion->sources || !fusion->returned || !fusion->first_reader || !fusion->roles ||
        !fusion->follows_reduction || !fusion->groups || !fusion->places || !pass->fused)
        return false;

    for (int id = 0; id < graph->value_count; id++)
        fusion->sources[id] = graph->values[id];
    for (int n = 0; n < graph->node_count; n++)
        classify_node(pass, graph->nodes[n]);
    for (int i = 0; i < graph->output_count; i++)
        fusion->returned[source_of(pass, graph->outputs[i])->id] = true;
    return list_readers(pass);
}

static Status form_groups(Pass *pass, Error *error) {
    Fusion *fusion = &pass->fusion;
    Terms *terms = REGION_NEW(&pass->region, Terms, 1);
    if (!terms || !index_graph(pass))
        return FAIL_NO_MEMORY(error);
    for (int n = fusion->graph->node_count - 1; n >= 0; n--) {
        const Node *root = fusion->graph->nodes[n];
        if (!fuse_awaits_group(fusion, root))
            continue;
        if (!fuse_grow_group(fusion, root, terms))
            return FAIL(error, STATUS_INTERNAL, "%s does not fit a kernel", root->op->name);
        FusedNode *fused = REGION_NEW(&pass->region, FusedNode, 1);
        if (!fused)
            return FAIL_NO_MEMORY(error);
        fuse_write_program(terms, fused);
        pass->fused[fusion->places[n]] = fused;
    }
    return STATUS_OK;
}

/* A view is written when first read, since its source may have moved to a later place. */
static void write_view(Pass *pass, const Value *value) {
    Rewrite *rewrite = &pass->rewrite;
    if (!value || source_of(pass, value) == value || rewrite->mapped[value->id])
        return;
    const Value *source = rewrite_value(rewrite, source_of(pass, value));
    rewrite->builder.source = value->producer;
    rewrite->mapped[value->id] = build_reshape(&rewrite->builder, source, value->shape);
    rewrite->builder.source = NULL;
}

static void write_group(Rewrite *rewrite, const FusedNode *fused) {
    const Value *inputs[PROGRAM_MAX_LOADS];
    ValueType types[PROGRAM_MAX_STORES];
    for (int i = 0; i < fused->input_count; i++)
        inputs[i] = rewrite_value(rewrite, fused->inputs[i]);
    for (int i = 0; i < fused->output_count; i++)
        types[i] = (ValueType){fused->outputs[i]->dtype, fused->outputs[i]->shape};
    Node *node = build_typed(&rewrite->builder, &op_fused, (Inputs){fused->input_count, inputs},
                             fused->output_count, types, &fused->program, sizeof fused->program);
    if (!node)
        return;
    for (int i = 0; i < fused->output_count; i++)
        rewrite->mapped[fused->outputs[i]->id] = node->outputs[i];
    origins_unite(&rewrite->builder, node, fused->members, fused->member_count);
}

static void write_graph(Pass *pass) {
    const Fusion *fusion = &pass->fusion;
    const Graph *graph = fusion->graph;
    const Builder *builder = &pass->rewrite.builder;
    for (int n = 0; n < graph->node_count && builder->status == STATUS_OK; n++) {
        const Node *node = graph->nodes[n];
        if (pass->fused[n])
            write_group(&pass->rewrite, pass->fused[n]);
        if (fusion->groups[n] != NO_GROUP || fusion->roles[n] == ROLE_VIEW)
            continue;
        for (int i = 0; i < node->input_count; i++)
            write_view(pass, node->inputs[i]);
        rewrite_node(&pass->rewrite, node, NULL, NULL);
    }
    for (int i = 0; i < graph->output_count && builder->status == STATUS_OK; i++)
        write_view(pass, graph->outputs[i]);
}

Status pass_fuse(const Graph *graph, const Target *target, Graph **result, Error *error) {
    Pass pass = {.fusion = {.graph = graph, .across_origins = target->options.fusion}};
    Status status = form_groups(&pass, error);
    if (status == STATUS_OK) {
        rewrite_begin(&pass.rewrite, graph, target->device, &target->options, error);
        write_graph(&pass);
        status = rewrite_finish(&pass.rewrite, result);
    }
    region_destroy(&pass.region);
    return status;
}
