#include "scheduler/run/execution.h"

#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/replays.h"

#define MOST_CARRIED_BYTES (512 * KIB)

enum { LONG_RUN_NS = 1000000000 };

/* Whether the inputs and the outputs each fit a half of the pinned memory. */
static bool is_small(const Plan *plan) {
    return plan->inputs.bytes <= STAGING_HALF && plan->outputs.bytes <= STAGING_HALF;
}

/* Whether a captured run is small enough that kernels beat the copy engines at moving it. */
static bool is_carried(const Plan *plan) {
    return plan->inputs.bytes + plan->outputs.bytes <= MOST_CARRIED_BYTES;
}

static Status mark(const Execution *run, int which, Error *error) {
    return run->lane->device->backend->mark(run->lane->stream, which, error);
}

static Status wait_for(const Execution *run, int which, Error *error) {
    return run->lane->device->backend->wait(run->lane->stream, which, error);
}

static int64_t elapsed(const Execution *run, int from, int to) {
    return run->lane->device->backend->elapsed_ns(run->lane->stream, from, to);
}

static Status send(const Execution *run, size_t offset, const void *data, size_t bytes,
                   Error *error) {
    const Plan *plan = run->variant->plan;
    Staging *staging = &run->lane->staging;
    if (!is_small(plan))
        return staging_upload(staging, run->memory.arena + offset, data, bytes, error);
    memcpy(staging->halves[0] + (offset - plan->inputs.offset), data, bytes);
    return STATUS_OK;
}

static bool is_pinned(const Device *device, const Buffer *buffer, const void *data) {
    return buffer_is_from(buffer, device->direct_pool) && buffer_holds(buffer, data);
}

static Status send_input(const Execution *run, const Job *job, int input, size_t offset,
                         size_t bytes, Error *error) {
    const Plan *plan = run->variant->plan;
    const Buffer *own = job->inputs[input].tensor.buffer;
    const void *data = job->state->data[input];
    if (is_small(plan) || !is_pinned(plan->device, own ? own : job->body, data))
        return send(run, offset, data, bytes, error);
    return plan->device->backend->copy(run->lane->stream, run->memory.arena + offset, data, bytes,
                                       error);
}

/* The batch's spare places repeat its first request, so they hold nobody else's old data and raise
 * no fault of their own. */
static Status send_inputs(const Execution *run, Error *error) {
    const Plan *plan = run->variant->plan;
    if (plan->draws)
        TRY(send(run, plan->inputs.offset, &run->jobs[0]->draws, sizeof(Draws), error));
    for (int i = 0; i < plan->graph->input_count; i++) {
        const Value *input = plan->graph->inputs[i];
        size_t bytes = value_bytes(input) / (size_t)plan->requests;
        if (input->kind != VALUE_REQUEST || bytes == 0)
            continue;
        for (int place = 0; place < plan->requests; place++) {
            const Job *job = run->jobs[place < run->count ? place : 0];
            size_t offset = plan->places[input->id].offset + (size_t)place * bytes;
            TRY(send_input(run, job, i, offset, bytes, error));
        }
    }
    return STATUS_OK;
}

static Status receive(const Execution *run, const Tensor *tensor, size_t offset, Error *error) {
    const Plan *plan = run->variant->plan;
    Staging *staging = &run->lane->staging;
    if (is_small(plan)) {
        memcpy(tensor->data, staging->halves[1] + (offset - plan->outputs.offset), tensor->bytes);
        return STATUS_OK;
    }
    const char *source = run->memory.arena + offset;
    if (!is_pinned(plan->device, tensor->buffer, tensor->data))
        return staging_download(staging, tensor->data, source, tensor->bytes, error);
    TRY(plan->device->backend->copy(staging->stream, tensor->data, source, tensor->bytes, error));
    TRY(mark(run, MARK_DOWNLOADED, error));
    return wait_for(run, MARK_DOWNLOADED, error);
}

static Status receive_outputs(const Execution *run, Error *error) {
    const Plan *plan = run->variant->plan;
    for (int i = 0; i < plan->graph->output_count; i++) {
        const Place *place = &plan->places[plan->graph->outputs[i]->id];
        for (int job = 0; place->space == SPACE_ARENA && job < run->count; job++) {
            const Tensor *tensor = &run->jobs[job]->outputs[i].tensor;
            TRY(receive(run, tensor, place->offset + (size_t)job * tensor->bytes, error));
        }
    }
    return STATUS_OK;
}

static Status copy_small_inputs(const Execution *run, Error *error) {
    const Plan *plan = run->variant->plan;
    return plan->device->backend->copy(run->lane->stream, run->memory.arena + plan->inputs.offset,
                                       run->lane->staging.halves[0],
                                       is_small(plan) ? plan->inputs.bytes : 0, error);
}

