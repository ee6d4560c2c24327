"""Writes exported.json: circuits as Qiskit and Cirq export them, with their simulators' answers.

To keep the file small, a state is stored as its overlaps with a few fixed vectors.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cirq
import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2, qasm3
from qiskit.circuit import Parameter, library
from qiskit.circuit.classical import expr
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector

SEEDS = 200
PROBES = 3


@dataclass
class Export:
    name: str
    qasm: str
    state: Any = None  # before the final measurements
    chances: Any = None  # else of each value of the classical bits, bit 0 being the lowest
    order: str = "little"
    angles: Any = ()
    keeps_phase: bool = False


def probes(size: int) -> Any:
    places = np.arange(size)
    return np.exp(1j * np.outer(np.sqrt(np.arange(PROBES) + 2), places**2 + places))


def qubit_count(seed: int) -> int:
    return 14 if seed % 50 == 1 else 2 + seed % 6


def spread(qubits: int) -> Any:
    """Puts every qubit off the axes, so that no gate acts trivially. It has two registers."""
    circuit = QuantumCircuit(QuantumRegister(1, "a"), QuantumRegister(qubits - 1, "b"))
    for qubit in range(qubits):
        circuit.u(1 + qubit / 8, qubit + 1, 0, qubit)
    return circuit


def branch_chances(circuit: Any, state: Any, bits: int = 0, start: int = 0) -> Any:
    """Qiskit's Statevector takes no conditions, so this follows each outcome with it."""
    for at, step in enumerate(circuit.data[start:], start):
        qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
        if step.name in ("measure", "reset"):
            chances = np.zeros(2**circuit.num_clbits)
            for value in (0, 1):
                row = value if step.name == "measure" else 0
                part = state.evolve(np.outer(np.eye(2)[row], np.eye(2)[value]), qubits)
                mask = sum(1 << circuit.find_bit(bit).index for bit in step.clbits)
                chances += branch_chances(circuit, part, bits & ~mask | mask * value, at + 1)
            return chances
        if step.name != "if_else":
            state = state.evolve(step.operation, qubits)
            continue
        holds = circuit.metadata[step.label](bits)
        for block in step.operation.blocks[0 if holds else 1 :][:1]:
            for inner in block.data:
                targets = [qubits[block.find_bit(qubit).index] for qubit in inner.qubits]
                state = state.evolve(inner.operation, targets)
    return np.eye(2**circuit.num_clbits)[bits] * np.linalg.norm(state.data) ** 2


