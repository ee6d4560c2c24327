// Recurrence on the GPU: the kernel of one tick, and the persistent kernel that runs them all.
#include <algorithm>

#include "kernels/cuda/common.cuh"
#include "kernels/ops/recurrent/cell.h"
#include "kernels/ops/recurrent/launchers.h"

namespace {

constexpr int WARP = 32;
constexpr int PERSISTENT_THREADS = 512;

// `first_sum` is the unit's own among its sequence's sums; the others follow H apart.
template <typename Real>
__device__ __forceinline__ void resume(typename Cell<Real>::Unit &unit, Real h, Real c,
                                       const Real *first_sum, int sum_count) {
    unit.h = h;
    unit.c = c;
#pragma unroll
    for (int i = 0; i < MOST_GATES; i++)
        if (i < sum_count)
            unit.sums[i] = first_sum[i * unit.r->hidden];
}

template <typename T>
__global__ void recurrence_tick(const __grid_constant__ Recurrence r,
                                const __grid_constant__ RecurrenceData data, TickMemory memory,
                                int64_t tick) {
    using Real = typename Widened<T>::Type;
    Real *h = static_cast<Real *>(memory.h), *c = static_cast<Real *>(memory.c);
    const Real *sums = static_cast<const Real *>(memory.sums);
    T *operands = static_cast<T *>(memory.operands);
    int sum_count = recurrence_sum_count(&r, recurrence_phase(&r, tick - 1));
    int operand_count = recurrence_operand_count(&r, recurrence_phase(&r, tick));

    FOR_EACH_INDEX (state, r.directions * r.batch * r.hidden) {
        int64_t row = state / r.hidden, index = state - row * r.hidden;
        int direction = row >= r.batch;
        typename Cell<Real>::Unit unit = {&r, &data, direction, row - direction * r.batch, index};
        if (tick > 0)
            resume(unit, h[state], c[state], &sums[row * sum_count * r.hidden + index], sum_count);
        Cell<Real>::cell_tick(&unit, tick);
        h[state] = unit.h;
        c[state] = unit.c;
        for (int i = 0; i < operand_count; i++)
            operands[(row * operand_count + i) * r.hidden + index] = T(unit.operands[i]);
    }
}

__device__ __forceinline__ double narrow(double value, Precision) {
    return value;
}

__device__ __forceinline__ float narrow(float value, Precision compute) {
    constexpr unsigned tf32_step = 1U << 13;
    if (compute == PRECISION_FP16)
        return __half2float(__float2half_rn(value));
    if (compute == PRECISION_BF16)
        return __bfloat162float(__float2bfloat16_rn(value));
    if (compute == PRECISION_TF32 && isfinite(value))
        return __uint_as_float((__float_as_uint(value) + tf32_step / 2) & ~(tf32_step - 1));
    return value;
}

// Lays the weights out as [D, G, operand, sum], so that neighbouring threads, which make
// neighbouring sums, read neighbouring numbers.
template <typename T>
__global__ void recurrence_arrange(const __grid_constant__ Recurrence r,
                                   const __grid_constant__ RecurrenceData data, Precision compute,
                                   typename Widened<T>::Type *arranged) {
    using Real = typename Widened<T>::Type;
    int64_t area = r.hidden * r.hidden;
    int early_gates = recurrence_phase_gates(&r, 0);
    FOR_EACH_INDEX (at, r.directions * r.gates * area) {
        int64_t matrix = at / area, within = at % area;
        int64_t direction = matrix / r.gates, gate = matrix % r.gates;
        bool late = gate >= early_gates;
        int64_t source = late ? direction : direction * early_gates + gate;
        if (!r.backward)
            within = within % r.hidden * r.hidden + within / r.hidden;
        const T *weights = static_cast<const T *>(data.in[IN_WEIGHTS + late]);
        arranged[at] = narrow(Real(weights[source * area + within]), compute);
    }
}

// A phase's product, by a block. Each gate's matrix makes sums of its own, even backward, where
// the units then add them up: that keeps as many threads at work in both passes.
template <typename Real>
__device__ __forceinline__ void multiply(const Recurrence &r, int phase,
                                         const Real *__restrict__ weights, const Real *operands,
                                         Real *sums) {
    int hidden = int(r.hidden), count = recurrence_phase_gates(&r, phase) * hidden;
    for (int at = threadIdx.x; at < count; at += blockDim.x) {
        int gate = at / hidden, matrix = phase * recurrence_phase_gates(&r, 0) + gate;
        const Real *column = weights + matrix * hidden * hidden + (at - gate * hidden);
        const Real *vector = operands + (r.backward ? gate * hidden : 0);
        Real sum = 0;
#pragma unroll 16
        for (int k = 0; k < hidden; k++)
            sum += vector[k] * column[k * hidden];
        sums[at] = sum;
    }
}

// A block takes one sequence in one direction through all its steps, with the state in shared
// memory. Blocks never wait for each other, so they need not all be resident at once.
template <typename Real>
__global__ void __launch_bounds__(PERSISTENT_THREADS)
    recurrence_persistent(const __grid_constant__ Recurrence r,
                          const __grid_constant__ RecurrenceData data, Precision compute,
                          const Real *__restrict__ arranged) {
    extern __shared__ double shared[];
    int hidden = int(r.hidden), direction = blockIdx.y;
    Real *h = reinterpret_cast<Real *>(shared), *c = h + hidden;
    Real *operands = c + hidden, *sums = operands + r.gates * hidden;
    const Real *weights = arranged + direction * r.gates * hidden * hidden;

    for (int64_t tick = 0;; tick++) {
        int phase = recurrence_phase(&r, tick);
        int sum_count = recurrence_phase_gates(&r, recurrence_phase(&r, tick - 1));
        for (int index = threadIdx.x; index < hidden; index += blockDim.x) {
            typename Cell<Real>::Unit unit = {&r, &data, direction, blockIdx.x, index};
            if (tick > 0)
                resume(unit, h[index], c[index], &sums[index], sum_count);
            Cell<Real>::cell_tick(&unit, tick);
            h[index] = unit.h;
            c[index] = unit.c;
            for (int i = 0; i < recurrence_operand_count(&r, phase); i++)
                operands[i * hidden + index] = narrow(unit.operands[i], compute);
        }
        if (tick == recurrence_last_tick(&r))
            return;
        __syncthreads();
        multiply(r, phase, weights, operands, sums);
        __syncthreads();
    }
}

// A row of blocks for each piece.
__global__ void copy_pieces(const __grid_constant__ Pieces pieces) {
    const Piece &piece = pieces.list[blockIdx.y];
    const uint4 *source = static_cast<const uint4 *>(piece.source);
    FOR_EACH_INDEX (at, int64_t(piece.bytes / sizeof(uint4)))
        static_cast<uint4 *>(piece.target)[at] = source ? source[at] : uint4();
}

} // namespace

