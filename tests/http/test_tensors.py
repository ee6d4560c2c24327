"""Stored tensors: their routes, and what survives on disk."""

import resource

import numpy as np
import pytest
from service import tensor_path, wait_for
from test_formats import entry, safetensors_file

MIB = 1 << 20


def bundle(count, size, value):
    """A safetensors file of tensors "0", "1" and so on, each `size` bytes of `value`."""
    header = {str(i): entry("U8", [size], i * size, (i + 1) * size) for i in range(count)}
    return safetensors_file(header, bytes([value]) * (count * size))


def files_of(server):
    """The packs, drafts and damaged files."""
    return sorted(server.data_dir.glob("tensors/*.*"))


def disk_use(server):
    return sum(path.stat().st_blocks * 512 for path in files_of(server))


def store_negative(server, source, name, **options):
    body = {"inputs": [source], "outputs": [{"name": "Y", "store": name, **options}]}
    return server.post("/v1/ops/neg", body).ok()


def test_put_list_get_delete(start_server):
    server = start_server()
    b = {"name": "b", "datatype": "INT64", "shape": [2], "bytes": 16, "persistent": True}
    a = {"name": "a", "datatype": "FP32", "shape": [1, 3], "bytes": 12, "persistent": True}
    body = {"datatype": "INT64", "data": [2**63 - 1, -1]}
    assert server.put("/v1/tensors/b", body).ok() == {"tensors": [b]}
    server.put("/v1/tensors/a", [[1, 2, 3]]).ok()
    assert server.get("/v1/tensors").ok() == {"tensors": [a, b]}
    assert server.get("/v1/tensors/b").ok() == {"name": "b", "shape": [2], **body}
    assert server.delete("/v1/tensors/b").ok() == {"deleted": "b"}
    server.get("/v1/tensors/b").error(404, '"b"')
    server.delete("/v1/tensors/b").error(404, '"b"')


def test_names_are_text_and_never_paths(start_server):
    server = start_server()
    names = ["../../escape", "/etc/x", "a b+c", "a//b", "é猫", '%41?#"\\', ".", "x" * 1024]
    for number, name in enumerate(names):
        server.put_array(name, np.array(number))
    assert server.tensor_names() == sorted(names, key=str.encode)
    assert [server.get_array(name) for name in names] == list(range(len(names)))
    assert server.get("/v1/tensors/a%20b+c").ok()["data"] == [2]
    assert [path.suffix for path in files_of(server)] == [".pack"] * len(names)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a%00b", "NUL"),
        ("a%0Ab", "control"),
        ("a%C2%85", "control"),
        ("%FF", "UTF-8"),
        ("%C0%AF", "UTF-8"),
        ("%ED%A0%80", "UTF-8"),
        ("100%", "%25"),
        pytest.param("x" * 1025, "1024", id="long"),
    ],
)
def test_a_bad_name_is_refused(server, name, words):
    server.put(f"/v1/tensors/{name}", [1]).error(400, words)


def test_a_missing_name_gets_the_nearest(start_server):
    server = start_server()
    server.put("/v1/tensors/fc.weight", [1]).ok()
    server.get("/v1/tensors/fc.wieght").error(404, '"fc.weight"')


def test_a_result_stays_on_the_device_until_its_time_ends(server):
    array = np.random.default_rng(2).standard_normal(3 * MIB, np.float32)
    server.put_array("tensors/big", array)
    store_negative(server, "@tensors/big", "tensors/held")
    store_negative(server, "@tensors/held", "tensors/saved", persist=True)
    np.testing.assert_array_equal(server.get_array("tensors/held"), -array)
    np.testing.assert_array_equal(server.get_array("tensors/saved"), array)
    store_negative(server, [1], "tensors/brief", ttl_s=0.05)
    wait_for(lambda: server.get("/v1/tensors/tensors/brief").status == 404, "the ttl to end")


def test_what_is_acknowledged_outlives_a_kill(start_server):
    first = start_server()
    first.put("/v1/tensors/net", bundle(3, 10, 7)).ok()
    first.put("/v1/tensors/net/0", [5]).ok()
    first.delete("/v1/tensors/net/0").ok()
    first.put("/v1/tensors/net/1", [6]).ok()
    store_negative(first, [1], "saved", persist=True)
    store_negative(first, [2], "held")
    store_negative(first, [3], "saved")
    assert first.get_array("saved") == -3
    first.kill()

    server = start_server(data_dir=first.data_dir)
    found = {name: server.get_array(name).tolist() for name in server.tensor_names()}
    assert found == {"net/1": [6], "net/2": [7] * 10, "saved": [-1]}


def test_replacing_and_deleting_free_the_disk(start_server):
    server = start_server()
    for value in (1, 2):
        server.put("/v1/tensors/net", bundle(3, MIB, value)).ok()
        assert 3 * MIB <= disk_use(server) < 3.1 * MIB
    server.delete("/v1/tensors/net/1").ok()
    assert disk_use(server) < 2.1 * MIB
    for name in ("net/0", "net/2"):
        assert (server.get_array(name) == 2).all()
        server.delete(tensor_path(name)).ok()
    assert files_of(server) == []


def test_a_full_disk_loses_nothing(start_server):
    server = start_server()
    server.put("/v1/tensors/net", bundle(2, 100, 1)).ok()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
    server.put("/v1/tensors/net", bundle(3, MIB // 2, 2)).error(507, "disk is full")
    assert server.tensor_names() == ["net/0", "net/1"] and len(files_of(server)) == 1
    assert server.get_array("net/0").tolist() == [1] * 100
    server.put("/v1/tensors/small", [1]).ok()


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


def test_damaged_files_are_named_and_set_aside(start_server):
    first = start_server()
    for name in ("version", "cut", "index", "data", "sound"):
        first.put(tensor_path(name), bundle(2, 1000, 1)).ok()
    first.stop()
    version, cut, index, data, _ = files_of(first)
    flip(version, 8)
    cut.write_bytes(cut.read_bytes()[:500])
    flip(index, -2)
    flip(data, 500)

    server = start_server(data_dir=first.data_dir)
    assert server.tensor_names() == ["data/0", "data/1", "sound/0", "sound/1"]
    server.get("/v1/tensors/data/0").error(500, "data/0", data.name, "PUT it again")
    server.get("/v1/tensors/index/0").error(404, index.with_suffix(".damaged").name)
    server.post("/v1/ops/identity", {"inputs": ["@data/0"]}).error(500, "data/0")
    assert server.get_array("data/1").tolist() == [1] * 1000
    server.put("/v1/tensors/data", bundle(2, 1000, 2)).ok()
    for path in (version, cut, index, data):
        assert f"{path} is damaged" in server.log()
        assert path.with_suffix(".damaged").exists() and not path.exists()


def test_a_newer_format_is_refused_untouched(start_server):
    first = start_server()
    for name in ("damaged", "newer"):
        first.put(tensor_path(name), [1]).ok()
    first.stop()
    damaged, newer = files_of(first)
    flip(damaged, 0)
    flip(newer, 8)
    flip(newer, 10)
    before = {path: path.read_bytes() for path in files_of(first)}
    with pytest.raises(AssertionError, match=f"{newer.name}: its format is version 17"):
        start_server(data_dir=first.data_dir)
    assert {path: path.read_bytes() for path in files_of(first)} == before
