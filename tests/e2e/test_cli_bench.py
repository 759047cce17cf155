"""tensorctl bench. No test here judges a speed."""

import itertools
import json
import signal
import threading

import grpc
import numpy as np
import pytest
from harness.daemon import Daemon
from harness.mock import Mock, stock_messages
from harness.stalls import again_after_a_stall
from harness.tensorctl import Tensorctl


def adder(spoil=lambda _number, total, _context: total):
    """Answers f32 add, and lets spoil change or refuse each reply."""
    numbers = itertools.count()

    def answer(message, context):
        messages = stock_messages()
        a, b = (operand.tensor for operand in messages.CallRequest.FromString(message).inputs)
        total = spoil(next(numbers), sum(np.frombuffer(t.data, "f4") for t in (a, b)), context)
        output = {"dtype": "f32", "shape": total.shape, "data": total.tobytes()}
        return messages.CallReply(outputs=[output]).SerializeToString()

    return answer


def test_the_report_agrees_with_the_daemon(daemon):
    ctl = Tensorctl(daemon.address)
    before = ctl.json("status")["devices"][0]["completed"]
    words = "bench add --dtype i16 --shape 3x5 --concurrency 8 --requests 200"
    report = ctl.json(*words.split())
    assert ctl.json("status")["devices"][0]["completed"] == before + 200
    assert (report["requests"], report["errors"], report["wrong"]) == (200, 0, 0)
    assert report["inputs"] == [{"dtype": "i16", "shape": [3, 5]}] * 2
    assert report["rps"] == pytest.approx(200 / report["seconds"])
    assert report["checked"] > 0
    latency = report["latency_us"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["p999"] <= latency["max"]
    assert latency["max"] <= report["seconds"] * 1e6


@pytest.mark.parametrize(
    "words",
    [
        "gelu --dtype bf16",
        "sigmoid --dtype f64",
        "floor_div --dtype i8",
        "fused_scale_add",
        "cast dtype=f16",
        "sum axis=0 --shape 500x7",
        "prod --dtype f16",
        "argmax axis=-1 --shape 9x9",
    ],
)
def test_a_right_reply_passes_the_check(daemon, words):
    table = Tensorctl(daemon.address)("bench", *words.split(), "--requests", "2")
    assert "requests    2\nerrors      0\nchecked     2\n" in table


@again_after_a_stall
def test_a_duration_ends_the_run(daemon):
    report = Tensorctl(daemon.address).json("bench", "relu", "--duration=500ms", "--warmup=0")
    assert report["seconds"] == 0.5 and report["requests"] > 0


def off_by_one_ulp(_number, total, _context):
    total[-1] = np.nextafter(total[-1], np.float32(np.inf))
    return total


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (off_by_one_ulp, "element 15 is"),
        (lambda number, total, _: total * np.float32(np.nan if number else 1), "element 0 is nan"),
        (lambda _number, total, _: total[1:], "it is f32 [15]"),
        (lambda _number, total, _: total.astype("f8"), "needs 64 bytes, and 128 came"),
    ],
)
def test_a_wrong_reply_exits_with_1(spoil, cause):
    with Mock(adder(spoil)) as mock:
        ctl = Tensorctl(mock.address)
        words = "bench add --shape 16 --requests 50 --max-errors 50 --json"
        out, err = ctl.finish(ctl.start(*words.split()), status=1)
    assert json.loads(out)["wrong"] == 1
    assert "wrong reply" in err and cause in err


class Keeper(Mock):
    """Answers relu of f32 [16] as if it had kept the result, and Get with fetch(the right one)."""

    def __init__(self, fetch):
        self.fetch = fetch
        super().__init__(self.keep)

    def keep(self, message, _context):
        messages = stock_messages()
        (operand,) = messages.CallRequest.FromString(message).inputs
        self.result = np.maximum(np.frombuffer(operand.tensor.data, "f4"), 0)
        return messages.CallReply(outputs=[{"dtype": "f32", "shape": [16]}]).SerializeToString()

    def get(self, _message, context):
        data = self.fetch(self.result, context).tobytes()
        info = {"dtype": "f32", "shape": [16], "bytes": len(data)}
        return stock_messages().GetReply(info=info, chunk=data).SerializeToString()

    def service(self, details):
        methods = {"Call": self.keep, "Get": self.get}
        answer = methods.get(details.method.rpartition("/")[2], lambda *_: b"")
        return grpc.unary_unary_rpc_method_handler(answer)


