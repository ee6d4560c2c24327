// The rotary embedding's kernel: a warp for each head, and a lane for each pair.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/attention/launchers.h"

namespace {

constexpr int WARP = 32;

template <typename T>
__global__ void turn_heads(Rotary rotary, RotaryTensors tensors, FaultSlot fault) {
    using W = typename Widened<T>::Type;
    FOR_EACH_INDEX (index, rotary.rows * WARP) {
        int64_t row = index / WARP, lane = index % WARP, token = rotary_token(&rotary, row);
        int64_t position = tensors.positions ? tensors.positions[token] : token;
        bool known = position >= 0 && position < rotary.cache_rows;
        if (!known)
            raise_fault(fault, position);
        const T *x = static_cast<const T *>(tensors.x) + row * rotary.head_size;
        T *y = static_cast<T *>(tensors.y) + row * rotary.head_size;
        int64_t pairs = known ? rotary.pairs : 0;
        for (int64_t i = lane; i < pairs; i += WARP) {
            int64_t first = i * rotary.pair_step, second = first + rotary.partner;
            W cosine = W(static_cast<const T *>(tensors.cos)[position * pairs + i]);
            W sine = rotary.sign * W(static_cast<const T *>(tensors.sin)[position * pairs + i]);
            W a = W(x[first]), b = W(x[second]);
            y[first] = T(cosine * a - sine * b);
            y[second] = T(sine * a + cosine * b);
        }
        for (int64_t i = 2 * pairs + lane; i < rotary.head_size; i += WARP)
            y[i] = x[i];
    }
}

} // namespace

cudaError_t rotary_launch(const Rotary *rotary, const RotaryTensors *tensors, FaultSlot fault,
                          cudaStream_t stream) {
    return with_float_type(rotary->dtype, [&](auto zero) {
        turn_heads<decltype(zero)>
            <<<grid_for(rotary->rows * WARP), BLOCK_THREADS, 0, stream>>>(*rotary, *tensors, fault);
    });
}
