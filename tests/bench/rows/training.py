"""Training ResNet-18 in BF16 over FP32 weights, and serving beside it."""

import io
import statistics
import time
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from kernel_rows import Timed, describe_step, speed_row
from services import Bench, BenchError, Request
from table import Row
from timing import time_torch_us
from traffic import run_request, store

MODEL, FOLDER = "/v1/models/bench", "bench/training"
RATE, MOMENTUM = 0.003, 0.9
CHECKED_STEPS = 4
TOLERANCE = 0.02  # of the first loss; both sides round to BF16, at different places
MOST_STEPS_WAITED = 2
SLOWEST_STEPS = 8


def export(net: Any, example: torch.Tensor) -> bytes:
    """In training mode, so that the batch norms use the batch's statistics."""
    file = io.BytesIO()
    options: dict[str, Any] = {"input_names": ["x"], "output_names": ["y"], "dynamo": False}
    options |= {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net, (example,), file, dynamic_axes={"x": {0: "batch"}}, **options)
    return file.getvalue()


def request(steps: int, **parameters: Any) -> Request:
    attributes = {"alpha": MOMENTUM, "beta": 1, "norm_coefficient": 0, "mode": "standard"}
    call = {"model": "bench", "inputs": {"x": "x"}, "outputs": {"y": "scores"}}
    train = {"op": "Momentum", "rate": RATE, "attributes": attributes}
    return run_request(
        "/v1/run",
        {"x": f"@{FOLDER}/x", "labels": f"@{FOLDER}/labels", "loss.grad": torch.tensor(1.0)},
        nodes=[
            call | {"weights": f"@{FOLDER}/tuned", "train": train},
            {"op": "SoftmaxCrossEntropyLoss", "inputs": ["scores", "labels"], "outputs": ["loss"]},
        ],
        outputs=["loss"],
        repeat={"count": steps},
        parameters={"precision": "bf16", "autotune": "now"} | parameters,
    )


def time_peer(bench: Bench, net: Any, x: torch.Tensor, labels: torch.Tensor) -> Timed:
    net = net.to(bench.torch_device, memory_format=torch.channels_last)
    x = x.to(bench.torch_device, memory_format=torch.channels_last)
    labels = labels.to(bench.torch_device)
    optimiser = torch.optim.SGD(net.parameters(), RATE, MOMENTUM, fused=True)

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            loss = torch.nn.functional.cross_entropy(net(x), labels)
        torch.autograd.backward(loss)
        optimiser.step()
        return loss.detach()

    losses = [step() for _ in range(CHECKED_STEPS)]
    us = time_torch_us(bench.on_gpu, step)
    return Timed(us, [f"PyTorch: autocast, channels last, fused SGD {us:,.1f} us"], losses)


def check_losses(bench: Bench, expected: list[float]) -> str:
    losses = bench.ours.send(request(len(expected)))[0]["outputs"][0]["data"]
    words = " ".join(f"{a:.3f} ({b:.3f})" for a, b in zip(losses, expected, strict=True))
    if not all(
        abs(a - b) <= TOLERANCE * expected[0] for a, b in zip(losses, expected, strict=True)
    ):
        raise BenchError(f"the losses differ from PyTorch's: {words}")
    return f"losses (PyTorch's): {words}"


def describe_profile(steps: list[Any]) -> list[str]:
    kinds: dict[str, list[float]] = defaultdict(list)
    for step in steps:
        kinds[f"{step['algorithm']}/{step['provider']}"].append(step["time_us"])
    totals = sorted(((sum(times), len(times), kind) for kind, times in kinds.items()), reverse=True)
    slowest = sorted(steps, key=lambda step: -step["time_us"])[:SLOWEST_STEPS]
    summary = ", ".join(f"{count} {kind} {us:,.0f} us" for us, count, kind in totals)
    return [summary, *map(describe_step, slowest)]


def time_ours(bench: Bench, steps: int) -> Timed:
    """By the client's clock, over a whole request, so starting and storing count too."""
    bench.ours.send(request(CHECKED_STEPS))
    started = time.perf_counter()
    report = bench.ours.send(request(steps))[0]["report"]
    us = (time.perf_counter() - started) * 1e6 / steps
    heading = (
        f"ours: {us:,.1f} us a step over {steps}, {report['step_count']} kernels, "
        f"{report['memory_bytes'] / 2**20:.0f} MiB, cuda_graph {report['cuda_graph']}"
    )
    profile = bench.ours.send(request(1, report="profile"))[0]["report"]["steps"]
    return Timed(us, [heading, *describe_profile(profile)])


def time_small_us(bench: Bench) -> float:
    small = run_request("/v1/ops/Gelu", {"X": torch.zeros(1024)})
    started = time.perf_counter()
    bench.ours.send(small)
    return (time.perf_counter() - started) * 1e6


def wait_row(bench: Bench, steps: int, step_us: float) -> Row:
    idle = statistics.median(time_small_us(bench) for _ in range(20))
    waits = []
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(bench.ours.send, request(steps))
        while not training.done():
            waits.append(time_small_us(bench))
            time.sleep(0.001)
        training.result()
    longest = max(waits) / step_us
    note = (
        f"{len(waits)} requests in {steps} steps: median {statistics.median(waits):,.0f} us, "
        f"longest {max(waits):,.0f} us; {idle:,.0f} us on an idle server"
    )
    work, target = "a small request during that: longest round trip", f"{MOST_STEPS_WAITED} steps"
    return Row(work, "steps", longest, None, None, target, longest <= MOST_STEPS_WAITED, [note])


def forget(bench: Bench) -> None:
    names = [tensor["name"] for tensor in bench.ours.get("/v1/tensors")["tensors"]]
    for path in [MODEL, *(f"/v1/tensors/{name}" for name in names if name.startswith(FOLDER))]:
        bench.ours.send(Request(path, method="DELETE"))
    torch.cuda.empty_cache()


def training(bench: Bench) -> list[Row]:
    import torchvision  # only this row needs it

    batch, side, steps = bench.size(64, 4), bench.size(224, 64), bench.size(200, 2)
    net = torchvision.models.resnet18()
    x, labels = torch.randn(batch, 3, side, side), torch.randint(1000, (batch,))
    bench.ours.send(Request(MODEL, [export(net, x[:2])], method="PUT"))
    store(bench.ours, f"{FOLDER}/x", x)
    store(bench.ours, f"{FOLDER}/labels", labels)
    with bench.alone():
        peer = time_peer(bench, net, x, labels)
        checked = check_losses(bench, [float(loss) for loss in peer.answers])
        ours = time_ours(bench, steps)
        ours.notes.append(checked)
        work = f"a training step of ResNet-18, BF16, batch {batch}"
        rows = [speed_row(work, ours, peer, 0.9), wait_row(bench, steps, ours.us)]
    forget(bench)
    return rows


ROWS = {"train_resnet": training}
