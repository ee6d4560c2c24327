// Moves a small request between pinned memory and the device. A copy engine takes several
// microseconds to start and to hand over to a kernel, where one kernel follows another in about
// one. The stamps stand in for timing events, and for asking the driver whether the work is done.
#include "kernels/cuda/carry.h"
#include "kernels/cuda/overlap.cuh"

static __device__ void write_clock(int64_t *stamp) {
    int64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    *static_cast<volatile int64_t *>(stamp) = now | 1;
}

static __global__ void carry_in(uint4 *target, const uint4 *source, int64_t count, int64_t *stamp) {
    if (blockIdx.x == 0 && threadIdx.x == 0)
        write_clock(stamp);
    overlap_allow();
    FOR_EACH_INDEX (i, count)
        target[i] = __ldcv(source + i); // the host has rewritten it since the last run
}

static __global__ void carry_out(uint4 *target, const uint4 *source, int64_t count, int64_t *stamp,
                                 unsigned *counter) {
    overlap_wait();
    FOR_EACH_INDEX (i, count)
        target[i] = source[i];
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    // The host must see every block's data, and any step's fault, before the stamp, which the last
    // block writes. atomicInc wraps, and so leaves the counter at zero for the next run.
    __threadfence_system();
    if (gridDim.x > 1) {
        if (atomicInc(counter, gridDim.x - 1) != gridDim.x - 1)
            return;
        __threadfence_system();
    }
    write_clock(stamp);
}

cudaError_t carry_launch(void *target, const void *source, size_t bytes, int64_t *stamp,
                         unsigned *counter, cudaStream_t stream) {
    auto *to = static_cast<uint4 *>(target);
    const auto *from = static_cast<const uint4 *>(source);
    auto count = static_cast<int64_t>(bytes / sizeof(uint4));
    if (counter)
        return overlap_launch(carry_out, {grid_for(count), BLOCK_THREADS, 0, stream, true}, to,
                              from, count, stamp, counter);
    carry_in<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(to, from, count, stamp);
    return cudaGetLastError();
}
