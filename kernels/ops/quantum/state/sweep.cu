// A pass over the state. A block takes a tile straight into its threads' registers, applies a stage
// of gates there, and regroups the amplitudes through shared memory for the next stage.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/quantum/state/registers.cuh"

namespace {

constexpr int WARP = 32;

// Where a thread's amplitudes are in the state, during the first or the last stage.
struct Access {
    uint64_t threads;                      // the qubits that its number spells
    uint64_t bytes[1 << STAGE_MAX_QUBITS]; // from its first amplitude to each
    uint64_t absent;                       // an index with one of these bits is not in memory
    unsigned absent_registers;             // the same, for a register's number
};

struct Arguments {
    Sweep sweep;
    Access load, store;
    void *state, *adjoint;
    int64_t size;
    const void *matrices;
    const Stage *stages;
    const RegisterGate *gates;
    int thread_qubits;
    int block_qubits; // a row has 2^block_qubits blocks, which take turns at its tiles
    uint32_t tiles;
};

// Calls visit(register, its address, whether that is in memory).
template <int COUNT, typename T, typename Visit>
__device__ __forceinline__ void walk_state(const Access &access, T *state, uint64_t corner,
                                           Visit visit) {
    uint64_t first = corner | mask_spread(threadIdx.x, access.threads);
    unsigned absent = access.absent_registers | (first & access.absent || !state ? COUNT : 0);
    uintptr_t address = reinterpret_cast<uintptr_t>(state + first);
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        visit(i, reinterpret_cast<T *>(address + access.bytes[i]), !((i | COUNT) & absent));
}

// Calls visit(register, its byte in the tile), in the order of a Gray code: one operation each.
template <int COUNT, typename Visit>
__device__ __forceinline__ void walk_tile(const Stage *stage, Visit visit) {
    unsigned place = stage->low[threadIdx.x % 16] ^ stage->high[threadIdx.x / 16];
    unsigned steps[STAGE_MAX_QUBITS];
#pragma unroll
    for (int bit = 0; 1 << bit < COUNT; bit++)
        steps[bit] = stage->steps[bit];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        visit(i ^ i >> 1, place);
#pragma unroll
        for (int bit = 0; 1 << bit < COUNT; bit++)
            if (((i + 1) & -(i + 1)) == 1 << bit)
                place ^= steps[bit];
    }
}

template <typename Real, int QUBITS, bool BACKWARD>
struct Tile : Registers<Real, QUBITS, BACKWARD> {
    using Base = Registers<Real, QUBITS, BACKWARD>;
    using Base::COUNT;
    using Base::held;
    using Base::VECTORS;
    using Amplitude = Complex<Real>;

    // The state bypasses the first-level cache, which holds the gates.
    __device__ __forceinline__ void load(const Access &access, int vector, const void *state,
                                         int64_t start, uint64_t corner) {
        walk_state<COUNT>(access, static_cast<const Amplitude *>(state) + start, corner,
                          [&](int i, const Amplitude *address, bool present) {
                              held[vector][i] = present ? __ldcg(address) : Amplitude{};
                          });
    }

    __device__ __forceinline__ void store(const Access &access, int vector, void *state,
                                          int64_t start, uint64_t corner) {
        walk_state<COUNT>(access, static_cast<Amplitude *>(state) + start, corner,
                          [&](int i, Amplitude *address, bool present) {
                              if (present)
                                  __stcg(address, held[vector][i]);
                          });
    }

    // A thread writes the places that it read, so one barrier is enough.
    __device__ __forceinline__ void regroup(const Stage *next) {
        extern __shared__ __align__(16) char shared[];
        auto at = [&](int vector, unsigned byte) {
            return reinterpret_cast<Amplitude *>(shared + byte) + vector * COUNT * blockDim.x;
        };
        walk_tile<COUNT>(next - 1, [&](int i, unsigned byte) {
            for (int vector = 0; vector < VECTORS; vector++)
                *at(vector, byte) = held[vector][i];
        });
        __syncthreads();
        walk_tile<COUNT>(next, [&](int i, unsigned byte) {
            for (int vector = 0; vector < VECTORS; vector++)
                held[vector][i] = *at(vector, byte);
        });
    }

    // Each warp has a slot of its own, so the order of the additions is fixed.
    __device__ __forceinline__ void keep_moments(const Arguments &a, int64_t row, int gate,
                                                 uint32_t tile) {
        double moment = Base::warp_moment();
        if (threadIdx.x % 4 != 0)
            return;
        uint32_t block = tile & ((1U << a.block_qubits) - 1);
        int64_t line =
            (row * a.sweep.pass.gate_count + gate) * GATE_MOMENTS + threadIdx.x % WARP / 4;
        double *slot =
            a.sweep.moments + line * a.sweep.slots + (block * blockDim.x + threadIdx.x) / WARP;
        if (tile == block)
            *slot = moment;
        else
            atomicAdd(slot, moment); // which does not wait for the old value
    }

