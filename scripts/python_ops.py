"""Writes the Python package's methods for ops, from what a server says of them.

python_ops.py PATH/TO/tensorpostd [FOLDER]; the folder is the package's unless given.
"""

import json
import keyword
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ops_table import ask, serving

PACKAGE = Path(__file__).resolve().parents[1] / "client/python/tensorpost"
WIDTH = 100
NOTICE = "`make docs` writes this file from the ops' declarations, with scripts/python_ops.py."
# What NumPy, PyTorch and scikit-learn write as one word.
WORDS = ["MatMul", "ArgMax", "ArgMin", "CumSum", "CumProd", "TopK", "IsNaN", "IsInf", "NonZero"]
WORDS += ["KMeans", "PRelu", "QLinear", "Col2Im", "BitCast"]
OPTIONS_ALSO_ATTRIBUTES = {"precision"}
ATTRIBUTE_TYPES = {
    "integer": "int",
    "flag": "bool | int",
    "datatype": "Datatype",
    "number": "float",
    "integers": "Integers",
    "numbers": "Numbers",
    "string": "str",
    "strings": "Sequence[str]",
    "tensor": "Numbers | Mapping[str, Any]",
}

METHODS_HEAD = f'''\
"""Every op as a method. An attribute left at None keeps the server's default.

{NOTICE}
"""

# fmt: off
from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ._op_base import One, OpBase, Several, alias
from ._types import Datatype, Integers, Numbers, Options, TensorLike

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Ops(OpBase[One, Several]):'''

PORTS_HEAD = f'''\
"""What the package must know of the ops' ports. `?` marks an optional one, `*` a variadic one.

{NOTICE}
"""
'''


def python_name(name: str) -> str:
    for word in WORDS:
        name = name.replace(word, word.capitalize())
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return name + "_" * (keyword.iskeyword(name) or name in OPTIONS_ALSO_ATTRIBUTES)


def wrap(opening: str, pieces: list[str], closing: str, indent: int) -> list[str]:
    """Lines that break between the pieces, and within a list only if it is too long."""
    whole = " " * indent + opening + ", ".join(pieces) + closing
    if len(whole) <= WIDTH:
        return [whole]
    margin = " " * (indent + 4)
    unbroken = [
        piece if len(piece) > WIDTH - len(margin) - 1 and "[" in piece else piece.replace(" ", "\0")
        for piece in pieces
    ]
    lines = textwrap.wrap(
        ", ".join(unbroken) + ",", WIDTH, initial_indent=margin, subsequent_indent=margin
    )
    middle = [line.replace("\0", " ") for line in lines]
    return [" " * indent + opening, *middle, " " * indent + closing]


def attribute_type(attribute: Any) -> str:
    if "choices" not in attribute:
        return ATTRIBUTE_TYPES[attribute["type"]]
    literal = f"Literal{json.dumps(attribute['choices'])}"
    forms = {"choice": literal, "choices": "Sequence[str]", "number": f"float | {literal}"}
    return forms[attribute["type"]]


def input_parameters(ports: list[Any]) -> Iterator[str]:
    """A required input that follows an optional one keeps its place, so it needs a default."""
    has_default = False
    for port in ports:
        has_default |= port["optional"]
        if port.get("variadic"):
            yield f"*{python_name(port['name'])}: TensorLike"
        else:
            yield f"{python_name(port['name'])}: TensorLike" + " | None = None" * has_default


def signature(op: Any) -> list[str]:
    parameters = ["self", *input_parameters(op["inputs"])]
    if op["attributes"] and not parameters[-1].startswith("*"):
        parameters.append("*")
    for attribute in op["attributes"]:
        is_required = attribute["required"] and not attribute["aliases"]  # one may stand for it
        default = "" if is_required else " | None = None"
        parameters.append(f"{python_name(attribute['name'])}: {attribute_type(attribute)}{default}")
    return [*parameters, "**options: Unpack[Options]"]


def gives_one(op: Any) -> bool:
    required = [port for port in op["outputs"] if not port["optional"]]
    return len(required) == 1 and not required[0].get("variadic")


def marked(port: Any) -> str:
    return str(port["name"]) + ("*" if port.get("variadic") else "?" * port["optional"])


def docstring(op: Any) -> list[str]:
    text = op["summary"].replace("\\", "\\\\")
    if len(op["outputs"]) > 1:
        text += f" Outputs: {', '.join(port['name'] for port in op['outputs'])}."
    margin = " " * 8
    return textwrap.wrap(f'"""{text}"""', WIDTH, initial_indent=margin, subsequent_indent=margin)


def method(op: Any) -> list[str]:
    returned = "One" if gives_one(op) else "Several"
    lines = wrap(f"def {python_name(op['name'])}(", signature(op), f") -> {returned}:", 4)
    lines += docstring(op)
    inputs = ["*" * port.get("variadic", 0) + python_name(port["name"]) for port in op["inputs"]]
    pairs = [f'"{each["name"]}": {python_name(each["name"])}' for each in op["attributes"]]
    attributes = "{" + ", ".join(pairs) + "}"
    if len(attributes) > 60:
        lines += wrap("attributes = {", pairs, "}", 8)
        attributes = "attributes"
    arguments = [f'"{op["name"]}"', f"[{', '.join(inputs)}]", attributes, "options"]
    return lines + wrap(f"return self._{returned.lower()}(", arguments, ")", 8)


def aliases(op: Any) -> list[str]:
    shorter = python_name(op["name"]).replace("normalization", "norm")
    words = [shorter, *op["aliases"]]
    return [word for word in words if word.isidentifier() and word != python_name(op["name"])]


def methods_file(ops: list[Any]) -> str:
    blocks = []
    for op in ops:
        name = python_name(op["name"])
        blocks.append(method(op))
        if words := aliases(op):
            blocks.append([f'    {word} = alias({name}, "{word}")' for word in words])
    return METHODS_HEAD + "\n" + "\n\n".join("\n".join(block) for block in blocks) + "\n"


def ports_file(ops: list[Any]) -> str:
    outputs = [f'"{op["name"]}": "{" ".join(map(marked, op["outputs"]))}"' for op in ops]
    names = [f'"{word}": "{op["name"]}"' for op in ops for word in op["aliases"]]
    variadic = [
        f'"{op["name"]}": ("{port["name"]}", {place})'
        for op in ops
        for place, port in enumerate(op["inputs"])
        if port.get("variadic")
    ]
    tables = [*wrap("OUTPUTS = {", outputs, "}", 0), *wrap("ALIASES = {", names, "}", 0)]
    tables += wrap("VARIADIC_INPUTS = {", variadic, "}", 0)
    return "\n".join([PORTS_HEAD, "# fmt: off", *tables, ""])


def main() -> None:
    with serving(sys.argv[1]) as port:
        ops = ask(port, "/v1/ops")["ops"]
    folder = Path(sys.argv[2]) if len(sys.argv) > 2 else PACKAGE
    (folder / "_ops.py").write_text(methods_file(ops), "utf-8")
    (folder / "_op_ports.py").write_text(ports_file(ops), "utf-8")


if __name__ == "__main__":
    main()
