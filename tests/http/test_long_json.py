"""Long lists of numbers as JSON, which are scanned in blocks, and read and printed in parts."""

import json

import numpy as np
import pytest

PART_BYTES = 256 << 10
PIECE_ELEMENTS = 1 << 13
PATH = "/v1/tensors/long_json"
LAYOUTS = {"tight": {"separators": (",", ":")}, "spaced": {}, "indented": {"indent": 3}}


def random_array(dtype, shape):
    """Any bits that are a finite number, so that the texts have all lengths."""
    rng = np.random.default_rng(0)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    array = np.frombuffer(rng.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype)
    return np.where(np.isfinite(array), array, array.dtype.type(1)).reshape(shape)


def put(server, dtype, data):
    return server.put(PATH, f'{{"datatype": "{dtype}", "data": {data}}}')


def assert_stored(server, expected):
    np.testing.assert_array_equal(server.get_array("long_json"), expected, strict=True)


@pytest.fixture(autouse=True)
def remove_tensor(server):
    yield
    server.delete(PATH)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(50001,), (25001, 2), (1, 1, 50001), (7, 1, 83, 89)])
def test_any_nesting_and_spacing_is_read(server, shape, layout):
    x = random_array("float32", shape)
    put(server, "FP32", json.dumps(x.tolist(), **LAYOUTS[layout])).ok()
    assert_stored(server, x)


def test_each_character_can_stand_where_a_part_begins(server):
    rows = '[[1,"-Infinity"] , [-2.5e1,4]]'
    for shift in range(len(rows) + 2):
        put(server, "FP32", "[" + " " * (PART_BYTES - shift) + f"{rows},{rows}]").ok()
        assert_stored(server, np.float32([[[1, -np.inf], [-25, 4]]] * 2))


@pytest.mark.parametrize("data", ["[[1,2_],[3,4]]", "[[1,2],_[3,4]]", "[[1,2],[3,4]_]"])
def test_a_part_can_be_all_space(server, data):
    put(server, "INT32", data.replace("_", " " * 3 * PART_BYTES)).ok()
    assert_stored(server, np.int32([[1, 2], [3, 4]]))


def test_long_inputs_side_by_side_keep_their_own_shapes(server):
    a, b = random_array("int32", (300, 200)) // 2, random_array("int32", (2, 300, 200)) // 2
    inputs = [{"datatype": "INT32", "data": x.tolist()} for x in (a, b)]
    [output] = server.post("/v1/ops/Add", {"inputs": inputs}).ok()["outputs"]
    assert output["shape"] == [2, 300, 200]
    assert output["data"] == (a + b).ravel().tolist()


@pytest.mark.parametrize(
    "rows, column, words",
    [
        ("[1,2,3],[4]", 6, "this list has more entries, but the first list at this depth has 2"),
        ("[1],[2,3,4]", 3, "this list has fewer entries"),
        ('[1,"2,3"]', 4, "drop the quotes"),
        ("[1,1e39]", 4, "out of range for FP32"),
        ("[1,{2}]", 4, "a tensor's elements"),
        ('[1,"2]', 4, "no closing quote"),
    ],
)
def test_a_fault_in_a_later_part_is_located(server, rows, column, words):
    count = PART_BYTES // 4
    reply = put(server, "FP32", "[" + "[1,2],\n" * count + rows + ",[1,2]" * count + "]")
    reply.error(400, f"line {count + 1}, column {column}:", words)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]
)
def test_a_long_reply_is_exact_and_reads_back(server, dtype):
    """The text is in pooled memory, which that of bool and float16 outgrows."""
    x = random_array(dtype, ((1 << 18) // np.dtype(dtype).itemsize + PIECE_ELEMENTS + 1,))
    server.put_array("long_json", x)
    reply = server.get(PATH + "?format=json")
    data = reply.ok()["data"]
    assert data == ([float(str(v)) for v in x] if x.dtype.kind == "f" else x.tolist())
    server.put(PATH, reply.body).ok()
    assert_stored(server, x)


@pytest.mark.parametrize("count", [PIECE_ELEMENTS + 1, 9 * PIECE_ELEMENTS - 1, 9 * PIECE_ELEMENTS])
@pytest.mark.parametrize(
    "dtype, value, text",
    [
        ("bool", False, "false"),
        ("int8", -128, "-128"),
        ("int16", -32768, "-32768"),
        ("int32", -(2**31), "-2147483648"),
        ("int64", -(2**63), "-9223372036854775808"),
        ("float16", -np.inf, '"-Infinity"'),
        ("float32", -1.00000335e-36, "-1.00000335e-36"),
        ("float64", -2.2250738585072014e-308, "-2.2250738585072014e-308"),
    ],
)
def test_the_longest_numbers_fill_their_pieces(server, count, dtype, value, text):
    server.put_array("long_json", np.full(count, value, dtype))
    body = server.get(PATH + "?format=json").body
    assert body.partition(b'"data":[')[2].partition(b"]")[0].decode().split(",") == [text] * count
