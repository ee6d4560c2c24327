"""ONNX files as models: uploaded, and in --models."""

import numpy as np
import pytest
from onnx_models import onnx, output_arrays, run_model

RANDOM = np.random.default_rng(7)
X = RANDOM.standard_normal((3, 32), np.float32)


def weights(size=32):
    return RANDOM.standard_normal((size, size), np.float32)


def layer(w, shape=("N", "K")):
    make = onnx.helper
    graph = make.make_graph(
        [make.make_node("MatMul", ["x", "w"], ["y"], name="/encoder/dense")],
        "layer",
        [make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [make.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["N", len(w)])],
        [onnx.numpy_helper.from_array(w, "w")],
    )
    return make.make_model(graph, opset_imports=[make.make_opsetid("", 17)])


def save(path, w, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(layer(w), path, **options)


def check(client, name, w, x=X):
    y = output_arrays(run_model(client, name, {"x": x}))["y"]
    np.testing.assert_allclose(y, x @ w, rtol=1e-4, atol=1e-3)


def test_replacing_a_file_replaces_its_weights(server):
    for w in (weights(), weights()):
        server.put("/v1/models/dense", layer(w).SerializeToString()).ok()
        check(server, "dense", w)


def test_an_error_names_the_node(server):
    server.put("/v1/models/named", layer(weights()).SerializeToString()).ok()
    run_model(server, "named", {"x": X[:, :5]}).error(400, "/encoder/dense", "MatMul")
    node = {"model": "named", "inputs": {"x": "a"}, "outputs": {"y": "b"}}
    server.post("/v1/run", {"inputs": {"a": [[1]]}, "nodes": [node]}).error(400, "/encoder/dense")


def test_gradients_reach_inputs_and_weights(server):
    w, seed = weights(), X[::-1].copy()
    server.put("/v1/models/backward", layer(w).SerializeToString()).ok()
    inputs = {"x": X.tolist(), "y.grad": seed.tolist()}
    request = {"inputs": inputs, "outputs": ["x.grad", "w.grad"]}
    outputs = server.post("/v1/models/backward/run", request).ok()["outputs"]
    for got, want in zip(outputs, (seed @ w.T, X.T @ seed), strict=True):
        np.testing.assert_allclose(got["data"], want.ravel(), rtol=1e-4, atol=1e-4)


def test_a_file_outlives_a_crash(start_server):
    first, w = start_server(), weights()
    first.put("/v1/models/dense", layer(w).SerializeToString()).ok()
    first.kill()
    check(start_server(data_dir=first.data_dir), "dense", w)


def test_weights_yield_device_memory_to_other_models(start_server):
    small = start_server("--memory-limit", "10MiB")
    models = {name: weights(1024) for name in "abc"}
    for name, w in models.items():
        small.put(f"/v1/models/{name}", layer(w).SerializeToString()).ok()
    for name in "abcab":
        check(small, name, models[name], np.ones((1, 1024), np.float32))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "models"


def test_a_folder_serves_every_key(start_server, folder, tmp_path):
    flat, old, new, apart = (weights() for _ in range(4))
    save(folder / "flat.onnx", flat)
    save(folder / "triton/9/model.onnx", old)
    save(folder / "triton/10/model.onnx", new)
    save(folder / "apart/1/model.onnx", apart, save_as_external_data=True, location="w.bin")
    (folder / "broken.onnx").write_bytes((folder / "flat.onnx").read_bytes()[:100])
    (tmp_path / "keys").write_text("ann\nbob\n")
    server = start_server("--models", folder, "--api-keys", tmp_path / "keys")
    assert "broken.onnx" in server.log()
    for client in (server.with_key("ann"), server.with_key("bob")):
        listed = {m["name"]: m["versions"] for m in client.get("/v1/models").ok()["models"]}
        assert listed == {"apart": ["1"], "flat": ["1"], "triton": ["10"]}
        for name, w in [("flat", flat), ("triton", new), ("apart", apart)]:
            check(client, name, w)
    client.put("/v1/models/flat", layer(old).SerializeToString()).error(403, "read-only")
    client.delete("/v1/models/flat").error(403)
    client.post("/v2/repository/models/flat/unload", None).error(403)
    client.get("/v2/models/triton/versions/10/ready").ok()
    client.get("/v2/models/triton/versions/9/ready").error(404, "10")


def test_loading_reads_the_folder_again(start_server, folder):
    first, second = weights(), weights()
    save(folder / "net/1/model.onnx", first)
    server = start_server("--models", folder)
    save(folder / "net/2/model.onnx", second)
    save(folder / "later.onnx", first)
    check(server, "net", first)
    for name, w in [("net", second), ("later", first)]:
        server.post(f"/v2/repository/models/{name}/load", None).ok()
        check(server, name, w)
    (folder / "later.onnx").write_bytes(b"\x08")
    server.post("/v2/repository/models/later/load", None).error(400)
    check(server, "later", first)


def test_external_data_stays_within_the_folder(start_server, folder, tmp_path):
    save(folder / "net.onnx", weights(), save_as_external_data=True, location="w.bin")
    (folder / "w.bin").rename(tmp_path / "w.bin")
    (folder / "w.bin").symlink_to(tmp_path / "w.bin")
    server = start_server("--models", folder)
    assert "own folder" in server.log()
    server.put("/v1/models/net", (folder / "net.onnx").read_bytes()).error(400, "external")
