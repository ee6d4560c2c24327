"""Ops that move data."""

import math

import torch

from sweep.case import Case, draws


@draws("Concat")
def concat(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    parts = []
    for shape[axis] in draw.sizes(draw.randint(1, 4), 1, 20):
        parts.append(draw.normal(shape))
    return Case(parts, lambda *parts: torch.cat(parts, axis), {"axis": axis})


@draws("Split")
def split(draw):
    shape, sizes = draw.shape(), draw.sizes(draw.randint(1, 4), 1, 20)
    axis = draw.axis(len(shape))
    shape[axis] = sum(sizes)
    attributes = {"axis": axis, "split": sizes}
    return Case([draw.normal(shape)], lambda x: x.split(sizes, axis), attributes)


@draws("Expand")
def expand(draw):
    shape = draw.shape()
    x = draw.normal(draw.broadcasting(shape))
    return Case([x], lambda x: x.expand(shape), {"shape": shape})


@draws("Flatten")
def flatten(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    rows = math.prod(shape[:axis])
    return Case([draw.normal(shape)], lambda x: x.reshape(rows, -1), {"axis": axis})


@draws("Reshape")
def reshape(draw):
    shape = draw.shape()
    target = [*draw.sample(shape, len(shape) // 2), -1]
    return Case([draw.normal(shape)], lambda x: x.reshape(target), {"shape": target})


@draws("Squeeze", "Unsqueeze")
def squeeze(draw):
    x = draw.normal(draw.shape())
    axis = draw.axis(x.dim() + 1)
    if draw.op == "Squeeze":
        return Case([x.unsqueeze(axis)], lambda x: x.squeeze(axis), {"axes": [axis]})
    return Case([x], lambda x: x.unsqueeze(axis), {"axes": [axis]})


@draws("Transpose")
def transpose(draw):
    x = draw.normal(draw.shape(2, 5))
    order = draw.sample(range(x.dim()), x.dim())
    return Case([x], lambda x: x.permute(order), {"perm": order})


@draws("Gather")
def gather(draw):
    x = draw.normal(draw.shape())
    axis = draw.randrange(x.dim())
    indices = draw.integers(draw.sizes(draw.randint(0, 2), 1, 7), -x.shape[axis], x.shape[axis] - 1)
    return Case([x, indices], lambda x, i: x[(*[slice(None)] * axis, i)], {"axis": axis})


@draws("Slice")
def slicing(draw):
    x = draw.normal(draw.shape())
    axes = draw.sample(range(x.dim()), draw.randint(1, x.dim()))
    starts = [draw.axis(x.shape[axis]) for axis in axes]
    steps = [draw.choice([1, 1, 2, 3, -1, -2]) for _ in axes]
    ends = [10_000 * step for step in steps]

    def reference(x):
        for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
            x = x.index_select(axis, torch.tensor(range(x.shape[axis])[slice(*bounds)]))
        return x

    return Case([x], reference, {"starts": starts, "ends": ends, "axes": axes, "steps": steps})
