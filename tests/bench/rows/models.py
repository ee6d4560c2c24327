"""ResNet-50 and BERT-base with random weights: FP32 files run in FP16 and INT8, beside PyTorch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import compiled
import floors
import torch
import vision_and_text
from exported import export
from kernel_rows import Timed, describe_step, speed_row, time_forms
from services import Bench, BenchError, Request, Service
from table import Row, at_most
from timing import fetch, time_ours_us
from torch.utils.flop_counter import FlopCounterMode
from traffic import run_request, store

from rows.memory import MIB, peak_growth

NAMES = {"resnet": "ResNet-50", "bert": "BERT-base"}
SPEEDUPS = {"resnet/one": 1.7, "resnet/many": 1.5, "bert/one": 1.7, "bert/many": 2}
INT8_SPEEDUP = 1.3
FIRST_ANSWER_S, MOST_GROWTH, MOST_SLACK = 5, 1.5, 1.2
TOLERANCES = {"fp16": 1e-2, "int8": 5e-2}  # of the norm, from PyTorch's FP32 answer
SLOWEST_STEPS, SAMPLES = 12, 4
OTHER_SIZE = 160, 160
MODEL, INPUT, OUTPUT = "/v1/models/bench", "bench/x", "bench/y"


def request(**parameters: Any) -> Request:
    return run_request(
        f"{MODEL}/run",
        {"x": f"@{INPUT}"},
        outputs=[{"name": "y", "store": OUTPUT}],
        parameters={"precision": "fp16"} | parameters,
    )


@cache
def other_model() -> bytes:
    import torchvision  # only these rows need it

    return export(torchvision.models.resnet18().eval(), torch.randn(2, 3, *OTHER_SIZE))


def warm_up(server: Service) -> None:
    """Has the libraries load their code, by work that shares no shape with the models measured."""
    path, fp16 = "/v1/models/other", {"precision": "fp16"}
    server.send(Request(path, [other_model()], method="PUT"))
    server.send(run_request(f"{path}/run", {"x": torch.randn(1, 3, *OTHER_SIZE)}, parameters=fp16))
    x, w = torch.randn(1, 2, 24, 64).half(), torch.randn(256, 64).half()
    server.send(run_request("/v1/ops/Linear", {"X": x, "W": w}))
    server.send(run_request("/v1/ops/Attention", {"Q": x, "K": x, "V": x}))


def loading(bench: Bench, name: str, file: bytes, x: torch.Tensor) -> list[Row]:
    """On a server of its own, since pooled buffers and cached kernels would hide the cost."""
    server = Service.ours(bench.programs, bench.device)
    times = []

    def load() -> None:
        times.append(time.monotonic())
        server.send(Request(MODEL, [file], method="PUT"))
        times.append(time.monotonic())

    try:
        warm_up(server)
        store(server, INPUT, x)
        before = server.memory()
        growth = peak_growth(server, load)
        later = server.memory() - before + peak_growth(server, lambda: server.send(request()))
        seconds = time.monotonic() - times[0]
    finally:
        server.stop()
    notes = [
        f"{name}: a file of {len(file) / MIB:.0f} MiB, stored in {times[1] - times[0]:.2f} s; host "
        f"memory peaks {growth / MIB:.0f} MiB higher then, and {later / MIB:.0f} in the first run"
    ]
    share = max(growth, later) / len(file)
    return [
        at_most(f"{name}: from the PUT to the first answer", "s", seconds, FIRST_ANSWER_S, notes),
        at_most(
            f"{name}: host memory's growth meanwhile, over the file", "x", share, MOST_GROWTH, []
        ),
    ]


def time_ours(bench: Bench, x: torch.Tensor, exact: torch.Tensor, precision: str = "fp16") -> Timed:
    store(bench.ours, INPUT, x)
    options = {"precision": precision, "autotune": "now"}
    with bench.alone():
        profiles = [bench.ours.send(request(report="profile", **options)) for _ in range(2)]
        us, report = time_ours_us(bench, request(**options))
    error = float((fetch(bench, OUTPUT, exact) - exact).norm() / exact.norm())
    if not error <= TOLERANCES[precision]:
        raise BenchError(f"the answer is off by {error:.2g} at batch {len(x)}")
    heading = (
        f"ours in {precision} at batch {len(x)}: {us:,.1f} us, {report['step_count']} steps, "
        f"cuda_graph {report['cuda_graph']}, off by {error:.1e}"
    )
    profile = profiles[-1][0]["report"]
    steps = sorted(profile["steps"], key=lambda step: -step["time_us"])
    return Timed(us, [heading, *map(describe_step, steps[:SLOWEST_STEPS])], report=profile)


def floor_us(bench: Bench, net: Any, x: torch.Tensor) -> float:
    """Of an embedding's table, a request reads next to nothing."""
    with bench.alone(), FlopCounterMode(display=False) as counter:
        y = net(x)
    layers = (each for each in net.modules() if not isinstance(each, torch.nn.Embedding))
    weights = [weight for layer in layers for weight in layer.parameters(recurse=False)]
    return floors.device_us(bench, [x, y, *weights], counter.get_total_flops())