@pytest.mark.parametrize(
    ("fetch", "cause"),
    [
        (lambda result, _: result, None),
        (lambda result, _: off_by_one_ulp(0, result, None), "element 15 is"),
        (lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "gone"), "did not keep"),
    ],
)
def test_a_resident_result_is_fetched_and_checked(fetch, cause):
    scenario = b"mix: [{op: relu, shape: 16, output: resident}]\nrequests: 3"
    with Keeper(fetch) as mock:
        ctl = Tensorctl(mock.address)
        report = ctl.json("bench", "--scenario", "-", feed=scenario, status=1 if cause else 0)
    assert cause in report["why_wrong"] if cause else report["why_wrong"] is None


def refuse_every_fourth(number, total, context):
    if number % 4 == 3:
        context.abort(grpc.StatusCode.UNAVAILABLE, "draining")
    return total


@pytest.mark.parametrize(
    ("flags", "status"), [("", 1), ("--max-errors 4", 1), ("--max-errors 5", 0)]
)
def test_errors_are_counted_and_not_retried(flags, status):
    with Mock(adder(refuse_every_fourth)) as mock:
        words = f"bench add --requests 20 {flags}"
        report = Tensorctl(mock.address).json(*words.split(), status=status)
    assert len(mock.received) == report["requests"] == 20
    assert (report["errors"], report["errors_by_code"]) == (5, {"UNAVAILABLE": 5})
    assert report["rps"] == pytest.approx(15 / report["seconds"])


def test_with_retry_all_tries_of_a_call_count_as_one():
    with Mock(adder(refuse_every_fourth)) as mock:
        ctl = Tensorctl(mock.address)
        report = ctl.json("bench", "add", "--requests", 10, "--retry")
        assert "cannot go with" in ctl.fails("bench", "add", "--retry", "--no-retry", status=2)
    assert (len(mock.received), report["requests"], report["errors"]) == (13, 10, 0)


def test_the_asked_number_of_calls_is_in_flight():
    together = threading.Barrier(3, timeout=30)

    def meet(_number, total, _context):
        together.wait()
        return total

    with Mock(adder(meet)) as mock:
        report = Tensorctl(mock.address).json("bench", "add", "--requests=3", "--concurrency=3")
    assert (report["requests"], report["errors"]) == (3, 0)


def test_an_absent_daemon_ends_the_run(tmp_path):
    ctl = Tensorctl("unix:absent", tmp_path)
    report = ctl.json("bench", "add", "--duration", "1h", status=1)
    assert (report["errors_by_code"], report["rps"]) == ({"UNAVAILABLE": 1}, 0)


def test_ctrl_c_prints_what_was_measured():
    busy = threading.Event()

    def notice(number, total, _context):
        if number == 5:
            busy.set()
        return total

    with Mock(adder(notice)) as mock:
        ctl = Tensorctl(mock.address)
        process = ctl.start("bench", "add", "--duration=100s", "--warmup=0", "--json")
        busy.wait(30)
        process.send_signal(signal.SIGINT)
        report = json.loads(ctl.finish(process)[0])
    assert report["interrupted"] and report["requests"] >= 5


def test_tensors_stay_inline_unless_shared_memory_is_asked_for(tmp_path):
    flags = ["--listen", f"unix:{tmp_path}/s", "--device", "cpu", "--max-message", "1M"]
    words = ["bench", "relu", "--shape", "1024x1024", "--requests", "3"]
    with Daemon(*flags) as daemon:
        ctl = Tensorctl(daemon.address)
        assert list(ctl.json(*words, status=1)["errors_by_code"]) == ["RESOURCE_EXHAUSTED"]
        report = ctl.json(*words, "--shared-memory")
    assert (report["requests"], report["wrong"]) == (3, 0) and report["checked"] > 0
