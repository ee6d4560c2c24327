// Sample on a GPU: a block for each row, which it never sorts. sample_layout.h says how it draws.
#include "kernels/cuda/overlap.cuh"
#include "kernels/ops/decode/launchers.h"

namespace {

constexpr int WARP = 32;
constexpr int THREADS = SAMPLE_BINS; // a thread for each bin
constexpr int LOADS_IN_FLIGHT = 13;  // four rounds for GPT-2's vocabulary

template <typename T> struct Row {
    using Wide = typename Widened<T>::Type;
    const T *logits;
    int words;

    // Calls visit(logit, word) on this thread's words, in order.
    template <typename Visit> __device__ void each(Visit visit) const {
        for (int first = threadIdx.x; first < words; first += LOADS_IN_FLIGHT * THREADS) {
            T loaded[LOADS_IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < LOADS_IN_FLIGHT; i++)
                loaded[i] = logits[min(first + i * THREADS, words - 1)];
#pragma unroll
            for (int i = 0; i < LOADS_IN_FLIGHT; i++)
                if (first + i * THREADS < words)
                    visit(Wide(loaded[i]), first + i * THREADS);
        }
    }
};

template <typename Wide> struct Largest {
    Wide logit;
    int word;
};

template <typename Wide> __device__ Largest<Wide> warp_largest(Largest<Wide> own) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        Wide logit = __shfl_xor_sync(~0U, own.logit, distance);
        int word = __shfl_xor_sync(~0U, own.word, distance);
        if (logit > own.logit || (logit == own.logit && word < own.word))
            own = {logit, word};
    }
    return own;
}

// The first of the largest. A row with NaN gives minus infinity.
template <typename T> __device__ auto find_largest(Row<T> row) {
    using Wide = typename Row<T>::Wide;
    __shared__ Largest<Wide> of_warps[WARP];
    Largest<Wide> own = {Wide(-INFINITY), 0};
    bool has_nan = false;
    row.each([&](Wide logit, int word) {
        has_nan |= logit != logit;
        if (logit > own.logit)
            own = {logit, word};
    });
    own = warp_largest(own);
    of_warps[threadIdx.x / WARP] = own;
    has_nan = __syncthreads_or(has_nan);
    own = warp_largest(of_warps[threadIdx.x % WARP]);
    return has_nan ? Largest<Wide>{Wide(-INFINITY), 0} : own;
}

// Only 32-bit atomics are quick in shared memory, so a weight has two halves.
struct Bins {
    uint32_t count[SAMPLE_BINS], low[SAMPLE_BINS], high[SAMPLE_BINS];
    int member[SAMPLE_BINS];
    Tally of_warps[WARP];
};

// A thread's bin: the words before it, those up to its end, and any one of its own.
struct Bin {
    Tally before, through;
    int member;
};

__device__ Tally operator+(Tally a, Tally b) {
    return {a.count + b.count, a.weight + b.weight};
}

__device__ Tally warp_running_sum(Tally own) {
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        Tally lower = {__shfl_up_sync(~0U, uint32_t(own.count), distance),
                       __shfl_up_sync(~0U, own.weight, distance)};
        if (threadIdx.x % WARP >= distance)
            own = own + lower;
    }
    return own;
}

__device__ Bin sum_bins(Bins &bins, Tally earlier) {
    unsigned bin = threadIdx.x, warp = bin / WARP;
    Tally own = {bins.count[bin], uint64_t(bins.high[bin]) << 32 | bins.low[bin]};
    Tally through = warp_running_sum(own);
    if (bin % WARP == WARP - 1)
        bins.of_warps[warp] = through;
    __syncthreads();
    Tally warps = warp_running_sum(bin % WARP < warp ? bins.of_warps[bin % WARP] : Tally{});
    through =
        through + earlier +
        Tally{__shfl_sync(~0U, warps.count, WARP - 1), __shfl_sync(~0U, warps.weight, WARP - 1)};
    return {{through.count - own.count, through.weight - own.weight}, through, bins.member[bin]};
}

