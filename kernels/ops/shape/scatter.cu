// ScatterAdd without atomics, so that it gives the same bits on every run. A stable sort puts the
// updates of each output row side by side; then each output element is summed by one thread.
// Stretches of CHUNK updates of one row are summed beforehand, so that an index that is very
// common, like a padding token's, does not leave one thread with all the work.
#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/common.cuh"
#include "kernels/ops/shape/launchers.h"

namespace {

constexpr int CHUNK = 64;
constexpr int WIDE = 4; // elements that a thread takes at once, where rows allow

// A key is request * (axis_size + 1) + row, where the row after the last takes bad indices. So
// after sorting, each request still has index_count entries, in the same place.
struct Scratch {
    uint64_t *keys, *sorted_keys;
    uint32_t *positions, *sorted_positions; // within the request
    uint32_t *starts;                       // by key: its first sorted entry
    void *chunk_sums;                       // [requests, outer, index_count / CHUNK, inner]
    void *sorter;
    size_t bytes; // of all but the sorter's own
};

int64_t key_count(const ScatterLayout &layout) {
    return layout.requests * (layout.axis_size + 1);
}

int64_t chunk_rows(const ScatterLayout &layout) {
    return layout.requests * layout.outer * (layout.index_count / CHUNK);
}

Scratch lay_out(const ScatterLayout &layout, void *workspace) {
    constexpr size_t alignment = 256;
    Scratch scratch = {};
    auto take = [&](int64_t count, size_t size) {
        uintptr_t start = reinterpret_cast<uintptr_t>(workspace) + scratch.bytes;
        scratch.bytes += (size_t(count) * size + alignment - 1) / alignment * alignment;
        return reinterpret_cast<void *>(start);
    };
    int64_t count = layout.requests * layout.index_count;
    scratch.keys = static_cast<uint64_t *>(take(count, sizeof(uint64_t)));
    scratch.sorted_keys = static_cast<uint64_t *>(take(count, sizeof(uint64_t)));
    scratch.positions = static_cast<uint32_t *>(take(count, sizeof(uint32_t)));
    scratch.sorted_positions = static_cast<uint32_t *>(take(count, sizeof(uint32_t)));
    scratch.starts = static_cast<uint32_t *>(take(key_count(layout), sizeof(uint32_t)));
    scratch.chunk_sums =
        take(chunk_rows(layout) * layout.inner, dtype_size(dtype_widened(layout.dtype)));
    scratch.sorter = take(0, 0);
    return scratch;
}

// With no `memory`, only sets `bytes` to what it needs.
cudaError_t sort(const ScatterLayout &layout, const Scratch &scratch, void *memory, size_t &bytes,
                 cudaStream_t stream) {
    int bits = 64 - __builtin_clzll(uint64_t(key_count(layout)));
    return cub::DeviceRadixSort::SortPairs(
        memory, bytes, scratch.keys, scratch.sorted_keys, scratch.positions,
        scratch.sorted_positions, int(layout.requests * layout.index_count), 0, bits, stream);
}

__global__ void make_keys(ScatterLayout layout, Scratch scratch, const void *indices,
                          FaultSlot fault) {
    int64_t size = layout.axis_size;
    FOR_EACH_INDEX (entry, layout.requests * layout.index_count) {
        int64_t index = layout.index_type == DTYPE_INT64
                            ? static_cast<const int64_t *>(indices)[entry]
                            : static_cast<const int32_t *>(indices)[entry];
        bool fits = index >= -size && index < size;
        if (!fits)
            raise_fault(fault, index);
        int64_t row = fits ? (index < 0 ? index + size : index) : size;
        scratch.keys[entry] = uint64_t(entry / layout.index_count * (size + 1) + row);
        scratch.positions[entry] = uint32_t(entry % layout.index_count);
    }
}

__global__ void find_starts(Scratch scratch, int64_t keys, uint32_t entries) {
    FOR_EACH_INDEX (key, keys) {
        uint32_t low = 0, high = entries;
        while (low < high) {
            uint32_t middle = low + (high - low) / 2;
            if (scratch.sorted_keys[middle] < uint64_t(key))
                low = middle + 1;
            else
                high = middle;
        }
        scratch.starts[key] = low;
    }
}

template <typename T, int WIDTH> struct alignas(sizeof(T) * WIDTH) Pack {
    T at[WIDTH];

    template <typename Other> __device__ void add(const Pack<Other, WIDTH> other) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            at[i] += T(other.at[i]);
    }
};

template <typename T, int WIDTH> using Sum = Pack<typename Widened<T>::Type, WIDTH>;

// The place of a pack in a tensor [requests, outer, rows, columns].
struct Place {
    int64_t request, block, row, column;
};

__device__ Place locate(const ScatterLayout &layout, int64_t item, int64_t rows, int64_t columns) {
    int64_t line = item / columns, block = line / rows;
    return {block / layout.outer, block, line - block * rows, item - line * columns};
}

