// One launch makes all of a turn's moves, however many there are: blocks take pieces in turn, and
// find each piece's move by bisection. The block that finishes last changes the Turn, so every
// block has seen the same one.
#include "kernels/cuda/overlap.cuh"
#include "kernels/cuda/turn.h"

extern "C" {
#include "kernels/core/turn.h"
}

constexpr int64_t MOST_BLOCKS = 1024;

template <typename Word> static __device__ void copy_words(MoveRun run) {
    auto *target = reinterpret_cast<Word *>(run.target);
    const auto *source = reinterpret_cast<const Word *>(run.source);
    int count = static_cast<int>(run.bytes / sizeof(Word));
    constexpr int BATCH = 4; // loads in flight, which hide the memory's latency
    for (int first = threadIdx.x; first < count; first += BATCH * BLOCK_THREADS) {
        Word words[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (first + i * BLOCK_THREADS < count)
                words[i] = source[first + i * BLOCK_THREADS];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (first + i * BLOCK_THREADS < count)
                target[first + i * BLOCK_THREADS] = words[i];
    }
}

static __device__ void copy_run(MoveRun run) {
    auto bits = reinterpret_cast<uintptr_t>(run.target) | reinterpret_cast<uintptr_t>(run.source) |
                static_cast<uintptr_t>(run.bytes);
    if (bits % sizeof(uint4) == 0)
        copy_words<uint4>(run);
    else if (bits % sizeof(uint32_t) == 0)
        copy_words<uint32_t>(run);
    else
        copy_words<uint8_t>(run);
}

static __device__ void copy_piece(const Move *moves, MoveRange range, int64_t piece) {
    while (range.end - range.first > 1) {
        int middle = (range.first + range.end) / 2;
        if (moves[middle].first_piece <= piece)
            range.first = middle;
        else
            range.end = middle;
    }
    Move move = moves[range.first];
    int64_t from = (piece - move.first_piece) * TURN_PIECE_BYTES;
    int64_t to = from + TURN_PIECE_BYTES < move.bytes ? from + TURN_PIECE_BYTES : move.bytes;
    while (from < to) {
        MoveRun run = move_run(&move, from, to);
        copy_run(run);
        from += run.bytes;
    }
}

static __device__ bool is_condition_met(const Turn *turn) {
    if (!turn->has_begun || !turn->condition)
        return false;
    bool met = true;
    for (int64_t i = threadIdx.x; met && i < turn->condition_count; i += BLOCK_THREADS)
        met = turn->condition[i] == turn->ending;
    return __syncthreads_and(met);
}

// atomicInc wraps, and so leaves the counter at zero for the next turn.
static __device__ bool is_last_block(Turn *turn) {
    __syncthreads();
    if (gridDim.x == 1)
        return true;
    return __syncthreads_or(threadIdx.x == 0 &&
                            atomicInc(&turn->finished_blocks, gridDim.x - 1) == gridDim.x - 1);
}

// It never lets the next step start early, since that trusts what a turn writes.
static __global__ void __launch_bounds__(BLOCK_THREADS) take_turn(Turn *turn) {
    overlap_wait();
    if (turn->has_ended)
        return;
    Move *moves = turn->moves;
    bool condition_met = is_condition_met(turn);
    MoveRange range = turn_moves(turn, condition_met);
    int64_t end = moves[range.end].first_piece;
    for (int64_t piece = moves[range.first].first_piece + blockIdx.x; piece < end;
         piece += gridDim.x)
        copy_piece(moves, range, piece);
    __threadfence(); // to the next step these are settled, so it may read them without a wait
    if (!is_last_block(turn))
        return;
    for (int i = range.first + threadIdx.x; i < range.end; i += BLOCK_THREADS)
        move_advance(&moves[i]);
    if (threadIdx.x == 0)
        turn_conclude(turn, condition_met);
}

cudaError_t turn_launch(Turn *turn, int64_t piece_count, cudaStream_t stream) {
    int64_t blocks = piece_count < 1 ? 1 : (piece_count > MOST_BLOCKS ? MOST_BLOCKS : piece_count);
    return overlap_launch(take_turn, {unsigned(blocks), BLOCK_THREADS, 0, stream, true}, turn);
}
