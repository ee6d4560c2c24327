"""Every release must open the data directories that earlier ones wrote.

tests/stored/version1.tar.gz is one, and never changes. `python test_stored_formats.py FILE`, with
tests/http in PYTHONPATH, writes such an archive in today's formats.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from service import ROOT, Server
from stored_files import factor_of, put_scaling
from test_calibration import int8_product
from test_models import calling, run
from test_tensors import bundle

KEYS = ["ann", "bob"]
WEIGHT = np.array([[1.0, -2.0], [0.5, 3.0]], np.float32)
ARRAYS = {
    "weight": WEIGHT,
    "größe 1": np.array(2**63 - 1),
    "empty": np.zeros((0, 3), np.float16),
    "labels": np.array(["cat", "dög"]),
    "mask": np.array([True, False]),
    "state": np.array([1 + 2j]),
}


def keys_file(directory):
    (directory / "keys").write_text("\n".join(KEYS))
    return directory / "keys"


def onnx_file():
    from onnx import TensorProto, helper, numpy_helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 2]) for name in "xy")
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "dense", [x], [y], [numpy_helper.from_array(WEIGHT, "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def write_archive(path, directory):
    server = Server(directory, "--api-keys", keys_file(directory))
    ann, bob = map(server.with_key, KEYS)
    for name, array in ARRAYS.items():
        ann.put_array(name, array)
    bob.put("/v1/tensors/net", bundle(3, 10, 7)).ok()
    bob.put("/v1/tensors/net/1", [6]).ok()
    bob.delete("/v1/tensors/net/2").ok()
    ann.put("/v1/models/dense", onnx_file()).ok()
    ann.post("/v1/models/dense/calibrate", {"inputs": {"x": [[2, -1]]}}).ok()
    put_scaling(bob, "team/triple", 3).ok()
    bob.put("/v1/models/caller", calling("team/triple")).ok()
    server.stop()
    with tarfile.open(path, "w:gz") as archive:
        archive.add(server.data_dir / "tensors", "tensors")


def test_a_directory_of_version_1_opens_whole(start_server, tmp_path):
    with tarfile.open(ROOT / "tests/stored/version1.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).parent.mkdir(exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    server = start_server("--api-keys", keys_file(tmp_path), data_dir=tmp_path)
    ann, bob = map(server.with_key, KEYS)

    assert ann.tensor_names() == sorted(ARRAYS)
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(ann.get_array(name), array, strict=True)
    found = {name: bob.get_array(name).tolist() for name in bob.tensor_names()}
    assert found == {"net/0": [7] * 10, "net/1": [6]}
    assert (factor_of(bob, "caller"), factor_of(ann, "caller")) == (3, None)

    x = np.array([[5, 0.7]], np.float32)
    for precision, expected in [("native", x @ WEIGHT), ("int8", int8_product(x, 2, WEIGHT))]:
        reply = run(ann, "dense", x.tolist(), parameters={"precision": precision}).ok()
        np.testing.assert_allclose(reply["outputs"][0]["data"], expected[0], rtol=1e-5)
    again = ann.post("/v1/models/dense/calibrate", {"inputs": {"x": [[1, 1]]}}).ok()
    assert (again["calls"], again["activations"][0]["maximum"]) == (2, 2)
    assert "damaged" not in server.log()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_archive(sys.argv[1], Path(scratch))
