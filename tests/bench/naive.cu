// Baselines of one thread an output, which share no work. Tensors are BF16, held as plain bits so
// that NVRTC needs no headers.

typedef unsigned short Bits;

static __device__ float load(const Bits *tensor, long long index) {
    return __uint_as_float((unsigned)tensor[index] << 16);
}

static __device__ Bits narrow(float value) {
    return (Bits)((__float_as_uint(value) + 0x8000) >> 16);
}

extern "C" __global__ void layer_norm(Bits *y, long long count, const Bits *x, const Bits *scale,
                                      const Bits *bias, long long width) {
    long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count)
        return;
    long long column = at % width, row = at - column;
    float sum = 0, squares = 0;
    for (int i = 0; i < width; i++) {
        float value = load(x, row + i);
        sum += value;
        squares += value * value;
    }
    float mean = sum / width, variance = squares / width - mean * mean;
    float normal = (load(x, at) - mean) * rsqrtf(variance + 1e-5f);
    y[at] = narrow(normal * load(scale, column) + load(bias, column));
}

// Causal, on [heads, length, size], with a running softmax.
extern "C" __global__ void attention(Bits *y, long long count, const Bits *q, const Bits *k,
                                     const Bits *v, long long length, long long size) {
    long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count)
        return;
    long long column = at % size, query = at - column, head = at - at % (length * size);
    float top = -1e30f, total = 0, sum = 0;
    for (long long key = head; key <= query; key += size) {
        float score = 0;
        for (int i = 0; i < size; i++)
            score += load(q, query + i) * load(k, key + i);
        score *= rsqrtf((float)size);
        float new_top = fmaxf(top, score);
        float fade = expf(top - new_top), weight = expf(score - new_top);
        total = total * fade + weight;
        sum = sum * fade + weight * load(v, key + column);
        top = new_top;
    }
    y[at] = narrow(sum / total);
}
