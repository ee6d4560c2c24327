"""Group norm and SiLU under torch.compile, in a process that compiles while other rows run.

Once a line arrives, it prints the time in microseconds.
"""

import os
import subprocess
import sys

import torch
from services import PATIENCE_S, Bench, BenchError
from timing import time_torch_us
from torch.nn import functional

GROUPS = 32


def operands(device: str) -> list[torch.Tensor]:
    """x, channels last, with its scale and bias."""
    shape = (2, 8, 8, 64) if device == "cpu" else (32, 64, 64, 512)
    shapes = [shape, shape[-1:], shape[-1:]]
    return [torch.randn(each, dtype=torch.bfloat16, device=device) for each in shapes]


def group_norm_silu(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.silu(functional.group_norm(x, GROUPS, scale, bias))


def start(bench: Bench) -> None:
    bench.compiler = subprocess.Popen(
        [sys.executable, __file__, bench.torch_device],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"},
    )


def time_compiled_us(bench: Bench) -> float:
    assert bench.compiler
    printed, _ = bench.compiler.communicate("\n", timeout=PATIENCE_S)
    if bench.compiler.returncode != 0:
        raise BenchError(f"torch.compile failed:\n{printed[-1000:]}")
    return float(printed.rpartition("time:")[2].split()[0])


def main() -> None:
    device = sys.argv[1]
    if on_gpu := device != "cpu":
        torch.cuda.set_device(device)
    x, scale, bias = operands(device)
    x = x.permute(0, 3, 1, 2)
    function = torch.compile(group_norm_silu, backend="inductor" if on_gpu else "eager")
    function(x, scale, bias)
    sys.stdin.readline()
    print("time:", time_torch_us(on_gpu, lambda: function(x, scale, bias)))


if __name__ == "__main__":
    main()
