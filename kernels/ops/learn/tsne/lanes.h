/* Four floats that the CPU works on at once. */
#pragma once

#include <stdint.h>

enum { LANES = 4 };

typedef float Lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t LaneMask __attribute__((vector_size(LANES * sizeof(int32_t))));

static inline int lanes_any(LaneMask mask) {
    typedef int64_t Halves __attribute__((vector_size(sizeof(LaneMask))));
    return (((Halves)mask)[0] | ((Halves)mask)[1]) != 0;
}
