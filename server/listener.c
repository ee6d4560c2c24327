/* Accepts connections. libmicrohttpd's own threads race to accept, and one of them can win a whole
 * burst of clients; accepting here lets them be dealt out evenly. */
#include "server/listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { BACKLOG = 4096, SHORTAGE_PAUSE_MS = 50 };

struct Listener {
    int socket;
    int stop; /* an eventfd */
    pthread_t thread;
    ListenerHandler handler;
    void *context;
};

/* False when descriptors or memory are short. */
static bool accept_waiting(const Listener *listener) {
    for (int i = 0; i < BACKLOG; i++) {
        Address peer;
        socklen_t size = sizeof peer;
        int connection = accept4(listener->socket, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (connection >= 0)
            listener->handler(listener->context, connection, &peer);
        else if (errno != ECONNABORTED && errno != EINTR)
            return errno == EAGAIN;
    }
    return true;
}

static void *accept_until_stopped(void *context) {
    const Listener *listener = context;
    struct pollfd events[] = {{listener->stop, POLLIN}, {listener->socket, POLLIN}};
    while (events[0].revents == 0) {
        poll(events, 2, -1);
        if (!accept_waiting(listener))
            poll(events, 1, SHORTAGE_PAUSE_MS);
    }
    return NULL;
}

/* Returns 0 or an errno. */
static int start(Listener *listener, Address *address) {
    const int on = 1;
    socklen_t size = address_size(address);
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    listener->socket = fd;
    /* Connections inherit TCP_NODELAY. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(fd, &address->any, size) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, &address->any, &size) != 0)
        return errno;
    listener->stop = eventfd(0, EFD_CLOEXEC);
    if (listener->stop < 0)
        return errno;
    return pthread_create(&listener->thread, NULL, accept_until_stopped, listener);
}

static void free_listener(Listener *listener) {
    if (listener->socket >= 0)
        close(listener->socket);
    if (listener->stop >= 0)
        close(listener->stop);
    free(listener);
}

Status listener_create(Address *address, ListenerHandler handler, void *context, Listener **created,
                       Error *error) {
    Listener *listener = malloc(sizeof *listener);
    if (!listener)
        return FAIL_NO_MEMORY(error);
    *listener = (Listener){.socket = -1, .stop = -1, .handler = handler, .context = context};
    int code = start(listener, address);
    if (code != 0) {
        free_listener(listener);
        return FAIL(error, STATUS_UNAVAILABLE,
                    "cannot listen on %s: %s; choose another address with --listen",
                    address_text(address).text, strerror(code));
    }
    *created = listener;
    return STATUS_OK;
}

void listener_destroy(Listener *listener) {
    if (!listener)
        return;
    eventfd_write(listener->stop, 1);
    pthread_join(listener->thread, NULL);
    free_listener(listener);
}
