"""Routing, and what the server makes of a request's head and body."""

import gzip
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from service import HEADER_LENGTH, Response, wait_for

RELU = {"inputs": {"x": [-1, 2]}}
MIB = 1 << 20


def relu_of(response):
    return response.ok()["outputs"][0]["data"]


def test_probes(server):
    assert server.get("/v2/health/live").ok() == {"live": True}
    assert server.get("/v2/health/ready?probe=1").ok() == {"ready": True}
    head = server.request("HEAD", "/v2/health/ready")
    assert (head.status, head.body) == (200, b"")


def test_devices(start_server):
    reply = start_server("--memory-limit", "64MiB", devices="cpu,cpu").get("/v1/devices").ok()
    assert len(reply["devices"]) == 2
    for device in reply["devices"]:
        assert device["name"].startswith("cpu") and device["model"] and device["versions"]
        assert device["memory"].keys() == {"total", "limit", "in_use", "cached"}
        assert device["memory"]["limit"] == 64 * MIB
        assert (device["jobs_in_flight"], device["plans"], device["plan_bytes"]) == (0, 0, 0)
    assert 0 < reply["host_memory"]["resident"] <= reply["host_memory"]["peak"]


def test_a_trailing_slash_and_the_content_type_are_ignored(server):
    assert relu_of(server.post("/v1/ops/relu/", RELU, {"Content-Type": "image/png"})) == [0, 2]
    assert "tensors" in server.get("/v1/tensors/").ok()


@pytest.mark.parametrize(
    ("method", "path", "nearest"),
    [
        ("POST", "/v1/op/relu", "POST /v1/ops/{op}"),
        ("POST", "/run", "POST /v1/run"),
        ("PUT", "/v1/tensor/a/b/c", "PUT /v1/tensors/{name}"),
        ("GET", "/health", "GET /v2/health/live"),
        ("GET", "/v1/device", "GET /v1/devices"),
        ("GET", "/v1/health/ready", "GET /v2/health/ready"),
    ],
)
def test_a_wrong_path_gets_the_nearest_route(server, method, path, nearest):
    assert server.request(method, path).error(404, nearest, "/openapi.json")["code"] == "not_found"


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [("GET", "/v1/run", "POST"), ("POST", "/v1/tensors/x", "GET, HEAD, PUT, DELETE")],
)
def test_a_wrong_method_gets_those_allowed(server, method, path, allowed):
    response = server.request(method, path)
    response.error(405, allowed)
    assert response.headers["Allow"] == allowed


def test_a_query_must_mean_something(server):
    server.post("/v1/ops/relu?precision=fp16", RELU).error(400, "precision")
    server.get("/v1/tensors/x?fromat=npy").error(400, "fromat", "format")
    server.get("/v1/tensors/x?format=npy&format=json").error(400, "twice")
    server.get("/v1/tensors/x?format=csv").error(400, "csv", "npy")


def test_an_unknown_compression_is_refused(server):
    body = gzip.compress(json.dumps(RELU).encode())
    server.post("/v1/ops/relu", body, {"Content-Encoding": "br"}).error(400, "br", "gzip")


@pytest.mark.parametrize("second", ["Transfer-Encoding: chunked", "Content-Length: 3"])
def test_a_body_with_two_lengths_is_refused(server, second):
    with server.socket() as connection:
        head = f"POST /v1/run HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n{second}\r\n\r\n"
        connection.sendall(head.encode())
        assert Response.receive(connection).status == 400


def test_a_chunked_body_grows(server):
    array = np.arange(100_000, dtype=np.float32)
    body = json.dumps({"inputs": {"x": array.tolist()}}).encode()
    chunks = (body[at : at + 7001] for at in range(0, len(body), 7001))
    assert relu_of(server.post("/v1/ops/relu", chunks)) == array.tolist()


def test_a_body_past_the_limit_is_refused(start_server):
    server = start_server("--max-body", "1KiB")
    with server.socket() as connection:
        connection.sendall(b"POST /v1/run HTTP/1.1\r\nHost: x\r\nContent-Length: 1025\r\n\r\n")
        Response.receive(connection).error(413, "1025", "1024", "--max-body")
    # This client reads nothing until it has sent everything.
    server.post("/v1/run", bytes(32 * MIB)).error(413)
    server.post("/v1/run", iter([bytes(1000)] * 5)).error(413)
    assert relu_of(server.post("/v1/ops/relu", json.dumps(RELU).ljust(1024))) == [0, 2]


