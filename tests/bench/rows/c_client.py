"""What the C client adds to a small request, over a bare libcurl call."""

import json
import os
import subprocess

from services import Bench, BenchError
from table import Row

MOST_ADDED_US = 10


def c_client(bench: Bench) -> list[Row]:
    url = f"http://127.0.0.1:{bench.ours.port}"
    done = subprocess.run(
        [str(bench.programs / "bench_client"), url, str(bench.size(gpu=20000, cpu=5000))],
        env=os.environ | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise BenchError(done.stderr)
    medians = json.loads(done.stdout)
    ours, bare = medians["ours_us"], medians["bare_us"]
    work = "4 KiB each way: the C client beside bare libcurl, median"
    met = ours - bare <= MOST_ADDED_US
    notes = [f"the client adds {ours - bare:.1f} us"]
    return [Row(work, "us", ours, bare, bare / ours, f"+{MOST_ADDED_US} us", met, notes)]


ROWS = {"c_client": c_client}
