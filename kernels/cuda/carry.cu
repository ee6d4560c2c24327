// Moves a small request between pinned memory and the device. A copy engine takes several
// microseconds to start and to hand over to a kernel, where one kernel follows another in about
// one. The stamp stands in for timing events, and for asking the driver whether the work is done.
#include "kernels/cuda/carry.h"
#include "kernels/cuda/overlap.cuh"

static __device__ int64_t read_clock() {
    int64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// It writes nothing to the host, since the next kernel would have to wait for that to arrive.
static __global__ void carry_in(uint4 *target, const uint4 *source, int64_t count,
                                CarryNotes *notes) {
    if (blockIdx.x == 0 && threadIdx.x == 0)
        notes->began_ns = read_clock();
    overlap_allow();
    FOR_EACH_INDEX (i, count)
        target[i] = __ldcv(source + i); // the host has rewritten it since the last run
}

static __global__ void carry_out(uint4 *target, const uint4 *source, int64_t count, int64_t *stamp,
                                 CarryNotes *notes) {
    overlap_wait();
    int64_t began_ns = notes->began_ns;
    FOR_EACH_INDEX (i, count)
        target[i] = source[i];
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    // The host must see every block's data before the stamp, which the last block writes. atomicInc
    // wraps, and so leaves the counter at zero for the next run.
    if (count > 0)
        __threadfence_system();
    if (gridDim.x > 1) {
        if (atomicInc(&notes->finished_blocks, gridDim.x - 1) != gridDim.x - 1)
            return;
        __threadfence_system();
    }
    *static_cast<volatile int64_t *>(stamp) = (read_clock() - began_ns) | 1;
}

cudaError_t carry_launch(void *target, const void *source, size_t bytes, int64_t *stamp,
                         CarryNotes *notes, cudaStream_t stream) {
    auto *to = static_cast<uint4 *>(target);
    const auto *from = static_cast<const uint4 *>(source);
    auto count = static_cast<int64_t>(bytes / sizeof(uint4));
    if (stamp)
        return overlap_launch(carry_out, {grid_for(count), BLOCK_THREADS, 0, stream, true}, to,
                              from, count, stamp, notes);
    carry_in<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(to, from, count, notes);
    return cudaGetLastError();
}
