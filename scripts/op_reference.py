"""Prints docs/op-reference.md, from what a server says of its ops: op_reference.py tensorpostd."""

import json
import sys
from typing import Any

from ops_table import ask, name_types, serving, table

HEAD = """\
# Op reference

<!-- `make docs` writes this page from the ops' declarations, with scripts/op_reference.py. -->

Each example is a body for `POST /v1/ops/{op}`. Names match without regard to case or underscores.
Ports with the same letter have the same type. [Ops](ops.md) says which have gradients, and
[the interface](api.md) how to write tensors and attributes.
"""
GROUP_LETTERS = " TUVWXYZ"


def code(words: list[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def names(entry: Any) -> str:
    aliases = f" ({code(entry['aliases'])})" if entry["aliases"] else ""
    return f"`{entry['name']}`{aliases}"


def port_row(kind: str, port: Any) -> list[str]:
    group = port.get("type_group", 0)
    letter = f"{GROUP_LETTERS[group]}: " if group else ""
    notes = {
        "optional": port["optional"],
        "any number": port.get("variadic"),
        "also an attribute": port.get("also_attribute"),
    }
    noted = ", ".join(note for note, applies in notes.items() if applies)
    return [kind, names(port), letter + name_types(port["types"]), noted]


def attribute_row(attribute: Any) -> list[str]:
    kind = attribute["type"]
    if choices := attribute.get("choices"):
        lead = {"choice": "", "choices": "a list of "}.get(kind, f"{kind}, or ")
        kind = lead + code(choices)
    default = attribute.get("default")
    note = "optional" if default in (None, [], "") else f"default `{json.dumps(default)}`"
    return ["attribute", names(attribute), kind, "required" if attribute["required"] else note]


def section(op: Any) -> str:
    words = [op["summary"]]
    if op["aliases"]:
        words.append(f"Also named {code(op['aliases'])}.")
    if op["algorithms"]:
        words.append(f"Algorithms: {code(op['algorithms'])}.")
    rows = [port_row("input", port) for port in op["inputs"]]
    rows += map(attribute_row, op["attributes"])
    rows += [port_row("output", port) for port in op["outputs"]]
    example = f"```json\n{json.dumps(op['example'], ensure_ascii=False)}\n```\n"
    ports = table(["", "name", "type", "notes"], rows)
    return "\n\n".join([f"## {op['name']}", " ".join(words), ports, example])


def main() -> None:
    with serving(sys.argv[1]) as port:
        ops = ask(port, "/v1/ops")["ops"]
    index = ", ".join(f"[{op['name']}](#{op['name'].lower()})" for op in ops)
    sys.stdout.buffer.write("\n".join([HEAD, index + "\n", *map(section, ops)]).encode())


if __name__ == "__main__":
    main()
