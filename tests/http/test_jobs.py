"""Runs sent with Prefer: respond-async."""

import json
from contextlib import closing

import numpy as np
import pytest
from loops import ASYNC, FOREVER, REPLAYING, arrays, counting, last, memory_in_use, node
from model_runs import post_arrays
from service import DEVICES, Response, wait_for

RELU = {"inputs": {"x": [-1, 2]}}
ENDLESS = counting(FOREVER, [last("y")])


def start(server, request, path="/v1/run", headers=ASYNC):
    response = server.post(path, request, headers)
    assert response.status == 202, response.body
    assert response.headers["Location"] == "/v1/jobs/" + response.json()["id"]
    return response.headers["Location"]


def finish(server, location):
    wait_for(lambda: "result" in server.get(location).ok(), "the job to end")
    return server.get(location).ok()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/ops/relu", RELU),
        ("/v1/run", RELU | {"nodes": [node("Relu", "x", "Y")]}),
        ("/v1/models/jobs/run", RELU),
        ("/v2/models/jobs/infer", {"inputs": [{"name": "x", "datatype": "FP32", "data": [-1, 2]}]}),
    ],
)
def test_every_run_route_makes_jobs(server, path, body):
    server.put("/v1/models/jobs", {"inputs": {"x": {}}, "nodes": [node("Relu", "x", "Y")]}).ok()
    job = finish(server, start(server, body | {"id": "mine"}, path))
    assert (job["state"], job["progress"], job["status"]) == ("succeeded", 1, 200)
    assert (arrays(job["result"])["Y"].tolist(), job["result"]["id"]) == ([0, 2], "mine")


def test_the_preference_is_found_among_others(server):
    start(server, RELU, "/v1/ops/relu", {"prefer": "wait=10, Respond-Async"})
    server.post("/v1/ops/relu", RELU, {"Prefer": "respond-async-later, x=respond-async"}).ok()


def test_raw_outputs_follow_the_jobs_json(server):
    location = start(server, RELU | {"parameters": {"binary_data_output": True}}, "/v1/ops/relu")
    finish(server, location)
    assert np.frombuffer(server.get(location).binary, np.float32).tolist() == [0, 2]


def test_errors_come_at_once_or_as_the_result(server):
    server.post("/v1/ops/relu", {"input": 1}, ASYNC).error(400, "inputs")
    server.post("/v1/run", counting(2, stream=True), ASYNC).error(400, "stream")
    job = finish(server, start(server, ENDLESS | {"parameters": {"timeout_ms": 30}}))
    assert (job["state"], job["status"], job["result"]["code"]) == (
        "failed",
        504,
        "deadline_exceeded",
    )


def test_a_job_shows_progress_and_can_be_cancelled(server):
    server.put_array("jobs/w", np.float32([0]))
    location = start(server, counting(10**10, [last("y")], x={"from": "@jobs/w", "update": "y"}))
    first = wait_for(lambda: server.get(location).ok()["progress"], "progress")
    wait_for(lambda: server.get(location).ok()["progress"] > first, "more progress")
    assert server.get(location).ok()["state"] == "running"
    server.delete(location).ok()
    job = finish(server, location)
    assert job["state"] == "cancelled" and first < job["progress"] < 1
    assert server.get_array("jobs/w").tolist() == [0]
    server.delete(location).ok()
    server.get(location).error(404, "no job")


def test_jobs_are_private_and_expire(start_server, tmp_path):
    (tmp_path / "keys").write_text("first\nsecond\n")
    server = start_server("--api-keys", tmp_path / "keys", "--job-ttl", 1)
    mine, theirs = server.with_key("first"), server.with_key("second")
    endless, brief = start(mine, ENDLESS), start(mine, RELU, "/v1/ops/relu")
    theirs.get(endless).error(404)
    theirs.delete(endless).error(404)
    assert theirs.get("/v1/jobs").ok() == {"jobs": []}
    wait_for(lambda: mine.get(brief).status == 404, "the result to expire")
    (job,) = mine.get("/v1/jobs").ok()["jobs"]
    assert endless.endswith(job["id"]) and job["state"] == "running"


