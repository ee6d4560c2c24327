"""Helpers for the scripts that write tests/cases/*.jsonl from PyTorch's and NumPy's answers.

    x = random((2, 3), torch.float16)
    want = torch.softmax(x.double(), -1).to(x.dtype)
    write("softmax", [op_case("softmax of FP16", "Softmax", [x], [want], {"axis": -1})])

Work out what is wanted in FP64 and round it once, so that it carries no error of its own.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

Json = dict[str, Any]
# By position (None skips one) or by name. What is not an array goes into the request as it is.
Inputs = Sequence[Any] | Mapping[str, Any]

FLOATS = (torch.float32, torch.float16, torch.bfloat16)

# [absolute, relative]: about one unit in the last place for the 16-bit types.
TOLERANCES = {
    "FP64": (1e-12, 1e-10),
    "FP32": (1e-6, 1e-5),
    "FP16": (1e-4, 1e-3),
    "BF16": (1e-3, 1.2e-2),
}

_FLOAT_NAMES = {
    torch.float64: "FP64",
    torch.float32: "FP32",
    torch.float16: "FP16",
    torch.bfloat16: "BF16",
    torch.float8_e4m3fn: "FP8E4M3",
    torch.float8_e5m2: "FP8E5M2",
}
_generator = torch.Generator().manual_seed(0)


def datatype(dtype: torch.dtype) -> str:
    """The interface's name for a PyTorch type."""
    return _FLOAT_NAMES.get(dtype, str(dtype).removeprefix("torch.").upper())


def random(
    shape: Sequence[int], dtype: torch.dtype = torch.float32, low: float = -2, high: float = 2
) -> torch.Tensor:
    """Seeded numbers in [low, high]. Floats are sixteenths: short to print, and exact in BF16."""
    steps = 16 if dtype.is_floating_point else 1
    first, last = math.ceil(low * steps), math.floor(high * steps)
    drawn = torch.randint(first, last + 1, tuple(shape), generator=_generator)
    return (drawn / steps if steps > 1 else drawn).to(dtype)


def _number(value: Any, dtype: torch.dtype) -> Any:
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return json.dumps(value)
    if value.is_integer() and 0 < abs(value) < 1e6 or repr(value) == "0.0":
        return int(value)
    return value if dtype == torch.float64 else float(str(np.float32(value)))


def tensor(value: Any) -> Json:
    """The full form of a PyTorch tensor or a NumPy array."""
    if not isinstance(value, torch.Tensor):
        value = torch.from_numpy(np.array(value, order="C"))
    data = [_number(number, value.dtype) for number in value.flatten().tolist()]
    return {"datatype": datatype(value.dtype), "shape": list(value.shape), "data": data}


def _input(value: Any) -> Any:
    return tensor(value) if isinstance(value, torch.Tensor | np.ndarray) else value


def request(inputs: Inputs, attributes: Json | None = None, **rest: Any) -> Json:
    """A request's body. `rest` adds keys such as `outputs`, `nodes` and `parameters`."""
    body: Json = {}
    if isinstance(inputs, Mapping):
        body["inputs"] = {name: _input(value) for name, value in inputs.items()}
    else:
        body["inputs"] = [_input(value) for value in inputs]
    if attributes:
        body["attributes"] = attributes
    return body | rest


def case(name: str, path: str, body: Json, expect: Json) -> Json:
    """A case of one POST."""
    return {"name": name, "steps": [{"request": f"POST {path}", "json": body, "expect": expect}]}


def expectation(wanted: Sequence[Any], tolerance: Sequence[float] | None = None) -> Json:
    """Expects these outputs in order, by default within the tolerance of their coarsest type."""
    outputs = [tensor(value) for value in wanted]
    if tolerance is None:
        tolerance = max(TOLERANCES.get(output["datatype"], (0, 0)) for output in outputs)
    return {"outputs": outputs, "tolerance": list(tolerance)}


def op_case(
    name: str,
    op: str,
    inputs: Inputs,
    wanted: Sequence[Any],
    attributes: Json | None = None,
    tolerance: Sequence[float] | None = None,
    **rest: Any,
) -> Json:
    """A case in which `op` gives the tensors in `wanted`."""
    body = request(inputs, attributes, **rest)
    return case(name, f"/v1/ops/{op}", body, expectation(wanted, tolerance))


def error_case(
    name: str,
    op: str,
    inputs: Inputs,
    mentions: Sequence[str],
    attributes: Json | None = None,
    **rest: Any,
) -> Json:
    """A case in which `op` is refused with a 400 that has every word in `mentions`."""
    expect = {"status": 400, "mentions": list(mentions)}
    return case(name, f"/v1/ops/{op}", request(inputs, attributes, **rest), expect)


def write(stem: str, cases: Iterable[Json]) -> None:
    """Writes tests/cases/{stem}.jsonl."""
    lines = [json.dumps(each, separators=(",", ":"), allow_nan=False) + "\n" for each in cases]
    path = Path(__file__).resolve().parent.parent / f"{stem}.jsonl"
    path.write_text("".join(lines), encoding="utf-8")
    print(f"{path.name}: {len(lines)} cases, {path.stat().st_size // 1024} KiB")
