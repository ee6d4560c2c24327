/* One thread serves all the lingering connections, and gets new ones through a pipe. */
#include "server/linger.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernels/core/util.h"

enum { LOOK_MS = 500 };

#define IDLE_NS 2000000000LL
#define LONGEST_NS 30000000000LL
#define PIECE_BYTES MIB

typedef struct Times {
    int64_t added_ns;
    int64_t heard_ns;
} Times;

struct Linger {
    int pipe[2];
    pthread_t thread;
    int most;
    int count; /* of `events`, the first of which is the pipe's */
    struct pollfd events[1 + LINGER_MOST];
    Times times[1 + LINGER_MOST];
    char ignored[PIECE_BYTES]; /* never touched where the kernel discards by itself */
};

static bool goes_on(Linger *linger, int index, int64_t now_ns) {
    Times *times = &linger->times[index];
    if (linger->events[index].revents != 0) {
        ssize_t got = recv(linger->events[index].fd, linger->ignored, PIECE_BYTES, MSG_TRUNC);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return false;
        times->heard_ns = now_ns;
    }
    return now_ns - times->heard_ns < IDLE_NS && now_ns - times->added_ns < LONGEST_NS;
}

/* False once the pipe is closed. */
static bool take_new(Linger *linger, int64_t now_ns) {
    int connection;
    ssize_t got;
    while ((got = read(linger->pipe[0], &connection, sizeof connection)) > 0) {
        if (linger->count > linger->most) {
            close(connection);
            continue;
        }
        linger->events[linger->count] = (struct pollfd){connection, POLLIN};
        linger->times[linger->count++] = (Times){now_ns, now_ns};
    }
    return got < 0;
}

static void *discard_input(void *context) {
    Linger *linger = context;
    for (bool is_open = true; is_open;) {
        poll(linger->events, (nfds_t)linger->count, linger->count > 1 ? LOOK_MS : -1);
        int64_t now_ns = clock_ns();
        is_open = take_new(linger, now_ns);
        for (int i = linger->count - 1; i > 0; i--) {
            if (is_open && goes_on(linger, i, now_ns))
                continue;
            close(linger->events[i].fd);
            linger->events[i] = linger->events[--linger->count];
            linger->times[i] = linger->times[linger->count];
        }
    }
    return NULL;
}

/* Returns 0 or an errno. */
static int start(Linger *linger) {
    if (pipe2(linger->pipe, O_CLOEXEC | O_NONBLOCK) != 0)
        return errno;
    linger->events[linger->count++] = (struct pollfd){linger->pipe[0], POLLIN};
    int code = pthread_create(&linger->thread, NULL, discard_input, linger);
    for (int i = 0; code != 0 && i < COUNT_OF(linger->pipe); i++)
        close(linger->pipe[i]);
    return code;
}

Status linger_create(int most, Linger **created, Error *error) {
    Linger *linger = calloc(1, sizeof *linger);
    if (!linger)
        return FAIL_NO_MEMORY(error);
    linger->most = (int)min_i64(most, LINGER_MOST);
    int code = start(linger);
    if (code != 0) {
        free(linger);
        return FAIL(error, STATUS_UNAVAILABLE, "cannot start a thread: %s", strerror(code));
    }
    *created = linger;
    return STATUS_OK;
}

void linger_destroy(Linger *linger) {
    if (!linger)
        return;
    close(linger->pipe[1]);
    pthread_join(linger->thread, NULL);
    close(linger->pipe[0]);
    free(linger);
}

void linger_add(Linger *linger, int connection) {
    int copy = fcntl(connection, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0 && write(linger->pipe[1], &copy, sizeof copy) < 0)
        close(copy);
}
