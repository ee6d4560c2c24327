/* An exchange: one request and its reply, on a libmicrohttpd connection. */
#pragma once

#include "server/access_log.h"
#include "server/linger.h"
#include "server/pump.h"

/* What all exchanges share. */
typedef struct Exchanges {
    Api *api;
    Workers *workers;
    Linger *linger;
    bool spins;           /* a loop stays awake for a lone client's next request */
    bool polls;           /* and for brief jobs, whose connections it then need not suspend */
    atomic_int open;      /* between a request's head and the end of its reply */
    atomic_int suspended; /* waiting for a worker or a job, even one that is polled */
    atomic_bool closing;  /* no more may be suspended: libmicrohttpd cannot stop while any is */
} Exchanges;

/* An event loop, and what only its thread uses. */
typedef struct EventLoop {
    _Alignas(64) struct MHD_Daemon *daemon;
    Pump *pump; /* NULL where the daemon has a thread of its own */
    Exchanges *shared;
    Gate gate;
    AccessLog log;
    Templates *templates;
} EventLoop;

/* libmicrohttpd's access handler and completion callback, with an EventLoop as their context. */
enum MHD_Result exchange_handle(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *data,
                                size_t *data_bytes, void **state);
void exchange_end(void *context, struct MHD_Connection *handle, void **state,
                  enum MHD_RequestTerminationCode reason);
