// The means of the clusters. Atomic sums would differ from run to run, so the rows are sorted by
// label instead, and summed in pieces of equal length, however unequal the clusters are.
#include <cub/device/device_radix_sort.cuh>

#include "kernels/ops/learn/algebra/tiles.cuh"

extern "C" {
#include "kernels/ops/learn/kmeans/launchers.h"
}

namespace {

constexpr int PIECE_ROWS = 128;
constexpr int WIDE_BLOCK = 1024;

// Keys are labels, or distances, whose bits sort as their values do.
cudaError_t sort_rows(const Grouping &grouping, const void *keys, int64_t rows, int bits,
                      size_t &bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(
        grouping.sorting, bytes, static_cast<const uint64_t *>(keys),
        reinterpret_cast<uint64_t *>(grouping.sorted_labels), grouping.rows, grouping.sorted_rows,
        int(rows), 0, bits, stream);
}

__global__ void number_rows(int32_t *rows, int64_t count) {
    FOR_EACH_INDEX (index, count)
        rows[index] = int32_t(index);
}

__global__ void find_starts(Clusters clusters, Grouping grouping) {
    FOR_EACH_INDEX (at, clusters.x.rows + 1) {
        int64_t before = at > 0 ? grouping.sorted_labels[at - 1] : -1;
        int64_t own = at < clusters.x.rows ? grouping.sorted_labels[at] : clusters.centres.rows;
        for (int64_t cluster = before + 1; cluster <= own; cluster++)
            grouping.starts[cluster] = int32_t(at);
    }
}

// Sums offsets from the old centre, so that equal rows have exactly their value as mean. Piece plus
// cluster rises along the order, so it gives each of their overlaps a row of sums of its own.
template <typename T>
__global__ void sum_pieces(const T *data, Clusters clusters, Grouping grouping) {
    int64_t columns = clusters.x.columns;
    FOR_EACH_INDEX (index, parts_of(clusters.x.rows, PIECE_ROWS) * columns) {
        int64_t piece = index / columns, column = index % columns;
        int at = int(piece * PIECE_ROWS), end = min(at + PIECE_ROWS, int(clusters.x.rows));
        while (at < end) {
            int64_t cluster = grouping.sorted_labels[at];
            int stop = min(end, grouping.starts[cluster + 1]);
            double centre = clusters.centres.data[cluster * columns + column], sum = 0;
#pragma unroll 8
            for (; at < stop; at++)
                sum += data[grouping.sorted_rows[at] * columns + column] - centre;
            grouping.pieces[(piece + cluster) * columns + column] = sum;
        }
    }
}

// A block for each cluster, whose warps share its pieces.
__global__ void __launch_bounds__(WIDE_BLOCK) move_centres(Clusters clusters, Grouping grouping) {
    __shared__ double by_warp[WIDE_BLOCK / WARP][WARP];
    int64_t cluster = blockIdx.x, columns = clusters.x.columns;
    int start = grouping.starts[cluster], end = grouping.starts[cluster + 1];
    int warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    for (int64_t first = 0; first < columns; first += WARP) {
        int64_t column = first + lane_index();
        int64_t stop = column < columns && end > start ? parts_of(end, PIECE_ROWS) : 0;
        double sum = 0;
#pragma unroll 4
        for (int64_t piece = start / PIECE_ROWS + warp; piece < stop; piece += warps)
            sum += grouping.pieces[(piece + cluster) * columns + column];
        by_warp[warp][lane_index()] = sum;
        __syncthreads();
        if (warp == 0 && column < columns) {
            for (int other = 1; other < warps; other++)
                sum += by_warp[other][lane_index()];
            int64_t at = cluster * columns + column;
            clusters.next[at] = clusters.centres.data[at] + sum / max(end - start, 1);
        }
        __syncthreads();
    }
}

// One block.
__global__ void __launch_bounds__(WIDE_BLOCK) sum_movement(Clusters clusters, Grouping grouping) {
    __shared__ double2 by_warp[WIDE_BLOCK / WARP];
    double shift = 0, empty = 0;
#pragma unroll 8
    for (int64_t at = threadIdx.x; at < clusters.centres.rows * clusters.x.columns;
         at += WIDE_BLOCK) {
        double step = clusters.next[at] - clusters.centres.data[at];
        shift += step * step;
    }
    for (int64_t cluster = threadIdx.x; cluster < clusters.centres.rows; cluster += WIDE_BLOCK)
        empty += grouping.starts[cluster] == grouping.starts[cluster + 1];
    shift = warp_sum(shift);
    empty = warp_sum(empty);
    if (lane_index() == 0)
        by_warp[warp_index()] = {shift, empty};
    __syncthreads();
    shift = warp_sum(by_warp[lane_index()].x);
    empty = warp_sum(by_warp[lane_index()].y);
    if (threadIdx.x == 0) {
        grouping.movement->shift = shift;
        grouping.movement->empty = int64_t(empty);
    }
}

constexpr int MEASURE_LANES = 8; // for each row

template <typename T> __global__ void measure_rows(const T *data, Clusters clusters) {
    int64_t row = (warp_index() * WARP + lane_index()) / MEASURE_LANES;
    int64_t columns = clusters.x.columns;
    double sum = 0;
    if (row < clusters.x.rows) {
        const double *centre = clusters.centres.data + clusters.labels[row] * columns;
#pragma unroll 4
        for (int64_t j = lane_index() % MEASURE_LANES; j < columns; j += MEASURE_LANES) {
            double offset = data[row * columns + j] - centre[j];
            sum += offset * offset;
        }
    }
    sum = warp_sum<1, MEASURE_LANES>(sum);
    if (row < clusters.x.rows && lane_index() % MEASURE_LANES == 0)
        clusters.distances[row] = sum;
}

// Inverted, the farthest sort first.
__global__ void invert_distances(Clusters clusters, int64_t *keys) {
    FOR_EACH_INDEX (row, clusters.x.rows)
        keys[row] = ~same_bits<int64_t>(clusters.distances[row]);
}

// One warp.
__global__ void fill_empty(Clusters clusters, Grouping grouping, int64_t *labels) {
    int64_t moved = 0;
    for (int64_t first = 0; first < clusters.centres.rows; first += WARP) {
        int64_t cluster = first + lane_index();
        bool is_empty = cluster < clusters.centres.rows &&
                        grouping.starts[cluster] == grouping.starts[cluster + 1];
        unsigned empty = __ballot_sync(WHOLE_WARP, is_empty);
        if (is_empty) {
            int row = grouping.sorted_rows[moved + __popc(empty & ((1U << lane_index()) - 1))];
            if (clusters.distances[row] > 0)
                labels[row] = cluster;
        }
        moved += __popc(empty);
    }
}

} // namespace

