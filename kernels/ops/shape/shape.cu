// The GPU kernels that move data. They know elements only by their size.
#include "kernels/cuda/overlap.cuh"
#include "kernels/ops/shape/launchers.h"

namespace {

// Calls `launch` with a value of `bytes` bytes, and one of the narrowest type that can count to
// `count`: these kernels divide to find coordinates, which costs several times more in 64 bits.
template <typename Launcher>
cudaError_t with_element_and_counter(int bytes, int64_t count, Launcher launch) {
    auto with_counter = [&](auto element) {
        return count <= INT32_MAX ? result_of_launch(launch, element, uint32_t())
                                  : result_of_launch(launch, element, uint64_t());
    };
    switch (bytes) {
    case 1:
        return with_counter(uint8_t());
    case 2:
        return with_counter(uint16_t());
    case 4:
        return with_counter(uint32_t());
    case 8:
        return with_counter(uint64_t());
    case 16:
        return with_counter(uint4());
    default:
        return cudaErrorInvalidValue;
    }
}

struct Offsets {
    int64_t source, target;
};

// Where element `index`, counted in row-major order over the copy's shape, lies on each side.
template <typename Counter> __device__ Offsets locate(const StridedCopy &copy, Counter index) {
    Offsets at = {copy.source_offset, copy.target_offset};
    for (int axis = copy.shape.rank - 1; axis >= 0; axis--) {
        Counter size = Counter(copy.shape.dims[axis]);
        Counter rest = axis == 0 ? 0 : index / size;
        int64_t position = int64_t(index - rest * size);
        at.source += position * copy.source_strides[axis];
        at.target += position * copy.target_strides[axis];
        index = rest;
    }
    return at;
}

template <typename T, typename Counter>
__global__ void copy_elements(const __grid_constant__ StridedCopy copy, int64_t count,
                              T *__restrict__ target, const T *__restrict__ source) {
    FOR_EACH_INDEX (index, count) {
        Offsets at = locate(copy, Counter(index));
        target[at.target] = source[at.source];
    }
}

constexpr int TILE = 32;
constexpr int TILE_PASS = BLOCK_THREADS / TILE; // lines of a tile that a block moves at once

// A copy whose source is contiguous along one axis (rows) and whose target is along another
// (columns), cut into tiles over those two.
struct Tiling {
    StridedCopy corners; // each tile's first element
    int row_axis;
    int64_t rows, columns;
    int64_t target_row_stride, source_column_stride;
    int64_t tiles_in_row_step; // how many tiles are counted between one row of tiles and the next
};

// Passing through shared memory lets a warp both read and write neighbouring elements. The extra
// column puts the elements of a column in different banks.
template <typename T, typename Counter>
__global__ void copy_tiles(const __grid_constant__ Tiling tiling, int64_t tile_count,
                           T *__restrict__ target, const T *__restrict__ source) {
    __shared__ T tile[TILE][TILE + 1];
    const Shape &tiles = tiling.corners.shape;
    int lane = int(threadIdx.x % TILE), first_line = int(threadIdx.x / TILE);

    for (int64_t index = blockIdx.x; index < tile_count; index += gridDim.x) {
        Offsets at = locate(tiling.corners, Counter(index));
        Counter tile_row = Counter(index) / Counter(tiling.tiles_in_row_step) %
                           Counter(tiles.dims[tiling.row_axis]);
        Counter tile_column = Counter(index) % Counter(tiles.dims[tiles.rank - 1]);
        int64_t rows_left = tiling.rows - int64_t(tile_row) * TILE;
        int64_t columns_left = tiling.columns - int64_t(tile_column) * TILE;

#pragma unroll
        for (int pass = 0; pass < TILE; pass += TILE_PASS) {
            int column = first_line + pass;
            if (column < columns_left && lane < rows_left)
                tile[column][lane] =
                    source[at.source + column * tiling.source_column_stride + lane];
        }
        __syncthreads();
#pragma unroll
        for (int pass = 0; pass < TILE; pass += TILE_PASS) {
            int row = first_line + pass;
            if (row < rows_left && lane < columns_left)
                target[at.target + row * tiling.target_row_stride + lane] = tile[lane][row];
        }
        __syncthreads();
    }
}

// The axis to tile against the last, or -1 where tiles would not help or be mostly empty.
int tiled_axis(const StridedCopy &copy) {
    constexpr int64_t shortest_side = TILE / 4;
    int last = copy.shape.rank - 1;
    if (copy.source_strides[last] <= 1 || copy.target_strides[last] != 1 ||
        copy.shape.dims[last] < shortest_side)
        return -1;
    for (int axis = 0; axis < last; axis++) {
        if (copy.source_strides[axis] == 1 && copy.shape.dims[axis] >= shortest_side)
            return axis;
    }
    return -1;
}

Tiling make_tiling(const StridedCopy &copy, int row_axis) {
    int last = copy.shape.rank - 1;
    Tiling tiling = {};
    tiling.corners = copy;
    tiling.row_axis = row_axis;
    tiling.rows = copy.shape.dims[row_axis];
    tiling.columns = copy.shape.dims[last];
    tiling.target_row_stride = copy.target_strides[row_axis];
    tiling.source_column_stride = copy.source_strides[last];
    const int tiled_axes[] = {row_axis, last};
    for (int axis : tiled_axes) {
        tiling.corners.shape.dims[axis] = (copy.shape.dims[axis] + TILE - 1) / TILE;
        tiling.corners.source_strides[axis] *= TILE;
        tiling.corners.target_strides[axis] *= TILE;
    }
    tiling.tiles_in_row_step = shape_span(&tiling.corners.shape, row_axis + 1, last + 1);
    return tiling;
}

template <typename T, typename Counter>
__global__ void gather_elements(GatherLayout layout, int64_t count, T *output, const T *data,
                                const void *indices, FaultSlot fault) {
    Counter run_length = Counter(layout.run_bytes / sizeof(T));
    Counter index_count = Counter(layout.index_count), outer = Counter(layout.outer);
    int64_t size = layout.axis_size;
    overlap_wait();
    overlap_allow();
    FOR_EACH_INDEX (element, count) {
        Counter run = Counter(element) / run_length, within = Counter(element) % run_length;
        Counter block = run / index_count;
        Counter position = block / outer * index_count + run % index_count;
        int64_t index = layout.index_type == DTYPE_INT64
                            ? static_cast<const int64_t *>(indices)[position]
                            : static_cast<const int32_t *>(indices)[position];
        if (index >= -size && index < size) {
            int64_t first_run = int64_t(layout.shared_data ? block % outer : block) * size;
            int64_t picked = first_run + (index < 0 ? index + size : index);
            output[element] = data[picked * int64_t(run_length) + int64_t(within)];
            continue;
        }
        output[element] = T();
        if (within == 0 && block % outer == 0)
            raise_fault(fault, index);
    }
}

} // namespace

