"""tensorpost run: what it reads, what it writes, and what it says."""

import io
import json
import os
import re
import resource
import shlex
import subprocess

import numpy as np
import pytest
from command import Command
from service import PATIENCE_S, npy_bytes

BELL = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[3]; creg c[3]; h q[0]; cx q[0], q[1];\n'
DOUBLING = {
    "inputs": {"top": 10},
    "nodes": [
        {"op": "Add", "inputs": ["x", "x"], "outputs": ["y"]},
        {"op": "Greater", "inputs": ["y", "top"], "outputs": ["done"]},
    ],
    "outputs": ["y"],
}


@pytest.fixture
def tp(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "doubling.json").write_text(json.dumps(DOUBLING))
    return Command(server.url, tmp_path)


def test_first_result(tp):
    heading, values, gap, report, algorithm = tp("run", "softmax", "[[1,2,3]]").out.splitlines()
    powers = np.exp([[1, 2, 3]])
    np.testing.assert_allclose(json.loads(values), powers / powers.sum(), rtol=1e-5)
    assert (heading, gap) == ("output  FP32 [1, 3]", "")
    assert "compute" in report and "Softmax" in algorithm


def read_safetensors(data):
    """By the format's description; its own library is no need of these tests."""
    length = int.from_bytes(data[:8], "little")
    kinds = {"F32": "f4", "F64": "f8", "I64": "i8", "U64": "u8", "F16": "f2", "BOOL": "?"}
    header = json.loads(data[8 : 8 + length])
    assert length % 8 == 0
    assert sum(end - start for start, end in (t["data_offsets"] for t in header.values())) == len(
        data[8 + length :]
    )
    return {
        name: np.frombuffer(
            data[8 + length :][slice(*t["data_offsets"])], kinds[t["dtype"]]
        ).reshape(t["shape"])
        for name, t in header.items()
    }


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8", "u8"])
def test_every_format_keeps_every_bit(tp, dtype):
    x = np.frombuffer(np.random.default_rng(7).bytes(96 * np.dtype(dtype).itemsize), dtype).copy()
    if x.dtype.kind == "f":
        x[np.isnan(x)] = np.nan
        x[:4] = [np.nan, -np.inf, -0.0, np.finfo(dtype).smallest_subnormal]
    x = x.reshape(8, 12)
    np.save("x.npy", np.asfortranarray(x.astype(x.dtype.newbyteorder(">"))))
    tp("run", "identity", "x.npy", *(f"-oy.{end}" for end in ("npy", "safetensors", "csv", "json")))
    written = json.loads((tp.folder / "y.json").read_text())
    copies = [
        np.load("y.npy"),
        read_safetensors((tp.folder / "y.safetensors").read_bytes())["output"],
        np.loadtxt("y.csv", dtype, delimiter=","),
        np.array(written["data"], object).astype(dtype).reshape(written["shape"]),
        np.load(
            io.BytesIO(
                tp("run", "identity", "-", "-o", "-", stdin=json.dumps(written).encode()).stdout
            )
        ),
    ]
    for copy in copies:
        assert (copy.shape, copy.tobytes()) == (x.shape, x.tobytes())


def test_what_numpy_lacks_is_widened(tp):
    assert "as FP32" in tp("run", "cast", "[1.5, 257]", "to=BF16", "-o", "y.npy").err
    assert np.load("y.npy").tolist() == [1.5, 256]


def test_words_find_their_ports(tp, server):
    server.put_array("command/w", np.float32([[1, 2], [3, 4]]))
    assert tp.outputs("run", "linear", "bias=[10, 20]", "[[1, 1]]", "@command/w") == {"Y": [13, 27]}
    assert tp.outputs(
        "run", "concat", "[1]", "-", "[4]", "dim=0", stdin=npy_bytes(np.float32([2, 3]))
    ) == {"concat_result": [1, 2, 3, 4]}
    assert tp.outputs("run", "clip", "[-5, 5]", "-1") == {"output": [-1, 5]}
    assert tp.outputs("run", "leaky_relu", "-.5", "alpha=-.5") == {"Y": [0.25]}
    assert tp.json("run", "reshape", "[1, 2, 3, 4]", "shape=-1,2")["outputs"][0]["shape"] == [2, 2]
    assert tp.outputs("run", "relu", "[-1, 2]", "Y.grad=3") == {"X.grad": [0, 3]}


