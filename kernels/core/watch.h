/* A watch lets long work, such as a circuit, a host op or planning, end early once nobody
 * wants its result. It belongs to a thread. With none set, the calls below cost next to nothing. */
#pragma once

#include "kernels/core/device.h"

/* Start from {0}, with the first two fields set. It serves one stream. */
typedef struct Watch {
    Status (*check)(void *context, Error *error); /* fails to end the work */
    void *context;
    int64_t stride; /* a GPU's stream is marked after so many passes; 0 before the first mark */
    int64_t passes; /* since the last mark */
    int64_t marked_at;
} Watch;

/* Returns the one before. A capture must have none, which is NULL. */
Watch *watch_set(Watch *watch);

/* For work on the host, between two pieces of it. */
Status watch_check(Error *error);

/* For a candidate's `launch`, between two pieces of its work. On a GPU it also keeps the host from
 * getting far ahead of the stream, or all would be enqueued before anyone cancels. For that it uses
 * the stream's last mark. */
Status watch_pass(Stream *stream, Error *error);

/* Takes a lock that another thread may hold through a long step. After a failure it is not held. */
Status watch_lock(pthread_mutex_t *lock, Error *error);
