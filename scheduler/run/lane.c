/* Round each execution: finding its memory before, and handing over its results after. */
#include "scheduler/run/lane.h"

#include "kernels/core/util.h"
#include "scheduler/run/execution.h"
#include "scheduler/run/plan_entry.h"

/* The lane keeps an arena up to this size, so that its address, and the graphs captured with it,
 * stay good. A larger one goes back to the device's pool after each run. */
#define SMALLEST_ARENA (4 * MIB)
#define LARGEST_KEPT_ARENA (64 * MIB)

Status lane_open(Lane *lane, int index, Device *device, Store *store, Error *error) {
    *lane = (Lane){.index = index, .device = device, .store = store};
    TRY(device->backend->stream_create(device, STREAM_FOREGROUND, &lane->stream, error));
    return staging_open(&lane->staging, lane->stream, error);
}

void lane_close(Lane *lane) {
    lane_drop_arena(lane);
    staging_close(&lane->staging);
    if (lane->stream)
        lane->device->backend->stream_destroy(lane->stream);
}

void lane_drop_arena(Lane *lane) {
    buffer_release(lane->arena);
    lane->arena = NULL;
    lane->arena_bytes = 0;
}

static Status take_arena(Lane *lane, size_t bytes, Buffer **arena, Error *error) {
    size_t largest_kept = min_size(LARGEST_KEPT_ARENA, lane->device->memory_limit / 16);
    if (bytes > largest_kept)
        return device_allocate(lane->device, bytes, arena, error);
    if (!lane->arena || bytes > lane->arena_bytes) {
        size_t size = min_size(max_size(2 * bytes, SMALLEST_ARENA), largest_kept);
        lane_drop_arena(lane);
        TRY(device_allocate(lane->device, size, &lane->arena, error));
        lane->arena_bytes = size;
    }
    *arena = buffer_retain(lane->arena);
    return STATUS_OK;
}

/* The first use of a stored tensor loads it, which counts as preparing. */
static Status find_stored_input(Job *job, int index, Device *device, void **address, Error *error) {
    StoredTensor *stored = job->inputs[index].stored;
    if (stored_is_loaded(stored, device))
        return stored_address(stored, device, address, error);
    int64_t started_at = clock_ns();
    Status status = stored_address(stored, device, address, error);
    job->report.timing.prepare += clock_ns() - started_at;
    return status;
}

Status lane_find_stored_inputs(Lane *lane, const Plan *plan, Job *job, void **externals,
                               Error *error) {
    for (int i = 0; i < plan->graph->input_count; i++) {
        const Place *place = &plan->places[plan->graph->inputs[i]->id];
        if (place->space != SPACE_EXTERNAL)
            continue;
        void **address = &externals[place->offset];
        int conversion = i - job->graph->input_count;
        if (conversion >= 0)
            TRY(conversion_address(&job->state->entry->conversions.list[conversion], job,
                                   lane->stream, lane->staging.fault, address, error));
        else if (job->inputs[i].stored)
            TRY(find_stored_input(job, i, plan->device, address, error));
    }
    return STATUS_OK;
}

/* Only results that a connection awaits are pinned: others may be kept for hours, or for good. */
static Status create_result(const Device *device, const Job *job, DType dtype, const Shape *shape,
                            Tensor *tensor, Error *error) {
    size_t bytes = shape_bytes(shape, dtype);
    bool is_direct = bytes > STAGING_HALF && job->body;
    Buffer *pinned = is_direct ? buffer_pool_take_idle(device->direct_pool, bytes) : NULL;
    if (!pinned)
        return tensor_create(dtype, shape, tensor, error);
    *tensor = (Tensor){dtype, *shape, buffer_data(pinned), bytes, pinned};
    return STATUS_OK;
}

/* An output that stays on the device gets a new buffer there, which nobody sees before the commit.
 */
static Status allocate_outputs(const Plan *plan, Job *job, void **externals, Error *error) {
    for (int i = 0; i < plan->graph->output_count; i++) {
        const Value *output = plan->graph->outputs[i];
        const Place *place = &plan->places[output->id];
        Tensor *tensor = &job->outputs[i].tensor;
        Shape shape = output->shape;
        if (plan->requests > 1)
            shape_remove(&shape, 0);
        if (place->space == SPACE_ARENA) {
            TRY(create_result(plan->device, job, output->dtype, &shape, tensor, error));
            continue;
        }
        *tensor = (Tensor){output->dtype, shape, .bytes = value_bytes(output)};
        TRY(device_allocate(plan->device, tensor->bytes, &tensor->buffer, error));
        externals[place->offset] = tensor->data = buffer_data(tensor->buffer);
    }
    return STATUS_OK;
}

