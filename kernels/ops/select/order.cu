// Order, by one stable radix sort of all rows: an element's row stands above its key, so each row
// keeps its place. A 64-bit key leaves no room for that, and is sorted twice, its low half first.
#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/common.cuh"
#include "kernels/ops/select/launchers.h"

namespace {

struct Scratch {
    uint64_t *keys, *sorted_keys;
    uint32_t *elements, *sorted_elements; // counted over all rows
    void *sorter;
    size_t bytes; // of all but the sorter's own
};

Scratch lay_out(const OrderLayout &layout, void *workspace) {
    constexpr size_t granule = 64; // entries, which keeps each array aligned to 256 bytes
    size_t count = (size_t(layout.rows * layout.length) + granule - 1) / granule * granule;
    Scratch scratch = {};
    auto take = [&](size_t size) {
        uintptr_t start = reinterpret_cast<uintptr_t>(workspace) + scratch.bytes;
        scratch.bytes += count * size;
        return reinterpret_cast<void *>(start);
    };
    scratch.keys = static_cast<uint64_t *>(take(sizeof(uint64_t)));
    scratch.sorted_keys = static_cast<uint64_t *>(take(sizeof(uint64_t)));
    scratch.elements = static_cast<uint32_t *>(take(sizeof(uint32_t)));
    scratch.sorted_elements = static_cast<uint32_t *>(take(sizeof(uint32_t)));
    scratch.sorter = take(0);
    return scratch;
}

__host__ __device__ int digit_bits(const OrderLayout &layout) {
    return layout.bits < 32 ? layout.bits : 32;
}

// With no `memory`, only sets `bytes` to what it needs.
cudaError_t sort(const OrderLayout &layout, const Scratch &scratch, void *memory, size_t &bytes,
                 cudaStream_t stream) {
    int row_bits = layout.rows > 1 ? 64 - __builtin_clzll(uint64_t(layout.rows - 1)) : 0;
    return cub::DeviceRadixSort::SortPairs(
        memory, bytes, scratch.keys, scratch.sorted_keys, scratch.elements, scratch.sorted_elements,
        int(layout.rows * layout.length), 0, digit_bits(layout) + row_bits, stream);
}

// Takes the digit at `shift` of each key, in the order that the sort before left.
__global__ void make_order_keys(OrderLayout layout, Scratch scratch, const void *x, int shift) {
    FOR_EACH_INDEX (at, layout.rows * layout.length) {
        uint32_t element = shift == 0 ? uint32_t(at) : scratch.sorted_elements[at];
        uint64_t row = element / uint32_t(layout.length);
        uint32_t digit = uint32_t(order_key(&layout, x, element) >> shift);
        scratch.keys[at] = (row << digit_bits(layout)) | digit;
        scratch.elements[at] = element;
    }
}

__global__ void take_first(OrderLayout layout, Scratch scratch, int64_t *positions) {
    FOR_EACH_INDEX (at, layout.rows * layout.k) {
        int64_t first = at / layout.k * layout.length;
        positions[at] = int64_t(scratch.sorted_elements[first + at % layout.k]) - first;
    }
}

} // namespace

cudaError_t order_measure(const OrderLayout *layout, size_t *workspace_bytes) {
    Scratch scratch = lay_out(*layout, nullptr);
    size_t sorter_bytes = 0;
    cudaError_t result = sort(*layout, scratch, nullptr, sorter_bytes, nullptr);
    *workspace_bytes = scratch.bytes + sorter_bytes;
    return result;
}

cudaError_t order_launch(const OrderLayout *layout, int64_t *positions, const void *x,
                         void *workspace, size_t workspace_bytes, cudaStream_t stream) {
    Scratch scratch = lay_out(*layout, workspace);
    for (int shift = 0; shift < layout->bits; shift += digit_bits(*layout)) {
        make_order_keys<<<grid_for(layout->rows * layout->length), BLOCK_THREADS, 0, stream>>>(
            *layout, scratch, x, shift);
        size_t sorter_bytes = workspace_bytes - scratch.bytes;
        cudaError_t result = sort(*layout, scratch, scratch.sorter, sorter_bytes, stream);
        if (result != cudaSuccess)
            return result;
    }
    take_first<<<grid_for(layout->rows * layout->k), BLOCK_THREADS, 0, stream>>>(*layout, scratch,
                                                                                 positions);
    return cudaGetLastError();
}
