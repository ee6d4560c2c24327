"""The OpenQASM reader: what exporters seldom write, and what it refuses."""

import numpy as np
import pytest
from state_reference import FIXED, PAULIS, assert_near, post_circuit, run_circuit

X, Z, H = PAULIS["X"], PAULIS["Z"], FIXED["h"]
SWAP = np.eye(4)[[0, 2, 1, 3]]


def matrix_of(client, qubits, body, angles=None):
    """Qubit 0 is the highest bit, so that matrices read as in textbooks."""
    inputs = {"initial_state": np.eye(2**qubits)}
    inputs |= {} if angles is None else {"angles": np.array(angles, float)}
    qasm = f"qubit[{qubits}] q; {body}"
    return run_circuit(client, qasm, inputs, qubit_order="big")["state"].T


def power(matrix, exponent):
    """The principal one. Eigenvalues may repeat, so this takes a Hermitian matrix's vectors."""
    mixed = (0.8 + 0.3j) * matrix
    vectors = np.linalg.eigh(mixed + mixed.conj().T)[1]
    angles = np.angle(np.diag(vectors.conj().T @ matrix @ vectors))
    angles[angles < 1e-9 - np.pi] = np.pi
    return vectors * np.exp(1j * exponent * angles) @ vectors.conj().T


def turn(pauli, angle):
    return np.cos(angle / 2) * np.eye(len(pauli)) - 1j * np.sin(angle / 2) * pauli


def controlled(matrix, value=1):
    chosen = np.diag([1 - value, value])
    return np.kron(chosen, matrix) + np.kron(np.eye(2) - chosen, np.eye(len(matrix)))


PAIR = "gate g(t) a, b { h a; crx(t) a, b; gphase(t / 2); swap a, b; }"
PAIR_MATRIX = np.exp(0.45j) * SWAP @ controlled(turn(X, 0.9)) @ np.kron(H, np.eye(2))


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("gphase(0.3);", np.exp(0.3j) * np.eye(2)),
        ("pow(0.5) @ z q;", np.diag([1, 1j])),
        ("pow(1/2) @ inv @ z q;", np.diag([1, 1j])),
        ("inv @ pow(0.5) @ z q;", np.diag([1, -1j])),
        ("pow(0) @ h q;", np.eye(2)),
        ("pow(1000001) @ x q;", X),
        ("pow(0.5) @ rx(7) q;", power(turn(X, 7), 0.5)),
        ("pow(0.3) @ swap q[0], q[1];", power(SWAP, 0.3)),
        ("negctrl @ gphase(1) q[0];", np.diag([np.exp(1j), 1])),
        ("negctrl @ ctrl @ h q[0], q[1], q[2];", controlled(controlled(H), 0)),
        ("negctrl(2) @ x q[0], q[1], q[2];", controlled(controlled(X, 0), 0)),
        (f"{PAIR} inv @ g(0.9) q[0], q[1];", PAIR_MATRIX.conj().T),
        (f"{PAIR} pow(-3) @ g(0.9) q[0], q[1];", np.linalg.matrix_power(PAIR_MATRIX, -3)),
        (f"{PAIR} ctrl @ pow(0.7) @ g(0.9) q[0], q[1], q[2];", controlled(power(PAIR_MATRIX, 0.7))),
        (f"{PAIR} pow(0.7) @ ctrl @ g(0.9) q[0], q[1], q[2];", controlled(power(PAIR_MATRIX, 0.7))),
        ("gate x a { h a; } x q[0]; cx q[0], q[1];", controlled(X) @ np.kron(H, np.eye(2))),
    ],
)
def test_modifiers_and_definitions(server, body, want):
    assert_near(matrix_of(server, len(want).bit_length() - 1, body), want, 1e-9)


