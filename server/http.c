/* Starts and stops libmicrohttpd. Each event loop is a daemon and the one thread that turns it. The
 * listener deals connections to them in turn. */
#include "server/http.h"

#include <errno.h>
#include <gnutls/abstract.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "kernels/core/log.h"
#include "server/exchange.h"
#include "server/listener.h"

enum {
    SPARE_DESCRIPTORS = 256, /* for the store and the drivers */
    FEWEST_WORKERS = 4,
    DRAIN_POLL_MS = 20,
    SECOND_NS = 1000000000,
};

/* Bounds a request's head, and half of it each read of a body. It is cleared for every request. */
#define CONNECTION_MEMORY_BYTES (64 * KIB)

struct Http {
    HttpSettings settings;
    Exchanges exchanges;
    Connections connections;
    Listener *listener;
    int next_loop;
    int loop_count;
    EventLoop loops[];
};

/* Raises the limit on descriptors as far as is allowed. Returns how many are left for sockets. */
static int make_room_for_sockets(void) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    struct rlimit raised = {files.rlim_max, files.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0)
        files = raised;
    size_t most = min_size(files.rlim_cur, INT32_MAX);
    return (int)(most - min_size(most / 2, SPARE_DESCRIPTORS));
}

/* The API decodes paths itself: after libmicrohttpd's decoding, %00 would cut a name short. */
static size_t leave_encoded(void *context, struct MHD_Connection *connection, char *text) {
    (void)context;
    (void)connection;
    return strlen(text);
}

/* A daemon will not start with no source of certificates, but each session gets ours instead. */
static int offer_nothing(gnutls_session_t session, const gnutls_datum_t *authorities,
                         int authority_count, const gnutls_pk_algorithm_t *algorithms,
                         int algorithm_count, gnutls_pcert_st **chain, unsigned *chain_length,
                         gnutls_privkey_t *key) {
    (void)session, (void)authorities, (void)authority_count, (void)algorithms;
    (void)algorithm_count, (void)chain, (void)key;
    *chain_length = 0;
    return -1;
}

/* A pump takes a little longer to wake, so it is for servers with the cores to stay awake. */
static bool has_pumps(const HttpSettings *settings) {
    return settings->polls && !settings->tls;
}

/* With epoll, libmicrohttpd spins for as long as any TLS handshake waits for its client. */
static struct MHD_Daemon *start_daemon(Http *http, EventLoop *loop, unsigned connection_limit) {
    const HttpSettings *settings = &http->settings;
    unsigned flags = MHD_ALLOW_SUSPEND_RESUME | MHD_USE_NO_LISTEN_SOCKET;
    flags |= settings->tls ? MHD_USE_TLS | MHD_USE_POLL : MHD_USE_EPOLL;
    flags |= has_pumps(settings) ? 0 : MHD_USE_INTERNAL_POLLING_THREAD;
    struct MHD_OptionItem tls_options[] = {
        {settings->tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0, TLS_PRIORITIES},
        {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, offer_nothing},
        {MHD_OPTION_END},
    };
    /* The watcher acts first on all but the reader of a stream. */
    int64_t timeout_ns = max_i64(settings->pace.idle_ns, settings->pace.patience_ns + SECOND_NS);
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, exchange_handle, loop,
        MHD_OPTION_NOTIFY_COMPLETED, exchange_end, loop,
        MHD_OPTION_NOTIFY_CONNECTION, connections_notify, &http->connections,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, connection_limit,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)(timeout_ns / SECOND_NS),
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
    // clang-format on
}

static Status start_loop(Http *http, EventLoop *loop, int sockets, Error *error) {
    const HttpSettings *settings = &http->settings;
    *loop = (EventLoop){
        .shared = &http->exchanges,
        .gate = {&settings->rules, http->exchanges.workers, {settings->keys}},
        .log = {settings->access_log},
    };
    if (getrandom(loop->gate.id_bits, sizeof loop->gate.id_bits, 0) < 0)
        return FAIL(error, STATUS_UNAVAILABLE, "the system gives no random bytes");
    loop->templates = templates_create();
    if (!loop->templates)
        return FAIL_NO_MEMORY(error);
    loop->daemon = start_daemon(http, loop, (unsigned)sockets);
    if (loop->daemon)
        return STATUS_OK;
    int code = errno;
    templates_destroy(loop->templates);
    return FAIL(error, STATUS_UNAVAILABLE, "cannot start libmicrohttpd %s: %s", MHD_get_version(),
                strerror(code));
}

static void deal_connection(void *context, int connection, const Address *peer) {
    Http *http = context;
    const EventLoop *loop = &http->loops[http->next_loop];
    if (loop->pump)
        pump_deal(loop->pump, connection, peer);
    else
        MHD_add_connection(loop->daemon, connection, &peer->any, address_size(peer));
    http->next_loop = (http->next_loop + 1) % http->loop_count;
}

static Status start_parts(Http *http, Error *error) {
    const HttpSettings *settings = &http->settings;
    int sockets = make_room_for_sockets();
    int lingering = (int)min_i64(sockets / 8, LINGER_MOST);
    int limit = (int)min_i64(settings->max_connections,
                             max_i64(sockets - lingering - 2LL * CONNECTIONS_SURPLUS, sockets / 4));
    settings->api->state.connection_limit = limit;
    if (limit < settings->max_connections)
        log_info("the limit on open files allows %d connections", limit);
    TRY(linger_create(lingering, &http->exchanges.linger, error));
    int workers = (int)max_i64(settings->threads, FEWEST_WORKERS);
    TRY(workers_create(workers, &http->exchanges.workers, error));
    for (; http->loop_count < settings->threads; http->loop_count++)
        TRY(start_loop(http, &http->loops[http->loop_count], sockets, error));
    for (int i = 0; has_pumps(settings) && i < http->loop_count; i++)
        TRY(pump_start(http->loops[i].daemon, &http->loops[i].pump, error));
    Address address = settings->address;
    TRY(listener_create(&address, deal_connection, http, &http->listener, error));
    log_info("listening on %s://%s as the replica %s", settings->tls ? "https" : "http",
             address_text(&address).text, settings->api->replica);
    return STATUS_OK;
}

Status http_start(const HttpSettings *settings, Http **started, Error *error) {
    size_t bytes = sizeof(Http) + (size_t)settings->threads * sizeof(EventLoop);
    Http *http = aligned_alloc(_Alignof(Http), bytes);
    if (!http)
        return FAIL_NO_MEMORY(error);
    *http = (Http){
        .settings = *settings,
        .exchanges = {.api = settings->api, .spins = settings->spins, .polls = settings->polls},
        .connections = {&settings->api->state, settings->tls, settings->pace},
    };
    connections_init(&http->connections);
    Status status = start_parts(http, error);
    if (status == STATUS_OK)
        *started = http;
    else
        http_stop(http, 0);
    return status;
}

void http_tend(Http *http, bool thoroughly) {
    connections_watch(&http->connections, thoroughly);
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
    for (int i = 0; i < http->loop_count; i++) {
        pump_stop(http->loops[i].pump);
        MHD_stop_daemon(http->loops[i].daemon);
        key_view_destroy(&http->loops[i].gate.keys);
        templates_destroy(http->loops[i].templates);
    }
    linger_destroy(exchanges->linger);
    workers_destroy(exchanges->workers);
    free(http);
}
