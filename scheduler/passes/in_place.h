/* Which outputs of a plan may be given the memory of an input, as a loop's state is. */
#pragma once

#include "scheduler/passes/plan.h"

/* How the steps use one of the plan's externals. */
typedef struct ExternalUse {
    int last_reader; /* a step, or -1 */
    int writer;      /* likewise */
    int port;        /* the writer's output */
} ExternalUse;

/* `uses` has an entry for each external. */
void in_place_study(const Plan *plan, ExternalUse *uses);

/* For two externals of one size: whether the plan is right when they have the same address. */
bool in_place_allowed(const Plan *plan, const ExternalUse *uses, int input, int output);