def test_the_advice_on_a_request_in_a_file_works(tp):
    (tp.folder / "body.json").write_text('{"inputs": {"x": [[1, 2, 3]]}}')
    advised = re.search("`tensorpost (.*)`", tp("run", "body.json", code=2).err)[1]
    powers = np.exp([1, 2, 3])
    np.testing.assert_allclose(tp.outputs(*advised.split())["output"], powers / powers.sum(), 1e-6)
    tp.fails(2, "is a request, not a tensor", "tensors", "put", "command/body", "body.json")
    tp.fails(2, "a second request", "run", "softmax", "body.json", "body.json")
    tp.fails(2, "a graph is no input", "run", "softmax", "doubling.json")


@pytest.mark.parametrize(
    "op, body, words, expected",
    [
        ("clip", {"inputs": [[-5, 5], None, 2]}, [], [-5, 2]),
        ("sub", {"inputs": [{"name": "B", "data": [1]}, {"name": "A", "data": [5]}]}, [], [4]),
        ("concat", {"inputs": {"inputs": [[1], [2, 3]]}, "attributes": {"dim": 0}}, [], [1, 2, 3]),
        ("concat", {"inputs": [[1], [2]]}, ["[3]", "axis=0"], [1, 2, 3]),
        ("sub", {"inputs": {"A": [5], "B": [1]}}, ["x=[9]"], [8]),
        ("sub", {"inputs": {"A": [5]}}, ["[2]"], [3]),
        ("cumsum", {"inputs": [[[1, 2]]], "attributes": {"dim": 0}}, ["axis=1"], [1, 3]),
        ("leaky_relu", {"inputs": [[-1]], "attributes": {"alpha": 0.5}}, ["alpha=2"], [-2]),
        ("mul", {"inputs": {"A": [1], "B": 5, "C.grad": 1}, "outputs": ["A.grad"]}, [], [5]),
        ("neg", {"inputs": [{"dtype": "int64", "data": [2**53 + 1]}]}, [], [-(2**53) - 1]),
        ("neg", {"inputs": [[1]], "parameters": {"binary_data_output": False}}, [], [-1]),
        ("doubling.json", {"inputs": {"x": [4]}}, [], [8]),
    ],
)
def test_a_request_is_run_and_the_line_adds_to_it(tp, op, body, words, expected):
    text = json.dumps(body)
    assert [*tp.outputs("run", op, text, *words).values()] == [expected]
    assert [*tp.outputs("run", op, *words, "-", stdin=text.encode()).values()] == [expected]


def test_a_request_to_a_model(tp, server):
    server.put_array("command/five", np.float32([5]))
    nodes = [{"op": "Sub", "inputs": ["a", "b"], "outputs": ["y"]}]
    server.put("/v1/models/command_sub", {"inputs": {"a": {}, "b": {}}, "nodes": nodes}).ok()
    mixed = [{"name": "b", "data": [1]}, [5]]
    for inputs in ({"b": [1], "a": "@command/five"}, ["@command/five", [1]], mixed):
        assert tp.outputs("run", "command_sub", json.dumps({"inputs": inputs})) == {"y": [4]}
    tp.fails(2, 'no input "c"', "run", "command_sub", '{"inputs": {"c": 1}}')
    tp.fails(2, "at most 2", "run", "command_sub", '{"inputs": [1, 2, 3]}')


def test_a_fit_goes_from_a_table_to_a_file_and_back(tp):
    rows = [
        "Homes;;;",
        "rooms;note;área;price",
        "1;a;2,5;7",
        "2;b;1,5;6",
        "3;c;5,0;14",
        "4;d;4,0;13",
    ]
    (tp.folder / "homes.csv").write_text("\r\n".join(rows), encoding="utf-16")
    table = ["homes.csv", "--label", "price"]
    told = tp("run", "linear_regression_fit", *table, "-o", "fit.safetensors").err
    assert '"note" (text)' in told and "line 1" in told
    fit = read_safetensors((tp.folder / "fit.safetensors").read_bytes())
    np.testing.assert_allclose([*fit["coef"], fit["intercept"]], [1, 2, 1], atol=1e-4)
    predicted = tp.outputs("run", "linear_regression_predict", *table, "fit.safetensors")["y"]
    np.testing.assert_allclose(predicted, [7, 6, 14, 13], atol=1e-4)
    (tp.folder / "new.csv").write_text("área,rooms\n10,1\n", "utf-8")
    shuffled = ["new.csv", "--csv", "columns=rooms,área", "fit.safetensors"]
    predicted = tp.outputs("run", "linear_regression_predict", *shuffled)["y"]
    np.testing.assert_allclose(predicted, [22], atol=1e-3)
    assert tp.outputs("run", "identity", "homes.csv:área") == {"output": [2.5, 1.5, 5, 4]}


