#include "scheduler/passes/plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "scheduler/passes/autotune.h"
#include "scheduler/passes/choose.h"

/* Batching rules may use composite ops, and may take an epilogue apart. */
static Status batch(const Graph *graph, int requests, const Target *target, Graph **result,
                    Error *error) {
    Graph *batched = NULL;
    Graph *expanded = NULL;
    Status status = pass_batch(graph, requests, target, &batched, error);
    if (status == STATUS_OK)
        status = pass_expand(batched, target, &expanded, error);
    if (status == STATUS_OK)
        status = pass_epilogue(expanded, target, result, error);
    graph_destroy(batched);
    graph_destroy(expanded);
    return status;
}

static Status lower(const Graph *expanded, int requests, const Target *target, Graph **result,
                    Error *error) {
    Graph *merged = NULL;
    Graph *batched = NULL;
    Graph *fused = NULL;
    Status status = pass_epilogue(expanded, target, &merged, error);
    if (status == STATUS_OK && requests > 1)
        status = batch(merged, requests, target, &batched, error);
    if (status == STATUS_OK)
        status = pass_fuse(batched ? batched : merged, target, &fused, error);
    if (status == STATUS_OK)
        status = pass_separate_outputs(fused, target, result, error);
    graph_destroy(merged);
    graph_destroy(batched);
    graph_destroy(fused);
    return status;
}

static bool needs_step(const Node *node) {
    for (int i = 0; !(node->op->flags & OP_VIEW) && i < node->output_count; i++)
        if (node->outputs[i] && shape_count(&node->outputs[i]->shape) > 0)
            return true;
    return false;
}

/* Refuses at once what can never fit, before any library is asked about it. */
static Status check_sizes(const Node *node, const Device *device, Error *error) {
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        if (output && value_bytes(output) > device->memory_limit)
            return FAIL(error, STATUS_OUT_OF_MEMORY,
                        "a result of the shape %s needs %zu bytes, and %s allows %zu; send a "
                        "smaller request, or raise --memory-limit if the device has more memory",
                        shape_text(&output->shape).text, value_bytes(output), device->name,
                        device->memory_limit);
    }
    return STATUS_OK;
}

/* A network repeats its layers, and a library may take a second to prepare each. */
static bool borrow_step(Plan *plan, const Node *node) {
    enum { MOST_LOOKED_BACK = 32 };
    if (!(node->op->flags & OP_PRODUCT))
        return false;
    for (int i = plan->step_count - 1; i >= 0 && i >= plan->step_count - MOST_LOOKED_BACK; i--) {
        if (!tuning_same_problem(plan->steps[i].kernel.node, node))
            continue;
        Step *step = &plan->steps[plan->step_count++];
        *step = plan->steps[i];
        step->kernel.node = node;
        step->borrows = true;
        return true;
    }
    return false;
}

static Status prepare_step(Plan *plan, const Node *node, const Target *target, Error *error) {
    TRY(watch_check(error));
    TRY(check_sizes(node, target->device, error));
    plan->draws |= (node->op->flags & OP_RANDOM) != 0;
    if (borrow_step(plan, node))
        return STATUS_OK;
    Problem problem = {node, target->device, &target->options};
    Step *step = &plan->steps[plan->step_count];
    Tuning tuning;
    bool tunable = autotune_applies(&problem);
    bool tuned = tunable && autotune_recall(&problem, &step->kernel, &tuning);
    if (!tuned)
        TRY(choose_kernel(&problem, &step->kernel, error));
    plan->step_count++;
    if (tunable && !tuned && target->tuning_stream) {
        pthread_mutex_lock(target->scratch_lock);
        tuned = autotune_measure(&problem, target, &step->kernel, &tuning);
        pthread_mutex_unlock(target->scratch_lock);
    }
    plan->tunable |= tunable && !tuned && !target->tuning_stream;
    if (!tuned)
        return STATUS_OK;
    size_t bytes = (size_t)tuning.count * sizeof(Measurement);
    step->measurements = region_copy(&plan->graph->region, tuning.measurements, bytes);
    step->measurement_count = tuning.count;
    return step->measurements ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Status prepare_steps(Plan *plan, const Target *target, Error *error) {
    Graph *graph = plan->graph;
    int most_ports = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        most_ports = (int)max_i64(most_ports, node->input_count + node->output_count);
    }
    plan->steps = REGION_NEW(&graph->region, Step, graph->node_count);
    plan->addresses = REGION_NEW(&graph->region, void *, most_ports);
    if (!plan->steps || !plan->addresses)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        Status status = needs_step(node) ? prepare_step(plan, node, target, error) : STATUS_OK;
        if (status != STATUS_OK) {
            node_locate_error(node, error);
            return status;
        }
    }
    return STATUS_OK;
}

static Status load_constants(Plan *plan, Error *error) {
    if (plan->constant_bytes == 0)
        return STATUS_OK;
    TRY(device_allocate(plan->device, plan->constant_bytes, &plan->constants, error));
    char *base = buffer_data(plan->constants);
    for (int id = 0; id < plan->graph->value_count; id++) {
        const Value *value = plan->graph->values[id];
        if (value->kind == VALUE_CONSTANT && plan->places[id].space == SPACE_CONSTANT)
            TRY(device_transfer(plan->device, base + plan->places[id].offset, value->constant,
                                value_bytes(value), error));
    }
    return STATUS_OK;
}

