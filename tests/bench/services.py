"""Starts the servers under test, speaks to them, and reads their use of memory."""

import http.client
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

HEADER_LENGTH = "Inference-Header-Content-Length"
PATIENCE_S = 120


class BenchError(Exception):
    """A row cannot give a figure that means anything."""


@dataclass
class Request:
    path: str
    body: Sequence[bytes | memoryview] = ()
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "POST"

    def all_headers(self) -> dict[str, str]:
        return self.headers | {"Content-Length": str(sum(map(len, self.body)))}

    def wire(self) -> list[bytes | memoryview]:
        """The whole request, as HTTP."""
        lines = [f"{self.method} {self.path} HTTP/1.1", "Host: 127.0.0.1"]
        lines += [f"{name}: {value}" for name, value in self.all_headers().items()]
        return ["\r\n".join([*lines, "", ""]).encode(), *self.body]


class Service:
    """A server process on loopback. It starts at once, and is waited for at its first use."""

    def __init__(self, command: list[str]) -> None:
        self.directory = tempfile.TemporaryDirectory(prefix="tensorpost-bench-")
        self.log_path = Path(self.directory.name) / "log"
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.directory.name
            )

    @classmethod
    def ours(cls, programs: Path, device: str, *more_flags: str) -> "Service":
        flags = ["--listen", "127.0.0.1:0", "--devices", device, "--data-dir", "data"]
        return cls([str(programs / "tensorpostd"), *flags, *more_flags])

    @classmethod
    def peer(cls, device: str) -> "Service":
        return cls([sys.executable, str(Path(__file__).resolve().with_name("peer.py")), device])

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    @cached_property
    def port(self) -> int:
        deadline = time.monotonic() + PATIENCE_S
        while self.running and time.monotonic() < deadline:
            if found := re.search(r"listening on http://127\.0\.0\.1:(\d+)\s", self.log()):
                return int(found[1])
            time.sleep(0.02)
        raise BenchError(f"a server did not start:\n{self.log()[-2000:]}")

    def exchange(self, request: Request) -> tuple[http.client.HTTPMessage, bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        try:
            connection.request(request.method, request.path, request.body, request.all_headers())
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        if response.status != 200:
            raise BenchError(f"{request.path}: {response.status} {body[:1000]!r}")
        return response.headers, body

    def send(self, request: Request) -> tuple[Any, memoryview]:
        """Returns the reply's JSON and its raw bytes."""
        headers, body = self.exchange(request)
        text_size = int(headers.get(HEADER_LENGTH, len(body)))
        return json.loads(body[:text_size]), memoryview(body)[text_size:]

    def get(self, path: str) -> Any:
        return self.send(Request(path, method="GET"))[0]

    def memory(self, kind: str = "VmRSS") -> int:
        """Bytes by /proc's account, or 0 where it gives none of that kind."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        found = re.search(rf"{kind}:\s*(\d+) kB", status)
        return int(found[1]) * 1024 if found else 0

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.directory.cleanup()


class Bench:
    """What the rows share. A server that has died is replaced for the next row."""

    def __init__(self, programs: Path, device: str) -> None:
        self.programs = programs
        self.device = device
        self.on_gpu = device.startswith("cuda")
        self.torch_device = device if self.on_gpu else "cpu"
        self.slow_peers = True
        self.ours = Service.ours(programs, device)
        self.peer = Service.peer(self.torch_device)
        self.compilers: dict[str, subprocess.Popen[str]] = {}  # of compiled.py, by their work

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Holds the compiling processes still, since they too use the device."""
        for compiler in self.compilers.values():
            compiler.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for compiler in self.compilers.values():
                compiler.send_signal(signal.SIGCONT)

    def size(self, gpu: int, cpu: int) -> int:
        """A run on the CPU only tries the benchmark out, so it is small."""
        return gpu if self.on_gpu else cpu

    def revive(self) -> list[str]:
        """Returns the last words of the servers that it replaced."""
        dead = [service for service in (self.ours, self.peer) if not service.running]
        words = [f"exit {s.process.returncode}: {s.log()[-1500:]}" for s in dead]
        for service in dead:
            service.stop()
        if self.ours in dead:
            self.ours = Service.ours(self.programs, self.device)
        if self.peer in dead:
            self.peer = Service.peer(self.torch_device)
        return words

    def stop(self) -> None:
        for compiler in self.compilers.values():
            compiler.kill()
            compiler.wait()
        self.ours.stop()
        self.peer.stop()