def test_outputs_go_to_their_places(tp, server):
    fit = ["run", "kmeans_fit", "[[0], [1], [10], [11]]", "[[0], [10]]", "n_clusters=2"]
    tp(*fit, "-o", "labels=l.csv", "-o", "inertia=@command/inertia", "-s", "n_iter", "-o", "rest/")
    assert (tp.folder / "l.csv").read_text() == "0\n0\n1\n1\n"
    assert server.get_array("command/inertia") == 1
    assert os.listdir("rest") == ["n_iter.npy"]
    tp(*fit, "-o", "Labels=l.csv", "-o", "others/")
    assert sorted(os.listdir("others")) == ["cluster_centers.npy", "inertia.npy", "n_iter.npy"]
    tp.fails(2, "goes to each place", "run", "relu", "[1]", "-o", "y=y.npy", "-o", "z.npy")
    done = tp(*fit, "-o", "first.npy")
    assert "alone" in done.err and "[0, 0, 1, 1]" in done.out
    assert np.load("first.npy").tolist() == [[0.5], [10.5]]
    tp(*fit, "-o", "@command/fit", "--persist")
    assert server.get_array("command/fit/labels").tolist() == [0, 0, 1, 1]


def test_a_picture_takes_the_form_that_a_model_declares(tp, server):
    pillow = pytest.importorskip("PIL.Image")
    onnx = pytest.importorskip("onnx")
    pixels = np.random.default_rng(1).integers(0, 256, (12, 16, 3), np.uint8)
    pillow.fromarray(pixels).save("p.png")
    pillow.fromarray(pixels).save("p.jpg")
    ports = [[onnx.helper.make_tensor_value_info(name, 1, ["n", 3, 6, 4])] for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "g", *ports)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    server.put("/v1/models/command_picture", model.SerializeToString()).ok()
    tp("run", "command_picture", "p.png", "--normalize", "imagenet", "-o", "y.npy")
    planes = [
        pillow.fromarray(np.float32(p)).resize((4, 6), pillow.BILINEAR)
        for p in pixels.transpose(2, 0, 1)
    ]
    mean, spread = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    inner = np.s_[..., 1:-1, 1:-1]  # ONNX and Pillow treat a picture's edge differently
    np.testing.assert_allclose(
        np.load("y.npy")[inner], ((np.array(planes) / 255 - mean) / spread)[None][inner], atol=1e-4
    )
    tp("run", "image_decoder", "p.jpg", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), np.asarray(pillow.open("p.jpg"), float), atol=2)


def test_a_circuit_shows_counts_and_amplitudes(tp):
    (tp.folder / "bell.qasm").write_text(BELL + "measure q -> c;", encoding="utf-8-sig")
    counts = dict(re.findall(r"^([01]+) +(\d+)", tp("run", "bell.qasm", "shots=200").out, re.M))
    assert set(counts) == {"000", "011"} and sum(map(int, counts.values())) == 200
    state = re.findall(r"^\|(\d+)> +(\S+)", tp("run", "-", stdin=BELL.encode()).out, re.M)
    assert state == [("000", "0.707107+0j"), ("011", "0.707107+0j")]
    measured = tp.outputs("run", "circuit", "bell.qasm", "observables=IZZ,ZII,IIZ")
    np.testing.assert_allclose(measured["expectations"], [1, 1, 0], atol=1e-12)


def test_loops_and_streams(tp):
    loop = ["run", "doubling.json", "[1]", "--repeat", 99, "--feed", "x=y", "--until", "done"]
    assert tp.outputs(*loop, "top=20", "--last", "y") == {"y": [32]}
    assert tp(*loop, "--stream", "-q").out.splitlines() == [
        f"step {i}  y {2 << i}" for i in range(4)
    ]
    *steps, end = map(json.loads, tp(*loop, "--stream", "--json").out.splitlines())
    assert [step["outputs"][0]["data"] for step in steps] == [[2], [4], [8], [16]]
    assert end["steps"] == 4 and end["report"]["device"]


def test_a_large_result_is_abridged_and_the_best_are_named(tp):
    np.save("x.npy", np.arange(1000, dtype="f4"))
    shown = tp("run", "relu", "x.npy", "-q").out.splitlines()
    assert shown[1:] == ["[0, 1, 2, ..., 997, 998, 999]", "min 0, mean 499.5, max 999"]
    (tp.folder / "names.txt").write_bytes(b"cat\r\ndog\r\nemu\r\n")
    shown = tp("run", "relu", "[2, 1, 3]", "--top", 2, "--classes", "names.txt", "-q").out
    assert shown.splitlines()[1:] == ["2  3  emu", "0  2  cat"]
    assert tp("run", "relu", "[2, 1, 3]", "--classes", "names.txt").err == ""
    assert "3 names for 2 classes" in tp("run", "relu", "[2, 1]", "--classes", "names.txt").err


