// Settles most rows' nearest centre on the BF16 tensor cores, which are many times as fast as FP64.
//
// Each number is split into two BF16 parts, and three products of those give a score whose error
// has a known bound. Where the best score leads the second by more than twice that, FP64 would
// choose the same centre. All other rows are listed for nearest.cu, so no label depends on BF16.
#include "kernels/ops/learn/kmeans/scores.cuh"

namespace {

constexpr int ROWS = 4, TILES = 4, THREADS = 128;

// A lane's four numbers in BF16.
using Halves = uint2;

// C += A B and D += A_OF_D B, laid out as for tile_multiply, but with four columns for each one.
__device__ void multiply(float (&c)[2], float (&d)[2], Halves a, Halves a_of_d, Halves b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(d[0]), "+f"(d[1])
        : "r"(a.x), "r"(a_of_d.x), "r"(a.y), "r"(a_of_d.y), "r"(b.x), "r"(b.y));
#else
    auto from = [](Halves own, int lane) {
        return same_bits<Pack<__nv_bfloat16, QUAD>>(
            __shfl_sync(WHOLE_WARP, same_bits<unsigned long long>(own), lane));
    };
#pragma unroll 1
    for (int k = 0; k < MEMBERS; k++) {
        auto upper = from(a, lane_group() * MEMBERS + k);
        auto lower = from(a_of_d, lane_group() * MEMBERS + k);
        for (int i = 0; i < 2; i++) {
            auto right = from(b, (2 * lane_member() + i) * MEMBERS + k);
            for (int j = 0; j < QUAD; j++) {
                c[i] += float(upper.lanes[j]) * float(right.lanes[j]);
                d[i] += float(lower.lanes[j]) * float(right.lanes[j]);
            }
        }
    }
#endif
}

// Rounds four numbers to BF16, and leaves in them what that loses.
__device__ Halves split_off(float (&quad)[QUAD]) {
    __nv_bfloat162 first = __floats2bfloat162_rn(quad[0], quad[1]);
    __nv_bfloat162 second = __floats2bfloat162_rn(quad[2], quad[3]);
    quad[0] -= __low2float(first);
    quad[1] -= __high2float(first);
    quad[2] -= __low2float(second);
    quad[3] -= __high2float(second);
    return {same_bits<unsigned>(first), same_bits<unsigned>(second)};
}

using Sums = float[ROWS][TILES][2];

template <int STEPS> struct SplitRows {
    Halves high[ROWS][STEPS], low[ROWS][STEPS];

    template <typename T>
    __device__ void load(const T *data, const Table &x, const Packed &packed,
                         const int (&rows)[ROWS], int first_step, float (&squares)[ROWS]) {
        read_rows<T, STEPS>(data, x, packed, rows, first_step, [&](int r, int step, T *values) {
            float quad[QUAD];
#pragma unroll
            for (int i = 0; i < QUAD; i++) {
                quad[i] = float(values[i]);
                squares[r] += quad[i] * quad[i];
            }
            high[r][step] = split_off(quad);
            low[r][step] = split_off(quad);
        });
    }

    __device__ void add_to(Sums &sums, const Packed &packed, int first_tile, int first_step) const {
        const uint4 *splits = reinterpret_cast<const uint4 *>(packed.splits) + lane_index();
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            uint4 centres[TILES];
#pragma unroll
            for (int tile = 0; tile < TILES; tile++)
                centres[tile] = __ldg(splits + packed_split(packed, first_tile + tile, first_step) +
                                      step * WARP);
#pragma unroll
            for (int term = 0; term < 3; term++)
#pragma unroll
                for (int tile = 0; tile < TILES; tile++) {
                    const uint4 &both = centres[tile];
                    Halves b = term == 0 ? Halves{both.z, both.w} : Halves{both.x, both.y};
                    const auto &a = term == 1 ? low : high;
#pragma unroll
                    for (int r = 0; r < ROWS; r += 2)
                        multiply(sums[r][tile], sums[r + 1][tile], a[r][step], a[r + 1][step], b);
                }
        }
    }
};

struct Leaders {
    float first = -INFINITY, second = -INFINITY;
    int centre = 0;

    __device__ void offer(float score, int other) {
        second = fmaxf(second, fminf(first, score));
        centre = score > first ? other : centre;
        first = fmaxf(first, score);
    }

    __device__ void agree_within_group() {
#pragma unroll
        for (int distance = 1; distance < MEMBERS; distance *= 2) {
            second = fmaxf(second, __shfl_xor_sync(WHOLE_WARP, second, distance));
            float score = __shfl_xor_sync(WHOLE_WARP, first, distance);
            offer(score, __shfl_xor_sync(WHOLE_WARP, centre, distance));
        }
    }
};

