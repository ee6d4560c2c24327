/* A loop's step as one plan, whose inputs and outputs all stay on the device. */
#pragma once

#include "scheduler/run/driver/repetition.h"
#include "scheduler/run/job_state.h"
#include "scheduler/run/variant.h"

/* Start from {0}. */
typedef struct StepPlan {
    Job *job; /* it holds the lease */
    Lease *lease;
    Plan *plan;
    int *inputs; /* by input of the step: its external, or -1 if no kernel reads it */
    int *
        outputs; /* by output of the step: its position among the plan's, or -1 if it is unwanted */
} StepPlan;

/* Plans the next step. Leaves `plan` NULL if that takes more than one. The lists are in `region`.
 */
Status step_plan_find(Repetition *loop, Region *region, StepPlan *step);

/* Also after a failure. */
void step_plan_release(StepPlan *step);

/* DTYPE_NONE for an unwanted output. */
ValueType step_plan_output_type(const StepPlan *step, int output);
