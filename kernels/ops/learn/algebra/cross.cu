// A' B for two tall tables, centred as they are read, on the FP64 tensor cores.
//
// Each warp makes one 32 x 32 tile of the product from one share of the rows. A tile's order of
// rows and columns is free, so a lane's 16-byte load is already its part of four operands: nothing
// passes through shared memory, and warps on the same rows meet in the cache. A second kernel adds
// the shares in order, so the bits never vary.
#include <algorithm>

#include "kernels/ops/learn/algebra/tiles.cuh"

extern "C" {
#include "kernels/ops/learn/algebra/launchers.h"
}

namespace {

constexpr int SIDE = GROUPS * QUAD;
constexpr int WARPS = 12; // one block fills a multiprocessor, and shares its cache
constexpr int WAVES = 2;  // of blocks; the fewer, the less there is to add up
constexpr int MOST_SHARES = 2048;
constexpr int FEWEST_SHARE_ROWS = 64;

struct Division {
    bool symmetric; // only tiles on and below the diagonal are made
    int64_t tile_columns, tiles, shares, share_rows;
};

Division divide(const Centred *a, const Centred *b, int multiprocessors) {
    int64_t down = parts_of(a->table.columns, SIDE), across = parts_of(b->table.columns, SIDE);
    int64_t tiles = a == b ? down * (down + 1) / 2 : down * across;
    int64_t shares = std::clamp<int64_t>(multiprocessors * WARPS * WAVES / tiles, 1, MOST_SHARES);
    int64_t share_rows = parts_of(a->table.rows, shares * FEWEST_SHARE_ROWS) * FEWEST_SHARE_ROWS;
    return {a == b, across, tiles, parts_of(a->table.rows, share_rows), share_rows};
}

// One lane's four columns of a table.
template <typename T, bool ALIGNED> struct Strip {
    const T *data;
    int column, columns;
    double means[QUAD];

    __device__ Strip(const Centred &source, int64_t panel)
        : data(static_cast<const T *>(source.table.data)),
          column(int(panel) * SIDE + lane_group() * QUAD), columns(int(source.table.columns)) {
        load_quad<false>(source.means, column, columns, means);
    }

    __device__ void load(int64_t row, T (&quad)[QUAD]) const {
        load_quad<ALIGNED>(data + row * columns, column, columns, quad);
    }
};

using Sums = double[QUAD][QUAD][2];

// Takes in STEPS times 4 rows. With RAGGED, those from `end` on count for nothing.
template <int STEPS, bool RAGGED, typename A, typename B, bool ALIGNED_A, bool ALIGNED_B>
__device__ void accumulate(const Strip<A, ALIGNED_A> &a, const Strip<B, ALIGNED_B> &b,
                           int64_t first, int64_t end, Sums &sums) {
    A lefts[STEPS][QUAD];
    B rights[STEPS][QUAD];
    int64_t row = first + lane_member();
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        int64_t read = RAGGED ? min(row + step * MEMBERS, end - 1) : row + step * MEMBERS;
        a.load(read, lefts[step]);
        b.load(read, rights[step]);
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        double left[QUAD];
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            left[i] = RAGGED && row + step * MEMBERS >= end ? 0 : lefts[step][i] - a.means[i];
#pragma unroll
        for (int j = 0; j < QUAD; j++) {
            double right = rights[step][j] - b.means[j];
            tile_multiply(sums[0][j], sums[1][j], left[0], left[1], right);
            tile_multiply(sums[2][j], sums[3][j], left[2], left[3], right);
        }
    }
}

template <typename A, typename B, bool ALIGNED_A, bool ALIGNED_B>
__global__ void __launch_bounds__(WARPS *WARP, 1)
    cross_shares(Centred left, Centred right, Division division, double *partials) {
    constexpr int STEPS = sizeof(B) == sizeof(float) ? 4 : 2;
    int64_t share = warp_index() / division.tiles, tile = warp_index() % division.tiles;
    if (share >= division.shares)
        return;
    int64_t down =
        division.symmetric ? int64_t((sqrt(8.0 * tile + 1) - 1) / 2) : tile / division.tile_columns;
    int64_t across =
        tile - (division.symmetric ? down * (down + 1) / 2 : down * division.tile_columns);
    Strip<A, ALIGNED_A> a(left, down);
    Strip<B, ALIGNED_B> b(right, across);

    Sums sums = {};
    int64_t row = share * division.share_rows;
    int64_t end = min(row + division.share_rows, left.table.rows);
    for (; row + STEPS * MEMBERS <= end; row += STEPS * MEMBERS)
        accumulate<STEPS, false>(a, b, row, end, sums);
    for (; row < end; row += MEMBERS)
        accumulate<1, true>(a, b, row, end, sums);

    double *corner =
        partials + (warp_index() * SIDE + lane_group() * QUAD) * SIDE + 2 * lane_member() * QUAD;
#pragma unroll
    for (int i = 0; i < QUAD; i++)
#pragma unroll
        for (int j = 0; j < 2 * QUAD; j++)
            corner[i * SIDE + j] = sums[i][j % QUAD][j / QUAD];
}

__global__ void cross_total(const double *partials, Division division, Matrix product) {
    FOR_EACH_INDEX (index, product.rows * product.columns) {
        int64_t row = index / product.columns, column = index % product.columns;
        if (division.symmetric && column > row)
            continue;
        int64_t down = row / SIDE;
        int64_t tile = column / SIDE +
                       (division.symmetric ? down * (down + 1) / 2 : down * division.tile_columns);
        const double *partial = partials + (tile * SIDE + row % SIDE) * SIDE + column % SIDE;
        double sum = 0;
#pragma unroll 8
        for (int64_t share = 0; share < division.shares; share++)
            sum += partial[share * division.tiles * SIDE * SIDE];
        product.data[index] += sum;
        if (division.symmetric)
            product.data[column * product.columns + row] = product.data[index];
    }
}

template <typename B, bool ALIGNED> auto kernel_for(bool symmetric) {
    return symmetric ? cross_shares<B, B, ALIGNED, ALIGNED>
                     : cross_shares<double, B, false, ALIGNED>;
}

template <typename B> auto kernel_for(const Table &b, bool symmetric) {
    return b.columns % QUAD == 0 ? kernel_for<B, true>(symmetric) : kernel_for<B, false>(symmetric);
}

} // namespace

int64_t algebra_cross_partials(const Centred *a, const Centred *b, int multiprocessors) {
    Division division = divide(a, b, multiprocessors);
    return division.shares * division.tiles * SIDE * SIDE;
}

cudaError_t algebra_launch_cross(const Centred *a, const Centred *b, int multiprocessors,
                                 double *partials, double *product, cudaStream_t stream) {
    Division division = divide(a, b, multiprocessors);
    auto kernel = b->table.dtype == DTYPE_FP32 ? kernel_for<float>(b->table, a == b)
                                               : kernel_for<double>(b->table, a == b);
    auto blocks = unsigned(parts_of(division.shares * division.tiles, WARPS));
    kernel<<<blocks, WARPS * WARP, 0, stream>>>(*a, *b, division, partials);
    Matrix total = {product, a->table.columns, b->table.columns, false};
    cross_total<<<grid_for(total.rows * total.columns), BLOCK_THREADS, 0, stream>>>(
        partials, division, total);
    return cudaGetLastError();
}
