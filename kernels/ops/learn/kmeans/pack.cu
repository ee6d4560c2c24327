// Lays centres out for the tensor cores, in FP64 and split into BF16.
#include <utility>

#include "kernels/ops/learn/kmeans/scores.cuh"

namespace {

__device__ void pack_value(const Packed &packed, int64_t centre, int column, double value) {
    int step = column / STEP_COLUMNS, i = column % QUAD;
    int64_t tile = centre / GROUPS, lane = centre % GROUPS * MEMBERS + column / QUAD % MEMBERS;
    packed.tiles[2 * (packed_pair(packed, tile, step, i / 2) + lane) + i % 2] = value;
    auto *split = static_cast<__nv_bfloat16 *>(packed.splits) +
                  2 * QUAD * (packed_split(packed, tile, step) + lane);
    __nv_bfloat16 high = float(value);
    split[i] = high;
    split[QUAD + i] = float(value) - float(high);
}

// A warp for each centre. Those that only pad can never be nearest. The origin is rounded to the
// table's type, in which the screen subtracts it.
template <typename T> __global__ void pack_centres(const T *, Matrix centres, Packed packed) {
    int64_t centre = warp_index();
    double squares = 0;
    for (int column = lane_index(); column < packed.steps * STEP_COLUMNS; column += WARP) {
        bool inside = column < centres.columns;
        T rounded = inside ? T(kmeans_origin(centres, column)) : 0;
        double origin = isfinite(rounded) ? rounded : 0;
        double value = inside && centre < centres.rows
                           ? centres.data[centre * centres.columns + column] - origin
                           : 0;
        pack_value(packed, centre, column, value);
        squares += value * value;
        if (centre == 0)
            packed.origin[column] = origin;
    }
    squares = warp_sum(squares);
    if (lane_index() != 0)
        return;
    packed.biases[centre] = centre < centres.rows ? -squares / 2 : -INFINITY;
    packed.narrow_biases[centre] = float(packed.biases[centre]);
    if (!isfinite(squares))
        lower_verdict(packed, KMEANS_BAD_CENTRE + centre);
}

Packed padded(Matrix centres) {
    int64_t steps = parts_of(centres.columns, STEP_COLUMNS);
    if (steps >= MOST_HELD_STEPS)
        steps = parts_of(steps, MOST_HELD_STEPS) * MOST_HELD_STEPS;
    Packed packed = {};
    packed.count = int(parts_of(centres.rows, CENTRE_PADDING) * CENTRE_PADDING);
    packed.real_count = int(centres.rows);
    packed.steps = int(steps);
    return packed;
}

} // namespace

// The verdict takes two, so that what follows stays aligned.
int64_t kmeans_packed_size(Matrix centres) {
    Packed packed = padded(centres);
    int64_t columns = packed.steps * STEP_COLUMNS;
    return packed.count * (columns + 1) * 3 / 2 + columns + 2;
}

Packed kmeans_packed_in(Matrix centres, double *memory) {
    Packed packed = padded(centres);
    int64_t columns = packed.steps * STEP_COLUMNS;
    auto take = [&](int64_t count) { return std::exchange(memory, memory + count); };
    packed.tiles = take(packed.count * columns);
    packed.splits = take(packed.count * columns / 2);
    packed.biases = take(packed.count);
    packed.narrow_biases = reinterpret_cast<float *>(take(packed.count / 2));
    packed.origin = take(columns);
    packed.verdict = reinterpret_cast<int64_t *>(memory);
    return packed;
}

cudaError_t kmeans_launch_pack(const Table *x, Matrix centres, const Packed *packed,
                               cudaStream_t stream) {
    unsigned grid = grid_of_warps(packed->count);
    return with_elements(*x, [&](auto *data) {
        pack_centres<<<grid, BLOCK_THREADS, 0, stream>>>(data, centres, *packed);
    });
}