def test_the_best_are_listed_beside_json_and_files(tp):
    x = np.random.default_rng(2).normal(size=(40, 7))
    np.save("x.npy", x)
    (tp.folder / "names.txt").write_text("\n".join('abcde"é'), "utf-8")
    line = ["run", "identity", "x.npy", "--top", 3, "--classes", "names.txt"]
    best = [
        [{"index": i, "value": row[i], "class": 'abcde"é'[i]} for i in np.argsort(-row)[:3]]
        for row in x
    ]
    for more in ([], ["-o", "y.npy"]):
        assert tp.json(*line, *more)["outputs"][0]["top"] == best
    heading, *listed = tp(*line, "-o", "z.npy", "-q").out.splitlines()
    assert "written to z.npy" in heading and listed == tp(*line, "-q").out.splitlines()[1:]
    assert np.array_equal(np.load("z.npy"), x)
    piped = tp.outputs("run", "identity", "-", stdin=tp(*line, "--json").stdout)
    assert piped == {"output": x.ravel().tolist()}
    streamed = tp("run", "relu", "[1, 3]", "--repeat", 2, "--stream", "--last", "Y", "--top", 1)
    assert "\n1  3" in streamed.out
    assert "--top applies to none" in tp("run", "relu", "1", "--top", 1).err


def test_a_first_row_that_is_taken_for_names_is_told_of(tp):
    tp("run", "relu", "[[0, 1, 2], [5.5, 6.5, 7.5], [1.5, 2, 3]]", "-o", "y.csv")
    assert "give header=false" in tp("run", "relu", "y.csv").err
    whole = tp.outputs("run", "relu", "y.csv", "--csv", "header=false")
    assert whole == {"Y": [0, 1, 2, 5.5, 6.5, 7.5, 1.5, 2, 3]}


def test_a_format_alone_goes_to_standard_output(tp):
    assert tp("run", "relu", "[[1, 2]]", "--format", "csv").out == "1,2\n"


def test_standard_output_holds_the_file_alone_under_any_name(tp):
    with open("y.csv", "wb") as file:
        tp("run", "relu", "[[1, 2]]", "-o", "/dev/stdout", "--format", "csv", stdout=file)
    assert (tp.folder / "y.csv").read_text() == "1,2\n"


def test_the_examples_of_ops_run_as_printed(tp, server):
    """COMMAND_OPS=all tries every op."""
    ops = ["Split", "Circuit", "Resize"]
    if os.environ.get("COMMAND_OPS") == "all":
        ops = [op["name"] for op in tp.json("ops")["ops"]]
    for op in ops:
        example = shlex.split(tp("ops", op).out.splitlines()[-1])
        assert tp.json(*example[1:])["outputs"]
        body = json.dumps(server.get(f"/v1/ops/{op}").ok()["ops"][0]["example"])
        replies = tp.json("run", op, body), server.post(f"/v1/ops/{op}", body).ok()
        ours, routes = ([t["name"] for t in reply["outputs"]] for reply in replies)
        assert ours == routes


MISTAKES = [
    (2, "did you mean run?", "rnu softmax [1]"),
    (2, "did you mean --output?", "run relu [1] --outptu y.npy"),
    (2, "did you mean axis?", "run softmax [1] axs=0"),
    (2, "given as axis=VALUE", "run softmax [1] --axis 0"),
    (2, "did you mean doubling.json?", "run dubling.json"),
    (2, "given twice", "run softmax [1] axis=0 dim=0"),
    (2, "no input left", "run relu [1] [2]"),
    (2, 'needs the input "x"', "run doubling.json"),
    (2, "trailing comma", "run relu [1,]"),
    (2, "double quotes", "run relu {'data':[1]}"),
    (2, "standard input is empty", "run relu -"),
    (2, "cannot tell a format", "run relu [1] -o y.txt"),
    (2, "means nothing to `tensorpost devices`", "devices --top 3"),
    (2, "both a file and the list of --top", "run relu [1] --top 1 -o -"),
    (2, "the list of --classes", "run relu [1] --classes doubling.json --format csv"),
    (2, "give --top to `tensorpost jobs wait`", "run relu [1] --top 1 --detach"),
    (2, "give --top to `tensorpost tensors get`", "run relu [1] --top 1 -o @command/a"),
    (2, "give --top to `tensorpost tensors get`", "run relu [1] --top 1 -o Y=@command/a"),
    (2, "steps of a stream", "run relu [1] --top 1 --repeat 2 --stream"),
    (2, "--normalize applies to none", "run relu [1] --normalize imagenet"),
    (2, "--datatype applies to none", "run sqrt 2 --datatype FP64"),
    (2, "--datatype applies to none", "tensors put command/rate 0.1 --datatype FP64"),
    (2, "would both take the rest", "run relu [1] -o @command/a -o @command/b"),
    (3, "'Y' of the reply is in JSON", "run relu [1] -p binary_data_output=false"),
    (1, "did you mean Softmax?", "run sofmax [1]"),
    (1, "tensorpost: the array is ragged", "run relu [[1],[2,3]]"),
    (1, "axis", "run softmax [1] axis=4"),
]


