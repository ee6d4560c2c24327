"""A PUT refuses a model that is wrong for every input, and no other."""

import tarfile

import numpy as np
import pytest
from onnx_models import BY_CODE, onnx, output_arrays, run_model
from service import ROOT

PATH = "/v1/models/checked"
X = np.array([-1, 2], np.float32)


def file_of(text):
    header = '<ir_version: 10, opset_import: ["": 23]> g '
    return onnx.parser.parse_model(header + text).SerializeToString()


def branches(then, otherwise):
    """Each is a call that gives its branch's result."""
    return f"""<then_branch = a () => (p) {{ p = {then} }},
                else_branch = b () => (q) {{ q = {otherwise} }}>"""


def loop_body(step):
    return f"<body = b (i, go, v) => (more, next) {{ more = Identity(go) next = {step} }}>"


RELU = "(float[2] x) => (float[2] y) { y = Relu(x) }"
MISDECLARED = "(float[2] x) => (int64[5] y) { y = Relu(x) }"
MIXED = "(float[2] x) => (float[2] y) <int64[2] w = {1, 2}> { [sum] y = Add(x, w) }"
THREE = "float[3] w = {1, 2, 3}"

# Each model, and words of its refusal.
WRONG = {
    "operand types": (MIXED, 'node "sum"', "Add", "FP32", "INT64", "nodes[0].inputs.B"),
    "operand shapes": (
        """(float[1, 3] x) => (float[1, 2] y) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}>
        { [dense] y = MatMul(x, w) }""",
        'node "dense"',
        "MatMul",
    ),
    "output type": (MISDECLARED, 'output "y"', "INT64", "FP32"),
    "output type with free axes": ("(float[N] x) => (double[N] y) { y = Relu(x) }", "FP64"),
    "types past free axes": (
        "(float[N] x) => (y) { s = Shape(x) r = Relu(x) [late] y = Mul(r, s) }",
        "late",
    ),
    "types past a host op": (
        "(float[2] x) => (y) { i = NonZero(x) [late] y = Add(i, x) }",
        "late",
    ),
    "types past a shape rule's own": (
        """(int8[N] x) => (float[N] y) <float16 s = {15360}> { y = DequantizeLinear(x, s) }""",
        "FP16",
    ),
    "fixed shapes beside free ones": (
        f"(float[N] x, float[2] z) => (y, u) <{THREE}> {{ y = Relu(x) [fixed] u = Add(z, w) }}",
        "fixed",
    ),
    "a computed shape": (
        """(float[2, 3] x) => (y) <int64[2] two = {2, 1}>
        { s = Shape(x) t = Mul(s, two) [fold] y = Reshape(x, t) }""",
        "fold",
    ),
    "a node that nothing needs": (
        f"(float[2] x) => (y) <{THREE}> {{ y = Relu(x) [spare] z = Add(x, w) }}",
        "spare",
    ),
    "both branches": (
        f"""(float[2] x, bool c) => (y) <{THREE}>
        {{ [choice] y = If(c) {branches("Add(x, w)", "Mul(x, w)")} }}""",
        "choice",
        "then_branch.nodes[0]",
    ),
    "the branch that is always taken": (
        f"""(float[2] x) => (y) <{THREE}, bool c = {{0}}>
        {{ y = If(c) {branches("Relu(x)", "Mul(x, w)")} }}""",
        "else_branch.nodes[0]",
    ),
    "the type that both branches give": (
        f"(float[2] x, bool c) => (int64[2] y) {{ y = If(c) {branches('Relu(x)', 'Neg(x)')} }}",
        'output "y"',
    ),
    "a loop that always runs": (
        f"""(float[N] x) => (y) <int64 n = {{2}}>
        {{ y = Loop(n, "", x) {loop_body("Add(v, i)")} }}""",
        "body.nodes[1]",
    ),
    "the type that a loop gives": (
        f'(float[N] x, int64 n) => (int32[N] y) {{ y = Loop(n, "", x) {loop_body("Neg(v)")} }}',
        'output "y"',
    ),
}