@pytest.mark.parametrize("t", [0.9, 7, -9])
def test_modifiers_with_inputs(server, t):
    def single(body):
        return matrix_of(server, 1, f"input float t; {body} q;", [t])

    assert_near(single("pow(0.5) @ rx(t)"), power(turn(X, t), 0.5), 1e-13)
    assert_near(single("pow(0.5) @ inv @ p(t)"), power(np.diag([1, np.exp(-1j * t)]), 0.5), 1e-13)
    assert_near(single("pow(t) @ h"), power(H, t), 1e-13)
    assert_near(
        single("pow(-2) @ U(t, 1, t)"), np.linalg.matrix_power(single("U(t, 1, t)"), -2), 1e-13
    )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2**2 + 2**-1 + 2**3**0", -1.5),
        ("1 - 2 - 3 * 4 / 6 / 2", -2),
        ("π/2 + τ/8 - euler", 0.75 * np.pi - np.e),
        (".5e+1 + 1_0.E-1 + 0x1f % 0b11 + 0o7", 14),
        ("sin(t) * cos(t) + tan(t) - sqrt(t)", np.sin(0.6) / 2 + np.tan(0.3) - np.sqrt(0.3)),
        ("arcsin(t) + arccos(t) + arctan(-t)", np.pi / 2 - np.arctan(0.3)),
        ("exp(t) + log(t) + pow(t, 2) + int(-2.5)", np.exp(0.3) + np.log(0.3) - 1.91),
        ("conj(t) * sign(t) + 2 * sign(-t) + sign(t - t) + sign(-3) + sign(0)", -2.7),
    ],
)
def test_expressions_and_their_derivatives(server, text, value):
    qasm = f"input float t; qubit q; ry({text}) q;"
    inputs = {"angles": np.array([[0.3], [0.3 + 1e-6], [0.3 - 1e-6]]), "expectations.grad": 1}
    got = run_circuit(
        server, qasm, inputs, ["state", "expectations", "angles.grad"], observables=["X"]
    )
    assert_near(got["state"][0], [np.cos(value / 2), np.sin(value / 2)], 1e-14)
    assert_near(
        got["angles.grad"][0], (got["expectations"][1] - got["expectations"][2]) / 2e-6, 1e-7
    )


@pytest.mark.parametrize(
    ("body", "bits"),
    [
        ("x q[1:2:5];", "010101"),
        ("x q[{0, -1}]; x q[:1];", "010001"),
        ("x q[0]; cx q[0], q[3:];", "100111"),
        ("x q[0:1]; cx q[0:2], q[5:-1:3];", "110011"),
        ("let both = q[4:5] ++ q[0]; x both[1:2];", "100001"),
        (
            "const int n = 7 / 2; for uint[8] i in [0:2:n] { x q[i]; } for i in {5} x q[i];",
            "101001",
        ),
        ("x q[0]; for int i in [0:5] if (i < 5) cx q[i], q[i + 1]; else x q[i];", "111110"),
        ("for int i in [1:0] x q[9]; if (false) if (true) x q; else x q; else x q[2];", "001000"),
        ("box[5ns] { x q[1]; delay[10dt] q; } barrier;\n#pragma a 'b\n@note c\nx q[2];", "011000"),
        ("bit[0] d; qubit[0] r; h r; d = measure r; if (d == 0) x q[3];", "000100"),
        ("x q[0:1]; c[0:1] = measure q[0:1]; if (c == 3 && c[1]) x q[5];", "110001"),
        (
            'x q[1]; c = measure q; if (c != "000010" || (c >> 1) > 1) x q[4]; else x q[5];',
            "010001",
        ),
        ("x q[2]; c = measure q; if ((c << 4) == 0 && int(c[1:2]) >= 2) reset q[2];", "000000"),
        # A block runs to its end, and its `else` stays out, though it changes its condition.
        ("if (!c[0]) { x q[0]; c[0] = measure q[0]; x q[1]; } else x q[2];", "110000"),
        (
            "if (c[0]) { if (!c[1]) x q[0]; else x q[1]; } else if (c[1]) x q[2]; else x q[3];",
            "000100",
        ),
        ("uint[8] n = c; " + "n = n + 9; " * 40 + "if (n == 104) x q[1];", "010000"),
        ("stretch s; duration d = 2 * s + 5ns; delay[d] q; x q[0];", "100000"),
        ("uint[2] n = 7; x q[n]; n = n + 1; x q[n]; n = -2; x q[n];", "101100"),
        ("x q[0]; c = measure q; bool b; b = c[0] ^ c[1]; if (b) x q[2]; if (~b) x q;", "101000"),
        ("x q[1]; c = measure q; int n; if (c[1]) { n = c; if (n == 2) x q[0]; }", "110000"),
        ("switch (c) { case 1 { x q; } } switch (c) { default { x q[4]; } }", "000010"),
        ("if (c[0]) switch (c) { case 1 { x q; } default { x q[0]; } } else x q[1];", "010000"),
    ],
)
def test_registers_loops_and_conditions(server, body, bits):
    got = run_circuit(server, f"qubit[6] q; bit[6] c; {body} measure q -> c;", shots=4)
    assert got["outcomes"].tolist() == [[int(bit) for bit in bits]]


