"""Tenants' quotas and turns. Speed is for tests/bench/sharing.py to judge."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from harness.daemon import ROOT
from harness.puppet import Puppet
from harness.stalls import again_after_a_stall
from harness.stock import CALL, MIB, Client, array_of, pb, refusal, request, wait_until
from harness.tenants import SharedDaemon

X = np.arange(4, dtype="f4")
EXHAUSTED = "RESOURCE_EXHAUSTED"


def slow_job(rows):
    """Each remainder is a long division, which no estimate foresees."""
    return request("remainder", np.full((rows, 1), 1e308), np.full(2048, 3e-300))


class Team:
    def __init__(self, daemon, client):
        self.daemon, self.client = daemon, client

    def start(self, name, message, **options):
        return self.client.start(message, metadata=self.daemon.metadata(name), **options)

    def use(self, name, device="cuda:0"):
        ask = self.client.method("/tensord.v1.Compute/Status")
        status = pb.StatusReply.FromString(ask(b"", metadata=self.daemon.metadata("admin")))
        (tenant,) = (each for each in status.tenants if each.name == name)
        return next(each for each in tenant.devices if each.name == device)

    def enqueue(self, name, count):
        """Leaves one job of the tenant held on the GPU, and so many waiting."""
        futures = [self.start(name, request("sum", X, device="cuda:0"))]
        wait_until(lambda: self.use(name).running, "the launch")
        futures += [self.start(name, request("sum", X, device="cuda:0")) for _ in range(count)]
        wait_until(lambda: self.use(name).queued == count, "the queue")
        return futures


@contextmanager
def team_of(tenants, *flags, **options):
    with (
        SharedDaemon({**tenants, "admin": {"admin": True}}, *flags, **options) as daemon,
        Client(daemon.address) as client,
    ):
        yield Team(daemon, client)


@pytest.fixture
def puppet(tmp_path):
    return Puppet(tmp_path)


def assert_all_sum(futures):
    assert [array_of(future.result().outputs[0]) for future in futures] == [6] * len(futures)


def test_memory_in_flight_counts_against_the_tenant_alone(puppet):
    large = request("sum", np.ones(MIB // 4, "f4"), device="cuda:0")
    tenants = {"ann": {"memory": "1536KiB"}, "bob": {}}
    with team_of(tenants, env=puppet.env) as team:
        puppet.order("hold")
        held = team.start("ann", large)
        wait_until(lambda: team.use("ann").running, "the launch")
        code, reason, message = refusal(team.start("ann", large))
        assert (code, reason) == (EXHAUSTED, "QUOTA")
        assert "tenant ann hold 1.0 MiB" in message
        others = team.start("bob", large)
        puppet.lift("hold")
        assert held.result().outputs == others.result().outputs
        assert refusal(team.start("ann", request("sum", np.ones(MIB, "f4"))))[1] == "TOO_LARGE"
        wait_until(lambda: not team.use("ann").memory_used + team.use("ann", "cpu").memory_used)


def test_a_tenant_has_its_own_limit_and_its_share_of_a_full_queue(puppet):
    tenants = {"ann": {}, "bob": {}, "cy": {"max_queued": 1}}
    with team_of(tenants, "--device", "cuda:0", "--max-queued", 4, env=puppet.env) as team:
        puppet.order("hold")
        futures = team.enqueue("ann", 4) + team.enqueue("bob", 2) + team.enqueue("cy", 1)
        for name, reason in [("ann", "QUEUE_FULL"), ("bob", "QUEUE_FULL"), ("cy", "QUOTA")]:
            assert refusal(team.start(name, request("sum", X)))[:2] == (EXHAUSTED, reason)

        # A refusal that waited for the request would never come.
        silent = team.client.channel.stream_unary(CALL).future(
            iter(lambda: futures[0].exception() and None, None),
            metadata=team.daemon.metadata("cy"),
        )
        code, reason, message = refusal(silent)
        assert (code, reason) == (EXHAUSTED, "QUOTA")
        assert "is 1 (max_queued)" in message
        puppet.lift("hold")
        assert_all_sum(futures)


def test_compilations_are_limited_and_leave_a_compiler_to_others(puppet):
    tenants = {"ann": {"max_compilations": 3}, "bob": {}}
    with team_of(tenants, "--device", "cuda:0", "--threads", 2, env=puppet.env) as team:
        assert_all_sum([team.start("ann", request("sum", X))])
        puppet.order("hold-max")
        held = [team.start("ann", request("max", np.ones(2 + i, "f4"))) for i in range(3)]
        wait_until(lambda: team.use("ann").queued == 3, "the compilations")
        code, reason, message = refusal(team.start("ann", request("min", X)))
        assert (code, reason) == (EXHAUSTED, "QUOTA")
        assert "is 3 (max_compilations)" in message
        assert_all_sum([team.start(name, request("sum", X)) for name in ("ann", "bob")])
        puppet.lift("hold-max")
        assert all(future.result() for future in held)
        assert team.start("ann", request("min", X)).result()


def test_measured_time_decides_the_gpu_and_what_is_shed(puppet):
    with team_of({"ann": {}}, env=puppet.env) as team:
        slow = request("max", X, device="cuda:0")
        puppet.order("slow")
        team.start("ann", slow).result()
        puppet.lift("slow")
        puppet.order("hold")
        futures = [team.start("ann", slow)]
        futures += [team.start("ann", request("sum", X, device="cuda:1")) for _ in range(3)]
        wait_until(lambda: team.use("ann").running and team.use("ann", "cuda:1").queued == 2)
        futures.append(team.start("ann", request("sum", X, device="cuda")))
        wait_until(lambda: team.use("ann", "cuda:1").queued == 3, "the job to join the three")

        code, reason, message = refusal(team.start("ann", slow, timeout=30))
        assert (code, reason) == (EXHAUSTED, "QUEUE_FULL")
        assert "before its deadline" in message
        puppet.lift("hold")
        assert all(future.result() for future in futures)


@again_after_a_stall
def test_the_cpu_goes_by_weight_and_not_by_the_number_of_jobs():
    tenants = {"many": {"weight": 1}, "few": {"weight": 3}}
    with team_of(tenants, "--device", "cpu", "--threads", 1) as team:
        futures = [team.start("many", slow_job(4096)) for _ in range(4)]
        futures.append(team.start("few", slow_job(4096)))
        wait_until(lambda: all(team.use(name, "cpu").busy_seconds for name in tenants))
        before = {name: team.use(name, "cpu").busy_seconds for name in tenants}

        def gained(name):
            return team.use(name, "cpu").busy_seconds - before[name]

        wait_until(lambda: gained("few") > 1.5)
        assert gained("many") < gained("few") / 1.5
        assert gained("many") > 0
        assert_all_sum([team.start("admin", request("sum", X))])
        for future in futures:
            future.cancel()


def test_the_benchmark_rehearses():
    command = [sys.executable, ROOT / "tests" / "bench" / "sharing.py", "--rehearse"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("| rehearsal |") == 9
