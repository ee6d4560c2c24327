/* A stint: steps of a loop that run from one plan without leaving the device. Each is the plan's
 * kernels and a turn (kernels/core/turn.h), replayed from a captured graph on a background stream,
 * so that short requests pass between any two kernels. The host enqueues ahead, and reads what the
 * turns have recorded as it comes. */
#pragma once

#include "scheduler/run/driver/step_plan.h"

/* Runs up to the step `end`, or until the loop has ended. Of `outputs`, which start zeroed, it sets
 * the last step's that are RETAIN_LAST, and those that feed if the loop may go on. */
Status stint_run(Repetition *loop, const StepPlan *step, int64_t end, Datum *outputs);
