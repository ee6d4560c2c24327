/* Seeded random numbers, which the fuzzers use too. */
#include "tests/unit/test.h"

/* SplitMix64. */
uint64_t test_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
    return bits ^ bits >> 31;
}

int64_t test_random_between(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(test_random(state) % (uint64_t)(high - low + 1));
}

double test_random_real(uint64_t *state) {
    return (double)(test_random(state) >> 11) * 0x1p-52 - 1;
}
