// The GPU kernels of CheckIndex and LastWriter.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/index/launchers.h"

namespace {

__global__ void check_indices(IndexCheck check, int64_t *positions, const void *indices,
                              FaultSlot fault) {
    FOR_EACH_INDEX (at, check.count) {
        int64_t index = 0;
        bool fits = index_check_one(&check, indices, at, &index, &positions[at]);
        if (!fits)
            raise_fault(fault, index);
    }
}

__global__ void number_rows(WriterLayout layout, int64_t *sources) {
    FOR_EACH_INDEX (at, layout.lists * layout.size)
        sources[at] = at % layout.size;
}

// A maximum does not depend on the order in which threads arrive.
__global__ void claim_rows(WriterLayout layout, int64_t *sources, const int64_t *rows) {
    FOR_EACH_INDEX (at, layout.lists * layout.writes) {
        int64_t *source = sources + at / layout.writes * layout.size + rows[at];
        atomicMax(reinterpret_cast<long long *>(source),
                  static_cast<long long>(layout.size + at % layout.writes));
    }
}

} // namespace

cudaError_t index_check_launch(const IndexCheck *check, int64_t *positions, const void *indices,
                               FaultSlot fault, cudaStream_t stream) {
    check_indices<<<grid_for(check->count), BLOCK_THREADS, 0, stream>>>(*check, positions, indices,
                                                                        fault);
    return cudaGetLastError();
}

cudaError_t last_writer_launch(const WriterLayout *layout, int64_t *sources, const int64_t *rows,
                               cudaStream_t stream) {
    int64_t all_rows = layout->lists * layout->size, writes = layout->lists * layout->writes;
    number_rows<<<grid_for(all_rows), BLOCK_THREADS, 0, stream>>>(*layout, sources);
    claim_rows<<<grid_for(writes), BLOCK_THREADS, 0, stream>>>(*layout, sources, rows);
    return cudaGetLastError();
}
