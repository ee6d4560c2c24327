"""Builds requests from PyTorch tensors, and sends them from the C load generator."""

import json
import os
import statistics
import struct
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from services import HEADER_LENGTH, PATIENCE_S, Bench, BenchError, Request, Service

DATATYPES = {
    torch.float32: "FP32",
    torch.float64: "FP64",
    torch.complex64: "COMPLEX64",
    torch.int64: "INT64",
    torch.bfloat16: "BF16",
    torch.float16: "FP16",
    torch.float8_e4m3fn: "FP8E4M3",
    torch.int8: "INT8",
    torch.uint8: "UINT8",
}
TOLERANCE = 1e-4  # of 1 + |expected|; TF32 would not pass
MOST_REQUESTS = 5_000_000


def raw(tensor: torch.Tensor) -> memoryview:
    return memoryview(tensor.contiguous().cpu().view(-1).view(torch.uint8).numpy().data)


def run_request(path: str, inputs: dict[str, torch.Tensor | str], **rest: Any) -> Request:
    """A run whose tensors travel as raw bytes, both ways."""
    described: dict[str, Any] = {}
    data = []
    for name, value in inputs.items():
        described[name] = value
        if isinstance(value, torch.Tensor):
            data.append(raw(value))
            described[name] = {
                "datatype": DATATYPES[value.dtype],
                "shape": list(value.shape),
                "parameters": {"binary_data_size": len(data[-1])},
            }
    document = {"inputs": described, "parameters": {"binary_data_output": True}} | rest
    head = json.dumps(document, separators=(",", ":")).encode()
    head += b" " * (-len(head) % 64)  # as the C client does, to align the bytes
    return Request(path, [head, *data], {HEADER_LENGTH: str(len(head))})


def store(server: Service, name: str, tensor: torch.Tensor) -> None:
    """Keeps a tensor on the server's device. Unlike a PUT, this writes nothing to disk."""
    outputs = [{"name": "y", "store": name}]
    nodes = [{"op": "Identity", "inputs": ["x"], "outputs": ["y"]}]
    server.send(run_request("/v1/run", {"x": tensor}, nodes=nodes, outputs=outputs))


@dataclass
class Figures:
    requests: int
    seconds: float
    median_us: float
    p99_us: float
    refused: int  # with 429, and sent again
    samples: list[Any]  # the JSON of some replies

    @property
    def rate(self) -> float:
        return self.requests / self.seconds

    def summary(self) -> str:
        return f"median {self.median_us:,.0f} us, p99 {self.p99_us:,.0f} us, {self.rate:,.0f} /s"

    def phases(self) -> str:
        """What tensorpost's own reports say of the run."""
        reports = [sample["report"] for sample in self.samples]
        timings = [report["timing_us"] for report in reports]
        medians = (
            f"{phase} {statistics.median(t[phase] for t in timings if phase in t):.1f}"
            for phase in dict.fromkeys(phase for timing in timings for phase in timing)
        )
        batch = statistics.harmonic_mean([report["batch_size"] for report in reports])
        states = Counter(f"{report['plan']}+{report['cuda_graph']}" for report in reports)
        shares = (f"{state} {count / len(reports):.0%}" for state, count in states.most_common())
        return f"median us: {', '.join(medians)}; mean batch {batch:.1f}; {', '.join(shares)}"


class Script:
    """Requests for the load generator, each with the FP32 tensor that must come back, if any."""

    def __init__(
        self, bench: Bench, exchanges: Iterable[tuple[Request, torch.Tensor | None]]
    ) -> None:
        self.program = bench.programs / "bench_load"
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the script)
        for request, answer in exchanges:
            parts = [request.wire(), [b"" if answer is None else raw(answer.float())]]
            sizes = [sum(map(len, pieces)) for pieces in parts]
            self.file.write(struct.pack("=2Q", *sizes))
            for pieces, size in zip(parts, sizes, strict=True):
                self.file.writelines([*pieces, bytes(-size % 8)])
        self.file.flush()

    def play(
        self,
        server: Service,
        connections: int,
        seconds: float,
        requests: int = MOST_REQUESTS,
        rate: float = 0,
    ) -> Figures:
        """With a rate, offers that many a second, and sends again what is refused with 429."""
        threads = max(1, min(connections, len(os.sched_getaffinity(0)) // 4, 4))
        arguments = [self.program, server.port, connections, threads, requests, seconds]
        arguments += [TOLERANCE, rate]
        done = subprocess.run(
            list(map(str, arguments)),
            stdin=self.file,
            capture_output=True,
            timeout=seconds + PATIENCE_S,
        )
        if done.returncode != 0:
            raise BenchError(done.stderr.decode(errors="replace").strip())
        return Figures(**json.loads(done.stdout))


def best_medians_us(
    sides: list[tuple[Service, Script]], seconds: float, requests: int = MOST_REQUESTS
) -> list[float]:
    """Over one connection, of three rounds in which the sides take turns."""
    rounds = [
        [script.play(server, 1, seconds, requests).median_us for server, script in sides]
        for _ in range(3)
    ]
    return [min(times) for times in zip(*rounds, strict=True)]
