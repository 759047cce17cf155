"""The real daemon, run and probed as the chart and the KServe runtime say."""

import json
import re
import signal
import ssl
import subprocess
from http.client import HTTPSConnection

import numpy as np
import pytest
import tensord
import yaml
from harness.daemon import ROOT, TENSORCTL
from harness.echo_models import json_input, post
from harness.models import ModelClient, one_op_model, save_model
from harness.pods import Container, files_in, first, mount, needs, pod_of, project, render
from harness.puppet import Puppet
from harness.stock import wait_until
from harness.tenants import new_token, sha256
from harness.web import ask, get, raw_socket

X = np.array([1, -2], "f4")
TOKEN = new_token()
TENANTS = [{"name": "ops", "admin": True, "token_sha256": sha256(TOKEN), "memory": 1 << 30}]
MODELS = {"volume": {"persistentVolumeClaim": {"claimName": "store"}}, "subPath": "good"}
NO_DELAY = {"drain": {"delaySeconds": 0}}
PROBES = ("startup", "liveness", "readiness")


def certify(folder):
    for names in (["lab-tensord.ml.svc"], ["--client", "ann"]):
        subprocess.run([TENSORCTL, "cert", *names], cwd=folder, check=True, capture_output=True)
    for made, key in {"server.pem": "tls.crt", "server.key": "tls.key", "ca.pem": "ca.crt"}.items():
        (folder / made).rename(folder / key)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The Secrets and the claim that an operator makes."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("tls", "team", "store")}
    certify(folders["tls"])
    (folders["team"] / "tensord.yaml").write_text(yaml.safe_dump({"tenants": TENANTS}))
    save_model(folders["store"] / "good", "negate", one_op_model("Neg"))
    save_model(folders["store"] / "bad", "negate", b"not a model")
    return folders


@pytest.fixture
def install(tmp_path, sources):
    def installed(values, env=None):
        objects = render(values)
        mount(objects, tmp_path, sources)
        return objects, Container(pod_of(objects)["containers"][0], tmp_path, env)

    return installed


@needs("helm")
@pytest.mark.parametrize(
    "access",
    [
        {"insecure": True},
        {"insecure": True, "tenants": TENANTS},
        {"tenants": TENANTS, "tls": {"secret": "tls"}},
        {"configSecret": "team", "tls": {"secret": "tls", "verifyClients": True}},
    ],
    ids=["open", "tokens", "tls", "client certificates"],
)
def test_a_pod_passes_its_probes_and_serves(install, sources, access):
    objects, container = install(
        {**access, **NO_DELAY, "models": MODELS, "state": {"enabled": True}}
    )
    checked = container.check()
    assert checked.returncode == 0, checked.stderr
    ports = {
        port["name"]: port["targetPort"] for port in first(objects, "Service")["spec"]["ports"]
    }
    assert container.serves("--listen", ports["grpc"])
    assert container.serves("--http", ports["http"])

    tls, files = access.get("tls", {}), sources["tls"]
    how = {"ca": files / "ca.crt"} if tls else {}
    if "verifyClients" in tls:
        how |= {"cert": files / "ann.pem", "key": files / "ann.key"}
    with container.running() as daemon:
        assert all(map(container.passes, PROBES))
        with tensord.connect(daemon.address, token=TOKEN, **how) as user:
            user.put(X, name="kept", durable=True)
        if len(access) > 1:
            with (
                pytest.raises(tensord.Error, match="token"),
                tensord.connect(daemon.address, **how) as user,
            ):
                user.call("sum", X)
        assert {json.loads(line)["level"] for line in daemon.log().splitlines()} <= {
            "info",
            "warning",
        }
    assert not any(map(container.passes, PROBES))
    with container.running() as daemon, tensord.connect(daemon.address, token=TOKEN, **how) as user:
        assert list(user.get("kept")) == [1, -2]


@needs("helm")
def test_the_service_monitor_gets_in(install, sources):
    monitor = {"enabled": True, "tokenSecret": "ops"}
    values = {"tenants": TENANTS, "tls": {"secret": "tls"}, "serviceMonitor": monitor}
    objects, container = install({**values, **NO_DELAY, "models": MODELS})
    (endpoint,) = first(objects, "ServiceMonitor")["spec"]["endpoints"]
    assert endpoint["scheme"] == "https"
    assert endpoint["authorization"]["credentials"] == {"name": "ops", "key": "token"}
    ca = endpoint["tlsConfig"]["ca"]["secret"]
    trust = ssl.create_default_context(cafile=sources[ca["name"]] / ca["key"])
    with container.running() as daemon:
        link = HTTPSConnection(daemon.http)
        name = endpoint["tlsConfig"]["serverName"]
        link.sock = trust.wrap_socket(raw_socket(daemon), server_hostname=name)
        text = ask(link, endpoint["path"], TOKEN).text
        assert 'tensord_model_ready{model="negate",version="1"} 1' in text
        # An autoscaler holds back while a pod that has had no request gives it no number.
        assert 'tensord_jobs_queued{tenant="ops",device="cpu"} 0' in text
        link.close()


