"""tensorpost doctor, with mock libraries and servers."""

import ctypes.util
import shutil
import socket
import ssl
import subprocess

import pytest
from command import Command, answering
from mock_server import serving
from service import PROGRAM

# Stands in for each of NVIDIA's libraries, and for the server program.
MOCK = r"""
#include <stdlib.h>
#include <string.h>
static int set(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }
int cuInit(unsigned flags) { return set("MOCK_INIT", 0); }
int cuDriverGetVersion(int *version) { *version = set("MOCK_DRIVER", 13770); return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Mock GPU"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) {
    *value = which == 75 ? set("MOCK_MAJOR", 9) : 0;
    return 0;
}
size_t cudnnGetVersion(void) { return 91900; }
size_t cudnnGetCudartVersion(void) { return set("MOCK_CUDNN", 13000); }
int nvrtcVersion(int *major, int *minor) { *major = 13; *minor = set("MOCK_NVRTC", 77); return 0; }
int main(void) { return 0; }
"""
NEEDED = ["libcudart.so.13", "libcudnn.so.9", "libnvrtc.so.13"]


@pytest.fixture(scope="module")
def mocks(tmp_path_factory):
    """Without a soname, a library is needed under the name of its file."""
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    folder = tmp_path_factory.mktemp("mocks")

    def cc(*flags):
        subprocess.run(["cc", *flags], cwd=folder, check=True)

    (folder / "mock.c").write_text(MOCK)
    cc("-c", "-fPIC", "mock.c")
    cc("-shared", "mock.o", "-o", "libcuda.so.1")
    for name in [*NEEDED, "libnvrtc-builtins.so.13.77", "libcusolver.so.78", "libcusolver.so.79"]:
        shutil.copy(folder / "libcuda.so.1", folder / name)
    link = ["mock.o", "-L.", "-Wl,--no-as-needed", *(f"-l:{name}" for name in NEEDED)]
    cc(*link, "-o", "tensorpostd")
    cc(*link, "-l:libcusolver.so.79", "-o", "newer")
    (folder / "libcusolver.so.79").unlink()
    return folder


@pytest.fixture
def closed_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def problem(tp, *words):
    """The one problem that it finds: the check's name, and its words."""
    findings = tp.json("doctor", *words, code=1)["findings"]
    [found] = [finding for finding in findings if finding["verdict"] == "problem"]
    return f"{found['check']}: {found['message']}. {found.get('advice')}"


def test_a_sound_host(mocks, closed_url):
    tp = Command(closed_url, mocks, LD_LIBRARY_PATH=str(mocks))
    said = tp("doctor", "host", "--server-program", "./tensorpostd").out
    for words in ["built for CUDA 13", "Mock GPU", "cuDNN 9.19.0", "No problems"]:
        assert words in said
    assert "note" not in said


@pytest.mark.parametrize(
    "program, variables, words",
    [
        (
            "tensorpostd",
            {"MOCK_DRIVER": "12040"},
            "CUDA 12.4, and the server needs 13. Install driver 580",
        ),
        ("tensorpostd", {"MOCK_INIT": "34"}, "the toolkit's stub"),
        ("tensorpostd", {"MOCK_INIT": "803"}, "different driver releases"),
        ("tensorpostd", {"MOCK_INIT": "100", "CUDA_VISIBLE_DEVICES": "7"}, 'DEVICES is "7"'),
        ("tensorpostd", {"MOCK_MAJOR": "7"}, "too old: its compute capability is 7.0"),
        ("tensorpostd", {"MOCK_CUDNN": "12080"}, "built for CUDA 12, and the server for CUDA 13"),
        ("tensorpostd", {"MOCK_NVRTC": "76"}, "lacks its libnvrtc-builtins.so.13.76"),
        ("newer", {}, "libcusolver.so.79, which is not found; this host has libcusolver.so.78"),
        ("absent", {}, "cannot be started"),
    ],
)
def test_a_mismatch_is_explained(mocks, closed_url, program, variables, words):
    tp = Command(closed_url, mocks, LD_LIBRARY_PATH=str(mocks), **variables)
    assert words in problem(tp, "host", "--server-program", mocks / program)


