"""Each rewrite of the optimiser, on small ONNX files, against ONNX's reference evaluator."""

import numpy as np
import pytest
from model_runs import assert_near, put_model, run_model
from service import DEVICES

onnx = pytest.importorskip("onnx")
reference = pytest.importorskip("onnx.reference")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LOWEST = np.finfo(np.float32).min


class Model:
    """model.Add(a, b) adds a node and gives its output's name. Arrays and numbers are weights."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.nodes, self.weights, self.inputs = [], [], {}
        self.has_gradients = True  # and they are checked

    def normal(self, *shape, scale=1):
        return (scale * self.random.standard_normal(shape)).astype(np.float32)

    def input(self, array):
        name = f"input{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.weights.append(onnx.numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def __getattr__(self, op):
        def add(*operands, **attributes):
            inputs, output = [self.name_of(each) for each in operands], f"value{len(self.nodes)}"
            self.nodes.append(onnx.helper.make_node(op, inputs, [output], **attributes))
            return output

        return add

    def check(self, server, *outputs, tolerance=1e-5, **parameters):
        helper = onnx.helper
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in self.inputs.items()
        ]
        results = [helper.make_tensor_value_info(o, onnx.TensorProto.FLOAT, None) for o in outputs]
        graph = helper.make_graph(self.nodes, "graph", inputs, results, self.weights)
        file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
        put_model(server, "rewritten", file.SerializeToString())
        run = run_model(server, "rewritten", self.inputs, **parameters)
        expected = reference.ReferenceEvaluator(file).run(None, self.inputs)
        for actual, wanted in zip(run.outputs, expected, strict=True):
            assert_near(actual, wanted.astype(np.float32), tolerance)
        if (
            self.has_gradients
            and parameters.get("fusion", True)
            and not any(np.isnan(y).any() for y in expected)
        ):
            self.check_gradients(server, outputs[0], expected[0].shape, tolerance, parameters)
        return run

    def check_gradients(self, server, output, shape, tolerance, parameters):
        """The rewrites keep those of the graph as written."""
        if not any(array.dtype == np.float32 for array in self.inputs.values()):
            return
        arrays = self.inputs | {f"{output}.grad": self.normal(*shape)}
        written = run_model(server, "rewritten", arrays, fusion=False)
        rewritten = run_model(server, "rewritten", arrays, **parameters)
        tolerance = max(tolerance, 1e-3 if "precision" in parameters else 0)
        for actual, wanted in zip(rewritten.outputs, written.outputs, strict=True):
            if not np.isnan(wanted).any():
                assert_near(actual, wanted, 4 * tolerance)


@pytest.fixture
def m():
    return Model()


def tanh_gelu(m, x, cube):
    inner = m.Mul(m.Add(x, m.Mul(cube, 0.044715)), 0.7978845608)
    return m.Mul(m.Mul(0.5, x), m.Add(m.Tanh(inner), 1.0))


ACTIVATIONS = {
    "erf": lambda m, x: m.Mul(m.Mul(x, m.Add(m.Erf(m.Div(x, 2**0.5)), 1.0)), 0.5),
    "erf halved": lambda m, x: m.Mul(m.Add(0.5, m.Div(m.Erf(m.Mul(0.5**0.5, x)), 2.0)), x),
    "tanh by power": lambda m, x: tanh_gelu(m, x, m.Pow(x, 3.0)),
    "tanh by products": lambda m, x: tanh_gelu(m, x, m.Mul(x, m.Mul(x, x))),
    "silu": lambda m, x: m.Mul(m.Sigmoid(x), x),
}


def layer(m, x, features=48):
    return m.Add(m.MatMul(x, m.normal(48, features, scale=0.2)), m.normal(features))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_joins_its_product(server, m, name):
    y = ACTIVATIONS[name](m, layer(m, m.input(m.normal(12, 48))))
    assert len(m.check(server, y).steps) == 1
    assert len(m.check(server, y, fusion=False).steps) > 3


def test_a_lookalike_is_left_alone(server, m):
    x = layer(m, m.input(m.normal(12, 48)))
    y = m.Mul(m.Mul(x, m.Add(m.Erf(m.Div(x, 1.42)), 1.0)), 0.5)
    assert len(m.check(server, y).steps) == 2


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("axes", [[-1], [1, 2], [1]])
def test_norms_with_another_reader(server, m, centred, axes):
    x = m.input(m.normal(2, 6, 6) + 3)
    x = m.Sub(x, m.ReduceMean(x, axes)) if centred else x
    root = m.Sqrt(m.Add(m.ReduceMean(m.Pow(x, 2.0), axes), 0.1))
    m.check(server, m.Add(m.Mul(m.Div(x, root), m.normal(6)), m.normal(6)), root)


def test_a_recognised_norm_stays_in_16_bits(server, m):
    x = layer(m, m.input(m.normal(12, 48)))
    inverse = m.Reciprocal(m.Sqrt(m.Add(m.ReduceMean(m.Mul(x, x), [-1]), 1e-5)))
    normed = m.Mul(m.normal(48), m.Mul(x, inverse))
    run = m.check(server, m.Add(layer(m, normed), normed), precision="fp16", tolerance=3e-3)
    assert run.algorithms == ["pointwise", "gemm", "row_reduction", "gemm", "pointwise"]
    assert run.steps[3] == ["MatMul", "Add", "Add"]  # only a narrow residual can join the product


def attend(m, mask, guarded=False):
    x = m.input(m.normal(2, 5, 48))
    q, k, v = (m.Reshape(layer(m, x), [2, 5, 3, 16]) for _ in range(3))
    q = m.Mul(m.Transpose(q, perm=[0, 2, 1, 3]), 0.5)
    scores = m.Div(m.MatMul(q, m.Transpose(k, perm=[0, 2, 3, 1])), 4.0)
    weights = m.Softmax(mask(scores))
    weights = m.Where(m.IsNaN(weights), 0.0, weights) if guarded else weights
    y = m.MatMul(weights, m.Transpose(v, perm=[0, 2, 1, 3]))
    return m.Reshape(m.Transpose(y, perm=[0, 2, 1, 3]), [2, 5, 48])


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("filling", [-np.inf, float(LOWEST)])
@pytest.mark.parametrize("kind", ["add", "where", "column"])
def test_attention_keeps_the_meaning_of_a_hidden_row(server, m, kind, filling, guarded):
    seen = np.tri(5, k=-1, dtype=bool)[:, : 1 if kind == "column" else 5]

    def mask(scores):
        if kind == "where":
            return m.Where(m.input(seen), scores, filling)
        return m.Add(m.input(np.where(seen, 0, filling).astype(np.float32)), scores)

    # As written, a sum passes a gradient on to scores that its rounding has swallowed.
    m.has_gradients = kind == "where" or np.isinf(filling)
    y = attend(m, mask, guarded)
    m.check(server, y)
    run = m.check(server, y, precision="fp16", tolerance=5e-3)
    assert run.algorithms.count("flash") == 1
    assert run.count("Transpose") == run.count("Transpose", "Softmax")


def test_a_mask_is_scaled_with_the_scores(server, m):
    y = attend(m, lambda scores: m.Mul(m.Add(scores, m.input(m.normal(2, 1, 1, 5))), 0.5))
    run = m.check(server, y, precision="fp16", tolerance=5e-3)
    assert run.algorithms.count("flash") == 1
    assert any(step.count("MatMul") == 3 for step in run.steps)


def test_a_mild_filling_is_no_mask(server, m):
    m.check(server, attend(m, lambda scores: m.Where(np.tri(5, dtype=bool), scores, -2.0)))


def test_a_huge_mask_stays_wide(server, m):
    sums = m.Add(layer(m, m.input(m.normal(2, 48))), np.array([[0], [LOWEST]], np.float32))
    m.check(server, m.Softmax(sums), precision="fp16", tolerance=3e-3)


def test_a_mask_as_a_bias_stays_finite(server, m):
    sums = m.MatMul(m.input(m.normal(2, 48)), m.normal(48, 8))
    m.check(server, m.Add(sums, np.full(8, -1e9, np.float32)), precision="fp16")


def test_a_mask_that_hides_nothing_is_dropped(server, m):
    seen = m.Expand(np.ones((1, 1), bool), [2, 1, 300, 300])
    x = m.input(m.normal(2, 1, 300, 2))
    scores = m.Add(m.MatMul(x, m.Transpose(x, perm=[0, 1, 3, 2])), m.Where(seen, 0.0, -np.inf))
    run = m.check(server, m.MatMul(m.Softmax(scores), x))
    assert run.count("Where") == run.count("Expand") == 0


def test_a_bad_index_among_the_weights_is_refused(server, m):
    picked = m.GatherElements(m.normal(400), np.full(400, 400))
    with pytest.raises(AssertionError, match="400.*invalid_argument"):
        m.check(server, m.Add(m.input(m.normal(400)), picked))


def convolve(m, x, channels, filters):
    y = m.Conv(x, m.normal(filters, channels, 3, 3, scale=0.1), pads=[1] * 4)
    statistics = [m.normal(filters) for _ in range(3)] + [1 + m.normal(filters) ** 2]
    return m.BatchNormalization(y, *statistics), y


@pytest.mark.parametrize("filters", [8, 1200])  # so that the statistics are constants, or weights
def test_batch_norm_folds(server, m, filters):
    normed, sums = convolve(m, m.input(m.normal(1, 16, 2, 2)), 16, filters)
    assert m.check(server, m.Relu(normed)).steps == [["Conv", "BatchNormalization", "Relu"]]
    assert m.check(server, normed, sums).count("Conv") == 1


STEMS = [((3, 511, 516), (7, 7), [3] * 4), ((1, 518, 521), (6, 5), [0, 2, 1, 0])]


@pytest.mark.parametrize(("image", "kernel", "pads"), STEMS)
def test_a_stem_takes_blocks_of_pixels(server, start_server, m, image, kernel, pads):
    w = m.normal(2, image[0], *kernel, scale=0.1)
    y = m.Conv(m.input(m.normal(1, *image)), w, m.normal(2), pads=pads, strides=[2, 2])
    device = start_server(devices="cpu-sim") if DEVICES == "cpu" else server
    run = m.check(device, y, precision="fp16", tolerance=2e-3)
    assert "copy" in run.algorithms  # the padding


def test_one_layout_is_carried(start_server, m):
    x = m.Relu(convolve(m, m.input(m.normal(2, 16, 6, 4)), 16, 16)[0])
    pooled = m.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)
    both = m.Concat(x, m.PRelu(pooled, m.normal(16, 1, 1)), axis=1)
    y = m.Add(convolve(m, both, 32, 16)[0], x)
    run = m.check(start_server(devices="cpu-sim"), y, precision="fp16", tolerance=3e-3)
    between = [step[0] for step in run.steps[1:-1]]
    assert between == ["Conv", "MaxPool", "PRelu", "Concat", "Conv"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("axes", [{}, {"axes": [3, 2]}])
def test_the_layout_passes_through_resize(start_server, m, mode, axes):
    x = convolve(m, m.input(m.normal(2, 16, 3, 2)), 16, 16)[0]
    larger = m.Resize(x, "", np.float32([3, 2] if axes else [1, 1, 2, 3]), mode=mode, **axes)
    y = convolve(m, larger, 16, 16)[0]
    run = m.check(start_server(devices="cpu-sim"), y, precision="fp16", tolerance=3e-3)
    assert "copy" not in run.algorithms, run.steps
    if mode == "nearest":  # it only moves elements, so it needs no cast on either side
        assert run.count("Resize") <= 2, run.steps


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    "bounds",
    [([1, 8], [2, 24]), ([8], [24], [1]), ([-1, 0], [0, 99], [-1, -3], [-2, 2])],
    ids=["leading", "channels", "steps"],
)
def test_the_layout_passes_through_slice(start_server, m, bounds, dtype):
    x = convolve(m, m.input(m.normal(2, 16, 3, 5)), 16, 32)[0]
    y = convolve(m, m.Slice(x, *(dtype(each) for each in bounds)), 16, 16)[0]
    run = m.check(start_server(devices="cpu-sim"), y, precision="fp16", tolerance=3e-3)
    assert [step[0] for step in run.steps[1:-1]] == ["Conv", "Slice", "Conv"]


def test_shapes_fold_and_equal_nodes_merge(server, m):
    x = m.input(m.normal(4, 4))
    size = m.Sqrt(m.Cast(m.Gather(m.Shape(x), 0), to=onnx.TensorProto.FLOAT))
    y = m.Add(m.MatMul(x, x), m.Mul(m.MatMul(x, x), size))
    assert m.check(server, y).steps == [["MatMul"], ["Mul", "Add"]]


def test_measured_data_stays_out_of_the_key(server):
    nodes = [
        {"op": "Shape", "inputs": ["x"], "outputs": ["sizes"]},
        {"op": "ConstantOfShape", "inputs": ["sizes"], "outputs": ["zeros"]},
        {"op": "Sub", "inputs": ["zeros", "x"], "outputs": ["y"]},
    ]
    for x in ([1.5, 2.0], [3.5, 4.0]):
        reply = server.post("/v1/run", {"inputs": {"x": x}, "nodes": nodes, "outputs": ["y"]}).ok()
        assert reply["outputs"][0]["data"] == [-number for number in x]
    assert reply["report"]["plan"] == "cached"


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_folded_weights_are_quantised_once(server, m, precision):
    y = m.Relu(convolve(m, m.input(m.normal(1, 16, 2, 2)), 16, 1200)[0])
    run = m.check(server, y, precision=precision, tolerance=6e-2)
    assert run.algorithms.count("row_reduction") <= 1  # for the activations' scale alone


def test_gradients_cross_a_model(server, m):
    x, w = m.normal(3, 48), m.normal(48, 48, scale=0.2)
    y = ACTIVATIONS["silu"](m, m.MatMul(m.input(x), w))
    m.check(server, y)
    inputs = {"input0": x.tolist(), f"{y}.grad": 1}
    reply = server.post("/v1/models/rewritten/run", {"inputs": inputs, "outputs": ["input0.grad"]})
    gate = 1 / (1 + np.exp(-x @ w))
    expected = (gate * (1 + x @ w * (1 - gate))) @ w.T
    assert_near(np.float32(reply.ok()["outputs"][0]["data"]).reshape(x.shape), expected, 1e-5)
