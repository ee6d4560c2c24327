"""The back end: a target for `transpile`, and `run` for counts and memory."""

import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import BoxOp, ForLoopOp, IfElseOp, SwitchCaseOp
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2, JobStatus, JobV1, Options
from qiskit.result import Result
from qiskit.transpiler import Target

from .._client import Client, client_for
from .._qasm import Program
from .._version import __version__
from ._writer import write

_CONTROL_FLOW = {
    "if_else": IfElseOp,
    "for_loop": ForLoopOp,
    "switch_case": SwitchCaseOp,
    "box": BoxOp,
}


class _Job(JobV1):
    def __init__(self, backend: "Backend", work: Callable[[str], Any]) -> None:
        super().__init__(backend, str(uuid.uuid4()))
        executor = ThreadPoolExecutor(1)
        self._future = executor.submit(work, self.job_id())
        executor.shutdown(wait=False)

    def submit(self) -> None:
        """It began when it was made."""

    def result(self, timeout: float | None = None) -> Any:
        return self._future.result(timeout)

    def status(self) -> Any:
        if not self._future.done():
            return JobStatus.RUNNING
        return JobStatus.ERROR if self._future.exception() else JobStatus.DONE


def _header(circuit: Any) -> dict[str, Any]:
    """From this a Result finds a circuit, and spaces its keys by register."""
    sizes = [[register.name, register.size] for register in circuit.cregs]
    is_tiled = [bit for register in circuit.cregs for bit in register] == list(circuit.clbits)
    return {
        "name": circuit.name,
        "n_qubits": circuit.num_qubits,
        "memory_slots": circuit.num_clbits,
        "creg_sizes": sizes if is_tiled else [["c", circuit.num_clbits]],
        "metadata": circuit.metadata,
    }


class Backend(BackendV2):
    """A noiseless simulator whose qubits are all connected. Circuits need no transpiling.

    `client` is a Client or a URL. The options are `shots`, `memory`, `seed_simulator`, and
    `precision`: `double` or `single`.
    """

    def __init__(self, client: Client | str | None = None, **options: Any) -> None:
        super().__init__(name="tensorpost", backend_version=__version__)
        self.client = client_for(client)
        self.set_options(**options)
        self._target = Target(num_qubits=None)
        for name, operation in (get_standard_gate_name_mapping() | _CONTROL_FLOW).items():
            self._target.add_instruction(operation, name=name)

    @classmethod
    def _default_options(cls) -> Any:
        options = Options(shots=1024, memory=False, seed_simulator=None, precision="double")
        options.set_validator("precision", ["double", "single"])
        return options

    @property
    def target(self) -> Any:
        return self._target

    @property
    def max_circuits(self) -> None:
        return None

    def run(self, run_input: Any, **options: Any) -> Any:
        """Takes a circuit or several, with no unbound parameters."""
        if unknown := sorted(options.keys() - self.options.keys()):
            raise TypeError(f"there is no option {unknown[0]!r}, only {list(self.options)}")
        settings = dict(self.options) | {k: v for k, v in options.items() if v is not None}
        circuits = [run_input] if isinstance(run_input, QuantumCircuit) else list(run_input)
        for circuit in circuits:
            if circuit.parameters:
                raise ValueError(f"{circuit.name} has unbound parameters; assign them first")
        experiments = [(write(circuit), _header(circuit)) for circuit in circuits]
        return _Job(self, partial(self._result, experiments, settings))

    def _data(self, program: Program, settings: Any, random: np.random.Generator) -> Any:
        if program.bits == 0:
            return {}
        shots, datatype = settings["shots"], datatype_of(settings["precision"])
        (samples,) = program.run(
            self.client, np.zeros((1, 0)), ["samples"], random, shots, datatype=datatype
        )
        packed = np.packbits(samples[0], axis=-1, bitorder="little")
        rows, which = np.unique(packed, axis=0, return_inverse=True)
        keys = [hex(int.from_bytes(row.tobytes(), "little")) for row in rows]
        data: Any = {"counts": dict(zip(keys, np.bincount(which.ravel()).tolist(), strict=True))}
        if settings["memory"]:
            data["memory"] = [keys[place] for place in which.ravel()]
        return data

    def _result(
        self, experiments: Iterable[tuple[Program, Any]], settings: Any, job_id: str
    ) -> Any:
        random = np.random.default_rng(settings["seed_simulator"])
        shared = {"shots": settings["shots"], "success": True, "status": "DONE"}
        results = [
            shared | {"data": self._data(program, settings, random), "header": header}
            for program, header in experiments
        ]
        whose = {"backend_name": self.name, "backend_version": __version__, "job_id": job_id}
        return Result.from_dict(
            whose | {"results": results, "success": True, "status": "COMPLETED"}
        )


def datatype_of(precision: str) -> str:
    if precision not in ("double", "single"):
        raise ValueError(f"precision is 'double' or 'single', not {precision!r}")
    return "COMPLEX128" if precision == "double" else "COMPLEX64"