def test_a_host_without_a_driver(mocks, closed_url, tmp_path):
    if ctypes.util.find_library("cuda"):
        pytest.skip("this host has a driver")
    for name in [*NEEDED, "libnvrtc-builtins.so.13.77"]:
        shutil.copy(mocks / name, tmp_path)
    tp = Command(closed_url, tmp_path, LD_LIBRARY_PATH=str(tmp_path))
    assert (
        "would run on the CPU"
        in tp("doctor", "host", "--server-program", mocks / "tensorpostd").out
    )


def test_the_real_program_and_server(server, tmp_path):
    said = Command(server.url, tmp_path)("doctor").out
    assert f"{PROGRAM} is built for" in said and "answers in" in said


def test_no_way_to_the_server(closed_url, tmp_path):
    assert "connection: nothing accepts" in problem(Command(closed_url, tmp_path), "server")
    # No label of a name is this long, so the resolver refuses it without asking anyone.
    unknown = Command(f"http://{'a' * 70}.invalid", tmp_path)
    assert problem(unknown, "server").startswith("name: ")
    assert problem(Command("http://", tmp_path), "server").startswith("url: ")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        tp = Command(f"http://127.0.0.1:{mute.getsockname()[1]}", tmp_path)
        assert "no answer came in time" in problem(tp, "server", "--timeout", 0.05)


def test_a_proxy(server, closed_url, tmp_path):
    proxy = closed_url.replace("//", "//user:secret@")
    tp = Command(server.url, tmp_path, http_proxy=proxy)
    assert "add 127.0.0.1 to no_proxy" in problem(tp, "server")
    assert "secret" not in tp("doctor", "server", code=1).out
    exempt = Command(server.url, tmp_path, http_proxy=proxy, no_proxy="localhost, 127.0.0.1")
    assert "proxy" not in exempt("doctor", "server").out


@pytest.mark.parametrize(
    "reply, words",
    [
        ((200, "<html>"), "not a tensorpost server: its reply is not JSON"),
        ((404, "<html>"), "not a tensorpost server: it answers 404"),
        ((200, {"name": "triton"}), 'it calls itself "triton"'),
        ((503, "<html>"), "a load balancer answers 503"),
    ],
)
def test_something_else_answers(tmp_path, reply, words):
    with serving(answering({"/v2": reply})) as url:
        assert words in problem(Command(url, tmp_path), "server")


def test_keys(start_server, tmp_path):
    url = start_server("--api-key", "open-sesame").url
    assert "none is set" in problem(Command(url, tmp_path), "server")
    wrong = Command(url, tmp_path, TENSORPOST_API_KEY="wrong")
    assert "does not accept the key" in problem(wrong, "server")
    wrong.fails(1, "TENSORPOST_API_KEY", "tensors")
    (tmp_path / "key").write_text("open-sesame\r\n")
    assert wrong.json("tensors", "--key-file", "key") == {"tensors": []}
    Command(url, tmp_path, TENSORPOST_API_KEY="open-sesame")("tensors", "--url", url)


def test_tls(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *request.split(), *names], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    handler = answering({"/v1/jobs": (200, {"jobs": []})})
    with serving(handler, tls) as url:
        tp = Command(url, tmp_path)
        assert problem(tp, "server").startswith("certificate: ")
        tp.fails(3, "cannot trust the certificate", "jobs")
        assert tp.json("jobs", "--ca-file", "ca.pem") == {"jobs": []}
        assert Command(url, tmp_path, TENSORPOST_CA_FILE="ca.pem").json("jobs") == {"jobs": []}
        assert f"Use {url}" in problem(tp, "server", "--url", url.replace("https", "http"))
    with serving(handler) as url:
        assert f"Use {url}" in problem(Command(url.replace("http", "https"), tmp_path), "server")
