"""The console, driven in headless Chromium against a real server."""

import http.server
import json
import random
import re
from urllib.parse import quote

import numpy as np
import pytest
from browser import CONTROL
from console_page import OUTCOME, console_of, started_browser
from mock_server import serving
from service import ROOT, needs_sources

MARKUP = "<img src=x onerror=\"throw 'run'\"> & 100% #?/é"
DOUBLER = {
    "inputs": {"x": {"datatype": "FP32", "shape": [-1, 2]}},
    "nodes": [{"op": "Add", "inputs": ["x", "x"], "outputs": ["y"]}],
}
ENDLESS = {
    "inputs": {"X": [1]},
    "outputs": [{"name": "Y", "last": True}],
    "repeat": {"count": 10**15, "feed": {"X": "Y"}},
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with started_browser(tmp_path_factory) as started:
        yield started


@pytest.fixture
def console(browser, server):
    with console_of(browser, server.url) as opened:
        yield opened


def numbers(text):
    return np.array(re.split(r",\s|\n", text), float)


@needs_sources
def test_every_file_is_served_as_it_is_written(server):
    types = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
    for file in (ROOT / "api/console").iterdir():
        response = server.get(f"/console/{file.name}")
        if file.suffix in types:
            assert response.body == file.read_bytes()
            assert response.headers.get_content_type() == types[file.suffix]
        else:
            response.error(404, file.name)
    page = server.get("/", {"Accept": "application/json"})
    assert page.body == (ROOT / "api/console/index.html").read_bytes()
    assert page.headers.get_content_type() == "text/html"
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    server.get("/console/..%2Froutes.c").error(404, "no file")


def test_one_click_gives_a_picture_a_waterfall_and_the_steps(console):
    console.open(console.url)
    console.run()
    angles = np.arange(40)[:, None] * [0.05, 0.12, 0.55]
    scores = np.exp(np.cos(angles[:, None] - angles).sum(-1))
    expected = scores / scores.sum(1, keepdims=True)
    shown = numbers(console.outputs()["weights"])
    np.testing.assert_allclose(shown, expected.ravel()[:1000], rtol=0.05)
    [greens] = console.each("canvas", "[...e.getContext('2d').getImageData(0, 0, 40, 40).data]")
    assert np.corrcoef(greens[1::4], expected.ravel())[0, 1] > 0.98

    phases = console.texts(".waterfall li > :first-child")
    assert {"decode", "queue", "prepare", "compute", "total"} <= set(phases)
    bars = console.each(".waterfall .track > *", "[e.style.left, e.style.width].map(parseFloat)")
    starts, lengths = np.array(bars[:-1]).T
    np.testing.assert_allclose(starts[1:], np.cumsum(lengths)[:-1], atol=0.01)
    assert ["Linear", "bf16"] in [[row[0], row[2]] for row in console.rows("#result")]


def test_the_other_examples_are_drawn_as_what_they_are(console):
    console.visit("examples/clusters", "Clusters")
    console.run()
    console.wait(".scatter circle")
    colours = console.each(".scatter circle", "e.getAttribute('class')")
    assert colours == [f"colour-{label:.0f}" for label in numbers(console.outputs()["labels"])]
    assert len(set(colours)) == 4

    console.visit("examples/descent", "Gradient descent")
    console.run()
    console.wait(".line path")
    assert len(numbers(console.outputs()["norm"])) == 80
    np.testing.assert_allclose(numbers(console.outputs()["next"]), [1, 2], atol=0.01)

    console.visit("examples/circuit", "Quantum circuit")
    console.run()
    assert len(console.wait(".bars rect")) == 8
    qasm = "OPENQASM 2.0; qreg q[3]; creg c[3]; x q[0]; measure q -> c;"
    console.run(json.dumps({"attributes": {"qasm": qasm, "shots": 7}}))
    assert console.wait(".bars rect") == ["001: 7"]


def test_an_op_is_found_edited_and_run_by_keyboard_alone(console):
    console.open(console.url)
    console.wait("#entries a", "Softmax")
    console.press("/")
    console.type("layer_norm")
    assert console.texts("#entries a")[0] == "LayerNormalization"
    console.fill("#catalogue input", "argmax")
    console.press("ArrowDown")
    console.press("Enter")
    console.wait("h1", "ArgMax")
    assert ["keepdims", "flag", "1"] in console.rows(".signature")
    stops = []
    while not console.each("textarea:focus", "true"):
        assert len(stops) < 8, stops
        console.press("Tab")
        stops += console.texts(":focus")
    assert stops[-4:] == ["JSON", "Reset", "Copy", ""]
    console.fill("textarea", '{"inputs": {"data": [[1, 9], [7, 2]]}}')
    console.press("Enter", CONTROL)
    console.wait(OUTCOME)
    assert console.outputs() == {"reduced": "1, 0"}
    console.wait(".warning", "axis")


def test_an_error_names_its_field_and_selects_it(console):
    console.visit("ops/softmax", "Softmax")
    console.run('{"inputs": {"x": [1]},\n "attributes": {"axes": [0]}}')
    assert console.texts(".error .field") == ["attributes.axes"]
    console.wait(".error", 'did you mean "axis"')
    selected = console.each("textarea", "e.value.slice(e.selectionStart, e.selectionEnd)")
    assert selected == ['"axes": [0]']
    console.run('{"inputs": \n[1,]}')
    console.wait(".error", "line 2")
    assert "line 2" in console.code("Python")
    console.open(f"{console.url}/#/ops/Softmux")
    console.wait(".error", "Softmax")


def test_values_are_shown_exactly(console):
    console.visit("ops/Identity", "Identity")
    for datatype, shape, data, shown in [
        ("INT64", [2], "-9223372036854775807, 9007199254740993", None),
        ("UINT64", [], "18446744073709551615", None),
        ("FP64", [4], "NaN, -Infinity, -0, 0.1234567890123456", None),
        ("FP64", [2, 1, 2], "1e+308, -1e+308, NaN, 5e-324", "1e+308, -1e+308\nNaN, 5e-324"),
        ("FP32", [2, 0], "", None),
        ("COMPLEX64", [2], "1, -2, 0, 3", "1-2i, 0+3i"),
        ("BYTES", [2], '"<b>", "[12345678901234567890"', None),
    ]:
        tensor = f'{{"datatype": "{datatype}", "shape": {shape}, "data": [{data}]}}'
        console.fill("textarea", f'{{"inputs": [{tensor}]}}')
        console.choose("[name=report]", "steps")  # This rewrites the text.
        console.run()
        assert console.outputs() == {"output": shown or data}


def random_json(draw, depth):
    kind = draw.randrange(5 if depth else 3)
    if kind == 0:
        number = f"{draw.choice(['', '-'])}{draw.getrandbits(draw.randint(1, 70))}"
        return number + draw.choice(["", ".0", ".50", "e-3", "E+400"])
    if kind == 1:
        return draw.choice(["NaN", "-Infinity", "true", "false", "null"])
    if kind == 2:
        return json.dumps("".join(draw.choices('a1"\\\n,]{ é😀', k=draw.randrange(30))))
    items = [random_json(draw, depth - 1) for _ in range(draw.randrange(6))]
    if kind == 3:
        return f"[{' ,'.join(items)}]"
    keys = draw.sample(["2", "1", "__proto__", "", "a.b", "a b"], len(items))
    return "{" + ",\n".join(f'"{k}":{item}' for k, item in zip(keys, items, strict=True)) + "}"


def test_laying_a_request_out_changes_nothing_in_it(console):
    draw = random.Random(1)
    texts = [random_json(draw, 4) for _ in range(300)]
    console.open(console.url)
    rewrite = f"(json) => {json.dumps(texts)}.map((text) => json.layOut(json.parse(text)))"
    rewritten = console.evaluate(f"import('./console/json.js').then({rewrite})")
    as_written = dict.fromkeys(["parse_int", "parse_float", "parse_constant"], str.encode)
    read = json.JSONDecoder(object_pairs_hook=tuple, **as_written).decode
    assert list(map(read, rewritten)) == list(map(read, texts))


def test_a_loop_can_be_stopped(console):
    console.visit("ops/Neg", "Neg")
    console.fill("textarea", json.dumps(ENDLESS))
    console.click("#run", "Run")
    console.click("#run", "Stop")
    console.wait("#result", "Stopped")
    [ending] = console.until(lambda: console.events("Network.loadingFailed"), "it to hang up")
    assert ending["canceled"] and console.texts("#run") == ["Run"]


def test_the_monitor_follows_the_server(browser, start_server):
    server = start_server(devices="cpu,cpu")
    with console_of(browser, server.url) as console:
        console.visit("monitor", "Monitor")
        assert console.texts(".facts div").count("Plans0") == 2
        for _ in range(3):
            server.post("/v1/ops/Neg", {"inputs": [[1]], "parameters": {"devices": [1]}}).ok()
        console.wait(".bars rect", "≤1: 3")
        console.wait(".waterfall", "compute")
        console.wait(".card:nth-child(2) .facts div", "Plans1")
        server.stop()
        console.wait(".error", "does not answer")


def test_a_dropped_table_is_stored_labelled_and_embedded(console, server, tmp_path):
    rows = [f"{i % 2 * 9},{i};{i % 3};{['pear', '<b>fig'][i % 2]}" for i in range(12)]
    file = tmp_path / "console fruit.csv"
    file.write_text("\n".join(["size;<i>age;kind & co", *rows]))
    console.visit("monitor", "Monitor")
    console.drop(file)
    console.wait(".upload", "12 rows")
    assert ["kind & co", "text", "left out: text", "0"] in console.rows(".upload")
    console.choose("[name=label]", "kind & co")
    console.wait("#lists a", "console fruit/classes")
    assert server.get_array("console fruit/y").tolist() == [1, 0] * 6

    console.click(".action", "t-SNE")
    console.wait("h1", "t-SNE on console fruit")
    console.run()
    assert console.texts(".legend span") == ["<b>fig", "pear"]
    console.wait(".scatter circle")
    assert (
        console.each(".scatter circle", "e.getAttribute('class')") == ["colour-1", "colour-0"] * 6
    )
    for recipe, output in [("k-means", "centres"), ("Random forest", "feature_importances")]:
        console.click("#to-stored")
        console.click(".action", recipe)
        console.wait("h1", recipe)
        console.run()
        assert output in console.outputs()

    console.click("#to-stored")
    console.choose("[name=label]", "<i>age")
    console.wait(".upload td", "left out: text")
    assert "console fruit/classes" not in server.tensor_names()


@pytest.mark.parametrize(
    "name, y, task",
    [
        ("codes", np.arange(80) % 3, "classification"),
        ("signs", np.float32([-1, 1] * 40), "classification"),
        ("flags", np.arange(80) > 9, "classification"),
        ("halves", np.float32([0.5, 1] * 40), "regression"),
        ("ages", np.arange(80) % 40, "regression"),
        ("prices", np.int64([200, 340, 410, 600]), "regression"),
    ],
)
def test_a_forest_classifies_by_few_whole_numbers(console, server, name, y, task):
    server.put_array(f"console-{name}", np.arange(2 * len(y), dtype="f4").reshape(-1, 2))
    server.put_array(f"console-{name}/y", y)
    console.visit(f"tables/console-{name}/forest", f"Random forest on console-{name}")
    assert f'"task": "{task}"' in console.code("curl")
    console.run()
    assert "feature_importances" in console.outputs()


def test_a_picked_onnx_model_runs_on_inputs_too_large_to_type(console, tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 13]>
        net (float[n, 3, 32, 32] image, int64[n, 300] ids) => (float[n, 3, 1, 1] mean, int64 count)
        { mean = GlobalAveragePool(image) count = ReduceSum<keepdims = 0>(ids) }""")
    onnx.save(model, tmp_path / "console net.onnx")
    console.visit("stored", "Stored")
    console.call("Page.setInterceptFileChooserDialog", enabled=True)
    console.click("button", "Choose files")
    console.pick(tmp_path / "console net.onnx")
    console.wait(".upload", "FP32 [-1, 3, 32, 32]")
    console.click(".action", "Run it")
    console.wait("#entries a", "console net")
    console.run()
    np.testing.assert_allclose(numbers(console.outputs()["mean"]), [0.5] * 3, atol=0.05)
    assert console.outputs()["count"] == "300"


def test_a_drop_replaces_nothing_unasked_and_a_bad_file_gets_its_cause(console, server, tmp_path):
    server.put_array("console kept", np.int64([1]))
    np.save(tmp_path / "console kept.npy", np.int64([2]))
    (tmp_path / "console bad.csv").write_text("a,b\n1,2\n3,4,5\n6,7\n")
    console.visit("stored", "Stored")
    console.drop(tmp_path / "console kept.npy", tmp_path / "console bad.csv")
    console.wait(".upload .error", "line 3")
    console.wait(".upload .warning", "already stored")
    assert server.get_array("console kept") == [1]
    console.click("button", "Replace")
    console.wait(".upload td", "INT64 [1]")
    assert server.get_array("console kept") == [2]
    console.fill("[name=options]", "skip=3")
    console.press("Enter")
    console.wait("#lists a", "console bad")


def test_a_table_replaces_what_was_agreed_and_its_old_label(console, server, tmp_path):
    for name in ("console old", "console old/y", "console other"):
        server.put_array(name, np.int64([7, 7]))
    (tmp_path / "console old.csv").write_text("a,b\n1,2\n3,4\n")
    console.visit("stored", "Stored")
    console.drop(tmp_path / "console old.csv")
    console.wait(".upload .warning", '"console old" is already stored, with 1 more')
    console.fill("[name=name]", "console other")
    console.click("button", "Replace")
    console.wait(".upload .warning", '"console other" is already stored')
    console.fill("[name=name]", "console old")
    console.click("button", "Replace")
    console.wait(".upload", "2 rows")
    assert server.get_array("console other").tolist() == [7, 7]
    assert "console old/y" not in server.tensor_names()


def test_keys_are_asked_for_and_names_stay_text(browser, start_server, tmp_path):
    (tmp_path / "keys").write_text("first-key\nsecond-key\n")
    server = start_server("--api-keys", tmp_path / "keys")
    first = server.with_key("first-key")
    model = json.dumps(DOUBLER).replace('"y"', json.dumps(MARKUP))
    first.put(f"/v1/models/{quote(MARKUP, '')}", model).ok()
    first.put_array(MARKUP, np.array([MARKUP]))
    with console_of(browser, server.url) as console:
        console.open(console.url)
        console.use_key("wrong")
        console.wait("dialog[open]", "does not know that key")
        console.use_key("first-key")
        console.click("#entries a", MARKUP)
        console.wait("h1", MARKUP)
        console.run()
        assert console.outputs() == {MARKUP: "1.6, 1.8"}
        assert not any("first-key" in console.code(each) for each in ("curl", "C", "Python"))

        console.open(f"{console.url}/?reloaded#/tensors/{quote(MARKUP, '')}")
        console.wait("figure")
        assert json.loads(console.outputs()[MARKUP]) == MARKUP
        console.click("#to-stored")
        console.click("#lists section:last-child button", "Delete")
        assert first.tensor_names() == [MARKUP]
        console.click("#lists button", "Really delete?")
        console.wait("#lists", "None yet")
        assert first.tensor_names() == [] and not console.texts("main img")

        console.click("#key")
        console.use_key("second-key")
        console.until(lambda: console.texts("#lists p") == ["None yet."] * 2, "nothing stored")


def test_it_works_under_a_proxys_prefix(browser, server):
    class Proxy(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix("/team/gpu")
            reply = server.request(self.command, path, body, dict(self.headers))
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = forward

    with serving(Proxy) as url, console_of(browser, f"{url}/team/gpu") as console:
        console.visit("ops/Neg", "Neg")
        console.run('{"inputs": [[1, -2]]}')
        assert console.outputs() == {"Y": "-1, 2"}
        assert f"'{url}/team/gpu/v1/ops/Neg'" in console.code("curl")


def test_nothing_overflows_a_narrow_screen(console, server):
    server.put_array("console/" + "long" * 60, np.ones((20, 20)))
    console.resize(360, 740)
    console.prefer("dark")
    overflow = "document.documentElement.scrollWidth - innerWidth"
    for address, title in [("stored", "Stored"), ("monitor", "Monitor"), ("ops/Abs", "Abs")]:
        console.visit(address, title)
        assert console.evaluate(overflow) == 0, title
    console.click("button", "Browse")
    console.click("#entries a", "Conv")
    console.wait("h1", "Conv")
    console.run()
    assert console.evaluate(overflow) == 0
    assert 0 <= console.each("#result", "e.getBoundingClientRect().top")[0] < 740 / 2
