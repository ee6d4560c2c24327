"""The process: flags, keys, and stopping."""

import json
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from service import DEVICES, PATIENCE_S, PROGRAM, Response, environment, wait_for

RELU = {"inputs": {"x": [-1, 2]}}


@pytest.fixture
def run_program(tmp_path):
    """Runs tensorpostd to its end."""
    defaults = {"LISTEN": "127.0.0.1:0", "DEVICES": "cpu", "DATA_DIR": str(tmp_path / "data")}

    def run(*flags, **variables):
        env = environment(**{f"TENSORPOST_{k}": v for k, v in (defaults | variables).items()})
        command = [PROGRAM, *map(str, flags)]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)

    return run


def test_help_and_version(run_program):
    assert "--max-body" in run_program("--help").stdout
    assert run_program("--version").stdout.startswith("tensorpostd 0.")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--lisen", "x"], "the nearest is --listen"),
        (["--max-body", "lots"], "like 512MiB"),
        (["--max-body=-1"], "above zero"),
        (["--threads", "0"], "from 1 to"),
        (["--listen"], "needs a value"),
        (["--listen", "8000"], "HOST:PORT"),
        (["--listen", "127.0.0.1:70000"], "HOST:PORT"),
        (["--api-key", ""], "empty"),
        (["--api-key", "k", "--no-auth"], "contradicts"),
        (["--tls-cert", "cert.pem"], "go together"),
        (["--log-format", "xml"], "text|json"),
        (["--drain-delay", "-1"], "give seconds"),
        (["--replica", "a b"], "letters, digits"),
        (["--allow-origin", "*"], "every web page"),
        (["--allow-origin", "app.example.com"], "give a scheme"),
        (["--allow-host", "https://gpu.example.com"], "give a name"),
    ],
)
def test_a_bad_flag_is_explained(run_program, flags, words):
    result = run_program(*flags)
    assert result.returncode == 2 and words in result.stderr


def test_a_variable_stands_for_a_flag_that_is_not_given(start_server, run_program):
    env = {"TENSORPOST_MAX_BODY": "0.5KiB"}
    start_server(env=env).post("/v1/run", bytes(600)).error(413, "512")
    start_server("--max-body=100", env=env).post("/v1/run", bytes(600)).error(413, "100")
    assert "TENSORPOST_THREADS" in run_program(THREADS="many").stderr


def test_the_data_directory_follows_xdg(run_program, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))
    assert run_program(DATA_DIR="", DEVICES="abacus").returncode == 1
    assert (tmp_path / "xdg/tensorpost/tensors").is_dir()


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", ":0"])
def test_an_open_address_needs_a_key(run_program, address):
    result = run_program("--listen", address)
    assert result.returncode == 1 and "--api-key" in result.stderr and "--no-auth" in result.stderr


def test_a_port_in_use_is_explained_and_a_directory_in_use_is_shared(start_server, run_program):
    server = start_server()
    server.put_array("kept", np.arange(3))
    taken = run_program("--listen", f"127.0.0.1:{server.port}")
    assert taken.returncode == 1 and "in use" in taken.stderr
    assert start_server(data_dir=server.data_dir).get_array("kept").tolist() == [0, 1, 2]
    assert server.get_array("kept").tolist() == [0, 1, 2]


def test_health_check(start_server, run_program):
    server = start_server("--api-key", "secret")
    assert run_program("--health-check", LISTEN=f"0.0.0.0:{server.port}").returncode == 0
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        result = run_program("--health-check", "--listen", f"127.0.0.1:{silent.getsockname()[1]}")
    assert result.returncode == 1 and "no answer" in result.stderr


