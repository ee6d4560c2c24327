"""Ops that are bound by memory, beside a plain copy."""

import compiled
import floors
import torch
from kernel_rows import (
    SHARE_OF_COPY,
    Form,
    Node,
    Ours,
    Timed,
    also_require,
    bandwidth_row,
    dimensions,
    node,
    normal,
    speed_row,
    stored,
    time_forms,
)
from naive import SPEEDUP, time_naive
from services import Bench
from table import Row
from torch.nn import functional

GROUP_NORM_SHARE = 0.6  # its statistics take a pass of their own
LAYER_NORM = node("LayerNormalization", "x scale bias")


def against_copy(ours: Ours, work: str, x: torch.Tensor, our_node: Node, form: Form) -> Row:
    peer = time_forms(ours.bench, {"eager": form})
    timed = ours.checked([our_node], "y", peer.answers)
    floor = floors.device_us(ours.bench, [x, *peer.answers])
    return bandwidth_row(work, timed, peer, floor, SHARE_OF_COPY)


def rows_with_parameters(bench: Bench, rows: int, width: int) -> dict[str, torch.Tensor]:
    shapes = {"x": (rows, width), "scale": (width,), "bias": (width,)}
    return {name: normal(bench, torch.bfloat16, *shape) for name, shape in shapes.items()}


def streaming(bench: Bench) -> list[Row]:
    shape = (16384, 8192) if bench.on_gpu else (64, 512)
    tensors = rows_with_parameters(bench, *shape)
    x, scale, bias = tensors.values()
    works: dict[str, tuple[Node, Form]] = {
        "Gelu": (node("Gelu", "x"), lambda: [functional.gelu(x)]),
        "softmax": (node("Softmax", "x"), lambda: [x.softmax(-1)]),
        "layer norm": (LAYER_NORM, lambda: [functional.layer_norm(x, shape[1:], scale, bias)]),
    }
    with stored(bench, tensors) as ours:
        return [
            against_copy(ours, f"{name}, {dimensions(*shape)} BF16", x, *work)
            for name, work in works.items()
        ]


def max_pool(bench: Bench) -> list[Row]:
    batch, channels, side = (128, 64, 112) if bench.on_gpu else (2, 16, 20)
    x = normal(bench, torch.float16, batch, side, side, channels)
    pool = node("MaxPool", "x", kernel_shape=[3, 3], strides=2, pads=1, channels_last=1)
    work = f"max pool 3/2, {dimensions(batch, channels, side, side)} FP16 NHWC"

    def eager() -> list[torch.Tensor]:
        return [functional.max_pool2d(x.permute(0, 3, 1, 2), 3, 2, 1).permute(0, 2, 3, 1)]

    with stored(bench, {"x": x}) as ours:
        return [against_copy(ours, work, x, pool, eager)]


def layer_norm_against_naive(bench: Bench) -> list[Row]:
    if not bench.on_gpu:
        return []
    shape = 2048, 8192
    tensors = rows_with_parameters(bench, *shape)
    naive = time_naive(bench, "layer_norm", list(tensors.values()), shape[1])
    with stored(bench, tensors) as ours:
        timed = ours.checked([LAYER_NORM], "y", naive.answers)
    work = f"layer norm, {dimensions(*shape)} BF16, against one thread an output"
    return [speed_row(work, timed, naive, SPEEDUP)]


def group_norm(bench: Bench) -> list[Row]:
    peer = Timed(compiled.finish(bench, "group_norm/").us, [])
    x, scale, bias = compiled.operands(bench.torch_device)
    channels_first = x.permute(0, 3, 1, 2)
    answer = compiled.group_norm_silu(channels_first, scale, bias).permute(0, 2, 3, 1)
    nodes = [
        node(
            "GroupNormalization",
            "x scale bias",
            "normal",
            num_groups=compiled.GROUPS,
            channels_last=1,
        ),
        node("Silu", "normal"),
    ]
    with stored(bench, {"x": x, "scale": scale, "bias": bias}) as ours:
        timed = ours.checked(nodes, "y", [answer])
    work = (
        f"group norm + SiLU, {dimensions(*channels_first.shape)} BF16 NHWC, against torch.compile"
    )
    floor = floors.device_us(bench, [x, answer])
    row = bandwidth_row(work, timed, peer, floor, GROUP_NORM_SHARE)
    return [also_require(row, "1 x", peer.us >= timed.us)]


ROWS = {
    "streaming": streaming,
    "max_pool": max_pool,
    "layer_norm_naive": layer_norm_against_naive,
    "group_norm": group_norm,
}
