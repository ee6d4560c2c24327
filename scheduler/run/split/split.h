/* A job that is split by rows over several devices. One driver thread runs it like any job in
 * segments, but a value may now be a Spread, with a part on each device. Errors go to job->error.
 *
 *   split.c       beginning and ending, and nodes that run between segments
 *   leader.c      which input holds the rows
 *   lockstep.c    a segment on all the devices, with their sums between its turns
 *   partition.c   a segment's shards, remembered
 *   proof.c       following the rows through a graph, by the rules in rules.c
 *   shard.c       one device's graph, with parts.c for the nodes that hold sizes
 *   crew.c        a procedure on all the devices, a thread for each
 *   collective.c  the sums
 *   rows.c        shares of rows, and joining them */
#pragma once

#include "scheduler/run/driver/segment.h"
#include "scheduler/run/split/collective.h"

typedef struct Split {
    Group group;              /* the listed devices, but no more than there are rows */
    int indices[DEVICES_MAX]; /* theirs, among the scheduler's */
    int leader;               /* the input that holds the rows */
    int64_t rows;
    bool has_shared_rows, has_shared_trees; /* so more devices have run than the first */
    int64_t sums, sum_ns;
    const char *summed_by;
} Split;

/* For a job that lists several devices. Sets run->split to `split`, unless there is one row at
 * most: then the first device runs the job as it would any other. */
Status split_begin(Run *run, Split *split);

/* Completes the report, even if split_begin has failed. */
void split_end(Run *run);

/* Marks the datum as the one that holds the rows, if it is that input's. */
void split_mark_input(const Run *run, int input, Datum *datum);

/* Before a loop: lets each device keep a copy of an input that every step reads. */
Status split_keep_input(Run *run, Datum *datum);

/* Whether the segment reads rows, or values that every device holds. */
bool split_concerns(const Segment *segment, const Slots *slots);

/* segment_run, for such a segment. */
Status split_run_segment(Run *run, const Segment *segment, Slots *slots);

/* What runs a host op, a procedure or control flow on one device. */
typedef Status (*NodeRunner)(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                             Datum *outputs);

/* Runs such a node, through `alone` unless it is shared out. It may replace the inputs. */
Status split_run_node(Run *run, const Node *node, Datum *inputs, const bool *keep, Datum *outputs,
                      NodeRunner alone);

/* For split_run_node: the same for a procedure that reads rows. */
Status crew_run(Run *run, const Node *node, Datum *inputs, const bool *keep, Datum *outputs);

/* Adds up terms over the split's devices, and notes that for the report. */
Status split_sum(Run *run, const Summand *summands, int count, Error *error);

static inline Share split_share(const Split *split, int rank) {
    return share_of(split->rows, split->group.count, rank);
}
