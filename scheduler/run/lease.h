/* A loop runs its step's plan on a stream of its own, and holds no lane meanwhile. Its job goes
 * through the queue like any other, but only to be lent the plan and the stored inputs (Lease). */
#pragma once

#include "scheduler/run/worker.h"

/* With the worker's lock held. Returns the slot. */
int lease_begin(Worker *worker, Variant *variant, JobState *state);

/* In place of lane_run. */
Status lease_hold_inputs(Lane *lane, Job *job, Error *error);

/* With no lock held. Fine for a job that has no lease. */
void lease_end(JobState *state);
