/* Choosing a device for a job that names none. */
#pragma once

#include "scheduler/run/worker.h"

/* Of the devices that are not broken: the least loaded, then the one with least of the job's stored
 * tensors to copy, then one that has its plan. `loads` is by device. */
int placement_choose(Worker *const *workers, const int *loads, int count, const Job *job);
