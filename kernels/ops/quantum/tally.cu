// A shot's key is its set's number followed by its bits. Keys are sorted 64 bits at a time, from
// the last. The scratch's `places` then hold the shots in order, and after them each one's outcome.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "kernels/cuda/common.cuh"
#include "kernels/ops/quantum/tally_kernels.h"

namespace {

__host__ __device__ int shot_count(const Tally &tally) {
    return int(tally.sets * tally.shots);
}

// Takes the bits from `shift` on of each key, in the order that the sort before left.
__global__ void make_tally_keys(Tally tally, TallyScratch scratch, int shift) {
    FOR_EACH_INDEX (at, shot_count(tally)) {
        uint32_t shot = shift == 0 ? uint32_t(at) : scratch.places[at];
        const uint8_t *bits = tally.samples + shot * tally.columns;
        int left = int(tally.columns) - shift;
        uint64_t key = uint64_t(shot / uint32_t(tally.shots)) >> max(-left, 0);
        for (int column = max(left - 64, 0); column < left; column++)
            key = key << 1 | bits[column];
        scratch.keys[at] = key;
        scratch.places[shot_count(tally) + at] = shot;
    }
}

__global__ void mark_new_outcomes(Tally tally, TallyScratch scratch) {
    FOR_EACH_INDEX (at, shot_count(tally)) {
        const uint8_t *bits = tally.samples + scratch.places[at] * tally.columns;
        bool is_new = at % tally.shots == 0;
        for (int column = 0; !is_new && column < tally.columns; column++)
            is_new = bits[column] != tally.samples[scratch.places[at - 1] * tally.columns + column];
        scratch.places[shot_count(tally) + at] = is_new;
    }
}

__global__ void find_most_outcomes(Tally tally, TallyScratch scratch) {
    FOR_EACH_INDEX (set, tally.sets) {
        const uint32_t *outcomes = scratch.places + shot_count(tally) + set * tally.shots;
        atomicMax(scratch.most, outcomes[tally.shots - 1] - outcomes[0] + 1);
    }
}

// An outcome's count is where its run of shots ends, less where that starts.
__global__ void write_outcomes(Tally tally, TallyScratch scratch) {
    FOR_EACH_INDEX (at, shot_count(tally)) {
        int64_t set = at / tally.shots, shot = at % tally.shots;
        const uint32_t *outcomes = scratch.places + shot_count(tally) + set * tally.shots;
        int64_t place = set * tally.most + outcomes[shot] - outcomes[0];
        auto count = reinterpret_cast<unsigned long long *>(tally.counts + place);
        if (shot + 1 == tally.shots || outcomes[shot + 1] != outcomes[shot])
            atomicAdd(count, static_cast<unsigned long long>(shot + 1));
        if (shot > 0 && outcomes[shot - 1] == outcomes[shot])
            continue;
        atomicAdd(count, static_cast<unsigned long long>(-shot));
        for (int column = 0; column < tally.columns; column++)
            tally.outcomes[place * tally.columns + column] =
                tally.samples[scratch.places[at] * tally.columns + column];
    }
}

// With no memory for the library, these two only set library_bytes.
cudaError_t sort_keys(int count, TallyScratch &scratch, int bits, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch.library, scratch.library_bytes, scratch.keys,
                                           scratch.keys + count, scratch.places + count,
                                           scratch.places, count, 0, bits, stream);
}

cudaError_t number_outcomes(int count, TallyScratch &scratch, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveSum(scratch.library, scratch.library_bytes,
                                         scratch.places + count, scratch.places + count, count,
                                         stream);
}

} // namespace

cudaError_t tally_measure(const Tally *tally, TallyScratch *scratch) {
    TallyScratch sorting = {}, numbering = {};
    cudaError_t result = sort_keys(shot_count(*tally), sorting, 64, nullptr);
    if (result == cudaSuccess)
        result = number_outcomes(shot_count(*tally), numbering, nullptr);
    scratch->library_bytes = std::max(sorting.library_bytes, numbering.library_bytes);
    return result;
}

cudaError_t tally_sort(const Tally *tally, const TallyScratch *scratch, cudaStream_t stream) {
    int count = shot_count(*tally);
    int bits = int(tally->columns) + (tally->sets > 1 ? 64 - __builtin_clzll(tally->sets - 1) : 0);
    TallyScratch own = *scratch;
    cudaError_t result = cudaMemsetAsync(own.most, 0, sizeof *own.most, stream);
    for (int shift = 0; shift < bits && result == cudaSuccess; shift += 64) {
        make_tally_keys<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(*tally, own, shift);
        result = sort_keys(count, own, std::min(bits - shift, 64), stream);
    }
    if (result != cudaSuccess)
        return result;
    mark_new_outcomes<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(*tally, own);
    result = number_outcomes(count, own, stream);
    if (result != cudaSuccess)
        return result;
    find_most_outcomes<<<grid_for(tally->sets), BLOCK_THREADS, 0, stream>>>(*tally, own);
    return cudaGetLastError();
}

cudaError_t tally_write(const Tally *tally, const TallyScratch *scratch, cudaStream_t stream) {
    size_t places = size_t(tally->sets * tally->most);
    cudaError_t result = cudaMemsetAsync(tally->outcomes, 0, places * tally->columns, stream);
    if (result == cudaSuccess)
        result = cudaMemsetAsync(tally->counts, 0, places * sizeof *tally->counts, stream);
    if (result != cudaSuccess)
        return result;
    write_outcomes<<<grid_for(shot_count(*tally)), BLOCK_THREADS, 0, stream>>>(*tally, *scratch);
    return cudaGetLastError();
}
