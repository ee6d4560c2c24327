/* Numbers and counts the connections, and watches for those that libmicrohttpd forgets.
 *
 * Its epoll is edge-triggered, and it takes a short read to mean that nothing more is waiting. When
 * the end of a stream arrives together with its last data, no edge follows, and an aborted upload
 * would keep its buffer until the idle timeout. Nor does it watch a suspended connection, whose job
 * would run for nobody. */
#include "server/connections.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "api/metrics/counters.h"
#include "kernels/core/log.h"

#define INTERIM_REPLY "HTTP/1.1 100 Continue\r\n\r\n"

typedef enum Standing { STANDING_REGULAR, STANDING_SURPLUS, STANDING_EVICTED } Standing;

struct Connection {
    Connections *all;
    struct MHD_Connection *handle;
    uint64_t number;
    int socket;
    gnutls_session_t session; /* NULL without TLS */
    Certificate *certificate;
    Pace pace;
    _Atomic Lag lag;
    atomic_bool was_left;

    _Atomic Standing standing; /* changes under the lock of `all`, like the links */
    LIST_ENTRY(Connection) link;
    TAILQ_ENTRY(Connection) surplus_link;

    pthread_mutex_t lock; /* for the rest */
    Job *job;
    Events *events;
    bool probed;
};

void connections_init(Connections *connections) {
    pthread_mutex_init(&connections->lock, NULL);
    LIST_INIT(&connections->list);
    TAILQ_INIT(&connections->surplus);
}

static void leave_surplus(Connection *entry, Standing standing) {
    TAILQ_REMOVE(&entry->all->surplus, entry, surplus_link);
    entry->all->surplus_count--;
    entry->standing = standing;
}

static bool take_place(const Connections *all) {
    bool has_room = all->state->connections < all->state->connection_limit;
    all->state->connections += has_room;
    return has_room;
}

/* The oldest of the surplus makes way, so silent connections cannot keep a probe out. */
static void enlist(Connection *entry) {
    Connections *all = entry->all;
    entry->number = ++all->last_number;
    LIST_INSERT_HEAD(&all->list, entry, link);
    if (take_place(all))
        return;
    entry->standing = STANDING_SURPLUS;
    TAILQ_INSERT_TAIL(&all->surplus, entry, surplus_link);
    if (++all->surplus_count <= CONNECTIONS_SURPLUS)
        return;
    Connection *oldest = TAILQ_FIRST(&all->surplus);
    leave_surplus(oldest, STANDING_EVICTED);
    shutdown(oldest->socket, SHUT_RDWR);
    count_refusal(REFUSAL_CONNECTIONS);
}

