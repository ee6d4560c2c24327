#include "kernels/ops/quantum/observables.h"

#include <string.h>

#define FIELD "attributes.observables"

Status observables_read(const Node *node, int qubits, Observables *observables, Error *error) {
    *observables = (Observables){node_string(node, "observables"), 0, qubits};
    for (const char *string = observables->text; *string; observables->count++) {
        size_t length = strcspn(string, " ");
        size_t letters = strspn(string, "IXYZ");
        if (letters < length)
            return INVALID(error, FIELD,
                           "letter %zu of observables[%d] is not I, X, Y or Z; an observable is a "
                           "Pauli string like \"ZIX\", with no sign or coefficient",
                           letters + 1, observables->count);
        if (length != (size_t)qubits)
            return INVALID(error, FIELD,
                           "observables[%d] has %zu letter(s), but needs one for each of the "
                           "circuit's %d qubit(s)",
                           observables->count, length, qubits);
        string += length + (string[length] == ' ');
    }
    return STATUS_OK;
}
