"""Run on the CPU: operands, outputs, dry runs, limits and the plan cache."""

import numpy as np
import pytest
from harness.daemon import Daemon
from harness.programs import Runner, at, counting, keep, node, program, results
from harness.resident import ENTRY, Region, failure
from harness.stock import MIB, tensor, wait_until

MAX_NODES = 65536
A, B = np.random.default_rng(3).standard_normal((2, 37, 53), np.float32)
N = np.arange(1, 101, dtype="i4")
BAD = ("INVALID_ARGUMENT", "BAD_REQUEST")
TOO_LARGE = ("RESOURCE_EXHAUSTED", "TOO_LARGE")
UNKNOWN_TENSOR = ("NOT_FOUND", "UNKNOWN_TENSOR")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    listen = f"unix:{tmp_path_factory.mktemp('run')}/s"
    flags = ("--device", "cpu", "--memory", "1GiB", "--max-message", "4MiB", "--listen", listen)
    with Daemon(*flags) as daemon:
        yield daemon.address


def assert_refused(user, request, outcome, *words):
    before = user.state(), user.device().completed
    *got, message = failure(user.ask, "Run", **request)
    assert tuple(got) == outcome, message
    assert all(word in message for word in words), message
    assert (user.state(), user.device().completed) == before


def shared(region, offset, array):
    """Writes the array to the region, and gives it as an operand."""
    region.array[offset : offset + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
    described = tensor(array)["tensor"]
    return {"tensor": {**described, "data": b"", "shared": region.part(offset, array.nbytes)}}


def into(value, region, offset, length):
    return {"value": value, "into": region.part(offset, length)}


@pytest.mark.parametrize("unfused", [False, True])
def test_every_kind_of_operand_and_output_in_one_program(user, unfused):
    region = Region(user, MIB)
    user.put(1, A)
    inputs = [at(1), 1.5, B, shared(region, 64, B[0])]
    nodes = [node("mul", 0, 1), node("add", 4, 2), node("sub", 5, 3), node("max", 6, axis=1)]
    outputs = [7, keep(5, 2), into(6, region, 4096, 65536), 2, keep(7, 3)]
    reply = user.run(inputs, *nodes, outputs=outputs, unfused=unfused)
    added = A * np.float32(1.5) + B
    assert [(out.dtype, list(out.shape), len(out.data)) for out in reply.outputs] == [
        ("f32", [37], 148),
        ("f32", [37, 53], 0),
        ("f32", [37, 53], 0),
        ("f32", [37, 53], B.nbytes),
        ("f32", [37], 0),
    ]
    assert reply.outputs[0].data == user.get(3).tobytes() == (added - B[0]).max(1).tobytes()
    assert reply.outputs[3].data == B.tobytes()
    assert user.get(2).tobytes() == added.tobytes()
    assert region.array[4096:][: A.nbytes].tobytes() == (added - B[0]).tobytes()
    assert not region.array[4096 + A.nbytes :].any()
    assert user.used() == MIB + 2 * A.nbytes + 148 + 3 * ENTRY


def test_a_call_takes_the_same_operands_and_outputs(user):
    region = Region(user, MIB)
    user.ask("Call", op="add", inputs=[shared(region, 0, N), tensor(N)], keep={"handle": 1})
    user.ask("Call", op="mul", inputs=[at(1), at(1)], into=region.part(1024, 400))
    assert region.array[1024:1424].tobytes() == (4 * N * N).tobytes()
    code, _, message = failure(user.ask, "Call", op="mul", inputs=[at(1), at(9)])
    assert code == "NOT_FOUND"
    assert message.startswith("mul: input 2: ")


def test_outputs_as_values_and_empty_ones(user):
    empty = np.zeros((0, 3), "f4")
    nodes = [node("sum", 0), node("relu", 1), node("cast", 0, dtype="f64")]
    outputs = [2, 3, 4, keep(3, 1), keep(4, 2)]
    total, nothing, floats, _, kept = user.run(
        [N[:3], empty], *nodes, outputs=outputs, as_values=True
    ).outputs
    assert (total.int_values, floats.values, nothing.shape) == ([6], [1, 2, 3], [0, 3])
    assert not kept.values
    assert user.value([at(1)], node("sum", 0, axis=0)).tolist() == [0, 0, 0]


def test_free_acts_only_after_success(user):
    user.put(1, N)
    failing = program([at(1), 0], node("floor_div", 0, 1), outputs=[keep(2, 2)], free=[1])
    assert_refused(user, failing, ("INVALID_ARGUMENT", "ARITHMETIC"))
    user.run([at(1)], node("add", 0, 0), outputs=[keep(1, 2)], free=[1], dry_run=True)
    assert user.listing() == [1]
    user.run([at(1)], node("add", 0, 0), outputs=[keep(1, 2)], free=[1, 77])
    assert user.listing() == [2]
    assert user.used() == N.nbytes + ENTRY
    assert not user.run([], outputs=[], free=[2]).outputs
    assert user.state() == ([], [0])


def test_a_retry_is_told_that_its_handle_is_in_use(user):
    user.put(1, N)
    step = program([at(1)], node("add", 0, 0), outputs=[keep(1, 3), keep(1, 2)], free=[1])
    user.ask("Run", **step)
    user.free(3)
    assert_refused(user, step, ("ALREADY_EXISTS", "HANDLE_IN_USE"), "handle 2")


def test_a_program_may_replace_the_name_that_it_reads(address):
    with Runner(address, lease=None, session="") as user:
        user.put("total", N)
        for _ in range(3):
            user.run([at("total")], node("add", 0, 0), outputs=[keep(1, "total")])
        np.testing.assert_array_equal(user.get("total"), 8 * N)
        assert user.used() == N.nbytes + ENTRY
        user.free("total")


def test_only_a_program_that_needs_the_session_misses_it(address):
    with Runner(address, lease=None) as user:
        assert user.value([N], node("sum", 0), free=[1]) == 5050
        expired = ("NOT_FOUND", "SESSION_EXPIRED")
        assert_refused(user, program([at(1)], node("sum", 0)), expired)
        assert_refused(user, program([N], node("sum", 0), outputs=[keep(1, 1)]), expired)


RELU = node("relu", 0)
SOMEWHERE = {"region": 999, "length": 400}


@pytest.mark.parametrize(
    ("request_", "outcome", "words"),
    [
        (program([N], RELU, node("relu", 2)), BAD, ["node 1: relu", "value 2"]),
        (program([N], node("relu", 2), node("relu", 1)), BAD, ["node 0: relu", "value 2"]),
        (program([N], RELU, node("add", 0, 4_000_000_000)), BAD, ["node 1: add"]),
        (program([N, A], RELU, node("add", 2, 1), outputs=[2]), BAD, ["node 1", "broadcast"]),
        (program([N], RELU, node("rellu", 1)), ("NOT_FOUND", "UNKNOWN_OP"), ["node 1", "'relu'"]),
        (program([N], RELU, {**node("sum", 1), "attrs": {"axis": {}}}), BAD, ["node 1: sum"]),
        (program([N], RELU, node("add", *[0] * 2000)), BAD, ["node 1: add", "2000 inputs"]),
        (program([at(1), at(5)], node("add", 0, 1)), UNKNOWN_TENSOR, ["input 1", "handle 5"]),
        (program([at(1), at("w")], node("add", 0, 1)), UNKNOWN_TENSOR, ["input 1", "'w'"]),
        (program([at(1), {}], RELU), BAD, ["input 1"]),
        (program([A, at(2)], node("sum", 0, 1)), BAD, ["sum", "inline"]),
        (program([at(1)], RELU, outputs=[keep(1, 3), 2]), BAD, ["output 1", "value 2"]),
        (program([1.5], outputs=[0]), BAD, ["output 0", "weak"]),
        (program([at(1)], RELU, outputs=[keep(1, 3), keep(0, 3)]), BAD, ["handle 3"]),
        (program([at(1)], RELU, outputs=[keep(1, "a/b")]), BAD, ["a/b"]),
        (program([N], RELU, outputs=[{**keep(1, 3), "into": SOMEWHERE}]), BAD, ["both"]),
        (program([{"tensor": {**tensor(N)["tensor"], "shared": SOMEWHERE}}], RELU), BAD, ["both"]),
        (
            program([at(1), 0], RELU, node("remainder", 2, 1), outputs=[keep(2, 3), keep(3, 4)]),
            ("INVALID_ARGUMENT", "ARITHMETIC"),
            ["node 1: remainder"],
        ),
        (
            program([A], RELU, node("tanh", 1), require=["exact"]),
            ("FAILED_PRECONDITION", "CONTRACT"),
            ["node 1: tanh"],
        ),
        (program([at(1)], RELU, device="cuda:7"), ("FAILED_PRECONDITION", "NO_DEVICE"), ["cuda:7"]),
        (
            program(
                [at(1)], node("broadcast_to", 0, shape=[6000, 100]), outputs=[1, keep(0, 3), 1]
            ),
            TOO_LARGE,
            ["output 2", "--max-message"],
        ),
        (
            program([at(1)], node("broadcast_to", 0, shape=[1 << 22, 100]), outputs=[keep(1, 3)]),
            TOO_LARGE,
            ["--memory"],
        ),
    ],
)
def test_a_bad_program_changes_nothing(user, request_, outcome, words):
    user.put(1, N)
    user.put(2, np.zeros(1, "i8"))
    assert_refused(user, {**request_, "free": [1]}, outcome, *words)


def test_the_largest_program_runs_and_one_more_node_is_refused(user):
    largest = counting(N, MAX_NODES)
    (total,) = results(user.ask("Run", **largest))
    np.testing.assert_array_equal(total, N + MAX_NODES)
    assert_refused(
        user, {**largest, "nodes": [*largest["nodes"], RELU]}, TOO_LARGE, "nodes", "65536"
    )


def test_many_inputs_and_outputs(user):
    count = 3000
    inputs = [np.array([i]) for i in range(count)]
    nodes = [node("add", i, i) for i in range(count)]
    user.run(inputs, *nodes, outputs=[keep(count + i, i + 1) for i in range(count)])
    handles = range(1, count + 1)
    reply = user.run([at(handle) for handle in handles], outputs=range(count), free=handles)
    assert np.concatenate(results(reply)).tolist() == list(range(0, 2 * count, 2))
    assert user.state() == ([], [0])


def test_what_describes_a_program_is_charged_and_so_are_its_results():
    with Daemon("--device", "cpu", "--memory", "8MiB") as daemon, Runner(daemon.address) as user:
        assert_refused(user, counting(N, 30_000), TOO_LARGE, "planning", "--memory")
        user.put(1, np.ones(3 * MIB, "u1"))
        user.run([at(1)], node("add", 0, 0), outputs=[keep(1, 2)])
        full = ("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY")
        assert_refused(user, program([at(2)], RELU, outputs=[keep(1, 3)], free=[1]), full, "3 MiB")
        assert user.value([at(1), at(2)], node("add", 0, 1), node("max", 2)) == 3
        user.assert_settled()


def test_a_dry_run_shows_the_groups_the_device_and_the_peak(user):
    user.put(1, A)
    before = user.state(), user.device().completed
    bare = {"tensor": {"dtype": "f32", "shape": [1000, 37, 53]}}
    nodes = [node("mul", 0, 1), node("relu", 2), node("add", 3, 0)]
    fused, unfused = (
        user.run([at(1), bare], *nodes, dry_run=True, unfused=each) for each in (False, True)
    )
    assert (fused.device, fused.outputs[0].shape, fused.outputs[0].data) == (
        "cpu",
        [1000, 37, 53],
        b"",
    )
    assert (fused.plan.count("group"), unfused.plan.count("group")) == (1, 3)
    assert fused.peak_bytes == 2 * 1000 * A.nbytes
    assert unfused.peak_bytes > 3 * 1000 * A.nbytes
    assert (user.state(), user.device().completed) == before


def test_a_long_plan_is_abridged(user):
    plan = user.ask("Run", **counting(N, 12_000, dry_run=True, unfused=True)).plan
    assert MIB - 200 < len(plan) <= MIB
    assert plan.endswith("\n(the rest is left out)\n")


@pytest.mark.parametrize("count", [100, 1_500_000])
@pytest.mark.parametrize(("op", "offset"), [("add", 0), ("add", 128), ("floor_div", 8 * MIB)])
def test_shared_memory_that_overlaps_or_is_trusted(user, op, offset, count):
    region = Region(user, 16 * MIB)
    values = np.arange(1, count + 1, dtype="i4")
    nodes = [node("slice", 0, step=-1), node(op, 0, 1)]
    user.run([shared(region, 0, values)], *nodes, outputs=[into(2, region, offset, 4 * count)])
    wanted = (np.add if op == "add" else np.floor_divide)(values, values[::-1])
    np.testing.assert_array_equal(region.array[offset:][: 4 * count].view("i4"), wanted)


def test_shared_memory_is_used_in_place_unless_it_is_trusted(user):
    region = Region(user, MIB)
    inputs, outputs = [shared(region, 0, N)], [into(1, region, 1024, 400)]
    peaks = [
        user.run(inputs, node(op, 0, 0), outputs=outputs, dry_run=True).peak_bytes
        for op in ("add", "floor_div")
    ]
    assert peaks == [0, 800]


def test_what_is_kept_or_fixes_a_shape_is_copied_from_shared_memory(user):
    region = Region(user, MIB)
    inputs = [shared(region, 64, A), shared(region, 0, np.array([1]))]
    reply = user.run(inputs, node("max", 0, 1), outputs=[2, keep(0, 1)])
    region.array[:] = 0
    assert reply.outputs[0].data == A.max(1).tobytes()
    np.testing.assert_array_equal(user.get(1), A)


def test_bad_shared_outputs(user):
    region = Region(user, 4096)
    for outputs, words in [
        ([1, into(1, region, 0, 399)], ["output 1", "400 bytes"]),
        ([into(1, region, 384, 400), 0, into(0, region, 0, 400)], ["outputs 0 and 2 overlap"]),
    ]:
        assert_refused(user, program([N], RELU, outputs=outputs), BAD, *words)
    assert not region.array.any()


def test_one_plan_serves_other_scalars_data_and_places(user):
    def scaled(source, factor):
        return user.value([source, factor], node("mul", 0, 1), node("min", 2, axis=0))

    user.put(1, B)
    scaled(A, 2.0)
    before = user.status().plan_cache
    np.testing.assert_array_equal(scaled(A, 3.0), (A * 3).min(0))
    np.testing.assert_array_equal(scaled(at(1), -1.0), (-B).min(0))
    np.testing.assert_array_equal(scaled(A.T.copy(), 3.0), (A * 3).min(1))
    after = user.status().plan_cache
    assert (after.hits - before.hits, after.misses - before.misses) == (2, 1)
    assert after.bytes > before.bytes


def test_the_plan_cache_is_bounded(user):
    bare = ({"tensor": {"dtype": "u8", "shape": [n]}} for n in range(1100))
    requests = ({"run": program([each], RELU, dry_run=True)} for each in bare)
    assert all(reply.HasField("reply") for reply in user.stream(requests))
    assert user.status().plan_cache.plans == 1024


def test_too_many_large_programs_at_once_are_refused_or_run():
    flags = ("--device", "cpu", "--max-queued", 1)
    with Daemon(*flags) as daemon, Runner(daemon.address) as user:
        request = counting(N, 3000)
        futures = [user.start_asking("Run", **request) for _ in range(12)]
        futures[-1].cancel()
        for future in futures[:-1]:
            if future.exception():
                assert failure(future.result)[1] == "QUEUE_FULL"
            else:
                np.testing.assert_array_equal(results(future.result())[0], N + 3000)
        wait_until(lambda: not user.used(), "the memory")
        user.assert_settled()
