"""tensord.local(): how it finds and starts a daemon, and that none is ever left behind."""

import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import tensord
import tensord.array_api as xp
from harness.daemon import TENSORD
from harness.relay import dial
from harness.stock import wait_until
from harness.watch import failure

FLAGS = ("--device", "cpu", "--threads", 1)


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    monkeypatch.setenv("TENSORD_EXECUTABLE", str(TENSORD))
    before = xp.set_client(None)
    yield
    xp.set_client(before)


def folder_of(address):
    return Path(address.removeprefix("unix:")).parent


def pid_at(address):
    with dial(address) as link:
        return struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_it_is_private_takes_flags_and_stops_with_its_client(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORD_CA", "/meant/for/another/daemon")
    (deep := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    with tensord.local(*FLAGS, "--max-message", "1M") as td:
        pid, folder = pid_at(td.address), folder_of(td.address)
        assert folder.stat().st_mode & 0o777 == 0o700
        assert td.status().limits.max_message_bytes == 2**20
        assert (td.put([1, 2]) * 2).tolist() == [2, 4]
    assert not is_alive(pid) and not folder.exists()
    td.close()
    failure(td.status, "is closed")


def test_the_namespace_uses_the_latest_that_is_open():
    with tensord.connect("unix:/never/dialled") as own:
        xp.set_client(own)
        first, second = tensord.local(*FLAGS), tensord.local(*FLAGS)
        assert xp.get_client() is second
        first.close()
        assert xp.get_client() is second
        second.close()
        assert xp.get_client() is own


def test_the_argument_wins_over_the_variable_and_that_over_the_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{TENSORD.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("TENSORD_EXECUTABLE", str(tmp_path / "absent"))
    failure(tensord.local, "TENSORD_EXECUTABLE names .*absent', which is not a program")
    failure(lambda: tensord.local(executable=tmp_path), "executable= names")
    (link := tmp_path / "a b $c").symlink_to(TENSORD)
    tensord.local(*FLAGS, executable=link).close()
    monkeypatch.delenv("TENSORD_EXECUTABLE")
    tensord.local(*FLAGS).close()
    monkeypatch.setenv("PATH", str(tmp_path))
    failure(tensord.local, "tensord is not on PATH")


def test_a_failure_to_start_says_why_and_leaves_nothing(monkeypatch, tmp_path_factory):
    scripts, scratch = tmp_path_factory.mktemp("s"), tmp_path_factory.mktemp("t")
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    for flags, cause in [
        (["--memory", "lots"], r"(?s)exit status 2.*--memory.*lots"),
        ([*FLAGS, "--models", scripts / "absent"], r"(?s)exit status 1.*absent"),
        (["--version"], "printed 'tensord .*', and does not serve"),
        ([["--device", "cpu"]], "each flag is a string"),
    ]:
        failure(lambda flags=flags: tensord.local(*flags), cause)
    for name, text, cause in [
        ("dies", "echo oh no >&2; kill -KILL $$", r"died as it started \(Killed\):\noh no"),
        ("hangs", "exec sleep 60", "not ready within the timeout"),
    ]:
        (script := scripts / name).write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)
        timeout = 0.1 if name == "hangs" else None
        failure(lambda s=script, t=timeout: tensord.local(executable=s, timeout=t), cause)
    assert list(scratch.iterdir()) == []


OWNER = """
import os, signal, sys, threading, time, tensord
signal.signal(signal.SIGINT, signal.default_int_handler)
clients = []
thread = threading.Thread(target=lambda: clients.append(tensord.local("--device", "cpu")))
thread.start()
thread.join()
td = clients[0]
if not os.fork():  # One child closes the client, and then outlives its parent.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    td.close()
    os.read(int(sys.argv[1]), 1)
    os._exit(0)
x = td.put([7])
try:
    print(td.address, flush=True)
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    print((x + 1).tolist(), flush=True)
sys.stdin.readline()
"""


@pytest.mark.parametrize("killed", [False, True], ids=["exit", "kill"])
def test_it_outlives_ctrl_c_and_not_python(killed):
    held, release = os.pipe()
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, str(held)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        pass_fds=[held],
        start_new_session=True,
    ) as owner:
        try:
            address = owner.stdout.readline().strip()
            pid = pid_at(address)
            os.killpg(owner.pid, signal.SIGINT)  # As a terminal sends it.
            assert owner.stdout.readline() == "[8]\n"
            if killed:
                owner.kill()
                wait_until(lambda: not is_alive(pid) and not folder_of(address).exists(), "its end")
            else:
                owner.stdin.close()
                assert owner.wait(60) == 0
                assert not is_alive(pid) and not folder_of(address).exists()
        finally:
            owner.kill()
            os.close(held)
            os.close(release)
