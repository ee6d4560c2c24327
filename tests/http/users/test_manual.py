"""The manual is true: its examples run, its links lead somewhere, its generated pages are current.

A page's shell examples run as one script against a new server, and so do its Python examples. A
comment "# the reply has TEXT" is checked. Blocks that install, build or deploy are left to the
tests of those things.
"""

import ast
import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from service import PROGRAM, ROOT, environment

if not (ROOT / "docs").exists():
    pytest.skip("a bundle has no docs", allow_module_level=True)
manual = pytest.importorskip("manual")

IS_A_CALL = re.compile(r"^(curl|tensorpost) ", re.MULTILINE)
NEEDS_MORE = re.compile(
    r"^(\S*tensorpostd|build/\S+|make|pip|docker|kubectl|sudo|openssl|export|source) |https://|\$KEY",
    re.MULTILINE,
)
CLAIM = re.compile(r"# the reply has (.+)")
PRELUDE = """set -euo pipefail
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }
"""


def shell_examples(page):
    found = manual.blocks(page, "sh")
    return [text for text in found if IS_A_CALL.search(text) and not NEEDS_MORE.search(text)]


def python_examples(page):
    """A page whose blocks import nothing shows only fragments."""
    found = manual.blocks(page, "python")
    return found if any("import " in text for text in found) else []


def pages_with(examples):
    return [pytest.param(page, id=page.name) for page in manual.PAGES if examples(page)]


@pytest.fixture
def run_script(start_server, tmp_path):
    """Runs a script in a folder of sample files, against a new server that holds nothing."""
    server = start_server()
    manual.write_files(tmp_path)

    def run(program, script):
        script = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{server.port}", script)
        (tmp_path / "example").write_text(script, "utf-8")
        variables = environment(
            TENSORPOST_URL=server.url,
            PATH=f"{Path(PROGRAM).resolve().parent}:{os.environ['PATH']}",
            PYTHONPATH=str(ROOT / "client/python"),
        )
        done = subprocess.run(
            [program, "example"], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]
        for claim in CLAIM.findall(script):
            assert claim in done.stdout

    return run


@pytest.mark.parametrize("page", pages_with(shell_examples))
def test_shell_examples(run_script, page):
    run_script("bash", PRELUDE + "".join(shell_examples(page)))


@pytest.mark.parametrize("page", pages_with(python_examples))
def test_python_examples(run_script, page):
    script = "".join(python_examples(page))
    for node in ast.walk(ast.parse(script)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or node.names[0].name
            if not find_spec(module.split(".")[0]):
                pytest.skip(f"{module} is not installed")
    run_script(sys.executable, script)


def test_the_first_example_gives_what_the_readme_shows(server):
    readme = manual.PAGES[0]
    [body] = re.findall(r"-d '(.*)'", shell_examples(readme)[0])
    shown = json.loads(re.search(r'"outputs": (.*),\n', manual.blocks(readme, "json")[0])[1])
    [output] = server.post("/v1/ops/softmax", body).ok()["outputs"]
    assert output == shown[0] | {"data": pytest.approx(shown[0]["data"], rel=1e-6)}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", manual.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in manual.PAGES:
        for path, anchor in re.findall(
            r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", manual.prose(page)
        ):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme = manual.prose(manual.PAGES[0])
    assert not [page.name for page in manual.PAGES[1:] if f"(docs/{page.name})" not in readme]


@pytest.mark.parametrize("script, page", [("ops_table", "ops"), ("op_reference", "op-reference")])
def test_a_generated_page_is_current(script, page):
    command = [sys.executable, ROOT / f"scripts/{script}.py", PROGRAM]
    made = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment()).stdout
    assert made.decode() == (ROOT / f"docs/{page}.md").read_text("utf-8"), "run `make docs`"
