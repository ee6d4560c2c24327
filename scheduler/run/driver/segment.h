/* A segment: some of a graph's nodes, as an ordinary job. */
#pragma once

#include <semaphore.h>

#include "scheduler/run/driver/run.h"

/* A graph's values while it runs. Each list is by value id. */
typedef struct Slots {
    Datum *data;
    const Value **copies; /* the counterparts in the segment being built; else all NULL */
} Slots;

/* Another reference to a value's data, be it a constant or not. */
Datum slots_get(const Slots *slots, const Value *value);

typedef struct Segment {
    int node_count;
    const Node *const *nodes;
    int output_count;
    const Value *const *outputs;
    const bool *keep; /* by value id: it may stay on the device */
    int *sources;     /* may be NULL; is set, for each input of its job, to that value's id */
    bool is_shard;    /* its nodes are a shard's (split/shard.h), and not a request's */
} Segment;

/* Takes its inputs from the slots, and puts its outputs there. */
Status segment_run(Run *run, const Segment *segment, Slots *slots);

/* A segment's job while it runs. Start from {0}. */
typedef struct Submission {
    Job *job;
    sem_t done;
} Submission;

/* segment_run in two halves, so that several devices can work at once. A start that succeeds is
 * followed by one of the other two, which wait for the job and destroy it. */
Status segment_start(Run *run, const Segment *segment, Slots *slots, Submission *submission);
Status segment_finish(Run *run, const Segment *segment, Slots *slots, Submission *submission);
void segment_abandon(Submission *submission); /* fine if nothing has started */

/* Makes a new job that segment's. A NULL job is a lack of memory. */
Status segment_fill_job(Run *run, const Segment *segment, Slots *slots, Job *child);

/* The job for a segment of `graph` that reads nothing but the graph's `inputs`. The caller destroys
 * it, even on failure. */
Status segment_make_job(Run *run, const Graph *graph, const Datum *inputs, const Segment *segment,
                        Job **child);

/* Submits such a job and waits. */
Status segment_submit(Run *run, Job *child);

/* Gives only the types and shapes of a whole graph's outputs, without running it. */
Status segment_infer(Run *run, const Graph *graph, const Datum *inputs, ValueType *outputs);

/* The same, as far as that can be told: the other outputs are left as they were. A graph that is
 * wrong tells nothing, and running it says why. */
void segment_foresee(Run *run, const Graph *graph, const Datum *inputs, ValueType *outputs);
