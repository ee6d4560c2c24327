/* Random draws, for the host and the device alike. They depend only on the seed, the node, the step
 * of a loop and a position, so no kernel keeps a generator's state and a captured graph can replay.
 *
 *     DrawSeed seed = draw_seed(node);                  when preparing
 *     uint64_t key = draw_key(seed, launch->draws);     in the kernel
 *     DrawBits bits = draw_bits(key, position);
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define DRAW_INLINE static inline __host__ __device__
#else
#define DRAW_INLINE static inline
#endif

/* What changes from run to run. */
typedef struct Draws {
    uint64_t entropy; /* fresh for each request */
    uint64_t step;
} Draws;

/* What a node contributes. */
typedef struct DrawSeed {
    uint64_t bits;
    bool fresh; /* the request gave no seed */
} DrawSeed;

typedef struct DrawBits {
    uint32_t words[4];
} DrawBits;

struct Node;

/* From the node's place in the request and its attribute "seed", an integer or a real. A rule that
 * expands the node passes that attribute on only if it was given. */
DrawSeed draw_seed(const struct Node *node);

/* Different at each call, and in each process. */
uint64_t draw_entropy(void);

/* SplitMix64's step: a bijection in which every bit of the input reaches every bit. */
DRAW_INLINE uint64_t draw_mix(uint64_t bits) {
    bits += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* NULL stands for step 0 with no entropy. */
DRAW_INLINE uint64_t draw_key(DrawSeed seed, const Draws *draws) {
    uint64_t entropy = draws && seed.fresh ? draws->entropy : 0;
    return draw_mix(draw_mix(seed.bits ^ entropy) + (draws ? draws->step : 0));
}

/* Philox4x32-10: 128 independent bits for each key and position. */
DRAW_INLINE DrawBits draw_bits(uint64_t key, uint64_t position) {
    uint32_t a = (uint32_t)position, b = (uint32_t)(position >> 32), c = 0, d = 0;
    uint32_t low_key = (uint32_t)key, high_key = (uint32_t)(key >> 32);
    for (int round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)a * 0xD2511F53U;
        uint64_t second = (uint64_t)c * 0xCD9E8D57U;
        a = (uint32_t)(second >> 32) ^ b ^ low_key;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ high_key;
        d = (uint32_t)first;
        low_key += 0x9E3779B9U;
        high_key += 0xBB67AE85U;
    }
    DrawBits bits = {{a, b, c, d}};
    return bits;
}

/* These two are uniform in [0, 1). */
DRAW_INLINE float draw_float(uint32_t word) {
    return (float)(word >> 8) * (1.0F / 16777216.0F);
}

DRAW_INLINE double draw_double(uint32_t high, uint32_t low) {
    return (double)(((uint64_t)high << 32 | low) >> 11) * (1.0 / 9007199254740992.0);
}
