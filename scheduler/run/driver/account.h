/* The report of a job in segments, made of the reports of its parts. */
#pragma once

#include "scheduler/run/job.h"

/* Start from {0}, with the first two fields set. */
typedef struct Account {
    Region *region; /* what the report points to is copied here */
    ReportLevel level;
    const Node *outer; /* while a subgraph runs: the request's node that holds it */
    Report report;
    bool has_segment;
    bool repeats; /* the steps that come have been counted once, unless they are of a new kind */
    StepReport *steps, *summary;
    int64_t *step_ns;
} Account;

Status account_add_segment(Account *account, const Report *segment, Error *error);

/* A segment whose steps ran `times` times. Its timing is that of them all. */
Status account_add_repeated(Account *account, const Report *segment, int64_t times, Error *error);

Status account_add_host_op(Account *account, const Node *node, int64_t ns, Error *error);