static Connection *open_entry(Connections *all, struct MHD_Connection *handle) {
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    Connection *entry = malloc(sizeof *entry);
    if (!entry) {
        shutdown(socket, SHUT_RDWR);
        return NULL;
    }
    *entry = (Connection){all, handle, .socket = socket, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (all->tls) {
        entry->session =
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
        entry->certificate = tls_equip(all->tls, entry->session);
    }
    pthread_mutex_lock(&all->lock);
    enlist(entry);
    pthread_mutex_unlock(&all->lock);
    return entry;
}

static void close_entry(Connection *entry) {
    Connections *all = entry->all;
    pthread_mutex_lock(&all->lock);
    LIST_REMOVE(entry, link);
    if (entry->standing == STANDING_SURPLUS)
        leave_surplus(entry, STANDING_EVICTED);
    else if (entry->standing == STANDING_REGULAR)
        all->state->connections--;
    pthread_mutex_unlock(&all->lock);
    certificate_release(entry->certificate);
    free(entry);
}

void connections_notify(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode event) {
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *state = open_entry(context, connection);
    else if (*state)
        close_entry(*state);
}

bool connection_admit(Connection *connection) {
    if (connection->standing == STANDING_SURPLUS) {
        pthread_mutex_lock(&connection->all->lock);
        if (connection->standing == STANDING_SURPLUS && take_place(connection->all))
            leave_surplus(connection, STANDING_REGULAR);
        pthread_mutex_unlock(&connection->all->lock);
    }
    return connection->standing == STANDING_REGULAR;
}

/* A client that has gone and one that has only finished sending look alike until they are sent
 * something. The first answers with a reset; the second skips an interim reply, or a comment among
 * events. A TLS session is its loop's to write to, so there both count as gone. */
static void cancel_if_gone(Connection *entry) {
    pthread_mutex_lock(&entry->lock);
    if (entry->job && !entry->probed && !entry->session)
        entry->probed = send(entry->socket, INTERIM_REPLY, strlen(INTERIM_REPLY), MSG_NOSIGNAL) > 0;
    if (entry->job && (entry->session || poll(&(struct pollfd){entry->socket}, 1, 0) > 0)) {
        entry->was_left = true;
        job_cancel(entry->job);
    }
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

static void drop(Connection *entry, Lag lag) {
    static const Refusal REASONS[] = {[LAG_HEAD] = REFUSAL_SLOW_HEAD,
                                      [LAG_BODY] = REFUSAL_SLOW_BODY,
                                      [LAG_READER] = REFUSAL_SLOW_READER};
    entry->lag = lag;
    if (lag != LAG_IDLE) {
        count_refusal(REASONS[lag]);
        log_debug("dropping %s, which is too slow", connection_peer(entry).text);
    }
    /* Else the kernel would go on holding what that reader has not taken. */
    if (lag == LAG_READER)
        setsockopt(entry->socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    /* The sender of a body is still told why. */
    shutdown(entry->socket, lag == LAG_BODY ? SHUT_RD : SHUT_RDWR);
}

static void watch(Connection *entry, int64_t now_ns, bool thoroughly) {
    Lag lag = pace_judge(&entry->pace, entry->socket, &entry->all->pace, now_ns, thoroughly);
    if (lag != LAG_NONE && entry->lag == LAG_NONE)
        drop(entry, lag);
    if ((!thoroughly && !is_waiting(entry)) ||
        poll(&(struct pollfd){entry->socket, POLLRDHUP}, 1, 0) <= 0)
        return;
    /* This raises a new edge. It discards nothing, and a reply can still be sent. */
    shutdown(entry->socket, SHUT_RD);
    cancel_if_gone(entry);
}

void connections_watch(Connections *connections, bool thoroughly) {
    pthread_mutex_lock(&connections->lock);
    int64_t now_ns = clock_ns();
    for (Connection *entry = LIST_FIRST(&connections->list); entry; entry = LIST_NEXT(entry, link))
        watch(entry, now_ns, thoroughly);
    pthread_mutex_unlock(&connections->lock);
}

Connection *connection_find(struct MHD_Connection *handle) {
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

uint64_t connection_number(const Connection *connection) {
    return connection->number;
}

struct MHD_Connection *connection_handle(const Connection *connection) {
    return connection->handle;
}

int connection_socket(const Connection *connection) {
    return connection->socket;
}

AddressText connection_peer(const Connection *connection) {
    const struct sockaddr *peer =
        MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    Address address = {.any.sa_family = peer->sa_family};
    memcpy(&address, peer, address_size(&address));
    return address_text(&address);
}

Pace *connection_pace(Connection *connection) {
    return &connection->pace;
}

Lag connection_lag(const Connection *connection) {
    return connection->lag;
}

bool connection_was_left(const Connection *connection) {
    return connection->was_left;
}

void connection_await(Connection *connection, Job *job) {
    pthread_mutex_lock(&connection->lock);
    connection->job = job;
    connection->probed = false;
    pthread_mutex_unlock(&connection->lock);
}

void connection_follow(Connection *connection, Events *events) {
    pthread_mutex_lock(&connection->lock);
    connection->events = events;
    pthread_mutex_unlock(&connection->lock);
}

void connection_interject(Connection *connection, const Text *text) {
    if (connection->session)
        gnutls_record_send(connection->session, text->data, text->length);
    else
        send(connection->socket, text->data, text->length, MSG_NOSIGNAL);
}
