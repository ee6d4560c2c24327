/* A lane: a stream, its pinned memory and an arena that all plans share. Whoever holds a lane runs
 * one batch on it from start to end, so copies on one lane overlap compute on another. */
#pragma once

#include "scheduler/run/job_state.h"
#include "scheduler/run/staging.h"
#include "scheduler/run/variant.h"

typedef struct Lane {
    int index;
    Device *device;
    Store *store;
    Stream *stream;
    Staging staging;
    Buffer *arena;
    size_t arena_bytes;
} Lane;

Status lane_open(Lane *lane, int index, Device *device, Store *store, Error *error);
void lane_close(Lane *lane);

/* Gives the arena back. The next run takes a new one. */
void lane_drop_arena(Lane *lane);

/* Sets the externals of the job's stored inputs and their converted copies, loading them first. */
Status lane_find_stored_inputs(Lane *lane, const Plan *plan, Job *job, void **externals,
                               Error *error);

/* Runs `count` jobs that share a plan key and stored versions, and sets their outputs and reports.
 * They succeed or fail together; a failed run leaves no output and stores nothing. */
Status lane_run(Lane *lane, Variant *variant, Job *const *jobs, int count, Error *error);
