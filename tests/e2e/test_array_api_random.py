"""tensord.array_api.random."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensord
import tensord.array_api as xp
from harness.watch import Calls


@pytest.fixture(scope="module", autouse=True)
def td(daemon):
    with tensord.connect(daemon.address) as client:
        previous = xp.set_client(client)
        yield client
        xp.set_client(previous)


@pytest.fixture
def rng():
    return xp.random.default_rng(7)


def test_the_draws_are_the_streams_of_the_seed_in_turn(td, rng):
    xp.random.seed(7)
    for draws in [
        [rng.random((2, 3)), rng.standard_normal(5), rng.integers(-3, 4, 9)],
        [xp.random.rand(2, 3), xp.random.randn(5), xp.random.randint(-3, 4, 9)],
    ]:
        wanted = [
            td.call("random_uniform", 7, 0, shape=[2, 3]),
            td.call("random_normal", 7, 1, shape=5),
            td.call("random_integers", 7, 2, -3, 4, shape=9),
        ]
        for got, want in zip(draws, wanted, strict=True):
            np.testing.assert_array_equal(got.numpy(), want, strict=True)


def test_the_modules_functions_are_those_of_one_generator(rng):
    xp.random.seed(7)
    for text in [
        *("random(3)", "uniform(1, 5, 3)", "standard_normal(3)", "normal(1, 5, 3)"),
        *("permutation(9)", "choice(4, 3, False, [1, 2, 3, 4])"),
    ]:
        got, wanted = (eval(f"it.{text}", {"it": each}) for each in (xp.random, rng))
        assert got.tolist() == wanted.tolist(), text
    x = xp.arange(20).reshape(10, 2)
    wanted = [[0, 1], *rng.permutation(x[1:]).tolist()]
    xp.random.shuffle(x[1:])
    assert x.tolist() == wanted != sorted(wanted)
    with pytest.raises(TypeError, match="not a list"):
        rng.shuffle([1, 2])


def test_seeds_copies_and_threads(rng):
    assert xp.random.default_rng(rng) is rng
    assert float(xp.random.default_rng().random()) != float(xp.random.default_rng().random())
    twin = copy.copy(rng)
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda _: float(rng.random()), range(20)))
    assert sorted(drawn) == sorted(float(twin.random()) for _ in range(20))


def test_a_draw_is_lazy(rng, monkeypatch):
    rng.random()
    calls = Calls(monkeypatch)
    vast = rng.normal(3, 2, (2**20, 2**20))
    assert (vast.shape, calls.take()) == ((2**20, 2**20), [])
    assert float(xp.mean(rng.normal(3, 2, 10**6))) == pytest.approx(3, abs=0.01)
    assert len(calls.take()) == 1


def test_parameters_broadcast_and_keep_the_dtype(rng):
    twin, low = copy.copy(rng), np.array([[1.0], [10.0]])
    got = rng.uniform(low, 20, (2, 3), dtype=xp.float32).numpy()
    low32 = low.astype("f4")
    want = twin.random((2, 3), xp.float32).numpy() * (20 - low32) + low32
    np.testing.assert_array_equal(got, want, strict=True)
    got = rng.normal(xp.asarray(low), [1, 2, 3]).numpy()
    np.testing.assert_array_equal(got, twin.standard_normal((2, 3)).numpy() * [1, 2, 3] + low)


def test_integers(rng):
    assert set(rng.integers(3, size=200).tolist()) == {0, 1, 2}
    assert set(rng.integers(-1, 1, 200, endpoint=True).tolist()) == {-1, 0, 1}
    assert rng.integers(0, 2**64, 200, xp.uint64).numpy().max() > 2**63


def test_permutation(rng):
    order = rng.permutation(100).tolist()
    assert order != sorted(order) == list(range(100))
    x = np.arange(40).reshape(2, 20)
    shuffled = rng.permutation(x, axis=1).numpy()
    assert not np.array_equal(shuffled, x) and np.array_equal(shuffled[1], shuffled[0] + 20)
    assert np.array_equal(np.sort(shuffled), x)
    assert rng.permutation(0).shape == (0,)


def test_choice(rng):
    p = [0, 1, 3, -0.0, 4, 0]
    shares = np.bincount(rng.choice(6, 40_000, p=p).numpy(), minlength=6) / 40_000
    assert shares == pytest.approx(np.divide(p, 8), rel=0.05)
    assert sorted(rng.choice(6, 3, replace=False, p=p).tolist()) == [1, 2, 4]
    firsts = xp.stack([rng.choice(2, replace=False, p=[1, 9]) for _ in range(200)])
    assert 165 < int(xp.sum(firsts)) < 195
    rows = rng.choice(np.arange(24).reshape(12, 2), (3, 4), replace=False).numpy()
    assert rows.shape == (3, 4, 2) and sorted(rows.ravel()) == list(range(24))
    assert set(rng.choice([5, 6], 100).tolist()) == {5, 6}
    assert rng.choice(0, 0).tolist() == []


@pytest.mark.parametrize(
    ("draw", "mention"),
    [
        (lambda _: xp.random.default_rng(2**64), "the seed must be"),
        (lambda rng: rng.random((2, -1)), "negative extent"),
        (lambda rng: rng.normal(scale=-1), "scale must not be negative"),
        (lambda rng: rng.uniform(np.zeros((2, 3)), size=3), "low has shape"),
        (lambda rng: rng.integers(0), "no integer from 0 up to 0"),
        (lambda rng: rng.permutation(np.zeros(3), axis=1), "axis 1 is out of range"),
        (lambda rng: rng.choice(0), "cannot take 1 of 0"),
        (lambda rng: rng.choice(3, 4, replace=False), "4 of 3 without replacement"),
        (lambda rng: rng.choice(3, p=[1, 1]), "p must have shape"),
        (lambda rng: rng.choice(2, p=[2, -1]), "not negative"),
        (lambda rng: rng.choice(3, 2, replace=False, p=[0, 0, 1]), "1 weights above 0"),
    ],
)
def test_a_refusal_names_its_cause(rng, draw, mention):
    with pytest.raises(ValueError, match=mention):
        draw(rng)