def test_a_connection_outlives_errors(server):
    connection = server.connect()
    connection.connect()
    first = connection.sock
    for method, path, body, status in [
        ("GET", "/nowhere", None, 404),
        ("POST", "/v1/ops/relu", "{", 400),
        ("GET", "/v1/tensors/routes/none", None, 404),
        ("POST", "/v1/ops/relu", json.dumps(RELU), 200),
    ]:
        connection.request(method, path, body)
        assert Response.read(connection.getresponse()).status == status
        assert connection.sock is first
    connection.close()


def test_pipelined_requests_are_answered_in_order(server):
    put = "PUT /v1/tensors/routes/piped HTTP/1.1\r\nHost: x\r\nContent-Length: 3\r\n\r\n[{}]"
    get = "GET /v1/tensors/routes/piped HTTP/1.1\r\nHost: x\r\n\r\n"
    last = "GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
    with server.socket() as connection, connection.makefile("rb") as replies:
        connection.sendall(("".join(put.format(i) + get for i in range(5)) + last).encode())
        assert re.findall(rb'"data":\[(\d)\]', replies.read()) == [b"%d" % i for i in range(5)]


def test_a_client_that_half_closes_gets_its_reply(server):
    with server.socket() as connection:
        connection.sendall(b"PUT /v1/tensors/routes/half HTTP/1.1\r\nHost: x\r\n")
        connection.sendall(b"Content-Length: 3\r\n\r\n[1]")
        connection.shutdown(socket.SHUT_WR)
        assert Response.receive(connection).ok()["tensors"][0]["name"] == "routes/half"


def test_aborted_uploads_store_nothing_and_are_closed(start_server):
    server = start_server()
    connections = [server.socket() for _ in range(20)]
    for connection in connections:
        head = b"PUT /v1/tensors/cut HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n"
        connection.sendall(head + b"[1]" + b" " * 5000)
        connection.shutdown(socket.SHUT_WR)
    for connection in connections:
        with connection:
            assert connection.recv(1) == b""
    assert server.tensor_names() == []


def test_clients_that_leave_before_their_replies_do_no_harm(server):
    body = json.dumps({"inputs": {"x": [1.5] * 50_000}}).encode()
    for _ in range(10):
        with server.socket() as connection:
            head = f"POST /v1/ops/relu HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
            connection.sendall(head.encode() + body)
    assert relu_of(server.post("/v1/ops/relu", RELU)) == [0, 2]
    wait_for(
        lambda: not any(d["jobs_in_flight"] for d in server.get("/v1/devices").ok()["devices"]),
        "the jobs to end",
    )


def test_overload_is_a_429_with_retry_after(start_server):
    server = start_server("--queue-limit", 1)
    server.put_array("w", np.ones((512, 512), np.float32))
    body = {"inputs": ["@w", "@w"], "outputs": [{"name": "Y", "store": "y"}]}

    def some_refusal():
        with ThreadPoolExecutor(8) as pool:
            responses = list(pool.map(lambda _: server.post("/v1/ops/matmul", body), range(16)))
        assert {response.status for response in responses} <= {200, 429}
        return next((response for response in responses if response.status == 429), None)

    refusal = wait_for(some_refusal, "a 429")
    assert refusal.error(429)["code"] == "busy" and int(refusal.headers["Retry-After"]) >= 1
    server.post("/v1/ops/matmul", body).ok()


def test_a_large_binary_run(server):
    array = np.random.default_rng(1).standard_normal(4 * MIB, np.float32)
    tensor = {"datatype": "FP32", "shape": [array.size]}
    tensor["parameters"] = {"binary_data_size": array.nbytes}
    head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    response = server.post("/v1/ops/relu", head + array.tobytes(), {HEADER_LENGTH: len(head)})
    response.ok()
    assert response.binary == np.maximum(array, 0).tobytes()