static Status commit_stores(Lane *lane, Job *job, Error *error) {
    StoreItem *items = REGION_NEW(&job->graph->region, StoreItem, job->graph->output_count);
    if (!items)
        return FAIL_NO_MEMORY(error);
    int count = 0;
    for (int i = 0; i < job->graph->output_count; i++) {
        const JobOutput *output = &job->outputs[i];
        Device *device = output->tensor.dtype == DTYPE_BYTES ? NULL : lane->device;
        if (output->store)
            items[count++] =
                (StoreItem){output->store, output->tensor, device, output->persist, output->ttl_s};
    }
    TRY(store_commit(lane->store, job->owner, items, count, error));
    for (int i = 0; i < job->graph->output_count; i++) {
        Tensor *tensor = &job->outputs[i].tensor;
        if (!job->outputs[i].store)
            continue;
        buffer_release(tensor->buffer);
        *tensor = (Tensor){tensor->dtype, tensor->shape};
    }
    return STATUS_OK;
}

static Status hand_over(Lane *lane, Job *job, Error *error) {
    for (int i = 0; i < job->graph->output_count; i++)
        if (job->outputs[i].tensor.dtype == DTYPE_BYTES)
            TRY(labels_from_handles(&job->state->labels, &job->outputs[i].tensor, error));
    if (!job->state->stores)
        return STATUS_OK;
    /* A job that stores runs alone. Its client must not be told of a timeout and find it stored. */
    Status wanted = job_check_wanted(job);
    if (wanted == STATUS_OK)
        return commit_stores(lane, job, error);
    *error = job->error;
    return wanted;
}

static void write_report(const Execution *run, Job *job, int64_t started_at) {
    Report report = run->variant->report;
    report.timing = run->timing;
    report.timing.queue = started_at - job->state->waiting_since;
    report.timing.prepare = job->report.timing.prepare;
    report.plan_built = job->report.plan_built;
    report.step_ns = run->step_ns;
    report.batch_size = run->count;
    report.replay = run->replay;
    job->report = report;
}

static Status run_in_arena(Execution *run, Buffer **arena, Error *error) {
    const Plan *plan = run->variant->plan;
    Job *first = run->jobs[0];
    Region *region = &first->graph->region;
    run->memory.fault = run->lane->staging.fault;
    run->memory.externals = REGION_NEW(region, void *, plan->external_count);
    bool profiled = first->parameters.report == REPORT_PROFILE;
    run->step_ns = profiled ? REGION_NEW(region, int64_t, plan->step_count) : NULL;
    if (!run->memory.externals || (profiled && !run->step_ns))
        return FAIL_NO_MEMORY(error);

    TRY(take_arena(run->lane, plan->arena_bytes, arena, error));
    run->memory.arena = buffer_data(*arena);
    run->memory.draws = plan->draws ? (Draws *)(run->memory.arena + plan->inputs.offset) : NULL;
    TRY(lane_find_stored_inputs(run->lane, plan, first, run->memory.externals, error));
    for (int i = 0; i < run->count; i++)
        TRY(allocate_outputs(plan, run->jobs[i], run->memory.externals, error));
    TRY(execution_run(run, error));
    for (int i = 0; i < run->count; i++)
        TRY(hand_over(run->lane, run->jobs[i], error));
    return STATUS_OK;
}

Status lane_run(Lane *lane, Variant *variant, Job *const *jobs, int count, Error *error) {
    int64_t started_at = clock_ns();
    Execution run = {.lane = lane, .variant = variant, .jobs = jobs, .count = count};
    Buffer *arena = NULL;
    Status status = run_in_arena(&run, &arena, error);
    buffer_release(arena);
    for (int i = 0; i < count; i++) {
        if (status == STATUS_OK)
            write_report(&run, jobs[i], started_at);
        for (int output = 0; status != STATUS_OK && output < jobs[i]->graph->output_count; output++)
            tensor_release(&jobs[i]->outputs[output].tensor);
    }
    if (status == STATUS_OK)
        atomic_store(&variant->last_run_ns, clock_ns() - started_at);
    return status;
}
