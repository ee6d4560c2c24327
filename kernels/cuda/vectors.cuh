// Moving several neighbouring elements with one access.
#pragma once

#include <type_traits>

#include "kernels/cuda/common.cuh"

constexpr int VECTOR_BYTES = 16;

template <typename T, int LANES> struct alignas(sizeof(T) * LANES) Pack { T lanes[LANES]; };

// Assigning a Pack of pairs would copy them one at a time, so whole vectors move as uint4.
template <typename Item> using Bits = std::conditional_t<sizeof(Item) == VECTOR_BYTES, uint4, Item>;

// `from` is a copy: through a reference, memcpy would read device memory a byte at a time.
template <typename To, typename From> __device__ To same_bits(From from) {
    To to;
    memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}
