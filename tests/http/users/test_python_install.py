"""The Python package as people install it. With TEST_INSTALL=1, since it needs a package index."""

import json
import os
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from service import ROOT, environment

pytestmark = pytest.mark.skipif(not os.environ.get("TEST_INSTALL"), reason="set TEST_INSTALL=1")

TYPED_USE = """
import numpy as np, tensorpost
client = tensorpost.Client(precision="bf16")
graph = tensorpost.Graph()
value: tensorpost.Value = graph.gelu(graph.input("x") @ np.eye(2), approximate="tanh")
client.conv2d(np.eye(2), client.tensors["w"], pads=1, store="y")
client.softmax([1], axis="last")
client.relu([1], precision="fp3")
client.layer_norm()
"""


def run(*command, **settings):
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fresh_python(folder, *requirements):
    run(sys.executable, "-m", "venv", folder / "venv")
    python = folder / "venv/bin/python"
    run(python, "-m", "pip", "install", *requirements, cwd=folder)
    return python


def check_first_example(python, folder, server):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    command = [python, "-I", "-c", example + "print(tensorpost.__file__)"]
    printed = run(*command, cwd=folder, env=environment(TENSORPOST_URL=server.url))
    answer, source = printed.splitlines()
    exact = np.exp([1, 2, 3]) / np.exp([1, 2, 3]).sum()
    np.testing.assert_allclose(np.array(answer.strip("[]").split(), float), exact, rtol=1e-6)
    assert source.startswith(str(folder))


def test_the_wheel(server, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("tensorpost-*-py3-none-any.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}
    sources = ROOT / "client/python"
    assert packed == {str(p.relative_to(sources)) for p in sources.rglob("*.py")} | {
        "tensorpost/py.typed"
    }
    python = fresh_python(tmp_path, wheel, "mypy")
    check_first_example(python, tmp_path, server)
    command = [python, "-m", "mypy", "--strict", "-c", TYPED_USE]
    verdict = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    assert [line.split(":")[1] for line in verdict.splitlines() if ": error:" in line] == [
        "7",
        "8",
        "9",
    ]


def test_pip_install_from_a_git_url(server, tmp_path):
    """It installs what has been committed."""
    python = fresh_python(tmp_path, f"git+{ROOT.as_uri()}")
    check_first_example(python, tmp_path, server)
    installed = json.loads(run(python, "-m", "pip", "list", "--format", "json"))
    assert {each["name"] for each in installed} - {"pip", "setuptools"} == {"numpy", "tensorpost"}
