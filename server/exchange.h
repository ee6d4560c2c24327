/* An exchange: one request and its reply, on a libmicrohttpd connection. */
#pragma once

#include <microhttpd.h>

#include "api/call.h"
#include "server/keys.h"
#include "server/workers.h"

/* What all exchanges share. */
typedef struct Exchanges {
    Api *api;
    const Keys *keys;
    Workers *workers;
    size_t max_body;
    bool spins;           /* there are cores to spare for waiting actively */
    atomic_int open;      /* between a request's head and the end of its reply */
    atomic_int suspended; /* waiting for a worker or a job */
    atomic_bool closing;  /* no more may be suspended: libmicrohttpd cannot stop while any is */
} Exchanges;

/* libmicrohttpd's access handler and completion callback, with an Exchanges as their context. */
enum MHD_Result exchange_handle(void *context, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *data,
                                size_t *data_bytes, void **state);
void exchange_end(void *context, struct MHD_Connection *connection, void **state,
                  enum MHD_RequestTerminationCode reason);