cudaError_t strided_copy_launch(const StridedCopy *copy, void *target, const void *source,
                                cudaStream_t stream) {
    int64_t count = shape_count(&copy->shape);
    int row_axis = tiled_axis(*copy);
    return with_element_and_counter(copy->element_bytes, count, [&](auto element, auto counter) {
        using T = decltype(element);
        using Counter = decltype(counter);
        T *to = static_cast<T *>(target);
        const T *from = static_cast<const T *>(source);
        if (row_axis < 0) {
            copy_elements<T, Counter>
                <<<grid_for(count), BLOCK_THREADS, 0, stream>>>(*copy, count, to, from);
            return;
        }
        Tiling tiling = make_tiling(*copy, row_axis);
        int64_t tiles = shape_count(&tiling.corners.shape);
        copy_tiles<T, Counter><<<grid_for(tiles * BLOCK_THREADS), BLOCK_THREADS, 0, stream>>>(
            tiling, tiles, to, from);
    });
}

cudaError_t gather_launch(const GatherLayout *layout, void *output, const void *data,
                          const void *indices, FaultSlot fault, cudaStream_t stream) {
    int bytes = WIDEST_ELEMENT_BYTES;
    while (layout->run_bytes % bytes != 0)
        bytes /= 2;
    int64_t runs = layout->requests * layout->outer * layout->index_count;
    int64_t count = runs * (layout->run_bytes / bytes);
    return with_element_and_counter(bytes, count, [&](auto element, auto counter) {
        using T = decltype(element);
        return overlap_launch(gather_elements<T, decltype(counter)>,
                              {grid_for(count), BLOCK_THREADS, 0, stream, true}, *layout, count,
                              static_cast<T *>(output), static_cast<const T *>(data), indices,
                              fault);
    });
}