# Each model, its inputs beside x, and its result.
RIGHT = {
    "a sloppy output size": ("(float[2] x) => (float[5] y) { y = Relu(x) }", {}, [0, 2]),
    "a sloppy output rank": ("(float[2] x) => (float[5, 3] y) { y = Relu(x) }", {}, [0, 2]),
    "a free axis that has one good size": (
        "(float[N] x) => (y) <int64[2] s = {2, 1}> { y = Reshape(x, s) }",
        {},
        [[-1], [2]],
    ),
    "an unknown rank": (
        "(float[] x) => (y) <float[2, 1] w = {1, 1}> { y = MatMul(x, w) }",
        {},
        [1],
    ),
    "a default that a request must replace": (
        "(float[2] x, int64[2] s) => (y) <int64[2] s = {7, 7}> { y = Reshape(x, s) }",
        {"s": np.array([1, 2])},
        [[-1, 2]],
    ),
    "a default that is not as declared": (
        "(float[2] x, float[3] w) => (y) <float[2] w = {1, 1}> { y = Add(x, w) }",
        {},
        [0, 3],
    ),
    "a shape that follows from data": (
        """(float[2] x) => (y) <float[1, 2] w = {1, 1}>
        { i = NonZero(x) f = Cast<to = 1>(i) y = Add(f, w) }""",
        {},
        [[1, 2]],
    ),
    "a branch that a request avoids": (
        f"""(float[2] x, bool c) => (y) <{THREE}>
        {{ y = If(c) {branches("Relu(x)", "Add(x, w)")} }}""",
        {"c": np.array(True)},
        [0, 2],
    ),
    "a branch that shapes rule out": (
        f"""(float[2] x) => (y) <{THREE}, int64 three = {{3}}>
        {{ n = Size(x) c = Equal(n, three) y = If(c) {branches("Add(x, w)", "Relu(x)")} }}""",
        {},
        [0, 2],
    ),
    "branches of two shapes": (
        f"""(float[2] x, bool c) => (y) <{THREE}>
        {{ z = If(c) {branches("Neg(x)", "Neg(w)")} y = Add(z, x) }}""",
        {"c": np.array(True)},
        [0, 0],
    ),
    "a loop that need not run": (
        f"""(float[2] x, int64 n) => (y) <{THREE}>
        {{ y = Loop(n, "", x) {loop_body("Add(x, w)")} }}""",
        {"n": np.array(0)},
        [-1, 2],
    ),
    "a carried value that grows": (
        f"""(float[2] x) => (y) <int64 n = {{1}}, float[4] w = {{1, 1, 1, 1}}>
        {{ z = Loop(n, "", x) {loop_body("Concat<axis = 0>(v, v)")} y = Add(z, w) }}""",
        {},
        [0, 3, 0, 3],
    ),
    "a node that no segment holds": (
        f"(float[2] x) => (y) <{THREE}> {{ y = NonZero(x) z = Add(x, w) }}",
        {},
        [[0, 1]],
    ),
}


def result(client, name="checked", **inputs):
    return output_arrays(run_model(client, name, {"x": X} | inputs))["y"].tolist()


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_file_is_refused_and_the_old_model_stays(server, case):
    text, *words = WRONG[case]
    server.put(PATH, file_of(RELU)).ok()
    server.put(PATH, file_of(text)).error(400, *words)
    assert result(server) == [0, 2]


@pytest.mark.parametrize("case", RIGHT)
def test_a_file_that_can_run_is_kept(server, case):
    text, inputs, wanted = RIGHT[case]
    server.put(PATH, file_of(text)).ok()
    assert result(server, **inputs) == wanted


