"""Loops that stream their steps as server-sent events."""

import base64
import json
import socket
from contextlib import ExitStack

import numpy as np
import pytest
from loops import (
    FOREVER,
    arrays,
    counting,
    last,
    memory_in_use,
    node,
    streaming,
    tensor,
    with_host_op,
)
from service import DEVICES, wait_for


@pytest.mark.parametrize("change", [dict, with_host_op])
def test_steps_come_in_order_and_then_the_end(server, change):
    request = counting(300, ["y", last("x")], stream=True) | {"id": "mine"}
    with streaming(server, change(request)) as events:
        *steps, (name, done) = events
    assert [(name, data["step"]) for name, data in steps] == [("step", i) for i in range(300)]
    assert [arrays(data) for _, data in steps] == [{"y": i + 1} for i in range(300)]
    assert (name, done["steps"], done["id"], arrays(done)["x"]) == ("done", 300, "mine", 299)
    assert "y" not in arrays(done) and done["report"]["algorithms"]


@pytest.mark.parametrize("size", [0, 1, 2, 3, 100_000])
def test_raw_bytes_come_as_base64(server, size):
    x = np.arange(size).astype(np.uint8)
    request = counting(2, x=tensor(x), stream=True) | {"parameters": {"binary_data_output": True}}
    with streaming(server, request) as events:
        found = [data["outputs"][0]["base64"] for name, data in events if name == "step"]
    assert found == [base64.b64encode(x + step).decode() for step in (1, 2)]


def test_an_error_is_a_status_before_the_first_step_and_an_event_after_it(server):
    request = {
        "inputs": {"table": [5, 6]},
        "nodes": [node("Gather", "table repeat.index", "y")],
        "repeat": {"count": 9, "stream": True},
    }
    with streaming(server, request) as events:
        *steps, (name, error) = events
    assert [arrays(data)["y"] for _, data in steps] == [5, 6]
    assert (name, error["code"]) == ("error", "invalid_argument") and "step 2" in error["error"]
    request["repeat"]["until"] = "y"
    server.post("/v1/run", request).error(400, "BOOL")


def test_a_stored_graph_streams_unless_told_not_to(server):
    server.put("/v1/models/events", counting(2, stream=True)).ok()
    with streaming(server, {}, "/v1/models/events/run") as events:
        assert [name for name, _ in events] == ["step", "step", "done"]
    reply = server.post("/v1/models/events/run", {"repeat": {"stream": False}}).ok()
    assert arrays(reply)["y"].tolist() == [1, 2]


@pytest.mark.parametrize("stream", [True, False])
def test_hanging_up_cancels(start_server, stream):
    server = start_server(devices=DEVICES)
    server.put_array("w", np.zeros(1 << 18, np.float32))
    request = counting(FOREVER, [last("y")], x={"from": "@w", "update": "y"}, stream=stream)
    connection = server.connect()
    connection.request("POST", "/v1/run", json.dumps(request))
    wait_for(lambda: memory_in_use(server) > 2 << 20, "the loop to start")
    connection.close()
    wait_for(lambda: memory_in_use(server) < 2 << 20, "the loop to end")
    assert not server.get_array("w").any()


def test_a_client_that_does_not_read_holds_the_loop_back(server):
    request = counting(FOREVER, x=[0] * 20_000, stream=True) | {"parameters": {"timeout_ms": 700}}
    with streaming(server, request) as events:
        server.post("/v1/run", counting(FOREVER, [last("y")]) | {"parameters": {"timeout_ms": 800}})
        *steps, (name, error) = events
    assert (name, error["code"]) == ("error", "deadline_exceeded")
    assert len(steps) < 500  # what 1 MiB and the sockets hold


def test_a_client_that_has_only_finished_sending_gets_every_step(server):
    body = json.dumps(counting(3, stream=True))
    with server.socket() as connection:
        head = f"POST /v1/run HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        connection.shutdown(socket.SHUT_WR)
        assert any(line.startswith(b"event: done") for line in connection.makefile("rb"))


def test_many_endless_loops_starve_nobody(server):
    """They are more than the driver has threads for brief jobs."""
    server.put_array("events/x", np.zeros(1 << 16, np.float32))
    request = counting(FOREVER, ["x"], x="@events/x", feed={}, stream=True)
    with ExitStack() as stack:
        for _ in range(34):
            stack.enter_context(
                streaming(server, request | {"parameters": {"binary_data_output": True}})
            )
        reply = server.post("/v1/run", with_host_op(counting(3))).ok()
    assert arrays(reply)["y"].tolist() == [1, 2, 3]
