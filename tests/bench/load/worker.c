/* One thread's connections. Each sends its next request once the last is answered and, in a paced
 * load, its time has come. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/bench/load/load.h"

enum { PATIENCE_S = 30, EVENTS = 64 };

typedef struct Connection {
    int socket;
    size_t exchange; /* steps by the number of connections, so that each has data of its own */
    int64_t number;  /* of the request in flight */
    bool was_refused;
    bool is_resting;
    int64_t due_ns;
    int64_t sent_ns;
    Reply reply;
} Connection;

struct Worker {
    Load *load;
    int epoll;
    int count;
    Connection connections[];
};

static int connect_loopback(int port) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    struct timeval patience = {.tv_sec = PATIENCE_S};
    int on = 1;
    int opened = socket(AF_INET, SOCK_STREAM, 0);
    if (opened < 0 || setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        setsockopt(opened, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
        connect(opened, (struct sockaddr *)&address, sizeof address) != 0)
        load_fail("cannot connect to port %d: %s", port, strerror(errno));
    return opened;
}

Worker *worker_create(Load *load, int index) {
    size_t most = (size_t)load->connection_count / (size_t)load->thread_count + 1;
    Worker *worker = calloc(1, sizeof *worker + most * sizeof(Connection));
    if (!worker)
        load_fail("out of memory");
    worker->load = load;
    worker->epoll = epoll_create1(0);
    for (int i = index; i < load->connection_count; i += load->thread_count) {
        Connection *connection = &worker->connections[worker->count++];
        connection->socket = connect_loopback(load->port);
        connection->exchange = (size_t)i % load->exchange_count;
        struct epoll_event event = {EPOLLIN, {.ptr = connection}};
        if (epoll_ctl(worker->epoll, EPOLL_CTL_ADD, connection->socket, &event) != 0)
            load_fail("epoll_ctl: %s", strerror(errno));
    }
    return worker;
}

/* False, with the connection closed, when the run is over. */
static bool send_next(Load *load, Connection *connection) {
    connection->sent_ns = load_clock_ns();
    bool late = connection->sent_ns >= load->deadline_ns;
    if (!connection->was_refused)
        connection->number = late ? load->request_limit : atomic_fetch_add(&load->started, 1);
    if (connection->number >= load->request_limit) {
        close(connection->socket);
        free(connection->reply.data);
        return false;
    }
    const Exchange *exchange = &load->exchanges[connection->exchange];
    for (size_t sent = 0; sent < exchange->request_bytes;) {
        ssize_t bytes = send(connection->socket, exchange->request + sent,
                             exchange->request_bytes - sent, MSG_NOSIGNAL);
        if (bytes < 0)
            load_fail("cannot send: %s", strerror(errno));
        sent += (size_t)bytes;
    }
    return true;
}

static void record(Load *load, Connection *connection) {
    int64_t number = connection->number;
    Reply *reply = &connection->reply;
    load->latencies_us[number] = (float)(load_clock_ns() - connection->sent_ns) / 1000;
    reply_check(reply, &load->exchanges[connection->exchange], load->tolerance);
    if (number % SAMPLE_STRIDE == 0 && reply->json_bytes > 0)
        load->samples[number / SAMPLE_STRIDE] =
            strndup(reply->data + reply->header_bytes, reply->json_bytes);
    connection->exchange += (size_t)load->connection_count;
    connection->exchange %= load->exchange_count;
}

static void take_reply(Load *load, Connection *connection) {
    connection->was_refused = load->interval_ns > 0 && reply_is_overload(&connection->reply);
    if (connection->was_refused)
        load->refused++;
    else
        record(load, connection);
    connection->reply.received = connection->reply.header_bytes = 0;
}

/* Leaves a connection resting if it is too early. False when its run is over. */
static bool send_if_due(Load *load, Connection *connection) {
    connection->is_resting = load->interval_ns > 0 && load_clock_ns() < connection->due_ns;
    if (connection->is_resting)
        return true;
    connection->due_ns += load->interval_ns;
    return send_next(load, connection);
}

/* Returns how many have ended. */
static int wake_resting(Worker *worker) {
    int ended = 0;
    for (int i = 0; i < worker->count; i++)
        if (worker->connections[i].is_resting)
            ended += !send_if_due(worker->load, &worker->connections[i]);
    return ended;
}

static int await_replies(const Worker *worker, struct epoll_event *events) {
    bool is_paced = worker->load->interval_ns > 0;
    int ready = epoll_wait(worker->epoll, events, EVENTS, is_paced ? 1 : PATIENCE_S * 1000);
    if (ready == 0 && !is_paced)
        load_fail("no reply came for %d s", PATIENCE_S);
    if (ready < 0 && errno != EINTR)
        load_fail("epoll_wait: %s", strerror(errno));
    return ready;
}

void *worker_run(void *argument) {
    Worker *worker = argument;
    Load *load = worker->load;
    int active = 0;
    for (int i = 0; i < worker->count; i++) {
        worker->connections[i].due_ns = load_clock_ns() + load->interval_ns * i / worker->count;
        active += send_if_due(load, &worker->connections[i]);
    }
    while (active > 0) {
        struct epoll_event events[EVENTS];
        int ready = await_replies(worker, events);
        for (int i = 0; i < ready; i++) {
            Connection *connection = events[i].data.ptr;
            if (!reply_receive(&connection->reply, connection->socket))
                continue;
            take_reply(load, connection);
            active -= !send_if_due(load, connection);
        }
        if (load->interval_ns > 0)
            active -= wake_resting(worker);
    }
    close(worker->epoll);
    free(worker);
    return NULL;
}
