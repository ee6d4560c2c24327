/* Numbers the connections, and watches for those that libmicrohttpd forgets.
 *
 * Its epoll is edge-triggered, and it takes a short read to mean that nothing more is waiting. When
 * the end of a stream arrives together with its last data, no edge follows, and an aborted upload
 * would keep its buffer until the idle timeout. */
#include "server/connections.h"

#include <poll.h>
#include <stdlib.h>

typedef struct Connection {
    uint64_t number;
    int socket;
    LIST_ENTRY(Connection) link;
} Connection;

void connections_notify(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode event) {
    Connections *connections = context;
    Connection *entry = event == MHD_CONNECTION_NOTIFY_STARTED ? malloc(sizeof *entry) : *state;
    if (!entry)
        return;
    pthread_mutex_lock(&connections->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *entry = (Connection){++connections->last_number, connection_socket(connection)};
        LIST_INSERT_HEAD(&connections->list, entry, link);
        *state = entry;
    } else {
        LIST_REMOVE(entry, link);
        free(entry);
    }
    pthread_mutex_unlock(&connections->lock);
}

void connections_find_departed(Connections *connections) {
    pthread_mutex_lock(&connections->lock);
    for (Connection *entry = LIST_FIRST(&connections->list); entry;
         entry = LIST_NEXT(entry, link)) {
        struct pollfd event = {entry->socket, POLLRDHUP};
        /* This raises a new edge. It discards nothing, and a reply can still be sent. */
        if (poll(&event, 1, 0) > 0)
            shutdown(entry->socket, SHUT_RD);
    }
    pthread_mutex_unlock(&connections->lock);
}

uint64_t connection_number(struct MHD_Connection *connection) {
    const Connection *entry =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    return entry ? entry->number : 0;
}

int connection_socket(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}
