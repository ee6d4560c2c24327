/* The open connections. Thread-safe. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <sys/queue.h>

#include "api/call.h"
#include "server/address.h"
#include "server/pace.h"
#include "server/tls.h"

typedef struct Connection Connection;

/* So many more than the limit are taken, to answer probes and to tell the others why not. */
enum { CONNECTIONS_SURPLUS = 128 };

/* Fill the first group, and call connections_init. */
typedef struct Connections {
    ServerState *state; /* has their limit, and their count */
    Tls *tls;           /* or NULL */
    PaceLimits pace;

    pthread_mutex_t lock;
    LIST_HEAD(, Connection) list;
    TAILQ_HEAD(, Connection) surplus; /* the oldest first */
    int surplus_count;
    uint64_t last_number;
} Connections;

void connections_init(Connections *connections);

/* libmicrohttpd's connection callback, with a Connections as its context. */
void connections_notify(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode event);

/* Drops the clients that are too slow, makes libmicrohttpd notice those that have gone, and cancels
 * their jobs. For one thread, several times a second; idle ones are looked at only `thoroughly`. */
void connections_watch(Connections *connections, bool thoroughly);

/* NULL when memory was short. */
Connection *connection_find(struct MHD_Connection *handle);

/* False while it is one too many. */
bool connection_admit(Connection *connection);

/* No two connections have the same, and none has 0. */
uint64_t connection_number(const Connection *connection);
struct MHD_Connection *connection_handle(const Connection *connection);
int connection_socket(const Connection *connection);
AddressText connection_peer(const Connection *connection);
Pace *connection_pace(Connection *connection);

/* Why the watcher has ended it, if it has. */
Lag connection_lag(const Connection *connection);

/* Whether the client went while it waited for a job. */
bool connection_was_left(const Connection *connection);

/* Names the job that a suspended HTTP/1.1 connection waits for. Clear it before resuming. */
void connection_await(Connection *connection, Job *job);

/* Names the events that it is sending. Clear them before they are abandoned. */
void connection_follow(Connection *connection, Events *events);

/* Writes a few bytes past libmicrohttpd, which must be sending nothing. On its loop's thread. */
void connection_interject(Connection *connection, const Text *text);
