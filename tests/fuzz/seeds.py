"""`seeds.py FOLDER` writes each fuzzer's seeds and dictionary there, from the project's cases."""

import ast
import base64
import hashlib
import io
import json
import random
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from dictionaries import dictionary, write_entry

TESTS = Path(__file__).resolve().parents[1]
MOST_BYTES = 4096
Seeds = Iterator[bytes]


def steps() -> Iterator[Any]:
    for path in sorted((TESTS / "cases").glob("*.jsonl")):
        for line in path.read_text(encoding="utf-8").splitlines():
            yield from json.loads(line)["steps"]


def body_of(step: Any) -> bytes:
    if "json" in step:
        return json.dumps(step["json"], separators=(",", ":")).encode()
    return base64.b64decode(step["base64"]) if "base64" in step else step.get("text", "").encode()


def literals(test: str) -> Seeds:
    """Every string that a file of tests spells out."""
    for node in ast.walk(ast.parse((TESTS / "http" / test).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value.encode(errors="replace")
        elif isinstance(node, ast.Constant) and isinstance(node.value, bytes):
            yield node.value


def route_of(request: str) -> str:
    """As the first line of an input of the fuzzer `request` names it."""
    method, path = request.split(" ", 1)
    version, kind, name = (path.split("/") + ["", ""])[1:4]
    if method == "PUT":
        return "tensor" if kind == "tensors" else "define"
    if version == "v2":
        return "2" + name
    return {"ops": name, "models": "model"}.get(kind, "graph")


def other_requests() -> Seeds:
    """What the cases seldom have: raw tensors, /v2, and the fuzzer's own tensors and model."""
    raw = {"name": "x", "datatype": "FP32", "shape": [1, 2], "parameters": {"binary_data_size": 8}}
    wanted = [{"name": "y", "parameters": {"binary_data": True}}]
    text = {"name": "x", "datatype": "BYTES", "shape": [1], "parameters": {"binary_data_size": 8}}
    call = {"model": "net", "inputs": {"x": "x"}, "outputs": {"y": "y"}}
    loop = {"count": 3, "feed": {"x": "y"}}
    attributes = {"kernel_shape": "1", "attr.strides": 1, "timeout": 1000, "priority": 1}
    for route, body in [
        ("tensor", raw),
        ("tensor", text),
        ("identity", {"inputs": [text]}),
        ("softmax", {"inputs": [raw], "parameters": {"binary_data_output": True}}),
        ("2softmax", {"id": "1", "inputs": [raw], "parameters": {"axis": -1}}),
        ("2max_pool", {"inputs": [raw | {"shape": [1, 1, 2]}], "parameters": attributes}),
        ("2model", {"inputs": [raw], "outputs": wanted}),
        ("model", {"inputs": [raw], "repeat": loop, "outputs": [{"name": "y", "store": "y"}]}),
        ("graph", {"inputs": [raw], "nodes": [call], "parameters": {"report": "profile"}}),
    ]:
        yield f"{route}\n{json.dumps(body)}\0\4\0\0\0abc?".encode()
    rows = {"x": {"from": "@x", "batch": 2}, "w": {"from": "@w", "update": "v"}, "y.grad": 1}
    nodes = [
        {"op": "Linear", "inputs": ["x", "w"], "outputs": ["y"]},
        {"op": "Sub", "inputs": ["w", "w.grad"], "outputs": ["v"]},
    ]
    for route in ["graph", "define"]:
        graph = {"inputs": rows, "nodes": nodes, "outputs": ["y"], "repeat": {"count": 2}}
        yield f"{route}\n{json.dumps(graph)}".encode()


def requests() -> Seeds:
    yield from other_requests()
    for step in steps():
        if body := body_of(step):
            yield route_of(step["request"]).encode() + b"\n" + body


def npy_files() -> Seeds:
    for dtype in ["?", "i1", ">u2", "<i8", "f2", ">f4", "f8", ">c8", "c16", "S3", "U2", ">U2"]:
        numbers = np.arange(6).astype(dtype)
        for array in [numbers[0], numbers[:0], numbers.reshape(1, 2, 3), numbers.reshape(2, 3).T]:
            file = io.BytesIO()
            np.save(file, array)
            yield file.getvalue()


def safetensors_files() -> Seeds:
    for dtype, size in [("BOOL", 1), ("F8_E4M3", 1), ("BF16", 2), ("I32", 4), ("C64", 8)]:
        header = {
            "__metadata__": {"format": "pt"},
            "a.weight": {"dtype": dtype, "shape": [2, 1], "data_offsets": [size, 3 * size]},
            "b": {"dtype": dtype, "shape": [], "data_offsets": [0, size]},
            "c": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]},
        }
        text = json.dumps(header).encode()
        yield struct.pack("<Q", len(text)) + text + bytes(3 * size)


