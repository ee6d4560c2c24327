// An optimiser's step on many tensors in one launch. Each block takes one chunk of one tensor, and
// each thread reads all of its elements before it writes any, so a result may replace its input.
#include "kernels/cuda/vectors.cuh"

extern "C" {
#include "kernels/ops/loss/descend_kernel.h"
}

namespace {

constexpr int PARTS = 1 + DESCENT_MOST_STATES;
constexpr int CHUNK_VECTORS = 4 * BLOCK_THREADS;

struct Table {
    unsigned ends[DESCEND_LAUNCH_TENSORS]; // the first block after each tensor's
    DescentTensor tensors[DESCEND_LAUNCH_TENSORS];
    int count;
};

template <typename T> __device__ DESCENT_STEP(step, T, sqrt);

__device__ int find_tensor(const Table &table, unsigned block) {
    int low = 0, high = table.count - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (table.ends[middle] <= block)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Steps item `index` of the tensor, counted in runs of LANES elements.
template <typename T, int LANES>
__device__ void step_item(const Descent &descent, T rate, T push, const DescentTensor &tensor,
                          int64_t index) {
    using Item = Pack<T, LANES>;
    int parts = descent.kind == DESCENT_ADAM ? PARTS : PARTS - 1;
    Item gradient = same_bits<Item>(static_cast<const Bits<Item> *>(tensor.gradient)[index]);
    Item own[PARTS] = {};
#pragma unroll
    for (int k = 0; k < PARTS; k++)
        if (k < parts)
            own[k] = same_bits<Item>(static_cast<const Bits<Item> *>(tensor.before[k])[index]);
#pragma unroll
    for (int i = 0; i < LANES; i++) {
        T element[PARTS] = {own[0].lanes[i], own[1].lanes[i], own[2].lanes[i]};
        step<T>(&descent, rate, push, gradient.lanes[i], element);
#pragma unroll
        for (int k = 0; k < PARTS; k++)
            own[k].lanes[i] = element[k];
    }
#pragma unroll
    for (int k = 0; k < PARTS; k++)
        if (k < parts)
            static_cast<Bits<Item> *>(tensor.after[k])[index] = same_bits<Bits<Item>>(own[k]);
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    descend(Descent descent, const T *rate, const T *push, const __grid_constant__ Table table) {
    constexpr int LANES = VECTOR_BYTES / sizeof(T);
    int which = find_tensor(table, blockIdx.x);
    DescentTensor tensor = table.tensors[which];
    int64_t chunk = blockIdx.x - (which > 0 ? table.ends[which - 1] : 0);
    int64_t vectors = tensor.count / LANES;
    int64_t end = min(vectors, (chunk + 1) * CHUNK_VECTORS);
    T own_rate = *rate, own_push = *push;
    for (int64_t index = chunk * CHUNK_VECTORS + threadIdx.x; index < end; index += BLOCK_THREADS)
        step_item<T, LANES>(descent, own_rate, own_push, tensor, index);
    int64_t straggler = vectors * LANES + threadIdx.x;
    if (chunk == 0 && straggler < tensor.count)
        step_item<T, 1>(descent, own_rate, own_push, tensor, straggler);
}

template <typename T>
void launch(const Descent &descent, const void *rate, const void *push,
            const DescentTensor *tensors, int count, cudaStream_t stream) {
    constexpr int64_t CHUNK = CHUNK_VECTORS * (VECTOR_BYTES / sizeof(T));
    Table table = {};
    unsigned blocks = 0;
    for (int i = 0; i < count; i++) {
        blocks += unsigned((tensors[i].count + CHUNK - 1) / CHUNK);
        table.ends[i] = blocks;
        table.tensors[i] = tensors[i];
    }
    table.count = count;
    if (blocks > 0)
        descend<T><<<blocks, BLOCK_THREADS, 0, stream>>>(descent, static_cast<const T *>(rate),
                                                         static_cast<const T *>(push), table);
}

} // namespace

cudaError_t descend_launch(const Descent *descent, DType dtype, const void *rate, const void *push,
                           const DescentTensor *tensors, int count, cudaStream_t stream) {
    auto launcher = dtype == DTYPE_FP64 ? launch<double> : launch<float>;
    launcher(*descent, rate, push, tensors, count, stream);
    return cudaGetLastError();
}
