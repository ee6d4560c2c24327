// Sample on a GPU, which never sorts; sample_layout.h says how it draws. One multiprocessor would
// take tens of microseconds over a vocabulary, so many find the largest logit and tally the first
// digits. One block then looks only at the words of the bins in which its questions end.
#include "kernels/cuda/vectors.cuh"
#include "kernels/ops/decode/sample_rows.cuh"

namespace {

constexpr size_t MOST_WORKSPACE_BYTES = 64 << 20; // more rows take turns

template <typename T>
__global__ void __launch_bounds__(THREADS)
    find_largest(SampleLayout layout, Scratch scratch, const T *logits) {
    using Wide = typename Row<T>::Wide;
    __shared__ Largest<Wide> of_warps[WARP];
    overlap_allow();
    Row<T> row(layout, scratch, logits, blockIdx.x / scratch.slices);
    int slice = int(blockIdx.x % scratch.slices);
    Largest<Wide> own = {Wide(-INFINITY), 0};
    overlap_wait();
    row.each(slice, [&](Wide logit, int word) { own.meet(logit, word); });
    own.meet_warp();
    if (threadIdx.x % WARP == 0)
        of_warps[threadIdx.x / WARP] = own;
    __syncthreads();
    own = of_warps[threadIdx.x % WARP];
    own.meet_warp();
    if (threadIdx.x == 0)
        scratch.largest<Wide>(row.row)[slice] = own;
}

// Only 32-bit atomics are quick in shared memory, so a weight has two halves.
struct Bins {
    uint32_t count[SAMPLE_BINS], low[SAMPLE_BINS], high[SAMPLE_BINS];
    int member[SAMPLE_BINS]; // any one

    __device__ void clear() {
        count[threadIdx.x] = low[threadIdx.x] = high[threadIdx.x] = 0;
        __syncthreads();
    }

    __device__ void add(uint32_t bin, uint32_t weight) {
        atomicAdd(&count[bin], 1U);
        if (atomicAdd(&low[bin], weight) + weight < weight)
            atomicAdd(&high[bin], 1U);
    }

