"""Times work on the device, in PyTorch and in tensorpost, and compares their answers."""

import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from services import Bench, BenchError, Request
from traffic import Script

RUNS = 30
WARM_UPS = 5
SLOW_S = 0.5  # work that is too slow for so many runs gets this long


def time_torch_us(on_gpu: bool, work: Callable[[], object]) -> float:
    """The median time of `work`; on a GPU, under a CUDA Graph and by the device's clock."""
    work()
    if not on_gpu:
        started = time.perf_counter()
        for _ in range(RUNS):
            work()
        return (time.perf_counter() - started) * 1e6 / RUNS
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(RUNS + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    times_ms: list[float] = [start.elapsed_time(end) for start, end in pairwise(events)]
    return statistics.median(times_ms) * 1000


def time_ours_us(bench: Bench, request: Request) -> tuple[float, Any]:
    """The median of the reports' device times once warm, and the last report."""
    reports = [bench.ours.send(request)[0]["report"]]  # plans, and may tune
    deadline = time.monotonic() + SLOW_S
    while len(reports) < 3 or (len(reports) < WARM_UPS + RUNS and time.monotonic() < deadline):
        reports.append(bench.ours.send(request)[0]["report"])
    reports = reports[min(WARM_UPS, len(reports) - 2) :]
    return statistics.median(report["timing_us"]["compute"] for report in reports), reports[-1]


def time_queued_us(bench: Bench, request: Request) -> float:
    """Wall time a run with the queue kept full: the check on the device's clock."""
    script = Script(bench, [(request, None)])
    script.play(bench.ours, connections=4, seconds=5, requests=RUNS)
    return 1e6 / script.play(bench.ours, connections=4, seconds=0.5).rate


def fetch(bench: Bench, name: str, like: torch.Tensor) -> torch.Tensor:
    """A stored tensor that has the type and shape of `like`, on its device."""
    _, data = bench.ours.send(Request(f"/v1/tensors/{name}?format=binary", method="GET"))
    return torch.frombuffer(bytearray(data), dtype=like.dtype).to(like.device).view(like.shape)


def check_stored(bench: Bench, name: str, like: torch.Tensor, exact: torch.Tensor) -> float:
    """Requires a stored tensor of `like`'s type to be `exact`, rounded. Returns the error."""
    difference = fetch(bench, name, like).to(exact.dtype) - exact
    error = float(difference.norm() / exact.norm())
    worst = float((difference.abs() / (1 + exact.abs())).max())
    step = torch.finfo(like.dtype).eps
    if not (error <= step and worst <= 4 * step):
        raise BenchError(
            f"{name} differs from PyTorch's: by {error:.2g} in all, {worst:.2g} at most"
        )
    return error
