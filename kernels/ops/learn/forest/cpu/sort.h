/* A stable sort by integer keys, several times quicker than qsort. */
#pragma once

#include <stdint.h>

typedef struct Keyed {
    uint64_t key;
    uint32_t index;
} Keyed;

/* Returns `items` or `spare`, which is as long: whichever holds the result. */
Keyed *keyed_sort(Keyed *items, Keyed *spare, uint32_t count);
