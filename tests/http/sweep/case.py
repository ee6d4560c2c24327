"""What a family of ops is given to draw a case from, and what it returns."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

DRAWERS = {}  # by op: a function from a Draw to a Case


def draws(*ops):
    """Registers a function that draws the cases of these ops."""

    def register(drawer):
        DRAWERS.update(dict.fromkeys(ops, drawer))
        return drawer

    return register


@dataclass(frozen=True)
class Setting:
    op: str
    datatype: str
    precision: str
    algorithm: str
    channels_last: bool
    backward: bool
    seed: str


@dataclass
class Case:
    """FP64 inputs are sent in the setting's datatype, others as they are; None skips a port.

    `reference` takes the same inputs and returns the output, or a tuple of the first outputs.
    """

    inputs: list
    reference: Callable
    attributes: dict = field(default_factory=dict)
    constant: tuple = ()  # positions of floating inputs that have no gradient
    datatype: str = ""  # of a floating first output, if it is not the setting's
    residual: bool = False  # the last input is not the op's, and is added to its result
    activation: str = ""  # an op that follows all that


class Draw(random.Random):
    def __init__(self, setting):
        super().__init__(repr(setting))
        self.setting = setting
        self.op = setting.op
        self.generator = torch.Generator().manual_seed(self.getrandbits(63))

    def chance(self, probability=0.5):
        return self.random() < probability

    def maybe(self, value, probability=0.5):
        return value if self.chance(probability) else None

    def some(self, **attributes):
        """About half of the attributes, so that defaults are tried too."""
        return {name: value for name, value in attributes.items() if self.chance()}

    def sizes(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def width(self, high):
        """As often a multiple of 16, which vector loads and tensor cores want, as not."""
        return 16 * self.randint(1, high // 16) if self.chance() else self.randint(1, high)

    def shape(self, low=1, high=4):
        """A shape with `low` to `high` axes, of which one is long."""
        shape = self.sizes(self.randint(low, high), 1, 6)
        shape[self.choice([-1, self.randrange(len(shape))])] = self.width(self.choice([48, 1200]))
        return shape

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def broadcasting(self, shape):
        """A shape that broadcasts to `shape`."""
        if self.chance(0.3):
            return shape
        return [size if self.chance(0.7) else 1 for size in shape[self.randint(0, len(shape)) :]]

    def normal(self, shape, scale=1.0):
        return scale * torch.randn(shape, dtype=torch.float64, generator=self.generator)

    def uniform_tensor(self, shape, low, high):
        return low + (high - low) * torch.rand(shape, dtype=torch.float64, generator=self.generator)

    def integers(self, shape, low, high):
        return torch.randint(low, high + 1, shape, generator=self.generator)

    def flags(self, shape, probability=0.5):
        return self.uniform_tensor(shape, 0, 1) < probability


def in_layout(draw, case):
    """Turns a case whose first input and output are channels-first into the setting's layout."""
    if not draw.setting.channels_last:
        return case
    channels_first = case.reference

    def reference(x, *rest):
        results = channels_first(x.movedim(-1, 1), *rest)
        y, *others = results if isinstance(results, tuple) else [results]
        return y.movedim(1, -1), *others

    case.inputs[0] = case.inputs[0].movedim(1, -1)
    case.attributes["channels_last"] = 1
    case.reference = reference
    return case


def with_tail(draw, case):
    """Sometimes adds what the op's step may take in: a residual, and an activation."""
    if draw.chance(0.6):
        return case
    activations = {"Silu": torch.nn.functional.silu, "Tanh": torch.tanh}
    if not draw.setting.backward:  # a rounded sum may fall on the other side of the kink
        activations["Relu"] = torch.relu
    case.activation = draw.choice(sorted(activations))
    count, plain = len(case.inputs), case.reference

    def first_output(*inputs):
        results = plain(*inputs[:count])
        return results[0] if isinstance(results, tuple) else results

    if draw.chance():
        case.inputs.append(draw.normal(first_output(*case.inputs).shape))
        case.residual = True
    activate = activations[case.activation]
    case.reference = lambda *inputs: activate(first_output(*inputs) + sum(inputs[count:]))
    return case
