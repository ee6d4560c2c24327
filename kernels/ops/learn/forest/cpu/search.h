/* The search for a branch's best cut on the CPU, one feature at a time. */
#pragma once

#include "kernels/ops/learn/forest/rules.h"

typedef struct Search {
    const Training *training;
    const Sample *samples;
    uint32_t count;
    uint32_t *keys; /* scratch, one for each sample */
} Search;

/* Fills the keys with the ranks of a feature. */
void search_gather(const Search *search, uint32_t feature);

/* The best cut of the gathered feature. False if it has a single value in the branch. */
bool search_feature(const Search *search, uint32_t slot, Cut *cut);

/* Looks closer at a cut of the gathered feature, until it is exact. */
Cut search_refine(const Search *search, Cut cut);