def test_a_weights_shape_counts(server):
    model = onnx.load_from_string(file_of("(float[1, 3] x) => (y) { y = MatMul(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((64, 64), "f"), "w"))
    server.put(PATH, model.SerializeToString()).error(400, "MatMul", "64")


@pytest.mark.parametrize("size", ["2, 2", "N, 2"])
@pytest.mark.parametrize(
    ("given", "made", "call"),
    [
        ("double", "double", "Bernoulli(x)"),
        ("float", "int32", "Bernoulli<dtype = 6>(x)"),
        ("int32", "int32", "EyeLike(x)"),
        ("double", "double", "RandomNormalLike(x)"),
        ("float", "double", "RandomUniformLike<dtype = 11>(x)"),
        ("float", "uint8", "QuantizeLinear(x, one)"),
        ("float", "int16", "QuantizeLinear<output_dtype = 5>(x, one)"),
        ("int8", "float16", "DequantizeLinear<output_dtype = 10>(x, one)"),
        ("float16", "float", "RMSNormalization(x, one)"),
        ("float", "int32", "ConstantOfShape<value = int32[1] {1}>(s)"),
    ],
)
def test_types_that_attributes_and_scales_decide(server, size, given, made, call):
    rest = f"<float one = {{1}}> {{ s = Shape(x) y = {call} }}"
    server.put(PATH, file_of(f"({given}[{size}] x) => ({made}[2, 2] y) {rest}")).ok()
    server.put(PATH, file_of(f"({given}[{size}] x) => (bool[2, 2] y) {rest}")).error(400, "BOOL")


@pytest.mark.parametrize("datatype", [*BY_CODE.values(), "BYTES"])
@pytest.mark.parametrize("shape", [[], [0, 3], [1 << 20, 1 << 20]])
def test_any_input_can_be_measured(server, datatype, shape):
    nodes = [
        {"op": "Shape", "inputs": ["x"], "outputs": ["s"]},
        {"op": "ConstantOfShape", "inputs": ["s"], "outputs": ["y"]},
    ]
    server.put(PATH, {"inputs": {"x": {"datatype": datatype, "shape": shape}}, "nodes": nodes}).ok()


def test_stored_graphs_are_checked(server):
    def put(a, b):
        nodes = [{"op": "Add", "inputs": ["a", "b"], "outputs": ["y"]}]
        return server.put(PATH, {"inputs": {"a": a, "b": b}, "nodes": nodes})

    pair = {"datatype": "FP32", "shape": [2]}
    put(pair, {"datatype": "INT64"}).error(400, "nodes[0].inputs.B", "INT64")
    put(pair, pair | {"shape": [3]}).error(400, "nodes[0]", "Add")
    for replaceable in ({}, pair | {"shape": [-1]}, [1, 2, 3], "@not/stored/yet"):
        put(pair, replaceable).ok()


def test_a_folders_files_are_checked(start_server, tmp_path):
    (tmp_path / "good.onnx").write_bytes(file_of(RELU))
    (tmp_path / "mixed.onnx").write_bytes(file_of(MIXED))
    server = start_server("--models", tmp_path)
    assert 'mixed.onnx: node "sum"' in server.log()
    (tmp_path / "good.onnx").write_bytes(file_of(MIXED))
    server.post("/v2/repository/models/good/load", None).error(400, "sum")
    assert result(server, "good") == [0, 2]


def test_models_stored_before_the_check_still_open(start_server, tmp_path):
    """The archive is the data directory of a server that took MISDECLARED and MIXED."""
    with tarfile.open(ROOT / "tests/stored/unchecked.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).parent.mkdir(exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    server = start_server(data_dir=tmp_path)
    listed = {model["name"]: model["ready"] for model in server.get("/v1/models").ok()["models"]}
    assert listed == {"misdeclared": True, "mixed": True}
    assert result(server, "misdeclared") == [0, 2]
    server.post("/v2/repository/models/misdeclared/load", None).ok()
    server.put(PATH, server.get("/v1/models/misdeclared?format=onnx").body).error(400, "declared")


@pytest.mark.parametrize(
    ("op", "attributes", "datatype"),
    [
        ("ConstantOfShape", {"value": {"datatype": "INT64", "data": [7]}}, "INT64"),
        ("RandomNormalLike", {"dtype": "FP16"}, "FP16"),
    ],
)
def test_a_stored_graph_is_described_with_the_types_that_it_gives(server, op, attributes, datatype):
    x = {"datatype": "INT64", "shape": [1]}
    nodes = [{"op": op, "inputs": ["x"], "outputs": ["y"], "attributes": attributes}]
    server.put(PATH, {"inputs": {"x": x}, "nodes": nodes}).ok()
    [given] = server.post(f"{PATH}/run", {"inputs": {"x": [2]}}).ok()["outputs"]
    [described] = server.get(PATH).ok()["outputs"]
    assert described["datatype"] == given["datatype"] == datatype
