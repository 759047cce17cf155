"""The load that tensorctl bench makes, and its verdicts. Times here come from stalls that a test
causes, and no test judges a speed."""

import json
import re
import shlex
import signal
import threading
import time

import grpc
import pytest
from harness.daemon import Daemon
from harness.freezer import frozen
from harness.mock import Mock, Stall, echo
from harness.stalls import again_after_a_stall
from harness.tensorctl import Tensorctl, on_a_terminal

SMALL = "add --shape 16"


def bench(server, words, **options):
    return Tensorctl(server.address).json("bench", *shlex.split(words), **options)


def notes(report):
    return {note["key"] for note in report["notes"]}


def scenario(folder, text):
    path = folder / "load.yaml"
    path.write_text("mix: [{op: add}]\nshape: 16\nwarmup: 0s\n" + text)
    return f"--scenario {path}"


def start_and_see_load(daemon, words):
    ctl = Tensorctl(daemon.address)

    def completed():
        return sum(device["completed"] for device in ctl.json("status")["devices"])

    before = completed()
    process = ctl.start("--json", "bench", *words.split())
    while completed() == before and process.poll() is None:
        time.sleep(0.01)
    return lambda: json.loads(ctl.finish(process)[0]), process


def pause(process, seconds):
    """Gives how long it really was."""
    began = time.monotonic()
    with frozen(process):
        time.sleep(seconds)
    return time.monotonic() - began


@again_after_a_stall
def test_a_daemon_frozen_for_a_second_shows_in_the_p99():
    with Daemon("--device", "cpu") as daemon:
        finish, _ = start_and_see_load(daemon, f"{SMALL} --rate 1000 --duration 8s --warmup 0")
        time.sleep(2)
        paused = pause(daemon.process, 1)
        report = finish()
    assert (report["requests"], report["errors"], report["unfinished"]) == (8000, 0, 0)
    assert report["rps"] == pytest.approx(1000, rel=0.01)
    # The slowest 80 were due in the first 80 ms of the freeze, and then the daemon has to catch up.
    assert 0.88 < report["latency_us"]["p99"] / 1e6 < paused + 0.2
    assert report["latency_us"]["p50"] < 1e5
    assert not report["generator_limited"]
    assert any(interval["requests"] == 0 for interval in report["runs"][0]["intervals"])


def test_a_daemon_that_stays_frozen_does_not_hang_the_benchmark(tmp_path):
    with Daemon("--device", "cpu", "--listen", f"unix:{tmp_path}/s") as daemon:
        words = "add --rate 2000 --duration 1h --warmup 0"
        _, process = start_and_see_load(daemon, words)
        try:
            with frozen(daemon.process):
                time.sleep(0.2)  # The socket fills.
                process.send_signal(signal.SIGINT)
                out, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0 and json.loads(out)["unfinished"] > 0


@again_after_a_stall
def test_a_frozen_generator_says_that_it_was_the_limit(daemon):
    finish, process = start_and_see_load(daemon, f"{SMALL} --rate 100 --requests 80")
    pause(process, 0.5)
    report = finish()
    assert report["generator_limited"] and "generator_limit" in notes(report)
    assert report["parts_us"]["backlog"]["max"] > 4e5


def test_a_wait_behind_the_cap_counts_as_latency():
    def slow(message, context):
        time.sleep(0.03)
        return echo(message, context)

    with Mock(slow) as mock:
        report = bench(mock, "relu --no-check --rate 1000 --requests 10 --concurrency 1")
    assert (report["requests"], report["peak_in_flight"]) == (10, 1)
    assert report["latency_us"]["max"] > 10 * 30_000 - 9000
    assert report["rps"] < 10 / (9 * 0.03)
    assert {"capped", "overloaded"} <= notes(report)


@again_after_a_stall
def test_calls_cut_off_are_no_errors_but_miss_a_threshold():
    stall = Stall()

    def answer(message, context):
        return (echo if len(mock.received) <= 3 else stall)(message, context)

    with Mock(answer) as mock:
        words = "relu --no-check --rate 100 --duration 200ms --warmup 0 --concurrency 1"
        report = bench(mock, f"{words} --threshold 'p99<1.5s'", status=1)
    counts = [report[key] for key in ("requests", "errors", "unfinished", "unsent")]
    assert counts == [3, 0, 1, 16]
    assert "cut_off" in notes(report) and report["thresholds"][0]["measured"] > 2e6


