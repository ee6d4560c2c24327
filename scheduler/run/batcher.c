#include "scheduler/run/batcher.h"

#include "kernels/core/util.h"

enum { MOST_LOOKED_AT = 4 * BATCH_MAX, ENOUGH_DEMAND = 16 };

/* A run this short is mostly overhead, so spare places in its batch cost next to nothing. */
enum { SHORT_RUN_NS = 200000 };

void batcher_enqueue(struct JobList *queue, JobState *state) {
    JobState *before = TAILQ_LAST(queue, JobList);
    while (before && before->job->parameters.priority > state->job->parameters.priority)
        before = TAILQ_PREV(before, JobList, link);
    if (before)
        TAILQ_INSERT_AFTER(queue, before, state, link);
    else
        TAILQ_INSERT_HEAD(queue, state, link);
}

/* A row's last bits can depend on the size of its batch, so deterministic jobs run alone. */
static bool may_share(const Job *job) {
    const Parameters *parameters = &job->parameters;
    return parameters->batching && !parameters->plan.deterministic && !job->state->stores &&
           !job->is_step && parameters->report != REPORT_PROFILE;
}

static bool can_join(const Job *first, const Job *other) {
    if (other->state->entry != first->state->entry || !may_share(other) ||
        other->parameters.cuda_graph != first->parameters.cuda_graph)
        return false;
    for (int i = 0; i < first->graph->input_count; i++)
        if (first->inputs[i].stored != other->inputs[i].stored)
            return false;
    return true;
}

static int best_bucket(const PlanEntry *entry, int count) {
    int bucket = 0;
    while (1 << bucket < count)
        bucket++;
    bool is_short = atomic_load(&entry->variants[0]->last_run_ns) < SHORT_RUN_NS;
    bool well_filled = 4 * count >= 3 << bucket;
    return bucket == 0 || is_short || well_filled ? bucket : bucket - 1;
}

/* A variant costs a compile, and memory for as long as it is cached. Two requests that happen to
 * meet now and then do not earn one. */
static void note_demand(PlanEntry *entry, int bucket, int count) {
    if (entry->variants[bucket]) {
        entry->demand -= entry->demand > 0;
        return;
    }
    entry->demand = (int)min_i64(entry->demand + count, ENOUGH_DEMAND);
    if (entry->demand == ENOUGH_DEMAND)
        entry->wanted |= 1U << bucket;
}

void batcher_take(struct JobList *queue, Batch *batch) {
    JobState *first = TAILQ_FIRST(queue);
    PlanEntry *entry = first->entry;
    int most = may_share(first->job) ? 1 << (entry->bucket_limit - 1) : 1;
    int count = 1;
    batch->jobs[0] = first->job;
    JobState *other = TAILQ_NEXT(first, link);
    for (int seen = 0; other && count < most && seen < MOST_LOOKED_AT; seen++) {
        if (can_join(first->job, other->job))
            batch->jobs[count++] = other->job;
        other = TAILQ_NEXT(other, link);
    }

    int bucket = best_bucket(entry, count);
    note_demand(entry, bucket, count);
    while (bucket > 0 && !entry->variants[bucket])
        bucket--;
    batch->entry = entry;
    batch->variant = entry->variants[bucket];
    batch->count = (int)min_i64(count, 1 << bucket);
    for (int i = 0; i < batch->count; i++)
        TAILQ_REMOVE(queue, batch->jobs[i]->state, link);
}

void batcher_take_unwanted(struct JobList *queue, const Job *spared, struct JobList *dropped) {
    for (JobState *state = TAILQ_FIRST(queue), *next; state; state = next) {
        next = TAILQ_NEXT(state, link);
        if (state->job == spared || job_is_wanted(state->job))
            continue;
        job_settle(state->job, job_check_wanted(state->job));
        TAILQ_REMOVE(queue, state, link);
        TAILQ_INSERT_TAIL(dropped, state, link);
    }
}

void batcher_finish(struct JobList *settled) {
    for (JobState *state = TAILQ_FIRST(settled), *next; state; state = next) {
        next = TAILQ_NEXT(state, link);
        state->job->done(state->job);
    }
}
