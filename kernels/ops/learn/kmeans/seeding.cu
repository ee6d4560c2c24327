// Greedy k-means++ with no wait for the host. For each centre, one pass over the table tries all
// the candidates; then a single block takes the best, and draws the next ones by its distances.
#include "kernels/ops/learn/kmeans/scores.cuh"

namespace {

constexpr int ROWS = 2, TILES = KMEANS_MOST_TRIALS / GROUPS;
constexpr int WARPS = 4, TURNS = 8;
constexpr int BLOCK_ROWS = WARPS * TURNS * ROWS * GROUPS;

struct Seeding {
    Packed packed;
    Matrix candidates;
    double *distances; // [candidates, rows]: to the nearest centre, if that one joined them
    double *totals;    // [candidates, blocks]: their sums
    int64_t *best;     // the candidate that joined last; negative at first
    int64_t blocks;
};

Seeding seeding_in(const Table &x, int trials, double *memory) {
    Seeding seeding;
    seeding.blocks = parts_of(x.rows, BLOCK_ROWS);
    seeding.candidates = {nullptr, trials, x.columns, false};
    seeding.packed = kmeans_packed_in(seeding.candidates, memory);
    seeding.candidates.data = memory + kmeans_packed_size(seeding.candidates);
    seeding.distances = seeding.candidates.data + trials * x.columns;
    seeding.totals = seeding.distances + trials * x.rows;
    seeding.best = reinterpret_cast<int64_t *>(seeding.totals + trials * seeding.blocks);
    return seeding;
}

template <int STEPS, typename T>
__device__ void try_rows(const T *data, const Table &x, const Seeding &seeding, int64_t first_row,
                         double (&totals)[2 * TILES]) {
    int64_t best = *seeding.best;
    int rows[ROWS];
    number_rows(rows, first_row, x.rows);
    double closest[ROWS], lengths[ROWS] = {}, scores[ROWS][TILES][2];
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        closest[r] = best < 0 ? INFINITY : seeding.distances[best * x.rows + rows[r]];
    start_scores(scores, seeding.packed.biases, 0);
    for (int step = 0; step < seeding.packed.steps; step += STEPS) {
        HeldRows<ROWS, STEPS> held;
        held.load(data, x, seeding.packed, rows, step);
        held.add_to(scores, seeding.packed, 0, step);
#pragma unroll
        for (int r = 0; r < ROWS; r++)
#pragma unroll
            for (int at = 0; at < STEPS * QUAD; at++) {
                double value = held.values[r][at / QUAD][at % QUAD];
                lengths[r] += value * value;
            }
    }
    __syncwarp(); // `closest` is about to be overwritten
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        double length = warp_sum<1, MEMBERS>(lengths[r]);
        int64_t row = first_row + r * GROUPS + lane_group();
#pragma unroll
        for (int at = 0; at < 2 * TILES; at++) {
            int trial = scored_centre(0, at);
            if (row >= x.rows || trial >= seeding.candidates.rows)
                continue;
            double distance = fmax(length - 2 * scores[r][at / 2][at % 2], 0.0);
            distance = fmin(distance, closest[r]);
            seeding.distances[trial * x.rows + row] = distance;
            totals[at] += distance;
        }
    }
}

template <int STEPS, typename T>
__global__ void __launch_bounds__(WARPS *WARP, 4)
    try_candidates(const T *data, Table x, Seeding seeding) {
    __shared__ double by_warp[WARPS][KMEANS_MOST_TRIALS];
    int warp = threadIdx.x / WARP;
    double totals[2 * TILES] = {};
    int64_t start = blockIdx.x * int64_t(BLOCK_ROWS), end = min(start + BLOCK_ROWS, x.rows);
    for (int64_t row = start + warp * ROWS * GROUPS; row < end; row += WARPS * ROWS * GROUPS)
        try_rows<STEPS>(data, x, seeding, row, totals);
#pragma unroll
    for (int at = 0; at < 2 * TILES; at++) {
        double total = warp_sum<MEMBERS>(totals[at]);
        if (lane_group() == 0)
            by_warp[warp][scored_centre(0, at)] = total;
    }
    __syncthreads();
    if (threadIdx.x >= seeding.candidates.rows)
        return;
    double total = 0;
    for (int i = 0; i < WARPS; i++)
        total += by_warp[i][threadIdx.x];
    seeding.totals[threadIdx.x * seeding.blocks + blockIdx.x] = total;
}

