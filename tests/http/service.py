"""Starts tensorpostd for a test, and speaks HTTP to it."""

import http.client
import io
import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.parse
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("TENSORPOSTD", str(ROOT / "build/bin/tensorpostd"))
DEVICES = os.environ.get("TEST_DEVICES", "cpu")
PATIENCE_S = 120
HEADER_LENGTH = "Inference-Header-Content-Length"
needs_sources = pytest.mark.skipif(not (ROOT / "api").exists(), reason="a bundle has no sources")


def wait_for(condition, what):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def environment(**variables):
    """This process's environment, without the server's own settings, plus `variables`."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TENSORPOST_")}
    return inherited | variables


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def tensor_path(name):
    return "/v1/tensors/" + urllib.parse.quote(name)


def refuse_constant(token):
    raise AssertionError(f"the reply holds a bare {token}, which is not JSON")


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def read(cls, response):
        return cls(response.status, response.headers, response.read())

    @classmethod
    def receive(cls, connection):
        """Reads one reply from a bare socket."""
        response = http.client.HTTPResponse(connection)
        response.begin()
        return cls.read(response)

    @property
    def text_size(self):
        return int(self.headers.get(HEADER_LENGTH, len(self.body)))

    @property
    def binary(self):
        """The raw bytes that follow the JSON, in the binary extension."""
        return self.body[self.text_size :]

    def json(self):
        return json.loads(self.body[: self.text_size], parse_constant=refuse_constant)

    def ok(self):
        """Requires success, and returns the JSON."""
        assert self.status == 200, self.body[:1000]
        return self.json()

    def error(self, status, *mentions):
        """Requires the interface's error with this status and these words, and returns it."""
        assert self.status == status, self.body[:1000]
        assert self.headers["Content-Type"] == "application/json"
        reply = self.json()
        assert isinstance(reply["error"], str) and isinstance(reply["code"], str)
        words = " ".join(map(str, reply.values())).lower()
        for word in mentions:
            assert word.lower() in words, reply
        return reply


class Client:
    """Each request has its own connection, so threads can share a client."""

    def __init__(self, port, key=None):
        self.port = port
        self.key = key

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def with_key(self, key):
        return Client(self.port, key)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE_S)

    def request(self, method, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            return self.request_on(connection, method, path, body, headers)

    def request_on(self, connection, method, path, body, headers):
        """A dict or list is sent as JSON, a str as UTF-8, and an iterator of bytes in chunks."""
        if isinstance(body, dict | list):
            body = json.dumps(body)
        if isinstance(body, str):
            body = body.encode()
        authorization = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        connection.request(method, path, body, authorization | (headers or {}))
        return Response.read(connection.getresponse())

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def put(self, path, body, headers=None):
        return self.request("PUT", path, body, headers)

    def delete(self, path):
        return self.request("DELETE", path)

    def put_array(self, name, array):
        return self.put(tensor_path(name), npy_bytes(array)).ok()

    def get_array(self, name):
        response = self.get(tensor_path(name) + "?format=npy")
        assert response.status == 200, response.body[:1000]
        return np.load(io.BytesIO(response.body))

    def tensor_names(self):
        return [tensor["name"] for tensor in self.get("/v1/tensors").ok()["tensors"]]


class Server(Client):
    """A running tensorpostd, whose log and data are under `directory`."""

    program = PROGRAM

    def __init__(self, directory, *flags, devices="cpu", data_dir=None, env=None):
        self.data_dir = Path(data_dir or directory / "data")
        self.log_path = directory / "log"
        command = [self.program, "--listen", "127.0.0.1:0", "--devices", devices]
        command += ["--data-dir", str(self.data_dir), *map(str, flags)]
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=environment(**(env or {}))
            )
        self.killed = False
        try:
            super().__init__(wait_for(self._logged_port, "the server to listen"))
        except BaseException:
            self.kill()
            raise

    def _logged_port(self):
        assert self.process.poll() is None, f"the server did not start:\n{self.log()}"
        found = re.search(r"listening on http://\S+:(\d+)\s", self.log())
        return found and int(found[1])

    def log(self):
        return self.log_path.read_text(errors="replace")

    def kill(self):
        self.killed = True
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Requires a clean exit, which a sanitizer's report prevents."""
        if self.killed:
            return
        self.process.send_signal(signal.SIGTERM)
        try:
            code = self.process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            self.kill()
            code = "a hang"
        assert code == 0, f"the server ended with {code}:\n{self.log()[-20000:]}"
