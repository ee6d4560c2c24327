/* Packing blocks of memory with known lifetimes into one arena. */
#pragma once

#include "kernels/core/error.h"

#include <stddef.h>

typedef struct Block {
    size_t bytes; /* a multiple of the alignment wanted */
    int first;    /* the first and last steps at which it is live */
    int last;
    size_t offset; /* the result */
} Block;

typedef struct Packing {
    size_t arena_bytes;
    size_t live_bytes; /* the most that are live at once, which no arena can be less than */
} Packing;

/* Sets each offset so that no two blocks that are live at once overlap. */
Status packing_place(Block *blocks, int count, Packing *packing, Error *error);
