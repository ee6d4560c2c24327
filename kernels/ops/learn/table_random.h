/* Random draws for the learning ops, on the host and the device. A draw is a pure function of a key
 * and a counter, so results do not depend on which thread makes it, or when. */
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define DRAW_FUNCTION static inline __host__ __device__
#else
#define DRAW_FUNCTION static inline
#endif

/* Number `counter` of the SplitMix64 sequence that starts at `key`. It serves as a key in turn:
 * draw_bits(draw_bits(seed, tree), row). */
DRAW_FUNCTION uint64_t draw_bits(uint64_t key, uint64_t counter) {
    uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* In [0, 1). */
DRAW_FUNCTION double draw_uniform(uint64_t key, uint64_t counter) {
    return (double)(draw_bits(key, counter) >> 11) * 0x1p-53;
}

/* In [0, bound). */
DRAW_FUNCTION uint32_t draw_below(uint64_t key, uint64_t counter, uint32_t bound) {
    return (uint32_t)(draw_uniform(key, counter) * bound);
}
