"""The C client: its CUnit suites against real servers, its libraries, and its examples.

The ResNet-18 check needs RESNET18_DIR, a folder from client/examples/resnet18_fetch.py.
"""

import collections
import http.server
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from mock_server import serving
from service import DEVICES, HEADER_LENGTH, PATIENCE_S, PROGRAM, ROOT, environment, needs_sources

PROGRAMS = Path(PROGRAM).parent
RESNET18_DIR = os.environ.get("RESNET18_DIR")


def run(url, program, *arguments, **variables):
    done = subprocess.run(
        [PROGRAMS / program, *arguments],
        env=environment(TENSORPOST_URL=url, no_proxy="127.0.0.1", **variables),
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE_S,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return done.stdout


@pytest.fixture
def device_server(server, start_server):
    """A server that batches and replays: on the GPU under test, else the simulated one."""
    return start_server(devices="cpu-sim") if DEVICES == "cpu" else server


@pytest.mark.parametrize("suite", ["runs", "stored", "mistakes", "loops", "models", "values"])
def test_suite(server, suite):
    run(server.url, "client_tests", suite)


def test_training(start_server, tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        g (float[n, 2] x) => (float[n, 1] y) <float[2, 1] w = {3, 4}> { y = MatMul(x, w) }"""
    )
    onnx.save(model, tmp_path / "m.onnx")
    run(start_server().url, "client_tests", "training", MODEL_FILE=str(tmp_path / "m.onnx"))


def test_batching(device_server):
    run(device_server.url, "client_tests", "batching")


def test_key_and_body_limit(start_server):
    guarded = start_server("--api-key", "open-sesame", "--max-body", "1MiB")
    run(guarded.url, "client_tests", "guarded", TENSORPOST_API_KEY="open-sesame")


def test_absent_server():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        run(f"http://127.0.0.1:{reserved.getsockname()[1]}", "client_tests", "absent")


def binary_reply(shape, declared, sent):
    output = {"name": "y", "datatype": "FP32", "shape": shape}
    head = json.dumps({"outputs": [output | {"parameters": {"binary_data_size": declared}}]})
    return 200, head.encode() + bytes(sent), {HEADER_LENGTH: len(head)}


class Scripted(http.server.BaseHTTPRequestHandler):
    """Answers as a broken server, or something that is no tensorpost server, might."""

    protocol_version = "HTTP/1.1"
    served = 0

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = self.path.rpartition("/")[2]
        if name == "silence":
            self.rfile.read()
            return
        gateway = 502, b"Bad gateway", {}
        newer = {"name": "new", "datatype": "INT4", "shape": [4], "bytes": 2}
        status, body, headers = {
            "good": binary_reply([2], 8, 8),
            "only_if_kept": binary_reply([2], 8, 8) if self.served else gateway,
            "page": (200, b"<html>", {}),
            "gateway": gateway,
            "no_outputs": (200, b"{}", {}),
            "tensors": (200, json.dumps({"tensors": [newer]}).encode(), {}),
            "too_few": binary_reply([2], 8, 7),
            "too_many": binary_reply([2], 8, 9),
            "wrong_size": binary_reply([2], 4, 4),
            "overflow": binary_reply([2**62, 4], 0, 0),
        }[name]
        self.served += 1
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST


def test_broken_replies_and_timeouts():
    with serving(Scripted) as url:
        run(url, "client_tests", "scripted")


class Flaky(http.server.BaseHTTPRequestHandler):
    """Fails as the name in the path says: see tests/client/retries_test.c."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    seen: ClassVar = []
    attempts = collections.Counter()

    def answer(self, status, reply, headers=(), missing=0, is_proxy=False):
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body) + missing)
        if not is_proxy:
            self.send_header("Tensorpost-Replica", "north")
        self.send_header("X-Request-Id", f"request-{len(self.seen)}")
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = missing > 0

    def follow_script(self, name):
        script = name.split("-")
        self.attempts[name] += 1
        step = script[min(self.attempts[name], len(script)) - 1]
        if step == "drop":
            self.close_connection = True
        elif step == "half":
            self.answer(200, b'{"outputs":', missing=3)
        elif step == "step":
            event = b'event: step\ndata: {"step": 0, "outputs": []}\n\n'
            self.answer(200, event, [("Content-Type", "text/event-stream")], missing=1)
        elif step.startswith("after"):
            self.answer(429, {"error": "scripted"}, [("Retry-After", step.removeprefix("after"))])
        elif step.startswith("proxy"):
            self.answer(int(step.removeprefix("proxy")), b"upstream reset", is_proxy=True)
        elif step == "unready":
            self.answer(503, {"error": "no replica", "code": "unavailable"}, is_proxy=True)
        elif step.isdigit():
            self.answer(int(step), {"error": "scripted"})
        elif "Prefer" in self.headers or "/jobs/" in self.path:
            self.answer(200, {"id": name, "state": "running"})
        else:
            self.answer(200, {"outputs": [], "tensors": []})

    def serve(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/log":
            log = " ".join(self.seen)
            self.seen.clear()
            self.attempts.clear()
            self.answer(200, [log])
            return
        replica = self.headers["Tensorpost-Replica"]
        self.seen.append(self.command + (f":{replica}" if replica else ""))
        _, _, kind, name, *_ = self.path.split("/")
        if (self.command, kind) == ("GET", "models"):
            self.answer(200, {"platform": name.rpartition("-")[2]})
        else:
            self.follow_script(name)

    do_GET = do_POST = do_PUT = do_DELETE = serve


def test_retries_and_replicas():
    with serving(Flaky) as url:
        run(url, "client_tests", "retries")


def test_the_header_has_the_servers_release(server):
    header = (ROOT / "client/include/tensorpost.h").read_text()
    release = ".".join(re.findall(r"#define TP_VERSION_\w+ (\d+)", header))
    assert release == server.get("/v2").ok()["version"]


def tool_output(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_library_exports_its_header_and_needs_no_cuda():
    library = PROGRAMS.parent / "lib/libtensorpost.so"
    exported = tool_output("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    header = (ROOT / "client/include/tensorpost.h").read_text()
    assert set(exported) == set(re.findall(r"\b(tp_\w+)\(", header))
    dynamic = tool_output("readelf", "--dynamic", library)
    assert "[libtensorpost.so.0]" in dynamic
    assert not re.search(r"\[lib(cu(?!rl)|nv)", dynamic)


@pytest.mark.parametrize(
    "compiler, language, standard", [("cc", "c", "c99"), ("c++", "c++", "c++11")]
)
def test_header_is_portable(compiler, language, standard):
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    assert tool_output(compiler, *flags, "-x", language, ROOT / "client/include/tensorpost.h") == ""


# What the manual's fragments take for granted.
SURROUNDINGS = """#include <stdio.h>
#include <tensorpost.h>
extern tp_client *client;
extern tp_request *request;
extern tp_result *result;
extern const float *first, *pixels;
extern size_t bytes;
extern int count;
extern struct item { const float *x; tp_status status; tp_result *result; } *items;
bool on_step(void *context, int64_t step, const tp_result *outputs);
"""


@needs_sources
def test_the_manuals_snippets_compile(tmp_path):
    page = (ROOT / "docs/client.md").read_text("utf-8")
    snippets = re.findall(r"^```c\n(.*?)^```", page, re.M | re.S)
    assert len(snippets) >= 6
    functions = [f"void snippet_{i}(void) {{\n{text}}}\n" for i, text in enumerate(snippets)]
    (tmp_path / "snippets.c").write_text(SURROUNDINGS + "".join(functions))
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    assert tool_output("cc", *flags, "-I", ROOT / "client/include", tmp_path / "snippets.c") == ""
    declared = re.findall(r"\w+", (ROOT / "client/include/tensorpost.h").read_text())
    assert set(re.findall(r"\b(?:tp|TP)_\w+", page)) <= set(declared)


def test_first_example(server):
    printed = run(server.url, "example_softmax").split()[:3]
    powers = np.exp([1, 2, 3])
    np.testing.assert_allclose(list(map(float, printed)), powers / powers.sum(), atol=1e-4)


def pytorch_probabilities(weights, photo):
    import timm
    import torch
    from PIL import Image
    from safetensors.torch import load_file

    model = timm.create_model("resnet18.a1_in1k", pretrained=False).eval()
    model.load_state_dict(load_file(weights))
    pixels = np.asarray(Image.open(photo))
    top, left = ((side - 224) // 2 for side in pixels.shape[:2])
    x = pixels[top : top + 224, left : left + 224] / 255
    x = (x - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.inference_mode():
        return model.double()(torch.from_numpy(x).permute(2, 0, 1)[None])[0].softmax(0)


@pytest.mark.skipif(not RESNET18_DIR, reason="needs RESNET18_DIR")
@pytest.mark.parametrize("photo", ["china.ppm", "flower.ppm"])
def test_resnet18_has_pytorchs_top_five(device_server, photo):
    files = [Path(RESNET18_DIR) / name for name in ("model.safetensors", photo, "labels.txt")]
    printed = run(device_server.url, "example_resnet18", *files)
    ours = re.findall(r"^class +(\d+) +([\d.]+)", printed, re.MULTILINE)
    expected = pytorch_probabilities(*files[:2]).topk(5)
    print("PyTorch:", expected.indices.tolist(), expected.values.tolist())
    assert [int(index) for index, _ in ours] == expected.indices.tolist()
    np.testing.assert_allclose([float(p) for _, p in ours], expected.values, rtol=1e-4, atol=2e-6)
    assert re.findall(r"cuda_graph (\w+)", printed)[-1] == "replayed"
