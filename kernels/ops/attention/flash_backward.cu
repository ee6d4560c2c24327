// Flash attention's backward pass on CUDA cores. Each gradient has a pass in which one block sums
// all that reaches a tile of it, so there are no atomics and every run gives the same bits. The
// price is that each pass computes the weights again.
#include "kernels/ops/attention/flash_tiles.cuh"

namespace {

struct Pass {
    Flash flash;
    FlashTensors tensors;
    void *rows; // a RowTotals for each
};

// A row's weights are exp(score - top) * share, and `mean` is the mean of their gradients by them.
// The saved results could give all three, but a 16-bit Y is too coarse for a mean that nearly
// cancels, and a log-sum-exp loses the sum under a bias like -1e9.
template <typename W> struct RowTotals { W top, share, mean; };
static_assert(sizeof(RowTotals<float>) == FLASH_ROW_TOTALS * sizeof(float));

template <typename T, typename W>
__device__ void total_tile(Shared<W> &shared, const Pass &pass, const Head<T> &head,
                           int64_t first_query) {
    const FlashTensors &tensors = pass.tensors;
    RowSoftmax<W> rows[CELL<W>];
    W weighted[CELL<W>] = {};
    for (int64_t key = 0; key < head.keys_before(first_query + TILE<W>); key += TILE<W>) {
        Cells<W> weights = score_tile(shared, head, tensors, first_query, key);
        Cells<W> dweights = dot_rows(shared, head.y(tensors.dy).from_row(first_query),
                                     head.v(tensors.v).from_row(key));
        FOR_CELL (i) {
            weighted[i] *= rows[i].weigh(weights.at[i]);
            FOR_CELL (j) {
                weighted[i] += weights.at[i][j] * dweights.at[i][j];
            }
        }
    }
    FOR_CELL (i) {
        W sum = sum_across<SIDE>(rows[i].sum), share = sum == 0 ? 0 : 1 / sum;
        RowTotals<W> totals = {rows[i].top, share, share * sum_across<SIDE>(weighted[i])};
        int64_t query = first_query + cell_row<W>(i);
        if (thread_column() == 0 && query < pass.flash.queries)
            static_cast<RowTotals<W> *>(pass.rows)[head.row(query)] = totals;
    }
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    total_rows(const __grid_constant__ Pass pass, int64_t count) {
    using W = Wide<T>;
    __shared__ Shared<W> shared;
    const Flash &flash = pass.flash;
    int64_t tiles = tiles_in(flash.queries, TILE<W>);
    for (int64_t work = blockIdx.x; work < count; work += gridDim.x) {
        int64_t rest = work, query = (tiles - 1 - take(rest, tiles)) * TILE<W>;
        total_tile(shared, pass, Head<T>{flash, rest / flash.heads, rest % flash.heads}, query);
    }
}

// Which gradient a tile is for. Those of keys and the bias have keys as their rows.
enum class Wanted { QUERIES, KEYS, BIAS };

// `slopes` are the gradients of the dot products, or for the bias those of the scores.
template <typename W> struct Tile { Cells<W> weights, slopes; };

template <Wanted WANTED, typename T, typename W>
__device__ Tile<W> recompute(Shared<W> &shared, const Pass &pass, const Head<T> &head,
                             int64_t first_query, int64_t first_key) {
    constexpr bool by_query = WANTED == Wanted::QUERIES;
    const FlashTensors &tensors = pass.tensors;
    Matrix<T> q = head.q(tensors.q).from_row(first_query),
              k = head.k(tensors.k).from_row(first_key);
    Matrix<T> dy = head.y(tensors.dy).from_row(first_query),
              v = head.v(tensors.v).from_row(first_key);
    Tile<W> tile;
    tile.weights = dot_rows(shared, by_query ? q : k, by_query ? k : q);
    tile.slopes = dot_rows(shared, by_query ? dy : v, by_query ? v : dy);
    FOR_CELL (a) {
        int64_t query = first_query + (by_query ? cell_row<W>(a) : cell_column<W>(a));
        int64_t row = head.row(smaller(query, pass.flash.queries - 1));
        RowTotals<W> totals = static_cast<const RowTotals<W> *>(pass.rows)[row];
        FOR_CELL (b) {
            int64_t key = first_key + (by_query ? cell_column<W>(b) : cell_row<W>(b));
            W &weight = by_query ? tile.weights.at[a][b] : tile.weights.at[b][a];
            W &slope = by_query ? tile.slopes.at[a][b] : tile.slopes.at[b][a];
            Score<W> score = score_of(head, tensors.bias, query, key, weight);
            bool masked = score.value == W(-INFINITY);
            weight = masked ? 0 : exp(score.value - totals.top) * totals.share;
            slope = masked ? 0
                           : weight * (slope - totals.mean) *
                                 (WANTED == Wanted::BIAS ? 1 : score.slope);
        }
    }
    return tile;
}

// The first query of the first tile that sees `key`.
template <typename W> __device__ int64_t first_query_seeing(const Flash &flash, int64_t key) {
    return key > flash.diagonal ? (key - flash.diagonal) / TILE<W> * TILE<W> : 0;
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    differentiate_queries(const __grid_constant__ Pass pass, int64_t count) {
    using W = Wide<T>;
    __shared__ Shared<W> shared;
    const Flash &flash = pass.flash;
    int64_t tiles = tiles_in(flash.queries, TILE<W>);
    for (int64_t work = blockIdx.x; work < count; work += gridDim.x) {
        int64_t rest = work, column = take(rest, tiles_in(flash.head_size, BAND<W>)) * BAND<W>;
        int64_t query = (tiles - 1 - take(rest, tiles)) * TILE<W>;
        Head<T> head = {flash, rest / flash.heads, rest % flash.heads};
        Band<W> dq = {};
        for (int64_t key = 0; key < head.keys_before(query + TILE<W>); key += TILE<W>) {
            Tile<W> tile = recompute<Wanted::QUERIES>(shared, pass, head, query, key);
            mix_rows(shared, dq, tile.slopes, head.k(pass.tensors.k).from_row(key), column);
        }
        store_band(head.q(pass.tensors.dq).from_row(query), column, dq);
    }
}

__host__ __device__ int64_t widest_head(const Flash &flash) {
    return flash.head_size > flash.value_size ? flash.head_size : flash.value_size;
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    differentiate_keys(const __grid_constant__ Pass pass, int64_t count) {
    using W = Wide<T>;
    __shared__ Shared<W> shared;
    const Flash &flash = pass.flash;
    const FlashTensors &tensors = pass.tensors;
    int64_t group = flash.heads / flash.key_heads;
    for (int64_t work = blockIdx.x; work < count; work += gridDim.x) {
        int64_t rest = work, column = take(rest, tiles_in(widest_head(flash), BAND<W>)) * BAND<W>;
        int64_t key = take(rest, tiles_in(flash.keys, TILE<W>)) * TILE<W>;
        Head<T> first = {flash, rest / flash.key_heads, rest % flash.key_heads * group};
        Band<W> dk = {}, dv = {};
        for (Head<T> head = first; head.index < first.index + group; head.index++) {
            int64_t query = first_query_seeing<W>(flash, key);
            for (; query < flash.queries; query += TILE<W>) {
                Tile<W> tile = recompute<Wanted::KEYS>(shared, pass, head, query, key);
                mix_rows(shared, dv, tile.weights, head.y(tensors.dy).from_row(query), column);
                mix_rows(shared, dk, tile.slopes, head.q(tensors.q).from_row(query), column);
            }
        }
        if (tensors.dk)
            store_band(first.k(tensors.dk).from_row(key), column, dk);
        if (tensors.dv)
            store_band(first.v(tensors.dv).from_row(key), column, dv);
    }
}

// Sums the scores' gradients over the items and heads, from `first` on, and over the tiles of
// queries, from `first_query` on, along which the bias broadcasts.
template <typename T, typename W>
__device__ Cells<W> sum_for_bias(Shared<W> &shared, const Pass &pass, const Head<T> &first,
                                 int64_t first_query, int64_t key) {
    const Flash &flash = pass.flash;
    int64_t items = flash.batch / flash.bias_items, heads = flash.heads / flash.bias_heads;
    int64_t query_end = flash.bias_rows == 1 ? flash.queries : first_query + 1;
    Cells<W> sums = {};
    for (int64_t n = 0; n < items * heads; n++) {
        Head<T> head = {flash, first.item + n / heads, first.index + n % heads};
        for (int64_t query = first_query; query < query_end; query += TILE<W>) {
            if (query < first_query_seeing<W>(flash, key))
                continue;
            Tile<W> tile = recompute<Wanted::BIAS>(shared, pass, head, query, key);
            FOR_CELL (i) {
                FOR_CELL (j) {
                    sums.at[i][j] += tile.slopes.at[i][j];
                }
            }
        }
    }
    return sums;
}

template <typename T, typename W>
__device__ void store_bias(const Pass &pass, const Head<T> &head, int64_t query, int64_t key,
                           W gradient) {
    if (query >= pass.flash.bias_rows || key >= pass.flash.keys)
        return;
    if (pass.flash.bias_dtype == pass.flash.dtype)
        static_cast<T *>(pass.tensors.dbias)[head.bias_at(query, key)] = T(gradient);
    else
        static_cast<W *>(pass.tensors.dbias)[head.bias_at(query, key)] = gradient;
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    differentiate_bias(const __grid_constant__ Pass pass, int64_t count) {
    using W = Wide<T>;
    __shared__ Shared<W> shared;
    const Flash &flash = pass.flash;
    for (int64_t work = blockIdx.x; work < count; work += gridDim.x) {
        int64_t rest = work, key = take(rest, tiles_in(flash.keys, TILE<W>)) * TILE<W>;
        int64_t query = take(rest, tiles_in(flash.bias_rows, TILE<W>)) * TILE<W>;
        Head<T> head = {flash, rest / flash.bias_heads, rest % flash.bias_heads};
        Cells<W> sums = sum_for_bias(shared, pass, head, query, key);
        FOR_CELL (i) {
            W total = 0;
            FOR_CELL (j) {
                total += sums.at[i][j];
            }
            total = sum_across<SIDE>(total);
            FOR_CELL (j) {
                store_bias(pass, head, query + cell_column<W>(j), key + cell_row<W>(i),
                           flash.bias_rows == 1 ? total : sums.at[i][j]);
            }
        }
    }
}

template <typename T> void launch_passes(const Pass &pass, cudaStream_t stream) {
    using W = Wide<T>;
    const Flash &flash = pass.flash;
    auto launch = [&](void (*kernel)(Pass, int64_t), int64_t count) {
        kernel<<<blocks_for(count), BLOCK_THREADS, 0, stream>>>(pass, count);
    };
    int64_t heads = flash.batch * flash.heads, key_tiles = tiles_in(flash.keys, TILE<W>);
    launch(total_rows<T>, heads * tiles_in(flash.queries, TILE<W>));
    if (pass.tensors.dq)
        launch(differentiate_queries<T>,
               heads * tiles_in(flash.queries, TILE<W>) * tiles_in(flash.head_size, BAND<W>));
    if (pass.tensors.dk || pass.tensors.dv)
        launch(differentiate_keys<T>,
               flash.batch * flash.key_heads * key_tiles * tiles_in(widest_head(flash), BAND<W>));
    if (pass.tensors.dbias)
        launch(differentiate_bias<T>, flash.bias_items * flash.bias_heads *
                                          tiles_in(flash.bias_rows, TILE<W>) * key_tiles);
}

} // namespace

cudaError_t flash_launch_backward(const Flash *flash, const FlashTensors *tensors, void *workspace,
                                  cudaStream_t stream) {
    return with_float_type(flash->dtype, [&](auto zero) {
        launch_passes<decltype(zero)>({*flash, *tensors, workspace}, stream);
    });
}