// The sum of one lane's part of the weights, when each has `part` of them.
__device__ double sum_part(const double *weights, int64_t count, int64_t part) {
    double sum = 0;
#pragma unroll 8
    for (int64_t i = lane_index() * part; i < min((lane_index() + 1) * part, count); i++)
        sum += weights[i];
    return sum;
}

// A warp finds the first index at which the running sum of the weights reaches `target`, which it
// lessens by those before. If rounding leaves the sum short, it takes the last that has weight.
__device__ int64_t search(const double *weights, int64_t count, double &target) {
    int64_t first = 0;
    while (count > 1) {
        int64_t part = parts_of(count, WARP);
        double own = sum_part(weights + first, count, part), running = own;
        for (int distance = 1; distance < WARP; distance *= 2) {
            double earlier = __shfl_up_sync(WHOLE_WARP, running, distance);
            running += lane_index() >= distance ? earlier : 0;
        }
        unsigned weighty = __ballot_sync(WHOLE_WARP, own > 0);
        unsigned reached = weighty & __ballot_sync(WHOLE_WARP, running >= target);
        int lane = reached ? __ffs(reached) - 1 : WARP - 1 - __clz(weighty | 1);
        target -= __shfl_sync(WHOLE_WARP, running - own, lane);
        first += lane * part;
        count = min(part, count - lane * part);
    }
    return first;
}

// Each warp makes a row its candidate.
template <typename T> __device__ void propose(const T *data, int64_t row, Matrix candidates) {
    for (int64_t j = lane_index(); j < candidates.columns; j += WARP)
        candidates.data[warp_index() * candidates.columns + j] = data[row * candidates.columns + j];
}

template <typename T> __global__ void propose_first(const T *data, int64_t row, Seeding seeding) {
    propose(data, row, seeding.candidates);
    if (threadIdx.x == 0)
        *seeding.best = -1;
}

// A warp for each candidate. `uniforms` is null after the last centre.
template <typename T>
__global__ void choose_candidate(const T *data, Table x, Seeding seeding, double *centre,
                                 const double *uniforms) {
    __shared__ double totals[KMEANS_MOST_TRIALS];
    int64_t trial = warp_index(), blocks = seeding.blocks;
    double total =
        warp_sum(sum_part(seeding.totals + trial * blocks, blocks, parts_of(blocks, WARP)));
    if (lane_index() == 0)
        totals[trial] = total;
    __syncthreads();
    int best = 0;
    for (int other = 1; other < seeding.candidates.rows; other++)
        best = totals[other] < totals[best] ? other : best;
    for (int64_t j = threadIdx.x; j < x.columns; j += blockDim.x)
        centre[j] = seeding.candidates.data[best * x.columns + j];
    if (threadIdx.x == 0)
        *seeding.best = best;
    __syncthreads();
    if (!uniforms)
        return;
    double target = uniforms[trial] * totals[best];
    int64_t row = search(seeding.totals + best * blocks, blocks, target) * BLOCK_ROWS;
    row += search(seeding.distances + best * x.rows + row, min(int64_t(BLOCK_ROWS), x.rows - row),
                  target);
    propose(data, row, seeding.candidates);
}

} // namespace

int64_t kmeans_seeding_size(const Table *x, int trials) {
    return kmeans_packed_size({nullptr, trials, x->columns, false}) +
           trials * (x->columns + x->rows + parts_of(x->rows, BLOCK_ROWS)) + 1;
}

cudaError_t kmeans_launch_seed(const Clusters *clusters, const SeedDraws *draws, int64_t centre,
                               double *memory, cudaStream_t stream) {
    const Table &x = clusters->x;
    Seeding seeding = seeding_in(x, draws->trials, memory);
    int threads = draws->trials * WARP;
    cudaError_t result = with_elements(x, [&](auto *data) {
        if (centre == 0)
            propose_first<<<1, threads, 0, stream>>>(data, draws->first_row, seeding);
    });
    if (result == cudaSuccess)
        result = kmeans_launch_pack(&x, seeding.candidates, &seeding.packed, stream);
    if (result != cudaSuccess)
        return result;
    bool is_last = centre + 1 == clusters->centres.rows;
    const double *uniforms = is_last ? nullptr : draws->uniforms + centre * draws->trials;
    double *chosen = matrix_rows(clusters->centres, centre, 1).data;
    return with_held_steps(x, seeding.packed, [&](auto *data, auto steps) {
        try_candidates<decltype(steps)::value>
            <<<unsigned(seeding.blocks), WARPS * WARP, 0, stream>>>(data, x, seeding);
        choose_candidate<<<1, threads, 0, stream>>>(data, x, seeding, chosen, uniforms);
    });
}
