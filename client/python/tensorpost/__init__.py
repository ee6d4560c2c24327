"""The Python client of tensorpost, which turns a GPU into a URL.

    client = tensorpost.Client("http://localhost:8000")
    client.softmax([[1, 2, 3]], axis=-1)

`tensorpost.sklearn`, `tensorpost.qiskit` and `tensorpost.cirq` need those libraries.
"""

from ._client import Client
from ._errors import (
    Busy,
    Cancelled,
    Conflict,
    ConnectionFailed,
    DeadlineExceeded,
    Error,
    Forbidden,
    Internal,
    InvalidArgument,
    MethodNotAllowed,
    NotFound,
    OutOfMemory,
    RunWarning,
    Timeout,
    TooLarge,
    Unauthenticated,
    Unavailable,
    Unsupported,
)
from ._graph import Graph, Value
from ._jobs import Job, Jobs
from ._models import Model, Models
from ._result import Outputs, Report, Result, Step
from ._stored import StoredInput, StoredTensor, Table, Tensors
from ._streams import Stream
from ._types import Options, Parameters, TensorLike
from ._version import __version__

__all__ = [
    "Busy",
    "Cancelled",
    "Client",
    "Conflict",
    "ConnectionFailed",
    "DeadlineExceeded",
    "Error",
    "Forbidden",
    "Graph",
    "Internal",
    "InvalidArgument",
    "Job",
    "Jobs",
    "MethodNotAllowed",
    "Model",
    "Models",
    "NotFound",
    "Options",
    "OutOfMemory",
    "Outputs",
    "Parameters",
    "Report",
    "Result",
    "RunWarning",
    "Step",
    "StoredInput",
    "StoredTensor",
    "Stream",
    "Table",
    "TensorLike",
    "Tensors",
    "Timeout",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "Unsupported",
    "Value",
    "__version__",
]
