/* The `pow` modifier. A whole power repeats the gate. Any other is the principal one, whose
 * eigenvalues' angles lie in (-pi, pi] before they are scaled: the gate's matrix is diagonalised,
 * and the power is emitted as a change of basis, phases, and the change undone. */
#include <lapack.h>
#include <stdlib.h>

#include "kernels/ops/quantum/qasm/reader.h"

enum { MAX_QUBITS = 5, MAX_SIZE = 1 << MAX_QUBITS, CHEAP_REPEATS = 1024 };

/* Matrices go by column. Bit i of an index is qubits[i]. */
typedef struct Dense {
    int qubits[MAX_QUBITS], qubit_count, size;
    double complex matrix[MAX_SIZE][MAX_SIZE], vectors[MAX_SIZE][MAX_SIZE], values[MAX_SIZE];
} Dense;

static int bit_of(const Dense *dense, int qubit) {
    for (int i = 0; i < dense->qubit_count; i++)
        if (dense->qubits[i] == qubit)
            return 1 << i;
    return 0;
}

static void mix(double complex *column, int low, int high, const double complex matrix[4]) {
    double complex a = column[low], b = column[high];
    column[low] = matrix[0] * a + matrix[1] * b;
    column[high] = matrix[2] * a + matrix[3] * b;
}

/* Controls on other qubits are the caller's, and are taken to hold. */
static void multiply_in(const Reader *reader, Dense *dense, const Instruction *gate) {
    int mask = 0, wanted = 0, target = bit_of(dense, gate->target), other = 0;
    for (int i = 0; i < gate->control_count; i++) {
        Control control = reader->controls.items[gate->first_control + i];
        mask |= bit_of(dense, control.qubit);
        wanted |= control.value * bit_of(dense, control.qubit);
    }
    double complex matrix[4] = {0, 1, 1, 0};
    if (gate->kind == GATE_SWAP)
        mask = wanted = other = bit_of(dense, gate->other);
    for (int i = 0; i < 4 && !other; i++)
        matrix[i] = gate->matrix[i].real + gate->matrix[i].imaginary * I;
    for (int column = 0; column < dense->size; column++) {
        for (int row = 0; row < dense->size; row++) {
            if ((row & (mask | target)) != wanted)
                continue;
            if (target)
                mix(dense->matrix[column], row, row ^ target ^ other, matrix);
            else
                dense->matrix[column][row] *= matrix[0];
        }
    }
}

/* The Schur form of a unitary matrix is diagonal, and its vectors stay orthogonal where eigenvalues
 * repeat. */
static bool diagonalise(Dense *dense) {
    double complex work[4 * MAX_SIZE];
    double real_work[MAX_SIZE];
    int stride = MAX_SIZE, work_size = 4 * MAX_SIZE, selected, info;
    LAPACK_zgees("V", "N", NULL, &dense->size, dense->matrix[0], &stride, &selected, dense->values,
                 dense->vectors[0], &stride, work, &work_size, real_work, NULL, &info);
    return info == 0;
}

/* Controls what follows on all the bits of `index` but those in `spared`. */
static Status select_state(Reader *reader, const Dense *dense, int index, int spared) {
    for (int i = 0; i < dense->qubit_count; i++)
        if (!(spared >> i & 1))
            PUSH(reader, controlled_by, (Control){dense->qubits[i], index >> i & 1});
    return STATUS_OK;
}

/* Moves what an eigenvector has in the row `from` into the row `to`, which differs in one bit. */
static Status eliminate(Reader *reader, Dense *dense, int column, int from, int to) {
    double complex kept = dense->vectors[column][to], lost = dense->vectors[column][from];
    if (cabs(lost) < 1e-15)
        return STATUS_OK;
    double norm = hypot(cabs(kept), cabs(lost));
    double complex rotation[4] = {conj(kept) / norm, conj(lost) / norm, -lost / norm, kept / norm};
    for (int i = 0; i < dense->size; i++)
        mix(dense->vectors[i], to, from, rotation);
    double complex flipped[4] = {rotation[3], rotation[2], rotation[1], rotation[0]};
    int controls = reader->controlled_by.count, target = dense->qubits[__builtin_ctz(from ^ to)];
    TRY(select_state(reader, dense, to, from ^ to));
    TRY(qasm_emit_matrix(reader, to < from ? rotation : flipped, target));
    reader->controlled_by.count = controls;
    return STATUS_OK;
}

static int gray_code(int index) {
    return index ^ index >> 1;
}

/* Takes eigenvector i to basis state i. In Gray's order neighbouring rows differ in one qubit. */
static Status emit_change_of_basis(Reader *reader, Dense *dense) {
    for (int column = 0; column < dense->size; column++)
        for (int row = dense->size - 1; row > column; row--)
            TRY(eliminate(reader, dense, gray_code(column), gray_code(row), gray_code(row - 1)));
    return STATUS_OK;
}

