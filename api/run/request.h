/* A decoded request: its Job, and what only the reply needs. All that it points to is the job's. */
#pragma once

#include "api/run.h"

enum { WARNINGS_MAX = 16 };

typedef struct ReplyOutput {
    const char *name; /* as the request spelt it */
    bool binary;
} ReplyOutput;

typedef struct Warning {
    const Op *op;
    const AttributeSpec *attribute;
} Warning;

struct RunRequest {
    Job *job;
    const char *model_name;
    const char *id; /* NULL for none */
    bool id_is_number;
    ReplyOutput *outputs; /* one for each of the graph's */
    int warning_count;
    Warning warnings[WARNINGS_MAX];
    int64_t arrived_ns;
    int64_t received_ns;
    int64_t decode_ns;
};

/* Writes the report's object, for a job that succeeded. */
void report_write(Text *text, const RunRequest *request);
