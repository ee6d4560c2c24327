/* One job in a driver thread's hands. Its functions leave their errors in job->error. */
#pragma once

#include "kernels/core/team.h"
#include "scheduler/run/driver/account.h"
#include "scheduler/run/driver/datum.h"
#include "scheduler/run/driver/decodings.h"
#include "scheduler/run/driver/streams.h"
#include "scheduler/run/scheduler.h"

/* The part of the whole job that the work in hand is. */
typedef struct Progress {
    double done;
    double share;
} Progress;

typedef struct Run {
    Job *job;
    Scheduler *scheduler;
    Store *store;
    struct Driver *driver;
    int device; /* the same for all segments */
    int depth;  /* of the subgraph that is running */
    Account account;
    StreamPool *streams;
    Recents *decodings, *partitions;
    struct Collective *collective;
    struct Split
        *split; /* NULL unless the job is split over devices, of which `device` is the first */
    Progress progress;
    int64_t started_at;
    bool is_long;
} Run;

static inline Device *run_device(const Run *run) {
    return scheduler_device(run->scheduler, run->device);
}

/* Whatever may go on for long calls this often, saying how far it is, from 0 to 1. It fails if the
 * job is cancelled or late, or the server is stopping. */
Status run_checkpoint(Run *run, double progress);

/* Fails likewise, as the check of a Watch whose context is the Run. */
Status run_check_wanted(void *context, Error *error);

/* Fails if the device is broken. */
Status run_check_device(const Device *device, Error *error);

/* Memory on the run's device, for which idle copies of stored tensors make way. */
Status run_allocate(Run *run, size_t bytes, Buffer **buffer);

/* Runs a graph, borrowing `inputs`. An output may stay on the device where `keep` says so.
 * `outputs` starts zeroed, and the caller releases them even on failure. */
Status frame_run(Run *run, const Graph *graph, const Datum *inputs, const bool *keep,
                 Datum *outputs);

/* The same for a procedure's node, by port. */
Status conduct_run(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                   Datum *outputs);

/* One of a team's places. */
typedef struct Seat {
    Device *device;
    Error *error;
    const Member *member; /* NULL for a procedure that runs alone */
    /* By port: the data. Where it has more rows than the member's, it is the whole. */
    const Datum *inputs;
} Seat;

/* conduct_run in that place, with `inputs` only giving the types. Any member but the first may be
 * on another thread, and changes nothing of the run. */
Status conduct_seated(Run *run, const Seat *seat, const Node *node, const Datum *inputs,
                      const bool *keep, Datum *outputs);

/* The same as frame_run for an If, Loop or Scan node, by port. */
Status control_run(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                   Datum *outputs);

/* The same for the graph of a job that repeats. Only the outputs that it retains are set. */
Status repeat_run(Run *run, const Datum *inputs, Datum *outputs, Region *region);
