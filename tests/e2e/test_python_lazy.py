"""When lazy arrays travel, compute and go, and what a long loop of them costs."""

import contextlib
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon
from harness.stock import MIB, pb
from harness.watch import failure, resident, wait_for_resident

SMALL = np.arange(6.0)
LARGE = np.arange(100_000.0)


@pytest.fixture(scope="module")
def daemon():
    """One of its own, so that every resident tensor is these tests'."""
    with Daemon("--device", "cpu", "--memory", "128M") as running:
        yield running


@pytest.fixture(autouse=True)
def _no_cycle_collector():
    """Arrays must go as soon as their last reference does."""
    gc.disable()
    yield
    gc.enable()


def programs(calls):
    return [pb.RunRequest.FromString(each.message) for each in calls.sent if each.method == "Run"]


@pytest.mark.parametrize("host", [SMALL, LARGE], ids=["small", "large"])
def test_building_is_free_and_reading_is_one_round_trip_once(td, calls, host):
    x = td.put(host)
    calls.take()
    y = td.op("relu", x * 1.5 - 1)[::-1] * x
    assert (y.dtype, y.shape, y.resident_on, calls.take()) == (host.dtype, host.shape, None, [])
    wanted = np.maximum(host * 1.5 - 1, 0)[::-1] * host
    first = y.numpy()
    assert "cast" not in [node.op for node in programs(calls)[0].nodes]
    assert np.array_equal(first, wanted) and calls.take() == ["Run"]

    first[:] = 0
    assert np.array_equal(y.numpy(), wanted)
    assert calls.take() == ([] if host is SMALL else ["Get"])
    assert float(y.max()) == wanted.max()
    assert [[node.op for node in each.nodes] for each in programs(calls)] == [["max"]]


def test_the_plan_shows_one_fused_group_and_computes_nothing(td):
    a, b = td.put(LARGE), td.put(LARGE)
    total = (td.op("gelu", a * 1.5 + b) * b).sum()
    trial = total.plan()
    assert (trial.dtype, trial.shape, trial.device) == (np.float64, (), "cpu")
    assert trial.plan.count("group ") == 1 and trial.peak_bytes < LARGE.nbytes
    assert td.plan(total, a > b, a).shapes == ((), LARGE.shape)
    assert td.call("sum", a, dry_run=True).shape == ()
    assert total.resident_on is None
    failure(a.plan, "nothing to plan")


def test_several_are_kept_or_read_by_one_program(td, calls):
    x = td.put(LARGE)
    calls.take()
    shared = x * 2
    y, z = shared + 1, shared.sum()
    td.keep(y, z, y, x)
    assert (calls.take(), y.resident_on, z.resident_on, shared.resident_on) == (
        ["Run"],
        "cpu",
        "cpu",
        None,
    )
    assert (y.keep() is y, calls.take()) == (True, [])
    low, high, again = td.get(least := y.min(), y.max() + z, least)
    assert (low, high, again) == (1, LARGE[-1] * 2 + 1 + LARGE.sum() * 2, 1)
    assert low is not again and [len(each.nodes) for each in programs(calls)] == [3]


def test_numbers_that_python_calls_equal_stay_apart(td):
    x = td.put(np.array([True]))
    results = td.get(x * True, x * 1, x * 1.0, 1 / (x * 0.0), 1 / (x * -0.0))
    assert [each.dtype.kind for each in results[:3]] == ["b", "i", "f"]
    assert [each.item() for each in results[3:]] == [np.inf, -np.inf]


@pytest.mark.parametrize(
    ("host", "uploads"), [(SMALL, []), (LARGE, ["Put"])], ids=["small", "large"]
)
def test_a_host_array_is_copied_and_a_large_one_goes_up_once(td, calls, host, uploads):
    td.put(0)
    calls.take()
    changing = host.copy()
    y = td.op("mul", changing, changing)
    changing[:] = -1
    assert (float(y.max()), float(y.min())) == (host[-1] ** 2, 0)
    assert calls.take() == [*uploads, "Run", "Run"]
    failure(lambda: y + np.ones(len(host) + 1), "do not broadcast")
    assert calls.take() == []


def test_a_failed_read_leaves_nothing_and_can_be_repeated(td, daemon):
    x = td.put(LARGE.astype(np.int64))
    y = 1 // x
    for _ in range(2):
        assert failure(y.numpy, "zero") == ("INVALID_ARGUMENT", "ARITHMETIC")
    assert failure(lambda: (x * 0.1).keep(require="exact"))[1] == "CONTRACT"
    assert failure(lambda: (x + 1).numpy(device="cuda:7"))[1] == "NO_DEVICE"
    x = y = None
    gc.collect()  # pytest's record of an exception is a cycle.
    wait_for_resident(daemon.address, 0)


