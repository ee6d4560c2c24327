/* A tally as its kernels see it. For C and CUDA C++. */
#pragma once

#include <stdint.h>

typedef struct Tally {
    int64_t sets, shots, columns;
    int64_t most;           /* outcomes of any set */
    const uint8_t *samples; /* [sets, shots, columns] */
    uint8_t *outcomes;      /* [sets, most, columns] */
    int64_t *counts;        /* [sets, most] */
} Tally;
