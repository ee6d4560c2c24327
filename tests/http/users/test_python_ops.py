"""The Python package: ops as methods, graphs, gradients, the report and errors."""

import inspect
import operator
import pickle
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
from service import PROGRAM, ROOT, environment

import tensorpost
from tensorpost._arrays import from_json
from tensorpost._result import simplified

GENERATOR = ROOT / "scripts/python_ops.py"
X = np.random.default_rng(0).normal(size=(4, 3))


@pytest.fixture
def client(server):
    with tensorpost.Client(server.url) as connected:
        yield connected


@pytest.mark.skipif(not GENERATOR.exists(), reason="a bundle has no scripts")
def test_the_generated_methods_are_current(tmp_path):
    subprocess.run([sys.executable, GENERATOR, PROGRAM, tmp_path], check=True, env=environment())
    for name in ("_ops.py", "_op_ports.py"):
        kept = ROOT / "client/python/tensorpost" / name
        assert (tmp_path / name).read_bytes() == kept.read_bytes(), "run `make docs`"


def test_the_version_is_the_servers(server):
    assert tensorpost.__version__ == server.get("/v2").ok()["version"]


def test_the_typed_parameters_are_the_servers(server):
    described = server.get("/openapi.json").ok()["components"]["schemas"]["Parameters"]
    typed = {*tensorpost.Parameters.__annotations__, "binary_data_output"}
    assert typed == set(described["properties"])


def positional(op):
    """The inputs of an op's example, in the order of its ports."""
    given = op["example"].get("inputs", [])
    if isinstance(given, list):
        return given
    given = {simplified(name): tensor for name, tensor in given.items()}
    listed = []
    for place, port in enumerate(op["inputs"]):
        names = [port["name"], *port["aliases"], *["x", "input"] * (place == 0)]
        tensor = next((given.pop(name) for name in map(simplified, names) if name in given), None)
        listed += tensor if port.get("variadic") else [tensor]
    assert not given
    return listed


def test_each_method_gives_what_its_ops_example_does(client, server):
    methods = {simplified(name): name for name in vars(tensorpost._ops.Ops)}
    for op in client.ops():
        example = op["example"]
        attributes = dict(example.get("attributes", {}))
        for seed in {"seed", "random_state"} & {each["name"] for each in op["attributes"]}:
            attributes[seed] = 1
        body = example | {"attributes": attributes}
        expected = server.post(f"/v1/ops/{op['name']}", body).ok()["outputs"]
        method = getattr(client, methods[simplified(op["name"])])
        spelled = {simplified(name): name for name in inspect.signature(method).parameters}
        keywords = {spelled.get(simplified(key), key): value for key, value in attributes.items()}
        inputs = positional(op)
        while inputs and inputs[-1] is None:
            inputs.pop()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", tensorpost.RunWarning)
            got = method(*inputs, **keywords, outputs=example.get("outputs"))
        for outputs in (got, client.op(op["name"], **body)):
            arrays = list(outputs) if isinstance(outputs, tensorpost.Result) else [outputs]
            for array, tensor in zip(arrays, expected, strict=True):
                np.testing.assert_array_equal(array, from_json(tensor), op["name"], strict=True)


def test_the_readmes_first_example(client):
    exact = np.exp([[1, 2, 3]]) / np.exp([1, 2, 3]).sum()
    np.testing.assert_allclose(client.softmax([[1, 2, 3]], axis=-1), exact, rtol=1e-6)


def test_several_outputs_go_by_place_and_by_name(client):
    values, indices = top = client.topk(X, 2)
    assert np.array_equal(indices, np.argsort(-X)[:, :2])
    assert top.values is values and top["Indices"] is indices and "Values" in top
    assert list(dict(top)) == ["Values", "Indices"]
    assert np.array_equal(pickle.loads(pickle.dumps(top)).indices, indices)
    with pytest.raises(KeyError, match="Values"):
        top["y"]


