"""Samples, states, amplitudes and expectation values. A sweep runs as one batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cirq
import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._client import Client, client_for
from ._writer import NeedsValues, Writer


@dataclass
class _Batch:
    """Points of a sweep that share a program."""

    writer: Writer
    resolvers: list[Any]

    def angles(self) -> NDArray[np.float64]:
        symbols = self.writer.program.symbols
        angles = np.empty((len(self.resolvers), len(symbols)))
        for row, resolver in zip(angles, self.resolvers, strict=True):
            row[:] = [float(resolver.value_of(symbol)) for symbol in symbols]
        return angles

    def records(self, samples: NDArray[Any]) -> dict[str, NDArray[np.int8]]:
        """For each key: [repetitions, its measurements, their qubits]."""
        records = {}
        for key, measurements in self.writer.measurements.items():
            bits = np.array([each.bits for each in measurements])
            inverted = np.array([each.inverted for each in measurements], np.uint8)
            records[str(key)] = (samples[:, bits] ^ inverted).astype(np.int8)
        return records


def _written(circuit: Any, qubits: Sequence[Any], basis_state: int) -> Writer:
    writer = Writer(qubits)
    ones = cirq.big_endian_int_to_bits(basis_state, bit_count=len(qubits))
    writer.write(cirq.X(qubit) for qubit, is_one in zip(qubits, ones, strict=True) if is_one)
    writer.write(circuit.all_operations())
    return writer


def _batches(
    circuit: Any, params: Any, qubits: Sequence[Any], basis_state: int = 0
) -> list[_Batch]:
    resolvers = list(cirq.to_resolvers(params))
    names = cirq.parameter_names(circuit)
    for resolver in resolvers:
        if unbound := sorted(n for n in names if cirq.is_parameterized(resolver.value_of(n))):
            raise ValueError(f"the sweep gives no values for the symbols {unbound}")
    try:
        return [_Batch(_written(circuit, qubits, basis_state), resolvers)] if resolvers else []
    except NeedsValues:
        resolved = ((cirq.resolve_parameters(circuit, each), each) for each in resolvers)
        return [_Batch(_written(one, qubits, basis_state), [each]) for one, each in resolved]


def _ordered_qubits(circuit: Any, order: Any) -> Sequence[Any]:
    order = cirq.QubitOrder.DEFAULT if order is None else cirq.QubitOrder.as_qubit_order(order)
    return list(order.order_for(circuit.all_qubits()))


def _pauli_letters(term: Any, qubits: Sequence[Any]) -> str:
    if strange := set(term.qubits) - set(qubits):
        raise ValueError(f"an observable acts on {min(strange)}, which the circuit lacks")
    return "".join(str(term.get(qubit, "I")) for qubit in qubits)


class Simulator(
    cirq.Sampler,
    cirq.SimulatesExpectationValues,
    cirq.SimulatesAmplitudes,
    cirq.SimulatesFinalState,
):
    """As `cirq.Simulator`, without noise or stepping. `client` is a Client or a URL."""

    def __init__(
        self,
        client: Client | str | None = None,
        *,
        dtype: DTypeLike = np.complex64,
        seed: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        if np.dtype(dtype) not in (np.complex64, np.complex128):
            raise ValueError(f"dtype is np.complex64 or np.complex128, not {dtype}")
        self.client = client_for(client)
        self._dtype = np.dtype(dtype).type
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        self._random = np.random.default_rng(seed)

    def run_sweep(self, program: Any, params: Any, repetitions: int = 1) -> Sequence[Any]:
        if not program.has_measurements():
            raise ValueError("Circuit has no measurements to sample.")
        results = []
        for batch in _batches(program, params, _ordered_qubits(program, None)):
            written = batch.writer.program
            samples: NDArray[Any] = np.zeros((len(batch.resolvers), 0, written.bits), np.uint8)
            if repetitions != 0:
                arguments = (self.client, batch.angles(), ["samples"], self._random, repetitions)
                (samples,) = written.run(*arguments, datatype=self._dtype)
            for resolver, rows in zip(batch.resolvers, samples, strict=True):
                results.append(cirq.ResultDict(params=resolver, records=batch.records(rows)))
        return results

    def _from_state(
        self, circuit: Any, params: Any, qubits: Sequence[Any], initial_state: Any
    ) -> tuple[list[_Batch], dict[str, Any]]:
        """The batches, in which measurements collapse the state, and the op's keywords."""
        keywords: dict[str, Any] = {"datatype": self._dtype, "qubit_order": "big"}
        basis_state = 0
        if isinstance(initial_state, int | np.integer):
            basis_state = int(initial_state)
            if basis_state >> len(qubits):
                raise ValueError(f"{len(qubits)} qubits have no basis state {basis_state}")
        elif initial_state is not None:
            state = cirq.to_valid_state_vector(initial_state, len(qubits), dtype=self._dtype)
            keywords["initial_state"] = state
        batches = _batches(circuit, params, qubits, basis_state)
        for batch in batches:
            batch.writer.program.collapse()
        return batches, keywords

    def simulate_sweep_iter(
        self, program: Any, params: Any, qubit_order: Any = None, initial_state: Any = None
    ) -> Iterator[Any]:
        qubits = _ordered_qubits(program, qubit_order)
        batches, keywords = self._from_state(program, params, qubits, initial_state)
        for batch in batches:
            shots = int(bool(batch.writer.measurements))
            outputs = ["state", "samples"][: 1 + shots]
            states, *samples = batch.writer.program.run(
                self.client, batch.angles(), outputs, self._random, shots, **keywords
            )
            for place, resolver in enumerate(batch.resolvers):
                records = batch.records(samples[0][place]) if samples else {}
                latest = {key: record[0, -1].astype(np.uint8) for key, record in records.items()}
                state = cirq.StateVectorSimulationState(
                    qubits=qubits, initial_state=states[place], dtype=self._dtype
                )
                yield cirq.StateVectorTrialResult(resolver, latest, state)

    def compute_amplitudes_sweep_iter(
        self, program: Any, bitstrings: Sequence[int], params: Any, qubit_order: Any = None
    ) -> Iterator[Sequence[complex]]:
        for result in self.simulate_sweep_iter(program, params, qubit_order):
            yield result.final_state_vector[list(bitstrings)].tolist()

    def simulate_expectation_values_sweep_iter(
        self,
        program: Any,
        observables: Any,
        params: Any,
        qubit_order: Any = None,
        initial_state: Any = None,
        permit_terminal_measurements: bool = False,
    ) -> Iterator[list[complex]]:
        if not permit_terminal_measurements and program.are_any_measurements_terminal():
            raise ValueError(
                "the circuit's terminal measurements would skew the expectation values; "
                "if that is intended, set permit_terminal_measurements=True"
            )
        qubits = _ordered_qubits(program, qubit_order)
        sums = [
            [(_pauli_letters(term, qubits), term.coefficient) for term in cirq.PauliSum.wrap(each)]
            for each in (observables if isinstance(observables, list) else [observables])
        ]
        paulis = list(dict.fromkeys(letters for terms in sums for letters, _ in terms))
        batches, keywords = self._from_state(program, params, qubits, initial_state)
        for batch in batches:
            table = batch.writer.program.expectations(
                self.client, batch.angles(), paulis, self._random, **keywords
            )
            for row in table.tolist():
                values = dict(zip(paulis, row, strict=True))
                yield [complex(sum(w * values[letters] for letters, w in terms)) for terms in sums]
