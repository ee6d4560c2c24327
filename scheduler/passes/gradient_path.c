#include "scheduler/passes/gradient_path.h"

#include <stdlib.h>

#include "kernels/ops/gradient/markers.h"
#include "scheduler/passes/expand.h"

static void mark(unsigned char *marks, const Value *value, unsigned char bits) {
    if (value && dtype_in(value->dtype, TYPES_FLOAT))
        marks[value->id] |= bits;
}

bool path_wants(const unsigned char *marks, const Node *node, int input) {
    const Port *port = op_port_at(node->op->inputs, input);
    const Value *value = node->inputs[input];
    return value && marks[value->id] & PATH_VARIES && !(port && port->flags & PORT_HOST);
}

static bool varies(const unsigned char *marks, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (path_wants(marks, node, i))
            return true;
    return false;
}

static bool reaches(const unsigned char *marks, const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && marks[node->outputs[i]->id] & PATH_REACHES)
            return true;
    return false;
}

unsigned char *path_mark(const Graph *graph) {
    unsigned char *marks = calloc((size_t)graph->value_count + 1, 1);
    if (!marks)
        return NULL;
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = graph->nodes[index];
        if (node->op == &op_grad)
            mark(marks, node->inputs[0], PATH_ASKED | PATH_VARIES);
        else if (node->op == &op_seed)
            mark(marks, node->inputs[0], PATH_REACHES);
        else if (reaches(marks, node))
            for (int i = 0; i < node->input_count; i++)
                mark(marks, node->inputs[i], PATH_REACHES);
    }
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = graph->nodes[index];
        if (varies(marks, node))
            for (int i = 0; i < node->output_count; i++)
                mark(marks, node->outputs[i], PATH_VARIES);
    }
    return marks;
}

typedef struct Round {
    const unsigned char *marks;
    const Graph *graph;
    bool changed;
} Round;

static bool expand_on_path(Builder *builder, const Node *node, const Value **results,
                           void *context) {
    Round *round = context;
    const Node *old = round->graph->nodes[node->id];
    if (node->op->gradient || node->op->flags & OP_VIEW || !reaches(round->marks, old) ||
        !varies(round->marks, old))
        return false;
    if (!expand_node(builder, node, results, &round->changed)) {
        builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                     "%s has no gradient, and lies between a seed and a value whose gradient is "
                     "asked for; ask only for the gradients of values that come after it",
                     node->op->name);
        return false;
    }
    /* A result may be an input, or feed another result; its gradient must not include theirs. */
    for (int i = 0; i < node->output_count; i++)
        if (old->outputs[i] && round->marks[old->outputs[i]->id] & PATH_ASKED)
            results[i] = BUILD(builder, "Identity", results[i]);
    return true;
}

static Status expand_once(const Graph *graph, const Target *target, Graph **result, bool *again,
                          Error *error) {
    unsigned char *marks = path_mark(graph);
    if (!marks)
        return FAIL_NO_MEMORY(error);
    Round round = {marks, graph};
    Status status = rewrite_graph(graph, target->device, &target->options, expand_on_path, &round,
                                  result, error);
    *again = round.changed;
    free(marks);
    return status;
}

Status path_expand(const Graph *graph, const Target *target, Graph **result, Error *error) {
    return expand_in_rounds(graph, target, expand_once, result, error);
}
