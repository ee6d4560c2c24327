/* A circuit as the simulator's kernels see it. For C and CUDA C++.
 *
 * Gates are grouped twice. A *pass* reads and writes the state once, a tile at a time, and applies
 * the gates whose targets lie within the tile. A *stage* is the part of a pass whose targets lie
 * within one thread's registers. Within a stage, neighbouring gates fuse into one.
 *
 * Below the op, a "qubit" is a bit of the state's index, and a set of them is a mask. */
#pragma once

#include "kernels/ops/quantum/circuit.h"

enum {
    STATE_MAX_QUBITS = 35, /* so that a thread's coordinate has 32 bits */
    STAGE_MAX_QUBITS = 4,
    GROUP_MAX_TERMS = 8,
    GATE_MOMENTS = 8,
    LINE_BYTES = 128, /* of the cache, and across the banks of shared memory */
    NO_QUBIT = -1,
};

/* What a Factor may be, besides a kind of gate. */
enum { FACTOR_FLIP = INSTRUCTION_TEST + 1, FACTOR_COLLAPSE };
enum { EITHER_VALUE = 2 };

/* One gate of the circuit, within a fused gate. */
typedef struct Factor {
    int32_t instruction;
    uint8_t kind;
    uint8_t entry;   /* of a phase: the value of its target at which it acts, or EITHER_VALUE */
    uint8_t control; /* the value of its only control, or EITHER_VALUE */
    bool turned;     /* it is diagonal, and its control is the fused gate's target */
} Factor;

/* A 2 x 2 matrix on `target` for each value of `selector`, so a CZ or a CX beside a one-qubit gate
 * costs nothing. Gates with two controls or more have `controls` and no selector. */
typedef struct FusedGate {
    uint64_t controls, values;
    int32_t first_factor, factor_count;
    int8_t target, selector;
    bool varies; /* with the angles */
} FusedGate;

/* The same for a thread. Its coordinate is its tile's number, followed by its own in the block. */
typedef struct RegisterGate {
    uint8_t variant; /* see GATE_VARIANT */
    bool varies;
    uint8_t pairs; /* those of its pairs of amplitudes whose controls hold */
    /* So many gates after it have its target, and no selector or control in a register. A thread
     * multiplies their matrices first, which makes the phases of a Fourier transform cheap. */
    uint8_t links;
    uint32_t selector;         /* a bit of the coordinate, or 0 */
    uint32_t controls, values; /* likewise */
} RegisterGate;

/* `target` and `selector` count register qubits. A selector that is not among them is given as the
 * target, and that of a gate with `controls` as STAGE_MAX_QUBITS. */
#define GATE_VARIANT(target, selector) ((target) * (STAGE_MAX_QUBITS + 1) + (selector))

/* An amplitude's byte in shared memory is the exclusive or of an entry of `low` and one of `high`,
 * picked by the thread's number, and the `steps` that the register's number picks. */
typedef struct Stage {
    uint16_t low[16], high[16];
    uint16_t steps[STAGE_MAX_QUBITS];
    uint16_t gate_count;
} Stage;

typedef struct Pass {
    uint64_t tile;
    uint64_t outer;  /* the qubits that number the tiles */
    uint64_t filled; /* an index with any other bit holds zero, which has not been written yet */
    uint64_t first_registers, last_registers;
    int32_t first_stage, stage_count;
    int32_t first_gate, gate_count;
} Pass;

/* A Pauli string takes |i> to i^turns (-1)^parity(i & signs) |i ^ flips>. */
typedef struct PauliTerm {
    uint64_t signs;
    int32_t turns;
    int32_t observable;
} PauliTerm;

/* Terms with the same flips, which one reading of the state serves. */
typedef struct PauliGroup {
    uint64_t flips;
    uint64_t pivot; /* the highest of them */
    int32_t first, count;
} PauliGroup;

/* In the device's memory. */
typedef struct Tables {
    const Instruction *instructions;
    const Token *tokens;
    const int32_t *tests;   /* instructions, in order */
    const int32_t *sources; /* by column of the samples: the qubit measured last, or NO_QUBIT */
    const Factor *factors;
    const FusedGate *gates;
    const RegisterGate *register_gates;
    const Stage *stages;
    const PauliTerm *terms;
    const PauliGroup *groups;
    const int32_t *use_starts; /* by input, and one more */
    const int32_t *uses;       /* the instructions whose angles depend on that input */
} Tables;

FORMULA_INLINE bool factor_varies(Factor factor) {
    return factor.kind >= GATE_PHASE && factor.kind <= GATE_RZ;
}

FORMULA_INLINE int mask_count(uint64_t mask) {
#ifdef __CUDA_ARCH__
    return __popcll(mask);
#else
    return __builtin_popcountll(mask);
#endif
}

FORMULA_INLINE uint64_t mask_lowest(uint64_t mask) {
    return mask & (~mask + 1);
}

FORMULA_INLINE uint64_t mask_of(int qubit) {
    return (uint64_t)1 << qubit;
}

/* How many bits of `mask` lie below `bit`. */
FORMULA_INLINE int mask_rank(uint64_t mask, uint64_t bit) {
    return mask_count(mask & (bit - 1));
}

/* Spreads the low bits of `bits` over those of `mask`, a run of neighbours at a time. */
FORMULA_INLINE uint64_t mask_spread(uint64_t bits, uint64_t mask) {
    uint64_t spread = 0;
    while (mask) {
        uint64_t lowest = mask_lowest(mask);
        uint64_t run = mask & ~(mask + lowest);
        spread |= bits * lowest & run;
        bits >>= mask_count(run);
        mask ^= run;
    }
    return spread;
}

/* The reverse. */
FORMULA_INLINE uint64_t mask_gather(uint64_t bits, uint64_t mask) {
    uint64_t gathered = 0;
    for (bits &= mask; bits; bits &= bits - 1)
        gathered |= mask_of(mask_rank(mask, mask_lowest(bits)));
    return gathered;
}
