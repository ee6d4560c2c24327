"""Sends a run's request and reads its result, be it at once, as a stream or as a job."""

from __future__ import annotations

import base64
import math
import threading
from collections.abc import Callable, Mapping
from typing import Any

from ._arrays import from_json, read_array
from ._http import Response
from ._replicas import Replicas
from ._request import Request
from ._result import Report, Result
from ._stored import Tensors
from ._transport import Message, Transport, read_json, replica_of


class _Latest(threading.local):
    report: Report | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Latest, ()


class Runner:
    """What a client shares with its models, streams and jobs."""

    def __init__(self, transport: Transport, parameters: Mapping[str, Any]) -> None:
        self.transport = transport
        self.replicas = Replicas()
        self.tensors = Tensors(transport, self.replicas)
        self.latest = _Latest()
        self._parameters = parameters

    def message(self, request: Request) -> Message:
        if self._parameters:
            request.document["parameters"] = {**self._parameters, **request.document["parameters"]}
        return request.message(request.replica or self.replicas.choose(request.footprint))

    def run(self, request: Request) -> Result:
        def read(response: Response) -> Result:
            reply = read_json(response)
            return self.result(reply, response, request.footprint.writes, request.torch_device)

        return self.transport.call(self.message(request), read)

    def outputs(
        self, reply: Mapping[str, Any], response: Response, torch_device: Any
    ) -> tuple[list[str], list[Any]]:
        names: list[str] = []
        values: list[Any] = []
        for output in reply["outputs"]:
            names.append(output["name"])
            if "stored" in output:
                values.append(self.tensors._handle(output, self.replicas.of(output["stored"])))
            elif "base64" in output:
                values.append(read_array(output, _from_base64(output["base64"]), torch_device))
            elif "data" in output:
                values.append(from_json(output))
            else:
                values.append(read_array(output, response.fill, torch_device))
        return names, values

    def result(
        self,
        reply: Mapping[str, Any],
        response: Response,
        writes: Mapping[str, float],
        torch_device: Any,
    ) -> Result:
        replica = replica_of(response)
        stored = {each["stored"]: math.inf for each in reply["outputs"] if "stored" in each}
        if stored or writes:  # a stored graph may have stores that the request does not show
            self.replicas.note(stored | dict(writes), replica)
        names, values = self.outputs(reply, response, torch_device)
        result = Result(names, values, reply, replica, response.header(b"x-request-id"))
        self.latest.report = result.report
        return result


def _from_base64(text: str) -> Callable[[memoryview], None]:
    def fill(target: memoryview) -> None:
        target[:] = base64.b64decode(text)

    return fill
