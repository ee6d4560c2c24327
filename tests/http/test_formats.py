"""Tensor files, as NumPy and safetensors write and read them."""

import gzip
import io
import json
import pickle
import random
import struct

import numpy as np
import pytest
from service import HEADER_LENGTH, npy_bytes

PATH = "/v1/tensors/formats/x"
DATATYPES = {
    **{"bool": "BOOL", "float16": "FP16", "float32": "FP32", "float64": "FP64"},
    **{
        f"{kind}{bits}": f"{kind.upper()}{bits}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    **{"complex64": "COMPLEX64", "complex128": "COMPLEX128"},
}


def random_array(dtype, shape):
    random = np.random.default_rng(3)
    if dtype == "bool":
        return np.asarray(random.random(shape) < 0.5)
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(random.bytes(size), dtype).reshape(shape)


def assert_same_bits(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


def safetensors_file(header, data):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize("dtype", DATATYPES)
def test_npy_keeps_every_bit_in_every_layout(server, dtype):
    array = random_array(dtype, (2, 3, 5))
    swapped = array.byteswap().view(array.dtype.newbyteorder())
    for layout in (array, np.asfortranarray(array), swapped, np.asfortranarray(swapped)):
        stored = server.put_array("formats/x", layout)["tensors"]
        assert [(t["datatype"], t["shape"]) for t in stored] == [(DATATYPES[dtype], [2, 3, 5])]
        assert_same_bits(server.get_array("formats/x"), array)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 16, (1100, 2000)])
def test_npy_shapes(server, shape):
    array = random_array("float32", shape)
    server.put_array("formats/x", array)
    assert_same_bits(server.get_array("formats/x"), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(server, version):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.array([[1, 2], [3, 4]], np.int16), version)
    server.put(PATH, file.getvalue()).ok()
    assert server.get(PATH).ok()["data"] == [1, 2, 3, 4]


@pytest.mark.parametrize("dtype", ["<U9", ">U9"])
def test_npy_text_is_bytes(server, dtype):
    array = np.array([["cat", ""], ["été", "猫 \U0001f408Ā"]], dtype, order="F")
    server.put_array("formats/x", array)
    reply = server.get(PATH).ok()
    assert (reply["datatype"], reply["data"]) == ("BYTES", array.ravel().tolist())
    assert server.get_array("formats/x").tolist() == array.tolist()


def test_npy_bytes_that_are_not_text(server):
    array = np.array([b"\xff\x00\xfe", b"", b"abcde"])
    server.put_array("formats/x", array)
    assert_same_bits(server.get_array("formats/x"), array)


def npz_bytes():
    file = io.BytesIO()
    np.savez(file, a=np.ones(2))
    return file.getvalue()