template <typename T> struct Ranking {
    using Wide = typename Row<T>::Wide;
    const SampleLayout &layout;
    Row<T> row;
    Wide top;
    Bins &bins;

    // Sorts by their digit at `shift` the words whose ranks, under `mask`, are `prefix`.
    __device__ Bin fill(uint64_t prefix, uint64_t mask, int shift, Tally earlier) const {
        bins.count[threadIdx.x] = bins.low[threadIdx.x] = bins.high[threadIdx.x] = 0;
        __syncthreads();
        row.each([&](Wide logit, int word) {
            float distance = logit == top ? 0 : float(top - logit);
            uint32_t depth;
            if (!sample_depth(&layout, distance, &depth) ||
                (mask && sample_first_digit(depth) != prefix >> SAMPLE_FIRST_SHIFT))
                return;
            uint64_t rank = sample_rank(depth, distance, word);
            if ((rank & mask) != prefix)
                return;
            uint32_t bin = (rank >> shift) % SAMPLE_BINS, weight = sample_weight(depth);
            atomicAdd(&bins.count[bin], 1U);
            if (atomicAdd(&bins.low[bin], weight) + weight < weight)
                atomicAdd(&bins.high[bin], 1U);
            bins.member[bin] = word;
        });
        __syncthreads();
        return sum_bins(bins, earlier);
    }

    // Gives every thread the bin, and its digit, of the one thread that `has` it.
    static __device__ Bin share(Bin own, bool has, uint64_t *digit) {
        __shared__ Bin chosen;
        __shared__ unsigned chosen_digit;
        __syncthreads();
        if (has) {
            chosen = own;
            chosen_digit = threadIdx.x;
        }
        __syncthreads();
        *digit = chosen_digit;
        return chosen;
    }

    // The word at which the leading words reach the target, as a bin that holds it alone.
    __device__ Bin take_until(Bin own, Tally target) const {
        auto reaches = [&](Tally tally) {
            return tally.count >= target.count && tally.weight >= target.weight;
        };
        uint64_t prefix = 0, digit;
        for (int shift = SAMPLE_FIRST_SHIFT;;) {
            Bin found = share(own, reaches(own.through) && !reaches(own.before), &digit);
            if (found.through.count - found.before.count == 1 || shift == 0)
                return found;
            prefix |= digit << shift;
            uint64_t mask = ~uint64_t(0) << shift;
            shift = max(shift - SAMPLE_DIGIT_BITS, 0);
            own = fill(prefix, mask, shift, found.before);
        }
    }

    __device__ int draw(const Draws *draws, int64_t position) const {
        uint64_t digit;
        Bin own = fill(0, 0, SAMPLE_FIRST_SHIFT, Tally{});
        Tally kept = share(own, threadIdx.x == THREADS - 1, &digit).through;
        if (uint64_t(layout.top_k) < kept.count)
            kept = take_until(own, {uint64_t(layout.top_k), 0}).through;
        if (layout.top_p < 1)
            kept = take_until(own, {0, sample_nucleus(&layout, kept.weight)}).through;
        return take_until(own, {0, sample_target(&layout, draws, position, kept.weight)}).member;
    }
};

template <typename T, bool GREEDY>
__global__ void __launch_bounds__(THREADS)
    sample_rows(SampleLayout layout, int64_t *indices, const T *logits, const Draws *draws,
                GatherFault fault) {
    overlap_wait();
    for (int64_t position = blockIdx.x; position < layout.rows; position += gridDim.x) {
        Row<T> row = {logits + position * layout.words, layout.words};
        auto [top, word] = find_largest(row);
        bool has_choice = top > -INFINITY;
        if constexpr (!GREEDY) {
            __shared__ Bins bins;
            if (has_choice)
                word = Ranking<T>{layout, row, top, bins}.draw(draws, position);
        }
        if (threadIdx.x == 0)
            indices[position] = word;
        // Blocks may race here, but each would store this step and one of its bad rows.
        if (threadIdx.x == 0 && !has_choice && *fault.step == 0) {
            *fault.value = position;
            *fault.step = fault.own_step;
        }
        __syncthreads();
    }
}

} // namespace

cudaError_t sample_launch(const SampleLayout *layout, int64_t *indices, const void *logits,
                          const Draws *draws, GatherFault fault, cudaStream_t stream) {
    return with_float_type(layout->dtype, [&](auto zero) {
        using T = decltype(zero);
        overlap_launch(layout->greedy ? sample_rows<T, true> : sample_rows<T, false>,
                       {grid_for(layout->rows * BLOCK_THREADS), THREADS, 0, stream, true}, *layout,
                       indices, static_cast<const T *>(logits), draws, fault);
    });
}
