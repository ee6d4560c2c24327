"""Metrics, the log, and the headers that name a request and a replica."""

import json
import os
import random
import re
import shutil
import subprocess
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from loops import ASYNC, FOREVER, counting, last
from operating import RELU, metrics, relu, serving
from service import ROOT, needs_sources, wait_for

LATE = counting(FOREVER, [last("y")]) | {"parameters": {"timeout_ms": 1}}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    flags = ["--replica", "gpu-7", "--log-format", "json", "--access-log", "all", "--threads", 3]
    with serving(tmp_path_factory, *flags, devices="cpu-sim,cpu-sim") as server:
        yield server


def logged(server, request_id):
    def find():
        lines = server.log_path.read_bytes().split(b"\n")[:-1]
        return [e for e in map(json.loads, lines) if e.get("request_id") == request_id]

    return wait_for(find, "the request's line")[0]


def growth(server, work):
    before = metrics(server)
    result = work()
    after = metrics(server)
    return {name: value - before.get(name, 0) for name, value in after.items()}, result


def test_counts_agree_with_the_replies_reports(watched):
    def work():
        with ThreadPoolExecutor(6) as pool:
            return list(pool.map(lambda _: relu(watched), range(60)))

    grown, responses = growth(watched, work)
    reports = [response.ok()["report"] for response in responses]
    assert grown['tensorpost_requests_total{route="/v1/ops/{op}",code="200"}'] == 60
    assert grown["tensorpost_received_bytes_total"] == 60 * len(json.dumps(RELU))
    assert grown["tensorpost_sent_bytes_total"] > sum(len(each.body) for each in responses)
    for name, key, values in [
        ("plan_lookups", "plan", ["built", "cached"]),
        ("cuda_graph_runs", "cuda_graph", ["none", "captured", "replayed", "updated"]),
    ]:
        for value in values:
            expected = sum(report[key] == value for report in reports)
            assert grown[f'tensorpost_{name}_total{{result="{value}"}}'] == expected
    sizes = [report["batch_size"] for report in reports]
    assert grown["tensorpost_batch_size_sum"] == sum(sizes)
    for bound in ("1", "2", "4", "+Inf"):
        expected = sum(size <= float(bound) for size in sizes)
        assert grown[f'tensorpost_batch_size_bucket{{le="{bound}"}}'] == expected
    for phase in ("receive", "decode", "queue", "prepare", "upload", "compute", "download"):
        seconds = [r["timing_us"][phase] / 1e6 for r in reports if phase in r["timing_us"]]
        name, label = "tensorpost_request_phase_seconds", f'phase="{phase}"'
        assert grown[f"{name}_count{{{label}}}"] == len(seconds)
        assert grown[f"{name}_sum{{{label}}}"] == pytest.approx(sum(seconds), abs=60e-7)
        quick = grown[f'{name}_bucket{{{label},le="0.001"}}']
        assert sum(s < 0.001 for s in seconds) <= quick <= sum(s <= 0.001 for s in seconds)


def test_users_cannot_add_series(watched):
    def work():
        for number in range(20):
            watched.get(f"/made-up-{number}").error(404)
            watched.get(f"/v1/tensors/made-up-{number}").error(404)

    grown, _ = growth(watched, work)
    assert grown['tensorpost_requests_total{route="other",code="404"}'] == 20
    assert grown['tensorpost_requests_total{route="/v1/tensors/{name}",code="404"}'] == 20
    assert "made-up" not in str(grown)


def test_gauges_agree_with_other_accounts(watched):
    finished = relu(watched, ASYNC).headers["Location"]
    wait_for(lambda: "result" in watched.get(finished).ok(), "the job to end")
    endless = watched.post("/v1/run", counting(FOREVER, [last("y")]), ASYNC).headers["Location"]
    now = metrics(watched)
    watched.delete(endless).ok()
    assert now['tensorpost_async_jobs{state="unfinished"}'] == 1
    assert now['tensorpost_async_jobs{state="finished"}'] == 1
    assert now["tensorpost_ready"] == 1 and now["tensorpost_damaged_files_total"] == 0
    for index, device in enumerate(watched.get("/v1/devices").ok()["devices"]):
        limit = now[f'tensorpost_device_memory_bytes{{device="{index}",state="limit"}}']
        assert limit == device["memory"]["limit"]
    pages = int(Path(f"/proc/{watched.process.pid}/statm").read_text().split()[1])
    resident = pages * os.sysconf("SC_PAGESIZE")
    assert now["process_resident_memory_bytes"] == pytest.approx(resident, rel=0.25)
    assert any(re.match(r'tensorpost_build_info\{.*replica="gpu-7"', name) for name in now)


