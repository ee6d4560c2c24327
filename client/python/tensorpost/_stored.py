"""Tensors that the server keeps: `client.tensors`, and the handles that it gives."""

from __future__ import annotations

import json
import mmap
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, cast
from urllib.parse import quote, urlencode

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import Raw, datatype_name, is_bare, read_array, to_raw
from ._errors import Error, NotFound
from ._http import Bytes, Response
from ._pandas import CSV_OPTIONS, is_pandas, pandas_csv
from ._replicas import Replicas
from ._transport import Message, Transport, read_json, replica_of
from ._types import Array, Datatype, HasArray, TensorLike

if TYPE_CHECKING:
    from ._graph import Value

File: TypeAlias = str | os.PathLike[str] | bytes | BinaryIO

_SAFETENSORS_TYPES = {
    "BOOL": "BOOL",
    **{f"INT{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{"BF16": "BF16", "FP8E4M3": "F8_E4M3", "FP8E5M2": "F8_E5M2", "COMPLEX64": "C64"},
}

# The server's advice speaks of its routes.
_OWN_ADVICE = {
    "a table needs ?format=csv": "a table needs put_csv()",
    "PUT that to /v1/tensors/NAME?format=csv": "give that to put_csv()",
    "send it without format=csv": "give it to put_file()",
    "send a tensor without format=csv": "give a tensor to put_file()",
}


def file_bytes(file: File) -> Bytes:
    """A path's file is mapped, so one of any size takes no memory of its own."""
    if isinstance(file, bytes):
        return file
    if not isinstance(file, str | os.PathLike):
        if not callable(getattr(file, "read", None)):
            raise TypeError(
                f"a file is a path, bytes or an open file, not {type(file).__name__}; "
                "tensors.put() stores an array or a table"
            )
        content: str | bytes = file.read()
        return content.encode() if isinstance(content, str) else content
    with open(file, "rb") as opened:
        try:
            return memoryview(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ))
        except (ValueError, OSError):  # it is empty, or a pipe
            return opened.read()


def _to_stored(tensor: Any) -> Raw:
    if is_bare(tensor):
        array = np.asarray(tensor)
        tensor = array.astype(np.float32) if array.dtype.kind in "fU" else array
    return to_raw(tensor)


def _safetensors(arrays: Mapping[str, Any]) -> list[Bytes]:
    header, parts, offset = {}, [], 0
    for key, array in arrays.items():
        datatype, shape, data = _to_stored(array)
        if datatype not in _SAFETENSORS_TYPES:
            raise TypeError(f"{key} is {datatype}, which must be stored on its own, with put()")
        span = [offset, offset + len(data)]
        header[key] = {"dtype": _SAFETENSORS_TYPES[datatype], "shape": shape, "data_offsets": span}
        parts.append(data)
        offset += len(data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *parts]


@dataclass(frozen=True, eq=False)
class StoredTensor:
    """A name on the server, which any call takes as an input. It holds no data, and the tensor
    outlives it. The other fields are as they were when the handle was made, if known."""

    _tensors: Tensors = field(repr=False)
    name: str
    datatype: str | None = None
    shape: tuple[int, ...] | None = None
    replica: str | None = None  # that holds it on a device; None if any can read it

    def numpy(self) -> NDArray[Any]:
        array: NDArray[Any] = self._tensors.get(self)
        return array

    def torch(self, device: Any = "cpu") -> Array:
        return self._tensors._download(self, device)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __eq__(self, other: object) -> bool:
        """Python's False would pass for a mask."""
        if isinstance(other, int | float | np.number):
            raise TypeError("a handle holds no data to compare; use equal(), or its numpy()")
        return NotImplemented

    __hash__ = object.__hash__

    def delete(self) -> None:
        self._tensors.delete(self)

    def batches(self, rows: int) -> StoredInput:
        """As an input of a loop: the next rows at each step, wrapping round."""
        return StoredInput(self, batch=rows)

    def updated_by(self, value: str | Value, *, persist: bool = False) -> StoredInput:
        """As an input: it takes that value after each step, and the last one is stored."""
        return StoredInput(self, update=value, persist=persist)

    def __enter__(self) -> StoredTensor:
        """Deletes the tensor at the end of the block, if it is still there."""
        return self

    def __exit__(self, *_: object) -> None:
        self._tensors.delete(self, missing_ok=True)


@dataclass(frozen=True, eq=False)
class StoredInput:
    """A stored tensor as a loop reads it."""

    _is_operand = True
    source: StoredTensor | str
    batch: int | None = None
    update: str | Value | None = None
    persist: bool = False

    def _form(self) -> dict[str, Any]:
        if self.update is None:
            return {"from": self.source, "batch": self.batch}
        name = self.update if isinstance(self.update, str) else self.update.name
        return {"from": self.source, "update": name, "persist": self.persist}


@dataclass(frozen=True)
class Table:
    """A CSV file as it was stored. `report` says what each column was taken for."""

    x: StoredTensor
    y: StoredTensor | None
    classes: StoredTensor | None
    report: dict[str, Any]


