/* The floor of a round trip: sends each request's body back, and does nothing else.
 *
 *     bench_echo THREADS
 *
 * Its threads never sleep, and see one request through before they turn to another, which suits
 * bench_load alone.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { MAX_THREADS = 64, EVENTS = 64, FIRST_READ = 16 << 10, MOST_BYTES = 256 << 20 };

static const char LENGTH[] = "Content-Length: ";
static const char HEAD_END[] = "\r\n\r\n";

/* Returns the body, or NULL once the client has gone. */
static char *receive(int socket, char *buffer, size_t *bytes) {
    ssize_t got = recv(socket, buffer, FIRST_READ, 0);
    if (got <= 0)
        return NULL;
    char *length = memmem(buffer, (size_t)got, LENGTH, strlen(LENGTH));
    char *head_end = memmem(buffer, (size_t)got, HEAD_END, strlen(HEAD_END));
    if (!length || !head_end)
        return NULL;
    char *body = head_end + strlen(HEAD_END);
    *bytes = strtoull(length + strlen(LENGTH), NULL, 10);
    ssize_t missing = (ssize_t)*bytes - (buffer + got - body);
    if (*bytes > MOST_BYTES || missing < 0)
        return NULL;
    if (missing > 0 && recv(socket, buffer + got, (size_t)missing, MSG_WAITALL) != missing)
        return NULL;
    return body;
}

static bool echo(int socket, char *buffer) {
    size_t bytes;
    char *body = receive(socket, buffer, &bytes);
    if (!body)
        return false;
    char head[64];
    int head_bytes =
        snprintf(head, sizeof head, "HTTP/1.1 200 OK\r\n%s%zu%s", LENGTH, bytes, HEAD_END);
    struct iovec parts[] = {{head, (size_t)head_bytes}, {body, bytes}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    return sendmsg(socket, &message, MSG_NOSIGNAL) == head_bytes + (ssize_t)bytes;
}

static void *serve(void *epoll) {
    char *buffer = malloc(FIRST_READ + MOST_BYTES);
    if (!buffer)
        errx(1, "out of memory");
    for (;;) {
        struct epoll_event events[EVENTS];
        int ready = epoll_wait(*(int *)epoll, events, EVENTS, 0);
        for (int i = 0; i < ready; i++)
            if (!echo(events[i].data.fd, buffer))
                close(events[i].data.fd);
    }
}

static int listen_on_loopback(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int on = 1;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, size) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        err(1, "cannot listen");
    printf("listening on http://127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return listener;
}

int main(int argc, char **argv) {
    static int epolls[MAX_THREADS];
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MAX_THREADS)
        errx(1, "usage: bench_echo THREADS, from 1 to %d", MAX_THREADS);
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        epolls[i] = epoll_create1(0);
        if (epolls[i] < 0 || pthread_create(&thread, NULL, serve, &epolls[i]) != 0)
            errx(1, "cannot start a thread");
    }
    int listener = listen_on_loopback();
    for (long next = 0;; next = (next + 1) % count) {
        struct epoll_event event = {EPOLLIN, {.fd = accept(listener, NULL, NULL)}};
        if (event.data.fd < 0 || epoll_ctl(epolls[next], EPOLL_CTL_ADD, event.data.fd, &event) != 0)
            err(1, "cannot take a connection");
    }
}
