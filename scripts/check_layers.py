"""Checks that each source file includes only its own layer and those below it."""

import re
import sys
from pathlib import Path

# From the top down. The folders of one row may not include each other.
ROWS = [
    ["server"],
    ["api"],
    ["api/formats"],
    ["scheduler/run"],
    ["scheduler/passes"],
    ["kernels/ops"],
    ["kernels/cpu", "kernels/cuda"],
    ["kernels/fusion"],
    ["kernels/core"],
]
ALLOWED = {
    layer: {layer}.union(*ROWS[depth + 1 :]) for depth, row in enumerate(ROWS) for layer in row
} | {
    "api/formats": {"api/formats", "kernels/core"},
    "client": {"client"},
    "client/cli": {"client/cli", "client", "api/formats", "kernels/core"},
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: Path) -> str | None:
    return max((layer for layer in ALLOWED if path.is_relative_to(layer)), key=len, default=None)


def violations(source: Path) -> list[str]:
    layer = layer_of(source)
    if layer is None:
        return [f"{source}: its folder is in no layer; move it, or add the folder to {__file__}"]
    found = []
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        header = Path(match[1])
        if ".." in header.parts:
            found.append(f"{source}:{number}: name {header} from the top of the repository")
        elif header.exists() and layer_of(header) not in ALLOWED[layer]:
            found.append(f"{source}:{number}: {layer} may not include {header}")
    return found


def main() -> int:
    found = [violation for name in sys.argv[1:] for violation in violations(Path(name))]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