    // Waits for the block, and gives this thread's bin.
    __device__ Tally finish() const {
        __syncthreads();
        return {count[threadIdx.x], uint64_t(high[threadIdx.x]) << 32 | low[threadIdx.x]};
    }
};

template <typename T>
__global__ void __launch_bounds__(THREADS)
    tally_first_digits(SampleLayout layout, Scratch scratch, const T *logits) {
    __shared__ Bins bins;
    overlap_allow();
    Row<T> row(layout, scratch, logits, blockIdx.x / scratch.slices);
    int slice = int(blockIdx.x % scratch.slices);
    uint16_t *digits = scratch.first_digits(row.row);
    bins.clear();
    overlap_wait();
    auto top = row.largest().logit;
    row.each(slice, [&](auto logit, int word) {
        uint32_t depth;
        bool counts = sample_depth(&layout, row.distance(top, logit), &depth);
        digits[word] = counts ? uint16_t(sample_first_digit(depth)) : NO_DIGIT;
        if (counts)
            bins.add(sample_first_digit(depth), sample_weight(depth));
    });
    if (slice == 0 && layout.words + int(threadIdx.x) < scratch.padded_words)
        digits[layout.words + threadIdx.x] = NO_DIGIT;
    scratch.tallies(row.row)[slice * SAMPLE_BINS + threadIdx.x] = bins.finish();
}

// The words before a bin, those up to its end, and which bin it is.
struct Bin {
    Tally before, through;
    unsigned digit;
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

__device__ Bin sum_bins(Tally own, Tally earlier) {
    __shared__ Tally of_warps[WARP];
    Tally through = warp_running_sum(own);
    if (threadIdx.x % WARP == WARP - 1)
        of_warps[threadIdx.x / WARP] = through;
    __syncthreads();
    if (threadIdx.x < WARP)
        of_warps[threadIdx.x] = warp_running_sum(of_warps[threadIdx.x]);
    __syncthreads();
    through = through + earlier + (threadIdx.x < WARP ? Tally{} : of_warps[threadIdx.x / WARP - 1]);
    return {{through.count - own.count, through.weight - own.weight}, through, threadIdx.x};
}

// Gives every thread the bin of the one that `has` it.
__device__ Bin share(Bin own, bool has) {
    __shared__ Bin chosen;
    __syncthreads();
    if (has)
        chosen = own;
    __syncthreads();
    return chosen;
}

__device__ Bin share_reaching(Bin own, Tally target) {
    auto reaches = [&](Tally tally) {
        return tally.count >= target.count && tally.weight >= target.weight;
    };
    return share(own, reaches(own.through) && !reaches(own.before));
}

// Lists the words that have that first digit, in any order. The caller waits for the block.
__device__ void list_members(const Scratch &scratch, unsigned row, unsigned digit) {
    __shared__ int listed;
    if (threadIdx.x == 0)
        listed = 0;
    __syncthreads();
    constexpr int at_once = 4;
    const uint4 *digits = reinterpret_cast<const uint4 *>(scratch.first_digits(row));
    int loads = scratch.padded_words / DIGITS_PER_LOAD;
    for (int first = threadIdx.x; first < loads; first += at_once * THREADS) {
        uint4 loaded[at_once];
#pragma unroll
        for (int i = 0; i < at_once; i++)
            loaded[i] = digits[min(first + i * THREADS, loads - 1)];
        uint32_t found = 0;
#pragma unroll
        for (int i = 0; i < at_once * DIGITS_PER_LOAD; i++) {
            auto some = same_bits<Pack<uint16_t, DIGITS_PER_LOAD>>(loaded[i / DIGITS_PER_LOAD]);
            found |= some.lanes[i % DIGITS_PER_LOAD] == digit ? 1U << i : 0;
        }
        for (; found != 0; found &= found - 1) {
            int i = __ffs(int(found)) - 1, load = first + i / DIGITS_PER_LOAD * THREADS;
            if (load < loads)
                scratch.members(row)[atomicAdd(&listed, 1)] =
                    load * DIGITS_PER_LOAD + i % DIGITS_PER_LOAD;
        }
    }
}

// The leading words that reach the target, and the last of them. `own` is by first digit.
template <typename T>
__device__ Tally take_until(const Row<T> &row, typename Row<T>::Wide top, Bin own, Tally target,
                            int *last) {
    __shared__ Bins bins;
    Bin found = share_reaching(own, target);
    int members = int(found.through.count - found.before.count), shift = SAMPLE_FIRST_SHIFT;
    uint64_t prefix = 0;
    list_members(row.scratch, row.row, found.digit);
    do {
        prefix |= uint64_t(found.digit) << shift;
        uint64_t mask = ~uint64_t(0) << shift;
        shift = max(shift - SAMPLE_DIGIT_BITS, 0);
        bins.clear();
        for (int i = threadIdx.x; i < members; i += THREADS) {
            int word = row.scratch.members(row.row)[i];
            float distance = row.distance(top, row.logits[word]);
            uint32_t depth;
            sample_depth(&row.layout, distance, &depth);
            uint64_t rank = sample_rank(depth, distance, word);
            if ((rank & mask) != prefix)
                continue;
            bins.add((rank >> shift) % SAMPLE_BINS, sample_weight(depth));
            bins.member[(rank >> shift) % SAMPLE_BINS] = word;
        }
        found = share_reaching(sum_bins(bins.finish(), found.before), target);
    } while (found.through.count - found.before.count > 1 && shift > 0);
    *last = bins.member[found.digit];
    return found.through;
}

template <typename T>
__device__ int draw(const Row<T> &row, typename Row<T>::Wide top, const Draws *draws,
                    int64_t position) {
    const SampleLayout &layout = row.layout;
    Tally kept = {};
#pragma unroll 8
    for (int slice = 0; slice < row.scratch.slices; slice++)
        kept = kept + row.scratch.tallies(row.row)[slice * SAMPLE_BINS + threadIdx.x];
    Bin own = sum_bins(kept, Tally{});
    kept = share(own, threadIdx.x == THREADS - 1).through;
    int word;
    if (uint64_t(layout.top_k) < kept.count)
        kept = take_until(row, top, own, {uint64_t(layout.top_k), 0}, &word);
    if (layout.top_p < 1)
        kept = take_until(row, top, own, {0, sample_nucleus(&layout, kept.weight)}, &word);
    take_until(row, top, own, {0, sample_target(&layout, draws, position, kept.weight)}, &word);
    return word;
}

// A greedy choice needs only one warp.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    choose_word(SampleLayout layout, Scratch scratch, const T *logits, int64_t first_row,
                int64_t *indices, const Draws *draws, FaultSlot fault) {
    Row<T> row(layout, scratch, logits, blockIdx.x);
    int64_t position = first_row + blockIdx.x;
    overlap_wait();
    auto [top, word] = row.largest();
    bool has_choice = top > -INFINITY;
    if (has_choice && !layout.greedy)
        word = draw(row, top, draws, position);
    if (threadIdx.x != 0)
        return;
    indices[position] = word;
    if (!has_choice)
        raise_fault(fault, position);
}

int64_t rows_at_once(const SampleLayout &layout) {
    size_t fitting = MOST_WORKSPACE_BYTES / Scratch(layout, nullptr).row_bytes;
    return std::min(layout.rows, int64_t(std::max(fitting, size_t(1))));
}

} // namespace

size_t sample_workspace(const SampleLayout *layout) {
    return size_t(rows_at_once(*layout)) * Scratch(*layout, nullptr).row_bytes;
}

cudaError_t sample_launch(const SampleLayout *layout, int64_t *indices, const void *logits,
                          void *workspace, const Draws *draws, FaultSlot fault,
                          cudaStream_t stream) {
    Scratch scratch(*layout, workspace);
    int64_t at_once = rows_at_once(*layout);
    return with_float_type(layout->dtype, [&](auto zero) {
        using T = decltype(zero);
        for (int64_t first = 0; first < layout->rows; first += at_once) {
            unsigned rows = unsigned(std::min(at_once, layout->rows - first));
            const T *some = static_cast<const T *>(logits) + first * layout->words;
            OverlapLaunch sliced = {rows * scratch.slices, THREADS, 0, stream, true};
            OverlapLaunch whole = {rows, unsigned(layout->greedy ? WARP : THREADS), 0, stream,
                                   true};
            overlap_launch(find_largest<T>, sliced, *layout, scratch, some);
            if (!layout->greedy)
                overlap_launch(tally_first_digits<T>, sliced, *layout, scratch, some);
            overlap_launch(choose_word<T>, whole, *layout, scratch, some, first, indices, draws,
                           fault);
        }
    });
}