cudaError_t recurrence_tick_launch(const Recurrence *r, const RecurrenceData *data,
                                   TickMemory memory, int64_t tick, cudaStream_t stream) {
    unsigned blocks = grid_for(r->directions * r->batch * r->hidden);
    return with_float_type(r->operand, [&](auto zero) {
        recurrence_tick<decltype(zero)>
            <<<blocks, BLOCK_THREADS, 0, stream>>>(*r, *data, memory, tick);
    });
}

cudaError_t recurrence_persistent_launch(const Recurrence *r, const RecurrenceData *data,
                                         Precision compute, void *workspace, cudaStream_t stream) {
    int64_t sums = r->gates * r->hidden;
    unsigned blocks = grid_for(r->directions * sums * r->hidden);
    int threads = int(std::min<int64_t>((sums + WARP - 1) / WARP * WARP, PERSISTENT_THREADS));
    dim3 sequences(unsigned(r->batch), unsigned(r->directions));
    return with_float_type(r->operand, [&](auto zero) {
        using T = decltype(zero);
        using Real = typename Widened<T>::Type;
        Real *arranged = static_cast<Real *>(workspace);
        size_t bytes = size_t(recurrence_shared_numbers(r)) * sizeof(Real);
        recurrence_arrange<T><<<blocks, BLOCK_THREADS, 0, stream>>>(*r, *data, compute, arranged);
        recurrence_persistent<Real>
            <<<sequences, threads, bytes, stream>>>(*r, *data, compute, arranged);
    });
}

cudaError_t pieces_copy_launch(const Pieces *pieces, cudaStream_t stream) {
    static_assert(sizeof(uint4) == PIECE_ALIGNMENT);
    constexpr int VECTORS_A_THREAD = 2;
    size_t longest = 0;
    for (int i = 0; i < pieces->count; i++)
        longest = std::max(longest, pieces->list[i].bytes);
    dim3 blocks(grid_for(int64_t(longest / sizeof(uint4) / VECTORS_A_THREAD)), pieces->count);
    copy_pieces<<<blocks, BLOCK_THREADS, 0, stream>>>(*pieces);
    return cudaGetLastError();
}
