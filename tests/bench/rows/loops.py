"""A long loop of tiny steps: its memory, and what a step costs beside PyTorch's graph replay."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from services import Bench, BenchError, Request
from table import Row

from rows.memory import LEVEL_MIB, readings

WIDTH = 256


def walk(steps: int) -> Request:
    """The state x becomes tanh(x w) + 0.5, and n counts."""
    nodes = [
        ("MatMul", ["x", "w"], "product"),
        ("Tanh", ["product"], "squashed"),
        ("Add", ["squashed", "half"], "y"),
        ("Add", ["n", "half"], "m"),
    ]
    body = {
        "inputs": {"x": [[1.0] * WIDTH], "w": "@loops/w", "half": 0.5, "n": 0},
        "nodes": [{"op": op, "inputs": inputs, "outputs": [name]} for op, inputs, name in nodes],
        "outputs": [{"name": name, "last": True} for name in ("y", "m")],
        "repeat": {"count": steps, "feed": {"x": "y", "n": "m"}},
    }
    return Request("/v1/run", [json.dumps(body).encode()])


def peer_walk(bench: Bench, w: torch.Tensor, steps: int) -> tuple[torch.Tensor, float]:
    """Returns the last state, and the seconds that a step took."""
    x, n = torch.ones(1, WIDTH, device=w.device), torch.zeros((), device=w.device)

    def launch() -> None:
        torch.add(torch.tanh(x @ w), 0.5, out=x)
        n.add_(0.5)

    launch()
    step = launch
    if bench.on_gpu:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            launch()
        step = graph.replay
    started = time.perf_counter()
    for _ in range(steps - 1):
        step()
    final = x.cpu()
    return final, (time.perf_counter() - started) / steps


def watch(bench: Bench, request: Request) -> tuple[Any, list[dict[str, float]]]:
    """Returns the reply, and readings of memory from while it ran."""
    samples = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(bench.ours.send, request)
        while not running.done():
            samples.append(readings(bench, bench.ours))
            time.sleep(0.02)
        return running.result()[0], samples


def long_loop(bench: Bench) -> list[Row]:
    steps = bench.size(gpu=100_000, cpu=10_000)
    w = torch.randn(WIDTH, WIDTH) / (4 * WIDTH**0.5)  # it contracts, so rounding does not build up
    stored = json.dumps(w.tolist()).encode()
    bench.ours.send(Request("/v1/tensors/loops/w", [stored], method="PUT"))
    expected, peer_seconds = peer_walk(bench, w.to(bench.torch_device), steps)
    bench.ours.send(walk(1000))
    before = readings(bench, bench.ours)
    reply, samples = watch(bench, walk(steps))
    y, m = (output["data"] for output in reply["outputs"])
    if m != [steps / 2] or not torch.allclose(torch.tensor([y]), expected, atol=1e-4):
        raise BenchError("the loop's answer differs from PyTorch's")

    growths = {kind: max(each[kind] for each in samples) - before[kind] for kind in before}
    growth = max(growths.values())
    report = reply["report"]
    step_us = report["timing_us"]["total"] / steps
    notes = [
        f"growth over a loop of 1,000 steps, in {len(samples)} readings, MiB: {growths}",
        f"a step of {report['step_count']} kernels: ours {step_us:.2f} us, "
        f"PyTorch's {peer_seconds * 1e6:.2f} us",
    ]
    work = f"{steps:,} steps that keep only the last: growth of memory"
    return [
        Row(work, "MiB", growth, None, None, f"at most {LEVEL_MIB} MiB", growth <= LEVEL_MIB, notes)
    ]


ROWS = {"long_loop": long_loop}
