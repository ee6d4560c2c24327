"""ResNet-50 and BERT-base with random weights: an FP32 file run in FP16, beside PyTorch's half."""

import io
import time
import warnings
from typing import Any

import torch
from kernel_rows import Timed, describe_step, speed_row, time_forms
from services import Bench, BenchError, Request
from table import Row
from timing import fetch, time_ours_us
from traffic import run_request, store

SPEEDUP = 1.2
FIRST_ANSWER_S = 5
TOLERANCE = 1e-2  # of the norm, from PyTorch's FP32 answer
SLOWEST_STEPS = 12
MODEL, INPUT, OUTPUT = "/v1/models/bench", "bench/x", "bench/y"


def export(net: Any, example: torch.Tensor) -> bytes:
    """By tracing, which takes a fraction of the other exporter's time."""
    file = io.BytesIO()
    names: dict[str, Any] = {"input_names": ["x"], "output_names": ["y"]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            net, (example,), file, dynamo=False, dynamic_axes={"x": {0: "batch"}}, **names
        )
    return file.getvalue()


def request(**parameters: Any) -> Request:
    return run_request(
        f"{MODEL}/run",
        {"x": f"@{INPUT}"},
        outputs=[{"name": "y", "store": OUTPUT}],
        parameters={"precision": "fp16", "autotune": "off"} | parameters,
    )


def first_answer(bench: Bench, name: str, file: bytes, x: torch.Tensor) -> Row:
    store(bench.ours, INPUT, x)
    started = time.monotonic()
    bench.ours.send(Request(MODEL, [file], method="PUT"))
    loaded = time.monotonic() - started
    bench.ours.send(request())
    seconds = time.monotonic() - started
    notes = [f"{name}: a file of {len(file) / 2**20:.0f} MiB, stored in {loaded:.2f} s"]
    work, target = f"{name}: from the PUT to the first answer", f"{FIRST_ANSWER_S} s"
    return Row(work, "s", seconds, target=target, met=seconds <= FIRST_ANSWER_S, notes=notes)


def time_ours(bench: Bench, x: torch.Tensor, exact: torch.Tensor) -> Timed:
    store(bench.ours, INPUT, x)
    with bench.alone():
        profiles = [bench.ours.send(request(report="profile")) for _ in range(2)]
        us, report = time_ours_us(bench, request())
    error = float((fetch(bench, OUTPUT, exact) - exact).norm() / exact.norm())
    if not error <= TOLERANCE:
        raise BenchError(f"the answer is off by {error:.2g} at batch {len(x)}")
    heading = (
        f"ours at batch {len(x)}: {us:,.1f} us, {report['step_count']} steps, arena "
        f"{report['memory_bytes'] / 2**20:.1f} MiB, cuda_graph {report['cuda_graph']}, "
        f"off by {error:.1e}"
    )
    steps = sorted(profiles[-1][0]["report"]["steps"], key=lambda step: -step["time_us"])
    return Timed(us, [heading, *map(describe_step, steps[:SLOWEST_STEPS])])


def time_half(bench: Bench, net: Any, x: torch.Tensor) -> Timed:
    if x.is_floating_point():
        x = x.half().contiguous(memory_format=torch.channels_last)
    return time_forms(bench, {"half": lambda: [net(x)]})


def measure(bench: Bench, name: str, net: Any, many: torch.Tensor) -> list[Row]:
    net = net.eval().requires_grad_(False)
    file = export(net, many[:2])
    net, many = net.to(bench.torch_device), many.to(bench.torch_device)
    exact = net(many)
    net = net.half().to(memory_format=torch.channels_last)
    rows = [first_answer(bench, name, file, many[:1])]
    for batch in (1, len(many)):
        ours = time_ours(bench, many[:batch], exact[:batch])
        peer = time_half(bench, net, many[:batch])
        rows.append(speed_row(f"{name}, FP16, batch {batch}", ours, peer, SPEEDUP))
    for path in (MODEL, f"/v1/tensors/{INPUT}", f"/v1/tensors/{OUTPUT}"):
        bench.ours.send(Request(path, method="DELETE"))
    return rows


def resnet(bench: Bench) -> list[Row]:
    import torchvision  # only this row needs it

    side = bench.size(224, 32)
    images = torch.randn(bench.size(64, 2), 3, side, side)
    return measure(bench, "ResNet-50", torchvision.models.resnet50(), images)


def bert(bench: Bench) -> list[Row]:
    import transformers  # only this row needs it

    config = transformers.BertConfig(num_hidden_layers=bench.size(12, 1))
    encoder = transformers.BertModel(config, add_pooling_layer=False)
    net = torch.nn.Sequential(encoder)
    net.register_forward_hook(lambda _module, _inputs, output: output.last_hidden_state)
    tokens = torch.randint(config.vocab_size, (bench.size(64, 2), bench.size(128, 8)))
    return measure(bench, "BERT-base", net, tokens)


ROWS = {"resnet": resnet, "bert": bert}
