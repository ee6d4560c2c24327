/* Reading an HTTP request into a Call: whether it is let in, and then its body. */
#pragma once

#include "api/call.h"
#include "server/connections.h"
#include "server/keys.h"
#include "server/origins.h"
#include "server/workers.h"

/* What requests must pass. Read-only. */
typedef struct Rules {
    Origins origins;
    size_t max_body;
} Rules;

/* One event loop's way in. */
typedef struct Gate {
    const Rules *rules;
    Workers *workers;
    KeyView keys;
    uint64_t id_bits[2]; /* random, for the ids that it makes up */
} Gate;

/* Start from {0}, and fill `head` and the call's `api`, `client` and `arrived_ns`. */
typedef struct Request {
    Head head;
    Call call;
    Caller caller;
    bool is_counted; /* among its key's requests in flight */
    bool is_shared;  /* a page of another origin may read the reply */
    bool is_last;    /* on its connection */
    bool is_clean;   /* its URL has been searched for keys, and holds none */
    size_t capacity; /* of the body */
} Request;

/* Routes, authenticates and admits the request, and makes room for its body. */
Status request_admit(Request *request, Gate *gate, Connection *connection, Error *error);

Status request_add_body(Request *request, const Rules *rules, const char *data, size_t bytes,
                        Error *error);

/* Stops counting it against its key. It may be called again. */
void request_dismiss(Request *request);

/* The path of its route in the table, or "other". */
const char *request_route(const Request *request);

bool request_is_probe(const Request *request);
