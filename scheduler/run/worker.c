#include "scheduler/run/worker.h"

#include <stdlib.h>

#include "kernels/core/host.h"
#include "kernels/core/util.h"

enum { GPU_LANES = 3, CPU_LANES = 2, PLAN_LIMIT = 1024 };

/* A run no longer than this may borrow the caller's thread. */
enum { BRIEF_RUN_NS = 250000 };

static void init_locks(Worker *worker) {
    pthread_mutexattr_t adaptive; /* it is held for less time than a sleep takes */
    pthread_mutexattr_init(&adaptive);
    pthread_mutexattr_settype(&adaptive, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(&worker->lock, &adaptive);
    pthread_mutexattr_destroy(&adaptive);

    pthread_rwlockattr_t writers_first;
    pthread_rwlockattr_init(&writers_first);
    pthread_rwlockattr_setkind_np(&writers_first, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&worker->memory_lock, &writers_first);
    pthread_rwlockattr_destroy(&writers_first);

    pthread_mutex_init(&worker->scratch_lock, NULL);
    pthread_cond_init(&worker->drained, NULL);
    pthread_cond_init(&worker->running_wanted, NULL);
}

static Status start_threads(Worker *worker, int count, void *(*loop)(void *), const char *name,
                            Error *error) {
    for (int i = 0; i < count; i++) {
        pthread_t *thread = &worker->threads[worker->thread_count];
        if (pthread_create(thread, NULL, loop, worker) != 0)
            return FAIL(error, STATUS_UNAVAILABLE,
                        "cannot start a thread; raise the process limit");
        pthread_setname_np(*thread, name);
        worker->thread_count++;
    }
    return STATUS_OK;
}

int worker_planner_count(void) {
    return (int)min_i64(max_i64(host_core_count() / 2, 2), PLANNERS_MAX);
}

static Status start(Worker *worker, int lanes, Error *error) {
    if (lanes > LANES_MAX)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "a device has at most %d lanes", LANES_MAX);
    if (lanes <= 0)
        lanes = worker->device->kind == DEVICE_CUDA ? GPU_LANES : CPU_LANES;
    while (worker->lane_count < lanes) {
        int index = worker->lane_count++;
        TRY(lane_open(&worker->lanes[index], index, worker->device, worker->store, error));
        worker->free_lanes |= 1U << index;
    }
    TRY(worker->device->backend->stream_create(worker->device, STREAM_BACKGROUND,
                                               &worker->tuning_stream, error));
    TRY(start_threads(worker, 1, tuner_main, "tuner", error));
    TRY(start_threads(worker, worker_planner_count(), planner_main, "planner", error));
    /* One more than the lanes, since a runner gives its lane up before it wakes its clients. */
    return start_threads(worker, lanes + 1, runner_main, "runner", error);
}

Status worker_create(Device *device, const SchedulerSettings *settings, Worker **worker,
                     Error *error) {
    Worker *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY(error);
    created->device = device;
    created->store = settings->store;
    created->queue_limit =
        settings->queue_limit > 0 ? settings->queue_limit : SCHEDULER_QUEUE_LIMIT;
    created->spins = device->kind == DEVICE_CUDA && settings->spins;
    init_locks(created);
    plan_cache_init(&created->cache, settings->plan_limit > 0 ? settings->plan_limit : PLAN_LIMIT);
    backlog_init(&created->unplanned);
    backlog_init(&created->untuned);
    TAILQ_INIT(&created->queue);
    Status status = start(created, settings->lanes, error);
    if (status == STATUS_OK)
        *worker = created;
    else
        worker_destroy(created);
    return status;
}

