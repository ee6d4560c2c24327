#include "scheduler/run/execution.h"

#include <string.h>

#include "kernels/core/log.h"
#include "kernels/core/util.h"

#define MOST_CARRIED_BYTES (512 * KIB)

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
            const void *data = run->jobs[place < run->count ? place : 0]->state->data[i];
            size_t offset = plan->places[input->id].offset + (size_t)place * bytes;
            TRY(send(run, offset, data, bytes, error));
        }
    }
    return STATUS_OK;
}

static Status receive_outputs(const Execution *run, Error *error) {
    const Plan *plan = run->variant->plan;
    Staging *staging = &run->lane->staging;
    for (int i = 0; i < plan->graph->output_count; i++) {
        const Place *place = &plan->places[plan->graph->outputs[i]->id];
        for (int job = 0; place->space == SPACE_ARENA && job < run->count; job++) {
            const Tensor *tensor = &run->jobs[job]->outputs[i].tensor;
            size_t offset = place->offset + (size_t)job * tensor->bytes;
            if (is_small(plan))
                memcpy(tensor->data, staging->halves[1] + (offset - plan->outputs.offset),
                       tensor->bytes);
            else
                TRY(staging_download(staging, tensor->data, run->memory.arena + offset,
                                     tensor->bytes, error));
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

/* A first launch loads code, which must not happen during another lane's capture. */
static Status launch_steps(const Execution *run, int first, int end, Error *error) {
    Plan *plan = run->variant->plan;
    device_hold_captures(plan->device);
    Status status = plan_launch(plan, first, end, run->lane->stream, &run->memory, error);
    device_allow_captures(plan->device);
    return status;
}

static Status profile_steps(Execution *run, Error *error) {
    enum { BEFORE = MARK_FIRST_HALF, AFTER }; /* the ring has no more use for these */
    for (int step = 0; step < run->variant->plan->step_count; step++) {
        TRY(mark(run, BEFORE, error));
        TRY(launch_steps(run, step, step + 1, error));
        TRY(mark(run, AFTER, error));
        TRY(wait_for(run, AFTER, error));
        run->step_ns[step] = elapsed(run, BEFORE, AFTER);
    }
    return STATUS_OK;
}

static Status enqueue_carried(const Execution *run, Error *error) {
    Plan *plan = run->variant->plan;
    const Backend *backend = plan->device->backend;
    const Staging *staging = &run->lane->staging;
    char *arena = run->memory.arena;
    TRY(backend->carry(staging->stream, CARRY_IN, arena + plan->inputs.offset, staging->halves[0],
                       plan->inputs.bytes, &staging->stamps[CARRY_IN], error));
    TRY(plan_launch(plan, 0, plan->step_count, staging->stream, &run->memory, error));
    return backend->carry(staging->stream, CARRY_OUT, staging->halves[1],
                          arena + plan->outputs.offset, plan->outputs.bytes,
                          &staging->stamps[CARRY_OUT], error);
}

static Status enqueue_captured(const Execution *run, Error *error) {
    Plan *plan = run->variant->plan;
    if (is_carried(plan))
        return enqueue_carried(run, error);
    TRY(copy_small_inputs(run, error));
    TRY(plan_launch(plan, 0, plan->step_count, run->lane->stream, &run->memory, error));
    return copy_small_outputs(run, error);
}

static Status capture(Execution *run, Binding *binding, Error *error) {
    const Backend *backend = run->lane->device->backend;
    bool is_new = !binding->replay;
    bool updated = false;
    TRY(backend->capture_begin(run->lane->stream, error));
    Status enqueued = enqueue_captured(run, error);
    Error ignored;
    Status ended = backend->capture_end(run->lane->stream, &binding->replay, &updated,
                                        enqueued == STATUS_OK ? error : &ignored);
    TRY(enqueued);
    TRY(ended);
    run->replay = updated ? REPLAY_UPDATED : REPLAY_CAPTURED;
    atomic_fetch_add(&run->variant->captures, is_new);
    return STATUS_OK;
}

/* A failed capture costs speed, never the request. */
static Replay *try_capture(Execution *run, Bindings *bindings) {
    Device *device = run->lane->device;
    if (!device_claim_capture(device))
        return NULL;
    Binding *binding = bindings_claim(bindings, run->variant->plan, &run->memory);
    Error error;
    if (binding && capture(run, binding, &error) != STATUS_OK) {
        log_warning("a plan cannot be captured, and runs step by step: %s", error.message);
        atomic_store(&run->variant->uncapturable, true);
        device->backend->replay_destroy(binding->replay);
        binding->replay = NULL;
    }
    device_release_capture(device);
    return binding ? binding->replay : NULL;
}

/* A plan is captured on its second use: the first has loaded its code, and shown it worth the cost.
 */
static Replay *find_replay(Execution *run) {
    Variant *variant = run->variant;
    if (!run->lane->device->backend->capture_begin || !run->jobs[0]->parameters.cuda_graph ||
        run->step_ns || variant->plan->step_count == 0 || !atomic_load(&variant->has_run) ||
        atomic_load(&variant->uncapturable))
        return NULL;
    Bindings *bindings = &variant->bindings[run->lane->index];
    Replay *replay = bindings_find(bindings, variant->plan, &run->memory);
    if (!replay)
        return try_capture(run, bindings);
    run->replay = REPLAY_REPLAYED;
    return replay;
}

static Status compute(Execution *run, Replay *replay, Error *error) {
    if (!replay)
        TRY(copy_small_inputs(run, error));
    TRY(mark(run, MARK_UPLOADED, error));
    if (replay)
        TRY(run->lane->device->backend->replay(run->lane->stream, replay, error));
    else if (run->step_ns)
        TRY(profile_steps(run, error));
    else
        TRY(launch_steps(run, 0, run->variant->plan->step_count, error));
    return mark(run, MARK_COMPUTED, error);
}

/* The fast path: one call to the driver, and then the host watches pinned memory. */
static Status run_carried(Execution *run, Replay *replay, Error *error) {
    const Backend *backend = run->lane->device->backend;
    const int64_t *stamps = run->lane->staging.stamps;
    TRY(send_inputs(run, error));
    TRY(backend->replay(run->lane->stream, replay, error));
    TRY(backend->await_stamp(run->lane->stream, &stamps[CARRY_OUT], error));
    TRY(plan_check_fault(run->variant->plan, run->memory.fault, error));
    int64_t took = stamps[CARRY_OUT] - stamps[CARRY_IN];
    run->timing = (Timing){.upload = -1, .compute = took, .download = -1};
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
