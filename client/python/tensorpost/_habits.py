"""Catches calls that are written for NumPy or PyTorch, and would mean something else to ONNX."""

from collections.abc import Sequence
from typing import Any

from ._errors import warn

_ELEMENTWISE = ("Max", "Mean", "Min", "Sum")
_STATISTICS_FIRST = ("batch_norm", "instance_norm")
_SHAPE_FIRST = ("layer_norm", "rms_norm")


def _is_shape(value: Any) -> bool:
    lengths = value if isinstance(value, list | tuple) else [value]
    return all(type(length) is int for length in lengths)


def refuse_pytorchs_order(alias: str, inputs: Sequence[Any]) -> None:
    """`inputs` are those given by position. PyTorch's would often fit ONNX's shapes."""
    if len(inputs) < 2:
        return
    if alias in _STATISTICS_FIRST:
        raise TypeError(
            f"PyTorch and ONNX order the inputs of {alias} differently; name those after the "
            f"first, or call {alias}alization for ONNX's order"
        )
    if alias in _SHAPE_FIRST and _is_shape(inputs[1]):
        raise TypeError(
            f"the second input of {alias} is the scale, not PyTorch's normalized_shape; "
            "leave the shape out, and give axis=-N to normalise over the last N axes"
        )


def warn_of_a_reduction(op: str, inputs: Sequence[Any]) -> None:
    """`sum(x)` gives x, and `sum(x, 1)` gives x + 1."""
    if op not in _ELEMENTWISE or not inputs or isinstance(inputs[0], list | tuple):
        return
    name = op.lower()
    if len(inputs) == 1:
        warn(f"{name} works element by element, so it returns a lone input; see reduce_{name}")
    elif len(inputs) == 2 and type(inputs[1]) is int:
        warn(
            f"{name} works element by element, so {inputs[1]} is an operand and not an axis; "
            f"see reduce_{name}, or write {inputs[1]}.0"
        )
