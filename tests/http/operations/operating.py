"""What the tests of access, limits and monitoring share."""

import json
import re
import signal
from contextlib import contextmanager

import numpy as np
from service import Response, Server, wait_for

RELU = {"inputs": {"x": [-1, 2]}}


@contextmanager
def serving(tmp_path_factory, *flags, kind=Server, **settings):
    """A server for a fixture that a module's tests share."""
    server = kind(tmp_path_factory.mktemp("module"), *flags, **settings)
    try:
        yield server
    finally:
        server.stop()


def relu(client, headers=None):
    return client.post("/v1/ops/relu", RELU, headers)


def head(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def exchange(server, request):
    with server.socket() as connection:
        connection.sendall(request)
        return Response.receive(connection)


@contextmanager
def uploading(server, size, *headers, line="POST /v1/ops/relu"):
    """A connection whose request has been let in, and whose body is awaited."""
    with server.socket() as connection:
        connection.sendall(head(line, f"Content-Length: {size}", "Expect: 100-continue", *headers))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        yield connection


def padded_relu(size):
    return json.dumps(RELU).encode().ljust(size)


def hanging_run(server):
    """The path and the body of one step that takes many minutes, and cannot be cancelled."""
    server.put_array("x", np.zeros((1, 1, 2000, 2000), np.uint8))
    attributes = {"kernel_shape": [1000, 1000], "strides": 1}
    return "/v1/ops/MaxPool", {"inputs": ["@x"], "attributes": attributes}


def metrics(client):
    """Each sample's value, by its name and labels as they are written."""
    response = client.get("/metrics")
    assert response.status == 200, response.body
    samples = re.findall(r"^([^#\s].*) (\S+)$", response.body.decode(), re.MULTILINE)
    return {name: float(value) for name, value in samples}


def refusals(client, reason):
    return metrics(client)[f'tensorpost_refusals_total{{reason="{reason}"}}']


def reload(server):
    """Returns what the server logs of it."""
    before = len(server.log())
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in server.log()[before:], "the reload")
    return server.log()[before:]
