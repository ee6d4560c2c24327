// Each row's nearest centre. A warp keeps its rows in registers while all the centres stream past
// from the cache, and keeps only the best score, so rows by centres is never held anywhere.
#include "kernels/ops/learn/kmeans/scores.cuh"

namespace {

#ifndef NEAREST_ROWS
#define NEAREST_ROWS 2
#define NEAREST_TILES 4
#define NEAREST_THREADS 128
#define NEAREST_BLOCKS 3
#endif
constexpr int ROWS = NEAREST_ROWS, TILES = NEAREST_TILES, THREADS = NEAREST_THREADS;

__device__ void lower_verdict(const Packed &packed, int64_t value) {
    atomicMin(reinterpret_cast<long long *>(packed.verdict), static_cast<long long>(value));
}

// A warp for each centre. Those that only pad can never be nearest.
__global__ void pack_centres(Matrix centres, Packed packed) {
    int64_t centre = warp_index();
    double squares = 0;
    for (int column = lane_index(); column < packed.steps * STEP_COLUMNS; column += WARP) {
        bool inside = column < centres.columns;
        double origin = inside ? kmeans_origin(centres, column) : 0;
        double value = inside && centre < centres.rows
                           ? centres.data[centre * centres.columns + column] - origin
                           : 0;
        int64_t pair = packed_pair(packed, centre / GROUPS, column / STEP_COLUMNS, column / 2 % 2) +
                       centre % GROUPS * MEMBERS + column % STEP_COLUMNS / QUAD;
        packed.tiles[2 * pair + column % 2] = value;
        squares += value * value;
        if (centre == 0)
            packed.origin[column] = origin;
    }
    squares = warp_sum(squares);
    if (lane_index() != 0)
        return;
    packed.biases[centre] = centre < centres.rows ? -squares / 2 : -INFINITY;
    if (!isfinite(squares))
        lower_verdict(packed, KMEANS_BAD_CENTRE + centre);
}

struct Best {
    double score = -INFINITY;
    int centre = 0;

    __device__ void offer(double other_score, int other) {
        if (other_score > score) {
            score = other_score;
            centre = other;
        }
    }

    __device__ void agree_within_group() {
#pragma unroll
        for (int distance = 1; distance < MEMBERS; distance *= 2) {
            double other_score = __shfl_xor_sync(WHOLE_WARP, score, distance);
            int other = __shfl_xor_sync(WHOLE_WARP, centre, distance);
            if (other_score == score)
                centre = min(centre, other);
            offer(other_score, other);
        }
    }
};

// Unless the rows fit WHOLE in the registers, they are read again for each few tiles of centres.
template <int STEPS, bool WHOLE, typename T>
__device__ void offer_centres(const T *data, const Table &x, const Packed &packed,
                              int64_t first_row, Best (&best)[ROWS]) {
    HeldRows<ROWS, STEPS> rows;
    if (WHOLE)
        rows.load(data, x, packed, first_row, 0);
    for (int first_tile = 0; first_tile < packed.count / GROUPS; first_tile += TILES) {
        Scores<ROWS, TILES> scores(packed, first_tile);
        for (int step = 0; step < (WHOLE ? STEPS : packed.steps); step += STEPS) {
            if (!WHOLE)
                rows.load(data, x, packed, first_row, step);
            scores.add(rows, packed, first_tile, step);
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++)
#pragma unroll
            for (int at = 0; at < 2 * TILES; at++)
                best[r].offer(scores.values[r][at / 2][at % 2],
                              scores.centre_of(first_tile, at / 2, at % 2));
    }
}

template <int STEPS, typename T>
__global__ void __launch_bounds__(THREADS, NEAREST_BLOCKS)
    nearest_centres(const T *data, Table x, Packed packed, int64_t *labels, int64_t *relabelled) {
    int64_t first_row = warp_index() * ROWS * GROUPS;
    if (first_row >= x.rows)
        return;
    Best best[ROWS];
    if (packed.steps == STEPS)
        offer_centres<STEPS, true>(data, x, packed, first_row, best);
    else
        offer_centres<1, false>(data, x, packed, first_row, best);
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        best[r].agree_within_group();
        int64_t row = first_row + r * GROUPS + lane_group();
        if (lane_member() != 0 || row >= x.rows)
            continue;
        if (!relabelled && !isfinite(best[r].score))
            lower_verdict(packed, row);
        if (relabelled && labels[row] != best[r].centre && *relabelled == 0)
            *relabelled = 1;
        labels[row] = best[r].centre;
    }
}

__global__ void clear_verdict(Packed packed) {
    *packed.verdict = INT64_MAX;
}

__global__ void raise_verdict(Packed packed, GatherFault fault) {
    if (*packed.verdict != INT64_MAX && *fault.step == 0) {
        *fault.value = *packed.verdict;
        *fault.step = fault.own_step;
    }
}

Packed padded(Matrix centres) {
    int64_t steps = parts_of(centres.columns, STEP_COLUMNS);
    if (steps >= MOST_HELD_STEPS)
        steps = parts_of(steps, MOST_HELD_STEPS) * MOST_HELD_STEPS;
    Packed packed = {};
    packed.count = int(parts_of(centres.rows, CENTRE_PADDING) * CENTRE_PADDING);
    packed.steps = int(steps);
    return packed;
}

} // namespace

// The verdict takes two, so that what follows stays aligned.
int64_t kmeans_packed_size(Matrix centres) {
    Packed packed = padded(centres);
    return (int64_t(packed.count) + 1) * packed.steps * STEP_COLUMNS + packed.count + 2;
}

Packed kmeans_packed_in(Matrix centres, double *memory) {
    Packed packed = padded(centres);
    packed.tiles = memory;
    packed.origin = packed.tiles + int64_t(packed.count) * packed.steps * STEP_COLUMNS;
    packed.biases = packed.origin + packed.steps * STEP_COLUMNS;
    packed.verdict = reinterpret_cast<int64_t *>(packed.biases + packed.count);
    return packed;
}

cudaError_t kmeans_launch_pack(Matrix centres, const Packed *packed, cudaStream_t stream) {
    pack_centres<<<grid_of_warps(packed->count), BLOCK_THREADS, 0, stream>>>(centres, *packed);
    return cudaGetLastError();
}

cudaError_t kmeans_launch_assign(const Table *x, const Packed *packed, int64_t *labels,
                                 int64_t *relabelled, cudaStream_t stream) {
    auto blocks = unsigned(parts_of(x->rows, THREADS / WARP * ROWS * GROUPS));
    return with_held_steps(*x, *packed, [&](auto *data, auto steps) {
        nearest_centres<decltype(steps)::value>
            <<<blocks, THREADS, 0, stream>>>(data, *x, *packed, labels, relabelled);
    });
}

cudaError_t kmeans_launch_predict(const Clusters *clusters, double *workspace, GatherFault fault,
                                  cudaStream_t stream) {
    Packed packed = kmeans_packed_in(clusters->centres, workspace);
    clear_verdict<<<1, 1, 0, stream>>>(packed);
    cudaError_t result = kmeans_launch_pack(clusters->centres, &packed, stream);
    if (result == cudaSuccess)
        result = kmeans_launch_assign(&clusters->x, &packed, clusters->labels, nullptr, stream);
    if (result != cudaSuccess)
        return result;
    raise_verdict<<<1, 1, 0, stream>>>(packed, fault);
    return cudaGetLastError();
}