@pytest.mark.parametrize("code, mention, line", MISTAKES)
def test_a_mistake_is_named(tp, code, mention, line):
    tp.fails(code, mention, *line.split())


@pytest.mark.parametrize(
    "name, content, mention",
    [
        ("x.npy", npy_bytes(np.ones(99))[:200], "x.npy: "),
        ("x.pt", b"\x80\x02}q", "x.pt is a Python pickle"),
        ("x.csv", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("x.csv", b'a;b\n"1,234";2\n', "--csv KEY=VALUE"),
        ("x.json", b'[{"a": 1}]', "x.json holds records"),
        ("x.csv", b'[{"a": 1}]', "x.csv is JSON; name it .json"),
        ("x.csv.gz", b"\x1f\x8b\x08\x00", "x.csv.gz is compressed with gzip; unpack it"),
        ("x.xlsx", b"PK\x03\x04xl/", "x.xlsx is an .xlsx workbook; save it as CSV\n"),
        ("x.onnx", b"\x08\x08\x12\x00", "`tensorpost models put NAME FILE`"),
        ("x.parquet", b"PAR1\x15", "x.parquet is a Parquet file; save it as CSV\n"),
        ("x.json", b"'{\"data\": 1}'", "take off; give the file that holds the data itself"),
        ("x.png", b"\x89PNG\r\n\x1a\nbroken", "x.png: "),
    ],
)
def test_a_bad_file_is_named(tp, name, content, mention):
    (tp.folder / name).write_bytes(content)
    tp.fails(2, mention, "run", "relu", name)


@pytest.mark.parametrize(
    "code, content, mention",
    [
        (2, b"PK\x03\x04m/data.pkl", "torch.onnx.export\n"),
        (2, npy_bytes(np.ones(1)), "m is an .npy file; store it with `tensorpost tensors put`"),
        (2, b"\x89PNG\r\n", "m is a PNG picture; give it to `tensorpost run`"),
        (2, b"OPENQASM 3;", "m is an OpenQASM program; run it with `tensorpost run FILE`"),
        (2, b"version https://git-lfs.github.com/spec/v1\n", "m is a Git LFS pointer"),
        (1, b'{"nodes": [\n\n  1,]}', "line 3, column "),
    ],
)
def test_a_bad_model_is_named(tp, code, content, mention):
    (tp.folder / "m").write_bytes(content)
    tp.fails(code, mention, "models", "put", "bad", "m")


def test_an_error_is_json_too(tp):
    error = json.loads(tp("run", "relu", "@command/none", "--json", code=1).err)
    assert (error["code"], error["http_status"], error["exit_code"]) == ("not_found", 404, 1)


def test_a_failed_write_is_an_error_and_spoils_nothing(tp):
    np.save("x.npy", np.ones(50000, "f4"))
    tp.fails(4, "No such file", "run", "relu", "x.npy", "-o", "none/y.npy")
    tp.fails(4, "No space", "run", "relu", "x.npy", "-o", "/dev/full", "--format", "npy")
    with open("/dev/full", "wb") as full:
        tp.fails(4, "No space", "run", "relu", "[1]", stdout=full)

    tp.fails(4, "standard output", "run", "relu", "[1]", preexec_fn=lambda: os.close(1))
    reserved = ["split", "[1]", "num_outputs=1", "-s", "__metadata__"]
    tp.fails(4, "reserves", "run", *reserved, "-o", "y.safetensors")

    (tp.folder / "y.npy").write_text("old")
    before = sorted(os.listdir())

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    tp.fails(4, "File too large", "run", "relu", "x.npy", "-o", "y.npy", preexec_fn=limit)
    assert (tp.folder / "y.npy").read_text() == "old" and sorted(os.listdir()) == before

    with tp.start("run", "relu", "x.npy", "-o", "-", stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.wait(PATIENCE_S) == 4
