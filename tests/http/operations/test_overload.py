"""The server's limits: sizes, memory, connections, the queue, and clients that are too slow."""

import gzip
import http.client
import json
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from loops import ASYNC, FOREVER, counting, last
from operating import (
    exchange,
    hanging_run,
    head,
    metrics,
    padded_relu,
    refusals,
    relu,
    serving,
    uploading,
)
from service import PATIENCE_S, Response, wait_for
from stored_files import drafts, taking_the_turn
from test_calibration import LAYER, calibrate, put

MIB = 1 << 20
HELD = 'tensorpost_upload_bytes{state="in_use"}'
PROBE = head("GET /v2/health/ready")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with serving(tmp_path_factory, "--max-body", "4MiB", "--upload-memory", "3MiB") as server:
        yield server


def chunk(size):
    return b"%x\r\n%s\r\n" % (size, b" " * size)


def has_news(connection, seconds=0):
    return bool(select.select([connection], [], [], seconds)[0])


def test_an_endless_chunked_body_is_refused_while_it_is_sent(small):
    with small.socket() as connection:
        connection.sendall(head("POST /v1/run", "Transfer-Encoding: chunked", "X-Request-Id: mine"))
        wait_for(lambda: connection.sendall(chunk(MIB)) or has_news(connection), "the refusal")
        response = Response.receive(connection)
    response.error(413, "--upload-memory")
    assert (response.headers["X-Request-Id"], response.headers["Connection"]) == ("mine", "close")
    assert metrics(small)[HELD] == 0


def test_uploads_share_a_budget(small):
    with uploading(small, 2 * MIB) as first:
        assert metrics(small)[HELD] == 2 * MIB
        response = exchange(small, head("PUT /v1/tensors/x", f"Content-Length: {2 * MIB}"))
        assert response.error(429, "--upload-memory") and response.headers["Retry-After"] == "1"
        small.post("/v1/ops/relu", padded_relu(2 * MIB)).error(429)
        small.post("/v1/ops/relu", iter([padded_relu(2 * MIB)])).error(429)
        packed = gzip.compress(padded_relu(2 * MIB))
        small.post("/v1/ops/relu", packed, {"Content-Encoding": "gzip"}).error(429)
        relu(small).ok()
        first.sendall(padded_relu(2 * MIB))
        Response.receive(first).ok()
    small.post("/v1/ops/relu", iter([padded_relu(3 * MIB)])).ok()
    small.post("/v1/ops/relu", padded_relu(3 * MIB + 1)).error(413, "--upload-memory")
    packed = gzip.compress(padded_relu(3 * MIB + 1))
    small.post("/v1/ops/relu", packed, {"Content-Encoding": "gzip"}).error(413, "--upload-memory")


def test_a_body_is_counted_until_its_upload_or_its_job_ends(small):
    with uploading(small, MIB):
        assert metrics(small)[HELD] == MIB
    wait_for(lambda: metrics(small)[HELD] == 0, "the aborted upload to be let go")
    body = json.dumps(counting(FOREVER, [last("y")])).ljust(MIB)
    location = small.post("/v1/run", body, ASYNC).headers["Location"]
    assert metrics(small)[HELD] == MIB
    small.delete(location).ok()
    wait_for(lambda: metrics(small)[HELD] == 0, "the job's body to be let go")


def test_many_refused_uploads_all_hear_why(small):
    with ExitStack() as stack:
        connections = [stack.enter_context(small.socket()) for _ in range(100)]
        for connection in connections:
            connection.sendall(head("POST /v1/run", f"Content-Length: {5 * MIB}") + bytes(1000))
        for connection in connections:
            Response.receive(connection).error(413, "--max-body")


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        (["Content-Length: 5", "Transfer-Encoding: chunked"], "both"),
        (["Content-Length: 0", "Content-Length: 44"], "twice"),
        (["Transfer-Encoding: chunked", "Transfer-Encoding: identity"], "twice"),
        (["Transfer-Encoding : chunked"], "space"),
        (["Content-Length\t: 44"], "space"),
        (["Transfer-Encoding: gzip, chunked"], "not supported"),
    ],
)
def test_a_doubtful_length_smuggles_no_second_request(small, headers, words):
    with small.socket() as connection:
        connection.sendall(head("POST /v1/run", *headers) + b"0\r\n\r\n" + PROBE)
        everything = connection.makefile("rb").read().decode()
    assert everything.startswith("HTTP/1.1 400") and words in everything
    assert "ready" not in everything


def test_a_head_has_a_limit(small):
    relu(small, {"Cookie": "a=" + "b" * 16000}).ok()
    relu(small, {"Padding": "b" * 33000}).error(431, "32768")
    assert exchange(small, head("GET /", "Padding: " + "b" * 66000)).status == 431


