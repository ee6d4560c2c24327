/* The runner threads. Each takes a batch onto a free lane and sees it through, and makes sure that
 * no job fails for another's sake. */
#include "kernels/core/util.h"
#include "scheduler/run/worker.h"

/* Waking a sleeping thread takes as long as a small request, so one runner stays awake this long.
 */
enum { SPIN_NS = 200000 };

static Status run_shared(Worker *worker, Lane *lane, Variant *variant, Job *const *jobs, int count,
                         Error *error) {
    pthread_rwlock_rdlock(&worker->memory_lock);
    Status status = lane_run(lane, variant, jobs, count, error);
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
    Status status = lane_run(lane, variant, &job, 1, &job->error);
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

void runner_run(Worker *worker, Batch *batch) {
    /* Always the lowest free lane, so that a light load keeps meeting the graphs it captured. */
    int lane = __builtin_ctz(worker->free_lanes);
    worker->free_lanes &= ~(1U << lane);
    worker_wake_runner(worker);
    Variant *single = batch->entry->variants[0];
    pthread_mutex_unlock(&worker->lock);

    device_attach(worker->device);
    int captures = atomic_load(&batch->variant->captures);
    run_batch(worker, &worker->lanes[lane], batch, single);

    pthread_mutex_lock(&worker->lock);
    if (atomic_load(&batch->variant->captures) != captures)
        plan_cache_recount(&worker->cache, batch->entry);
    tuner_note_run(worker, batch);
    worker->free_lanes |= 1U << lane;
    worker_count_out(worker, batch->count);
    worker_wake_runner(worker);
    pthread_mutex_unlock(&worker->lock);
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
            pthread_cond_wait(&worker->running_wanted, &worker->lock);
        just_ran = runnable;
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}
