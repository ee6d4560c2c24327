/* The Mersenne Twister, as NumPy's RandomState runs it. With the draws that scikit-learn makes,
 * k-means++ picks the same rows from the same `random_state`, and so reaches the same optimum. */
#pragma once

#include <stdint.h>

enum { TWISTER_WORDS = 624 };

typedef struct Twister {
    uint32_t words[TWISTER_WORDS];
    int next;
} Twister;

void twister_seed(Twister *twister, uint32_t seed);

/* In [0, 1). */
double twister_uniform(Twister *twister);
