// The parts of t-SNE that sort: making the affinities symmetric, and putting the points in the
// tree's order.
#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>

#include "kernels/cuda/common.cuh"
#include "kernels/ops/learn/tsne/formulas.h"
#include "kernels/ops/learn/tsne/launchers.h"
#include "kernels/ops/learn/tsne/warp.cuh"

namespace {

constexpr int CALIBRATE_THREADS = 64; // small, to spread a few thousand rows over the device

__global__ void calibrate_rows(TsneSearch search, double entropy) {
    FOR_EACH_INDEX (slot, search.rows)
        tsne_calibrate(search.lists + slot * search.capacity, search.neighbours, entropy,
                       0.5 / search.tiles.rows);
}

__global__ void write_pairs(TsneSearch search, TsnePairs pairs) {
    FOR_EACH_INDEX (at, int64_t(search.rows) * search.neighbours) {
        int slot = int(at) / search.neighbours;
        TsneEdge edge = search.lists[int64_t(slot) * search.capacity + int(at) % search.neighbours];
        uint64_t row = search.first_row + slot, other = edge.row;
        int64_t pair = 2 * (int64_t(search.first_row) * search.neighbours + at);
        pairs.keys[pair] = row << pairs.row_bits | other;
        pairs.keys[pair + 1] = other << pairs.row_bits | row;
        pairs.values[pair] = pairs.values[pair + 1] = edge.value;
    }
}

// Every row has an edge, so each offset is where the row changes.
__global__ void write_edges(TsnePairs pairs, int count, TsneMap map) {
    FOR_EACH_INDEX (at, count) {
        uint64_t row = pairs.keys[at] >> pairs.row_bits;
        map.edges[at] = {int32_t(pairs.keys[at] - (row << pairs.row_bits)), pairs.values[at]};
        if (at == 0 || pairs.keys[at - 1] >> pairs.row_bits != row)
            map.offsets[row] = int32_t(at);
        if (at == 0)
            map.offsets[map.rows] = count;
    }
}

__global__ void write_curve_keys(TsneMap map) {
    FOR_EACH_INDEX (row, map.rows) {
        reinterpret_cast<uint32_t *>(map.keys)[row] = tsne_curve_key(&map, int(row));
        map.spare_order[row] = int32_t(row);
    }
}

struct Add {
    __host__ __device__ float operator()(float a, float b) const {
        return a + b;
    }
};

cudaError_t sort_rows(const TsneMap &map, void *workspace, size_t &bytes, cudaStream_t stream) {
    uint32_t *keys = reinterpret_cast<uint32_t *>(map.keys);
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, keys + map.rows, map.spare_order,
                                           map.tree.order, map.rows, 0, TSNE_KEY_BITS, stream);
}

} // namespace

cudaError_t tsne_launch_affinities(const TsneSearch *search, double perplexity,
                                   const TsnePairs *pairs, cudaStream_t stream) {
    calibrate_rows<<<blocks_for(search->rows, CALIBRATE_THREADS), CALIBRATE_THREADS, 0, stream>>>(
        *search, log(perplexity));
    write_pairs<<<grid_for(int64_t(search->rows) * search->neighbours), BLOCK_THREADS, 0, stream>>>(
        *search, *pairs);
    return cudaGetLastError();
}

// A key comes at most twice, so the order of the sums cannot matter.
cudaError_t tsne_launch_merge(TsnePairs *pairs, void *workspace, size_t *bytes,
                              cudaStream_t stream) {
    cub::DoubleBuffer<uint64_t> keys(pairs->keys, pairs->spare_keys);
    cub::DoubleBuffer<float> values(pairs->values, pairs->spare_values);
    size_t sort_bytes = *bytes, merge_bytes = *bytes;
    cudaError_t result = cub::DeviceRadixSort::SortPairs(
        workspace, sort_bytes, keys, values, pairs->count, 0, 2 * pairs->row_bits, stream);
    if (result != cudaSuccess)
        return result;
    result = cub::DeviceReduce::ReduceByKey(workspace, merge_bytes, keys.Current(),
                                            keys.Alternate(), values.Current(), values.Alternate(),
                                            pairs->distinct, Add(), pairs->count, stream);
    if (!workspace) {
        *bytes = std::max(sort_bytes, merge_bytes);
        return result;
    }
    pairs->keys = keys.Alternate();
    pairs->spare_keys = keys.Current();
    pairs->values = values.Alternate();
    pairs->spare_values = values.Current();
    return result;
}

cudaError_t tsne_launch_edges(const TsnePairs *pairs, int count, const TsneMap *map,
                              cudaStream_t stream) {
    write_edges<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(*pairs, count, *map);
    return cudaGetLastError();
}

cudaError_t tsne_measure_sorter(TsneMap *map) {
    size_t bytes = 0;
    cudaError_t result = sort_rows(*map, nullptr, bytes, nullptr);
    map->sorter_bytes = bytes;
    return result;
}

cudaError_t tsne_launch_sort(const TsneMap *map, cudaStream_t stream) {
    write_curve_keys<<<grid_for(map->rows), BLOCK_THREADS, 0, stream>>>(*map);
    size_t bytes = map->sorter_bytes;
    return sort_rows(*map, map->sorter, bytes, stream);
}
