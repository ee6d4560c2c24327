/* The open connections. Thread-safe. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <sys/queue.h>

#include "api/events.h"

typedef struct Connection Connection;

/* Start from {.lock = PTHREAD_MUTEX_INITIALIZER}. */
typedef struct Connections {
    pthread_mutex_t lock;
    LIST_HEAD(, Connection) list;
    uint64_t last_number;
} Connections;

/* libmicrohttpd's connection callback, with a Connections as its context. */
void connections_notify(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode event);

/* Makes libmicrohttpd notice the clients that have gone, and cancels their jobs. Call it
 * several times a second; it looks at those that wait for no job only if `all` is set. */
void connections_find_departed(Connections *connections, bool all);

/* NULL when memory was short, which the functions below accept. */
Connection *connection_find(struct MHD_Connection *connection);

/* No two connections have the same; 0 for NULL. */
uint64_t connection_number(const Connection *connection);

/* Names the job that a suspended HTTP/1.1 connection waits for. Clear it before resuming. */
void connection_await(Connection *connection, Job *job);

/* Names the events that it is sending. Clear them before they are abandoned. */
void connection_follow(Connection *connection, Events *events);

int connection_socket(struct MHD_Connection *connection);
