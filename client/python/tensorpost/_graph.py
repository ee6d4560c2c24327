"""A builder of graphs, with the same methods for ops as a Client. It needs no server."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._arrays import DATATYPES, NAMES, datatype_name, is_torch
from ._op_base import OpCall, gather_untyped
from ._ops import Ops
from ._result import Outputs
from ._stored import StoredInput, StoredTensor
from ._types import Datatype, TensorLike

if TYPE_CHECKING:
    from ._models import Model

INDEX_NAME = "repeat.index"


class Value:
    """An input of a graph or a result of one of its nodes. Its operators add nodes."""

    _is_operand = True
    __array_ufunc__ = None  # so that NumPy leaves `array + value` to the value

    def __init__(self, graph: Graph, name: str, of: Value | None = None) -> None:
        self.graph = graph
        self._name = name
        self._of = of  # the value whose gradient this is
        self._is_named = of is not None or name == INDEX_NAME  # so an output cannot rename it

    @property
    def name(self) -> str:
        return f"{self._of.name}.grad" if self._of is not None else self._name

    @property
    def grad(self) -> Value:
        """The gradient at this value of what `Graph.backward` seeds."""
        return Value(self.graph, "", self)

    def _source(self) -> Value:
        """The value that the graph must define for this one to exist."""
        return self if self._of is None else self._of

    def __repr__(self) -> str:
        return f"Value({self.name!r})"

    def __bool__(self) -> bool:
        raise TypeError("a graph's value has no truth until it runs; use where() or until()")

    def __add__(self, other: TensorLike) -> Value:
        return self.graph.add(self, other)

    def __radd__(self, other: TensorLike) -> Value:
        return self.graph.add(other, self)

    def __sub__(self, other: TensorLike) -> Value:
        return self.graph.sub(self, other)

    def __rsub__(self, other: TensorLike) -> Value:
        return self.graph.sub(other, self)

    def __mul__(self, other: TensorLike) -> Value:
        return self.graph.mul(self, other)

    def __rmul__(self, other: TensorLike) -> Value:
        return self.graph.mul(other, self)

    def __truediv__(self, other: TensorLike) -> Value:
        return self.graph.div(self, other)

    def __rtruediv__(self, other: TensorLike) -> Value:
        return self.graph.div(other, self)

    def __matmul__(self, other: TensorLike) -> Value:
        return self.graph.matmul(self, other)

    def __rmatmul__(self, other: TensorLike) -> Value:
        return self.graph.matmul(other, self)

    def __pow__(self, other: TensorLike) -> Value:
        return self.graph.pow(self, other)

    def __abs__(self) -> Value:
        return self.graph.abs(self)

    def __neg__(self) -> Value:
        return self.graph.neg(self)

    def __lt__(self, other: TensorLike) -> Value:
        return self.graph.less(self, other)

    def __le__(self, other: TensorLike) -> Value:
        return self.graph.less_or_equal(self, other)

    def __gt__(self, other: TensorLike) -> Value:
        return self.graph.greater(self, other)

    def __ge__(self, other: TensorLike) -> Value:
        return self.graph.greater_or_equal(self, other)

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if other is None else self.graph.equal(self, other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if other is None else ~self.graph.equal(self, other)

    __hash__ = object.__hash__  # as a key, a value is found by its identity

    def __and__(self, other: TensorLike) -> Value:
        return self.graph.and_(self, other)

    def __or__(self, other: TensorLike) -> Value:
        return self.graph.or_(self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Value:
        return self.graph.not_(self)


class _Input(NamedTuple):
    default: Any
    declared: dict[str, Any]


class _Node(NamedTuple):
    form: dict[str, Any]
    outputs: list[Value]
    usual: list[Value]  # those that it writes if no other is named
    writes_all: bool = False  # as a variadic op does, for which their count matters


class Written(NamedTuple):
    nodes: list[Mapping[str, Any]]
    inputs: dict[str, Any]
    repeat: dict[str, Any]
    options: Mapping[str, Any]


def _check_declared(name: str, tensor: Any, declared: Mapping[str, Any]) -> None:
    """A stored graph's declarations go to the server, but a run sends only the array."""
    if not isinstance(tensor, np.ndarray) and not is_torch(tensor):
        return
    wanted, given = declared.get("datatype"), tensor.dtype
    wanted = DATATYPES.get(wanted, wanted) if isinstance(wanted, str) else None
    if wanted in NAMES and datatype_name(given) != wanted:
        raise TypeError(f"{name!r} is {given}, but the graph takes {wanted}")
    if (lengths := declared.get("shape")) is None:
        return
    shape = list(tensor.shape)
    pairs = zip(lengths, shape, strict=False)
    if len(lengths) != len(shape) or any(isinstance(a, int) and a not in (-1, b) for a, b in pairs):
        raise ValueError(f"{name!r} has the shape {shape}, but the graph takes {list(lengths)}")


