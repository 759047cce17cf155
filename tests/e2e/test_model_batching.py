"""Dynamic batching. A puppet GPU holds the first request, so that no test races the clock."""

from collections import Counter
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from harness.models import ModelClient, arrays_of, lookup_model, make_model, save_model
from harness.puppet import Puppet
from harness.stock import refusal, wait_until
from harness.tenants import SharedDaemon
from harness.web import Metrics
from onnx.helper import make_node

TABLE = np.arange(300, dtype="f4").reshape(100, 3)
HOUR = 3_600_000_000
CONFIGS = {
    "eager": "max_batch_size: 8 dynamic_batching {}",
    "patient": f"max_batch_size: 8 dynamic_batching {{ max_queue_delay_microseconds: {HOUR} }}",
    "hasty": "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 20000 }",
    "unbatched": "max_batch_size: 8",
    "no axis": "dynamic_batching {}",
}
TENANTS = {"ann": {}, "bob": {}, "ops": {"admin": True}}
TENANTS["tight"] = {"max_queued": 2, "memory": {"cpu": "4M", "cuda": "1M"}}


class Scene:
    def __init__(self, daemon, puppet, clients):
        self.daemon, self.puppet, self.clients = daemon, puppet, clients

    def metric(self, name, **labels):
        return Metrics(self.daemon, self.daemon.tokens["ops"])(f"tensord_{name}", **labels)

    def start(self, model, ids, tenant="ann", **options):
        call = self.clients[tenant].start_infer(model, {"ids": ids}, **options)
        call.ids = np.asarray(ids)
        return call

    def hold(self, model, tenant="ann", ids=((0,),)):
        """Starts afresh, with one request under way."""
        self.clients["ops"].load(model)
        self.puppet.forget_launches()
        self.puppet.order("hold")
        call = self.start(model, ids, tenant)
        wait_until(self.puppet.launches, "the launch")
        return call

    def await_line(self, model, count):
        wait_until(lambda: self.metric("model_requests_waiting", model=model) == count, "the line")

    def line_up(self, model, requests, tenant="ann"):
        calls, before = [], self.metric("model_requests_waiting", model=model)
        for ids in requests:
            calls.append(self.start(model, ids, tenant))
            self.await_line(model, before + len(calls))
        return calls

    def finish(self, *calls):
        self.puppet.lift("hold")
        for call in calls:
            assert np.array_equal(arrays_of(call.result())["rows"], TABLE[call.ids])

    def statistics(self, model, tenant="ops"):
        return self.clients[tenant].ask("ModelStatistics", name=model).model_stats[0]

    def sizes(self, model, tenant="ops"):
        batches = self.statistics(model, tenant).batch_stats
        return Counter({batch.batch_size: batch.compute_infer.count for batch in batches})


@contextmanager
def staged(folder):
    root, puppet = folder / "models", Puppet(folder)
    for name, config in CONFIGS.items():
        save_model(root, name, lookup_model(TABLE), config=config)
    ports = {"ids": ("i8", ("n", "m"))}, {"rows": ("i8", ("a", "b"))}
    flips = make_model([make_node("Transpose", ["ids"], ["rows"])], *ports)
    save_model(root, "flips", flips, config=CONFIGS["eager"])
    nodes = [make_node("ReduceMax", ["ids", "first"], ["repeats"], keepdims=0)]
    nodes.append(make_node("Tile", ["ids", "repeats"], ["rows"]))
    tiles = make_model(nodes, *ports, {"first": np.array([0])})
    save_model(root, "tiles", tiles, config=CONFIGS["eager"])
    flags = ("--models", root, "--device", "cuda:0", "--http", "127.0.0.1:0")
    with SharedDaemon(TENANTS, *flags, env=puppet.env) as daemon, ExitStack() as stack:
        clients = {
            name: stack.enter_context(ModelClient(daemon.address, token))
            for name, token in daemon.tokens.items()
        }
        yield Scene(daemon, puppet, clients)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("batching")) as scene:
        yield scene


