"""Many clients at once, on a server that is short of memory or of places in its queue."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from service import wait_for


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


def send_storing_run(server, source, name):
    body = json.dumps({"inputs": [source], "outputs": [{"name": "Y", "store": name}]})
    connection = server.socket()
    head = f"POST /v1/ops/relu HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall((head + body).encode())
    return connection


def test_a_job_is_dropped_when_its_client_goes_but_not_when_it_half_closes(start_server):
    server = start_server("--lanes", 1)

    def await_jobs(running, queued):
        def counts():
            [device] = server.get("/v1/devices").ok()["devices"]
            return device["jobs_in_flight"] - device["jobs_queued"], device["jobs_queued"]

        wait_for(lambda: counts() == (running, queued), f"{running} running, {queued} queued")

    # The lane waits in opening this tensor's file, which has become a pipe with no writer.
    server.put_array("gate", np.ones(4, np.float32))
    [pack] = server.data_dir.glob("tensors/*.pack")
    pack.unlink()
    os.mkfifo(pack)
    with send_storing_run(server, "@gate", "never"):
        await_jobs(running=1, queued=0)
        with send_storing_run(server, [1], "stayed") as staying:
            staying.shutdown(socket.SHUT_WR)
            with send_storing_run(server, [1], "left"):
                await_jobs(running=1, queued=2)
            await_jobs(running=1, queued=1)
            os.close(os.open(pack, os.O_WRONLY))
            await_jobs(running=0, queued=0)
    assert server.tensor_names() == ["gate", "stayed"]


def test_a_block_that_rounds_up_past_the_limit_blames_the_limit(start_server):
    server = start_server("--memory-limit", 2**20 + 2**16)
    body = {"inputs": [[1]], "attributes": {"shape": [2**18 + 1]}}
    server.post("/v1/ops/Expand", body).error(507, "raise --memory-limit")
