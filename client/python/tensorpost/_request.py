"""Turns a call's arguments into the body of a run request."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias
from urllib.parse import quote

import numpy as np

from ._arrays import datatype_name, is_bare, is_torch, to_json, to_raw
from ._graph import Graph, Value
from ._http import Bytes
from ._op_base import OpCall
from ._replicas import Footprint
from ._stored import StoredInput, StoredTensor
from ._transport import Message
from ._types import OPTION_NAMES, PARAMETER_NAMES

ALIGNMENT = 64  # of the raw bytes, so that the server can use them where they arrive

SplitInputs: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]


def _plain(value: Any) -> Any:
    """What JSON has no form for, among attributes and the like."""
    if isinstance(value, Value):
        return value.name
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type | np.dtype) or type(value).__name__ == "dtype":
        return datatype_name(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{value!r:.60} cannot be sent here, as JSON has no {type(value).__name__}")


_encode = json.JSONEncoder(separators=(",", ":"), default=_plain, check_circular=False).encode


class Request:
    """With `is_raw` false, arrays go into the JSON, as a stored graph needs them."""

    def __init__(self, path: str, is_raw: bool = True) -> None:
        self.path = path
        self.document: dict[str, Any] = {}
        self.footprint = Footprint()
        self.is_known = True  # false if a stored graph may write more than the footprint shows
        self.torch_device: Any = None
        self.replica: str | None = None
        self._is_raw = is_raw
        self._payload: list[Bytes] = []

    def tensor(self, value: Any) -> Any:
        """The JSON for an input. Call this in the order in which the inputs are written."""
        if type(value) is not np.ndarray:
            if value is None or is_bare(value):
                return value
            if isinstance(value, str | StoredTensor | StoredInput | Mapping):
                return self._described(value)
            if isinstance(value, Value):
                raise TypeError(f"{value} belongs to a graph, so only that graph's ops take it")
            if self.torch_device is None and is_torch(value):
                self.torch_device = value.device
        if not self._is_raw:
            return to_json(value)
        datatype, shape, data = to_raw(value)
        self._payload.append(data)
        return {"datatype": datatype, "shape": shape, "parameters": {"binary_data_size": len(data)}}

    def _described(self, value: str | StoredTensor | StoredInput | Mapping[str, Any]) -> Any:
        if isinstance(value, StoredTensor):
            self.footprint.reads[value.name] = value.replica
            return f"@{value.name}"
        if isinstance(value, str):
            if value.startswith("@"):
                self.footprint.reads.setdefault(value[1:], None)
            return value
        form = value._form() if isinstance(value, StoredInput) else value
        if "from" not in form:
            return form
        source = self._described(form["from"])
        if form.get("update"):
            self.footprint.write(source.removeprefix("@"), form.get("persist"))
        return {**form, "from": source}

    def _named(self, name: str, value: Any) -> Any:
        """An entry of a list of inputs."""
        form = self.tensor(value)
        if isinstance(form, Mapping):
            return {**form, "name": name}
        return {"name": name, "from" if isinstance(form, str) else "data": form}

    def set_inputs(self, listed: Sequence[Any], named: Mapping[str, Any], seeds: Any) -> None:
        if seeds is not None and not isinstance(seeds, Mapping):
            raise TypeError('seeds is a dict of gradients by output, like {"Y": 1}')
        if seeds:
            named = {**named, **{f"{_name(key)}.grad": seed for key, seed in seeds.items()}}
        if not listed:
            self.document["inputs"] = {_name(key): self.tensor(named[key]) for key in named}
            return
        entries = [self.tensor(value) for value in listed]
        while entries and entries[-1] is None:
            entries.pop()
        entries += [self._named(key, value) for key, value in named.items() if value is not None]
        self.document["inputs"] = entries

    def set_nodes(self, nodes: Sequence[Mapping[str, Any]]) -> None:
        self.document["nodes"] = nodes
        for node in nodes:
            if isinstance(node, Mapping) and isinstance(weights := node.get("weights"), str):
                folder = weights.removeprefix("@") + "/"
                self.footprint.reads.setdefault(folder, None)
                if node.get("train"):
                    self.footprint.write(folder, node["train"].get("persist"))

    def set_options(self, options: Mapping[str, Any], usual_outputs: Sequence[Any] = ()) -> None:
        """`usual_outputs` are those that the request would give if it listed none."""
        parameters = {"binary_data_output": True} if self._is_raw else {}
        self.document["parameters"] = parameters
        if not options:
            return
        if unknown := sorted(options.keys() - OPTION_NAMES):
            raise TypeError(f"there is no option {unknown[0]!r}, only {sorted(OPTION_NAMES)}")
        parameters.update(options.get("parameters") or {})
        parameters.update({key: options[key] for key in options.keys() & PARAMETER_NAMES})
        if options.get("id") is not None:
            self.document["id"] = options["id"]
        if options.get("repeat") is not None:
            self._set_repeat(options["repeat"])
        self.replica = options.get("replica")
        self._choose_arrays(options.get("arrays"))
        self._set_outputs(options, usual_outputs)

    def _choose_arrays(self, arrays: str | None) -> None:
        if arrays == "numpy":
            self.torch_device = None
        elif arrays == "torch":
            self.torch_device = self.torch_device or "cpu"
        elif arrays is not None:
            raise ValueError(f"arrays is 'numpy' or 'torch', not {arrays!r}")

    def _set_repeat(self, repeat: Any) -> None:
        given = dict(repeat) if isinstance(repeat, Mapping) else {"count": repeat}
        if isinstance(given.get("feed"), Mapping):
            given["feed"] = {_name(key): value for key, value in given["feed"].items()}
        self.document["repeat"] = self.document.get("repeat", {}) | given

    def _set_outputs(self, options: Mapping[str, Any], usual: Sequence[Any]) -> None:
        outputs, store = options.get("outputs"), options.get("store")
        if store is None and (options.get("persist") or options.get("ttl_s") is not None):
            raise TypeError("persist and ttl_s need store, the name to keep the result under")
        if outputs is None and store is None:
            return
        if isinstance(outputs, int):
            outputs = usual[:outputs]
        listed = [outputs] if isinstance(outputs, str | Value) else outputs or usual
        entries = list(map(_output_entry, listed))
        if store is not None:
            lasting = {key: options[key] for key in ("ttl_s", "persist") if key in options}
            _add_stores(entries, store, lasting)
        for entry in entries:
            if isinstance(entry.get("store"), str):
                self.footprint.write(entry["store"], entry.get("persist"), entry.get("ttl_s"))
        self.document["outputs"] = entries

    def text(self) -> bytes:
        return _encode(self.document).encode()

    def message(self, replica: str | None) -> Message:
        text, headers = self.text(), ""
        if self._payload:
            text += b" " * (-len(text) % ALIGNMENT)
            headers = f"Inference-Header-Content-Length: {len(text)}\r\n"
        can_repeat = self.is_known and not self.footprint.writes
        return Message("POST", self.path, [text, *self._payload], headers, replica, can_repeat)


def _name(key: str | Value) -> str:
    return key.name if isinstance(key, Value) else key


def _output_entry(output: Any) -> dict[str, Any]:
    return dict(output) if isinstance(output, Mapping) else {"name": output}


def _add_stores(entries: list[dict[str, Any]], store: Any, lasting: Mapping[str, Any]) -> None:
    """One name serves a lone output, and is a folder for several."""
    names = [_name(entry.get("name", "")) for entry in entries]
    if isinstance(store, str):
        if not names:
            raise TypeError("list the outputs to store, or give store as {output: name}")
        store = {name: store if len(names) == 1 else f"{store}/{name}" for name in names}
    for key, target in store.items():
        if _name(key) not in names:
            names.append(_name(key))
            entries.append({"name": _name(key)})
        entries[names.index(_name(key))].update(lasting, store=target)


def op_request(call: OpCall) -> Request:
    name, options = call.name, call.options
    request = Request(f"/v1/ops/{name if name.isascii() and name.isalnum() else quote(name, '')}")
    request.set_inputs(call.inputs, call.named_inputs, options.get("seeds"))
    if call.attributes:
        request.document["attributes"] = call.attributes
    if not options and not call.has_variadic_output():
        request.set_options(options)
        return request
    ports, usual = call.output_ports()
    if isinstance(options.get("outputs"), int):
        usual = ports or [f"output.{place}" for place in range(options["outputs"])]
    elif options.get("seeds"):
        usual = []
    elif call.has_variadic_output() and not options.get("outputs"):
        options = {**options, "outputs": usual}
    request.set_options(options, usual)
    return request


def graph_request(
    graph: Graph | Sequence[Mapping[str, Any]],
    inputs: Any,
    options: Mapping[str, Any],
    is_raw: bool = True,
) -> Request:
    request = Request("/v1/run", is_raw)
    if isinstance(graph, Graph):
        if inputs is not None and not isinstance(inputs, Mapping):
            raise TypeError("a graph's inputs are a dict by name")
        written = graph._write(inputs or {}, options, may_lack_inputs=not is_raw)
        nodes, inputs, options = written.nodes, written.inputs, written.options
        if written.repeat:
            request.document["repeat"] = written.repeat
    elif isinstance(graph, list | tuple):
        nodes = list(graph)
    else:
        raise TypeError(f"a graph is a Graph or a list of nodes, not {type(graph).__name__}")
    request.set_inputs(*split_inputs(inputs), options.get("seeds"))
    request.set_nodes(nodes)
    request.set_options(options)
    return request


def split_inputs(inputs: Any) -> SplitInputs:
    """Those that go by position, and those that go by name."""
    if inputs is None or isinstance(inputs, Mapping):
        return (), inputs or {}
    return inputs if isinstance(inputs, list | tuple) else [inputs], {}
