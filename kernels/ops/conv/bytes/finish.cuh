// From a thread's integer sums to its part of Y: BYTES_RUN neighbouring filters of one pixel.
// Conversions between floats and integers are slow, so bytes go in and out by float arithmetic.
#pragma once

#include "kernels/cuda/vectors.cuh"

extern "C" {
#include "kernels/ops/conv/bytes/layout.h"
}

using Numbers = float[BYTES_RUN];

// Adding this leaves a float's nearest integer in its low bits.
constexpr float ROUNDER = 0x1.8p23F;

__device__ inline bool is_byte(DType dtype) {
    return dtype == DTYPE_INT8 || dtype == DTYPE_UINT8;
}

__device__ inline uint32_t four_times(int byte) {
    return 0x01010101U * uint8_t(byte);
}

__device__ inline void add_bytes(Numbers &numbers, uint4 run, const Coding &coding) {
    bool is_signed = coding.dtype == DTYPE_INT8;
    uint32_t flip = is_signed ? 0x80808080U : 0; // makes them unsigned, and 128 more
    float origin = ROUNDER + float(coding.zero_point + (is_signed ? 128 : 0));
    const uint32_t words[] = {run.x ^ flip, run.y ^ flip, run.z ^ flip, run.w ^ flip};
#pragma unroll
    for (int i = 0; i < BYTES_RUN; i++) {
        uint32_t bits = __byte_perm(words[i / 4], __float_as_uint(ROUNDER), 0x7650 + i % 4);
        numbers[i] += (__uint_as_float(bits) - origin) * coding.scale;
    }
}

template <typename T> __device__ void add_floats(Numbers &numbers, const void *data, int64_t at) {
    constexpr int LANES = VECTOR_BYTES / sizeof(T);
    const uint4 *vectors = reinterpret_cast<const uint4 *>(static_cast<const T *>(data) + at);
#pragma unroll
    for (int first = 0; first < BYTES_RUN; first += LANES) {
        auto pack = same_bits<Pack<T, LANES>>(__ldg(vectors + first / LANES));
#pragma unroll
        for (int i = 0; i < LANES; i++)
            numbers[first + i] += float(pack.lanes[i]);
    }
}

template <typename T> __device__ void store_floats(const Numbers &numbers, void *data, int64_t at) {
    constexpr int LANES = VECTOR_BYTES / sizeof(T);
    uint4 *vectors = reinterpret_cast<uint4 *>(static_cast<T *>(data) + at);
#pragma unroll
    for (int first = 0; first < BYTES_RUN; first += LANES) {
        Pack<T, LANES> pack;
#pragma unroll
        for (int i = 0; i < LANES; i++)
            pack.lanes[i] = T(numbers[first + i]);
        vectors[first / LANES] = same_bits<uint4>(pack);
    }
}

// Saturating at the zero point is what a Relu does.
__device__ inline uint4 round_to_bytes(const Numbers &numbers, const Coding &coding, float inverse,
                                       bool rectifies) {
    float least = ROUNDER + float((coding.dtype == DTYPE_INT8 ? INT8_MIN : 0) - coding.zero_point);
    float low = rectifies ? ROUNDER : least, high = least + UINT8_MAX;
    uint32_t words[4];
#pragma unroll
    for (int word = 0; word < 4; word++) {
        uint32_t codes[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            codes[i] = __float_as_uint(
                fminf(fmaxf(fmaf(numbers[4 * word + i], inverse, ROUNDER), low), high));
        words[word] = __byte_perm(__byte_perm(codes[0], codes[1], 0x40),
                                  __byte_perm(codes[2], codes[3], 0x40), 0x5410);
        words[word] = __vadd4(words[word], four_times(coding.zero_point));
    }
    return make_uint4(words[0], words[1], words[2], words[3]);
}

// `inverse` is one over Y's scale.
__device__ inline void activate_and_store(Numbers &numbers, const ByteConv &conv, float inverse,
                                          void *y, int64_t at) {
    bool rectifies = conv.activation == ACTIVATION_RELU;
    if (conv.activation == ACTIVATION_SILU) {
#pragma unroll
        for (float &number : numbers)
            number = __fdividef(number, 1 + __expf(-number));
    }
    if (is_byte(conv.y.dtype)) {
        *reinterpret_cast<uint4 *>(static_cast<char *>(y) + at) =
            round_to_bytes(numbers, conv.y, inverse, rectifies);
        return;
    }
#pragma unroll
    for (float &number : numbers)
        number = rectifies && number < 0 ? 0 : number;
    if (conv.y.dtype == DTYPE_BF16)
        store_floats<__nv_bfloat16>(numbers, y, at);
    else
        store_floats<float>(numbers, y, at);
}
