/* A segment: some of a graph's nodes, as an ordinary job. */
#pragma once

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
} Segment;

/* Takes its inputs from the slots, and puts its outputs there. */
Status segment_run(Run *run, const Segment *segment, Slots *slots);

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
