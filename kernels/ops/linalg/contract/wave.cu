// Runs a wave of strokes, each in a run of blocks. A thread makes four outputs, so that it has four
// loads in flight and reads each loop once for all of them. The offsets of a sum's terms are the
// same for every output, so a block works them out together, into shared memory.
#include "kernels/ops/linalg/contract/loops.cuh"

namespace {

constexpr int ITEMS = STROKE_ITEMS;
constexpr int TERMS_AT_ONCE = STROKE_THREADS * ITEMS;

template <typename Real> struct alignas(2 * sizeof(Real)) Complex {
    Real real, imaginary;
    __device__ void operator+=(Complex other) {
        real += other.real;
        imaginary += other.imaginary;
    }
};

template <typename T> __device__ void add_product(T &sum, T a, T b) {
    sum += a * b;
}

template <typename Real>
__device__ void add_product(Complex<Real> &sum, Complex<Real> a, Complex<Real> b) {
    sum.real = fma(-a.imaginary, b.imaginary, fma(a.real, b.real, sum.real));
    sum.imaginary = fma(a.imaginary, b.real, fma(a.real, b.imaginary, sum.imaginary));
}

template <typename T> __device__ T from_lane(T value, int distance) {
    return __shfl_xor_sync(~0U, value, distance);
}

template <typename Real> __device__ Complex<Real> from_lane(Complex<Real> value, int distance) {
    return {from_lane(value.real, distance), from_lane(value.imaginary, distance)};
}

// Each thread tries one place, so that a round trip to memory narrows the search 256 times.
__device__ Stroke find_stroke(const WaveArguments &wave) {
    if (wave.stroke_count == 1)
        return wave.first;
    int low = 0;
    for (int span = wave.stroke_count; span > 1;) {
        span = (span + STROKE_THREADS - 1) / STROKE_THREADS;
        const int tried = low + int(threadIdx.x) * span;
        const bool before =
            tried < wave.stroke_count && wave.strokes[tried].first_block <= blockIdx.x;
        low += (__syncthreads_count(before) - 1) * span;
    }
    return wave.strokes[low];
}

// A thread's outputs: where they and their operands start, and how many of them exist.
template <typename T, typename Index> struct Outputs {
    const T *a, *b;
    T *c;
    Index offsets[ITEMS][ROLE_COUNT];
    int count;
    T sums[ITEMS];
};

template <typename T, typename Index> __device__ void permute(Outputs<T, Index> &outputs) {
    for (int item = 0; item < ITEMS; item++)
        if (item < outputs.count)
            outputs.sums[item] = outputs.a[outputs.offsets[item][ROLE_A]];
}

template <bool HAS_B, typename T, typename Index>
__device__ void add_terms(Outputs<T, Index> &outputs, const Index (*terms)[2], int count,
                          int lanes) {
#pragma unroll(sizeof(T) < 16 ? 4 : 2)
    for (int k = threadIdx.x & (lanes - 1); k < count; k += lanes) {
        const Index at_a = terms[k][ROLE_A], at_b = terms[k][ROLE_B];
        T a[ITEMS] = {}, b[ITEMS] = {};
        for (int item = 0; item < ITEMS; item++) {
            if (item < outputs.count)
                a[item] = outputs.a[outputs.offsets[item][ROLE_A] + at_a];
            if (item < outputs.count && HAS_B)
                b[item] = outputs.b[outputs.offsets[item][ROLE_B] + at_b];
        }
        for (int item = 0; item < ITEMS; item++) {
            if (HAS_B)
                add_product(outputs.sums[item], a[item], b[item]);
            else
                outputs.sums[item] += a[item];
        }
    }
}

template <typename T, typename Index>
__device__ void sum_terms(Outputs<T, Index> &outputs, const Stroke &stroke, const Loop *loops,
                          Index first, Index end) {
    __shared__ Index terms[TERMS_AT_ONCE][2];
    for (; first < end; first += TERMS_AT_ONCE) {
        int count = end - first < TERMS_AT_ONCE ? int(end - first) : TERMS_AT_ONCE;
        for (int k = threadIdx.x; k < count; k += STROKE_THREADS) {
            Index offsets[1][ROLE_COUNT];
            locate(loops, stroke.summed_loops, Index(first + k), Index(0), offsets);
            terms[k][ROLE_A] = offsets[0][ROLE_A];
            terms[k][ROLE_B] = offsets[0][ROLE_B];
        }
        __syncthreads();
        if (outputs.b)
            add_terms<true>(outputs, terms, count, stroke.lanes);
        else
            add_terms<false>(outputs, terms, count, stroke.lanes);
        __syncthreads();
    }
}

// Leaves each sum with the first of its lanes.
template <typename T> __device__ void join_lanes(T (&sums)[ITEMS], int lanes) {
    __shared__ T of_warps[ITEMS][STROKE_THREADS / WARP];
    for (int distance = 1; distance < lanes && distance < WARP; distance *= 2)
        for (int item = 0; item < ITEMS; item++)
            sums[item] += from_lane(sums[item], distance);
    if (lanes <= WARP)
        return;
    const int warp = threadIdx.x / WARP;
    for (int item = 0; item < ITEMS; item++)
        if (threadIdx.x % WARP == 0)
            of_warps[item][warp] = sums[item];
    __syncthreads();
    for (int other = 1; other < lanes / WARP && (threadIdx.x & (lanes - 1)) == 0; other++)
        for (int item = 0; item < ITEMS; item++)
            sums[item] += of_warps[item][warp + other];
}

template <typename T, typename Index>
__global__ void __launch_bounds__(STROKE_THREADS)
    wave_kernel(const __grid_constant__ WaveArguments wave) {
    overlap_allow();
    const Stroke stroke = find_stroke(wave);
    const Loop *kept = fetch_loops(wave.loops, stroke), *summed = kept + stroke.kept_loops;
    T *data[ROLE_COUNT];
    find_operands(wave, stroke, kept, data);
    Outputs<T, Index> outputs = {data[ROLE_A], data[ROLE_B], data[ROLE_C]};

    Index block = Index(blockIdx.x - stroke.first_block), first_term = 0,
          end_term = Index(stroke.terms);
    if (stroke.parts > 1) {
        const uint32_t part = uint32_t(block) % stroke.parts;
        block = uint32_t(block) / stroke.parts;
        first_term = Index(stroke.terms * part / stroke.parts);
        end_term = Index(stroke.terms * (part + 1) / stroke.parts);
        outputs.c += part * stroke.outputs;
    }
    const int lane_bits = __ffs(stroke.lanes) - 1;
    const Index step = STROKE_THREADS >> lane_bits;
    const Index first = block * step * ITEMS + (threadIdx.x >> lane_bits);
    for (int item = 0; item < ITEMS; item++)
        outputs.count += first + item * step < Index(stroke.outputs);
    if (outputs.count > 0)
        locate(kept, stroke.kept_loops, first, step, outputs.offsets);

    overlap_wait();
    if (stroke.terms == 1 && !outputs.b) {
        permute(outputs);
    } else {
        sum_terms(outputs, stroke, summed, first_term, end_term);
        join_lanes(outputs.sums, stroke.lanes);
    }
    for (int item = 0; item < ITEMS; item++) {
        if (item >= outputs.count || (threadIdx.x & (stroke.lanes - 1)) != 0)
            continue;
        T *target = outputs.c + outputs.offsets[item][ROLE_C];
        if (stroke.adds)
            outputs.sums[item] += *target;
        *target = outputs.sums[item];
    }
}

template <typename T>
cudaError_t launch(bool wide, unsigned blocks, const WaveArguments &wave, cudaStream_t stream) {
    return overlap_launch(wide ? wave_kernel<T, uint64_t> : wave_kernel<T, uint32_t>,
                          {blocks, STROKE_THREADS, 0, stream, wave.overlaps}, wave);
}

} // namespace

cudaError_t wave_launch(DType dtype, bool wide, int64_t blocks, const WaveArguments *arguments,
                        cudaStream_t stream) {
    if (blocks > INT32_MAX)
        return cudaErrorInvalidValue;
    const unsigned grid = unsigned(blocks);
    switch (dtype) {
    case DTYPE_FP32:
        return launch<float>(wide, grid, *arguments, stream);
    case DTYPE_FP64:
        return launch<double>(wide, grid, *arguments, stream);
    case DTYPE_COMPLEX64:
        return launch<Complex<float>>(wide, grid, *arguments, stream);
    case DTYPE_COMPLEX128:
        return launch<Complex<double>>(wide, grid, *arguments, stream);
    default:
        return launch<unsigned long long>(wide, grid, *arguments, stream);
    }
}
