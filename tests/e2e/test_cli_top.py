"""tensorctl top and evict, and the tenants in status."""

import re
import signal
import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon
from harness.freezer import frozen
from harness.screen import DOWN, END, Screen
from harness.tenants import SharedDaemon
from harness.tensorctl import Tensorctl
from harness.watch import failure

TOP = ("top", "--interval", "50ms")


@pytest.fixture(scope="module")
def box():
    tenants = {"ops": {"admin": True}, "ann": {"weight": 3}, "bob": {}}
    with SharedDaemon(tenants, "--device", "cpu") as daemon:
        yield daemon


def as_tenant(box, name, **env):
    return Tensorctl(box.address, TENSORD_TOKEN=box.tokens[name], **env)


@contextmanager
def holding(box, name, mib):
    """An array, in a session of its own."""
    with tensord.connect(box.address, token=box.tokens[name]) as client:
        array = client.put(np.zeros(mib << 20, "u1"))
        yield array


@contextmanager
def calling(box, name):
    done = threading.Event()

    def work():
        with tensord.connect(box.address, token=box.tokens[name]) as client:
            while not done.wait(0.002):
                client.call("sum", np.ones(100))

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        done.set()
        worker.join()


def test_json_has_rates_that_match_the_counters(box):
    with holding(box, "ann", 1), holding(box, "bob", 2), calling(box, "ann"):
        before = as_tenant(box, "ops").json("status")
        shot = as_tenant(box, "ops").json("top", "--interval", "1s")
    ann, bob = (next(t for t in shot["tenants"] if t["name"] == name) for name in ("ann", "bob"))
    assert shot["interval_seconds"] >= 1
    calls = ann["requests_per_second"] * shot["interval_seconds"]
    assert calls == pytest.approx(round(calls))
    assert 0 < round(calls) <= shot["requests"] - before["requests"]
    assert ann["devices"][0]["busy"] > 0 == bob["devices"][0]["busy"]
    held = [(session["tenant"], session["tensor_bytes"]) for session in shot["sessions"]]
    assert held == [("bob", 2 << 20), ("ann", 1 << 20)]


def test_a_pipe_gets_one_snapshot_of_what_the_tenant_may_see(box):
    with holding(box, "ann", 1), holding(box, "bob", 2):
        everything, own = (as_tenant(box, name)(*TOP) for name in ("ops", "ann"))
    assert "\x1b" not in everything
    assert re.search(r"^ *\d+  bob +2 MiB ", everything, re.M)
    assert re.search(r"^ann +0% +0 +0 +0\.0 +0\.0 +1.* MiB +3 +1 ", own, re.M)
    assert "bob" not in own


def test_status_shows_an_admin_the_tenants(box):
    assert "ann       tenant of weight 3" in as_tenant(box, "ops")("status")
    own = as_tenant(box, "bob")("status")
    assert "tenant    bob" in own
    assert "ann" not in own


def test_evict_is_for_admins(box):
    ops = as_tenant(box, "ops")
    with holding(box, "ann", 1) as array:
        (number,) = (session["number"] for session in ops.json(*TOP)["sessions"])
        assert "PERMISSION_DENIED" in as_tenant(box, "bob").fails("evict", number)
        assert ops.json("evict", number) == {"evicted": number}
        assert failure(lambda: np.asarray(array))[1] == "SESSION_EXPIRED"
    assert "NOT_FOUND" in ops.fails("evict", number)
    assert "the session's number" in ops.fails("evict", "ann", status=2)


def test_an_admin_evicts_the_selected_session_after_saying_yes(box):
    with (
        holding(box, "ann", 2) as kept,
        holding(box, "bob", 1) as evicted,
        Screen(as_tenant(box, "ops"), *TOP) as screen,
    ):
        screen.until("2 sessions")
        screen.type("e")
        screen.until("Select a session first")
        screen.type(DOWN + "e")
        screen.until(" of ann? (y/n)")
        screen.type("n" + DOWN + "e")
        screen.until(" of bob? (y/n)")
        with holding(box, "ann", 3):  # The rows shift under the question.
            screen.until("3 sessions")
            screen.type("y")
            screen.until("was evicted")
        assert failure(lambda: np.asarray(evicted))[1] == "SESSION_EXPIRED"
        assert np.asarray(kept).size == 2 << 20
        screen.type("q")
        screen.ends_with(0)


def test_another_tenant_only_watches(box):
    with holding(box, "ann", 1), Screen(as_tenant(box, "ann"), *TOP) as screen:
        assert "evict" not in screen.until("q quit")
        screen.type(DOWN + "e")
        screen.until("Only an admin may evict")
        screen.process.send_signal(signal.SIGINT)
        screen.ends_with(-signal.SIGINT)


def test_any_size_of_terminal_will_do(box):
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(holding(box, "ann", 1))
        screen = stack.enter_context(Screen(as_tenant(box, "ops"), *TOP, rows=12, columns=30))
        small = screen.until("q quit")
        assert all(heading in small for heading in ("DEVICE", "TENANT", "sessions 1-1 of 8"))
        assert "WEIGHT" not in small
        screen.type(END)
        screen.until(lambda text: re.search(r"sessions \d-8 of 8", text))
        screen.resize(1, 4)
        screen.until(lambda text: text.startswith("q q"))
        screen.resize(40, 120)
        screen.until(lambda text: "LEASE" in text and " of 8" not in text)
        screen.type("q")
        screen.ends_with(0)


def test_it_outlasts_a_daemon_that_hangs_or_goes(tmp_path):
    flags = ("--device", "cpu", "--listen", f"unix:{tmp_path}/socket")
    with ExitStack() as stack:
        with Daemon(*flags) as daemon:
            screen = stack.enter_context(Screen(Tensorctl(daemon.address), *TOP, "--timeout", "1s"))
            screen.until("q quit")
            with frozen(daemon.process):
                assert "DEVICE" in screen.until("Out of date")
            screen.until("q quit")
        screen.until("Out of date")
        with Daemon(*flags):
            screen.until("q quit")
        screen.type("q")
        screen.ends_with(0)


@pytest.mark.parametrize("kind", ["dumb", "no-such-terminal"])
def test_a_terminal_with_no_cursor_gets_a_snapshot(box, kind):
    with Screen(as_tenant(box, "ops", TERM=kind), *TOP) as screen:
        screen.ends_with(0)
        assert "TENANT" in screen.text()


def test_a_first_look_that_fails_is_an_error(box):
    with Screen(Tensorctl(box.address), *TOP) as screen:
        screen.ends_with(1)
        assert "UNAUTHENTICATED" in screen.text()
