#include "kernels/core/ticker.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

struct Ticker {
    int64_t rest_ns;
    void (*tick)(void *context);
    void *context;
    sem_t stop;
    pthread_t thread;
};

static void *keep_ticking(void *argument) {
    Ticker *ticker = argument;
    for (;;) {
        int64_t wake_ns = clock_ns() + ticker->rest_ns;
        struct timespec wake = {wake_ns / 1000000000, wake_ns % 1000000000};
        if (sem_clockwait(&ticker->stop, CLOCK_MONOTONIC, &wake) == 0)
            return NULL;
        ticker->tick(ticker->context);
    }
}

static void destroy(Ticker *ticker) {
    sem_destroy(&ticker->stop);
    free(ticker);
}

Status ticker_start(int64_t rest_ns, void (*tick)(void *context), void *context, Ticker **ticker,
                    Error *error) {
    Ticker *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY(error);
    *made = (Ticker){rest_ns, tick, context};
    sem_init(&made->stop, 0, 0);
    int code = pthread_create(&made->thread, NULL, keep_ticking, made);
    if (code != 0) {
        destroy(made);
        return FAIL(error, STATUS_INTERNAL, "cannot start a thread: %s", strerror(code));
    }
    *ticker = made;
    return STATUS_OK;
}

void ticker_stop(Ticker *ticker) {
    if (!ticker)
        return;
    sem_post(&ticker->stop);
    pthread_join(ticker->thread, NULL);
    destroy(ticker);
}
