"""Draws the headline rows as SVG: how many times as fast as its peer each one is."""

from html import escape

from table import Row, figure

WIDTH, LINE, MARGIN = 880, 26, 16
BAR_START, BAR_ROOM, BAR_HEIGHT = 300, 320, 16
AHEAD, BEHIND, INK = "#2b7a4b", "#b3402e", "#24292f"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(row: Row, ratio: float, top: int, scale: float) -> list[str]:
    length, baseline = ratio * scale, top + BAR_HEIGHT - 3
    figures = f"{ratio:.2f} x ({figure(row.ours, row.unit)}; {figure(row.peer, row.unit)})"
    return [
        text(BAR_START - 8, baseline, row.headline, "end"),
        f'<rect x="{BAR_START}" y="{top}" width="{length:.1f}" height="{BAR_HEIGHT}" '
        f'fill="{AHEAD if ratio >= 1 else BEHIND}"/>',
        text(BAR_START + max(length, scale) + 8, baseline, figures),
    ]


def chart(rows: list[Row], device: str) -> str:
    shown = [(row, row.ratio) for row in rows if row.headline and row.ratio]
    scale = BAR_ROOM / max([1, *(ratio for _, ratio in shown)])
    first = MARGIN + 2 * LINE
    last = first + LINE * len(shown)
    height, peer = last + LINE + MARGIN, BAR_START + scale
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(MARGIN, MARGIN + 12, "tensorpost's speed over its peer's (ours; the peer's)"),
        text(MARGIN, MARGIN + 30, f"On {device}"),
    ]
    for index, (row, ratio) in enumerate(shown):
        lines += bar(row, ratio, first + LINE * index, scale)
    lines += [
        f'<path d="M{peer:.1f} {first - 4}V{last}" stroke="{INK}" stroke-dasharray="3"/>',
        text(peer, last + 14, "the peer", "middle"),
    ]
    return "\n".join([*lines, "</svg>\n"])