def against_pytorch(
    bench: Bench, work: str, case: str, net: Any, x: torch.Tensor, ours: Timed
) -> list[Row]:
    """Eager and compiled. `case` is a key of SPEEDUPS."""
    x = vision_and_text.input_in_half(x)
    floor = floor_us(bench, net, x)
    eager = speed_row(
        work, ours, time_forms(bench, {"half": lambda: [net(x)]}), SPEEDUPS[case], floor
    )
    eager.headline = f"{work}; PyTorch"
    work += ", against torch.compile"
    try:
        peer = compiled.finish(bench, case)
    except BenchError as error:
        return [eager, Row(work, notes=[str(error)])]
    note = f"torch.compile: {peer.us:,.1f} us, after a first call of {peer.first_call_s:.0f} s"
    return [eager, speed_row(work, Timed(ours.us, []), Timed(peer.us, [note]), 1, floor)]


def arena_row(name: str, timings: list[Timed]) -> Row:
    sizes = [(timed.report["memory_bytes"], timed.report["live_bytes"]) for timed in timings]
    notes = [f"an arena of {arena / MIB:.1f} MiB for {live / MIB:.1f}" for arena, live in sizes]
    slack = max(arena / live for arena, live in sizes)
    return at_most(f"{name}: the arena, over the peak of live bytes", "x", slack, MOST_SLACK, notes)


def int8_row(bench: Bench, name: str, x: torch.Tensor, exact: torch.Tensor, fp16: Timed) -> Row:
    samples = {"x": torch.randn(SAMPLES, *x.shape[1:])}
    # Calibrating also tries FP8, for which cuDNN would compile each layer.
    plainly = {"algorithm": "direct"} if bench.on_gpu else {}
    bench.ours.send(run_request(f"{MODEL}/calibrate", samples, parameters=plainly))
    work = f"{name}, INT8, batch {len(x)}, against our FP16"
    return speed_row(work, time_ours(bench, x, exact, "int8"), Timed(fp16.us, []), INT8_SPEEDUP)


@contextmanager
def loaded(bench: Bench, file: bytes) -> Iterator[None]:
    bench.ours.send(Request(MODEL, [file], method="PUT"))
    yield
    for path in (MODEL, f"/v1/tensors/{INPUT}", f"/v1/tensors/{OUTPUT}"):
        bench.ours.send(Request(path, method="DELETE"))


def measure(bench: Bench, row: str, net: Any, many: torch.Tensor) -> list[Row]:
    name, file = NAMES[row], export(net, many[:2])
    net, many = net.to(bench.torch_device), many.to(bench.torch_device)
    exact = net(many)
    net = vision_and_text.in_half(net)
    with bench.alone():
        rows, timings = loading(bench, name, file, many[:1]), []
    with loaded(bench, file):
        for case, batch in ((f"{row}/one", 1), (f"{row}/many", len(many))):
            timings.append(time_ours(bench, many[:batch], exact[:batch]))
            work = f"{name}, FP16, batch {batch}"
            rows += against_pytorch(bench, work, case, net, many[:batch], timings[-1])
        if many.is_floating_point():
            rows.append(int8_row(bench, name, many, exact, timings[-1]))
    return [*rows, arena_row(name, timings)]


def resnet(bench: Bench) -> list[Row]:
    return measure(bench, "resnet", *vision_and_text.resnet(bench.on_gpu))


def bert(bench: Bench) -> list[Row]:
    return measure(bench, "bert", *vision_and_text.bert(bench.on_gpu))


ROWS = {"resnet": resnet, "bert": bert}
