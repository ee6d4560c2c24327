/* Expands a call into instructions. Controls commute with `inv` and `pow`, so they are handed down
 * to the primitives, and those two rework the instructions that come back. */
#include "kernels/ops/quantum/qasm/reader.h"

static Status negate(Reader *reader, Formula *kept) {
    int first = reader->work.count;
    TRY(qasm_push_kept(reader, *kept));
    TRY(qasm_push_operator(reader, TOKEN_NEGATE));
    TRY(qasm_keep_formula(reader, qasm_formula_from(reader, first), kept));
    reader->work.count = first;
    return STATUS_OK;
}

static Status invert_one(Reader *reader, Instruction *gate) {
    if (gate->formula.count > 0)
        return negate(reader, &gate->formula);
    Amplitude corner = gate->matrix[1];
    gate->matrix[1] = gate->matrix[2];
    gate->matrix[2] = corner;
    for (int i = 0; i < 4; i++)
        gate->matrix[i].imaginary = -gate->matrix[i].imaginary;
    return STATUS_OK;
}

Status qasm_invert(Reader *reader, int first) {
    Instruction *gates = reader->instructions.items;
    TRY(qasm_spend(reader, reader->instructions.count - first));
    for (int low = first, high = reader->instructions.count - 1; low < high; low++, high--) {
        Instruction lower = gates[low];
        gates[low] = gates[high];
        gates[high] = lower;
    }
    for (int i = first; i < reader->instructions.count; i++)
        TRY(invert_one(reader, &gates[i]));
    return STATUS_OK;
}

Status qasm_repeat(Reader *reader, int first, int count) {
    for (int i = 0; i < count; i++) {
        Instruction copy = reader->instructions.items[first + i];
        TRY(qasm_spend(reader, 1 + copy.control_count + copy.formula.count));
        PUSH(reader, instructions, copy);
    }
    return STATUS_OK;
}

/* The first of the call's qubits are its controls, and the rest are the gate's own. */
static Status bind_qubits(Reader *reader, const Call *call, const Frame *outer, Frame *inner) {
    int used = 0;
    for (int i = 0; i < call->modifier_count; i++) {
        const Modifier *modifier = &reader->modifiers.items[call->first_modifier + i];
        for (int k = 0; k < modifier->controls; k++) {
            int position = reader->qubits.items[call->first_qubit + used++];
            Control control = {reader->qubits.items[outer->first_qubit + position],
                               modifier->kind == MODIFIER_CTRL};
            PUSH(reader, controlled_by, control);
        }
    }
    inner->qubit_count = call->qubit_count - used;
    for (; used < call->qubit_count; used++) {
        int position = reader->qubits.items[call->first_qubit + used];
        int qubit = reader->qubits.items[outer->first_qubit + position];
        PUSH(reader, qubits, qubit);
    }
    return STATUS_OK;
}

static Status bind_arguments(Reader *reader, const Call *call, const Frame *outer) {
    for (int i = 0; i < call->gate->parameter_count; i++) {
        int first = reader->work.count;
        TRY(qasm_push_formula(reader, reader->arguments.items[call->first_argument + i], outer));
        PUSH(reader, arguments, qasm_formula_from(reader, first));
    }
    return STATUS_OK;
}

static Status modify(Reader *reader, const Call *call, const Frame *outer, const Frame *inner,
                     int first) {
    for (int i = call->modifier_count - 1; i >= 0; i--) {
        Modifier modifier = reader->modifiers.items[call->first_modifier + i];
        if (modifier.kind == MODIFIER_INV)
            TRY(qasm_invert(reader, first));
        if (modifier.kind == MODIFIER_POW) {
            int start = reader->work.count;
            TRY(qasm_push_formula(reader, modifier.exponent, outer));
            TRY(qasm_raise(reader, first, qasm_formula_from(reader, start), inner));
        }
    }
    return STATUS_OK;
}

Status qasm_expand(Reader *reader, const Call *call, const Frame *frame) {
    const Gate *gate = call->gate;
    int work = reader->work.count, controls = reader->controlled_by.count;
    int first = reader->instructions.count;
    Frame inner = {reader->arguments.count, reader->qubits.count};
    TRY(qasm_spend(reader, 1 + (call->qubit_count + call->modifier_count) / 4.0));
    TRY(bind_qubits(reader, call, frame, &inner));
    TRY(bind_arguments(reader, call, frame));
    if (gate->emit)
        TRY(gate->emit(reader, gate, &inner));
    for (int i = 0; i < gate->call_count; i++)
        TRY(qasm_expand(reader, &reader->calls.items[gate->first_call + i], &inner));
    TRY(modify(reader, call, frame, &inner, first));
    reader->work.count = work;
    reader->controlled_by.count = controls;
    reader->arguments.count = inner.first_argument;
    reader->qubits.count = inner.first_qubit;
    return STATUS_OK;
}
