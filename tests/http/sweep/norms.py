"""Norms and softmaxes."""

import torch
from torch.nn import functional

from sweep.case import Case, draws, in_layout, with_tail


def off_centre(draw, shape):
    return draw.normal(shape, 2) + draw.choice([0, 0, 3, -20])


def image(draw, channels):
    rank = draw.randint(1, 3)
    sizes = draw.sizes(rank, 3, {1: 200, 2: 20, 3: 6}[rank])
    return off_centre(draw, [draw.randint(1, 4), channels, *sizes])


def scale_and_bias(draw, shape):
    return [draw.maybe(1 + draw.normal(shape, 0.3), 0.8), draw.maybe(draw.normal(shape), 0.7)]


def affine(y, scale, bias):
    """Per channel, with either left out, which PyTorch's own backward passes do not all allow."""
    y = y.movedim(1, -1) * (1 if scale is None else scale) + (0 if bias is None else bias)
    return y.movedim(-1, 1)


@draws("Softmax", "LogSoftmax")
def softmax(draw):
    x = off_centre(draw, draw.shape())
    axis = draw.axis(x.dim())
    function = torch.softmax if draw.op == "Softmax" else torch.log_softmax
    return Case([x], lambda x: function(x, axis), {"axis": axis})


@draws("LayerNormalization", "RMSNormalization")
def trailing_norm(draw):
    shape = draw.shape(2, 4)
    shape[-1] = max(shape[-1], 4)
    axis, epsilon = -draw.randint(1, len(shape) - 1), draw.choice([1e-5, 0.1])
    inputs = [off_centre(draw, shape), *scale_and_bias(draw, shape[axis:])]
    function = functional.layer_norm
    if draw.op == "RMSNormalization":
        inputs, function = inputs[:2], functional.rms_norm

    def reference(x, *parameters):
        return function(x, shape[axis:], *parameters, eps=epsilon)

    return with_tail(draw, Case(inputs, reference, {"axis": axis, "epsilon": epsilon}))


@draws("GroupNormalization", "InstanceNormalization")
def group_norm(draw):
    attributes = {"epsilon": draw.choice([1e-5, 0.1])}
    groups = channels = draw.width(48)
    if draw.op == "GroupNormalization":
        groups = attributes["num_groups"] = draw.choice([1, 2, 3, 8])
        channels = groups * draw.width(16)

    def reference(x, scale, bias):
        y = functional.group_norm(x.contiguous(), groups, eps=attributes["epsilon"])
        return affine(y, scale, bias)

    case = Case([image(draw, channels), *scale_and_bias(draw, [channels])], reference, attributes)
    return with_tail(draw, in_layout(draw, case))


@draws("BatchNormalization")
def batch_norm(draw):
    channels, training = draw.width(48), draw.chance()
    statistics = [draw.normal([channels]), draw.uniform_tensor([channels], 0.5, 4)]
    inputs = [image(draw, channels), *scale_and_bias(draw, [channels]), *statistics]

    def reference(x, scale, bias, mean, variance):
        if not training:
            return affine(functional.batch_norm(x, mean, variance), scale, bias)
        y = affine(functional.batch_norm(x, None, None, training=True), scale, bias)
        seen = torch.var_mean(x.detach().transpose(0, 1).flatten(1), 1, correction=0)
        return y, 0.75 * mean + 0.25 * seen[1], 0.75 * variance + 0.25 * seen[0]

    attributes = {"training_mode": 1, "momentum": 0.75} if training else {}
    case = in_layout(draw, Case(inputs, reference, attributes, constant=(3, 4)))
    return case if training else with_tail(draw, case)
