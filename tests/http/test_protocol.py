"""The Open Inference Protocol at /v2: by hand, and through Triton's and KServe's own clients."""

import asyncio
import csv
import gzip
import json
import shutil
import subprocess
import zlib

import numpy as np
import pytest
from service import PATIENCE_S

X = np.array([[1, -2], [3, 4]], np.float32)
W = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
Y = np.maximum(X @ W.T, 0)
MODEL = {
    "inputs": {"x": {"datatype": "FP32", "shape": [-1, 2]}, "w": W.tolist()},
    "nodes": [
        {"op": "Linear", "inputs": ["x", "w"], "outputs": ["h"]},
        {"op": "Relu", "inputs": ["h"], "outputs": ["y"]},
    ],
}


def tensor(name, array):
    return {"name": name, "datatype": "FP32", "shape": array.shape, "data": array.ravel().tolist()}


def infer(client, model, inputs=None, **more):
    request = {"inputs": inputs or [tensor("x", X)]} | more
    return client.post(f"/v2/models/{model}/infer", request)


@pytest.fixture
def net(server):
    server.put("/v1/models/net", MODEL).ok()
    return server


def test_the_report_is_flat_and_strange_keys_are_ignored(net):
    reply = infer(net, "net", id="7", model_name="net", parameters={"priority": 0}).ok()
    assert (reply["model_name"], reply["model_version"], reply["id"]) == ("net", "1", "7")
    assert reply["outputs"] == [tensor("y", Y) | {"shape": [2, 3]}]
    assert reply["parameters"].keys() >= {"device", "compute_us", "precision", "batch_size"}
    assert all(isinstance(value, str | int) for value in reply["parameters"].values())
    infer(net, "net", parameters={"precison": "fp16"}).error(400, "precision")
    infer(net, "net", parameters={"sequence_id": 1}).error(400, "sequences")
    infer(net, "net", parameters={"timeout": 1}).error(504)
    infer(net, "net/versions/2").error(404, "version")
    infer(net, "nett").error(404, '"net"')


@pytest.mark.parametrize("perm", ["1,0", "[1, 0]", [1, 0]])
@pytest.mark.parametrize("key", ["perm", "attr.perm"])
def test_an_op_takes_its_attributes_from_parameters(server, key, perm):
    reply = infer(server, "transpose", [tensor("x", W)], parameters={key: perm, "fusion": False})
    assert reply.ok()["outputs"][0]["data"] == W.T.ravel().tolist()


def test_an_op_refuses_wrong_attributes(server):
    infer(server, "softmax", parameters={"axsi": 0}).error(400, "axis")
    infer(server, "softmax", parameters={"axis": 0, "attr.axis": 1}).error(400, "twice")


def test_a_model_shadows_an_op(server):
    assert server.get("/v2/models/abs").ok()["platform"] == "tensorpost_op"
    assert server.get("/v2/models/abs/config").ok()["input"][0]["data_type"] == "TYPE_FP32"
    server.put("/v1/models/abs", MODEL).ok()
    assert infer(server, "abs").ok()["outputs"][0]["shape"] == [2, 3]
    server.delete("/v1/models/abs").ok()
    assert infer(server, "abs").ok()["outputs"][0]["data"] == [1, 2, 3, 4]


def test_configuration_and_statistics(net):
    config = net.get("/v2/models/net/config").ok()
    assert config["max_batch_size"] == 0
    assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 2]}]
    for _ in range(3):
        infer(net, "net").ok()
    infer(net, "net", parameters={"timeout": 1}).error(504)
    (stats,) = net.get("/v2/models/net/versions/1/stats").ok()["model_stats"]
    assert (stats["version"], stats["inference_count"], stats["execution_count"]) == ("1", 3, 3)
    totals = stats["inference_stats"]
    assert (totals["success"]["count"], totals["fail"]["count"]) == (3, 1)
    assert totals["success"]["ns"] > totals["compute_infer"]["ns"] > 0
    assert stats in net.get("/v2/models/stats").ok()["model_stats"]


def test_unloading_and_loading(net):
    def states(body):
        index = net.post("/v2/repository/index", body).ok()
        return [entry["state"] for entry in index if entry["name"] == "net"]

    net.post("/v2/repository/models/net/unload", None).ok()
    assert (states(None), states({"ready": True})) == (["UNAVAILABLE"], [])
    infer(net, "net").error(503, "unloaded")
    net.post("/v2/repository/models/net/load", {"parameters": {"config": "{}"}}).error(400, "PUT")
    net.post("/v2/repository/models/net/load", {}).ok()
    assert states({"ready": True}) == ["READY"]
    infer(net, "net").ok()
    net.post("/v2/repository/models/absent/load", None).error(404)


