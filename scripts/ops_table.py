"""Prints docs/ops.md, from what a server says of its ops: ops_table.py PATH/TO/tensorpostd."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

TOLERANCES = Path(__file__).resolve().parents[1] / "tests/http/sweep/tolerances.json"
TYPE_GROUPS = {
    "floats": ["FP16", "BF16", "FP32", "FP64"],
    "FP8": ["FP8E4M3", "FP8E5M2"],
    "complex": ["COMPLEX64", "COMPLEX128"],
    "signed": [f"INT{bits}" for bits in (8, 16, 32, 64)],
    "unsigned": [f"UINT{bits}" for bits in (8, 16, 32, 64)],
}

PAGE = """\
# Ops

<!-- `make docs` writes this page from the ops' declarations, with scripts/ops_table.py. -->

Every op runs on both back ends, but for the [host ops](control-flow.md), which always run on the CPU.
[The reference](op-reference.md), like `GET /v1/ops/{{op}}`, adds its ports, attributes and an example.

| column | meaning |
| --- | --- |
| types | of its first operand; `FP8` is both formats. `floats` are FP16, BF16, FP32 and FP64. `signed` and `unsigned` integers have 8 to 64 bits |
| gradient | a seed at its output runs it backward |
| precision | the [`precision` parameter](precision.md) applies to it |
| NHWC | it takes `channels_last` |
| algorithms | those that `algorithm` can force |

{ops}

## How close the answers are

`tests/http/test_against_pytorch.py` draws random shapes and attributes for every deep-learning
primitive above, with each algorithm, precision and layout, forward and backward. (ONNX's node tests
and the files in `tests/cases` check the ops in its list `OUT_OF_SCOPE`.) It compares each output and gradient
with PyTorch's in FP64, computed from the same rounded inputs. Integers must be equal, and NaN never
passes. For an expected tensor `e` of `n` elements, and with `s = ‖e‖ + 1`:

- the norm of the error is at most `norm` times `s`;
- each element's error is at most `element` times `|e| + s / sqrt(n)`.

The row that applies is the coarsest of the tensors' type and the precisions in the run's report.

{tolerances}

```sh
TEST_DEVICES=cuda:0 SWEEP_ROUNDS=5 SWEEP_SEED=1 SWEEP_OPS="Conv GRU" pytest tests/http/test_against_pytorch.py
```
"""  # noqa: E501 (Markdown's rows cannot be broken)


@contextmanager
def serving(program: str) -> Iterator[int]:
    """Yields the port."""
    with tempfile.TemporaryDirectory() as directory:
        command = [program, "--listen", "127.0.0.1:0", "--devices", "cpu", "--data-dir", directory]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as server:
            try:
                log = ""
                for line in server.stdout or ():
                    log += line
                    if found := re.search(r"listening on http://\S+:(\d+)", line):
                        yield int(found[1])
                        return
                sys.exit(f"the server did not start:\n{log}")
            finally:
                server.terminate()


def ask(port: int, path: str, body: Any = None) -> Any:
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        return json.load(connection.getresponse())


def has_gradient(port: int, op: Any) -> bool:
    """An op may owe its gradient to what it expands into, so this runs its example backward."""
    output, inputs = op["outputs"][0], op["example"]["inputs"]
    if "FP32" not in output["types"] or op["name"].startswith("Constant"):
        return False
    parts = len(op["example"].get("outputs", [])) if output.get("variadic") else 0
    seed = f"{output['name']}.{parts - 1}.grad" if parts else f"{output['name']}.grad"
    seeded = (
        inputs | {seed: 1} if isinstance(inputs, dict) else [*inputs, {"name": seed, "data": 1}]
    )
    attributes = op["example"].get("attributes", {})
    for attribute in op["attributes"]:
        if attribute["type"] == "datatype" and attribute["required"]:  # as Cast's
            attributes = attributes | {attribute["name"]: "FP32"}
    body = {"inputs": seeded, "attributes": attributes}
    reply = ask(port, f"/v1/ops/{op['name']}", body)
    if "no input is floating" in reply.get("error", ""):
        return False
    if "error" in reply and reply["code"] != "unsupported":
        sys.exit(f"the example of {op['name']} failed backward: {reply['error']}")
    return "error" not in reply


def describe_types(op: Any) -> str:
    """Those of the first input, unless that only selects, as Where's condition does."""
    return name_types(op["outputs"][0]["types"] if op["types"] == ["BOOL"] else op["types"])


def name_types(left: list[str]) -> str:
    words = []
    for word, members in TYPE_GROUPS.items():
        if all(member in left for member in members):
            words.append(word)
            left = [name for name in left if name not in members]
    return "any" if len(words) == len(TYPE_GROUPS) else ", ".join(words + left)


def op_cells(port: int, op: Any) -> list[str]:
    attributes = [attribute["name"] for attribute in op["attributes"]]
    narrows = op["precision"] and "FP32" in op["types"]
    flags = [has_gradient(port, op), narrows, "channels_last" in attributes]
    algorithms = ", ".join(f"`{name}`" for name in op["algorithms"])
    return [f"`{op['name']}`", describe_types(op), *("yes" * flag for flag in flags), algorithms]


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def main() -> None:
    with serving(sys.argv[1]) as port:
        ops = [op_cells(port, op) for op in ask(port, "/v1/ops")["ops"]]
    tolerances = [
        [f"`{name}`", f"{bounds['norm']:g}", f"{bounds['element']:g}"]
        for name, bounds in json.loads(TOLERANCES.read_text()).items()
    ]
    page = PAGE.format(
        ops=table(["op", "types", "gradient", "precision", "NHWC", "algorithms"], ops),
        tolerances=table(["precision", "`norm`", "`element`"], tolerances),
    )
    sys.stdout.buffer.write(page.encode())


if __name__ == "__main__":
    main()
