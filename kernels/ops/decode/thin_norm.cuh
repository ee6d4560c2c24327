// A norm on the way into a thin product. Every block works it out for itself, which costs less than
// a kernel of its own would.
#pragma once

#include "kernels/ops/decode/thin_tiles.cuh"

// Copies the scale, and after it the shift, to shared memory.
__device__ inline void stage_affine(const ThinLayout &layout, const ThinData &data,
                                    float4 *staged) {
    int count = layout.inputs / 4;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        float4 scale =
            data.scale ? reinterpret_cast<const float4 *>(data.scale)[i] : float4{1, 1, 1, 1};
        float4 shift = data.shift ? reinterpret_cast<const float4 *>(data.shift)[i] : float4{};
        staged[i] = scale;
        staged[count + i] = shift;
    }
}

__device__ inline Piece<float> read_staged(const float4 *staged, int first, bool wanted) {
    float4 low = wanted ? staged[first / 4] : float4{};
    float4 high = wanted ? staged[first / 4 + 1] : float4{};
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

// The block's warps hold whole rows between them.
template <typename T, int HALVES, int CHUNKS> struct NormedRows {
    float numbers[HALVES][CHUNKS][PIECE];

    template <typename From> __device__ void load(const ThinLayout &layout, const ThinData &data) {
        constexpr int count = VECTOR_BYTES / sizeof(From);
#pragma unroll
        for (int piece = 0; piece < HALVES * CHUNKS; piece++) {
            int half = piece / CHUNKS, chunk = piece % CHUNKS;
#pragma unroll
            for (int vector = 0; vector < PIECE / count; vector++) {
                auto loaded = same_bits<Pack<From, count>>(
                    load_x<From>(layout, data, half, first_input<CHUNKS>(0, chunk), vector));
#pragma unroll
                for (int i = 0; i < count; i++)
                    numbers[half][chunk][vector * count + i] = float(loaded.lanes[i]);
            }
        }
    }

    // Each row's mean of x, or of (x - centre) squared.
    template <bool SQUARES>
    __device__ void average(const ThinLayout &layout, const float *centres, float *means) const {
        __shared__ float4 of_warps[THIN_MAX_ROWS][QUAD];
        static_assert(MOST_WARPS == 4 * QUAD, "a quad reads the sums of all warps at once");
        auto quad_sum = [](float sum) {
            sum += __shfl_xor_sync(~0U, sum, 1);
            return sum + __shfl_xor_sync(~0U, sum, 2);
        };
#pragma unroll
        for (int half = 0; half < HALVES; half++) {
            float sum = 0;
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++) {
                float part = 0;
#pragma unroll
                for (int i = 0; i < PIECE; i++) {
                    float x = numbers[half][chunk][i];
                    part += SQUARES ? (x - centres[half]) * (x - centres[half]) : x;
                }
                sum += first_input<CHUNKS>(0, chunk) < layout.inputs ? part : 0;
            }
            reinterpret_cast<float *>(of_warps[half * TILE + lane_row()])[threadIdx.x / WARP] =
                quad_sum(sum);
        }
        __syncthreads();
        int left = int(blockDim.x / WARP) - int(threadIdx.x % QUAD) * 4;
#pragma unroll
        for (int half = 0; half < HALVES; half++) {
            float4 sums = of_warps[half * TILE + lane_row()][threadIdx.x % QUAD];
            float sum = (left > 0 ? sums.x : 0) + (left > 1 ? sums.y : 0) +
                        (left > 2 ? sums.z : 0) + (left > 3 ? sums.w : 0);
            means[half] = __fdividef(quad_sum(sum), float(layout.inputs));
        }
    }

    __device__ void normalise(const ThinLayout &layout, const float4 *staged,
                              Rows<T, HALVES, CHUNKS> &rows) const {
        float centres[HALVES] = {}, variances[HALVES];
        if (layout.norm == THIN_NORM_LAYER)
            average<false>(layout, centres, centres);
        average<true>(layout, centres, variances);
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            int input = first_input<CHUNKS>(0, chunk);
            Piece<float> scale = read_staged(staged, input, input < layout.inputs);
            Piece<float> shift = read_staged(staged, layout.inputs + input, input < layout.inputs);
#pragma unroll
            for (int half = 0; half < HALVES; half++) {
                float inverse = rsqrtf(variances[half] + layout.epsilon);
                Piece<T> piece;
#pragma unroll
                for (int i = 0; i < PIECE; i++)
                    piece.lanes[i] = T(fmaf((numbers[half][chunk][i] - centres[half]) * inverse,
                                            scale.lanes[i], shift.lanes[i]));
                rows.pieces[half][chunk] = same_bits<uint4>(piece);
            }
        }
    }
};