// Unless the rows fit WHOLE in the registers, they are read again for each few tiles of centres.
template <int STEPS, bool WHOLE, typename T>
__device__ void offer_centres(const T *data, const Table &x, const Packed &packed,
                              const int (&rows)[ROWS], float (&squares)[ROWS],
                              Leaders (&leaders)[ROWS]) {
    SplitRows<STEPS> split;
    if (WHOLE)
        split.load(data, x, packed, rows, 0, squares);
    for (int first_tile = 0; first_tile < packed.count / GROUPS; first_tile += TILES) {
        Sums sums;
        start_scores(sums, packed.narrow_biases, first_tile);
#pragma unroll
        for (int r = 0; r < ROWS && !WHOLE; r++)
            squares[r] = 0;
        for (int step = 0; step < (WHOLE ? STEPS : packed.steps); step += STEPS) {
            if (!WHOLE)
                split.load(data, x, packed, rows, step, squares);
            split.add_to(sums, packed, first_tile, step);
        }
        offer_scores(sums, first_tile, leaders);
    }
}

// Half the greatest squared length among the centres.
__device__ float largest_bias(const Packed &packed) {
    float largest = 0;
    for (int centre = lane_index(); centre < packed.real_count; centre += WARP)
        largest = fmaxf(largest, -packed.narrow_biases[centre]);
    return warp_largest(largest);
}

// Splitting loses under 4 * 2^-16 of |x| |c|. A step's three products each add 17 terms, and even
// if those are truncated, lose under 2^-16 of the score's reach together. TINY covers underflow.
__device__ float error_bound(float squares, float bias, int steps) {
    constexpr float TINY = 1e-30F;
    float reach = sqrtf(squares + TINY) * sqrtf(2 * bias + TINY) + bias;
    return float(4 + steps) * 0x1p-16F * reach + TINY;
}

// Adds the lanes' rows to the list with one atomic.
__device__ void list_doubtful(const Labelling &labelling, bool doubtful, int row) {
    unsigned lanes = __ballot_sync(WHOLE_WARP, doubtful);
    int start = lanes && lane_index() == 0 ? atomicAdd(labelling.doubtful, __popc(lanes)) : 0;
    start = __shfl_sync(WHOLE_WARP, start, 0);
    if (doubtful)
        labelling.doubtful[1 + start + __popc(lanes & ((1U << lane_index()) - 1))] = row;
}

template <int STEPS, typename T>
__global__ void __launch_bounds__(THREADS, 3)
    screen_centres(const T *data, Table x, Packed packed, Labelling labelling) {
    static_assert(ROWS == MEMBERS, "each lane ends with one row");
    int64_t first_row = warp_index() * WARP;
    if (first_row >= x.rows)
        return;
    int rows[ROWS];
    number_rows(rows, first_row, x.rows);
    float squares[ROWS] = {};
    Leaders leaders[ROWS];
    if (packed.steps == STEPS)
        offer_centres<STEPS, true>(data, x, packed, rows, squares, leaders);
    else
        offer_centres<1, false>(data, x, packed, rows, squares, leaders);

    Leaders own;
    float own_squares = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        leaders[r].agree_within_group();
        float sum = warp_sum<1, MEMBERS>(squares[r]);
        own = r == lane_member() ? leaders[r] : own;
        own_squares = r == lane_member() ? sum : own_squares;
    }
    int row = int(first_row) + lane_member() * GROUPS + lane_group();
    float bound = error_bound(own_squares, largest_bias(packed), packed.steps);
    bool settled = own.first - own.second > 2 * bound; // never if anything overflowed, or is NaN
    if (settled && row < x.rows)
        set_label(labelling, row, own.centre);
    list_doubtful(labelling, !settled && row < x.rows, row);
}

} // namespace

cudaError_t kmeans_launch_screen(const Table *x, const Packed *packed, const Labelling *labelling,
                                 cudaStream_t stream) {
    cudaError_t result = cudaMemsetAsync(labelling->doubtful, 0, sizeof(int32_t), stream);
    if (result != cudaSuccess)
        return result;
    return with_held_steps(*x, *packed, [&](auto *data, auto steps) {
        screen_centres<decltype(steps)::value>
            <<<unsigned(parts_of(x->rows, THREADS)), THREADS, 0, stream>>>(data, *x, *packed,
                                                                           *labelling);
    });
}
