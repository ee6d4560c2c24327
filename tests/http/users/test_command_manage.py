"""The tensorpost command's tensors, models, jobs and bench; its manual page and completions."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from command import COMMAND, Command, answering
from mock_server import serving
from service import PATIENCE_S, ROOT

SOURCE = ROOT / "client/cli"


@pytest.fixture
def tp(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(server.url, tmp_path)


def test_tensors(tp, server):
    tp("tensors", "put", "shelf", "-", "--label", "kind", stdin=b"size,kind\n1,pear\n2,fig\n")
    tp("tensors", "put", "@shelf2", "[18446744073709551615]", "--datatype", "uint64")
    assert server.get_array("shelf2").tolist() == [2**64 - 1]
    listed = [line.split()[0] for line in tp("tensors", "ls", "shelf").out.splitlines()]
    assert listed == ["NAME", "shelf", "shelf/classes", "shelf/y", "shelf2"]
    assert tp.outputs("tensors", "get", "shelf/") == {"classes": ["fig", "pear"], "y": [1, 0]}

    tp("tensors", "get", "shelf", "shelf2", "-o", "both.safetensors")
    tp("tensors", "put", "copy", "both.safetensors")
    assert server.get_array("copy/shelf").tolist() == [[1], [2]]
    tp.fails(1, "did you mean copy/shelf?", "tensors", "get", "cpoy/shelf")
    tp.fails(1, "add -r", "tensors", "delete", "copy")
    deleted = tp.json("tensors", "delete", "-r", "shelf", "copy")["deleted"]
    assert len(deleted) == 5 and "shelf2" in server.tensor_names()


def test_models(tp):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        g (float[n, 2] x) => (float[n, 1] y) <float[2, 1] w = {3, 4}> { y = MatMul(x, w) }"""
    )
    onnx.save(model, "m.onnx")
    assert re.search(r"input +x +FP32 +\[-1, 2\]", tp("models", "put", "relu", "m.onnx").out)
    assert re.search(r"^relu +ONNX .* x -> y$", tp("models").out, re.M)
    assert tp.outputs("run", "--model", "relu", "[[1, 2]]") == {"y": [11]}
    assert re.search(r"^int8 +y +\d", tp("models", "calibrate", "relu", "[[1, 2]]").out, re.M)
    body = '{"inputs": {"x": [[1, 2]]}, "method": "entropy"}'
    assert tp.json("models", "calibrate", "relu", body)["method"] == "entropy"
    tp("tensors", "put", "better/w", "[[5], [6]]")
    tp("models", "put", "better", "relu", "--weights", "@better")
    tp("models", "get", "better", "-o", "better.onnx")
    [weight] = onnx.load("better.onnx").graph.initializer
    assert onnx.numpy_helper.to_array(weight).tolist() == [[5], [6]]
    tp.fails(1, "did you mean better?", "models", "show", "beter")
    assert tp.json("models", "delete", "relu", "better") == {"deleted": ["relu", "better"]}


def test_jobs(tp):
    job = tp("run", "add", "[1]", "2", "--detach").out.strip()
    tp("jobs", "wait", job, "-o", "y.npy")
    assert np.load("y.npy").tolist() == [3]
    assert re.search(job.partition("@")[0] + " +succeeded +100%", tp("jobs").out)

    endless = tp.json("run", "neg", "[1]", "--repeat", 10**12, "--last", "Y", "-d")["id"]
    tp.fails(3, "goes on", "jobs", "wait", endless, "--timeout", 0.5)
    tp("jobs", "cancel", endless)
    tp.fails(1, "cancel", "jobs", "wait", endless)
    assert tp.json("jobs", "show", endless)["state"] == "cancelled"


def test_devices_and_ops(tp, server):
    name = server.get("/v1/devices").ok()["devices"][0]["name"]
    assert tp("devices").out.splitlines()[1].split()[:2] == ["0", name]
    assert re.search(r"group \(groups\) +integer +default 1", tp("ops", "conv2d").out)
    assert "MaxPool" in [op["name"] for op in tp.json("ops", "pool")["ops"]]


def test_bench(tp):
    runs = tp.json("bench", "add", "[1]", "2", "-c", "1,4", "-n", 12, "--warmup", 0)["runs"]
    assert [(r["concurrency"], r["succeeded"], r["failed"]) for r in runs] == [
        (1, 12, 0),
        (4, 12, 0),
    ]
    for run in runs:
        times = run["latency_us"]
        assert (
            0 < times["p50"] <= times["p90"] <= times["p99"] == times["max"] <= run["seconds"] * 1e6
        )
        assert run["per_second"] == pytest.approx(12 / run["seconds"])
        assert 1 <= run["batch_size"]["mean"] <= run["batch_size"]["max"] <= run["concurrency"]
    assert "REQUESTS/S" in tp("bench", "-c", 2, "--duration", 0.05, "--warmup", 0).out


