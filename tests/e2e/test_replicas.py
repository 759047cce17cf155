"""Three daemons behind a real HAProxy, with deploy/haproxy/haproxy.cfg.

TENSORD_REPLICA_RATE sets the benchmarks' requests a second.
"""

import contextlib
import json
import os
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
from harness.adders import X, adds
from harness.freezer import freeze, frozen, thaw
from harness.models import save_model
from harness.programs import Pipe, Runner, counting, results
from harness.replicas import GRPC, HAPROXY, HTTP, NUMBERS, Replicas
from harness.stock import wait_until
from harness.tenants import new_token, sha256
from harness.tensorctl import Tensorctl
from harness.web import ask, connection_to, get

pytestmark = pytest.mark.skipif(not HAPROXY, reason="haproxy is not installed")
RATE = os.environ.get("TENSORD_REPLICA_RATE", "100")
INFER = "/v2/models/plus1/infer"
BODY = json.dumps({"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1] * 3}]})


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    models = tmp_path_factory.mktemp("models")
    save_model(models, "plus1", adds(1))
    flags = ("--models", models, "--drain-delay", "1s", "--memory", "256M")
    with Replicas(tmp_path_factory.mktemp("proxy"), *flags) as running:
        yield running


def total(array):
    return float((array + 0).sum())


class Holder:
    """A client with one array in its session."""

    def __init__(self, replicas, stack):
        before = replicas.served()
        self.td = stack.enter_context(tensord.connect(replicas.address))
        self.array = self.td.put(X)
        ((self.replica, _),) = (replicas.served() - before).most_common(1)

    def assert_kept(self):
        assert total(self.array) == X.sum()

    def assert_lost_and_usable(self):
        """Leaves it with a new array, on a replica that is not known."""
        old, self.replica = self.array, None
        for _ in range(2):
            with pytest.raises(tensord.Error, match="session") as lost:
                total(old)
            assert lost.value.reason == "SESSION_EXPIRED"
            self.array = self.td.put(X)
            self.assert_kept()


def assert_only_lost(victim, holders):
    for holder in holders:
        holder.assert_lost_and_usable() if holder.replica == victim else holder.assert_kept()


@pytest.fixture
def new_holder(replicas):
    with contextlib.ExitStack() as stack:
        yield lambda: Holder(replicas, stack)


def on_every_replica(new_holder):
    holders = []
    while {holder.replica for holder in holders} != set(NUMBERS):
        assert len(holders) < 60, "sessions are not spread"
        holders.append(new_holder())
    return holders


@contextlib.contextmanager
def benchmark(replicas, folder, *flags):
    """Keeps ops and inference going on every replica, and checks that none of them failed."""

    def await_load_on_all():
        before = replicas.served()
        wait_until(lambda: all(replicas.served()[n] > before[n] + 5 for n in NUMBERS), "the load")

    (folder / "load.yaml").write_text("mix: [{op: add, shape: 64}, {model: plus1}]\nwarmup: 0s\n")
    words = ("--scenario", folder / "load.yaml", "--rate", RATE, "--duration", "5m", *flags)
    process = Tensorctl(replicas.address).start("--json", "bench", *words)
    try:
        await_load_on_all()
        yield
        await_load_on_all()
        # The report would count such a call as unfinished, which is no error.
        wait_until(lambda: not replicas.in_flight().total(), "no call to be stuck")
        assert process.poll() is None
    finally:
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    report = json.loads(out)
    print({key: report[key] for key in ("requests", "errors", "unfinished", "seconds")})
    assert report["checked"] > 0 and not report["wrong"]
    assert not report["errors"], report["first_errors"]


@contextlib.contextmanager
def doomed(replicas, number):
    """Freezes a replica, so that calls are sure to be in flight, and then kills it."""
    freeze(replicas.daemons[number].process)
    try:
        yield
    finally:
        replicas.kill(number)


def infer_over_http(connection):
    reply = ask(connection, INFER, verb="POST", body=BODY)
    assert reply.code == 200 and json.loads(reply.text)["outputs"][0]["data"] == [2] * 3, reply


def test_stateless_work_of_one_client_is_spread_though_it_has_a_session(replicas, new_holder):
    td = new_holder().td
    with contextlib.closing(connection_to(replicas)) as connection:
        for backends, work in [
            (GRPC, lambda: td.call("add", X, 1)),
            (GRPC, lambda: td.infer("plus1", {"x": X})),
            (HTTP, lambda: infer_over_http(connection)),
        ]:
            before = replicas.served(backends)
            for _ in range(30):
                work()
            after = replicas.served(backends)
            assert all(after[number] - before[number] >= 3 for number in NUMBERS)


def test_a_rolling_restart_fails_no_stateless_request(replicas, new_holder, tmp_path):
    """Neither the benchmark nor the client of HTTP retries."""
    holders = on_every_replica(new_holder)

    def restart_each():
        for number in NUMBERS:
            replicas.stop(number)
            assert_only_lost(number, holders)
            replicas.start(number)
            assert_only_lost(number, holders)
            holders[:] = [holder for holder in holders if holder.replica]

    with (
        benchmark(replicas, tmp_path),
        contextlib.closing(connection_to(replicas)) as connection,
        ThreadPoolExecutor(1) as pool,
    ):
        restarts = pool.submit(restart_each)
        wait_until(lambda: infer_over_http(connection) or restarts.done(), "the restarts")
        restarts.result()


def test_a_kill_fails_no_stateless_call_and_loses_only_its_sessions(replicas, new_holder):
    holders, ctl, victim = on_every_replica(new_holder), Tensorctl(replicas.address), 2
    td = holders[0].td

    def waiting():
        return replicas.in_flight()[victim]

    def strand(pool, work):
        """Repeats the work until it waits for the frozen replica."""
        before = waiting()
        for _ in range(30):
            call = pool.submit(work)
            wait_until(lambda call=call: call.done() or waiting() > before, "the call")
            if not call.done():
                return call
            assert call.result()
        pytest.fail("no call went to the replica")

    works = [
        lambda: ctl("run", "add", "i32:[1,2]", 1).endswith("[2 3]\n"),
        lambda: "[[2. 2. 2.]]" in ctl("infer", "plus1", "x=f32:[[1,1,1]]"),
        lambda: (td.call("add", X, 1) == X + 1).all(),
        lambda: (td.infer("plus1", {"x": X})["y"] == X + 1).all(),
        # Last, since it fills the buffers and holds up its connection.
        lambda: td.call("sum", np.ones(1 << 20, "f4")) == 1 << 20,
    ]
    wait_until(lambda: not waiting(), "earlier calls to end")
    with ThreadPoolExecutor(len(works)) as pool:
        with doomed(replicas, victim):
            calls = [strand(pool, work) for work in works]
        assert all(call.result() for call in calls)

    assert_only_lost(victim, holders)
    # Once it is back, the hash leads to the victim for those that it had, and a third of the new.
    survivors = holders + [new_holder() for _ in range(15)]
    replicas.start(victim)
    for holder in survivors:
        holder.assert_kept()
    with Runner(replicas.address) as runner:
        pipe = Pipe(runner)
        for step in range(2):
            pipe.send(counting(np.array(step), 1))
            assert results(pipe.take().reply) == [step + 1]
            replicas.reload_proxy()
            for holder in survivors:
                holder.assert_kept()
        assert pipe.end() == []


def test_a_kill_under_load_fails_no_call_after_retries(replicas, new_holder, tmp_path):
    holders = on_every_replica(new_holder)
    with benchmark(replicas, tmp_path, "--retry"):
        with doomed(replicas, 1):
            wait_until(lambda: replicas.in_flight()[1] >= 8, "calls to wait for the replica")
        assert_only_lost(1, holders)
        replicas.await_state("DOWN", 1)
        replicas.start(1)
        assert_only_lost(1, holders)


@pytest.mark.parametrize("retry", [(), ("--retry",)])
def test_a_kill_fails_just_the_calls_in_flight_unless_they_are_retried(replicas, retry):
    ctl = Tensorctl(replicas.address)
    words = ("bench", "add", "--concurrency", 8, "--requests", 300, "--warmup", 0, *retry)
    ctl(*words)  # The proxy itself moves a call that still waits for a new connection.
    with doomed(replicas, 3):
        process = ctl.start("--json", *words)
        wait_until(lambda: replicas.in_flight()[3] == 8, "every call to wait for the replica")
        if not retry:  # Or its next calls could go there too, until the proxy sees the death.
            freeze(process)
    try:
        replicas.await_state("DOWN", 3)
    finally:
        thaw(process)
    replicas.start(3)
    report = json.loads(ctl.finish(process, status=0 if retry else 1)[0])
    assert (report["requests"], report["unfinished"]) == (300, 0)
    assert report["errors"] in ([0] if retry else range(1, 9)), report["first_errors"]
    assert set(report["errors_by_code"]) <= {"UNAVAILABLE"}


def test_a_kill_during_a_reply_is_a_lost_link(replicas):
    """The proxy has passed on the reply's headers by then, so it can only end the stream."""
    for daemon in replicas.daemons.values():
        with tensord.connect(daemon.address) as td:
            td.put(np.zeros(24 << 20, "u1"), name="large")
    with Tensorctl(replicas.address).start("get", "large", "-o", "-") as process:
        process.stdout.read(1 << 16)
        wait_until(lambda: replicas.in_flight().total() == 1, "earlier calls to end")
        ((victim, _),) = replicas.in_flight().most_common(1)
        replicas.kill(victim)
        _, err = process.communicate(timeout=60)
    replicas.await_state("DOWN", victim)
    replicas.start(victim)
    assert process.returncode == 1 and b"lost the link" in err, err


def test_a_replica_that_the_proxy_drains_keeps_its_sessions(replicas, new_holder):
    holder = new_holder()
    replicas.set_state(holder.replica, "drain")
    try:
        replicas.await_state("DRAIN", holder.replica)
        holder.assert_kept()
        assert all(new_holder().replica != holder.replica for _ in range(8))
    finally:
        replicas.set_state(holder.replica, "ready")
    replicas.await_state("UP", holder.replica)


@pytest.mark.slow
def test_calls_to_a_frozen_replica_go_to_another(replicas):
    with frozen(replicas.daemons[3].process):
        with tensord.connect(replicas.address) as td:
            assert [td.call("add", 1, 2) for _ in range(9)] == [3] * 9
        replicas.await_state("DOWN", 3)
    replicas.await_state("UP", 3)


def test_large_tensors_and_errors_pass(replicas):
    array = np.arange(4 << 20, dtype="i4")
    with tensord.connect(replicas.address, retry=False) as td:
        td.put(array, name="large")
        assert (td.get("large") == array).all() and (td.call("negative", array) == -array).all()
        td.rm("large")
        for work, reason in [
            (lambda: td.call("no_such_op", 1), "UNKNOWN_OP"),
            (lambda: td.put(np.broadcast_to(array, (100, array.size))), "TOO_LARGE"),
        ]:
            with pytest.raises(tensord.Error) as refusal:
                work()
            assert refusal.value.reason == reason


def test_large_requests_and_replies_on_one_connection_do_not_block_each_other(replicas):
    words = "bench add --shape 256x256 --concurrency 16 --requests 300 --timeout 30s"
    assert Tensorctl(replicas.address).json(*words.split())["requests"] == 300


def test_tls_on_both_sides_and_tokens(tmp_path):
    ctl = Tensorctl("unused", tmp_path)
    pem, token = tmp_path / "proxy.pem", new_token()
    config = {
        "tls": {"cert": "server.pem", "key": "server.key"},
        "tenants": [{"name": "ann", "token_sha256": sha256(token)}],
    }
    (tmp_path / "tensord.yaml").write_text(json.dumps(config))
    ca = tmp_path / "ca.pem"
    replicas = Replicas(
        tmp_path,
        *("--config", tmp_path / "tensord.yaml"),
        TENSORD_PROXY_PEM=str(pem),
        TENSORD_REPLICA_CA=str(ca),
    )
    ctl("cert", *(address.split(":")[0] for address in (replicas.address, replicas.http)))
    pem.write_text((tmp_path / "server.pem").read_text() + (tmp_path / "server.key").read_text())
    with replicas:
        with tensord.connect(replicas.address, ca=ca, token=new_token()) as td:
            with pytest.raises(tensord.Error) as refusal:
                td.put(X)
            assert refusal.value.reason == "BAD_TOKEN" and replicas.pinned() == 0
        with tensord.connect(replicas.address, ca=ca, token=token) as td:
            assert total(td.put(X)) == X.sum() and replicas.pinned() == 1
        tls = ssl.create_default_context(cafile=ca)
        assert [get(replicas, "/v2", each, tls=tls).code for each in (token, None)] == [200, 401]
