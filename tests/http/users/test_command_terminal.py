"""The tensorpost command on a terminal: progress, Ctrl-C, and text that is not to be trusted."""

import base64
import os
import re
import signal
import socket
import subprocess
import threading

import numpy as np
import pytest
from command import Command, answering
from mock_server import serving
from service import PATIENCE_S, wait_for

ENDLESS = ["run", "neg", "[1]", "--repeat", 10**12]
NASTY = "\x1b]0;title\x07\x9b2J\r\n\u202eend"


@pytest.fixture
def idle(start_server):
    """A server that holds memory only while something runs."""
    return start_server(devices="cpu")


def is_working(server):
    return server.get("/v1/devices").ok()["devices"][0]["memory"]["in_use"] > 0


def test_an_upload_has_a_bar_that_fits_and_goes_away(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(32 << 20, np.uint8))
    seen = threading.Event()

    class Slow(answering({"/v1/tensors/x": (200, {"tensors": []})})):
        def do_PUT(self):
            seen.wait(PATIENCE_S)
            self.serve()

    with (
        serving(Slow) as url,
        Command(url, tmp_path).on_terminal("tensors", "put", "x", "x.npy", columns=50) as terminal,
    ):
        terminal.wait_for("%")
        seen.set()
        assert terminal.finish() == 0
    frames = re.findall(rb"\r(sending \[=*> *\] +\d+%[^\x1b]*)\x1b\[K", terminal.shown)
    assert frames and max(map(len, frames)) < 50
    assert terminal.shown.rpartition(b"\r\x1b[K")[2].startswith(b"\x1b[1mNAME")


def test_ctrl_c_cancels_a_run_that_shows_its_progress(idle, tmp_path):
    with Command(idle.url, tmp_path).on_terminal(*ENDLESS, "--last", "Y") as terminal:
        terminal.wait_for("running [>")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish() == -signal.SIGINT
    assert b"cancelled" in terminal.shown
    wait_for(lambda: not is_working(idle), "the loop to end")


@pytest.mark.parametrize("how", [["--last", "Y"], ["--stream"]])
def test_ctrl_c_cancels_a_run_in_a_pipe(idle, tmp_path, how):
    tp = Command(idle.url, tmp_path)
    with tp.start(*ENDLESS, *how, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: is_working(idle), "the loop to start")
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_S) == -signal.SIGINT
        finally:
            process.kill()
        assert process.stderr.read() == b""
    wait_for(lambda: not is_working(idle), "the loop to end")


def test_a_terminal_gets_results_and_errors_but_no_raw_bytes(server, tmp_path):
    tp = Command(server.url, tmp_path)
    for words, code, mention in [
        (["--repeat", 2, "--feed", "X=Y"], 0, b"[[-1],\r\n [ 1]]"),
        (["--repeat", 2, "--feed", "X=none"], 1, b"none"),
        (["-o", "-"], 2, b"cannot show npy"),
    ]:
        with tp.on_terminal("run", "neg", "[1]", *words) as terminal:
            assert terminal.finish() == code and mention in terminal.shown


def test_the_list_of_ops_fits_a_terminal_and_is_whole_in_a_pipe(server, tmp_path):
    tp = Command(server.url, tmp_path)
    with tp.on_terminal("ops", columns=60) as terminal:
        assert terminal.finish() == 0
    shown, whole = terminal.shown.decode().splitlines(), tp("ops").out.splitlines()
    assert max(map(len, shown)) == 60 < max(map(len, whole))
    for line, full in zip(shown, whole, strict=True):
        assert full.startswith(line.removesuffix("..."))


def test_an_absent_server(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        tp = Command(f"http://user:secret@127.0.0.1:{reserved.getsockname()[1]}", tmp_path)
        assert "secret" not in tp.fails(3, "tensorpost doctor", "devices", "--retries", 1).err


def test_a_key_in_the_wrong_place_is_not_shown(server, tmp_path):
    tp = Command(server.url, tmp_path)
    for words in [
        ["-kSESAME"],
        ["--api-key=SESAME"],
        ["--api-key:SESAME"],
        ["--key-file", "SESAME"],
        ["--url", server.url.replace("//", "//user:pass/SESAME@")],
    ]:
        assert "SESAME" not in tp("run", "relu", "[1]", *words, code=2).err


def test_what_is_not_the_server_is_not_taken_for_it(tmp_path):
    (tmp_path / "m.onnx").write_text("kept")
    replies = {
        "/v1/models/m?format=onnx": (200, "<html>Sign in</html>"),
        "/v1/devices": (503, {"error": "no replica is ready", "code": "unavailable"}),
    }
    with serving(answering(replies)) as url:
        tp = Command(url, tmp_path)
        tp.fails(3, "no ONNX file", "models", "get", "m", "-o", "m.onnx")
        tp.fails(3, "no replica is ready", "devices", "--retries", 0)
    assert (tmp_path / "m.onnx").read_text() == "kept"


def tensor(name, text=b"x"):
    data = len(text).to_bytes(4, "little") + text
    described = {"name": name, "datatype": "BYTES", "shape": [1]}
    return described | {
        "parameters": {"binary_data_size": len(data)},
        "base64": base64.b64encode(data).decode(),
    }


@pytest.fixture
def hostile(tmp_path):
    """Puts NASTY in every string, and names its results like paths."""
    named = {"name": NASTY, "id": NASTY, "summary": NASTY, "model": NASTY, "reason": NASTY}
    op = {"name": "Op", "summary": NASTY, "outputs": [named], "example": {"inputs": {NASTY: NASTY}}}
    names = [NASTY, "../up", "/root", ".hidden", "-rf", "a/b", "a_b", "", "link"]
    run = {
        "outputs": [tensor(name, NASTY.encode() + b"\xff") for name in names],
        "report": {"device": NASTY, "warnings": [NASTY], "algorithms": [{"ops": [NASTY]}]},
    }
    replies = {
        f"/v1/{kind}": (200, {kind: [named]}) for kind in ("ops", "models", "jobs", "devices")
    }
    replies["/v1/ops/Op"] = (200, {"ops": [op]} | run)
    replies["/v1/tensors"] = (400, {"error": NASTY, "code": NASTY, "field": NASTY})
    with serving(answering(replies)) as url:
        yield Command(url, tmp_path)


@pytest.mark.parametrize(
    "line", ["run Op", "run Op --json", "ops", "ops Op", "models", "jobs", "devices", "tensors"]
)
def test_a_server_cannot_steer_the_terminal(hostile, line):
    done = hostile(*line.split(), code=line == "tensors")
    shown = done.stdout.decode() + done.err
    assert "title" in shown and not re.search(
        "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|\n.*end", shown.replace("\\u202eend", "")
    )


def test_a_file_cannot_steer_the_terminal(server, tmp_path):
    table = b"a,\x1b[2Jname\n1,x\n2,y\n"
    told = Command(server.url, tmp_path)("run", "relu", "-", stdin=table).err
    assert "2Jname" in told and "\x1b" not in told


def test_a_server_cannot_choose_paths(hostile, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "out/link.csv").symlink_to("../precious")
    hostile("run", "Op", "-o", "out", "--format", "csv")
    assert sorted(os.listdir(tmp_path)) == ["out", "precious"]
    assert (tmp_path / "precious").read_text() == "kept"
    made = os.listdir(tmp_path / "out")
    assert len(made) == 9 and all(re.fullmatch(r"\w[\w.-]*\.csv", name) for name in made)
