// ConvolveBytes on Hopper. One thread has the copy engine gather each slice's windows and filters,
// and the warpgroups multiply straight from shared memory, so the loop over terms takes almost no
// instructions. A block keeps its filters and goes down the pixels, tile after tile, and the copies
// run ahead across tiles: for few terms, waiting for them would be most of a tile's time.
#include <algorithm>

#include "kernels/ops/conv/bytes/share.cuh"
#include "kernels/ops/conv/bytes/warpgroup.cuh"

extern "C" {
#include "kernels/ops/conv/bytes/launchers.h"
}

namespace {

constexpr int WARPGROUP = 128, GROUP_PIXELS = 64, PRODUCT_TERMS = 32;
constexpr int SWIZZLE_PERIOD = 1024;

// The stages and their barriers, and the place in them that one party has reached.
struct Ring {
    uint32_t memory, barriers;
    int stage;
    uint32_t parity;

    __device__ uint32_t data(const HopperTile &tile) const {
        return memory + stage * (tile.pixels + tile.filters) * tile.depth;
    }

    __device__ uint32_t barrier() const {
        return barriers + stage * uint32_t(sizeof(uint64_t));
    }

    __device__ void advance(const HopperTile &tile) {
        parity ^= ++stage == tile.stages;
        stage = stage == tile.stages ? 0 : stage;
    }
};

struct Work {
    HopperMaps maps;
    Arguments a;
    HopperTile tile;
    int pixel_step; // from one of a block's tiles to the next
};

struct Producer {
    Ring ring;
    int band, pixel;
    int4 first;
    int term, beside, below;

    __device__ void start_tile(const Work &work) {
        const WindowAxis &down = work.a.conv.window.axes[1], &across = work.a.conv.window.axes[2];
        unsigned line = pixel / unsigned(across.output), image = line / unsigned(down.output);
        int column = int(pixel - line * unsigned(across.output));
        int row = int(line - image * unsigned(down.output));
        first = make_int4(0, column * int(across.stride) - int(across.pad_begin),
                          row * int(down.stride) - int(down.pad_begin), int(image));
        term = beside = below = 0;
    }

    __device__ void start_tap(const Window &window) {
        const WindowAxis &down = window.axes[1], &across = window.axes[2];
        first.x = 0;
        beside += int(across.dilation);
        if (beside == int(across.kernel) * int(across.dilation)) {
            beside = 0;
            below += int(down.dilation);
        }
    }