@pytest.mark.parametrize(
    "load",
    [
        "--duration 500ms --sweep concurrency=1,2",
        "--duration 500ms --search-p99 1min --rate 100 --concurrency 1",
        pytest.param("--requests 10", marks=pytest.mark.slow),
        pytest.param("--requests 10 --rate 100 --concurrency 2", marks=pytest.mark.slow),
    ],
)
@again_after_a_stall
def test_a_daemon_that_hangs_fails_and_ends_the_benchmark(load):
    stall = Stall()

    def answer(message, context):
        return (echo if len(mock.received) <= 3 else stall)(message, context)

    with Mock(answer) as mock:
        ctl = Tensorctl(mock.address)
        words = f"bench relu --no-check --warmup 0 --json {load}"
        out, err = ctl.finish(ctl.start(*words.split()), status=1)
    (run,) = json.loads(out)["runs"]
    assert "hung" in notes(run) and not run["passed"] and run["errors"] == 0
    assert "the daemon stopped answering" in err


@again_after_a_stall
def test_a_pause_over_the_end_is_no_hang():
    def answer(message, context):
        time.sleep(0.7 if len(mock.received) > 3 else 0)
        return echo(message, context)

    with Mock(answer) as mock:
        report = bench(mock, "relu --no-check --duration 500ms --warmup 0")
    assert report["passed"] and report["unfinished"] == 1


def test_checks_in_the_warm_up_are_not_counted(daemon):
    report = bench(daemon, f"{SMALL} --rate 50 --requests 1 --warmup 200ms")
    assert (report["requests"], report["checked"]) == (1, 1)


def test_a_run_that_cannot_start_leaves_the_reports_of_those_before(tmp_path):
    words = "relu --resident --no-check --sweep shape=8,2048x1024 --requests 2"
    files = f"--json-file {tmp_path}/r.json --html {tmp_path}/r.html --csv -"
    with Daemon("--device", "cpu", "--memory", "4M") as daemon:
        failure = bench(daemon, f"{words} {files}", status=1)
    assert failure["error"]["code"] == "RESOURCE_EXHAUSTED"
    report = json.loads((tmp_path / "r.json").read_text())
    assert [run["requests"] for run in report["runs"]] == [2] and not report["passed"]
    assert "before a run failed to start" in (tmp_path / "r.html").read_text()


def test_the_warm_up_is_sent_and_left_out():
    def refuse_the_first(message, context):
        if len(mock.received) == 1:
            context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "cold")
        return echo(message, context)

    with Mock(refuse_the_first) as mock:
        report = bench(mock, "relu --no-check --rate 20 --requests 2 --warmup 400ms")
    assert (report["requests"], report["errors"], report["warmup_errors"]) == (2, 0, 1)
    assert 2 < len(mock.received) <= 10


@pytest.mark.parametrize("arrival", ["constant", "poisson"])
def test_each_stage_gets_its_requests(daemon, tmp_path, arrival):
    stages = "stages: [{ramp: 2s, rate: 1000}, {hold: 1s}, {spike: 1s, rate: 3000}]"
    report = bench(daemon, f"{scenario(tmp_path, stages)} --arrival {arrival} --duration 200ms")
    assert [stage["requests"] for stage in report["stages"]] == [50, 50, 150]
    assert report["asked_rps"] == pytest.approx(1250)


@again_after_a_stall
def test_stages_raise_the_calls_in_flight(tmp_path):
    together = threading.Barrier(3)
    stall = Stall()

    def meet(message, context):
        together.wait(30)
        return stall(message, context)

    stages = "stages: [{hold: 50ms, concurrency: 1}, {hold: 450ms, concurrency: 3}]"
    with Mock(meet) as mock:
        report = bench(mock, scenario(tmp_path, stages), status=1)
    assert (report["unfinished"], report["errors"], len(mock.received)) == (3, 0, 3)


@pytest.mark.parametrize(
    ("load", "flags", "loop", "concurrency"),
    [
        ("concurrency: 2", "--rate 5000", "constant", 1000),
        ("rate: 5000", "--concurrency 2", "constant", 2),
        ("stages: [{hold: 1h, concurrency: 9}]", "--concurrency 2", "closed", 2),
        ("stages: [{hold: 1h, rate: 1}]", "--rate 5000 --arrival poisson", "poisson", 1000),
        ("sweep: {concurrency: [1, 2]}", "--concurrency 3", "closed", 3),
        ("rate: 1\narrival: poisson", "--sweep concurrency=4", "closed", 4),
    ],
)
def test_flags_displace_the_files_load(daemon, tmp_path, load, flags, loop, concurrency):
    report = bench(daemon, f"{scenario(tmp_path, load)} {flags} --requests 5")
    (run,) = report["runs"]
    assert (run["loop"], run["concurrency"], run["requests"]) == (loop, concurrency, 5)


@pytest.mark.parametrize(
    ("sweep", "key", "values"),
    [
        ("concurrency=1..4", "concurrency", [1, 2, 4]),
        ("rate=1k,2k", "asked_rps", [1000, 2000]),
        ("shape=8,100x100", "bytes_received", [8 * 4 * 20, 10000 * 4 * 20]),
    ],
)
def test_a_sweep_makes_a_run_for_each_point(daemon, sweep, key, values):
    runs = bench(daemon, f"relu --sweep {sweep} --requests 20")["runs"]
    assert all(run["requests"] == 20 and run["checked"] for run in runs)
    assert [run[key] for run in runs] == pytest.approx(values)


