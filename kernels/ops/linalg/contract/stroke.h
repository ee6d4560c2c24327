/* A stroke: one step of a contraction, as its kernels see it.
 *
 *     for each point of the kept loops:  c = the sum of a * b over the summed loops
 *
 * Without a `b` it sums or permutes `a`, and with no terms it clears `c`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ROLE_A, ROLE_B, ROLE_C, ROLE_COUNT };

enum {
    WARP = 32,
    TILE_MAX_SIZE = 2048,
    STROKE_THREADS = 256,
    STROKE_ITEMS = 4,      /* outputs for a thread */
    WAVE_BUFFERS = 64,     /* the most that one launch reaches */
    STROKE_MAX_LOOPS = 64, /* in a run: each has at least two turns */
    NO_BUFFER = -1,
};

typedef struct Loop {
    int64_t size;
    int64_t strides[ROLE_COUNT];
    uint32_t multiplier, shift; /* n / size is (n * multiplier >> 32) + n >> shift, below 2^31 */
} Loop;

typedef struct Stroke {
    int32_t buffers[ROLE_COUNT]; /* among its wave's */
    /* The kept loops, the summed ones, and those that a slice's number picks one point of. Each
     * run has its fastest first. */
    int32_t first_loop, kept_loops, summed_loops, slice_loops;
    int32_t adds;                /* to what `c` holds */
    int64_t offsets[ROLE_COUNT]; /* in elements */
    int64_t outputs, terms;

    /* On a GPU. */
    int32_t lanes; /* threads that share a sum: a power of two */
    int32_t parts; /* blocks that share one; each writes its own result, `outputs` further on */
    /* A large permutation is a wave alone. Its first loops make a tile, and their strides for `b`
     * give the places in the tile, in the order of `a`. Else these are 0. */
    int32_t tile_loops, tile_size;
    int64_t first_block;
} Stroke;

/* Blocks for one part. */
#define STROKE_BLOCKS(stroke) \
    (((stroke)->outputs * (stroke)->lanes - 1) / (STROKE_THREADS * STROKE_ITEMS) + 1)
