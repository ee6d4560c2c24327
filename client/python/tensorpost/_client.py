"""The client."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import quote

from ._errors import ConnectionFailed, Timeout, Unavailable, warn
from ._graph import Graph
from ._jobs import Job, Jobs, submit
from ._models import Models
from ._op_base import OpCall, gather_untyped
from ._ops import Ops
from ._request import graph_request, op_request
from ._result import Report, Result
from ._runner import Runner
from ._streams import Stream
from ._transport import Transport
from ._types import PARAMETER_NAMES, Array, Inputs, Options, Parameters, TensorLike

if TYPE_CHECKING:
    from typing_extensions import Unpack

Nodes: TypeAlias = Graph | Sequence[Mapping[str, Any]]


class Client(Ops[Array, Result]):
    """A tensorpost server, with every op as a method. Threads may share a client, and it works
    on after a fork or a pickle. It connects at its first request.

    `url`, `api_key` and `ca_file` default to TENSORPOST_URL, TENSORPOST_API_KEY and
    TENSORPOST_CA_FILE. `timeout` is the longest silence to sit through, in seconds. `parameters`,
    like `precision="bf16"`, apply to each run that does not give its own.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        connect_timeout: float = 10,
        retries: int = 4,
        **parameters: Unpack[Parameters],
    ) -> None:
        if unknown := sorted(parameters.keys() - PARAMETER_NAMES):
            raise TypeError(f"Client() got an unexpected keyword argument {unknown[0]!r}")
        authority = None if ca_file is None else os.fspath(ca_file)
        self._transport = Transport(url, api_key, authority, timeout, connect_timeout, retries)
        self._runner = Runner(self._transport, parameters)
        self.tensors = self._runner.tensors
        self.models = Models(self._runner)
        self.jobs = Jobs(self._runner)

    @property
    def url(self) -> str:
        return self._transport.url

    @property
    def last_report(self) -> Report | None:
        """That of this thread's latest result."""
        return self._runner.latest.report

    def _apply(self, call: OpCall, unwrap: bool) -> Any:
        result = self._runner.run(op_request(call))
        for warning in result.report.warnings if result.report is not None else ():
            warn(warning)
        return result[0] if unwrap and len(result) == 1 else result

    def op(self, name: str, /, *inputs: TensorLike | None, **keywords: Any) -> Result:
        """Runs any op that the server has. A keyword is an option by its name, an input if it is
        an array or a handle, and else an attribute. `inputs=` and `attributes=` say so outright."""
        return self._runner.run(op_request(gather_untyped(name, inputs, keywords)))

    def stream_op(self, name: str, /, *inputs: TensorLike | None, **keywords: Any) -> Stream:
        """As `op`, with a `repeat` whose steps arrive one by one."""
        return Stream(self._runner, op_request(gather_untyped(name, inputs, keywords)))

    def submit_op(self, name: str, /, *inputs: TensorLike | None, **keywords: Any) -> Job:
        """As `op`, but it returns at once."""
        return submit(self._runner, op_request(gather_untyped(name, inputs, keywords)))

    def run(self, nodes: Nodes, inputs: Inputs | None = None, **options: Unpack[Options]) -> Result:
        """Runs a Graph, or a list of nodes as a request's body has them."""
        return self._runner.run(graph_request(nodes, inputs, options))

    def stream(
        self, nodes: Nodes, inputs: Inputs | None = None, **options: Unpack[Options]
    ) -> Stream:
        """As `run`, with a `repeat` whose steps arrive one by one."""
        return Stream(self._runner, graph_request(nodes, inputs, options))

    def submit(self, nodes: Nodes, inputs: Inputs | None = None, **options: Unpack[Options]) -> Job:
        """As `run`, but it returns at once."""
        return submit(self._runner, graph_request(nodes, inputs, options))

    def ops(self) -> list[dict[str, Any]]:
        """The declarations of the server's ops."""
        return list(self._transport.get("/v1/ops")["ops"])

    def describe(self, op: str) -> dict[str, Any]:
        """One op's declaration: inputs, attributes, types, algorithms and an example."""
        return dict(self._transport.get(f"/v1/ops/{quote(op, '')}")["ops"][0])

    def devices(self) -> list[dict[str, Any]]:
        return list(self._transport.get("/v1/devices")["devices"])

    def ready(self) -> bool:
        """Whether the server can be reached and takes work. It asks once."""
        try:
            return bool(self._transport.get("/v2/health/ready", retries=0)["ready"])
        except (ConnectionFailed, Timeout, Unavailable):
            return False

    def close(self) -> None:
        """Closes the idle connections. A later request opens another."""
        self._transport.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Client:
        """Copies, such as scikit-learn's clones, share the connections."""
        return self

    def __repr__(self) -> str:
        return f"Client({self.url!r})"


@functools.lru_cache(16)
def _shared_client(url: str | None, *_settings: str | None) -> Client:
    return Client(url)


def client_for(given: Client | str | None) -> Client:
    """For the extras, which take a client, a URL or nothing. Equal settings share connections."""
    if isinstance(given, Client):
        return given
    if given is not None and not isinstance(given, str):
        raise TypeError(f"client is a tensorpost.Client or a URL, not {type(given).__name__}")
    settings = (os.environ.get(f"TENSORPOST_{name}") for name in ("URL", "API_KEY", "CA_FILE"))
    return _shared_client(given, *settings)
