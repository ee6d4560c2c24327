/* One run of a variant on a lane, once its memory is in place: moving the bytes, and launching or
 * replaying the steps. */
#pragma once

#include "scheduler/run/lane.h"

typedef struct Execution {
    Lane *lane;
    Variant *variant;
    Job *const *jobs;
    int count;
    PlanMemory memory;
    /* Results. */
    Timing timing; /* upload, compute and download */
    ReplayState replay;
    int64_t *step_ns; /* the caller sets it to ask for a profile */
} Execution;

/* The jobs' returned outputs must be allocated. The stream is idle afterwards, even on failure. */
Status execution_run(Execution *execution, Error *error);
