"""The Python package: stored tensors, models, loops, streams and jobs."""

import io
import pickle

import numpy as np
import pytest
from service import npy_bytes, wait_for

import tensorpost

X = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
FOREVER = 10**12


@pytest.fixture
def client(server):
    with tensorpost.Client(server.url) as connected:
        yield connected


def doubling():
    graph = tensorpost.Graph()
    x = graph.input("x", np.float32([1]))
    y = graph.output(x + x, "y")
    graph.feed(x, y)
    return graph, y


def counting(counter):
    graph = tensorpost.Graph()
    count = graph.input("count", counter)
    graph.update(count, count + 1)
    return graph, count


@pytest.mark.parametrize("name", ["python/a b", "python/é?#%2F/", "python/../x"])
def test_a_handle_under_any_name(client, server, name):
    with client.tensors.put(name, X) as handle:
        assert (handle.datatype, handle.shape) == ("FP32", (8, 3))
        assert name in server.tensor_names() and name in client.tensors
        assert np.array_equal(client.neg(handle), -X) and np.array_equal(np.asarray(handle), X)
        assert np.array_equal(pickle.loads(pickle.dumps(handle)).numpy(), X)
    with pytest.raises(tensorpost.NotFound):
        handle.numpy()
    with pytest.raises(tensorpost.NotFound):
        handle.delete()


def test_results_stay_on_the_server(client, server):
    kept = client.neg(X, store="python/kept", ttl_s=600)
    assert kept.shape == X.shape and np.array_equal(server.get_array("python/kept"), -X)
    top = client.topk(kept, 1, store="python/top", persist=True)
    assert [handle.name for handle in top] == ["python/top/Values", "python/top/Indices"]
    best, where = client.topk(kept, 1, store={"Values": "python/best"})
    assert np.array_equal(best.numpy(), -X.min(1, keepdims=True)) and where.dtype == np.int64
    with pytest.raises(TypeError, match="need store"):
        client.neg(X, persist=True)


def test_files_and_tables(client, tmp_path):
    (tmp_path / "x.npy").write_bytes(npy_bytes(X))
    for file in (tmp_path / "x.npy", npy_bytes(X), io.BytesIO(npy_bytes(X))):
        assert np.array_equal(client.tensors.put_file("python/file", file)["python/file"], X)
    (tmp_path / "empty").touch()
    with pytest.raises(tensorpost.InvalidArgument):
        client.tensors.put_file("python/file", tmp_path / "empty")
    csv = "id;size;the kind\n7;1,5;pear\n8;2,5;äpple\n"
    table = client.tensors.put_csv(
        "python/table", io.StringIO(csv), label="the kind", drop=["id"], header=True, datatype=float
    )
    assert table.x.numpy().tolist() == [[1.5], [2.5]] and table.x.datatype == "FP64"
    assert table.classes.numpy()[table.y.numpy()].tolist() == ["pear", "äpple"]
    stored = client.tensors.put_all("python/all", {"a": np.int8([1]), "b": X.T})
    assert np.array_equal(stored["b"], X.T)
    assert client.tensors.put("python/list", [0.5]).datatype == "FP32"
    assert client.tensors.put_all("python/lists", {"a": [0.5]})["a"].datatype == "FP32"


def test_a_data_frame_is_stored_as_a_table(client):
    pd = pytest.importorskip("pandas")
    columns = {"read": [1 / 3, None, 1.234], 7: [True, False, True], "kind": ["b;", "a", "Total"]}
    frame = pd.DataFrame(columns, index=[5, 6, 7])
    table = client.tensors.put_csv("python/frame", frame, label="kind", datatype=float)
    np.testing.assert_array_equal(table.x.numpy(), frame[["read", 7]].to_numpy(float))
    assert table.classes.numpy()[table.y.numpy()].tolist() == columns["kind"]
    alone = client.tensors.put_csv("python/column", frame["read"], datatype=float)
    np.testing.assert_array_equal(alone.x.numpy(), frame[["read"]].to_numpy())


@pytest.mark.parametrize(
    "method, file, advice",
    [
        ("put_file", b"a,b\n1,2\n", "a table needs put_csv"),
        ("put_file", b"PAR1\x15", "give that to put_csv"),
        ("put_csv", npy_bytes(X), "give it to put_file"),
        ("put_csv", b"[[1, 2]]", "give a tensor to put_file"),
        ("put_csv", X, "not ndarray; tensors.put"),
        ("put_file", X, "not ndarray; tensors.put"),
        ("put", "iris.csv", "put_csv"),
    ],
)
def test_the_wrong_call_names_the_right_one(client, method, file, advice):
    with pytest.raises((tensorpost.Error, TypeError), match=advice):
        getattr(client.tensors, method)("python/wrong", file)


