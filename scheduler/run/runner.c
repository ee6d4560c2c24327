/* The runner threads. Each takes a batch onto a free lane and sees it through, and makes sure that
 * no job fails for another's sake. */
#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "scheduler/run/lease.h"
#include "scheduler/run/worker.h"

/* Waking a sleeping thread takes as long as a small request, so one runner stays awake this long.
 */
enum { SPIN_NS = 200000 };

/* Those who wait for a run. */
typedef struct Audience {
    const Worker *worker;
    Job *const *jobs;
    int count;
} Audience;

/* A batch goes on for as long as one of its jobs is wanted. */
static Status check_audience(void *context, Error *error) {
    const Audience *audience = context;
    if (atomic_load(&audience->worker->interrupted))
        return FAIL(error, STATUS_UNAVAILABLE, "the server is stopping");
    for (int i = 0; i < audience->count; i++)
        if (job_check_wanted(audience->jobs[i]) == STATUS_OK)
            return STATUS_OK;
    *error = audience->jobs[0]->error;
    return error->status;
}

static Status run_or_lease(const Worker *worker, Lane *lane, Variant *variant, Job *const *jobs,
                           int count, Error *error) {
    if (jobs[0]->is_step)
        return lease_hold_inputs(lane, jobs[0], error);
    watch_set(&(Watch){check_audience, &(Audience){worker, jobs, count}});
    Status status = lane_run(lane, variant, jobs, count, error);
    watch_set(NULL);
    return status;
}

static Status run_shared(Worker *worker, Lane *lane, Variant *variant, Job *const *jobs, int count,
                         Error *error) {
    pthread_rwlock_rdlock(&worker->memory_lock);
    Status status = run_or_lease(worker, lane, variant, jobs, count, error);
    pthread_rwlock_unlock(&worker->memory_lock);
    return status;
}

/* The last resort before refusing for lack of memory: wait for the tuner's scratch memory and
 * for the other lanes, and drop all that can be loaded again, even what queued jobs will need. */
static Status run_exclusively(Worker *worker, Lane *lane, Variant *variant, Job *job) {
    pthread_mutex_lock(&worker->scratch_lock);
    pthread_rwlock_wrlock(&worker->memory_lock);
    for (int i = 0; i < worker->lane_count; i++)
        lane_drop_arena(&worker->lanes[i]);
    store_evict(worker->store, worker->device, EVICT_ALL);
    buffer_pool_trim(worker->device->pool, 0);
    Status status = run_or_lease(worker, lane, variant, &job, 1, &job->error);
    pthread_rwlock_unlock(&worker->memory_lock);
    pthread_mutex_unlock(&worker->scratch_lock);
    return status;
}

static Status run_alone(Worker *worker, Lane *lane, Variant *variant, Job *job) {
    Status status = run_shared(worker, lane, variant, &job, 1, &job->error);
    bool could_fit = variant->plan->arena_bytes <= worker->device->memory_limit;
    if (status == STATUS_OUT_OF_MEMORY && could_fit)
        return run_exclusively(worker, lane, variant, job);
    return status;
}

static Status check_runnable(const Worker *worker, Job *job) {
    if (atomic_load(&worker->device->broken))
        return FAIL(&job->error, STATUS_UNAVAILABLE,
                    "%s is lost until the server restarts; then try again", worker->device->name);
    return job_check_wanted(job);
}

static void run_batch(Worker *worker, Lane *lane, const Batch *batch, Variant *single) {
    Job *wanted[BATCH_MAX];
    int count = 0;
    for (int i = 0; i < batch->count; i++) {
        atomic_store_explicit(&batch->jobs[i]->has_started, true, memory_order_relaxed);
        job_settle(batch->jobs[i], check_runnable(worker, batch->jobs[i]));
        if (batch->jobs[i]->status == STATUS_OK)
            wanted[count++] = batch->jobs[i];
    }
    /* A failed batch does not say whose fault it was, so its jobs run again one by one. */
    Error error;
    bool together =
        count > 1 && run_shared(worker, lane, batch->variant, wanted, count, &error) == STATUS_OK;
    for (int i = 0; i < count; i++) {
        Job *job = wanted[i];
        Status status = together ? STATUS_OK : run_alone(worker, lane, single, job);
        bool committed = job->state->stores;
        job_settle(job, status == STATUS_OK && !committed ? job_check_wanted(job) : status);
    }
}

