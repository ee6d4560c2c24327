"""Writes windows.jsonl: convolutions and pools, with PyTorch's and ONNX's answers."""

from collections.abc import Iterator
from typing import Any

import onnx.helper
import torch
from common import FLOATS, Json, datatype, error_case, op_case, random, write
from onnx.reference import ReferenceEvaluator
from torch.nn import functional


def onnx_outputs(op: str, inputs: list[torch.Tensor], attributes: Json, count: int = 1) -> Any:
    """What ONNX's reference gives, for the attributes that PyTorch lacks."""
    feeds = {f"input{i}": value.numpy() for i, value in enumerate(inputs)}
    node = onnx.helper.make_node(op, list(feeds), ["Y", "Indices"][:count], **attributes)
    return ReferenceEvaluator(node).run(None, feeds)


def torch_conv(inputs: list[torch.Tensor], words: Json) -> torch.Tensor:
    convolve = getattr(functional, f"conv{inputs[0].dim() - 2}d")
    wanted: torch.Tensor = convolve(*(value.double() for value in inputs), **words)
    return wanted.to(inputs[0].dtype)


def convolutions() -> Iterator[Json]:
    problems: list[tuple[str, list[int], list[int], Json]] = [
        ("conv1d", [2, 2, 7], [3, 2, 3], {"stride": 2, "padding": 2, "dilation": 2}),
        ("conv2d", [1, 4, 4, 3], [2, 2, 3, 2], {"padding": [1, 0], "groups": 2}),
        ("conv2d", [1, 2, 3, 3], [4, 1, 1, 2], {"stride": [2, 3], "padding": 3, "groups": 2}),
        ("conv3d", [1, 2, 3, 2, 4], [2, 2, 2, 1, 2], {"padding": [1, 0, 0], "dilation": [1, 1, 2]}),
    ]
    for op, x_shape, w_shape, words in problems:
        x, w, b = random(x_shape), random(w_shape), random(w_shape[:1])
        wanted = torch_conv([x, w, b], words)
        name = f"{op} of {x_shape}"
        yield op_case(name, op, {"input": x, "weight": w, "bias": b}, [wanted], words)
        inputs, last = [x.movedim(1, -1), w, b], words | {"channels_last": True}
        yield op_case(f"{name}, channels last", op, inputs, [wanted.movedim(1, -1)], last)

    for dtype in (torch.float16, torch.bfloat16, torch.float64):
        inputs = [random((1, 3, 3, 3), dtype), random((2, 3, 2, 2), dtype)]
        yield op_case(f"Conv of {datatype(dtype)}", "Conv", inputs, [torch_conv(inputs, {})])

    # ONNX's reference Conv departs from its own standard on auto_pad, so the pads are spelt out:
    # left, right, top, bottom. SAME needs one more column and one more row here.
    x, w = random((1, 1, 5, 4)), random((1, 1, 2, 3))
    paddings: list[tuple[str, Json, list[int]]] = [
        ("SAME_UPPER", {"auto_pad": "SAME_UPPER"}, [0, 1, 0, 1]),
        ("SAME_LOWER", {"auto_pad": "SAME_LOWER"}, [1, 0, 1, 0]),
        ("VALID", {"auto_pad": "VALID"}, [0, 0, 0, 0]),
        ("uneven pads", {"pads": [0, 4, 3, 1]}, [4, 1, 0, 3]),
    ]
    for name, padding, sides in paddings:
        wanted = torch_conv([functional.pad(x, sides), w], {"stride": 2})
        yield op_case(f"Conv with {name}", "Conv", [x, w], [wanted], padding | {"strides": 2})

    inputs = [random((0, 2, 4)), random((3, 2, 2)), random((3,))]
    yield op_case("Conv of an empty batch", "Conv", inputs, [torch_conv(inputs, {})])
    inputs = [random((1, 0, 3)), random((2, 0, 2)), random((2,))]
    yield op_case(
        "Conv of no channels", "Conv", inputs, [inputs[2].reshape(1, 2, 1).repeat(1, 1, 2)]
    )


