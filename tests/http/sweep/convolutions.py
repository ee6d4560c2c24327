"""Convolutions, plain and transposed, in one to three dimensions."""

import math

from torch.nn import functional

from sweep.case import Case, draws, in_layout, with_tail

LONGEST = {1: 60, 2: 16, 3: 5}  # by the number of spatial axes


def draw_window(draw):
    """Winograd and FFT fit few windows, so most of their cases get the commonest one."""
    plain = draw.chance(0.8 if draw.setting.algorithm in ("winograd", "fft") else 0.25)
    rank = 2 if plain else draw.choice([1, 2, 2, 3])
    return {
        "kernel_shape": [3, 3] if plain else draw.sizes(rank, 1, 3 if rank == 3 else 5),
        "strides": draw.sizes(rank, 1, 1 if plain else draw.randint(1, 3)),
        "dilations": draw.sizes(rank, 1, 1 if plain else draw.randint(1, 2)),
        "pads": draw.sizes(rank, 0, 1) * 2
        if plain or draw.chance()
        else draw.sizes(2 * rank, 0, 2),
        "group": 1 if plain else draw.choice([1, 1, 2, 3, 16]),
    }


def draw_tensors(draw, window, transposed):
    kernel, group = window["kernel_shape"], window["group"]
    inward, outward = (1, draw.randint(1, 2)) if group == 16 else (draw.width(32), draw.width(32))
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, window["dilations"], strict=True)]
    sizes = [span + draw.randint(4 * transposed, LONGEST[len(kernel)]) for span in spans]
    filters = [group * inward, outward] if transposed else [group * outward, inward]
    return [
        draw.normal([draw.randint(1, 3), group * inward, *sizes]),
        draw.normal(filters + kernel, (inward * math.prod(kernel)) ** -0.5),
        draw.maybe(draw.normal([group * outward])),
    ]


def torch_pads(pads):
    """ONNX lists all beginnings and then all ends; PyTorch lists pairs, from the last axis."""
    rank = len(pads) // 2
    return [pad for axis in reversed(range(rank)) for pad in pads[axis::rank]]


@draws("Conv")
def conv(draw):
    window = draw_window(draw)
    convolve = getattr(functional, f"conv{len(window['strides'])}d")

    def reference(x, w, b):
        padded = functional.pad(x, torch_pads(window["pads"]))
        return convolve(padded, w, b, window["strides"], 0, window["dilations"], window["group"])

    case = Case(draw_tensors(draw, window, transposed=False), reference, window)
    return with_tail(draw, in_layout(draw, case))


@draws("ConvTranspose")
def conv_transpose(draw):
    window = draw_window(draw)
    extra = window["output_padding"] = [draw.randrange(stride) for stride in window["strides"]]
    convolve = getattr(functional, f"conv_transpose{len(extra)}d")

    def reference(x, w, b):
        whole = convolve(x, w, b, window["strides"], 0, extra, window["group"], window["dilations"])
        return functional.pad(whole, [-pad for pad in torch_pads(window["pads"])])

    case = Case(draw_tensors(draw, window, transposed=True), reference, window)
    return with_tail(draw, in_layout(draw, case))