def test_a_switch_runs_one_case_though_that_changes_its_subject(server):
    qasm = """bit[2] c; bit[2] was; bit[3] ran; int switch_dummy; qubit[2] q; qubit[3] r;
        h q; c = measure q; was = measure q; switch_dummy = c;
        switch (switch_dummy) {
          case 0 { x r[0]; x q[0]; c = measure q; }
          case 1, 3 { x r[1]; x q; c = measure q; }
          default { x r[2]; }
        }
        ran = measure r;"""
    outcomes = run_circuit(server, qasm, shots=100, seed=1)["outcomes"]
    rows = {"".join(map(str, row[2:])) for row in outcomes}
    assert rows == {"00" + "100", "10" + "010", "11" + "010", "01" + "001"}


def test_arguments_that_are_not_angles_pass_where_the_body_ignores_them(server):
    qasm = """OPENQASM 2.0; qreg q[2]; gate pauli(p) a, b { z a; x b; }
        gate state_preparation(p, r) a { ry(pi / 2) a; s a; }
        gate initialize(p, r) a { reset a; state_preparation((0.7+0j), -1e-3-0.7j) a; }
        x q[0]; initialize(0.7, 0.7j) q[0]; pauli(XZ) q[0], q[1];"""
    assert_near(run_circuit(server, qasm)["state"], np.array([0, 0, 1, -1j]) / np.sqrt(2), 1e-15)


def test_qiskits_gates_that_take_amplitudes_or_letters(server):
    qiskit = pytest.importorskip("qiskit")
    from qiskit import qasm2, quantum_info
    from qiskit.circuit.library import DiagonalGate

    circuit = qiskit.QuantumCircuit(3)
    circuit.initialize(quantum_info.random_statevector(4, seed=1), [2, 0])
    circuit.prepare_state([0.6, -0.8j], 1)
    circuit.append(DiagonalGate([1, 1j, -1j, np.exp(0.3j)]), [0, 1])
    circuit.pauli("XYZ", [0, 1, 2])
    got = run_circuit(server, qasm2.dumps(circuit))["state"]
    assert_near(abs(np.vdot(got, quantum_info.Statevector(circuit).data)), 1, 1e-12)


@pytest.mark.parametrize(
    "qasm",
    [
        '\ufeff// é\r\nOPENQASM 2.0;\r\ninclude "qelib1.inc"; qreg q[2]; /* x q;\r\n*/ x q[1];\r\n',
        "OPENQASM 2.0; opaque delay(t) a; qreg x[1]; qreg p[1]; delay(5) x; ry(pi^2/pi) p;",
        "OPENQASM 2.0; qreg q[2]; creg c[100]; if(c==0) x q[1]; if(c==1) x q[0];",
        "OPENQASM 3.0; bit[1] x; x $1; x = measure $0;",
        "qubit a; qubit b; gate inv() q, { barrier q; x q; } inv() b;",
    ],
)
def test_ways_to_set_the_second_qubit(server, qasm):
    assert_near(run_circuit(server, qasm)["state"], [0, 0, 1, 0], 1e-15)


def test_inputs_go_in_the_order_of_their_declarations(server):
    body = "input angle z; input array[float[64], 2] a; rx(a[1]) q; rz(z) q; rx(a[0]) q;"
    want = turn(X, 2) @ turn(Z, 1) @ turn(X, 3)
    assert_near(matrix_of(server, 1, body, [1, 2, 3]), want, 1e-15)


def doubling(levels, first="x a;", twice="g{0}(t) a; g{0}(t) a;"):
    bodies = [first, *(twice.format(i) for i in range(levels))]
    return "".join(f"gate g{i}(t) a {{ {body} }}" for i, body in enumerate(bodies))


