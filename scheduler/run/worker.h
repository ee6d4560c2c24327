/* A worker: one device's share of the scheduler. A job waits for its plan, if a planner thread must
 * build that first, then in the queue, until a runner thread takes it onto a free lane.
 *
 * worker.c admits jobs and owns the threads, planner.c, tuner.c and runner.c are their loops. One
 * lock guards all of it, and is never held while a plan is built, run or freed. */
#pragma once

#include "scheduler/run/batcher.h"
#include "scheduler/run/lane.h"
#include "scheduler/run/plan_cache.h"
#include "scheduler/run/scheduler.h"

enum { PLANNERS_MAX = 4 };

typedef struct Worker {
    Device *device;
    Store *store;
    int queue_limit;
    bool spins; /* there are cores to spare for waiting actively */

    pthread_mutex_t lock;
    atomic_bool stopping;
    atomic_bool interrupted; /* a step or a plan that passes a watch fails */
    atomic_int in_flight;
    atomic_int requests; /* those of them that are not segments of the driver's jobs */
    int running;         /* those of them that are on a lane */
    pthread_cond_t drained;
    uint64_t last_client;

    PlanCache cache;
    Backlog unplanned;

    Backlog untuned;
    Stream *tuning_stream;
    pthread_mutex_t
        scratch_lock; /* the tuner holds it with its scratch memory; before memory_lock */

    struct JobList queue;
    atomic_bool runnable; /* the queue has a job and a lane is free; for the spinning runner */
    bool has_spinner;
    int sleepers;   /* runners that wait for `running_wanted` */
    bool is_waking; /* one of them has been told, and will tell the next if need be */
    pthread_cond_t running_wanted;

    int lane_count;
    unsigned free_lanes; /* a bit for each */
    Lane lanes[LANES_MAX];
    pthread_rwlock_t memory_lock; /* runs share it; one that found no memory retries alone */

    int thread_count;
    pthread_t threads[PLANNERS_MAX + LANES_MAX + 2];
} Worker;

Status worker_create(Device *device, const SchedulerSettings *settings, Worker **worker,
                     Error *error);
void worker_destroy(Worker *worker);

int worker_planner_count(void);

/* The scheduler's calls of the same names, for a prepared job. */
void worker_submit(Worker *worker, Job *job);
bool worker_run_now(Worker *worker, Job *job);

/* With the lock held: */
void worker_wake_runner(Worker *worker);
void worker_unlock_and_wake(Worker *worker); /* the runner then does not find the lock taken */
void worker_count_out(Worker *worker, const Job *job);
void worker_forget(Worker *worker, PlanEntry *entry); /* uncaches one that an errand still holds */

/* Counts out jobs that never ran, and tells their creators, without the lock meanwhile. */
void worker_finish(Worker *worker, struct JobList *settled);

/* Counts runs that took `ns` in all, and asks for the variant to be tuned once it has proved hot.
 */
void tuner_note_runs(Worker *worker, PlanEntry *entry, Variant *variant, int64_t runs, int64_t ns);

/* Builds an entry's first variant, without the lock meanwhile, and lets its jobs go on or fail.
 * True if it gave up, and yet jobs wait: the entry must then return to `backlog`. */
bool planner_build_first(Worker *worker, const Backlog *backlog, PlanEntry *entry,
                         const Target *target);

/* With no lock held: frees the plans that are over the cache's bounds. */
void worker_evict_plans(Worker *worker);

/* With no lock held: fails the jobs that are cancelled or late, without waiting for a planner or
 * a lane. */
void worker_drop_unwanted(Worker *worker);

/* The loop of a planner or the tuner. `work` is called, and returns, with the lock held, and says
 * whether the entry needs more. */
void worker_serve_backlog(Worker *worker, Backlog *backlog,
                          bool (*work)(Worker *worker, PlanEntry *entry));

/* The threads' loops. The argument is the Worker. */
void *planner_main(void *argument);
void *tuner_main(void *argument);
void *runner_main(void *argument);

/* Runs a batch on a free lane, settles its jobs and counts them out. Is called with the lock held,
 * and returns without it. */
void runner_run(Worker *worker, Batch *batch);
