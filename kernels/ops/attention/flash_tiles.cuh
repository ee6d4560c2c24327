// What the flash kernels are made of: square tiles of scores, spread over a block's registers, and
// the two products that make and use them.
//
// A block is SIDE x SIDE threads, each of which holds CELL x CELL scores. Operands pass through
// shared memory DEPTH at a time, so its size does not depend on the head's. There the summed index
// comes first, so a thread reads its CELL operands in one 16-byte load.
#pragma once

#include <math.h>

#include "kernels/cuda/common.cuh"
#include "kernels/ops/attention/launchers.h"

constexpr int WARP = 32, SIDE = 16, DEPTH = 32;
static_assert(SIDE * SIDE == BLOCK_THREADS);

template <typename T> using Wide = typename Widened<T>::Type;
template <typename W> constexpr int CELL = 16 / sizeof(W);
template <typename W> constexpr int TILE = SIDE *CELL<W>;

// A block writes this many tiles' width of a head. Wider heads take several blocks.
constexpr int BAND_TILES = 2;
template <typename W> constexpr int BAND = BAND_TILES *TILE<W>;

#define FOR_CELL(i) _Pragma("unroll") for (int i = 0; i < CELL<W>; i++)
#define FOR_BAND(t) _Pragma("unroll") for (int t = 0; t < BAND_TILES; t++)

template <typename W> struct alignas(16) Run { W at[CELL<W>]; };
template <typename W> struct Cells { W at[CELL<W>][CELL<W>]; };
template <typename W> struct Band { Cells<W> tiles[BAND_TILES]; };

// Each line has one run to spare, which spreads a column over the banks.
template <typename W> struct Shared {
    Run<W> left[TILE<W>][SIDE + 1];
    Run<W> right[DEPTH][SIDE + 1];
};

__device__ inline int thread_row() {
    return threadIdx.x / SIDE;
}

__device__ inline int thread_column() {
    return threadIdx.x % SIDE;
}

// Where the thread's cells lie in a tile.
template <typename W> __device__ int cell_row(int i) {
    return thread_row() * CELL<W> + i;
}

template <typename W> __device__ int cell_column(int j) {
    return thread_column() * CELL<W> + j;
}

__host__ __device__ inline int64_t tiles_in(int64_t size, int tile) {
    return (size + tile - 1) / tile;
}

__device__ inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

// Takes the digit of base `count` off a work item's number.
__device__ inline int64_t take(int64_t &number, int64_t count) {
    int64_t digit = number % count;
    number /= count;
    return digit;
}

inline unsigned blocks_for(int64_t items) {
    return grid_for(items * BLOCK_THREADS);
}

// One head of a tensor, from some row on. It reads as zeros beyond its edges.
template <typename T> struct Matrix {
    T *data;
    int64_t stride, rows, columns;

    __device__ Matrix from_row(int64_t row) const {
        return {data + row * stride, stride, rows - row, columns};
    }
    __device__ Wide<T> read(int64_t row, int64_t column) const {
        return row < rows && column < columns ? Wide<T>(data[row * stride + column]) : 0;
    }
};