MISTAKES = {
    "x q[0]\nx q[1];": ["line 3, column 1", '";"'],
    "/* θ */ h q[0], ?;": ["line 2, column 17", '"?"'],
    "hadamard q;": ["line 2, column 1", "hadamard"],
    "cxx q[0], q[1];": ["cxx", 'nearest is "cx"'],
    "rx q;": ["1 parameter"],
    "ctrl @ x q[0];": ["2 qubits"],
    "cx q[0], q[0];": ["twice"],
    "cx q, q[1];": ["twice"],
    "x q[2];": ["index 2", "size 2"],
    "x q[0.5];": ["whole number"],
    "x r;": ['"r" is not declared'],
    "x c;": ["qubits"],
    "qubit[3] r; cx q, r;": ["sizes 2 and 3"],
    "measure q -> c[0];": ["2 qubits", "1 bits"],
    "qubit q;": ["already declared", "line 1"],
    "qubit[65535] r;": ["65536 qubits"],
    "qubit[1e10] r;": ["too large"],
    "rx(1 / 0) q;": ["infinite"],
    "rx(c) q;": ["classical bits"],
    "rx(pi ^ 2) q;": ["**"],
    "if (t > 0) x q;": ["input"],
    "if (c[0]) { x q;": ["program ends"],
    "/* x q;": ["never closed"],
    "while (c[0]) { x q; }": ["while", "not supported"],
    "c = 1;": ["measurement"],
    "t = 1;": ["bits and variables"],
    "const int n = 1; n = 2;": ["bits and variables"],
    "float w; rx(w) q;": ['"w" has no value', "input"],
    "int n = 0; if (c[0]) { n = 1; } x q[n];": ['"n" has no value'],
    "bool b = c[1]; c = measure q; if (b) x q;": ['"b"', "line 2 has measured"],
    "int n = c; rx(n) q;": ["classical bits"],
    "switch (c) { default {} case 1 {} }": ['expected "}"'],
    "gate f a { reset a; } gate g a { f a; } inv @ g q;": ['"g" resets'],
    "gate f(w) a { rx(w) a; } f(1j) q;": ['found "j"'],
    "gate f(w) a { x a; } f(v) q;": ['"v" is not declared'],
    'include "mine.inc";': ["mine.inc", "qelib1.inc"],
    "OPENQASM 3;": ["first statement"],
    "opaque secret a; secret q;": ["secret", "opaque"],
    "gate f a { x q[0]; }": ["own qubits"],
    "gate f a { h a; f a; }": ['"f"', "recursive"],
    "gate f a { g a; } gate g a { f a; }": ['unknown gate "g"'],
    "pow(0.5) @ U(t, t, t) q;": ["whole number"],
    doubling(80) + "g80(1) q;": ["too much"],
    doubling(80, "") + "g80(1) q;": ["too much"],
    doubling(80, "rx(t) a;", "g{0}(t + t) a;") + "g80(t) q;": ["too much"],
    doubling(200, "x a;", "g{0}(t) a;"): ["100 deep"],
    "pow(1000) @ pow(1000) @ pow(1000) @ U(t, t, t) q;": ["too much"],
    "for int i in [0:2000000000] {}": ["too much"],
    "for int i in [0:9999] for int j in [0:9999] { /*" + " " * 999 + "*/ }": ["too much"],
    "rx(" + "(" * 5000: ["100 deep"],
    "rx(" + "-" * 5000: ["100 deep"],
    "{" * 5000: ["100 deep"],
    "rx(" + "t + (" * 40 + "t" + ")" * 41 + " q;": ["24 deep"],
}


@pytest.mark.parametrize("body", MISTAKES, ids=[body[-30:] for body in MISTAKES])
def test_mistakes_are_named_and_placed(server, body):
    response = post_circuit(
        server, f"qubit[2] q; bit[2] c; input float t;\r\n{body}", {"angles": [1]}
    )
    assert response.error(400, "line", "column", *MISTAKES[body])["field"] == "attributes.qasm"


def test_a_damaged_program_is_refused_or_keeps_the_norm(server):
    words = f"""OPENQASM 3; qubit[3] q; bit[2] c; {PAIR} const float w = -2 ** (1 / 3);
        for int i in [0:1] {{ negctrl @ pow(w) @ g(i * pi) q[2], q[i], q[1 - i]; }}
        let r = q[{{0, 2}}]; c = measure r; if (~c == "01") reset r[-1]; else inv @ sx q;"""
    pieces = [*words, "OPENQASM", "gate", "ctrl @", "if", "else", "measure", "1e999", "$", "[0:9]"]
    rng, statuses = np.random.default_rng(1), []
    for _ in range(400):
        at = rng.integers(len(words))
        qasm = (
            words[:at] + str(rng.choice(pieces)) * rng.integers(2) + words[at + rng.integers(3) :]
        )
        response = post_circuit(server, qasm, outputs=["probabilities"])
        statuses.append(response.status)
        if response.status == 200:
            assert_near(np.frombuffer(response.binary).sum(), 1, 1e-12)
        else:
            assert response.json()["field"] == "attributes.qasm", qasm
    assert {200, 400} <= set(statuses) <= {200, 400, 507}
