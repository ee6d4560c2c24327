/* Pauses double, and are cut short at random so that clients which failed together do not come back
 * together. */
#include "client/src/backoff.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A server that asks for more patience than this is not waited for. */
enum { LONGEST_ASKED_MS = 60000 };

Backoff backoff_default(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (Backoff){
        .retries = 6,
        .first_ms = 50,
        .longest_ms = 2000,
        .random = {(unsigned short)getpid(), (unsigned short)(now.tv_nsec >> 16),
                   (unsigned short)now.tv_nsec},
    };
}

int64_t backoff_pause_ms(Backoff *backoff, int attempts, int64_t asked_ms) {
    if (attempts > backoff->retries ||
        (asked_ms > LONGEST_ASKED_MS && asked_ms > backoff->longest_ms))
        return -1;
    double longest = backoff->longest_ms < INT32_MAX ? (double)backoff->longest_ms : INT32_MAX;
    double pause = (double)backoff->first_ms * (double)(1LL << (attempts < 32 ? attempts - 1 : 31));
    if (pause > longest)
        pause = longest;
    return asked_ms + (int64_t)(pause * (1 - erand48(backoff->random) / 2));
}