int64_t kmeans_pieces_size(const Clusters *clusters) {
    return (parts_of(clusters->x.rows, PIECE_ROWS) + clusters->centres.rows) * clusters->x.columns;
}

cudaError_t kmeans_sorting_bytes(int64_t rows, size_t *bytes) {
    return sort_rows({}, nullptr, rows, 64, *bytes, nullptr);
}

cudaError_t kmeans_launch_number(int32_t *rows, int64_t count, cudaStream_t stream) {
    number_rows<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(rows, count);
    return cudaGetLastError();
}

cudaError_t kmeans_launch_average(const Clusters *clusters, const int64_t *labels,
                                  const Grouping *grouping, cudaStream_t stream) {
    const Table &x = clusters->x;
    int64_t count = clusters->centres.rows, pieces = parts_of(x.rows, PIECE_ROWS);
    size_t bytes = grouping->sorting_bytes;
    int bits = 64 - __builtin_clzll(uint64_t(count - 1) | 1);
    cudaError_t result = sort_rows(*grouping, labels, x.rows, bits, bytes, stream);
    if (result != cudaSuccess)
        return result;
    int threads = pieces / count > WARP ? WIDE_BLOCK : BLOCK_THREADS;
    return with_elements(x, [&](auto *data) {
        find_starts<<<grid_for(x.rows + 1), BLOCK_THREADS, 0, stream>>>(*clusters, *grouping);
        sum_pieces<<<grid_for(pieces * x.columns), BLOCK_THREADS, 0, stream>>>(data, *clusters,
                                                                               *grouping);
        move_centres<<<unsigned(count), threads, 0, stream>>>(*clusters, *grouping);
        sum_movement<<<1, WIDE_BLOCK, 0, stream>>>(*clusters, *grouping);
    });
}

cudaError_t kmeans_launch_measure(const Clusters *clusters, cudaStream_t stream) {
    unsigned grid = grid_of_warps(parts_of(clusters->x.rows, WARP / MEASURE_LANES));
    return with_elements(clusters->x, [&](auto *data) {
        measure_rows<<<grid, BLOCK_THREADS, 0, stream>>>(data, *clusters);
    });
}

cudaError_t kmeans_launch_relocate(const Clusters *clusters, const Grouping *grouping,
                                   int64_t *labels, cudaStream_t stream) {
    int64_t rows = clusters->x.rows;
    size_t bytes = grouping->sorting_bytes;
    invert_distances<<<grid_for(rows), BLOCK_THREADS, 0, stream>>>(*clusters, labels);
    cudaError_t result = sort_rows(*grouping, labels, rows, 64, bytes, stream);
    if (result == cudaSuccess)
        result = cudaMemcpyAsync(labels, clusters->labels, rows * sizeof *labels,
                                 cudaMemcpyDeviceToDevice, stream);
    if (result != cudaSuccess)
        return result;
    fill_empty<<<1, WARP, 0, stream>>>(*clusters, *grouping, labels);
    return cudaGetLastError();
}
