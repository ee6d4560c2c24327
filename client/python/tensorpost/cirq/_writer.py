"""Turns a Cirq circuit into a Program, global phase included."""

import cmath
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cirq
import numpy as np
import sympy

from .._errors import Unsupported
from .._qasm import Controls, Program, bits_equal

MOST_CONDITION_BITS = 10
MOST_PHASE_QUBITS = 4  # the widest gate whose decomposition has its phase checked

# A gate to the power t: how many of its qubits are controls, the server's gate for t = 1 and for
# an angle of t half turns, and the half turns of phase that the latter lacks for each of t.
_POWERS = {
    cirq.XPowGate: (0, "x", "rx", 0.5),
    cirq.YPowGate: (0, "y", "ry", 0.5),
    cirq.ZPowGate: (0, "z", "p", 0),
    cirq.HPowGate: (0, "h", None, 0),
    cirq.CXPowGate: (1, "x", "rx", 0.5),
    cirq.CZPowGate: (1, "z", "p", 0),
    cirq.CCXPowGate: (2, "x", "rx", 0.5),
    cirq.CCZPowGate: (2, "z", "p", 0),
    cirq.XXPowGate: (0, None, "rxx", 0.5),
    cirq.ZZPowGate: (0, None, "rzz", 0.5),
    cirq.SwapPowGate: (0, "swap", None, 0),
}
_POWERS |= {cirq.Rx: _POWERS[cirq.XPowGate], cirq.Ry: _POWERS[cirq.YPowGate]}
_POWERS |= {cirq.Rz: _POWERS[cirq.ZPowGate], type(cirq.X): _POWERS[cirq.XPowGate]}
_POWERS |= {type(cirq.Y): _POWERS[cirq.YPowGate], type(cirq.Z): _POWERS[cirq.ZPowGate]}


class NeedsValues(Exception):
    """A gate can be written only once its symbols are resolved."""


@dataclass
class Measurement:
    bits: list[int]
    inverted: Sequence[bool]


def _angle(value: Any) -> Any:
    return value if cirq.is_parameterized(value) else float(value)


