/* How long to pause before another attempt. */
#pragma once

#include <stdint.h>

typedef struct Backoff {
    int retries;
    long first_ms;
    long longest_ms;
    unsigned short random[3];
} Backoff;

Backoff backoff_default(void);

/* The pause after `attempts` have failed, or -1 to give up. `asked_ms` is the server's wish. */
int64_t backoff_pause_ms(Backoff *backoff, int attempts, int64_t asked_ms);
