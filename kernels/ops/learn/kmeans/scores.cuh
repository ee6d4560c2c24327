// Scores of rows against packed centres, x'c - c'c / 2, on the tensor cores. The order of
// columns within a product is free, so a lane's four neighbouring columns serve four of its steps.
#pragma once

#include "kernels/ops/learn/algebra/tiles.cuh"

extern "C" {
#include "kernels/ops/learn/kmeans/launchers.h"
}

constexpr int STEP_COLUMNS = MEMBERS * QUAD;
constexpr int MOST_HELD_STEPS = 4;
constexpr int CENTRE_PADDING = 4 * GROUPS;

// Packed::tiles is [centres / 8][steps][2][lanes], in pairs of columns.
__device__ inline int64_t packed_pair(const Packed &packed, int64_t tile, int step, int pair) {
    return ((tile * packed.steps + step) * (QUAD / 2) + pair) * WARP;
}

// Packed::splits is [centres / 8][steps][lanes], in eights: four high parts, then four low.
__device__ inline int64_t packed_split(const Packed &packed, int64_t tile, int step) {
    return (tile * packed.steps + step) * WARP;
}

// A lane's part of ROWS x 8 rows. Those past the end repeat the last.
template <int ROWS> __device__ void number_rows(int (&rows)[ROWS], int64_t first, int64_t end) {
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        rows[r] = int(min(first + r * GROUPS + lane_group(), end - 1));
}

template <typename Real, int STEPS, bool ALIGNED, int ROWS, typename T, typename Taker>
__device__ void read_rows_as(const T *data, int columns, const Packed &packed,
                             const int (&rows)[ROWS], int first_step, Taker take) {
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        int column = (first_step + step) * STEP_COLUMNS + lane_member() * QUAD;
        double origin[QUAD];
        load_quad<true>(packed.origin, column, packed.steps * STEP_COLUMNS, origin);
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            T quad[QUAD];
            load_quad<ALIGNED>(data + int64_t(rows[r]) * columns, column, columns, quad);
            Real values[QUAD];
#pragma unroll
            for (int i = 0; i < QUAD; i++)
                values[i] = column + (ALIGNED ? 0 : i) < columns ? quad[i] - Real(origin[i]) : 0;
            take(r, step, values);
        }
    }
}

// Hands `take` a lane's four columns, less the origin, for each of its rows and of STEPS steps.
// Columns past the end are 0.
template <typename Real, int STEPS, int ROWS, typename T, typename Taker>
__device__ void read_rows(const T *data, const Table &x, const Packed &packed,
                          const int (&rows)[ROWS], int first_step, Taker take) {
    if (x.columns % QUAD == 0)
        read_rows_as<Real, STEPS, true>(data, int(x.columns), packed, rows, first_step, take);
    else
        read_rows_as<Real, STEPS, false>(data, int(x.columns), packed, rows, first_step, take);
}

// A lane scores, for each of its rows, two neighbouring centres in each tile of 8. This is the
// centre of its score number `at`.
__device__ inline int scored_centre(int first_tile, int at) {
    return (first_tile + at / 2) * GROUPS + 2 * lane_member() + at % 2;
}

template <typename Real, int ROWS, int TILES>
__device__ void start_scores(Real (&scores)[ROWS][TILES][2], const Real *biases, int first_tile) {
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
        auto *pair = biases + scored_centre(first_tile, 2 * tile);
        Pack<Real, 2> bias = *reinterpret_cast<const Pack<Real, 2> *>(pair);
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            scores[r][tile][0] = bias.lanes[0];
            scores[r][tile][1] = bias.lanes[1];
        }
    }
}

// In rising order of centre.
template <typename Real, int ROWS, int TILES, typename Keeper>
__device__ void offer_scores(const Real (&scores)[ROWS][TILES][2], int first_tile,
                             Keeper (&keepers)[ROWS]) {
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int at = 0; at < 2 * TILES; at++)
            keepers[r].offer(scores[r][at / 2][at % 2], scored_centre(first_tile, at));
}

__device__ inline void lower_verdict(const Packed &packed, int64_t value) {
    atomicMin(reinterpret_cast<long long *>(packed.verdict), static_cast<long long>(value));
}

__device__ inline void set_label(const Labelling &labelling, int row, int centre) {
    if (labelling.relabelled && labelling.labels[row] != centre && *labelling.relabelled == 0)
        *labelling.relabelled = 1;
    labelling.labels[row] = centre;
}

// Rows in FP64, in STEPS x 16 of their columns.
template <int ROWS, int STEPS> struct HeldRows {
    double values[ROWS][STEPS][QUAD];

    template <typename T>
    __device__ void load(const T *data, const Table &x, const Packed &packed,
                         const int (&rows)[ROWS], int first_step) {
        read_rows<double, STEPS>(data, x, packed, rows, first_step,
                                 [&](int r, int step, double *quad) {
#pragma unroll
                                     for (int i = 0; i < QUAD; i++)
                                         values[r][step][i] = quad[i];
                                 });
    }

    template <int TILES>
    __device__ void add_to(double (&scores)[ROWS][TILES][2], const Packed &packed, int first_tile,
                           int first_step) const {
        const double2 *pairs = reinterpret_cast<const double2 *>(packed.tiles) + lane_index();
#pragma unroll
        for (int at = 0; at < STEPS * QUAD; at += 2) {
            int step = at / QUAD, i = at % QUAD;
            double2 centres[TILES];
#pragma unroll
            for (int tile = 0; tile < TILES; tile++)
                centres[tile] = __ldg(
                    pairs + packed_pair(packed, first_tile + tile, first_step, 0) + at / 2 * WARP);
#pragma unroll
            for (int j = 0; j < 2; j++)
#pragma unroll
                for (int tile = 0; tile < TILES; tile++)
#pragma unroll
                    for (int r = 0; r < ROWS; r += 2)
                        tile_multiply(scores[r][tile], scores[r + 1][tile], values[r][step][i + j],
                                      values[r + 1][step][i + j],
                                      j == 0 ? centres[tile].x : centres[tile].y);
        }
    }
};

// Calls `launch` with the table's elements, and the steps that a warp holds as a constant.
template <typename Launcher>
cudaError_t with_held_steps(const Table &x, const Packed &packed, Launcher launch) {
    return with_elements(x, [&](auto *data) {
        if (packed.steps < MOST_HELD_STEPS)
            launch(data, std::integral_constant<int, 1>());
        else
            launch(data, std::integral_constant<int, MOST_HELD_STEPS>());
    });
}
