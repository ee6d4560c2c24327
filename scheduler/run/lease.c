#include "scheduler/run/lease.h"

#include "kernels/core/util.h"

int lease_begin(Worker *worker, Variant *variant, JobState *state) {
    int slot = __builtin_ctz(~variant->claimed_slots);
    if (slot < LANES_MAX)
        variant->claimed_slots |= 1U << slot;
    state->lease = (Lease){worker, variant, slot < LANES_MAX ? slot : -1};
    state->job->report.timing.queue = clock_ns() - state->waiting_since;
    return state->lease.slot;
}

static Status hold_input(Job *job, int index, Device *device, Buffer **held, Error *error) {
    if (index < job->graph->input_count) {
        StoredTensor *stored = job->inputs[index].stored;
        void *address;
        return stored ? stored_hold(stored, device, &address, held, error) : STATUS_OK;
    }
    const Conversion *conversion =
        &job->state->entry->conversions.list[index - job->graph->input_count];
    const StoredTensor *source = job->inputs[conversion->sources.inputs[0]].stored;
    *held = stored_hold_conversion(source, device, &conversion->recipe);
    return STATUS_OK;
}

Status lease_hold_inputs(Lane *lane, Job *job, Error *error) {
    Lease *lease = &job->state->lease;
    const Plan *plan = lease->variant->plan;
    lease->externals = REGION_NEW(&job->graph->region, void *, plan->external_count);
    if (!lease->externals)
        return FAIL_NO_MEMORY(error);
    TRY(lane_find_stored_inputs(lane, plan, job, lease->externals, error));
    lease->held = REGION_NEW(&job->graph->region, Buffer *, plan->external_count);
    if (!lease->held)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < plan->graph->input_count; i++) {
        int external = plan_external(plan, plan->graph->inputs[i]);
        if (external >= 0)
            TRY(hold_input(job, i, plan->device, &lease->held[external], error));
    }
    return STATUS_OK;
}

void lease_end(JobState *state) {
    Lease *lease = &state->lease;
    if (!lease->variant)
        return;
    for (int i = 0; lease->held && i < lease->variant->plan->external_count; i++)
        buffer_release(lease->held[i]);
    Worker *worker = lease->worker;
    pthread_mutex_lock(&worker->lock);
    if (lease->slot >= 0)
        lease->variant->claimed_slots &= ~(1U << lease->slot);
    plan_cache_recount(&worker->cache, state->entry);
    tuner_note_runs(worker, state->entry, lease->variant, lease->steps, lease->busy_ns);
    pthread_mutex_unlock(&worker->lock);
}