@pytest.mark.skipif(not shutil.which("promtool"), reason="it needs Prometheus's promtool")
def test_promtool_accepts_the_metrics(watched):
    relu(watched).ok()
    text = watched.get("/metrics").body
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@needs_sources
def test_the_manual_lists_every_metric_and_reason(watched):
    page = ROOT / "docs/monitoring.md"
    text = watched.get("/metrics").body.decode()
    names = re.findall(r"^# TYPE (\S+)", text, re.MULTILINE) + re.findall(r'reason="(\w+)"', text)
    assert [name for name in names if f"`{name}" not in page.read_text()] == []


def test_a_request_id_is_taken_if_it_is_sane_and_else_made_up(watched):
    for sane in ["a", "7F000001:9C40_0A:0001", "f47ac10b-58cc-4372-a567-0e02b2c3d479", "x" * 128]:
        assert watched.get("/none", {"X-Request-Id": sane}).headers["X-Request-Id"] == sane
    odd = ["", "x" * 129, "two words", 'a"b', "<b>", "caf\xe9"]
    made = [relu(watched, {"X-Request-Id": each}).headers["X-Request-Id"] for each in odd]
    assert len(set(made)) == len(odd) and all(re.fullmatch("[0-9a-f]{32}", each) for each in made)


def test_a_404_says_when_another_replica_was_wanted(watched):
    other = {"Tensorpost-Replica": "gpu-8"}
    served = relu(watched, other)
    assert served.ok() and served.headers["Tensorpost-Replica"] == "gpu-7"
    watched.get("/v1/jobs/1", other).error(404, "gpu-8", "gpu-7", "no job")
    watched.post("/v1/ops/relu", {"inputs": ["@held"]}, other).error(404, "gpu-8", "gpu-7", "held")
    own = watched.get("/v1/jobs/1", {"Tensorpost-Replica": "gpu-7"})
    assert "replica" not in own.error(404)["error"]


def test_a_json_line_describes_the_request(watched):
    response = relu(watched)
    entry = logged(watched, response.headers["X-Request-Id"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", entry.pop("time"))
    assert entry.pop("client").startswith("127.0.0.1:")
    assert entry.pop("duration_us") >= int(response.ok()["report"]["timing_us"]["total"])
    assert entry == {
        "level": "info",
        "message": "request",
        "request_id": response.headers["X-Request-Id"],
        "method": "POST",
        "route": "/v1/ops/{op}",
        "status": 200,
        "received_bytes": len(json.dumps(RELU)),
        "sent_bytes": len(response.body),
        "name": "relu",
    }


def awkward_names(count):
    draw = random.Random(0)
    pieces = [
        "\n",
        "\r",
        '"',
        "\\",
        "\x1b[2J",
        "\x7f",
        "\x85",
        "\u2028",
        "\u202e",
        "é😀",
        " a=",
        "%s",
    ]
    return ["x" + "".join(draw.choices(pieces, k=draw.randint(1, 9))) for _ in range(count)]


def test_users_text_stays_one_json_string(watched):
    for name in awkward_names(25):
        response = watched.get("/v1/jobs/" + urllib.parse.quote(name))
        assert logged(watched, response.headers["X-Request-Id"])["name"] == name
    broken = watched.get("/v1/jobs/a%FF%C3")
    assert logged(watched, broken.headers["X-Request-Id"])["name"] == "a\ufffd\ufffd"
    long = watched.get("/v1/jobs/" + "%01" * 5000)
    assert logged(watched, long.headers["X-Request-Id"])["name"].startswith("\x01" * 1000)


def test_users_text_stays_on_one_line_of_text(start_server):
    server = start_server("--access-log", "errors", "--no-metrics")
    relu(server, {"X-Request-Id": "fine"}).ok()
    server.get("/metrics").error(404, "--no-metrics")
    for name in awkward_names(25):
        server.get("/v1/jobs/" + urllib.parse.quote(name)).error(404)
    server.stop()
    lines = [line for line in server.log().splitlines() if "/v1/jobs" in line]
    value = r'([^ "]+|"([^"\\]|\\.)*")'
    assert len(lines) == 25 and "fine" not in server.log()
    for line in lines:
        assert line.isprintable() and re.fullmatch(rf"\S+Z info request( \w+={value})+", line)


def test_by_default_only_the_servers_failures_are_logged(start_server):
    server = start_server()
    relu(server, {"X-Request-Id": "fine"}).ok()
    server.get("/none", {"X-Request-Id": "astray"}).error(404)
    words = server.post("/v1/run", LATE, {"X-Request-Id": "late"}).error(504)["error"]
    job = server.post("/v1/run", LATE, ASYNC | {"X-Request-Id": "late-job"}).headers["Location"]
    wait_for(lambda: "result" in server.get(job).ok(), "the job to fail")
    server.stop()
    assert sorted(re.findall(r" error .*request_id=(\S+).* status=504", server.log())) == [
        "late",
        "late-job",
    ]
    assert words in server.log() and server.log().count("request_id=") == 2
