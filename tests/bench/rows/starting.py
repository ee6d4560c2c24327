"""A new server: how soon it is ready, its first answer to a new graph, and its cost when idle."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import compiled
import torch
from services import Bench, BenchError, Request, Service
from table import Row, at_most
from traffic import run_request

IDLE_S = 5
FEW_ROWS, MANY_ROWS = 64, 1024  # which need different kernels
NODES = [
    {"op": "Mul", "inputs": ["x", "x"], "outputs": ["square"]},
    {"op": "Tanh", "inputs": ["square"], "outputs": ["bent"]},
    {"op": "Softmax", "inputs": ["bent"], "outputs": ["y"]},
]
OPEN_GPU = """
import ctypes, sys, time
started = time.perf_counter()
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert driver.cuInit(0) == 0
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), int(sys.argv[1])) == 0
print(time.perf_counter() - started)
"""


def processor_seconds(server: Service) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def answer_s(server: Service, rows: int) -> float:
    """The server's data directory is new, so no kernel is cached at first."""
    x = torch.randn(rows, 1000)
    request = run_request("/v1/run", {"x": x}, nodes=NODES)
    started = time.perf_counter()
    _, values = server.send(request)
    seconds = time.perf_counter() - started
    y = torch.frombuffer(bytearray(values), dtype=torch.float32).view(x.shape)
    if not torch.allclose(y, compiled.new_chain(x), rtol=1e-4):
        raise BenchError("the answer differs from PyTorch's")
    return seconds


def idle_percents(servers: list[Service]) -> list[float]:
    time.sleep(1)  # for the tuner, and the writing of the cache
    before = list(map(processor_seconds, servers))
    time.sleep(IDLE_S)
    after = map(processor_seconds, servers)
    return [100 * (end - begin) / IDLE_S for begin, end in zip(before, after, strict=True)]


def until_ready(start_server: Callable[[], Service], probe: str) -> tuple[Service, float]:
    started = time.perf_counter()
    server = start_server()
    try:
        server.send(Request(probe, method="GET"))
    except BaseException:
        server.stop()
        raise
    return server, time.perf_counter() - started


def context_s(bench: Bench) -> float | None:
    """What any new process spends on opening the GPU."""
    if not bench.on_gpu:
        return None
    command = [sys.executable, "-c", OPEN_GPU, bench.device.removeprefix("cuda:")]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def start(bench: Bench) -> list[Row]:
    for other in (bench.ours, bench.peer):
        _ = other.port  # so that they are not still starting
    with ExitStack() as stack:
        peer, peer_ready = until_ready(partial(Service.peer, bench.torch_device), "/statistics")
        stack.callback(peer.stop)
        new = partial(Service.ours, bench.programs, bench.device)
        ours, ready = until_ready(new, "/v2/health/ready")
        stack.callback(ours.stop)
        first, *later = (1000 * answer_s(ours, FEW_ROWS) for _ in range(5))
        large, *large_later = (1000 * answer_s(ours, MANY_ROWS) for _ in range(5))
        idle = idle_percents([ours, peer])
    compiled.start(bench, "new_chain")
    compiling = 1000 * compiled.finish(bench, "new_chain").first_call_s
    unseen = "a fused graph never seen before: its first answer, against torch.compile"
    return [
        at_most("start to ready", "s", ready, 2, peer=peer_ready, floor=context_s(bench)),
        at_most(unseen, "ms", first, 300, peer=compiling, floor=min(later)),
        at_most(f"the same on {MANY_ROWS:,} rows", "ms", large, 300, floor=min(large_later)),
        at_most("an idle server: its share of a core", "%", idle[0], 1, peer=idle[1], floor=0),
    ]


ROWS = {"start": start}
