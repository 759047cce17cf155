"""arange and the random ops."""

import math

import numpy as np
import pytest
import tensord

from conform import creation, dtypes
from conform.dtypes import BOOL, F32, F64, FLOATS, I8, I32, I64, INTEGERS, U8, U64
from conform.expected import Expected

SEED, STREAM, COUNT = 0xFEDCBA9876543210, 0x8000000300000007, 1061
BLOCKS = creation.blocks(SEED, STREAM, COUNT)


@pytest.mark.parametrize(
    ("counter", "key", "block"),
    [
        ([0] * 4, [0] * 2, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_the_oracle_gives_the_answers_that_philoxs_authors_publish(counter, key, block):
    assert " ".join(f"{word:08x}" for word in creation.philox(counter, key)) == block


def test_the_documented_values(td):
    assert td.call("random_integers", 0, 0, 0, 2**64 - 1, shape=[], dtype=U64, endpoint=True) == (
        0xE169C58D6627E8D5
    )
    assert td.call("random_uniform", 0, 0, shape=[]) == (0xE169C58D6627E8D5 >> 11) / 2**53


@pytest.mark.parametrize("dtype", FLOATS, ids=dtypes.name)
def test_random_floats(td, dtype):
    attrs = {"shape": COUNT, "dtype": dtype}
    got = td.call("random_uniform", SEED, STREAM, require="exact", **attrs)
    creation.uniform(BLOCKS, dtype).check(got)
    got = td.call("random_normal", SEED, STREAM, require=["deterministic", "max_ulp"], **attrs)
    creation.normal(BLOCKS, dtype).check(got)


def test_random_integers(td):
    ranges = [(BOOL, 0, 1), (I32, 7, 7), (I64, -3, 9), (U64, 5, 3 * 2**62), (I64, -(2**63), 2**62)]
    ranges += [(dtype, np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in INTEGERS]
    for dtype, first, last in ranges:
        for endpoint in [True, False][: 1 + (last < 2**64 - 1)]:
            inputs = SEED, STREAM, first, last + (not endpoint)
            attrs = {"shape": COUNT, "dtype": dtype, "endpoint": endpoint, "require": "exact"}
            got = td.call("random_integers", *inputs, **attrs)
            creation.integers(BLOCKS, first, last, dtype).check(got, f"from {first} to {last}")


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_the_values_have_their_distributions(td, dtype):
    """Kolmogorov's distance passes 2 / sqrt(n) once in 1,500 samples."""
    count = 100_000
    u, x = (td.call(op, 1, 2, shape=count, dtype=dtype) for op in creation.OPS[1:3])
    for shares in (u, td.call("erf", x / math.sqrt(2)) / 2 + 0.5):
        assert np.abs(np.sort(shares) - np.arange(count) / count).max() < 2 / math.sqrt(count)
    other = td.call("random_normal", 1, 3, shape=count, dtype=dtype)
    assert np.abs(np.corrcoef([x[1:], x[:-1], other[1:]]) - np.eye(3)).max() < 4 / math.sqrt(count)


def test_arange(td):
    for dtype, start, step in [
        (I64, 5, -3),
        (U8, 250, 1),
        (I8, 0, -300),
        (U64, 2**64 - 1, 2**63 + 1),
    ]:
        wrapped = np.array([(start + i * step) % 2**64 for i in range(COUNT)], U64).astype(dtype)
        got = td.call("arange", start, step, count=COUNT, dtype=dtype, require="exact")
        Expected(wrapped).check(got)
    for dtype in FLOATS:
        got = td.call("arange", -7, 0.1, count=COUNT, dtype=dtype)
        Expected(dtypes.cast(-7 + np.arange(COUNT) * 0.1, dtype)).check(got)
    Expected(np.array([2, 5])).check(td.call("arange", 2, 3, count=2))
    Expected(np.array([2.0])).check(td.call("arange", 2, 3.0, count=1))
    Expected(np.zeros(0, I64)).check(td.call("arange", 0, 1, count=0))


def test_a_value_goes_with_its_position_however_it_is_visited(td):
    """Reductions reorder axes, a transposed operand goes by blocks, and a pool moves channels."""
    shape = (2, 40, 37, 36)
    alone = td.call("random_integers", 3, 4, -99, 99, shape=shape)
    flat = creation.integers(creation.blocks(3, 4, 50), -99, 98, I64)
    flat.check(alone.ravel()[:50])

    def drawn():
        return td.op("random_integers", 3, 4, -99, 99, shape=shape)

    for axis in [(0,), (1, 3), (0, 2), (3,)]:
        Expected(alone.sum(axis)).check(td.op("sum", drawn(), axis=axis).numpy(), f"sum on {axis}")
    x = np.arange(alone.size).reshape(shape[::-1])
    Expected(alone + x.T).check((drawn() + td.op("permute_dims", x)).numpy(), "transposed")
    pooled = td.op("max_pool", td.op("max_pool", x.T, window=1) + drawn(), window=1)
    Expected(alone + x.T).check(pooled.numpy(), "channels last")


@pytest.mark.validation
@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "mention"),
    [
        ("arange", [0, 1], {"count": -1}, "count must not be negative"),
        ("arange", [0.5, 1], {"count": 2, "dtype": I32}, "start must be an integer, got 0.5"),
        ("arange", [-1, 1], {"count": 2, "dtype": U8}, "-1 is out of range for u8"),
        ("arange", [0, 1], {"count": 2, "dtype": BOOL}, "got bool"),
        ("arange", [np.array(0), 1], {"count": 2}, "start must be an untyped number"),
        ("random_uniform", [-1, 0], {"shape": 2}, "seed must be from 0"),
        ("random_uniform", [0, 1.5], {"shape": 2}, "stream must be an integer"),
        ("random_uniform", [0, 0], {"shape": [2, -1]}, "negative"),
        ("random_normal", [0, 0], {"shape": 2, "dtype": I32}, "a float dtype, got i32"),
        ("random_integers", [0, 0, 3, 3], {"shape": 2}, "no integer from 3 up to 3"),
        ("random_integers", [0, 0, 0, 257], {"shape": 2, "dtype": U8}, "256 is out of range"),
        ("random_integers", [0, 0, 0, 2], {"shape": 2, "dtype": F32}, "got f32"),
    ],
)
def test_a_refusal_names_its_cause(td, op, inputs, attrs, mention):
    for method in (td.call, td.op):
        with pytest.raises(tensord.Error, match=mention) as caught:
            method(op, *inputs, **attrs)
        assert caught.value.code == "INVALID_ARGUMENT"
