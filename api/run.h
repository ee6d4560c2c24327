/* The run routes on the wire: a body becomes a Job, and a finished Job a Reply. Thread-safe. */
#pragma once

#include "api/reply.h"
#include "scheduler/run/job.h"

typedef struct RunSource {
    const char *op; /* as typed in POST /v1/ops/{op}; NULL for POST /v1/run */
    /* The body, which must outlive the RunRequest and is followed by a NUL. Binary inputs point
     * into it. */
    const char *body;
    size_t body_bytes;
    const char *header_length; /* the value of Inference-Header-Content-Length, or NULL */
    Store *store;
    const char *owner;
    int device_count;
    int64_t arrived_ns;  /* when the request began to arrive, on clock_ns() */
    int64_t received_ns; /* when its body was whole */
} RunSource;

typedef struct RunRequest RunRequest;

Status run_decode(const RunSource *source, RunRequest **request, Error *error);

/* The job to submit, which the request owns. */
Job *run_job(RunRequest *request);

/* About how many bytes of JSON the finished job's reply takes, so that the server can encode large
 * ones away from its event loop. */
size_t run_reply_text_bytes(const RunRequest *request);

/* Writes the finished job's outputs and report, or its error. The reply outlives the request. */
void run_encode(RunRequest *request, Reply *reply);

void run_destroy(RunRequest *request);
