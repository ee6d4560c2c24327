/* The run routes on the wire: a body becomes a Job, and a finished Job a Reply. Thread-safe. */
#pragma once

#include "api/models/registry.h"
#include "api/reply.h"
#include "scheduler/run/job.h"

/* Remembers requests that repeat, so that they need no decoding. For one thread. */
typedef struct Templates Templates;
Templates *templates_create(void);            /* NULL when memory is short */
void templates_destroy(Templates *templates); /* NULL is fine */

typedef struct RunSource {
    const char *op;   /* as typed in POST /v1/ops/{op}; NULL on other routes */
    Model *model;     /* the one to run, of which the request takes a reference; or NULL */
    bool is_v2;       /* the request and its reply are in the Open Inference Protocol's words */
    bool calibrates;  /* the body is samples for the model, and the run stores nothing */
    bool observes;    /* then: the first operand of each of its sites follows its outputs */
    bool cannot_wait; /* a model that has to be built is STATUS_CONFLICT */
    /* The body, which must outlive the RunRequest and is followed by a NUL. Binary inputs point
     * into it. */
    const char *body;
    size_t body_bytes;
    const char *header_length; /* the value of Inference-Header-Content-Length, or NULL */
    Store *store;
    Registry *registry;     /* for nodes that call models; may be NULL */
    const Lineage *lineage; /* for run_define */
    Templates *templates;   /* this thread's; may be NULL, and else needs an owner */
    const char *owner;
    int device_count;
    int64_t arrived_ns;  /* when the request began to arrive, on clock_ns() */
    int64_t received_ns; /* when its body was whole */
} RunSource;

typedef struct RunRequest RunRequest;
typedef struct Events Events;

Status run_decode(const RunSource *source, RunRequest **request, Error *error);

/* Fills a new model from the body of a graph. The model's document borrows that body. */
Status run_define(const RunSource *source, Model *model, Error *error);

/* The job to submit, which the request owns. */
Job *run_job(RunRequest *request);

/* Whether its reply is server-sent events. */
bool run_streams(const RunRequest *request);

/* Writes the data of a `step` event, as one line. `outputs` are as Repeat.emit gets them. */
Status run_encode_step(const RunRequest *request, int64_t step, const Tensor *outputs, Reply *reply,
                       Error *error);

/* About how many bytes of JSON the finished job's reply takes, so that the server can encode large
 * ones away from its event loop. */
size_t run_reply_text_bytes(const RunRequest *request);

/* Writes the finished job's outputs and report, or its error. The reply outlives the request. */
void run_encode(RunRequest *request, Reply *reply);

void run_destroy(RunRequest *request);
