/* Each lingering connection has a short-lived thread. They are few, and bounded in time. */
#include "server/linger.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernels/core/util.h"

enum { MOST_LINGERING = 64, IDLE_MS = 2000 };

#define LONGEST_NS 30000000000LL

/* A descriptor plus one, or 0 for a free slot. */
static atomic_int slots[MOST_LINGERING];

static void free_slot(atomic_int *slot) {
    close(atomic_exchange(slot, 0) - 1);
}

static void *discard_input(void *slot) {
    struct pollfd event = {*(atomic_int *)slot - 1, POLLIN};
    int64_t deadline = clock_ns() + LONGEST_NS;
    char ignored[64 * KIB];
    while (clock_ns() < deadline && poll(&event, 1, IDLE_MS) > 0) {
        ssize_t got = recv(event.fd, ignored, sizeof ignored, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            break;
    }
    free_slot(slot);
    return NULL;
}

void linger_start(int connection) {
    int copy = fcntl(connection, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    for (atomic_int *slot = slots; slot < slots + MOST_LINGERING; slot++) {
        if (!atomic_compare_exchange_strong(slot, &(int){0}, copy + 1))
            continue;
        pthread_t thread;
        if (pthread_create(&thread, NULL, discard_input, slot) == 0)
            pthread_detach(thread);
        else
            free_slot(slot);
        return;
    }
    close(copy);
}
