"""Input just past each limit in docs/limits.md is refused, in little time and memory.

The time is the server's processor time, which a busy machine hardly changes: a second, or more for
a build with a sanitizer. TEST_ALL_LIMITS=1 adds the cases that such a build leaves out as slow.
"""

import json
import os
import re
import resource
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from onnx_models import onnx
from service import PROGRAM, Server, npy_bytes

MIB = 2**20
SANITIZED = b"__asan_init" in Path(PROGRAM).read_bytes()
MOST_SECONDS = 30 if SANITIZED else 1
MOST_GROWTH = 768 * MIB
MEMORY_CAP = 2048 * MIB
ALL = not SANITIZED or bool(os.environ.get("TEST_ALL_LIMITS"))


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """A server that dies, or runs out of memory, if it takes more than the cap."""
    sanitizer = f"hard_rss_limit_mb={MEMORY_CAP // MIB}:quarantine_size_mb=16"
    env = {"ASAN_OPTIONS": sanitizer, "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    server = Server(tmp_path_factory.mktemp("capped"), "--memory-limit", "256MiB", env=env)
    if not SANITIZED:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    yield server
    server.stop()


def seconds_used(process):
    fields = (process / "stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_bytes(process):
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1])


def node(op, inputs, *outputs, **attributes):
    return {"op": op, "inputs": inputs, "outputs": outputs, "attributes": attributes}


def run(inputs, *nodes, **more):
    return "POST", "/v1/run", {"inputs": inputs, "nodes": nodes} | more


def op(name, *inputs, **attributes):
    return "POST", f"/v1/ops/{name}", {"inputs": inputs, "attributes": attributes}


def upload(body, query="", headers=None):
    return "PUT", f"/v1/tensors/t{query}", body, headers


def table(text, query=""):
    return upload(text, "?format=csv" + query)


def circuit(program, **attributes):
    return op("Circuit", qasm=program, **attributes)


def safetensors(header):
    return upload(struct.pack("<Q", len(header)) + header.encode())


def zeros_deflated(mebibytes):
    """After a full flush, each mebibyte deflates to the same bytes."""
    stream = zlib.compressobj(9)
    first, later = (stream.compress(bytes(MIB)) + stream.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return first + later * (mebibytes - 1)


def picture(file):
    return op("ImageDecoder", list(file))


def png(side):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"IDAT"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return picture(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def jpeg(side, scans=1):
    """Grey and progressive. Each scan holds one block's mean, which is 0."""

    def segment(marker, content):
        return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content

    steps = segment(0xDB, bytes([0, *[1] * 64]))
    codes = segment(0xC4, bytes([0, 1, *[0] * 16]))
    frame = segment(0xC2, struct.pack(">BHHB3B", 8, side, side, 1, 1, 0x11, 0))
    scan = segment(0xDA, bytes([1, 1, 0, 0, 0, 0])) + b"\x7f"
    return picture(b"\xff\xd8" + steps + codes + frame + scan * scans + b"\xff\xd9")


def forest(features=1, classes=0, trees=1, depth=1):
    counts = [features, classes, trees, depth, 1, 0]
    header = struct.pack("<8sIIQ6IQQ", b"TPFOREST", 1, 11, 0, *counts, 0, 0)
    return op("ForestPredict", [[1]], list(header))


def model(nodes, outputs=("y",), functions=()):
    helper = onnx.helper
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1])
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
    graph = helper.make_graph(nodes, "graph", [x], results)
    file = helper.make_model(graph, opset_imports=opsets, functions=functions)
    return "PUT", "/v1/models/m", file.SerializeToString()


def relus(count):
    return [onnx.helper.make_node("Relu", ["x"], [f"y{i or ''}"]) for i in range(count)]


def wide_node(outputs=1, **attributes):
    names = [f"y{i or ''}" for i in range(outputs)]
    return model([onnx.helper.make_node("Split", ["x"], names, **attributes)])


