"""The sampler and the estimator. All of a pub's parameter values run as one batch."""

import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from qiskit.primitives import (
    BaseEstimatorV2,
    BaseSamplerV2,
    BitArray,
    DataBin,
    PrimitiveJob,
    PrimitiveResult,
    PubResult,
    SamplerPubResult,
)
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.quantum_info import SparseObservable, SparsePauliOp

from .._client import Client
from ._backend import Backend, datatype_of
from ._writer import angles_of, write

Mode: TypeAlias = Backend | Client | str | None
Seed: TypeAlias = int | np.random.Generator | None

BRANCHING_SHOTS = 4096


class _Task:
    """A pub as it was when it was submitted, since its circuit may be changed afterwards."""

    def __init__(self, pub: Any) -> None:
        circuit, values = pub.circuit, pub.parameter_values
        self.pub = pub
        self.program = write(circuit)
        parameters = list(circuit.parameters)
        rows = values.as_array(parameters).reshape(values.size, len(parameters))
        self.angles = angles_of(self.program, parameters, rows)
        self.registers = {
            register.name: [circuit.find_bit(bit).index for bit in register]
            for register in circuit.cregs
        }
        self.metadata = {"circuit_metadata": circuit.metadata}


class _Primitive:
    def __init__(self, mode: Mode, seed: Seed) -> None:
        self.backend = mode if isinstance(mode, Backend) else Backend(mode)
        self.seed = seed

    def _submit(self, run: Callable[[_Task, np.random.Generator], Any], pubs: list[Any]) -> Any:
        tasks = list(map(_Task, pubs))
        seed = self.backend.options.seed_simulator if self.seed is None else self.seed
        random = np.random.default_rng(seed)
        job = PrimitiveJob(lambda: PrimitiveResult([run(t, random) for t in tasks], {"version": 2}))
        job._submit()
        return job

    def _datatype(self) -> str:
        return datatype_of(self.backend.options.precision)


class SamplerV2(_Primitive, BaseSamplerV2):
    """As `StatevectorSampler`, and it also runs circuits that measure and branch in mid-circuit.

    `mode` is a Backend, a Client or a URL.
    """

    def __init__(self, mode: Mode = None, *, default_shots: int = 1024, seed: Seed = None) -> None:
        super().__init__(mode, seed)
        self.default_shots = default_shots

    def run(self, pubs: Iterable[Any], *, shots: int | None = None) -> Any:
        shots = self.default_shots if shots is None else shots
        coerced = [SamplerPub.coerce(pub, shots) for pub in pubs]
        if not all(pub.circuit.cregs for pub in coerced):
            warnings.warn("a circuit has no classical register, so no result", stacklevel=2)
        return self._submit(self._run_task, coerced)

    def _run_task(self, task: _Task, random: np.random.Generator) -> Any:
        shape, shots, program = task.pub.shape, task.pub.shots, task.program
        samples: NDArray[Any] = np.zeros((len(task.angles), shots, program.bits), np.uint8)
        if samples.size and task.registers:
            (samples,) = program.run(
                self.backend.client,
                task.angles,
                ["samples"],
                random,
                shots,
                datatype=self._datatype(),
            )
        samples = samples.reshape(*shape, shots, program.bits)
        arrays = {}
        for name, bits in task.registers.items():
            packed = np.packbits(samples[..., bits], axis=-1, bitorder="little")
            arrays[name] = BitArray(np.ascontiguousarray(packed[..., ::-1]), len(bits))
        return SamplerPubResult(DataBin(**arrays, shape=shape), {"shots": shots} | task.metadata)


def _pauli_terms(observable: dict[str, float]) -> list[tuple[str, float]]:
    """Projectors, such as `0` and `+`, become sums of Paulis."""
    terms = list(observable.items())
    if all(not label.strip("IXYZ") for label in observable):
        return terms
    paulis = SparsePauliOp.from_sparse_observable(SparseObservable.from_list(terms))
    return [(label, weight.real) for label, weight in paulis.to_list()]


class EstimatorV2(_Primitive, BaseEstimatorV2):
    """As `StatevectorEstimator`: exact, unless a precision asks for noise of that deviation.

    A circuit that branches is averaged over shots instead. `mode` is a Backend, a Client or a URL.
    """

    def __init__(
        self, mode: Mode = None, *, default_precision: float = 0.0, seed: Seed = None
    ) -> None:
        super().__init__(mode, seed)
        self.default_precision = default_precision

    def run(self, pubs: Iterable[Any], *, precision: float | None = None) -> Any:
        precision = self.default_precision if precision is None else precision
        return self._submit(self._run_task, [EstimatorPub.coerce(pub, precision) for pub in pubs])

    def _run_task(self, task: _Task, random: np.random.Generator) -> Any:
        pub = task.pub
        observables = [
            _pauli_terms(pub.observables[at]) for at in np.ndindex(pub.observables.shape)
        ]
        shots = 0
        if task.program.branches:
            shots = math.ceil(pub.precision**-2) if pub.precision else BRANCHING_SHOTS
        table = self._table(task, observables, shots, random)
        sets = np.arange(len(table)).reshape(pub.parameter_values.shape)
        which = np.arange(len(observables)).reshape(pub.observables.shape)
        evs, stds = np.array(table[sets, which]), np.zeros(pub.shape)
        if shots:  # a bound, since no Pauli's value exceeds 1
            norms = [sum(abs(w) for label, w in terms if label.strip("I")) for terms in observables]
            stds += np.array(norms)[which] / math.sqrt(shots)
        elif pub.precision:
            evs += random.normal(0, pub.precision, pub.shape)
        data = DataBin(evs=evs, stds=stds, shape=pub.shape)
        return PubResult(data, {"target_precision": pub.precision} | task.metadata)

    def _table(
        self,
        task: _Task,
        observables: list[list[tuple[str, float]]],
        shots: int,
        random: np.random.Generator,
    ) -> NDArray[np.float64]:
        """[sets, observables]. A Pauli string that several share is measured once."""
        table = np.zeros((len(task.angles), len(observables)))
        if table.size == 0:
            return table
        paulis = list(dict.fromkeys(label for terms in observables for label, _ in terms))
        values = task.program.expectations(
            self.backend.client, task.angles, paulis, random, shots=shots, datatype=self._datatype()
        )
        columns = dict(zip(paulis, values.T, strict=True))
        for place, terms in enumerate(observables):
            table[:, place] = sum(weight * columns[label] for label, weight in terms)
        return table
