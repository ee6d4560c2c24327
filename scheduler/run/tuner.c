/* The tuner thread. It builds a hot variant again with its kernels measured, and swaps that in;
 * until then requests use the old one. There is one for a device, so that measurements do not
 * disturb each other, and it also builds the plans of requests that ask for "autotune": "now". */
#include "scheduler/run/worker.h"

/* Tuning takes up to seconds, so a plan must first have shown that it is in real use. */
enum { HOT_RUNS = 20, HOT_BUSY_NS = 100000000 };

/* Each function here but the last is called, and returns, with the worker's lock held. */

void tuner_note_runs(Worker *worker, PlanEntry *entry, Variant *variant, int64_t runs, int64_t ns) {
    if (!variant->plan->tunable || variant->tuning_asked)
        return;
    variant->runs += runs;
    if (variant->runs > 1) /* the first run is mostly loading */
        variant->busy_ns += ns;
    if (variant->runs < HOT_RUNS || variant->busy_ns < HOT_BUSY_NS)
        return;
    variant->tuning_asked = true;
    entry->hot |= (unsigned)variant->plan->requests;
    backlog_add(&worker->untuned, &entry->tuning, entry);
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

static bool tune(Worker *worker, PlanEntry *entry) {
    Target target = entry->target;
    target.tuning_stream = worker->tuning_stream;
    target.scratch_lock = &worker->scratch_lock;
    target.abandon_tuning = &worker->stopping;
    if (!entry->variants[0])
        return planner_build_first(worker, &worker->untuned, entry, &target);
    tune_variant(worker, entry, &target);
    return entry->hot != 0;
}

void *tuner_main(void *argument) {
    Worker *worker = argument;
    worker_serve_backlog(worker, &worker->untuned, tune);
    return NULL;
}
