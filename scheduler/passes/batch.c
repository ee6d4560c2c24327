/* Batching: the request's own inputs gain a leading axis, and each op's rule carries it through.
 * Every result is checked to be exactly one request's result with that axis in front. */
#include <stdlib.h>

#include "kernels/core/batching.h"
#include "scheduler/passes/passes.h"

typedef struct BatchPass {
    int count;
    bool *has_axis; /* by the id of an old value */
    const Node *old;
} BatchPass;

static void check_result(Builder *builder, const Batching *batching, const Value *single,
                         const Value *result) {
    Shape wanted = batch_shape(builder, batching, single->shape);
    if (!result || result->dtype != single->dtype || !shape_equal(&result->shape, &wanted))
        builder_fail(builder, STATUS_INTERNAL, NULL, "its batching rule lost the request axis");
}

static bool batch_node(Builder *builder, const Node *node, const Value **results, void *context) {
    BatchPass *pass = context;
    bool *has_axis = REGION_NEW(&builder->graph->region, bool, node->input_count);
    if (!builder_has(builder, has_axis))
        return true;
    bool any = false;
    for (int i = 0; i < node->input_count; i++) {
        has_axis[i] = pass->old->inputs[i] && pass->has_axis[pass->old->inputs[i]->id];
        any |= has_axis[i];
    }
    if (!any)
        return false;
    Batching batching = {pass->count, has_axis};
    if (!node->op->batch || !node->op->batch(builder, node, &batching, results))
        builder_fail(builder, STATUS_UNSUPPORTED, NULL, "it cannot serve several requests at once");
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        check_result(builder, &batching, node->outputs[i], results[i]);
        pass->has_axis[node->outputs[i]->id] = true;
    }
    return true;
}

static void add_axis_to_inputs(Rewrite *rewrite, BatchPass *pass) {
    Builder *builder = &rewrite->builder;
    for (int i = 0; i < rewrite->from->input_count && builder->status == STATUS_OK; i++) {
        Value *input = builder->graph->values[builder->graph->inputs[i]->id];
        if (input->kind != VALUE_REQUEST)
            continue;
        input->shape = batch_shape(builder, &(Batching){.count = pass->count}, input->shape);
        if (builder->status == STATUS_OK)
            builder->status = shape_check(&input->shape, builder->error);
        pass->has_axis[rewrite->from->inputs[i]->id] = true;
    }
}

/* An output that no request's data reaches is the same for all, and each gets a copy. */
static void spread_shared_outputs(Rewrite *rewrite, BatchPass *pass) {
    Builder *builder = &rewrite->builder;
    for (int i = 0; i < rewrite->from->output_count; i++) {
        const Value *old = rewrite->from->outputs[i];
        if (pass->has_axis[old->id])
            continue;
        builder->source = old->producer ? old->producer : &(Node){0};
        Shape shape = batch_shape(builder, &(Batching){.count = pass->count}, old->shape);
        rewrite->mapped[old->id] = build_broadcast(builder, rewrite_value(rewrite, old), shape);
        pass->has_axis[old->id] = true;
        builder->source = NULL;
    }
}

Status pass_batch(const Graph *graph, int count, const Target *target, Graph **result,
                  Error *error) {
    BatchPass pass = {count, calloc((size_t)graph->value_count + 1, sizeof(bool)), NULL};
    if (!pass.has_axis)
        return FAIL_NO_MEMORY(error);
    Rewrite rewrite;
    rewrite_begin(&rewrite, graph, target->device, &target->options, error);
    add_axis_to_inputs(&rewrite, &pass);
    for (int i = 0; i < graph->node_count; i++) {
        pass.old = graph->nodes[i];
        rewrite_node(&rewrite, pass.old, batch_node, &pass);
    }
    spread_shared_outputs(&rewrite, &pass);
    free(pass.has_axis);
    return rewrite_finish(&rewrite, result);
}
