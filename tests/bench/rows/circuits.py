"""The state-vector simulator, beside a copy, gate-by-gate PyTorch and Qiskit."""

import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from services import Bench, BenchError, Service
from table import Row
from timing import time_torch_us
from traffic import run_request

SHARE_OF_COPY = 0.8
MOST_COPIES = 100
OVER_PYTORCH = 8
MOST_MEMORY = 1.1
OVER_QISKIT = 50
LAYERS = 20
COMPARED = 4096  # amplitudes, picked at random
Angles = np.ndarray[Any, np.dtype[np.float64]]


@contextmanager
def own_server(bench: Bench) -> Iterator[Service]:
    """So that the memory is measured alone, and is free for the next row."""
    server = Service.ours(bench.programs, bench.device)
    try:
        yield server
    finally:
        server.stop()
        torch.cuda.empty_cache()


def program(qubits: int, lines: list[str]) -> str:
    return "\n".join(['OPENQASM 3; include "stdgates.inc";', f"qubit[{qubits}] q;", *lines])


def u_line(qubit: int, angles: Angles) -> str:
    return f"U({', '.join(map(str, angles))}) q[{qubit}];"


def u_matrix(bench: Bench, angles: Angles) -> torch.Tensor:
    theta, phi, lam = angles
    cos, sin = np.cos(theta / 2), np.sin(theta / 2)
    matrix = np.array([[cos, -sin], [sin, cos]]) * np.exp(
        1j * np.array([[0, lam], [phi, phi + lam]])
    )
    return torch.tensor(matrix, dtype=torch.complex64, device=bench.torch_device)


def neighbours(qubits: int, layer: int) -> range:
    """The lower qubit of each of a layer's CZs."""
    return range(layer % 2, qubits - 1, 2)


def layered_program(angles: Angles) -> str:
    lines = []
    for number, layer in enumerate(angles):
        lines += [u_line(qubit, own) for qubit, own in enumerate(layer)]
        lines += [f"cz q[{low}], q[{low + 1}];" for low in neighbours(len(layer), number)]
    return program(angles.shape[1], lines)


def simulate(server: Service, qasm: str, initial: str | None, final: str, runs: int) -> float:
    """Stores the state. Returns the median of the device's times in ms, the first run aside."""
    request = run_request(
        "/v1/ops/Circuit",
        {"initial_state": f"@{initial}"} if initial else {},
        attributes={"qasm": qasm, "datatype": "COMPLEX64"},
        outputs=[{"name": "state", "store": final}],
    )
    times = [server.send(request)[0]["report"]["timing_us"]["compute"] for _ in range(runs)]
    return float(statistics.median(times[1:] or times)) / 1000


def amplitudes(server: Service, name: str, indices: torch.Tensor) -> torch.Tensor:
    nodes = [{"op": "Gather", "inputs": ["state", "indices"], "outputs": ["picked"]}]
    inputs: dict[str, torch.Tensor | str] = {"state": f"@{name}", "indices": indices}
    _, data = server.send(run_request("/v1/run", inputs, nodes=nodes))
    return torch.frombuffer(bytearray(data), dtype=torch.complex64)


def check(got: torch.Tensor, want: torch.Tensor) -> str:
    error = float((got - want.cpu()).norm() / want.norm())
    if not error < 1e-4:
        raise BenchError(f"the answers differ from the peer's by {error:.1e}")
    return f"off by {error:.1e}"


def copy_ms(bench: Bench, qubits: int) -> float:
    """At this size the driver's own copy is slower than a kernel that reads and writes as much."""
    source = torch.ones(2 << qubits, dtype=torch.float32, device=bench.torch_device)
    target = torch.empty_like(source)
    forms = [partial(target.copy_, source), partial(torch.neg, source, out=target)]
    return min(time_torch_us(bench.on_gpu, form) for form in forms) / 1000