def test_bench_counts_refusals_and_retries_none(tmp_path):
    class Overloaded(
        answering({"/v1/ops/Relu": (200, {"ops": [{"name": "Relu"}], "outputs": []})})
    ):
        posts = 0

        def do_POST(self):
            Overloaded.posts += 1
            self.path = self.path if Overloaded.posts % 2 else "/none"
            self.serve()

    with serving(Overloaded) as url:
        [run] = Command(url, tmp_path).json("bench", "-c", 1, "-n", 6, "--warmup", 0, code=1)[
            "runs"
        ]
    assert (run["succeeded"], run["failed"]) == (3, 3) and "404" in run["first_error"]


def test_the_manual_page_has_every_command_and_option(tp):
    page = re.sub(r"\\f.", "", (SOURCE / "tensorpost.1").read_text()).replace("\\-", "-")
    overview = tp("--help").out
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?)  +\w", overview, re.M)
    assert len(commands) > 15 and all(re.search(rf"^(\.B )?{c}\b", page, re.M) for c in commands)
    table = re.findall(r'\[OPTION_\w+\] =\s+\{"([\w-]+)"', (SOURCE / "options.c").read_text())
    assert set(table) == set(re.findall(r"--([a-z][\w-]+)", page))
    assert tp("--version").out.strip() in page


def shell(tp, name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    variables = tp.settings["env"] | {"HOME": str(tp.folder)}
    variables["PATH"] = f"{COMMAND.parent}:{variables['PATH']}"
    done = subprocess.run(
        [name, *arguments], env=variables, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def in_bash(tp, line):
    script = """source "$1"; COMP_LINE=$2 COMP_POINT=${#2}
                _tensorpost tensorpost "${2##*[ =]}"; echo "${COMPREPLY[@]}" """
    return shell(tp, "bash", "-c", script, "bash", SOURCE / "completion/tensorpost.bash", line)


def in_zsh(tp, line):
    """Its completion needs a line editor, so its two builtins are stood in for."""
    script = """words=("${(@s: :)2}"); CURRENT=$#words; PREFIX=$words[-1]
                compadd() { print -l -- "${(@)argv[$argv[(i)--]+1,-1]}" }
                compset() { PREFIX=${PREFIX##${~2}} }; _files() { print -l -- $PREFIX*(N) }
                fpath=($1); autoload _tensorpost; _tensorpost"""
    return shell(tp, "zsh", "-f", "-c", script, "zsh", SOURCE / "completion", line)


def in_fish(tp, line):
    script = "source $argv[1]; complete -C $argv[2] | cut -f 1"
    return shell(
        tp, "fish", "--no-config", "-c", script, SOURCE / "completion/tensorpost.fish", line
    )


@pytest.mark.parametrize("complete", [in_bash, in_zsh, in_fish])
def test_completion(tp, server, complete):
    server.put_array("tab/plain", np.zeros(1))
    server.put_array("tab/$(touch x)", np.zeros(1))
    (tp.folder / "data.npy").touch()
    for line, offered in {
        "tensors de": ["delete"],
        "run softm": ["softmax", "softmaxCrossEntropyLoss"],
        "run relu --precision b": ["bf16"],
        "run softmax da": ["data.npy"],
        "run relu @tab/": ["@tab/plain"],
    }.items():
        assert complete(tp, f"tensorpost {line}") == offered


@pytest.mark.parametrize("complete", [in_bash, in_zsh, in_fish])
def test_completion_after_an_equals_sign(tp, complete):
    """Each shell has its own idea of how much of the word is replaced."""
    (tp.folder / "data.npy").touch()
    for name, typed, offered in [
        ("--precision=", "b", ["bf16"]),
        ("--format=", "", ["csv", "json", "npy", "safetensors"]),
        ("--classes=", "da", ["data.npy"]),
        ("X=", "da", ["data.npy"]),
        ("--top=", "", []),
    ]:
        is_kept = complete is in_fish or (complete is in_zsh and offered != ["data.npy"])
        found = complete(tp, f"tensorpost run relu {name}{typed}")
        assert sorted(found) == [name * is_kept + word for word in offered]


def test_completion_of_options_and_attributes(tp):
    assert tp("complete", "bench", "--con").out.split() == ["--concurrency"]
    assert tp("complete", "run", "softmax", "ax").out.split() == ["axis=", ":files"]
