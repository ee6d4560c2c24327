"""What a web page can do to a server, with the headers that browsers send."""

import pytest
from operating import exchange, relu, serving

APP = "https://app.example.com"
PREFLIGHT = {"Access-Control-Request-Method": "PUT"}


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    flags = ["--allow-origin", f"{APP}:443/", "--allow-origin", "http://localhost:3000"]
    flags += ["--allow-host", "gpu.example.com, *.lab.example.com:8443"]
    with serving(tmp_path_factory, *flags) as server:
        yield server


def test_a_page_of_another_origin_can_store_nothing(keyless):
    for headers in [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": f"{APP}.other.example"},
        {"Origin": APP.replace("https", "http")},
        {"Origin": "http://localhost:30001", "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"},
    ]:
        response = keyless.put("/v1/tensors/planted", "[1]", headers)
        assert response.error(403, "another origin", "--allow-origin")["code"] == "forbidden"
        assert "Access-Control-Allow-Origin" not in response.headers
        keyless.get("/v1/tensors", headers).error(403)
    assert keyless.tensor_names() == []


def test_a_rebound_name_is_refused_but_for_probes(keyless):
    names = ["other.example", "other.example:8000", "localhost.other.example", "example."]
    for name in [*names, "127.0.0.1.other.example", "notgpu.example.com", "lab.example.com"]:
        headers = {"Host": name, "Origin": f"http://{name}", "Sec-Fetch-Site": "same-origin"}
        relu(keyless, headers).error(403, name, "--allow-host")
        keyless.get("/", {"Host": name}).error(403)
        keyless.get("/v2/health/ready", headers).ok()


def test_programs_proxies_and_the_console_are_let_in(keyless):
    own = ["LOCALHOST:8000", "localhost.", "a.localhost", "[::1]:80", "10.0.0.7:80", "upstream"]
    for name in [*own, "GPU.example.com:8000", "gpu.example.com.", "a.lab.example.com"]:
        relu(keyless, {"Host": name}).ok()
    relu(keyless, {"Origin": keyless.url}).ok()
    relu(keyless, {"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}).ok()
    keyless.get("/v1/devices", {"Sec-Fetch-Site": "none"}).ok()
    exchange(keyless, b"GET /v1/devices HTTP/1.0\r\n\r\n").ok()


def test_any_page_may_link_to_the_console_but_not_frame_it(keyless):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Accept": "text/html"}
    page = keyless.get("/", link)
    assert page.status == 200 and page.headers["X-Content-Type-Options"] == "nosniff"
    policy = dict(d.split(None, 1) for d in page.headers["Content-Security-Policy"].split(";"))
    assert (policy["default-src"], policy["frame-ancestors"]) == ("'self'", "'none'")
    assert policy["img-src"] == "'self' data: blob:" and "script-src" not in policy


@pytest.mark.parametrize("origin", [APP, "http://localhost:3000"])
def test_an_allowed_origin_gets_cors(keyless, origin):
    page = {"Origin": origin, "Sec-Fetch-Site": "cross-site"}
    preflight = keyless.request("OPTIONS", "/v1/tensors/x", None, page | PREFLIGHT)
    assert (preflight.status, preflight.body) == (204, b"")
    assert "PUT" in preflight.headers["Access-Control-Allow-Methods"]
    assert "Inference-Header-Content-Length" in preflight.headers["Access-Control-Allow-Headers"]
    success, failure = relu(keyless, page), keyless.get("/v1/tensors/none", page)
    assert (success.status, failure.status) == (200, 404)
    for response in (preflight, success, failure):
        assert response.headers["Access-Control-Allow-Origin"] == origin
        assert response.headers["Vary"] == "Origin"
        assert "X-Request-Id" in response.headers["Access-Control-Expose-Headers"]


def test_with_a_key_only_a_preflight_is_judged_by_its_origin(start_server):
    server = start_server("--api-key", "the-secret", "--allow-origin", APP)
    allowed = server.request("OPTIONS", "/v1/run", None, {"Origin": APP} | PREFLIGHT)
    assert "Authorization" in allowed.headers["Access-Control-Allow-Headers"]
    refused = relu(server, {"Origin": APP})
    assert refused.error(401) and refused.headers["Access-Control-Allow-Origin"] == APP
    other = {"Origin": "https://other.example", "Host": "any.example"}
    server.request("OPTIONS", "/v1/run", None, other | PREFLIGHT).error(403, "--allow-origin")
    response = relu(server.with_key("the-secret"), other)
    assert response.ok() and "Access-Control-Allow-Origin" not in response.headers
