"""/openapi.json: it is valid, it is whole, and the server does what it says.

SCHEMATHESIS_EXAMPLES sets how many requests each operation gets, and then covers every op's path.
"""

import json
import os
import re
import subprocess
import sys
from urllib.parse import quote

import pytest
from service import ROOT, needs_sources

EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 0))
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
JSON = "application/json"


@pytest.fixture(scope="module")
def document(server):
    return server.get("/openapi.json").ok()


def operations(document):
    for path, item in document["paths"].items():
        for method, operation in item.items():
            yield method.upper(), path, operation


def is_an_ops_own(path):
    return re.fullmatch(r"/v1/ops/\w+", path)


def resolved(document, value):
    while "$ref" in value:
        _, _, kind, name = value["$ref"].split("/")
        value = document["components"][kind][name]
    return value


def closed(schema):
    """The schema, with no member allowed that it does not name."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    is_object = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | copy if is_object else copy


class Checker:
    """Sends requests, and holds both them and their replies against the description."""

    def __init__(self, client, document):
        self.jsonschema = pytest.importorskip("jsonschema")
        self.client = client
        self.document = document
        self.schemas = closed(document["components"]["schemas"])

    def validate(self, value, schema):
        whole = closed(schema) | {"components": {"schemas": self.schemas}}
        self.jsonschema.Draft202012Validator(whole).validate(value)

    def send(self, method, template, body=None, status=200, headers=None, query="", **names):
        operation = self.document["paths"][template][method.lower()]
        if isinstance(body, dict | list):
            self.validate(body, operation["requestBody"]["content"][JSON]["schema"])
        path = template.format(**{key: quote(name, "") for key, name in names.items()})
        response = self.client.request(method, path + query, body, headers)
        assert response.status == status, (path, response.body[:1000])
        described = resolved(self.document, operation["responses"][str(status)])
        ours = {name for name in response.headers if re.match("Tensorpost|Inference|X-Req", name)}
        assert ours <= described["headers"].keys()
        content_type = response.headers.get_content_type()
        content = described["content"][content_type]
        if content_type == JSON:
            self.validate(response.json(), content["schema"])
        return response


def test_the_validator_accepts_it(document):
    pytest.importorskip("openapi_spec_validator").validate(document)
    assert document["openapi"].startswith("3.1.")


@needs_sources
def test_it_has_every_route_of_the_table_and_no_other(document):
    table = re.findall(r'\{"([A-Z]+)", "(/[^"]*)", ([^}]*)\}', (ROOT / "api/routes.c").read_text())
    routes = {(method, path) for method, path, _ in table}
    for method, path, rest in table:
        if "ROUTE_VERSION" in rest:
            routes.add((method, path.replace("{name}", "{name}/versions/{version}")))
    assert ("POST", "/v1/run") in routes
    assert {(m, path) for m, path, _ in operations(document) if not is_an_ops_own(path)} == routes
    written = json.loads((ROOT / "api/openapi/operations.json").read_text())
    assert written.keys() == {f"{method} {path}" for method, path, _ in table}


def test_it_says_which_routes_need_a_key(start_server, document):
    keyless = start_server("--api-key", "secret")
    for method, path, operation in operations(document):
        if not is_an_ops_own(path):
            response = keyless.request(method, re.sub(r"\{\w+\}", "1", path))
            assert (response.status == 401) == (operation.get("security") != []), path
            assert (response.status == 401) == ("401" in operation["responses"]), path
            assert b"no route" not in response.body or path == "/openapi.json"


def test_each_op_has_its_declaration_and_an_example_that_fits(server, document):
    checker = Checker(server, document)
    ops = checker.send("GET", "/v1/ops").json()["ops"]
    assert [f"/v1/ops/{op['name']}" for op in ops] == list(filter(is_an_ops_own, document["paths"]))
    for op in ops:
        body = document["paths"][f"/v1/ops/{op['name']}"]["post"]["requestBody"]["content"][JSON]
        members = body["schema"]["properties"]
        inputs = [port["name"] for port in op["inputs"]]
        assert list(members["inputs"]["anyOf"][0]["properties"]) == inputs
        attributes = [each["name"] for each in op["attributes"]]
        attributes += [port["name"] for port in op["inputs"] if port.get("also_attribute")]
        assert list(members["attributes"]["properties"]) == attributes
        assert body["example"] == op["example"]
        checker.validate(op["example"], body["schema"])


@needs_sources
def test_it_has_every_parameter_that_the_server_takes(document):
    source = (ROOT / "api/run/parameters.c").read_text()
    taken = re.findall(r'\[\w+\] = \{"(\w+)"', source)
    assert sorted(document["components"]["schemas"]["Parameters"]["properties"]) == sorted(taken)


def test_it_names_every_member_of_the_replies(start_server, document):
    send = Checker(start_server(devices="cpu,cpu"), document).send

    def example(method, path):
        return document["paths"][path][method]["requestBody"]["content"][JSON]["example"]

    for method, path in [
        ("put", "/v1/tensors/{name}"),
        ("put", "/v1/models/{name}"),
        ("post", "/v1/models/{name}/run"),
        ("post", "/v1/models/{name}/calibrate"),
        ("post", "/v2/models/{name}/infer"),
        ("post", "/v1/ops/{op}"),
    ]:
        send(method.upper(), path, example(method, path), name="a/b", op="Softmax")
    table = "Fruit,\nsize,kind,note\n1,pear,ripe\n2,fig,\n"
    send("PUT", "/v1/tensors/{name}", table, query="?format=csv&label=kind", name="table")
    graph = example("post", "/v1/run")
    send("POST", "/v1/run", graph | {"id": 1, "parameters": {"report": "profile"}})
    send("POST", "/v1/run", graph | {"outputs": [{"name": "y", "store": "y"}, "h"]})
    send("POST", "/v1/run", graph | {"parameters": {"binary_data_output": True}})
    send("POST", "/v1/run", graph | {"repeat": {"count": 2}})
    send("POST", "/v1/run", graph | {"repeat": {"count": 2, "stream": True}})
    send("POST", "/v1/run", graph | {"outputs": ["nowhere"]}, status=400)
    job = send("POST", "/v1/run", graph, 202, {"Prefer": "respond-async"}).json()["id"]
    names = {"name": "a/b", "op": "Conv", "id": job, "version": "1", "file": "main.js"}
    for wanted in ("GET", "POST", "DELETE"):
        for method, path, operation in operations(document):
            if method == wanted and not operation.get("requestBody", {}).get("required"):
                send(method, path, **names)


def test_schemathesis_finds_no_500_and_no_reply_that_breaks_it(start_server, tmp_path):
    pytest.importorskip("schemathesis")
    server = start_server("--api-key", "secret", "--memory-limit", "256MiB")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += ["--url", server.url, "--header", "Authorization: Bearer secret", "--no-color"]
    command += ["--checks", ",".join(CHECKS), "--seed", "1", "--suppress-health-check", "all"]
    command += ["--max-examples", str(EXAMPLES or 3), "--generation-database", "none"]
    if not EXAMPLES:
        command += ["--phases", "fuzzing", "--exclude-tag", "Ops"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) >= 60
