"""Writes convolutions.jsonl: ConvTranspose, and the gradients and precisions of convolutions."""

from collections.abc import Iterator

import torch
from common import Json, error_case, op_case, random, write
from torch.nn import functional


def with_gradients(op: str, inputs: list[torch.Tensor], words: Json) -> Iterator[Json]:
    """The op forward and backward, in both layouts."""
    leaves = [value.double().requires_grad_() for value in inputs]
    y = getattr(functional, op)(*leaves, **words)
    seed = random(y.shape)
    gradients = torch.autograd.grad(y, leaves, seed.double())
    for axis, layout in ((1, "first"), (-1, "last")):
        given = dict(zip("XWB", inputs, strict=True))
        given |= {"X": inputs[0].movedim(1, axis), "Y.grad": seed.movedim(1, axis)}
        wanted = [y.detach().movedim(1, axis), gradients[0].movedim(1, axis), *gradients[1:]]
        yield op_case(
            f"{op} of {list(inputs[0].shape)} with gradients, channels {layout}",
            op,
            given,
            [value.float() for value in wanted],
            words | {"channels_last": axis == -1},
            outputs=["Y", "X.grad", "W.grad", "B.grad"],
        )


def layers() -> Iterator[Json]:
    problems: list[tuple[str, list[int], list[int], Json]] = [
        ("conv1d", [2, 2, 8], [3, 2, 3], {"stride": 3, "padding": 2, "dilation": 2}),
        ("conv2d", [2, 4, 4, 3], [2, 2, 3, 2], {"stride": 2, "padding": [1, 0], "groups": 2}),
        ("conv3d", [1, 2, 3, 2, 3], [2, 2, 2, 1, 2], {"padding": [1, 0, 0]}),
        ("conv2d", [0, 2, 3, 3], [2, 2, 2, 2], {}),
        ("conv_transpose1d", [2, 2, 4], [2, 3, 2], {"dilation": 3, "output_padding": 2}),
        (
            "conv_transpose2d",
            [1, 4, 2, 3],
            [4, 1, 3, 2],
            {"stride": 2, "padding": [1, 0], "output_padding": [1, 0], "groups": 2},
        ),
        ("conv_transpose3d", [1, 2, 2, 1, 2], [2, 2, 1, 2, 2], {"stride": [2, 1, 3]}),
    ]
    for op, x_shape, w_shape, words in problems:
        channels = w_shape[1] * words.get("groups", 1) if "transpose" in op else w_shape[0]
        yield from with_gradients(op, [random(x_shape), random(w_shape), random([channels])], words)


def transposed_padding() -> Iterator[Json]:
    """PyTorch lacks these attributes, so each is spelt out as what it cuts from the full result."""
    x, w = random((1, 2, 3)), random((2, 1, 3))
    full = functional.conv_transpose1d(x, w, stride=2)
    paddings: list[tuple[Json, int, int]] = [
        ({"auto_pad": "SAME_UPPER"}, 0, 1),
        ({"auto_pad": "SAME_LOWER"}, 1, 0),
        ({"auto_pad": "VALID"}, 0, 0),
        ({"pads": [3, 1]}, 3, 1),
        ({"output_shape": [4]}, 2, 1),
        ({"output_shape": [4], "auto_pad": "SAME_UPPER"}, 1, 2),
        ({"output_shape": [8]}, 0, -1),
        ({"output_shape": [6], "output_padding": [1], "pads": [2, 2]}, 1, 0),
    ]
    for attributes, begin, end in paddings:
        wanted = functional.pad(full, [-begin, -end])
        name = f"ConvTranspose with {attributes}"
        yield op_case(name, "ConvTranspose", [x, w], [wanted], attributes | {"strides": 2})
    x, w, b = random((1, 0, 2)), random((0, 2, 2)), random((2,))
    wanted = b.reshape(1, 2, 1).repeat(1, 1, 3)
    yield op_case("ConvTranspose of no channels", "ConvTranspose", [x, w, b], [wanted])


def rounded(value: torch.Tensor, top: torch.Tensor, precision: str) -> torch.Tensor:
    scale = top / (127 if precision == "int8" else 448)
    steps = value / scale
    steps = steps.round() if precision == "int8" else steps.to(torch.float8_e4m3fn)
    return steps.double() * scale


def precisions() -> Iterator[Json]:
    x, w, b = random((2, 3, 3, 3)), random((2, 3, 2, 2)), random((2,))
    for precision in ("int8", "fp8"):
        image = rounded(x, x.abs().max(), precision)
        filters = rounded(w, w.abs().amax((1, 2, 3), keepdim=True), precision)
        wanted = functional.conv2d(image, filters, b.double()).float()
        yield op_case(
            f"Conv of three channels in {precision}",
            "Conv",
            [x, w, b],
            [wanted],
            tolerance=[2e-3, 1e-3],
            parameters={"precision": precision, "strict": True},
        )


def refusals() -> Iterator[Json]:
    x, w = random((1, 2, 3)), random((2, 1, 2))
    problems: list[tuple[str, list[torch.Tensor], Json, list[str]]] = [
        ("weights laid out for Conv", [x, random((1, 2, 2))], {}, ["W", "axis 0"]),
        ("a bias for each input channel", [x, w, random((2,))], {}, ["B", "[1]"]),
        ("groups that do not divide", [x, w], {"group": 3}, ["group"]),
        ("too much output padding", [x, w], {"output_padding": 1}, ["output_padding", "below 1"]),
        ("pads that leave nothing", [x, w], {"pads": 2}, ["pads", "only 4"]),
        ("a whole output shape", [x, w], {"output_shape": [1, 1, 4]}, ["output_shape"]),
    ]
    for name, inputs, attributes, mentions in problems:
        yield error_case(
            f"ConvTranspose with {name}", "ConvTranspose", inputs, mentions, attributes
        )


if __name__ == "__main__":
    write("convolutions", [*layers(), *transposed_padding(), *precisions(), *refusals()])
