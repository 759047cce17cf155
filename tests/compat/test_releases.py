"""What was written against a release, or stored by it, works with today's build."""

import json
import os
import runpy
import socket
import types
import warnings
from collections.abc import Iterator
from fcntl import F_ADD_SEALS, F_SEAL_GROW, F_SEAL_SHRINK, fcntl
from pathlib import Path
from typing import NamedTuple

import pytest
import tensord
import tensord.array_api as xp
from compat import facts, list_python
from compat.scripts import mismatch, play, read_steps
from compat.stage import RELEASES, Stage, staged
from compat.survey import AREAS, HEADER, PLUGIN_HEADER, SCRIPTS
from compat.tools import attempt, compile_c, run
from harness.daemon import BUILD, TENSORCTL, TENSORD

RECORD = "python tests/compat/record.py"


class Played(NamedTuple):
    release: Path
    stage: Stage
    failures: dict[str, list[str]]


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def played(request: pytest.FixtureRequest) -> Iterator[Played]:
    release = request.param
    with staged(release) as stage:
        yield Played(release, stage, {name: play(release / name, stage) for name in SCRIPTS})


def expect_none(broken: list[str]) -> None:
    if broken:
        pytest.fail("\n  ".join(["This breaks what a release has promised:", *broken]), False)


@pytest.mark.parametrize("script", SCRIPTS)
def test_its_scripts_give_what_they_gave(played: Played, script: str) -> None:
    expect_none(played.failures[script])


@pytest.mark.parametrize("played", RELEASES[-1:], ids=["today"], indirect=True)
@pytest.mark.parametrize("area", AREAS)
def test_every_recorded_name_is_kept(played: Played, area: str) -> None:
    lines, today = facts.recorded(area), AREAS[area](played.stage)
    assert lines, f"names/{area}.txt is empty"
    expect_none(facts.breaks(lines, today))
    if new := facts.additions(lines, today):
        warnings.warn("\n  ".join([f"Not recorded yet; run `{RECORD}`:", *new]), stacklevel=1)


@pytest.mark.parametrize("header", ["its own", "today's"])
def test_its_c_program_runs(played: Played, tmp_path: Path, header: str) -> None:
    flags = ["-DTODAYS_HEADER", f"-I{HEADER.parent}"] if header == "today's" else []
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ltensord"]
    compile_c(played.release / "program.c", *flags, "-o", tmp_path / "program", *library)
    run(tmp_path / "program", env=played.stage.environment())


def test_its_plugin_compiles_with_todays_header(played: Played) -> None:
    include = f"-I{PLUGIN_HEADER.parent}"
    compile_c("-fsyntax-only", "-DTODAYS_HEADER", include, played.release / "plugin.c")


def test_its_python_program_runs(played: Played, monkeypatch: pytest.MonkeyPatch) -> None:
    for name, value in played.stage.environment().items():
        monkeypatch.setenv(name, value)
    before = xp.set_client(None)
    try:
        runpy.run_path(str(played.release / "program.py"))
    finally:
        xp.set_client(before)


def test_its_fuzz_case_is_read_whole(played: Played) -> None:
    case = played.release / "case.json"
    again = json.loads(run(BUILD / "testbin" / "case_tool", "json", case))
    stored = {key: each for key, each in json.loads(case.read_text()).items() if key != "version"}
    assert not mismatch(stored, again, case.name)


def test_its_handshake_for_shared_memory_is_taken(played: Played) -> None:
    """The session is the one that grpc.txt leaves open."""
    packet = f"a0000000000000000000000000000001 Bearer {played.stage.token('ann')}"
    with (
        open(os.memfd_create("tensors", os.MFD_ALLOW_SEALING), "wb") as memory,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link,
    ):
        memory.truncate(4096)
        fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)
        link.settimeout(60)
        link.connect(f"{played.stage.folder}/grpc.sock.shm")
        socket.send_fds(link, [packet.encode()], [memory.fileno()])
        word, region = link.recv(2048).split(maxsplit=1)
    assert word == b"ok" and region.isdigit()


def test_every_recorded_flag_and_route_is_in_a_script() -> None:
    """So that a name which is still listed, but does nothing, is noticed too."""
    scripts = [release / name for release in RELEASES for name in SCRIPTS]
    titles = [step.title for path in scripts for step in read_steps(path)]
    used = [set(title.replace("=", " ").split()) for title in titles]
    used += [set(title.replace("/negate", "/{model}").split()) for title in titles]
    names = [
        line.split(": ")[0] for line in facts.recorded("settings") + facts.recorded("protocol")
    ]
    wanted = [name for name in names if name.startswith(("tensord ", "tensorctl ", "route "))]
    wanted += [name for name in names if name.startswith(("rpc tensord.", "rpc inference."))]
    words = {name: set(name.split()) - {"route", "rpc", "--help"} for name in wanted}
    unused = [name for name in wanted if not any(words[name] <= each for each in used)]
    assert not unused, f"add a step to the latest release's scripts for each of {unused}"


@pytest.mark.parametrize(
    ("command", "text", "refusal"),
    [
        ([TENSORD, "--check-config", "--config"], "new: 1\nformat: 2", "2 is from a later release"),
        ([TENSORCTL, "bench", "--scenario"], "new: 1\nformat: 2", "2 is from a later release"),
        ([TENSORCTL, "fuzz", "--replay"], '{"new": 1, "version": 2}', "1 for this tensorctl"),
    ],
    ids=["config", "scenario", "fuzz case"],
)
def test_a_later_format_is_refused_by_name(
    tmp_path: Path, command: list[object], text: str, refusal: str
) -> None:
    (tmp_path / "file").write_text(text)
    done = attempt(*command, tmp_path / "file", env={"TENSORD_ADDR": f"unix:{tmp_path}/none"})
    assert done.returncode and refusal in done.stderr


def test_no_python_module_shows_what_it_only_imports() -> None:
    for module in list(list_python.public_modules(tensord)):
        for name in list_python.public_names(module):
            value = getattr(module, name)
            home = value.__name__ if isinstance(value, types.ModuleType) else ""
            assert home in ("", f"{module.__name__}.{name}"), f"{module.__name__} shows {name}"
            assert getattr(value, "__module__", "") != "typing", f"{module.__name__} shows {name}"
