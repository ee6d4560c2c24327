"""ONNX files and graphs that the server keeps: `client.models`, and the handles that it gives."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable
from urllib.parse import quote

from ._graph import Graph
from ._http import Bytes, Response
from ._jobs import Job, submit
from ._replicas import Footprint
from ._request import Request, SplitInputs, graph_request, split_inputs
from ._result import Result
from ._runner import Runner
from ._stored import File, file_bytes
from ._streams import Stream
from ._transport import Message, read_json
from ._types import OPTION_NAMES, Array, Inputs, Options, Parameters, TensorLike

if TYPE_CHECKING:
    from typing_extensions import Unpack


@runtime_checkable
class OnnxModel(Protocol):
    def SerializeToString(self) -> bytes: ...


def _path(name: str) -> str:
    if not name:
        raise ValueError("a model's name cannot be empty")
    return f"/v1/models/{quote(name, '')}"


def _is_input(keyword: str, value: object) -> bool:
    """A word is no tensor, so its keyword is a mistyped option."""
    is_word = isinstance(value, str) and not value.startswith("@")
    return keyword not in OPTION_NAMES and not is_word


class Model:
    """A stored model. `description` is the server's, from when the handle was made."""

    def __init__(
        self, runner: Runner, description: dict[str, Any], footprint: Footprint | None = None
    ) -> None:
        self.name: str = description["name"]
        self.description = description
        self._runner = runner
        self._path = _path(self.name)
        # An ONNX file touches no stored tensor. What a graph does is known only to who put it.
        is_onnx = "onnx" in description.get("platform", "")
        self._footprint = Footprint() if is_onnx else footprint

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    def _request(self, route: str, inputs: SplitInputs, options: Mapping[str, Any]) -> Request:
        request = Request(f"{self._path}/{route}")
        request.set_inputs(*inputs, options.get("seeds"))
        usual = [output["name"] for output in self.description.get("outputs", ())]
        request.set_options(options, [] if options.get("seeds") else usual)
        request.is_known = self._footprint is not None
        if self._footprint:
            request.footprint.include(self._footprint)
        return request

    def run(self, inputs: Inputs | None = None, **options: Unpack[Options]) -> Result:
        """`inputs` is a dict by name, or a list of the required ones in order."""
        return self._runner.run(self._request("run", split_inputs(inputs), options))

    def __call__(self, /, *inputs: TensorLike, **keywords: Any) -> Array:
        """Like `run`, with inputs in order or as keywords. A lone output is returned as itself."""
        named = {key: value for key, value in keywords.items() if _is_input(key, value)}
        options = {key: value for key, value in keywords.items() if key not in named}
        result = self._runner.run(self._request("run", (inputs, named), options))
        return result[0] if len(result) == 1 else result

    def stream(self, inputs: Inputs | None = None, **options: Unpack[Options]) -> Stream:
        return Stream(self._runner, self._request("run", split_inputs(inputs), options))

    def submit(self, inputs: Inputs | None = None, **options: Unpack[Options]) -> Job:
        return submit(self._runner, self._request("run", split_inputs(inputs), options))

    def calibrate(
        self,
        inputs: Inputs,
        method: Literal["minmax", "percentile", "entropy"] = "minmax",
        **parameters: Unpack[Parameters],
    ) -> dict[str, Any]:
        """Fixes the scales for `int8` and `fp8`, and returns what they cost. Calls add up."""
        request = self._request("calibrate", split_inputs(inputs), parameters)
        request.document["method"] = method
        request.is_known = False
        reply: dict[str, Any] = self._runner.transport.call(
            self._runner.message(request), read_json
        )
        return reply

    def onnx(self) -> bytes:
        """Downloads the file."""
        message = Message("GET", f"{self._path}?format=onnx")
        return self._runner.transport.call(message, Response.read)

    def delete(self) -> None:
        Models(self._runner).delete(self.name)


class Models:
    """What is put is on the server's disk before the call returns."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def _upload(self, name: str, body: Bytes, replica: str | None = None) -> Any:
        message = Message("PUT", _path(name), [body], replica=replica)
        return self._runner.transport.call(message, read_json)

    def put(
        self,
        name: str,
        model: File | OnnxModel | Graph | Mapping[str, Any],
        **defaults: Unpack[Options],
    ) -> Model:
        """Stores an ONNX file or a graph. A graph's runs take `defaults` where they give none."""
        if isinstance(model, Graph):
            request = graph_request(model, None, defaults, is_raw=False)
        elif isinstance(model, Mapping):
            options = {key: model[key] for key in model.keys() - {"nodes", "inputs"}} | defaults
            request = graph_request(model.get("nodes", []), model.get("inputs"), options, False)
        elif defaults:
            raise TypeError(f"only a graph has defaults, such as {next(iter(defaults))}")
        else:
            file = model.SerializeToString() if isinstance(model, OnnxModel) else model
            return Model(self._runner, self._upload(name, file_bytes(file)))
        return Model(self._runner, self._upload(name, request.text()), request.footprint)

    def put_tuned(self, name: str, model: Model | str, weights: str) -> Model:
        """Stores a copy of an ONNX model, with the weights that training left in a folder."""
        folder = weights.removeprefix("@")
        body = {"model": model if isinstance(model, str) else model.name, "weights": f"@{folder}"}
        replica = self._runner.replicas.of(f"{folder}/")
        return Model(self._runner, self._upload(name, json.dumps(body).encode(), replica))

    def delete(self, name: str) -> None:
        self._runner.transport.call(Message("DELETE", _path(name), can_repeat=False), read_json)

    def list(self) -> Sequence[Model]:
        listed = self._runner.transport.get("/v1/models")["models"]
        return [Model(self._runner, description) for description in listed]

    def __getitem__(self, name: str) -> Model:
        """Asks the server for its description, so keep the handle."""
        return Model(self._runner, self._runner.transport.get(_path(name)))

    def __iter__(self) -> Iterator[str]:
        return (model.name for model in self.list())
