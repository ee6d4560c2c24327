// Means and variances in one pass. Each thread runs Welford's update on distances from its first
// element, and the threads' summaries are merged in a fixed order.
#include "kernels/cuda/overlap.cuh"
#include "kernels/cuda/vectors.cuh"

extern "C" {
#include "kernels/ops/norm/statistics_kernel.h"
}

namespace {

constexpr int LOADS_IN_FLIGHT = 4;

// Of `count` numbers: their mean is mean + drift, and `squares` sums their squared distances from
// it.
template <typename Wide> struct alignas(VECTOR_BYTES) Summary { Wide count, mean, drift, squares; };

// Moves as much of the drift into the mean as that can hold.
template <typename Wide> __device__ Summary<Wide> settled(Summary<Wide> summary) {
    Wide mean = summary.mean + summary.drift;
    return {summary.count, mean, summary.drift - (mean - summary.mean), summary.squares};
}

template <typename Wide> __device__ Summary<Wide> merged(Summary<Wide> a, Summary<Wide> b) {
    if (a.count == 0 || b.count == 0)
        return a.count == 0 ? b : a;
    Wide count = a.count + b.count;
    Wide gap = (b.mean - a.mean) + (b.drift - a.drift);
    Wide step = gap * (b.count / count);
    return settled<Wide>(
        {count, a.mean, a.drift + step, a.squares + b.squares + gap * step * a.count});
}

// Merges the summaries of the threads along y into those of the first.
template <typename Wide, int LANES> __device__ void merge_team(Summary<Wide> (&own)[LANES]) {
    __shared__ Summary<Wide> slots[LANES][STATISTICS_BLOCK / 2];
    for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
        unsigned slot = (threadIdx.y & (half - 1)) * blockDim.x + threadIdx.x;
        if (threadIdx.y >= half && threadIdx.y < 2 * half) {
#pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                slots[lane][slot] = own[lane];
        }
        __syncthreads();
        if (threadIdx.y < half) {
#pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                own[lane] = merged(own[lane], slots[lane][slot]);
        }
        __syncthreads();
    }
}

// A thread's way down a strip, `stride` vectors at a time, with no division at each step.
struct Cursor {
    int64_t offset, column;
    int64_t offset_step, column_step;

    __device__ Cursor(const StatisticsPlan &plan, int64_t strip, unsigned first, unsigned stride) {
        int64_t across = plan.row_vectors / plan.strip_vectors;
        int64_t row = strip / across * plan.rows + first / plan.strip_vectors;
        column = first % plan.strip_vectors;
        offset = row * plan.row_vectors + strip % across * plan.strip_vectors + column;
        column_step = stride % plan.strip_vectors;
        offset_step = stride / plan.strip_vectors * plan.row_vectors + column_step;
    }

    __device__ void advance(const StatisticsPlan &plan) {
        offset += offset_step;
        column += column_step;
        if (column >= plan.strip_vectors) {
            column -= plan.strip_vectors;
            offset += plan.row_vectors - plan.strip_vectors;
        }
    }
};

// Adds RUN neighbouring numbers to a summary. They are `share` of all that it then holds.
template <int RUN, typename T, typename Wide>
__device__ void take_run(Summary<Wide> &own, const T *numbers, Wide share) {
    Wide distances[RUN];
#pragma unroll
    for (int i = 0; i < RUN; i++)
        distances[i] = Wide(numbers[i]) - own.mean;
    Wide centre = distances[0];
    if constexpr (RUN > 1) {
#pragma unroll
        for (int i = 1; i < RUN; i++)
            centre += distances[i];
        centre /= RUN;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            own.squares += (distances[i] - centre) * (distances[i] - centre);
    }
    Wide gap = centre - own.drift;
    own.drift += gap * share;
    own.squares += RUN * gap * (centre - own.drift);
}

// `count` includes the new vector.
template <typename T, typename Wide, int LANES, int PARTS>
__device__ void take(Summary<Wide> (&own)[PARTS], Pack<T, LANES> vector, Wide count) {
    constexpr int run = LANES / PARTS;
    Wide share = 1 / count;
#pragma unroll
    for (int part = 0; part < PARTS; part++)
        take_run<run>(own[part], vector.lanes + part * run, share);
}

// The cache cannot hold a large tensor. It is asked to keep the start, where the kernel that
// normalises it begins, and to drop the rest before anything else.
constexpr int64_t KEPT_VECTORS = (16 << 20) / VECTOR_BYTES;

template <typename Item> __device__ Item load(const Item *x, int64_t offset) {
    if constexpr (std::is_same_v<Item, uint4>)
        return offset < KEPT_VECTORS ? x[offset] : __ldcs(x + offset);
    else
        return x[offset];
}

