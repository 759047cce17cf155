"""Sessions and their leases."""

import math
import subprocess
import sys
import time

import numpy as np
import pytest
from harness.daemon import ROOT, Daemon
from harness.resident import ENTRY, Upload, User, failure, header, noise
from harness.stock import MIB, refusal, wait_until

EXPIRED = ("NOT_FOUND", "SESSION_EXPIRED")


@pytest.fixture
def server():
    with Daemon("--device", "cpu") as running:
        yield running


@pytest.fixture
def onlooker(server):
    with User(server.address, None, "") as client:
        yield client


def test_the_lease_that_is_granted(server):
    with User(server.address, None) as user:
        for asked, granted in (0, 600), (1e-9, 0.1), (math.inf, 86400), (2.5, 2.5):
            assert user.ask("OpenSession", lease_seconds=asked).lease_seconds == granted
        renewed = user.ask("RenewSession")
        assert (renewed.lease_seconds, renewed.device) == (2.5, "cpu")
        assert renewed.limits == user.status().limits
        for asked in -1, math.nan:
            assert "must be 0 or more" in failure(user.ask, "OpenSession", lease_seconds=asked)[2]
        assert failure(user.ask, "OpenSession", device="cuda:3")[1] == "NO_DEVICE"
        assert user.status().sessions == 1


def test_only_handles_need_a_session(server, onlooker):
    with User(server.address, None) as unopened:
        for user in onlooker, unopened:
            user.put("w", noise(9))
            assert np.array_equal(user.get("w"), noise(9))
            assert user.listing() == ["w"]
            user.free("w")
        assert failure(unopened.put, 1, noise(1))[:2] == failure(unopened.get, 1)[:2] == EXPIRED
        assert failure(unopened.ask, "RenewSession")[:2] == EXPIRED
        unopened.free(1, missing_ok=True)
        unopened.ask("CloseSession")
    assert "tensord-session header" in failure(onlooker.put, 1, noise(1))[2]
    assert "tensord-session header" in failure(onlooker.ask, "OpenSession")[2]
    for session in "abc", "g" * 32, "0" * 33:
        with User(server.address, None, session) as user:
            assert "is not a session id" in failure(user.listing)[2]
            assert "is not a session id" in failure(user.put, "w", noise(1))[2]


def test_a_session_survives_its_connection_and_names_survive_the_session(server):
    with User(server.address) as first:
        first.put(1, noise(MIB))
        first.put("w", noise(7))
    with User(server.address, None, first.session.upper()) as second:
        assert np.array_equal(second.get(1), noise(MIB))
        second.ask("CloseSession")
        assert (second.listing(), second.used(), second.status().sessions) == (["w"], 7 + ENTRY, 0)
        assert failure(second.get, 1)[:2] == EXPIRED


def test_a_lease_runs_out_unless_the_session_is_used(server, onlooker):
    with User(server.address) as idle, User(server.address, 1) as busy:
        idle.put(1, noise(MIB))
        idle.ask("OpenSession", lease_seconds=0.2)
        upload = Upload(busy, header(1, 15))
        for _ in range(15):
            upload.send(chunk=b"x")
            time.sleep(0.1)
        upload.end()
        assert (onlooker.used(), onlooker.status().sessions) == (15 + ENTRY, 1)
        assert failure(idle.get, 1)[:2] == EXPIRED
        idle.ask("OpenSession")
        assert "an earlier lease ran out" in failure(idle.get, 1)[2]


def test_stalled_transfers_end_with_the_lease(server, onlooker):
    with User(server.address) as user:
        user.put(1, noise(64 * MIB))
        upload, replies = Upload(user, header("w", MIB), {"chunk": b"x"}), user.start_get(1)
        next(replies)
        wait_until(lambda: onlooker.used() > 65 * MIB, "the reservation")
        user.ask("OpenSession", lease_seconds=0.2)
        assert refusal(upload.future) == (*EXPIRED, "the session has ended: its lease ran out")
        onlooker.assert_settled()
        code, _, message = failure(list, replies)
        assert (code, message) == ("NOT_FOUND", "the session has ended: its lease ran out")


def test_a_handle_from_before_a_restart_is_not_found(tmp_path):
    flags = ("--device", "cpu", "--listen", f"unix:{tmp_path}/s")
    with Daemon(*flags) as before, User(before.address) as user:
        user.put(1, noise(8))
    with Daemon(*flags) as after, User(after.address) as other:
        other.put(1, noise(9))
        with User(after.address, None, user.session) as returning:
            code, reason, message = failure(returning.get, 1)
            assert (code, reason) == EXPIRED
            assert "restarted" in message
            returning.ask("OpenSession")
            assert failure(returning.get, 1)[:2] == ("NOT_FOUND", "UNKNOWN_TENSOR")


CROWD = """
import sys
from harness.resident import User, noise
users = [User(sys.argv[1]) for _ in range(100)]
for user in users:
    user.put(1, noise(1 << 20))
print("stored", flush=True)
sys.stdin.readline()
for user in users:
    user.ask("OpenSession", lease_seconds=1)
print("leased", flush=True)
sys.stdin.readline()
"""


def test_use_returns_after_a_hundred_clients_are_killed(server, onlooker):
    onlooker.put("w", noise(100))
    before = onlooker.device()
    command = [sys.executable, "-c", CROWD, server.address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT / "tests", text=True, **pipes) as crowd:
        try:
            assert crowd.stdout.readline() == "stored\n"
            assert onlooker.used() == before.memory_used + 100 * (MIB + ENTRY)
            assert onlooker.status().sessions == 100
            print(file=crowd.stdin, flush=True)
            assert crowd.stdout.readline() == "leased\n"
        finally:
            crowd.kill()
    wait_until(lambda: onlooker.device() == before, "the leases to end")
    assert onlooker.status().sessions == 0