@pytest.mark.parametrize(("name", "codec"), [("gzip", gzip), ("deflate", zlib)])
def test_compression(net, name, codec):
    path, headers = "/v2/models/net/infer", {"Content-Encoding": name, "Accept-Encoding": name}
    body = codec.compress(json.dumps({"inputs": [tensor("x", np.tile(X, (9000, 1)))]}).encode())
    response = net.post(path, body, headers)
    assert response.headers["Content-Encoding"] == name
    assert json.loads(codec.decompress(response.body))["outputs"][0]["data"] == [*Y.flat] * 9000
    for bad in (body[:-1], body + b"x", b"{}"):
        net.post(path, bad, headers).error(400, "stream")
    net.post(path, body, headers | {"Accept-Encoding": "gzip, deflate"}).ok()


def test_the_inflated_size_is_bounded(start_server):
    small = start_server("--max-body", "4096")
    request, headers = b'{"inputs": [-1]}', {"Content-Encoding": "gzip"}
    small.post("/v1/ops/abs", gzip.compress(request.ljust(4096)), headers).ok()
    small.post("/v1/ops/abs", gzip.compress(request.ljust(4097)), headers).error(413, "max-body")


def triton_inputs(triton, binary=True):
    x = triton.InferInput("x", X.shape, "FP32")
    x.set_data_from_numpy(X, binary_data=binary)
    return [x]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client_infers(net, binary, compression):
    triton = pytest.importorskip("tritonclient.http")
    with triton.InferenceServerClient(f"127.0.0.1:{net.port}") as client:
        result = client.infer(
            "net",
            triton_inputs(triton, binary),
            model_version="1",
            outputs=[triton.InferRequestedOutput("y", binary_data=binary)],
            request_id="a",
            priority=1,
            timeout=60_000_000,
            request_compression_algorithm=compression,
            response_compression_algorithm=compression,
        )
    np.testing.assert_array_equal(result.as_numpy("y"), Y)


def test_tritons_client_manages_models(net):
    triton = pytest.importorskip("tritonclient.http")
    with triton.InferenceServerClient(f"127.0.0.1:{net.port}") as client:
        assert client.is_server_live() and client.is_server_ready()
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        assert client.get_model_metadata("net")["inputs"][0]["shape"] == [-1, 2]
        assert client.get_model_config("net")["name"] == "net"
        client.unload_model("net")
        assert not client.is_model_ready("net")
        client.load_model("net")
        assert {
            "name": "net",
            "version": "1",
            "state": "READY",
        } in client.get_model_repository_index()
        pending = [client.async_infer("net", triton_inputs(triton)) for _ in range(3)]
        for each in pending:
            np.testing.assert_array_equal(each.get_result().as_numpy("y"), Y)
        assert client.get_inference_statistics("net")["model_stats"][0]["inference_count"] == 3
        flipped = client.infer("transpose", triton_inputs(triton), parameters={"perm": "1,0"})
        np.testing.assert_array_equal(flipped.as_numpy("transposed"), X.T)
        with pytest.raises(triton.InferenceServerException, match="no model"):
            client.infer("absent", triton_inputs(triton))


def test_tritons_asyncio_client(net):
    triton = pytest.importorskip("tritonclient.http.aio")

    async def use():
        async with triton.InferenceServerClient(f"127.0.0.1:{net.port}") as client:
            assert await client.is_model_ready("net")
            assert (await client.get_model_metadata("net"))["name"] == "net"
            with pytest.raises(triton.InferenceServerException, match="no model"):
                await client.infer("absent", triton_inputs(triton))
            calls = [
                client.infer("net", triton_inputs(triton), response_compression_algorithm=each)
                for each in (None, "gzip", "deflate")
            ]
            return await asyncio.gather(*calls)

    for result in asyncio.run(use()):
        np.testing.assert_array_equal(result.as_numpy("y"), Y)


@pytest.mark.parametrize("binary", [True, False])
def test_kserves_client(net, binary):
    kserve = pytest.importorskip("kserve")

    async def use():
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
        assert await client.is_server_live(net.url) and await client.is_server_ready(net.url)
        assert await client.is_model_ready(net.url, "net")
        x = kserve.InferInput("x", list(X.shape), "FP32")
        x.set_data_from_numpy(X, binary_data=binary)
        request = kserve.InferRequest("net", [x], parameters={"binary_data_output": binary})
        with pytest.raises(Exception, match="no model"):
            await client.infer(net.url, request, "absent")
        response = await client.infer(net.url, request, "net")
        await client.close()
        return response

    np.testing.assert_array_equal(asyncio.run(use()).outputs[0].as_numpy(), Y)


@pytest.mark.skipif(not shutil.which("perf_analyzer"), reason="needs perf_analyzer")
@pytest.mark.parametrize("mode", ["--sync", "--async"])
def test_perf_analyzer(net, tmp_path, mode):
    """It reads the metadata, the configuration and the statistics, and fails if one is amiss."""
    table = tmp_path / "table.csv"
    command = ["perf_analyzer", "-u", f"127.0.0.1:{net.port}", "-m", "net", "--shape", "x:4,2"]
    command += [mode, "--concurrency-range", "2", "--measurement-mode", "count_windows"]
    command += ["--stability-percentage", "999", "-f", table]
    subprocess.run(command, check=True, timeout=PATIENCE_S)
    (row,) = csv.DictReader(table.read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert int(row["Server Queue"]) + int(row["Server Compute Infer"]) > 0
