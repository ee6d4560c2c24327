"""Runs that go on without a connection: `client.jobs`, and the handles that it gives."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ._errors import Cancelled, Error, Timeout, error_from
from ._http import Response
from ._request import Request
from ._result import Result
from ._runner import Runner
from ._transport import Message, read_json, replica_of

FIRST_POLL_S = 0.002
LONGEST_POLL_S = 0.5


class Job:
    """`state` and `progress` are as last seen. It remembers its replica, also in a pickle."""

    def __init__(self, runner: Runner, id: str, replica: str | None) -> None:
        self.id = id
        self.replica = replica
        self.state = "queued"
        self.progress = 0.0
        self._runner = runner
        self._writes: Mapping[str, float] = {}
        self._torch_device: Any = None
        self._outcome: Result | Error | None = None

    def __repr__(self) -> str:
        return f"Job({self.id!r}, {self.state}, {self.progress:.0%})"

    def _message(self, method: str) -> Message:
        path = f"/v1/jobs/{quote(self.id, '')}"
        return Message(method, path, replica=self.replica, can_repeat=method == "GET")

    def _see(self, shown: Mapping[str, Any]) -> Job:
        self.state, self.progress = shown["state"], float(shown["progress"])
        if self.state == "cancelled":
            self._outcome = Cancelled(f"the job {self.id} was cancelled")
        return self

    def _read(self, response: Response) -> None:
        shown = read_json(response)
        self.replica = replica_of(response)
        if shown["state"] == "succeeded":
            reply = shown["result"]
            self._outcome = self._runner.result(reply, response, self._writes, self._torch_device)
        elif shown["state"] == "failed":
            self._outcome = error_from(shown["result"], shown["status"])
        self._see(shown)

    def done(self) -> bool:
        """Asks the server, and so brings `state` and `progress` up to date."""
        if self._outcome is None:
            self._runner.transport.call(self._message("GET"), self._read)
        return self._outcome is not None

    def result(
        self, timeout: float | None = None, *, on_progress: Callable[[float], object] | None = None
    ) -> Result:
        """Waits, and raises what the run would have. After a Timeout the job goes on."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        pause = FIRST_POLL_S
        while True:
            self.done()
            if on_progress:
                on_progress(self.progress)
            if isinstance(self._outcome, Error):
                raise self._outcome
            if self._outcome is not None:
                return self._outcome
            if (left := deadline - time.monotonic()) <= 0:
                raise Timeout(f"the job {self.id} is still {self.state} after {timeout:g} s")
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, LONGEST_POLL_S)

    def cancel(self) -> bool:
        """Returns whether it has stopped unfinished. A finished job keeps its result."""
        if not self.done():
            self.delete()
        return self.state == "cancelled"

    def delete(self) -> None:
        """Cancels it if it is unfinished, and else makes the server forget it."""
        self._see(self._runner.transport.call(self._message("DELETE"), read_json))


def submit(runner: Runner, request: Request) -> Job:
    def read(response: Response) -> Job:
        shown = read_json(response)
        return Job(runner, shown["id"], replica_of(response))._see(shown)

    message = runner.message(request)
    message.headers += "Prefer: respond-async\r\n"
    message.can_repeat = False
    job = runner.transport.call(message, read)
    job._writes, job._torch_device = request.footprint.writes, request.torch_device
    return job


class Jobs:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def get(self, id: str, *, replica: str | None = None) -> Job:
        """Behind a balancer, give the job's `replica` too."""
        job = Job(self._runner, id, replica)
        job.done()
        return job

    def list(self, *, replica: str | None = None) -> Sequence[Job]:
        """Those of the replica that answers, the oldest first."""

        def read(response: Response) -> Sequence[Job]:
            holder, listed = replica_of(response), read_json(response)["jobs"]
            return [Job(self._runner, shown["id"], holder)._see(shown) for shown in listed]

        return self._runner.transport.call(Message("GET", "/v1/jobs", replica=replica), read)
