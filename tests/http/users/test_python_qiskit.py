"""The Qiskit back end, sampler and estimator, beside Qiskit's own simulators."""

# ruff: noqa: E402 (the imports follow the skip)
import numpy as np
import pytest

pytest.importorskip("qiskit")

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Gate, Parameter, ParameterVector, library
from qiskit.circuit.classical import expr
from qiskit.circuit.random import random_circuit
from qiskit.primitives import BackendSamplerV2, StatevectorEstimator, StatevectorSampler
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.quantum_info import (
    SparseObservable,
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_pauli_list,
    random_unitary,
)

import tensorpost
from tensorpost import _qasm
from tensorpost.qiskit import Backend, EstimatorV2, SamplerV2


@pytest.fixture(autouse=True)
def default_server(server, monkeypatch):
    monkeypatch.setenv("TENSORPOST_URL", server.url)


def assert_estimates_agree(*pub):
    mine, theirs = (e.run([pub]).result()[0] for e in (EstimatorV2(), StatevectorEstimator()))
    assert mine.data.shape == theirs.data.shape and mine.metadata == theirs.metadata
    np.testing.assert_allclose(mine.data.evs, theirs.data.evs, atol=1e-7, strict=True)
    np.testing.assert_array_equal(mine.data.stds, theirs.data.stds, strict=True)


def paulis(qubits):
    return list(random_pauli_list(qubits, 12, seed=0, phase=False))


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_every_standard_gate_and_those_of_the_library():
    random = np.random.default_rng(0)
    standard = library.get_standard_gate_name_mapping().values()
    gates = [
        g.base_class(*random.uniform(0, 6, len(g.params))) for g in standard if isinstance(g, Gate)
    ]
    impostor = QuantumCircuit(1, name="x")
    impostor.h(0)
    delay = QuantumCircuit(1, name="delay")
    delay.sx(0)
    gates += [
        impostor.to_gate(),
        delay.to_gate(),
        library.PermutationGate([2, 0, 1]),
        impostor.to_gate().control(1),
        library.MCXGate(4, ctrl_state=5),
        library.MCPhaseGate(0.3, 2),
        library.CUGate(1, 2, 3, 4, ctrl_state=0),
        library.CUGate(1, 2, 3, 4).control(1, annotated=False),
        library.RYGate(1).control(2, ctrl_state=1, annotated=True),
        library.MCMTGate(library.HGate(), 1, 2),
        library.UnitaryGate(random_unitary(8, seed=0)),
        library.QFTGate(3),
        library.PauliEvolutionGate(SparsePauliOp(["XY", "ZZ"]), 0.4),
        random_clifford(2, seed=0),
    ]
    circuit = QuantumCircuit(5)
    circuit.initialize([0.6, 0, 0, 0.8j], [3, 1])
    for gate in gates:
        circuit.append(gate, random.permutation(5)[: gate.num_qubits].tolist())
    assert_estimates_agree(circuit, paulis(5))


@pytest.mark.parametrize("seed", range(3))
def test_random_circuits_before_and_after_transpiling(seed):
    circuit = random_circuit(4, 6, seed=seed)
    assert_estimates_agree(circuit, paulis(4))
    assert_estimates_agree(transpile(circuit, Backend()), paulis(4))


def test_parameters_and_observables_broadcast(monkeypatch):
    t, odd = ParameterVector("t", 11), Parameter("θ; x")
    circuit = QuantumCircuit(2, global_phase=Parameter("phase"))
    for place, angle in enumerate(t):
        circuit.ry(angle, place % 2)
        circuit.crx(angle * odd + odd.sin(), place % 2, 1 - place % 2)
    circuit.r(odd, 2 * t[10], 0)
    values = np.random.default_rng(0).normal(size=(3, 1, 13))
    observables = [SparsePauliOp(["ZI", "XY", "II"], [0.5, -2, 1]), "IZ"]
    assert_estimates_agree(circuit, observables, values)
    assert_estimates_agree(circuit, observables, values[:2, 0])
    assert_estimates_agree(
        circuit, "XZ", dict(zip(circuit.parameters[::-1], values[0, 0], strict=True))
    )
    monkeypatch.setattr(_qasm, "BATCH_AMPLITUDES", 8)
    monkeypatch.setattr(_qasm, "MOST_OBSERVABLES", 3)
    assert_estimates_agree(circuit, observables, values)


def test_projectors_and_precision():
    circuit = random_circuit(2, 3, seed=0)
    estimator = EstimatorV2(seed=0)
    chance = estimator.run([(circuit, SparseObservable("10"))]).result()[0].data.evs
    assert chance == pytest.approx(Statevector(circuit).probabilities()[2])
    noisy = estimator.run([(QuantumCircuit(1), ["Z"] * 400)], precision=0.1).result()[0].data.evs
    assert noisy.mean() == pytest.approx(1, abs=0.02) and noisy.std() == pytest.approx(
        0.1, abs=0.02
    )


def test_a_wide_shallow_circuit():
    circuit, angle = QuantumCircuit(60), Parameter("a")
    circuit.ry(angle, range(60))
    circuit.cz(range(59), range(1, 60))
    evs = EstimatorV2().run([(circuit, "I" * 59 + "Z", [[0.5], [2]])]).result()[0].data.evs
    np.testing.assert_allclose(evs, np.cos([0.5, 2]))


