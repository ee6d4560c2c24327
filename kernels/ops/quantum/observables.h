/* A Circuit's `observables`: Pauli strings, with a letter for each qubit. The first letter is for
 * the highest bit of the state's index, which is the last qubit in Qiskit's order, and the first in
 * Cirq's. */
#pragma once

#include "kernels/core/graph.h"

typedef struct Observables {
    const char *text; /* the node's */
    int count, qubits;
} Observables;

Status observables_read(const Node *node, int qubits, Observables *observables, Error *error);

/* 'I', 'X', 'Y' or 'Z', for a bit of the state's index. */
static inline char observables_letter(const Observables *observables, int index, int bit) {
    size_t start = (size_t)index * ((size_t)observables->qubits + 1);
    return observables->text[start + (size_t)(observables->qubits - 1 - bit)];
}
