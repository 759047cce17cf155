"""The namespace's functions whose shapes depend on the data, against NumPy's."""

import numpy as np
import pytest
import tensord
import tensord.array_api as xp
from harness.watch import Calls

RNG = np.random.default_rng(7)
FLOATS = np.array([np.nan, 0, -0.0, 1.5, -np.inf, 2], "f4")
SAMPLES = {
    "floats": RNG.choice(FLOATS, (4, 1, 9)),
    "many": RNG.integers(-500, 500, 6000, "i2"),
    "complex": RNG.integers(-2, 2, (3, 20, 2)) @ [1, 1j],
    "bools": RNG.random((3, 3)) < 0.5,
    "same": np.zeros(3, "u8"),
    "rank 0": np.array(2.5),
    "empty": np.zeros((2, 0), "f8"),
}
X = np.arange(12, dtype="i1").reshape(2, 3, 2)


@pytest.fixture(scope="module")
def td(daemon):
    with tensord.connect(daemon.address) as client:
        yield client


def trips(calls):
    return [name for name in calls.take() if name != "Free"]


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_array_equal(got.numpy(), want)


@pytest.mark.parametrize("name", ["unique_all", "unique_counts", "unique_inverse", "unique_values"])
@pytest.mark.parametrize("sample", SAMPLES)
def test_unique(td, monkeypatch, name, sample):
    want = np.unique_all(SAMPLES[sample])
    x, calls = td.put(SAMPLES[sample]), Calls(monkeypatch)
    got = getattr(xp, name)(x)
    assert trips(calls) == ["Run"]
    for field, each in ({"values": got} if name == "unique_values" else got._asdict()).items():
        assert_same(each, getattr(want, field))
    assert name == "unique_values" or got._fields == getattr(np, name)(0)._fields


@pytest.mark.parametrize("sample", [name for name in SAMPLES if name != "rank 0"])
def test_nonzero(td, monkeypatch, sample):
    x, calls = td.put(SAMPLES[sample]), Calls(monkeypatch)
    got = xp.nonzero(x)
    assert trips(calls) == ["Run"]
    for each, want in zip(got, np.nonzero(SAMPLES[sample]), strict=True):
        assert_same(each, want)


@pytest.mark.parametrize(
    ("x", "repeats", "axis"),
    [
        (X, 2, None),
        (X, 0, 0),
        (X, np.uint8(3), -2),
        (X[0, 0, 0], 3, None),
        (X, np.array([2, 0, 1]), 1),
        (X, np.array([0, 0]), -1),
        (X, np.array([200], "u1"), None),
        (X, np.array(2), 0),
        (X[:, :0], np.array([3]), 1),
        (X[:, :0], np.array([3, 1]), 2),
    ],
)
def test_repeat(td, monkeypatch, x, repeats, axis):
    is_array = isinstance(repeats, np.ndarray)
    given, counts = td.put(x), td.put(repeats) if is_array else repeats
    calls = Calls(monkeypatch)
    got = xp.repeat(given, counts, axis=axis)
    assert len(trips(calls)) <= is_array
    assert_same(got, np.repeat(x, repeats, axis))


@pytest.mark.parametrize(
    ("repeats", "axis", "words"),
    [
        (-1, 0, "must not be negative, got -1"),
        (np.array([3, -2]), 0, "must not be negative, got -2"),
        (np.array([1.0, 2.0]), 0, "must be integers"),
        (np.array([1, 2]), 1, r"shape \[2\] do not suit an axis of extent 3"),
        (np.array([2**63, 2**63], "u8"), 0, "no array can hold"),
        (2, 3, "axis 3"),
    ],
)
def test_bad_repeats(td, repeats, axis, words):
    with pytest.raises(tensord.Error, match=words):
        xp.repeat(td.put(X), repeats, axis=axis)
