/* The HTTP server: a listener, event loops and workers in front of the API. */
#pragma once

#include "server/access_log.h"

typedef struct Http Http;

/* What it points to outlives the server. */
typedef struct HttpSettings {
    Address address;
    Api *api;
    Keys *keys;
    Tls *tls; /* NULL for plain HTTP */
    Rules rules;
    PaceLimits pace;
    int max_connections;
    int threads;
    bool spins; /* see Exchanges */
    bool polls;
    AccessLogMode access_log;
} HttpSettings;

/* Starts serving, and logs where. */
Status http_start(const HttpSettings *settings, Http **started, Error *error);

/* Housekeeping: several times a second, and thoroughly about once. */
void http_tend(Http *http, bool thoroughly);

/* Stops accepting, gives the requests in flight up to `grace_ns` to end, and closes the rest.
 * Jobs that have been submitted are awaited however long they take. NULL is fine. */
void http_stop(Http *http, int64_t grace_ns);
