"""Reading a CSV file, beside pandas."""

import tempfile
import time
from collections.abc import Callable

import numpy as np
from learning_rows import tables
from services import Bench, BenchError, Request
from table import Row

KINDS = ["apple", "pear", "quince", "sour cherry"]


def csv_text(megabytes: int) -> bytes:
    """A block of rows as pandas writes them, repeated: counts, measurements and a label."""
    import pandas as pd

    random, rows = np.random.default_rng(0), 10_000
    columns = {f"count {i}": random.integers(0, 10_000, rows) for i in range(4)}
    frame = pd.DataFrame(
        columns | {f"x{i}": random.normal(0, 50, rows).round(4) for i in range(16)}
    )
    frame["kind"] = random.choice(KINDS, rows)
    header, block = frame.to_csv(index=False).encode().split(b"\n", 1)
    return bytes(header + b"\n" + block * round(megabytes * 1e6 / len(block)))


def times_ms(work: Callable[[], object], runs: int) -> list[float]:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append((time.perf_counter() - started) * 1000)
    return times


def csv(bench: Bench) -> list[Row]:
    import pandas as pd

    text = csv_text(bench.size(gpu=200, cpu=20))
    request = Request("/v1/tensors/bench/table?format=csv&label=kind", [text], method="PUT")
    with tables(bench, {}) as stored, tempfile.NamedTemporaryFile() as file:
        stored.shapes |= dict.fromkeys(["table", "table/y", "table/classes"], ())
        ours = times_ms(lambda: bench.ours.send(request), 3)
        x, y = stored.get("table"), stored.get("table/y")
        file.write(text)
        file.flush()
        frames = []
        peer = min(times_ms(lambda: frames.append(pd.read_csv(file.name)), 2))
    kinds = frames[0].pop("kind").map({kind: code for code, kind in enumerate(KINDS)})
    if not np.array_equal(x, frames[0].to_numpy(np.float32)) or not np.array_equal(y, kinds):
        raise BenchError("the table differs from pandas'")
    work = f"reading a CSV of {len(text) / 1e6:.0f} MB"
    notes = [
        f"{len(x):,} x {x.shape[1]}, sent, read and synced to disk; the first {ours[0]:,.0f} ms"
    ]
    return [Row(work, "ms", min(ours), peer, peer / min(ours), "1 x", min(ours) <= peer, notes)]


ROWS = {"csv": csv}
