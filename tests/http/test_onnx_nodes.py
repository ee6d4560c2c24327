"""ONNX's own node tests, each stored as a model and run over HTTP.

ONNX_ONLY is a regular expression that selects tests by name, and has each refusal printed in full.
ONNX_NODE_TESTS names a folder to use instead of the installed onnx's. Run pytest with -s.
"""

import os
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx_models import BY_CODE, BY_NUMPY, onnx, output_arrays, run_model

FOLDER = Path(
    os.environ.get("ONNX_NODE_TESTS", Path(onnx.__file__).parent / "backend/test/data/node")
)
ONLY = os.environ.get("ONNX_ONLY")
# How many must pass, when all those of onnx 1.22.0 are run.
FLOOR, TOTAL = 1547, 1588
RELATIVE = {"FP16": 1e-2, "BF16": 1 / 64}
# These expect the draws of NumPy's generator.
RANDOM = re.compile(r"test_(bernoulli|training_dropout(?!_zero_ratio))")


def is_numeric(graph):
    return all(port.type.tensor_type.elem_type in BY_CODE for port in [*graph.input, *graph.output])


def load_arrays(folder, kind, ports):
    paths = {port.name: folder / f"{kind}_{i}.pb" for i, port in enumerate(ports)}
    return {
        name: onnx.numpy_helper.to_array(onnx.load_tensor(path))
        for name, path in paths.items()
        if path.exists()
    }


def difference(got, wanted):
    """Words for how two arrays differ, or None."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
    datatype = BY_NUMPY[wanted.dtype]
    if "INT" in datatype or datatype == "BOOL":
        close = got == wanted
    else:
        got, wanted = (x.astype(complex if "COMPLEX" in datatype else float) for x in (got, wanted))
        close = np.isclose(got, wanted, RELATIVE.get(datatype, 1e-3), 1e-5, equal_nan=True)
    if close.all():
        return None
    return f"{np.sum(~close)} of {close.size} differ: {got[~close][:4]}, not {wanted[~close][:4]}"


def refusal(response):
    return "refused" if response.status == 400 else "wrong", response.json()["error"]


def run_stored(server, folder, graph):
    for data in sorted(folder.glob("test_data_set_*")):
        response = run_model(server, folder.name, load_arrays(data, "input", graph.input))
        if response.status != 200:
            return refusal(response)
        got = output_arrays(response)
        for name, wanted in load_arrays(data, "output", graph.output).items():
            if words := difference(got[name], wanted):
                return "random" if RANDOM.match(folder.name) else "wrong", f"{name}: {words}"
    return "passed", ""


def run_case(server, folder):
    """A verdict, and the reason for it."""
    file = (folder / "model.onnx").read_bytes()
    graph = onnx.load_from_string(file).graph
    if not is_numeric(graph):
        return "left out", ""
    response = server.put(f"/v1/models/{folder.name}", file)
    if response.status != 200:
        return refusal(response)
    result = run_stored(server, folder, graph)
    server.delete(f"/v1/models/{folder.name}").ok()
    return result


def put_without_shapes(server, name):
    """The check at a PUT then has to find each type without the op's shape rule."""
    model = onnx.load(FOLDER / name / "model.onnx")
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    response = server.put(f"/v1/models/{name}", model.SerializeToString())
    assert response.status == 200, (name, response.body)
    server.delete(f"/v1/models/{name}").ok()


def print_refusals(refused):
    causes = defaultdict(list)
    for name, words in refused.items():
        lacking = re.search(r"lacks: (.*); GET", words)
        cause = lacking[1] if lacking else re.sub(r'"[^"]*"|\[[^]]*\]', "_", words)[:140]
        causes[words if ONLY else cause].append(name)
    for cause, names in sorted(causes.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(names):5} {cause} ({', '.join(names if ONLY else names[:1])})")


def test_node_tests(server):
    folders = [path.parent for path in sorted(FOLDER.glob("*/model.onnx"))]
    if not folders:
        pytest.skip(f"{FOLDER} has no node tests; onnx 1.22.0 ships them")
    folders = [folder for folder in folders if re.search(ONLY or "", folder.name)]
    verdicts = {verdict: {} for verdict in ("passed", "refused", "random", "wrong", "left out")}
    with ThreadPoolExecutor(min(2 * os.cpu_count(), 16)) as pool:
        results = pool.map(lambda folder: run_case(server, folder), folders)
        for folder, (verdict, words) in zip(folders, results, strict=True):
            verdicts[verdict][folder.name] = words
    print()
    print_refusals(verdicts["refused"])
    for name, words in verdicts["wrong"].items():
        print(f"wrong: {name}: {words}")
    print(", ".join(f"{len(names)} {verdict}" for verdict, names in verdicts.items()))
    whole = len(folders) - len(verdicts["left out"]) == TOTAL
    assert not list(verdicts["wrong"])
    assert len(verdicts["passed"]) >= (FLOOR if whole else 1)
    names = list(verdicts["passed"])
    with ThreadPoolExecutor(min(2 * os.cpu_count(), 16)) as pool:
        list(pool.map(lambda name: put_without_shapes(server, name), names))
