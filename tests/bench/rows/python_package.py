"""The Python package beside tritonclient's HTTP client, against the same server."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from services import Bench, BenchError
from table import Row

PACKAGE = Path(__file__).resolve().parents[3] / "client/python"
Relu = Callable[[NDArray[np.float32]], Any]


def ours(port: int) -> Relu:
    sys.path.insert(0, str(PACKAGE))
    import tensorpost

    return tensorpost.Client(f"http://127.0.0.1:{port}").relu


def triton(port: int, size: int) -> Relu:
    """As fast as it goes: one kept connection, raw bytes both ways, and its objects made once."""
    from tritonclient import http

    client = http.InferenceServerClient(f"127.0.0.1:{port}")
    inputs = [http.InferInput("X", [size], "FP32")]

    def relu(x: NDArray[np.float32]) -> Any:
        inputs[0].set_data_from_numpy(x, binary_data=True)
        return client.infer("Relu", inputs).as_numpy("Y")  # with no outputs named, all are raw

    return relu


def median_times_us(clients: list[Relu], size: int, calls: int) -> NDArray[np.float64]:
    """For each client, from array to array: the wall time, and its own CPU time. The clients take
    turns, so that both meet the same noise."""
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(size, np.float32) for _ in range(2)]
    answers = [np.maximum(x, 0) for x in arrays]
    times_ns = np.zeros((calls, len(clients), 2))
    for call in range(calls):
        for place, relu in enumerate(clients):
            busy, started = time.thread_time_ns(), time.perf_counter_ns()
            y = relu(arrays[call % 2])
            times_ns[call, place] = time.perf_counter_ns() - started, time.thread_time_ns() - busy
            if not np.array_equal(y, answers[call % 2]):
                raise BenchError("an answer differs from NumPy's")
            del y  # outside the next one's time
    return np.asarray(np.median(times_ns[calls // 5 :], axis=0) / 1000)


def compare(bench: Bench, work: str, size_bytes: int, calls: int) -> list[Row]:
    size, port = size_bytes // 4, bench.ours.port
    times = median_times_us([ours(port), triton(port, size)], size, calls)
    (mine, my_cpu), (peer, peers_cpu) = times.tolist()
    work = f"{work} each way from Python, beside tritonclient"
    notes = [f"the client's own CPU time: ours {my_cpu:,.0f} us, the peer's {peers_cpu:,.0f} us"]
    return [Row(work, "us", mine, peer, peer / mine, "1 x", mine <= peer, notes)]


def small(bench: Bench) -> list[Row]:
    return compare(bench, "4 KiB", 4 << 10, calls=3000)


def large(bench: Bench) -> list[Row]:
    return compare(bench, "64 MiB", 64 << 20, calls=10)


ROWS = {"python_small": small, "python_large": large}
