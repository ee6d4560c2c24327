"""Runs the baselines of naive.cu, through CuPy, on PyTorch's tensors."""

import time
from pathlib import Path

import numpy as np
import torch
from kernel_rows import Timed
from services import Bench, BenchError

SPEEDUP = 10  # wanted over a baseline
THREADS = 256


def time_naive(bench: Bench, name: str, tensors: list[torch.Tensor], *sizes: int) -> Timed:
    """The output is like the first tensor. A run takes so long that the host's clock will do."""
    try:
        import cupy
    except ImportError as error:
        raise BenchError("the naive kernels need CuPy: pip install cupy-cuda13x") from error
    y = torch.empty_like(tensors[0])
    words = [y.data_ptr(), y.numel(), *(tensor.data_ptr() for tensor in tensors), *sizes]
    times = []
    with cupy.cuda.Device(y.device.index), bench.alone():
        kernel = cupy.RawKernel(Path(__file__).with_suffix(".cu").read_text(), name)
        for _ in range(3):
            torch.cuda.synchronize()
            started = time.perf_counter()
            kernel((-(-y.numel() // THREADS),), (THREADS,), tuple(map(np.int64, words)))
            torch.cuda.synchronize()
            times.append((time.perf_counter() - started) * 1e6)
    return Timed(min(times), [], [y])