def nested_messages(depth):
    """Graphs in attributes of nodes, written by hand because protobuf has a limit too."""

    def field(number, content):
        return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content

    graph = b""
    for _ in range(depth // 3 + 1):
        graph = field(1, field(5, field(6, graph)))
    return "PUT", "/v1/models/m", b"\x08\x09" + field(7, graph)


def nested_functions(depth, calls):
    """Each function calls the one before it so many times, and the first does nothing."""

    def call(level):
        return onnx.helper.make_node(f"f{level}", ["x"], [""], domain="own")

    opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("own", 1)]
    bodies = [[], *([call(level)] * calls for level in range(depth))]
    functions = [
        onnx.helper.make_function("own", f"f{level}", ["x"], ["x"], body, opsets)
        for level, body in enumerate(bodies)
    ]
    return model([call(depth), *relus(1)], functions=functions)


def deciding(shape, *nodes):
    """The nodes lead from `a`, zeros of that shape, to `b`, which decides a shape."""
    last = [
        node("ReduceMax", ["b"], "most", keepdims=0),
        node("Cast", ["most"], "size", to="INT64"),
        node("ConstantOfShape", ["size"], "y"),
    ]
    return run({"shape": shape}, node("ConstantOfShape", ["shape"], "a"), *nodes, *last)


def masked_attention(tokens):
    attention = node("Attention", ["q", "a", "a"], "y", is_causal=1)
    inputs = {"q": [[[[1.0]]]], "shape": [1, 1, tokens, 1]}
    zeros = node("ConstantOfShape", ["shape"], "a")
    return run(inputs, zeros, attention, parameters={"algorithm": "unfused"})


def chain(name, count, first="a", last="b", **attributes):
    names = [first, *(f"v{i}" for i in range(count - 1)), last]
    return [node(name, [a], b, **attributes) for a, b in zip(names, names[1:], strict=False)]


def doubling_program(depth, body):
    gates = "".join(f"gate g{i + 1} a {{ g{i} a; g{i} a; }}" for i in range(depth))
    return f"qubit q; gate g0 a {{ {body} }} {gates} g{depth} q;"


def doubling_gates(depth, body):
    return circuit(doubling_program(depth, body))


def circuits(count, program):
    nodes = (node("Circuit", [], f"y{i}", qasm=f"{program} rx({i}) q;") for i in range(count))
    return run({}, *nodes)


def light_cones(steps, observables):
    program = f"qubit[2] q; for int i in [1:{steps}] {{ h q; cx q[0], q[1]; }}"
    method, path, body = circuit(program, observables=["ZZ"] * observables)
    return method, path, body | {"parameters": {"algorithm": "tensor_network"}}


