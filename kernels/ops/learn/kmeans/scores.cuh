// Scores of rows against packed centres, x'c - c'c / 2, on the FP64 tensor cores. The order of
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

// A warp's part of ROWS x 8 rows, in STEPS x 16 of their columns.
template <int ROWS, int STEPS> struct HeldRows {
    double values[ROWS][STEPS][QUAD];

    // Rows past the end repeat the last, and columns past the end are 0.
    template <typename T>
    __device__ void load(const T *data, const Table &x, const Packed &packed, int64_t first_row,
                         int first_step) {
        if (x.columns % QUAD == 0)
            load_as<true>(data, x, packed, first_row, first_step);
        else
            load_as<false>(data, x, packed, first_row, first_step);
    }

    template <bool ALIGNED, typename T>
    __device__ void load_as(const T *data, const Table &x, const Packed &packed, int64_t first_row,
                            int first_step) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            int column = (first_step + step) * STEP_COLUMNS + lane_member() * QUAD;
            double origin[QUAD];
            load_quad<true>(packed.origin, column, packed.steps * STEP_COLUMNS, origin);
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                int64_t row = min(first_row + r * GROUPS + lane_group(), x.rows - 1);
                T quad[QUAD];
                load_quad<ALIGNED>(data + row * x.columns, column, int(x.columns), quad);
#pragma unroll
                for (int i = 0; i < QUAD; i++)
                    values[r][step][i] = column + i < x.columns ? quad[i] - origin[i] : 0;
            }
        }
    }
};

// A lane has, for each of its rows, two neighbouring centres in each of TILES tiles of 8.
template <int ROWS, int TILES> struct Scores {
    double values[ROWS][TILES][2];

    __device__ static int centre_of(int first_tile, int tile, int i) {
        return (first_tile + tile) * GROUPS + 2 * lane_member() + i;
    }

    __device__ Scores(const Packed &packed, int first_tile) {
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            auto *biases = packed.biases + centre_of(first_tile, tile, 0);
            double2 bias = *reinterpret_cast<const double2 *>(biases);
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                values[r][tile][0] = bias.x;
                values[r][tile][1] = bias.y;
            }
        }
    }

    template <int STEPS>
    __device__ void add(const HeldRows<ROWS, STEPS> &rows, const Packed &packed, int first_tile,
                        int first_step) {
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
                        tile_multiply(values[r][tile], values[r + 1][tile],
                                      rows.values[r][step][i + j], rows.values[r + 1][step][i + j],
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
