// Means and variances in one pass. Each thread runs Welford's update on distances from its first
// element, and the threads' summaries are merged in a fixed order.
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

// `count` includes the new vector.
template <typename T, typename Wide, int LANES>
__device__ void take(Summary<Wide> (&own)[LANES], Pack<T, LANES> vector, Wide count) {
    Wide share = 1 / count;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        Wide distance = Wide(vector.lanes[lane]) - own[lane].mean;
        Wide gap = distance - own[lane].drift;
        own[lane].drift += gap * share;
        own[lane].squares += gap * (distance - own[lane].drift);
    }
}

// Summarises the `count` vectors, at least one, from the cursor on.
template <typename T, typename Wide, int LANES>
__device__ void walk(const StatisticsPlan &plan, const Bits<Pack<T, LANES>> *__restrict__ x,
                     Cursor cursor, int count, Summary<Wide> (&own)[LANES]) {
    using Vector = Pack<T, LANES>;
    Vector first = same_bits<Vector>(x[cursor.offset]);
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        own[lane] = {Wide(count), Wide(first.lanes[lane]), 0, 0};
    int done = 0;
    for (; done + LOADS_IN_FLIGHT <= count; done += LOADS_IN_FLIGHT) {
        Bits<Vector> loaded[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++, cursor.advance(plan))
            loaded[i] = x[cursor.offset];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++)
            take(own, same_bits<Vector>(loaded[i]), Wide(done + i + 1));
    }
#pragma unroll 1
    for (; done < count; done++, cursor.advance(plan))
        take(own, same_bits<Vector>(x[cursor.offset]), Wide(done + 1));
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        own[lane] = settled(own[lane]);
}

template <typename T, typename Wide, int LANES>
__global__ void __launch_bounds__(STATISTICS_BLOCK, 3)
    summarise(StatisticsPlan plan, const Bits<Pack<T, LANES>> *__restrict__ x,
              Summary<Wide> *summaries) {
    int64_t strip = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
    unsigned first = blockIdx.y * blockDim.y + threadIdx.y;
    unsigned stride = gridDim.y * blockDim.y;
    int64_t left = plan.rows * plan.strip_vectors - first;
    Summary<Wide> own[LANES] = {};
    if (strip < plan.strips && left > 0)
        walk<T>(plan, x, Cursor(plan, strip, first, stride), int((left - 1) / stride + 1), own);
    merge_team(own);
    if (strip >= plan.strips || threadIdx.y != 0)
        return;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        summaries[(strip * LANES + lane) * gridDim.y + blockIdx.y] = own[lane];
}

// A block merges the `count` summaries of one group.
template <typename Wide>
__global__ void conclude(const Summary<Wide> *__restrict__ summaries, int64_t count, Wide *means,
                         Wide *drifts, Wide *variances) {
    Summary<Wide> own[1] = {};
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

template <typename T, int LANES>
void launch(const StatisticsPlan &plan, const void *x, void *const *outputs, void *workspace,
            cudaStream_t stream) {
    using Wide = typename Widened<T>::Type;
    auto *summaries = static_cast<Summary<Wide> *>(workspace);
    dim3 blocks(unsigned((plan.strips + plan.teams - 1) / plan.teams), plan.splits);
    dim3 threads(plan.teams, plan.team);
    summarise<T, Wide, LANES><<<blocks, threads, 0, stream>>>(
        plan, static_cast<const Bits<Pack<T, LANES>> *>(x), summaries);

    dim3 mergers(1, plan.summaries < STATISTICS_BLOCK ? 32 : STATISTICS_BLOCK);
    conclude<Wide><<<unsigned(plan.groups), mergers, 0, stream>>>(
        summaries, plan.summaries, static_cast<Wide *>(outputs[0]), static_cast<Wide *>(outputs[1]),
        static_cast<Wide *>(outputs[2]));
}

} // namespace

cudaError_t statistics_launch(const StatisticsPlan *plan, const void *x, void *const *outputs,
                              void *workspace, cudaStream_t stream) {
    return with_float_type(plan->dtype, [&](auto zero) {
        using T = decltype(zero);
        if (plan->lanes == 1)
            launch<T, 1>(*plan, x, outputs, workspace, stream);
        else
            launch<T, VECTOR_BYTES / sizeof(T)>(*plan, x, outputs, workspace, stream);
    });
}
