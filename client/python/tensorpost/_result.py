"""What a run gives back: its outputs, and the server's report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._types import Array

if TYPE_CHECKING:
    from ._graph import Value

T = TypeVar("T")


def simplified(name: str) -> str:
    """The server matches an op's names without regard to case or underscores."""
    return name.replace("_", "").lower()


class Outputs(Generic[T]):
    """Values in order and by name: `a, b = outputs`, `outputs["labels"]` or `outputs.labels`."""

    def __init__(self, names: Sequence[str], values: Sequence[T]) -> None:
        self._names = names
        self._values = values

    def keys(self) -> list[str]:
        return list(self._names)

    def items(self) -> list[tuple[str, T]]:
        return list(zip(self._names, self._values, strict=True))

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[T]:
        return iter(self._values)

    def __contains__(self, name: object) -> bool:
        return getattr(name, "name", name) in self._names

    def __getitem__(self, key: int | str | Value) -> T:
        if isinstance(key, int):
            return self._values[key]
        name = key if isinstance(key, str) else key.name
        if name not in self._names:
            raise KeyError(f"there is no output {name!r}, only {self.keys()}")
        return self._values[self._names.index(name)]

    def __getattr__(self, name: str) -> T:
        """`topk(...).values` finds `Values`."""
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._names:
            return self[name]
        for known, value in self.items():
            if simplified(known) == simplified(name):
                return value
        raise AttributeError(f"there is no output {name!r}, only {self.keys()}")

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.items())
        return f"{type(self).__name__}({listed})"


class Report(Mapping[str, Any]):
    """What ran, as the server tells it. Each key is also an attribute."""

    device: str
    timing_us: dict[str, float]
    precision: dict[str, Any]
    algorithms: list[dict[str, Any]]
    step_count: int
    batch_size: int
    plan: str
    cuda_graph: str
    memory_bytes: int
    steps: Sequence[dict[str, Any]] = ()
    warnings: Sequence[str] = ()

    def __init__(self, fields: dict[str, Any]) -> None:
        self.__dict__ = fields

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __repr__(self) -> str:
        return f"Report({vars(self)})"

    def __str__(self) -> str:
        lines = [f"{self.device}: plan {self.plan}, batch of {self.batch_size}"]
        lines.append(", ".join(f"{phase} {us:,.1f} us" for phase, us in self.timing_us.items()))
        for step in self.algorithms:
            how = f"{step['algorithm']} ({step['provider']}, {step['precision']})"
            lines.append(f"{step['count']} x {' + '.join(step['ops'])}: {how}")
        return "\n".join([*lines, *self.warnings])


class Result(Outputs[Array]):
    """A run's outputs. One that was stored is a handle. `steps` counts those of a `repeat`."""

    def __init__(
        self,
        names: Sequence[str],
        values: Sequence[Array],
        reply: Mapping[str, Any],
        replica: str | None,
        request_id: str | None,
    ) -> None:
        super().__init__(names, values)
        self.report = Report(reply["report"]) if "report" in reply else None
        self.steps: int | None = reply.get("steps")
        self.id: str | int | None = reply.get("id")
        self.replica = replica
        self.request_id = request_id


class Step(Outputs[Array]):
    """The outputs of one step of a stream, which counts them from 0."""

    def __init__(self, names: Sequence[str], values: Sequence[Array], step: int) -> None:
        super().__init__(names, values)
        self.step = step