def test_a_search_finds_the_highest_rate_that_holds(daemon):
    # A threshold on the rate stands in for a daemon's limit, which would depend on the machine.
    words = f"{SMALL} --search-p99 1min --rate 10 --requests 1"
    report = bench(daemon, f"{words} --threshold 'rps<100'")
    assert 100 / 1.05 <= report["search"]["found_rps"] < 100
    assert report["asked_rps"] == pytest.approx(report["search"]["found_rps"])


def test_a_search_fails_if_no_rate_holds(daemon):
    report = bench(daemon, f"{SMALL} --search-p99 1ns --min-rate 400 --requests 2", status=1)
    assert report["search"]["found_rps"] is None
    assert [run["label"] for run in report["runs"]][-1] == "400"


@pytest.mark.parametrize("words", ["--rate 100", "--search-p99 1s", "--sweep concurrency=1..64"])
def test_an_absent_daemon_ends_any_kind_of_load(tmp_path, words):
    ctl = Tensorctl("unix:absent", tmp_path)
    report = ctl.json("bench", "add", "--duration=1h", *words.split(), status=1)
    assert list(report["errors_by_code"]) == ["UNAVAILABLE"] and len(report["runs"]) == 1


def test_thresholds_set_the_exit_status(daemon):
    words = f"bench {SMALL} --requests 5 --threshold p99<1min,errors<=0 --threshold"
    ctl = Tensorctl(daemon.address)
    assert ctl.json(*words.split(), "rps>0")["passed"]
    _, err = ctl.finish(ctl.start(*words.split(), "p50<1ns"), status=1)
    assert err == "tensorctl: missed a threshold: p50\n"


@pytest.mark.parametrize(("rule", "status"), [("error_rate<=25%", 0), ("error_rate<25%", 1)])
def test_a_threshold_on_errors_is_their_allowance(rule, status):
    def refuse_every_fourth(message, context):
        if len(mock.received) % 4 == 1:
            context.abort(grpc.StatusCode.UNAVAILABLE, "draining")
        return echo(message, context)

    with Mock(refuse_every_fourth) as mock:
        report = bench(mock, f"relu --no-check --requests 8 --threshold {rule}", status=status)
    assert report["errors"] == 2


def test_a_large_wrong_reply_ends_a_sweep():
    with Mock() as mock:
        words = "relu --shape 256x256 --sweep rate=50,100 --duration 1h"
        report = bench(mock, words, status=1)
    assert report["wrong"] == 1 and len(report["runs"]) == 1


def test_each_connection_carries_calls():
    peers = set()
    with Mock(lambda message, context: peers.add(context.peer()) or echo(message, context)) as mock:
        bench(mock, "relu --no-check --connections 3 --rate 1000 --requests 6")
    assert len(peers) == 3


def test_ctrl_c_ends_a_sweep_with_what_it_has(daemon):
    words = f"{SMALL} --sweep rate=100,200 --duration 1h --warmup 0"
    finish, process = start_and_see_load(daemon, words)
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGTERM)
    report = finish()
    assert report["interrupted"] and report["requests"] > 0 and len(report["runs"]) == 1


@again_after_a_stall
def test_a_terminal_gets_a_progress_line_that_is_erased(daemon):
    words = f"bench {SMALL} --rate 200 --duration 700ms --warmup 0"
    *frames, blank, last = on_a_terminal(Tensorctl(daemon.address), *words.split()).split("\r")
    assert any(re.match(r"0\.\d/0\.7 s  \d+ req/s  p50 .* 0 errors", frame) for frame in frames)
    assert (blank.strip(), last) == ("", "")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "needs an OP, or --scenario"),
        ("mix.yaml", "put --scenario before it"),
        ("add --scenario mix.yaml", "cannot go with --scenario"),
        ("add --rate 0", "--rate: a rate must be above 0"),
        ("add --rate nan", "--rate: 'nan' is not a rate"),
        ("add --arrival poisson", "needs a rate"),
        ("add --rate 5 --arrival burst", "neither constant nor poisson"),
        ("add --sweep rate=1,2 --rate 5", "--rate cannot go with a sweep over it"),
        ("add --sweep rate=1,2 --search-p99 1ms", "cannot go with a sweep"),
        ("add --search-p99 5", "needs a unit"),
        ("add --max-rate 5", "is for a search"),
        ("add --threshold p98<1ms", "--threshold: unknown measure 'p98'"),
    ],
)
def test_wrong_usage_names_the_cause(tmp_path, words, cause):
    assert cause in Tensorctl("unix:absent", tmp_path).fails("bench", *words.split(), status=2)
