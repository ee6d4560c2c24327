/* Libraries start threads before main, so a signal cannot be blocked on all of them and awaited;
 * whichever thread gets it notes it here. The countdown has a thread of its own, since the main one
 * may be the one that hangs. */
#include "server/signals.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/moment.h"
#include "kernels/core/log.h"

enum { STILL_WORKING = -1, LAST_WORDS_S = 1 };

static sem_t news;
static sem_t stopping;
static atomic_bool asks_to_stop;
static atomic_bool asks_to_reload;
static _Atomic int64_t longest_stop_ns;
static atomic_int exit_code = STILL_WORKING;

static void note_signal(int number) {
    int interrupted = errno;
    if (number == SIGHUP) {
        asks_to_reload = true;
    } else {
        asks_to_stop = true;
        sem_post(&stopping);
    }
    sem_post(&news);
    errno = interrupted;
}

static void *count_down(void *unused) {
    (void)unused;
    while (sem_wait(&stopping) != 0)
        continue;
    struct timespec until = moment_after(longest_stop_ns);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
    if (exit_code != STILL_WORKING)
        _exit(exit_code);
    alarm(LAST_WORDS_S); /* the log may be a pipe that nobody reads */
    log_error("some work has not ended in time; exiting without it");
    _exit(EXIT_FAILURE);
}

static void set_longest_stop(double seconds) {
    longest_stop_ns = (int64_t)(seconds * 1e9);
}

Status signals_catch(double longest_stop_s, Error *error) {
    sem_init(&news, 0, 0);
    sem_init(&stopping, 0, 0);
    set_longest_stop(longest_stop_s);
    pthread_t thread;
    int code = pthread_create(&thread, NULL, count_down, NULL);
    if (code != 0)
        return FAIL(error, STATUS_UNAVAILABLE, "cannot start a thread: %s", strerror(code));
    pthread_detach(thread);
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    /* A closed connection and a limit on file size are errors of one request. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return STATUS_OK;
}

void signals_end_within(double seconds) {
    set_longest_stop(seconds);
    sem_post(&stopping);
}

int signals_note_exit(int code) {
    exit_code = code;
    return code;
}

void signals_wait(int64_t ns) {
    struct timespec until = moment_after(ns);
    sem_clockwait(&news, CLOCK_MONOTONIC, &until);
}

bool signals_ask_to_stop(void) {
    return asks_to_stop;
}

bool signals_take_reload(void) {
    return atomic_exchange(&asks_to_reload, false);
}
