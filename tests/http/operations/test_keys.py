"""The file of keys: labels, quotas and reloading; and that no key is ever shown."""

import gzip
import hashlib
import random
import re
import string
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from loops import ASYNC, FOREVER, counting, last
from operating import exchange, head, metrics, padded_relu, reload, relu, serving, uploading
from service import Response, npy_bytes, wait_for

ANN, BOB, NEW = "ann-secret-1", "bob-secret-1", "ann-secret-2"
PLAIN = f"{ANN} label=ann\n{BOB}\n"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (folder / "keys").write_text(ANN)
    flags = ["--api-keys", folder / "keys", "--access-log", "all"]
    with serving(tmp_path_factory, *flags, "--key-disk", "64KiB", "--threads", 2) as server:
        server.keys_path = folder / "keys"
        yield server


def load(server, text):
    server.keys_path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return reload(server)


def admitted(server, *keys):
    return [relu(server.with_key(key)).status == 200 for key in keys]


def test_a_reload_adds_and_revokes_keys_even_on_open_connections(keyed):
    load(keyed, PLAIN)
    assert admitted(keyed, ANN, BOB, NEW) == [True, True, False]
    request = head("GET /v1/jobs", f"Authorization: Bearer {BOB}")
    with keyed.socket() as connection:
        connection.sendall(request)
        Response.receive(connection).ok()
        assert "2 keys" in load(keyed, f"{ANN}\n{NEW}\n")
        connection.sendall(request)
        Response.receive(connection).error(401)
    assert admitted(keyed, ANN, BOB, NEW) == [True, False, True]


def test_a_key_added_later_cannot_unload_a_model_for_all(start_server, tmp_path):
    onnx = pytest.importorskip("onnx")
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) {y = Relu(x)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "common.onnx")
    (tmp_path / "keys").write_text(ANN)
    server = start_server("--api-keys", tmp_path / "keys", "--models", tmp_path)
    (tmp_path / "keys").write_text(PLAIN)
    reload(server)
    response = server.with_key(BOB).post("/v2/repository/models/common/unload", "")
    response.error(403, "for the others")


def test_a_label_keeps_its_names_through_a_rotation(keyed):
    load(keyed, PLAIN)
    keyed.with_key(ANN).put_array("kept", np.arange(3))
    load(keyed, f"{ANN} label=ann\n{NEW} label=ann\n")
    assert keyed.with_key(NEW).tensor_names() == keyed.with_key(ANN).tensor_names() == ["kept"]
    load(keyed, f"{NEW} label=ann\n{BOB}\n{ANN}")
    assert keyed.with_key(NEW).get_array("kept").tolist() == [0, 1, 2]
    assert keyed.with_key(BOB).tensor_names() == keyed.with_key(ANN).tensor_names() == []
    wait_for(lambda: " key=ann" in keyed.log() and " key=line:2" in keyed.log(), "both in the log")


