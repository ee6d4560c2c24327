#include "kernels/ops/quantum/state/idle.h"

#include <stdlib.h>

#include "kernels/ops/quantum/state/tables.h"

/* Gives a qubit the next number when it is first seen. `numbers` count from 1. */
static void renumber(int32_t *qubit, int32_t *numbers, int *count) {
    if (numbers[*qubit] == 0)
        numbers[*qubit] = ++*count;
    *qubit = numbers[*qubit] - 1;
}

Status circuit_drop_idle_qubits(Circuit *circuit, Error *error) {
    if (circuit->qubit_count <= STATE_MAX_QUBITS || circuit->bit_count == 0)
        return STATUS_OK;
    int32_t *numbers = calloc((size_t)circuit->qubit_count, sizeof *numbers);
    if (!numbers)
        return FAIL_NO_MEMORY(error);
    int count = 0;
    for (int i = 0; i < circuit->instruction_count; i++) {
        Instruction *instruction = &circuit->instructions[i];
        if (instruction->target >= 0)
            renumber(&instruction->target, numbers, &count);
        if (instruction->kind == GATE_SWAP)
            renumber(&instruction->other, numbers, &count);
    }
    /* By the pool, since instructions may share their controls. */
    for (int i = 0; i < circuit->control_count; i++)
        renumber(&circuit->controls[i].qubit, numbers, &count);
    circuit->qubit_count = count > 0 ? count : 1;
    free(numbers);
    return STATUS_OK;
}
