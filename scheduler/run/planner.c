/* The planner threads. They build plans away from the lanes, so that compiling a new kernel holds
 * up only the requests that need it. */
#include "kernels/core/log.h"
#include "kernels/core/util.h"
#include "scheduler/run/worker.h"

/* Each function here but the last is called, and returns, with the worker's lock held. */

static void release_waiting(Worker *worker, PlanEntry *entry) {
    int64_t now = clock_ns();
    for (JobState *state; (state = TAILQ_FIRST(&entry->waiting));) {
        TAILQ_REMOVE(&entry->waiting, state, link);
        state->job->report.plan_built = true;
        state->job->report.timing.prepare = now - state->waiting_since;
        state->waiting_since = now;
        batcher_enqueue(&worker->queue, state);
    }
    worker_wake_runner(worker);
}

/* Equal keys fail alike. The entry is not kept, since the cause may be a passing lack of memory. */
static void fail_waiting(Worker *worker, PlanEntry *entry, Status status, const Error *error) {
    plan_cache_remove(&worker->cache, entry);
    plan_entry_release(entry); /* never the last reference: the planner has one */
    for (JobState *state; (state = TAILQ_FIRST(&entry->waiting));) {
        TAILQ_REMOVE(&entry->waiting, state, link);
        worker_count_out(worker, state->job);
        pthread_mutex_unlock(&worker->lock);
        Job *job = state->job;
        job->error = *error;
        job_settle(job, status);
        job->done(job);
        pthread_mutex_lock(&worker->lock);
    }
}

void planner_build_first(Worker *worker, PlanEntry *entry, const Target *target) {
    const Job *job = TAILQ_FIRST(&entry->waiting)->job;
    pthread_mutex_unlock(&worker->lock);
    Variant *variant;
    Error error;
    Status status = plan_entry_build_first(entry, job, target, &variant, &error);
    pthread_mutex_lock(&worker->lock);
    if (status != STATUS_OK) {
        fail_waiting(worker, entry, status, &error);
        return;
    }
    entry->variants[0] = variant;
    entry->bucket_limit = plan_entry_useful_buckets(variant->plan);
    plan_cache_recount(&worker->cache, entry);
    release_waiting(worker, entry);
}

static void build_batched(Worker *worker, PlanEntry *entry) {
    int bucket = __builtin_ctz(entry->wanted);
    pthread_mutex_unlock(&worker->lock);
    Variant *variant;
    Error error;
    Status status = plan_entry_build(entry, bucket, &entry->target, &variant, &error);
    if (status == STATUS_INTERNAL)
        log_warning("a plan cannot be batched: %s", error.message);
    pthread_mutex_lock(&worker->lock);
    if (status == STATUS_OK) {
        entry->variants[bucket] = variant;
        entry->wanted &= ~(1U << bucket);
        plan_cache_recount(&worker->cache, entry);
    } else {
        entry->bucket_limit = bucket;
        entry->wanted &= (1U << bucket) - 1;
    }
}

static bool plan(Worker *worker, PlanEntry *entry) {
    if (entry->variants[0])
        build_batched(worker, entry);
    else
        planner_build_first(worker, entry, &entry->target);
    return entry->wanted != 0;
}

void *planner_main(void *argument) {
    Worker *worker = argument;
    worker_serve_backlog(worker, &worker->unplanned, plan);
    return NULL;
}