@pytest.mark.parametrize("on_main_thread", [True, False])
def test_an_error_does_not_keep_the_callers_arrays(td, on_main_thread):
    def fail(work):
        x = td.put([0])
        with contextlib.suppress(tensord.Error):
            return work(x)

    with ThreadPoolExecutor(1) as pool:
        for work in (
            lambda x: (1 // x).numpy(),
            lambda _: td.get("none"),
            lambda _: td.put(LARGE, "/"),
        ):
            assert (fail(work) if on_main_thread else pool.submit(fail, work).result()) is None
            wait_for_resident(td.address, 0)


def test_a_collected_array_is_freed_although_the_program_goes_quiet(td, daemon, calls):
    x = td.put(LARGE)
    y = x + 1
    calls.take()
    del x
    assert resident(daemon.address) == (1, LARGE.nbytes)  # y needs it.
    y.keep()
    wait_for_resident(daemon.address, 1)
    calls.take()
    del y
    assert calls.take() == []
    wait_for_resident(daemon.address, 0)


def test_programs_take_collected_arrays_along(td, calls):
    x = td.put(SMALL)
    for _ in range(50):
        x = (x + 1).keep()
    assert "Free" not in [each.method for each in calls.sent]
    assert sum(len(each.free) for each in programs(calls)) > 0
    assert len(td.ls()) == 1


def test_collected_arrays_make_room(td):
    block = np.zeros(40 * MIB, np.uint8)
    for _ in range(5):
        x = td.put(block)
        x = (x + 1).keep()
    assert int(x.max()) == 1


def test_a_hundred_thousand_steps(td, daemon, calls):
    x, blocks, tensors = td.put(np.zeros(3, np.int64)), [], []
    for step in range(100_000):
        x = x + step
        if step % 10_000 == 9_999:
            calls.take()
            blocks.append(sys.getallocatedblocks())
            tensors.append(resident(daemon.address)[0])
    assert x.tolist() == [sum(range(100_000))] * 3
    assert max(blocks) - min(blocks) < 30_000  # Each step that is held takes several.
    assert max(tensors) < 100
    assert len(td.ls()) <= 1


def test_a_loop_that_shares_its_values_runs_in_few_programs(td, calls):
    x, v = td.put(np.int64(1)), td.put(np.int64(0))
    a, b = 1, 0
    for _ in range(3000):
        x, v = (x + v) % 1009, (v - x * x) % 1009
        a, b = (a + b) % 1009, (b - a * a) % 1009
    assert (int(x), int(v)) == (a, b)
    sizes = [len(each.nodes) for each in programs(calls)]
    assert len(sizes) < 100 and sum(sizes) < 1.1 * 5 * 3000


@pytest.mark.parametrize("late", [False, True], ids=["before the update", "after it"])
def test_a_loop_that_reads_at_each_step_does_not_start_over(td, calls, late):
    w = td.put(np.zeros(3))
    for step in range(300):
        loss = (w + 1).sum()
        if not late:
            float(loss)
        w = w + 1
        assert float(loss) == 3 * (step + 1)
    assert max(len(each.nodes) for each in programs(calls)) < 50


def test_a_sum_over_batches_lets_go_of_them(td):
    batch = np.ones(MIB, np.float32)
    total = 0
    for _ in range(50):  # More than the daemon can hold.
        total = total + td.put(batch).sum()
    assert float(total) == 50 * MIB


@pytest.mark.parametrize(
    "digest",
    [lambda x: x.max(), lambda x: x[7], lambda x: x[: MIB // 32] * 1],
    ids=["a reduction", "an element", "a large part"],
)
def test_a_list_of_results_lets_go_of_their_batches(td, digest):
    faulty = (1 // td.put(np.zeros(MIB, np.int8))).sum()
    # The batches are more than the daemon can hold.
    results = [digest(td.put(np.full(MIB, step, np.float32))) for step in range(50)]
    assert [each.max() for each in td.get(*results)] == [*range(50)]
    failure(faulty.numpy, "zero")


def test_a_loops_losses_are_computed_with_its_steps(td, calls):
    data, w, losses = td.put(LARGE), td.put(0.0), []
    for _ in range(400):
        error = (data - w).mean()
        losses.append(abs(error))
        w = w + error / 2
    calls.take()
    assert [float(each) for each in losses[:3]] == [LARGE.mean() / 2**step for step in range(3)]
    assert calls.take() == []


def test_a_loop_is_never_cut_at_a_large_broadcast(td):
    column = td.put(np.zeros((128, 1)))
    for _ in range(400):
        square = column - column.T
        column = column + abs(square).max(axis=1, keepdims=True) + 1
        assert square.resident_on is None
    assert float(column.max()) == 400 and square.resident_on is None


def test_the_deepest_chain_is_collected_without_recursion(td, daemon):
    x = td.put(np.zeros((256, 1)))
    x = x + x.T
    for _ in range(4000):
        x = -x
    assert x.resident_on is None
    del x
    wait_for_resident(daemon.address, 0)


def test_threads_share_arrays(td, daemon):
    base = td.put(LARGE)
    shared = [base * k + 1 for k in range(8)]

    def work(index):
        k = index % 8
        mine = shared[k] + td.put(np.float64(index))
        if index % 3 == 0:
            assert np.array_equal(shared[k].numpy(), LARGE * k + 1)
        return float(mine.keep().max()) == LARGE[-1] * k + 1 + index

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(96)))
    base = shared = None
    wait_for_resident(daemon.address, 0)
