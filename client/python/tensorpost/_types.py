"""The names that annotations use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict

from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from ._graph import Value
    from ._stored import StoredInput


class HasArray(Protocol):
    """NumPy's arrays, PyTorch's tensors, pandas' tables and handles of stored tensors."""

    def __array__(self) -> Any: ...


class TorchType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


TensorLike: TypeAlias = (
    "HasArray | complex | str | bytes | Sequence[Any] | Mapping[str, Any] | StoredInput | Value"
)
# A NumPy array, a PyTorch tensor or a handle: the inputs and the options decide which.
Array: TypeAlias = Any
Datatype: TypeAlias = "DTypeLike | TorchType | int"
Integers: TypeAlias = "int | Sequence[int] | HasArray"
Numbers: TypeAlias = "float | Sequence[float] | HasArray"
Inputs: TypeAlias = "Mapping[str, TensorLike | None] | Sequence[TensorLike | None]"


class Parameters(TypedDict, total=False):
    """How the server runs a request."""

    precision: Literal["native", "tf32", "fp16", "bf16", "fp8", "int8"]
    strict: bool
    algorithm: str
    autotune: Literal["auto", "now", "off"]
    deterministic: bool
    devices: Sequence[int]
    workspace_limit: int
    timeout_ms: float
    priority: int
    fusion: bool
    cuda_graph: bool
    batching: bool
    report: Literal["summary", "steps", "profile", "none"]


class Options(Parameters, total=False):
    """The keywords of every call that runs something."""

    outputs: Sequence[str | Value | Mapping[str, Any]] | str | Value | int | None
    seeds: Mapping[str, TensorLike] | None
    repeat: int | Mapping[str, Any] | None
    store: str | Mapping[str, str] | None
    ttl_s: float | None
    persist: bool
    arrays: Literal["numpy", "torch"] | None
    replica: str | None
    id: str | int | None
    parameters: Mapping[str, Any] | None


PARAMETER_NAMES = Parameters.__optional_keys__
OPTION_NAMES = Options.__optional_keys__
