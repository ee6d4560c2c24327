/* A scheduler with its devices and store, and jobs written with the Builder's calls. */
#pragma once

#include <semaphore.h>

#include "kernels/core/builder.h"
#include "scheduler/run/devices.h"
#include "scheduler/run/scheduler.h"

typedef struct Rig {
    DeviceList devices;
    Store *store;
    Scheduler *scheduler;
} Rig;

/* Opens "cuda:0" where there is a GPU, else the CPU's GPU-like mode. `settings` gives the limits.
 */
void rig_open(Rig *rig, SchedulerSettings settings, size_t memory_limit);
void rig_close(Rig *rig);

void rig_store(Rig *rig, const char *name, Shape shape, const float *numbers);

/* A job being written. It must not move after draft_begin. */
typedef struct Draft {
    Job *job;
    Builder builder;
    JobInput inputs[8];
    sem_t done;
} Draft;

Builder *draft_begin(Draft *draft);

/* The data is borrowed. */
const Value *draft_input(Draft *draft, DType dtype, Shape shape, const void *data);
const Value *draft_stored(Draft *draft, Rig *rig, const char *name);

/* Completes the job, with this one output. */
Job *draft_finish(Draft *draft, const Value *output);

void draft_submit(Draft *draft, Rig *rig);
Status draft_wait(Draft *draft);

/* Element `index` of the finished job's output. */
double draft_result(const Draft *draft, int64_t index);

/* Occupies a lane until gate_open, so that later jobs queue up. It needs no device work to do so:
 * it holds the lock that loading a stored tensor takes. */
typedef struct Gate {
    Rig *rig;
    Draft draft;
} Gate;

void gate_close(Gate *gate, Rig *rig);
void gate_open(Gate *gate);
