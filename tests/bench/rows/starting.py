"""A new server: how soon it is ready, its first answer to a new graph, and its cost when idle."""

import os
import time
from pathlib import Path

import torch
from services import Bench, BenchError, Request, Service
from table import Row
from traffic import run_request

IDLE_S = 5
NODES = [
    {"op": "Mul", "inputs": ["x", "x"], "outputs": ["square"]},
    {"op": "Tanh", "inputs": ["square"], "outputs": ["bent"]},
    {"op": "Softmax", "inputs": ["bent"], "outputs": ["y"]},
]


def processor_seconds(server: Service) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def first_answer_s(server: Service) -> float:
    """The server's data directory is new, so no kernel is cached."""
    x = torch.randn(64, 1000)
    request = run_request("/v1/run", {"x": x}, nodes=NODES)
    started = time.perf_counter()
    _, values = server.send(request)
    seconds = time.perf_counter() - started
    y = torch.frombuffer(bytearray(values), dtype=torch.float32).view(x.shape)
    if not torch.allclose(y, (x * x).tanh().softmax(-1), rtol=1e-4):
        raise BenchError("the answer differs from PyTorch's")
    return seconds


def idle_percent(server: Service) -> float:
    time.sleep(1)  # for the tuner, and the writing of the cache
    before = processor_seconds(server)
    time.sleep(IDLE_S)
    return 100 * (processor_seconds(server) - before) / IDLE_S


def start(bench: Bench) -> list[Row]:
    for other in (bench.ours, bench.peer):
        _ = other.port  # so that they are not still starting
    started = time.perf_counter()
    server = Service.ours(bench.programs, bench.device)
    try:
        server.send(Request("/v2/health/ready", method="GET"))
        ready = time.perf_counter() - started
        first, idle = first_answer_s(server), idle_percent(server)
    finally:
        server.stop()
    figures = [
        ("start to ready", "ms", 1000 * ready, 2000),
        ("a fused graph never seen before: its first answer", "ms", 1000 * first, 300),
        ("an idle server: its share of a core", "%", idle, 1),
    ]
    return [
        Row(work, unit, ours, target=f"at most {most:,} {unit}", met=ours <= most)
        for work, unit, ours, most in figures
    ]


ROWS = {"start": start}
