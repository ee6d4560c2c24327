// One step of t-SNE's descent. Every sum has a fixed order, so a run repeats bit for bit.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/learn/tsne/formulas.h"
#include "kernels/ops/learn/tsne/launchers.h"
#include "kernels/ops/learn/tsne/warp.cuh"

namespace {

constexpr int FIT_LEVELS = 3; // that a block can fit above its own points
constexpr int FIT_THREADS = 1 << (TSNE_FANOUT_BITS * FIT_LEVELS);
constexpr int FORCE_WARPS = 4;
constexpr int FORCE_THREADS = FORCE_WARPS * LANES;
constexpr int SUM_THREADS = 1024;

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

// What the lanes of a warp share as they walk the tree.
struct Walk {
    TsneCell cells[LANES]; // those in hand, with their reach for a radius
    float masses[LANES];
    // The cells to open, the lowest on top. A level never has more than were once in hand.
    unsigned stack[TSNE_MAX_LEVELS * LANES];
};

constexpr int INDEX_BITS = 28;

__device__ unsigned name_cell(int level, int index) {
    return unsigned(level) << INDEX_BITS | unsigned(index);
}

// A lane's point, and its sums.
template <int SPACE> struct Target {
    Vector<SPACE> point, force;
    float similarity = 0;

    __device__ void meet(float mass, const Vector<SPACE> &gap, float squared) {
        float one = tsne_similarity(squared, SPACE), all = mass * one;
        similarity += all;
        force.add(all * one, gap);
    }

    // Meets the cells in hand, and returns those left out as too near to some lane.
    __device__ unsigned meet_cells(const Walk &walk) {
        unsigned too_near = 0;
#pragma unroll
        for (int i = 0; i < LANES; i++) {
            TsneCell cell = walk.cells[i];
            Vector<SPACE> gap = point - Vector<SPACE>::centre_of(cell);
            float squared = gap.squared();
            bool opens = __any_sync(ALL_LANES, squared < cell.radius);
            too_near |= opens ? 1U << i : 0;
            meet(opens ? 0 : walk.masses[i], gap, squared);
        }
        return too_near;
    }
};

// Each lane fetches one child of the top four cells of the stack, and returns its name.
// The warp's own points are met apart from the tree, so a cell with some of them is never used.
__device__ unsigned fetch_children(const TsneTree &tree, float angle, int group, int depth,
                                   Walk &walk) {
    int lane = lane_index(), slot = depth - 1 - (LANES - 1 - lane) / TSNE_FANOUT;
    unsigned parent = walk.stack[max(slot, 0)];
    int level = int(parent >> INDEX_BITS) - 1;
    int index = int(parent % (1U << INDEX_BITS)) * TSNE_FANOUT + lane % TSNE_FANOUT;
    bool is_own = level == 1 ? index / (LANES / TSNE_FANOUT) == group
                             : index == (group * LANES) >> (TSNE_FANOUT_BITS * level);
    float mass = slot < 0 ? 0 : tsne_mass(&tree, level, index);
    TsneCell cell = {{0, 0, 0}, -1};
    if (mass > 0 && !is_own) {
        cell = tree.cells[tree.first[level] + index];
        cell.radius = tsne_reach(cell.radius, angle);
    } else if (mass > 0 && level > 1) {
        cell.radius = INFINITY;
    }
    walk.cells[lane] = cell;
    walk.masses[lane] = is_own ? 0 : mass;
    return name_cell(level, index);
}

// A warp takes 32 points that are neighbours on the curve through the tree together, so it never
// diverges, and one coalesced load feeds 32 interactions in every lane.
template <int SPACE> __device__ void repel(const TsneMap &map, float angle, int group, Walk &walk) {
    const TsneTree &tree = map.tree;
    int lane = lane_index(), place = group * LANES + lane;
    walk.cells[lane] = tree.cells[min(place, map.rows - 1)];
    if (lane == 0)
        walk.stack[0] = name_cell(tree.root, 0);
    __syncwarp();
    Target<SPACE> target = {Vector<SPACE>::centre_of(walk.cells[lane])};
#pragma unroll 8
    for (int i = 0; i < LANES; i++) {
        Vector<SPACE> gap = target.point - Vector<SPACE>::centre_of(walk.cells[i]);
        target.meet(i != lane && group * LANES + i < map.rows ? 1 : 0, gap, gap.squared());
    }
    for (int depth = 1; depth > 0;) {
        __syncwarp();
        unsigned child = fetch_children(tree, angle, group, depth, walk);
        depth = max(depth - LANES / TSNE_FANOUT, 0);
        __syncwarp();
        unsigned too_near = target.meet_cells(walk);
        if (too_near >> lane & 1)
            walk.stack[depth + lanes_before(too_near)] = child;
        depth += __popc(too_near);
    }
    if (place < map.rows)
        target.force.store(map.repulsion, tree.order[place]);
    float similarity = warp_sum(place < map.rows ? target.similarity : 0);
    if (lane == 0)
        map.terms[group] = similarity;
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

template <int SPACE> __device__ void attract(const TsneMap &map, int row) {
    Vector<SPACE> force;
    for_each_edge<SPACE>(map, row, [&](float affinity, const Vector<SPACE> &gap) {
        force.add(affinity * tsne_similarity(gap.squared(), SPACE), gap);
    });
    force = {warp_sum(force.x), warp_sum(force.y), SPACE == 2 ? 0 : warp_sum(force.z)};
    if (lane_index() == 0)
        force.store(map.attraction, row);
}

// Repulsion waits on arithmetic and attraction on memory, so one launch overlaps them. Rows are
// attracted in the curve's order, in which those at work together have the same neighbours.
template <int SPACE>
__global__ __launch_bounds__(FORCE_THREADS) void find_forces(const __grid_constant__ TsneMap map,
                                                             float angle, int groups) {
    __shared__ Walk walks[FORCE_WARPS];
    int task = warp_index();
    if (task < groups)
        repel<SPACE>(map, angle, task, walks[threadIdx.x / LANES]);
    else if (task - groups < map.rows)
        attract<SPACE>(map, map.tree.order[task - groups]);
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

__global__ __launch_bounds__(SUM_THREADS) void add_terms(const float *terms, int count,
                                                         double *total) {
    __shared__ double sums[SUM_THREADS / LANES];
    double sum = 0;
#pragma unroll 4
    for (int at = int(threadIdx.x); at < count; at += SUM_THREADS)
        sum += terms[at];
    sum = warp_sum(sum);
    if (lane_index() == 0)
        sums[threadIdx.x / LANES] = sum;
    __syncthreads();
    sum = warp_sum(sums[lane_index()]);
    if (threadIdx.x == 0)
        *total = sum;
}

} // namespace

cudaError_t tsne_launch_fit_tree(const TsneMap *map, cudaStream_t stream) {
    fit_lower_cells<<<blocks_for(map->rows, FIT_THREADS), FIT_THREADS, 0, stream>>>(*map);
    if (map->tree.root > FIT_LEVELS)
        fit_upper_cells<<<1, FIT_THREADS, 0, stream>>>(map->tree);
    return cudaGetLastError();
}

cudaError_t tsne_launch_forces(const TsneMap *map, float angle, cudaStream_t stream) {
    int groups = int(blocks_for(map->rows, LANES));
    auto kernel = map->space == 2 ? find_forces<2> : find_forces<3>;
    kernel<<<blocks_for(groups + map->rows, FORCE_WARPS), FORCE_THREADS, 0, stream>>>(*map, angle,
                                                                                      groups);
    add_terms<<<1, SUM_THREADS, 0, stream>>>(map->terms, groups, &map->totals->similarity);
    return cudaGetLastError();
}

cudaError_t tsne_launch_mismatch(const TsneMap *map, cudaStream_t stream) {
    auto kernel = map->space == 2 ? find_mismatches<2> : find_mismatches<3>;
    kernel<<<blocks_for(map->rows, FORCE_WARPS), FORCE_THREADS, 0, stream>>>(*map);
    add_terms<<<1, SUM_THREADS, 0, stream>>>(map->terms, map->rows, &map->totals->mismatch);
    return cudaGetLastError();
}

cudaError_t tsne_launch_move(const TsneMap *map, const TsnePace *pace, bool measure,
                             cudaStream_t stream) {
    move_points<<<grid_for(map->rows), BLOCK_THREADS, 0, stream>>>(*map, *pace);
    if (measure)
        add_terms<<<1, SUM_THREADS, 0, stream>>>(map->terms, map->rows, &map->totals->gradient);
    return cudaGetLastError();
}