void worker_destroy(Worker *worker) {
    pthread_mutex_lock(&worker->lock);
    while (atomic_load(&worker->in_flight) > 0)
        pthread_cond_wait(&worker->drained, &worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->unplanned.changed);
    pthread_cond_broadcast(&worker->untuned.changed);
    pthread_cond_broadcast(&worker->running_wanted);
    pthread_mutex_unlock(&worker->lock);
    for (int i = 0; i < worker->thread_count; i++)
        pthread_join(worker->threads[i], NULL);

    worker->cache.count_limit = 0;
    worker_evict_plans(worker);
    for (int i = 0; i < worker->lane_count; i++)
        lane_close(&worker->lanes[i]);
    if (worker->tuning_stream)
        worker->device->backend->stream_destroy(worker->tuning_stream);
    free(worker);
}

void worker_evict_plans(Worker *worker) {
    PlanEntry *entry;
    do {
        pthread_mutex_lock(&worker->lock);
        entry = plan_cache_evict(&worker->cache);
        pthread_mutex_unlock(&worker->lock);
        plan_entry_release(entry);
    } while (entry);
}

void worker_finish(Worker *worker, struct JobList *settled) {
    if (TAILQ_EMPTY(settled))
        return;
    for (JobState *state = TAILQ_FIRST(settled); state; state = TAILQ_NEXT(state, link))
        worker_count_out(worker, state->job);
    worker_unlock_and_wake(worker);
    batcher_finish(settled);
    pthread_mutex_lock(&worker->lock);
}

/* An entry that is left with no job goes too, or such would pile up behind busy planners. It has
 * nothing built, so it can be freed under the lock. */
static void sweep_backlog(Worker *worker, Backlog *backlog, struct JobList *dropped) {
    for (Errand *errand = TAILQ_FIRST(&backlog->errands), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        PlanEntry *entry = errand->entry;
        batcher_take_unwanted(&entry->waiting, entry->lent, dropped);
        if (errand->is_taken || entry->variants[0] || !TAILQ_EMPTY(&entry->waiting))
            continue;
        worker_forget(worker, entry);
        plan_entry_release(backlog_remove(backlog, errand));
    }
}

void worker_drop_unwanted(Worker *worker) {
    struct JobList dropped = TAILQ_HEAD_INITIALIZER(dropped);
    pthread_mutex_lock(&worker->lock);
    batcher_take_unwanted(&worker->queue, NULL, &dropped);
    sweep_backlog(worker, &worker->unplanned, &dropped);
    sweep_backlog(worker, &worker->untuned, &dropped);
    worker_finish(worker, &dropped);
    pthread_mutex_unlock(&worker->lock);
}

void worker_forget(Worker *worker, PlanEntry *entry) {
    plan_cache_remove(&worker->cache, entry);
    plan_entry_release(entry);
}

/* True obliges the caller to signal. */
static bool claim_waking(Worker *worker) {
    bool runnable = !TAILQ_EMPTY(&worker->queue) && worker->free_lanes != 0;
    atomic_store(&worker->runnable, runnable);
    bool must_wake = runnable && !worker->has_spinner && !worker->is_waking && worker->sleepers > 0;
    worker->is_waking |= must_wake;
    return must_wake;
}

void worker_wake_runner(Worker *worker) {
    if (claim_waking(worker))
        pthread_cond_signal(&worker->running_wanted);
}

void worker_unlock_and_wake(Worker *worker) {
    bool must_wake = claim_waking(worker);
    pthread_mutex_unlock(&worker->lock);
    if (must_wake)
        pthread_cond_signal(&worker->running_wanted);
}

