#include "scheduler/run/driver/stint.h"

#include <string.h>

#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "scheduler/run/driver/stint_memory.h"
#include "scheduler/run/replays.h"

/* The host looks in after each chunk of steps, which it sizes to take about this long. */
enum { CHUNK_NS = 500000 };

/* With steps this long, one chunk in reserve keeps the device busy, and a cancel waits for less. */
enum { LONG_STEP_NS = 2000000 };

/* Starting a graph takes as long as a few tiny kernels, so a graph of those holds several steps. */
enum { UNROLLED_STEPS = 16, MOST_UNROLLED_KERNELS = 16, LEAST_UNROLLED_COUNT = 256 };
#define MOST_UNROLLED_BYTES MIB

/* Each chunk in flight has the mark of its own number. */
enum { MARK_BEGUN = CHUNKS_IN_FLIGHT };
_Static_assert(MARK_BEGUN < (int)PLAN_FIRST_MARK, "a profile needs marks of its own");

typedef struct Stint {
    Repetition *loop;
    Plan *plan;
    const Backend *backend;
    Error *error;
    StintMemory memory;
    int64_t first; /* the index of its first step */
    Report report;
    int64_t *step_ns; /* by kernel, summed over the steps; NULL unless it is profiled */

    Bindings own_bindings; /* for when the variant has none to spare */
    uintptr_t *baked;      /* the key of its graph */
    Replay *replay;
    int replayed_steps; /* that one replay runs */

    int64_t enqueued; /* the index after the last step that is */
    int64_t chunk_ends[CHUNKS_IN_FLIGHT];
    int64_t chunks_enqueued, chunks_awaited;
    int64_t chunk_steps;
    int depth; /* chunks to keep in flight */
    int64_t awaited_at;

    Tensor *recorded; /* by output of the step */
    Buffer *entry;    /* a step's record, when the ring is on the device */
} Stint;

static const Parameters *parameters_of(const Stint *stint) {
    return &stint->loop->run->job->parameters;
}

static Status enqueue_turn(const Stint *stint, Error *error) {
    const StintMemory *memory = &stint->memory;
    return stint->backend->turn(memory->stream, memory->turn, memory->piece_count, error);
}

static Status enqueue_captured(void *context, Error *error) {
    const Stint *stint = context;
    const StintMemory *memory = &stint->memory;
    for (int i = 0; i < stint->replayed_steps; i++) {
        TRY(plan_launch(stint->plan, 0, stint->plan->step_count, memory->stream, &memory->plan,
                        error));
        TRY(enqueue_turn(stint, error));
    }
    return STATUS_OK;
}

static int steps_to_capture(const Stint *stint) {
    const StintMemory *memory = &stint->memory;
    size_t bytes = memory->bytes;
    for (int i = 0; i < stint->plan->graph->input_count; i++)
        bytes += value_bytes(stint->plan->graph->inputs[i]);
    bool unrolls = stint->plan->step_count <= MOST_UNROLLED_KERNELS &&
                   bytes <= MOST_UNROLLED_BYTES && memory->slots >= LEAST_UNROLLED_COUNT;
    return unrolls ? UNROLLED_STEPS : 1;
}

static Status find_replay(Stint *stint) {
    StintMemory *memory = &stint->memory;
    const Lease *lease = memory->step->lease;
    int count = stint->plan->external_count;
    /* A graph also depends on two numbers, which pass for addresses. */
    if (!stint->baked)
        stint->baked = REGION_NEW(&memory->region, uintptr_t, count + 2);
    uintptr_t *baked = stint->baked;
    if (!baked)
        return FAIL_NO_MEMORY(stint->error);
    stint->replayed_steps = steps_to_capture(stint);
    memcpy(baked, (const void *)memory->plan.externals, (size_t)count * sizeof *baked);
    baked[count] = (uintptr_t)stint->replayed_steps;
    baked[count + 1] = (uintptr_t)memory->piece_count;
    ReplayWork work = {
        .variant = lease->variant,
        .bindings = lease->slot < 0 ? &stint->own_bindings : &lease->variant->bindings[lease->slot],
        .stream = memory->stream,
        .key = {memory->plan.arena, (void *const *)baked, count + 2},
        .enqueue = enqueue_captured,
        .context = stint,
    };
    stint->replay = replay_find(&work, &stint->report.replay);
    return STATUS_OK;
}

