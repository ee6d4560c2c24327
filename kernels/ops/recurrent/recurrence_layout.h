/* A recurrence in plain numbers, for the CPU's code and the GPU's alike.
 *
 * T is the number of steps, B of sequences, D of directions, G of gates and H of hidden units.
 *
 * A step has one phase, or two in a GRU that resets before its product. A phase multiplies a vector
 * by the recurrent weights of some gates. Before, between and after the products come the ticks,
 * in which each unit works alone (cell.h): it takes its sums from the last product and gives its
 * operands to the next. The backward pass has the same form, with the phases in the other order
 * and the weights transposed, so one loop runs both. */
#pragma once

#include <stdint.h>

#include "kernels/core/fault.h"
#include "kernels/core/options.h"

#ifdef __CUDACC__
#define RECURRENCE_INLINE static inline __host__ __device__
#else
#define RECURRENCE_INLINE static inline
#endif

enum { MOST_GATES = 4, MOST_PHASES = 2, MOST_FUNCTIONS = 3, SAVED_SLOTS = 5, PEEPHOLES = 3 };

typedef enum CellKind { CELL_RNN, CELL_GRU, CELL_LSTM } CellKind;

/* Gates, in ONNX's order, which is also that of the peepholes. */
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

typedef enum CellFunctionKind {
    FUNCTION_RELU,
    FUNCTION_TANH,
    FUNCTION_SIGMOID,
    FUNCTION_AFFINE,
    FUNCTION_LEAKY_RELU,
    FUNCTION_THRESHOLDED_RELU,
    FUNCTION_SCALED_TANH,
    FUNCTION_HARD_SIGMOID,
    FUNCTION_ELU,
    FUNCTION_SOFTSIGN,
    FUNCTION_SOFTPLUS,
} CellFunctionKind;

typedef struct CellFunction {
    int64_t kind; /* a CellFunctionKind */
    double alpha, beta;
} CellFunction;

/* It is a node's payload, which is compared as bytes, so it has no padding. */
typedef struct Recurrence {
    int64_t steps, batch, hidden;
    CellKind kind;
    DType operand; /* of the weights */
    DType wide;    /* of every other floating tensor */
    int directions, gates, phases;
    int reverse;                               /* its only direction runs from the last step */
    int backward;                              /* it computes gradients */
    int input_forget;                          /* an LSTM forgets as much as it lets in */
    int peepholes;                             /* an LSTM has them */
    int slots[MOST_GATES];                     /* where each gate lies in the weights */
    double clip;                               /* infinite for none */
    CellFunction functions[2][MOST_FUNCTIONS]; /* by direction: ONNX's f, g and h */
} Recurrence;

/* The ports of the Recurrence op. What differs in the backward pass follows a semicolon. */
enum RecurrenceInput {
    IN_GATES,                              /* [T, B, D, G H], X W^T and its bias; OUT_SAVED */
    IN_WEIGHTS,                            /* by phase: [D, its gates times H, H] */
    IN_LENGTHS = IN_WEIGHTS + MOST_PHASES, /* [B] */
    IN_BIAS,      /* [D, G H], added to the sums of a GRU that resets after its product */
    IN_PEEPHOLES, /* [D, 3 H] */
    IN_H,         /* [D, B, H], the initial state; the gradient of the final one */
    IN_C,
    IN_Y_GRAD, /* none; [T, B, D, H] */
    RECURRENCE_INPUTS,
};

enum RecurrenceOutput {
    OUT_STEPS, /* [T, B, D, H], the state at each step; the gradient of IN_GATES */
    OUT_H,     /* [D, B, H], the final state; the gradient of the initial one */
    OUT_C,
    OUT_SAVED,    /* [T, B, D, some H], for the backward pass; terms of the peepholes' gradient */
    OUT_OPERANDS, /* by phase: [D, T, B, its width], what its weights were multiplied by */
    RECURRENCE_OUTPUTS = OUT_OPERANDS + MOST_PHASES,
};

/* A launch's addresses, NULL where a port is left out, and the fields of its Fault. */
typedef struct RecurrenceData {
    const void *in[RECURRENCE_INPUTS];
    void *out[RECURRENCE_OUTPUTS];
    FaultSlot fault;
} RecurrenceData;

/* Ticks run from 0 to this number, and a product follows each but the last. */
RECURRENCE_INLINE int64_t recurrence_last_tick(const Recurrence *r) {
    return r->steps * r->phases;
}

/* The phase whose product follows a tick. */
RECURRENCE_INLINE int recurrence_phase(const Recurrence *r, int64_t tick) {
    return r->phases == 1 ? 0 : (int)(tick & 1) ^ r->backward;
}

/* A second phase takes the last gate. */
RECURRENCE_INLINE int recurrence_phase_gates(const Recurrence *r, int phase) {
    return phase == 0 ? r->gates - (r->phases - 1) : 1;
}

/* How many operands each unit gives to a phase's product, and how many sums it takes from it. */
RECURRENCE_INLINE int recurrence_operand_count(const Recurrence *r, int phase) {
    return r->backward ? recurrence_phase_gates(r, phase) : 1;
}

RECURRENCE_INLINE int recurrence_sum_count(const Recurrence *r, int phase) {
    return r->backward ? 1 : recurrence_phase_gates(r, phase);
}

RECURRENCE_INLINE int recurrence_saved_slots(const Recurrence *r) {
    return r->kind == CELL_RNN ? 1 : SAVED_SLOTS;
}