def test_a_key_is_required_and_never_shown(start_server):
    server = start_server("--api-key", "right-secret")
    for key in (None, "wrong-secret", "right-secre", "right-secret2"):
        response = server.with_key(key).post("/v1/ops/relu", RELU)
        assert response.error(401)["code"] == "unauthenticated" and b"secre" not in response.body
        assert response.headers["WWW-Authenticate"] == "Bearer"
    server.get("/nowhere").error(401)
    server.get("/v2/health/ready").ok()
    server.post("/v1/ops/relu", RELU, {"authorization": "bearer  right-secret"}).ok()
    with server.socket() as connection:
        connection.sendall(b"POST /v1/run HTTP/1.1\r\nHost: x\r\nContent-Length: 99999\r\n\r\n")
        Response.receive(connection).error(401)
    assert "secret" not in server.log()
    assert b"secret" not in Path(f"/proc/{server.process.pid}/cmdline").read_bytes()


def test_stored_names_are_private_to_a_key(start_server, tmp_path):
    keys = tmp_path / "keys"
    keys.write_bytes(b"\xef\xbb\xbfann-secret\r\n# a comment\r\n\r\n  bob-secret")
    first = start_server("--api-keys", keys)
    first.with_key("ann-secret").put_array("weight", np.array([1.0]))
    first.with_key("ann-secret").put_array("only-anns", np.array([2.0]))
    first.with_key("bob-secret").put_array("weight", np.array([3.0]))
    first.stop()

    server = start_server("--api-keys", keys, data_dir=first.data_dir)
    ann, bob = server.with_key("ann-secret"), server.with_key("bob-secret")
    assert (ann.get_array("weight"), bob.get_array("weight")) == (1, 3)
    assert bob.tensor_names() == ["weight"]
    assert "only-anns" not in bob.get("/v1/tensors/only-ann").error(404)["error"]
    bob.post("/v1/ops/relu", {"inputs": ["@only-anns"]}).error(404)
    bob.delete("/v1/tensors/only-anns").error(404)
    assert ann.tensor_names() == ["only-anns", "weight"]
    assert not any(b"secret" in path.read_bytes() for path in server.data_dir.glob("tensors/*"))


@pytest.mark.parametrize(
    ("text", "words"), [("# none\n", "holds no key"), ("good\nann secret\n", "line 2")]
)
def test_a_bad_key_file_stops_the_start(run_program, tmp_path, text, words):
    (tmp_path / "keys").write_text(text)
    result = run_program("--api-keys", tmp_path / "keys")
    assert result.returncode == 1 and words in result.stderr and "secret" not in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_a_request_in_flight_finish(start_server, number):
    server = start_server()
    body = json.dumps(RELU).encode()
    with server.socket() as uploading, server.socket() as probing, server.socket() as idle:
        head = f"POST /v1/ops/relu HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n"
        uploading.sendall(head.encode() + b"Expect: 100-continue\r\n\r\n")
        assert uploading.recv(100).startswith(b"HTTP/1.1 100")
        server.process.send_signal(number)
        wait_for(lambda: "stopping" in server.log(), "the drain to begin")

        probing.sendall(b"GET /v2/health/ready HTTP/1.1\r\nHost: x\r\n\r\n")
        assert Response.receive(probing).error(503)["ready"] is False
        uploading.sendall(body)
        response = Response.receive(uploading)
        assert response.ok()["outputs"][0]["data"] == [0, 2]
        assert response.headers["Connection"] == "close"
        assert idle.recv(1) == b""
    assert server.process.wait(PATIENCE_S) == 0


def test_stopping_under_load_gives_whole_answers(start_server):
    server = start_server(devices=DEVICES)
    answers = []

    def keep_asking(number):
        connection = server.connect()
        while True:
            connection.request("POST", "/v1/ops/relu", json.dumps({"inputs": {"x": [number]}}))
            response = Response.read(connection.getresponse())
            assert response.ok()["outputs"][0]["data"] == [number]
            answers.append(number)
            if response.headers["Connection"] == "close":
                return

    with server.socket() as holding, ThreadPoolExecutor(8) as pool:
        # An unfinished request keeps the drain open until every client has had its last answer.
        holding.sendall(b"POST /v1/run HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n")
        clients = [pool.submit(keep_asking, number) for number in range(8)]
        wait_for(lambda: len(set(answers)) == 8, "every client to be at work")
        server.process.terminate()
        for client in clients:
            client.result()
    assert server.process.wait(PATIENCE_S) == 0
