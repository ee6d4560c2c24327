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

/* Sets each offset so that no two blocks that are live at once overlap. */
Status packing_place(Block *blocks, int count, size_t *arena_bytes, Error *error);

/* For placed blocks: the most bytes that are live at once, which no arena can be less than. */
size_t packing_live_peak(const Block *blocks, int count);