def test_a_lone_request_does_not_wait_and_nor_do_those_behind_it(scene):
    first = scene.hold("patient")
    scene.finish(first, *scene.line_up("patient", [[[1]], [[2], [3], [4]], [[5], [6]]]))
    assert scene.sizes("patient") == {1: 1, 6: 1}
    totals = scene.statistics("patient")
    assert (totals.inference_count, totals.execution_count) == (7, 2)
    times = totals.inference_stats
    parts = [times.queue, times.compute_input, times.compute_infer, times.compute_output]
    assert {part.count for part in parts} == {times.success.count} == {4}
    assert sum(part.ns for part in parts) == times.success.ns
    assert scene.metric("model_inferences_total", model="patient", tenant="ann") == 7


def test_a_full_batch_starts_beside_the_first_and_a_third_waits(scene):
    calls = [scene.hold("patient"), *scene.line_up("patient", [[[1]] * 5])]
    calls.append(scene.start("patient", [[2]] * 3))
    wait_until(lambda: scene.metric("jobs_queued") == 1, "the second batch")
    calls += scene.line_up("patient", [[[3]] * 5, [[4]] * 4, [[5]] * 2])
    scene.finish(*calls)
    assert scene.sizes("patient") == {1: 1, 8: 1, 7: 1, 4: 1}


def test_the_delay_ends_the_wait(scene):
    calls = [scene.hold("hasty"), scene.start("hasty", [[1]])]
    wait_until(lambda: scene.metric("jobs_queued") == 1, "the second batch")
    scene.finish(*calls)


def test_only_the_same_shapes_share_a_batch(scene):
    first = scene.hold("eager")
    scene.finish(first, *scene.line_up("eager", [[[1, 2]], [[3]], [[4, 5]], [[6]], [[7, 8]]]))
    assert scene.sizes("eager") == {1: 1, 3: 1, 2: 1}


@pytest.mark.parametrize("model", ["unbatched", "no axis"])
def test_batching_is_only_where_the_config_asks(scene, model):
    calls = [scene.hold(model), scene.start(model, [[1]]), scene.start(model, [[2]])]
    wait_until(lambda: scene.metric("jobs_queued") == 2, "the jobs")
    scene.finish(*calls)
    assert scene.sizes(model) == {1: 3}


def test_a_bad_request_fails_alone(scene):
    first = scene.hold("eager")
    calls = scene.line_up("eager", [[[i]] for i in (1, 2, 3, 4, 100, 6, -777)])
    bad = [calls.pop(6), calls.pop(4)]
    scene.finish(first, *calls)
    for call in bad:
        code, _, message = refusal(call)
        assert code == "INVALID_ARGUMENT" and str(call.ids.item()) in message
    assert scene.sizes("eager") == {1: 2, 4: 1}
    assert scene.statistics("eager").inference_stats.fail.count == 2


def test_an_output_that_has_no_batch_axis_is_never_shared_out(scene):
    first = scene.hold("flips")
    calls = scene.line_up("flips", [[[1]], [[2]], [[3, 4, 5]]])
    scene.puppet.lift("hold")
    assert [arrays_of(call.result())["rows"].item() for call in (first, *calls[:2])] == [0, 1, 2]
    assert "for a batch of 1 the output 'rows' has the shape [3,1]" in refusal(calls[2])[2]


def test_requests_whose_values_decide_a_shape_run_one_by_one(scene):
    calls = [scene.hold("tiles", ids=[[1, 1]]), *scene.line_up("tiles", [[[1, 2]], [[1, 3]]])]
    scene.puppet.lift("hold")
    for call in calls:
        assert np.array_equal(arrays_of(call.result())["rows"], np.tile(call.ids, call.ids[0]))


