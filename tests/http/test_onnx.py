"""What an ONNX file means in its own opset, and which files are refused."""

import numpy as np
import pytest
from onnx_models import onnx, output_arrays, run_model

helper = onnx.helper
node = helper.make_node
X = np.random.default_rng(0).normal(size=(2, 4, 3, 2)).astype("f")
PATH = "/v1/models/onnx-file"


def make_graph(nodes, inputs=None, outputs=("y",), **initializers):
    described = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in (inputs or {}).items()
    ]
    tensors = [
        x if isinstance(x, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(x), name)
        for name, x in initializers.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "graph", described, results, tensors)


def make_file(graph, opset=21, **fields):
    imports = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=imports, **fields).SerializeToString()


def file_of(*nodes, opset=21, functions=(), **initializers):
    return make_file(make_graph(nodes, {"x": X}, **initializers), opset, functions=functions)


def answer(server, file, inputs=None):
    server.put(PATH, file).ok()
    return output_arrays(run_model(server, "onnx-file", inputs or {"x": X}))["y"]


def check(got, wanted):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def softmax_from(axis):
    return np.exp(X) / np.exp(X).sum(tuple(range(axis, 4)), keepdims=True)


def group_norm(scale, bias):
    x = X.reshape(2, 2, -1)
    normal = (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5)
    return (normal * scale[:, None] + bias[:, None]).reshape(X.shape)


def floats(*numbers):
    return np.array(numbers, "f")


FOUR = floats(1, 2, 3, 4)
BY_CHANNEL = FOUR[:, None, None]
# The opset, the op, its other inputs, its attributes, and what it gives for X.
OLD_OPS = [
    (11, "Softmax", [], {}, softmax_from(1)),
    (11, "Softmax", [], {"axis": -2}, softmax_from(2)),
    (12, "LogSoftmax", [], {"axis": 3}, np.log(softmax_from(3))),
    (12, "Hardmax", [], {}, X.max((1, 2, 3), keepdims=True) == X),
    (6, "Add", [FOUR], {"broadcast": 1, "axis": 1}, X + BY_CHANNEL),
    (6, "Mul", [FOUR[:2]], {"broadcast": 1}, X * FOUR[:2]),
    (6, "PRelu", [FOUR], {}, np.where(X < 0, X * BY_CHANNEL, X)),
    (1, "Relu", [], {"consumed_inputs": [0]}, np.maximum(X, 0)),
    (1, "Concat", [X], {}, np.concatenate([X, X], 1)),
    (4, "Reshape", [], {"shape": [0, -1]}, X.reshape(2, -1)),
    (6, "Clip", [], {"max": 0.5}, np.minimum(X, 0.5)),
    (9, "Slice", [], {"starts": [1], "ends": [3], "axes": [1]}, X[:, 1:3]),
    (2, "Pad", [], {"pads": [0, 1] + [0] * 6, "value": 7.0}, np.insert(X, 0, 7, 1)),
    (11, "Unsqueeze", [], {"axes": [0, -1]}, X[None, ..., None]),
    (11, "ReduceSum", [], {"axes": [1], "keepdims": 0}, X.sum(1)),
    (17, "ReduceMean", [], {"axes": [2, 3]}, X.mean((2, 3), keepdims=True)),
    (7, "Dropout", [], {"ratio": 0.5}, X),
    (
        7,
        "BatchNormalization",
        [FOUR] * 4,
        {"spatial": 1, "epsilon": 0.0},
        (X - BY_CHANNEL) * BY_CHANNEL**0.5 + BY_CHANNEL,
    ),
    (
        18,
        "GroupNormalization",
        [FOUR[:2], FOUR[2:]],
        {"num_groups": 2},
        group_norm(FOUR[:2], FOUR[2:]),
    ),
    (7, "Upsample", [], {"scales": [1.0, 1.0, 2.0, 3.0]}, X.repeat(2, 2).repeat(3, 3)),
    (
        9,
        "Upsample",
        [floats(1, 1, 1, 2)],
        {"mode": "linear"},
        X @ floats([1, 0.5, 0, 0], [0, 0.5, 1, 1]),
    ),
    (10, "Resize", [floats(1, 1, 0.7, 3)], {}, X[:, :, [0, 2]].repeat(3, 3)),
    (11, "Resize", [floats(), floats(), [2, 4, 3, 4]], {}, X.repeat(2, 3)),
    (9, "Scatter", [np.zeros((1, 4, 3, 2), int), X[1:]], {}, X[[1, 1]]),
    (9, "TopK", [], {"k": 2, "axis": 1}, -np.sort(-X, 1)[:, :2]),
    (11, "Split", [], {"axis": 1}, X[:, :2]),
    (11, "Split", [], {"axis": 1, "split": [3, 1]}, X[:, :3]),
]


