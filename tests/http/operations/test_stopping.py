"""Draining, the bound on stopping, and what systemd is told."""

import json
import os
import signal
import socket
import subprocess
import uuid

import pytest
from operating import hanging_run, head, metrics, reload, relu
from service import PATIENCE_S, PROGRAM, environment, wait_for


def test_during_the_delay_readiness_fails_and_requests_are_served(start_server):
    server = start_server("--drain-delay", 600)
    server.process.terminate()
    wait_for(lambda: server.get("/v2/health/ready").status == 503, "readiness to fail")
    response = relu(server)
    assert response.ok() and response.headers["Connection"] == "close"
    server.get("/v2/health/live").ok()
    assert metrics(server)["tensorpost_ready"] == 0 and "request_id" not in server.log()
    server.kill()


def test_stopping_ends_whatever_hangs(start_server, tmp_path):
    (tmp_path / "keys").write_text("the-secret")
    stuck = start_server("--drain-timeout", 0, "--api-keys", tmp_path / "keys")
    busy = start_server("--drain-timeout", 0.1)
    path, request = hanging_run(busy)
    body = json.dumps(request).encode()

    (tmp_path / "keys").unlink()
    os.mkfifo(tmp_path / "keys")
    stuck.process.send_signal(signal.SIGHUP)
    with (tmp_path / "keys").open("w"), busy.socket() as connection:  # the reload now waits
        connection.sendall(head(f"POST {path}", f"Content-Length: {len(body)}") + body)
        wait_for(lambda: is_running(busy), "the job to start")
        for server in (stuck, busy):
            server.process.terminate()
            server.killed = True
        for server in (stuck, busy):
            try:
                assert server.process.wait(PATIENCE_S) == 1
            finally:
                server.kill()
            assert "has not ended in time" in server.log()
    assert "closing 1 requests" in busy.log()


def is_running(server):
    (device,) = server.get("/v1/devices").ok()["devices"]
    return device["jobs_in_flight"] > device["jobs_queued"]


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_hears_of_each_change(start_server, tmp_path, abstract):
    name = f"@tensorpost-{uuid.uuid4()}" if abstract else str(tmp_path / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + name[1:] if abstract else name)
        systemd.settimeout(PATIENCE_S)
        server = start_server("--drain-delay", 0.2, env={"NOTIFY_SOCKET": name})
        assert systemd.recv(100) == b"READY=1"
        reload(server)
        assert systemd.recv(100).startswith(b"RELOADING=1\nMONOTONIC_USEC=")
        assert systemd.recv(100) == b"READY=1"
        server.stop()
        assert systemd.recv(100) == b"STOPPING=1"


def test_the_watchdog_is_fed_and_the_log_can_be_quiet(tmp_path):
    command = [PROGRAM, "--listen", "127.0.0.1:0", "--devices", "cpu", "--data-dir", tmp_path]
    env = environment(NOTIFY_SOCKET=str(tmp_path / "notify"), WATCHDOG_USEC="30000000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(env["NOTIFY_SOCKET"])
        systemd.settimeout(PATIENCE_S)
        process = subprocess.Popen(
            [*command, "--log-level=warning"], env=env, stderr=subprocess.PIPE
        )
        try:
            assert [systemd.recv(100), systemd.recv(100)] == [b"READY=1", b"WATCHDOG=1"]
        finally:
            process.terminate()
            log = process.communicate(timeout=PATIENCE_S)[1]
    assert (process.returncode, log) == (0, b"")
