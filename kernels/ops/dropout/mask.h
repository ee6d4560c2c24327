/* Dropout's mask, as both back ends draw it. CUDA C++ also includes this. */
#pragma once

#include "kernels/core/draws.h"

/* One draw decides this many neighbours. */
enum { DROPOUT_RUN = 4 };

typedef struct DropoutMask {
    DrawSeed seed;
    uint32_t least; /* of the words that keep an element */
    int64_t count;
} DropoutMask;

/* A byte of 0 or 1 for each element of a run, the first in the lowest. */
DRAW_INLINE uint32_t dropout_draw_run(const DropoutMask *mask, uint64_t key, int64_t run) {
    DrawBits bits = draw_bits(key, (uint64_t)run);
    uint32_t bytes = 0;
    for (int i = 0; i < DROPOUT_RUN; i++)
        bytes |= (uint32_t)(bits.words[i] >= mask->least) << 8 * i;
    return bytes;
}
