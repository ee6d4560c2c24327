"""If, Loop and Scan, in models written in ONNX's text form."""

import itertools

import numpy as np
import pytest
from onnx_models import onnx
from service import DEVICES, wait_for

NUMBERS = itertools.count()


def put(server, text):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)
    path = f"/v1/models/control{next(NUMBERS)}"
    server.put(path, model.SerializeToString()).ok()
    return path


def store(server, text):
    """Returns a function that runs the model."""
    path = put(server, text)
    return lambda inputs, **rest: server.post(f"{path}/run", {"inputs": inputs} | rest)


def arrays(response):
    return [np.reshape(each["data"], each["shape"]) for each in response.ok()["outputs"]]


DOUBLING = """
g (int64 trips, bool go, float[2] x, float limit) => (float[2] y, float[N, 2] trail) {
    y, trail = Loop(trips, go, x) <body = b (int64 i, bool c, float[2] v) => (more, next, v) {
        next = Add(v, v)
        top = ReduceMax<keepdims = 0>(next)
        more = Less(top, limit)
    }>
}"""


@pytest.mark.parametrize(
    ("trips", "go", "count"), [(3, True, 3), (99, True, 6), (0, True, 0), (5, False, 0)]
)
def test_a_loop_ends_by_its_count_or_its_condition(server, trips, go, count):
    response = store(server, DOUBLING)({"trips": trips, "go": go, "x": [1, 2], "limit": 100})
    y, trail = arrays(response)
    np.testing.assert_array_equal(y, [2**count, 2 ** (count + 1)])
    np.testing.assert_array_equal(trail, np.outer(2 ** np.arange(count), [1, 2]))


def test_a_gradient_through_a_loop_is_refused(server):
    inputs = {"trips": 1, "go": True, "x": [1, 2], "limit": 9, "y.grad": 1}
    store(server, DOUBLING)(inputs, outputs=["x.grad"]).error(400, "gradient")


def test_nested_subgraphs_read_outer_values(server):
    run = store(
        server,
        """g (int64 n, int64[1] start, int64 few) => (int64[N] y) {
            y = Loop(n, "", start) <body = b (int64 i, bool c, int64[K] v) => (c, next) {
                early = Less(i, few)
                next = If(early) <
                    then_branch = t () => (longer) { longer = Concat<axis = 0>(v, start) },
                    else_branch = e () => (sum) {
                        sum = Loop(i, "", v) <body = inner (int64 j, bool d, int64[K] w) => (d, u) {
                            u = Add(w, j)
                        }>
                    }>
            }>
        }""",
    )
    response = run({"n": 5, "start": [7], "few": 2}, parameters={"report": "steps"})
    assert arrays(response)[0].tolist() == [7 + sum(sum(range(i)) for i in [2, 3, 4])] * 3
    assert {tuple(step["nodes"]) for step in response.json()["report"]["steps"]} == {(0,)}


@pytest.mark.parametrize("length", [0, 4])
@pytest.mark.parametrize(("axis", "out_axis"), [(0, 0), (1, 2), (-1, -2)])
@pytest.mark.parametrize(("backward", "prepend"), [(0, 0), (1, 0), (0, 1)])
def test_scan_along_any_axis(server, length, axis, out_axis, backward, prepend):
    run = store(
        server,
        f"""g (float[2, 3] s, float[A, B, C] x) => (float[2, 3] total, float[D, E, F] sums) {{
            total, sums = Scan(s, x) <num_scan_inputs = 1,
                scan_input_axes = [{axis}], scan_input_directions = [{backward}],
                scan_output_axes = [{out_axis}], scan_output_directions = [{prepend}],
                body = b (float[2, 3] v, float[2, 3] e) => (sum, sum) {{ sum = Add(v, e) }}>
        }}""",
    )
    rows = np.random.default_rng(0).integers(-9, 9, (length, 2, 3))
    x = np.moveaxis(rows, 0, axis)
    tensor = {"datatype": "FP32", "shape": x.shape, "data": x.ravel().tolist()}
    total, sums = arrays(run({"s": np.ones((2, 3)).tolist(), "x": tensor}))
    wanted = 1 + np.cumsum(rows[::-1] if backward else rows, 0)
    np.testing.assert_array_equal(total, 1 + rows.sum(0))
    np.testing.assert_array_equal(sums, np.moveaxis(wanted[:: 1 - 2 * prepend], 0, out_axis))


