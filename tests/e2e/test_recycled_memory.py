"""Memory that the pools hand out again never shows what it held, and idle memory goes back."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
from harness.daemon import BUILD, Daemon
from harness.marks import plain_build_only
from harness.programs import Runner, at, keep, node, results
from harness.puppet import Puppet
from harness.resident import Region, Upload, failure, header
from harness.stock import MIB, process_mib, wait_until
from harness.team import Member, file_of
from harness.tenants import SharedDaemon

STANDIN = BUILD / "lib" / "tensord" / "libtensord_cuda_standin.so"
SECRET = 0xA5


@pytest.fixture(scope="module", params=["cpu", "cuda:0"])
def team(request, tmp_path_factory):
    """The CUDA module's own pools, of pinned and device memory, run on its stand-in."""
    if request.param != "cpu" and not STANDIN.exists():
        pytest.skip("the CUDA module was not built")
    folder = tmp_path_factory.mktemp("recycled")
    flags = ("--device", request.param, "--listen", f"unix:{folder}/s", "--state-dir", folder)
    env = {"TENSORD_CUDA_MODULE": str(STANDIN)}
    with SharedDaemon({"ann": {}, "bob": {}}, *flags, env=env, timeout=300) as daemon:
        yield Member(daemon, "ann"), Member(daemon, "bob"), folder


def leave_secrets(user, size):
    """In as many buffers, of each kind, as one request below takes."""
    secret = np.full(size, SECRET, "u1")
    for handle in (1, 2, 3):
        user.put(handle, secret)
    user.get(1)
    user.run([secret, secret], node("div", 0, 1), outputs=[0, 1])
    user.free(1, 2, 3)


# From malloc, from a pool, and more than a pinned lane. None fills its buffer's last page.
@pytest.mark.parametrize("size", [1001, 100_001, 2 * MIB + 1])
def test_nothing_shows_an_earlier_tenants_bytes(team, size):
    ann, bob, state = team
    zeros = np.zeros(size, "u1")

    leave_secrets(ann, size)
    assert "stopped short" in failure(bob.upload, header("w", size))[2]
    assert "stopped short" in failure(bob.upload, header(1, size), {"chunk": b"x"})[2]
    upload = Upload(bob, header("w", size, durable=True), {"chunk": bytes(size - 1)})
    wait_until(lambda: sum(d.memory_used for d in bob.own().devices) >= size, "the upload")
    assert failure(bob.get, "w")[1] == "UNKNOWN_TENSOR"
    upload.future.cancel()
    wait_until(lambda: not any(d.memory_used for d in bob.own().devices), "the upload to end")
    assert (bob.listing(), list((state / "tensors").iterdir())) == ([], [])

    leave_secrets(ann, size)
    region = Region(bob, size + 64)
    outputs = [keep(2, "w"), {"value": 2, "into": region.part(0, size + 64)}, 2]
    assert failure(bob.run, [zeros, zeros], node("div", 0, 1), outputs=outputs)[1] == "ARITHMETIC"
    assert bob.listing() == []
    assert SECRET not in region.array

    # No input element leads to these, so a loop over the input would leave them unwritten.
    leave_secrets(ann, size)
    empty = np.zeros((size, 0), "u1")
    reply = bob.run([empty], node("any", 0, axis=1), outputs=[1, keep(1, 1)])
    assert reply.outputs[0].data == bob.get(1).tobytes() == zeros.tobytes()

    leave_secrets(ann, size)
    bob.put("w", zeros[:-1], chunk=65537, durable=True)
    list(bob.start_get("w", into=region.part(0, size + 64)))
    assert SECRET not in region.array
    assert results(bob.run([at("w")]))[0].tobytes() == bytes(size - 1)
    assert SECRET not in file_of(state, "w", "bob").read_bytes()
    bob.free(1, "w")
    region.link.close()


@contextmanager
def calling(address, device):
    """Each call is large enough to count as freeing memory, so the daemon is never at rest."""
    done = threading.Event()

    def call():
        with Runner(address, None) as user:
            while not done.wait(0.05):
                user.run([np.ones(MIB // 8, "u1")], node("abs", 0), device=device)

    thread = threading.Thread(target=call)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        done.set()
        thread.join()


@plain_build_only
def test_idle_memory_goes_back_while_small_calls_go_on(tmp_path):
    """A puppet GPU's memory is the process's own, so the size of that shows both kinds."""
    with Daemon(env=Puppet(tmp_path).env) as daemon, Runner(daemon.address) as user:
        pid = daemon.process.pid
        with calling(daemon.address, "cpu"), calling(daemon.address, "cuda:0"):
            fresh = process_mib(pid)
            for handle, device in enumerate(("cpu", "cuda:0"), 1):
                user.put(handle, np.ones(64 * MIB, "u1"), device=device)
            assert process_mib(pid) > fresh + 120
            user.free(1, 2)
            wait_until(lambda: process_mib(pid) < fresh + 32, "idle memory to be given back")