class Graph(Ops[Value, Outputs[Value]]):
    """Nodes that run as one request. Arrays, numbers and handles given to ops become inputs.

    An array is read when the graph runs, so it is not copied, and later changes to it count.
    """

    def __init__(self) -> None:
        self._inputs: dict[Value, _Input] = {}
        self._literals: dict[int, Value] = {}  # by the identity of an array or handle
        self._nodes: list[_Node] = []
        self._outputs: list[dict[str, Any]] = []
        self._seeds: list[tuple[Value, Any]] = []
        self._feeds: dict[Value, Value] = {}
        self._updates: dict[Value, tuple[Value, bool]] = {}
        self._until: Value | None = None
        self._names = {INDEX_NAME}
        self._read: set[str | Value] = set()

    def _claim(self, name: str) -> str:
        if name in self._names:
            raise ValueError(f"the graph has a value named {name!r} already")
        self._names.add(name)
        return name

    def _fresh(self, stem: str) -> Value:
        return Value(self, self._claim(f"{stem}:{len(self._names)}"))

    def _operand(self, operand: Any) -> Value:
        if isinstance(operand, Value):
            if operand.graph is not self:
                raise ValueError(f"{operand} belongs to another graph")
            self._read.add(operand._source())
            return operand
        if id(operand) in self._literals:
            return self._literals[id(operand)]
        value = self._fresh("input")
        self._inputs[value] = _Input(operand, {})
        if hasattr(operand, "__array__"):  # a bare number may need another type at each use
            self._literals[id(operand)] = value
        return value

    def input(
        self,
        name: str,
        default: TensorLike | None = None,
        *,
        datatype: Datatype | None = None,
        shape: Sequence[int | str] | None = None,
    ) -> Value:
        """Without a default, each run must give it. In `shape`, -1 or a name is a free axis."""
        declared = {"datatype": None if datatype is None else datatype_name(datatype)}
        value = Value(self, self._claim(name))
        self._inputs[value] = _Input(default, declared | {"shape": shape})
        return value

    def output(
        self,
        value: Value,
        name: str | None = None,
        *,
        last: bool = False,
        store: str | None = None,
        ttl_s: float | None = None,
        persist: bool = False,
    ) -> Value:
        """Returns or stores a value at each run. In a loop, `last` keeps only the last step."""
        value = self._operand(value)
        if name is not None and name != value.name:
            if value._is_named or value in self._inputs:
                value = self._operand(self.identity(value))
            value._name = self._claim(name)
        value._is_named = True
        keys = {"last": last or None, "store": store, "ttl_s": ttl_s, "persist": persist or None}
        self._outputs.append({"name": value} | {k: v for k, v in keys.items() if v is not None})
        return value

    def backward(self, value: Value, seed: TensorLike = 1) -> None:
        """Seeds the gradient at a value, so that each value's `grad` can be read or returned."""
        self._seeds.append((self._operand(value), seed))

    @property
    def index(self) -> Value:
        """Counts the steps of a loop from 0."""
        return Value(self, INDEX_NAME)

    def _own_input(self, value: Value) -> Value:
        if value not in self._inputs:
            raise ValueError(f"{value} is not an input of this graph, so it cannot be fed")
        return value

    def feed(self, input: Value, value: Value) -> None:
        """After each step of a loop, the input takes this value."""
        self._feeds[self._own_input(input)] = self._operand(value)

    def update(self, input: Value, value: Value, *, persist: bool = False) -> None:
        """Feeds an input that is a stored tensor, and stores its last value under that name."""
        self._updates[self._own_input(input)] = (self._operand(value), persist)

    def until(self, condition: Value) -> None:
        """Ends a loop once all of the condition is true."""
        self._until = self._operand(condition)

    def op(self, name: str, /, *inputs: TensorLike | None, **keywords: Any) -> Outputs[Value]:
        """Adds any op, with attributes as keywords. `outputs` counts those of a newer op."""
        outputs: Outputs[Value] = self._apply(gather_untyped(name, inputs, keywords), False)
        return outputs

    def _apply(self, call: OpCall, unwrap: bool) -> Any:
        if call.named_inputs:
            raise TypeError(f"a node takes {', '.join(call.named_inputs)} by position")
        if extra := sorted(call.options.keys() - {"algorithm", "outputs"}):
            raise TypeError(f"{extra[0]} is an option of the run, and not of one node")
        wanted = call.options.get("outputs")
        ports, usual = call.output_ports()
        writes_all = call.has_variadic_output() or not ports
        if not ports:
            count = wanted if isinstance(wanted, int) else 1
            listed = [f"output.{place}" for place in range(count)]
            ports = usual = list(wanted) if isinstance(wanted, list | tuple) else listed
        values = Outputs(ports, [self._fresh(f"{call.name}.{port}") for port in ports])
        inputs = ["" if operand is None else self._operand(operand) for operand in call.inputs]
        while inputs and isinstance(inputs[-1], str):
            inputs.pop()
        form: dict[str, Any] = {"op": call.name, "inputs": inputs, "attributes": call.attributes}
        form["algorithm"] = call.options.get("algorithm")
        if wanted is not None:
            usual = ports[:wanted] if isinstance(wanted, int) else wanted
            usual = [usual] if isinstance(usual, str) else usual
        shown = Outputs(usual, [values[port] for port in usual]) if usual else values
        self._nodes.append(_Node(form, list(values), list(shown), writes_all))
        return shown[0] if unwrap and len(shown) == 1 else shown

    def call(
        self,
        model: Model | str,
        inputs: Mapping[str, TensorLike],
        outputs: Sequence[str],
        *,
        weights: str | None = None,
        train: Mapping[str, Any] | None = None,
    ) -> Outputs[Value]:
        """Calls a stored model. It reads tuned weights from the folder `weights`, and with
        `train`, like `{"op": "Adam", "rate": 0.001}`, writes them."""
        ports = [outputs] if isinstance(outputs, str) else outputs
        results = {port: self._fresh(port) for port in ports}
        form = {
            "model": model if isinstance(model, str) else model.name,
            "inputs": {port: self._operand(operand) for port, operand in inputs.items()},
            "outputs": results,
            "weights": weights and "@" + weights.removeprefix("@"),
            "train": train,
        }
        self._nodes.append(_Node(form, [], []))
        return Outputs(list(results), list(results.values()))

    def _write_input(self, value: Value, given: Any, may_lack: bool) -> Any:
        default, declared = self._inputs[value]
        tensor = default if given is None else given
        if tensor is None and not may_lack:
            raise TypeError(f"the graph needs its input {value.name!r}")
        if value in self._updates:
            if not isinstance(tensor, str | StoredTensor):
                raise TypeError(f"{value.name!r} is updated, so it must be a stored tensor")
            return StoredInput(tensor, None, *self._updates[value])
        if tensor is None:
            return declared
        if declared.get("datatype") and isinstance(tensor, list | tuple | int | float):
            return {"datatype": declared["datatype"], "data": tensor}
        _check_declared(value.name, tensor, declared)
        return tensor

    def _write_nodes(self, asked: Iterable[Any]) -> list[Mapping[str, Any]]:
        """A result that nothing names is left out, which may spare the server its work."""
        read = self._read | {i._source() if isinstance(i, Value) else i for i in asked}
        nodes: list[Mapping[str, Any]] = []
        for form, outputs, usual, writes_all in self._nodes:
            kept = {value for value in outputs if value in read or value.name in read}
            if not kept or writes_all:
                kept.update(usual)
            names = [value.name if value in kept else "" for value in outputs]
            while names and not names[-1]:
                names.pop()
            nodes.append({"outputs": names} | {k: v for k, v in form.items() if v is not None})
        return nodes

    def _write(
        self, given: Mapping[Any, Any], options: Mapping[str, Any], may_lack_inputs: bool
    ) -> Written:
        left = {key if isinstance(key, str) else key.name: given[key] for key in given}
        inputs = {
            value.name: self._write_input(value, left.pop(value.name, None), may_lack_inputs)
            for value in self._inputs
        }
        if left:
            named = [value.name for value, spec in self._inputs.items() if spec.declared]
            raise TypeError(f"the graph has no input {next(iter(left))!r}, only {named}")
        inputs |= {value.grad.name: seed for value, seed in self._seeds}
        outputs = options.get("outputs")
        outputs = [outputs] if isinstance(outputs, str | Value) else outputs or self._outputs
        asked = [item["name"] if isinstance(item, Mapping) else item for item in outputs]
        if isinstance(options.get("store"), Mapping):
            asked += options["store"]
        feed = {input.name: value for input, value in self._feeds.items()}
        repeat = {"feed": feed, "until": self._until} if feed or self._until is not None else {}
        return Written(self._write_nodes(asked), inputs, repeat, {**options, "outputs": outputs})
