/* The account of how a job ran. What it points to lives as long as the Job. */
#pragma once

#include "kernels/core/graph.h"
#include "kernels/core/options.h"
#include "scheduler/passes/tuning.h"

typedef enum ChosenBy { CHOSEN_BY_HEURISTIC, CHOSEN_BY_REQUEST, CHOSEN_BY_AUTOTUNE } ChosenBy;

typedef enum ReplayState {
    REPLAY_NONE,
    REPLAY_CAPTURED,
    REPLAY_REPLAYED,
    REPLAY_UPDATED,
} ReplayState;

/* One step, or in a summary `count` steps that are alike. */
typedef struct StepReport {
    int origin_count; /* 0 for a copy that the planner added */
    const Origin *origins;
    const char *algorithm;
    const char *provider;
    Precision compute; /* PRECISION_NATIVE when it only moves data */
    Precision accumulate;
    ChosenBy chosen_by;
    size_t workspace_bytes;
    int measurement_count; /* what the autotuner measured, the winner first */
    const Measurement *measurements;
    int count;
    bool on_host; /* a host op, which ran on the CPU whatever the report's device is */
} StepReport;

/* Whether a summary counts the two together. */
bool report_steps_alike(const StepReport *a, const StepReport *b);

/* Nanoseconds. A negative time was not measured apart, and is left out of the reply. */
typedef struct Timing {
    int64_t queue;
    int64_t prepare;
    int64_t upload;
    int64_t compute;
    int64_t download;
} Timing;

typedef struct Report {
    const char *device;
    Timing timing;
    int step_count;
    const StepReport *steps;
    const int64_t *step_ns; /* by step, for REPORT_PROFILE; else NULL */
    int64_t unlisted_steps; /* those that ran besides, in a job in segments */
    int summary_count;
    const StepReport *summary;
    int batch_size;
    bool plan_built;
    ReplayState replay;
    size_t memory_bytes;
    size_t live_bytes; /* 0 unless one plan ran */
} Report;
