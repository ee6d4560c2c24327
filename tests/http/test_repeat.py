"""`repeat`, against the same loops in NumPy."""

import numpy as np
import pytest
from loops import (
    FOREVER,
    REPLAYING,
    arrays,
    counting,
    last,
    memory_in_use,
    node,
    tensor,
    with_host_op,
)
from service import Server


@pytest.fixture(scope="module")
def replaying(server, tmp_path_factory):
    if REPLAYING.startswith("cuda"):
        yield server
        return
    simulated = Server(tmp_path_factory.mktemp("replaying"), devices=REPLAYING)
    yield simulated
    simulated.stop()


def uncaptured(request):
    return request | {"parameters": request.get("parameters", {}) | {"cuda_graph": False}}


@pytest.fixture(params=[dict, uncaptured, with_host_op], ids=["replayed", "launched", "segments"])
def run(server, request):
    """Runs a loop by each of the server's ways."""
    return lambda body: server.post("/v1/run", request.param(body))


def random_loop(rng):
    """Returns nodes over three square states, and the same step in NumPy."""
    ops = {
        "Add": np.add,
        "Sub": np.subtract,
        "BitwiseXor": np.bitwise_xor,
        "MatMul": np.matmul,
        "Transpose": np.transpose,
        "Identity": np.copy,
    }
    names, nodes = ["a", "b", "c", "rows"], []
    for index in range(rng.integers(1, 6)):
        op = str(rng.choice(list(ops)))
        operands = rng.choice(names, 1 if op in ("Transpose", "Identity") else 2)
        nodes.append(node(op, " ".join(operands), f"v{index}"))
        names.append(f"v{index}")

    def step(values):
        for each in nodes:
            values[each["outputs"][0]] = ops[each["op"]](*(values[n] for n in each["inputs"]))
        return values

    return names, nodes, step