// The matrices of one head of the queries, among `tensors` or their gradients.
template <typename T> struct Head {
    const Flash &flash;
    int64_t item, index;

    __device__ Matrix<T> matrix(const void *tensor, HeadStrides strides, int64_t head, int64_t rows,
                                int64_t columns) const {
        T *data = static_cast<T *>(const_cast<void *>(tensor));
        return {data + item * strides.item + head * strides.head, strides.row, rows, columns};
    }
    __device__ int64_t key_head() const {
        return index / (flash.heads / flash.key_heads);
    }
    __device__ Matrix<T> q(const void *tensor) const {
        return matrix(tensor, flash.q, index, flash.queries, flash.head_size);
    }
    __device__ Matrix<T> y(const void *tensor) const {
        return matrix(tensor, flash.y, index, flash.queries, flash.value_size);
    }
    __device__ Matrix<T> k(const void *tensor) const {
        return matrix(tensor, flash.k, key_head(), flash.keys, flash.head_size);
    }
    __device__ Matrix<T> v(const void *tensor) const {
        return matrix(tensor, flash.v, key_head(), flash.keys, flash.value_size);
    }
    // A query's place among all the rows, as in `lse`.
    __device__ int64_t row(int64_t query) const {
        return (item * flash.heads + index) * flash.queries + query;
    }
    __device__ int64_t bias_at(int64_t query, int64_t key) const {
        return item * flash.bias.item + index * flash.bias.head + query * flash.bias.row + key;
    }
    __device__ Wide<T> bias(const void *tensor, int64_t query, int64_t key) const {
        if (flash.bias_dtype == flash.dtype)
            return Wide<T>(static_cast<const T *>(tensor)[bias_at(query, key)]);
        return static_cast<const Wide<T> *>(tensor)[bias_at(query, key)];
    }
    // How many keys the queries before `end` see.
    __device__ int64_t keys_before(int64_t end) const {
        return smaller(flash.keys, smaller(end, flash.queries) + flash.diagonal);
    }
};

// A score, which is minus infinity where it is masked, and its derivative by the dot product.
template <typename W> struct Score { W value, slope; };

template <typename T, typename W>
__device__ Score<W> score_of(const Head<T> &head, const void *bias, int64_t query, int64_t key,
                             W product) {
    const Flash &flash = head.flash;
    if (query >= flash.queries || key >= flash.keys || key > query + flash.diagonal)
        return {W(-INFINITY), 0};
    W scale = W(flash.scale), softcap = W(flash.softcap);
    Score<W> score = {scale * product, scale};
    if (softcap != 0) {
        W squashed = tanh(score.value / softcap);
        score = {softcap * squashed, scale * (1 - squashed * squashed)};
    }
    if (bias)
        score.value += head.bias(bias, query, key);
    return score;
}

// Copies DEPTH columns of a tile's rows, each into a line. A warp takes 8 columns of 4 rows at a
// time: whole sectors of the source, and distinct banks.
template <typename T, typename W>
__device__ void stage_columns(Run<W> (*lines)[SIDE + 1], const Matrix<T> &source, int64_t first) {
    constexpr int ACROSS = 8;
#pragma unroll
    for (int top = 0; top < TILE<W>; top += BLOCK_THREADS / ACROSS) {
        int row = top + threadIdx.x / ACROSS;
#pragma unroll
        for (int left = 0; left < DEPTH; left += ACROSS) {
            int column = left + threadIdx.x % ACROSS;
            lines[column][row / CELL<W>].at[row % CELL<W>] = source.read(row, first + column);
        }
    }
}

// Copies a tile's width of DEPTH rows, each into a line.
template <typename T, typename W>
__device__ void stage_rows(Run<W> (*lines)[SIDE + 1], const Matrix<T> &source, int64_t first) {
    int column = threadIdx.x % TILE<W>;
#pragma unroll
    for (int top = 0; top < DEPTH; top += BLOCK_THREADS / TILE<W>) {
        int row = top + threadIdx.x / TILE<W>;
        lines[row][column / CELL<W>].at[column % CELL<W>] = source.read(row, first + column);
    }
}

template <typename W>
__device__ void add_products(Cells<W> &sums, Run<W> (*left)[SIDE + 1], Run<W> (*right)[SIDE + 1]) {
#pragma unroll 8
    for (int line = 0; line < DEPTH; line++) {
        Run<W> a = left[line][thread_row()], b = right[line][thread_column()];
        FOR_CELL (i) {
            FOR_CELL (j) {
                sums.at[i][j] += a.at[i] * b.at[j];
            }
        }
    }
}

