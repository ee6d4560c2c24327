"""What the generated methods stand on. A Client runs an op, and a Graph adds it as a node."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from ._habits import refuse_pytorchs_order, warn_of_a_reduction
from ._op_ports import ALIASES, OUTPUTS, VARIADIC_INPUTS
from ._result import simplified
from ._types import OPTION_NAMES

One = TypeVar("One")
Several = TypeVar("Several")
Method = TypeVar("Method", bound=Callable[..., Any])

# An optimiser reads each weight's gradient and states, and writes the weight and the states.
_STATES = {"Adagrad": 1, "Momentum": 1, "Adam": 2}


class OpCall(NamedTuple):
    name: str
    inputs: Sequence[Any]
    named_inputs: Mapping[str, Any]
    attributes: dict[str, Any]
    options: Mapping[str, Any]

    @classmethod
    def gather(
        cls,
        name: str,
        inputs: Sequence[Any],
        attributes: Mapping[str, Any],
        keywords: Mapping[str, Any],
    ) -> "OpCall":
        """A keyword is an option by its name, an input if it is a tensor, and else an attribute."""
        given = {key: value for key, value in attributes.items() if value is not None}
        named, options = {}, {}
        for key, value in keywords.items():
            if key in OPTION_NAMES:
                options[key] = value
            elif value is None:
                continue
            elif _is_tensor(value):
                named[key] = value
            elif key in given:
                raise TypeError(f"the attribute {key} is given twice")
            else:
                given[key] = value
        return cls(name, _spread(name, inputs), named, given, options)

    def with_variadic_input_listed(self) -> "OpCall":
        """Its tensors go by position, also if they were given as a list under its name."""
        port, place = VARIADIC_INPUTS.get(_declared(self.name)[0], ("", 0))
        for key, tensors in self.named_inputs.items():
            if simplified(key) == simplified(port) and len(self.inputs) <= place:
                named = {other: v for other, v in self.named_inputs.items() if other != key}
                listed = [*self.inputs, *[None] * (place - len(self.inputs)), *tensors]
                return self._replace(inputs=listed, named_inputs=named)
        return self

    def has_variadic_output(self) -> bool:
        return _declared(self.name)[1].endswith("*")

    def output_ports(self) -> tuple[list[str], list[str]]:
        """All of them, and those returned by default. Both are empty for a newer server's op."""
        name, declared = _declared(self.name)
        ports = declared.split()
        if self.has_variadic_output():
            listed = [f"{ports[0][:-1]}.{place}" for place in range(self._output_count(name))]
            return listed, listed
        names = [port.rstrip("?") for port in ports]
        required = [port for port in ports if not port.endswith("?")]
        return names, required or ([] if name == "Circuit" else names)

    def _output_count(self, name: str) -> int:
        if isinstance(count := self.options.get("outputs"), int):
            return count
        if name in _STATES:
            return (len(self.inputs) - 2) // (_STATES[name] + 2) * (_STATES[name] + 1)
        given = {simplified(key): value for key, value in self.attributes.items()}
        sizes = self.inputs[1] if len(self.inputs) > 1 else None
        sizes = self.named_inputs.get("split", given.get("split")) if sizes is None else sizes
        return len(sizes) if hasattr(sizes, "__len__") else int(given.get("numoutputs", 1))


@functools.lru_cache(1024)
def _declared(word: str) -> tuple[str, str]:
    """The name and the outputs of the op that the server would take `word` for."""
    wanted = simplified(word).replace("normalization", "norm")
    for known in [*OUTPUTS, *ALIASES]:
        if simplified(known).replace("normalization", "norm") == wanted:
            name = ALIASES.get(known, known)
            return name, OUTPUTS[name]
    return word, ""


def _spread(name: str, inputs: Sequence[Any]) -> Sequence[Any]:
    """`concat([a, b])` is `concat(a, b)`, as in NumPy and PyTorch."""
    if inputs and isinstance(inputs[-1], list | tuple):
        _, place = VARIADIC_INPUTS.get(_declared(name)[0], ("", -1))
        if place == len(inputs) - 1:
            return [*inputs[:-1], *inputs[-1]]
    return inputs


def _is_tensor(value: object) -> bool:
    if isinstance(value, str):
        return value.startswith("@")
    if hasattr(value, "__array__"):  # a NumPy scalar serves as a number
        return not isinstance(value, type | np.generic)
    return hasattr(value, "_is_operand")


def alias(method: Method, name: str) -> Method:
    """The server sees the alias, since `conv2d` says more than `Conv` does."""

    @functools.wraps(method)
    def aliased(*arguments: Any, **keywords: Any) -> Any:
        refuse_pytorchs_order(name, arguments[1:])
        return method(*arguments, _alias=name, **keywords)

    return cast(Method, aliased)


class OpBase(Generic[One, Several]):
    def _apply(self, call: OpCall, unwrap: bool) -> Any:
        """With `unwrap`, a lone output is returned as itself."""
        raise NotImplementedError

    def _gather(
        self, name: str, inputs: list[Any], attributes: dict[str, Any], keywords: Any
    ) -> OpCall:
        warn_of_a_reduction(name, inputs)
        return OpCall.gather(keywords.pop("_alias", name), inputs, attributes, keywords)

    def _one(self, name: str, inputs: list[Any], attributes: dict[str, Any], keywords: Any) -> One:
        return cast(One, self._apply(self._gather(name, inputs, attributes, keywords), True))

    def _several(
        self, name: str, inputs: list[Any], attributes: dict[str, Any], keywords: Any
    ) -> Several:
        return cast(Several, self._apply(self._gather(name, inputs, attributes, keywords), False))


def gather_untyped(name: str, positional: Sequence[Any], keywords: dict[str, Any]) -> OpCall:
    """For `op(...)`, which also takes `inputs` and `attributes` as a request's body has them."""
    inputs = keywords.pop("inputs", None)
    attributes = keywords.pop("attributes", None) or {}
    call = OpCall.gather(name, positional, attributes, keywords)
    if isinstance(inputs, list | tuple):
        return call._replace(inputs=[*call.inputs, *inputs])
    if inputs is not None and not isinstance(inputs, Mapping):
        raise TypeError("inputs is a list of tensors, or a dict of them by name")
    named = {**(inputs or {}), **call.named_inputs}
    return call._replace(named_inputs=named).with_variadic_input_listed()
