// One step of t-SNE's descent. Every sum has a fixed order, so a run repeats bit for bit.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/learn/tsne/formulas.h"
#include "kernels/ops/learn/tsne/launchers.h"
#include "kernels/ops/learn/tsne/warp.cuh"

namespace {

constexpr int FIT_LEVELS = 3; // that a block can fit above its own points
constexpr int FIT_THREADS = 1 << (TSNE_FANOUT_BITS * FIT_LEVELS);
constexpr int REPEL_THREADS = 64;

__global__
__launch_bounds__(FIT_THREADS) void fit_lower_cells(const __grid_constant__ TsneMap map) {
    for (int level = 0; level <= FIT_LEVELS && level <= map.tree.root; level++) {
        int width = FIT_THREADS >> (TSNE_FANOUT_BITS * level);
        int index = int(blockIdx.x) * width + int(threadIdx.x);
        if (int(threadIdx.x) < width && index < map.tree.count[level]) {
            if (level == 0)
                tsne_fit_leaf(&map, index);
            else
                tsne_fit_cell(&map.tree, level, index);
        }
        __syncthreads();
    }
}

__global__
__launch_bounds__(FIT_THREADS) void fit_upper_cells(const __grid_constant__ TsneTree tree) {
    for (int level = FIT_LEVELS + 1; level <= tree.root; level++) {
        for (int index = int(threadIdx.x); index < tree.count[level]; index += FIT_THREADS)
            tsne_fit_cell(&tree, level, index);
        __syncthreads();
    }
}

// A point or a force. In the plane z is 0, and the compiler drops it.
template <int SPACE> struct Vector {
    float x = 0, y = 0, z = 0;

    static __device__ Vector load(const float *array, int row) {
        if (SPACE == 2) {
            float2 value = __ldg(reinterpret_cast<const float2 *>(array) + row);
            return {value.x, value.y, 0};
        }
        float4 value = __ldg(reinterpret_cast<const float4 *>(array) + row);
        return {value.x, value.y, value.z};
    }
    static __device__ Vector centre_of(const TsneCell &cell) {
        return {cell.centre[0], cell.centre[1], SPACE == 2 ? 0 : cell.centre[2]};
    }
    __device__ void store(float *array, int row) const {
        if (SPACE == 2)
            reinterpret_cast<float2 *>(array)[row] = make_float2(x, y);
        else
            reinterpret_cast<float4 *>(array)[row] = make_float4(x, y, z, 0);
    }
    __device__ Vector operator-(const Vector &other) const {
        return {x - other.x, y - other.y, SPACE == 2 ? 0 : z - other.z};
    }
    __device__ float squared() const {
        return SPACE == 2 ? x * x + y * y : x * x + y * y + z * z;
    }
    __device__ void add(float weight, const Vector &other) {
        x += weight * other.x;
        y += weight * other.y;
        z = SPACE == 2 ? 0 : z + weight * other.z;
    }
};

template <int SPACE> __device__ Vector<SPACE> warp_total(const Vector<SPACE> &part) {
    return {warp_sum(part.x), warp_sum(part.y), SPACE == 2 ? 0 : warp_sum(part.z)};
}

// The points of one cell of level 1. Every lane holds them all, and its own part of their sums.
template <int SPACE> struct Targets {
    Vector<SPACE> points[TSNE_FANOUT], forces[TSNE_FANOUT];
    float similarity = 0;

    __device__ void meet(int i, const Vector<SPACE> &source, float mass) {
        Vector<SPACE> gap = points[i] - source;
        float one = tsne_similarity(gap.squared(), SPACE), all = mass * one;
        similarity += all;
        forces[i].add(all * one, gap);
    }

    // Loads them and has them meet each other. Those past the last row lie too far off to count.
    __device__ void start(const TsneTree &tree, int first) {
#pragma unroll
        for (int i = 0; i < TSNE_FANOUT; i++)
            points[i] = first + i < tree.count[0] ? Vector<SPACE>::centre_of(tree.cells[first + i])
                                                  : Vector<SPACE>{1e18F};
        int own = lane_index();
        if (own >= TSNE_FANOUT || first + own >= tree.count[0])
            return;
        Vector<SPACE> source = Vector<SPACE>::centre_of(tree.cells[first + own]);
#pragma unroll
        for (int i = 0; i < TSNE_FANOUT; i++)
            meet(i, source, i == own ? 0 : 1);
    }

    // False, with nothing added, if one of them lies within `reach`.
    __device__ bool meet_all(const Vector<SPACE> &source, float mass, float reach) {
        float least = INFINITY;
#pragma unroll
        for (int i = 0; i < TSNE_FANOUT; i++)
            least = fminf(least, (points[i] - source).squared());
        if (least < reach)
            return false;
#pragma unroll
        for (int i = 0; i < TSNE_FANOUT; i++)
            meet(i, source, mass);
        return true;
    }

    // Whether the cell must be opened. One that holds the targets themselves never stands in.
    __device__ bool visit(const TsneTree &tree, float angle, int group, int level, int index) {
        float mass = tsne_mass(&tree, level, index);
        if (level > 0 && index == group >> (TSNE_FANOUT_BITS * (level - 1)))
            return level > 1;
        if (mass == 0)
            return false;
        TsneCell cell = tree.cells[tree.first[level] + index];
        return !meet_all(Vector<SPACE>::centre_of(cell), mass, tsne_reach(cell.radius, angle));
    }
};

constexpr int INDEX_BITS = 28;

__device__ unsigned name_cell(int level, int index) {
    return unsigned(level) << INDEX_BITS | unsigned(index);
}

// A warp takes eight points that are neighbours on the curve through the tree together. It opens
// four cells at a time, and each lane meets one of their children.
template <int SPACE>
__global__ __launch_bounds__(REPEL_THREADS) void repel(const __grid_constant__ TsneMap map,
                                                       float angle) {
    // The cells to open, the lowest on top. A level never has more than one turn can push.
    __shared__ unsigned stacks[REPEL_THREADS / LANES][TSNE_MAX_LEVELS * LANES];
    unsigned *stack = stacks[threadIdx.x / LANES];
    const TsneTree &tree = map.tree;
    int lane = lane_index(), group = warp_index(), first = group * TSNE_FANOUT;
    if (first >= map.rows)
        return;
    Targets<SPACE> targets;
    targets.start(tree, first);
    if (lane == 0)
        stack[0] = name_cell(tree.root, 0);
    for (int depth = 1; depth > 0;) {
        __syncwarp();
        int slot = depth - 1 - (LANES - 1 - lane) / TSNE_FANOUT;
        unsigned parent = stack[max(slot, 0)];
        int level = int(parent >> INDEX_BITS) - 1;
        int index = int(parent % (1U << INDEX_BITS)) * TSNE_FANOUT + lane % TSNE_FANOUT;
        bool opens = slot >= 0 && targets.visit(tree, angle, group, level, index);
        __syncwarp();
        unsigned opening = __ballot_sync(ALL_LANES, opens);
        depth = max(depth - LANES / TSNE_FANOUT, 0);
        if (opens)
            stack[depth + lanes_before(opening)] = name_cell(level, index);
        depth += __popc(opening);
    }
    Vector<SPACE> own;
#pragma unroll
    for (int i = 0; i < TSNE_FANOUT; i++) {
        Vector<SPACE> force = warp_total(targets.forces[i]);
        own = lane == i ? force : own;
    }
    if (lane < TSNE_FANOUT && first + lane < map.rows)
        own.store(map.repulsion, tree.order[first + lane]);
    float similarity = warp_sum(targets.similarity);
    if (lane == 0)
        map.terms[group] = similarity;
}

// For a whole block of BLOCK_THREADS.
__device__ void add_in_block(const float *terms, int count, double *total) {
    constexpr int WARPS = BLOCK_THREADS / LANES;
    __shared__ double sums[WARPS];
    double sum = 0;
#pragma unroll 8
    for (int at = int(threadIdx.x); at < count; at += BLOCK_THREADS)
        sum += terms[at];
    sum = warp_sum(sum);
    if (lane_index() == 0)
        sums[threadIdx.x / LANES] = sum;
    __syncthreads();
    sum = warp_sum(lane_index() < WARPS ? sums[lane_index()] : 0);
    if (threadIdx.x == 0)
        *total = sum;
}

__global__ void add_terms(const float *terms, int count, double *total) {
    add_in_block(terms, count, total);
}

// A warp shares out a row's edges, and calls `visit(affinity, gap)` for each. It loads several at
// once; those past the end have no affinity.
template <int SPACE, typename Visit>
__device__ __forceinline__ void for_each_edge(const TsneMap &map, int row, Visit visit) {
    constexpr int AT_ONCE = 4;
    Vector<SPACE> point = Vector<SPACE>::load(map.points, row);
    const TsneEdge *edges = map.edges + map.offsets[row];
    int count = map.offsets[row + 1] - map.offsets[row];
    for (int start = lane_index(); start < count; start += AT_ONCE * LANES) {
        TsneEdge some[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            some[i] = start + i * LANES < count ? edges[start + i * LANES] : TsneEdge{row, 0};
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            visit(some[i].value, point - Vector<SPACE>::load(map.points, some[i].row));
    }
}

// Rows go in the curve's order, in which those at work together have the same neighbours. The first
// block also adds up the similarities that `repel` left, which saves a launch.
template <int SPACE> __global__ void attract(const __grid_constant__ TsneMap map) {
    if (blockIdx.x == 0)
        add_in_block(map.terms, map.tree.count[1], &map.totals->similarity);
    if (warp_index() >= map.rows)
        return;
    int row = map.tree.order[warp_index()];
    Vector<SPACE> force;
    for_each_edge<SPACE>(map, row, [&](float affinity, const Vector<SPACE> &gap) {
        force.add(affinity * tsne_similarity(gap.squared(), SPACE), gap);
    });
    force = warp_total(force);
    if (lane_index() == 0)
        force.store(map.attraction, row);
}

template <int SPACE> __global__ void find_mismatches(const __grid_constant__ TsneMap map) {
    int row = warp_index();
    if (row >= map.rows)
        return;
    float sum = 0;
    for_each_edge<SPACE>(map, row, [&](float affinity, const Vector<SPACE> &gap) {
        sum += tsne_mismatch(affinity, tsne_similarity(gap.squared(), SPACE));
    });
    sum = warp_sum(sum);
    if (lane_index() == 0)
        map.terms[row] = sum;
}

__global__ void move_points(TsneMap map, TsnePace pace) {
    FOR_EACH_INDEX (row, map.rows)
        map.terms[row] = tsne_move(&map, &pace, int(row));
}

} // namespace

cudaError_t tsne_launch_fit_tree(const TsneMap *map, cudaStream_t stream) {
    fit_lower_cells<<<blocks_for(map->rows, FIT_THREADS), FIT_THREADS, 0, stream>>>(*map);
    if (map->tree.root > FIT_LEVELS)
        fit_upper_cells<<<1, FIT_THREADS, 0, stream>>>(map->tree);
    return cudaGetLastError();
}

cudaError_t tsne_launch_forces(const TsneMap *map, float angle, cudaStream_t stream) {
    auto repulsion = map->space == 2 ? repel<2> : repel<3>;
    auto attraction = map->space == 2 ? attract<2> : attract<3>;
    unsigned blocks = blocks_for(map->tree.count[1], REPEL_THREADS / LANES);
    repulsion<<<blocks, REPEL_THREADS, 0, stream>>>(*map, angle);
    attraction<<<blocks_for(map->rows, BLOCK_THREADS / LANES), BLOCK_THREADS, 0, stream>>>(*map);
    return cudaGetLastError();
}

cudaError_t tsne_launch_mismatch(const TsneMap *map, cudaStream_t stream) {
    auto kernel = map->space == 2 ? find_mismatches<2> : find_mismatches<3>;
    kernel<<<blocks_for(map->rows, BLOCK_THREADS / LANES), BLOCK_THREADS, 0, stream>>>(*map);
    add_terms<<<1, BLOCK_THREADS, 0, stream>>>(map->terms, map->rows, &map->totals->mismatch);
    return cudaGetLastError();
}

cudaError_t tsne_launch_move(const TsneMap *map, const TsnePace *pace, bool measure,
                             cudaStream_t stream) {
    move_points<<<grid_for(map->rows), BLOCK_THREADS, 0, stream>>>(*map, *pace);
    if (measure)
        add_terms<<<1, BLOCK_THREADS, 0, stream>>>(map->terms, map->rows, &map->totals->gradient);
    return cudaGetLastError();
}
