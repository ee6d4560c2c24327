// Planting trees and splitting branches, a block for each.
#include "kernels/ops/learn/forest/cuda/histogram.cuh"

namespace {

__device__ void record(const Batch &batch, Record node) {
    batch.records[atomicAdd(&batch.counters->records, 1U)] = node;
}

// A class leaf gets its votes later, from where its samples lie.
__device__ void make_leaf(const Batch &batch, Branch branch, const Sample *samples) {
    const Training &training = batch.training;
    double mean = 0;
    if (training.classes == 0) {
        Scale scale = scale_of(&training, samples, branch.count);
        LeafSums sums = {};
        for (uint32_t i = threadIdx.x; i < branch.count; i += blockDim.x)
            leaf_add(&sums, &training, scale, samples[i], branch.count);
        sums = block_reduce(sums, LeafSums{}, [](LeafSums a, LeafSums b) {
            return LeafSums{a.weight + b.weight, a.targets + b.targets};
        });
        mean = leaf_mean(sums, scale, branch.count);
    }
    if (threadIdx.x == 0)
        record(batch,
               {mean, FOREST_LEAF, branch.start, branch.start + branch.count, branch.left_turns});
}

// Brings a new branch's samples back from the spare array, and lists it or makes it a leaf.
__device__ void open_branch(const Batch &batch, Branch branch, uint32_t depth) {
    const Training &training = batch.training;
    const Sample *source = batch.spare + branch.start;
    bool splits = may_split(&training, source, branch.count, depth);
    bool rounds = splits && training.classes == 0;
    Scale scale = rounds ? scale_of(&training, source, branch.count) : Scale{};
    auto load = [&](uint32_t i) {
        Sample sample = source[i];
        if (rounds)
            sample.label = scale_round(scale, target_of(&training, sample), TARGET_BITS);
        return sample;
    };
    for_each_loaded(threadIdx.x, branch.count, blockDim.x, load,
                    [&](uint32_t i, Sample sample) { batch.samples[branch.start + i] = sample; });
    if (!splits) {
        make_leaf(batch, branch, source);
    } else if (threadIdx.x == 0) {
        int tier = (branch.count > EXACT_ROWS) + (branch.count > MEDIUM_ROWS);
        batch.next[tier][atomicAdd(&batch.counters->branches[tier], 1U)] = branch;
    }
}

// The keys hold a byte for each place, which counts its draws.
__global__ void forest_draw_rows(const __grid_constant__ Batch batch) {
    uint32_t rows = batch.training.rows;
    FOR_EACH_INDEX (index, batch.trees * rows) {
        uint32_t tree = uint32_t(index) / rows, draw = uint32_t(index) % rows;
        uint32_t place =
            tree * rows + bootstrap_row(&batch.training, batch.first_tree + tree, draw);
        atomicAdd(&batch.keys[place / 4], 1U << (place % 4 * 8));
    }
}

// The rows that were not drawn end up after the root's, with no weight.
__global__ void __launch_bounds__(MOST_THREADS) forest_plant(const __grid_constant__ Batch batch) {
    const Training &training = batch.training;
    uint32_t start = blockIdx.x * training.rows;
    const uint8_t *weights = reinterpret_cast<const uint8_t *>(batch.keys) + start;
    uint32_t count = block_partition(
        training.rows,
        [&](uint32_t row) {
            return Sample{row, weights[row], training.codes[row]};
        },
        [](Sample sample) { return sample.weight > 0; },
        [&](Sample sample, uint32_t target) {
            (sample.weight > 0 ? batch.spare : batch.samples)[start + target] = sample;
        });
    int exponent = scale_of(&training, batch.spare + start, count).exponent;
    open_branch(batch, {start, count, 0, exponent}, 0);
}

__device__ Gap merge_gaps(Gap a, Gap b) {
    return {a.below > b.below ? a.below : b.below, a.above < b.above ? a.above : b.above,
            a.has_missing || b.has_missing};
}

__device__ void record_split(const Batch &batch, Branch branch, uint32_t feature, Cut cut, Gap gap,
                             uint32_t left) {
    const Training &training = batch.training;
    ForestNode node = split_node(&training, feature, cut, gap, left > branch.count - left);
    int exponent = scale_of(&training, batch.samples + branch.start, branch.count).exponent;
    size_t tree = branch.start / training.rows;
    add_atomically(&batch.gains[tree * training.features + feature],
                   gain_in_tree(&training, cut.gain, exponent, branch.root_exponent));
    record(batch,
           {node.number, node.feature, branch.start, branch.start + left, branch.left_turns});
    batch.counters->depth = batch.depth + 1;
}

template <bool BINNED>
__global__ void __launch_bounds__(BINNED ? MOST_THREADS : WARP)
    forest_split(const __grid_constant__ Batch batch, Slice slice) {
    const Training &training = batch.training;
    Branch branch = slice.branches[blockIdx.x];
    const Sample *samples = batch.samples + branch.start;
    Cut cut = cut_none();
    for (uint32_t share = threadIdx.x; share < slice.shares; share += blockDim.x)
        cut = cut_better(cut, slice.cuts[blockIdx.x * slice.shares + share]);
    cut = block_best(cut);
    if (!cut_exists(cut)) {
        make_leaf(batch, branch, samples);
        return;
    }

    // The scattered ranks are fetched once, for the several passes that follow.
    uint32_t feature = feature_at(&training, seed_of(batch, branch), cut.slot);
    const uint32_t *ranks = ranks_of(&training, feature);
    uint32_t *keys = batch.keys + branch.start;
    for_each_loaded(
        threadIdx.x, branch.count, blockDim.x, [&](uint32_t i) { return ranks[samples[i].row]; },
        [&](uint32_t i, uint32_t rank) { keys[i] = rank + cut.missing_left; });
    __syncthreads();
    auto load = [&](uint32_t i) { return Keyed{samples[i], keys[i]}; };
    if constexpr (BINNED)
        while (cut.shift > 0)
            cut = cut_refine(
                cut, search_window(training, samples, branch.count, window_around(cut), cut, load));

    Gap gap = gap_open();
    uint32_t left = block_partition(
        branch.count, load, [&](Keyed item) { return item.key <= cut.threshold; },
        [&](Keyed item, uint32_t target) {
            batch.spare[branch.start + target] = item.sample;
            gap_narrow(&gap, cut, item.key, item.sample.row);
        });
    gap = block_reduce(gap, gap_open(), [](Gap a, Gap b) { return merge_gaps(a, b); });
    if (threadIdx.x == 0)
        record_split(batch, branch, feature, cut, gap, left);
    __syncthreads();
    open_branch(batch, {branch.start, left, branch.left_turns + 1, branch.root_exponent},
                batch.depth + 1);
    open_branch(batch,
                {branch.start + left, branch.count - left, branch.left_turns, branch.root_exponent},
                batch.depth + 1);
}

} // namespace

