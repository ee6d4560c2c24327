// ConvolveBytes on Hopper. One thread has the copy engine gather each slice's windows and filters,
// and the warpgroups multiply straight from shared memory, so the loop over terms takes almost no
// instructions. A multiprocessor holds several blocks, whose loads, products and epilogues overlap.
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
    uint32_t memory, barriers, stage_bytes;
    int count, stage = 0;
    uint32_t parity = 0;

    __device__ uint32_t data() const {
        return memory + stage * stage_bytes;
    }

    __device__ uint32_t barrier() const {
        return barriers + stage * uint32_t(sizeof(uint64_t));
    }

    __device__ void advance() {
        parity ^= ++stage == count;
        stage = stage == count ? 0 : stage;
    }
};

struct Producer {
    Ring ring;
    int4 first;
    int band, term = 0, beside = 0, below = 0;

    __device__ Producer(const Arguments &a, Ring stages, unsigned pixel, int filter)
        : ring(stages), band(filter / BAND) {
        const WindowAxis &down = a.conv.window.axes[1], &across = a.conv.window.axes[2];
        unsigned line = pixel / unsigned(across.output), image = line / unsigned(down.output);
        int column = int(pixel - line * unsigned(across.output));
        int row = int(line - image * unsigned(down.output));
        first = make_int4(0, column * int(across.stride) - int(across.pad_begin),
                          row * int(down.stride) - int(down.pad_begin), int(image));
    }

    __device__ void load_next(const Arguments &a, const HopperTile &tile, const HopperMaps &maps) {
        if (term == a.terms)
            return;
        barrier_expect(ring.barrier(), ring.stage_bytes);
        copy_windows(ring.data(), ring.barrier(), &maps.pixels, first, beside, below);
        copy_box(ring.data() + tile.pixels * tile.depth, ring.barrier(), &maps.filters, term, band);
        ring.advance();
        term += tile.depth;
        first.x += tile.depth;
        if (first.x < int(a.conv.window.channels))
            return;
        const WindowAxis &down = a.conv.window.axes[1], &across = a.conv.window.axes[2];
        first.x = 0;
        beside += int(across.dilation);
        if (beside == int(across.kernel) * int(across.dilation)) {
            beside = 0;
            below += int(down.dilation);
        }
    }
};

template <int GROUPS, int BANDS> struct Sums {
    Share<GROUPS, GROUP_PIXELS> bands[BANDS];

    __device__ void pin() {
#pragma unroll
        for (int i = 0; i < BANDS * GROUPS; i++)
            pin_sums(bands[i / GROUPS].sums[i % GROUPS]);
    }

    template <bool SIGNED, int DEPTH>
    __device__ void add_slice(uint32_t pixels, uint32_t filters, bool is_first) {
        uint64_t a = describe_matrix(pixels, DEPTH), b = describe_matrix(filters, DEPTH);
        products_begin();
#pragma unroll
        for (int term = 0; term < DEPTH; term += PRODUCT_TERMS) {
#pragma unroll
            for (int i = 0; i < GROUPS; i++)
                multiply_bands<SIGNED, BANDS>(bands[0].sums[i], bands[BANDS - 1].sums[i],
                                              a + (i * GROUP_PIXELS * DEPTH + term) / 16,
                                              b + term / 16, term > 0 || !is_first);
        }
    }

    // `row` is the warpgroup's first pixel in the tile, and `filter_row` the first after them all.
    template <bool SIGNED, int DEPTH, typename Refill>
    __device__ void add_slices(Ring ring, int terms, int row, int filter_row, Refill refill) {
        int term = 0;
#pragma unroll 1
        do {
            barrier_wait(ring.barrier(), ring.parity);
            add_slice<SIGNED, DEPTH>(ring.data() + row * DEPTH, ring.data() + filter_row * DEPTH,
                                     term == 0);
            products_end();
            products_await<1>();
            __syncthreads(); // all have done with the slice before, so its stage can be refilled
            if (term > 0)
                refill();
            ring.advance();
        } while ((term += DEPTH) < terms);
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
    convolve_bytes_hopper(const __grid_constant__ HopperMaps maps,
                          const __grid_constant__ Arguments a, HopperTile tile) {
    extern __shared__ char memory[];
    __shared__ uint64_t barriers[HOPPER_MOST_STAGES];
    overlap_allow();
    auto unaligned = uint32_t(__cvta_generic_to_shared(memory));
    Ring ring = {(unaligned + SWIZZLE_PERIOD - 1) / SWIZZLE_PERIOD * SWIZZLE_PERIOD,
                 uint32_t(__cvta_generic_to_shared(barriers)),
                 uint32_t((tile.pixels + tile.filters) * tile.depth), tile.stages};
    int first_pixel = int(blockIdx.x) / a.filter_tiles * tile.pixels;
    int first_filter = int(blockIdx.x) % a.filter_tiles * tile.filters;
    Producer producer(a, ring, first_pixel, first_filter);
    bool produces = threadIdx.x == 0;
    if (produces) {
        map_prefetch(&maps.pixels);
        map_prefetch(&maps.filters);
        for (int stage = 0; stage < tile.stages; stage++)
            barrier_create(ring.barriers + stage * sizeof(uint64_t));
        barriers_publish();
    }
    overlap_wait();
    for (int stage = 0; produces && stage < tile.stages; stage++)
        producer.load_next(a, tile, maps);

    int warp = __shfl_sync(~0U, int(threadIdx.x) / 32, 0); // so that it is known to be uniform
    int row = warp / 4 * GROUPS * GROUP_PIXELS;
    Sums<GROUPS, BANDS> sums; // clearing them would make the compiler wait for every product
#pragma unroll
    for (int band = 0; band < BANDS; band++)
        sums.bands[band].start(a, first_pixel + row + warp % 4 * 16, first_filter + band * BAND);
    __syncthreads();

    auto refill = [&] {
        if (produces)
            producer.load_next(a, tile, maps);
    };
    if (tile.depth == 128)
        sums.template add_slices<SIGNED, 128>(ring, a.terms, row, tile.pixels, refill);
    else if (tile.depth == 64)
        sums.template add_slices<SIGNED, 64>(ring, a.terms, row, tile.pixels, refill);
    else
        sums.template add_slices<SIGNED, 32>(ring, a.terms, row, tile.pixels, refill);
#pragma unroll
    for (int band = 0; band < BANDS; band++)
        sums.bands[band].finish(a);
}

using HopperKernel = void (*)(HopperMaps, Arguments, HopperTile);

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
    OverlapLaunch launch = {blocks_for(a, tile->pixels), unsigned(tile->warpgroups * WARPGROUP),
                            bytes + SWIZZLE_PERIOD, stream, true};
    return overlap_launch(kernel, launch, *maps, a, *tile);
}
