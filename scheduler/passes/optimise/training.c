/* What the optimiser does for training: it fuses an optimiser's step, and says which graphs with
 * gradients may be rewritten. */
#include "kernels/ops/gradient/markers.h"
#include "kernels/ops/loss/optimisers.h"
#include "scheduler/passes/optimise/optimiser.h"

/* A rewrite keeps the function of the inputs, and so its gradients. It may pass over any other
 * value, or merge it with an equal one. */
bool training_allows_rewrites(const Graph *graph) {
    int others = 0;
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        ValueKind asked = node->op == &op_grad ? node->inputs[0]->kind : VALUE_REQUEST;
        if (asked == VALUE_CONSTANT || asked == VALUE_COMPUTED)
            return false;
        others += node->op != &op_grad && node->op != &op_seed;
    }
    return others > 1;
}

bool training_has_step(const Graph *graph) {
    for (int n = 0; n < graph->node_count; n++)
        if (optimisers_state_count(graph->nodes[n]->op) > 0)
            return true;
    return false;
}

void training_index(Optimiser *optimiser, const Graph *graph) {
    bool *weights = optimiser->weights;
    for (int id = 0; id < graph->value_count; id++)
        weights[id] = optimiser->fixed[id] || graph->values[id]->kind == VALUE_STORED;
    optimiser->last_seed = -1;
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        if (node->op == &op_seed)
            optimiser->last_seed = n;
        else if (node->op == &op_grad)
            weights[node->inputs[0]->id] = true;
    }
    for (int n = 0; n < graph->node_count; n++)
        if (match_op(graph->nodes[n], "Transpose"))
            weights[graph->nodes[n]->outputs[0]->id] |= weights[graph->nodes[n]->inputs[0]->id];
}

/* One tensor's step is better off in a generated kernel, with the work round it. A step that comes
 * before a seed may have to be differentiated. */
bool rule_fuse_step(Optimiser *optimiser, const Node *node) {
    if (optimisers_state_count(node->op) == 0 || optimisers_tensor_count(node) < 2 ||
        node->id < optimiser->last_seed)
        return false;
    Node step = *node;
    step.inputs = optimiser_ports(optimiser, node);
    if (!step.inputs)
        return true;
    const Value **results = step.inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        step.inputs[i] = optimiser_value(optimiser, node->inputs[i]);
    optimisers_build_fused(optimiser->builder, &step, results);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            optimiser->rewrite.mapped[node->outputs[i]->id] = results[i];
    return true;
}
