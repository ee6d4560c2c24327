// From a thread's integer sums to its part of Y: BYTES_RUN neighbouring filters of one pixel.
// Most layers spend more instructions here than on multiplying.
#pragma once

#include "kernels/cuda/vectors.cuh"

extern "C" {
#include "kernels/ops/conv/bytes/layout.h"
}

using Numbers = float[BYTES_RUN];

// With a byte in its low bits, it is larger by that. A conversion would be slower.
constexpr float CARRIER = 0x1.8p23F;

__host__ __device__ inline bool is_byte(DType dtype) {
    return dtype == DTYPE_INT8 || dtype == DTYPE_UINT8;
}

__device__ inline void add_bytes(Numbers &numbers, uint4 run, const Coding &coding, float gain) {
    bool is_signed = coding.dtype == DTYPE_INT8;
    uint32_t flip = is_signed ? 0x80808080U : 0; // makes them unsigned, and 128 more
    float origin = CARRIER + float(coding.zero_point + (is_signed ? 128 : 0));
    const uint32_t words[] = {run.x ^ flip, run.y ^ flip, run.z ^ flip, run.w ^ flip};
#pragma unroll
    for (int i = 0; i < BYTES_RUN; i++) {
        uint32_t bits = __byte_perm(words[i / 4], __float_as_uint(CARRIER), 0x7650 + i % 4);
        numbers[i] += (__uint_as_float(bits) - origin) * (coding.scale * gain);
    }
}

template <typename T>
__device__ void add_floats(Numbers &numbers, const void *data, int64_t at, float gain) {
    constexpr int LANES = VECTOR_BYTES / sizeof(T);
    const uint4 *vectors = reinterpret_cast<const uint4 *>(static_cast<const T *>(data) + at);
#pragma unroll
    for (int first = 0; first < BYTES_RUN; first += LANES) {
        auto pack = same_bits<Pack<T, LANES>>(vectors[first / LANES]);
#pragma unroll
        for (int i = 0; i < LANES; i++)
            numbers[first + i] += float(pack.lanes[i]) * gain;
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

// Rounds two numbers, saturates them, and shifts them into the low half of `word`.
template <bool SIGNED> __device__ uint32_t push_bytes(uint32_t word, float high, float low) {
    int first = __float2int_rn(high), second = __float2int_rn(low);
    if constexpr (SIGNED)
        asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(first), "r"(second));
    else
        asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(first), "r"(second));
    return word;
}

template <bool SIGNED> __device__ void store_bytes(const Numbers &numbers, void *data, int64_t at) {
    Pack<uint32_t, 4> words;
#pragma unroll
    for (int i = 0; i < BYTES_RUN; i += 4)
        words.lanes[i / 4] = push_bytes<SIGNED>(
            push_bytes<SIGNED>(0, numbers[i + 3], numbers[i + 2]), numbers[i + 1], numbers[i]);
    *reinterpret_cast<uint4 *>(static_cast<char *>(data) + at) = same_bits<uint4>(words);
}

// Y's coding is `gain` times a number plus `origin`. That joins the scales and the bias, and costs
// nothing, unless a Silu stands between.
struct Finish {
    float gain, origin;
    float early_gain, early_origin;
    bool activates; // not for a Relu whose work saturating does anyway
};

inline Finish finish_of(const ByteConv &conv) {
    bool is_late = conv.activation == ACTIVATION_SILU;
    float gain = 1 / conv.y.scale, origin = float(conv.y.zero_point);
    bool saturates = is_byte(conv.y.dtype) && origin == (conv.y.dtype == DTYPE_INT8 ? INT8_MIN : 0);
    return {gain, origin, is_late ? 1 : gain, is_late ? 0 : origin,
            is_late || (conv.activation == ACTIVATION_RELU && !saturates)};
}

__device__ inline void activate(Numbers &numbers, Activation activation, const Finish &finish) {
    if (activation == ACTIVATION_SILU) {
#pragma unroll
        for (float &number : numbers)
            number = __fdividef(number, 1 + __expf(-number)) * finish.gain + finish.origin;
    } else {
#pragma unroll
        for (float &number : numbers)
            number = number < finish.origin ? finish.origin : number;
    }
}

__device__ inline void store(const Numbers &numbers, DType dtype, void *y, int64_t at) {
    if (dtype == DTYPE_UINT8)
        store_bytes<false>(numbers, y, at);
    else if (dtype == DTYPE_INT8)
        store_bytes<true>(numbers, y, at);
    else if (dtype == DTYPE_BF16)
        store_floats<__nv_bfloat16>(numbers, y, at);
    else
        store_floats<float>(numbers, y, at);
}
