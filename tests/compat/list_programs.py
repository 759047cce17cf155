"""The facts of tensord and tensorctl: flags, variables, and the keys of their files and output."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compat.facts import Facts, includes
from compat.tools import attempt, run
from harness.daemon import ROOT, TENSORCTL, TENSORD

FLAG = re.compile(r"^  (?:(-\w), )?(--[\w-]+)( [A-Z]\S*)?(.*(?:\n {8}.*)?)", re.M)
# A daemon sets it for itself.
PRIVATE_VARIABLES = {"TENSORD_HANDOVER"}
# What these hold depends on the machine's speed, or is keyed by the names of ops and the like.
OPAQUE = re.compile(r".*\.(notes|found_rps)|\.coverage\.(ops|features|invalid)")

# Each has a key that is near to none, so that the refusal lists those of its map.
CONFIG_MAPS = {"": "{%s}", " tls": "tls: {%s}", " tenants[]": "tenants: [{%s}]"}
SCENARIO_MAPS = {
    "": "{%s}",
    " mix[]": "mix: [{op: add, %s}]",
    " mix[].inputs[]": "mix: [{op: abs, inputs: [{%s}]}]",
    " mix[].inputs of a model": "mix: [{model: m, inputs: {x: {%s}}}]",
    " tenants[]": "{mix: [{op: add}], tenants: [{%s}]}",
    " stages[]": "{mix: [{op: add}], stages: [{%s}]}",
    " sweep": "{mix: [{op: add}], sweep: {%s}}",
    " search": "{mix: [{op: add}], search: {%s}}",
}


def flag_facts(command: str, text: str) -> Facts:
    facts = {}
    for short, flag, value, about in FLAG.findall(text):
        traits = ["value" if value else "switch", *[short] * bool(short)]
        traits += ["repeats"] * ("repeat" in about.lower())
        traits += [f"default={each}" for each in re.findall(r"Default: (\S+)\.$", about)]
        facts[f"{command} {flag}"] = includes(traits)
    return facts


def all_flag_facts() -> Facts:
    overview = run(TENSORCTL, "--help")
    facts = flag_facts("tensord", run(TENSORD, "--help")) | flag_facts("tensorctl", overview)
    commands = overview.split("\nCommands:\n")[1].split("\n\n")[0]
    for command in re.findall(r"^  ([a-z]+) ", commands, re.M):
        own = run(TENSORCTL, command, "--help").split("Flags of every command")[0]
        facts[f"tensorctl {command}"] = ""
        facts |= flag_facts(f"tensorctl {command}", own.partition("\nFlags:")[2])
    return facts


def variable_facts() -> Facts:
    facts = {}
    for part in ("server", "kernels", "client/lib", "client/python/src"):
        sources = [each for end in ("c", "py") for each in (ROOT / part).rglob(f"*.{end}")]
        names = set(re.findall(r'"(TENSORD_\w+)"', "".join(map(Path.read_text, sources))))
        reader = "tensord" if "client" not in part else "Python" if "python" in part else "C"
        facts |= {f"${name} in {reader}": "" for name in sorted(names - PRIVATE_VARIABLES)}
    return facts


def key_facts(address: str) -> Facts:
    readers = {
        "config": (CONFIG_MAPS, [TENSORD, "--check-config", "--config", "-"]),
        "scenario": (SCENARIO_MAPS, [TENSORCTL, "--addr", address, "bench", "--scenario", "-"]),
    }
    facts = {}
    for file, (maps, command) in readers.items():
        for place, text in maps.items():
            refusal = attempt(*command, feed=text % "zzzzzzzzzzzz: 1").stderr
            keys = re.search(r"unknown key; expected (.*)", refusal)
            assert keys, f"the keys of{place or ' the top'} of a {file} are not in: {refusal}"
            facts[f"{file}{place} keys"] = includes(sorted(re.split(", | or ", keys[1])))
    return facts


def keys_in(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """The path of each object in a JSON value, with each of its keys as KEY:TYPE, or bare."""
    if isinstance(value, list):
        for item in value:
            yield from keys_in(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            kind = type(item).__name__.replace("int", "number").replace("float", "number")
            steady = not OPAQUE.fullmatch(f"{path}.{key}") and item is not None
            yield path, f"{key}:{kind}" if steady else key
            yield from keys_in(item if steady else None, f"{path}.{key}")


def json_facts(outputs: list[tuple[str, Any]]) -> Facts:
    words: dict[str, set[str]] = {}
    for source, value in outputs:
        for path, word in keys_in(value):
            words.setdefault(f"{source} {path or '.'}", set()).add(word)
    for each in words.values():
        each -= {word.split(":")[0] for word in each if ":" in word}
    return {name: includes(sorted(each)) for name, each in sorted(words.items())}


def schema_facts(schema: dict[str, Any]) -> Facts:
    """The keys and the choices that a JSON schema admits, also those that have no default."""
    facts = {}

    def visit(node: Any, path: str) -> None:
        if "$ref" in node:
            node = schema["definitions"][node["$ref"].rpartition("/")[2]]
        keys = {key: each for key, each in node.get("properties", {}).items() if each}
        if words := node.get("enum") or list(keys):
            facts[f"schema {path or '.'}"] = includes(words)
        for key, each in keys.items():
            visit(each, f"{path}.{key}")

    visit(schema, "")
    return facts
