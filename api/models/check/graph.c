/* Carries what is known from a graph's inputs to its outputs. */
#include "api/models/check/checker.h"
#include "scheduler/passes/passes.h"
#include "scheduler/run/driver/cut.h"

/* One graph's tables, by the id of a value. */
typedef struct Walk {
    const Graph *graph;
    Known *known;
    bool *deciding;
    bool *needed;
} Walk;

/* Conditions and trip counts are the ports of control flow that come before the variadic one. */
static void mark_conditions(const Graph *graph, bool *deciding) {
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = graph->nodes[index];
        int count = node->op->flags & OP_CONTROL ? op_port_count(node->op->inputs) - 1 : 0;
        for (int i = 0; i < count; i++)
            if (node->inputs[i])
                deciding[node->inputs[i]->id] = true;
    }
}

static Status walk_begin(Checker *checker, const Graph *graph, Walk *walk) {
    size_t count = (size_t)graph->value_count;
    *walk = (Walk){graph, REGION_NEW(&checker->region, Known, count),
                   REGION_NEW(&checker->region, bool, count),
                   REGION_NEW(&checker->region, bool, count)};
    if (!walk->known || !walk->deciding || !walk->needed)
        return FAIL_NO_MEMORY(checker->error);
    for (int id = 0; id < graph->value_count; id++)
        if (graph->values[id]->kind == VALUE_CONSTANT)
            walk->known[id] = (Known){*graph->values[id], true};
    mark_conditions(graph, walk->deciding);
    pass_mark_deciding(graph, walk->deciding);
    graph_mark_needed(graph, walk->needed);
    return STATUS_OK;
}

/* Past the limits of planning, the check leaves the node alone. */
static bool can_afford(const Checker *checker, const Node *node) {
    Builder limits = {.error = &(Error){0}};
    return effort_check_ports(&limits, node) && effort_check_time(&limits, &checker->effort);
}

static Status visit_node(Checker *checker, Walk *walk, const Node *node, Region *scratch) {
    Visit visit = {node, REGION_NEW(scratch, Known, (size_t)node->input_count),
                   REGION_NEW(scratch, Known, (size_t)node->output_count),
                   node_has_marked_output(node, walk->deciding)};
    if (!visit.inputs || !visit.outputs)
        return FAIL_NO_MEMORY(checker->error);
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        visit.inputs[i] = walk->known[node->inputs[i]->id];
        visit.inputs[i].value.name = node->inputs[i]->name;
    }
    TRY(check_node(checker, &visit, scratch));
    if (node->op->flags & OP_CONTROL)
        TRY(check_control(checker, &visit, scratch));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            walk->known[node->outputs[i]->id] = visit.outputs[i];
    return STATUS_OK;
}

/* A graph that runs in segments never looks at the nodes that no output needs. */
static Status walk_nodes(Checker *checker, Walk *walk, bool in_segments) {
    for (int i = 0; i < walk->graph->node_count; i++) {
        const Node *node = walk->graph->nodes[i];
        if ((in_segments && !node_has_marked_output(node, walk->needed)) ||
            !can_afford(checker, node))
            continue;
        Region scratch = {0};
        Status status = visit_node(checker, walk, node, &scratch);
        region_destroy(&scratch);
        if (check_is_proof(status))
            node_locate_error(node, checker->error);
        if (check_is_proof(status) || status == STATUS_OUT_OF_MEMORY)
            return status;
    }
    return STATUS_OK;
}

Status check_graph(Checker *checker, const Graph *graph, const Known *inputs, Known *outputs) {
    Walk walk;
    TRY(walk_begin(checker, graph, &walk));
    for (int i = 0; i < graph->input_count; i++)
        walk.known[graph->inputs[i]->id] = inputs[i];
    TRY(walk_nodes(checker, &walk, graph != checker->main || cut_is_needed(graph, walk.deciding)));
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = walk.known[graph->outputs[i]->id];
    return STATUS_OK;
}
