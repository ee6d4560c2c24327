"""What the learning rows share: fits on stored tables, and scikit-learn's beside them."""

import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from services import Bench, BenchError, Request
from table import Row
from traffic import run_request, store

RUNS = 7
SLOW_S = 1.0  # a fit that is too slow for so many runs gets this long
CORES = len(os.sched_getaffinity(0))


@dataclass
class Fitted:
    ms: float  # the median round trip at the client, once warm
    first_ms: float
    memory_bytes: int  # beside the table
    outputs: dict[str, NDArray[Any]]

    def summary(self) -> str:
        memory = f"{self.memory_bytes / (1 << 20):,.1f} MiB"
        return f"ours {self.ms:,.2f} ms (the first {self.first_ms:,.0f}), {memory} beside the table"


class Tables:
    """Tensors that the server holds, and runs that read them by their short names."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.shapes: dict[str, Sequence[int]] = {}

    def put(self, name: str, tensor: torch.Tensor) -> None:
        store(self.bench.ours, f"bench/{name}", tensor)
        self.shapes[name] = tensor.shape

    def get(self, name: str) -> NDArray[Any]:
        described, data = self.bench.ours.send(
            Request(f"/v1/tensors/bench/{name}?format=binary", method="GET")
        )
        dtype = described["datatype"].lower().replace("fp", "float")
        return np.frombuffer(data, dtype).reshape(described["shape"])

    def run(self, op: str, inputs: str, outputs: str, **attributes: Any) -> Any:
        """Stores the outputs under their own names, and returns the report."""
        self.shapes |= dict.fromkeys(outputs.split(), ())
        named = {name: f"@bench/{name}" for name in inputs.split()}
        node = {"op": op, "inputs": inputs.split(), "outputs": outputs.split()}
        request = run_request(
            "/v1/run",
            {**named},
            nodes=[node | {"attributes": attributes}],
            outputs=[{"name": name, "store": f"bench/{name}"} for name in outputs.split()],
        )
        return self.bench.ours.send(request)[0]["report"]

    def fit(self, op: str, inputs: str, outputs: str, **attributes: Any) -> Fitted:
        """`outputs` names the op's first so many."""
        times: list[float] = []
        while len(times) < 2 or (len(times) <= RUNS and sum(times[1:]) < SLOW_S * 1000):
            started = time.perf_counter()
            report = self.run(op, inputs, outputs, **attributes)
            times.append((time.perf_counter() - started) * 1000)
        results = {name: self.get(name) for name in outputs.split()}
        return Fitted(statistics.median(times[1:]), times[0], report["memory_bytes"], results)

    def grow(self, name: str, jitter: float = 0) -> None:
        """Replaces a tensor by ten copies of its rows, made on the server. With `jitter`, each
        copy is moved by a random row of that size."""
        rows, *rest = self.shapes[name]
        inputs: dict[str, torch.Tensor | str] = {"x": f"@bench/{name}"}
        inputs["shape"] = torch.tensor([10 * rows, *rest])
        nodes: list[Any] = [{"op": "Reshape", "inputs": ["copies", "shape"], "outputs": ["y"]}]
        if jitter:
            inputs["by"] = jitter * torch.randn(10, 1, *rest)
        else:
            inputs["by"] = torch.tensor([10, rows, *rest])
        copies = {"op": "Add" if jitter else "Expand", "inputs": ["x", "by"], "outputs": ["copies"]}
        outputs = [{"name": "y", "store": f"bench/{name}"}]
        self.bench.ours.send(
            run_request("/v1/run", inputs, nodes=[copies, *nodes], outputs=outputs)
        )
        self.shapes[name] = [10 * rows, *rest]


@contextmanager
def tables(bench: Bench, tensors: Mapping[str, torch.Tensor]) -> Iterator[Tables]:
    """Afterwards neither side holds the memory."""
    held = Tables(bench)
    try:
        for name, tensor in tensors.items():
            held.put(name, tensor)
        with bench.alone():
            yield held
    finally:
        for name in held.shapes:
            with suppress(BenchError, OSError):  # a failed run stored nothing
                bench.ours.send(Request(f"/v1/tensors/bench/{name}", method="DELETE"))
        torch.cuda.empty_cache()


def time_scikit_ms(bench: Bench, fit: Callable[[], object]) -> float | None:
    """The best of up to three runs on every core; None if slow peers are left out."""
    if not bench.slow_peers:
        return None
    from threadpoolctl import threadpool_limits

    times: list[float] = []
    with threadpool_limits(CORES):
        while len(times) < 3 and sum(times) < 2 * SLOW_S:
            started = time.perf_counter()
            fit()
            times.append(time.perf_counter() - started)
    return min(times) * 1000


def fit_row(work: str, ours: Fitted, peer_ms: float | None, wanted: float, quality: str) -> Row:
    """`quality` compares the two answers. Raise a BenchError instead where ours is the worse."""
    ratio = peer_ms / ours.ms if peer_ms else None
    peer = f"scikit-learn on {CORES} cores" if peer_ms else "scikit-learn was left out"
    met = ratio is not None and ratio >= wanted
    notes = [f"{ours.summary()}; {peer}", quality]
    return Row(work, "ms", ours.ms, peer_ms, ratio, f"{wanted:g} x", met, notes)


def growth_rows(work: str, small: Fitted, large: Fitted) -> list[Row]:
    """For the same fit with ten times the rows."""
    growths = [
        ("time", large.ms / small.ms, 13, [f"ten times the rows: {large.summary()}"]),
        ("memory", large.memory_bytes / small.memory_bytes, 11, []),
    ]
    return [
        Row(
            f"{work}, ten times the rows: {kind}",
            "x",
            growth,
            target=f"at most {most} x",
            met=growth <= most,
            notes=notes,
        )
        for kind, growth, most, notes in growths
    ]
