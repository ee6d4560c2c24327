#include "kernels/ops/learn/kmeans/twister.h"

enum { MIDDLE_WORD = 397 };

void twister_seed(Twister *twister, uint32_t seed) {
    for (uint32_t i = 0; i < TWISTER_WORDS; i++) {
        twister->words[i] = seed;
        seed = 1812433253U * (seed ^ (seed >> 30)) + i + 1;
    }
    twister->next = 0;
}

static uint32_t draw_word(Twister *twister) {
    uint32_t *words = twister->words;
    int at = twister->next;
    twister->next = (at + 1) % TWISTER_WORDS;
    uint32_t joined = (words[at] & 0x80000000U) | (words[twister->next] & 0x7fffffffU);
    words[at] =
        words[(at + MIDDLE_WORD) % TWISTER_WORDS] ^ (joined >> 1) ^ (joined & 1 ? 0x9908b0dfU : 0);
    uint32_t word = words[at];
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680U;
    word ^= (word << 15) & 0xefc60000U;
    return word ^ (word >> 18);
}

double twister_uniform(Twister *twister) {
    uint64_t high = draw_word(twister) >> 5;
    uint64_t low = draw_word(twister) >> 6;
    return (double)(high << 26 | low) * 0x1p-53;
}
