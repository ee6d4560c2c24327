// Each row's nearest centre, in FP64. A warp keeps its rows in registers while all the centres
// stream past from the cache, and keeps only the best score, so rows by centres is never held
// anywhere.
#include "kernels/ops/learn/kmeans/scores.cuh"

namespace {

constexpr int ROWS = 2, TILES = 4, THREADS = 128;

struct Best {
    double score = -INFINITY;
    int centre = 0;

    __device__ void offer(double other_score, int other) {
        if (other_score > score) {
            score = other_score;
            centre = other;
        }
    }

    __device__ void agree_within_group() {
#pragma unroll
        for (int distance = 1; distance < MEMBERS; distance *= 2) {
            double other_score = __shfl_xor_sync(WHOLE_WARP, score, distance);
            int other = __shfl_xor_sync(WHOLE_WARP, centre, distance);
            if (other_score == score)
                centre = min(centre, other);
            offer(other_score, other);
        }
    }
};

// Unless the rows fit WHOLE in the registers, they are read again for each few tiles of centres.
template <int STEPS, bool WHOLE, typename T>
__device__ void offer_centres(const T *data, const Table &x, const Packed &packed,
                              const int (&rows)[ROWS], Best (&best)[ROWS]) {
    HeldRows<ROWS, STEPS> held;
    if (WHOLE)
        held.load(data, x, packed, rows, 0);
    for (int first_tile = 0; first_tile < packed.count / GROUPS; first_tile += TILES) {
        double scores[ROWS][TILES][2];
        start_scores(scores, packed.biases, first_tile);
        for (int step = 0; step < (WHOLE ? STEPS : packed.steps); step += STEPS) {
            if (!WHOLE)
                held.load(data, x, packed, rows, step);
            held.add_to(scores, packed, first_tile, step);
        }
        offer_scores(scores, first_tile, best);
    }
}

// Of all rows, or of those that the screen has listed.
template <int STEPS, typename T>
__global__ void __launch_bounds__(THREADS, 3)
    nearest_centres(const T *data, Table x, Packed packed, Labelling labelling) {
    int64_t first = warp_index() * ROWS * GROUPS;
    int64_t count = labelling.doubtful ? *labelling.doubtful : x.rows;
    if (first >= count)
        return;
    int rows[ROWS];
    number_rows(rows, first, count);
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        rows[r] = labelling.doubtful ? labelling.doubtful[1 + rows[r]] : rows[r];
    Best best[ROWS];
    if (packed.steps == STEPS)
        offer_centres<STEPS, true>(data, x, packed, rows, best);
    else
        offer_centres<1, false>(data, x, packed, rows, best);
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        best[r].agree_within_group();
        if (lane_member() != 0 || first + r * GROUPS + lane_group() >= count)
            continue;
        if (!isfinite(best[r].score))
            lower_verdict(packed, rows[r]);
        set_label(labelling, rows[r], best[r].centre);
    }
}

__global__ void clear_verdict(Packed packed) {
    *packed.verdict = INT64_MAX;
}

__global__ void raise_verdict(Packed packed, FaultSlot fault) {
    if (*packed.verdict != INT64_MAX)
        raise_fault(fault, *packed.verdict);
}

} // namespace

cudaError_t kmeans_launch_assign(const Table *x, const Packed *packed, const Labelling *labelling,
                                 cudaStream_t stream) {
    if (labelling->doubtful)
        if (cudaError_t result = kmeans_launch_screen(x, packed, labelling, stream))
            return result;
    auto blocks = unsigned(parts_of(x->rows, THREADS / WARP * ROWS * GROUPS));
    return with_held_steps(*x, *packed, [&](auto *data, auto steps) {
        nearest_centres<decltype(steps)::value>
            <<<blocks, THREADS, 0, stream>>>(data, *x, *packed, *labelling);
    });
}

cudaError_t kmeans_launch_predict(const Clusters *clusters, double *workspace, int32_t *doubtful,
                                  FaultSlot fault, cudaStream_t stream) {
    Packed packed = kmeans_packed_in(clusters->centres, workspace);
    Labelling labelling = {clusters->labels, nullptr, doubtful};
    clear_verdict<<<1, 1, 0, stream>>>(packed);
    cudaError_t result = kmeans_launch_pack(&clusters->x, clusters->centres, &packed, stream);
    if (result == cudaSuccess)
        result = kmeans_launch_assign(&clusters->x, &packed, &labelling, stream);
    if (result != cudaSuccess)
        return result;
    raise_verdict<<<1, 1, 0, stream>>>(packed, fault);
    return cudaGetLastError();
}