class Tensors:
    """What is put is on the server's disk before the call returns."""

    def __init__(self, transport: Transport, replicas: Replicas) -> None:
        self._transport = transport
        self._replicas = replicas

    def _message(self, method: str, tensor: StoredTensor | str, query: str = "") -> Message:
        handle = self[tensor] if isinstance(tensor, str) else tensor
        if not handle.name:
            raise ValueError("a tensor's name cannot be empty")
        replica = self._replicas.of(handle.name) or handle.replica
        return Message(method, f"/v1/tensors/{quote(handle.name, '')}{query}", replica=replica)

    def _handle(self, described: Mapping[str, Any], replica: str | None = None) -> StoredTensor:
        name = described.get("stored", described["name"])
        return StoredTensor(self, name, described["datatype"], tuple(described["shape"]), replica)

    def _upload(
        self, name: str, body: Sequence[Bytes], headers: str = "", query: str = ""
    ) -> tuple[dict[str, StoredTensor], Any]:
        message = self._message("PUT", name, query)
        message.body, message.headers = body, headers
        try:
            reply = self._transport.call(message, read_json)
        except Error as error:
            for theirs, ours in _OWN_ADVICE.items():
                error.args = (str(error.args[0]).replace(theirs, ours),)
            raise
        handles = {tensor["name"]: self._handle(tensor) for tensor in reply["tensors"]}
        for stored in handles:
            self._replicas.forget(stored)
        return handles, reply

    def put(self, name: str, tensor: TensorLike) -> StoredTensor:
        """Python's floats are stored as FP32, as a run would take them, and its ints as INT64."""
        if isinstance(tensor, Mapping):
            raise TypeError("put() stores one tensor; give a dict of them to put_all()")
        if isinstance(tensor, str | os.PathLike):
            raise TypeError("put() stores an array; give a path to put_file() or put_csv()")
        datatype, shape, data = _to_stored(tensor)
        text = json.dumps({"datatype": datatype, "shape": shape}).encode()
        header = f"Inference-Header-Content-Length: {len(text)}\r\n"
        return self._upload(name, [text, data], header)[0][name]

    def put_all(self, folder: str, arrays: Mapping[str, TensorLike]) -> dict[str, StoredTensor]:
        """Stores a dict such as a `state_dict` as `folder/key`, all or none. Returns by key."""
        handles = self._upload(folder, _safetensors(arrays))[0]
        return {key: handles[f"{folder}/{key}"] for key in arrays}

    def put_file(self, name: str, file: File) -> dict[str, StoredTensor]:
        """Stores npy, safetensors or JSON. Returns what it held, by stored name."""
        return self._upload(name, [file_bytes(file)])[0]

    def put_csv(
        self,
        name: str,
        file: File | HasArray,
        *,
        label: str | int | None = None,
        datatype: Datatype | None = None,
        **options: str | int | bool | Sequence[str | int],
    ) -> Table:
        """Stores a CSV file, or a DataFrame without its index. `options` are the server's for
        tables, such as `drop` and `decimal`."""
        if is_pandas(file):
            file, options = pandas_csv(file), {**CSV_OPTIONS, **options}
        given = {"format": "csv", "label": label, **options}
        given["datatype"] = None if datatype is None else datatype_name(datatype)
        words = {key: _query_word(value) for key, value in given.items() if value is not None}
        query = "?" + urlencode(words, quote_via=quote)
        handles, reply = self._upload(name, [file_bytes(cast("File", file))], query=query)
        labels = handles.get(f"{name}/y"), handles.get(f"{name}/classes")
        return Table(handles[name], *labels, reply["table"])

    def _download(self, tensor: StoredTensor | str, torch_device: Any) -> Array:
        def read(response: Response) -> Array:
            return read_array(read_json(response), response.fill, torch_device)

        return self._transport.call(self._message("GET", tensor, "?format=binary"), read)

    def get(self, tensor: StoredTensor | str) -> Array:
        """Downloads it, as a NumPy array."""
        return self._download(tensor, None)

    def delete(self, tensor: StoredTensor | str, *, missing_ok: bool = False) -> None:
        message = self._message("DELETE", tensor)
        message.can_repeat = missing_ok  # or a second try would raise NotFound
        try:
            self._transport.call(message, read_json)
        except NotFound:
            if not missing_ok:
                raise
        self._replicas.forget(tensor if isinstance(tensor, str) else tensor.name)

    def list(self, *, replica: str | None = None) -> Sequence[StoredTensor]:
        """Of the results on devices, it has only those of the replica that answers."""

        def read(response: Response) -> Sequence[StoredTensor]:
            holder = replica_of(response)
            listed = read_json(response)["tensors"]
            return [self._handle(each, None if each["persistent"] else holder) for each in listed]

        return self._transport.call(Message("GET", "/v1/tensors", replica=replica), read)

    def __getitem__(self, name: str) -> StoredTensor:
        """A handle, made without asking the server."""
        return StoredTensor(self, name, replica=self._replicas.of(name))

    def __iter__(self) -> Iterator[str]:
        return (tensor.name for tensor in self.list())

    def __contains__(self, name: str) -> bool:
        return any(tensor.name == name for tensor in self.list(replica=self._replicas.of(name)))


def _query_word(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