def pools() -> Iterator[Json]:
    problems: list[tuple[list[int], Json]] = [
        ([2, 2, 6], {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
        ([1, 2, 5, 4], {"kernel_size": [2, 3], "stride": 2, "padding": 1, "ceil_mode": True}),
        ([1, 1, 3, 4, 3], {"kernel_size": 2, "stride": [1, 2, 2], "padding": [0, 1, 1]}),
    ]
    for (shape, words), dtype in zip(problems, FLOATS, strict=True):
        x, rank = random(shape, dtype), len(shape) - 2
        flavours: list[tuple[str, Json]] = [
            (f"max_pool{rank}d", {}),
            (f"avg_pool{rank}d", {"count_include_pad": False}),
            (f"avg_pool{rank}d", {"count_include_pad": True}),
        ]
        for op, own in flavours:
            wanted = getattr(functional, op)(x.double(), **words, **own).to(dtype)
            name = op + (" counting pads" if own.get("count_include_pad") else "")
            yield op_case(name, op, [x], [wanted], words | own)
            if rank == 2:
                last = words | own | {"channels_last": True}
                inputs = [x.movedim(1, -1)]
                yield op_case(f"{name}, channels last", op, inputs, [wanted.movedim(1, -1)], last)

    x = random((1, 1, 6))
    x[0, 0, 2] = torch.nan
    words = {"kernel_size": 2, "stride": 1, "dilation": 2}
    yield op_case(
        "max pool of NaN", "max_pool1d", [x], [functional.max_pool1d(x, 2, 1, 0, 2)], words
    )
    x = random((1, 1, 6), torch.int8, -128, 0)
    wanted = functional.max_pool1d(x.float(), 2, 2, 1).to(x.dtype)
    words = {"kernel_size": 2, "stride": 2, "padding": 1}
    yield op_case("max pool of INT8", "max_pool1d", [x], [wanted], words)


def onnx_pools() -> Iterator[Json]:
    x = random((1, 2, 4, 5))
    window: Json = {"kernel_shape": [2, 2], "strides": [2, 2]}
    for order in (0, 1):
        attributes = window | {"storage_order": order}
        wanted = onnx_outputs("MaxPool", [x], attributes, 2)
        name = f"MaxPool indices in storage order {order}"
        yield op_case(name, "MaxPool", [x], wanted, attributes, outputs=["Y", "Indices"])
    for name, own in (
        ("SAME_UPPER", {"auto_pad": "SAME_UPPER"}),
        ("dilations", {"dilations": [1, 2]}),
    ):
        attributes = window | own
        wanted = onnx_outputs("AveragePool", [x], attributes)
        yield op_case(f"AveragePool with {name}", "AveragePool", [x], wanted, attributes)


def global_pools() -> Iterator[Json]:
    x = random((2, 3, 2, 3))
    for op, reduce in (("GlobalAveragePool", torch.mean), ("GlobalMaxPool", torch.amax)):
        wanted = reduce(x.double(), (2, 3), keepdim=True).float()
        yield op_case(op, op, [x], [wanted])
        last = {"channels_last": True}
        yield op_case(f"{op}, channels last", op, [x.movedim(1, -1)], [wanted.movedim(1, -1)], last)
    x = torch.full((1, 1, 4), 60000, dtype=torch.float16)
    yield op_case("a mean whose sum overflows FP16", "GlobalAveragePool", [x], [x[:, :, :1]])


def refusals() -> Iterator[Json]:
    x, w = random((1, 2, 3)), random((1, 2, 2))
    yield error_case("conv2d of one spatial axis", "conv2d", [x, w], ["rank 4"])
    yield error_case("a bias of the wrong size", "Conv", [x, w, random((2,))], ["B", "[1]"])
    yield error_case(
        "a pool wider than its input", "MaxPool", [x], ["spans 4"], {"kernel_shape": 4}
    )
    yield error_case("a pool with no kernel", "MaxPool", [x], ["kernel_shape"])
    forced = {"algorithm": "winograd"}
    yield error_case(
        "strided Winograd", "Conv", [x, w], ["direct"], {"strides": 3}, parameters=forced
    )


if __name__ == "__main__":
    write("windows", [*convolutions(), *pools(), *onnx_pools(), *global_pools(), *refusals()])
