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
    Model *model; /* references, like the three after it */
    struct Instance *instance;
    struct Template *template; /* if it was made from one, whose graph and strings it shares */
    ModelCall *calls;          /* those of the request's own nodes */
    Statistics *statistics;    /* where the run counts; may be NULL */
    bool is_v2;
    RangeMethod method; /* of a request to calibrate */
    const char *id;     /* NULL for none */
    bool id_is_number;
    ReplyOutput *outputs; /* one for each of the graph's */
    int output_count;     /* the first so many are shown */
    bool counts_steps;    /* it has a `repeat` */
    bool streams;
    int warning_count;
    Warning warnings[WARNINGS_MAX];
    int64_t arrived_ns;
    int64_t received_ns;
    int64_t decode_ns;
};

static inline const ModelCall *request_calls(const RunRequest *request) {
    return request->model ? request->model->calls : request->calls;
}

/* Writes the report's object, for a job that succeeded. */
void report_write(Text *text, const RunRequest *request);

/* The same as a flat object, which is all that the Open Inference Protocol allows. */
void report_write_scalars(Text *text, const RunRequest *request);