def test_a_key_that_had_no_label_can_hand_on_its_names(keyed):
    load(keyed, "old-unlabelled\n")
    keyed.with_key("old-unlabelled").put_array("heirloom", np.arange(2))
    load(keyed, f"{NEW} label={hashlib.sha256(b'old-unlabelled').hexdigest()[:32]}\n")
    assert keyed.with_key(NEW).tensor_names() == ["heirloom"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{NEW}\n{BOB} {ANN}", "line 2: a key has no spaces"),
        (f"{NEW} disc=1GiB", "line 1: a key has no spaces"),
        (f"{NEW} disk={ANN}", "like 10GiB"),
        (f"{NEW} jobs=0", "from 1"),
        (f"{NEW} jobs=1 jobs=2", "twice"),
        (f"{NEW} label=a/b", "one label="),
        (f"{NEW} label=for-{NEW}", "holds a key"),
        (f"{NEW}\r\nlabel=ann", "line 2: the key must come before"),
        (f"{NEW} label=a\n{NEW} label=b", "two labels"),
        (f"{NEW} label=a jobs=1\n{ANN} label=a jobs=2", "another quota"),
        (f"{NEW}\nclé-secret", "printable ASCII"),
        (f"{NEW}\n\0\0\0", "not text"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_keeps_the_old_keys(keyed, text, words):
    load(keyed, PLAIN)
    if text is None:
        keyed.keys_path.unlink()
    said = load(keyed, text) if text else reload(keyed)
    assert "keeping the old keys" in said and words in said and "secret" not in said
    assert admitted(keyed, BOB, NEW) == [True, False]
    assert metrics(keyed.with_key(BOB))["tensorpost_last_reload_successful"] == 0


def test_removing_the_last_key_locks_everyone_out(keyed):
    load(keyed, PLAIN)
    assert "no key is left" in load(keyed, "# nobody\n")
    assert admitted(keyed, None, "", ANN) == [False, False, False]
    keyed.get("/v2/health/ready").ok()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(keyed, encoding, end):
    label = f"saved-{encoding}-{len(end)}"
    load(keyed, f"{ANN} label={label}\n")
    keyed.with_key(ANN).put_array("mine", np.arange(1))
    lines = [f"{NEW}\tlabel={label}  # née Ann", "", " # a comment", f"  {BOB} "]
    assert "reloaded: 2 keys" in load(keyed, end.join(lines).encode(encoding))
    assert keyed.with_key(NEW).tensor_names() == ["mine"]
    assert admitted(keyed, BOB, ANN) == [True, False]


def test_reloads_disturb_no_request(keyed):
    load(keyed, PLAIN)
    with ThreadPoolExecutor(4) as pool:
        answers = [pool.submit(admitted, keyed, ANN, NEW) for _ in range(60)]
        for turn in range(10):
            load(keyed, PLAIN + f"passing-key-{turn}")
    assert all(answer.result() == [True, False] for answer in answers)


def test_requests_in_flight_have_a_quota_that_a_label_shares(keyed):
    load(keyed, f"{ANN} label=ann requests=1\n{NEW} label=ann\n{BOB}")
    with uploading(keyed, 100, f"Authorization: Bearer {ANN}") as connection:
        response = relu(keyed.with_key(NEW))
        assert response.error(429, "quota of 1") and response.headers["Retry-After"] == "1"
        large = head("POST /v1/run", f"Authorization: Bearer {ANN}", "Content-Length: 9999999")
        exchange(keyed, large).error(429)
        assert admitted(keyed, BOB) == [True]
        assert metrics(keyed.with_key(ANN))['tensorpost_refusals_total{reason="key_requests"}'] == 2
        connection.sendall(padded_relu(100))
        Response.receive(connection).ok()
    assert admitted(keyed, NEW, ANN) == [True, True]


def test_one_keys_uploads_leave_room_for_the_others(start_server, tmp_path):
    mib, keys = 1 << 20, tmp_path / "keys"
    keys.write_text(f"{ANN}\n{BOB}\n{NEW} uploads=unlimited")
    server = start_server("--api-keys", str(keys), "--upload-memory", "4MiB")
    ann, bob, trusted = map(server.with_key, (ANN, BOB, NEW))
    body, too_large = padded_relu(2 * mib), padded_relu(2 * mib + 1)
    with uploading(server, 2 * mib, f"Authorization: Bearer {ANN}") as slow:
        ann.post("/v1/ops/relu", padded_relu(mib)).error(429, "this key's other uploads")
        relu(ann).ok()
        bob.post("/v1/ops/relu", body).ok()
        trusted.post("/v1/ops/relu", too_large).error(429, "--upload-memory")
        slow.sendall(body)
        Response.receive(slow).ok()
    assert metrics(ann)['tensorpost_refusals_total{reason="key_uploads"}'] == 1
    ann.post("/v1/ops/relu", iter([body])).ok()
    trusted.post("/v1/ops/relu", too_large).ok()
    ann.post("/v1/ops/relu", too_large).error(413, "--key-uploads")
    ann.post("/v1/ops/relu", iter([too_large])).error(413, "--key-uploads")
    packed = gzip.compress(too_large)
    inflated = ann.post("/v1/ops/relu", packed, {"Content-Encoding": "gzip"})
    inflated.error(413, "raise its --key-uploads", str(2 * mib))
    ann.post("/v1/ops/relu", body).ok()


def test_jobs_have_a_quota_that_is_tested_before_a_large_body(keyed):
    load(keyed, f"{ANN} label=busy jobs=1\n{BOB} label=hoarder results=100\n")
    ann, bob = keyed.with_key(ANN), keyed.with_key(BOB)
    location = ann.post("/v1/run", counting(FOREVER, [last("y")]), ASYNC).headers["Location"]
    relu(ann, ASYNC).error(429, "1 unfinished")
    headers = [f"Authorization: Bearer {ANN}", "Prefer: respond-async", "Content-Length: 9999999"]
    exchange(keyed, head("POST /v1/run", *headers)).error(429, "1 unfinished")
    ann.delete(location).ok()

    assert relu(bob, ASYNC).status == 202
    wait_for(lambda: "status" in bob.get("/v1/jobs").ok()["jobs"][0], "the job to end")
    relu(bob, ASYNC).error(429, "nobody has read")


def test_disk_and_device_memory_have_quotas(keyed):
    load(keyed, f"{ANN} label=small device-memory=1KiB\n{BOB} label=large disk=unlimited")
    ann, bob = keyed.with_key(ANN), keyed.with_key(BOB)
    large = npy_bytes(np.zeros(100_000, np.uint8))
    ann.put("/v1/tensors/large", large).error(507, "quota")
    bob.put("/v1/tensors/large", large).ok()
    request = {"inputs": {"x": [1.0] * 1000}, "outputs": [{"name": "Y", "store": "result"}]}
    ann.post("/v1/ops/relu", request).error(507, "quota")
    bob.post("/v1/ops/relu", request).ok()
    load(keyed, f"{ANN} label=small disk=1MiB\n")
    ann.put("/v1/tensors/large", large).ok()


def test_the_disk_has_a_limit_for_all_keys(start_server):
    server = start_server("--disk-limit", "64KiB")
    server.put_array("small", np.arange(3))
    server.put("/v1/tensors/large", npy_bytes(np.zeros(100_000, np.uint8))).error(507)
    now = metrics(server)
    used, free = (now[f'tensorpost_disk_bytes{{state="{state}"}}'] for state in ("used", "free"))
    assert used > 0 and used + free == 64 << 10


def misplacements(key):
    quoted = urllib.parse.quote(key, safe="")
    for path in ["/nowhere/", "/v1/tensors/x", "/v1/jobs/", "/v1/ops?", "/v2?key=", "/console/"]:
        yield f"GET {path}{quoted}", None
    yield f"GET /v1/tensors/x?format={quoted}", None
    yield f"GET /v1/ops?{key}", None
    yield f"{quoted} /v1/ops", None
    names = ["X-Request-Id", "Tensorpost-Replica", "Content-Encoding", "Transfer-Encoding"]
    for name in [*names, "Inference-Header-Content-Length", "Origin", "Authorization"]:
        yield "GET /v1/tensors/none", f"{name}: {key}"
    for header in [f"Authorization Bearer {key}", f"Bearer {key}: x", f"Authorization : {key}"]:
        yield "GET /v1/ops/relu", header


@pytest.mark.parametrize("seed", range(3))
def test_a_misplaced_key_shows_in_no_reply_log_or_metric(keyed, seed):
    draw = random.Random(seed)
    stem = "".join(draw.choices(string.ascii_letters, k=10))
    key = stem + "".join(draw.choices(string.hexdigits + "+/=", k=[0, 34, 200][seed]))
    load(keyed, f"{key}\n{ANN}")
    for line, header in misplacements(key):
        for authorization in [[], [f"Authorization: Bearer {ANN}"]]:
            with keyed.socket() as connection:
                extra = [header] if header else []
                connection.sendall(head(line, *extra, *authorization, "Connection: close"))
                reply = connection.makefile("rb").read()
            assert stem.encode() not in reply, (line, header)
    refused = keyed.with_key(key).get(f"/v1/tensors/{urllib.parse.quote(key)}")
    refused.error(400, "a key is in the URL")
    assert stem not in keyed.log() + str(metrics(keyed.with_key(key)))


def test_a_revoked_key_in_a_url_is_not_logged(keyed):
    load(keyed, BOB)
    for number, path in enumerate([f"/v1/tensors/{ANN}", f"/console/{ANN}", f"/x?key={ANN}"]):
        keyed.get(path, {"X-Request-Id": f"revoked-{number}"})
    wait_for(lambda: len(re.findall("revoked-", keyed.log())) == 3, "the lines")
    assert "secret" not in keyed.log()


def test_no_list_of_processes_shows_a_key(start_server):
    flags = ["--api-key=first-secret", "--api-key", "last-secret"]
    server = start_server(*flags, env={"TENSORPOST_API_KEY": "unused-secret"})
    assert admitted(server, "first-secret", "last-secret", "unused-secret") == [False, True, False]
    for name in ("cmdline", "environ"):
        assert b"-secret" not in Path(f"/proc/{server.process.pid}/{name}").read_bytes()
