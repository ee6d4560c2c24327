/* The tuner thread. It builds a hot variant again with its kernels measured, and swaps that in;
 * until then requests use the old one. There is one for a device, so that measurements do not
 * disturb each other, and it also builds the plans of requests that ask for "autotune": "now". */
#include "scheduler/run/worker.h"

/* Tuning takes up to seconds, so a plan must first have shown that it is in real use. */
enum { HOT_RUNS = 20, HOT_BUSY_NS = 100000000 };

/* Each function here but the last is called, and returns, with the worker's lock held. */

void tuner_wake(Worker *worker, PlanEntry *entry) {
    if (entry->tuning)
        return;
    entry->tuning = true;
    plan_entry_retain(entry);
    PlanEntry *before = TAILQ_LAST(&worker->untuned, PlanEntryList);
    while (before && before->variants[0] && !entry->variants[0])
        before = TAILQ_PREV(before, PlanEntryList, tuning_link);
    if (before)
        TAILQ_INSERT_AFTER(&worker->untuned, before, entry, tuning_link);
    else
        TAILQ_INSERT_HEAD(&worker->untuned, entry, tuning_link);
    pthread_cond_signal(&worker->tuning_wanted);
}

void tuner_note_run(Worker *worker, const Batch *batch) {
    Variant *variant = batch->variant;
    if (!variant->plan->tunable || variant->tuning_asked)
        return;
    if (variant->runs++ > 0) /* the first run is mostly loading */
        variant->busy_ns += atomic_load(&variant->last_run_ns);
    if (variant->runs < HOT_RUNS || variant->busy_ns < HOT_BUSY_NS)
        return;
    variant->tuning_asked = true;
    batch->entry->hot |= (unsigned)variant->plan->requests;
    tuner_wake(worker, batch->entry);
}

static void tune_variant(Worker *worker, PlanEntry *entry, const Target *target) {
    int bucket = __builtin_ctz(entry->hot);
    entry->hot &= ~(1U << bucket);
    pthread_mutex_unlock(&worker->lock);
    Variant *tuned;
    Error error;
    Status status = plan_entry_build(entry, bucket, target, &tuned, &error);
    pthread_mutex_lock(&worker->lock);
    if (status != STATUS_OK)
        return;
    tuned->replaced = entry->variants[bucket];
    entry->variants[bucket] = tuned;
    plan_cache_recount(&worker->cache, entry);
}

static void tune_next(Worker *worker) {
    PlanEntry *entry = TAILQ_FIRST(&worker->untuned);
    TAILQ_REMOVE(&worker->untuned, entry, tuning_link);
    Target target = entry->target;
    target.tuning_stream = worker->tuning_stream;
    target.scratch_lock = &worker->scratch_lock;
    target.abandon_tuning = &worker->stopping;
    bool still_useful = entry->cached && !worker->stopping;
    if (!entry->variants[0])
        planner_build_first(worker, entry, &target);
    else if (still_useful)
        tune_variant(worker, entry, &target);
    entry->tuning = false;
    if (still_useful && entry->hot)
        tuner_wake(worker, entry);

    pthread_mutex_unlock(&worker->lock);
    plan_entry_release(entry);
    worker_evict_plans(worker);
    pthread_mutex_lock(&worker->lock);
}

void *tuner_main(void *argument) {
    Worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping || !TAILQ_EMPTY(&worker->untuned)) {
        if (TAILQ_EMPTY(&worker->untuned))
            pthread_cond_wait(&worker->tuning_wanted, &worker->lock);
        else
            tune_next(worker);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}
