"""A benchmark's outcome, and the table that shows them all."""

from dataclasses import dataclass, field


@dataclass
class Row:
    work: str
    unit: str = ""
    ours: float | None = None  # None if the row failed
    peer: float | None = None
    ratio: float | None = None  # above 1, ours is the better
    target: str = ""
    met: bool = False
    notes: list[str] = field(default_factory=list)
    floor: float | None = None  # the best that the machine allows, where a row works that out
    headline: str = ""  # its label in the chart, if it is shown there


def at_most(
    work: str,
    unit: str,
    ours: float,
    most: float,
    notes: list[str] | None = None,
    peer: float | None = None,
    floor: float | None = None,
) -> Row:
    ratio = peer / ours if ours and peer else None
    target = f"at most {most:g} {unit}"
    return Row(work, unit, ours, peer, ratio, target, ours <= most, notes or [], floor)


def figure(value: float | None, unit: str) -> str:
    if value is None:
        return "-"
    digits = 0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{digits}f} {unit}"


def cells(row: Row) -> list[str]:
    verdict = "FAILED" if row.ours is None else "yes" if row.met else "NO"
    figures = [figure(value, row.unit) for value in (row.ours, row.peer, row.floor)]
    return [row.work, *figures, figure(row.ratio, "x"), row.target, verdict]


def table(rows: list[Row]) -> str:
    """In Markdown."""
    lines = [["work", "ours", "peer", "floor", "ratio", "target", "met"], *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
