"""The Python package: kept connections, keys, TLS, retries and replicas."""

import json
import multiprocessing
import pickle
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from python_balancer import Balancer, wire
from service import ROOT, Server

import tensorpost
from tensorpost import _transport

CODES = {
    "invalid_argument": (400, tensorpost.InvalidArgument),
    "unsupported": (400, tensorpost.Unsupported),
    "unauthenticated": (401, tensorpost.Unauthenticated),
    "forbidden": (403, tensorpost.Forbidden),
    "not_found": (404, tensorpost.NotFound),
    "method_not_allowed": (405, tensorpost.MethodNotAllowed),
    "conflict": (409, tensorpost.Conflict),
    "too_large": (413, tensorpost.TooLarge),
    "busy": (429, tensorpost.Busy),
    "internal": (500, tensorpost.Internal),
    "unavailable": (503, tensorpost.Unavailable),
    "deadline_exceeded": (504, tensorpost.DeadlineExceeded),
    "out_of_memory": (507, tensorpost.OutOfMemory),
    "of_a_newer_server": (418, tensorpost.Error),
}


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between tries, which are not sat through."""
    asked = []
    monkeypatch.setattr(_transport, "time", SimpleNamespace(sleep=asked.append))
    for name in ("URL", "API_KEY", "CA_FILE"):
        monkeypatch.delenv(f"TENSORPOST_{name}", raising=False)
    return asked


@pytest.fixture
def balancer(server):
    with Balancer({"a": server}, prefix="/behind/a/path") as running:
        yield running


class SecureServer(Server):
    def log(self):
        """So that its port is found."""
        return super().log().replace("https://", "http://")


def refusing(code, headers=None):
    body = json.dumps({"error": "no", "code": code}).encode()
    return lambda _: wire(CODES[code][0], body, {"Connection": "close"} | (headers or {}))


def losing_the_reply(forward):
    return forward()[:-1]


def check_negation(client, start, count=10):
    for number in range(start, start + count):
        assert client.neg(np.int64([number])).tolist() == [-number]


def test_one_connection_is_kept_through_errors(balancer):
    client = tensorpost.Client(balancer.url + "/")
    check_negation(client, 0, 2)
    with pytest.raises(tensorpost.InvalidArgument):
        client.neg([1], typo=1)
    client.tensors.put("python/kept connection", [1]).numpy()
    assert len({seen.peer_port for seen in balancer.seen}) == 1


def test_threads_share_a_client(server):
    client = tensorpost.Client(server.url)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda start: check_negation(client, start), range(0, 80, 10)))
    assert client.last_report is None


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_child_opens_its_own_connection(balancer):
    client = tensorpost.Client(balancer.url, retries=0)
    check_negation(client, 0, 1)
    child = multiprocessing.get_context("fork").Process(target=check_negation, args=(client, 1, 1))
    child.start()
    child.join()
    check_negation(client, 2, 1)
    before, childs, after = (seen.peer_port for seen in balancer.seen)
    assert child.exitcode == 0 and before == after != childs


def test_keys_and_limits(start_server, monkeypatch):
    server = start_server("--api-key", "the-secret", "--max-body", "1MiB")
    large = np.zeros(32 << 20, np.uint8)  # it is refused while it is still being sent
    with pytest.raises(tensorpost.Unauthenticated):
        tensorpost.Client(server.url, retries=0).identity(large)
    monkeypatch.setenv("TENSORPOST_URL", server.url.removeprefix("http://"))
    monkeypatch.setenv("TENSORPOST_API_KEY", "the-secret\n")
    client = tensorpost.Client(retries=0)
    with pytest.raises(tensorpost.TooLarge):
        client.identity(large)
    assert b"the-secret" not in pickle.dumps(client) and "the-secret" not in repr(client)
    check_negation(pickle.loads(pickle.dumps(client)), 0, 1)
    with pytest.raises(ValueError, match="one line") as caught:
        tensorpost.Client(api_key="the-secret\r\nHost: b")
    assert "the-secret" not in str(caught.value)


def test_a_pickled_client_works_in_a_new_process(start_server):
    client = tensorpost.Client(start_server("--api-key", "k").url, api_key="k")
    command = [
        sys.executable,
        "-c",
        "import pickle, sys; print(pickle.load(sys.stdin.buffer).neg(2))",
    ]
    printed = subprocess.check_output(
        command, input=pickle.dumps(client), cwd=ROOT / "client/python"
    )
    assert float(printed) == -2


@pytest.mark.parametrize("url", ["ftp://a", "http://", "http://a:b", "http://me:word@a", "a/?b=1"])
def test_a_bad_address_is_refused_at_once(url):
    with pytest.raises(ValueError):
        tensorpost.Client(url)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls(tmp_path, request, monkeypatch, pauses):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    server = SecureServer(tmp_path, "--tls-cert", certificate, "--tls-key", key, "--max-body", "2M")
    request.addfinalizer(server.stop)
    url = f"https://127.0.0.1:{server.port}"
    with pytest.raises(tensorpost.ConnectionFailed, match="TENSORPOST_CA_FILE"):
        tensorpost.Client(url).neg([1])
    with pytest.raises(tensorpost.ConnectionFailed, match="mismatch"):
        tensorpost.Client(f"https://localhost:{server.port}", ca_file=certificate).neg([1])
    monkeypatch.setenv("TENSORPOST_CA_FILE", str(certificate))
    client, x = tensorpost.Client(url), np.arange(100_000.0)
    assert (
        np.array_equal(client.neg(x), -x) and len(list(client.stream_op("Neg", 1, repeat=3))) == 3
    )
    with pytest.raises(tensorpost.TooLarge):
        client.identity(np.zeros(32 << 20, np.uint8))
    assert not pauses


def test_each_code_has_its_exception(balancer):
    client = tensorpost.Client(balancer.url, retries=0)
    for code, (status, kind) in CODES.items():
        balancer.faults.append(refusing(code, {"X-Request-Id": "r1"}))
        with pytest.raises(tensorpost.Error) as caught:
            client.neg([1])
        error = caught.value
        assert (type(error), error.code, error.status, error.request_id) == (
            kind,
            code,
            status,
            "r1",
        )


def test_a_refusal_is_tried_again_with_growing_pauses(balancer, pauses):
    client = tensorpost.Client(balancer.url)
    proxys = wire(503, b"<html>No server</html>", {"Content-Length": None})
    balancer.faults += [refusing("busy"), lambda _: proxys, refusing("busy", {"Retry-After": 2})]
    assert client.neg([1]).tolist() == [-1]
    assert 0.05 <= pauses[0] <= 0.1 <= pauses[1] <= 0.2 and 2.2 <= pauses[2] <= 2.4
    balancer.faults += [refusing("busy")] * 5
    with pytest.raises(tensorpost.Busy):
        client.neg([1])
    assert not balancer.faults


def test_after_a_lost_reply_only_what_is_safe_is_sent_again(balancer):
    client = tensorpost.Client(balancer.url)
    count = client.tensors.put("python/tries", 0)
    graph = tensorpost.Graph()
    before = graph.input("count", count)
    graph.update(before, graph.output(before + 1))
    model = client.models.put("python/counter", graph)
    for safe in (lambda: client.neg(count), count.numpy, lambda: client.tensors.put("python/p", 1)):
        balancer.faults += [losing_the_reply, lambda _: wire(502, b"", {"Connection": "close"})]
        safe()
        assert not balancer.faults
    unsafe = [
        lambda: client.add(count, 1, store=count.name),
        lambda: client.run(graph),
        model.run,
        client.models[model.name].run,
        lambda: client.submit_op("Neg", 1),
    ]
    for call in unsafe:
        balancer.faults.append(losing_the_reply)
        with pytest.raises(tensorpost.ConnectionFailed):
            call()
    assert count.numpy() == 4
    balancer.faults.append(lambda _: wire(503, b"upstream reset", {"Connection": "close"}))
    with pytest.raises(tensorpost.Unavailable):
        model.run()
    balancer.faults.append(refusing("unavailable"))
    model.run()
    assert count.numpy() == 5


def test_a_connection_that_closed_while_idle_is_not_used(start_server, pauses):
    first = start_server()
    client = tensorpost.Client(first.url)
    client.neg([1])
    first.kill()
    with pytest.raises(tensorpost.ConnectionFailed, match="cannot reach"):
        client.neg([1], store="never sent")
    assert len(pauses) == 4 and not client.ready()


def test_replies_in_other_forms(balancer):
    def rechunked(forward):
        head, body = forward().split(b"\r\n\r\n", 1)
        head = head.replace(b"\r\nContent-Length", b"\r\nTransfer-Encoding: chunked\r\nWas", 1)
        chunks = b"".join(b"1;note\r\n%c\r\n" % byte for byte in body)
        return b"HTTP/1.1 100 Continue\r\n\r\n" + head + b"\r\n\r\n" + chunks + b"0\r\nA: b\r\n\r\n"

    for fault in (rechunked, lambda forward: forward().replace(b"\nContent-Length", b"\nWas", 1)):
        balancer.faults.append(fault)
        check_negation(tensorpost.Client(balancer.url, retries=0), 5, 1)
    for reply in (b"SSH-2.0\r\n", wire(200, b"<html>"), wire(200, b"", {"Content-Length": -1})):
        balancer.faults.append(lambda _, reply=reply: reply)
        with pytest.raises(tensorpost.ConnectionFailed, match="not (HTTP|JSON|a size)"):
            tensorpost.Client(balancer.url).neg([1])


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = tensorpost.Client(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.01)
        with pytest.raises(tensorpost.Timeout):
            client.neg([1])


def test_results_and_jobs_go_back_to_their_replica(start_server):
    with Balancer({name: start_server("--replica", name) for name in "ab"}) as balancer:
        client = tensorpost.Client(balancer.url)
        on_a, on_b = client.neg([1], store="x"), client.neg([2], store="y")
        job = client.submit_op("Neg", [3], store="z")
        client.neg([4], store="lasting", persist=True)
        assert [seen.replica for seen in balancer.seen] == [None] * 4
        assert (on_a.replica, on_b.replica, job.replica) == ("a", "b", "a")
        assert client.tensors["lasting"].replica is None
        (z,) = job.result()
        for _ in range(2):
            assert client.add(on_a, z).tolist() == [-4] and client.neg("@y").tolist() == [2]
            assert tensorpost.Client(balancer.url).neg(on_b).tolist() == [2]
            assert client.tensors.get("y").tolist() == [-2]
            assert client.neg([1], store="x").replica == "a"
        with pytest.raises(tensorpost.Conflict, match="'x' on a and 'y' on b"):
            client.add(on_a, on_b)
        assert client.neg([5], store="w", replica="b").replica == "b"
        client.tensors.delete("y")
        client.tensors.put("x", [1])
        assert [seen.replica for seen in balancer.seen[-2:]] == ["b", "a"]
        assert client.tensors["x"].replica is None and client.tensors["y"].replica is None
