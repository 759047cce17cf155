"""call_async and infer_async give what call and infer do, and end with their task."""

import asyncio
import threading

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon
from harness.flaky import Flaky
from harness.freezer import frozen
from harness.mock import Mock, Stall
from harness.model_mock import ModelMock
from harness.watch import Calls, failure, wait_for_resident

LARGE = np.arange(1 << 20, dtype=np.float32)  # Over the daemon's limit for a message.


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--device", "cpu", "--max-message", "1M") as running:
        yield running


def test_many_calls_at_once_take_one_trip_each_and_no_thread(td, monkeypatch):
    x = td.put(np.arange(3))
    calls = Calls(monkeypatch)
    monkeypatch.setattr(asyncio, "to_thread", None)

    async def both(k):
        return await td.call_async("mul", [1, 2], k), await td.call_async("mul", x + 1, k)

    async def many():
        return await asyncio.gather(*map(both, range(100)))

    for _ in range(2):  # A client is tied to no loop.
        got = [(a.tolist(), b.tolist()) for a, b in asyncio.run(many())]
        assert got == [([k, 2 * k], [k, 2 * k, 3 * k]) for k in range(100)]
        assert sorted(calls.take()) == ["Call"] * 100 + ["Run"] * 100


def test_large_arrays_dry_runs_and_errors(td):
    def call(*arguments, **options):
        return asyncio.run(td.call_async(*arguments, **options))

    assert np.array_equal(call("add", LARGE, 1), LARGE + 1)
    assert call("sum", LARGE, dry_run=True).shape == ()
    assert call("add", td.put([1]), [[1], [2]], dry_run=True).shape == (2, 1)
    assert call("broadcast_to", td.put(7), shape=[1 << 20]).sum() == 7 << 20
    assert failure(lambda: call("sigmod", 1), "sigmoid") == ("NOT_FOUND", "UNKNOWN_OP")
    assert failure(lambda: call("floor_div", td.put([1]), 0))[1] == "ARITHMETIC"
    assert failure(lambda: call("add", 1, 2, timeout=0))[0] == "DEADLINE_EXCEEDED"


def test_an_expired_session_is_named_and_replaced(td):
    old = td.put([1])
    (session,) = td.sessions()
    td.evict(session)
    failure(lambda: asyncio.run(td.call_async("add", old, 1)), "has expired")
    assert asyncio.run(td.call_async("add", td.put([2]), 1)) == 3


def test_it_retries_as_call_does(daemon):
    with Flaky(daemon.address) as flaky, tensord.connect(flaky.address) as td:
        for method, x in [("Call", 1), ("Run", td.put(1))]:
            flaky.fail(method, "QUEUE_FULL", "lose")
            assert (asyncio.run(td.call_async("add", x, 2)), flaky.tries[method]) == (3, 3)
        flaky.fail("Call", "DEVICE_FAULT")
        assert failure(lambda: asyncio.run(td.call_async("add", 1, 2)))[1] == "DEVICE_FAULT"


def test_infer_sends_what_the_blocking_form_does():
    with ModelMock({"x": ("FP16", [-1])}) as mock, tensord.connect(mock.address) as td:
        got = asyncio.run(td.infer_async("m", [1, 2], version=3, outputs="x"))
        assert (got["x"].dtype, got["x"].tolist()) == (np.float16, [1, 2])
        td.infer("m", [1, 2], version=3, outputs="x")
        assert mock.requests[0] == mock.requests[1]


def test_infer_takes_lazy_and_resident_arrays(td):
    x = td.put(np.ones(2, np.float32))
    inputs = {"a": ("FP32", [-1]), "b": ("FP32", [-1])}
    with ModelMock(inputs) as mock, tensord.connect(mock.address) as other:
        got = asyncio.run(other.infer_async("m", a=x, b=x + 1))
    assert (got["a"].tolist(), got["b"].tolist()) == ([1, 1], [2, 2])


@pytest.mark.parametrize(
    "start",
    [
        lambda td: td.call_async("add", 1, 2),
        lambda td: td.infer_async("m", x=np.ones(1)),
        lambda td: td.call_async("matmul", [[1]], [[1]], None, [[1]]),
    ],
    ids=["call", "infer", "on a thread"],
)
def test_cancelling_the_task_cancels_the_request(start, identity):
    async def abandon():
        task = asyncio.create_task(start(td))
        assert await asyncio.to_thread(stall.started.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() and await asyncio.to_thread(stall.cancelled.wait, 30)

    with (
        Mock(stall := Stall(), tls=identity) as mock,
        tensord.connect(mock.address, ca=identity[0], token="t") as td,
    ):
        asyncio.run(abandon())
    assert [each.headers["authorization"] for each in mock.received] == ["Bearer t"]


def test_closing_the_client_ends_a_call():
    with Mock(stall := Stall()) as mock, tensord.connect(mock.address) as td:
        threading.Thread(target=lambda: stall.started.wait(30) and td.close()).start()
        assert failure(lambda: asyncio.run(td.call_async("add", 1, 2)))[0] == "CANCELLED"


def test_a_frozen_daemon_does_not_hold_a_call_past_its_timeout(td, daemon):
    async def many():
        calls = [td.call_async("sum", LARGE[:200_000], timeout=0.1) for _ in range(32)]
        return await asyncio.gather(*calls, return_exceptions=True)

    td.status()
    with frozen(daemon.process):
        assert {error.code for error in asyncio.run(many())} == {"DEADLINE_EXCEEDED"}
    assert asyncio.run(td.call_async("add", 1, 2)) == 3
    wait_for_resident(daemon.address, 0)
