"""Serves the ONNX files given with Triton, on the CPU. It runs in an environment of its own.

NVIDIA's PyTriton package holds the real server, with its Python back end alone. This starts that
server directly, without PyTriton's relay, and ONNX Runtime runs in the back end's process.
"""

import os
import shutil
import socket
import sys
import sysconfig
import time
import urllib.request
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("purelib"))
SERVER = PACKAGES / "pytriton/tritonserver"
MODEL = """
import pathlib
import onnxruntime
import triton_python_backend_utils as backend

class TritonPythonModel:
    def initialize(self, arguments):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # its other threads spin, on cores that Triton needs
        path = pathlib.Path(__file__).with_name("net.onnx")
        self.session = onnxruntime.InferenceSession(path, options)

    def answer(self, request):
        x = backend.get_input_tensor_by_name(request, "x").as_numpy()
        return backend.InferenceResponse([backend.Tensor("y", self.session.run(None, {"x": x})[0])])

    def execute(self, requests):
        return [self.answer(request) for request in requests]
"""
CONFIGURATION = """
backend: "python"
input { name: "x" data_type: TYPE_FP32 dims: [-1, -1] }
output { name: "y" data_type: TYPE_FP32 dims: [-1, -1] }
instance_group { kind: KIND_CPU count: 2 }
"""


def lay_out(files: list[Path]) -> None:
    """Makes backends/ and models/ in the working directory."""
    backend = Path("backends/python")
    shutil.copytree(SERVER / backend, backend)
    version = sysconfig.get_python_version()
    shutil.copy(SERVER / f"python_backend_stubs/{version}/triton_python_backend_stub", backend)
    for file in files:
        folder = Path("models", file.stem, "1")
        folder.mkdir(parents=True)
        shutil.copy(file, folder / "net.onnx")
        (folder / "model.py").write_text(
            f"import site\nsite.addsitedir({str(PACKAGES)!r})\n{MODEL}"
        )
        (folder.parent / "config.pbtxt").write_text(CONFIGURATION)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def announce_when_ready(port: int) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        try:
            opener.open(f"http://127.0.0.1:{port}/v2/health/ready").close()
        except OSError:
            time.sleep(0.1)
        else:
            print(f"listening on http://127.0.0.1:{port}", flush=True)
            return


def main() -> None:
    lay_out([Path(name) for name in sys.argv[1:]])
    port = free_port()
    if os.fork() == 0:
        announce_when_ready(port)
        return
    libraries = [PACKAGES / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(map(str, libraries))
    os.environ["PYTHONHOME"] = sys.base_prefix
    flags = [
        f"--model-repository={Path.cwd()}/models",
        f"--backend-directory={Path.cwd()}/backends",
    ]
    flags += ["--http-address=127.0.0.1", f"--http-port={port}"]
    flags += ["--allow-grpc=false", "--allow-metrics=false"]
    os.execv(SERVER / "bin/tritonserver", ["tritonserver", *flags])


if __name__ == "__main__":
    main()
