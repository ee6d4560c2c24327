/* The open connections. Thread-safe. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <sys/queue.h>

/* Start from {.lock = PTHREAD_MUTEX_INITIALIZER}. */
typedef struct Connections {
    pthread_mutex_t lock;
    LIST_HEAD(, Connection) list;
    uint64_t last_number;
} Connections;

/* libmicrohttpd's connection callback, with a Connections as its context. */
void connections_notify(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode event);

/* Makes libmicrohttpd notice the clients that have gone. Call it every second or so. */
void connections_find_departed(Connections *connections);

/* No two connections have the same; 0 when memory was short. */
uint64_t connection_number(struct MHD_Connection *connection);

int connection_socket(struct MHD_Connection *connection);
