"""Fails the 1st, 2nd, ... Nth call of a kind during a request, and checks what is left."""

import itertools
import re
import socket
import subprocess
import time
from collections import Counter

import grpc
import pytest
import safetensors.numpy
from fault.errands.visit import Visit
from fault.member import TIMEOUT, Member, Refused, charges, descriptors, refusal_of
from harness.daemon import BUILD
from harness.tenants import SharedDaemon

FAULTY = BUILD / "testbin" / "tensord_faulty"
MODULE = BUILD / "lib" / "tensord" / "libtensord_cuda_faulty.so"
TENANTS = {"ann": {"memory": "256M"}, "root": {"admin": True}}
needs_standin = pytest.mark.skipif(not MODULE.exists(), reason="the CUDA module was not built")

# What a client may be told for each kind of fault: "CODE REASON: message".
NO_MEMORY = r"RESOURCE_EXHAUSTED OUT_OF_MEMORY: .*(memory|no room)"
# HTTP and the shared-memory socket hang up when there is no memory even to say so.
CLEAR_ERRORS = {
    "memory": rf"{NO_MEMORY}|HTTP 429 OUT_OF_MEMORY: .*memory|HUNG_UP",
    "disk": r"(RESOURCE_EXHAUSTED DISK|\w+ \w+: cannot load the model).*No space left on device",
    "short": r"(?!)",
    "device-memory": rf"{NO_MEMORY}|INTERNAL INTERNAL: a GPU kernel did not compile",
    "device-error": rf"{NO_MEMORY}|INTERNAL INTERNAL: .*(cuda:0 failed while|a GPU kernel did not)",
}


def with_names(text):
    """Turns each FILE+OFFSET into its function's name."""

    def name(place):
        command = ["addr2line", "-f", "-e", *place.groups()]
        return subprocess.run(command, capture_output=True, text=True).stdout.split("\n")[0]

    return re.sub(r"(/[^\s']+)\+(0x[0-9a-f]+)", name, text)


def assert_no_leak(log):
    leaks = [line for line in log.splitlines() if line.startswith("leaked ")]
    assert not leaks, with_names("\n".join(leaks))


def settles(look, expected, what):
    """A call's memory goes a little after its reply."""
    deadline, pause = time.monotonic() + 20, 0.0002
    while (seen := look()) != expected:
        assert time.monotonic() < deadline, with_names(f"{what}: {seen}, and not {expected}")
        time.sleep(pause := min(pause * 2, 0.1))


class FaultyDaemon(SharedDaemon):
    """See injector/injector.h. It must hold nothing at its exit."""

    def __init__(self, folder, *flags, gpu=False, fault=None, **options):
        self.folder = folder
        env = {"TENSORD_FAULT_SOCKET": str(folder / "control"), "TENSORD_CUDA_MODULE": str(MODULE)}
        env |= {"TENSORD_FAULT": fault} if fault else {}
        flags = ("--listen", f"unix:{folder}/socket", "--threads", 2, "--device", "cpu", *flags)
        flags += ("--http", "127.0.0.1:0", "--state-dir", folder / "state")
        flags += ("--device", "cuda:0", "--kernel-cache", folder / "kernels") if gpu else ()
        super().__init__(TENANTS, *flags, program=FAULTY, env=env, **options)
        self._control = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._control.bind("")
        self._control.settimeout(TIMEOUT)

    def member(self, name):
        return Member(self.address, self.tokens[name], http=self.http)

    def command(self, text):
        self._control.sendto(text.encode(), str(self.folder / "control"))
        return self._control.recv(1 << 16).decode().removeprefix("ok\n")

    def census(self):
        lines = (line.split(" ", 1) for line in self.command("census").splitlines())
        held = Counter({name: int(amount) for amount, name in lines})
        held["descriptors"] = descriptors(self.process.pid)
        return held

    def __exit__(self, error_type, *rest):
        self._control.close()
        self.stop()
        log = self.log()
        if error_type:
            print(log[-4000:])
        super().__exit__(error_type, *rest)
        if not error_type:
            assert_no_leak(log)