def steer(circuit: Any, seed: int, version: int) -> Any:
    """Adds measurements that steer gates. Only version 3 has `else`, and expressions."""
    circuit, bits = circuit.copy(), ClassicalRegister(2, "c")
    circuit.add_register(bits, last := ClassicalRegister(1, "last"))
    circuit.measure([0, 1], bits)
    value = seed % 4
    conditions = [
        ((bits, value), lambda held: held & 3 == value),
        (expr.less(bits, 2), lambda held: held & 3 < 2),
        (expr.logic_and(bits[0], expr.logic_not(bits[1])), lambda held: held & 3 == 1),
        (expr.equal(expr.bit_xor(expr.bit_not(bits), 1), 2), lambda held: held & 3 == 0),
    ]
    condition, holds = conditions[seed // 5 % 4 if version == 3 else 0]
    circuit.metadata = {"test": holds}
    with circuit.if_test(condition, label="test") as otherwise:
        circuit.ry(2.0, 0)
    if version == 3:
        with otherwise:
            circuit.h(1)
            circuit.crx(0.8, 1, 0)
    circuit.reset(1)
    circuit.barrier()
    circuit.measure(0, last)
    return circuit


def from_qiskit(seed: int) -> Iterator[Export]:
    qubits = qubit_count(seed)
    circuit = spread(qubits).compose(random_circuit(qubits, 3, seed=seed))
    for version, module in [(2, qasm2), (3, qasm3)]:
        name = f"Qiskit {version}, seed {seed}"
        if seed % 5 == 0:
            steered = steer(circuit, seed, version)
            chances = branch_chances(steered, Statevector.from_int(0, 2**qubits))
            yield Export(name, module.dumps(steered), chances=chances)
        elif seed % 5 == 1 and version == 3:
            open_, theta, phi = circuit.copy(), Parameter("θ"), Parameter("phi")
            open_.ryy(2 * theta - phi / 3, 0, 1)
            open_.cu((theta * phi).sin(), phi**2, -theta, 0.5, 1, 0)
            angles = [0.3, seed / 100]
            state = Statevector(open_.assign_parameters(angles)).data
            yield Export(name, module.dumps(open_), state, angles=angles)
        else:
            measured = circuit.measure_all(inplace=False) if seed % 2 else circuit
            yield Export(name, module.dumps(measured), Statevector(circuit).data)


def cirq_gates(rng: Any) -> dict[Any, int]:
    power = round(rng.uniform(-1, 1), 3)
    gates = [cirq.X, cirq.Y, cirq.Z, cirq.H, cirq.S**-1, cirq.T, cirq.X**0.5, cirq.X**-0.5]
    gates += [cirq.rx(power), cirq.Y**power, cirq.H**power, cirq.I, cirq.CZ, cirq.CX, cirq.SWAP]
    gates += [cirq.PhasedXPowGate(phase_exponent=power, exponent=0.5), cirq.ISWAP, cirq.CZ**power]
    gates += [cirq.H.controlled(), cirq.CCX, cirq.CCZ, cirq.CSWAP]
    return {gate: gate.num_qubits() for gate in gates}


def from_cirq(seed: int) -> Export:
    qubits = cirq.LineQubit.range(qubit_count(seed))
    gates = cirq_gates(np.random.default_rng(seed))
    circuit = cirq.Circuit(cirq.ry(1 + qubit.x / 8)(qubit) for qubit in qubits)
    circuit += cirq.testing.random_circuit(qubits, 4, 1, gates, random_state=seed)
    name, version = f"Cirq, seed {seed}", "3.0" if seed % 3 == 0 else "2.0"
    if seed % 5:
        state = circuit.final_state_vector(qubit_order=qubits, dtype=np.complex128)
        return Export(name, circuit.to_qasm(precision=12, version=version), state, order="big")
    circuit.append(cirq.measure(qubits[0], key="a"))
    circuit.append(cirq.ry(2.0)(qubits[1]).with_classical_controls("a"))
    deferred = cirq.drop_terminal_measurements(cirq.defer_measurements(circuit))
    order = [*qubits, *(deferred.all_qubits() - set(qubits))]
    state = deferred.final_state_vector(qubit_order=order, dtype=np.complex128)
    chances = (np.abs(state) ** 2).reshape(2, 2, -1).sum(axis=2).T.ravel()
    circuit.append(cirq.measure(qubits[1], key="b"))
    return Export(
        name, circuit.to_qasm(precision=12, version=version), chances=chances, order="big"
    )


def standard_gates() -> Iterator[Export]:
    """Each gate that needs no definition, under a control, where its phase shows."""
    names = "id x y z h s sdg t tdg sx sxdg rx ry rz p u1 u2 u3 u cx cy cz ch csx cp cu1 crx cry "
    names += "crz cu3 cu swap cswap rxx rzz ccx rccx"
    known = library.get_standard_gate_name_mapping()
    kinds = {name: known[name].base_class for name in names.split()}
    kinds |= {"rc3x": library.RC3XGate, "c3x": library.C3XGate, "c4x": library.C4XGate}
    kinds |= {"c3sqrtx": library.C3SXGate, "U": library.UGate, "CX": library.CXGate}
    kinds |= {"phase": library.PhaseGate, "cphase": library.CPhaseGate}
    counts = {gate.base_class: len(gate.params) for gate in known.values()}
    for name, kind in kinds.items():
        angles = [0.7, -1.9, 2.3, 0.4][: counts.get(kind, 0)]
        gate = kind(*angles).control(annotated=True)
        circuit = spread(gate.num_qubits)
        start, operands = (
            qasm3.dumps(circuit),
            ", ".join(f"b[{i}]" for i in range(gate.num_qubits - 1)),
        )
        circuit.append(gate, circuit.qubits)
        state = Statevector(circuit).data
        forms: list[list[Any]] = [angles, [f"t{i}" for i in range(len(angles))]]
        for values in forms[: 1 + bool(angles)]:
            inputs = "".join(f"input float {v};\n" for v in values if isinstance(v, str))
            call = f"ctrl @ {name}({', '.join(map(str, values))})"
            qasm = f"{start}{inputs}{call} a[0], {operands};"
            yield Export(call, qasm, state, angles=angles if inputs else (), keeps_phase=True)


def exports() -> Iterator[Export]:
    for seed in range(SEEDS):
        yield from from_qiskit(seed)
        yield from_cirq(seed)
    yield from standard_gates()


def describe(export: Export) -> str:
    case: dict[str, Any] = {"name": export.name, "qasm": export.qasm, "order": export.order}
    if export.angles:
        case["angles"] = export.angles
    if export.state is None:
        case["chances"] = export.chances.round(8).tolist()
    else:
        overlaps = probes(len(export.state)) @ export.state
        case["overlaps"] = overlaps.view(float).round(10).tolist()
        case["keeps_phase"] = export.keeps_phase
    return json.dumps(case, separators=(",", ":"), ensure_ascii=False)


if __name__ == "__main__":
    text = "[\n" + ",\n".join(map(describe, exports())) + "\n]\n"
    (Path(__file__).resolve().parents[1] / "exported.json").write_text(text, encoding="utf-8")
