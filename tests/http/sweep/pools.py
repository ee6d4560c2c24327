"""Pools: sliding, global and adaptive."""

import math

import torch
from torch.nn import functional

from sweep.case import Case, draws, in_layout


def image(draw, least):
    """With at least `least` places along each spatial axis."""
    longest = {1: 80, 2: 20, 3: 6}[len(least)]
    sizes = [size + draw.randint(0, longest) for size in least]
    return draw.normal([draw.randint(1, 3), draw.width(32), *sizes])


def draw_window(draw):
    rank = draw.choice([1, 2, 2, 3])
    kernel = draw.sizes(rank, 1, 4)
    return {
        "kernel_shape": kernel,
        "strides": draw.sizes(rank, 1, 3),
        "pads": [draw.randint(0, size // 2) for size in kernel] * 2,
        "ceil_mode": draw.chance(),
    }


def torch_window(window):
    kernel = window["kernel_shape"]
    return kernel, window["strides"], window["pads"][: len(kernel)]


@draws("MaxPool")
def max_pool(draw):
    window = draw_window(draw)
    rank = len(window["strides"])
    window["dilations"] = draw.sizes(rank, 1, 2)
    with_indices = not draw.setting.channels_last and draw.chance()
    pool = getattr(functional, f"max_pool{rank}d_with_indices")

    def reference(x):
        y, places = pool(x, *torch_window(window), window["dilations"], window["ceil_mode"])
        planes = torch.arange(math.prod(x.shape[:2])).view(*x.shape[:2], *[1] * rank)
        return (y, places + planes * math.prod(x.shape[2:])) if with_indices else y

    x = image(draw, [2 * size for size in window["kernel_shape"]])
    return in_layout(draw, Case([x], reference, window))


@draws("AveragePool")
def average_pool(draw):
    window = draw_window(draw) | {"count_include_pad": draw.chance()}
    pool = getattr(functional, f"avg_pool{len(window['strides'])}d")

    def reference(x):
        return pool(x, *torch_window(window), window["ceil_mode"], window["count_include_pad"])

    return in_layout(draw, Case([image(draw, window["kernel_shape"])], reference, window))


def adaptive_function(op, rank):
    return getattr(functional, f"adaptive_{'max' if 'Max' in op else 'avg'}_pool{rank}d")


@draws("AdaptiveAveragePool", "AdaptiveMaxPool")
def adaptive_pool(draw):
    shape = draw.sizes(draw.randint(1, 3), 1, 7)
    pool = adaptive_function(draw.op, len(shape))
    x = image(draw, [1] * len(shape))
    return in_layout(draw, Case([x], lambda x: pool(x, shape), {"output_shape": shape}))


@draws("GlobalAveragePool", "GlobalMaxPool")
def global_pool(draw):
    x = image(draw, [1] * draw.randint(1, 3))
    return in_layout(draw, Case([x], lambda x: adaptive_function(draw.op, x.dim() - 2)(x, 1)))
