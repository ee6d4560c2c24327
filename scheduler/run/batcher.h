/* A device's queue of planned jobs, and the choice of which of them run together. An idle device
 * never waits to fill a batch: batches form from what queued up while the lanes were busy.
 * The caller does the locking. */
#pragma once

#include "scheduler/run/plan_entry.h"

typedef struct Batch {
    PlanEntry *entry;
    Variant *variant;
    int count;
    Job *jobs[BATCH_MAX];
} Batch;

/* Behind every job that is at least as urgent. */
void batcher_enqueue(struct JobList *queue, JobState *state);

/* Takes the first job of a queue that is not empty, and those that can share its run. Sets a bit of
 * entry->wanted when a variant that is not built yet keeps being missed. */
void batcher_take(struct JobList *queue, Batch *batch);

/* Fails the jobs that are cancelled or late, and moves them to `dropped`. `spared` may be NULL. */
void batcher_take_unwanted(struct JobList *queue, const Job *spared, struct JobList *dropped);

/* With no lock held: tells the jobs' creators that they are done. */
void batcher_finish(struct JobList *settled);
