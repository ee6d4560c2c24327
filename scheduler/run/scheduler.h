/* The scheduler: plans jobs, batches them, and runs them on the lanes of its devices.
 * Every function but create and destroy is thread-safe. */
#pragma once

#include "kernels/core/device.h"
#include "scheduler/run/job.h"

typedef struct Scheduler Scheduler;

enum { SCHEDULER_QUEUE_LIMIT = 4096 }; /* the default */

/* Borrows the devices and the store, which outlive it. A limit of 0 means the default. */
typedef struct SchedulerSettings {
    Device *const *devices;
    int device_count;
    Store *store;
    int lanes;       /* on each device */
    int queue_limit; /* jobs in flight; one more gets STATUS_BUSY */
    int plan_limit;  /* cached plans on each device */
    bool spins;      /* a GPU's runner may stay awake between jobs */
} SchedulerSettings;

typedef struct DeviceStatistics {
    int jobs_in_flight; /* loops and fits too; a split job counts on each of its devices */
    int jobs_queued;    /* those of them that wait for a plan, a lane or a driver's thread */
    int plans;
    size_t plan_bytes;
} DeviceStatistics;

Status scheduler_create(const SchedulerSettings *settings, Scheduler **scheduler, Error *error);

/* Makes loops, fits, circuits, contractions and long planning fail from now on, since one may
 * never end. For shutting down. */
void scheduler_interrupt(Scheduler *scheduler);

/* Interrupts loops, and finishes the other jobs in flight first. */
void scheduler_destroy(Scheduler *scheduler);

/* Memory for a job's `body`, from which the device reads large inputs with no copy between. NULL
 * when none is at hand; a size that keeps being asked for is pinned in the background. */
Buffer *scheduler_take_pinned(const Scheduler *scheduler, size_t bytes);

/* Runs the job on this thread if it is known to be short and its client is the only one at work,
 * which saves two thread switches. True means that the job is done, with no call of `done`.
 * After false, scheduler_submit must follow. */
bool scheduler_run_now(Scheduler *scheduler, Job *job);

/* Never blocks for long. `done` may be called before this returns. */
void scheduler_submit(Scheduler *scheduler, Job *job);

/* Submits and waits, using `done` and `context` itself. Returns job->status. */
Status scheduler_run(Scheduler *scheduler, Job *job);

/* False once a device is broken. */
bool scheduler_ready(const Scheduler *scheduler);

int scheduler_device_count(const Scheduler *scheduler);
Device *scheduler_device(const Scheduler *scheduler, int index);
DeviceStatistics scheduler_statistics(Scheduler *scheduler, int index);

/* Counts the driver's jobs towards a device's load, since its queue does not show loops and fits.
 */
void scheduler_add_load(Scheduler *scheduler, int index, int jobs);
