/* A node is evaluated as a plan of its own on the CPU, so folding means exactly what running does.
 */
#include "scheduler/passes/evaluate.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/cpu.h"
#include "scheduler/passes/plan.h"

/* Opened on first use, and tried again if memory was short then. */
static Status open_host(Device **opened, Error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Device *host;
    pthread_mutex_lock(&lock);
    Status status = host ? STATUS_OK : cpu_open(&(DeviceSettings){0}, &host, error);
    *opened = host;
    pthread_mutex_unlock(&lock);
    return status;
}

static Status graph_of_node(const Node *node, const Target *target, Graph **graph, Error *error) {
    /* With no origin, errors are left for the caller to locate. */
    Builder builder = {graph_create(), target->device, &target->options, &(Node){0},
                       .error = error};
    if (!builder_has(&builder, builder.graph))
        return builder.status;
    *graph = builder.graph;
    const Value **inputs = REGION_NEW(&builder.graph->region, const Value *, node->input_count);
    const Value **outputs = REGION_NEW(&builder.graph->region, const Value *, node->output_count);
    if (!builder_has(&builder, inputs) || !builder_has(&builder, outputs))
        return builder.status;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (input && input->kind == VALUE_CONSTANT)
            inputs[i] = build_constant(&builder, input->dtype, &input->shape, input->constant);
        else if (input) /* PORT_SHAPE_ONLY */
            inputs[i] = build_zeros_like(&builder, input);
    }
    build_like(&builder, node, (Inputs){node->input_count, inputs}, NULL, outputs);
    for (int i = 0; i < node->output_count; i++)
        if (outputs[i] && !graph_add_output(builder.graph, outputs[i]))
            builder_has(&builder, NULL);
    return builder.status;
}

static Status run(Plan *plan, char *arena, const Node *node, Tensor *results, Error *error) {
    Fault fault = {0};
    PlanMemory memory = {.arena = arena, .fault = &fault};
    /* The plain CPU back end only reads the clock through a stream, so any thread may use this. */
    TRY(plan_launch(plan, 0, plan->step_count, plan->device->transfer_stream, &memory, error));
    TRY(plan_check_fault(plan, &fault, error));
    const Value *const *output = plan->graph->outputs;
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        TRY(tensor_create((*output)->dtype, &(*output)->shape, &results[i], error));
        memcpy(results[i].data, plan_address(plan, *output++, &memory), results[i].bytes);
    }
    return STATUS_OK;
}

static Status evaluate_on_constants(const Node *node, Tensor *results, Error *error) {
    Tensor *inputs = calloc((size_t)node->input_count + 1, sizeof *inputs);
    if (!inputs)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (input)
            inputs[i] =
                (Tensor){input->dtype, input->shape, (void *)input->constant, value_bytes(input)};
    }
    Status status = evaluate_host_op(node, inputs, results, error);
    free(inputs);
    return status;
}

Status evaluate_node(const Node *node, Tensor *results, Error *error) {
    if (node->op->evaluate)
        return evaluate_on_constants(node, results, error);
    Device *host;
    TRY(open_host(&host, error));
    Target target = {host, plan_options_default()};
    Graph *graph = NULL;
    Graph *expanded = NULL;
    Plan *plan = NULL;
    Buffer *arena = NULL;
    Status status = graph_of_node(node, &target, &graph, error);
    if (status == STATUS_OK)
        status = pass_expand(graph, &target, &expanded, error);
    if (status == STATUS_OK)
        status = plan_create(expanded, 1, NULL, &target, &plan, error);
    if (status == STATUS_OK)
        status = device_allocate(host, plan->arena_bytes, &arena, error);
    if (status == STATUS_OK)
        status = run(plan, buffer_data(arena), node, results, error);
    buffer_release(arena);
    plan_destroy(plan);
    graph_destroy(expanded);
    graph_destroy(graph);
    return status;
}
