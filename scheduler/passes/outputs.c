/* Outputs are packed together for the trip to the host, or written straight into a stored tensor's
 * buffer. Either way each needs memory that nothing else shares. */
#include <stdlib.h>

#include "scheduler/passes/passes.h"

static void separate(Builder *builder, bool *claimed) {
    Graph *graph = builder->graph;
    for (int i = 0; i < graph->output_count; i++) {
        const Value *output = graph->outputs[i];
        const Value *owner = value_behind_views(output);
        if (owner->kind == VALUE_COMPUTED && !claimed[owner->id]) {
            claimed[owner->id] = true;
            continue;
        }
        builder->source = output->producer ? output->producer : &(Node){0};
        graph->outputs[i] = BUILD(builder, "Copy", output);
        builder->source = NULL;
    }
}

Status pass_separate_outputs(const Graph *graph, const Target *target, Graph **result,
                             Error *error) {
    TRY(rewrite_graph(graph, target->device, &target->options, NULL, NULL, result, error));
    Builder builder = {*result, target->device, &target->options, .error = error};
    bool *claimed = calloc((size_t)builder.graph->value_count + 1, sizeof *claimed);
    if (builder_has(&builder, claimed))
        separate(&builder, claimed);
    free(claimed);
    if (builder.status != STATUS_OK) {
        graph_destroy(*result);
        *result = NULL;
    }
    return builder.status;
}