// The tile of dot products of a's first rows with b's.
template <typename T, typename W>
__device__ Cells<W> dot_rows(Shared<W> &shared, const Matrix<T> &a, const Matrix<T> &b) {
    Cells<W> sums = {};
    for (int64_t first = 0; first < a.columns; first += DEPTH) {
        stage_columns(shared.left, a, first);
        stage_columns(shared.right, b, first);
        __syncthreads();
        add_products(sums, shared.left, shared.right);
        __syncthreads();
    }
    return sums;
}

// Adds the tile of weights times b's first rows to the band that starts at b's column `first`.
template <typename T, typename W>
__device__ void mix_rows(Shared<W> &shared, Band<W> &band, const Cells<W> &weights,
                         const Matrix<T> &b, int64_t first) {
    if (first >= b.columns)
        return;
    FOR_CELL (j) {
        Run<W> run;
        FOR_CELL (i) {
            run.at[i] = weights.at[i][j];
        }
        shared.left[cell_column<W>(j)][thread_row()] = run;
    }
    FOR_BAND (t) {
        for (int top = 0; top < TILE<W> && first + t * TILE<W> < b.columns; top += DEPTH) {
            stage_rows(shared.right, b.from_row(top), first + t * TILE<W>);
            __syncthreads();
            add_products(band.tiles[t], shared.left + top, shared.right);
            __syncthreads();
        }
    }
}

template <typename T, typename W>
__device__ void store_band(const Matrix<T> &target, int64_t first, const Band<W> &band) {
    FOR_BAND (t) {
        FOR_CELL (i) {
            FOR_CELL (j) {
                int64_t row = cell_row<W>(i), column = first + t * TILE<W> + cell_column<W>(j);
                if (row < target.rows && column < target.columns)
                    target.data[row * target.stride + column] = T(band.tiles[t].at[i][j]);
            }
        }
    }
}

// Both combine the values of LANES neighbouring threads, and give each the result.
template <int LANES, typename W> __device__ W sum_across(W value) {
#pragma unroll
    for (int mask = LANES / 2; mask > 0; mask /= 2)
        value += __shfl_xor_sync(~0U, value, mask);
    return value;
}

template <int LANES, typename W> __device__ W max_across(W value) {
#pragma unroll
    for (int mask = LANES / 2; mask > 0; mask /= 2)
        value = fmax(value, __shfl_xor_sync(~0U, value, mask));
    return value;
}

// The online softmax of a row: its largest score so far, and this thread's part of the sum of its
// weights relative to that.
template <typename W> struct RowSoftmax {
    W top = W(-INFINITY), sum = 0;

    // Turns scores into weights. Returns the factor by which sums of earlier weights must shrink.
    __device__ W weigh(W (&scores)[CELL<W>]) {
        W largest = top;
        FOR_CELL (j) {
            largest = fmax(largest, scores[j]);
        }
        largest = max_across<SIDE>(largest);
        W origin = largest == W(-INFINITY) ? 0 : largest, shrink = exp(top - origin);
        top = largest;
        sum *= shrink;
        FOR_CELL (j) {
            scores[j] = exp(scores[j] - origin);
            sum += scores[j];
        }
        return shrink;
    }
};

// The tile of scores whose corner is that query and key.
template <typename T, typename W>
__device__ Cells<W> score_tile(Shared<W> &shared, const Head<T> &head, const FlashTensors &tensors,
                               int64_t first_query, int64_t first_key) {
    Cells<W> tile = dot_rows(shared, head.q(tensors.q).from_row(first_query),
                             head.k(tensors.k).from_row(first_key));
    W factor = tensors.factor ? *tensors.factor : 1;
    FOR_CELL (i) {
        FOR_CELL (j) {
            int64_t query = first_query + cell_row<W>(i), key = first_key + cell_column<W>(j);
            tile.at[i][j] = score_of(head, tensors.bias, query, key, factor * tile.at[i][j]).value;
        }
    }
    return tile;
}