def one_gate(bench: Bench) -> list[Row]:
    qubits = bench.size(30, 14)
    copy = copy_ms(bench, qubits)
    *start, gate = np.random.default_rng(0).uniform(1, 2, (qubits + 1, 3))
    factors = [u_matrix(bench, angles)[:, 0].cpu() for angles in start]
    indices = torch.randint(1 << qubits, (COMPARED,))
    times = []
    with own_server(bench) as server:
        lines = [u_line(qubit, angles) for qubit, angles in enumerate(start)]
        simulate(server, program(qubits, lines), None, "start", 1)
        for qubit in range(qubits):
            qasm = program(qubits, [u_line(qubit, gate)])
            times.append(simulate(server, qasm, "start", "end", 4))
            turned = factors.copy()
            turned[qubit] = u_matrix(bench, gate).cpu() @ factors[qubit]
            want = torch.stack([own[indices >> bit & 1] for bit, own in enumerate(turned)]).prod(0)
            check(amplitudes(server, "end", indices), want)
    moved_mb = 16 * 2**qubits / 1e6
    ratio = copy / max(times)
    work = f"one gate on the slowest qubit of {qubits}, COMPLEX64, against a copy"
    notes = [f"ms by qubit: {' '.join(f'{ms:.2f}' for ms in times)}; a copy: {copy:.2f}"]
    rates = moved_mb / max(times), moved_mb / copy
    return [Row(work, "GB/s", *rates, ratio, f"{SHARE_OF_COPY} x", ratio >= SHARE_OF_COPY, notes)]


