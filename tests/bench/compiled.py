"""The torch.compile peers, each in a process that compiles while other rows run.

    compiled.py DEVICE WORK

It checks its answer, prints "compiled", and is timed once a line arrives.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import torch
import vision_and_text
from services import Bench, BenchError
from timing import time_torch_us
from torch.nn import functional

GROUPS = 32
PATIENCE_S = 400
TOLERANCE = 2e-2  # of the norm, from eager PyTorch's answer
Work = tuple[Callable[..., torch.Tensor], list[torch.Tensor]]


@dataclass
class Compiled:
    first_call_s: float
    us: float  # under a CUDA Graph


def operands(device: str) -> list[torch.Tensor]:
    """x, channels last, with its scale and bias."""
    shape = (2, 8, 8, 64) if device == "cpu" else (32, 64, 64, 512)
    shapes = [shape, shape[-1:], shape[-1:]]
    return [torch.randn(each, dtype=torch.bfloat16, device=device) for each in shapes]


def group_norm_silu(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.silu(functional.group_norm(x, GROUPS, scale, bias))


def group_norm(device: str) -> Work:
    x, scale, bias = operands(device)
    return group_norm_silu, [x.permute(0, 3, 1, 2), scale, bias]


def new_chain(x: torch.Tensor) -> torch.Tensor:
    return (x * x).tanh().softmax(-1)


def chain(device: str) -> Work:
    return new_chain, [torch.randn(64, 1000, device=device)]


def model(make: Callable[[bool], tuple[Any, torch.Tensor]], alone: bool, device: str) -> Work:
    net, many = make(device != "cpu")
    x = (many[:1] if alone else many).to(device)
    return vision_and_text.in_half(net.to(device)), [vision_and_text.input_in_half(x)]


# By the row that needs them, then a slash.
WORKS: dict[str, Callable[[str], Work]] = {
    "group_norm/": group_norm,
    "resnet/one": partial(model, vision_and_text.resnet, True),
    "resnet/many": partial(model, vision_and_text.resnet, False),
    "bert/one": partial(model, vision_and_text.bert, True),
    "bert/many": partial(model, vision_and_text.bert, False),
    "new_chain": chain,
}


def start(bench: Bench, work: str) -> None:
    # One thread each, so that stopping the process stops all of its work. A cache that an earlier
    # run filled would shorten the first call.
    settings = {"TORCHINDUCTOR_COMPILE_THREADS": "1", "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1"}
    # Weights become constants, which folds batch norms. As an option, this would come too late.
    settings["TORCHINDUCTOR_FREEZING"] = "1"
    bench.compilers[work] = subprocess.Popen(
        [sys.executable, __file__, bench.torch_device, work],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | settings,
    )


def start_for(bench: Bench, rows: Iterable[str]) -> None:
    for work in WORKS:
        if any(work.startswith(f"{row}/") for row in rows):
            start(bench, work)


def finish(bench: Bench, work: str) -> Compiled:
    """Waits until it has compiled, and then holds the others still while it is timed."""
    process = bench.compilers[work]
    assert process.stdout
    watchdog = threading.Timer(PATIENCE_S, process.kill)
    watchdog.daemon = True
    watchdog.start()
    printed = "".join(takewhile(lambda line: line != "compiled\n", process.stdout))
    del bench.compilers[work]
    with bench.alone():
        printed += process.communicate("\n")[0]
    watchdog.cancel()
    if process.returncode != 0:
        raise BenchError(f"torch.compile ended with {process.returncode}:\n{printed[-1000:]}")
    return Compiled(**json.loads(printed.rpartition("figures:")[2].splitlines()[0]))


def main(device: str, work: str) -> None:
    if on_gpu := device != "cpu":
        torch.cuda.set_device(device)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    function, inputs = WORKS[work](device)
    exact = function(*inputs).float()
    run = partial(torch.compile(function, backend="inductor" if on_gpu else "eager"), *inputs)
    started = time.perf_counter()
    error = float((run().float() - exact).norm() / exact.norm())
    first_call_s = time.perf_counter() - started
    if not error <= TOLERANCE:
        sys.exit(f"the compiled answer is off by {error:.2g}")
    print("compiled", flush=True)
    sys.stdin.readline()
    print("figures:", json.dumps(asdict(Compiled(first_call_s, time_torch_us(on_gpu, run)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