static Status emit_phases(Reader *reader, const Dense *dense, Formula exponent) {
    for (int index = 0; index < dense->size; index++) {
        double angle = carg(dense->values[index]);
        if (fabs(angle) < 1e-14)
            continue;
        int first = reader->work.count, controls = reader->controlled_by.count;
        TRY(qasm_push_formula(reader, exponent, NULL));
        TRY(qasm_push_number(reader, fabs(angle) > M_PI - 1e-13 ? M_PI : angle));
        TRY(qasm_push_operator(reader, TOKEN_MULTIPLY));
        TRY(select_state(reader, dense, index, 0));
        TRY(qasm_emit_rotation(reader, GATE_PHASE, qasm_formula_from(reader, first), -1));
        reader->controlled_by.count = controls;
    }
    return STATUS_OK;
}

static Status replace_by_power(Reader *reader, Dense *dense, int first, Formula exponent) {
    int count = reader->instructions.count - first;
    TRY(qasm_spend(reader, 200 + (count / 4.0 + dense->size) * dense->size * dense->size));
    for (int i = 0; i < dense->size; i++)
        dense->matrix[i][i] = 1;
    for (int i = 0; i < count; i++)
        multiply_in(reader, dense, &reader->instructions.items[first + i]);
    if (!diagonalise(dense))
        return QASM_UNSUPPORTED(reader, &reader->statement, "the gate could not be diagonalised");

    reader->instructions.count = first;
    TRY(emit_change_of_basis(reader, dense));
    count = reader->instructions.count - first;
    TRY(emit_phases(reader, dense, exponent));
    int undoing = reader->instructions.count;
    TRY(qasm_repeat(reader, first, count));
    return qasm_invert(reader, undoing);
}

static Status raise_matrix(Reader *reader, int first, Formula exponent, const Frame *frame) {
    Dense *dense = calloc(1, sizeof *dense);
    if (!dense)
        return FAIL_NO_MEMORY(reader->error);
    dense->qubit_count = frame->qubit_count;
    dense->size = 1 << frame->qubit_count;
    for (int i = 0; i < frame->qubit_count; i++)
        dense->qubits[i] = reader->qubits.items[frame->first_qubit + i];
    Status status = replace_by_power(reader, dense, first, exponent);
    free(dense);
    return status;
}

/* Turns the angle x just pushed into x + period * floor(1/2 - x / period). */
static Status push_principal(Reader *reader, Formula kept, double period) {
    TRY(qasm_push_number(reader, 0.5));
    TRY(qasm_push_kept(reader, kept));
    TRY(qasm_push_number(reader, period));
    TRY(qasm_push_operator(reader, TOKEN_DIVIDE));
    TRY(qasm_push_operator(reader, TOKEN_SUBTRACT));
    TRY(qasm_push_operator(reader, TOKEN_FLOOR));
    TRY(qasm_push_number(reader, period));
    TRY(qasm_push_operator(reader, TOKEN_MULTIPLY));
    return qasm_push_operator(reader, TOKEN_ADD);
}

static Status raise_rotation(Reader *reader, Instruction *gate, Formula exponent, bool whole) {
    int first = reader->work.count;
    TRY(qasm_push_kept(reader, gate->formula));
    if (!whole)
        TRY(push_principal(reader, gate->formula, gate->kind == GATE_PHASE ? 2 * M_PI : 4 * M_PI));
    TRY(qasm_push_formula(reader, exponent, NULL));
    TRY(qasm_push_operator(reader, TOKEN_MULTIPLY));
    return qasm_keep_formula(reader, qasm_formula_from(reader, first), &gate->formula);
}

static Status raise_by_repeating(Reader *reader, int first, double times) {
    int count = reader->instructions.count - first;
    TRY(qasm_afford(reader, fabs(times) * count));
    if (times < 0)
        TRY(qasm_invert(reader, first));
    if (times == 0)
        reader->instructions.count = first;
    for (int turn = 1; turn < fabs(times); turn++)
        TRY(qasm_repeat(reader, first, count));
    return STATUS_OK;
}

Status qasm_raise(Reader *reader, int first, Formula exponent, const Frame *frame) {
    int count = reader->instructions.count - first;
    double times;
    bool whole =
        qasm_is_constant(reader, exponent, &times) && isfinite(times) && times == floor(times);
    bool constant = true;
    TRY(qasm_spend(reader, count));
    for (int i = first; i < first + count; i++)
        constant &= reader->instructions.items[i].formula.count == 0;
    bool small = constant && frame->qubit_count <= MAX_QUBITS;

    if (count == 0)
        return STATUS_OK;
    if (count == 1 && !constant)
        return raise_rotation(reader, &reader->instructions.items[first], exponent, whole);
    if (whole && (!small || fabs(times) <= CHEAP_REPEATS))
        return raise_by_repeating(reader, first, times);
    if (small)
        return raise_matrix(reader, first, exponent, frame);
    return QASM_UNSUPPORTED(
        reader, &reader->statement,
        "a power that is not a whole number needs one rotation, or a gate of at "
        "most %d qubits whose angles are constants",
        MAX_QUBITS);
}
