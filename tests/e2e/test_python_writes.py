"""Indexing, assignment and views of lazy arrays have the effects that NumPy's have."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
import tensord.array_api as xp
from harness.stock import pb
from harness.watch import Calls

GRID = np.arange(24.0).reshape(2, 3, 4)


@pytest.fixture(scope="module", autouse=True)
def td(daemon):
    with tensord.connect(daemon.address) as client:
        previous = xp.set_client(client)
        yield client
        xp.set_client(previous)


SCRIPTS = [
    "x[0][1] = 5",
    "x[-1] = x[0, 0]; y = x[0].copy(); y[1] = x[:1, 2]; y[-1, 2] = x[1, -3, 0]; y[0] = y[1]",
    "y = x[:1].copy(); y[0] = 7; y[0] += 1; z = x[:, :0].copy(); z[1] = 1; one = x[-1, -3, 2]",
    "s = xp.array([6, 4]); y = x.reshape(s); z = x.reshape(s[0, ...], -1); s[:] = 4, 6; x += 1",
    "s = xp.array([2, 4]); y = xp.broadcast_to(x[0, 0], s); s[0] = 3; x += 1",
    "row = x[0]; row += 1",
    "row = x[1]; x *= 2",
    "y = x; y -= 1; z = +x; z[0] = 0; w = x.copy(); x[1] = 9",
    "y = x.astype(float); y[0] = 0; z = x.astype(float, copy=False); z[1] = 1",
    "y = xp.asarray(x); y[0] = 0; z = xp.array(x); z[1] = 1",
    "y = x * 2; x[...] = 0",
    "one = x[0, 1, 2]; same = one; one += 1; x[0] = 0",
    "one = x[0, 1, 2, ...]; same = one; one += 1",
    "total = xp.zeros(()); same = total; total += 1",
    "total = x.sum(); y = total[None]; y += 1",
    "x.T[1] = [[1, 2]]; y = x.reshape(6, 4)[::-2]; y /= 4",
    "y = x.T.reshape(-1); y += 1; z = x[:, ::2].ravel(); z[:] = 0; w = x.ravel(); w[3] = 7",
    "y = x.flatten()[::2].ravel(); y[0] = 1; z = x[..., ::2].reshape(-1); z[4] = -1",
    "x[:, 1:] += x[:, :-1]; x[::-1] = x",
    "x[0], x[1] = x[1], x[0]",
    "for row in x: row -= row.mean()",
    "best = x[x[:, 0, 0].argmax()]; best += 1; best[x[0, 0].argmin(), 1:] = 0",
    "for i in xp.arange(3): x[1][i][i - 1] = i",
    "y = x[xp.asarray(1)]; y += 1; z = x[[1]]; z += 1",
    "x[x > 20] = 0; x[x[..., 0] < 9] = [1, 2, 3, 4]; x[x > 15] *= -1",
    "x[[0, 0, 1], [2, 2, 0]] += 1; x[:, [0, 2], 1] = [[1], [2]]",
    "y = x[[]]; z = x[True]; w = x[x.sum() < 0]; x[False] = 1",
    "y = xp.broadcast_to(x[0, 0], (2, 4)); z = y.reshape(-1); w = x.diagonal(); x += 1; z[0] = 5",
    "y = xp.flip(x, 1); y[0].sort(0); z = xp.split(x, 2, 2)[1]; z.fill(3)",
    "y = x * (1 + 2j); z = y.imag[0]; y[0] *= 1j; w = x.real; w += 1",
    "y = x.astype(int); y[0] = 2.7; y[1] = x[1] / -3",
    "y = x.reshape(-1)\nfor _ in range(20): y = y[1:]\ny[0] = -1; x += 1",
    "y = xp.zeros((50, 60)); y[1:-1, 2:] = xp.arange(58); y[:, 7] = 1; y.ravel()[5:2000] += 1",
    "y = xp.ones((50, 60)); y.T[::-1, 3:] = xp.arange(47); y[::2] = 2; y[:, ::2] *= 3",
]


def test_a_script_leaves_every_name_as_numpy_does():
    for script in SCRIPTS:
        ours, numpys = ({"xp": each, "x": each.array(GRID)} for each in (xp, np))
        exec(script, ours)
        exec(script, numpys)
        for name, wanted in numpys.items():
            if isinstance(wanted, (np.ndarray, np.generic)):
                note = f"{name} after {script}"
                np.testing.assert_array_equal(ours[name].numpy(), wanted, note, strict=True)


MISTAKES = [
    ("x[[0, 2]]", IndexError, "index 2 is out of bounds for axis 0"),
    ("x[:, [-4]] = 0", IndexError, "index -4 is out of bounds for axis 1"),
    ("x[xp.arange(1), xp.asarray([3])].numpy()", IndexError, "3"),
    ("x[[0, 1], [0, 1, 2]]", IndexError, "do not match"),
    ("x[x[0] > 0]", IndexError, r"mask of shape \[3,4\]"),
    ("x[x]", IndexError, "integers or bool"),
    ("x[0, 3, 0] = 1", IndexError, "index 3 is out of bounds for axis 1"),
    ("x[0, 0, 0] = [1, 2]", ValueError, "does not broadcast"),
    ("x[0] = [1, 2]", ValueError, "does not broadcast"),
    ("x[x > 20] = [1, 2]", ValueError, "does not broadcast"),
    ("x[0] = 1j", TypeError, "complex"),
    ("x.astype('u1')[0] = 256", OverflowError, "256"),
    ("xp.broadcast_to(x, x.shape)[0][0] = 1", ValueError, "read-only"),
    ("y = x.astype(int); y /= 2", TypeError, "in-place"),
]


def test_a_mistake_changes_nothing():
    x = xp.asarray(GRID)
    for script, kind, cause in MISTAKES:
        with pytest.raises(kind, match=cause) as caught:
            exec(script, {"xp": xp, "x": x})
        assert isinstance(caught.value, tensord.Error), script
    assert np.array_equal(x, GRID)


def random_key(rng, shape, with_arrays):
    items, axis = [], 0
    length = rng.choice([1, 3])
    while axis < len(shape):
        extent, kind = shape[axis], rng.random()
        width = 1
        if extent and with_arrays and kind < 0.3:
            picks = [rng.randrange(-extent, extent) for _ in range(length)]
            items.append(np.reshape(picks, rng.choice([(-1,), (-1, 1)])))
        elif with_arrays and kind < 0.45:
            width = rng.randint(0, min(2, len(shape) - axis))
            mask = np.zeros(shape[axis : axis + width], bool)
            mask.flat[rng.sample(range(mask.size), min(length, mask.size))] = True
            items.append(mask)
        elif extent and kind < 0.6:
            items.append(rng.choice([int, np.int64])(rng.randrange(-extent, extent)))
        else:
            start, stop = (rng.choice([None, None, None, 1, -1]) for _ in range(2))
            items.append(slice(start, stop, rng.choice([None, None, 2, -1])))
        axis += width
    if rng.random() < 0.3:
        items.insert(rng.randint(0, len(items)), None)
    if rng.random() < 0.3:
        items[rng.randint(0, len(items)) :] = [...]
    return tuple(items)


def on_the_daemon(rng, key):
    """The same key, with some of its arrays and of its NumPy integers lazy."""

    def lazy(item):
        return xp.asarray(item).astype(item.dtype) if item.ndim else xp.asarray([item]).max()

    is_numpys = [isinstance(each, (np.ndarray, np.generic)) and rng.random() < 0.6 for each in key]
    return tuple(lazy(each) if flag else each for each, flag in zip(key, is_numpys, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_random_views_and_writes(td, seed):
    rng = random.Random(seed)
    for trial in range(40):
        host = np.arange(float(np.prod(shape := rng.choices([1, 2, 3, 4, 12], k=3)))).reshape(shape)
        pool = [(xp.asarray(host), host)]
        for _ in range(12):
            x, a = rng.choice(pool[-3:])
            action, key = rng.random(), random_key(rng, a.shape, rng.random() < 0.4)
            try:
                part = a[key]
            except IndexError:
                continue
            if action < 0.15:
                order = rng.sample(range(a.ndim), a.ndim)
                pool.append((x.transpose(order), a.transpose(order)))
            elif action < 0.3:
                shape = rng.choice([(a.size,), a.shape[::-1], (1, *a.shape)])
                pool.append((x.reshape(shape), a.reshape(shape)))
            elif action < 0.6:
                picked = x[on_the_daemon(rng, key)]
                np.testing.assert_array_equal(picked.numpy(), part, str(key), strict=True)
                if np.shares_memory(part, a):  # NumPy's copies are not always row-major.
                    pool.append((picked, part))
            else:
                shape = part.shape[rng.randint(0, part.ndim) :]
                value = np.arange(np.prod(shape)).reshape(shape) + rng.randrange(1000)
                a[key] = x[on_the_daemon(rng, key)] = value
        for got, (_, wanted) in zip(
            td.get(pool[0][0], *(x for x, _ in pool))[1:], pool, strict=True
        ):
            np.testing.assert_array_equal(got, wanted, f"trial {trial}", strict=True)


def test_a_mask_or_an_index_array_costs_no_round_trip_to_assign(monkeypatch):
    x, wanted = xp.asarray(GRID), GRID.copy()
    calls = Calls(monkeypatch)
    for each in (x, wanted):
        each[each % 5 == 0] = each.max()
        each[0, each[1, :, 0] > 14] = [1, 2, 3, 4]
        each[:, each[0, 0].argsort(stable=True)[:2] % 3] -= 1
        each[1, 2] = [each.min(), 0, each[0, 1, 1], 1]
    assert calls.take() == []
    assert np.array_equal(x, wanted) and calls.take() == ["Run"]


def test_reading_each_element_of_a_small_array_is_one_round_trip(monkeypatch):
    x, y, calls = xp.asarray(GRID) + 1, xp.arange(100.0) * 2, Calls(monkeypatch)
    assert [float(x[index]) for index in np.ndindex(x.shape)] == [*range(1, 25)]
    assert [int(each) for each in y] == [*range(0, 200, 2)]
    assert calls.take() == ["Run", "Run"]


def test_a_loop_of_assignments_runs_in_programs_of_bounded_size(td, monkeypatch):
    x, calls = xp.zeros(10_000), Calls(monkeypatch)
    for i in range(3000):
        x[i] = i
    assert np.array_equal(x[:3001], [*range(3000), 0])
    runs = [pb.RunRequest.FromString(each.message) for each in calls.sent if each.method == "Run"]
    assert len(runs) < 20 and max(len(each.nodes) for each in runs) < 1100


def test_threads_that_write_different_elements_lose_none():
    x = xp.zeros((4, 200))

    def fill(row):
        for i in range(200):
            row[i] = 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, x))
    assert x.all()
