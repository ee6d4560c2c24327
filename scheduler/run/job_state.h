/* What the scheduler keeps with a job, from its arrival until it is destroyed. */
#pragma once

#include <sys/queue.h>

#include "kernels/core/text.h"
#include "scheduler/run/job.h"
#include "scheduler/run/labels.h"

/* What a job that `is_step` gets instead of a run, and keeps until it is destroyed. */
typedef struct Lease {
    struct Worker *worker;
    struct Variant *variant;
    int slot;         /* of the variant's bindings; -1 when all are claimed */
    void **externals; /* set for stored inputs and their converted copies */
    Buffer **held;    /* by external: their memory, which no eviction can then free */
    /* For the tuner. The loop sets these. */
    int64_t steps;
    int64_t busy_ns;
} Lease;

typedef struct JobState {
    Job *job;
    TAILQ_ENTRY(JobState) link; /* in its device's queue, or among those waiting for a plan */
    const void **data; /* by input: host data, for request inputs and those that decide shapes */
    Tensor *held;      /* by input: what `data` points into, when that is not the job's own */
    bool *kept;        /* by output: it stays on the device */
    bool stores;       /* or, as a shard, keeps even small outputs there */
    bool segmented;    /* it goes to the driver, and has no key or plan of its own */
    Region account;    /* what the driver's report points to */
    Labels labels;
    Text key;
    uint64_t hash;
    struct PlanEntry *entry; /* a reference, which keeps the report's contents alive */
    int64_t waiting_since;
    Lease lease;
} JobState;

TAILQ_HEAD(JobList, JobState);

/* Creates job->state, with the key of the job's plan. Does nothing the second time. */
Status job_prepare(Job *job);

/* False, and for good, once the job is cancelled or past its deadline. */
bool job_is_wanted(const Job *job);

/* Fails a job that is not wanted. */
Status job_check_wanted(Job *job);

/* Sets the outcome. A failure's error must already be in job->error. */
void job_settle(Job *job, Status status);
