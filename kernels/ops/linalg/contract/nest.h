/* A nest of loops, the fastest first, and the orders of them that suit a cache. */
#pragma once

#include "kernels/ops/linalg/contract/stroke.h"

typedef struct Nest {
    int count;
    Loop loops[STROKE_MAX_LOOPS];
} Nest;

int64_t nest_size(const Nest *nest);

/* Given in the order of `c`, reorders them so that a warp writes one run, and its block goes on
 * along the fastest axes of `a`. The block then uses whole cache lines of `a` while L1 has them. */
void nest_interleave(Nest *nest);

/* For a permutation: brings to the front the loops of a tile with long runs in both tensors, and
 * sets the stroke's tile. False, and nothing changes, if the sizes have no factors that make one.
 */
bool nest_tile(Nest *nest, Stroke *stroke);
