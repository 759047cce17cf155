"""Stream: order, errors, back-pressure, cancellation and the drain."""

import time

import numpy as np
import pytest
from harness.daemon import Daemon
from harness.programs import Pipe, Runner, at, counting, keep, node, program, results
from harness.puppet import Puppet
from harness.resident import failure
from harness.stock import MIB, pb, wait_until

X = np.arange(4, dtype="i4")
SUM = program([X], node("sum", 0))
ON_GPU = {**SUM, "device": "cuda:0"}


@pytest.fixture(scope="module")
def address():
    with Daemon("--device", "cpu", "--max-message", "4MiB") as daemon:
        yield daemon.address


@pytest.fixture
def held(tmp_path):
    """A daemon whose GPU holds every launch."""
    puppet = Puppet(tmp_path)
    with puppet.serving() as (daemon, _), Runner(daemon.address) as runner:
        puppet.order("hold")
        yield puppet, daemon, runner


def test_programs_of_every_size_run_and_are_answered_in_order(user):
    def step(i):
        """One is tiny, one is planned on a worker, and one runs in the pool."""
        if i % 50 == 1:
            return counting(at(i), 200, outputs=[2, keep(2, i + 1), 201], free=[i])
        if i % 50 == 2:
            wide = [node("broadcast_to", 2, shape=[100_000, 4]), node("max", 3, axis=0)]
            return program(
                [1, at(i)], node("add", 1, 0), *wide, outputs=[4, keep(4, i + 1)], free=[i]
            )
        return counting(at(i), 1, outputs=[2, keep(2, i + 1)], free=[i])

    user.put(1, X)
    before = user.status().requests
    replies = list(user.stream({"id": 2**64 - i, "run": step(i)} for i in range(1, 1001)))
    assert [reply.id for reply in replies] == [2**64 - i for i in range(1, 1001)]
    for i, reply in enumerate(replies, 1):
        assert reply.reply.outputs[0].data == (X + i).tobytes()
    assert user.listing() == [1001]
    assert user.status().requests - before >= 1000


def test_an_empty_stream_ends_well(user):
    assert list(user.stream(iter([]))) == []


def encoded(**fields):
    return pb.StreamRequest(**fields).SerializeToString()


def test_a_failed_program_has_its_own_status_and_the_stream_goes_on(user):
    too_many = encoded(run={"nodes": [{}] * 65537})
    cases = [
        (program([at(9)], node("sum", 0)), 5, "UNKNOWN_TENSOR", "handle 9"),
        (program([X, 0], node("floor_div", 0, 1)), 3, "ARITHMETIC", "floor_div"),
        (program([X], *[node("relu", 0)] * 300, node("relu", 999)), 3, "BAD_REQUEST", "node 300"),
        (program([X], node("broadcast_to", 0, shape=[MIB, 4])), 8, "TOO_LARGE", "output 0"),
        (program([np.zeros(5 * MIB, "u1")], node("sum", 0)), 8, "TOO_LARGE", "--max-message"),
        (None, 3, "BAD_REQUEST", "no run"),
        (too_many, 8, "TOO_LARGE", "65536"),
        (b"\x12\x02\x78\x01", 3, "UNKNOWN_FIELD", "field 15"),
        (b"\x12\x02\x0a\x7f", 3, "MALFORMED", "cut off"),
    ]
    pipe = Pipe(user)
    for i, (request, *_) in enumerate(cases):
        pipe.send(request + encoded(id=2 * i + 1) if isinstance(request, bytes) else request, SUM)
    replies = pipe.end()
    assert [reply.id for reply in replies] == list(range(1, 2 * len(cases) + 1))
    for (_, code, reason, words), bad, good in zip(cases, replies[::2], replies[1::2], strict=True):
        assert (bad.error.code, bad.error.reason) == (code, reason)
        assert words in bad.error.message
        assert results(good.reply) == [6]


@pytest.mark.parametrize("burst", [1, 2, 32, 33, 130])
def test_no_reply_waits_for_a_later_request(user, burst):
    pipe = Pipe(user)
    for _ in range(3):
        pipe.send(*[SUM] * burst)
        assert all(results(pipe.take().reply) == [6] for _ in range(burst))
    assert pipe.end() == []


def test_no_reply_waits_for_a_later_program(held):
    puppet, _, user = held
    pipe = Pipe(user)
    pipe.send(SUM, SUM, SUM, ON_GPU, SUM)
    assert [pipe.take().id for _ in range(3)] == [1, 2, 3]
    wait_until(puppet.launches, "the launch")
    assert user.device().completed == 3
    puppet.lift("hold")
    assert [reply.reply.device for reply in pipe.end()] == ["cuda:0", "cpu"]


