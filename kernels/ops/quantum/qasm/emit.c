/* Appends instructions to the circuit, each in its simplest form. */
#include "kernels/ops/quantum/qasm/reader.h"

double complex qasm_turn(double angle) {
    static const double cosines[8] = {1, M_SQRT1_2, 0, -M_SQRT1_2, -1, -M_SQRT1_2, 0, M_SQRT1_2};
    double eighths = angle / M_PI_4;
    if (fabs(eighths) > 64 || eighths != floor(eighths))
        return cos(angle) + sin(angle) * I;
    int place = (int)eighths + 72;
    return cosines[place % 8] + cosines[(place - 2) % 8] * I;
}

Status qasm_emit(Reader *reader, Instruction instruction) {
    instruction.first_control = reader->controls.count;
    instruction.control_count = reader->controlled_by.count;
    instruction.condition = reader->condition;
    instruction.line = reader->statement.line;
    TRY(qasm_spend(reader, 1 + instruction.control_count));
    for (int i = 0; i < instruction.control_count; i++)
        PUSH(reader, controls, reader->controlled_by.items[i]);
    PUSH(reader, instructions, instruction);
    return STATUS_OK;
}

static Amplitude amplitude_of(double complex value) {
    return (Amplitude){creal(value), cimag(value)};
}

static Status emit_factor(Reader *reader, double complex factor) {
    if (factor == 1)
        return STATUS_OK;
    return qasm_emit(reader, (Instruction){GATE_FACTOR, -1, -1, .matrix = {amplitude_of(factor)}});
}

Status qasm_emit_matrix(Reader *reader, const double complex matrix[4], int target) {
    bool diagonal = matrix[1] == 0 && matrix[2] == 0;
    if (diagonal && matrix[0] == matrix[3])
        return emit_factor(reader, matrix[0]);
    if (diagonal && matrix[0] == 1) {
        PUSH(reader, controlled_by, (Control){target, 1});
        TRY(emit_factor(reader, matrix[3]));
        reader->controlled_by.count--;
        return STATUS_OK;
    }
    Instruction instruction = {GATE_MATRIX, target, -1};
    for (int i = 0; i < 4; i++)
        instruction.matrix[i] = amplitude_of(matrix[i]);
    return qasm_emit(reader, instruction);
}

static Status emit_constant_rotation(Reader *reader, InstructionKind kind, double angle,
                                     int target) {
    if (!isfinite(angle))
        return QASM_INVALID(reader, &reader->statement, "an angle is %s",
                            isnan(angle) ? "NaN" : "infinite");
    if (kind == GATE_PHASE)
        return emit_factor(reader, qasm_turn(angle));
    double complex half = qasm_turn(angle / 2);
    double c = creal(half), s = cimag(half);
    if (kind == GATE_RX)
        return qasm_emit_matrix(reader, (double complex[]){c, -s * I, -s * I, c}, target);
    if (kind == GATE_RY)
        return qasm_emit_matrix(reader, (double complex[]){c, -s, s, c}, target);
    return qasm_emit_matrix(reader, (double complex[]){conj(half), 0, 0, half}, target);
}

Status qasm_emit_rotation(Reader *reader, InstructionKind kind, Formula angle, int target) {
    double value;
    if (qasm_is_constant(reader, angle, &value))
        return emit_constant_rotation(reader, kind, value, target);
    Instruction instruction = {kind, kind == GATE_PHASE ? -1 : target, -1};
    TRY(qasm_keep_formula(reader, angle, &instruction.formula));
    return qasm_emit(reader, instruction);
}

static Status emit_cx(Reader *reader, int control, int target) {
    PUSH(reader, controlled_by, (Control){control, 1});
    TRY(qasm_emit_matrix(reader, (double complex[]){0, 1, 1, 0}, target));
    reader->controlled_by.count--;
    return STATUS_OK;
}

Status qasm_emit_swap(Reader *reader, int first, int second) {
    if (reader->controlled_by.count == 0)
        return qasm_emit(reader, (Instruction){GATE_SWAP, first, second});
    TRY(emit_cx(reader, first, second));
    TRY(emit_cx(reader, second, first));
    return emit_cx(reader, first, second);
}
