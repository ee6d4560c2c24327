#include "scheduler/run/conversion.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/plan_key.h"

/* What is on disk is taken for weights. A result that a run stored is likely to be replaced before
 * a copy of it would pay, and a request with no data of its own is asking for the whole work. In a
 * loop, whatever is stored lasts for all its steps. */
static bool find_lifetimes(const Job *job, Lifetime *lifetimes) {
    bool any_data = false;
    for (int i = 0; i < job->graph->input_count; i++)
        any_data |= !job->inputs[i].stored;
    bool any_lasting = false;
    for (int i = 0; i < job->graph->input_count; i++) {
        const StoredTensor *stored = job->inputs[i].stored;
        if (stored && stored_info(stored)->is_constant)
            lifetimes[i] = LIFETIME_MODEL;
        else if (stored && (job->is_step || (stored_info(stored)->persistent && any_data)))
            lifetimes[i] = LIFETIME_LASTING;
        any_lasting |= lifetimes[i] != LIFETIME_BRIEF;
    }
    return any_lasting;
}

/* The other sources are a model's weights, whose names stand for their data. */
static void write_recipe(Text *recipe, const Derivation *derivation, const Job *job) {
    plan_key_add_graph(recipe, derivation->graph);
    for (int i = 1; i < derivation->sources.count; i++) {
        const char *name = stored_info(job->inputs[derivation->sources.inputs[i]].stored)->name;
        text_append(recipe, name, strlen(name) + 1);
    }
}

static Status plan_conversions(Conversions *conversions, const Derivation *derivations, int count,
                               const Job *job, const Target *target, Error *error) {
    conversions->list = calloc((size_t)count + 1, sizeof(Conversion));
    if (!conversions->list)
        return FAIL_NO_MEMORY(error);
    Target fusing = {target->device, plan_options_default()};
    for (int i = 0; i < count; i++) {
        Conversion *conversion = &conversions->list[conversions->count++];
        conversion->sources = derivations[i].sources;
        write_recipe(&conversion->recipe, &derivations[i], job);
        if (conversion->recipe.failed)
            return FAIL_NO_MEMORY(error);
        TRY(plan_create(derivations[i].graph, 1, (const bool[]){true}, &fusing, &conversion->plan,
                        error));
    }
    return STATUS_OK;
}

Status conversions_extract(Conversions *conversions, const Job *job, const Target *target,
                           Graph **graph, Error *error) {
    Lifetime *lifetimes = REGION_NEW(&(*graph)->region, Lifetime, job->graph->input_count);
    if (!lifetimes)
        return FAIL_NO_MEMORY(error);
    if (!find_lifetimes(job, lifetimes))
        return STATUS_OK;
    Graph *rest;
    Derivation *derivations;
    int count;
    Status status = pass_derive(*graph, lifetimes, target, &rest, &derivations, &count, error);
    if (status == STATUS_OK) {
        graph_destroy(*graph);
        *graph = rest;
        status = plan_conversions(conversions, derivations, count, job, target, error);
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

static Status convert(const Conversion *conversion, const Job *job, Buffer *copy, Stream *stream,
                      Fault *fault, Error *error) {
    Plan *plan = conversion->plan;
    void *externals[DERIVATION_MAX_SOURCES + 1];
    PlanMemory memory = {.externals = externals, .fault = fault};
    for (int i = 0; i < conversion->sources.count; i++) {
        StoredTensor *source = job->inputs[conversion->sources.inputs[i]].stored;
        const Place *input = &plan->places[plan->graph->inputs[i]->id];
        if (input->space == SPACE_EXTERNAL)
            TRY(stored_address(source, plan->device, &externals[input->offset], error));
    }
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
    StoredTensor *source = job->inputs[conversion->sources.inputs[0]].stored;
    *address = stored_find_conversion(source, plan->device, &conversion->recipe);
    if (*address)
        return STATUS_OK;
    int64_t started_at = clock_ns();
    Buffer *copy;
    TRY(device_allocate(plan->device, value_bytes(plan->graph->outputs[0]), &copy, error));
    Status status = convert(conversion, job, copy, stream, fault, error);
    if (status == STATUS_OK)
        status =
            stored_keep_conversion(source, plan->device, &conversion->recipe, copy, address, error);
    buffer_release(copy);
    job->report.timing.prepare += clock_ns() - started_at;
    return status;
}
