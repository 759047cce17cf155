"""libtensord's C tests of resident tensors, programs, streams and shared memory."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time

import pytest
from harness.daemon import BUILD, ROOT, Daemon
from harness.flaky import Flaky
from harness.freezer import freeze, frozen, thaw
from harness.mock import Mock, Stall, stock_messages
from harness.tenants import new_token, sha256


class Stage:
    """A daemon on a Unix socket, and what a C test can order to be done to it."""

    def __init__(self, stack, *flags):
        self.stack = stack
        self.path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/socket"
        self.flags = ("--device", "cpu", "--listen", f"unix:{self.path}", *flags)
        self.daemon = stack.enter_context(Daemon(*self.flags))
        self.refused = 0

    def end(self):
        assert self.daemon.stop() == 0

    def start(self):
        self.daemon = self.stack.enter_context(Daemon(*self.flags))

    def restart(self):
        self.end()
        self.start()

    def refuse_regions(self):
        os.unlink(f"{self.path}.shm")
        listener = self.stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(f"{self.path}.shm")
        listener.listen()

        def serve():
            with contextlib.suppress(OSError):
                while True:
                    with listener.accept()[0] as link:
                        link.recv(64)
                        self.refused += 1
                        link.send(b"error OUT_OF_MEMORY: no room")

        threading.Thread(target=serve).start()
        self.stack.callback(listener.shutdown, socket.SHUT_RDWR)

    def run(self, program, *arguments, relay=None):
        def stop_the_client():
            with frozen(test):
                time.sleep(1.3)

        deeds = {
            "restart the daemon": self.restart,
            "end the daemon": self.end,
            "start the daemon": self.start,
            "stop the daemon": lambda: freeze(self.daemon.process),
            "continue the daemon": lambda: thaw(self.daemon.process),
            "stop the client for 1.3 s": stop_the_client,
            "refuse regions": self.refuse_regions,
            "remove the socket": lambda: os.unlink(f"{self.path}.shm"),
        }
        command = [BUILD / "testbin" / program, self.daemon.address, *arguments]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as test:
            watchdog = threading.Timer(120, test.kill)
            watchdog.start()
            self.stack.callback(watchdog.cancel)
            for line in map(bytes.decode, test.stdout):
                print(line, end="")
                if line.startswith("order: fail "):
                    relay.fail(*line.split()[2:])
                elif line.startswith("order: "):
                    deeds[line.removeprefix("order: ").strip()]()
                if line.startswith("order: "):
                    os.write(test.stdin.fileno(), b"\n")
        assert test.returncode == 0


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


def broken_get(message, _context):
    messages = stock_messages()
    name = messages.GetRequest.FromString(message).tensor.name
    info = None if name == "bare" else messages.TensorInfo(dtype="i32", bytes=4)
    chunk = bytes(5 if name == "long" else 3)
    return messages.GetReply(info=info, chunk=chunk).SerializeToString()


@pytest.mark.parametrize("max_message", ["128M", "256K"])
def test_resident_tensors_and_sessions(stack, max_message):
    stage = Stage(stack, "--max-message", max_message)
    os.unlink(f"{stage.path}.shm")  # These are tests of chunks.
    stage.run("resident_api_test", stack.enter_context(Mock(broken_get)).address)


def test_programs(stack):
    Stage(stack).run("program_api_test")


def test_streams(stack):
    def answer(message, context):
        if b"stall" in message:
            return Stall()(message, context)
        if b"other" in message:
            return stock_messages().StreamReply(id=99, reply={}).SerializeToString()
        return b"" if message else stock_messages().Session(lease_seconds=600).SerializeToString()

    Stage(stack).run("stream_api_test", stack.enter_context(Mock(answer)).address)


def test_shared_memory(stack, tmp_path, monkeypatch):
    """As a tenant, whose token must also reach the shared-memory socket."""
    token, config = new_token(), tmp_path / "tensord.yaml"
    config.write_text(f"tenants: [{{name: ann, token_sha256: {sha256(token)}}}]")
    monkeypatch.setenv("TENSORD_TOKEN", token)
    stage = Stage(stack, "--listen", "127.0.0.1:0", "--max-message", "4M", "--config", config)
    stage.run("shared_api_test", stage.daemon.addresses[1])
    assert stage.refused


@pytest.mark.parametrize("group", ["quick", pytest.param("slow", marks=pytest.mark.slow)])
def test_retries_and_a_frozen_daemon(stack, daemon, group):
    stage, relay = (
        Stage(stack, "--listen", "127.0.0.1:0"),
        stack.enter_context(Flaky(daemon.address)),
    )
    stack.callback(lambda: thaw(stage.daemon.process))
    stage.run("retry_api_test", stage.daemon.addresses[1], relay.address, group, relay=relay)


def test_the_benchmarks_loads_get_right_answers(stack, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests" / "bench")  # As it is for a script there.
    from bench.resident import COMPARISONS, drive

    address = Stage(stack).daemon.address
    loads = [(load, work[2]) for work, loads in COMPARISONS for load, _, _ in loads]
    for load, size in [*loads, ("round-trip", 2 << 20), ("put-preshared", 2 << 20)]:
        assert drive(load, address, min(size, 2 << 20), 0.01, "default") > 0