    __device__ __forceinline__ void run(const Arguments &a, int64_t row, uint32_t tile) {
        uint64_t corner = mask_spread(tile, a.sweep.pass.outer);
        uint32_t coordinate = tile << a.thread_qubits | threadIdx.x;
        auto matrices = static_cast<const GateMatrix<Real> *>(a.matrices) +
                        2 * (row * a.sweep.matrix_count + a.sweep.first_matrix);
        load(a.load, 0, a.sweep.source, row * a.sweep.source_stride, corner);
        if (!a.sweep.source && coordinate == 0)
            held[0][0].x = 1;
        if constexpr (BACKWARD)
            load(a.load, 1, a.adjoint, row * a.size, corner);
        Cursor<Real> cursor = {a.gates, matrices};
        for (const Stage *stage = a.stages;; regroup(stage)) {
            for (auto end = cursor.gate + stage->gate_count; cursor.gate != end; cursor.advance()) {
                Base::apply(cursor, coordinate);
                if (BACKWARD && cursor.gate->varies)
                    keep_moments(a, row, int(cursor.gate - a.gates), tile);
            }
            if (++stage == a.stages + a.sweep.pass.stage_count)
                break;
        }
        store(a.store, 0, a.state, row * a.size, corner);
        if constexpr (BACKWARD)
            store(a.store, 1, a.adjoint, row * a.size, corner);
    }
};

// The bounds leave a thread twice the registers that its amplitudes take.
template <typename Real, int QUBITS, bool BACKWARD>
__global__ void __launch_bounds__(BLOCK_THREADS, sizeof(Real) == 4 && !BACKWARD ? 4 : 2)
    sweep_state(const __grid_constant__ Arguments a) {
    int64_t row = blockIdx.x >> a.block_qubits;
    uint32_t tile = blockIdx.x & ((1U << a.block_qubits) - 1);
    Tile<Real, QUBITS, BACKWARD> amplitudes;
    if constexpr (BACKWARD) {
        for (; tile < a.tiles; tile += 1U << a.block_qubits) {
            amplitudes.run(a, row, tile);
            __syncthreads();
        }
    } else {
        amplitudes.run(a, row, tile);
    }
}

Access access_of(uint64_t tile, uint64_t registers, uint64_t present, size_t size) {
    Access access = {tile & ~registers, {}, ~present, unsigned(mask_gather(~present, registers))};
    for (int i = 0; i < 1 << mask_count(registers); i++)
        access.bytes[i] = mask_spread(i, registers) * size;
    return access;
}

using SweepKernel = void (*)(Arguments);

SweepKernel kernel_for(bool wide, bool backward) {
    if (backward)
        return wide ? sweep_state<double, 3, true> : sweep_state<float, 4, true>;
    return wide ? sweep_state<double, 4, false> : sweep_state<float, 4, false>;
}

} // namespace

cudaError_t state_sweep_launch(const Chunk *chunk, const Sweep *sweep, cudaStream_t stream) {
    const Pass &pass = sweep->pass;
    bool backward = sweep->moments != nullptr;
    size_t size = amplitude_bytes(chunk->wide);
    int thread_qubits = mask_count(pass.tile & ~pass.first_registers);
    unsigned threads = 1U << thread_qubits, tiles = 1U << mask_count(pass.outer);
    Arguments a = {*sweep,
                   access_of(pass.tile, pass.first_registers, pass.filled, size),
                   access_of(pass.tile, pass.last_registers, chunk->size - 1, size),
                   chunk->state,
                   chunk->adjoint,
                   chunk->size,
                   chunk->matrices,
                   chunk->tables.stages + pass.first_stage,
                   chunk->tables.register_gates + pass.first_gate,
                   thread_qubits,
                   __builtin_ctzll(backward ? sweep->slots * WARP / threads : tiles),
                   tiles};
    size_t tile_bytes = size << mask_count(pass.tile) << backward;
    SweepKernel kernel = kernel_for(chunk->wide, backward);
    size_t shared_bytes = pass.stage_count == 1 ? 0 : tile_bytes;
    kernel<<<unsigned(chunk->rows << a.block_qubits), threads, shared_bytes, stream>>>(a);
    return cudaGetLastError();
}
