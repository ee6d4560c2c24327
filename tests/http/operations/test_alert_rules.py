"""promtool accepts the live metrics and the alert rules, which ask only for what is there."""

import re
import shutil
import subprocess

import pytest
from service import ROOT

RULES = ROOT / "packaging/prometheus/alerts.yml"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def metrics(server):
    server.post("/v1/ops/softmax", {"inputs": {"x": [[1, 2, 3]]}}).ok()
    server.get("/v2/health/ready").ok()
    return server.get("/metrics").body.decode()


@needs_promtool
def test_live_metrics_are_well_formed(metrics):
    promtool("check", "metrics", text=metrics)


@needs_promtool
def test_configuration_and_rules_are_well_formed():
    promtool("check", "config", "--syntax-only", RULES.with_name("prometheus.yml"))
    promtool("check", "rules", "--lint-fatal", RULES)


@needs_promtool
def test_each_alert_fires_when_it_should():
    tests = sorted((ROOT / "tests/deploy").glob("alerts_*.yml"))
    promtool("test", "rules", *tests)
    tested = re.findall(r"alertname: (\w+)\n", "".join(test.read_text() for test in tests))
    assert set(tested) == set(re.findall(r"alert: (\w+)", RULES.read_text()))


def test_rules_and_autoscaler_name_series_that_exist(metrics):
    text = RULES.read_text() + (ROOT / "packaging/kubernetes/gpu/scaling.yaml").read_text()
    selectors = re.findall(r"((?:tensorpost|process)_\w+)(?:\{(.*?)\})?", text)
    assert len(selectors) > 10
    for name, matchers in selectors:
        series = "".join(re.findall(rf"^{name}[{{ ].*", metrics, re.MULTILINE))
        assert series, name
        for label, operator, value in re.findall(r'(\w+)([=!~]+)"(.*?)"', matchers):
            if label != "job":  # Prometheus adds that one
                is_fixed = operator == "=" and label != "code"
                assert f'{label}="{value if is_fixed else ""}' in series, (name, label)
    assert re.search(r'requests_total\{[^}]*route="[^"]*/health/', metrics)
