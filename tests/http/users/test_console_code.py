"""The code that the console offers to copy: it is built and run, and must do what the page did.

CONSOLE_OPS=all tries every op's example, and not only a few.
"""

import contextlib
import io
import json
import os
import subprocess
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from console_page import console_of, started_browser
from service import PATIENCE_S, PROGRAM, ROOT, environment

KEY = "console-key"
LIBRARIES = Path(PROGRAM).parents[1] / "lib"
SANITIZER = {"address": ["-fsanitize=address,undefined"]}.get(LIBRARIES.parent.name, [])
FEW_OPS = ["Softmax", "Gather", "Adam", "Circuit"]
AWKWARD = 'it\'s "é" \\ $HOME `id` ??/ %s */ 😀'
LONG = [-(2**63), 2**63 - 1, 2**53 + 1]
LEFT = [-(2**63) + 1, 2**53 + 1]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with started_browser(tmp_path_factory) as started:
        yield started


def run(command, **arguments):
    done = subprocess.run(
        command,
        env=environment(TENSORPOST_API_KEY=KEY, no_proxy="127.0.0.1"),
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        **arguments,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Runs code in a language, and gives what it printed."""

    def in_c(code):
        if not (LIBRARIES / "libtensorpost.so").exists():
            pytest.skip("the client library is not built")
        command = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", *SANITIZER, "-xc", "-"]
        command += [f"-I{ROOT}/client/include", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}"]
        run([*command, "-ltensorpost", "-o", tmp_path / "request"], input=code)
        return run([tmp_path / "request"])

    def in_python(code):
        monkeypatch.setenv("TENSORPOST_API_KEY", KEY)
        scope = {}
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, scope)
        scope["client"].close()
        return printed.getvalue()

    runners = {"curl": lambda code: run(["sh"], input=code), "C": in_c, "Python": in_python}
    return lambda language, code: runners[language](code)


def test_long_integers_nan_and_quotes_survive(browser, start_server, execute):
    server = start_server("--api-key", KEY).with_key(KEY)
    server.put_array(AWKWARD, np.float32([7]))
    expected = {
        "long": np.int64(LONG),
        "left": np.int64(LEFT),
        "unsigned": np.uint64([2**64 - 1]),
        "floats": np.float32([np.nan, -np.inf, -0.0, 0.1, 16777217]),
        "doubles": np.float64([[0.1], [5e-324]]),
        "bare": np.float32([np.nan, np.inf, 1e-7]),
        "words": np.array([AWKWARD, "two\nlines", "NaN"]),
        AWKWARD: np.float32([7]),
    }
    quoted = json.dumps(AWKWARD, ensure_ascii=False)
    outputs = [{"name": name, "store": f"copied/{name}"} for name in [*expected, "filled"]]
    request = f"""{{"inputs": {{
        "long": {{"datatype": "INT64", "data": {LONG}}},
        "left": {{"datatype": "INT64", "shape": [2], "data": {LEFT}}},
        "unsigned": {{"dtype": "uint64", "data": [{2**64 - 1}]}},
        "floats": {{"datatype": "FP32", "data": [NaN, -Infinity, -0, 0.1, 16777217]}},
        "doubles": {{"datatype": "FP64", "data": [[0.1], [5e-324]]}},
        "bare": ["NaN", Infinity, 1E-7],
        "words": {{"datatype": "BYTES", "data": [{quoted}, "two\\nlines", "NaN"]}},
        {quoted}: "@{quoted[1:]}, "one": [1]}},
      "nodes": [{{"op": "ConstantOfShape", "inputs": ["one"], "outputs": ["filled"],
                  "attributes": {{"value": {{"datatype": "INT64", "data": [{2**53 + 1}]}}}}}}],
      "outputs": {json.dumps(outputs)}, "parameters": {{"strict": true}}, "id": {2**62 + 1}}}"""
    expected["filled"] = np.int64([2**53 + 1])
    with console_of(browser, server.url) as console:
        console.visit("examples/attention", "Attention weights")
        console.use_key(KEY)
        console.wait("#entries a", "Softmax")
        console.fill("textarea", request)
        codes = [(language, console.code(language)) for language in ("curl", "C", "Python")]
        console.click("[role=tab]", "JSON")
        console.fill("textarea", request.replace(" ", " " * 140_000, 1))  # too long for an argument
        codes.append(("curl", console.code("curl")))
    for language, code in codes:
        execute(language, code)
        for name, array in expected.items():
            stored = server.get_array(f"copied/{name}")
            assert repr(stored.tolist()) == repr(array.tolist()), (language, name)
            assert stored.dtype == array.dtype, (language, name)
            server.delete(f"/v1/tensors/copied/{quote(name)}").ok()


def test_the_copy_button_gives_a_stored_models_code(browser, server, execute):
    name = f"console {AWKWARD}/run"
    graph = {"inputs": {"x": {"datatype": "INT64", "shape": [2]}}}
    graph["nodes"] = [{"op": "Neg", "inputs": ["x"], "outputs": ["y"]}]
    server.put(f"/v1/models/{quote(name, '')}", graph).ok()
    browser.call("Browser.grantPermissions", permissions=["clipboardReadWrite"])
    with console_of(browser, server.url) as console:
        console.visit(f"models/{quote(name, '')}", name)
        for language, result in [
            ("curl", "[-1,-1]"),
            ("C", "y INT64 -1 -1"),
            ("Python", "[-1 -1]"),
        ]:
            console.click("[role=tab]", language)
            console.click("button", "Copy")
            console.wait("button", "Copied")
            assert result in execute(language, console.evaluate("navigator.clipboard.readText()"))


def test_a_loop_streams(browser, server, execute):
    with console_of(browser, server.url) as console:
        console.visit("examples/descent", "Gradient descent")
        for language, last in [("curl", '"step":79'), ("C", "step 79"), ("Python", "\n79 ")]:
            printed = execute(language, console.code(language))
            assert last in printed and "1.00469" in printed


def test_the_ops_examples_give_what_their_json_gives(browser, server, execute):
    ops = {op["name"]: op["example"] for op in server.get("/v1/ops").ok()["ops"]}
    with console_of(browser, server.url) as console:
        for name in ops if os.environ.get("CONSOLE_OPS") == "all" else FEW_OPS:
            console.visit(f"ops/{name}", name)
            console.run()
            outputs = server.post(f"/v1/ops/{name}", ops[name]).ok()["outputs"]
            assert console.outputs().keys() == {output["name"] for output in outputs}
            assert json.loads(execute("curl", console.code("curl")))["outputs"] == outputs
            printed = execute("Python", console.code("Python"))
            lines = execute("C", console.code("C")).splitlines()
            for output, line in zip(outputs, lines, strict=True):
                label, datatype, *values = line.removesuffix(" ...").split()
                assert (label, datatype) == (output["name"], output["datatype"]), name
                if dtype := {"FP32": "f4", "FP64": "f8", "INT64": "i8"}.get(datatype):
                    array = np.array(output["data"], dtype)
                    np.testing.assert_array_equal(np.array(values, dtype), array[:16], name)
                    assert f"{label} {array.reshape(output['shape'])!s}\n" in printed, name
