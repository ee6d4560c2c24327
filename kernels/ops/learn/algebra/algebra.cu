// The algebra's kernels that are bound by memory. Every sum has a fixed order.
#include <algorithm>

#include "kernels/ops/learn/algebra/tiles.cuh"

extern "C" {
#include "kernels/ops/learn/algebra/launchers.h"
}

namespace {

// A block covers `width` columns of one share of the rows, several rows at a time if it is narrow.
struct Survey {
    int64_t rows, columns, shares;
    int width;
};

Survey survey_of(const Table *table) {
    constexpr int BLOCKS = 2048, FEWEST_TURNS = 16;
    int width = 1;
    while (width < table->columns && width < BLOCK_THREADS)
        width *= 2;
    int64_t shares = std::min(parts_of(BLOCKS, parts_of(table->columns, width)),
                              parts_of(table->rows, BLOCK_THREADS / width * FEWEST_TURNS));
    return {table->rows, table->columns, shares, width};
}

// Sums differences from the first row, so that a constant column has exactly its value as mean.
template <typename T>
__global__ void measure_shares(const T *data, Survey survey, double2 *partials) {
    __shared__ double2 sums[BLOCK_THREADS];
    int depth = BLOCK_THREADS / survey.width;
    int64_t column = blockIdx.x * int64_t(survey.width) + threadIdx.x % survey.width;
    double2 sum = {0, 0};
    if (column < survey.columns) {
        double first = data[column];
#pragma unroll 8
        for (int64_t row = blockIdx.y * depth + threadIdx.x / survey.width; row < survey.rows;
             row += survey.shares * depth) {
            double difference = data[row * survey.columns + column] - first;
            sum.x += difference;
            sum.y += difference * difference;
        }
    }
    for (unsigned half = BLOCK_THREADS / 2; half >= unsigned(survey.width); half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half)
            sums[threadIdx.x] = sum;
        __syncthreads();
        if (threadIdx.x < half)
            sum = {sum.x + sums[threadIdx.x + half].x, sum.y + sums[threadIdx.x + half].y};
    }
    if (threadIdx.x < unsigned(survey.width) && column < survey.columns)
        partials[column * survey.shares + blockIdx.y] = sum;
}

// A warp for each column.
template <typename T>
__global__ void measure_total(const T *data, Survey survey, const double2 *partials,
                              double *moments) {
    int64_t column = warp_index();
    if (column >= survey.columns)
        return;
    double sum = 0, squares = 0;
#pragma unroll 8
    for (int64_t share = lane_index(); share < survey.shares; share += WARP) {
        double2 partial = partials[column * survey.shares + share];
        sum += partial.x;
        squares += partial.y;
    }
    double shift = warp_sum(sum) / double(survey.rows);
    double variance = fabs(warp_sum(squares) / double(survey.rows) - shift * shift);
    if (lane_index() == 0) {
        moments[column] = data[column] + shift;
        moments[survey.columns + column] = variance;
    }
}

template <typename T> __global__ void read_centred(const T *data, Centred source, double *block) {
    FOR_EACH_INDEX (index, source.table.rows * source.table.columns)
        block[index] = data[index] - source.means[index % source.table.columns];
}

__global__ void scale_matrix(Matrix source, Scaling scaling, double *target) {
    FOR_EACH_INDEX (index, source.rows * source.columns) {
        double element = scaling.factor == 0 ? 0 : source.data[index] * scaling.factor;
        if (scaling.by_row)
            element *= scaling.by_row[index / source.columns];
        if (scaling.by_column)
            element *= scaling.by_column[index % source.columns];
        target[index] = element;
    }
}

__global__ void shift_diagonal(Matrix square, double addend, double *diagonal) {
    FOR_EACH_INDEX (index, square.rows)
        diagonal[index] = square.data[index * square.columns + index] += addend;
}

__global__ void copy_lower(Matrix wide, double *lower) {
    FOR_EACH_INDEX (index, wide.rows * wide.rows) {
        int64_t row = index / wide.rows, column = index % wide.rows;
        lower[index] = column <= row ? wide.data[row * wide.columns + column] : 0;
    }
}

// A warp for each row.
__global__ void orient_rows(Matrix matrix) {
    if (warp_index() >= matrix.rows)
        return;
    double *row = matrix.data + warp_index() * matrix.columns;
    double largest = 0;
    for (int64_t column = lane_index(); column < matrix.columns; column += WARP)
        largest = fmax(largest, fabs(row[column]));
    largest = warp_largest(largest);
    double leader = 0;
    for (int64_t start = 0; start < matrix.columns && leader == 0; start += WARP) {
        double entry = start + lane_index() < matrix.columns ? row[start + lane_index()] : 0;
        if (unsigned tied = __ballot_sync(WHOLE_WARP, fabs(entry) >= ORIENT_TIE * largest))
            leader = __shfl_sync(WHOLE_WARP, entry, __ffs(tied) - 1);
    }
    for (int64_t column = lane_index(); leader < 0 && column < matrix.columns; column += WARP)
        row[column] = -row[column];
}

} // namespace

int64_t algebra_measure_partials(const Table *table) {
    return 2 * survey_of(table).shares * table->columns;
}

cudaError_t algebra_launch_measure(const Table *table, double *partials, double *moments,
                                   cudaStream_t stream) {
    Survey survey = survey_of(table);
    dim3 grid(unsigned(parts_of(survey.columns, survey.width)), unsigned(survey.shares));
    auto *pairs = reinterpret_cast<double2 *>(partials);
    return with_elements(*table, [&](auto *data) {
        measure_shares<<<grid, BLOCK_THREADS, 0, stream>>>(data, survey, pairs);
        measure_total<<<grid_of_warps(survey.columns), BLOCK_THREADS, 0, stream>>>(data, survey,
                                                                                   pairs, moments);
    });
}

cudaError_t algebra_launch_read(const Centred *table, double *block, cudaStream_t stream) {
    unsigned grid = grid_for(table->table.rows * table->table.columns);
    return with_elements(table->table, [&](auto *data) {
        read_centred<<<grid, BLOCK_THREADS, 0, stream>>>(data, *table, block);
    });
}

cudaError_t algebra_launch_scale(Matrix source, const Scaling *scaling, double *target,
                                 cudaStream_t stream) {
    unsigned grid = grid_for(source.rows * source.columns);
    scale_matrix<<<grid, BLOCK_THREADS, 0, stream>>>(source, *scaling, target);
    return cudaGetLastError();
}

cudaError_t algebra_launch_diagonal(Matrix square, double addend, double *diagonal,
                                    cudaStream_t stream) {
    shift_diagonal<<<grid_for(square.rows), BLOCK_THREADS, 0, stream>>>(square, addend, diagonal);
    return cudaGetLastError();
}

cudaError_t algebra_launch_lower(Matrix wide, double *lower, cudaStream_t stream) {
    copy_lower<<<grid_for(wide.rows * wide.rows), BLOCK_THREADS, 0, stream>>>(wide, lower);
    return cudaGetLastError();
}

cudaError_t algebra_launch_orient(Matrix matrix, cudaStream_t stream) {
    orient_rows<<<grid_of_warps(matrix.rows), BLOCK_THREADS, 0, stream>>>(matrix);
    return cudaGetLastError();
}