def test_an_error_names_the_loop_the_iteration_and_the_inner_node(server):
    run = store(
        server,
        """g (int64 n, float[2] x) => (float[N] y) {
            y = Loop(n, "") <body = b (int64 i, bool c) => (c, e) { e = Gather(x, i) }>
        }""",
    )
    error = run({"n": 3, "x": [1, 2]}).error(400, "Loop", "iteration 2", "body.nodes[0]", "Gather")
    assert error["field"] == "nodes[0]"


def test_a_scan_output_must_keep_its_shape(server):
    run = store(
        server,
        """g (int64 n, float[1] x) => (float[K] y, float[N, K] all) {
            y, all = Loop(n, "", x) <body = b (int64 i, bool c, float[K] v) => (c, w, w) {
                w = Concat<axis = 0>(v, x)
            }>
        }""",
    )
    run({"n": 2, "x": [1]}).error(400, "[3]", "[2]")


def test_a_large_carried_value_stays_on_the_device(start_server):
    server = start_server(devices=DEVICES if DEVICES.startswith("cuda") else "cpu-sim")
    run = store(
        server,
        """g (int64 n, float[N] x) => (float[N] y) {
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[N] v) => (c, w) { w = Add(v, x) }>
        }""",
    )
    x = np.arange(300000, dtype=np.float32)
    server.put_array("x", x)
    report = run({"n": 12, "x": "@x"}, outputs=[{"name": "y", "store": "y"}]).ok()["report"]
    np.testing.assert_array_equal(server.get_array("y"), 13 * x)
    assert report["step_count"] == 12
    assert report["memory_bytes"] // x.nbytes == 2  # the value, updated in place, and the result


ENDLESS = """
g (float x) => (float y) {
    y = Loop("", "", x) <body = b (int64 i, bool c, float v) => (c, w) { w = Neg(v) }>
}"""


def test_an_endless_loop_meets_its_deadline(server):
    store(server, ENDLESS)({"x": 1}, parameters={"timeout_ms": 50}).error(504, "timeout_ms")


def test_an_endless_loop_ends_when_its_client_leaves(start_server):
    server = start_server()
    connection = server.connect()
    connection.request("POST", f"{put(server, ENDLESS)}/run", '{"inputs": {"x": 1}}')
    wait_for(lambda: server.get("/v1/devices").ok()["devices"][0]["plans"], "the loop to start")
    connection.close()
    server.stop()
    assert "did not end in time" not in server.log()


def test_a_host_op_of_constants_is_folded(server):
    run = store(
        server,
        """g (float[N] x) => (float[1, N] y) {
            size = Shape(x)
            ones = ConstantOfShape<value = int64[1] {1}>(size)
            positions = NonZero(ones)
            y = Gather(x, positions)
        }""",
    )
    response = run({"x": [4, 5, 6]})
    assert arrays(response)[0].tolist() == [[4, 5, 6]]
    assert [kind["ops"] for kind in response.json()["report"]["algorithms"]] == [["Gather"]]


def test_every_random_node_of_every_subgraph_draws_its_own(server):
    draws = "{ p = RandomUniformLike<seed = 1.0>(x) q = RandomUniformLike<seed = 1.0>(x) }"
    branch = f"b () => (p, q) {draws}"
    choice = f"If(go) <then_branch = {branch}, else_branch = {branch}>"
    loop = f'Loop(n, "") <body = b (int64 i, bool more) => (more, p, q) {draws}>'
    nested = f"b (int64 j, bool on) => (on, r, s, t, u) {{ r, s = {choice} t, u = {choice} }}"
    run = store(
        server,
        f"""g (double[1] x, bool go, int64 n) => (a, b, c, d, e, f, g, h, k, l, m, o, v) {{
            a = RandomUniformLike<seed = 1.0>(x)
            b, c = {choice}
            d, e = {choice}
            f, g = {loop}
            h, k = {loop}
            l, m, o, v = Loop(n, "") <body = {nested}>
        }}""",
    )

    def draw():
        outputs = arrays(run({"x": [0], "go": True, "n": 2}, repeat={"count": 3}))
        return np.concatenate([each.ravel() for each in outputs]).tolist()

    first = draw()
    assert len(set(first)) == 3 * (5 + 8 * 2) and draw() == first
