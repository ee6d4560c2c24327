"""Ops that work element by element."""

from functools import reduce

import torch
from torch.nn import functional

from sweep.case import Case, draws

ANY, POSITIVE, UNIT = (-4, 4), (0.1, 4), (-0.9, 0.9)
UNARY = {
    "Abs": (torch.abs, ANY),
    "Acos": (torch.acos, UNIT),
    "Acosh": (torch.acosh, (1.1, 4)),
    "Asin": (torch.asin, UNIT),
    "Asinh": (torch.asinh, ANY),
    "Atan": (torch.atan, ANY),
    "Atanh": (torch.atanh, UNIT),
    "Ceil": (torch.ceil, ANY),
    "Cos": (torch.cos, ANY),
    "Cosh": (torch.cosh, ANY),
    "Erf": (torch.erf, ANY),
    "Exp": (torch.exp, ANY),
    "Floor": (torch.floor, ANY),
    "HardSwish": (functional.hardswish, (-2.9, 2.9)),
    "Identity": (torch.clone, ANY),
    "Log": (torch.log, POSITIVE),
    "Mish": (functional.mish, ANY),
    "Neg": (torch.neg, ANY),
    "Reciprocal": (torch.reciprocal, POSITIVE),
    "Relu": (torch.relu, ANY),
    "Round": (torch.round, ANY),
    "Sigmoid": (torch.sigmoid, ANY),
    "Sign": (torch.sign, ANY),
    "Silu": (functional.silu, ANY),
    "Sin": (torch.sin, ANY),
    "Sinh": (torch.sinh, ANY),
    "Softplus": (functional.softplus, ANY),
    "Softsign": (functional.softsign, ANY),
    "Sqrt": (torch.sqrt, POSITIVE),
    "Tan": (torch.tan, UNIT),
    "Tanh": (torch.tanh, ANY),
}

# Each op's function, and ONNX's default for each of its attributes.
ACTIVATIONS = {
    "Celu": (functional.celu, {"alpha": 1.0}),
    "Elu": (functional.elu, {"alpha": 1.0}),
    "HardSigmoid": (
        lambda x, alpha, beta: (alpha * x + beta).clamp(0, 1),
        {"alpha": 0.2, "beta": 0.5},
    ),
    "LeakyRelu": (lambda x, alpha: functional.leaky_relu(x, alpha), {"alpha": 0.01}),
    "Selu": (
        lambda x, alpha, gamma: gamma * functional.elu(x, alpha),
        {"alpha": 1.67326319, "gamma": 1.05070102},
    ),
    "Shrink": (
        lambda x, bias, lambd: (x - x.sign() * bias) * (x.abs() > lambd),
        {"bias": 0.0, "lambd": 0.5},
    ),
    "Swish": (lambda x, alpha: x * torch.sigmoid(alpha * x), {"alpha": 1.0}),
    "ThresholdedRelu": (lambda x, alpha: functional.threshold(x, alpha, 0), {"alpha": 1.0}),
}

BINARY = {
    "Add": (torch.add, ANY, ANY),
    "Div": (torch.div, ANY, POSITIVE),
    "Mul": (torch.mul, ANY, ANY),
    "Pow": (torch.pow, (0.5, 2), (-2, 2)),
    "Sub": (torch.sub, ANY, ANY),
}
COMPARISONS = {
    "Equal": torch.eq,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
}
LOGIC = {"And": torch.logical_and, "Or": torch.logical_or, "Xor": torch.logical_xor}
VARIADIC = {"Max": torch.maximum, "Min": torch.minimum, "Sum": torch.add}


def two_shapes(draw):
    shape = draw.shape()
    return draw.sample([shape, draw.broadcasting(shape)], 2)


def off_kinks(draw, shape):
    """Odd multiples of 1/32 in (-4, 4): exact in every type, and never at a kink drawn here."""
    return (2 * draw.integers(shape, -64, 63).double() + 1) / 32


@draws(*UNARY)
def unary(draw):
    function, domain = UNARY[draw.op]
    return Case([draw.uniform_tensor(draw.shape(), *domain)], function)


@draws(*ACTIVATIONS)
def activation(draw):
    function, defaults = ACTIVATIONS[draw.op]
    given = draw.some(**{name: draw.choice([0.25, 0.5, 2.0]) for name in defaults})
    return Case([off_kinks(draw, draw.shape())], lambda x: function(x, **defaults | given), given)


@draws("Gelu")
def gelu(draw):
    form = {"approximate": draw.choice(["none", "tanh"])}
    return Case([draw.normal(draw.shape(), 2)], lambda x: functional.gelu(x, **form), form)


@draws("PRelu")
def prelu(draw):
    shape = draw.shape()
    inputs = [off_kinks(draw, shape), draw.normal(draw.broadcasting(shape))]
    return Case(inputs, lambda x, slope: torch.where(x < 0, slope * x, x))


@draws("Clip")
def clip(draw):
    low, high = (torch.tensor(bound, dtype=torch.float64) for bound in (-0.5, 1.25))
    bounds = draw.choice([[low, high], [low, None], [None, high]])
    return Case([off_kinks(draw, draw.shape()), *bounds], torch.clamp)


@draws(*BINARY)
def binary(draw):
    function, *domains = BINARY[draw.op]
    pairs = zip(two_shapes(draw), domains, strict=True)
    return Case([draw.uniform_tensor(shape, *domain) for shape, domain in pairs], function)


@draws(*COMPARISONS)
def comparison(draw):
    inputs = [draw.integers(shape, -2, 2).double() for shape in two_shapes(draw)]
    return Case(inputs, COMPARISONS[draw.op])


@draws(*LOGIC)
def logic(draw):
    return Case([draw.flags(shape) for shape in two_shapes(draw)], LOGIC[draw.op])


@draws("Not")
def negation(draw):
    return Case([draw.flags(draw.shape())], torch.logical_not)


@draws("IsNaN")
def is_nan(draw):
    return Case([draw.normal(draw.shape()).log()], torch.isnan)


@draws(*VARIADIC)
def variadic(draw):
    """No two operands tie, since a tie's gradient is a matter of convention."""
    shapes = two_shapes(draw)
    shapes += shapes[: draw.randint(0, 2)]
    inputs = [draw.integers(shape, -8, 7).double() / 2 + i / 8 for i, shape in enumerate(shapes)]
    return Case(inputs, lambda *operands: reduce(VARIADIC[draw.op], operands))


@draws("Where")
def where(draw):
    first, second = two_shapes(draw)
    inputs = [draw.flags(draw.broadcasting(first)), draw.normal(first), draw.normal(second)]
    return Case(inputs, torch.where)


@draws("Cast")
def cast(draw):
    x, to = draw.normal(draw.shape(), 9), draw.choice(["FP32", "FP64", "INT32", "BOOL"])
    convert = {"INT32": torch.Tensor.int, "BOOL": torch.Tensor.bool}.get(to, torch.clone)
    return Case([x], convert, {"to": to}, datatype=to)