static Status enqueue_steps(Stint *stint) {
    StintMemory *memory = &stint->memory;
    if (stint->replay) {
        stint->enqueued += min_i64(stint->replayed_steps, memory->end - stint->enqueued);
        return stint->backend->replay(memory->stream, stint->replay, stint->error);
    }
    stint->enqueued++;
    TRY(plan_launch_uncaptured(stint->plan, memory->stream, &memory->plan, stint->step_ns,
                               stint->error));
    atomic_store(&memory->step->lease->variant->has_run, true);
    return enqueue_turn(stint, stint->error);
}

static Status enqueue_chunk(Stint *stint) {
    const StintMemory *memory = &stint->memory;
    if (!stint->replay && parameters_of(stint)->cuda_graph && !stint->step_ns)
        TRY(find_replay(stint));
    int64_t at_once = stint->replay ? stint->replayed_steps : 1;
    int64_t launches = max_i64(stint->chunk_steps / at_once, 1);
    for (int64_t i = 0; i < launches && stint->enqueued < memory->end; i++)
        TRY(enqueue_steps(stint));
    int mark = (int)(stint->chunks_enqueued++ % CHUNKS_IN_FLIGHT);
    stint->chunk_ends[mark] = stint->enqueued;
    return stint->backend->mark(memory->stream, mark, stint->error);
}

/* A back end that works as it is asked gains nothing from being asked early. */
static bool runs_ahead(const Stint *stint) {
    return stint->backend->capture_begin && !stint->step_ns;
}

/* A chunk never needs more than its share of the ring. */
static void pace(Stint *stint, int64_t steps) {
    int64_t now = clock_ns();
    int64_t step_ns = max_i64((now - stint->awaited_at) / steps, 1);
    stint->awaited_at = now;
    if (!runs_ahead(stint))
        return;
    int64_t most = min_i64(2 * stint->chunk_steps, stint->memory.slots / CHUNKS_IN_FLIGHT);
    stint->chunk_steps = max_i64(min_i64(CHUNK_NS / step_ns, most), 1);
    stint->depth = step_ns < LONG_STEP_NS ? CHUNKS_IN_FLIGHT : 2;
}

static Status record_step(Stint *stint) {
    Repetition *loop = stint->loop;
    const StintMemory *memory = &stint->memory;
    size_t slot = (size_t)((loop->index - stint->first) % memory->slots);
    char *entry = memory->ring + slot * memory->entry_bytes;
    if (stint->entry) {
        TRY(device_transfer(stint->plan->device, buffer_data(stint->entry), entry,
                            memory->entry_bytes, stint->error));
        entry = buffer_data(stint->entry);
    }
    for (int i = 0; i < loop->step->output_count; i++)
        if (loop->retentions[i] == RETAIN_EACH)
            stint->recorded[i].data =
                entry + memory->outputs[memory->step->outputs[i]].record_offset;
    return loop->record(loop, stint->recorded);
}

/* Later turns may be writing the outcome, but not if it tells of a step that has been awaited. */
static Status await_chunk(Stint *stint, bool *is_over) {
    Repetition *loop = stint->loop;
    const StintMemory *memory = &stint->memory;
    int mark = (int)(stint->chunks_awaited++ % CHUNKS_IN_FLIGHT);
    TRY(stint->backend->wait(memory->stream, mark, stint->error));
    int64_t reached = stint->chunk_ends[mark];
    pace(stint, reached - loop->index);
    int64_t end = __atomic_load_n(&memory->outcome->end, __ATOMIC_ACQUIRE);
    *is_over = end != 0 && end <= reached;
    if (*is_over)
        reached = end - (memory->outcome->fault.step != 0);
    for (; loop->index < reached; loop->index++)
        TRY(record_step(stint));
    if (!*is_over)
        return repetition_checkpoint(loop);
    loop->has_ended = memory->outcome->condition_met;
    stint->report.timing.compute = stint->backend->elapsed_ns(memory->stream, MARK_BEGUN, mark);
    return plan_check_fault(stint->plan, &memory->outcome->fault, stint->error);
}

static Status run_chunks(Stint *stint) {
    const StintMemory *memory = &stint->memory;
    TRY(stint->backend->mark(memory->stream, MARK_BEGUN, stint->error));
    stint->awaited_at = clock_ns();
    for (bool is_over = false; !is_over;) {
        while (stint->chunks_enqueued - stint->chunks_awaited < stint->depth &&
               stint->enqueued < memory->end)
            TRY(enqueue_chunk(stint));
        TRY(await_chunk(stint, &is_over));
    }
    return STATUS_OK;
}

