/* A call: one HTTP request as the API sees it, from its route to its reply. It knows no HTTP
 * library and owns no thread: call_advance says what it needs, and the server provides that.
 * One thread at a time has a call. */
#pragma once

#include "api/events.h"
#include "api/formats/csv.h"
#include "api/jobs.h"
#include "api/run.h"
#include "scheduler/run/scheduler.h"

typedef struct Route Route;
typedef struct Call Call;

/* What the server keeps up to date for /metrics. */
typedef struct ServerState {
    int connection_limit;
    atomic_int connections;
    atomic_bool reload_failed;
    _Atomic int64_t certificate_expiry; /* in Unix time; 0 without TLS */
} ServerState;

/* What all calls share. */
typedef struct Api {
    Store *store;
    Registry *registry;
    Scheduler *scheduler;
    Jobs *jobs;
    const char *replica;
    int queue_limit;
    atomic_bool draining;
    Uploads uploads;
    ServerState state;
} Api;

typedef enum CallNeed {
    CALL_NEEDS_NOTHING, /* the reply is ready */
    CALL_NEEDS_WORKER,  /* advance it on a thread that may block */
    CALL_NEEDS_JOB,     /* submit call_job(), and advance it when that is done */
    CALL_NEEDS_EVENT,   /* advance it when its `events` have something to read */
} CallNeed;

/* Fills the reply, or says with call_continue what comes next. One that has done nothing, because
 * it may not block, gives STATUS_CONFLICT and is run again on a worker. */
typedef Status (*CallStep)(Call *call, Error *error);

/* The server starts from {0} and fills the first group. Its strings outlive the call. */
struct Call {
    Api *api;
    Templates *templates; /* those of the thread that may not block */
    const char *owner;
    JobQuota job_quota;
    char request_id[REQUEST_ID_BYTES];
    const char *other_replica; /* the one that the request names, unless it is this one */
    uint64_t client;           /* tells connections apart */
    const char *header_length; /* the value of Inference-Header-Content-Length, or NULL */
    Buffer *body;              /* owned; followed by a NUL. NULL when there is none */
    size_t body_bytes;
    UploadShare share;
    Compression accepted; /* for the reply to an inference at /v2 */
    bool prefers_job;     /* Prefer: respond-async */
    int64_t arrived_ns;
    int64_t received_ns;

    const Route *route;
    char *name;         /* the decoded {name} or {op} of the path; else NULL */
    int64_t version;    /* of /versions/N in the path; negative for none */
    const char *format; /* the value of ?format=, or NULL */
    CsvQuery csv;       /* the options that go with ?format=csv */
    Region query_text;  /* holds those, decoded */
    char allow[40];     /* the path's methods, when the one used is not among them */

    CallStep step;
    CallNeed step_need;
    bool may_block;
    CallStep after_inflating;
    size_t inflated_limit;
    RunRequest *run;
    Events *events; /* if it is set in the end, they are the reply's body */
    Reply reply;
};

/* For the server, in this order. After a failure, call_fail gives the reply. */

/* `path` is still percent-encoded. */
Status call_route(Call *call, const char *method, const char *path, Error *error);
bool call_needs_key(const Call *call);
bool call_is_run(const Call *call); /* false once it is to be inflated first */
Status call_add_query(Call *call, const char *key, const char *value, Error *error);

/* The body is compressed, and may inflate to `limit` bytes. */
void call_inflate_first(Call *call, size_t limit);

/* Once the body is whole, works until the call needs something. Lets go of the body at the end. */
CallNeed call_advance(Call *call, bool may_block);
Job *call_job(Call *call);

void call_fail(Call *call, const Error *error);
void call_destroy(Call *call);

/* For steps. */

Status call_continue(Call *call, CallNeed need, CallStep step);
const char *call_body(const Call *call);
void call_drop_events(Call *call);

/* A reference to the model that the path names. */
Status call_acquire_model(const Call *call, Model **model, Error *error);

/* Ends a step that has written the reply's text. */
Status call_reply(Call *call, const char *content_type, Error *error);

#define CONTENT_JSON "application/json"
#define CONTENT_BINARY "application/octet-stream"
