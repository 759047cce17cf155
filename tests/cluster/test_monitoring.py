"""The alerts, the dashboard and the autoscalers' queries, against a live daemon's metrics."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from harness.daemon import ROOT
from harness.models import ModelClient, one_op_model, save_model, serve_models
from harness.pods import CHART, first, needs, render
from harness.stock import refusal, request
from harness.web import Metrics

CASES = Path(__file__).with_name("alerts_test.yaml")
(GROUP,) = yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())["groups"]
DASHBOARD = json.loads((CHART / "monitoring/dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
VARIABLES = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
SELECTOR, MATCHER = r"(\w*)\{([^{}]*)\}", r'(\w+)(?:=~|!~|!=|=)"([^"]*)"'
ADDED = {"job": "lab-tensord", "instance": "a:7412", "namespace": "ml", "pod": "a"}


@pytest.fixture(scope="module")
def scrapes(tmp_path_factory):
    """Two, each after a call, a model's request, and a call that is refused."""
    root = tmp_path_factory.mktemp("models")
    save_model(root, "negate", one_op_model("Neg"))
    x, taken = np.ones(2, "f4"), []
    with serve_models(root, "--max-message=64K") as daemon, ModelClient(daemon.address) as user:
        for _ in range(2):
            user.send(request("sum", x))
            user.infer("negate", {"x": x})
            refusal(user.start(request("sum", np.ones(1 << 15, "f4"))))
            taken.append(Metrics(daemon))
    return taken


@pytest.fixture(scope="module")
def labels_of(scrapes):
    return {"up": set()} | {name: set(labels) for name, labels, _ in scrapes[-1].samples}


def promtool_test(path):
    command = ["promtool", "test", "rules", path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def assert_all_answer(queries, scrapes, folder):
    """Prometheus's own engine gives a result for each, over what the daemon said."""
    values = {}
    for scrape in scrapes:
        for name, labels, value in scrape.samples:
            pairs = ",".join(f'{key}="{text}"' for key, text in (labels | ADDED).items())
            values.setdefault(f"{name}{{{pairs}}}", []).append(f"{value:f}")
    one = [{"labels": "{}", "value": 1}]
    case = {
        "interval": "1m",
        "input_series": [{"series": key, "values": " ".join(each)} for key, each in values.items()],
        "promql_expr_test": [
            {"expr": f"count({query}) > bool 0", "eval_time": "1m", "exp_samples": one}
            for query in queries
        ],
    }
    (folder / "live.json").write_text(json.dumps({"tests": [case]}))
    promtool_test(folder / "live.json")


def test_every_metric_label_and_reason_exists(labels_of):
    reasons = re.findall(
        r"^TD_REASON\((\w+)", (ROOT / "kernels/base/reasons.def").read_text(), re.M
    )
    texts = [(rule["expr"], rule["annotations"]["summary"]) for rule in GROUP["rules"]]
    texts += [(target["expr"], target.get("legendFormat", "")) for target in TARGETS]
    for query, caption in texts + [(query, "") for query in VARIABLES]:
        names = re.findall(r"\b(?:(?:tensord|process)_\w+|up\b)", query)
        assert names, query
        assert set(names) <= set(labels_of), query
        for name, matchers in re.findall(SELECTOR, query):
            matched = dict(re.findall(MATCHER, matchers))
            assert "job" in matched, query
            assert set(matched.get("reason", "INTERNAL").split("|")) <= set(reasons), query
            for each in matched.pop("__name__", name).split("|"):
                assert set(matched) <= labels_of[each] | set(ADDED), query
        groups = re.findall(r"\b(?:by|without|on|ignoring) \(([^)]*)\)", query)
        used = re.findall(r"\w+", " ".join(groups)) + re.findall(r"(\w+) ?\}\}", caption)
        used += re.findall(r"^label_values\(.*, (\w+)\)$", query)
        assert set(used) <= set(ADDED).union(*(labels_of[name] for name in names)), query


@needs("promtool")
def test_each_alert_fires_and_keeps_quiet_on_series_like_the_daemons(labels_of):
    promtool_test(CASES)
    cases = yaml.safe_load(CASES.read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    alerts = {rule["alert"] for rule in GROUP["rules"]}
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == alerts
    for case in cases:
        assert any('"good"' in each["series"] for each in case["input_series"])
        for each in case["input_series"]:
            ((name, matchers),) = re.findall(SELECTOR, each["series"])
            assert set(dict(re.findall(MATCHER, matchers))) - set(ADDED) == labels_of[name]
    assert (
        set(re.findall(r"`(Tensord[A-Z]\w+)`", (ROOT / "docs/monitoring.md").read_text())) == alerts
    )


@needs("promtool")
def test_every_panel_has_data(scrapes, tmp_path):
    queries = [target["expr"].replace("$__rate_interval", "2m") for target in TARGETS]
    assert_all_answer([re.sub(r"\$\w+", ".+", query) for query in queries], scrapes, tmp_path)


@needs("promtool")
@needs("helm")
def test_the_autoscalers_get_a_queue_depth(scrapes, labels_of, tmp_path):
    keda = {
        "prometheus": "http://prometheus.test",
        "trigger": {"metadata": {"authModes": "bearer"}},
    }
    objects = render({"insecure": True, "autoscaling": {"mode": "keda", "keda": keda}})
    (trigger,) = first(objects, "ScaledObject")["spec"]["triggers"]
    assert trigger["metadata"]["authModes"] == "bearer"
    (rule,) = yaml.safe_load((CHART.parent / "prometheus-adapter.yaml").read_text())["rules"][
        "custom"
    ]
    assert f"name: {rule['name']['as']}}}" in (CHART / "templates/autoscaling.yaml").read_text()
    adapted = rule["metricsQuery"].replace("<<.GroupBy>>", "pod")
    adapted = adapted.replace("<<.LabelMatchers>>", 'namespace="ml",pod=~"a|b"')
    queries = [trigger["metadata"]["query"], rule["seriesQuery"], adapted]
    assert set(re.findall(r"tensord_\w+", " ".join(queries))) <= set(labels_of)
    assert_all_answer(queries, scrapes, tmp_path)
