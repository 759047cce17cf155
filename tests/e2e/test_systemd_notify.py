"""What the daemon tells systemd, heard on a socket of the test's own."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tensord
from harness.daemon import TENSORD, Daemon
from harness.models import lookup_model, save_model
from harness.puppet import Puppet
from harness.stock import Client, refusal, request, wait_until

FED = {"WATCHDOG": "1"}
WATCHDOG = {"WATCHDOG_USEC": "80000"}
LOOKS_SECONDS = 0.2  # Ten of the daemon's looks at itself.


class Manager:
    def __init__(self, name):
        self.env = {"NOTIFY_SOCKET": name}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(name.replace("@", "\0", 1) if name[0] == "@" else name)

    def hear(self, timeout=30):
        self.socket.settimeout(timeout)
        try:
            text = self.socket.recv(4096).decode()
        except TimeoutError:
            return None
        return dict(line.split("=", 1) for line in text.splitlines())

    def news(self):
        while (message := self.hear()) == FED:
            pass
        return message

    def falls_silent(self):
        """It may first hear what was already on its way."""
        return any(self.hear(LOOKS_SECONDS) is None for _ in range(100))


@pytest.fixture
def manager(request):
    listener = Manager(f"@tensord-test-{os.getpid()}-{id(request)}")
    with listener.socket:
        yield listener


def test_a_start_two_reloads_and_a_drain(tmp_path):
    manager, config = Manager(f"{tmp_path}/notify"), tmp_path / "tensord.yaml"
    config.write_text("device: cpu")
    with manager.socket, Daemon("--config", config, env=manager.env | WATCHDOG) as daemon:
        assert manager.hear() == {"READY": "1", "STATUS": "Serving on cpu"}
        assert [manager.hear() for _ in range(3)] == [FED] * 3
        for text, logged in (("device: cpu", "reloaded the"), ("mistake: 1", "kept the old")):
            config.write_text(text)
            before = time.monotonic_ns() // 1000
            daemon.process.send_signal(signal.SIGHUP)
            reloading = manager.news()
            assert before <= int(reloading.pop("MONOTONIC_USEC")) <= time.monotonic_ns() // 1000
            assert (reloading, manager.news()) == ({"RELOADING": "1"}, {"READY": "1"})
            assert logged in daemon.log()
        daemon.process.terminate()
        assert manager.news() == {"STOPPING": "1", "STATUS": "Draining"}


def test_it_is_ready_only_once_the_models_are_loaded(manager, tmp_path):
    puppet, log = Puppet(tmp_path), tmp_path / "log"
    save_model(tmp_path / "models", "lookup", lookup_model(np.ones((2, 3), "f4")))
    puppet.forget_launches()
    puppet.order("hold-copies")
    command = [TENSORD, "--models", tmp_path / "models", "--listen", "127.0.0.1:0"]
    env = os.environ | puppet.env | manager.env | WATCHDOG
    with log.open("w") as sink, subprocess.Popen(command, env=env, stderr=sink) as process:
        try:
            wait_until(lambda: any("copy" in line for line in puppet.launches()), "the weights")
            process.send_signal(signal.SIGHUP)
            wait_until(lambda: "reloaded" in log.read_text(), "the reload")
            assert manager.hear(LOOKS_SECONDS) is None
            puppet.lift("hold-copies")
            assert manager.hear()["READY"] == "1"
        finally:
            process.kill()


@contextlib.contextmanager
def halted(thread):
    seize, interrupt, detach, any_child = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(seize, thread, None, None):
        pytest.skip("ptrace is not allowed here")
    ptrace(interrupt, thread, None, None)
    os.waitpid(thread, any_child)
    try:
        yield
    finally:
        ptrace(detach, thread, None, None)


def test_one_stuck_network_thread_starves_the_watchdog(manager):
    with Daemon("--device", "cpu", "--threads", 8, env=manager.env | WATCHDOG) as daemon:
        names = Path(f"/proc/{daemon.process.pid}/task").glob("*/comm")
        _, second, *_ = (int(n.parent.name) for n in names if n.read_text() == "td-network\n")
        assert manager.news()["READY"] == "1"
        with halted(second):
            assert manager.falls_silent()
        assert manager.hear() == FED


def test_a_restart_after_a_gpu_fault_gets_time_and_no_device_starves_it(manager, tmp_path):
    puppet = Puppet(tmp_path)
    with Daemon("--device", "cuda:0", env=puppet.env | manager.env | WATCHDOG) as daemon:
        assert manager.news()["READY"] == "1"
        for lasting in (False, True):
            puppet.order("fault" if lasting else "fault-once")
            with Client(daemon.address) as client:
                call = client.start(request("relu", np.ones(1, "f4"), device="cuda:0"))
                assert manager.news() == {"WATCHDOG_USEC": "900000000"}
                assert refusal(call)[0] == "UNAVAILABLE"
            assert manager.news()["STATUS"] == "Restarting after a GPU fault"
            assert manager.hear() == WATCHDOG
            assert manager.hear()["READY"] == "1"
            assert manager.hear(LOOKS_SECONDS) is None if lasting else manager.hear() == FED


@pytest.mark.parametrize(
    "env", [{}, {"WATCHDOG_USEC": "-5"}, WATCHDOG | {"WATCHDOG_PID": "1"}], ids=str
)
def test_no_watchdog_is_fed_that_is_not_its_own(manager, env):
    with Daemon("--device", "cpu", env=manager.env | env):
        assert manager.hear()["READY"] == "1"
        assert manager.hear(LOOKS_SECONDS) is None


@pytest.mark.parametrize("name", ["{}/absent", "relative", "{}/" + "x" * 200])
def test_a_socket_that_cannot_be_used_costs_one_warning(name, tmp_path):
    with Daemon("--device", "cpu", env={"NOTIFY_SOCKET": name.format(tmp_path)}) as daemon:
        assert daemon.stop() == 0
        assert daemon.log().count("cannot write to NOTIFY_SOCKET") == 1


def test_a_private_daemon_does_not_speak_for_its_application(manager, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", manager.env["NOTIFY_SOCKET"])
    monkeypatch.setenv("TENSORD_EXECUTABLE", str(TENSORD))
    tensord.local("--device", "cpu").close()
    assert manager.hear(0.01) is None