@pytest.mark.parametrize("case", OLD_OPS, ids=lambda case: f"{case[1]}-{case[0]}")
def test_an_op_keeps_its_opsets_meaning(server, case):
    opset, op, others, attributes, wanted = case
    constants = {f"c{i}": other for i, other in enumerate(others)}
    outputs = ["y", "second"] if op in ("TopK", "Split") else ["y"]
    file = file_of(node(op, ["x", *constants], outputs, **attributes), opset=opset, **constants)
    check(answer(server, file), wanted)


@pytest.mark.parametrize("count", [3, 600])
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_typed_fields(server, dtype, count):
    wanted = (np.arange(count) - 2).astype(dtype)
    tensor = helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(wanted.dtype), [count], wanted)
    got = answer(server, file_of(node("Identity", ["w"], ["y"]), w=tensor))
    assert got.dtype == wanted.dtype and got.tolist() == wanted.tolist()


def test_an_initializer_is_its_inputs_default(server):
    graph = make_graph([node("Sub", ["x", "b"], ["y"])], {"x": X, "b": X}, b=2 * X)
    check(answer(server, make_file(graph)), -X)
    check(answer(server, make_file(graph), {"x": X, "b": X}), 0 * X)
    assert len(server.put(PATH, make_file(graph, 8, ir_version=3)).ok()["inputs"]) == 1


def test_a_weight_may_decide_a_shape(server):
    nodes = [node("Gather", ["sizes", "at"], ["to"]), node("Reshape", ["x", "to"], ["y"])]
    check(answer(server, file_of(*nodes, sizes=np.arange(300), at=[6, 8])), X.reshape(6, 8))


def test_nodes_may_be_out_of_order(server):
    nodes = [node("Add", ["a", "b"], ["y"]), node("Neg", ["b"], ["a"]), node("Abs", ["x"], ["b"])]
    check(answer(server, file_of(*nodes)), 0 * X)


def test_nested_subgraphs_read_outer_values_and_their_own_weights(server):
    weight = np.arange(300 * X.size, dtype="f").reshape(300, *X.shape)
    inner = make_graph([node("Add", ["x", "w"], ["sum"])], outputs=["sum"], w=weight)
    other = make_graph([node("Neg", ["twice"], ["minus"])], outputs=["minus"])
    choice = node("If", ["flag"], ["z"], then_branch=inner, else_branch=other)
    nested = node(
        "If", ["yes"], ["y"], then_branch=make_graph([choice], outputs=["z"]), else_branch=other
    )
    graph = make_graph(
        [node("Add", ["x", "x"], ["twice"]), nested], {"x": X, "flag": np.array(True)}, yes=True
    )
    check(answer(server, make_file(graph), {"x": X, "flag": np.array(True)}), X + weight)
    check(answer(server, make_file(graph), {"x": X, "flag": np.array(False)}), -2 * X)


def test_flex_attention_with_groups_and_a_captured_bias(server):
    nodes = [node("Add", ["scores", "b"], ["biased"])]
    score_mod = make_graph(nodes, {"scores": X}, ["biased"])
    flex = node(
        "FlexAttention", ["x", "k", "k"], ["y"], domain="ai.onnx.preview", score_mod=score_mod
    )
    keys = X[:, 2:].repeat(2, 1)
    powers = np.exp(X @ keys.swapaxes(2, 3) / 2**0.5 + BY_CHANNEL * FOUR[:3])
    file = file_of(flex, k=X[:, 2:], b=BY_CHANNEL * FOUR[:3])
    check(answer(server, file), powers / powers.sum(3, keepdims=True) @ keys)


