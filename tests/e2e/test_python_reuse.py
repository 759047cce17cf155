"""What the client remembers of earlier ops and results, and that it never confuses two."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
import tensord.array_api as xp
from harness.daemon import Daemon
from harness.stock import MIB
from harness.watch import failure
from tensord import _recall

LARGE = np.arange(100_000.0)


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--device", "cpu", "--memory", "64M") as running:
        yield running


def outcome(work, *arguments):
    try:
        result = work(*arguments)
    except (tensord.Error, TypeError) as error:
        return str(error)
    return result.dtype, result.shape, result.numpy().tobytes()


EDGES = [sign * 2**bits + step for bits in (7, 8, 63, 64) for sign in (1, -1) for step in (-1, 0)]
ONES = [1, 1.0, True, np.int8(1), np.float64(1), np.True_, np.array([1])]
SEQUENCES = [kind(items) for kind in (tuple, list) for items in ([1], [True], [1.0], [0], [])]
DTYPES = ["i8", np.int8, np.dtype("i8"), np.dtype("f8"), np.dtype(">f8"), float, int, None, "f4"]
USES = {
    "a number": (lambda td, x, v: x + v, [*ONES, 0, -1, 0.0, -0.0, *EDGES]),
    "a mask's number": (lambda td, x, v: td.op("mul", x > 1, v), [*ONES, 0.0, -0.0, *EDGES]),
    "an axis": (lambda td, x, v: td.op("sum", x, axis=v), [*ONES, 0, 2, None, *SEQUENCES]),
    "an axis as an input": (lambda td, x, v: td.op("sum", x, v), [*ONES, -1, -2, np.int8(0)]),
    "a flag": (lambda td, x, v: td.op("sum", x, keepdims=v), [*ONES, 0, False, 2]),
    "a dtype": (lambda td, x, v: td.op("cast", x, dtype=v), DTYPES),
    "astype": (lambda td, x, v: x.astype(v), DTYPES),
    "an index": (lambda td, x, v: x[v], [*ONES, 0, -1, 2, None, ..., (1,), (1, 1), (1, True), ()]),
    "a bound": (lambda td, x, v: x[v:], [*ONES, 0, None, 2]),
    "a step": (lambda td, x, v: x[:, ::v], [*ONES, 0, None, -1, -2]),
    "a slice or its items": (lambda td, x, v: x[v], [slice(0, 1), (0, 1, None), (slice(0, 1),)]),
    "zeros": (lambda td, x, v: xp.zeros(v, device=x.device), [*ONES, 0, -1, *SEQUENCES]),
    "ones": (lambda td, x, v: xp.ones(1, v, device=x.device), DTYPES),
    "a shape": (lambda td, x, v: x.reshape(v, -1), [*ONES, 2, 4]),
}


@pytest.mark.parametrize("name", USES)
def test_an_op_means_the_same_whatever_came_before(td, name):
    use, values = USES[name]
    x, wanted = td.put(np.arange(6, dtype=np.int8).reshape(2, 3)), []
    for value in values:
        td._builder._recipes.clear()
        td._builder.moves.clear()
        wanted.append(outcome(use, td, x, value))
    for _ in range(2):
        assert [outcome(use, td, x, value) for value in values] == wanted


def test_a_remembered_op_still_copies_host_arrays_and_refuses_strangers(td):
    x, host = td.put([1, 2]), np.array([10, 20])
    sums = [x + host, x + host]
    host[:] = 0
    assert [each.tolist() for each in sums] == [[11, 22]] * 2
    with tensord.connect(td.address) as other:
        failure(lambda: x + other.put([1, 2]), "another client")


@pytest.mark.parametrize(
    "part",
    [
        *("x[1]", "x.T[::-1][1:, 0]", "x[...]", "x[...][:]", "x.reshape(-1)[2:5]", "x[1, 2]"),
        *("x.ravel()", "x.T.ravel()", "x[::-1].mT", "x.swapaxes(0, 0)", "x[1, 2].ravel()"),
        *("x[-1]", "x[1:]", "x[:9]", "x[2:]", "x[1:][0][::2]"),
        *("x.T.reshape(6)", "x[:, None].transpose(2, 0, 1)", "x" + "[::-1]" * 11),
    ],
)
def test_a_remembered_view_follows_and_writes_to_its_own_base(td, part):
    def play(x):
        view = eval(part, {"x": x})
        x *= 2
        seen = view.tolist()
        view += 1
        return seen, view.tolist(), x.tolist()

    for start in range(3):
        host = np.arange(6).reshape(2, 3) + 10 * start
        assert play(td.put(host)) == play(host)


def test_what_is_remembered_is_bounded(td, monkeypatch):
    monkeypatch.setattr(_recall, "_MOST_REMEMBERED", 10)
    x = td.put(np.arange(50))
    assert [(x[:n] + 1).size for n in range(50)] == list(range(50))
    assert max(len(td._builder._recipes), len(td._builder.moves)) <= 10


def test_the_first_read_of_a_client_is_one_round_trip(td, calls):
    y = td.op("add", [1, 2], 1)
    calls.take()
    assert (y.tolist(), calls.take()) == ([2, 3], ["Run"])


@pytest.mark.parametrize(
    "part",
    [lambda x, _: x, lambda x, _: x.reshape(100, -1).T, lambda x, step: x[step : step + 9]],
    ids=["whole", "transposed", "batches"],
)
def test_a_loop_does_not_make_its_data_again(td, calls, part):
    data, host = td.op("sqrt", LARGE) + 1, np.sqrt(LARGE) + 1
    assert calls.take()[-1] == "Put"
    for step in range(6):
        assert float((part(data, step) * step).max()) == (part(host, step) * step).max()
    assert calls.times_run("sqrt") == 2 and calls.take() == ["Run"] * 6


def test_a_loop_does_not_draw_its_random_data_again(td, calls):
    data = td.op("random_normal", 1, 0, shape=[1000, 100], dtype="f32") * 2 + 1
    calls.take()
    sums = [float((data + step).mean()) - step for step in range(5)]
    assert calls.times_run("random_normal") == 2 and calls.take() == ["Run"] * 5
    np.testing.assert_allclose(sums, data.numpy().mean(), rtol=1e-5)


def test_a_view_of_resident_data_is_not_stored(td):
    turned = td.put(LARGE.reshape(100, -1)).T
    for step in range(3):
        assert float((turned + step).max()) == LARGE[-1] + step
    assert turned.resident_on is None


def test_a_small_state_is_computed_once(td, calls):
    data, centre = td.put(LARGE), td.put(0.0)
    for _ in range(10):
        centre = centre + (data - centre).mean() / 2
        assert float(centre * 2) < LARGE[-1]
    assert calls.times_run("mean") == 10


@pytest.mark.parametrize("spread", [False, True], ids=["from data", "from a broadcast"])
def test_a_large_state_is_computed_once_after_its_first_step(td, calls, spread):
    state = td.op("broadcast_to", 1.0, shape=LARGE.shape) if spread else td.put(LARGE * 0 + 1)
    for step in range(1, 11):
        state = state * 2
        assert float(state.max()) == 2**step
    assert calls.times_run("mul") == 11


def test_a_value_for_which_there_is_no_room_is_computed_again(td):
    column = td.put(np.ones((4096, 1)))
    square = column + column.T
    assert square.nbytes == 128 * MIB
    assert [float((square * step).max()) for step in range(3)] == [0, 2, 4]


def test_threads_build_on_and_read_the_same_lazy_arrays(td):
    def work(index):
        k = index % len(chain)
        mine = chain[k][index : index + 3] + index
        if index % 4 == 0:
            return np.array_equal(chain[k].numpy(), LARGE + k)
        return mine.tolist() == (LARGE[index : index + 3] + k + index).tolist()

    chain = [td.put(LARGE)]
    for _ in range(39):
        chain.append(chain[-1] + 1)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(work, range(159, -1, -1)))
    finally:
        sys.setswitchinterval(interval)
