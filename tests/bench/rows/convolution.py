"""A 3 x 3 convolution on tensor cores, and an 11 x 11 one that suits the FFT."""

import torch
from kernel_rows import dimensions, node, normal, race, speed_row, stored, time_forms
from naive import SPEEDUP
from services import Bench
from table import Row
from torch.nn import functional

CONV = node("Conv", "x w", pads=1, channels_last=1)
TUNER_MARGIN = 1.05  # for the noise between two timings of one kernel


class Small:
    """Our tensors, and PyTorch's: the same in memory, except that its weights are channels last."""

    def __init__(self, bench: Bench) -> None:
        batch, channels, side = (64, 256, 56) if bench.on_gpu else (2, 16, 8)
        x = normal(bench, torch.float16, batch, side, side, channels)
        w = normal(bench, torch.float16, channels, channels, 3, 3, scale=(9 * channels) ** -0.5)
        self.tensors = {"x": x, "w": w}
        self.x, self.w = x.permute(0, 3, 1, 2), w.contiguous(memory_format=torch.channels_last)
        self.work = f"convolution 3 x 3, {dimensions(*self.x.shape)} FP16 NHWC"
        self.operations = 2 * batch * side * side * w.numel()

    def convolve(self, bias: torch.Tensor | None = None) -> torch.Tensor:
        return functional.conv2d(self.x, self.w, bias, padding=1).permute(0, 2, 3, 1)


def forward(bench: Bench) -> list[Row]:
    conv = Small(bench)
    forms = {"conv2d": lambda: [conv.convolve()]}
    return race(bench, conv.work, conv.tensors, [CONV], "y", forms, conv.operations)


def backward(bench: Bench) -> list[Row]:
    conv = Small(bench)
    dy = torch.randn_like(conv.tensors["x"])

    def gradients() -> list[torch.Tensor]:
        window = [1, 1], [1, 1], [1, 1], False, [0, 0], 1
        dx, dw, _ = torch.ops.aten.convolution_backward(
            dy.permute(0, 3, 1, 2), conv.x, conv.w, None, *window, [True, True, False]
        )
        return [dx.permute(0, 2, 3, 1), dw]

    work, tensors = f"{conv.work}, backward alone", conv.tensors | {"y.grad": dy}
    forms = {"convolution_backward": gradients}
    return race(bench, work, tensors, [CONV], "x.grad w.grad", forms, 2 * conv.operations)


def with_relu(bench: Bench) -> list[Row]:
    conv = Small(bench)
    bias = normal(bench, torch.float16, len(conv.w))
    nodes = [node("Conv", "x w b", "sum", **CONV["attributes"]), node("Relu", "sum")]
    forms = {"relu(conv2d)": lambda: [conv.convolve(bias).relu()]}
    work = f"{conv.work}, with bias and ReLU"
    return race(
        bench, work, conv.tensors | {"b": bias}, nodes, "y", forms, conv.operations, wanted=1.5
    )


def against_naive(bench: Bench) -> list[Row]:
    conv = Small(bench)
    answers = [conv.convolve()]
    with stored(bench, conv.tensors) as ours:
        best = ours.checked([CONV], "y", answers)
        naive = ours.checked([CONV], "y", answers, algorithm="direct", autotune="off")
    return [speed_row(f"{conv.work}, against one thread an output", best, naive, SPEEDUP)]


def large_kernel(bench: Bench) -> list[Row]:
    batch, channels, side = (32, 128, 56) if bench.on_gpu else (2, 8, 20)
    x = normal(bench, torch.float32, batch, channels, side, side)
    w = normal(bench, torch.float32, channels, channels, 11, 11, scale=(121 * channels) ** -0.5)
    peer = time_forms(bench, {"conv2d": lambda: [functional.conv2d(x, w, padding=5)]})
    nodes = [node("Conv", "x w", pads=5)]
    with stored(bench, {"x": x, "w": w}) as ours:
        fft, gemm, implicit, tuned = (
            ours.checked(nodes, "y", peer.answers, algorithm=algorithm)
            for algorithm in ("fft", "gemm", "implicit_gemm", "auto")
        )
    work = f"convolution 11 x 11, {dimensions(*x.shape)} FP32"
    least = min(fft.us, gemm.us, implicit.us)
    notes = implicit.notes + tuned.notes + peer.notes
    met = tuned.us <= TUNER_MARGIN * least
    choice = f"{work}: tuned against the fastest forced"
    return [
        speed_row(f"{work}: fft against gemm", fft, gemm, 5),
        Row(choice, "us", tuned.us, least, least / tuned.us, "within 5%", met, notes),
    ]


ROWS = {
    "conv": forward,
    "conv_backward": backward,
    "conv_relu": with_relu,
    "conv_naive": against_naive,
    "conv_fft": large_kernel,
}
