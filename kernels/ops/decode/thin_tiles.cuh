// The operands of a thin product, in the registers that a tensor core takes them from.
//
// A warp multiplies 16 rows by 8 features over a chunk of 32 inputs. Lane 4 g + t holds inputs
// 8 t to 8 t + 7 of feature g, and of rows g and g + 8. That is not the instruction's order of
// inputs, but a sum does not mind while both operands agree, and it makes each load 16 bytes.
#pragma once

#include "kernels/cuda/vectors.cuh"
#include "kernels/ops/decode/launchers.h"

constexpr int WARP = 32;
constexpr int QUAD = 4;
constexpr int TILE = 8; // features, and the rows of each half
constexpr int PIECE = THIN_INPUTS_MULTIPLE;
constexpr int CHUNK = QUAD * PIECE;
constexpr int MOST_WARPS = 16;

template <typename T> using Piece = Pack<T, PIECE>;

// Rows g and g + 8, of features 2 t and 2 t + 1.
struct TileSums {
    float numbers[2][2];
};

#if __CUDA_ARCH__ >= 800
#define THIN_MMA(type, sums, low, high, weights, first, second)                                   \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                            \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                         \
        : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])                  \
        : "r"(low.first), "r"(high.first), "r"(low.second), "r"(high.second), "r"(weights.first), \
          "r"(weights.second))

template <typename T>
__device__ void multiply_tile(TileSums &sums, uint4 low, uint4 high, uint4 w) {
    if constexpr (std::is_same_v<T, __half>) {
        THIN_MMA("f16", sums.numbers, low, high, w, x, y);
        THIN_MMA("f16", sums.numbers, low, high, w, z, w);
    } else {
        THIN_MMA("bf16", sums.numbers, low, high, w, x, y);
        THIN_MMA("bf16", sums.numbers, low, high, w, z, w);
    }
}
#else
__device__ inline uint4 fetch_piece(uint4 own, unsigned lane) {
    return {__shfl_sync(~0U, own.x, lane), __shfl_sync(~0U, own.y, lane),
            __shfl_sync(~0U, own.z, lane), __shfl_sync(~0U, own.w, lane)};
}

// The same sums, slowly, for Turing, which lacks the instruction.
template <typename T>
__device__ __noinline__ void multiply_tile(TileSums &sums, uint4 low, uint4 high, uint4 w) {
    unsigned lane = threadIdx.x % WARP;
    for (unsigned part = 0; part < QUAD; part++) {
        Piece<T> rows[2] = {same_bits<Piece<T>>(fetch_piece(low, lane / QUAD * QUAD + part)),
                            same_bits<Piece<T>>(fetch_piece(high, lane / QUAD * QUAD + part))};
        for (unsigned column = 0; column < 2; column++) {
            unsigned feature = lane % QUAD * 2 + column;
            Piece<T> weights = same_bits<Piece<T>>(fetch_piece(w, feature * QUAD + part));
            for (int half = 0; half < 2; half++)
                for (int i = 0; i < PIECE; i++)
                    sums.numbers[half][column] +=
                        float(rows[half].lanes[i]) * float(weights.lanes[i]);
        }
    }
}
#endif

// A warp takes CHUNKS neighbouring chunks in each pass over the inputs.
template <int CHUNKS> __device__ int first_input(int pass, int chunk) {
    int warp = pass * int(blockDim.x / WARP) + int(threadIdx.x / WARP);
    return (warp * CHUNKS + chunk) * CHUNK + int(threadIdx.x % QUAD) * PIECE;
}

__device__ inline int lane_row() {
    return int(threadIdx.x % WARP / QUAD);
}

template <typename T, int TILES, int CHUNKS> struct Weights {
    uint4 pieces[TILES][CHUNKS];

    // Each is read once, so it is the first to leave the caches.
    __device__ void load(const ThinLayout &layout, const ThinData &data, int group, int pass) {
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            int feature = (group * TILES + tile) * TILE + lane_row();
            const T *row = static_cast<const T *>(data.w) + int64_t(feature) * layout.inputs;
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++) {
                int input = first_input<CHUNKS>(pass, chunk);
                pieces[tile][chunk] = feature < layout.outputs && input < layout.inputs
                                          ? __ldcs(reinterpret_cast<const uint4 *>(row + input))
                                          : uint4{};
            }
        }
    }
};

// Part of X, with zeros past its ends. `vector` counts within the piece.
template <typename T>
__device__ uint4 load_x(const ThinLayout &layout, const ThinData &data, int half, int input,
                        int vector) {
    int row = half * TILE + lane_row();
    const T *first = static_cast<const T *>(data.x) + int64_t(row) * layout.inputs + input;
    return row < layout.rows && input < layout.inputs
               ? reinterpret_cast<const uint4 *>(first)[vector]
               : uint4{};
}

template <typename T, int HALVES, int CHUNKS> struct Rows {
    uint4 pieces[HALVES][CHUNKS];

    __device__ void load(const ThinLayout &layout, const ThinData &data, int pass) {
#pragma unroll
        for (int half = 0; half < HALVES; half++) {
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++)
                pieces[half][chunk] =
                    load_x<T>(layout, data, half, first_input<CHUNKS>(pass, chunk), 0);
        }
    }
};
