"""Writes and runs OpenQASM 3, for the Qiskit and Cirq extras.

Those libraries' own exporters drop global phases, and Cirq's takes no symbols. Here each symbolic
angle becomes an input of the program, so a sweep is one batch and new values reuse the plan.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._client import Client

MOST_SHOTS = 1 << 26  # the server's, over all sets of one request
MOST_OBSERVABLES = 1 << 16  # the server's
MOST_STATE_QUBITS = 35  # the server's; wider circuits are contracted, and hold no state
BATCH_AMPLITUDES = 1 << 26

Controls = Sequence[tuple[int, int]]  # each qubit, and the value at which the gate acts


def bits_equal(bits: Iterable[int], values: Iterable[int]) -> str:
    tests = [f"{'' if value else '!'}c[{bit}]" for bit, value in zip(bits, values, strict=True)]
    return f"({' && '.join(tests) or 'true'})"


class Program:
    """Qubits and bits are numbers. An angle is a number, or an expression of the library's, whose
    value each run gives in the order of `symbols`."""

    def __init__(self, qubits: int, bits: int = 0) -> None:
        self.qubits = qubits
        self.bits = bits
        self.symbols: dict[Hashable, int] = {}
        self.branches = False  # a measurement or a reset decides what follows
        self._lines: list[str] = []
        self._touched: set[int] = set()
        self._measured: set[int] = set()

    def _angle(self, angle: Any) -> str:
        if not isinstance(angle, int | float | np.number):
            return f"a[{self.symbols.setdefault(angle, len(self.symbols))}]"
        if not math.isfinite(angle):
            raise ValueError(f"an angle of the circuit is {angle}")
        return repr(float(angle))

    def gate(
        self, name: str, angles: Sequence[Any], qubits: Sequence[int], controls: Controls = ()
    ) -> None:
        modifiers = "".join("ctrl @ " if value else "negctrl @ " for _, value in controls)
        arguments = f"({', '.join(map(self._angle, angles))})" if angles else ""
        operands = [*(qubit for qubit, _ in controls), *qubits]
        self.branches |= not self._measured.isdisjoint(operands)
        self._touched.update(operands)
        listed = ", ".join(f"q[{qubit}]" for qubit in operands)
        self._lines.append(f"{modifiers}{name}{arguments} {listed};")

    def measure(self, qubit: int, bit: int) -> None:
        self.bits = max(self.bits, bit + 1)
        self._measured.add(qubit)
        self._lines.append(f"c[{bit}] = measure q[{qubit}];")

    def reset(self, qubit: int) -> None:
        self.branches |= qubit in self._touched or qubit in self._measured
        self._lines.append(f"reset q[{qubit}];")

    def collapse(self) -> None:
        """The server's state precedes final measurements, so this leaves none of them final."""
        for qubit in sorted(self._measured):
            self.gate("x", [], [qubit])
            self.gate("x", [], [qubit])

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        """For `if (...)` and `else`."""
        self.branches = True
        self._lines.append(f"{opening} {{")
        yield
        self._lines.append("}")

    def text(self) -> str:
        head = ["OPENQASM 3.0;", f"input array[float[64], {len(self.symbols) or 1}] a;"]
        head += [f"qubit[{self.qubits}] q;"] * bool(self.qubits)
        head += [f"bit[{self.bits}] c;"] * bool(self.bits)
        return "\n".join([*head, *self._lines])

    def _sets_at_once(self, shots: int) -> int:
        most = MOST_SHOTS // max(shots, 1)
        if (used := len(self._touched | self._measured)) <= MOST_STATE_QUBITS:
            most = min(most, BATCH_AMPLITUDES >> used)
        return max(most, 1)

    def run(
        self,
        client: Client,
        angles: NDArray[np.float64],
        outputs: Sequence[str],
        random: np.random.Generator,
        shots: int = 0,
        **keywords: Any,
    ) -> list[NDArray[Any]]:
        """`angles` is [sets, symbols], with at least one set. The sets lead each output."""
        if not self.symbols:  # the sets then differ only in their draws, but a sweep needs an input
            angles = np.zeros((len(angles), 1))
        keywords |= {"qasm": self.text(), "shots": shots, "outputs": outputs}
        step = self._sets_at_once(shots)
        is_random = shots > 0 or self.branches
        parts = []
        for first in range(0, len(angles), step):
            seed = int(random.integers(1 << 62)) if is_random else None
            parts.append(client.op("Circuit", angles[first : first + step], seed=seed, **keywords))
        if len(parts) == 1:
            return list(parts[0])
        return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]

    def expectations(
        self,
        client: Client,
        angles: NDArray[np.float64],
        paulis: Sequence[str],
        random: np.random.Generator,
        **keywords: Any,
    ) -> NDArray[Any]:
        """[sets, paulis]."""
        parts = [np.zeros((len(angles), 0))]
        for first in range(0, len(paulis), MOST_OBSERVABLES):
            observables = paulis[first : first + MOST_OBSERVABLES]
            parts += self.run(
                client, angles, ["expectations"], random, observables=observables, **keywords
            )
        return np.concatenate(parts, axis=1)
