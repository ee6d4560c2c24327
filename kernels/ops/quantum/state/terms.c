/* Pauli strings as masks, grouped so that one reading of the state serves several. */
#include <stdlib.h>

#include "kernels/ops/quantum/observables.h"
#include "kernels/ops/quantum/state/simulator.h"

typedef struct Pauli {
    uint64_t flips;
    PauliTerm term;
} Pauli;

static Pauli read_pauli(const Observables *observables, int index) {
    Pauli pauli = {.term.observable = index};
    for (int qubit = 0; qubit < observables->qubits; qubit++) {
        char letter = observables_letter(observables, index, qubit);
        pauli.flips |= letter == 'X' || letter == 'Y' ? mask_of(qubit) : 0;
        pauli.term.signs |= letter == 'Z' || letter == 'Y' ? mask_of(qubit) : 0;
        pauli.term.turns += letter == 'Y';
    }
    return pauli;
}

static int compare_paulis(const void *left, const void *right) {
    const Pauli *a = left, *b = right;
    if (a->flips != b->flips)
        return a->flips < b->flips ? -1 : 1;
    return a->term.observable - b->term.observable;
}

static void add_groups(const Pauli *paulis, int count, Text *terms, Text *groups) {
    for (int next = 0; next < count;) {
        uint64_t flips = paulis[next].flips;
        PauliGroup group = {flips, flips ? mask_of(63 - __builtin_clzll(flips)) : 0,
                            LIST_COUNT(PauliTerm, terms)};
        for (; next < count && paulis[next].flips == flips && group.count < GROUP_MAX_TERMS;
             next++) {
            LIST_ADD(terms, paulis[next].term);
            group.count++;
        }
        LIST_ADD(groups, group);
    }
}

Status simulator_list_terms(const Node *node, int qubits, Text *terms, Text *groups, int *count,
                            Error *error) {
    Observables observables;
    TRY(observables_read(node, qubits, &observables, error));
    Pauli *paulis = calloc((size_t)observables.count + 1, sizeof *paulis);
    if (!paulis)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < observables.count; i++)
        paulis[i] = read_pauli(&observables, i);
    qsort(paulis, (size_t)observables.count, sizeof *paulis, compare_paulis);
    add_groups(paulis, observables.count, terms, groups);
    free(paulis);
    *count = LIST_COUNT(PauliGroup, groups);
    for (int qubit = 0; qubit < qubits; qubit++)
        add_groups((Pauli[]){{0}, {.term.signs = mask_of(qubit)}}, 2, terms, groups);
    return STATUS_OK;
}