    __device__ void load_next(const Work &work) {
        const HopperTile &tile = work.tile;
        if (pixel >= work.a.pixels)
            return;
        uint32_t data = ring.data(tile), barrier = ring.barrier();
        barrier_expect(barrier, (tile.pixels + tile.filters) * tile.depth);
        copy_windows(data, barrier, &work.maps.pixels, first, beside, below);
        copy_box(data + tile.pixels * tile.depth, barrier, &work.maps.filters, term, band);
        ring.advance(tile);
        term += tile.depth;
        first.x += tile.depth;
        if (term == work.a.terms) {
            pixel += work.pixel_step;
            start_tile(work);
        } else if (first.x == int(work.a.conv.window.channels)) {
            start_tap(work.a.conv.window);
        }
    }
};

// Fills every stage but one, which stands for the slice before the first.
__device__ Producer start_producing(const Work &work, Ring ring, int pixel, int filter) {
    Producer producer = {};
    producer.ring = ring;
    producer.band = filter / BAND;
    producer.pixel = pixel;
    producer.start_tile(work);
    map_prefetch(&work.maps.pixels);
    map_prefetch(&work.maps.filters);
    for (int stage = 0; stage < work.tile.stages; stage++)
        barrier_create(ring.barriers + stage * sizeof(uint64_t));
    barriers_publish();
    overlap_wait();
    for (int stage = 1; stage < work.tile.stages; stage++)
        producer.load_next(work);
    return producer;
}

template <int GROUPS, int BANDS> struct Sums {
    Share<GROUPS, GROUP_PIXELS> bands[BANDS];

    __device__ void pin() {
#pragma unroll
        for (int i = 0; i < BANDS * GROUPS; i++)
            pin_sums(bands[i / GROUPS].sums[i % GROUPS]);
    }

    template <bool SIGNED, int DEPTH> __device__ void add_slice(uint32_t pixels, uint32_t filters) {
        uint64_t a = describe_matrix(pixels, DEPTH), b = describe_matrix(filters, DEPTH);
        products_begin();
#pragma unroll
        for (int term = 0; term < DEPTH; term += PRODUCT_TERMS) {
#pragma unroll
            for (int i = 0; i < GROUPS; i++)
                multiply_bands<SIGNED, BANDS>(bands[0].sums[i], bands[BANDS - 1].sums[i],
                                              a + (i * GROUP_PIXELS * DEPTH + term) / 16,
                                              b + term / 16);
        }
    }

    // `row` is the warpgroup's first pixel in the tile. The producer is kept in shared memory
    // between tiles, when the epilogue needs every register.
    template <bool SIGNED, int DEPTH>
    __device__ void add_slices(const Work &work, Ring &ring, int row, Producer &kept) {
        bool produces = threadIdx.x == 0;
        Producer producer = {};
        if (produces)
            producer = kept;
        pin();
        int term = 0;
#pragma unroll 1
        do {
            barrier_wait(ring.barrier(), ring.parity);
            uint32_t data = ring.data(work.tile);
            add_slice<SIGNED, DEPTH>(data + row * DEPTH, data + work.tile.pixels * DEPTH);
            products_end();
            products_await<1>();
            __syncthreads(); // all have done with the slice before, so its stage can be refilled
            if (produces)
                producer.load_next(work);
            ring.advance(work.tile);
        } while ((term += DEPTH) < work.a.terms);
        if (produces)
            kept = producer;
        products_await<0>();
        pin();
    }
};

// As many threads as leave each the registers for its sums and its epilogue.
constexpr int resident_threads(int sums) {
    return sums > 64 ? 256 : (sums > 32 ? 512 : 640);
}

template <int WARPGROUPS, int GROUPS, int BANDS, bool SIGNED>
__global__ void __launch_bounds__(WARPGROUPS *WARPGROUP,
                                  resident_threads(32 * GROUPS * BANDS) / (WARPGROUPS * WARPGROUP))
    convolve_bytes_hopper(const __grid_constant__ Work work) {
    extern __shared__ char memory[];
    __shared__ uint64_t barriers[HOPPER_MOST_STAGES];
    __shared__ Producer producer;
    const Arguments &a = work.a;
    const HopperTile &tile = work.tile;
    overlap_allow();
    auto unaligned = uint32_t(__cvta_generic_to_shared(memory));
    Ring ring = {(unaligned + SWIZZLE_PERIOD - 1) / SWIZZLE_PERIOD * SWIZZLE_PERIOD,
                 uint32_t(__cvta_generic_to_shared(barriers)), 0, 0};
    int pixel = int(blockIdx.x) / a.filter_tiles * tile.pixels;
    int filter = int(blockIdx.x) % a.filter_tiles * tile.filters;
    if (threadIdx.x == 0)
        producer = start_producing(work, ring, pixel, filter);
    overlap_wait();
    __syncthreads();

    int warp = __shfl_sync(~0U, int(threadIdx.x) / 32, 0); // so that it is known to be uniform
    int row = warp / 4 * GROUPS * GROUP_PIXELS;
    for (bool is_first = true; pixel < a.pixels; pixel += work.pixel_step, is_first = false) {
        Sums<GROUPS, BANDS> sums = {};
#pragma unroll
        for (int band = 0; band < BANDS; band++) {
            sums.bands[band].start(pixel + row + warp % 4 * 16, filter + band * BAND);
            if (is_first)
                sums.bands[band].prefetch_residual(a, 0);
            sums.bands[band].prefetch_residual(a, work.pixel_step);
        }
        if (tile.depth == 128)
            sums.template add_slices<SIGNED, 128>(work, ring, row, producer);
        else if (tile.depth == 64)
            sums.template add_slices<SIGNED, 64>(work, ring, row, producer);
        else
            sums.template add_slices<SIGNED, 32>(work, ring, row, producer);
#pragma unroll
        for (int band = 0; band < BANDS; band++)
            sums.bands[band].finish(a);
    }
}

using HopperKernel = void (*)(Work);

template <int WARPGROUPS, bool SIGNED> HopperKernel kernel_for(const HopperTile &tile) {
    bool is_tall = tile.pixels > WARPGROUPS * GROUP_PIXELS;
    if (tile.filters == BAND)
        return is_tall ? convolve_bytes_hopper<WARPGROUPS, 2, 1, SIGNED>
                       : convolve_bytes_hopper<WARPGROUPS, 1, 1, SIGNED>;
    return is_tall ? convolve_bytes_hopper<WARPGROUPS, 2, 2, SIGNED>
                   : convolve_bytes_hopper<WARPGROUPS, 1, 2, SIGNED>;
}

template <bool SIGNED> HopperKernel kernel_for(const HopperTile &tile) {
    return tile.warpgroups == 1 ? kernel_for<1, SIGNED>(tile) : kernel_for<2, SIGNED>(tile);
}

} // namespace

cudaError_t byte_conv_launch_hopper(const ByteConv *conv, const HopperTile *tile,
                                    const HopperMaps *maps, const void *const *inputs, void *y,
                                    cudaStream_t stream) {
    constexpr int most_shared = 220 * 1024; // the same for every launch, as threads share a kernel
    Arguments a = arguments_of(*conv, tile->filters, inputs, y);
    HopperKernel kernel =
        conv->x.dtype == DTYPE_INT8 ? kernel_for<true>(*tile) : kernel_for<false>(*tile);
    cudaError_t result =
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared);
    if (result != cudaSuccess)
        return result;
    size_t bytes = size_t(tile->pixels + tile->filters) * tile->depth * tile->stages;
    int fitting = std::max(tile->blocks / a.filter_tiles, 1);
    int down = std::min((a.pixels + tile->pixels - 1) / tile->pixels, fitting);
    OverlapLaunch launch = {unsigned(down * a.filter_tiles), unsigned(tile->warpgroups * WARPGROUP),
                            bytes + SWIZZLE_PERIOD, stream, true};
    return overlap_launch(kernel, launch, Work{*maps, a, *tile, down * tile->pixels});
}
