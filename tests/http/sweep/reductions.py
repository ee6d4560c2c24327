"""Reductions, and the ops that pick along an axis."""

import torch

from sweep.case import Case, draws


def product(x, axes, keepdim):
    for axis in sorted((axis % x.dim() for axis in axes), reverse=True):
        x = x.prod(axis, keepdim)
    return x


# Each op's function of (x, axes, keepdim), and a range in which FP16 holds its result.
REDUCTIONS = {
    "ReduceL1": (lambda x, *how: x.abs().sum(*how), (-0.1, 0.1)),
    "ReduceL2": (lambda x, *how: torch.linalg.vector_norm(x, 2, *how), (0.1, 2)),
    "ReduceLogSum": (lambda x, *how: x.sum(*how).log(), (0.1, 2)),
    "ReduceLogSumExp": (torch.logsumexp, (-4, 4)),
    "ReduceMax": (torch.amax, (-4, 4)),
    "ReduceMean": (torch.mean, (-2, 4)),
    "ReduceMin": (torch.amin, (-4, 4)),
    "ReduceProd": (product, (0.99, 1.01)),
    "ReduceSum": (torch.sum, (-2, 2)),
    "ReduceSumSquare": (lambda x, *how: x.square().sum(*how), (-0.5, 0.5)),
}


@draws(*REDUCTIONS)
def reduction(draw):
    function, domain = REDUCTIONS[draw.op]
    x = draw.uniform_tensor(draw.shape(), *domain)
    every = range(-x.dim(), 0) if draw.chance() else range(x.dim())
    axes = draw.sample(every, draw.randint(1, x.dim()))
    keep = draw.chance()
    attributes = {"keepdims": keep} | ({"axes": axes} if len(axes) < x.dim() else {})
    return Case([x], lambda x: function(x, axes, keep), attributes)


@draws("ArgMax", "ArgMin")
def arg_extreme(draw):
    x = draw.integers(draw.shape(), -20, 20).double()
    axis, keep, last = draw.axis(x.dim()), draw.chance(), draw.chance()
    pick = torch.argmax if draw.op == "ArgMax" else torch.argmin

    def reference(x):
        return x.shape[axis] - 1 - pick(x.flip(axis), axis, keep) if last else pick(x, axis, keep)

    return Case([x], reference, {"axis": axis, "keepdims": keep, "select_last_index": last})


@draws("Hardmax")
def hardmax(draw):
    x = draw.integers(draw.shape(), -20, 20).double()
    axis = draw.axis(x.dim())
    return Case(
        [x], lambda x: torch.zeros_like(x).scatter(axis, x.argmax(axis, True), 1), {"axis": axis}
    )
