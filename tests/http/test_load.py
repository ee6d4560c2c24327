"""Many clients at once, on a server that is short of memory or of places in its queue."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest


@pytest.mark.parametrize("precision", ["native", "bf16"])
def test_a_run_that_fits_alone_is_never_refused_for_memory(start_server, precision):
    """The device holds two of the six weights, and every one is wanted by a queued job."""
    server = start_server("--memory-limit", "12MiB", devices="cpu-sim")
    for layer in range(6):
        server.put_array(f"w{layer}", np.full((1024, 1024), layer, np.float32))

    def keep_running(layer):
        for rows in [1, 2, 3] * 2:
            body = {
                "inputs": [[[1] * 1024] * rows, f"@w{layer}"],
                "parameters": {"precision": precision, "autotune": "now"},
            }
            data = server.post("/v1/ops/Linear", body).ok()["outputs"][0]["data"]
            assert data == [1024 * layer] * 1024 * rows

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(keep_running, range(6)))