def test_a_stored_graph(client):
    graph = tensorpost.Graph()
    x = graph.input("x", datatype=np.float32, shape=["batch", 3])
    graph.output(graph.linear(x, client.tensors.put("python/w", X), X[:, 0]), "y")
    model = client.models.put("python/a graph/run", graph, report="steps")
    np.testing.assert_allclose(model(X), X @ X.T + X[:, 0], atol=1e-5)
    np.testing.assert_allclose(model(x=X, fusion=False), X @ X.T + X[:, 0], atol=1e-5)
    assert client.last_report.steps and model.name in client.models
    with pytest.raises(TypeError, match="no option 'precisoin'"):
        model(X, precisoin="bf16")
    again = client.models[model.name]
    assert again.run({"x": X[:1]}, store="python/y")["y"].shape == (1, 8)
    calibration = model.calibrate([X])
    assert calibration["activations"][0]["maximum"] == pytest.approx(np.abs(X).max())
    model.delete()
    with pytest.raises(tensorpost.NotFound):
        model(X)


def test_an_onnx_model_is_run_and_tuned(client):
    onnx = pytest.importorskip("onnx")
    source = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20]>
        line (float[N, 1] x) => (float[N, 1] y) <float[1, 1] w = {2}> { y = MatMul(x, w) }""")
    model = client.models.put("python/line", source)
    assert model([[3]]).tolist() == [[6]] and model.onnx() == source.SerializeToString()
    assert model.run({"x": [[3]]}, seeds={"y": 1}, outputs=["w.grad"])[0].tolist() == [[3]]
    graph = tensorpost.Graph()
    train = {"op": "Adam", "rate": 0.1}
    (y,) = graph.call(model, {"x": [[1]]}, ["y"], weights="python/tuned", train=train)
    graph.backward(graph.output((y - 5) ** 2, last=True))
    client.run(graph, repeat=200)
    better = client.models.put_tuned("python/better", model, "python/tuned")
    np.testing.assert_allclose(better([[1]]), [[5]], atol=0.01)


def test_a_loop_ends_when_it_is_told(client):
    graph, y = doubling()
    graph.until(y > 10)
    graph.output(graph.index, "index", last=True)
    result = client.run(graph, repeat=100)
    assert (result.y.ravel().tolist(), result.index, result.steps) == ([2, 4, 8, 16], 3, 4)
    squares = client.mul([2], [2], repeat={"count": 3, "feed": {"A": "C"}})
    assert squares.ravel().tolist() == [4, 8, 16]


def test_a_loop_takes_rows_and_updates_a_tensor(client):
    total, rows = client.tensors.put("python/total", 0 * X[:2]), client.tensors.put("python/X", X)
    client.op("Add", total.updated_by("C"), rows.batches(2), repeat=4)
    np.testing.assert_allclose(total.numpy(), X.reshape(4, 2, 3).sum(0), atol=1e-6)


def test_a_stream(client):
    graph, y = doubling()
    graph.output(-y, "end", last=True)
    stream = client.stream(graph, repeat=3)
    assert [(step.step, step.y.tolist()) for step in stream] == [(0, [2]), (1, [4]), (2, [8])]
    assert (stream.result().steps, stream.result().end.tolist()) == (3, [-8])
    wide = np.arange(50_000, dtype=np.int32)  # so an event spans chunks
    assert all([np.array_equal(y, -wide) for (y,) in client.stream_op("Neg", wide, repeat=2)])
    with pytest.raises(tensorpost.InvalidArgument, match="count"):
        client.stream(graph)


def test_a_stream_that_fails_or_is_left_stores_nothing(start_server):
    client = tensorpost.Client(start_server().url)
    counter = client.tensors.put("count", 0)
    graph, count = counting(counter)
    graph.output(count)
    with client.stream(graph, repeat=FOREVER) as stream:
        assert next(stream).count == 0
    wait_for(lambda: client.devices()[0]["jobs_in_flight"] == 0, "the loop to stop")
    with pytest.raises(ValueError, match="closed"):
        stream.result()
    graph.output(graph.gather([5, 6], count))
    with pytest.raises(tensorpost.InvalidArgument, match="step 2"):
        list(client.stream(graph, repeat=10))
    assert counter.numpy() == 0


def test_jobs(client, server):
    job = client.submit_op("Neg", X)
    shares = []
    assert np.array_equal(job.result(on_progress=shares.append)[0], -X) and shares[-1] == 1
    assert job.state == "succeeded" and not job.cancel()
    assert np.array_equal(client.jobs.get(job.id).result()[0], -X)
    job.delete()
    assert job.id not in [listed.id for listed in client.jobs.list()]
    with pytest.raises(tensorpost.InvalidArgument):
        client.submit_op("KMeansFit", [[np.nan]], n_clusters=1).result()
    others = server.post("/v1/ops/Log", {"inputs": [[0, 1]]}, {"Prefer": "respond-async"})
    assert client.jobs.get(others.json()["id"]).result()[0].tolist() == [-np.inf, 0]


def test_a_job_outlasts_a_timeout_and_is_cancelled(client):
    graph, count = counting(client.tensors.put("python/count", 0))
    graph.output(count, last=True)
    job = client.submit(graph, repeat=FOREVER)
    with pytest.raises(TimeoutError):
        job.result(timeout=0.01)
    pickle.loads(pickle.dumps(job)).cancel()
    with pytest.raises(tensorpost.Cancelled):
        job.result()
    with pytest.raises(tensorpost.DeadlineExceeded):
        client.run(graph, repeat=FOREVER, timeout_ms=20)