def test_a_key_has_a_limit_of_unread_results(start_server):
    server = start_server()
    first = start(server, RELU, "/v1/ops/relu")
    with closing(server.connect()) as connection:
        for _ in range(1023):
            connection.request("POST", "/v1/ops/relu", json.dumps(RELU), ASYNC)
            assert Response.read(connection.getresponse()).status == 202
    server.post("/v1/ops/relu", RELU, ASYNC).error(429, "nobody has read")
    finish(server, first)
    start(server, RELU, "/v1/ops/relu")
    server.get(first).error(404)


def states(client):
    return [job["state"] for job in client.get("/v1/jobs").ok()["jobs"]]


once = pytest.mark.skipif(DEVICES != "cpu", reason="it is the same on every device")


@once
def test_a_key_has_a_limit_of_unread_bytes(start_server):
    server = start_server()
    server.put_array("x", np.zeros(65 << 20, np.uint8))
    request = {"inputs": {"x": "@x"}, "nodes": [], "outputs": [last("x")], "repeat": {"count": 1}}
    request["parameters"] = {"binary_data_output": True}
    locations = [start(server, request) for _ in range(16)]
    wait_for(lambda: set(states(server)) == {"succeeded"}, "the jobs to end")
    server.post("/v1/ops/relu", RELU, ASYNC).error(429, "nobody has read")
    assert len(server.get(locations[3]).binary) == 65 << 20
    start(server, RELU, "/v1/ops/relu")
    server.get(locations[3]).error(404)
    assert len(states(server)) == 16


@once
def test_unfinished_jobs_and_long_loops_have_limits(start_server, tmp_path):
    (tmp_path / "keys").write_text("first\nsecond\nthird\n")
    server = start_server("--api-keys", tmp_path / "keys")
    clients = [server.with_key(key) for key in ("first", "second", "third")]
    for client in clients[:2]:
        for _ in range(128):
            start(client, ENDLESS)
        client.post("/v1/run", ENDLESS, ASYNC).error(429, "128 unfinished")
    start(clients[2], ENDLESS)

    def find_refused():
        jobs = [(c, job) for c in clients for job in c.get("/v1/jobs").ok()["jobs"]]
        return [c.get(f"/v1/jobs/{job['id']}").ok() for c, job in jobs if "status" in job]

    (refused,) = wait_for(find_refused, "the 257th loop to be refused")
    assert refused["status"] == 429 and "256 long" in refused["result"]["error"]
    clients[2].post("/v1/ops/relu", RELU).ok()


def test_a_long_result_is_whole_and_outlasts_no_server(start_server):
    """Such a text is written on a thread of its own."""
    server = start_server()
    x = np.arange(50_000, dtype=np.int32)
    server.put_array("x", x)
    job = finish(server, start(server, {"inputs": ["@x"]}, "/v1/ops/neg"))
    np.testing.assert_array_equal(arrays(job["result"])["Y"], -x)
    for _ in range(8):
        start(server, {"inputs": ["@x"]}, "/v1/ops/neg")


def test_idle_stored_tensors_make_way_for_a_fit(start_server):
    server = start_server("--memory-limit", "32MiB", devices=REPLAYING)
    for index in range(7):
        server.put_array(f"idle{index}", np.zeros(1 << 20, np.float32))
        server.post("/v1/ops/ReduceSum", {"inputs": [f"@idle{index}"]}).ok()
    assert memory_in_use(server) >= 28 << 20
    x = np.random.default_rng(0).random((400_000, 4), np.float32)
    response = post_arrays(server, "/v1/ops/PCAFit", {"X": x}, outputs=["mean"])
    np.testing.assert_allclose(arrays(response.ok())["mean"], x.mean(0, float), rtol=1e-5)
