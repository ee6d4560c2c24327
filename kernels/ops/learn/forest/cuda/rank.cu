// Ranking columns: one sort of a group of them, and a running count of where their values step up.
#include <cub/device/device_scan.cuh>

#include "kernels/ops/learn/forest/cuda/block.cuh"
#include "kernels/ops/select/launchers.h"

namespace {

__global__ void forest_take_columns(ColumnGroup group) {
    int64_t columns = group.layout.rows, rows = group.layout.length;
    FOR_EACH_INDEX (index, columns * rows) {
        uint32_t row = uint32_t(index) / uint32_t(columns),
                 column = uint32_t(index) % uint32_t(columns);
        int64_t source = group.ranking.order ? group.ranking.order[row] : row;
        forest_copy_element(group.layout.bits / 8, group.elements, column * rows + row,
                            group.table.data,
                            source * group.table.columns + group.first_column + column);
    }
}

__device__ uint64_t sorted_key(const ColumnGroup &group, uint32_t index) {
    uint32_t first = index - index % uint32_t(group.layout.length);
    return order_key(&group.layout, group.elements, first + group.positions[index]);
}

__global__ void forest_mark_steps(ColumnGroup group) {
    int64_t count = group.layout.rows * group.layout.length;
    FOR_EACH_INDEX (index, count)
        group.steps[index] =
            index + 1 < count && sorted_key(group, index) != sorted_key(group, index + 1);
}

__global__ void forest_store_ranks(ColumnGroup group) {
    FOR_EACH_INDEX (index, group.layout.rows * group.layout.length) {
        uint32_t rows = group.layout.length, position = uint32_t(index) % rows;
        Ranked ranked = {group.first_column + uint32_t(index) / rows, position,
                         uint32_t(group.positions[index]),
                         group.steps[index] - group.steps[index - position],
                         position == 0 || group.steps[index] != group.steps[index - 1]};
        ranking_store(&group.ranking, &group.table, &group.layout, ranked,
                      sorted_key(group, index));
    }
}

} // namespace

cudaError_t forest_launch_scan(uint32_t *numbers, size_t count, Workspace *workspace,
                               cudaStream_t stream) {
    return cub::DeviceScan::ExclusiveSum(workspace->memory, workspace->bytes, numbers, numbers,
                                         int(count), stream);
}

cudaError_t forest_launch_rank(const ColumnGroup *group, cudaStream_t stream) {
    int64_t count = group->layout.rows * group->layout.length;
    Workspace workspace = group->workspace;
    forest_take_columns<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(*group);
    cudaError_t result = order_launch(&group->layout, group->positions, group->elements,
                                      workspace.memory, workspace.bytes, stream);
    if (result != cudaSuccess)
        return result;
    forest_mark_steps<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(*group);
    result = forest_launch_scan(group->steps, count, &workspace, stream);
    if (result != cudaSuccess)
        return result;
    forest_store_ranks<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(*group);
    return cudaGetLastError();
}
