/* Starts and stops libmicrohttpd. Each event loop is a daemon with one epoll thread, and the
 * listener deals connections to them in turn. */
#include "server/http.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "kernels/core/host.h"
#include "kernels/core/log.h"
#include "kernels/core/util.h"
#include "server/connections.h"
#include "server/exchange.h"
#include "server/listener.h"

enum {
    MOST_CONNECTIONS = 16384,
    SPARE_DESCRIPTORS = 256, /* for the store, the drivers and lingering connections */
    IDLE_TIMEOUT_S = 300,
    FEWEST_WORKERS = 4,
    DRAIN_POLL_MS = 20,
};

/* Bounds a request's head and each read of a body. It is cleared for every request. */
#define CONNECTION_MEMORY_BYTES (64 * KIB)

struct Http {
    Exchanges exchanges;
    Connections connections;
    Listener *listener;
    int next_loop;
    int loop_count;
    struct MHD_Daemon *loops[];
};

/* Raises the limit on descriptors as far as is allowed. Returns how many connections fit. */
static int make_room_for_connections(void) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    struct rlimit raised = {files.rlim_max, files.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0)
        files = raised;
    size_t spare = min_size(files.rlim_cur / 2, SPARE_DESCRIPTORS);
    return (int)min_size(files.rlim_cur - spare, MOST_CONNECTIONS);
}

/* The API decodes paths itself: after libmicrohttpd's decoding, %00 would cut a name short. */
static size_t leave_encoded(void *context, struct MHD_Connection *connection, char *text) {
    (void)context;
    (void)connection;
    return strlen(text);
}

static struct MHD_Daemon *start_loop(Http *http, unsigned connection_limit) {
    unsigned flags =
        MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_NO_LISTEN_SOCKET;
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, exchange_handle, &http->exchanges,
        MHD_OPTION_NOTIFY_COMPLETED, exchange_end, &http->exchanges,
        MHD_OPTION_NOTIFY_CONNECTION, connections_notify, &http->connections,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, connection_limit,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_END);
    // clang-format on
}

/* A loop that is at its limit closes the connection. */
static void deal_connection(void *context, int connection, const Address *peer) {
    Http *http = context;
    MHD_add_connection(http->loops[http->next_loop], connection, &peer->any, address_size(peer));
    http->next_loop = (http->next_loop + 1) % http->loop_count;
}

static Status start_parts(Http *http, const HttpSettings *settings, Error *error) {
    int workers = (int)max_i64(settings->threads, FEWEST_WORKERS);
    TRY(workers_create(workers, &http->exchanges.workers, error));
    int64_t share = divide_up(make_room_for_connections(), settings->threads);
    for (; http->loop_count < settings->threads; http->loop_count++) {
        http->loops[http->loop_count] = start_loop(http, (unsigned)share);
        if (!http->loops[http->loop_count])
            return FAIL(error, STATUS_UNAVAILABLE, "cannot start libmicrohttpd %s: %s",
                        MHD_get_version(), strerror(errno));
    }
    Address address = settings->address;
    TRY(listener_create(&address, deal_connection, http, &http->listener, error));
    log_info("listening on http://%s", address_text(&address).text);
    return STATUS_OK;
}

Status http_start(const HttpSettings *settings, Http **started, Error *error) {
    Http *http = malloc(sizeof *http + (size_t)settings->threads * sizeof http->loops[0]);
    if (!http)
        return FAIL_NO_MEMORY(error);
    *http = (Http){
        .exchanges = {.api = settings->api, .keys = settings->keys, .max_body = settings->max_body},
        .connections = {.lock = PTHREAD_MUTEX_INITIALIZER},
    };
    http->exchanges.spins = host_has_spare_cores();
    Status status = start_parts(http, settings, error);
    if (status == STATUS_OK)
        *started = http;
    else
        http_stop(http, 0);
    return status;
}

void http_tend(Http *http, bool thoroughly) {
    connections_find_departed(&http->connections, thoroughly);
}

/* The first pause lets the loops read requests that have arrived and are not yet counted. */
static void await_zero(Http *http, const atomic_int *count, int64_t deadline_ns) {
    do {
        http_tend(http, true);
        poll(NULL, 0, DRAIN_POLL_MS);
    } while (*count > 0 && clock_ns() < deadline_ns);
}

void http_stop(Http *http, int64_t grace_ns) {
    if (!http)
        return;
    Exchanges *exchanges = &http->exchanges;
    exchanges->api->draining = true;
    listener_destroy(http->listener);
    await_zero(http, &exchanges->open, clock_ns() + grace_ns);
    if (exchanges->open > 0)
        log_warning("closing %d requests that did not end in time", exchanges->open);
    exchanges->closing = true;
    jobs_cancel_all(exchanges->api->jobs);
    scheduler_interrupt(exchanges->api->scheduler);
    await_zero(http, &exchanges->suspended, INT64_MAX);
    for (int i = 0; i < http->loop_count; i++)
        MHD_stop_daemon(http->loops[i]);
    workers_destroy(exchanges->workers);
    free(http);
}