def test_variadic_inputs_and_outputs(client):
    joined = np.concatenate([X, X[:1]])
    assert np.array_equal(client.concat(X, X[:1], axis=0), joined)
    assert np.array_equal(client.cat([X, X[:1]], dim=0), joined)
    assert np.array_equal(client.op("Concat", inputs={"inputs": [X, X[:1]]}, axis=0)[0], joined)
    assert [len(part) for part in client.split(X, [1, 2, 1])] == [1, 2, 1]
    assert [len(part) for part in client.split(X, num_outputs=2)] == [2, 2]
    weight, _ = client.adagrad(0.5, 0, [1.0], [3.0], [0.0], epsilon=0)
    assert weight.tolist() == [0.5]


def test_pytorchs_words_and_numpys_attributes(client):
    image = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    pooled = client.max_pool2d(image, kernel_size=np.int64(2), strides=np.array([2, 2]))
    assert pooled.ravel().tolist() == [5, 7, 13, 15]
    assert client.cast(image, to=np.int8).dtype == np.int8
    np.testing.assert_allclose(client.op("linear", X, weight=X, bias=None)[0], X @ X.T)
    with pytest.warns(tensorpost.RunWarning, match="axis") as caught:
        client.argmax(X, keepdims=False)
    assert caught[0].filename == __file__


def test_pytorchs_order_of_inputs_is_refused(client):
    weight, bias, mean, variance = np.abs(X)
    for ops in (client, tensorpost.Graph()):
        for name, inputs, words in [
            ("layer_norm", [(3,)], "normalized_shape"),
            ("layer_norm", [(3,), weight, bias], "normalized_shape"),
            ("rms_norm", [3], "normalized_shape"),
            ("batch_norm", [mean, variance, weight, bias], "batch_normalization"),
            ("instance_norm", [mean, variance], "instance_normalization"),
        ]:
            with pytest.raises(TypeError, match=words):
                getattr(ops, name)(X, *inputs)
    named = {"running_mean": mean, "running_var": variance, "weight": weight, "bias": bias}
    expected = (X - mean) / np.sqrt(variance) * weight + bias
    np.testing.assert_allclose(client.batch_norm(X, **named, eps=0), expected)
    expected = (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True) * weight
    np.testing.assert_allclose(client.layer_norm(X, weight, eps=0), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_what_looks_like_a_reduction_warns(client, name):
    for inputs in ([X], [X, 1]):
        with pytest.warns(tensorpost.RunWarning, match=f"reduce_{name}") as caught:
            getattr(client, name)(*inputs)
        assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for inputs, operands in (([X, 1.0], [X, np.ones_like(X)]), ([[X]], [X])):
            expected = getattr(np, name)(operands, 0)
            np.testing.assert_allclose(getattr(client, name)(*inputs), expected)


def test_parameters_and_the_report(server):
    client = tensorpost.Client(server.url, precision="bf16")
    x = np.float32(X)
    client.matmul(x, x.T)
    assert client.last_report.precision["requested"] == "bf16"
    result = client.op("MatMul", x, x.T, precision="native", report="profile", id="mine")
    assert (result.id, result.report.precision["requested"]) == ("mine", "native")
    assert result.report.steps[0]["ops"] == ["MatMul"] and "MatMul" in str(result.report)
    assert result.report["timing_us"] is result.report.timing_us
    assert client.op("Relu", x, parameters={"report": "none"}).report is None


def test_errors_carry_their_code_and_field(client):
    with pytest.raises(tensorpost.InvalidArgument, match='did you mean "axis"') as caught:
        client.softmax(X, axes=1)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.status, error.field) == ("invalid_argument", 400, "attributes.axes")
    assert isinstance(error, ValueError)
    with pytest.raises(tensorpost.NotFound, match="Softmax"):
        client.op("sofmax", X)
    with pytest.raises(tensorpost.NotFound):
        client.op("a b/c\r\n", X)
    with pytest.raises(TypeError, match="precisoin"):
        client.run([], {}, precisoin="bf16")


def test_an_ops_gradients(client):
    a, b = client.mul(X, X[0], seeds={"C": 1})
    np.testing.assert_allclose(a, np.broadcast_to(X[0], X.shape))
    np.testing.assert_allclose(b, X.sum(0))
    np.testing.assert_allclose(client.exp(X, seeds={"output": 2 * X}), 2 * X * np.exp(X))


