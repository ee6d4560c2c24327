"""What people send by mistake is named, with what to do, on every route that takes a body."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import tarfile
import urllib.parse
import zipfile
import zlib

import numpy as np
import pytest
from service import npy_bytes

REQUEST = {"inputs": {"x": [[1, -2.5]]}}
TEXT = json.dumps(REQUEST)
GRAPH = REQUEST | {"nodes": [{"op": "Relu", "inputs": ["x"], "outputs": ["y"]}]}
MODEL = "/v1/models/mistaken"
RUNS = ["/v1/ops/relu", "/v1/run", MODEL + "/run", MODEL + "/calibrate", "/v2/models/relu/infer"]
TENSOR, TABLE = "/v1/tensors/mistaken", "/v1/tensors/mistaken?format=csv"
ROUTES = [*(("POST", path) for path in RUNS), *(("PUT", path) for path in [TENSOR, TABLE, MODEL])]


@pytest.fixture(scope="module", autouse=True)
def model(server):
    """One that can be calibrated."""
    inputs = {"x": {"datatype": "FP32", "shape": [-1, 2]}, "w": [[2, 4]]}
    nodes = [{"op": "Linear", "inputs": ["x", "w"], "outputs": ["y"]}]
    server.put(MODEL, {"inputs": inputs, "nodes": nodes}).ok()


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(*names):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name in names:
                archive.writestr(name, "content")

    return written(write)


def write_tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table fruit (size)")
    return connection.serialize()


MULTIPART = '--b7\r\nContent-Disposition: form-data; name="file"\r\n\r\n1,2\r\n3,4\r\n--b7--\r\n'
# The body, and words of the error on every route.
MISTAKES = {
    "pickle": (pickle.dumps({"w": [1]}), "pickle", "run code"),
    "old pickle": (pickle.dumps({"w": [1]}, 2), "pickle"),
    "checkpoint": (zipped("net/data.pkl", "net/data/0"), "torch.save", "torch.onnx.export"),
    "npz": (written(lambda file: np.savez_compressed(file, a=[1])), "an .npz file"),
    "xlsx": (zipped("[Content_Types].xml", "xl/workbook.xml"), "an .xlsx workbook", "as CSV"),
    "zip": (zipped("a.txt"), "zip archive"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(8), ".xls", "as CSV"),
    "parquet": (b"PAR1\x15\x04", "Parquet", "as CSV"),
    "sqlite": (database(), "SQLite"),
    "tar": (written(write_tar), "tar archive", "unpack"),
    "gzip": (gzip.compress(TEXT.encode()), "Content-Encoding: gzip"),
    "zlib": (zlib.compress(TEXT.encode()), "Content-Encoding: deflate"),
    "bzip2": (bz2.compress(TEXT.encode()), "bzip2", "unpack"),
    "xz": (lzma.compress(TEXT.encode()), "xz", "unpack"),
    "png": (b"\x89PNG\r\n\x1a\n", "PNG", "ImageDecoder"),
    "rtf": ("{\\rtf1\\ansi " + TEXT + "}", "RTF", "plain text"),
    "lfs": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
    "html": ("\n\n<!doctype html>\n<title>1,2</title>", "web page", "raw file"),
    "multipart": (MULTIPART, "multipart", "instead of -F"),
    "form": (urllib.parse.urlencode(REQUEST), "URL-encoded", "json="),
    "escaped": (urllib.parse.quote(TEXT), "URL-encoded"),
    "no @": ("data/Request 1.JSON", "name of a file", "@FILE"),
    "@ unread": ("@request", "name of a file"),
    "cmd.exe": ("'{inputs:", "cmd.exe", "@FILE"),
    "JavaScript": ("[object Object]", "JSON.stringify"),
    "qasm": ("// Bell\nOPENQASM 2.0;\nqreg q[2];\n", "OpenQASM", "/v1/ops/Circuit"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_on_every_route(server, name):
    body, *words = MISTAKES[name]
    for method, path in ROUTES:
        server.request(method, path, body).error(400, *words)
    assert "mistaken" not in server.tensor_names()
    assert server.post(MODEL + "/run", REQUEST).ok()["outputs"][0]["data"] == [-8]


def test_the_right_file_at_the_wrong_route_is_shown_the_way(server):
    npy = npy_bytes(np.ones(2))
    for path in RUNS:
        server.post(path, npy).error(400, ".npy", "PUT it to /v1/tensors/NAME")
        server.post(path, b"\x08\x09\x12\x07pytorch").error(400, "ONNX", "/v1/models/NAME")
    server.put(MODEL, npy).error(400, "no model", "/v1/tensors")
    server.put(TABLE, npy).error(400, "without format=csv")
    server.put(TABLE, [[1, 2], [3, 4]]).error(400, "JSON", "without format=csv")
    server.put(TENSOR, "a,b\n1,2\n").error(400, "format=csv")


@pytest.mark.parametrize("name", ["GGUF", "ARROW1", "BZh", "[cm]", "{id}", "a=b", "@x", "b'", "--"])
def test_a_table_may_start_like_something_else(server, name):
    table = server.put("/v1/tensors/alike?format=csv", f"{name},y\n1,2\n").ok()["table"]
    assert [column["name"] for column in table["columns"]] == [name, "y"]


ARRAY = np.array([[1.0, -2.5], [3.0, 4.0]])
# What stands for a tensor, and words of the error.
SLIPS = [
    ("{'data': [1]}", "single quotes", "json.dumps"),
    ("{“data”: [1]}", "curly"),
    ("{data: [1]}", "shell", "@FILE"),
    ('{\\"data\\": [1]}', "backslash", "@FILE"),
    ("[1, 2,]", "trailing comma"),
    ('{"data": [1],}', "trailing comma"),
    ("[True, False]", "true, false and null"),
    ("None", "true, false and null"),
    ("[1, /* two */ 2]", "comments"),
    ("[1, # two\n 2]", "comments"),
    ("(1, 2)", "tuple"),
    (repr(ARRAY), ".tolist()"),
    (str(ARRAY), ".tolist()"),
    (str(np.arange(3)), "comma is missing"),
    ("[np.float32(1.0)]", ".tolist()"),
    ("tensor([1., 2.])", ".tolist()"),
    ("[0, 1, ..., 9]", "not printed"),
    ('[1, "n/a"]', "write NaN"),
    ('[1, "2"]', "drop the quotes"),
    ("[.5]", "0.5"),
    ("[1,\u00a02]", "no-break space"),
    ("[\u200b1]", "invisible"),
    ("[\u22121]", "minus"),
    ('{"name": "a\nb", "data": [1]}', "line end as \\n"),
    ('{"name": "C:\\data", "data": [1]}', "backslash twice"),
]


@pytest.mark.parametrize("slip", SLIPS, ids=lambda slip: ascii(slip[0][:20]))
def test_a_slip_in_json_is_placed_and_explained(server, slip):
    tensor, *words = slip
    body = f'{{"inputs": {{"x": {tensor}}}}}'
    graph = body[:-1] + f', "nodes": {json.dumps(GRAPH["nodes"])}}}'
    for path in RUNS:
        server.post(path, graph if path == "/v1/run" else body).error(400, "line", "column", *words)
    server.put(TENSOR, tensor).error(400, "line", "column", *words)
    server.put("/v1/models/slipped", graph).error(400, "line", "column", *words)


def test_json_that_python_has_wrapped_is_named(server):
    for method, path in [route for route in ROUTES if route[1] != TABLE]:
        server.request(method, path, json.dumps(TEXT)).error(400, "encoded twice")
        server.request(method, path, str(TEXT.encode())).error(400, "printed form of bytes")
    server.post("/v1/ops/relu", f"{TEXT}\n{TEXT}\n").error(400, "line 2", "JSON Lines")


ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_json_reads_alike_in_any_encoding(server, encoding):
    def saved(body):
        return json.dumps(body, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)

    label = "gr\u00f6\u00dfe \U0001f350"
    server.put("/v1/models/encoded", saved(GRAPH)).ok()
    for path in ["/v1/ops/relu", "/v1/run", "/v1/models/encoded/run", "/v2/models/relu/infer"]:
        body = (GRAPH if path == "/v1/run" else REQUEST) | {"id": label}
        reply = server.post(path, saved(body)).ok()
        assert (reply["id"], reply["outputs"][0]["data"]) == (label, [1, 0])
    server.put("/v1/tensors/encoded", saved({"datatype": "BYTES", "data": [label]})).ok()
    assert server.get_array("encoded").tolist() == [label]
