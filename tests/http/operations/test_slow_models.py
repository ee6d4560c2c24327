"""What happens while a stored model takes long to build."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from operating import relu, serving
from stored_files import factor_of, packs, put_scaling, unreadable
from test_models import calling, run

X = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
USES = {
    "run": lambda server: run(server, "middle"),
    "node": lambda server: server.post("/v1/run", calling("middle") | {"inputs": {"x": [[1, 2]]}}),
    "infer": lambda server: server.post("/v2/models/middle/infer", {"inputs": [X]}),
    "ready": lambda server: server.get("/v2/models/middle/ready"),
}


@pytest.fixture(scope="module")
def one_loop(tmp_path_factory):
    with serving(tmp_path_factory, "--threads", 1) as server:
        yield server


def put_middle(server):
    """Returns the pack of a model that must be read again once the one that it calls changes."""
    put_scaling(server, "inner", 1).ok()
    too_long_to_cache = json.dumps(calling("inner")).ljust(5000)
    server.put("/v1/models/middle", too_long_to_cache).ok()
    return packs(server.data_dir)[-1]


@pytest.mark.parametrize("use", USES)
def test_probes_and_other_requests_do_not_wait_for_it(one_loop, use):
    pack = put_middle(one_loop)
    put_scaling(one_loop, "inner", 3).ok()
    with ThreadPoolExecutor(1) as pool, unreadable(pack) as await_reader:
        waiting = pool.submit(USES[use], one_loop)
        await_reader()
        one_loop.get("/v2/health/live").ok()
        relu(one_loop).ok()
        assert factor_of(one_loop, "inner") == 3
        assert not waiting.done()
    reply = waiting.result().ok()
    assert reply["ready"] if use == "ready" else reply["outputs"][0]["data"] == [3, 6]


@pytest.mark.parametrize("factor", [None, 5])
def test_a_load_does_not_undo_what_another_replica_does_meanwhile(one_loop, start_server, factor):
    other = start_server(data_dir=one_loop.data_dir)
    pack = put_middle(one_loop)
    one_loop.put("/v1/models/outer", calling("middle")).ok()
    put_scaling(one_loop, "inner", 3).ok()
    other.get("/v1/models").ok()  # builds them all, so that it does not open the pack later
    with ThreadPoolExecutor(1) as pool, unreadable(pack) as await_reader:
        loading = pool.submit(one_loop.post, "/v2/repository/models/outer/load", "")
        await_reader()
        (put_scaling(other, "outer", factor) if factor else other.delete("/v1/models/outer")).ok()
        one_loop.get("/v1/models/inner").ok()  # makes it look
    loading.result().ok()
    assert factor_of(one_loop, "outer") == factor
