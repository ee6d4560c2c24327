// Exact nearest neighbours. A warp owns 8 rows and meets the others a tile at a time, four to a
// lane, so it needs no barrier and no atomic, and nothing of size rows by rows is ever stored.
// Distances are sums of squared differences: the cheaper |a|^2 - 2ab + |b|^2 cancels badly in a
// tight cluster far from the others.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/learn/tsne/formulas.h"
#include "kernels/ops/learn/tsne/launchers.h"
#include "kernels/ops/learn/tsne/warp.cuh"

namespace {

constexpr int WARP_ROWS = 8;
constexpr int LANE_ROWS = TSNE_TILE_ROWS / LANES;
constexpr int SEARCH_THREADS = 256;

// Doubles that are not negative order as their bits do.
__global__ void find_largest(TsneTiles tiles, const void *x, bool is_double, double *largest) {
    double most = 0;
    FOR_EACH_INDEX (at, tiles.rows * tiles.columns) {
        double centred = tsne_centred(&tiles, x, is_double, at / tiles.columns, at % tiles.columns);
        most = fmax(most, fabs(centred));
    }
    for (int apart = LANES / 2; apart > 0; apart /= 2)
        most = fmax(most, __shfl_xor_sync(ALL_LANES, most, apart));
    if (lane_index() == 0)
        atomicMax(reinterpret_cast<long long *>(largest), __double_as_longlong(most));
}

__global__ void fill_tiles(TsneTiles tiles, const void *x, bool is_double, const double *largest) {
    FOR_EACH_INDEX (at, tiles.count * tiles.columns * TSNE_TILE_ROWS)
        tiles.values[at] = tsne_tiled(&tiles, x, is_double, *largest, at);
}

__device__ int count_below(const TsneEdge *list, int length, unsigned bound) {
    int count = 0;
#pragma unroll 4
    for (int start = 0; start < length; start += LANES) {
        int at = start + lane_index();
        bool is_below = at < length && __float_as_uint(list[at].value) < bound;
        count += __popc(__ballot_sync(ALL_LANES, is_below));
    }
    return count;
}

// Cuts a list down to its `wanted` nearest, earlier ones winning ties, and returns a distance that
// none of them exceeds. That is found a bit at a time.
__device__ float keep_nearest(TsneEdge *list, int length, int wanted) {
    __syncwarp();
    unsigned bound = 0;
    int below = 0;
    for (unsigned bit = 1U << 30; bit != 0 && below < wanted; bit >>= 1) {
        int count = count_below(list, length, bound | bit);
        if (count <= wanted) {
            bound |= bit;
            below = count;
        }
    }
    int kept = 0, ties_wanted = wanted - below;
    for (int start = 0; start < length; start += LANES) {
        int at = start + lane_index();
        TsneEdge edge = at < length ? list[at] : TsneEdge{0, INFINITY};
        unsigned bits = __float_as_uint(edge.value);
        unsigned ties = __ballot_sync(ALL_LANES, bits == bound);
        bool stays = bits < bound || (bits == bound && lanes_before(ties) < ties_wanted);
        unsigned staying = __ballot_sync(ALL_LANES, stays);
        __syncwarp();
        if (stays)
            list[kept + lanes_before(staying)] = edge;
        kept += __popc(staying);
        ties_wanted -= __popc(ties);
    }
    return __uint_as_float(bound);
}

using Distances = float[WARP_ROWS][LANE_ROWS];

__device__ __forceinline__ void measure_tile(const float4 *__restrict__ own,
                                             const float4 *__restrict__ others, int64_t columns,
                                             Distances &distances) {
    constexpr int COLUMN = TSNE_TILE_ROWS / 4;
#pragma unroll 4
    for (int left = int(columns); left > 0; left--, own += COLUMN, others += COLUMN) {
        float4 loaded = __ldg(others);
        const float theirs[LANE_ROWS] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
        for (int quad = 0; quad < WARP_ROWS / 4; quad++) {
            float4 four = __ldg(own + quad);
            const float ours[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (int i = 0; i < 4 * LANE_ROWS; i++) {
                float gap = ours[i / LANE_ROWS] - theirs[i % LANE_ROWS];
                distances[4 * quad + i / LANE_ROWS][i % LANE_ROWS] += gap * gap;
            }
        }
    }
}

// One store of 8 bytes would tie each distance to a pair of registers, and so double their number.
__device__ __forceinline__ void store_in_halves(volatile TsneEdge *edge, int row, float distance) {
    edge->row = row;
    edge->value = distance;
}

// The lists of a warp's rows. Lane r holds the bounds and the limit of row r's.
struct Lists {
    TsneEdge *edges;
    int first_row;
    int start, end;
    float limit;

    __device__ __forceinline__ void admit(const Distances &distances, int tile) {
        int first_other = tile * TSNE_TILE_ROWS + lane_index() * LANE_ROWS;
        int ahead = first_other - first_row;
#pragma unroll
        for (int r = 0; r < WARP_ROWS; r++) {
            const float *four = distances[r];
            float row_limit = __shfl_sync(ALL_LANES, limit, r);
            float least = fminf(fminf(four[0], four[1]), fminf(four[2], four[3]));
            if (!__any_sync(ALL_LANES, least < row_limit))
                continue;
            int row_end = __shfl_sync(ALL_LANES, end, r);
#pragma unroll
            for (int i = 0; i < LANE_ROWS; i++) {
                bool is_near = four[i] < row_limit && ahead != r - i;
                unsigned near = __ballot_sync(ALL_LANES, is_near);
                if (is_near)
                    store_in_halves(edges + row_end + lanes_before(near), first_other + i, four[i]);
                row_end += __popc(near);
            }
            end = lane_index() == r ? row_end : end;
        }
    }

    __device__ __forceinline__ void prune_those_over(int longest, int wanted) {
        unsigned rows = __ballot_sync(ALL_LANES, end - start > longest);
        for (; rows != 0; rows &= rows - 1) {
            int r = __ffs(int(rows)) - 1;
            int row_start = __shfl_sync(ALL_LANES, start, r);
            int length = __shfl_sync(ALL_LANES, end, r) - row_start;
            float bound = keep_nearest(edges + row_start, length, wanted);
            if (lane_index() == r) {
                end = start + wanted;
                limit = bound;
            }
        }
    }
};

__global__ __launch_bounds__(SEARCH_THREADS, 3) void search_tiles(TsneSearch search, int first_turn,
                                                                  int end_turn) {
    int first = warp_index() * WARP_ROWS, slot = first + lane_index();
    if (first >= search.rows)
        return;
    bool has_row = lane_index() < WARP_ROWS && slot < search.rows;
    int start = lane_index() * search.capacity;
    Lists lists = {search.lists + int64_t(first) * search.capacity, search.first_row + first, start,
                   start, has_row ? INFINITY : 0};
    if (has_row && first_turn > 0) {
        lists.end += search.lengths[slot];
        lists.limit = search.limits[slot];
    }
    const TsneTiles &tiles = search.tiles;
    auto tile_start = [&](int tile) {
        return reinterpret_cast<const float4 *>(tiles.values +
                                                tile * tiles.columns * TSNE_TILE_ROWS);
    };
    int own_tile = lists.first_row / TSNE_TILE_ROWS;
    const float4 *own = tile_start(own_tile) + lists.first_row % TSNE_TILE_ROWS / 4;
    for (int turn = first_turn; turn < end_turn; turn++) {
        int tile = tsne_tile_at_turn(own_tile, turn, tiles.count);
        Distances distances = {};
        measure_tile(own, tile_start(tile) + lane_index(), tiles.columns, distances);
        lists.admit(distances, tile);
        bool is_last = turn == tiles.count - 1;
        lists.prune_those_over(is_last ? search.neighbours : search.capacity - TSNE_TILE_ROWS,
                               search.neighbours);
    }
    if (has_row) {
        search.lengths[slot] = lists.end - start;
        search.limits[slot] = lists.limit;
    }
}

} // namespace

cudaError_t tsne_launch_tiles(const TsneTiles *tiles, const void *x, bool is_double,
                              double *largest, cudaStream_t stream) {
    cudaError_t result = cudaMemsetAsync(largest, 0, sizeof *largest, stream);
    if (result != cudaSuccess)
        return result;
    int64_t elements = tiles->count * tiles->columns * TSNE_TILE_ROWS;
    constexpr int per_thread = 16;
    find_largest<<<grid_for(elements / per_thread), BLOCK_THREADS, 0, stream>>>(*tiles, x,
                                                                                is_double, largest);
    fill_tiles<<<grid_for(elements), BLOCK_THREADS, 0, stream>>>(*tiles, x, is_double, largest);
    return cudaGetLastError();
}

cudaError_t tsne_launch_search(const TsneSearch *search, int first_turn, int end_turn,
                               cudaStream_t stream) {
    unsigned blocks = blocks_for(search->rows, SEARCH_THREADS / LANES * WARP_ROWS);
    search_tiles<<<blocks, SEARCH_THREADS, 0, stream>>>(*search, first_turn, end_turn);
    return cudaGetLastError();
}