@pytest.mark.parametrize("seed", range(12))
def test_random_loops(replaying, seed):
    """Feeds that swap, share and alias, with `until` ending the loop while steps are in flight."""
    rng = np.random.default_rng(seed)
    names, nodes, step = random_loop(rng)
    size, count = int(rng.choice([1, 3, 70])), int(rng.choice([1, 2, 9, 30]))
    count *= 40 if size < 70 and seed % 2 else 1
    stop = int(rng.integers(0, count * 3 // 2 + 1))
    values = {name: rng.integers(-9, 9, (size, size), dtype=np.int32) for name in "abc"}
    table = rng.integers(-9, 9, (int(rng.integers(1, 100)), size), dtype=np.int32)
    feeds = {name: str(rng.choice(names)) for name in "abc"}
    stacked, final = map(str, rng.choice(names, 2, replace=False))
    replaying.put_array("repeat/a", values["a"])
    replaying.put_array("repeat/table", table)
    inputs = {"a": {"from": "@repeat/a", "update": feeds["a"]}}
    inputs |= {"rows": {"from": "@repeat/table", "batch": size}, "stop": stop}
    request = {
        "inputs": inputs | {name: tensor(values[name]) for name in "bc"},
        "nodes": [*nodes, node("Equal", "repeat.index stop", "done")],
        "outputs": [stacked, last(final)],
        "repeat": {"count": count, "feed": {name: feeds[name] for name in "bc"}, "until": "done"},
    }
    trail = []
    for index in range(min(count, stop + 1)):
        values["rows"] = table.take(range(index * size, (index + 1) * size), 0, mode="wrap")
        results = step(values)
        trail.append(results[stacked])
        values = {name: results[feeds[name]] for name in "abc"}

    reply = replaying.post("/v1/run", request).ok()
    assert reply["steps"] == len(trail)
    np.testing.assert_array_equal(arrays(reply)[stacked], trail)
    np.testing.assert_array_equal(arrays(reply)[final], results[final])
    np.testing.assert_array_equal(replaying.get_array("repeat/a"), values["a"])


def test_outputs_are_stacked_last_or_stored(run, server):
    outputs = ["y", last("x"), "repeat.index", {"name": "y", "store": "repeat/y"}]
    reply = run(counting(4, outputs, x=[10, 20])).ok()
    assert arrays(reply)["y"].tolist() == [[11, 21], [12, 22], [13, 23], [14, 24]]
    assert arrays(reply)["x"].tolist() == [13, 23]
    assert arrays(reply)["repeat.index"].tolist() == [0, 1, 2, 3]
    assert server.get_array("repeat/y").tolist() == [14, 24]


def test_until_needs_all_to_be_true(run):
    request = counting(99, x=[0, 5], until="done")
    request["inputs"]["top"] = 7
    request["nodes"].append(node("Greater", "y top", "done"))
    assert arrays(run(request).ok())["y"][-1].tolist() == [8, 13]


def test_batches_wrap_round(run, server):
    server.put_array("repeat/rows", np.arange(5, dtype=np.uint8))
    request = {
        "inputs": {"x": {"from": "@repeat/rows", "batch": 7}},
        "nodes": [],
        "outputs": ["x"],
        "repeat": {"count": 3},
    }
    np.testing.assert_array_equal(arrays(run(request).ok())["x"], np.arange(21).reshape(3, 7) % 5)


def test_update_and_batch_without_repeat_make_one_step(server):
    server.put_array("repeat/sum", np.zeros(2, np.float32))
    server.put_array("repeat/terms", np.float32([1, 2, 3]))
    inputs = {
        "A": {"from": "@repeat/sum", "update": "C"},
        "B": {"from": "@repeat/terms", "batch": 2},
    }
    for expected in ([1, 2], [2, 4]):
        reply = server.post("/v1/ops/Add", {"inputs": inputs}).ok()
        assert arrays(reply)["C"].tolist() == server.get_array("repeat/sum").tolist() == expected
        assert "steps" not in reply


def test_an_op_repeats(server):
    request = {"inputs": {"a": [1], "b": [3]}, "repeat": {"count": 3, "feed": {"x": "C"}}}
    assert arrays(server.post("/v1/ops/mul", request).ok())["C"].tolist() == [[3], [9], [27]]


def test_an_op_is_fed_its_gradient(server):
    request = {
        "inputs": {"A": [1], "B": [3], "C.grad": 2},
        "outputs": ["C"],
        "repeat": {"count": 3, "feed": {"A": "B.grad"}},
    }
    assert arrays(server.post("/v1/ops/mul", request).ok())["C"].tolist() == [[3], [6], [12]]


def test_a_stored_graph_has_a_default_repeat(server):
    server.put_array("repeat/total", np.int64([0]))
    graph = {
        "inputs": {"total": {"from": "@repeat/total", "update": "next"}, "x": {"dtype": "INT64"}},
        "nodes": [node("Mul", "x repeat.index", "term"), node("Add", "total term", "next")],
        "outputs": ["term", last("next")],
        "repeat": {"count": 3, "feed": {"x": "x"}},
    }
    server.put("/v1/models/repeat_sum", graph).ok()
    reply = server.post("/v1/models/repeat_sum/run", {"inputs": {"x": [2]}}).ok()
    assert (arrays(reply)["term"].tolist(), arrays(reply)["next"].tolist()) == (
        [[0], [2], [4]],
        [6],
    )
    server.post("/v1/models/repeat_sum/run", {"inputs": {"x": [1]}, "repeat": {"count": 5}}).ok()
    assert server.get_array("repeat/total").tolist() == [16]
    graph["repeat"]["until"] = "nxt"
    server.put("/v1/models/repeat_sum", graph).error(400, "repeat.until", "next")


def test_a_feed_may_change_a_models_free_axis(run, server):
    graph = {
        "inputs": {"x": {"datatype": "FP32", "shape": [-1]}},
        "nodes": [node("ReduceSum", "x", "sum"), node("Add", "sum sum", "y")],
    }
    server.put("/v1/models/repeat_twice", graph).ok()
    request = {
        "inputs": {"x": [1, 2, 3]},
        "nodes": [{"model": "repeat_twice", "inputs": {"x": "x"}, "outputs": {"y": "y"}}],
        "outputs": ["y"],
        "repeat": {"count": 4, "feed": {"x": "y"}},
    }
    assert arrays(run(request).ok())["y"].tolist() == [[12], [24], [48], [96]]


def test_a_default_that_reaches_no_free_axis_keeps_its_shape(server):
    graph = {
        "inputs": {"x": [1]},
        "nodes": [node("Concat", "x x", "y", axis=0)],
        "outputs": [last("y")],
        "repeat": {"count": 3, "feed": {"x": "y"}},
    }
    server.put("/v1/models/repeat_grows", graph).ok()
    server.post("/v1/models/repeat_grows/run", {}).error(400, "repeat.feed.x", "[1]", "[2]")


def test_the_index_may_decide_a_shape(server):
    request = {
        "inputs": {"start": 0, "delta": 1},
        "nodes": [node("Range", "start repeat.index delta", "r"), node("ReduceSum", "r", "sum")],
        "outputs": ["sum", last("r")],
        "repeat": {"count": 5},
    }
    found = arrays(server.post("/v1/run", request).ok())
    assert (found["sum"].ravel().tolist(), found["r"].tolist()) == ([0, 0, 1, 3, 6], [0, 1, 2, 3])
    request["outputs"] = ["r"]
    server.post("/v1/run", request).error(400, "in step 1", "must not change", "outputs[0]")


def test_labels_repeat(server):
    request = {
        "inputs": {"names": {"datatype": "BYTES", "data": ["ab", "c", "def"]}},
        "nodes": [node("Gather", "names repeat.index", "name")],
        "repeat": {"count": 3},
    }
    assert arrays(server.post("/v1/run", request).ok())["name"].tolist() == ["ab", "c", "def"]


def test_an_untyped_input_takes_the_type_of_its_feed(server):
    request = {
        "inputs": {"before": -1},
        "nodes": [],
        "outputs": ["before"],
        "repeat": {"count": 3, "feed": {"before": "repeat.index"}},
    }
    (output,) = server.post("/v1/run", request).ok()["outputs"]
    assert (output["datatype"], output["data"]) == ("INT64", [-1, 0, 1])


def test_draws_follow_the_seed_and_the_step(run, server):
    def masks(post, **seed):
        request = {
            "inputs": {"x": [1] * 64, "ratio": 0.5, "training": True},
            "nodes": [node("Dropout", "x ratio training", "y", **seed)],
            "outputs": ["y"],
            "repeat": {"count": 6},
        }
        return [tuple(row) for row in arrays(post(request).ok())["y"]]

    seeded = masks(run, seed=7)
    assert seeded == masks(lambda request: server.post("/v1/run", request), seed=7)
    assert len({*seeded, *masks(run), *masks(run)}) == 18


def test_a_fed_weight_is_converted_at_each_step_and_a_fixed_one_once(server):
    server.put_array("repeat/w", np.eye(16, dtype=np.float32))
    request = {
        "inputs": {"x": [[1] * 16], "w": "@repeat/w"},
        "nodes": [node("MatMul", "x w", "y"), node("Add", "w w", "twice")],
        "outputs": ["y"],
        "repeat": {"count": 4},
        "parameters": {"precision": "fp16"},
    }
    fixed = server.post("/v1/run", request).ok()
    request["repeat"]["feed"] = {"w": "twice"}
    fed = server.post("/v1/run", request).ok()
    assert arrays(fixed)["y"][:, 0, 0].tolist() == [1, 1, 1, 1]
    assert arrays(fed)["y"][:, 0, 0].tolist() == [1, 2, 4, 8]
    assert fed["report"]["step_count"] == fixed["report"]["step_count"] + 2


def indexing(stop):
    """It reads entry `repeat.index` of five, adding them up in a stored tensor."""
    return {
        "inputs": {"sum": {"from": "@repeat/safe", "update": "y"}, "table": [1] * 5, "stop": stop},
        "nodes": [
            node("Gather", "table repeat.index", "entry"),
            node("Add", "sum entry", "y"),
            node("Equal", "repeat.index stop", "done"),
        ],
        "outputs": [last("y")],
        "repeat": {"count": 1000, "until": "done"},
    }


def test_a_fault_ends_the_loop_and_stores_nothing(run, server):
    server.put_array("repeat/safe", np.float32([100]))
    run(indexing(stop=5)).error(400, "in step 5", "Gather", "nodes[0]")
    assert server.get_array("repeat/safe").tolist() == [100]


def test_a_fault_past_the_end_is_nobodys(replaying):
    replaying.put_array("repeat/safe", np.float32([100]))
    replaying.post("/v1/run", indexing(stop=4)).ok()
    assert replaying.get_array("repeat/safe").tolist() == [105]


def test_a_timeout_frees_the_device_and_stores_nothing(run, server):
    server.put_array("repeat/late", np.zeros(1 << 18, np.float32))
    request = counting(FOREVER, [last("one")], x={"from": "@repeat/late", "update": "y"})
    run(request | {"repeat": {"count": 2}, "inputs": request["inputs"] | {"one": 0}}).ok()
    before = memory_in_use(server)
    run(request | {"parameters": {"timeout_ms": 60}}).error(504, "timeout_ms")
    assert memory_in_use(server) - before < 1 << 20
    assert not server.get_array("repeat/late").any()


@pytest.mark.parametrize(
    ("extra", "repeat", "mentions"),
    [
        (node("Concat", "x x", "z", axis=0), {"feed": {"x": "z"}}, ["repeat.feed.x", "[1]", "[2]"]),
        (node("Cast", "x", "z", to="FP64"), {"feed": {"x": "z"}}, ["FP32", "FP64"]),
        (node("Neg", "x", "z"), {"until": "z"}, ["repeat.until", "BOOL"]),
    ],
)
def test_a_misfit_is_refused_before_the_first_step(run, extra, repeat, mentions):
    """The step itself would fail, at its Gather."""
    request = counting(1, ["y", "fault"], x=tensor(np.float32([1])), **repeat)
    request["inputs"]["beyond"] = 7
    request["nodes"] += [extra, node("Gather", "x beyond", "fault")]
    run(request).error(400, *mentions)


def test_a_misfit_that_only_data_shows_stores_nothing(server):
    server.put_array("repeat/places", np.int64([[4, 0, 4]]))
    request = {
        "inputs": {"x": {"from": "@repeat/places", "update": "y"}},
        "nodes": [node("NonZero", "x", "y")],
    }
    server.post("/v1/run", request).error(400, "inputs.x.update", "[1, 3]", "[2, 2]")
    assert server.get_array("repeat/places").tolist() == [[4, 0, 4]]


STORED = {"from": "@repeat/bad"}


@pytest.mark.parametrize(
    ("body", "field", "mention"),
    [
        (counting(0), "repeat.count", "1"),
        (counting(None), "repeat.count", "most steps"),
        (counting(2, untill="y"), "repeat.untill", "until"),
        (counting(2, feed=["x", "y"]), "repeat.feed", "object"),
        (counting(2, feed={"x": 3}), "repeat.feed.x", "name"),
        (counting(2, feed={"x": "yy"}), "repeat.feed.x", "yy"),
        (counting(2, feed={"y": "x"}), "repeat.feed.y", "not an input"),
        (counting(2, x=STORED | {"batch": 1}), "repeat.feed.x", "keep one"),
        (counting(2, x=STORED | {"batch": 0}), "inputs.x.batch", "1"),
        (counting(2, x=STORED | {"batch": 1}, feed={}), "inputs.x.batch", "rows"),
        (counting(2, x=STORED | {"update": "z"}), "inputs.x.update", "z"),
        (counting(2, x=STORED | {"persist": True}), "inputs.x.persist", "update"),
        (counting(2, x={"from": "bad"}), "inputs.x.from", "@name"),
        (counting(2, [last("y")]) | {"repeat": None}, "outputs[0].last", "repeat"),
        (counting(2, ["repeat.index"]) | {"repeat": None}, "outputs[0]", "has none"),
        (counting(2) | {"inputs": {"x": 0, "repeat.index": 5}}, "inputs.repeat.index", "kept"),
        (
            counting(2) | {"nodes": [node("Neg", "x", "repeat.index")]},
            "nodes[0].outputs[0]",
            "kept",
        ),
        (counting(2, capacity=8), "repeat.capacity", "no feed"),
        (
            counting(2, [{"name": "x", "store": "repeat/bad"}], x=STORED | {"update": "y"}),
            "inputs",
            "stored twice",
        ),
    ],
)
def test_a_bad_repeat_is_refused(server, body, field, mention):
    server.put_array("repeat/bad", np.float32(1))
    assert server.post("/v1/run", body).error(400, mention)["field"] == field


def test_a_stack_that_cannot_fit_is_refused_at_once(server):
    server.post("/v1/run", counting(FOREVER)).error(507, "last", "stream")
    deepest = counting(FOREVER, x=tensor(np.zeros([1] * 16)), until="never")
    deepest["inputs"]["never"] = False
    server.post("/v1/run", deepest).error(400, "outputs[0]", "16 axes")


def test_a_long_loop_replays_one_graph(replaying):
    request = counting(5000, x=tensor(np.int64([0])))
    reports = []
    for _ in range(2):
        reply = replaying.post("/v1/run", request).ok()
        np.testing.assert_array_equal(arrays(reply)["y"].ravel(), np.arange(1, 5001))
        reports.append(reply["report"])
    assert reports[0]["cuda_graph"] in ("captured", "updated")
    assert reports[1]["cuda_graph"] in ("replayed", "updated")
    assert (reports[1]["plan"], reports[1]["step_count"]) == ("cached", 1)


def test_large_state_is_updated_in_place(replaying):
    x = np.arange(2 << 20, dtype=np.int64)
    replaying.put_array("repeat/large", x)
    request = counting(2, [last("one")], x={"from": "@repeat/large", "update": "y"})
    assert replaying.post("/v1/run", request).ok()["report"]["memory_bytes"] // x.nbytes == 1
    np.testing.assert_array_equal(replaying.get_array("repeat/large"), x + 2)


def test_large_outputs_are_stacked(replaying):
    x = np.arange(300_001, dtype=np.int32)
    replaying.put_array("repeat/wide", x)
    request = counting(8, x="@repeat/wide") | {"parameters": {"binary_data_output": True}}
    found = np.frombuffer(replaying.post("/v1/run", request).binary, np.int32)
    np.testing.assert_array_equal(found.reshape(8, -1), x + np.arange(1, 9)[:, None])


def test_a_profile_times_each_kernel(run):
    report = run(counting(3) | {"parameters": {"report": "profile"}}).ok()["report"]
    (step,) = [step for step in report["steps"] if step["ops"] == ["Add"]]
    assert step["time_us"] > 0


@pytest.mark.parametrize("repeat", [None, {"count": 3}])
def test_a_new_batch_size_updates_the_graph(replaying, repeat):
    def replay_state(rows):
        x = np.random.default_rng(rows).standard_normal((rows, 41), dtype=np.float32)
        outputs = [last("y") if repeat else "y"]
        request = {"inputs": {"x": tensor(x)}, "nodes": [node("Softsign", "x", "y")]}
        reply = replaying.post("/v1/run", request | {"outputs": outputs, "repeat": repeat}).ok()
        np.testing.assert_allclose(arrays(reply)["y"], x / (1 + abs(x)), rtol=1e-5)
        return reply["report"]["cuda_graph"]

    assert "captured" in [replay_state(4) for _ in range(3)]
    assert replay_state(8) == "updated"
    assert replay_state(4) == "captured"
    assert [replay_state(rows) for rows in (8, 4, 8)] == ["replayed"] * 3
