"""A loop's steps, as the server sends them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ._errors import ConnectionFailed, error_from
from ._request import Request
from ._result import Result, Step
from ._runner import Runner


class Stream(Iterator[Step]):
    """Iterate for the steps. Closing it before the end cancels the loop, which then stores
    nothing, so use it in a `with` block if you may leave early."""

    def __init__(self, runner: Runner, request: Request) -> None:
        request.document["repeat"] = request.document.get("repeat", {}) | {"stream": True}
        self._runner = runner
        self._writes, self._torch_device = request.footprint.writes, request.torch_device
        self._connection, self._response = runner.transport.open(runner.message(request))
        self._lines = self._response.lines()
        self._is_open = True
        self._result: Result | None = None

    def _next_event(self) -> tuple[bytes, Any]:
        name, data = b"", b""
        with self._runner.transport.receiving():
            for line in self._lines:
                key, _, value = line.partition(b":")
                if key == b"event":
                    name = value.strip()
                elif key == b"data":
                    data += value
                elif not line.strip():
                    if name in (b"step", b"done", b"error"):
                        return name, json.loads(data)
                    name, data = b"", b""
        raise ConnectionFailed("the stream ended before its loop did")

    def __next__(self) -> Step:
        if not self._is_open:
            raise StopIteration
        runner, response = self._runner, self._response
        try:
            name, event = self._next_event()
            if name == b"step":
                return Step(*runner.outputs(event, response, self._torch_device), event["step"])
            if name == b"error":
                error = error_from(event, None)
                error.request_id = response.header(b"x-request-id")
                raise error
            self._result = runner.result(event, response, self._writes, self._torch_device)
        except BaseException:
            self.close()
            raise
        self._is_open = False
        runner.transport.release(self._connection, response)
        raise StopIteration

    def result(self) -> Result:
        """Skips the steps that are left. Has the outputs that are `last` or stored."""
        for _ in self:
            pass
        if self._result is None:
            raise ValueError("the stream was closed, or failed, before its loop ended")
        return self._result

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._connection.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
