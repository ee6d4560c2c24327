"""NumPy arrays and PyTorch tensors as the protocol's raw bytes, and back.

PyTorch is never imported to look at a value: whoever holds a tensor has imported it.
"""

import functools
import importlib
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._http import Bytes
from ._pandas import is_pandas, pandas_array

NUMPY_NAMES = {
    "BOOL": "bool",
    **{f"INT{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"COMPLEX{bits}": f"complex{bits}" for bits in (64, 128)},
}
# NumPy lacks these. PyTorch and ml_dtypes give them the same names.
NARROW_NAMES = {"BF16": "bfloat16", "FP8E4M3": "float8_e4m3fn", "FP8E5M2": "float8_e5m2"}
NAMES = NUMPY_NAMES | NARROW_NAMES
DATATYPES = {name: datatype for datatype, name in NAMES.items()}

WIRE_TYPES = {datatype: np.dtype(name).newbyteorder("<") for datatype, name in NUMPY_NAMES.items()}
_NUMPY_DATATYPES = {dtype: datatype for datatype, dtype in WIRE_TYPES.items()}
WIRE_TYPES |= {"BF16": np.dtype("<u2"), "FP8E4M3": np.dtype("u1"), "FP8E5M2": np.dtype("u1")}


class Raw(NamedTuple):
    datatype: str
    shape: tuple[int, ...]
    data: Bytes


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _element_types(nested: Any) -> set[type]:
    if nested and isinstance(nested[0], list | tuple | range):
        rows = (row if isinstance(row, list | tuple | range) else [row] for row in nested)
        return set().union(*map(_element_types, rows))
    return set(map(type, nested))


def is_bare(value: Any) -> bool:
    """Python's real numbers have no width, so they go as JSON, and take the type that the graph
    needs. The server judges any words among them, such as "NaN"."""
    if not isinstance(value, list | tuple | range):
        return type(value) in (bool, int, float)
    kinds = _element_types(value)
    is_real = all(issubclass(kind, int | float | str | np.integer | np.floating) for kind in kinds)
    return is_real and (not kinds or not kinds.isdisjoint((bool, int, float)))


def datatype_name(datatype: Any) -> str | int:
    """The server's word for a NumPy or PyTorch type. Its own words and codes pass as they are."""
    if isinstance(datatype, str | int):
        return datatype
    if type(datatype).__module__ == "torch":
        name = str(datatype).removeprefix("torch.")
    elif np.dtype(datatype).kind in "OSTU":
        return "BYTES"
    else:
        name = np.dtype(datatype).name
    if name not in DATATYPES:
        raise TypeError(f"{name} is no datatype of the server's; convert to one of {list(NAMES)}")
    return DATATYPES[name]


def bytes_of(array: NDArray[Any]) -> memoryview:
    """The memory of a contiguous array."""
    return array.reshape(-1).view(np.uint8).data


def _raw_strings(array: NDArray[Any]) -> Raw:
    pieces = []
    for element in array.reshape(-1).tolist():
        if not isinstance(element, str | bytes):
            raise TypeError(
                f"an array of objects must hold only str or bytes, but holds {element!r:.60}; "
                "if it is meant for numbers, convert it with astype()"
            )
        data = element.encode() if isinstance(element, str) else element
        pieces += [len(data).to_bytes(4, "little"), data]
    return Raw("BYTES", array.shape, b"".join(pieces))


def _raw_torch(tensor: Any) -> Raw:
    torch = sys.modules["torch"]
    datatype = str(datatype_name(tensor.dtype))
    tensor = tensor.detach()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    tensor = tensor.cpu().resolve_conj().resolve_neg()
    if datatype in NARROW_NAMES:
        tensor = tensor.view(torch.int16 if datatype == "BF16" else torch.uint8)
    return Raw(datatype, *to_raw(tensor.numpy())[1:])


def to_raw(value: Any) -> Raw:
    """Copies only what is not yet contiguous, little-endian and on the host."""
    if type(value) is not np.ndarray:
        if is_torch(value):
            return _raw_torch(value)
        if is_pandas(value):
            return to_raw(pandas_array(value))
        if isinstance(value, bytes | bytearray):
            return Raw("UINT8", (len(value),), memoryview(value))
        if hasattr(value, "mask") and hasattr(value, "filled") and np.ma.is_masked(value):
            raise TypeError("a masked array would lose its mask; send its filled(np.nan)")
        value = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    datatype = _NUMPY_DATATYPES.get(value.dtype)
    if datatype is None:
        datatype = str(datatype_name(value.dtype))
        if datatype == "BYTES":
            return _raw_strings(value)
        if datatype in NUMPY_NAMES:
            value = value.astype(WIRE_TYPES[datatype], order="C")
    return Raw(datatype, value.shape, bytes_of(np.ascontiguousarray(value)))


def _split_strings(data: Bytes, shape: list[int]) -> NDArray[Any]:
    """`str` if all of it is UTF-8, else `bytes`. NumPy's own strings would lose final NULs."""
    elements, offset = [], 0
    for _ in range(math.prod(shape)):
        end = offset + 4 + int.from_bytes(data[offset : offset + 4], "little")
        elements.append(bytes(data[offset + 4 : end]))
        offset = end
    try:
        return np.array([element.decode() for element in elements], object).reshape(shape)
    except UnicodeDecodeError:
        return np.array(elements, object).reshape(shape)


@functools.cache
def _fp8_values(datatype: str) -> NDArray[np.float32]:
    codes = np.arange(256, dtype=np.uint16)
    if datatype == "FP8E5M2":  # the upper half of an FP16
        with np.errstate(invalid="ignore"):
            return (codes << 8).view(np.float16).astype(np.float32)
    as_fp16 = ((codes & 0x80) << 8 | (codes & 0x7F) << 7).astype(np.uint16).view(np.float16)
    values = as_fp16.astype(np.float32) * np.float32(256)  # the exponents' biases are 15 and 7
    values[[0x7F, 0xFF]] = np.nan
    return values


def widen(datatype: str, bits: NDArray[Any]) -> NDArray[np.float32]:
    """The exact values of BF16 or FP8 bits."""
    flat = bits.reshape(-1)
    if datatype == "BF16":
        return (flat.astype(np.uint32) << 16).view(np.float32).reshape(bits.shape)
    values: NDArray[np.float32] = _fp8_values(datatype)[flat]
    return values.reshape(bits.shape)


@functools.cache
def _ml_dtypes() -> Any:
    try:
        return importlib.import_module("ml_dtypes")
    except ImportError:
        return None


def read_array(
    tensor: Mapping[str, Any], fill: Callable[[memoryview], None], torch_device: Any = None
) -> Any:
    """Has `fill` write straight into the array. With a device, the result is PyTorch's."""
    datatype = tensor["datatype"]
    if datatype == "BYTES":
        data = memoryview(bytearray(tensor["parameters"]["binary_data_size"]))
        fill(data)
        return _split_strings(data, tensor["shape"])
    if datatype not in WIRE_TYPES:
        raise TypeError(f"the server sent {datatype}, which needs a newer tensorpost package")
    array = np.empty(tensor["shape"], WIRE_TYPES[datatype])
    fill(bytes_of(array))
    if torch_device is not None:
        torch = importlib.import_module("torch")
        result = torch.from_numpy(array.view("<i2") if datatype == "BF16" else array)
        return result.view(getattr(torch, NAMES[datatype])).to(torch_device)
    if datatype not in NARROW_NAMES:
        return array
    narrow = getattr(_ml_dtypes(), NARROW_NAMES[datatype], None)
    return array.view(narrow) if narrow else widen(datatype, array)


def to_json(value: Any) -> dict[str, Any]:
    """The full JSON form, for the places that take no raw bytes."""
    datatype, shape, data = to_raw(value)
    if datatype == "BYTES":
        array = _split_strings(data, [math.prod(shape)])
    else:
        array = np.frombuffer(data, WIRE_TYPES[datatype])
    if datatype in NARROW_NAMES:
        array = widen(datatype, array)
    elif array.dtype.kind == "c":
        array = array.view(array.real.dtype)
    return {"datatype": datatype, "shape": shape, "data": array.tolist()}


def from_json(tensor: Mapping[str, Any]) -> NDArray[Any]:
    """An output that was not asked for as raw bytes, such as that of another client's job."""
    datatype, data = tensor["datatype"], tensor["data"]
    if datatype.startswith("COMPLEX"):
        parts = np.array(data, np.float32 if datatype == "COMPLEX64" else np.float64)
        array = parts.view(NUMPY_NAMES[datatype])
    elif datatype in NARROW_NAMES:
        array = np.array(data, np.float32)
        array = array.astype(getattr(_ml_dtypes(), NARROW_NAMES[datatype], np.float32))
    else:
        array = np.array(data, NUMPY_NAMES.get(datatype, object))
    return array.reshape(tensor["shape"])