X = {"x": [1]}
FIT = {"task": "classification"}
INT8_ZERO = {"datatype": "INT8", "data": [0]}
MOST_OPERANDS = ["x"] * 65536
# By limit: the request, the status, and what the error says.
PAST = {
    "JSON's bytes": (lambda: run(X, id="x" * 16 * MIB), 413, "16 MiB"),
    "JSON's values": (lambda: ("POST", "/v1/run", '{"id": [' + "{}," * 10**6), 413, "1000000"),
    "JSON's depth": (lambda: ("POST", "/v1/run", '{"id": ' + "[" * MIB), 400, "32 deep"),
    "inflated size": (
        lambda: upload(zeros_deflated(8192), headers={"Content-Encoding": "deflate"}),
        413,
        "128 MiB",
    ),
    "rank by nesting": (lambda: upload("[" * MIB + "]" * MIB), 400, "16 axes"),
    "rank by shape": (lambda: upload({"shape": [1] * 17, "data": [1]}), 400, "most is 16"),
    "rank in npy": (lambda: upload(npy_bytes(np.zeros([1] * 17))), 400, "16 axes"),
    "rank by an op": (lambda: op("Unsqueeze", [1], list(range(16))), 400, "16"),
    "elements": (lambda: upload({"shape": [2**22, 2**22 + 1], "data": []}), 400, "2^44"),
    "a result's bytes": (lambda: op("ConstantOfShape", [2**40]), 507, "--memory-limit"),
    "a reply's elements": (
        lambda: op("ConstantOfShape", [5 * 10**7 + 1], value=INT8_ZERO),
        413,
        "50000000 elements",
    ),
    "a tensor's name": (lambda: upload([1], "t" * 1024), 400, "1024"),
    "a model's name": (lambda: ("PUT", "/v1/models/" + "m" * 513, model(relus(1))[2]), 400, "512"),
    "nodes": (lambda: run(X, *[{}] * 20001), 413, "20000"),
    "inputs": (lambda: run({f"x{i}": 1 for i in range(20001)}), 413, "20000 inputs"),
    "outputs": (lambda: run(X, outputs=["x"] * 20001), 413, "20000 outputs"),
    "a node's inputs": (lambda: run(X, node("Sum", [*MOST_OPERANDS, "x"], "y")), 413, "65536"),
    "a node's outputs": (
        lambda: run(X, node("Split", ["x"], *(f"y{i}" for i in range(65537)))),
        413,
        "65536",
    ),
    "an attribute's numbers": (lambda: op("Transpose", [1], perm=[0] * 65537), 400, "65536"),
    "an attribute's words": (lambda: circuit("", observables=["Z"] * 65537), 400, "65536"),
    "expanded nodes": (
        lambda: run(X, *(node("Sum", MOST_OPERANDS[i:], f"y{i}") for i in range(8))),
        413,
        "250000 nodes",
    ),
    "a deciding input": (lambda: op("Resize", [1], sizes=[1] * 8193), 400, "65536"),
    "a deciding value": (lambda: deciding([MIB], *chain("Abs", 1)), 400, "1048576 bytes"),
    "all deciding values": (lambda: deciding([MIB // 4], *chain("Identity", 999)), 413, "32 MiB"),
    "deciding work": (
        lambda: deciding([1, 1, 500, 500], *chain("MaxPool", 1, kernel_shape=499, pads=249)),
        413,
        "steps of arithmetic",
    ),
    "a table of positions": (lambda: op("Resize", [1], sizes=[2**24 + 1]), 400, "16777216"),
    "a padded axis": (lambda: op("Pad", [1], [0, 2**24], mode="edge"), 400, "16777216"),
    "masked tokens": (lambda: masked_attention(2**24 + 1), 400, "16777216"),
    "samples": (
        lambda: op("RoiAlign", [[[[1]]]], [[0, 0, 1, 1]], [0], sampling_ratio=2**16 + 1),
        400,
        "samples",
    ),
    "JPEG scans": (lambda: jpeg(8, scans=101), 400, "100 scans"),
    "PNG pixels": (lambda: png(8193), 413, "67108864 pixels"),
    "JPEG pixels": (lambda: jpeg(8193), 413, "67108864 pixels"),
    "safetensors' header": (lambda: safetensors("{" + " " * 32 * MIB), 413, "33554432"),
    "safetensors' values": (lambda: safetensors('{"a":[' + "{}," * 10**6), 413, "1000000 values"),
    "columns": (lambda: table("1," * 250000 + "1\n"), 413, "250000"),
    "classes": (
        lambda: table("a,b\n" + "".join(f"1,k{i}\n" for i in range(10**6 + 1)), "&label=b"),
        413,
        "1000000",
    ),
    "padded cells": (
        lambda: table("a," * 9999 + "a\n" + "1,2\n" * 10**5, "&ragged=pad&header=true"),
        413,
        "blank cells",
    ),
    "titles": (lambda: table("Title\n" * 129 + "a,b\n1,2\n3,4\n"), 400, "128 lines"),
    "skipped ranges": (lambda: table("1,2\n", "&skip=" + ",".join(["9"] * 65)), 400, "64 lines"),
    "missing words": (lambda: table("1,2\n", "&missing=" + "a" * 257), 400, "256 bytes"),
    "ONNX values": (lambda: wide_node(200001), 413, "200000"),
    "ONNX attributes": (lambda: wide_node(**{f"a{i}": 1 for i in range(65)}), 400, "64 attributes"),
    "an ONNX attribute's bytes": (lambda: wide_node(axis=bytes(64 * MIB)), 413, "67108864"),
    "ONNX messages": (lambda: nested_messages(100), 400, "100 deep"),
    "ONNX nodes": (lambda: model(relus(20001)), 413, "20000 nodes"),
    "ONNX outputs": (lambda: model(relus(1), ["y"] * 20001), 413, "20000"),
    "ONNX nesting": (lambda: nested_functions(33, 1), 400, "32 deep"),
    "ONNX inlining": (lambda: nested_functions(30, 2), 413, "inlined"),
    "qubits": (lambda: circuit("qubit[65537] q;"), 400, "65536"),
    "classical bits": (lambda: circuit("bit[65537] c;"), 400, "65536"),
    "a state's memory": (lambda: circuit("qubit[35] q; h q;"), 507, "35 qubits"),
    "gates": (lambda: doubling_gates(21, "h a;"), 400, "1048576 gates"),
    "steps of expansion": (lambda: doubling_gates(60, ""), 400, "expands into too much"),
    "those of a graph": (lambda: circuits(40, doubling_program(21, "")), 413, "8388608 steps"),
    "a program's nesting": (lambda: circuit("gphase(" + "(" * MIB), 400, "100"),
    "a circuit's inputs": (lambda: circuit("input array[float, 1048577] w;"), 400, "1048576"),
    "waiting operands": (
        lambda: circuit("input float t; gphase(" + "t * (" * 24 + "t" + ")" * 25 + ";"),
        400,
        "24 deep",
    ),
    "modifiers": (lambda: circuit("qubit q; " + "inv @ " * 1001 + "x q;"), 400, "1000 modifiers"),
    "kernels": (
        lambda: circuit("qubit q; bit c; for int i in [0:30000] { h q; c = measure q; }", shots=1),
        413,
        "131072",
    ),
    "a light cone": (lambda: light_cones(30000, 1), 413, "65536 tensors"),
    "all light cones": (lambda: light_cones(10000, 60), 413, "1048576 in all"),
    "observables times gates": (lambda: light_cones(1100, 65536), 413, "268435456"),
    "clusters": (lambda: op("KMeansFit", [[1]], n_clusters=2**20 + 1), 400, "1048576"),
    "neighbours": (lambda: op("TSNE", [[0]] * 40000, perplexity=8334), 413, "1000000000"),
    "shots": (lambda: circuit("qubit q;", shots=2**26 + 1), 400, "67108864"),
    "trees": (lambda: op("RandomForestFit", [[1]], [1], n_estimators=100001, **FIT), 400, "100000"),
    "labels": (lambda: op("RandomForestFit", [[1]] * 65537, [*range(65537)], **FIT), 400, "65536"),
    "a forest's trees": (lambda: forest(trees=100001), 400, "100001 trees"),
    "a forest's features": (lambda: forest(features=2**24 + 1), 400, "16777217 features"),
    "a forest's classes": (lambda: forest(classes=65537), 400, "65537 classes"),
    "a forest's depth": (lambda: forest(depth=10**6 + 1), 400, "depth of 1000001"),
}
SLOW = {"a reply's elements", "expanded nodes", "classes", "padded cells", "ONNX inlining", "gates"}
SLOW |= {"an ONNX attribute's bytes", "all light cones"}


def check_refusal(server, request, status, words):
    process = Path(f"/proc/{server.process.pid}")
    peak, seconds = peak_bytes(process), seconds_used(process)
    server.request(*request).error(status, words)
    assert seconds_used(process) - seconds <= MOST_SECONDS
    assert peak_bytes(process) - peak <= MOST_GROWTH


@pytest.mark.parametrize("limit", [limit for limit in PAST if ALL or limit not in SLOW])
def test_input_past_a_limit_is_refused(capped, limit):
    make, status, words = PAST[limit]
    check_refusal(capped, make(), status, words)


def test_calls_cannot_multiply_a_models_attributes(capped):
    zeros = node("Constant", [], "y", value=[0] * 65536)
    capped.put("/v1/models/wide", {"inputs": {}, "nodes": [zeros]}).ok()
    calls = [{"model": "wide", "inputs": {}, "outputs": {"y": f"y{i}"}} for i in range(5000)]
    assert len(capped.request(*run({}, *calls[:2])).ok()["outputs"]) == 2
    check_refusal(capped, run({}, *calls), 413, "64 MiB")


def test_calls_nest_only_so_deep(capped):
    def calling(level):
        call = {"model": f"level{level}", "inputs": {}, "outputs": {"y": "y"}}
        return "PUT", f"/v1/models/level{level + 1}", {"inputs": {}, "nodes": [call]}

    capped.put("/v1/models/level0", {"inputs": X, "nodes": [node("Neg", ["x"], "y")]}).ok()
    for level in range(8):
        capped.request(*calling(level)).ok()
    check_refusal(capped, calling(8), 400, "8")


def test_only_so_many_products_are_calibrated(capped):
    nodes = [node("MatMul", ["x", "x"], f"y{i}") for i in range(4097)]
    inputs = {"x": {"datatype": "FP32", "shape": [1, 1]}}
    capped.put("/v1/models/long", {"inputs": inputs, "nodes": nodes}).ok()
    request = "POST", "/v1/models/long/calibrate", {"inputs": {"x": [[1]]}}
    check_refusal(capped, request, 413, "4096")


def test_one_long_string_cannot_pad_many_short_ones(capped):
    capped.request(*upload({"datatype": "BYTES", "data": ["a" * 2**14, *[""] * 2**14]})).ok()
    check_refusal(capped, ("GET", "/v1/tensors/t?format=npy"), 400, "1073741824")


def test_many_names_are_found_quickly_among_many_columns(capped):
    header = ",".join(f"c{i}" for i in range(50000))
    request = table(f"{header}\n{'1,' * 49999}1\n", "&drop=" + "0," * 15000 + "absent")
    check_refusal(capped, request, 400, "absent")


def test_a_host_op_of_constants_is_refused_before_it_runs(capped):
    sizes = [node("Constant", [], name, value_int=20000) for name in "abc"]
    edges = [node("Constant", [], name, value_float=0) for name in "de"]
    request = run({}, *sizes, *edges, node("MelWeightMatrix", list("abcde"), "y"))
    check_refusal(capped, request, 413, "32 MiB")


@pytest.mark.skipif(not os.environ.get("TEST_ALL_LIMITS"), reason="it compares 2^32 pairs first")
def test_boxes_are_compared_only_so_often(capped):
    """All intersect and none is suppressed, so each meets all those before it."""
    count = 93000
    request = op("NonMaxSuppression", [[[0, 0, 1, 1]] * count], [[[1] * count]], count, 1)
    capped.request(*request).error(400, "4294967296 pairs")


def test_boxes_that_lie_apart_are_not_all_compared(capped):
    count = 93000
    boxes = [[2 * i, 0, 2 * i + 1, 1] for i in range(count)]
    request = op("NonMaxSuppression", [boxes], [[[1] * count]], count, 0.5)
    assert capped.request(*request).ok()["outputs"][0]["shape"] == [count, 3]


@pytest.mark.skipif(not ALL, reason="it is slow with a sanitizer")
def test_many_short_circuits_do_not_use_up_a_graphs_steps(capped):
    assert len(capped.request(*circuits(2000, "qubit q;")).ok()["outputs"]) == 2000


def test_a_plan_with_more_values_than_are_packed_greedily_is_right(capped):
    """Each rotation is a step of its own."""
    count = 20000 if ALL else 8500
    x = np.arange(8).reshape(2, 2, 2)
    nodes = chain("Transpose", count, "x", "y", perm=[1, 2, 0])
    reply = capped.request(*run({"x": x.tolist()}, *nodes, parameters={"fusion": False})).ok()
    for _ in range(count % 3):
        x = x.transpose(1, 2, 0)
    assert reply["outputs"][0]["data"] == x.flatten().tolist()
    assert reply["report"]["step_count"] == count


def test_zeros_that_users_send_compressed_are_not_taken_for_a_bomb(capped):
    body = zlib.compress(json.dumps([0] * 100000).encode() + b" " * 16 * MIB)
    reply = capped.request(*upload(body, headers={"Content-Encoding": "deflate"})).ok()
    assert reply["tensors"][0]["shape"] == [100000]
