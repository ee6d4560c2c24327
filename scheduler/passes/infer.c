/* The first pass: types and shapes for every value, interleaved with computing on the host those
 * values that later shapes depend on. */
#include <stdlib.h>

#include "kernels/core/util.h"
#include "scheduler/passes/evaluate.h"
#include "scheduler/passes/passes.h"

#define MOST_FOLDED_BYTES MIB

static bool has_deciding_output(const Node *node, const bool *deciding) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && deciding[node->outputs[i]->id])
            return true;
    return false;
}

void pass_mark_deciding(const Graph *graph, bool *deciding) {
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = graph->nodes[index];
        bool folds = has_deciding_output(node, deciding);
        for (int i = 0; i < node->input_count; i++) {
            const Port *port = op_port_at(node->op->inputs, i);
            if (node->inputs[i] && (folds || (port && port->flags & PORT_HOST)))
                deciding[node->inputs[i]->id] = true;
        }
    }
}

/* Replaces the results of a node, whose inputs are all constants, by constants. */
static void fold(Builder *builder, const Node *node, const Value **results) {
    for (int i = 0; i < node->output_count; i++)
        if (results[i] && value_bytes(results[i]) > MOST_FOLDED_BYTES)
            builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                         "its result %s decides a shape, and such a value can take at most %zu "
                         "bytes; compute it in a request of its own",
                         shape_text(&results[i]->shape).text, MOST_FOLDED_BYTES);
    Tensor *tensors = REGION_NEW(&builder->graph->region, Tensor, node->output_count);
    if (!builder_has(builder, tensors))
        return;
    builder->status = evaluate_node(node, tensors, builder->error);
    for (int i = 0; i < node->output_count; i++) {
        if (results[i])
            results[i] =
                build_constant(builder, tensors[i].dtype, &tensors[i].shape, tensors[i].data);
        tensor_release(&tensors[i]);
    }
}

static bool infer_node(Builder *builder, const Node *node, const Value **results, void *deciding) {
    if (!has_deciding_output(node, deciding))
        return false;
    build_like(builder, node, (Inputs){node->input_count, node->inputs}, NULL, results);
    fold(builder, node, results);
    return true;
}

static void make_constant(Builder *builder, int input, const void *data) {
    Value *value = builder->graph->values[builder->graph->inputs[input]->id];
    value->kind = VALUE_CONSTANT;
    value->constant = region_copy(&builder->graph->region, data, value_bytes(value));
    builder_has(builder, value->constant);
}

Status pass_infer(const Graph *graph, const void *const *data, const Target *target, Graph **result,
                  Error *error) {
    bool *deciding = calloc((size_t)graph->value_count + 1, sizeof *deciding);
    if (!deciding)
        return FAIL_NO_MEMORY(error);
    pass_mark_deciding(graph, deciding);
    Rewrite rewrite;
    rewrite_begin(&rewrite, graph, target->device, &target->options, error);
    for (int i = 0; i < graph->input_count && rewrite.builder.status == STATUS_OK; i++)
        if (deciding[graph->inputs[i]->id] && graph->inputs[i]->kind != VALUE_CONSTANT)
            make_constant(&rewrite.builder, i, data[i]);
    for (int i = 0; i < graph->node_count; i++)
        rewrite_node(&rewrite, graph->nodes[i], infer_node, deciding);
    free(deciding);
    return rewrite_finish(&rewrite, result);
}