def onnx_files() -> Seeds:
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/*/*/model.onnx")):
        yield path.read_bytes()
    for step in steps():
        if step["request"].startswith("PUT /v1/models") and "base64" in step:
            yield body_of(step)


def tables() -> Seeds:
    queries = [b"", b"label=1", b"label=0&unlabelled=class&ragged=pad", b"datatype=INT8&skip=1-2"]
    bodies = [text for text in literals("test_csv.py") if b"\n" in text]
    for index, body in enumerate(bodies):
        yield b"\n" + body
        yield queries[index % len(queries)] + b"\n" + body
    yield b"\n" + "a\tb\r\n1\t2\r\n".encode("utf-16")


def circuits() -> Seeds:
    for text in literals("test_qasm.py"):
        if b";" in text:
            yield text if b"OPENQASM" in text else b"qubit[3] q; " + text
    for case in json.loads((TESTS / "cases/exported.json").read_text(encoding="utf-8")):
        yield case["qasm"].encode()


def forest(dtype: int, classes: int, labels: bytes, trees: int) -> bytes:
    """Trees of one split, as docs/forests.md lays them out. The fuzzer mends the checksum."""
    leaves = [struct.pack("<IIII", vote, 1, 0xFFFFFFFF, 2) for vote in range(2)]
    nodes = struct.pack("<dII", 2.5, 1, 2) + b"".join(leaves)
    each = 2 if classes else 0
    votes = b"".join(struct.pack("<II", label, 2) for label in range(each))
    starts = b"".join(struct.pack("<II", 3 * tree, each * tree) for tree in range(trees + 1))
    counts = [2, classes, trees, 1, 3 * trees, each * trees]
    header = struct.pack("<8sIIQ6IQQ", b"TPFOREST", 1, dtype, 0, *counts, len(labels), 0)
    return header + nodes * trees + votes * trees + starts + labels + bytes(-len(labels) % 8)


def forests() -> Seeds:
    kinds = onnx.TensorProto
    for trees in [1, 3]:
        yield forest(kinds.INT64, 2, struct.pack("<qq", 7, 9), trees)
        yield forest(kinds.BOOL, 2, b"\0\1", trees)
        yield forest(kinds.STRING, 2, b"\1\0\0\0a\2\0\0\0bc", trees)
        yield forest(kinds.DOUBLE, 0, b"", trees)


def choices() -> Seeds:
    for seed in range(50):
        yield random.Random(seed).randbytes(8 * (seed + 1))


FUZZERS: dict[str, Callable[[], Seeds]] = {
    "request": requests,
    "npy": npy_files,
    "safetensors": safetensors_files,
    "onnx": onnx_files,
    "csv": tables,
    "qasm": circuits,
    "forest": forests,
    "fusion": choices,
}


def main(folder: Path) -> None:
    (folder / "dictionaries").mkdir(parents=True, exist_ok=True)
    for name, make in FUZZERS.items():
        seeds = [seed for seed in make() if len(seed) <= MOST_BYTES]
        target = folder / "seeds" / name
        target.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            (target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        entries = "".join(map(write_entry, sorted(dictionary(name, seeds))))
        (folder / "dictionaries" / f"{name}.dict").write_text(entries)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
