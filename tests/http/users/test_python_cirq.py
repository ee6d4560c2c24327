"""The Cirq simulator, beside Cirq's own."""

# ruff: noqa: E402 (the imports follow the skip)
import itertools

import numpy as np
import pytest

cirq = pytest.importorskip("cirq")

import sympy

import tensorpost
from tensorpost.cirq import Simulator

A, B, C, D = QUBITS = cirq.LineQubit.range(4)
S, T = sympy.symbols("s t")
SWEEP = cirq.Linspace("s", 0.1, 1, 2) * cirq.Points("t", [-0.7, 1.3])


@pytest.fixture
def both(server):
    return Simulator(server.url, dtype=np.complex128, seed=0), cirq.Simulator(dtype=np.complex128)


class OnlyAMatrix(cirq.Gate):
    def __init__(self, qubits, power):
        self.qubits, self.power = qubits, power

    def _num_qubits_(self):
        return self.qubits

    def _unitary_(self):
        if cirq.is_parameterized(self):
            return NotImplemented
        return cirq.testing.random_unitary(2**self.qubits, random_state=0) * 1j**self.power

    def _parameter_names_(self):
        return cirq.parameter_names(self.power)

    def _is_parameterized_(self):
        return cirq.is_parameterized(self.power)

    def _resolve_parameters_(self, resolver, recursive):
        return OnlyAMatrix(self.qubits, resolver.value_of(self.power))


def gates(s, t):
    wholes = [cirq.X, cirq.Y, cirq.Z, cirq.H, cirq.CX, cirq.CZ, cirq.CCX, cirq.CCZ, cirq.XX]
    wholes += [cirq.YY, cirq.ZZ, cirq.SWAP, cirq.ISWAP]
    yield from (
        *wholes,
        cirq.CSWAP,
        cirq.S,
        cirq.T**-1,
        cirq.I,
        cirq.QuantumFourierTransformGate(3),
    )
    yield from (gate**s for gate in wholes)
    yield from (cirq.rx(s), cirq.ry(s * t), cirq.rz(2 + t), cirq.ms(0.3), cirq.FSimGate(s, t))
    yield cirq.CXPowGate(exponent=t, global_shift=0.2)
    yield cirq.PhasedXPowGate(phase_exponent=s, exponent=t)
    yield cirq.PhasedXZGate(x_exponent=s, z_exponent=t, axis_phase_exponent=0.2)
    yield cirq.PhasedISwapPowGate(phase_exponent=s, exponent=t)
    yield cirq.PhasedFSimGate(s, t, 0.1, 0.2, 0.3)
    yield cirq.DiagonalGate([s, t, 0, 1])
    yield cirq.PauliStringPhasorGate(cirq.DensePauliString("XY"), exponent_neg=s)
    yield cirq.GlobalPhaseGate(1j**s)
    yield cirq.ry(t).controlled(2, control_values=[0, (0, 1)])
    yield cirq.ControlledGate(cirq.Y**s, control_values=cirq.SumOfProducts([[0, 1], [1, 0]]))


def scattered(all_gates):
    random = np.random.default_rng(0)
    places = ([QUBITS[at] for at in random.permutation(4)] for _ in itertools.count())
    return cirq.Circuit(gate.on(*next(places)[: cirq.num_qubits(gate)]) for gate in all_gates)


def assert_states_agree(both, circuit, sweep=None, **settings):
    results = (simulator.simulate_sweep(circuit, sweep, **settings) for simulator in both)
    for mine, theirs in zip(*results, strict=True):
        assert mine.params == theirs.params and mine.qubit_map == theirs.qubit_map
        np.testing.assert_allclose(mine.final_state_vector, theirs.final_state_vector, atol=1e-6)


def test_states_agree_with_their_phase(both):
    matrices = [OnlyAMatrix(qubits, 0.3) for qubits in (1, 2, 3)]
    controlled = [
        cirq.ControlledGate(gate) for gate in (cirq.FSimGate(1, 2), matrices[1], cirq.H**0.3)
    ]
    assert_states_agree(both, scattered([*gates(0.3, -1.1), *matrices, *controlled]))


def test_a_sweep_is_one_request(both, monkeypatch):
    client, requests = both[0].client, []
    run = client.op
    monkeypatch.setattr(client, "op", lambda *a, **k: requests.append(a) or run(*a, **k))
    assert_states_agree(both, scattered(gates(S, T)), SWEEP)
    assert len(requests) == 1


