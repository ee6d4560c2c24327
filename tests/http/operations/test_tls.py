"""HTTPS, against Python's OpenSSL."""

import http.client
import json
import re
import shutil
import ssl
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from loops import FOREVER, counting, last
from operating import head, metrics, reload, relu, serving
from service import PATIENCE_S, PROGRAM, Response, Server, environment, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="it needs openssl")


def make_certificate(folder, days):
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-subj", "/CN=test"]
    command += ["-pkeyopt", "ec_paramgen_curve:prime256v1", "-days", str(days)]
    command += ["-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-out", folder / "cert.pem", "-keyout", folder / "key.pem"]
    subprocess.run(command, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / "cert.pem")


class SecureServer(Server):
    context = None

    def _logged_port(self):
        assert self.process.poll() is None, self.log()
        found = re.search(r"listening on https://\S+:(\d+)\s", self.log())
        return found and int(found[1])

    def connect(self):
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=PATIENCE_S, context=self.context
        )

    def socket(self):
        return self.context.wrap_socket(super().socket(), server_hostname="127.0.0.1")


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    context = make_certificate(folder, 10)
    flags = ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]
    with serving(tmp_path_factory, *flags, "--max-body", "8MiB", kind=SecureServer) as server:
        server.context, server.folder = context, folder
        yield server


def run_program(*flags):
    command = [PROGRAM, *map(str, flags)]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


def test_small_large_and_streamed_replies_arrive(secure):
    assert relu(secure).ok()["outputs"][0]["data"] == [0, 2]
    array = np.random.default_rng(0).random(500_000)
    secure.put_array("large", array)
    np.testing.assert_array_equal(secure.get_array("large"), array)
    assert secure.post("/v1/run", counting(3, stream=True)).body.count(b"event: step") == 3


def test_a_refusal_in_mid_upload_arrives(secure):
    secure.post("/v1/run", iter([bytes(1 << 20)] * 12)).error(413, "--max-body")


def test_the_job_of_a_client_that_left_is_cancelled(secure):
    body = json.dumps(counting(FOREVER, [last("y")])).encode()
    with secure.socket() as connection:
        connection.sendall(head("POST /v1/run", f"Content-Length: {len(body)}") + body)
        relu(secure).ok()
    left = 'tensorpost_requests_total{route="/v1/run",code="499"}'
    wait_for(lambda: left in metrics(secure), "the loop to be cancelled")


def test_plain_http_and_old_versions_get_nothing(secure):
    with Server.socket(secure) as connection, pytest.raises((OSError, http.client.HTTPException)):
        connection.sendall(head("GET /v2/health/ready"))
        Response.receive(connection)
    for version, works in [("-tls1_1", False), ("-tls1_2", True)]:
        command = ["openssl", "s_client", "-connect", f"127.0.0.1:{secure.port}", version]
        command += ["-cipher", "DEFAULT@SECLEVEL=0"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        assert (done.returncode == 0) == works


def test_a_handshake_that_waits_leaves_the_loop_asleep(secure):
    def states():
        threads = Path(f"/proc/{secure.process.pid}/task").glob("*/stat")
        return {re.search(r"\(MHD.*\) (\w)|$", thread.read_text())[1] for thread in threads}

    with Server.socket(secure) as connection:
        connection.sendall(b"\x16\x03\x01\x02\x00\x01")
        relu(secure).ok()
        wait_for(lambda: states() - {None} == {"S"}, "the loop to sleep")
        connection.setblocking(False)
        with pytest.raises(BlockingIOError):
            connection.recv(1)


def test_the_health_check_finds_tls_by_itself(secure):
    assert run_program("--health-check", "--listen", f"127.0.0.1:{secure.port}").returncode == 0


def test_a_reload_changes_the_certificate_unless_it_is_bad(secure):
    with secure.socket() as old:
        old_key = (secure.folder / "key.pem").read_bytes()
        new_context = make_certificate(secure.folder, 20)
        new_key = (secure.folder / "key.pem").read_bytes()
        (secure.folder / "key.pem").write_bytes(old_key)
        assert "keeping the old certificate" in reload(secure)
        relu(secure).ok()

        (secure.folder / "key.pem").write_bytes(b"\xef\xbb\xbf" + new_key.replace(b"\n", b"\r\n"))
        assert "keeping" not in reload(secure)
        with pytest.raises(ssl.SSLCertVerificationError):
            relu(secure)
        secure.context = new_context
        expiry = metrics(secure)["tensorpost_certificate_expiry_time_seconds"]
        assert round((expiry - time.time()) / 86400) == 20
        old.sendall(head("GET /v2/health/ready"))
        Response.receive(old).ok()


def test_a_bad_certificate_stops_the_start(tmp_path):
    (tmp_path / "text").write_text("not PEM")
    flags = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path, "--tls-cert", tmp_path / "text"]
    for key, words in [("text", "in PEM"), ("none", "--tls-key names")]:
        result = run_program(*flags, "--tls-key", tmp_path / key)
        assert result.returncode == 1 and words in result.stderr