static Status prepare_records(Stint *stint) {
    const Repetition *loop = stint->loop;
    StintMemory *memory = &stint->memory;
    stint->recorded = REGION_NEW(&memory->region, Tensor, loop->step->output_count);
    if (!stint->recorded)
        return FAIL_NO_MEMORY(stint->error);
    for (int i = 0; i < loop->step->output_count; i++) {
        ValueType type = step_plan_output_type(memory->step, i);
        stint->recorded[i] =
            (Tensor){type.dtype, type.shape, .bytes = shape_bytes(&type.shape, type.dtype)};
    }
    if (memory->ring_is_pinned)
        return STATUS_OK;
    return buffer_create(memory->entry_bytes, &stint->entry, stint->error);
}

static Status hand_over(const Stint *stint, Datum *outputs) {
    const Repetition *loop = stint->loop;
    for (int i = 0; i < loop->step->output_count; i++) {
        int position = stint->memory.step->outputs[i];
        Buffer *result = position < 0 ? NULL : stint->memory.outputs[position].result;
        if (!result)
            continue;
        outputs[i] = (Datum){stint->recorded[i], .on_device = true};
        outputs[i].tensor.data = buffer_data(result);
        outputs[i].tensor.buffer = buffer_retain(result);
        TRY(store_add_temporary(loop->run->store, &outputs[i].tensor, stint->plan->device,
                                &outputs[i].stored, stint->error));
    }
    return STATUS_OK;
}

static Status report_steps(Stint *stint) {
    const Repetition *loop = stint->loop;
    Lease *lease = stint->memory.step->lease;
    Account *account = &loop->run->account;
    lease->steps = loop->index - stint->first;
    lease->busy_ns = stint->report.timing.compute;
    for (int i = 0; stint->step_ns && i < stint->plan->step_count; i++)
        stint->step_ns[i] /= lease->steps;
    stint->report.step_ns = stint->step_ns;
    stint->report.memory_bytes = stint->memory.bytes;
    if (loop->is_onnx)
        return account_add_repeated(account, &stint->report, lease->steps, stint->error);
    account->repeats = false;
    TRY(account_add_segment(account, &stint->report, stint->error));
    /* Earlier stints were only the way to these shapes. */
    account->report.replay = stint->report.replay;
    return STATUS_OK;
}

static Status run_in_memory(Stint *stint, Datum *outputs) {
    StintMemory *memory = &stint->memory;
    if (parameters_of(stint)->report == REPORT_PROFILE) {
        stint->step_ns = REGION_NEW(&memory->region, int64_t, stint->plan->step_count);
        if (!stint->step_ns)
            return FAIL_NO_MEMORY(stint->error);
    }
    stint->depth = runs_ahead(stint) ? 2 : 1;
    int64_t started_at = clock_ns();
    TRY(stint_memory_open(memory, stint->error));
    stint->report.timing.upload = clock_ns() - started_at;
    TRY(prepare_records(stint));
    TRY(run_chunks(stint));
    TRY(hand_over(stint, outputs));
    return report_steps(stint);
}

static Report report_of_plan(const StepPlan *step) {
    const Report *leased = &step->job->report;
    Report report = step->lease->variant->report;
    report.timing = (Timing){leased->timing.queue, leased->timing.prepare, .download = -1};
    report.plan_built = leased->plan_built;
    report.batch_size = 1;
    return report;
}

static Status check_run(void *context, Error *error) {
    Run *run = context;
    Status status = run_checkpoint(run, 0);
    if (status != STATUS_OK)
        *error = run->job->error;
    return status;
}

Status stint_run(Repetition *loop, const StepPlan *step, int64_t end, Datum *outputs) {
    Run *run = loop->run;
    Device *device = step->plan->device;
    Stint stint = {
        .loop = loop,
        .plan = step->plan,
        .backend = device->backend,
        .error = &run->job->error,
        .memory = {loop, step, .end = end},
        .first = loop->index,
        .report = report_of_plan(step),
        .enqueued = loop->index,
        .chunk_steps = 1,
    };
    device_attach(device);
    TRY(stream_pool_take(run->streams, device, &stint.memory.stream, stint.error));
    watch_set(&(Watch){check_run, run});
    Status status = run_in_memory(&stint, outputs);
    Error later;
    Status finished =
        stream_finish(stint.memory.stream, status == STATUS_OK ? stint.error : &later);
    watch_set(NULL);
    stream_pool_give(run->streams, stint.memory.stream);
    bindings_destroy(&stint.own_bindings, device);
    buffer_release(stint.entry);
    stint_memory_close(&stint.memory);
    return status == STATUS_OK ? finished : status;
}
