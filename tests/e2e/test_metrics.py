"""What /metrics says, and that Prometheus itself reads it."""

import json
import re
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote

import numpy as np
import pytest
import tensord
from harness.daemon import ROOT, Daemon
from harness.puppet import Puppet
from harness.stock import Client, refusal, request, wait_until
from harness.tenants import SharedDaemon
from harness.web import HTTP, Metrics, ask, get

X = np.arange(4, dtype="f4")
CALL = "tensord.v1.Compute/Call"
TENANTS = {"ops": {"admin": True}, "ann": {"weight": 3, "memory": "8MiB"}, "bob": {}}

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="Prometheus is not on the PATH; tests/run.sh fetches it",
)


@pytest.fixture(scope="module")
def used():
    """Ann has made five good calls and two bad ones, Bob holds a tensor, and a stranger tried."""
    with SharedDaemon(TENANTS, *HTTP) as daemon, Client(daemon.address) as client:
        ann = daemon.metadata("ann")
        for _ in range(5):
            client.send(request("sum", X), metadata=ann)
        for op in ("ann_made_this_up", 'x"}\n'):
            refusal(client.start(request(op, X), metadata=ann))
        refusal(client.method("/ann.made/ThisUp").future(b"", metadata=ann))
        get(daemon, "/ann_made_this_up", daemon.tokens["ann"])
        refusal(client.start(request("sum", X)))
        with tensord.connect(daemon.address, token=daemon.tokens["bob"]) as bob:
            bob.put(np.ones(1 << 18, "f4"), name="bobs_weights")
        yield daemon


def test_the_figures_are_those_of_what_happened(used):
    metrics = Metrics(used, used.tokens["ops"])
    calls, ann = {"tenant": "ann", "method": CALL}, {"tenant": "ann", "device": "cpu"}
    assert metrics("tensord_request_duration_seconds_count", **calls) == 7
    assert metrics("tensord_request_duration_seconds_bucket", **calls, le="60") == 7
    assert 0 < metrics("tensord_request_duration_seconds_sum", **calls) < 60
    errors = "tensord_request_errors_total"
    assert metrics(errors, **calls, code="NOT_FOUND", reason="UNKNOWN_OP") == 2
    assert metrics(errors, tenant="ann", method="unknown") == 2
    assert metrics(errors, tenant="", reason="BAD_TOKEN") == 1
    assert metrics("tensord_jobs_completed_total", **ann) == 5
    assert metrics("tensord_busy_seconds_total", **ann) > 0
    assert metrics("tensord_memory_limit_bytes", **ann) == 8 << 20
    assert metrics("tensord_tenant_weight", tenant="ann") == 3
    assert metrics("tensord_resident_tensors", tenant="bob") == 1
    assert metrics("tensord_memory_used_bytes", tenant="bob") >= 1 << 20
    assert metrics("tensord_plan_cache_hits_total") == 4
    assert metrics("process_resident_memory_bytes") > 1 << 20
    assert "made" not in metrics.text
    assert "bobs_weights" not in metrics.text


def test_a_tenant_that_is_no_admin_sees_only_itself(used):
    metrics = Metrics(used, used.tokens["ann"])
    assert metrics.values_of("tenant") == {"ann"}
    assert {name for name, labels, _ in metrics.samples if "tenant" not in labels} == {
        "tensord_build_info",
        "tensord_serving",
        "tensord_device_up",
        "tensord_device_memory_limit_bytes",
    }


def test_the_manual_lists_every_family(tmp_path):
    with Daemon(*HTTP, "--models", tmp_path) as daemon:
        served = set(re.findall(r"# TYPE (\w+)", Metrics(daemon).text))
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert set(re.findall(r"`((?:tensord|process)_\w+)`", manual)) == served


def test_queues_are_counted_on_their_device(tmp_path):
    puppet, on_gpu = Puppet(tmp_path), request("sum", X, device="cuda:0")
    with puppet.serving("--device", "cuda:0", *HTTP) as (daemon, client):
        calls = [puppet.hold(client, on_gpu), client.start(on_gpu), client.start(on_gpu)]
        wait_until(lambda: Metrics(daemon)("tensord_jobs_queued", device="cuda:0") == 2)
        assert Metrics(daemon)("tensord_jobs_running", device="cuda:0") == 1
        assert Metrics(daemon)("tensord_jobs_queued", device="cpu") == 0
        puppet.lift("hold")
        assert all(call.result().device == "cuda:0" for call in calls)


def test_host_memory_is_shown_where_only_a_gpu_is_served(tmp_path):
    flags = ("--device", "cuda:0", "--http", "127.0.0.1:0", "--memory", "64M")
    with Puppet(tmp_path).serving(*flags) as (daemon, _):
        metrics = Metrics(daemon)
        assert metrics("tensord_device_up") == metrics("tensord_device_up", device="cuda:0") == 1
        assert metrics("tensord_memory_limit_bytes", device="cpu") == 64 << 20


@needs_prometheus
@pytest.mark.parametrize("viewer", ["ops", "ann"])
def test_promtool_finds_no_fault(used, viewer):
    text = Metrics(used, used.tokens[viewer]).text
    command = ["promtool", "check", "metrics"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@needs_prometheus
def test_prometheus_scrapes_with_the_manuals_config(tmp_path, identity):
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    (config,) = re.findall(r"```yaml\n(scrape_configs:.*?)```", manual, re.S)
    tls = {"tls": {"cert": identity[0], "key": identity[1]}}
    with SharedDaemon(TENANTS, *HTTP, config=tls) as daemon:
        with tensord.connect(daemon.address, token=daemon.tokens["ann"], ca=identity[0]) as ann:
            for _ in range(3):
                ann.call("sum", X)
        (tmp_path / "ops.token").write_text(daemon.tokens["ops"] + "\n")
        shutil.copy(identity[0], tmp_path / "ca.pem")
        config = "global: {scrape_interval: 1s}\n" + config.replace("gpubox.lab:7412", daemon.http)
        (tmp_path / "prometheus.yml").write_text(config)
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        log = tmp_path / "log"
        with (
            log.open("w") as sink,
            subprocess.Popen(
                ["prometheus", *flags, "--web.listen-address=127.0.0.1:0"],
                cwd=tmp_path,
                stderr=sink,
            ) as prometheus,
        ):
            try:
                wait_until(lambda: "Server is ready" in log.read_text(), "Prometheus to start")
                (address,) = re.findall(r'"Listening on" address=(\S+)', log.read_text())
                check_queries(address, re.findall(r"^\| [^|]+ \| `(.*\(.*)` \|$", manual, re.M))
            finally:
                prometheus.kill()


def check_queries(address, from_the_manual):
    def query(expression):
        with closing(HTTPConnection(address, timeout=30)) as link:
            reply = ask(link, "/api/v1/query?query=" + quote(expression))
        assert reply.code == 200, reply.text
        return [float(each["value"][1]) for each in json.loads(reply.text)["data"]["result"]]

    wait_until(lambda: query("up"), "the first scrape")
    assert query("up") == [1]
    assert query('tensord_jobs_completed_total{tenant="ann"}') == [3]
    buckets = f'tensord_request_duration_seconds_bucket{{tenant="ann",method="{CALL}"}}'
    (median,) = query(f"histogram_quantile(0.5, {buckets})")
    assert 0 < median <= 60
    assert from_the_manual
    for expression in from_the_manual:
        query(expression)
