/* A quantum circuit in flat form: what the OpenQASM reader makes and the simulators run.
 * Definitions and modifiers are expanded, barriers are dropped, and global phases are kept.
 *
 * Qubits, classical bits and inputs are each numbered across their declarations, in order. The
 * instructions and their pools are plain data, which may be copied to a device as they are. */
#pragma once

#include <stdbool.h>

#include "kernels/core/error.h"
#include "kernels/ops/quantum/formula.h"

enum {
    CIRCUIT_MAX_QUBITS = 1 << 16,
    CIRCUIT_MAX_BITS = 1 << 16,
    CIRCUIT_MAX_INPUTS = 1 << 20,
    CIRCUIT_MAX_INSTRUCTIONS = 1 << 20,
    CIRCUIT_MAX_EXTRA_STEPS = 1 << 23,
};

typedef enum InstructionKind {
    /* Gates. Each acts only where all its controls hold. A gate whose angle is a constant arrives
     * as one of the first two, with exact zeros and ones where the matrix has them. */
    GATE_MATRIX, /* `matrix` on `target`. It is never a multiple of the identity */
    GATE_FACTOR, /* multiplies by matrix[0], and has no target: cz has two controls, gphase none */
    GATE_PHASE,  /* multiplies by exp(i angle), likewise: p(angle) has one control */
    GATE_RX,     /* exp(-i angle X / 2) on `target` */
    GATE_RY,
    GATE_RZ,
    GATE_SWAP, /* exchanges `target` and `other`. It never has controls */

    INSTRUCTION_MEASURE, /* `target` into the bit `other`, or into none if that is -1 */
    INSTRUCTION_RESET,   /* `target` */
    /* Sets the flag `other` to whether `condition` holds and `formula` is not zero. Unlike the
     * rest, it always runs. */
    INSTRUCTION_TEST,
} InstructionKind;

typedef struct Control {
    int32_t qubit;
    int32_t value; /* 1, or 0 for negctrl */
} Control;

typedef struct Amplitude {
    double real, imaginary;
} Amplitude;

typedef struct Instruction {
    int32_t kind;   /* an InstructionKind */
    int32_t target; /* a qubit, or -1 */
    int32_t other;
    int32_t first_control, control_count; /* a run of Circuit.controls; its qubits all differ */
    int32_t condition;                    /* it runs only if this flag is set; -1 means always */
    int32_t line;                         /* of the statement that it came from, for messages */
    Formula formula;                      /* the angle, or the test; else empty */
    Amplitude matrix[4];                  /* row by row */
} Instruction;

typedef struct Circuit {
    int qubit_count;
    int bit_count;   /* the program's own, which start as 0 */
    int flag_count;  /* scratch bits for conditions, numbered from bit_count on */
    int input_count; /* P of `angles` */
    int extra_steps; /* that reading it took, beyond those that its length allows for */
    int instruction_count, control_count, token_count;
    Instruction *instructions;
    Control *controls;
    Token *tokens; /* instructions may share a formula */
} Circuit;

static inline bool instruction_is_gate(const Instruction *instruction) {
    return instruction->kind <= GATE_SWAP;
}

/* Reads OpenQASM 2 or 3. An error has the field "attributes.qasm", gives the line and column, and
 * leaves nothing to destroy. */
Status circuit_read(const char *text, Circuit *circuit, Error *error);

void circuit_destroy(Circuit *circuit);
