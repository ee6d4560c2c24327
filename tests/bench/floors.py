"""The least time that this machine allows, from ceilings that are measured in the same run."""

import os
import statistics
import time
from collections.abc import Iterable
from functools import cache, partial

import torch
from services import Bench, Request, Service
from timing import time_torch_us
from traffic import Figures, Script, raw

LAUNCHES = 1000
LARGE_BYTES = 1 << 20


@cache
def copy_bytes_per_us(bench: Bench) -> float:
    """Read and written, by a copy that is too large for the caches."""
    source = torch.randn(bench.size(gpu=64 << 20, cpu=1 << 20), device=bench.torch_device)
    target = torch.empty_like(source)
    with bench.alone():
        us = time_torch_us(bench.on_gpu, partial(target.copy_, source))
    return 2 * int(source.nbytes) / us


@cache
def product_operations_per_us(bench: Bench) -> float:
    """On 16-bit operands. Large products meet the power limit, so the best size counts."""
    rates = []
    for size in (2048, 4096, 8192) if bench.on_gpu else (256,):
        dtype = torch.bfloat16 if bench.on_gpu else torch.float32
        x, w = torch.randn(2, size, size, dtype=dtype, device=bench.torch_device)
        with bench.alone():
            rates.append(2 * size**3 / time_torch_us(bench.on_gpu, partial(torch.mm, x, w.T)))
    return max(rates)


def device_us(
    bench: Bench, tensors: Iterable[torch.Tensor], operations: float = 0, bits: int = 16
) -> float:
    """The longer of moving each tensor once, and of the arithmetic on tensor cores.

    Those are twice as fast in 8 bits as in 16.
    """
    moving = sum(tensor.nbytes for tensor in tensors) / copy_bytes_per_us(bench)
    if not operations:
        return moving
    return max(moving, operations * (bits / 16) / product_operations_per_us(bench))


def launch_us(bench: Bench) -> float:
    """From launching a CUDA Graph of one small kernel until the host has seen it end."""
    if not bench.on_gpu:
        return 0
    x = torch.zeros(1, device=bench.torch_device)
    graph, stream, times = torch.cuda.CUDAGraph(), torch.cuda.current_stream(), []
    with torch.cuda.graph(graph):
        x.neg_()
    for _ in range(LAUNCHES):
        started = time.perf_counter()
        graph.replay()
        stream.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e6


def bare_tcp(bench: Bench, size: int, connections: int = 1) -> Figures:
    """So many bytes each way through a server that only sends them back: the best of 3 rounds."""
    x = torch.randn(size // 4)
    script = Script(bench, [(Request("/", [raw(x)]), x)])
    threads = min(max(len(os.sched_getaffinity(0)) // 2, 1), connections)
    echo = Service([str(bench.programs / "bench_echo"), str(threads)])
    play = partial(script.play, echo, connections)
    try:
        rounds = [play(30, requests=5) if size > LARGE_BYTES else play(0.3) for _ in range(3)]
    finally:
        echo.stop()
    return min(rounds, key=lambda figures: figures.median_us)