// Adds the updates of the request's sorted entries [first, end).
template <typename T, int WIDTH>
__device__ void add_entries(Sum<T, WIDTH> &sum, const ScatterLayout &layout, const Scratch &scratch,
                            const Pack<T, WIDTH> *updates, Place at, int64_t first, int64_t end) {
    const uint32_t *positions = scratch.sorted_positions + at.request * layout.index_count;
    int64_t columns = layout.inner / WIDTH;
#pragma unroll 4
    for (int64_t entry = first; entry < end; entry++)
        sum.add(updates[(at.block * layout.index_count + positions[entry]) * columns + at.column]);
}

template <typename T, int WIDTH>
__global__ void sum_chunks(ScatterLayout layout, Scratch scratch, int64_t count,
                           const Pack<T, WIDTH> *__restrict__ updates) {
    FOR_EACH_INDEX (item, count) {
        Place at = locate(layout, item, layout.index_count / CHUNK, layout.inner / WIDTH);
        int64_t first = at.row * CHUNK;
        const uint64_t *keys = scratch.sorted_keys + at.request * layout.index_count + first;
        if (keys[0] != keys[CHUNK - 1])
            continue;
        Sum<T, WIDTH> sum = {};
        add_entries<T, WIDTH>(sum, layout, scratch, updates, at, first, first + CHUNK);
        static_cast<Sum<T, WIDTH> *>(scratch.chunk_sums)[item] = sum;
    }
}

template <typename T, int WIDTH>
__global__ void sum_rows(ScatterLayout layout, Scratch scratch, int64_t count,
                         const Pack<T, WIDTH> *__restrict__ updates,
                         Pack<T, WIDTH> *__restrict__ output) {
    int64_t columns = layout.inner / WIDTH, chunks = layout.index_count / CHUNK;
    const auto *chunk_sums = static_cast<const Sum<T, WIDTH> *>(scratch.chunk_sums);
    FOR_EACH_INDEX (item, count) {
        Place at = locate(layout, item, layout.axis_size, columns);
        const uint32_t *start = scratch.starts + at.request * (layout.axis_size + 1) + at.row;
        int64_t first = int64_t(start[0]) - at.request * layout.index_count;
        int64_t end = first + int64_t(start[1] - start[0]);
        int64_t first_chunk = (first + CHUNK - 1) / CHUNK, end_chunk = end / CHUNK;

        Sum<T, WIDTH> sum = {};
        if (first_chunk < end_chunk) {
            add_entries<T, WIDTH>(sum, layout, scratch, updates, at, first, first_chunk * CHUNK);
            for (int64_t chunk = first_chunk; chunk < end_chunk; chunk++)
                sum.add(chunk_sums[(at.block * chunks + chunk) * columns + at.column]);
            first = end_chunk * CHUNK;
        }
        add_entries<T, WIDTH>(sum, layout, scratch, updates, at, first, end);
        Pack<T, WIDTH> rounded;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            rounded.at[i] = T(sum.at[i]);
        output[item] = rounded;
    }
}

template <typename T, int WIDTH>
void launch_sums(const ScatterLayout &layout, const Scratch &scratch, void *output,
                 const void *updates, cudaStream_t stream) {
    const auto *from = static_cast<const Pack<T, WIDTH> *>(updates);
    int64_t columns = layout.inner / WIDTH;
    int64_t count = chunk_rows(layout) * columns;
    if (count > 0)
        sum_chunks<T, WIDTH>
            <<<grid_for(count), BLOCK_THREADS, 0, stream>>>(layout, scratch, count, from);
    count = layout.requests * layout.outer * layout.axis_size * columns;
    sum_rows<T, WIDTH><<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
        layout, scratch, count, from, static_cast<Pack<T, WIDTH> *>(output));
}

} // namespace

cudaError_t scatter_measure(const ScatterLayout *layout, size_t *workspace_bytes) {
    Scratch scratch = lay_out(*layout, nullptr);
    size_t sorter_bytes = 0;
    cudaError_t result = sort(*layout, scratch, nullptr, sorter_bytes, nullptr);
    *workspace_bytes = scratch.bytes + sorter_bytes;
    return result;
}

cudaError_t scatter_launch(const ScatterLayout *layout, void *output, const void *updates,
                           const void *indices, void *workspace, size_t workspace_bytes,
                           FaultSlot fault, cudaStream_t stream) {
    Scratch scratch = lay_out(*layout, workspace);
    int64_t entries = layout->requests * layout->index_count, keys = key_count(*layout);
    if (entries > 0) {
        make_keys<<<grid_for(entries), BLOCK_THREADS, 0, stream>>>(*layout, scratch, indices,
                                                                   fault);
        size_t sorter_bytes = workspace_bytes - scratch.bytes;
        cudaError_t result = sort(*layout, scratch, scratch.sorter, sorter_bytes, stream);
        if (result != cudaSuccess)
            return result;
    }
    find_starts<<<grid_for(keys), BLOCK_THREADS, 0, stream>>>(scratch, keys, uint32_t(entries));
    return with_float_type(layout->dtype, [&](auto zero) {
        using T = decltype(zero);
        if (layout->inner % WIDE == 0)
            launch_sums<T, WIDE>(*layout, scratch, output, updates, stream);
        else
            launch_sums<T, 1>(*layout, scratch, output, updates, stream);
    });
}
