"""The Python package: arrays and tensors of every type and layout go in and come back."""

import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from service import ROOT

import tensorpost
from tensorpost import _arrays

NUMBERS = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
NUMBERS += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NARROW = {"bfloat16": "BF16", "float8_e4m3fn": "FP8E4M3", "float8_e5m2": "FP8E5M2"}


@pytest.fixture
def client(server):
    with tensorpost.Client(server.url) as connected:
        yield connected


def layouts(array):
    """Of an array with three axes."""
    swapped = array.astype(array.dtype.newbyteorder(">"))
    yield from (array, array.T, array[::-1, :, ::2], swapped, swapped.T, array[:, :0])
    yield from (array[1, 1, 1], array[1, 1, 1, ...], np.broadcast_to(array[0, 0], (2, 4)))


@pytest.mark.parametrize("name", NUMBERS)
def test_every_type_and_layout_comes_back(client, name):
    random = np.random.default_rng(0)
    size = 24 * np.dtype(name).itemsize
    bits = random.integers(0, 2 if name == "bool" else 256, size, np.uint8)
    for x in layouts(bits.view(name).reshape(2, 3, 4)):
        y = client.identity(x)
        assert (y.dtype, y.shape) == (np.dtype(name), x.shape)
        assert y.tobytes() == np.asarray(x).astype(name).tobytes()
        assert y.flags.writeable and y.flags.aligned


def test_the_server_reads_the_values_that_were_meant(client, server):
    x = np.arange(6, dtype=">i4").reshape(2, 3).T
    client.tensors.put("python/meant", x)
    assert server.get("/v1/tensors/python/meant").ok()["data"] == [0, 3, 1, 4, 2, 5]


def test_outputs_of_odd_sizes_are_each_aligned(client):
    nodes = [{"op": "Identity", "inputs": [name], "outputs": [name.upper()]} for name in "abc"]
    a, b, c = client.run(nodes, {"a": np.int8([1, 2, 3]), "b": np.float64([4]), "c": np.int16(5)})
    assert (a.tolist(), b.tolist(), c.tolist()) == ([1, 2, 3], [4], 5)
    assert b.flags.aligned and c.flags.aligned


def test_strings(client):
    words = [["pear", "süß"], ["", "nul\0"]]
    assert client.identity(np.array(words, object)).tolist() == words
    assert client.identity(words[0]).tolist() == words[0]
    assert client.identity(np.array(words[0], ">U4")[::-1]).tolist() == words[0][::-1]
    assert client.identity(np.array([b"\xff", b"a"])).tolist() == [b"\xff", b"a"]
    assert client.identity(np.empty((0, 2), str)).shape == (0, 2)
    assert client.identity(b"ab").tolist() == [97, 98]


def test_python_numbers_take_the_type_that_is_needed(client):
    assert client.mul(np.float16([1, 2]), 0.5).dtype == np.float16
    assert client.add(np.uint64([0]), [2**64 - 1]).tolist() == [2**64 - 1]
    assert client.gather([10, 20, 30], range(1, 3)).tolist() == [20, 30]
    assert client.identity([1, 2j]).tolist() == [1, 2j]
    assert client.identity([np.int8([1]), np.int8([2])]).dtype == np.int8
    np.testing.assert_equal(client.neg([np.nan, np.inf]), np.float32([np.nan, -np.inf]))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.array([1, None]), "only str or bytes"),
        (np.zeros(2, "datetime64[s]"), "datetime64"),
        (np.zeros(2, "i4,f4"), "no datatype"),
        (np.ma.masked_equal([1, 2], 2), "mask"),
        ({1, 2}, "only str or bytes"),
    ],
)
def test_what_is_no_tensor_is_named(client, value, words):
    with pytest.raises(TypeError, match=words):
        client.identity(value)


@pytest.mark.parametrize("name", NARROW)
def test_narrow_floats_with_ml_dtypes_and_without(client, name, monkeypatch):
    dtype = np.dtype(getattr(pytest.importorskip("ml_dtypes"), name))
    x = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    y = client.identity(x[::-1])
    assert y.dtype == dtype and y.tobytes() == x[::-1].tobytes()
    monkeypatch.setattr(_arrays, "_ml_dtypes", lambda: None)
    widened = client.identity(x)
    assert widened.dtype == np.float32
    np.testing.assert_array_equal(widened, x.astype(np.float32))


