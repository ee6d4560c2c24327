"""A request that keeps coming is made from a template, which must change nothing but its speed."""

import json
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from binary import Raw, raw_outputs, run_raw
from model_runs import post_arrays, put_model
from service import HEADER_LENGTH, Client
from test_cases import all_cases, check_step, send_step

TIMES = 6  # a template is made at the third
ADD = [{"op": "Add", "inputs": ["x", "w"], "outputs": ["y"]}]
SINGLE_RUNS = [
    case
    for case in all_cases()
    if len(case.values[0]) == 1 and case.values[0][0]["request"].startswith("POST /v1/")
]


class KeptClient(Client):
    """Posts on one connection, since each event loop has templates of its own."""

    def __init__(self, server):
        super().__init__(server.port)
        self.connection = server.connect()

    def request(self, method, path, body=None, headers=None):
        return self.request_on(self.connection, method, path, body, headers)


@pytest.fixture
def client(server):
    kept = KeptClient(server)
    with closing(kept.connection):
        yield kept


def add_stored(client, x, name, outputs=("y",)):
    inputs = {"x": Raw("FP32", list(x.shape), x.tobytes()), "w": f"@{name}"}
    return run_raw(client, inputs, ADD, list(outputs), {})


def check_sums(send, w):
    """Each time with other data."""
    for x in np.random.default_rng(0).normal(size=(TIMES, 3)).astype(np.float32):
        response = send(x)
        [y] = raw_outputs(response).values()
        assert (y.shape, y.data) == (list((x + w).shape), (x + w).tobytes())
    return response.json()


@pytest.mark.parametrize("steps", SINGLE_RUNS)
def test_a_case_keeps_its_answer(client, steps):
    [step] = steps
    for _ in range(TIMES):
        check_step(send_step(client, step), step)


def test_it_keeps_its_plan(client):
    client.put_array("same/plan", np.ones(3, np.float32))
    replies = [add_stored(client, np.ones(3, np.float32), "same/plan").ok() for _ in range(TIMES)]
    assert [reply["report"]["plan"] for reply in replies[1:]] == ["cached"] * (TIMES - 1)


def test_it_follows_a_stored_tensor(client):
    send = partial(add_stored, client, name="same/w")
    for w in map(np.float32, ([1, 2, 3], [4, 5, 6], [[1], [2]], [7, 8, 9])):
        client.put_array("same/w", w)
        check_sums(send, w)
    client.put_array("same/w", np.ones(3, np.int32))
    send(np.ones(3, np.float32)).error(400, "INT32")
    client.delete("/v1/tensors/same/w").ok()
    assert send(np.ones(3, np.float32)).error(404, "same/w")["field"] == "inputs.w"


def test_it_stores_each_time(client):
    client.put_array("same/one", np.ones(3, np.float32))
    for number in range(TIMES):
        x = np.full(3, number, np.float32)
        add_stored(client, x, "same/one", [{"name": "y", "store": "same/sum"}]).ok()
        assert np.array_equal(client.get_array("same/sum"), x + 1)


@pytest.mark.parametrize("path", ["/v1/models/same/run", "/v2/models/same/infer"])
def test_it_follows_a_model(client, path):
    def send(x):
        return post_arrays(client, path, {"x": x}, parameters={"binary_data_output": True})

    for w in ([1, 2, 3], [4, 5, 6]):
        inputs = {"x": {"datatype": "FP32", "shape": [3]}, "w": w}
        graph = {"inputs": inputs, "nodes": ADD, "outputs": ["y"]}
        put_model(client, "same", graph)
        assert check_sums(send, np.float32(w))["model_name"] == "same"
    client.delete("/v1/models/same").ok()
    assert send(np.ones(3, np.float32)).status in (400, 404)


def test_the_same_body_on_another_route_is_another_request(client):
    for op, answer in [("Relu", [0, 2]), ("Abs", [1, 2]), ("Neg", [1, -2])] * 2:
        for _ in range(TIMES):
            reply = client.post(f"/v1/ops/{op}", {"inputs": [[-1, 2]]}).ok()
            assert reply["outputs"][0]["data"] == answer


def test_raw_bytes_are_still_checked(client):
    def negate(data):
        nodes = [{"op": "Not", "inputs": ["x"], "outputs": ["y"]}]
        inputs = {"x": {"datatype": "BOOL", "shape": [2], "parameters": {"binary_data_size": 2}}}
        head = json.dumps({"inputs": inputs, "nodes": nodes}).encode()
        return client.post("/v1/run", head + data, {HEADER_LENGTH: len(head)})

    for _ in range(TIMES):
        assert negate(b"\0\1").ok()["outputs"][0]["data"] == [True, False]
    negate(b"\0\2").error(400, "BOOL")
    negate(b"\0").error(400, "1 bytes left")
    negate(b"\0\1\1").error(400, "left over")


def test_draws_without_a_seed_stay_fresh(client):
    body = {"attributes": {"shape": [4]}}
    replies = [client.post("/v1/ops/RandomUniform", body).ok() for _ in range(TIMES)]
    assert len({tuple(reply["outputs"][0]["data"]) for reply in replies}) == TIMES


def test_each_key_has_its_own(start_server, tmp_path):
    keys = {"ann-secret-1": np.float32([1, 2, 3]), "bob-secret-1": np.float32([4, 5, 6])}
    (tmp_path / "keys").write_text("\n".join(keys))
    server = start_server("--api-keys", tmp_path / "keys", "--threads", 1)
    for key, w in keys.items():
        server.with_key(key).put_array("w", w)
        check_sums(partial(add_stored, server.with_key(key), name="w"), w)