def test_a_backlog_is_answered_to_its_last_request(held):
    """The first reply, which carries the headers, has others behind it from the start."""
    puppet, _, user = held
    pipe = Pipe(user)
    pipe.send(ON_GPU, *[program([X, i], node("add", 0, 1)) for i in range(700)])
    wait_until(pipe.has_sent_all, "the requests to be sent")
    puppet.lift("hold")
    pipe.take()
    assert [results(pipe.take().reply)[0][0] for _ in range(700)] == list(range(700))
    assert pipe.end() == []


@pytest.mark.parametrize(
    ("reply_bytes", "count", "then"),
    [(MIB, 100, "reads"), (MIB, 100, "cancels"), (4000, 20_000, "cancels")],
)
def test_a_client_that_does_not_read_is_held_back(user, reply_bytes, count, then):
    request = encoded(run=program([X], node("broadcast_to", 0, shape=[reply_bytes // 16, 4])))
    start = user.device().completed
    call = user.stream(iter([request] * count))
    counts = [start]

    def stalled():
        time.sleep(0.1)
        counts.append(user.device().completed)
        return start < counts[-1] == counts[-2]

    wait_until(stalled, "the stream to stall")
    assert counts[-1] - start < count
    assert user.used() < 8 * MIB
    if then == "reads":
        assert [len(reply.reply.outputs[0].data) for reply in call] == [reply_bytes] * count
    else:
        call.cancel()


@pytest.mark.parametrize("how", ["cancel", "deadline", "disconnect"])
def test_an_abandoned_stream_stops_its_program_and_starts_no_other(held, how):
    puppet, daemon, user = held
    with Runner(daemon.address, session=user.session) as owner:
        pipe = Pipe(owner, timeout=1 if how == "deadline" else 60)
        pipe.send(ON_GPU, *[program([X], outputs=[keep(0, 1)], device="cpu")] * 3)
        wait_until(puppet.launches, "the launch")
        if how == "cancel":
            pipe.call.cancel()
        if how == "deadline":
            assert failure(pipe.take)[0] == "DEADLINE_EXCEEDED"
        if how != "disconnect":
            wait_until(lambda: not user.device("cuda:0").running, "the job to stop")
    wait_until(lambda: user.status().errors == 2, "the program and the stream to end")
    assert user.device().completed == 0
    user.assert_settled()


def test_an_idle_stream_does_not_keep_its_session(address):
    with Runner(address) as user:
        pipe = Pipe(user)
        pipe.send(program([X], outputs=[keep(0, 1)]))
        assert pipe.take().HasField("reply")
        user.ask("OpenSession", lease_seconds=0.1)
        wait_until(lambda: not user.used(), "the lease to run out")
        pipe.send(program([at(1)], node("sum", 0)), SUM)
        assert [reply.error.reason for reply in pipe.end()] == ["SESSION_EXPIRED", ""]


def test_a_bad_session_header_ends_the_stream(address):
    with Runner(address, lease=None, session="xyz") as user:
        code, _, message = failure(list, user.stream(iter([{"run": SUM}])))
        assert (code, "tensord-session" in message) == ("INVALID_ARGUMENT", True)


def test_a_drain_does_not_wait_for_idle_streams():
    flags = ("--device", "cpu", "--drain-timeout", "1h")
    with Daemon(*flags) as daemon, Runner(daemon.address) as user:
        unused, used = Pipe(user), Pipe(user)
        used.send(SUM)
        used.take()
        assert daemon.stop() == 0
        assert [failure(pipe.take)[0] for pipe in (unused, used)] == ["UNAVAILABLE"] * 2
        assert "cancelling" not in daemon.log()


def test_a_drain_answers_what_a_stream_has_started_and_refuses_the_rest(held):
    puppet, daemon, user = held
    pipe = Pipe(user)
    pipe.send(ON_GPU)
    wait_until(puppet.launches, "the launch")
    idle = Pipe(user)
    idle.send(SUM)
    idle.take()
    daemon.process.terminate()
    wait_until(lambda: "draining" in daemon.log(), "the drain")
    idle.send(SUM)
    assert failure(idle.take)[:2] == ("UNAVAILABLE", "DRAINING")
    pipe.send(SUM)
    puppet.lift("hold")
    assert results(pipe.take().reply) == [6]
    assert failure(pipe.take)[0] == "UNAVAILABLE"
    assert daemon.process.wait(60) == 0