def test_a_graph_and_its_gradients(client):
    graph, w = tensorpost.Graph(), X[:3].copy()
    x = graph.input("x")
    y = graph.tanh(x @ w)
    graph.backward(graph.output(graph.reduce_sum(y**2, keepdims=False), "loss"))
    graph.output(x.grad, "dx")
    graph.output(y.grad)
    for _ in range(2):
        result = client.run(graph, {x: X})
        t = np.tanh(X @ w)
        np.testing.assert_allclose(result["loss"], (t**2).sum())
        np.testing.assert_allclose(result.dx, (2 * t * (1 - t**2)) @ w.T)
        np.testing.assert_allclose(result[y.grad], 2 * t)
        np.testing.assert_allclose(client.run(graph, {x: X}, outputs=y)[0], t)
        w *= 0.5  # the graph reads the array at each run


def test_random_expressions_agree_with_numpy(client):
    operators = [operator.add, operator.sub, operator.mul, operator.truediv, lambda a, _: -a]
    for seed in range(5):
        choose, graph = random.Random(seed).choice, tensorpost.Graph()
        pairs = [(graph.input("x"), X)]
        for _ in range(6):
            apply, left = choose(operators), choose(pairs)
            sides = [left, choose([pairs[0], (2, 2), (X[0], X[0]), (0.5, 0.5)])]
            if apply in operators[:3]:
                sides = choose([sides, sides[::-1]])
            pairs.append(tuple(apply(a, b) for a, b in zip(*sides, strict=True)))
        value, expected = pairs[-1]
        got, above = client.run(graph, {"x": X}, outputs=[value, value > 0.1])
        np.testing.assert_allclose(got, expected, atol=1e-12)
        assert np.array_equal(above, expected > 0.1)


def test_equality_and_logic_are_nodes(client):
    def expressions(x):
        return [x == 0, x != 0, np.ones(3) == x, (x > -2) & ~(x == 1), (x < 0) | (abs(x) > 0)]

    graph, x = tensorpost.Graph(), np.array([-2.0, 0, 1])
    values = expressions(graph.input("x"))
    result = client.run(graph, {"x": x}, outputs=values)
    for value, expected in zip(values, expressions(x), strict=True):
        assert value in result
        np.testing.assert_array_equal(result[value], expected, strict=True)
    with pytest.raises(TypeError, match="no data to compare"):
        client.where(client.tensors["python/any"] == 0, 1, 2)


def test_a_graph_writes_only_the_results_that_are_named(client):
    graph = tensorpost.Graph()
    first, _ = graph.split(X, num_outputs=2)
    graph.output(graph.topk(first, 1).indices, "best")
    qasm = "OPENQASM 2.0; qreg q[1]; x q[0];"
    graph.output(graph.circuit(qasm=qasm, observables=["Z"]).expectations, "z")
    graph.output(graph.layer_norm(X, outputs=["Mean"]), "mean")
    best, z, mean = client.run(graph)
    assert best.ravel().tolist() == X[:2].argmax(1).tolist() and z.tolist() == [-1]
    np.testing.assert_allclose(mean.ravel(), X.mean(1), rtol=1e-6)


def test_mistakes_in_a_graph_are_named(client):
    graph = tensorpost.Graph()
    x = graph.input("x")
    y = graph.relu(x)
    typed = tensorpost.Graph()
    typed.relu(typed.input("x", datatype="float64", shape=["rows", 3]))
    for mistake, words in [
        (lambda: client.run(typed, {"x": np.int8(X)}), "int8, but the graph takes FP64"),
        (lambda: client.run(typed, {"x": X.T}), r"shape \[3, 4\]"),
        (lambda: client.run(typed, {"x": X[:, 0]}), r"shape \[4\]"),
        (lambda: client.exp(X, seeds=X), "seeds is a dict"),
        (lambda: client.run(graph), "needs its input 'x'"),
        (lambda: client.run(graph, {"x": 1, "z": 1}), "no input 'z'"),
        (lambda: graph.input("x"), "already"),
        (lambda: tensorpost.Graph().relu(x), "another graph"),
        (lambda: client.relu(x), "belongs to a graph"),
        (lambda: graph.relu(x, precision="bf16"), "option of the run"),
        (lambda: graph.feed(y, x), "not an input"),
        (lambda: bool(x > 1), "no truth"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            mistake()