def turn_by_rows(qubit: int, matrix: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> None:
    """One product with a matrix that spans the lowest qubits."""
    eye = partial(torch.eye, dtype=matrix.dtype, device=matrix.device)
    wide = torch.kron(eye(max(8 >> qubit, 1)), torch.kron(matrix, eye(1 << qubit)))
    torch.mm(x.view(-1, len(wide)), wide.T, out=y.view(-1, len(wide)))


def turn_by_product(qubit: int, matrix: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> None:
    torch.matmul(matrix, x.view(-1, 2, 1 << qubit), out=y.view(-1, 2, 1 << qubit))


def turn_by_halves(qubit: int, matrix: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> None:
    pairs, turned = x.view(-1, 2, 1 << qubit), y.view(-1, 2, 1 << qubit)
    for row, (first, second) in enumerate(matrix.tolist()):
        torch.mul(pairs[:, 0], first, out=turned[:, row]).add_(pairs[:, 1], alpha=second)


def wall_ms(bench: Bench, work: Callable[[], object]) -> float:
    finish = torch.cuda.synchronize if bench.on_gpu else lambda: None
    finish()
    started = time.perf_counter()
    work()
    finish()
    return (time.perf_counter() - started) * 1000


def simulate_in_pytorch(bench: Bench, angles: Angles, indices: torch.Tensor) -> tuple[float, Any]:
    """Each qubit gets the form that is fastest for it. Returns the ms and the amplitudes."""
    qubits = angles.shape[1]
    matrices = [[u_matrix(bench, own) for own in layer] for layer in angles]
    states = [torch.zeros(1 << qubits, dtype=torch.complex64, device=bench.torch_device)]
    states.append(states[0].clone())

    def try_ms(qubit: int, form: Callable[..., None]) -> float:
        work = partial(form, qubit, matrices[0][qubit], *states)
        runs = 2 if qubit in (0, 6) else 1  # a form's first call loads its kernels
        try:
            return min(wall_ms(bench, work) for _ in range(runs))
        except RuntimeError:  # a size that cuBLAS does not take
            return float("inf")

    def fastest(qubit: int) -> Callable[..., None]:
        forms = [turn_by_halves, turn_by_rows if qubit < 6 else turn_by_product]
        return min(forms, key=partial(try_ms, qubit))

    def run() -> None:
        for number, layer in enumerate(matrices):
            for qubit, matrix in enumerate(layer):
                chosen[qubit](qubit, matrix, *states)
                states.reverse()
            for low in neighbours(qubits, number):
                states[0].view(-1, 4, 1 << low)[:, 3].neg_()

    chosen = [fastest(qubit) for qubit in range(qubits)]
    states[0][0] = 1
    return wall_ms(bench, run), states[0][indices].cpu()


def memory_row(bench: Bench, server: Service, qubits: int, qasm: str) -> Row:
    """The report's figure, or on a GPU the driver's if that is more. The server keeps what it took
    for a while."""

    def sample(text: str) -> tuple[int, int]:
        attributes = {"qasm": text, "datatype": "COMPLEX64", "shots": 1000}
        reply, _ = server.send(run_request("/v1/ops/Circuit", {}, attributes=attributes))
        return reply["report"]["memory_bytes"], torch.cuda.mem_get_info()[0] if bench.on_gpu else 0

    _, free_before = sample(program(2, ["h q;"]))
    reported, free = sample(qasm)
    used, state = max(reported, free_before - free) / 2**20, 8 * 2**qubits / 2**20
    work = "the same with 1,000 shots: memory, against the state"
    met = used <= MOST_MEMORY * state
    return Row(work, "MiB", used, state, state / used, f"{1 / MOST_MEMORY:.2f} x", met)


def layers(bench: Bench) -> list[Row]:
    qubits = bench.size(30, 16)
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (LAYERS, qubits, 3))
    qasm, indices = layered_program(angles), torch.randint(1 << qubits, (COMPARED,))
    copy = copy_ms(bench, qubits)
    peer, want = simulate_in_pytorch(bench, angles, indices)
    torch.cuda.empty_cache()
    with own_server(bench) as server:
        memory = memory_row(bench, server, qubits, qasm)
        from_zero = simulate(server, qasm, None, "end", 4)
        notes = [check(amplitudes(server, "end", indices), want)]
        simulate(server, program(qubits, []), None, "start", 1)
        given = simulate(server, qasm, "start", "end", 4)
        notes += [check(amplitudes(server, "end", indices), want)]

    def row(work: str, ours: float, other: float, wanted: float) -> Row:
        return Row(work, "ms", ours, other, other / ours, f"{wanted} x", other >= wanted * ours)

    work = (
        f"{qubits} qubits, {LAYERS} layers of one-qubit gates and CZs, against {MOST_COPIES} copies"
    )
    rows = [
        row(work, from_zero, MOST_COPIES * copy, 1),
        row(
            "the same from an initial_state, so no zeros are skipped", given, MOST_COPIES * copy, 1
        ),
        row(
            "the same from an initial_state, against gate-by-gate PyTorch",
            given,
            peer,
            OVER_PYTORCH,
        ),
        memory,
    ]
    rows[0].notes = notes
    return rows


def ansatz(qubits: int, repeats: int) -> list[tuple[str, int]]:
    """Qiskit's efficient_su2, with linear entanglement. A cx goes to the next qubit."""
    turns = [(name, qubit) for name in ("ry", "rz") for qubit in range(qubits)]
    return turns + repeats * ([("cx", qubit) for qubit in range(qubits - 1)] + turns)


def estimate_in_qiskit(
    gates: list[tuple[str, int]], strings: list[str], angles: Angles
) -> tuple[float, Angles]:
    qiskit = importlib.import_module("qiskit")
    estimator = importlib.import_module("qiskit.primitives").StatevectorEstimator()
    circuit = qiskit.QuantumCircuit(len(strings[0]))
    parameters = iter(qiskit.circuit.ParameterVector("a", angles.shape[1]))
    for name, qubit in gates:
        operands = (qubit, qubit + 1) if name == "cx" else (next(parameters), qubit)
        getattr(circuit, name)(*operands)
    started = time.perf_counter()
    result = estimator.run([(circuit, strings, angles[:, None])]).result()
    return (time.perf_counter() - started) * 1000, result[0].data.evs


def sweep(bench: Bench) -> list[Row]:
    """Ours is the round trip at the client, with the angles in the request."""
    qubits, sets = 12, bench.size(1024, 8)
    gates, strings = ansatz(qubits, 3), ["Z" * qubits]
    numbers = iter(range(len(gates)))
    lines = [
        f"cx q[{qubit}], q[{qubit + 1}];"
        if name == "cx"
        else f"{name}(a{next(numbers)}) q[{qubit}];"
        for name, qubit in gates
    ]
    count = next(numbers)
    qasm = program(qubits, [f"input float a{i};" for i in range(count)] + lines)
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (sets, count))
    attributes = {"qasm": qasm, "observables": strings}
    request = run_request(
        "/v1/ops/Circuit", {"angles": torch.tensor(angles)}, attributes=attributes
    )
    ours = statistics.median(wall_ms(bench, partial(bench.ours.send, request)) for _ in range(15))
    reply, data = bench.ours.send(request)
    work = f"{sets:,} sets of {count} angles on {qubits} qubits, against StatevectorEstimator"
    notes = [f"on the device: {reply['report']['timing_us']['compute']:,.0f} us"]
    if not importlib.util.find_spec("qiskit"):
        return [Row(work, "ms", ours, target=f"{OVER_QISKIT} x", notes=[*notes, "no Qiskit here"])]
    peer, want = estimate_in_qiskit(gates, strings, angles)
    got = torch.frombuffer(bytearray(data), dtype=torch.float64).view(sets, -1)
    notes.append(check(got, torch.tensor(want)))
    met = peer >= OVER_QISKIT * ours
    return [Row(work, "ms", ours, peer, peer / ours, f"{OVER_QISKIT} x", met, notes)]


ROWS = {"one_gate": one_gate, "circuit_layers": layers, "circuit_sweep": sweep}
