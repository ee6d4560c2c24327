// The search for cuts: by histograms, or in a small branch by trying every one.
//
// As in scikit-learn, a branch whose max_features features are all constant looks further, as far
// as the first that varies. Its first task sees to that.
#include "kernels/ops/learn/forest/cuda/histogram.cuh"

namespace {

__device__ Extent merge_extents(Extent a, Extent b) {
    return {min(a.lowest, b.lowest), max(a.beyond, b.beyond), a.has_missing | b.has_missing};
}

__global__ void __launch_bounds__(MOST_THREADS)
    forest_search_bins(const __grid_constant__ Batch batch, Slice slice) {
    const Training &training = batch.training;
    uint32_t task = slice.tasks ? uint32_t(slice.tasks[blockIdx.x]) : blockIdx.x;
    Branch branch = slice.branches[task / slice.shares];
    const Sample *samples = batch.samples + branch.start;
    uint32_t slot = task % slice.shares, end_slot = slot == 0 ? training.features : slot + 1;
    const uint32_t *ranks;
    Extent extent;
    for (;; slot++) {
        ranks = ranks_of(&training, feature_at(&training, seed_of(batch, branch), slot));
        extent = extent_empty();
        for_each_loaded(
            threadIdx.x, branch.count, blockDim.x,
            [&](uint32_t i) { return ranks[samples[i].row]; },
            [&](uint32_t, uint32_t rank) { extent_add(&extent, rank); });
        extent = block_reduce(extent, extent_empty(),
                              [](Extent a, Extent b) { return merge_extents(a, b); });
        if (extent_varies(extent) || slot + 1 == end_slot)
            break;
    }
    Cut best = cut_none();
    uint32_t trials = extent_varies(extent) ? 1 + extent.has_missing : 0;
    for (uint32_t missing_left = 0; missing_left < trials; missing_left++) {
        auto load = [&](uint32_t i) {
            Sample sample = samples[i];
            return Keyed{sample, ranks[sample.row] + missing_left};
        };
        Cut trial = {0, 0, slot, missing_left, 0};
        best = cut_better(best, search_window(training, samples, branch.count,
                                              window_of(extent, trial), trial, load));
    }
    if (threadIdx.x == 0)
        slice.cuts[task] = best;
}

// A small branch's pairs of a feature and a sample are spread over the threads, a tile at a time,
// so that even two samples keep them busy. Each thread weighs the cut at its pair's key by going
// through all the samples, which at this size costs less than sorting them.
constexpr uint32_t SMALL_THREADS = 64, TILE_PAIRS = 4 * EXACT_ROWS;
constexpr uint32_t TALLY_ROW = 1 << 16; // a tally holds rows above weight

struct Tile {
    Sample samples[EXACT_ROWS];
    Sample pairs[TILE_PAIRS];     // the sample, with the rank in place of its row
    uint8_t run_ends[EXACT_ROWS]; // by sample: where its class ends
    uint32_t features[SMALL_THREADS];
};

__device__ Sides weigh_cut(const Training &training, const Tile &tile, const Sample *pairs,
                           uint32_t count, uint32_t missing_left, uint32_t threshold) {
    Sides sides = {};
    if (training.classes == 0) {
        uint32_t tally = 0;
#pragma unroll 4
        for (uint32_t i = 0; i < count; i++) {
            Sample pair = pairs[i];
            uint32_t is_left = pair.row + missing_left <= threshold;
            uint32_t weight = is_left ? pair.weight : 0;
            tally += weight + is_left * TALLY_ROW;
            sides.left += uint64_t(weight) * uint32_t(pair.label);
        }
        return {tally / TALLY_ROW, tally % TALLY_ROW, sides.left, 0};
    }
    for (uint32_t i = 0; i < count;) {
        uint32_t tally = 0, class_tally = 0, end = tile.run_ends[i];
#pragma unroll 4
        for (; i < end; i++) {
            Sample pair = pairs[i];
            class_tally += TALLY_ROW | pair.weight;
            tally += pair.row + missing_left <= threshold ? TALLY_ROW | pair.weight : 0;
        }
        sides.left_rows += tally / TALLY_ROW;
        sides_add_class(&sides, tally % TALLY_ROW, class_tally % TALLY_ROW);
    }
    return sides;
}

// Returns whether a rank is missing.
__device__ bool load_tile(const Training &training, Tile &tile, uint32_t count, uint64_t seed,
                          uint32_t first_slot, uint32_t slots) {
    __syncthreads();
    if (threadIdx.x < slots)
        tile.features[threadIdx.x] = feature_at(&training, seed, first_slot + threadIdx.x);
    __syncthreads();
    bool has_missing = false;
    auto load = [&](uint32_t pair) {
        Sample sample = tile.samples[pair % count];
        sample.row = ranks_of(&training, tile.features[pair / count])[sample.row];
        return sample;
    };
    for_each_loaded(threadIdx.x, slots * count, SMALL_THREADS, load,
                    [&](uint32_t pair, Sample ranked) {
                        tile.pairs[pair] = ranked;
                        has_missing |= ranked.row == RANK_MISSING;
                    });
    return __syncthreads_or(has_missing);
}

__device__ Cut search_slots(const Training &training, Tile &tile, uint32_t count, uint64_t seed,
                            uint32_t first_slot, uint32_t end_slot) {
    Sides whole = weigh_cut(training, tile, tile.samples, count, 0, RANK_MISSING);
    uint32_t step = min(TILE_PAIRS / count, SMALL_THREADS);
    Cut best = cut_none();
    for (uint32_t base = first_slot; base < end_slot; base += step) {
        uint32_t slots = min(step, end_slot - base);
        uint32_t trials = 1 + load_tile(training, tile, count, seed, base, slots);
        for (uint32_t missing_left = 0; missing_left < trials; missing_left++) {
            for (uint32_t pair = threadIdx.x; pair < slots * count; pair += SMALL_THREADS) {
                uint32_t slot = pair / count, threshold = tile.pairs[pair].row + missing_left;
                Sides sides = weigh_cut(training, tile, tile.pairs + slot * count, count,
                                        missing_left, threshold);
                if (training.classes == 0)
                    sides.right = whole.left - sides.left;
                double gain = sides_gain(&training, sides, whole);
                best = cut_better(best, Cut{gain, threshold, base + slot, missing_left, 0});
            }
        }
    }
    return block_best(best);
}

// The number of features if none varies.
__device__ uint32_t first_varying_slot(const Training &training, const Tile &tile, uint32_t count,
                                       uint64_t seed) {
    uint32_t found = training.features;
    for (uint32_t base = 0; base < found; base += SMALL_THREADS) {
        uint32_t slot = base + threadIdx.x;
        Extent extent = extent_empty();
        if (slot < training.features) {
            const uint32_t *ranks = ranks_of(&training, feature_at(&training, seed, slot));
            for (uint32_t i = 0; i < count; i++)
                extent_add(&extent, ranks[tile.samples[i].row]);
        }
        found = block_reduce(extent_varies(extent) ? slot : found, found,
                             [](uint32_t a, uint32_t b) { return min(a, b); });
    }
    return found;
}

__global__ void __launch_bounds__(SMALL_THREADS)
    forest_search_exactly(const __grid_constant__ Batch batch, Slice slice) {
    __shared__ Tile tile;
    const Training &training = batch.training;
    Branch branch = slice.branches[blockIdx.x / slice.shares];
    uint64_t share = blockIdx.x % slice.shares, seed = seed_of(batch, branch);
    for (uint32_t i = threadIdx.x; i < branch.count; i += SMALL_THREADS)
        tile.samples[i] = batch.samples[branch.start + i];
    __syncthreads();
    for (uint32_t i = threadIdx.x; training.classes && i < branch.count; i += SMALL_THREADS)
        tile.run_ends[i] = find_label(tile.samples, i, branch.count, tile.samples[i].label + 1);
    __syncthreads();
    uint32_t slots = training.max_features;
    Cut best = search_slots(training, tile, branch.count, seed, share * slots / slice.shares,
                            (share + 1) * slots / slice.shares);
    if (share == 0 && !cut_exists(best) && slots < training.features) {
        uint32_t slot = first_varying_slot(training, tile, branch.count, seed);
        if (slot >= slots && slot < training.features)
            best = search_slots(training, tile, branch.count, seed, slot, slot + 1);
    }
    if (threadIdx.x == 0)
        slice.cuts[blockIdx.x] = best;
}

__global__ void forest_key_tasks(const __grid_constant__ Batch batch, Slice slice, uint8_t *keys) {
    FOR_EACH_INDEX (task, slice.count * slice.shares) {
        uint64_t seed = seed_of(batch, slice.branches[uint32_t(task) / slice.shares]);
        uint32_t feature = feature_at(&batch.training, seed, uint32_t(task) % slice.shares);
        keys[task] = uint8_t(feature * 256 / batch.training.features);
    }
}

} // namespace

cudaError_t forest_launch_key_tasks(const Batch *batch, const Slice *slice, uint8_t *keys,
                                    cudaStream_t stream) {
    forest_key_tasks<<<grid_for(slice->count * slice->shares), BLOCK_THREADS, 0, stream>>>(
        *batch, *slice, keys);
    return cudaGetLastError();
}

cudaError_t forest_launch_search(const Batch *batch, const Slice *slice, cudaStream_t stream) {
    unsigned tasks = slice->count * slice->shares;
    if (slice->tier == TIER_SMALL)
        forest_search_exactly<<<tasks, SMALL_THREADS, 0, stream>>>(*batch, *slice);
    else
        forest_search_bins<<<tasks, threads_for(slice->tier), 0, stream>>>(*batch, *slice);
    return cudaGetLastError();
}