static Status copy_small_outputs(const Execution *run, Error *error) {
    const Plan *plan = run->variant->plan;
    return plan->device->backend->copy(run->lane->stream, run->lane->staging.halves[1],
                                       run->memory.arena + plan->outputs.offset,
                                       is_small(plan) ? plan->outputs.bytes : 0, error);
}

static Status enqueue_carried(const Execution *run, Error *error) {
    Plan *plan = run->variant->plan;
    const Backend *backend = plan->device->backend;
    const Staging *staging = &run->lane->staging;
    char *arena = run->memory.arena;
    TRY(backend->carry(staging->stream, arena + plan->inputs.offset, staging->halves[0],
                       plan->inputs.bytes, NULL, error));
    TRY(plan_launch(plan, 0, plan->step_count, staging->stream, &run->memory, error));
    return backend->carry(staging->stream, staging->halves[1], arena + plan->outputs.offset,
                          plan->outputs.bytes, staging->stamp, error);
}

static Status enqueue_captured(void *context, Error *error) {
    const Execution *run = context;
    Plan *plan = run->variant->plan;
    if (is_carried(plan))
        return enqueue_carried(run, error);
    TRY(copy_small_inputs(run, error));
    TRY(plan_launch(plan, 0, plan->step_count, run->lane->stream, &run->memory, error));
    return copy_small_outputs(run, error);
}

/* Nothing interrupts a replay, so a plan that could be must first prove short. */
static bool may_be_long(const Variant *variant) {
    int64_t took = atomic_load(&variant->last_run_ns);
    return variant->is_watched && (took == 0 || took > LONG_RUN_NS);
}

static Replay *find_replay(Execution *run) {
    Variant *variant = run->variant;
    if (!run->jobs[0]->parameters.cuda_graph || run->step_ns || variant->plan->step_count == 0 ||
        may_be_long(variant))
        return NULL;
    BindingKey key = {run->memory.arena, run->memory.externals, variant->plan->external_count};
    ReplayWork work = {variant,           &variant->bindings[run->lane->index],
                       run->lane->stream, key,
                       enqueue_captured,  run};
    return replay_find(&work, &run->replay);
}

static Status compute(Execution *run, Replay *replay, Error *error) {
    if (!replay)
        TRY(copy_small_inputs(run, error));
    TRY(mark(run, MARK_UPLOADED, error));
    if (replay)
        TRY(run->lane->device->backend->replay(run->lane->stream, replay, error));
    else
        TRY(plan_launch_uncaptured(run->variant->plan, run->lane->stream, &run->memory,
                                   run->step_ns, error));
    return mark(run, MARK_COMPUTED, error);
}

/* The fast path: one call to the driver, and then the host watches pinned memory. */
static Status run_carried(Execution *run, Replay *replay, Error *error) {
    const Backend *backend = run->lane->device->backend;
    const int64_t *stamp = run->lane->staging.stamp;
    TRY(send_inputs(run, error));
    TRY(backend->replay(run->lane->stream, replay, error));
    TRY(backend->await_stamp(run->lane->stream, stamp, error));
    atomic_store(&run->variant->has_run, true);
    TRY(plan_check_fault(run->variant->plan, run->memory.fault, error));
    run->timing = (Timing){.upload = -1, .compute = *stamp, .download = -1};
    return receive_outputs(run, error);
}

static Status run_phases(Execution *run, Error *error) {
    const Plan *plan = run->variant->plan;
    Replay *replay = find_replay(run);
    if (replay && is_carried(plan))
        return run_carried(run, replay, error);
    bool copies_inside = replay && is_small(plan);
    bool small_copies_apart = !replay && is_small(plan);
    if (!copies_inside)
        TRY(mark(run, MARK_START, error));
    TRY(send_inputs(run, error));
    TRY(compute(run, replay, error));
    if (small_copies_apart) {
        TRY(copy_small_outputs(run, error));
        TRY(mark(run, MARK_DOWNLOADED, error));
    }
    TRY(wait_for(run, small_copies_apart ? MARK_DOWNLOADED : MARK_COMPUTED, error));
    atomic_store(&run->variant->has_run, true);
    TRY(plan_check_fault(plan, run->memory.fault, error));

    int64_t computed_at = clock_ns();
    TRY(receive_outputs(run, error));
    run->timing.download = copies_inside ? -1 : clock_ns() - computed_at;
    if (small_copies_apart)
        run->timing.download = elapsed(run, MARK_COMPUTED, MARK_DOWNLOADED);
    run->timing.upload = copies_inside ? -1 : elapsed(run, MARK_START, MARK_UPLOADED);
    run->timing.compute = elapsed(run, MARK_UPLOADED, MARK_COMPUTED);
    return STATUS_OK;
}

Status execution_run(Execution *execution, Error *error) {
    staging_reset(&execution->lane->staging);
    Status status = run_phases(execution, error);
    Error later;
    if (status != STATUS_OK)
        stream_finish(execution->lane->stream, &later);
    return status;
}
