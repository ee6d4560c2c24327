/* Deadlines for waits on CLOCK_MONOTONIC. */
#pragma once

#include "kernels/core/util.h"

static inline struct timespec moment_after(int64_t ns) {
    enum { SECOND = 1000000000 };
    int64_t moment = clock_ns() + ns;
    return (struct timespec){moment / SECOND, moment % SECOND};
}
