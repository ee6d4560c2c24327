/* The planner threads. They build plans away from the lanes, so that compiling a new kernel holds
 * up only the requests that need it. */
#include "kernels/core/log.h"
#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "scheduler/run/worker.h"

/* A look at the waiting jobs takes the worker's lock, so it is not done for every node. */
enum { LOOK_NS = 5000000 };

/* A plan outlives its jobs by this much, unless others need the thread. Else a client whose
 * timeout_ms is shorter than the planning would never get a plan, however often it tried. */
enum { GRACE_NS = 500000000 };

/* One try at an entry's first variant. */
typedef struct Attempt {
    Worker *worker;
    const Backlog *backlog;
    PlanEntry *entry;
    const Target *target;
    int64_t next_look;
    int64_t grace_end; /* 0 while there is no reason to give up */
    bool is_given_up;  /* for good, since a pass may overlook one failure and go another way */
} Attempt;

/* Under the lock. A lent job can leave only if the attempt ends, even when others still wait. */
static bool should_give_up(Attempt *attempt, int64_t now) {
    const PlanEntry *entry = attempt->entry;
    bool is_awaited = plan_entry_is_awaited(entry);
    if (is_awaited && (!entry->lent || job_is_wanted(entry->lent))) {
        attempt->grace_end = 0;
        return false;
    }
    if (attempt->grace_end == 0)
        attempt->grace_end = now + GRACE_NS;
    bool is_in_the_way = attempt->worker->stopping || backlog_is_awaited(attempt->backlog);
    return now >= attempt->grace_end || (!is_awaited && is_in_the_way);
}

/* The watch of the passes, which run without the lock. */
static Status check_attempt(void *context, Error *error) {
    Attempt *attempt = context;
    int64_t now = clock_ns();
    if (!attempt->is_given_up && now >= attempt->next_look) {
        attempt->next_look = now + LOOK_NS;
        pthread_mutex_lock(&attempt->worker->lock);
        attempt->is_given_up = attempt->worker->interrupted || should_give_up(attempt, now);
        pthread_mutex_unlock(&attempt->worker->lock);
    }
    return attempt->is_given_up ? FAIL(error, STATUS_UNAVAILABLE, "the plan was given up")
                                : STATUS_OK;
}

/* Each function from here on but the last is called, and returns, with the worker's lock held. */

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
    worker_forget(worker, entry);
    struct JobList failed = TAILQ_HEAD_INITIALIZER(failed);
    TAILQ_CONCAT(&failed, &entry->waiting, link);
    for (JobState *state = TAILQ_FIRST(&failed); state; state = TAILQ_NEXT(state, link)) {
        state->job->error = *error;
        job_settle(state->job, status);
    }
    worker_finish(worker, &failed);
}

static void drop_unwanted(Worker *worker, PlanEntry *entry) {
    struct JobList dropped = TAILQ_HEAD_INITIALIZER(dropped);
    batcher_take_unwanted(&entry->waiting, NULL, &dropped);
    worker_finish(worker, &dropped);
}

/* Forgets an entry that no job is left waiting for. */
static bool keep_if_awaited(Worker *worker, PlanEntry *entry) {
    drop_unwanted(worker, entry);
    if (!TAILQ_EMPTY(&entry->waiting))
        return true;
    worker_forget(worker, entry);
    return false;
}

/* It reads the oldest job, so those that come and go later cannot keep making it start again. */
static Status expand(Attempt *attempt, Error *error) {
    Worker *worker = attempt->worker;
    PlanEntry *entry = attempt->entry;
    const Job *job = entry->lent = TAILQ_FIRST(&entry->waiting)->job;
    pthread_mutex_unlock(&worker->lock);
    watch_set(&(Watch){check_attempt, attempt});
    Status status = plan_entry_expand(entry, job, attempt->target, error);
    watch_set(NULL);
    pthread_mutex_lock(&worker->lock);
    entry->lent = NULL;
    drop_unwanted(worker, entry);
    return status;
}

static Status build(Attempt *attempt, Variant **variant, Error *error) {
    pthread_mutex_unlock(&attempt->worker->lock);
    watch_set(&(Watch){check_attempt, attempt});
    Status status = plan_entry_build(attempt->entry, 0, attempt->target, variant, error);
    watch_set(NULL);
    pthread_mutex_lock(&attempt->worker->lock);
    return status;
}

/* Leaves the entry as it was before the attempt. Returns whether it needs another. */
static bool give_up(Worker *worker, PlanEntry *entry, Variant *variant) {
    pthread_mutex_unlock(&worker->lock);
    variant_destroy(variant);
    plan_entry_clear(entry);
    pthread_mutex_lock(&worker->lock);
    if (!worker->interrupted)
        return keep_if_awaited(worker, entry);
    Error error;
    fail_waiting(worker, entry, FAIL(&error, STATUS_UNAVAILABLE, "the server is stopping"), &error);
    return false;
}

static void publish(Worker *worker, PlanEntry *entry, Variant *variant) {
    entry->variants[0] = variant;
    entry->bucket_limit = plan_entry_useful_buckets(variant->plan);
    plan_cache_recount(&worker->cache, entry);
    release_waiting(worker, entry);
}

bool planner_build_first(Worker *worker, const Backlog *backlog, PlanEntry *entry,
                         const Target *target) {
    if (!keep_if_awaited(worker, entry))
        return false;
    Attempt attempt = {worker, backlog, entry, target, clock_ns() + LOOK_NS};
    Variant *variant = NULL;
    Error error;
    Status status = expand(&attempt, &error);
    if (status == STATUS_OK)
        status = build(&attempt, &variant, &error);
    if (attempt.is_given_up)
        return give_up(worker, entry, variant);
    if (status == STATUS_OK)
        publish(worker, entry, variant);
    else
        fail_waiting(worker, entry, status, &error);
    return false;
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
    if (!entry->variants[0])
        return planner_build_first(worker, &worker->unplanned, entry, &entry->target);
    build_batched(worker, entry);
    return entry->wanted != 0;
}

void *planner_main(void *argument) {
    Worker *worker = argument;
    worker_serve_backlog(worker, &worker->unplanned, plan);
    return NULL;
}
