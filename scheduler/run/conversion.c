#include "scheduler/run/conversion.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "scheduler/passes/derive.h"
#include "scheduler/run/plan_key.h"

/* What is on disk is taken for weights. A result that a run stored is likely to be replaced before
 * a copy of it would pay, and a request with no data of its own is asking for the whole work. */
static bool find_lasting(const Job *job, bool *lasting) {
    bool any_lasting = false;
    bool any_data = false;
    for (int i = 0; i < job->graph->input_count; i++) {
        const StoredTensor *stored = job->inputs[i].stored;
        lasting[i] =
            stored && (stored_info(stored)->persistent || stored_info(stored)->is_constant);
        any_lasting |= lasting[i];
        any_data |= !stored;
    }
    return any_lasting && any_data;
}

static Status plan_conversions(Conversions *conversions, const Derivation *derivations, int count,
                               const Target *target, Error *error) {
    conversions->list = calloc((size_t)count + 1, sizeof(Conversion));
    if (!conversions->list)
        return FAIL_NO_MEMORY(error);
    Target fusing = {target->device, plan_options_default()};
    for (int i = 0; i < count; i++) {
        Conversion *conversion = &conversions->list[conversions->count++];
        conversion->source = derivations[i].source;
        plan_key_add_graph(&conversion->recipe, derivations[i].graph);
        if (conversion->recipe.failed)
            return FAIL_NO_MEMORY(error);
        TRY(plan_create(derivations[i].graph, 1, (const bool[]){true}, &fusing, &conversion->plan,
                        error));
    }
    return STATUS_OK;
}

Status conversions_extract(Conversions *conversions, const Job *job, const Target *target,
                           Graph **graph, Error *error) {
    bool *lasting = REGION_NEW(&(*graph)->region, bool, job->graph->input_count);
    if (!lasting)
        return FAIL_NO_MEMORY(error);
    if (!find_lasting(job, lasting))
        return STATUS_OK;
    Graph *rest;
    Derivation *derivations;
    int count;
    Status status = pass_derive(*graph, lasting, target, &rest, &derivations, &count, error);
    if (status == STATUS_OK) {
        graph_destroy(*graph);
        *graph = rest;
        status = plan_conversions(conversions, derivations, count, target, error);
    }
    for (int i = 0; i < count; i++)
        graph_destroy(derivations[i].graph);
    free(derivations);
    return status;
}

void conversions_destroy(Conversions *conversions) {
    for (int i = 0; i < conversions->count; i++) {
        text_destroy(&conversions->list[i].recipe);
        plan_destroy(conversions->list[i].plan);
    }
    free(conversions->list);
}

static Status convert(Plan *plan, StoredTensor *source, Buffer *copy, Stream *stream, Fault *fault,
                      Error *error) {
    void *externals[2];
    PlanMemory memory = {.externals = externals, .fault = fault};
    const Place *input = &plan->places[plan->graph->inputs[0]->id];
    if (input->space == SPACE_EXTERNAL)
        TRY(stored_address(source, plan->device, &externals[input->offset], error));
    externals[plan->places[plan->graph->outputs[0]->id].offset] = buffer_data(copy);
    Buffer *arena;
    TRY(device_allocate(plan->device, plan->arena_bytes, &arena, error));
    memory.arena = buffer_data(arena);
    device_hold_captures(plan->device);
    Status launched = plan_launch(plan, 0, plan->step_count, stream, &memory, error);
    device_allow_captures(plan->device);
    Error later;
    Status finished = stream_finish(stream, launched == STATUS_OK ? error : &later);
    buffer_release(arena);
    return launched == STATUS_OK ? finished : launched;
}

Status conversion_address(const Conversion *conversion, Job *job, Stream *stream, Fault *fault,
                          void **address, Error *error) {
    Plan *plan = conversion->plan;
    StoredTensor *source = job->inputs[conversion->source].stored;
    *address = stored_find_conversion(source, plan->device, &conversion->recipe);
    if (*address)
        return STATUS_OK;
    int64_t started_at = clock_ns();
    Buffer *copy;
    TRY(device_allocate(plan->device, value_bytes(plan->graph->outputs[0]), &copy, error));
    Status status = convert(plan, source, copy, stream, fault, error);
    if (status == STATUS_OK)
        status =
            stored_keep_conversion(source, plan->device, &conversion->recipe, copy, address, error);
    buffer_release(copy);
    job->report.timing.prepare += clock_ns() - started_at;
    return status;
}
