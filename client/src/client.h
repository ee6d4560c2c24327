/* A client, as the library's own files see it. */
#pragma once

#include <sys/queue.h>

#include "client/src/backoff.h"
#include "client/src/replicas.h"
#include "client/src/transfer.h"

typedef TAILQ_HEAD(CallList, tp_call) CallList;

struct tp_client {
    Endpoint endpoint;
    Backoff backoff;
    Replicas replicas;
    tp_progress_handler on_progress;
    void *progress_context;
    CURLM *multi;
    CallList running;
    CallList paused; /* between two attempts */
    CallList ended;
    CallList spare;
    bool bad_environment_key; /* every call fails until a key is set */
    Origin last_origin;
    Failure failure;
    tp_error error; /* a view of `failure` */
};

/* Where a failing call on `client` explains itself. */
Failure *client_failure(tp_client *client);

/* Sends a message and waits for its reply. `result` may be NULL. */
tp_status client_exchange(tp_client *client, const Message *message, tp_result **result);

/* Starts a call, for tp_wait. `call` may be NULL. */
tp_status client_submit(tp_client *client, const Message *message, void *context, tp_call **call);

/* Frees all of the client's calls. */
void calls_destroy(tp_client *client);

/* Monotonic. */
int64_t client_now_ms(void);
