"""Queues, deadlines, cancellation and the drain."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from harness.daemon import Daemon
from harness.puppet import Puppet
from harness.stock import Client, array_of, refusal, request, wait_until

X = np.arange(4, dtype="f4")
# Each of these remainders is a long division over a thousand bits, so the job takes many seconds.
LONG_CPU_JOB = request("remainder", np.full((4096, 1), 1e308), np.full(2048, 3e-300))


@pytest.fixture
def puppet(tmp_path):
    return Puppet(tmp_path)


def enqueue(client, op, **options):
    before = client.device("cuda:0").queued
    future = client.start(request(op, X), **options)
    wait_until(lambda: client.device("cuda:0").queued > before, f"{op} to be queued")
    return future


def test_a_full_queue_refuses_and_the_rest_run(puppet):
    with puppet.serving("--device", "cuda:0", "--max-queued", 2) as (_, client):
        futures = [puppet.hold(client, request("sum", X))]
        futures += [enqueue(client, "max"), enqueue(client, "min")]
        code, reason, message = refusal(client.start(request("prod", X)))
        assert (code, reason) == ("RESOURCE_EXHAUSTED", "QUEUE_FULL")
        assert "2 jobs wait" in message
        puppet.lift("hold")
        assert [array_of(future.result().outputs[0]) for future in futures] == [6, 3, 0]
        assert futures[1].result().queue_ns > 0
        client.assert_settled()


def test_cancelled_and_expired_work_never_starts(puppet):
    with puppet.serving("--device", "cuda:0") as (_, client):
        held = puppet.hold(client, request("sum", X))
        enqueue(client, "max").cancel()
        assert refusal(client.start(request("min", X), timeout=0.3))[0] == "DEADLINE_EXCEEDED"
        wait_until(lambda: client.device("cuda:0").queued == 0, "the queue to empty")
        puppet.lift("hold")
        held.result()
        assert client.call("prod", X) == 0
        assert puppet.launches() == ["sum pinned", "prod pinned"]
        client.assert_settled()


@pytest.mark.parametrize("how", ["cancel", "deadline", "disconnect"])
def test_running_work_stops(how):
    with Daemon("--device", "cpu", "--threads", 1) as daemon, Client(daemon.address) as client:
        with Client(daemon.address) as owner:
            owner.status()
            future = owner.start(LONG_CPU_JOB, timeout=0.5 if how == "deadline" else 60)
            if how == "deadline":
                assert refusal(future)[0] == "DEADLINE_EXCEEDED"
            else:
                wait_until(lambda: client.device().running, "the job to start")
            if how == "cancel":
                future.cancel()
            if how != "disconnect":
                client.assert_settled()
        client.assert_settled()
        wait_until(lambda: client.status().errors == 1, "the job to end with an error")


def test_short_jobs_pass_long_ones():
    with Daemon("--device", "cpu", "--threads", 1) as daemon, Client(daemon.address) as client:
        long_jobs = [client.start(LONG_CPU_JOB) for _ in range(8)]
        wait_until(lambda: (d := client.device()).queued + d.running == 8, "the long jobs")
        assert client.device().queued > 0
        assert client.call("sum", X) == 6
        assert client.call("sum", np.ones(200_000)) == 200_000
        assert client.device().completed == 2
        for future in long_jobs:
            future.cancel()
        client.assert_settled()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_drain_finishes_what_is_in_flight(puppet, tmp_path, stop):
    large = np.arange(1_000_000, dtype="f4")
    flags = ("--device", "cuda:0", "--listen", f"unix:{tmp_path}/s")
    with puppet.serving(*flags) as (daemon, client):
        health, anything = (
            health_pb2_grpc.HealthStub(client.channel),
            health_pb2.HealthCheckRequest(),
        )
        watch = health.Watch(anything, timeout=60)
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        running, queued = puppet.hold(client, request("relu", large)), enqueue(client, "sum")

        daemon.process.send_signal(stop)
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert health.Check(anything).status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert refusal(client.start(request("sum", X)))[:2] == ("UNAVAILABLE", "DRAINING")

        puppet.lift("hold")
        np.testing.assert_array_equal(array_of(running.result().outputs[0]), large)
        assert array_of(queued.result().outputs[0]) == 6
        assert daemon.process.wait(60) == 0
        assert not (tmp_path / "s").exists()


@pytest.mark.parametrize(("timeout", "signals"), [("100ms", 1), ("1h", 2)])
def test_a_drain_is_cut_short_by_its_timeout_or_a_second_signal(puppet, timeout, signals):
    with puppet.serving("--device", "cuda:0", "--drain-timeout", timeout) as (daemon, client):
        futures = [puppet.hold(client, request("sum", X)), enqueue(client, "max")]
        for _ in range(signals):
            daemon.process.terminate()
            wait_until(lambda: "draining" in daemon.log(), "the drain")
        assert [refusal(future)[0] for future in futures] == ["UNAVAILABLE"] * 2
        assert daemon.process.wait(60) == 0
        assert "cancelling 2 calls" in daemon.log()


def test_under_load_a_drain_gives_only_results_and_unavailable():
    message = request("sum", X)
    stopped = threading.Event()

    def keep_calling(_):
        codes = set()
        with Client(daemon.address) as own:
            while not stopped.is_set():
                codes |= {future.code().name for future in [own.start(message) for _ in range(8)]}
            return codes | {own.start(message).code().name}

    with Daemon("--device", "cpu") as daemon, ThreadPoolExecutor(3) as threads:
        results = threads.map(keep_calling, range(3))
        try:
            with Client(daemon.address) as client:
                wait_until(lambda: client.status().requests > 200, "some load")
            assert daemon.stop() == 0
        finally:
            stopped.set()
        assert set().union(*results) == {"OK", "UNAVAILABLE"}