def test_gates_that_need_their_values(both):
    assert_states_agree(both, scattered([cirq.H, OnlyAMatrix(2, S), cirq.rx(T)]), SWEEP)


def test_a_phase_that_a_decomposition_loses(both):
    shifted = cirq.PhasedISwapPowGate(phase_exponent=S, exponent=T, global_shift=0.3)
    assert_states_agree(both, cirq.Circuit(cirq.H(A), shifted(A, B)), SWEEP)


def test_qubit_orders_initial_states_and_amplitudes(both):
    circuit = cirq.testing.random_circuit(QUBITS[:3], 6, 1, random_state=0)
    order = [C, D, A, B]
    vector = cirq.testing.random_superposition(16, random_state=0)
    for state in (None, 6, vector):
        assert_states_agree(both, circuit, qubit_order=order, initial_state=state)
    np.testing.assert_allclose(*(s.compute_amplitudes(circuit, [1, 6]) for s in both), atol=1e-9)


def test_expectation_values(both):
    circuit = scattered([*[cirq.H] * 6, cirq.rx(S), cirq.CX**T, cirq.ISWAP**S, cirq.CZ])
    observables = [cirq.X(A), 0.5 * cirq.Z(B) * cirq.Y(D) - 2 * cirq.X(C) + 3]
    values = (
        s.simulate_expectation_values_sweep(circuit, observables, SWEEP, QUBITS[::-1], 3)
        for s in both
    )
    np.testing.assert_allclose(*values, atol=1e-9)
    with pytest.raises(ValueError, match="terminal"):
        both[0].simulate_expectation_values(cirq.Circuit(cirq.measure(A)), cirq.Z(A))


def test_keys_masks_and_classical_control(both):
    grid = cirq.GridQubit(0, 1)
    again = cirq.FrozenCircuit(cirq.X(D), cirq.measure(D, key="inner"))
    circuit = cirq.Circuit(
        cirq.X(A) ** S,
        cirq.measure(B, A, key="m", invert_mask=(True,)),
        cirq.X(B).with_classical_controls(sympy.Eq(sympy.Symbol("m"), 3)),
        cirq.measure(A, B, key="m").with_tags("twice"),
        cirq.X(C).with_classical_controls("m"),
        cirq.X(grid).with_classical_controls(cirq.BitMaskKeyCondition("m", 0, 2, True)),
        cirq.reset(A),
        cirq.CircuitOperation(again, repetitions=2, use_repetition_ids=True),
        cirq.measure_single_paulistring(-cirq.Z(B) * cirq.Z(D), key="pauli"),
        cirq.measure(grid, C, A),
    )
    for repetitions in (3, 1):
        results = (s.run_sweep(circuit, cirq.Points("s", [0, 1]), repetitions) for s in both)
        for mine, theirs in zip(*results, strict=True):
            assert mine == theirs
    assert both[0].run(circuit, {"s": 1}, repetitions=0).records["m"].shape == (0, 2, 2)


def test_samples_follow_the_state(both):
    circuit = cirq.Circuit(cirq.ry(1)(A), cirq.H(B), cirq.CX(A, C))
    chances = abs(cirq.final_state_vector(circuit)) ** 2
    frame = both[0].sample(circuit + cirq.measure(A, B, C, key="all"), repetitions=4000)
    np.testing.assert_allclose(np.bincount(frame["all"], minlength=8) / 4000, chances, atol=0.035)


def test_a_measurement_collapses_the_simulated_state(both):
    circuit = cirq.Circuit(cirq.H(A), cirq.CX(A, B), cirq.measure(A, key="m"))
    results = both[0].simulate_sweep(circuit, [{}] * 16)
    assert {(int(r.measurements["m"][0]), r.dirac_notation()) for r in results} == {
        (0, "|00⟩"),
        (1, "|11⟩"),
    }


def test_what_cannot_run_is_named(both):
    qutrit = cirq.LineQid(0, 3)
    for operation, words in [
        (cirq.depolarize(0.1)(A), "noise"),
        (cirq.measure(qutrit), "qubits only"),
    ]:
        with pytest.raises(tensorpost.Unsupported, match=words):
            both[0].run(cirq.Circuit(operation, cirq.measure(B)))
    with pytest.raises(ValueError, match=r"\['t'\]"):
        both[0].simulate(cirq.Circuit(cirq.rx(S * T)(A)), {"s": 1})
