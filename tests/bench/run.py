"""Measures tensorpost beside its peers, in one run, and prints a table.

It exits with 1 if a row could not be measured, but not for a missed target.
"""

import argparse
import importlib
import json
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from chart import chart
from services import Bench, BenchError
from table import Row, table

# The modules in rows/. Those after "models" need the cores that torch.compile takes until then.
GROUPS = ["products", "convolution", "attention", "recurrent", "bandwidth", "models"]
GROUPS += ["serving", "fusion", "memory", "overload"]
GROUPS += ["transfer", "starting", "protocol", "cameras"]
GROUPS += ["decoding", "training", "loops"]
GROUPS += ["fits", "forests", "embedding", "uploads"]
GROUPS += ["circuits", "networks"]
GROUPS += ["c_client", "python_package"]
Measure = Callable[[Bench], list[Row]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the built programs")
    parser.add_argument(
        "--device",
        default="cuda:0" if shutil.which("nvidia-smi") else "cpu",
        help="cuda:N, or cpu to try the benchmark out at small sizes",
    )
    parser.add_argument("--rows", default="", help="rows or groups, like latency,memory (all)")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    parser.add_argument("--chart", type=Path, help="draw the headline rows in this SVG file")
    parser.add_argument("--quick", action="store_true", help="leave out peers that are slow")
    return parser.parse_args()


def select(names: list[str]) -> dict[str, Measure]:
    groups = {group: importlib.import_module(f"rows.{group}").ROWS for group in GROUPS}
    known = [*groups, *(name for rows in groups.values() for name in rows)]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"there is no row '{unknown[0]}'; choose from {', '.join(known)}")
    return {
        name: measure
        for group, rows in groups.items()
        for name, measure in rows.items()
        if not names or name in names or group in names
    }


def set_up_torch(bench: Bench) -> str:
    """Returns the name of the device."""
    import torch  # slow, so it loads while the servers start

    torch.manual_seed(0)
    torch.set_num_threads(1)  # idle OpenMP threads spin, on cores that the servers need
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    if not bench.on_gpu:
        return f"{bench.device}, at reduced sizes that the targets are not meant for"
    torch.cuda.set_device(bench.device)
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"


def attempt(bench: Bench, name: str, measure: Measure) -> list[Row]:
    started = time.monotonic()
    try:
        rows = measure(bench)
    except Exception as error:  # whatever befalls one row, the others go on
        why = str(error) if isinstance(error, BenchError) else traceback.format_exc(limit=-4)
        time.sleep(0.5)  # for a dying server to finish
        rows = [Row(name, notes=[why, *bench.revive()])]
    print(f"{name} ({time.monotonic() - started:.1f} s)")
    print("".join(f"    {note}\n" for row in rows for note in row.notes), end="", flush=True)
    return rows


def main() -> int:
    arguments = parse_arguments()
    programs = arguments.bin.resolve()
    for program in (programs / name for name in ("tensorpostd", "bench_load", "bench_echo")):
        if not program.exists():
            sys.exit(f"{program} is missing; run make, or give its folder with --bin")
    bench = Bench(programs, arguments.device)
    bench.slow_peers = not arguments.quick
    rows: list[Row] = []
    try:
        device = set_up_torch(bench)
        selected = select(arguments.rows.replace(",", " ").split())
        importlib.import_module("compiled").start_for(bench, selected)
        for name, measure in selected.items():
            rows += attempt(bench, name, measure)
            if arguments.json:
                results = {"device": device, "rows": list(map(asdict, rows))}
                arguments.json.write_text(json.dumps(results, indent=2))
    finally:
        bench.stop()
    print(f"\nOn {device}:\n\n{table(rows)}")
    if arguments.chart:
        arguments.chart.write_text(chart(rows, device))
    return int(any(row.ours is None for row in rows))


if __name__ == "__main__":
    sys.exit(main())
