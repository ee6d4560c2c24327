#include "server/pump.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernels/core/util.h"
#include "server/eager.h"

typedef struct Arrival {
    int socket;
    Address peer;
    STAILQ_ENTRY(Arrival) link;
} Arrival;

STAILQ_HEAD(Arrivals, Arrival);

struct Pump {
    struct MHD_Daemon *daemon;
    pthread_t thread;
    int alarm; /* an eventfd */
    /* Each side sets its own before it reads the other's, so no news is slept through. */
    atomic_bool has_news, is_asleep;
    atomic_bool is_stopping;
    pthread_mutex_t lock; /* for `arrivals` */
    struct Arrivals arrivals;
};

void pump_wake(Pump *pump) {
    pump->has_news = true;
    if (pump->is_asleep)
        eventfd_write(pump->alarm, 1);
}

void pump_deal(Pump *pump, int socket, const Address *peer) {
    Arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        close(socket);
        return;
    }
    *arrival = (Arrival){socket, *peer};
    pthread_mutex_lock(&pump->lock);
    STAILQ_INSERT_TAIL(&pump->arrivals, arrival, link);
    pthread_mutex_unlock(&pump->lock);
    pump_wake(pump);
}

/* A daemon with no thread takes connections only from the thread that turns it. */
static void admit_arrivals(Pump *pump) {
    struct Arrivals taken = STAILQ_HEAD_INITIALIZER(taken);
    pthread_mutex_lock(&pump->lock);
    STAILQ_CONCAT(&taken, &pump->arrivals);
    pthread_mutex_unlock(&pump->lock);
    for (Arrival *arrival = STAILQ_FIRST(&taken), *next; arrival; arrival = next) {
        next = STAILQ_NEXT(arrival, link);
        MHD_add_connection(pump->daemon, arrival->socket, &arrival->peer.any,
                           address_size(&arrival->peer));
        free(arrival);
    }
}

/* In milliseconds; -1 for as long as nothing happens. */
static int longest_sleep(const Pump *pump) {
    MHD_UNSIGNED_LONG_LONG due_ms;
    if (MHD_get_timeout(pump->daemon, &due_ms) != MHD_YES)
        return -1;
    return (int)min_size(due_ms, INT32_MAX);
}

static void sleep_until_needed(Pump *pump, int epoll) {
    int timeout_ms = longest_sleep(pump);
    if (timeout_ms == 0)
        return;
    struct pollfd events[] = {{pump->alarm, POLLIN}, {epoll, POLLIN}};
    pump->is_asleep = true;
    if (!pump->has_news)
        poll(events, COUNT_OF(events), timeout_ms);
    pump->is_asleep = false;
    eventfd_t rings;
    if (events[0].revents)
        eventfd_read(pump->alarm, &rings);
}

static void *turn_until_stopped(void *context) {
    Pump *pump = context;
    int epoll = MHD_get_daemon_info(pump->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    while (!pump->is_stopping) {
        if (!eager_expects_more())
            sleep_until_needed(pump, epoll);
        if (atomic_exchange(&pump->has_news, false))
            admit_arrivals(pump);
        MHD_run(pump->daemon);
    }
    admit_arrivals(pump);
    return NULL;
}

static void free_pump(Pump *pump) {
    if (pump->alarm >= 0)
        close(pump->alarm);
    pthread_mutex_destroy(&pump->lock);
    free(pump);
}

Status pump_start(struct MHD_Daemon *daemon, Pump **started, Error *error) {
    Pump *pump = malloc(sizeof *pump);
    if (!pump)
        return FAIL_NO_MEMORY(error);
    *pump = (Pump){daemon, .alarm = eventfd(0, EFD_CLOEXEC), .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&pump->arrivals);
    int code =
        pump->alarm < 0 ? errno : pthread_create(&pump->thread, NULL, turn_until_stopped, pump);
    if (code != 0) {
        free_pump(pump);
        return FAIL(error, STATUS_UNAVAILABLE, "cannot start an event loop: %s", strerror(code));
    }
    pthread_setname_np(pump->thread, "loop");
    *started = pump;
    return STATUS_OK;
}

void pump_stop(Pump *pump) {
    if (!pump)
        return;
    pump->is_stopping = true;
    pump_wake(pump);
    pthread_join(pump->thread, NULL);
    free_pump(pump);
}
