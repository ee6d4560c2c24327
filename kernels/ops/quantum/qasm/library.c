/* The gates that need no definition: those of qelib1.inc and stdgates.inc, with the matrices that
 * Qiskit gives them. The two files, and the two versions' U, differ from those by global phases,
 * which would show under `ctrl`. */
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/quantum/qasm/reader.h"

const char qasm_library[] =
    "gate id a {}"
    "gate u0(t) a {}"
    "gate p(t) a { ctrl @ gphase(t) a; }"
    "gate u1(t) a { p(t) a; }"
    "gate phase(t) a { p(t) a; }"
    "gate u2(f, l) a { U(pi / 2, f, l) a; }"
    "gate cx a, b { ctrl @ x a, b; }"
    "gate CX a, b { ctrl @ x a, b; }"
    "gate cy a, b { ctrl @ y a, b; }"
    "gate cz a, b { ctrl @ z a, b; }"
    "gate ch a, b { ctrl @ h a, b; }"
    "gate csx a, b { ctrl @ sx a, b; }"
    "gate cp(t) a, b { ctrl @ p(t) a, b; }"
    "gate cu1(t) a, b { cp(t) a, b; }"
    "gate cphase(t) a, b { cp(t) a, b; }"
    "gate crx(t) a, b { ctrl @ rx(t) a, b; }"
    "gate cry(t) a, b { ctrl @ ry(t) a, b; }"
    "gate crz(t) a, b { ctrl @ rz(t) a, b; }"
    "gate cu3(t, f, l) a, b { ctrl @ U(t, f, l) a, b; }"
    "gate cu(t, f, l, g) a, b { p(g) a; cu3(t, f, l) a, b; }"
    "gate rzz(t) a, b { negctrl @ rz(t) a, b; ctrl @ rz(-t) a, b; }"
    "gate rxx(t) a, b { cx a, b; rx(t) a; cx a, b; }"
    "gate ccx a, b, c { ctrl(2) @ x a, b, c; }"
    "gate cswap a, b, c { ctrl @ swap a, b, c; }"
    "gate c3x a, b, c, d { ctrl(3) @ x a, b, c, d; }"
    "gate c3sqrtx a, b, c, d { ctrl(3) @ sx a, b, c, d; }"
    "gate c3sx a, b, c, d { c3sqrtx a, b, c, d; }"
    "gate c4x a, b, c, d, e { ctrl(4) @ x a, b, c, d, e; }"
    "gate rccx a, b, c { ctrl @ negctrl @ z a, b, c; ctrl(2) @ y a, b, c; }"
    "gate rc3x a, b, c, d {"
    "  ctrl(2) @ negctrl @ z a, b, c, d; ctrl(3) @ y a, b, c, d; ctrl @ s a, b; }";

static int qubit_of(const Reader *reader, const Frame *frame, int position) {
    return position < frame->qubit_count ? reader->qubits.items[frame->first_qubit + position] : -1;
}

static Formula argument_of(const Reader *reader, const Frame *frame, int position) {
    return reader->arguments.items[frame->first_argument + position];
}

static Status emit_fixed(Reader *reader, const Gate *gate, const Frame *frame) {
    return qasm_emit_matrix(reader, gate->matrix, qubit_of(reader, frame, 0));
}

static Status emit_rotation(Reader *reader, const Gate *gate, const Frame *frame) {
    return qasm_emit_rotation(reader, gate->rotation, argument_of(reader, frame, 0),
                              qubit_of(reader, frame, 0));
}

static Status emit_swap(Reader *reader, const Gate *gate, const Frame *frame) {
    (void)gate;
    return qasm_emit_swap(reader, qubit_of(reader, frame, 0), qubit_of(reader, frame, 1));
}

static Status emit_reset(Reader *reader, const Gate *gate, const Frame *frame) {
    (void)gate;
    return qasm_emit(reader, (Instruction){INSTRUCTION_RESET, qubit_of(reader, frame, 0), -1});
}

const Gate qasm_reset = {0, 1, emit_reset, .resets = true};

static Status emit_phase_on(Reader *reader, Formula angle, int qubit) {
    PUSH(reader, controlled_by, (Control){qubit, 1});
    TRY(qasm_emit_rotation(reader, GATE_PHASE, angle, -1));
    reader->controlled_by.count--;
    return STATUS_OK;
}

/* U(theta, phi, lambda) is p(lambda), then ry(theta), then p(phi). */
static Status emit_u(Reader *reader, const Gate *gate, const Frame *frame) {
    (void)gate;
    int qubit = qubit_of(reader, frame, 0);
    double angles[3];
    bool constant = true;
    for (int i = 0; i < 3; i++)
        constant &= qasm_is_constant(reader, argument_of(reader, frame, i), &angles[i]) &&
                    isfinite(angles[i]);
    if (!constant) {
        TRY(emit_phase_on(reader, argument_of(reader, frame, 2), qubit));
        TRY(qasm_emit_rotation(reader, GATE_RY, argument_of(reader, frame, 0), qubit));
        return emit_phase_on(reader, argument_of(reader, frame, 1), qubit);
    }
    double complex half = qasm_turn(angles[0] / 2);
    double complex phi = qasm_turn(angles[1]), lambda = qasm_turn(angles[2]);
    double complex matrix[4] = {creal(half), -cimag(half) * lambda, cimag(half) * phi,
                                creal(half) * phi * lambda};
    return qasm_emit_matrix(reader, matrix, qubit);
}

#define FIXED(...)                                  \
    {                                               \
        0, 1, emit_fixed, .matrix = { __VA_ARGS__ } \
    }
#define ROOT M_SQRT1_2

static const struct {
    const char *name;
    Gate gate;
} primitives[] = {
    {"x", FIXED(0, 1, 1, 0)},
    {"y", FIXED(0, -I, I, 0)},
    {"z", FIXED(1, 0, 0, -1)},
    {"h", FIXED(ROOT, ROOT, ROOT, -ROOT)},
    {"s", FIXED(1, 0, 0, I)},
    {"sdg", FIXED(1, 0, 0, -I)},
    {"t", FIXED(1, 0, 0, ROOT + ROOT * I)},
    {"tdg", FIXED(1, 0, 0, ROOT - ROOT * I)},
    {"sx", FIXED(0.5 + 0.5 * I, 0.5 - 0.5 * I, 0.5 - 0.5 * I, 0.5 + 0.5 * I)},
    {"sxdg", FIXED(0.5 - 0.5 * I, 0.5 + 0.5 * I, 0.5 + 0.5 * I, 0.5 - 0.5 * I)},
    {"rx", {1, 1, emit_rotation, GATE_RX}},
    {"ry", {1, 1, emit_rotation, GATE_RY}},
    {"rz", {1, 1, emit_rotation, GATE_RZ}},
    {"gphase", {1, -1, emit_rotation, GATE_PHASE}},
    {"swap", {0, 2, emit_swap}},
    {"U", {3, 1, emit_u}},
    {"u", {3, 1, emit_u}},
    {"u3", {3, 1, emit_u}},
};

Status qasm_declare_primitives(Reader *reader) {
    for (int i = 0; i < COUNT_OF(primitives); i++) {
        Lexeme name = {LEXEME_NAME, primitives[i].name, (int)strlen(primitives[i].name)};
        TRY(qasm_declare(reader, (Symbol){name, SYMBOL_GATE, &primitives[i].gate}));
    }
    return STATUS_OK;
}
