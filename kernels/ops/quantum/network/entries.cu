// The entries of gates from their angles, and the gradient of the angles from theirs.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/quantum/network/launchers.h"

namespace {

constexpr int SUM_THREADS = 64;

template <typename Real>
__global__ void entries_kernel(EntryTables tables, Real *entries, FaultSlot fault) {
    FOR_EACH_INDEX (i, tables.entry_count * tables.sets) {
        const int64_t number = i / tables.sets;
        const Amplitude value = entry_value(&tables, number, i - number * tables.sets);
        if (isnan(value.real))
            raise_fault(fault, tables.entries[number].line);
        entries[2 * i] = Real(value.real);
        entries[2 * i + 1] = Real(value.imaginary);
    }
}

// A block adds up one gradient, in a fixed order: an input may turn thousands of gates.
template <typename Real>
__global__ void entries_gradient_kernel(EntryTables tables, const Real *of_entries,
                                        double *of_angles) {
    __shared__ double sums[SUM_THREADS];
    for (int64_t i = blockIdx.x; i < tables.sets * tables.input_count; i += gridDim.x) {
        const int64_t set = i % tables.sets;
        const int input = int(i / tables.sets), end = tables.use_starts[input + 1];
        double sum = 0;
        for (int use = tables.use_starts[input] + threadIdx.x; use < end; use += SUM_THREADS) {
            const int64_t number = tables.uses[use];
            const Real *gradient = of_entries + 2 * (number * tables.sets + set);
            sum += entry_share(&tables, number, set, input, {gradient[0], gradient[1]});
        }
        sums[threadIdx.x] = sum;
        for (unsigned half = SUM_THREADS / 2; half > 0; half /= 2) {
            __syncthreads();
            if (threadIdx.x < half)
                sums[threadIdx.x] += sums[threadIdx.x + half];
        }
        if (threadIdx.x == 0)
            of_angles[set * tables.input_count + input] = sums[0];
        __syncthreads();
    }
}

} // namespace

cudaError_t entries_launch(const EntryTables *tables, bool wide, void *entries, FaultSlot fault,
                           cudaStream_t stream) {
    const unsigned grid = grid_for(tables->entry_count * tables->sets);
    if (wide)
        entries_kernel<<<grid, BLOCK_THREADS, 0, stream>>>(*tables, (double *)entries, fault);
    else
        entries_kernel<<<grid, BLOCK_THREADS, 0, stream>>>(*tables, (float *)entries, fault);
    return cudaGetLastError();
}

cudaError_t entries_gradient_launch(const EntryTables *tables, bool wide, const void *of_entries,
                                    double *of_angles, cudaStream_t stream) {
    const unsigned grid = grid_for(tables->sets * tables->input_count * BLOCK_THREADS);
    if (wide)
        entries_gradient_kernel<<<grid, SUM_THREADS, 0, stream>>>(
            *tables, (const double *)of_entries, of_angles);
    else
        entries_gradient_kernel<<<grid, SUM_THREADS, 0, stream>>>(
            *tables, (const float *)of_entries, of_angles);
    return cudaGetLastError();
}
