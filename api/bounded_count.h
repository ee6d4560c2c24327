/* A count that threads raise together, and that never passes its limit. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* False, with the count as it was, if there is no room for so many more. */
static inline bool add_within(atomic_size_t *count, size_t more, size_t limit) {
    size_t held = *count;
    do {
        if (held + more > limit)
            return false;
    } while (!atomic_compare_exchange_weak(count, &held, held + more));
    return true;
}