// Summarises the `count` vectors, at least one, from the cursor on.
template <typename T, int LANES, typename Wide, int PARTS>
__device__ void walk(const StatisticsPlan &plan, const Bits<Pack<T, LANES>> *x, Cursor cursor,
                     int count, Summary<Wide> (&own)[PARTS]) {
    using Vector = Pack<T, LANES>;
    constexpr int run = LANES / PARTS;
    Vector first = same_bits<Vector>(load(x, cursor.offset));
#pragma unroll
    for (int part = 0; part < PARTS; part++)
        own[part] = {Wide(count) * run, Wide(first.lanes[part * run]), 0, 0};
    int done = 0;
    for (; done + LOADS_IN_FLIGHT <= count; done += LOADS_IN_FLIGHT) {
        Bits<Vector> loaded[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++, cursor.advance(plan))
            loaded[i] = load(x, cursor.offset);
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++)
            take(own, same_bits<Vector>(loaded[i]), Wide(done + i + 1));
    }
#pragma unroll 1
    for (; done < count; done++, cursor.advance(plan))
        take(own, same_bits<Vector>(load(x, cursor.offset)), Wide(done + 1));
#pragma unroll
    for (int part = 0; part < PARTS; part++)
        own[part] = settled(own[part]);
}

template <typename T, typename Wide, int LANES, int PARTS>
__global__ void __launch_bounds__(STATISTICS_BLOCK, PARTS == 1 ? 4 : 3)
    summarise(StatisticsPlan plan, const Bits<Pack<T, LANES>> *x, Summary<Wide> *summaries) {
    unsigned split = blockIdx.x % plan.splits;
    int64_t strip = blockIdx.x / plan.splits * int64_t(blockDim.x) + threadIdx.x;
    unsigned first = split * blockDim.y + threadIdx.y;
    unsigned stride = plan.splits * blockDim.y;
    int64_t left = plan.rows * plan.strip_vectors - first;
    Summary<Wide> own[PARTS] = {};
    overlap_wait();
    overlap_allow();
    if (strip < plan.strips && left > 0)
        walk<T, LANES>(plan, x, Cursor(plan, strip, first, stride), int((left - 1) / stride + 1),
                       own);
    merge_team(own);
    if (strip >= plan.strips || threadIdx.y != 0)
        return;
#pragma unroll
    for (int part = 0; part < PARTS; part++)
        summaries[(strip * PARTS + part) * plan.splits + split] = own[part];
}

// A block merges the `count` summaries of one group.
template <typename Wide>
__global__ void conclude(const Summary<Wide> *summaries, int64_t count, Wide *means, Wide *drifts,
                         Wide *variances) {
    Summary<Wide> own[1] = {};
    overlap_wait();
    overlap_allow();
    for (int64_t i = threadIdx.y; i < count; i += blockDim.y)
        own[0] = merged(own[0], summaries[blockIdx.x * count + i]);
    merge_team(own);
    if (threadIdx.y != 0)
        return;
    if (means != nullptr)
        means[blockIdx.x] = own[0].mean;
    if (drifts != nullptr)
        drifts[blockIdx.x] = own[0].drift;
    if (variances != nullptr)
        variances[blockIdx.x] = own[0].squares / own[0].count;
}

template <typename T, int LANES, int PARTS>
cudaError_t launch(const StatisticsPlan &plan, const void *x, void *const *outputs, void *workspace,
                   cudaStream_t stream) {
    using Wide = typename Widened<T>::Type;
    auto *summaries = static_cast<Summary<Wide> *>(workspace);
    auto blocks = unsigned((plan.strips + plan.teams - 1) / plan.teams * plan.splits);
    cudaError_t result = overlap_launch(
        summarise<T, Wide, LANES, PARTS>, {blocks, dim3(plan.teams, plan.team), 0, stream, true},
        plan, static_cast<const Bits<Pack<T, LANES>> *>(x), summaries);
    if (result != cudaSuccess)
        return result;

    dim3 mergers(1, plan.summaries < STATISTICS_BLOCK ? 32 : STATISTICS_BLOCK);
    return overlap_launch(conclude<Wide>, {unsigned(plan.groups), mergers, 0, stream, true},
                          summaries, plan.summaries, static_cast<Wide *>(outputs[0]),
                          static_cast<Wide *>(outputs[1]), static_cast<Wide *>(outputs[2]));
}

} // namespace

cudaError_t statistics_launch(const StatisticsPlan *plan, const void *x, void *const *outputs,
                              void *workspace, cudaStream_t stream) {
    return with_float_type(plan->dtype, [&](auto zero) {
        using T = decltype(zero);
        constexpr int lanes = VECTOR_BYTES / sizeof(T);
        auto *launcher = plan->lanes == 1   ? launch<T, 1, 1>
                         : plan->parts == 1 ? launch<T, lanes, 1>
                                            : launch<T, lanes, lanes>;
        return launcher(*plan, x, outputs, workspace, stream);
    });
}