class Sweep:
    """`struck` counts the calls that were made to fail, and `refused` the errors."""

    def __init__(self, daemon, member, admin, idle=None):
        """`idle` has the charges that are there with no request: those of models."""
        self._idle = idle or {}
        self.daemon, self.member, self.admin = daemon, member, admin
        self.struck, self.refused, self.covered = Counter(), 0, set()

    def _tensors(self, *, disk_may_differ=False):
        """All that the member has. The durable ones must be just what is on disk."""
        try:
            listed = self.member.ask("List").tensors
        except grpc.RpcError as error:
            assert refusal_of(error)[1] == "SESSION_EXPIRED"
            return {}
        keys = {info.ref.name or info.ref.handle: info.durable for info in listed}
        contents = {key: self.member.get(key).tobytes() for key in keys}
        durable = sorted(contents[key] for key in keys if keys[key])
        assert disk_may_differ or self._on_disk() == durable, (
            "a restart would change the durable tensors"
        )
        return {key: hash(content) for key, content in contents.items()}

    def _on_disk(self):
        """Only a disk that fails may be left with a file that a restart would not load."""
        found = []
        for path in (self.daemon.folder / "state" / "tensors").iterdir():
            if path.suffix in (".tensord-partial", ".damaged-1") and self._kind == "disk":
                path.unlink()
            else:
                assert path.suffix == ".safetensors"
                found += [array.tobytes() for array in safetensors.numpy.load_file(path).values()]
        return sorted(found)

    def _charges(self):
        return charges(self.admin.status())

    def _attempt(self, request):
        """A request that fails must say why, change nothing, and work the next time."""
        daemon = self.daemon
        tensors = self._tensors()
        before = self._settled_charges()
        if self._cold:
            daemon.command("chill")
        self.member.called.clear()
        daemon.command(f"arm {self._kind} {self._number} {int(self._lasting)}")
        try:
            answer, told = request(), None
        except (grpc.RpcError, Refused) as error:
            told = "{} {}: {}".format(*refusal_of(error))
        finally:
            call = daemon.command("disarm").strip()
            self.covered |= self.member.called
            if call != "none":
                self._calls.append(call)
        if not told:
            self._tensors()
            return answer
        assert call != "none" and re.match(CLEAR_ERRORS[self._kind], told), told
        self.refused += 1
        # On a disk that stays broken a change cannot always be taken back, and the log says so.
        stuck = self._lasting and "could not be undone" in daemon.log()[-1000:]
        assert self._tensors(disk_may_differ=stuck) == tensors, f"{told}, yet the tensors changed"
        settles(self._charges, before, f"{told}, and the accounts are")
        answer = request()
        self._tensors()
        return answer

    def _settled_charges(self):
        def in_transit():
            self._status = self.admin.status()
            return sum(d.queued + d.running for d in self._status.devices)

        settles(in_transit, 0, "the jobs are")
        return charges(self._status)

    def _visit(self, errand, device, **attempt):
        with Visit(self.member, device, **attempt) as visit:
            errand.run(visit)
        settles(self._charges, self._idle, "the accounts are")

    def run(self, errand, device, kind, *, cold, lasting):
        """Goes on until the errand needs fewer calls than the one that would fail."""
        self._kind, self._cold, self._lasting = kind, cold, lasting
        self._visit(errand, device)
        for self._number in itertools.count(1):
            held, self._calls = self.daemon.census(), []
            try:
                self._visit(errand, device, attempt=self._attempt)
                # A cold request fills caches. What it leaks is found at the daemon's exit.
                settles(lambda held=held: self._growth(held), {}, "the daemon gained")
            except BaseException as error:
                where = f"{kind} call {self._number}, {cold=}, {lasting=}: {self._calls}"
                error.add_note(with_names(where))
                raise
            if not self._calls:
                return
            self.struck.update(self._calls)

    def _growth(self, held):
        gained = self.daemon.census() - held
        return {name: n for name, n in gained.items() if name == "descriptors" or not self._cold}
