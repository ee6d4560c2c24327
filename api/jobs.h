/* Runs that go on without a connection, and their results until someone fetches them. A job is
 * private to its owner, and lives only in memory. Thread-safe. */
#pragma once

#include "api/detached.h"
#include "scheduler/run/scheduler.h"

typedef struct Jobs Jobs;

/* The defaults. */
enum { JOBS_TTL_S = 3600, JOBS_UNFINISHED = 128 };
#define JOBS_RESULT_BYTES GIB

/* What one owner may have. */
typedef struct JobQuota {
    size_t unfinished;
    size_t result_bytes;
} JobQuota;

typedef struct JobHoldings {
    int unfinished;
    int kept; /* finished or not */
    size_t result_bytes;
} JobHoldings;

/* A finished job is kept for `ttl_s`, or the default if that is 0. NULL when memory is short. */
Jobs *jobs_create(int ttl_s);

/* After the scheduler has been destroyed. NULL is fine. */
void jobs_destroy(Jobs *jobs);

/* Takes over the run, unless it fails, and submits its job. `reply` becomes the 202. */
Status jobs_start(Jobs *jobs, Scheduler *scheduler, const Detached *run, JobQuota quota,
                  Reply *reply, Error *error);

/* Fails as jobs_start would for want of room. It reserves none. */
Status jobs_make_room(Jobs *jobs, const char *owner, JobQuota quota, Error *error);

/* Of all owners together. */
JobHoldings jobs_holdings(Jobs *jobs);

/* These write their route's reply, and may take a while. */
Status jobs_show(Jobs *jobs, const char *owner, const char *id, Reply *reply, Error *error);
void jobs_list(Jobs *jobs, const char *owner, Reply *reply);

/* Cancels a job that has not finished, and waits briefly for it to stop. Forgets one that has. */
Status jobs_delete(Jobs *jobs, const char *owner, const char *id, Reply *reply, Error *error);

/* The server calls it now and then. */
void jobs_expire(Jobs *jobs);

/* Before the scheduler is destroyed. It waits for the results that are being written. */
void jobs_cancel_all(Jobs *jobs);
