"""Which replica holds the results that runs left on a device, so that requests go back to it."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from ._errors import Conflict


@dataclass(slots=True)
class Footprint:
    """The stored names that a request touches. One that ends in `/` is a folder of weights."""

    reads: dict[str, str | None] = field(default_factory=dict)  # the replica that a handle names
    writes: dict[str, float] = field(default_factory=dict)  # seconds on the device; 0 if persisted

    def write(self, name: str, persist: object = False, ttl_s: float | None = None) -> None:
        self.writes[name] = 0 if persist else ttl_s or math.inf

    def include(self, other: "Footprint") -> None:
        self.reads = other.reads | self.reads
        self.writes = other.writes | self.writes


class Replicas:
    """Takes no lock: each step is one operation on a dict."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[str, float]] = {}  # the replica, and when the name expires
        self._sweep_at = 1024

    def of(self, name: str) -> str | None:
        if not self._held:
            return None
        folders = (name[: at + 1] for at, letter in enumerate(name) if letter == "/")
        for candidate in (name, *folders):
            held = self._held.get(candidate)
            if held and held[1] > time.time():
                return held[0]
        return None

    def choose(self, footprint: Footprint) -> str | None:
        """A result is also replaced where it lies, or the old one would live on there."""
        if not footprint.reads and not footprint.writes:
            return None
        names = {self.of(name) or known: name for name, known in footprint.reads.items()}
        names.pop(None, None)
        if len(names) > 1:
            places = " and ".join(f"{name!r} on {replica}" for replica, name in names.items())
            raise Conflict(
                f"no one replica holds all that the request reads: {places}. "
                "Store them with persist=True, or on one replica with replica=..."
            )
        return next(filter(None, [*names, *map(self.of, footprint.writes)]), None)

    def note(self, writes: Mapping[str, float], replica: str | None) -> None:
        for name, seconds in writes.items():
            if replica and seconds:
                self._held[name] = (replica, time.time() + seconds)
            else:
                self.forget(name)
        if len(self._held) > self._sweep_at:
            self._sweep()

    def forget(self, name: str) -> None:
        self._held.pop(name, None)

    def _sweep(self) -> None:
        now = time.time()
        for name, (_, expiry) in self._held.copy().items():
            if expiry < now:
                self.forget(name)
        self._sweep_at = 1024 + 2 * len(self._held)