def several_registers():
    first, second = ClassicalRegister(9, "first"), ClassicalRegister(2, "second")
    circuit = QuantumCircuit(QuantumRegister(2), QuantumRegister(2), first, second)
    circuit.x(0)
    circuit.rx(Parameter("a"), 2)
    circuit.measure([0, 1, 2, 3], [first[8], first[0], second[1], first[3]])
    return circuit


def test_registers_and_bit_order_in_the_sampler():
    pubs = [(several_registers(), [[[0]], [[np.pi]]], 3), (several_registers(), [np.pi])]
    results = (s.run(pubs, shots=5).result() for s in (SamplerV2(), StatevectorSampler()))
    for mine, theirs in zip(*results, strict=True):
        assert dict(mine.data) == dict(theirs.data) and mine.metadata == theirs.metadata


def test_registers_and_bit_order_in_the_back_end():
    circuits = [several_registers().assign_parameters([angle]) for angle in (0, np.pi)]
    mine, theirs = (
        b.run(circuits, shots=3, memory=True).result() for b in (Backend(), BasicSimulator())
    )
    assert mine.get_counts() == theirs.get_counts()
    assert mine.get_memory(circuits[1]) == theirs.get_memory(circuits[1])
    wrapped = BackendSamplerV2(backend=Backend()).run(circuits[1:], shots=2).result()
    assert wrapped[0].data.second.get_counts() == {"10": 2}


def test_samples_follow_the_state_and_the_seed():
    circuit = random_circuit(3, 4, seed=1)
    chances = Statevector(circuit).probabilities()
    circuit.measure_all()
    sampler = SamplerV2(Backend(precision="single"), default_shots=4000, seed=1)
    first, second = (result.data.meas for result in sampler.run([circuit, circuit]).result())
    assert first != second and first == sampler.run([circuit]).result()[0].data.meas
    shares = np.bincount(first.array.ravel(), minlength=8) / 4000
    np.testing.assert_allclose(shares, chances, atol=0.035)


def test_teleportation_measures_in_mid_circuit():
    circuit = QuantumCircuit(3, 2)
    circuit.ry(1, 0)
    circuit.h(1)
    circuit.cx([1, 0], [2, 1])
    circuit.h(0)
    circuit.measure([0, 1], [0, 1])
    with circuit.if_test((1, True)):
        circuit.x(2)
    with circuit.if_test((0, True)):
        circuit.z(2)
    data = (
        EstimatorV2(seed=0).run([(circuit, ["ZII", "XII", "IIZ"])], precision=0.05).result()[0].data
    )
    np.testing.assert_allclose(data.evs[:2], [np.cos(1), np.sin(1)])
    assert abs(data.evs[2]) < 4 * data.stds[2] == pytest.approx(0.2)


CONDITIONS = [
    (lambda c: (c, 5), lambda v: v == 5),
    (lambda c: (c[1], False), lambda v: not v & 2),
    (lambda c: expr.less(expr.bit_not(c), 3), lambda v: 7 - v < 3),
    (lambda c: expr.logic_and(c, expr.logic_not(c[0])), lambda v: v and not v & 1),
    (lambda c: expr.equal(expr.shift_left(c, 1), 2), lambda v: v << 1 & 7 == 2),
    (lambda c: expr.bit_xor(expr.index(c, 2), c[0]), lambda v: v >> 2 != v & 1),
]


def test_conditions_switches_and_loops():
    drawn, out = ClassicalRegister(3, "drawn"), ClassicalRegister(len(CONDITIONS) + 2, "out")
    circuit = QuantumCircuit(QuantumRegister(3), out, drawn)
    circuit.h(range(3))
    circuit.measure(range(3), drawn)
    for place, (condition, _) in enumerate(CONDITIONS):
        circuit.reset(0)
        with circuit.if_test(condition(drawn)) as otherwise:
            circuit.x(0)
        with otherwise:
            circuit.z(0)
        circuit.measure(0, out[place])
    circuit.reset(range(3))
    with circuit.switch(drawn) as case:
        with case(1, 6):
            circuit.x(1)
        with case(2):
            pass
        with case(case.DEFAULT), circuit.for_loop([1, 3]) as turn:
            circuit.rx(turn * np.pi / 4, 2)
    circuit.measure([1, 2], out[-2:])
    data = SamplerV2(seed=0).run([circuit], shots=64).result()[0].data
    assert set(data.drawn.array.ravel()) == set(range(8))
    for value, bits in zip(
        data.drawn.array.ravel().tolist(), data.out.get_bitstrings(), strict=True
    ):
        expected = [holds(value) for _, holds in CONDITIONS]
        expected += [value in (1, 6), value not in (1, 2, 6)]
        assert bits[::-1] == "".join("01"[bool(bit)] for bit in expected)


def test_what_cannot_run_is_named():
    looping, opaque = QuantumCircuit(1, 1), QuantumCircuit(1, 1)
    with looping.while_loop((0, False)):
        looping.measure(0, 0)
    opaque.append(Gate("mystery", 1, []), [0])
    for circuit, words in ((looping, "while_loop"), (opaque, "mystery")):
        with pytest.raises(tensorpost.Unsupported, match=words):
            SamplerV2().run([circuit])
    with pytest.raises(ValueError, match="unbound"):
        Backend().run(several_registers())