cudaError_t forest_launch_plant(const Batch *batch, cudaStream_t stream) {
    const Training &training = batch->training;
    size_t places = size_t(batch->trees) * training.rows;
    cudaMemsetAsync(batch->counters, 0, sizeof(Counters), stream);
    cudaMemsetAsync(batch->gains, 0, sizeof(uint64_t) * batch->trees * training.features, stream);
    cudaMemsetAsync(batch->keys, training.bootstrap ? 0 : 1, places, stream);
    if (training.bootstrap)
        forest_draw_rows<<<grid_for(places), BLOCK_THREADS, 0, stream>>>(*batch);
    unsigned threads = threads_for(training.rows > MEDIUM_ROWS ? TIER_LARGE : TIER_MEDIUM);
    forest_plant<<<batch->trees, threads, 0, stream>>>(*batch);
    return cudaGetLastError();
}

cudaError_t forest_launch_split(const Batch *batch, const Slice *slice, cudaStream_t stream) {
    unsigned threads = threads_for(slice->tier);
    if (slice->tier == TIER_SMALL)
        forest_split<false><<<slice->count, threads, 0, stream>>>(*batch, *slice);
    else
        forest_split<true><<<slice->count, threads, 0, stream>>>(*batch, *slice);
    return cudaGetLastError();
}