def test_past_the_limit_on_connections_only_probes_and_metrics_are_served(start_server):
    server = start_server("--max-connections", 2, "--threads", 1)
    with ExitStack() as stack:
        held = [stack.enter_context(uploading(server, 100)) for _ in range(2)]
        silent = [stack.enter_context(server.socket()) for _ in range(200)]
        wait_for(lambda: sum(map(has_news, silent)) == 200 - 128, "the oldest to make way")
        response = relu(server)
        response.error(429, "--max-connections")
        assert (response.headers["Retry-After"], response.headers["Connection"]) == ("1", "close")
        assert exchange(server, PROBE).ok() == {"ready": True}
        assert metrics(server)['tensorpost_connections{state="open"}'] == 2
        for connection in held:
            connection.sendall(padded_relu(100))
            Response.receive(connection).ok()
    wait_for(lambda: relu(server).status == 200, "room")


def test_a_full_queue_refuses_a_large_body_or_a_job_at_once(start_server):
    server = start_server("--queue-limit", 1)
    assert server.post(*hanging_run(server), ASYNC).status == 202
    exchange(server, head("POST /v1/run", f"Content-Length: {MIB}")).error(429, "in flight")
    relu(server, ASYNC).error(429, "in flight")
    relu(server).error(429)
    server.get("/v2/health/ready").ok()
    assert refusals(server, "queue") == 3
    server.kill()


def test_a_calibration_that_is_kept_does_not_ask_to_be_sent_again(start_server):
    server = start_server("--queue-limit", 1)
    put(server, "layer", LAYER)
    hanging = hanging_run(server)
    with ThreadPoolExecutor(1) as pool, taking_the_turn(server.data_dir):
        calibrating = pool.submit(calibrate, server, "layer", np.full((1, 16), 2))
        wait_for(lambda: drafts(server.data_dir), "the samples to have run")
        wait_for(lambda: server.post(*hanging, ASYNC).status == 202, "the queue to be filled")
    calibrating.result().error(500, "the samples are kept", "already has")
    server.kill()


def trickle(connection, pieces):
    """Sends a piece every tenth of a second until the server speaks or closes."""
    deadline = time.monotonic() + PATIENCE_S
    with suppress(ConnectionError):
        for piece in pieces:
            assert time.monotonic() < deadline, "the server has put up with it"
            if has_news(connection, 0.1):
                return
            connection.sendall(piece)


def is_closed(connection):
    with suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def slow_head(server, after_a_request):
    with server.socket() as connection:
        if after_a_request:
            connection.sendall(PROBE)
            Response.receive(connection).ok()
        connection.sendall(b"GET /")
        trickle(connection, iter(lambda: b"a", None))
        assert is_closed(connection)


def slow_body(server, piece):
    with uploading(server, MIB) as connection:
        trickle(connection, iter(lambda: piece, None))
        Response.receive(connection).error(408, "--min-rate")


def steady_body(server):
    with uploading(server, 30 * 4000) as connection:
        body = padded_relu(30 * 4000)
        trickle(connection, (body[at : at + 4000] for at in range(0, len(body), 4000)))
        Response.receive(connection).ok()


def stalled_reader(server):
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(head("GET /v1/tensors/large?format=npy"))
        reset = select.poll()
        reset.register(connection, select.POLLERR)
        assert reset.poll(PATIENCE_S * 1000)
        with pytest.raises((ConnectionResetError, http.client.IncompleteRead)):
            Response.receive(connection)


def idler(server):
    with server.socket() as connection:
        connection.sendall(PROBE)
        Response.receive(connection).ok()
        assert is_closed(connection)


def long_wait(server):
    request = counting(FOREVER, [last("y")]) | {"parameters": {"timeout_ms": 2500}}
    server.post("/v1/run", request).error(504)


def test_slow_clients_are_dropped_and_steady_ones_are_not(start_server):
    server = start_server("--client-timeout", 2)
    server.put_array("large", np.zeros(32 * MIB, np.uint8))
    clients = [(slow_head, False), (slow_head, True), (slow_body, b" "), (slow_body, b"")]
    clients += [(steady_body,), (stalled_reader,), (long_wait,)]
    with ThreadPoolExecutor(len(clients) + 1) as pool:
        results = [pool.submit(client, server, *rest) for client, *rest in clients]
        for result in [*results, pool.submit(idler, start_server("--idle-timeout", 1))]:
            result.result()
    counts = [refusals(server, f"slow_{part}") for part in ("head", "body", "reader")]
    assert counts == [2, 2, 1] and metrics(server)[HELD] == 0
