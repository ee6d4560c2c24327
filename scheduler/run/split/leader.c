#include "scheduler/run/split/leader.h"

#include <stdlib.h>

#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/ops/gradient/markers.h"
#include "kernels/ops/shape/gather.h"
#include "scheduler/passes/passes.h"

/* How a value is read. */
enum { AS_DATA = 1, AS_WEIGHTS = 2, AS_SETTING = 4 };

static bool is_table(const Node *node, int input) {
    return node->op == &gather_op && input == 0 && node_int(node, "axis") == 0;
}

static bool is_weights(const Node *node, int input) {
    return is_table(node, input) || (input > 0 && node->op->flags & OP_PRODUCT);
}

/* An op's data is its first input, unless it treats them all alike. */
static bool is_data(const Node *node, int input, const Port *port) {
    if (node->op == &gather_op)
        return !is_table(node, input);
    return input == 0 || node->op->infer == elementwise_infer || port->flags & PORT_VARIADIC;
}

static bool makes_data(const Node *node, const unsigned char *uses) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && uses[node->outputs[i]->id] & AS_DATA)
            return true;
    return false;
}

/* Data is what flows into the seeded values, or with no seeds into the outputs. */
static void mark_uses(const Graph *graph, unsigned char *uses) {
    bool learns = pass_has_gradients(graph);
    for (int i = 0; !learns && i < graph->output_count; i++)
        uses[graph->outputs[i]->id] = AS_DATA;
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = graph->nodes[index];
        bool passes_data = node->op == &op_seed || makes_data(node, uses);
        for (int i = 0; i < node->input_count; i++) {
            const Port *port = op_port_at(node->op->inputs, i);
            if (!node->inputs[i] || !port)
                continue;
            unsigned char *use = &uses[node->inputs[i]->id];
            *use |= port->flags & PORT_HOST ? AS_SETTING : is_weights(node, i) ? AS_WEIGHTS : 0;
            *use |= passes_data && is_data(node, i, port) ? AS_DATA : 0;
        }
    }
}

static int64_t minibatch_rows(const Job *job, int input) {
    const StepInput *supply = job->repeat ? &job->repeat->inputs[input] : NULL;
    return supply && supply->supply == SUPPLY_ROWS ? supply->rows : 0;
}

/* Higher is likelier; 0 rules it out. */
static int score(const Job *job, int input, unsigned use) {
    const Value *value = job->graph->inputs[input];
    const StoredTensor *stored = job->inputs[input].stored;
    if (value->shape.rank == 0 || value->dtype == DTYPE_BYTES || use & AS_SETTING ||
        (stored && stored_info(stored)->is_constant))
        return 0;
    const bool merits[] = {use & AS_DATA, minibatch_rows(job, input) > 0, !(use & AS_WEIGHTS),
                           !stored};
    int score = 0;
    for (size_t i = 0; i < sizeof merits; i++)
        score = 2 * score + merits[i];
    return score * (SHAPE_MAX_RANK + 1) + value->shape.rank;
}

Status leader_find(const Job *job, int *input, int64_t *rows, Error *error) {
    const Graph *graph = job->graph;
    unsigned char *uses = calloc((size_t)graph->value_count + 1, 1);
    if (!uses)
        return FAIL_NO_MEMORY(error);
    mark_uses(graph, uses);
    *input = -1;
    *rows = 0;
    for (int i = 0, best = 0; i < graph->input_count; i++) {
        int own = score(job, i, uses[graph->inputs[i]->id]);
        if (own > best) {
            best = own;
            *input = i;
            *rows =
                minibatch_rows(job, i) ? minibatch_rows(job, i) : graph->inputs[i]->shape.dims[0];
        }
    }
    free(uses);
    return STATUS_OK;
}