def function(name, *nodes, opset=21, **fields):
    return helper.make_function(
        "own", name, ["a"], ["b"], nodes, [helper.make_opsetid("", opset)], **fields
    )


def call(name, source="x", result="y", **attributes):
    return node(name, [source], [result], domain="own", **attributes)


def test_functions_take_attributes_and_have_their_own_opset(server):
    softmax = node("Softmax", ["a"], ["b"])
    softmax.attribute.add(name="axis", ref_attr_name="start", type=onnx.AttributeProto.INT)
    own = [function("F", softmax, opset=11, attribute_protos=[helper.make_attribute("start", 2)])]
    nodes = [call("F", result="p"), call("F", result="q", start=0), node("Add", ["p", "q"], ["y"])]
    check(answer(server, file_of(*nodes, functions=own)), softmax_from(2) + softmax_from(0))


def test_inlining_is_bounded(server):
    own = [function("F0", node("Constant", [], ["b"], value_int=1))]
    own += [
        function(f"F{i + 1}", call(f"F{i}", "a", "t"), call(f"F{i}", "t", "b")) for i in range(28)
    ]
    server.put(PATH, file_of(call("F28"), functions=own)).error(413, "functions")
    endless = function("F", call("F", "a", "b"))
    server.put(PATH, file_of(call("F"), functions=[endless])).error(400, "calls itself")


def weight(**fields):
    tensor = onnx.TensorProto(**{"name": "w", "dims": [4], "data_type": 1} | fields)
    return file_of(node("Add", ["x", "w"], ["y"]), w=tensor)


REFUSED = {
    "undefined": (file_of(node("Relu", ["z"], ["y"])), '"z"'),
    "no output": (file_of(node("Relu", ["x"], ["z"])), '"y"'),
    "cycle": (file_of(node("Relu", ["z"], ["y"]), node("Relu", ["y"], ["z"])), "itself"),
    "twice": (file_of(node("Relu", ["x"], ["y"]), node("Neg", ["x"], ["y"])), "twice"),
    "short raw data": (weight(raw_data=b"1234"), "16 bytes"),
    "short typed data": (weight(data_type=7, int64_data=[1]), "1 numbers"),
    "external": (
        weight(data_location=1, external_data=[{"key": "location", "value": "w.bin"}]),
        "--models",
    ),
    "all at once": (
        file_of(
            node("Foo", ["x"], ["a"]),
            node("Relu", ["a"], ["b"], domain="own"),
            node("Cast", ["b"], ["y"], to=22),
        ),
        "Foo",
        "own.Relu",
        "INT4",
    ),
    "alias of an op": (file_of(node("relu", ["x"], ["y"])), "relu"),
    "alias": (file_of(node("Softmax", ["x"], ["y"], dim=1)), "dim"),
    "number for a list": (file_of(node("MaxPool", ["x"], ["y"], kernel_shape=2)), "INTS"),
    "short list": (
        file_of(node("MaxPool", ["x"], ["y"], kernel_shape=[2, 2], pads=[1, 1])),
        "pads",
    ),
    "future": (file_of(node("Relu", ["x"], ["y"]), opset=28), "opset 28"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "zip": (b"PK\x03\x04....", "zip"),
    "pickle": (b"\x80\x04....", "pickle"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(server, name):
    file, *mentions = REFUSED[name]
    server.put(PATH, file).error(400, *mentions)


def test_files_cannot_reach_what_onnx_lacks(server):
    schemas = {schema.name: schema for schema in onnx.defs.get_all_schemas()}
    for op in server.get("/v1/ops").ok()["ops"]:
        name, schema = op["name"], schemas.get(op["name"])
        if schema is None or schema.domain:
            server.put(PATH, file_of(node(name, ["x"], ["y"]))).error(400, f"lacks: {name};")
            continue
        for extra in {attribute["name"] for attribute in op["attributes"]} - set(schema.attributes):
            file = file_of(node(name, ["x"], ["y"], **{extra: 1}), opset=27)
            server.put(PATH, file).error(400, f'attribute "{extra}"')
