"""What the rows that compare kernels share: our side on stored tensors, and PyTorch's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import floors
import torch
from services import Bench, BenchError, Request
from table import Row
from timing import fetch, time_ours_us, time_queued_us, time_torch_us
from traffic import run_request, store

# Of the norm. Both sides round, so these are wider than a comparison with exact answers needs.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 3e-3, torch.bfloat16: 2e-2, torch.int32: 0}
TOLERANCES[torch.complex64] = TOLERANCES[torch.float32]
PARITY, SHARE_OF_COPY = 0.97, 0.85
Form = Callable[[], Sequence[torch.Tensor]]  # one way for PyTorch to compute our outputs
Node = dict[str, Any]


def node(op: str, inputs: str, output: str = "y", **attributes: Any) -> Node:
    return {"op": op, "inputs": inputs.split(), "outputs": [output], "attributes": attributes}


def normal(bench: Bench, dtype: torch.dtype, *shape: int, scale: float = 1) -> torch.Tensor:
    return (scale * torch.randn(shape, device=bench.torch_device)).to(dtype)


def dimensions(*sizes: int) -> str:
    return " x ".join(map(str, sizes))


@dataclass
class Timed:
    us: float
    notes: list[str]
    answers: Sequence[torch.Tensor] = ()
    report: Any = None
    request: Request | None = None


def time_forms(bench: Bench, forms: Mapping[str, Form]) -> Timed:
    """The time of the fastest form that PyTorch can run, and the first one's answers."""
    times, words = [], []
    answers: Sequence[torch.Tensor] = ()
    for name, form in forms.items():
        try:
            with bench.alone():
                answers = answers or [answer.detach() for answer in form()]
                times.append(time_torch_us(bench.on_gpu, form))
            words.append(f"{name} {times[-1]:,.1f} us")
        except RuntimeError as error:
            words.append(f"{name} failed ({str(error)[:80]!r})")
    if not times:
        raise BenchError(f"PyTorch: {', '.join(words)}")
    return Timed(min(times), [f"PyTorch: {', '.join(words)}"], answers)


def describe_step(step: Any) -> str:
    """With the best time that the tuner saw for each algorithm and provider."""
    best: dict[str, Any] = {}
    for entry in sorted(step.get("measured", []), key=lambda entry: entry["time_us"]):
        best.setdefault(f"{entry['algorithm']}/{entry['provider']}", entry)
    tried = ", ".join(f"{kind} #{e['choice']} {e['time_us']:,.0f}" for kind, e in best.items())
    return (
        f"  {step['time_us']:9,.1f} us {'+'.join(step['ops'])}: {step['algorithm']}/"
        f"{step['provider']} {step['precision']}{f' (tuner: {tried})' if tried else ''}"
    )


class Ours:
    """Runs graphs on tensors that it has stored, and stores their outputs."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.inputs: list[str] = []
        self.stored: set[str] = set()

    def time(self, nodes: list[Node], outputs: Sequence[str], **parameters: Any) -> Timed:
        read = {name for each in nodes for name in each["inputs"]}
        inputs = [name for name in self.inputs if name in read or name.endswith(".grad")]
        self.stored.update(outputs)

        def request(report: str) -> Request:
            return run_request(
                "/v1/run",
                {name: f"@bench/{name}" for name in inputs},
                nodes=nodes,
                outputs=[{"name": name, "store": f"bench/{name}"} for name in outputs],
                parameters={"autotune": "now", "report": report} | parameters,
            )

        with self.bench.alone():
            profiles = [self.bench.ours.send(request("profile")) for _ in range(2)]
            us, report = time_ours_us(self.bench, request("summary"))
        heading = f"ours{parameters or ''}: {us:,.1f} us, cuda_graph {report['cuda_graph']}"
        steps = map(describe_step, profiles[-1][0]["report"]["steps"])
        return Timed(us, [heading, *steps], report=report, request=request("none"))

    def checked(
        self, nodes: list[Node], outputs: str, answers: Sequence[torch.Tensor], **parameters: Any
    ) -> Timed:
        """Times the graph, and requires its outputs to be `answers`."""
        timed = self.time(nodes, outputs.split(), **parameters)
        for name, answer in zip(outputs.split(), answers, strict=True):
            difference = fetch(self.bench, f"bench/{name}", answer) - answer
            error = float(difference.abs().float().norm() / answer.abs().float().norm())
            timed.notes[0] += f", {name} off by {error:.1e}"
            if not error <= TOLERANCES[answer.dtype]:
                raise BenchError("\n    ".join([f"{name} differs from PyTorch's", *timed.notes]))
        return timed


@contextmanager
def stored(bench: Bench, tensors: Mapping[str, torch.Tensor]) -> Iterator[Ours]:
    """Afterwards neither side holds the memory."""
    ours = Ours(bench)
    try:
        for name, tensor in tensors.items():
            store(bench.ours, f"bench/{name}", tensor)
            ours.inputs.append(name)
        yield ours
    finally:
        for name in [*ours.inputs, *ours.stored]:
            with suppress(BenchError, OSError):  # a failed run stored nothing
                bench.ours.send(Request(f"/v1/tensors/bench/{name}", method="DELETE"))
        torch.cuda.empty_cache()


def speed_row(
    work: str, ours: Timed, peer: Timed, wanted: float, floor: float | None = None
) -> Row:
    ratio = peer.us / ours.us
    verdict = f"{wanted:g} x", ratio >= wanted, ours.notes + peer.notes
    return Row(work, "us", ours.us, peer.us, ratio, *verdict, floor)


def bandwidth_row(work: str, ours: Timed, peer: Timed, floor: float, wanted: float) -> Row:
    """`floor` is a copy's time for the same bytes, and `wanted` a share of its bandwidth."""
    share = floor / ours.us
    notes = [f"{work}: {share:.0%} of a copy's bandwidth", *ours.notes, *peer.notes]
    verdict = f"{wanted:.0%} of a copy", share >= wanted, notes
    return Row(work, "us", ours.us, peer.us, peer.us / ours.us, *verdict, floor)


def also_require(row: Row, target: str, is_met: bool) -> Row:
    return replace(row, target=f"{row.target}, {target}", met=row.met and is_met)


def race(
    bench: Bench,
    work: str,
    tensors: Mapping[str, torch.Tensor],
    nodes: list[Node],
    outputs: str,
    forms: Mapping[str, Form],
    operations: float,
    wanted: float = PARITY,
    also_queued: bool = False,
) -> list[Row]:
    """Our graph against the fastest of PyTorch's forms. The first tensor is an operand."""
    peer = time_forms(bench, forms)
    bits = 8 * next(iter(tensors.values())).element_size()
    floor = floors.device_us(bench, [*tensors.values(), *peer.answers], operations, bits)
    with stored(bench, tensors) as ours:
        timed = ours.checked(nodes, outputs, peer.answers)
        if also_queued and timed.request:
            with bench.alone():
                us = time_queued_us(bench, timed.request)
            timed.notes.append(f"wall time a run, with the lanes kept full: {us:,.1f} us")
    return [speed_row(work, timed, peer, wanted, floor)]
