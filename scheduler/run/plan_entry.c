#include "scheduler/run/plan_entry.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "scheduler/passes/optimise/optimise.h"

/* Past these a batch fills the device anyway, and would only hold its first requests back. */
#define MOST_BATCH_TRANSFER (64 * MIB)
#define MOST_BATCH_ARENA GIB

PlanEntry *plan_entry_create(const Job *job, Device *device) {
    PlanEntry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return NULL;
    atomic_init(&entry->references, 1);
    text_append(&entry->key, job->state->key.data, job->state->key.length);
    entry->hash = job->state->hash;
    entry->target = (Target){device, job->parameters.plan};
    entry->is_step = job->is_step;
    TAILQ_INIT(&entry->waiting);
    if (!entry->key.failed)
        return entry;
    plan_entry_release(entry);
    return NULL;
}

PlanEntry *plan_entry_retain(PlanEntry *entry) {
    atomic_fetch_add(&entry->references, 1);
    return entry;
}

void plan_entry_release(PlanEntry *entry) {
    if (!entry || atomic_fetch_sub(&entry->references, 1) > 1)
        return;
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        variant_destroy(entry->variants[bucket]);
    plan_entry_clear(entry);
    text_destroy(&entry->key);
    free(entry);
}

bool plan_entry_is_awaited(const PlanEntry *entry) {
    return plan_entry_priority(entry) != PRIORITY_UNAWAITED;
}

int64_t plan_entry_priority(const PlanEntry *entry) {
    int64_t priority = PRIORITY_UNAWAITED;
    for (JobState *state = TAILQ_FIRST(&entry->waiting); state; state = TAILQ_NEXT(state, link))
        if (state->job->parameters.priority < priority && job_is_wanted(state->job))
            priority = state->job->parameters.priority;
    return priority;
}

static Status optimise(Graph **graph, const Job *job, const Target *target, Error *error) {
    bool *own = calloc((size_t)job->graph->input_count + 1, sizeof *own);
    if (!own)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < job->graph->input_count; i++)
        own[i] = job->inputs[i].stored && stored_info(job->inputs[i].stored)->is_constant;
    Status status = pass_optimise(graph, own, target, error);
    free(own);
    return status;
}

Status plan_entry_expand(PlanEntry *entry, const Job *job, const Target *target, Error *error) {
    const Graph *graph = job->graph;
    Graph *inferred;
    TRY(pass_infer(graph, job->state->data, target, &inferred, error));
    Status status = optimise(&inferred, job, target, error);
    if (status == STATUS_OK)
        status = pass_expand(inferred, target, &entry->expanded, error);
    graph_destroy(inferred);
    TRY(status);
    TRY(conversions_extract(&entry->conversions, job, target, &entry->expanded, error));

    /* Labels are stored from the host, where their text is. */
    bool *kept = REGION_NEW(&entry->expanded->region, bool, graph->output_count);
    if (!kept)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < graph->output_count; i++) {
        const Value *output = entry->expanded->outputs[i];
        kept[i] =
            job->state->kept[i] && output->dtype != DTYPE_BYTES &&
            (job->state->stores || job->is_step || value_bytes(output) >= LEAST_STAYING_BYTES);
    }
    entry->kept = kept;
    return STATUS_OK;
}

void plan_entry_clear(PlanEntry *entry) {
    conversions_destroy(&entry->conversions);
    graph_destroy(entry->expanded);
    entry->conversions = (Conversions){0};
    entry->expanded = NULL;
    entry->kept = NULL;
}

Status plan_entry_build(const PlanEntry *entry, int bucket, const Target *target, Variant **variant,
                        Error *error) {
    return variant_create(entry->expanded, 1 << bucket, entry->kept, target, variant, error);
}

int plan_entry_useful_buckets(const Plan *single) {
    /* Each request has draws of its own. */
    if (single->inputs.bytes == 0 || single->step_count == 0 || single->draws)
        return 1;
    for (int i = 0; i < single->graph->output_count; i++)
        if (single->places[single->graph->outputs[i]->id].space == SPACE_EXTERNAL)
            return 1;
    size_t most_arena = min_size(MOST_BATCH_ARENA, single->device->memory_limit / 8);
    size_t transfer = single->inputs.bytes + single->outputs.bytes;
    int buckets = 1;
    while (buckets < BUCKETS && transfer <= MOST_BATCH_TRANSFER >> buckets &&
           single->arena_bytes <= most_arena >> buckets)
        buckets++;
    return buckets;
}
