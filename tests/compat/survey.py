"""Gathers today's facts, by the file of names/ that each belongs in."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import tensord
import yaml
from compat import list_c, list_programs, list_protocol, list_python
from compat.facts import Facts, includes
from compat.scripts import read_steps
from compat.stage import RELEASES, Stage
from harness.daemon import BUILD, ROOT
from harness.web import ask

# In the order in which they are played. The first must find the state as it was stored.
SCRIPTS = ("stored.txt", "grpc.txt", "http.txt", "commands.txt")
HEADER = ROOT / "client" / "include" / "tensord.h"
PLUGIN_HEADER = ROOT / "kernels" / "include" / "tensord_plugin.h"


def protocol(stage: Stage) -> Facts:
    facts = {k: v for file in stage.files for k, v in list_protocol.file_facts(file).items()}
    return facts | list_protocol.reason_facts() | list_protocol.route_facts()


def ops(stage: Stage) -> Facts:
    method = "tensord.v1.Compute/ListOps"
    metadata = [("authorization", f"Bearer {stage.token('ann')}")]
    reply = stage.channel.unary_unary(f"/{method}")(b"", metadata=metadata, timeout=60)
    listed = stage.types(method)[1].FromString(reply).ops
    return {name: value for op in listed for name, value in list_protocol.op_facts(op).items()}


def metrics(stage: Stage) -> Facts:
    return list_protocol.metric_facts(ask(stage.http, "/metrics", stage.token("ann")).text)


def c(_: Stage) -> Facts:
    return list_c.header_facts(HEADER) | list_c.library_facts(BUILD / "lib" / "libtensord.so")


def plugin(_: Stage) -> Facts:
    """A later interface may come, as long as the plugin of each release still loads."""
    facts = list_c.header_facts(PLUGIN_HEADER)
    version = "macro TENSORD_PLUGIN_INTERFACE"
    return facts | {version: f"at least {facts[version]}"}


def python(_: Stage) -> Facts:
    return list_python.package_facts(tensord)


def settings(stage: Stage) -> Facts:
    keys = list_programs.key_facts(stage.daemon.address)
    return list_programs.all_flag_facts() | list_programs.variable_facts() | keys


def output(stage: Stage) -> Facts:
    log = [json.loads(line) for line in stage.daemon.log().splitlines() if line.startswith("{")]
    failures = [("tensord log", line) for line in log if line.get("request_id") == "job-41"]
    ready = includes(field.split("=")[0] for field in stage.daemon.ready_line.split())
    return list_programs.json_facts(stage.outputs + failures) | {"tensord ready line": ready}


def helm(_: Stage) -> Facts:
    chart = ROOT / "deploy" / "helm" / "tensord"
    values = yaml.safe_load((chart / "values.yaml").read_text())
    schema = json.loads((chart / "values.schema.json").read_text())
    return list_programs.json_facts([("values", values)]) | list_programs.schema_facts(schema)


def digest(path: Path) -> str:
    """A script has one for each step, so that it may gain more."""
    if path.name not in SCRIPTS:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    steps = [json.dumps([step.title, step.lines]).encode() for step in read_steps(path)]
    return includes(hashlib.sha256(step).hexdigest()[:6] for step in steps)


def files(_: Stage) -> Facts:
    """So that a break cannot be hidden by changing a sample."""
    paths = sorted(path for release in RELEASES for path in release.rglob("*") if path.is_file())
    return {str(path.relative_to(RELEASES[0].parents[1])): digest(path) for path in paths}


# Each takes a stage on which the latest release's scripts have been played.
AREAS: dict[str, Callable[[Stage], Facts]] = {
    each.__name__: each
    for each in (protocol, ops, metrics, c, plugin, python, settings, output, helm, files)
}