class Writer:
    """`measurements` holds each key's, in order. Every one has bits of its own."""

    def __init__(self, qubits: Sequence[Any]) -> None:
        if wide := [qubit for qubit in qubits if qubit.dimension != 2]:
            raise Unsupported(f"the server simulates qubits only, and {wide[0]} is not one")
        self.program = Program(len(qubits))
        self.measurements: dict[Any, list[Measurement]] = {}
        self._places = {qubit: place for place, qubit in enumerate(qubits)}

    def write(self, tree: Any, controls: Controls = ()) -> None:
        for operation in cirq.flatten_to_ops(tree):
            self._operation(operation.untagged, controls)

    def _operation(self, operation: Any, controls: Controls) -> None:
        if strange := [qubit for qubit in operation.qubits if qubit not in self._places]:
            raise Unsupported(f"{strange[0]} is an ancilla of a decomposition; add it yourself")
        gate, qubits = operation.gate, [self._places[qubit] for qubit in operation.qubits]
        if isinstance(operation, cirq.ClassicallyControlledOperation):
            tests = sorted(map(self._test, operation.classical_controls))
            with self.program.block(f"if ({' && '.join(tests)})"):
                self.write(operation.without_classical_controls(), controls)
        elif isinstance(gate, cirq.MeasurementGate):
            self._measure(gate, qubits)
        elif isinstance(gate, cirq.ResetChannel):
            self.program.reset(qubits[0])
        elif isinstance(gate, cirq.IdentityGate | cirq.WaitGate):
            pass
        elif isinstance(gate, cirq.GlobalPhaseGate):
            self._phase(sympy.arg(gate.coefficient), controls)
        elif isinstance(operation, cirq.ControlledOperation):
            self._controlled(operation.control_values, qubits, operation.sub_operation, controls)
        elif isinstance(gate, cirq.ControlledGate):
            inner = gate.sub_gate.on(*operation.qubits[gate.num_controls() :])
            self._controlled(gate.control_values, qubits, inner, controls)
        elif not self._power(gate, qubits, controls):
            self._other(operation, qubits, controls)

    def _controlled(self, values: Any, qubits: list[int], inner: Any, controls: Controls) -> None:
        for combination in values.expand():
            self.write(inner, [*controls, *zip(qubits, combination, strict=False)])

    def _phase(self, angle: Any, controls: Controls) -> None:
        if angle != 0:
            self.program.gate("gphase", [_angle(angle)], [], controls)

    def _power(self, gate: Any, qubits: list[int], controls: Controls) -> bool:
        if type(gate) not in _POWERS:
            return False
        count, whole, rotation, lacking = _POWERS[type(gate)]
        inner = [*controls, *((qubit, 1) for qubit in qubits[:count])]
        angle, shift = math.pi * gate.exponent, gate.global_shift
        if whole and gate.exponent == 1:
            self.program.gate(whole, [], qubits[count:], inner)
        elif rotation:
            self.program.gate(rotation, [_angle(angle)], qubits[count:], inner)
            if count == 0:
                shift += lacking
            else:
                self._phase(lacking * angle, inner)
        else:
            return False
        self._phase(shift and shift * angle, controls)
        return True

    def _matrix(self, matrix: Any, qubit: int, controls: Controls) -> None:
        """As rz(a + b) ry(2 c) rz(a - b), and a phase."""
        phase = cmath.phase(np.linalg.det(matrix)) / 2
        top, bottom = matrix[:, 0] * cmath.exp(-1j * phase)
        a, b, c = -cmath.phase(top), cmath.phase(bottom), math.atan2(abs(bottom), abs(top))
        self.program.gate("u", [2 * c, a + b, a - b], [qubit], controls)
        self._phase(phase - a, controls)

    def _other(self, operation: Any, qubits: list[int], controls: Controls) -> None:
        is_small = len(qubits) <= MOST_PHASE_QUBITS
        matrix = cirq.unitary(operation, None) if is_small else None
        if matrix is not None and len(qubits) == 1:
            self._matrix(matrix, qubits[0], controls)
            return
        if controls and cirq.is_parameterized(operation):
            raise NeedsValues  # under a control, a phase that its pieces lose would show
        pieces = _pieces(operation)
        if is_small and cirq.is_parameterized(operation) and _loses_phase(operation, pieces):
            raise NeedsValues
        self.write(pieces, controls)
        if matrix is not None:
            self._phase(_lost_phase(matrix, pieces, operation.qubits), controls)

    def _measure(self, gate: Any, qubits: list[int]) -> None:
        if gate.confusion_map:
            raise Unsupported(f"the server has no noise, and {gate.key} has a confusion map")
        bits = list(range(self.program.bits, self.program.bits + len(qubits)))
        for qubit, bit in zip(qubits, bits, strict=True):
            self.program.measure(qubit, bit)
        earlier = self.measurements.setdefault(gate.mkey, [])
        if earlier and len(earlier[0].bits) != len(bits):
            raise ValueError(f"the measurements of the key {gate.key} differ in their width")
        earlier.append(Measurement(bits, gate.full_invert_mask()))

    def _test(self, condition: Any) -> str:
        """Any kind of condition but the plainest is written as its truth table."""
        if missing := [key for key in condition.keys if key not in self.measurements]:
            raise ValueError(f"the key {missing[0]} controls a gate before it is measured")
        read = {
            key: self.measurements[key][getattr(condition, "index", -1)] for key in condition.keys
        }
        bits = [bit for measurement in read.values() for bit in measurement.bits]
        inverted = [flag for measurement in read.values() for flag in measurement.inverted]
        if type(condition) is cirq.KeyCondition:
            return f"!{bits_equal(bits, inverted)}"
        if len(bits) > MOST_CONDITION_BITS:
            raise Unsupported(f"{condition} reads more than {MOST_CONDITION_BITS} bits")
        tests = []
        for values in itertools.product((0, 1), repeat=len(bits)):
            shown = (value ^ flag for value, flag in zip(values, inverted, strict=True))
            if condition.resolve(self._store(read, shown)):
                tests.append(bits_equal(bits, values))
        return f"({' || '.join(tests) or 'false'})"

    def _store(self, read: dict[Any, Measurement], values: Any) -> Any:
        """Cirq's classical data, as if each measurement of a key had given these values."""
        store = cirq.ClassicalDataDictionaryStore()
        for key, measurement in read.items():
            digits = [int(next(values)) for _ in measurement.bits]
            for _ in self.measurements[key]:
                store.record_measurement(key, digits, cirq.LineQubit.range(len(digits)))
        return store


def _lost_phase(matrix: Any, pieces: Any, qubits: Sequence[Any]) -> float:
    """Cirq lets a decomposition differ from its gate by a phase."""
    return cmath.phase(np.vdot(cirq.Circuit(pieces).unitary(qubit_order=qubits), matrix))


def _loses_phase(operation: Any, pieces: list[Any]) -> bool:
    """Judged at one arbitrary value of each symbol."""
    names = sorted(cirq.parameter_names(operation))
    values = {name: 1 / math.sqrt(place + math.e) for place, name in enumerate(names)}
    try:
        resolved, pieces = cirq.resolve_parameters([operation, pieces], values)
    except (TypeError, ValueError):  # the gate cannot take these values
        return True
    matrix = cirq.unitary(resolved, None)
    return matrix is not None and abs(_lost_phase(matrix, pieces, operation.qubits)) > 1e-9


def _pieces(operation: Any) -> list[Any]:
    if getattr(operation, "repeat_until", None) is not None:
        raise Unsupported("the server cannot run a loop with repeat_until")
    if isinstance(operation, cirq.CircuitOperation) and cirq.is_parameterized(
        operation.repetitions
    ):
        raise NeedsValues
    pieces = cirq.decompose_once(operation, None)
    if pieces is not None:
        return list(pieces)
    if cirq.is_parameterized(operation):
        raise NeedsValues
    matrix = cirq.unitary(operation, None)
    if matrix is None:
        raise Unsupported(f"the server has no noise, and {operation} is not unitary")
    return list(cirq.quantum_shannon_decomposition(list(operation.qubits), matrix))
