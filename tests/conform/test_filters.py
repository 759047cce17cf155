"""nonzero, compress and unique_values, whose shapes depend on the data."""

import numpy as np
import pytest
import tensord

from conform import dtypes, routines, samples
from conform.dtypes import ALL, BOOL, F32, F64, I8, I16, I64, U8
from conform.expected import Expected
from conform.judge import describe

each_dtype = pytest.mark.parametrize("dtype", ALL, ids=dtypes.name)
SHAPES = [(1,), (67,), (5, 1, 130), (0,), (3, 0, 2)]


def check(td, want, op, *inputs):
    Expected(np.asarray(want)).check(td.call(op, *inputs), describe(op, inputs, {}))


def specials(dtype, shape):
    return np.asarray(samples.generator(dtype, shape).choice(samples.special(dtype), shape))


def masks(shape):
    """From none to all, with any byte for true."""
    rng = samples.generator(shape)
    for share in (0, 0.02, 0.5, 0.99, 1):
        yield np.asarray(rng.integers(1, 256, shape, U8) * (rng.random(shape) < share)).view(BOOL)


def truths(x):
    return dtypes.cast(x, BOOL)


def unique(x):
    flat = dtypes.cast(x, x.dtype).ravel()
    ordered = flat[routines.argsort(flat, 0, False)]
    numbers = ordered.astype(dtypes.working(x.dtype))
    return ordered[np.append(True, numbers[1:] != numbers[:-1])[: flat.size]]


@each_dtype
def test_special_values(td, dtype):
    for shape in [*SHAPES, ()]:
        x = specials(dtype, shape)
        check(td, unique(x), "unique_values", x)
        if shape:
            check(td, np.array(np.nonzero(truths(x)), I64), "nonzero", x)
        for rank in range(len(shape) + 1):
            mask = specials(BOOL, shape[:rank])
            check(td, dtypes.cast(x, dtype)[truths(mask)], "compress", x, mask)


@pytest.mark.parametrize("shape", [(70_001,), (263, 3, 101), (23_000, 3)])
def test_nonzero_of_every_share(td, shape):
    for mask in masks(shape):
        check(td, np.array(np.nonzero(truths(mask)), I64), "nonzero", mask)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        *((dtype, (70_001,)) for dtype in (I8, I16, F32, F64)),
        (F64, (700, 2)),
        (U8, (9000, 77)),
        (U8, (3, 600_001)),
        (F32, (5000, 0)),
    ],
)
def test_compress_of_every_share(td, dtype, shape):
    x = samples.any_bits(samples.generator(shape), dtype, shape)
    for mask in masks(shape[:1]):
        check(td, x[truths(mask)], "compress", x, mask)


@pytest.mark.parametrize("dtype", [I8, F32, I64], ids=dtypes.name)
def test_unique_values_of_many(td, dtype):
    rng = samples.generator(dtype)
    x = rng.choice(samples.any_bits(rng, dtype, 5000), (7, 5000))
    check(td, np.unique(x, equal_nan=False), "unique_values", x.T)


def test_the_first_zero_stands_for_both_and_each_nan_for_itself(td):
    for zero in (0.0, -0.0):
        x = np.array([np.nan, zero, 1, -zero, -np.nan, -1, 1], F32)
        check(td, np.array([-1, zero, 1, np.nan, np.nan], F32), "unique_values", x)
        check(td, [[0, 2, 4, 5, 6]], "nonzero", x)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_numbers_go_by_their_real_parts_first(td, dtype):
    nan = np.nan
    parts = [(1, 2), (1, nan), (-0.0, 0), (nan, 0), (1, -2), (0, -0.0), (1, 2), (1, nan), (-1, 5)]
    z = np.array([complex(*each) for each in parts], dtype)
    assert td.call("unique_values", z).tobytes() == z[[8, 2, 4, 0, 1, 7, 3]].tobytes()
    assert td.call("nonzero", z).tolist() == [[0, 1, 3, 4, 6, 7, 8]]
    many = (samples.generator(dtype).integers(-40, 40, (5000, 2)) @ [1, 1j]).astype(dtype)
    lazy = td.put(many)
    for got, x in [(lazy, many), (lazy[7:], many[7:]), (lazy[::-3], many[::-3])]:
        assert np.array_equal(td.call("unique_values", got), np.unique(x))


@pytest.mark.validation
@pytest.mark.parametrize(
    ("op", "inputs", "words"),
    [
        ("nonzero", [np.ones(())], "rank 1 or more"),
        ("unique_values", [1.5], "must be a tensor"),
        ("compress", [np.ones(3), np.ones(3, I8)], "must be bool, got i8"),
        ("compress", [np.ones((2, 3)), np.ones(3, BOOL)], r"mask has shape \[3\].*\[2,3\]"),
        ("compress", [np.ones(2), np.ones((2, 1), BOOL)], r"mask has shape \[2,1\]"),
        ("compress", [np.ones([1] * 16), np.ones((), BOOL)], "rank 17 is over the limit"),
    ],
)
def test_refusals(td, op, inputs, words):
    with pytest.raises(tensord.Error, match=words) as caught:
        td.call(op, *inputs)
    assert caught.value.code == "INVALID_ARGUMENT"
