"""What clients do by accident or in a hurry. Each takes a Visit and a random.Random."""

import contextlib
import queue
import secrets
import time

import grpc
import numpy as np
from fault.errands.inference import TABLE
from fault.errands.visit import LARGE, MEDIUM, SMALL, same
from fault.member import refusal_of
from harness import models
from harness.programs import at, counting, node, program
from harness.stock import tensor

MISHAPS = {}
HURRIED = "DEADLINE_EXCEEDED", "CANCELLED", "RESOURCE_EXHAUSTED"


def mishap(function):
    MISHAPS[function.__name__] = function
    return function


@contextlib.contextmanager
def may_end_with(*codes):
    try:
        yield
    except grpc.FutureCancelledError:
        pass
    except grpc.RpcError as error:
        if refusal_of(error)[0] not in codes:
            raise


def some_work(visit, rng):
    """Small enough for the stand-in on a GPU, and long enough on the CPU to be caught running."""
    if visit.device != "cpu":
        return program([MEDIUM, MEDIUM], node("add", 0, 1), device=visit.device)
    visit.member.put(1, MEDIUM.astype("f4"))
    rows = rng.randrange(8, 64)
    column = MEDIUM[:rows].astype("f4").reshape(rows, 1)
    return program([at(1), column], node("pow", 0, 1), node("sum", 2), device="cpu")


def cancel_soon(calls, rng):
    time.sleep(rng.random() * 0.005)
    for call in calls:
        call.cancel()


@mishap
def cancelled_runs(visit, rng):
    work = some_work(visit, rng)
    cancel_soon([visit.member.begin("unary_unary", "Run", work) for _ in range(4)], rng)


@mishap
def missed_deadlines(visit, rng):
    work = some_work(visit, rng)
    for call in [
        visit.member.begin("unary_unary", "Run", work, timeout=rng.random() * 0.01)
        for _ in range(4)
    ]:
        with may_end_with(*HURRIED):
            call.result()


@mishap
def session_closed_under_its_work(visit, rng):
    work = some_work(visit, rng)
    calls = [visit.member.begin("unary_unary", "Run", work) for _ in range(3)]
    visit.member.ask("CloseSession")
    for call in calls:
        with may_end_with("NOT_FOUND"):
            call.result()


@mishap
def bad_batch_mates(visit, rng):
    """Among good requests are some with a bad index, some in a hurry, and some that are dropped."""
    # Long enough on the CPU for the others to line up behind the first.
    length, calls = 2000 if visit.device == "cpu" else 2, []
    for _ in range(8):
        kind = rng.choice(["good", "good", "bad", "hasty", "dropped"])
        ids = np.full(
            (rng.randrange(1, 3), length), len(TABLE) if kind == "bad" else rng.randrange(3)
        )
        request = models.infer_request(visit.device, {"ids": ids})
        hurry = {"timeout": rng.random() * 0.01} if kind == "hasty" else {}
        calls.append((kind, ids, visit.member.begin_inference(request, **hurry)))
    for kind, _, call in calls:
        if kind == "dropped":
            call.cancel()
    for kind, ids, call in calls:
        ends = {"bad": ["INVALID_ARGUMENT"], "hasty": HURRIED}.get(kind, [])
        with may_end_with(*ends):
            rows = models.arrays_of(call.result())["rows"]
            assert kind != "bad"
            same(rows, TABLE[ids])


def cancel_open_stream(visit, rng, kind, method, messages):
    feed = queue.SimpleQueue()
    for message in messages:
        feed.put(message)
    cancel_soon([visit.member.begin(kind, method, iter(feed.get, None))], rng)
    feed.put(None)


@mishap
def cancelled_stream(visit, rng):
    runs = [some_work(visit, rng), counting(SMALL, 200, device="cpu")] * 3
    cancel_open_stream(visit, rng, "stream_stream", "Stream", ({"run": run} for run in runs))


@mishap
def cancelled_put(visit, rng):
    first = {"keep": {"handle": 1}, "tensor": {"dtype": "i32", "shape": LARGE.shape}}
    chunks = [{"chunk": MEDIUM.tobytes()}] * rng.randrange(8)
    cancel_open_stream(visit, rng, "stream_unary", "Put", [first, *chunks])


@mishap
def freed_during_its_get(visit, rng):
    visit.member.put(1, LARGE[:300_000])
    chunks = visit.member.start_get(1, chunk_bytes=100_000)
    next(chunks)
    visit.member.free(1)
    cancel_soon([chunks], rng)


@mishap
def forgotten_session(visit, rng):
    visit.member.put(1, MEDIUM)
    visit.member.ask("OpenSession", lease_seconds=0.1 + rng.random() / 2)
    visit.member.session = secrets.token_hex(16)


@mishap
def over_the_quota(visit, _):
    square = {"op": "add", "inputs": [tensor(MEDIUM), tensor(MEDIUM.reshape(-1, 1))]}
    with may_end_with("RESOURCE_EXHAUSTED"):
        visit.member.ask("Call", **square, device=visit.device, keep={"handle": 1})
        raise AssertionError("a result past the tenant's memory was made")
