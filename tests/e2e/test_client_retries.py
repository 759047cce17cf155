"""What tensorctl and Python send again, and what they do not. retry_api_test.c has more of C."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon
from harness.flaky import Flaky
from harness.freezer import frozen
from harness.puppet import Puppet
from harness.stock import wait_until
from harness.tensorctl import Tensorctl
from tensord import _retry

DOUBT = "may or may not have taken effect"
BUSY = ["QUEUE_FULL", "always"]
LARGE = np.arange(3 << 18, dtype="f4")


@pytest.fixture(scope="module")
def own():
    with Daemon("--device", "cpu") as running:
        yield running


@pytest.fixture
def flaky(own):
    with Flaky(own.address) as relay:
        yield relay


@pytest.fixture
def td(flaky):
    with tensord.connect(flaky.address) as client:
        yield client


@pytest.fixture
def direct(own):
    with tensord.connect(own.address) as client:
        yield client
        client.rm(*(each.name for each in client.ls() if each.name))


@pytest.fixture
def ctl(flaky, tmp_path):
    return Tensorctl(flaky.address, tmp_path)


@pytest.fixture(params=["tensorctl", "python"])
def attempt(request, ctl, td):
    """Does one deed with either client, and gives its error message or ""."""
    deeds = {
        "Call": ("run add 1 2", lambda: td.call("add", 1, 2)),
        "Status": ("status", td.status),
        "List": ("ls", td.ls),
        "Get": ("get w", lambda: td.get("w")),
        "Put": ("put w [2]", lambda: td.put([2], name="w")),
        "Copy": ("move w cpu", lambda: td.move("w", "cpu")),
        "Free": ("rm w", lambda: td.rm("w")),
        "EvictSession": ("evict 999", lambda: td.evict(999)),
    }

    def do(method):
        words, work = deeds[method]
        if request.param == "tensorctl":
            with ctl.start(*words.split()) as process:
                err = process.communicate(timeout=60)[1].decode()
            assert process.returncode == bool(err)
            return err
        try:
            work()
        except tensord.Error as error:
            return f"{error.reason} {error}"
        return ""

    return do


def test_a_call_that_was_refused_for_now_is_sent_again(attempt, flaky, direct):
    direct.put([1], name="w")
    for method, way in [
        ("Call", "QUEUE_FULL"),
        ("Put", "DRAINING"),
        ("Copy", "UNAVAILABLE"),
        ("Get", "DRAINING"),
        ("Free", "QUEUE_FULL"),
    ]:
        flaky.fail(method, way)
        assert (attempt(method), flaky.tries[method]) == ("", 2), method
    assert direct.ls("w") == []


def test_what_a_pause_would_not_mend_is_reported_at_once(attempt, flaky):
    for way in ("QUOTA", "OUT_OF_MEMORY", "DISK", "DEVICE_FAULT"):
        flaky.fail("Call", way)
        assert way in attempt("Call") and flaky.tries["Call"] == 1
    flaky.fail("EvictSession", "DRAINING")
    assert "DRAINING" in attempt("EvictSession") and flaky.tries["EvictSession"] == 1


def test_a_call_that_changes_nothing_outlasts_a_lost_reply(attempt, flaky, direct):
    direct.put([1], name="w")
    for method in ("Call", "Status", "List", "Get"):
        flaky.fail(method, "lose")
        assert (attempt(method), flaky.tries[method]) == ("", 2), method


def test_a_change_to_a_name_never_undoes_a_later_one(attempt, flaky, direct):
    flaky.meanwhile = lambda: direct.put([3], name="w")
    for method in ("Put", "Free", "Copy"):
        flaky.fail(method, "lose")
        assert DOUBT in attempt(method) and flaky.tries[method] == 1
        assert direct.get("w").tolist() == [3]


def test_a_kept_name_is_updated_once(ctl, flaky, direct):
    direct.put([1], name="w")
    flaky.fail("Call", "QUEUE_FULL", "lose")
    assert DOUBT in ctl.fails("run", "add", "@w", "1", "--keep", "w")
    assert direct.get("w").tolist() == [2]


def test_python_arrays_outlast_lost_replies_and_leave_no_second_copy(td, flaky):
    flaky.fail("OpenSession", "lose")
    flaky.fail("Put", "lose", "drop")
    flaky.fail("Run", "lose")
    flaky.fail("Get", "cut")
    x = td.put(LARGE)
    y = (x + 1).keep()
    assert np.array_equal(y.numpy(), LARGE + 1)
    assert [flaky.tries[each] for each in ("Put", "Run", "Get")] == [3, 2, 2]
    assert len(td.ls()) == 2


def test_tensorctl_sends_a_piped_tensor_again_only_while_it_has_all_of_it(ctl, flaky, direct):
    for array, tries in [(LARGE, 2), (np.tile(LARGE, 2), 1)]:
        np.save(ctl.folder / "a.npy", array)
        flaky.fail("Put", "QUEUE_FULL")
        ctl("put", "w", "-", feed=(ctl.folder / "a.npy").read_bytes(), status=2 - tries)
        assert flaky.tries["Put"] == tries and np.array_equal(direct.get("w"), LARGE)
    flaky.fail("Get", "cut")
    assert "lost the link" in ctl.fails("get", "w", "-o", "b.npy")
    assert not (ctl.folder / "b.npy").exists()


def test_retries_can_be_turned_off_and_bench_and_fuzz_have_none(ctl, flaky):
    flaky.fail("Call", *BUSY)
    assert "QUEUE_FULL" in ctl.fails("--no-retry", "run", "add", "1", "2")
    with tensord.connect(flaky.address, retry=False) as td, pytest.raises(tensord.Error):
        td.call("add", 1, 2)
    assert flaky.tries["Call"] == 2
    for command in ("bench add --duration 1s", "fuzz --count 1"):
        for method in ("Status", "ListOps", "Call", "Run"):
            flaky.fail(method, "DRAINING", "always")
        assert "refused" in ctl.finish(ctl.start(*command.split()), 1)[1]
        assert max(flaky.tries[each] for each in ("Status", "ListOps", "Call", "Run")) == 1


def test_pauses_grow_and_end_with_the_timeout(ctl, td, flaky):
    flaky.fail("Call", *BUSY)
    ctl.fails("run", "add", "1", "2", "--timeout", "400ms")
    assert flaky.tries["Call"] <= 5
    flaky.fail("Call", *BUSY)
    with pytest.raises(tensord.Error):
        td.call("add", 1, 2, timeout=0.4)
    assert flaky.tries["Call"] <= 5


def test_python_gives_up_and_then_fails_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(_retry, "_PATIENCE_SECONDS", 0.2)
    with Daemon("--device", "cpu", "--listen", f"unix:{tmp_path}/s") as daemon:
        td = tensord.connect(daemon.address)
        td.status()
    with td:
        for _ in range(2):
            with pytest.raises(tensord.Error, match="nothing listens there"):
                td.status()
            monkeypatch.setattr(_retry, "pauses", None)


def test_ctrl_c_and_close_end_a_wait(ctl, td, flaky):
    program = "import tensord; tensord.connect().call('add', 1, 2)"
    python = {"env": {**os.environ, **ctl.env}, "stderr": subprocess.DEVNULL}
    for start in (
        lambda: ctl.start("run", "add", "1", "2"),
        lambda: subprocess.Popen([sys.executable, "-c", program], **python),
    ):
        flaky.fail("Call", *BUSY)
        with start() as process:
            assert flaky.failed.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == -signal.SIGINT
    flaky.fail("Call", *BUSY)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(td.call, "add", 1, 2)
        assert flaky.failed.wait(60)
        td.close()
        assert waiting.exception(10).code in ("CANCELLED", "FAILED_PRECONDITION")


@pytest.mark.parametrize("outage", [0.2, pytest.param(10, marks=pytest.mark.slow)])
def test_python_rides_out_a_restart(tmp_path, outage):
    flags = ("--device", "cpu", "--listen", f"unix:{tmp_path}/s")
    with Daemon(*flags) as first:
        td = tensord.connect(first.address)
        old = td.put([1])
    with contextlib.suppress(tensord.Error):
        td.status(timeout=0.02)  # A put that is sent before the client knows would be in doubt.
    with td, ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(td.call, "add", 1, 2), pool.submit(td.put, LARGE, name="w")]
        time.sleep(outage)
        with Daemon(*flags):
            assert waiting[0].result(60) == 3
            assert np.array_equal(waiting[1].result(60), td.get("w"))
            with pytest.raises(tensord.Error, match="has expired"):
                old.numpy()
            td.close()


def test_a_call_that_faults_the_gpu_costs_one_restart_and_the_next_rides_it_out(tmp_path):
    puppet = Puppet(tmp_path)
    with puppet.serving() as (daemon, _), tensord.connect(daemon.address, device="cuda:0") as td:
        puppet.order("fault-once")
        with pytest.raises(tensord.Error) as caught:
            td.call("relu", np.float32([2]))
        assert caught.value.reason == "DEVICE_FAULT"
        wait_until(lambda: "restarting" in daemon.log(), "the drain")
        assert td.call("relu", np.float32([2])) == 2 and daemon.restarts() == 1
        puppet.order("fault-once")
        ctl = Tensorctl(daemon.address)
        assert "DEVICE_FAULT" in ctl.fails("run", "relu", "f32:[2]", "--device", "cuda:0")
        wait_until(lambda: daemon.restarts() == 2, "the restart")


def test_a_python_call_to_a_frozen_daemon_ends_with_its_timeout(tmp_path):
    with (
        Daemon("--device", "cpu", "--listen", f"unix:{tmp_path}/s") as daemon,
        tensord.connect(daemon.address) as td,
    ):
        assert td.call("max", LARGE, timeout=60) == LARGE[-1]
        with frozen(daemon.process), pytest.raises(tensord.Error) as caught:
            td.call("max", LARGE, timeout=0.2)
        assert caught.value.code == "DEADLINE_EXCEEDED"
        assert td.call("add", 1, 2) == 3


@pytest.mark.slow
@pytest.mark.parametrize("address", ["127.0.0.1:0", "unix:{}/s"])
def test_python_notices_a_dead_link(tmp_path, address):
    with Daemon("--device", "cpu", "--listen", address.format(tmp_path)) as daemon:
        clients = [tensord.connect(daemon.address, retry=False) for _ in range(2)]
        inputs = [[1] if "unix" in address else np.tile(LARGE, 8), [1]]  # See docs/retries.md.
        for td, each in zip(clients, inputs, strict=True):
            td.call("max", each)
        with ThreadPoolExecutor(2) as pool, frozen(daemon.process):
            calls = [pool.submit(td.call, "max", x) for td, x in zip(clients, inputs, strict=True)]
            assert all("lost the link" in str(call.exception()) for call in calls)
        for td in clients:
            td.close()
