/* The internal ops that run a Circuit on a state vector. They have Circuit's attributes, and ports
 * that always have the leading axis of sets. */
#pragma once

#include "kernels/ops/quantum/circuit_op.h"
#include "kernels/ops/quantum/state/program.h"

/* Their ports after those that they share with Circuit. The weights are the gradients of the
 * outputs, and the result is that of the angles. */
enum { STATE_PROBABILITY_WEIGHTS = CIRCUIT_INITIAL_STATE + 1, STATE_EXPECTATION_WEIGHTS };
enum { STATE_GRADIENT = CIRCUIT_SAMPLES + 1, STATE_OUTPUTS };

/* Their payload. */
typedef struct StateSizes {
    int32_t qubits, inputs, columns, observables;
    int32_t sampled_qubits; /* how many it takes to find only the samples */
    int32_t collapses;      /* whether it measures or resets in mid-circuit */
    int32_t extra_steps;    /* the Circuit's */
} StateSizes;

extern const Op op_state_vector;
extern const Op op_random_state_vector; /* the same, for a circuit that draws */

/* Reads a Circuit's attributes for all but `collapses`. */
Status state_measure_circuit(const Node *node, StateSizes *sizes, Error *error);

/* Sets the types and shapes up to CIRCUIT_SAMPLES. A state that is too large to simulate gets a
 * shape that stands in for its own until state_vector_build refuses it. */
void state_describe_outputs(const Node *node, const StateSizes *sizes, ValueType *outputs);

/* Expands a Circuit. */
void state_vector_build(Builder *builder, const Node *circuit, const Value **results);

/* The program of a Circuit or of one of these. The caller destroys it, even on failure. */
Status state_read_program(const Node *node, Program *program, Error *error);
