"""Writes quantized.jsonl: the ops on quantised tensors, against their formulas in PyTorch."""

from collections.abc import Iterator

import torch
from common import Json, error_case, op_case, random, write
from torch.nn import functional


def codes(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return random(shape, dtype, torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def scales(shape: tuple[int, ...]) -> torch.Tensor:
    """Powers of two, so that ties are exact."""
    return torch.exp2(random(shape, torch.int32, -7, -3))


def saturate(steps: torch.Tensor, zero: torch.Tensor) -> torch.Tensor:
    limits = torch.iinfo(zero.dtype)
    return (steps.round() + zero).clamp(limits.min, limits.max).to(zero.dtype)


def granularities() -> Iterator[Json]:
    x = random((2, 5))
    layouts: list[tuple[Json, tuple[int, ...]]] = [
        ({}, ()),
        ({"axis": 0}, (2,)),
        ({"axis": -1, "block_size": 2}, (2, 3)),
    ]
    for dtype in (torch.uint8, torch.int8, torch.int16):
        for attributes, shape in layouts:
            scale, zero = scales(shape), codes(shape, dtype)
            each_scale, each_zero = (
                value.repeat_interleave(2, 1)[:, :5] if len(shape) == 2 else value.reshape(-1, 1)
                for value in (scale, zero)
            )
            y = saturate(x / each_scale, each_zero)
            back = (y.float() - each_zero) * each_scale
            name = f"of {dtype} with {attributes}"
            yield op_case(f"quantise {name}", "QuantizeLinear", [x, scale, zero], [y], attributes)
            yield op_case(
                f"restore {name}", "DequantizeLinear", [y, scale, zero], [back], attributes
            )


def conversions() -> Iterator[Json]:
    x = torch.tensor([0.5, 1.5, 2.5, -3, 1000])
    zero = torch.tensor(0, dtype=torch.uint8)
    yield op_case("ties go to even", "QuantizeLinear", [x, 1], [saturate(x, zero)])
    small = x.clamp(-448, 448).to(torch.float8_e4m3fn)
    printed = (0, 0.01)  # 448 is written as 450, which reads back the same
    yield op_case("to FP8", "QuantizeLinear", [x, 1], [small], {"output_dtype": "FP8E4M3"}, printed)
    yield op_case(
        "from FP8", "DequantizeLinear", [small, torch.tensor(2).half()], [small.half() * 2]
    )
    seeded = {"x": small, "x_scale": 2, "y.grad": 1}
    yield op_case("the scale's gradient", "DequantizeLinear", seeded, [small.float().sum()])
    yield error_case("too few scales", "QuantizeLinear", [x, [1, 2]], ["[5]"], {"axis": 0})
    yield error_case("a stray zero point", "QuantizeLinear", [x, 1, [1, 2]], ["y_zero_point"])
    clash = {"output_dtype": "INT8"}
    yield error_case("two output types", "QuantizeLinear", [x, 1, zero], ["agree"], clash)
    for values in (x, -x.abs(), x * 0):
        low, high = values.min().clamp(max=0), values.max().clamp(min=0)
        scale = (high - low if high > low else torch.tensor(1.0)) / 255
        point = saturate(-low / scale, zero)
        wanted = [saturate(values / scale, point), scale, point]
        yield op_case(f"dynamic from {low} to {high}", "DynamicQuantizeLinear", [values], wanted)


def products(dtype: torch.dtype) -> Iterator[Json]:
    a, a_scale, a_zero = codes((2, 3, 4), dtype), scales((3,)), codes((3,), dtype)
    b, b_scale, b_zero = codes((4, 2), torch.int8), scales((2,)), codes((2,), torch.int8)
    y_zero = codes((), dtype)
    product = ((a.double() - a_zero[:, None]) * a_scale[:, None]) @ (
        (b.double() - b_zero) * b_scale
    )
    inputs = [a, a_scale, a_zero, b, b_scale, b_zero, 0.5, y_zero]
    yield op_case(f"product of {dtype}", "QLinearMatMul", inputs, [saturate(product * 2, y_zero)])
    inputs[1] = b_scale
    yield error_case(f"scales for the wrong axis of {dtype}", "QLinearMatMul", inputs, ["a_scale"])


def convolutions(dtype: torch.dtype) -> Iterator[Json]:
    x, x_zero, y_zero = codes((1, 4, 3, 3), dtype), codes((), dtype), codes((), dtype)
    w, w_zero = codes((2, 2, 2, 2), torch.int8), codes((2,), torch.int8)
    w_scale, bias = scales((2,)), random((2,), torch.int32, -999, 999)
    centred = x.double() - x_zero, w.double() - w_zero[:, None, None, None]
    sums = functional.conv2d(*centred, stride=2, padding=1, groups=2).int()
    y = saturate((sums + bias[:, None, None]) * w_scale[:, None, None] / 16, y_zero)
    for last in (0, 1):
        image, exact, want = (value.movedim(1, 3 if last else 1) for value in (x, sums, y))
        attributes = {"strides": 2, "pads": 1, "group": 2, "channels_last": last}
        name = f"convolution of {dtype}, channels_last {last}"
        inputs = [image, w, x_zero, w_zero]
        narrow = {"precision": "fp8"}  # which must not apply
        yield op_case(
            f"exact {name}", "ConvInteger", inputs, [exact], attributes, parameters=narrow
        )
        scaled = [image, 0.125, x_zero, w, w_scale, w_zero, 2, y_zero, bias]
        yield op_case(name, "QLinearConv", scaled, [want], attributes)


def long_sum() -> Json:
    x = torch.full((1, 301, 1), 255, dtype=torch.uint8)
    want = torch.tensor([[[301 * 255 * 255]]], dtype=torch.int32)
    return op_case("a sum that FP32 cannot hold", "ConvInteger", [x, x], [want])


def main() -> None:
    cases = [*granularities(), *conversions(), long_sum()]
    for dtype in (torch.uint8, torch.int8):
        cases += [*products(dtype), *convolutions(dtype)]
    write("quantized", cases)


if __name__ == "__main__":
    main()
