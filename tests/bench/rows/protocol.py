"""Models over /v2 on the CPU back end, beside Triton with ONNX Runtime."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

import floors
import torch
from services import HEADER_LENGTH, Bench, BenchError, Request, Service
from table import Row
from traffic import Script, best_medians_us, raw

HERE = Path(__file__).resolve().parents[1]
# Linear and Relu: the layer's width, and the rows of a request.
MODELS = {
    "a small model": (64, 1),
    "a model of 16 MiB": (2048, 1),
    "16 MiB each way through a small model": (64, 65536),
}


def write_model(path: Path, weight: torch.Tensor, bias: torch.Tensor) -> None:
    from onnx import TensorProto, helper, numpy_helper

    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", len(bias)]) for n in "xy")
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], ["h"], transB=1),
        helper.make_node("Relu", ["h"], ["y"]),
    ]
    weights = [numpy_helper.from_array(t.numpy(), n) for n, t in (("w", weight), ("b", bias))]
    graph = helper.make_graph(nodes, path.stem, [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.write_bytes(model.SerializeToString())


def inference(name: str, x: torch.Tensor) -> Request:
    """As tritonclient writes it."""
    described = {"name": "x", "shape": list(x.shape), "datatype": "FP32"}
    inputs = [described | {"parameters": {"binary_data_size": x.nbytes}}]
    document = {"inputs": inputs, "parameters": {"binary_data_output": True}}
    head = json.dumps(document, separators=(",", ":")).encode()
    return Request(f"/v2/models/{name}/infer", [head, raw(x)], {HEADER_LENGTH: str(len(head))})


def prepare(bench: Bench, path: Path, width: int, rows: int) -> Script:
    weight, bias = torch.randn(width, width) / width**0.5, torch.randn(width)
    write_model(path, weight, bias)
    inputs = [torch.randn(rows, width) for _ in range(64 if rows == 1 else 2)]
    answers = [(x.double() @ weight.double().T + bias).relu() for x in inputs]
    return Script(bench, zip((inference(path.stem, x) for x in inputs), answers, strict=True))


def row(bench: Bench, work: str, us: float, peer: float) -> Row:
    width, rows = MODELS[work]
    floor = floors.bare_tcp(bench, 4 * width * rows).median_us
    work += ", /v2 on the CPU, beside Triton"
    return Row(work, "us", us, peer, peer / us, "ahead", us < peer, floor=floor)


def protocol(bench: Bench) -> list[Row]:
    python = bench.programs.parent / "triton/bin/python"
    if not python.exists():
        raise BenchError(f"{python} is missing; `make bench` installs Triton there")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        paths = [folder / f"net{index}.onnx" for index in range(len(MODELS))]
        scripts = [prepare(bench, p, *s) for p, s in zip(paths, MODELS.values(), strict=True)]
        triton = Service([str(python), str(HERE / "triton_peer.py"), *map(str, paths)])
        stack.callback(triton.stop)
        ours = Service.ours(bench.programs, "cpu", "--models", str(folder))
        stack.callback(ours.stop)
        times = [best_medians_us([(ours, script), (triton, script)], 1) for script in scripts]
    return [row(bench, work, *each) for work, each in zip(MODELS, times, strict=True)]


ROWS = {"triton": protocol}