/* A plan with no graph yet takes that of a recent one that differs only in its batch size, since
 * updating a graph costs a fraction of making one. `slot` is the caller's in every variant that is
 * not a loop's. */
static void inherit_replay(Worker *worker, Variant *variant, bool is_step, int slot) {
    enum { MOST_LOOKED_AT = 64 };
    if (slot < 0 || variant->plan->requests > 1 || !bindings_are_new(&variant->bindings[slot]))
        return;
    PlanEntry *entry = TAILQ_FIRST(&worker->cache.by_use);
    for (int seen = 0; entry && seen < MOST_LOOKED_AT;
         seen++, entry = TAILQ_NEXT(entry, use_link)) {
        Variant *other = entry->variants[0];
        if (!other || other->family != variant->family || other->batch == variant->batch ||
            entry->is_step != is_step || other->claimed_slots & 1U << slot)
            continue;
        if (bindings_bequeath(&other->bindings[slot], &variant->bindings[slot])) {
            atomic_fetch_sub(&other->captures, 1);
            plan_cache_recount(&worker->cache, entry);
            return;
        }
    }
}

void runner_run(Worker *worker, Batch *batch) {
    /* Always the lowest free lane, so that a light load keeps meeting the graphs it captured. */
    int lane = __builtin_ctz(worker->free_lanes);
    worker->free_lanes &= ~(1U << lane);
    worker->running += batch->count;
    Variant *single = batch->entry->variants[0];
    Job *first = batch->jobs[0];
    int slot = first->is_step ? lease_begin(worker, single, first->state) : lane;
    if (first->parameters.cuda_graph && first->parameters.report != REPORT_PROFILE)
        inherit_replay(worker, batch->variant, first->is_step, slot);
    worker_unlock_and_wake(worker);

    device_attach(worker->device);
    int captures = atomic_load(&batch->variant->captures);
    run_batch(worker, &worker->lanes[lane], batch, single);

    pthread_mutex_lock(&worker->lock);
    if (atomic_load(&batch->variant->captures) != captures)
        plan_cache_recount(&worker->cache, batch->entry);
    if (!first->is_step)
        tuner_note_runs(worker, batch->entry, batch->variant, 1,
                        atomic_load(&batch->variant->last_run_ns));
    worker->free_lanes |= 1U << lane;
    worker->running -= batch->count;
    for (int i = 0; i < batch->count; i++)
        worker_count_out(worker, batch->jobs[i]);
    worker_unlock_and_wake(worker);
}

static void spin(Worker *worker) {
    worker->has_spinner = true;
    pthread_mutex_unlock(&worker->lock);
    int64_t until = clock_ns() + SPIN_NS;
    while (!atomic_load(&worker->runnable) && clock_ns() < until)
        continue;
    pthread_mutex_lock(&worker->lock);
    worker->has_spinner = false;
}

static void await_work(Worker *worker) {
    worker->sleepers++;
    pthread_cond_wait(&worker->running_wanted, &worker->lock);
    worker->sleepers--;
    worker->is_waking = false;
}

static void run_next(Worker *worker) {
    Batch batch;
    batcher_take(&worker->queue, &batch);
    if (batch.entry->wanted)
        backlog_add(&worker->unplanned, &batch.entry->planning, batch.entry);
    runner_run(worker, &batch);
    for (int i = 0; i < batch.count; i++)
        batch.jobs[i]->done(batch.jobs[i]);
    pthread_mutex_lock(&worker->lock);
}

void *runner_main(void *argument) {
    Worker *worker = argument;
    bool just_ran = false;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        bool runnable = atomic_load(&worker->runnable);
        if (runnable)
            run_next(worker);
        else if (just_ran && worker->spins && !worker->has_spinner)
            spin(worker);
        else
            await_work(worker);
        just_ran = runnable;
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}
