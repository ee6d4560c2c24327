// Flash attention's forward pass on CUDA cores, for any type, head size and mask.
#include <cuda_fp8.h>

#include "kernels/ops/attention/flash_tiles.cuh"

namespace {

template <typename W> __device__ void scale_row(Band<W> &band, int i, W factor) {
    FOR_BAND (t) {
        FOR_CELL (j) {
            band.tiles[t].at[i][j] *= factor;
        }
    }
}

// One tile of queries and one band of the values' columns.
template <typename T, typename W>
__device__ void attend(Shared<W> &shared, const Head<T> &head, const FlashTensors &tensors,
                       int64_t first_query, int64_t first_column) {
    RowSoftmax<W> rows[CELL<W>];
    Band<W> y = {};
    for (int64_t key = 0; key < head.keys_before(first_query + TILE<W>); key += TILE<W>) {
        Cells<W> tile = score_tile(shared, head, tensors, first_query, key);
        FOR_CELL (i) {
            scale_row(y, i, rows[i].weigh(tile.at[i]));
        }
        mix_rows(shared, y, tile, head.v(tensors.v).from_row(key), first_column);
    }
    FOR_CELL (i) {
        W sum = sum_across<SIDE>(rows[i].sum);
        scale_row<W>(y, i, sum == 0 ? 0 : 1 / sum);
        int64_t query = first_query + cell_row<W>(i);
        if (first_column == 0 && thread_column() == 0 && query < head.flash.queries)
            static_cast<W *>(tensors.lse)[head.row(query)] =
                sum == 0 ? W(INFINITY) : rows[i].top + log(sum);
    }
    store_band(head.y(tensors.y).from_row(first_query), first_column, y);
}

// The last queries see the most keys, so they start first.
template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    forward(const __grid_constant__ Flash flash, const __grid_constant__ FlashTensors tensors,
            int64_t count) {
    using W = Wide<T>;
    __shared__ Shared<W> shared;
    int64_t tiles = tiles_in(flash.queries, TILE<W>);
    for (int64_t work = blockIdx.x; work < count; work += gridDim.x) {
        int64_t rest = work, band = take(rest, tiles_in(flash.value_size, BAND<W>));
        int64_t tile = tiles - 1 - take(rest, tiles), head = take(rest, flash.heads);
        attend(shared, Head<T>{flash, rest, head}, tensors, tile * TILE<W>, band * BAND<W>);
    }
}

// A warp reads a row of the bias as far as the first key that it sees, which is seldom far.
template <typename T>
__global__ void clear_masked(const __grid_constant__ Flash flash, FlashTensors tensors) {
    using W = Wide<T>;
    FOR_EACH_INDEX (index, flash.batch * flash.heads * flash.queries * WARP) {
        int64_t rest = index, lane = take(rest, WARP), query = take(rest, flash.queries);
        Head<T> head = {flash, rest / flash.heads, rest % flash.heads};
        int64_t key_end = head.keys_before(query + 1);
        bool sees = false;
        for (int64_t key = lane; key - lane < key_end && !sees; key += WARP)
            sees = __any_sync(~0U,
                              key < key_end && head.bias(tensors.bias, query, key) != W(-INFINITY));
        if (sees)
            continue;
        T *y = head.y(tensors.y).from_row(query).data;
        for (int64_t column = lane; column < flash.value_size; column += WARP)
            y[column] = T(W(0));
        if (lane == 0)
            static_cast<W *>(tensors.lse)[head.row(query)] = W(INFINITY);
    }
}

} // namespace

cudaError_t flash_launch_forward(const Flash *flash, const FlashTensors *tensors,
                                 cudaStream_t stream) {
    auto launch = [&](auto zero) {
        using T = decltype(zero);
        int64_t count = flash->batch * flash->heads * tiles_in(flash->queries, TILE<Wide<T>>) *
                        tiles_in(flash->value_size, BAND<Wide<T>>);
        forward<T><<<blocks_for(count), BLOCK_THREADS, 0, stream>>>(*flash, *tensors, count);
    };
    if (flash->dtype != DTYPE_FP8E4M3)
        return with_float_type(flash->dtype, launch);
    launch(__nv_fp8_e4m3());
    return cudaGetLastError();
}

cudaError_t flash_launch_clear_masked(const Flash *flash, const FlashTensors *tensors,
                                      cudaStream_t stream) {
    unsigned blocks = grid_for(flash->batch * flash->heads * flash->queries * WARP);
    return with_float_type(flash->dtype, [&](auto zero) {
        clear_masked<decltype(zero)><<<blocks, BLOCK_THREADS, 0, stream>>>(*flash, *tensors);
    });
}
