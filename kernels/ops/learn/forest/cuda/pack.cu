// From a batch's records to its nodes and votes, by running counts over the places of its samples.
#include "kernels/ops/learn/forest/cuda/block.cuh"

namespace {

// What lies before each place, and before the end. A regression counts only leaves.
struct Counts {
    uint32_t *leaves, *votes, *weight;
    uint32_t places;
};

// They take over the scratch arrays.
Counts counts_of(const Batch &batch) {
    uint32_t places = batch.trees * batch.training.rows;
    uint32_t *spare = reinterpret_cast<uint32_t *>(batch.spare);
    return {batch.keys, spare, spare + places + 1, places};
}

__global__ void forest_mark_leaves(const Record *records, uint32_t count, Counts counts) {
    FOR_EACH_INDEX (i, count)
        if (records[i].feature == FOREST_LEAF)
            counts.leaves[records[i].start] = 1;
}

// Each run of one class within a leaf is a vote.
__global__ void forest_mark_votes(const Sample *samples, Counts counts) {
    FOR_EACH_INDEX (place, counts.places + 1) {
        Sample sample = place < counts.places ? samples[place] : Sample{};
        counts.weight[place] = sample.weight;
        counts.votes[place] =
            sample.weight > 0 && (counts.leaves[place] || sample.label != samples[place - 1].label);
    }
}

__global__ void forest_size_trees(const __grid_constant__ Batch batch, Counts counts) {
    FOR_EACH_INDEX (tree, batch.trees) {
        uint32_t start = tree * batch.training.rows, end = start + batch.training.rows;
        uint32_t votes = batch.training.classes ? counts.votes[end] - counts.votes[start] : 0;
        batch.sizes[tree] = {2 * (counts.leaves[end] - counts.leaves[start]) - 1, votes};
    }
}

__global__ void forest_pack_nodes(const __grid_constant__ Batch batch, uint32_t count,
                                  Counts counts, ForestNode *nodes) {
    FOR_EACH_INDEX (i, count) {
        Record record = batch.records[i];
        uint32_t tree = record.start / batch.training.rows;
        uint32_t leaves_before = counts.leaves[record.start];
        ForestNode node = {{record.number}, record.feature, 0};
        if (record.feature != FOREST_LEAF) {
            node.link = 2 * (counts.leaves[record.end] - leaves_before);
        } else if (batch.training.classes) {
            uint32_t first = counts.votes[record.start];
            node.votes = {first - counts.votes[tree * batch.training.rows],
                          counts.votes[record.end] - first};
            node.link = counts.weight[record.end] - counts.weight[record.start];
        }
        // Each earlier tree has one node fewer than twice its leaves.
        nodes[2 * leaves_before - tree + record.left_turns] = node;
    }
}

// Where a vote's samples start; the end of all places for the one past the last.
__device__ uint32_t place_of_vote(Counts counts, uint32_t vote) {
    uint32_t place = 0;
    for (uint32_t beyond = counts.places + 1; beyond - place > 1;) {
        uint32_t middle = place + (beyond - place) / 2;
        if (counts.votes[middle] <= vote)
            place = middle;
        else
            beyond = middle;
    }
    return place;
}

__global__ void forest_pack_votes(const Sample *samples, uint32_t count, Counts counts,
                                  Vote *votes) {
    FOR_EACH_INDEX (vote, count) {
        uint32_t start = place_of_vote(counts, vote), end = place_of_vote(counts, vote + 1);
        votes[vote] = {samples[start].label, counts.weight[end] - counts.weight[start]};
    }
}

} // namespace

cudaError_t forest_launch_measure(const Batch *batch, uint32_t records, Workspace *workspace,
                                  cudaStream_t stream) {
    Counts counts = counts_of(*batch);
    size_t length = counts.places + size_t(1);
    cudaMemsetAsync(counts.leaves, 0, length * sizeof(uint32_t), stream);
    forest_mark_leaves<<<grid_for(records), BLOCK_THREADS, 0, stream>>>(batch->records, records,
                                                                        counts);
    if (batch->training.classes)
        forest_mark_votes<<<grid_for(length), BLOCK_THREADS, 0, stream>>>(batch->samples, counts);
    uint32_t *const marks[] = {counts.leaves, counts.votes, counts.weight};
    cudaError_t result = cudaGetLastError();
    for (int i = 0; result == cudaSuccess && i < (batch->training.classes ? 3 : 1); i++)
        result = forest_launch_scan(marks[i], length, workspace, stream);
    if (result != cudaSuccess)
        return result;
    forest_size_trees<<<grid_for(batch->trees), BLOCK_THREADS, 0, stream>>>(*batch, counts);
    return cudaGetLastError();
}

cudaError_t forest_launch_pack(const Batch *batch, uint32_t records, ForestNode *nodes,
                               uint32_t vote_count, Vote *votes, cudaStream_t stream) {
    Counts counts = counts_of(*batch);
    forest_pack_nodes<<<grid_for(records), BLOCK_THREADS, 0, stream>>>(*batch, records, counts,
                                                                       nodes);
    forest_pack_votes<<<grid_for(vote_count), BLOCK_THREADS, 0, stream>>>(
        batch->samples, vote_count, counts, votes);
    return cudaGetLastError();
}