def test_tenants_share_neither_batches_nor_statistics(scene):
    calls = [scene.hold("eager"), scene.start("eager", [[1]], "bob")]
    wait_until(lambda: scene.metric("jobs_running") == 2, "bob's job")
    calls += scene.line_up("eager", [[[2]], [[3]]])
    calls += scene.line_up("eager", [[[4]], [[5]], [[6]]], "bob")
    scene.finish(*calls)
    assert scene.sizes("eager", "ann") == {1: 1, 2: 1}
    assert scene.sizes("eager") == {1: 2, 2: 1, 3: 1}
    assert Metrics(scene.daemon, scene.daemon.tokens["bob"]).values_of("tenant") == {"bob"}


def test_those_who_wait_are_under_their_tenants_limits(scene):
    calls = [scene.hold("eager", "tight"), *scene.line_up("eager", [[[1] * 300_000]], "tight")]
    assert "(memory)" in refusal(scene.start("eager", [[1] * 300_000], "tight"))[2]
    calls += scene.line_up("eager", [[[2]]], "tight")
    _, reason, message = refusal(scene.start("eager", [[3]], "tight"))
    assert reason == "QUOTA" and "is 2 (max_queued)" in message
    calls.pop(1).cancel()
    scene.await_line("eager", 1)
    scene.finish(*calls)
    wait_until(lambda: scene.metric("memory_used_bytes", tenant="tight") == 0, "the refund")


def test_a_batch_that_is_over_the_quota_runs_in_parts(scene):
    first = scene.hold("eager", "tight")
    scene.finish(first, *scene.line_up("eager", [[[i] * 28_000] for i in (1, 2)], "tight"))
    assert scene.sizes("eager") == {1: 3}


def test_a_request_that_is_out_of_time_is_left_out(scene):
    first = scene.hold("eager")
    calls = scene.line_up("eager", [[[1]]])
    late = scene.start("eager", [[2]], timeout=0.05)
    assert refusal(late)[0] == "DEADLINE_EXCEEDED"
    scene.await_line("eager", 1)
    scene.finish(first, *calls)
    assert scene.sizes("eager") == {1: 2}


@pytest.mark.parametrize("model", ["eager", "unbatched"])
def test_a_timeout_ends_the_wait_for_a_batch_or_the_device(scene, model):
    first = scene.hold(model)
    calls = [
        scene.start(model, [[i]], parameters={"timeout": {"int64_param": microseconds}})
        for i, microseconds in enumerate([HOUR, 60_000, 30_000])
    ]
    assert [refusal(call)[1] for call in calls[1:]] == ["DEADLINE"] * 2
    scene.finish(first, calls[0])
    assert scene.sizes(model) == {1: 2}


def test_a_running_batch_stops_only_when_all_have_cancelled(scene):
    for quitters in (1, 2):
        first = scene.hold("eager")
        calls = scene.line_up("eager", [[[1]], [[2]]])
        first.cancel()
        wait_until(lambda: len(scene.puppet.launches()) == 2, "the batch")
        for _ in range(quitters):
            calls.pop().cancel()
        wait_until(lambda calls=calls: scene.metric("jobs_running") == len(calls), "the jobs")
        scene.finish(*calls)
        assert scene.sizes("eager") == ({2: 1} if calls else {})


def test_an_unload_fails_no_request_that_has_come(scene):
    calls = [scene.hold("eager"), *scene.line_up("eager", [[[1]], [[2]]])]
    scene.clients["ops"].unload("eager")
    assert refusal(scene.start("eager", [[3]]))[0] == "UNAVAILABLE"
    scene.finish(*calls)


@pytest.mark.parametrize("signals", [1, 2])
def test_a_drain_serves_the_line_and_a_second_signal_ends_it(tmp_path, signals):
    with staged(tmp_path) as scene:
        calls = [scene.hold("patient"), *scene.line_up("patient", [[[1]], [[2]]])]
        scene.daemon.process.terminate()
        wait_until(lambda: "draining" in scene.daemon.log())
        assert refusal(scene.start("patient", [[3]]))[1] == "DRAINING"
        if signals == 1:
            scene.finish(*calls)
        else:
            scene.daemon.process.terminate()
            assert {refusal(call)[0] for call in calls} == {"UNAVAILABLE"}
        assert scene.daemon.process.wait(60) == 0
