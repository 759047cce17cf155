"""What the Helm chart renders, and what it refuses."""

import json
import re

import pytest
import yaml
from harness.daemon import ROOT
from harness.pods import CHART, first, helm, needs, pod_of, render

pytestmark = needs("helm")

OPEN = {"insecure": True}
GUARDED = {"configSecret": "team", "tls": {"secret": "certificate"}}
ON = {"enabled": True}
FULL = {
    "tenants": [{"name": "ops", "admin": True, "token_sha256": "0" * 64}],
    "tls": {"secret": "certificate"},
    "image": {"repository": "registry.test/tensord", "pullSecrets": ["pull"]},
    "gpu": {"count": 2},
    "resources": {"limits": {"memory": "16Gi"}},
    "settings": {"max_message": 1 << 28, "gpu-memory": "8G"},
    "models": {"volume": {"nfs": {"server": "files.test", "path": "/models"}}},
    "bindAddress": "[::]",
    "service": {"annotations": {"a": "b"}},
    "autoscaling": {"mode": "hpa", "queueDepth": 0.5},
    "serviceMonitor": {**ON, "tokenSecret": "ops"},
    "prometheusRule": ON,
    "dashboard": ON,
    "strategy": {"type": "Recreate"},
    "podLabels": {"team": "vision"},
    "podSpec": {"runtimeClassName": "nvidia", "securityContext": {"supplementalGroups": [7]}},
    "extraEnv": [{"name": "TENSORD_CUDNN", "value": "none"}],
    "extraVolumes": [{"name": "more", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
}


@pytest.fixture(scope="module")
def full():
    return render(FULL)


def test_the_objects_fit_the_oldest_and_the_newest_kubernetes(full):
    utils = pytest.importorskip("kubernetes_validate.utils")
    stateful = render({**GUARDED, "replicas": 2, "state": {**ON, "storageClass": "fast"}})
    custom = [each for each in full if "coreos" in each["apiVersion"]]
    assert {each["kind"] for each in custom} == {"ServiceMonitor", "PrometheusRule"}
    for version in ("1.25", utils.latest_version()):
        for each in [*full, first(stateful, "StatefulSet")]:
            if each not in custom:
                utils.validate(each, version, strict=True)


def test_helm_lint_passes():
    done = helm(FULL, "lint", "--strict")
    assert done.returncode == 0, done.stdout


def test_the_versions_are_the_projects():
    (version,) = re.findall(
        r"project\(tensord VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text()
    )
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version
    assert f"/tensord:{version}\n" in (ROOT / "deploy/kserve/runtime.yaml").read_text()


def test_the_pod_is_restricted_and_has_what_was_asked(full):
    pod = pod_of(full)
    (container,) = pod["containers"]
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert pod["securityContext"]["supplementalGroups"] == [7]
    user = "USER {runAsUser}:{runAsGroup}\n".format(**pod["securityContext"])
    assert user in (ROOT / "deploy/docker/Dockerfile").read_text()
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert container["image"].endswith("-cuda")
    assert container["resources"]["limits"] == {"cpu": 2, "memory": "16Gi", "nvidia.com/gpu": 2}
    flags = {"--memory=6912MiB", "--max-message=268435456", "--gpu-memory=8G", "--listen=[::]:7411"}
    assert flags <= set(container["args"])


def test_the_objects_find_each_other(full):
    workload, service = first(full, "Deployment"), first(full, "Service")
    labels = workload["spec"]["template"]["metadata"]["labels"].items()
    assert "replicas" not in workload["spec"]
    assert service["spec"]["selector"].items() <= labels
    assert first(full, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"].items() <= labels
    target = first(full, "HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]
    assert (target["kind"], target["name"]) == ("Deployment", workload["metadata"]["name"])

    wanted = first(full, "ServiceMonitor")["spec"]["selector"]["matchLabels"].items()
    (job,) = [
        each["metadata"]["name"] for each in full if wanted <= each["metadata"]["labels"].items()
    ]
    rules = (CHART / "monitoring/alerts.yaml").read_text()
    scoped = rules.replace('job="tensord"', f'job="{job}",namespace="ml"')
    assert first(full, "PrometheusRule")["spec"] == yaml.safe_load(scoped)
    dashboard = json.loads((CHART / "monitoring/dashboard.json").read_text())
    assert json.loads(first(full, "ConfigMap")["data"]["tensord.json"]) == dashboard


def test_names_and_labels_stay_as_they_were_given():
    """The Prometheus Operator is often set to select on a label that the chart has too."""
    labels = {"app.kubernetes.io/instance": "prometheus", "tier": "no", "note": ""}
    values = {**OPEN, "fullnameOverride": "on", "serviceMonitor": {**ON, "labels": labels}}
    text = helm(values, "template", "lab", "--show-only=templates/monitoring.yaml").stdout
    monitor = yaml.safe_load(text)
    assert monitor["metadata"]["name"] == "on"
    assert labels.items() <= monitor["metadata"]["labels"].items()
    assert monitor["spec"]["selector"]["matchLabels"]["app.kubernetes.io/instance"] == "lab"
    # YAML forbids a repeated key, and strict readers refuse one.
    assert text.count("app.kubernetes.io/instance") == 2


def test_a_release_whose_name_no_service_can_have_is_refused():
    assert "must begin with a letter" in helm(OPEN, "template", "3d").stderr


@pytest.mark.parametrize(
    ("limit", "memory", "flag"),
    [
        ("1.5Gi", "", "512MiB"),
        ("2G", "", "697MiB"),
        (1 << 32, "", "1792MiB"),
        ("4Gi", "3G", "3000000000"),
    ],
)
def test_memory_follows_the_limit(limit, memory, flag):
    pod = pod_of(render({**OPEN, "resources": {"limits": {"memory": limit}}, "memory": memory}))
    assert f"--memory={flag}" in pod["containers"][0]["args"]


REFUSED = {
    "set image.repository": {**OPEN, "image": {}},
    "only with TLS and tenants": {},
    "set tls.secret": {"configSecret": "team"},
    "either tenants or configSecret": {"tls": {"secret": "certificate"}},
    "only one of tenants and configSecret": {**GUARDED, "tenants": FULL["tenants"]},
    "verifyClients needs tls.secret": {**OPEN, "tls": {"verifyClients": True}},
    "with gpu.count": {**OPEN, "resources": {"limits": {"nvidia.com/gpu": 1}}},
    "needs models.volume": {**OPEN, "models": {"subPath": "a"}},
    "do not go together": {**OPEN, "state": ON, "autoscaling": {"mode": "hpa"}},
    "makes a StatefulSet": {**OPEN, "state": ON, "strategy": {"type": "Recreate"}},
    "tlsConfig needs tls.secret": {**OPEN, "serviceMonitor": {"tlsConfig": {"serverName": "a"}}},
    "above maxReplicas": {**OPEN, "autoscaling": {"minReplicas": 5}},
    "autoscaling.keda.prometheus": {**OPEN, "autoscaling": {"mode": "keda"}},
    "serviceMonitor.tokenSecret": {**GUARDED, "serviceMonitor": ON},
    "serviceMonitor.tlsConfig": {**FULL, "tls": {"secret": "certificate", "verifyClients": True}},
    "use the value drain": {**OPEN, "settings": {"drain-timeout": "1h"}},
    "raise it to 640Mi": {**OPEN, "resources": {"limits": {"memory": "512Mi"}}},
    "less than resources.limits.memory": {**OPEN, "memory": "4Gi"},
    "replicaCount": {**OPEN, "replicaCount": 2},
    "resources.limits.memory": {**OPEN, "resources": {"limits": {"memory": "4GB"}}},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_values_that_cannot_work_are_refused(cause):
    done = helm(REFUSED[cause])
    assert done.returncode
    assert cause in done.stderr.replace("/", ".")