void worker_serve_backlog(Worker *worker, Backlog *backlog,
                          bool (*work)(Worker *worker, PlanEntry *entry)) {
    pthread_mutex_lock(&worker->lock);
    for (Errand *errand; (errand = backlog_take(backlog)) || !worker->stopping;) {
        if (!errand) {
            pthread_cond_wait(&backlog->changed, &worker->lock);
            continue;
        }
        PlanEntry *entry = errand->entry;
        bool is_useful = !entry->variants[0] || (entry->cached && !worker->stopping);
        bool needs_more = is_useful && work(worker, entry);
        backlog_remove(backlog, errand);
        if (needs_more)
            backlog_add(backlog, errand, entry);

        pthread_mutex_unlock(&worker->lock);
        plan_entry_release(entry);
        worker_evict_plans(worker);
        pthread_mutex_lock(&worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
}

static void count_in(Worker *worker, const Job *job) {
    atomic_fetch_add(&worker->requests, !job->is_segment);
    atomic_fetch_add(&worker->in_flight, 1);
}

void worker_count_out(Worker *worker, const Job *job) {
    atomic_fetch_sub(&worker->requests, !job->is_segment);
    if (atomic_fetch_sub(&worker->in_flight, 1) == 1)
        pthread_cond_signal(&worker->drained);
}

static Status admit(Worker *worker, Job *job) {
    if (atomic_load(&worker->in_flight) >= worker->queue_limit)
        return FAIL(&job->error, STATUS_BUSY, "%s already has %d requests; try again shortly",
                    worker->device->name, worker->queue_limit);
    JobState *state = job->state;
    PlanEntry *entry = plan_cache_find(&worker->cache, state);
    if (!entry) {
        entry = plan_entry_create(job, worker->device);
        if (!entry)
            return FAIL_NO_MEMORY(&job->error);
        plan_cache_add(&worker->cache, entry);
    }
    state->entry = plan_entry_retain(entry);
    count_in(worker, job);
    worker->last_client = job->client;
    if (entry->variants[0]) {
        batcher_enqueue(&worker->queue, state);
    } else {
        TAILQ_INSERT_TAIL(&entry->waiting, state, link);
        if (job->parameters.plan.autotune == AUTOTUNE_NOW)
            backlog_add(&worker->untuned, &entry->tuning, entry);
        else
            backlog_add(&worker->unplanned, &entry->planning, entry);
    }
    return STATUS_OK;
}

void worker_submit(Worker *worker, Job *job) {
    pthread_mutex_lock(&worker->lock);
    Status status = admit(worker, job);
    worker_unlock_and_wake(worker);
    if (status == STATUS_OK)
        return;
    job_settle(job, status);
    job->done(job);
}

/* A tensor that was replaced or evicted must come from the disk, however brief the plan. */
static bool must_load(const PlanEntry *entry, const Job *job) {
    const Plan *plan = entry->variants[0]->plan;
    for (int i = 0; i < job->graph->input_count; i++)
        if (plan->places[plan->graph->inputs[i]->id].space == SPACE_EXTERNAL &&
            !stored_is_loaded(job->inputs[i].stored, plan->device))
            return true;
    for (int i = 0; i < entry->conversions.count; i++)
        if (!stored_is_loaded(job->inputs[entry->conversions.list[i].sources.inputs[0]].stored,
                              plan->device))
            return true;
    return false;
}

static bool is_brief(const PlanEntry *entry, const Job *job) {
    for (int i = 0; job->state->stores && i < job->graph->output_count; i++)
        if (job->outputs[i].persist)
            return false;
    int64_t took = entry->variants[0] ? atomic_load(&entry->variants[0]->last_run_ns) : 0;
    return took > 0 && took <= BRIEF_RUN_NS && !must_load(entry, job);
}

/* With other clients about, the caller's thread is better spent reading their requests, which can
 * then share a batch. */
bool worker_run_now(Worker *worker, Job *job) {
    if (job->client == 0 || atomic_load(&worker->in_flight) > 0)
        return false;
    pthread_mutex_lock(&worker->lock);
    bool alone = atomic_load(&worker->in_flight) == 0 && worker->last_client == job->client;
    PlanEntry *entry = alone ? plan_cache_find(&worker->cache, job->state) : NULL;
    if (!entry || !is_brief(entry, job)) {
        pthread_mutex_unlock(&worker->lock);
        return false;
    }
    job->state->entry = plan_entry_retain(entry);
    count_in(worker, job);
    runner_run(worker, &(Batch){entry, entry->variants[0], 1, {job}});
    return true;
}