def test_a_large_array_is_not_copied(client):
    x = np.arange(1 << 20, dtype=np.float32)
    client.identity(x[:1])
    tracemalloc.start()
    try:
        y = client.identity(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(x, y) and peak < 1.1 * x.nbytes


def test_tables_go_in_as_their_values(client):
    frame = pytest.importorskip("pandas").DataFrame({"a": [1.0, 2.0], "b": [3, 4]})
    assert client.identity(frame).tolist() == [[1, 3], [2, 4]]


def test_a_table_of_any_numbers_takes_one_type(client):
    pd = pytest.importorskip("pandas")
    mixed = pd.DataFrame({"a": [1.5, 2, 3], "n": [2**53 + 1, 2, 3], "kind": list("xyx")})
    dummies = pd.get_dummies(mixed)
    gaps = dummies.convert_dtypes().mask(np.eye(3, 4, dtype=bool))
    for table, dtype in [
        (dummies, "f8"),
        (dummies.drop(columns="a"), "i8"),
        (dummies.drop(columns="n").astype({"a": "f4"}), "f4"),
        (dummies.convert_dtypes(), "f8"),
        (dummies.convert_dtypes()[:0], "f8"),
        (dummies.convert_dtypes()[["n", "kind_x"]], "i8"),
        (dummies.convert_dtypes()[["kind_x", "kind_y"]], "?"),
        (dummies.astype("Float32"), "f4"),
        (dummies.astype(object), "f8"),
        (dummies.astype({"n": "category"}).set_axis(list("aabb"), axis=1), "f8"),
        (pd.get_dummies(mixed, sparse=True), "f8"),
        (gaps, "f8"),
        (gaps["kind_x"], "f4"),
        (gaps["kind_x"].array, "f4"),
        (pd.Series([Decimal("1.5"), None]), "f8"),
    ]:
        expected = table.to_numpy(dtype, **{"na_value": np.nan} if "f" in dtype else {})
        np.testing.assert_array_equal(client.identity(table), expected, strict=True)
    assert client.identity(mixed["kind"]).tolist() == list("xyx")
    assert client.tensors.put("python/dummies", dummies).shape == (3, 4)


def test_a_column_that_holds_no_numbers_is_named(client):
    pd = pytest.importorskip("pandas")
    days = pd.to_datetime(["2020-01-01", "2020-01-02"])
    for odd in (["x", "y"], ["1", "2"], [1, "y"], pd.Categorical(["x", None]), days, days - days):
        with pytest.raises(TypeError, match="the column 'odd'"):
            client.identity(pd.DataFrame({"a": [1.5, 2], "odd": odd}))
    with pytest.raises(TypeError, match="the column 'day'"):
        client.identity(pd.Series(days, name="day"))


@pytest.mark.parametrize("name", [*NUMBERS, *NARROW])
def test_pytorch_tensors_come_back_as_such(client, server, name):
    torch = pytest.importorskip("torch")
    whole = (torch.arange(24).reshape(2, 3, 4) % 5).to(getattr(torch, name))
    for x in (whole, whole.permute(2, 0, 1), whole[:, ::2], whole[1, 1, 1], whole[:, :0]):
        y = client.identity(x)
        assert isinstance(y, torch.Tensor) and (y.dtype, y.shape) == (x.dtype, x.shape)
        assert y.tolist() == x.tolist()
    if name in NARROW:
        handle = client.tensors.put("python/narrow", whole[0, 0])
        stored = server.get("/v1/tensors/python/narrow").ok()
        assert (stored["datatype"], stored["data"]) == (NARROW[name], [0, 1, 2, 3])
        assert handle.torch().dtype == whole.dtype


def test_pytorch_views_that_hide_their_values(client):
    torch = pytest.importorskip("torch")
    z = torch.tensor([1 + 2j, 3 - 4j])
    leaf = torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16))
    for x in (z.conj(), z.conj().imag, leaf, leaf * 2, torch.ones(1).expand(3)):
        assert client.identity(x).tolist() == x.tolist()
    assert client.identity(torch.eye(2).to_sparse()).tolist() == [[1, 0], [0, 1]]
    assert isinstance(client.relu(z.real, arrays="numpy"), np.ndarray)
    assert client.cast([1], to=torch.bfloat16, arrays="torch").dtype == torch.bfloat16


def test_a_state_dict_serves_as_weights(client):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
    weights = client.tensors.put_all("python/layer", layer.state_dict())
    torch.testing.assert_close(client.linear(x, weights["weight"], bias=weights["bias"]), layer(x))


def test_numpy_is_the_only_need(server):
    script = f"import sys, tensorpost; tensorpost.Client('{server.url}').relu([1]); "
    script += "print(*{name.partition('.')[0] for name in sys.modules} - sys.stdlib_module_names)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "client/python")
    bare = subprocess.check_output([sys.executable, "-c", "import sys; print(*sys.modules)"])
    assert set(loaded.split()) - set(bare.split()) == {b"numpy", b"tensorpost"}
