"""Renders the Helm chart, and runs a pod's daemon as a kubelet would, but on loopback."""

import base64
import json
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
import yaml

from harness.daemon import ROOT, TENSORD, Daemon
from harness.web import get

CHART = ROOT / "deploy" / "helm" / "tensord"
Spec = dict[str, Any]


def needs(tool: str) -> pytest.MarkDecorator:
    reason = f"{tool} is not on the PATH; tests/run.sh fetches it"
    return pytest.mark.skipif(not shutil.which(tool), reason=reason)


def helm(values: Spec, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["helm", *(command or ("template", "lab")), CHART, "--namespace=ml", "--values=-"],
        input=json.dumps({"image": {"repository": "registry.test/tensord"}, **values}),
        capture_output=True,
        text=True,
        check=False,
    )


def render(values: Spec) -> list[Spec]:
    done = helm(values)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.load_all(done.stdout, yaml.CSafeLoader) if each]


def first(objects: list[Spec], *kinds: str) -> Spec:
    return next(each for each in objects if each["kind"] in kinds)


def pod_of(objects: list[Spec]) -> Spec:
    spec: Spec = first(objects, "Deployment", "StatefulSet")["spec"]["template"]["spec"]
    return spec


def project(path: Path, files: dict[str, bytes]) -> None:
    """Writes or updates a Secret as the kubelet does: links, through one that is swapped."""
    stale = list(path.glob("..version*"))
    version = Path(tempfile.mkdtemp(prefix="..version", dir=path))
    for key, content in files.items():
        (version / key).write_bytes(content)
        (version / key).chmod(0o644)
        if not (path / key).is_symlink():
            (path / key).symlink_to(f"..data/{key}")
    (path / "..data_tmp").symlink_to(version.name)
    (path / "..data_tmp").replace(path / "..data")
    for each in stale:
        shutil.rmtree(each)


def files_in(folder: Path) -> dict[str, bytes]:
    return {each.name: each.read_bytes() for each in folder.iterdir()}


def mount(objects: list[Spec], root: Path, sources: dict[str, Path]) -> None:
    """Lays the volumes out under root. sources has a folder for each outside Secret or claim."""
    pod, workload = pod_of(objects), first(objects, "Deployment", "StatefulSet")["spec"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for claim in workload.get("volumeClaimTemplates", []):
        volumes[claim["metadata"]["name"]] = {"emptyDir": {}}
    secrets = {
        each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "Secret"
    }
    for place in pod["containers"][0]["volumeMounts"]:
        path, volume = root / place["mountPath"][1:], volumes[place["name"]]
        path.mkdir(parents=True, exist_ok=True)
        if name := volume.get("secret", {}).get("secretName"):
            made = {key: base64.b64decode(text) for key, text in secrets.get(name, {}).items()}
            project(path, made or files_in(sources[name]))
        elif "emptyDir" not in volume:
            claim = sources[volume["persistentVolumeClaim"]["claimName"]]
            shutil.copytree(claim / place.get("subPath", ""), path, dirs_exist_ok=True)


class Container:
    """A container's spec, with its files under root."""

    def __init__(self, spec: Spec, root: Path, env: dict[str, str] | None = None) -> None:
        assert spec["command"] == ["tensord"]
        self.spec, self.env = spec, env
        self.args = [flag.replace("=/", f"={root}/") for flag in spec["args"]]
        self.flags = dict(flag.partition("=")[::2] for flag in self.args)

    def check(self) -> subprocess.CompletedProcess[str]:
        """Judges the pod's own addresses, and listens on none."""
        command = [TENSORD, *self.args, "--check-config"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    @contextmanager
    def running(self, *more: str) -> Iterator[Daemon]:
        args = [flag for flag in self.args if not re.match("--(listen|http)=", flag)]
        with Daemon(*args, "--http=127.0.0.1:0", *more, env=self.env) as self.daemon:
            yield self.daemon

    def serves(self, flag: str, port: int | str) -> bool:
        """Whether that port, or the port of that name, is the one in the flag."""
        named = {each["name"]: each["containerPort"] for each in self.spec.get("ports", [])}
        return self.flags[flag].endswith(f":{named.get(port, port)}")

    def passes(self, name: str) -> bool:
        """A kubelet sends no token, shows no certificate and trusts any."""
        probe = self.spec[name + "Probe"]
        if "exec" in probe:
            own, now = (each.rsplit(":")[-1] for each in (self.flags["--http"], self.daemon.http))
            command = [word.replace(own, now) for word in probe["exec"]["command"]]
            assert command != probe["exec"]["command"], "the probe asks another port"
            return not subprocess.run(command, capture_output=True, timeout=30).returncode
        action = probe.get("httpGet") or probe["tcpSocket"]
        assert self.serves("--http", action["port"])
        try:
            if "tcpSocket" in probe:
                host, port = self.daemon.http.rsplit(":", 1)
                socket.create_connection((host, int(port)), 30).close()
                return True
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
            secure = action.get("scheme") == "HTTPS"
            return 200 <= get(self.daemon, action["path"], tls=tls if secure else None).code < 400
        except ConnectionRefusedError:
            return False
