"""Event loops that poll brief jobs, as they do beside a GPU, and clients that leave meanwhile."""

import json
import random
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from loops import counting, streaming
from operating import head, metrics
from service import Response, npy_bytes, wait_for

CLIENTS, ROUNDS = 6, 150


@pytest.fixture
def spinning(start_server):
    server = start_server("--spin", "on", "--threads", 2)
    server.put_array("wide", np.ones(1 << 15, np.float32))
    return server


def addition(number, is_long):
    """The body of a run, and its answer."""
    nodes = [{"op": "Add", "inputs": ["a", "b"], "outputs": ["sum"]}]
    nodes += [{"op": "ReduceMax", "inputs": ["sum"], "outputs": ["y"]}]
    inputs = {"a": [float(number)], "b": "@wide" if is_long else [1.0]}
    return json.dumps({"inputs": inputs, "nodes": nodes}).encode(), [number + 1]


def stay(server, seed):
    rng = random.Random(seed)
    with closing(server.connect()) as connection:
        for _ in range(ROUNDS):
            body, answer = addition(rng.randrange(1000), is_long=rng.random() < 0.1)
            response = server.request_on(connection, "POST", "/v1/run", body, None)
            assert response.ok()["outputs"][0]["data"] == answer


def reset(server, seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        body, _ = addition(0, is_long=rng.random() < 0.3)
        with server.socket() as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.sendall(head("POST /v1/run", f"Content-Length: {len(body)}") + body)
            time.sleep(rng.uniform(0, 0.0006))


def test_brief_and_long_jobs_each_get_their_own_answer(spinning):
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(stay, [spinning] * CLIENTS, range(CLIENTS)))


def test_connections_that_break_harm_nobody_and_leave_nothing(spinning):
    reset(spinning, 0)
    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(each, spinning, 1) for each in (reset, stay, reset)]
    for client in clients:
        client.result()
    in_flight = 'tensorpost_jobs_in_flight{device="0"}'
    wait_for(lambda: metrics(spinning)[in_flight] == 0, "the jobs to end")


def test_a_loop_that_has_gone_to_sleep_wakes_for_each_event(spinning):
    for _ in range(3):
        time.sleep(0.01)
        with streaming(spinning, counting(300, stream=True)) as events:
            assert [name for name, _ in events] == ["step"] * 300 + ["done"]


@pytest.mark.parametrize("seed", range(3))
def test_a_large_body_in_uneven_pieces_arrives_whole(spinning, seed):
    rng = np.random.default_rng(seed)
    array = rng.integers(256, size=(5 << 20) + seed, dtype=np.uint8)
    body, sent = npy_bytes(array), 0
    with spinning.socket() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(head("PUT /v1/tensors/large", f"Content-Length: {len(body)}"))
        while sent < len(body):
            size = int(rng.choice([1, 15, 63, 64, 65, 4097, 300_001]))
            connection.sendall(body[sent : sent + size])
            sent += size
            time.sleep(0.0003)
        Response.receive(connection).ok()
    np.testing.assert_array_equal(spinning.get_array("large"), array)


def test_it_stops_while_a_connection_is_open(spinning):
    with closing(spinning.connect()) as connection:
        spinning.request_on(connection, "GET", "/v2/health/live", None, None).ok()
        spinning.stop()
    assert spinning.process.returncode == 0
