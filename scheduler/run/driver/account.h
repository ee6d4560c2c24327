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
    StepReport *steps, *summary;
    int64_t *step_ns;
} Account;

Status account_add_segment(Account *account, const Report *segment, Error *error);
Status account_add_host_op(Account *account, const Node *node, int64_t ns, Error *error);
