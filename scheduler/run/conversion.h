/* Converted copies of stored weights (passes/derive.h). A copy belongs to the version of its first
 * source and is found by its recipe, so plans share it, and it goes when the version does. */
#pragma once

#include "scheduler/passes/derive.h"
#include "scheduler/passes/plan.h"
#include "scheduler/run/job.h"

typedef struct Conversion {
    Sources sources; /* among the job's inputs */
    Text recipe;
    Plan *plan;
} Conversion;

/* Start from {0}. */
typedef struct Conversions {
    int count;
    Conversion *list;
} Conversions;

/* Replaces `*graph`, the job's expanded graph, by one that takes the copies as further inputs. */
Status conversions_extract(Conversions *conversions, const Job *job, const Target *target,
                           Graph **graph, Error *error);
void conversions_destroy(Conversions *conversions);

/* The copy's address, valid while the job pins the source. Makes it on `stream` if need be, and
 * adds the time that took to the job's report. */
Status conversion_address(const Conversion *conversion, Job *job, Stream *stream, Fault *fault,
                          void **address, Error *error);