@needs("helm")
def test_a_reload_takes_secrets_that_the_kubelet_has_swapped(install, tmp_path, tmp_path_factory):
    _, container = install({"configSecret": "team", "tls": {"secret": "tls"}, **NO_DELAY})
    renewed, token = tmp_path_factory.mktemp("renewed"), new_token()
    certify(renewed)
    config = json.dumps({"tenants": [{"name": "ops", "token_sha256": sha256(token)}]})
    with container.running() as daemon:
        project(tmp_path / "etc/tensord/tls", files_in(renewed))
        project(tmp_path / "etc/tensord/config", {"tensord.yaml": config.encode()})
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded the settings" in daemon.log())
        with tensord.connect(daemon.address, token=token, ca=renewed / "ca.crt") as user:
            assert user.call("sum", X) == -1


@needs("helm")
def test_a_bad_model_keeps_traffic_away_and_causes_no_restart(install):
    _, container = install({"insecure": True, **NO_DELAY, "models": {**MODELS, "subPath": "bad"}})
    with container.running():
        assert list(map(container.passes, PROBES)) == [True, True, False]


@needs("helm")
def test_a_pod_that_is_told_to_stop_serves_on_as_not_ready(install):
    objects, container = install({"insecure": True, "drain": {"delaySeconds": 600}})
    times = [int(container.flags[f"--drain-{step}"][:-1]) for step in ("delay", "timeout")]
    assert sum(times) < pod_of(objects)["terminationGracePeriodSeconds"]
    with container.running() as daemon:
        daemon.process.terminate()
        wait_until(lambda: not container.passes("readiness"))
        assert container.passes("liveness")
        with tensord.connect(daemon.address, retry=False) as user:
            assert user.call("sum", X) == -1


@needs("helm")
def test_a_pod_with_gpus_uses_them_or_does_not_start(install, tmp_path):
    _, container = install(
        {"insecure": True, **NO_DELAY, "gpu": {"count": 1}}, Puppet(tmp_path).env
    )
    with container.running() as daemon:
        assert {"cpu", "cuda:0"} <= set(daemon.devices)
    container.env = {"TENSORD_CUDA_MODULE": str(tmp_path / "none")}
    with pytest.raises(RuntimeError, match="cuda is unusable"), container.running():
        pass


def test_the_images_entrypoint_needs_to_be_told_who_may_come(tmp_path):
    (line,) = re.findall(r"^ENTRYPOINT (.*)", (ROOT / "deploy/docker/Dockerfile").read_text(), re.M)
    program, *args = json.loads(line)
    refused = Container({"command": [program], "args": args}, tmp_path).check()
    assert refused.returncode
    assert "--insecure" in refused.stderr
    allowed = Container({"command": [program], "args": [*args, "--insecure"]}, tmp_path).check()
    assert allowed.returncode == 0


@pytest.mark.parametrize(
    ("file", "name"), [("net.onnx", "iris"), ("2/model.onnx", "iris"), ("a/1/model.onnx", "a")]
)
def test_kserve_serves_what_it_puts_in_mnt_models(tmp_path, file, name):
    """KServe fills in the service's name, and adds the service's arguments to the runtime's."""
    text = (ROOT / "deploy/kserve/runtime.yaml").read_text().replace("{{.Name}}", "iris")
    runtime = yaml.safe_load(text)["spec"]
    path = tmp_path / "mnt/models" / file
    path.parent.mkdir(parents=True)
    path.write_bytes(one_op_model("Neg").SerializeToString())
    container = Container(runtime["containers"][0], tmp_path)
    assert container.check().returncode == 0
    assert container.serves("--http", runtime["annotations"]["prometheus.kserve.io/port"])
    with container.running("--drain-delay=0", "--device=cpu") as daemon:
        assert container.passes("readiness")
        assert container.passes("liveness")
        assert get(daemon, f"/v2/models/{name}/ready").code == 200
        reply = post(daemon, name, {"inputs": [json_input([1, -2])]})
        assert json.loads(reply.text)["outputs"][0]["data"] == [-1, 2]
        with ModelClient(daemon.address) as user:
            assert list(user.infer(name, {"x": X})["y"]) == [-1, 2]
    assert not container.passes("liveness")
    assert "exec" in container.spec["livenessProbe"], "Knative would move the probe's port"
