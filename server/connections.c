/* Numbers the connections, and watches for those that libmicrohttpd forgets.
 *
 * Its epoll is edge-triggered, and it takes a short read to mean that nothing more is waiting. When
 * the end of a stream arrives together with its last data, no edge follows, and an aborted upload
 * would keep its buffer until the idle timeout. Nor does it watch a suspended connection, whose job
 * would run for nobody. */
#include "server/connections.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define INTERIM_REPLY "HTTP/1.1 100 Continue\r\n\r\n"

struct Connection {
    uint64_t number;
    int socket;
    LIST_ENTRY(Connection) link;

    pthread_mutex_t lock; /* for the rest */
    Job *job;
    Events *events;
    bool probed;
};

void connections_notify(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode event) {
    Connections *connections = context;
    Connection *entry = event == MHD_CONNECTION_NOTIFY_STARTED ? malloc(sizeof *entry) : *state;
    if (!entry)
        return;
    pthread_mutex_lock(&connections->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *entry = (Connection){++connections->last_number, connection_socket(connection),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
        LIST_INSERT_HEAD(&connections->list, entry, link);
        *state = entry;
    } else {
        LIST_REMOVE(entry, link);
        free(entry);
    }
    pthread_mutex_unlock(&connections->lock);
}

/* A client that has gone and one that has only finished sending look alike until they are sent
 * something. The first answers with a reset; the second skips an interim reply, or a comment among
 * events. */
static void cancel_if_gone(Connection *entry) {
    pthread_mutex_lock(&entry->lock);
    if (entry->job && !entry->probed)
        entry->probed = send(entry->socket, INTERIM_REPLY, strlen(INTERIM_REPLY), MSG_NOSIGNAL) > 0;
    if (entry->job && poll(&(struct pollfd){entry->socket}, 1, 0) > 0)
        job_cancel(entry->job);
    if (entry->events)
        events_ping(entry->events);
    pthread_mutex_unlock(&entry->lock);
}

static bool is_waiting(Connection *entry) {
    pthread_mutex_lock(&entry->lock);
    bool waits = entry->job || entry->events;
    pthread_mutex_unlock(&entry->lock);
    return waits;
}

void connections_find_departed(Connections *connections, bool all) {
    pthread_mutex_lock(&connections->lock);
    for (Connection *entry = LIST_FIRST(&connections->list); entry;
         entry = LIST_NEXT(entry, link)) {
        if ((!all && !is_waiting(entry)) ||
            poll(&(struct pollfd){entry->socket, POLLRDHUP}, 1, 0) <= 0)
            continue;
        /* This raises a new edge. It discards nothing, and a reply can still be sent. */
        shutdown(entry->socket, SHUT_RD);
        cancel_if_gone(entry);
    }
    pthread_mutex_unlock(&connections->lock);
}

Connection *connection_find(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

uint64_t connection_number(const Connection *connection) {
    return connection ? connection->number : 0;
}

void connection_await(Connection *connection, Job *job) {
    if (!connection)
        return;
    pthread_mutex_lock(&connection->lock);
    connection->job = job;
    connection->probed = false;
    pthread_mutex_unlock(&connection->lock);
}

void connection_follow(Connection *connection, Events *events) {
    if (!connection)
        return;
    pthread_mutex_lock(&connection->lock);
    connection->events = events;
    pthread_mutex_unlock(&connection->lock);
}

int connection_socket(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}
