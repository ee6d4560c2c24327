/* Totals over a model's runs, which /v2 reports. Start from {0}. Thread-safe. */
#pragma once

#include "scheduler/run/job.h"

typedef struct Statistics {
    _Atomic int64_t successes, failures;
    _Atomic int64_t batch_shares; /* a run has its share of the batch that it was in */
    _Atomic int64_t success_ns, failure_ns, queue_ns, input_ns, compute_ns, output_ns;
    _Atomic int64_t last_ms; /* since 1970 */
} Statistics;

/* For a job that is done, and took `total_ns` from its arrival. */
void statistics_add(Statistics *statistics, const Job *job, int64_t total_ns);

/* Writes the members of Triton's object for one model, but for its name and version. */
void statistics_write(Text *text, const Statistics *statistics);