static Status build(Plan *plan, const Graph *expanded, const bool *kept, const Target *target,
                    Error *error) {
    device_attach(target->device);
    TRY(lower(expanded, plan->requests, target, &plan->graph, error));
    TRY(prepare_steps(plan, target, error));
    TRY(plan_lay_out(plan, kept, error));
    return load_constants(plan, error);
}

Status plan_create(const Graph *expanded, int requests, const bool *kept, const Target *target,
                   Plan **plan, Error *error) {
    Plan *created = malloc(sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY(error);
    *created = (Plan){.device = target->device, .requests = requests};
    pthread_mutex_init(&created->launch_lock, NULL);
    Status status = build(created, expanded, kept, target, error);
    if (status == STATUS_OK)
        *plan = created;
    else
        plan_destroy(created);
    return status;
}

void plan_destroy(Plan *plan) {
    if (!plan)
        return;
    device_attach(plan->device);
    for (int i = 0; i < plan->step_count; i++)
        if (!plan->steps[i].borrows)
            kernel_destroy(&plan->steps[i].kernel);
    buffer_release(plan->constants);
    graph_destroy(plan->graph);
    pthread_mutex_destroy(&plan->launch_lock);
    free(plan);
}

void *plan_address(const Plan *plan, const Value *value, const PlanMemory *memory) {
    const Place *place = value ? &plan->places[value->id] : &(Place){SPACE_NONE};
    switch (place->space) {
    case SPACE_ARENA:
        return memory->arena + place->offset;
    case SPACE_EXTERNAL:
        return memory->externals[place->offset];
    case SPACE_CONSTANT:
        return (char *)buffer_data(plan->constants) + place->offset;
    default:
        return NULL;
    }
}

int plan_external(const Plan *plan, const Value *value) {
    const Place *place = value ? &plan->places[value->id] : NULL;
    return place && place->space == SPACE_EXTERNAL ? (int)place->offset : -1;
}

static Status launch_step(Plan *plan, int index, Stream *stream, const PlanMemory *memory,
                          Error *error) {
    const Step *step = &plan->steps[index];
    const Node *node = step->kernel.node;
    void **outputs = plan->addresses + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        plan->addresses[i] = plan_address(plan, node->inputs[i], memory);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = plan_address(plan, node->outputs[i], memory);
    Launch launch = {
        .stream = stream,
        .inputs = (const void *const *)plan->addresses,
        .outputs = outputs,
        .workspace = memory->arena + step->workspace_offset,
        .fault = memory->fault,
        .step = index + 1,
        .draws = memory->draws,
    };
    Status status = plan->device->backend->launch(&step->kernel, &launch, error);
    if (status != STATUS_OK)
        node_locate_error(node, error);
    return status;
}

Status plan_launch(Plan *plan, int first, int end, Stream *stream, const PlanMemory *memory,
                   Error *error) {
    Status status = STATUS_OK;
    TRY(watch_lock(&plan->launch_lock, error));
    for (int i = first; i < end && status == STATUS_OK; i++)
        status = launch_step(plan, i, stream, memory, error);
    pthread_mutex_unlock(&plan->launch_lock);
    return status;
}

/* A first launch loads code, which must not happen during another stream's capture. */
static Status launch_held(Plan *plan, int first, int end, Stream *stream, const PlanMemory *memory,
                          Error *error) {
    device_hold_captures(plan->device);
    Status status = plan_launch(plan, first, end, stream, memory, error);
    device_allow_captures(plan->device);
    return status;
}

Status plan_launch_uncaptured(Plan *plan, Stream *stream, const PlanMemory *memory,
                              int64_t *step_ns, Error *error) {
    if (!step_ns)
        return launch_held(plan, 0, plan->step_count, stream, memory, error);
    enum { BEFORE = PLAN_FIRST_MARK, AFTER };
    const Backend *backend = plan->device->backend;
    for (int step = 0; step < plan->step_count; step++) {
        TRY(backend->mark(stream, BEFORE, error));
        TRY(launch_held(plan, step, step + 1, stream, memory, error));
        TRY(backend->mark(stream, AFTER, error));
        TRY(backend->wait(stream, AFTER, error));
        step_ns[step] += backend->elapsed_ns(stream, BEFORE, AFTER);
    }
    return STATUS_OK;
}

Status plan_check_fault(const Plan *plan, const Fault *fault, Error *error) {
    if (fault->step == 0)
        return STATUS_OK;
    bool known = fault->step > 0 && fault->step <= plan->step_count;
    const Node *node = known ? plan->steps[fault->step - 1].kernel.node : NULL;
    if (!node || !node->op->explain_fault)
        return FAIL(error, STATUS_INTERNAL, "step %" PRId64 " raised a fault", fault->step);
    Status status = node->op->explain_fault(node, fault->value, error);
    node_locate_error(node, error);
    return status;
}
