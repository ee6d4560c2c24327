"""A circuit or a contraction is one step of a plan, yet it ends once nobody wants its result.

Left alone, each request here would take a CPU many minutes.
"""

import json
from contextlib import contextmanager

import numpy as np
import pytest
from loops import ASYNC, REPLAYING, node
from service import DEVICES, Server, wait_for

QUBITS = 20
LAYER = "".join(f"rx(a) q[{i}]; cx q[{i}], q[{(i + 7) % QUBITS}];" for i in range(QUBITS))
PROGRAM = f"OPENQASM 3; input float a; qubit[{QUBITS}] q;" + 25 * LAYER
CIRCUIT = {
    "inputs": {"angles": "@angles"},
    "nodes": [
        node("Circuit", "angles", "", qasm=PROGRAM, observables=["Z" * QUBITS])
        | {"outputs": ["", "", "y"]}
    ],
    "parameters": {"algorithm": "state_vector"},
}
# Every pair of its four indices meets, so no order is cheap.
CONTRACTION = {
    "inputs": {"m": "@square"},
    "nodes": [node("Einsum", "m m m m m m", "y", equation="ab,ac,ad,bc,bd,cd->")],
    "parameters": {"workspace_limit": 2**26},
}
LONG = {"circuit": CIRCUIT, "contraction": CONTRACTION}


def put_inputs(server):
    server.put_array("angles", np.linspace(0, 1, 1000).reshape(-1, 1))
    server.put_array("square", np.ones((2048, 2048), np.float32))


@pytest.fixture(scope="module", params=sorted({DEVICES, REPLAYING}))
def host(request, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("long"), devices=request.param)
    put_inputs(server)
    yield server
    server.stop()


def within(timeout_ms, request):
    return request | {"parameters": request["parameters"] | {"timeout_ms": timeout_ms}}


def await_running(server, count):
    def counts():
        [device] = server.get("/v1/devices").ok()["devices"]
        return device["jobs_in_flight"], device["jobs_queued"]

    wait_for(lambda: counts() == (count, 0), f"{count} jobs to be running")


@contextmanager
def running(server, request):
    """The connection of a request that has reached a lane."""
    body = json.dumps(request)
    with server.socket() as connection:
        head = f"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        await_running(server, 1)
        yield connection


@pytest.mark.parametrize("name", LONG)
def test_a_client_that_leaves_or_a_deadline_ends_it(host, name):
    with running(host, LONG[name]):
        pass
    await_running(host, 0)
    storing = LONG[name] | {"outputs": [{"name": "y", "store": "never"}]}
    for request in (LONG[name], LONG[name] | {"repeat": {"count": 2}}, storing):
        error = host.post("/v1/run", within(200, request)).error(504)
        assert error["field"] == "parameters.timeout_ms"
    assert "never" not in host.tensor_names()


def test_a_job_is_cancelled_and_one_with_the_same_plan_keeps_its_own_deadline(host):
    path = host.post("/v1/run", CIRCUIT, ASYNC).headers["Location"]
    wait_for(lambda: host.get(path).ok()["state"] == "running", "the job to start")
    host.post("/v1/run", within(100, CIRCUIT)).error(504, "timeout_ms")
    assert host.get(path).ok()["state"] == "running"
    host.delete(path).ok()
    wait_for(lambda: host.get(path).ok()["state"] == "cancelled", "the job to end")


def test_a_deadline_or_a_client_that_leaves_ends_the_suppression_of_boxes(host):
    """Left alone, it is refused after 2^32 comparisons."""
    count = 100000
    host.put_array("boxes", np.tile(np.float32([0, 0, 1, 1]), (1, count, 1)))
    host.put_array("scores", np.ones((1, 1, count), np.float32))
    request = {
        "inputs": {"boxes": "@boxes", "scores": "@scores", "most": count, "threshold": 1.0},
        "nodes": [node("NonMaxSuppression", "boxes scores most threshold", "y")],
        "parameters": {},
    }
    with running(host, request):
        pass
    await_running(host, 0)
    error = host.post("/v1/run", within(200, request)).error(504)
    assert error["field"] == "parameters.timeout_ms"


def test_the_server_stops_cleanly_in_the_middle_of_one(start_server):
    server = start_server("--drain-timeout", 0, devices=DEVICES)
    put_inputs(server)
    with running(server, CIRCUIT):
        server.stop()
    assert "closing 1 requests" in server.log()