GOOD_NPY = npy_bytes(np.ones((2, 3), np.float32))
TWO_FLOATS = {"a": entry("F32", [2], 0, 8)}
REFUSED = {
    "object array": npy_bytes(np.array([{}, 1], object)),
    "structured": npy_bytes(np.zeros(2, [("a", "f4")])),
    "M8[D]": npy_bytes(np.array(["2020-01-01"], "M8[D]")),
    "as .safetensors": npy_bytes(np.zeros(2, "V2")),
    "16 axes": npy_bytes(np.zeros((1,) * 17)),
    "24 bytes": GOOD_NPY[:-1],
    "more than one": GOOD_NPY * 2,
    "--data-binary": GOOD_NPY[:40],
    "version 4": GOOD_NPY[:6] + b"\4" + GOOD_NPY[7:],
    "0 or more": GOOD_NPY.replace(b"(2, 3)", b"(-2,3)"),
    "BOOL": npy_bytes(np.array([2], np.uint8).view(bool)),
    ".npz": npz_bytes(),
    "pickle": pickle.dumps(np.ones(2)),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "gzip": gzip.compress(GOOD_NPY, mtime=0),
    "multipart": b"--x\r\nContent-Disposition: form-data\r\n\r\n" + GOOD_NPY,
    "empty": b"",
    "cut short": safetensors_file(TWO_FLOATS, bytes(7)),
    "within its header": safetensors_file(TWO_FLOATS, b"")[:20],
    "after its last": safetensors_file(TWO_FLOATS, bytes(9)),
    "overlap": safetensors_file(TWO_FLOATS | {"b": entry("F32", [1], 4, 8)}, bytes(8)),
    "begin <= end": safetensors_file({"a": entry("F32", [0], 4, 0)}, bytes(4)),
    '"wrong-size"': safetensors_file({"wrong-size": entry("F32", [3], 0, 8)}, bytes(8)),
    '"huge"': safetensors_file({"huge": entry("F32", [2**32, 2**32], 0, 0)}, b""),
    "F8_E8M0": safetensors_file({"a": entry("F8_E8M0", [1], 0, 1)}, bytes(1)),
    "duplicate": safetensors_file('{"a": {}, "a": {}}', b""),
    "control": safetensors_file(TWO_FLOATS | {"b\n": entry("U8", [1], 8, 9)}, bytes(9)),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_bad_file_is_explained_and_stores_nothing(server, words):
    server.put("/v1/tensors/formats/bad", REFUSED[words]).error(400, words)
    assert not [name for name in server.tensor_names() if name.startswith("formats/bad")]


def test_damaged_files_are_read_or_refused(server):
    dice = random.Random(5)
    text = npy_bytes(np.array([["a", "bc"], ["d", "é"]], ">U2", order="F"))
    for original in (GOOD_NPY, text, safetensors_file(TWO_FLOATS, bytes(8))):
        for _ in range(100):
            body = bytearray(original)
            body[dice.randrange(min(len(body), 72))] = dice.choice(b"\0\xff09-,:'\"([{}])US<>")
            assert server.put("/v1/tensors/formats/damaged", bytes(body)).status in (200, 400)


def test_safetensors_from_the_library(server):
    library = pytest.importorskip("safetensors.numpy")
    arrays = {name: random_array(name, (3, 2)) for name in DATATYPES if "complex" not in name}
    arrays |= {"a.scalar": np.array(1.5), "an empty/one": np.zeros((0, 4), np.float32)}
    reply = server.put("/v1/tensors/formats/net", library.save(arrays, {"format": "pt"})).ok()
    assert {t["name"] for t in reply["tensors"]} == {f"formats/net/{key}" for key in arrays}
    for key, array in arrays.items():
        assert_same_bits(server.get_array(f"formats/net/{key}"), array)


def test_safetensors_types_that_numpy_lacks(server):
    header = {
        "__metadata__": {"format": "pt"},
        "e5": entry("F8_E5M2", [1], 0, 1),
        "bf": entry("BF16", [2], 1, 5),
        "e4": entry("F8_E4M3", [1], 5, 6),
    }
    server.put("/v1/tensors/formats/low", safetensors_file(header, b"\x3e\xc0\x3f\0\xc0\x3c")).ok()
    wanted = {"e5": ("FP8E5M2", [1.5]), "bf": ("BF16", [1.5, -2]), "e4": ("FP8E4M3", [1.5])}
    for key, want in wanted.items():
        reply = server.get(f"/v1/tensors/formats/low/{key}").ok()
        assert (reply["datatype"], reply["data"]) == want
    server.get("/v1/tensors/formats/low/bf?format=npy").error(400, "BF16", "format=binary")


def put_binary(server, head, data):
    text = json.dumps(head).encode()
    return server.put(PATH, text + data, {HEADER_LENGTH: len(text)})


def test_the_binary_form_goes_round(server):
    put_binary(server, {"datatype": "BF16", "shape": [1, 2]}, b"\xc0\x3f\0\xc0").ok()
    response = server.get(PATH + "?format=binary")
    assert response.binary == b"\xc0\x3f\0\xc0"
    assert response.ok() == {
        "name": "formats/x",
        "datatype": "BF16",
        "shape": [1, 2],
        "parameters": {"binary_data_size": 4},
    }
    server.put(PATH + "2", response.body, {HEADER_LENGTH: response.text_size}).ok()
    assert server.get(PATH + "2").ok()["data"] == [1.5, -2]


def test_a_bad_binary_form_is_explained(server):
    put_binary(server, {"datatype": "FP32", "shape": [2]}, bytes(7)).error(400, "7", "8")
    put_binary(server, {"datatype": "FP33", "shape": [1]}, bytes(4)).error(400, "FP33")
    put_binary(server, {"dtype": "float32"}, bytes(4)).error(400, "shape")
    put_binary(server, {"dtype": "uint8", "shape": [], "sahpe": 1}, b"1").error(400, "sahpe")
    put_binary(server, {"datatype": "BYTES", "shape": [1]}, b"\x09\0\0\0a").error(400)
    for length in ("-1", "x", "99"):
        server.put(PATH, b"{}", {HEADER_LENGTH: length}).error(400, HEADER_LENGTH)
