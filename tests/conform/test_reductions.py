"""The reductions: values, axes, attributes and empty inputs."""

import itertools

import numpy as np
import pytest

from conform import dtypes, reductions, samples
from conform.dtypes import ALL, BF16, BOOL, F16, F32, F64, FLOATS, I8, I32, I64, INTEGERS, U8

each_op = pytest.mark.parametrize("op", reductions.OPS)


def values_for(op, dtype, shape, count):
    """Values on which each of the count elements behind a result can change it."""
    rng = samples.generator(op, dtype, shape)
    if op in reductions.LOGICAL:
        rare = rng.random(shape) < 0.7 / max(count, 1)
        return np.asarray(rare if op == "any" else ~rare).astype(dtype)
    values = samples.ordinary(rng, dtype, shape)
    if op == "prod" and dtype in INTEGERS:
        return np.asarray(values | 1)  # Even factors soon wrap to zero.
    return values


def check_axes(check, op, dtype, shape, axes, **attrs):
    count = np.prod(shape if axes is None else [shape[axis] for axis in axes])
    axis = axes[0] if axes is not None and len(axes) == 1 else axes
    check(op, values_for(op, dtype, shape, count), axis=axis, **attrs)


def subsets(rank):
    every = (itertools.combinations(range(rank), size) for size in range(rank + 1))
    return [None, *itertools.chain.from_iterable(every)]


@each_op
def test_every_pair_of_special_values(judge, op):
    for dtype in ALL:
        values = samples.special(dtype)
        pairs = np.stack(np.broadcast_arrays(values[:, None], values))
        judge.check_both(op, pairs, axis=0)
        judge.check(op, pairs.T, axis=-1)
        judge.check(op, values[:, None], axis=1)


@each_op
def test_one_special_value_at_each_place(judge, op):
    for dtype in FLOATS:
        rows = np.ones((5, 67, 67), dtype)
        for plane, value in zip(rows, (np.nan, np.inf, -np.inf, 0.0, -0.0), strict=True):
            np.fill_diagonal(plane, value)
        judge.check(op, rows, axis=1)
        judge.check(op, rows, axis=2)


@pytest.mark.parametrize("op", reductions.EXTREMES + reductions.INDEXES)
def test_zeros_of_both_signs(judge, op):
    for dtype, zero, axis in itertools.product(FLOATS, (0.0, -0.0), (0, 1)):
        rows = np.full((67, 67), zero, dtype)
        np.fill_diagonal(rows, -zero)
        judge.check(op, rows, axis=axis)


@pytest.mark.parametrize("op", reductions.INDEXES)
def test_the_first_of_equals_and_the_first_nan_win(judge, op):
    best = 2 if op == "argmax" else 0
    for dtype, winner in [(U8, best), (I64, best), (F32, best), (F16, np.nan), (F64, np.nan)]:
        rows = np.ones((3, 100_003), dtype)
        rows[:, 5] = best if np.isnan(winner) else 1
        rows[0, [31, 32, 100_002]] = rows[1, [70_001, 70_002, 99_000]] = rows[2, -1] = winner
        judge.check(op, rows, axis=1)
        judge.check(op, rows.T, axis=0)
        judge.check(op, rows[1:])


@each_op
def test_every_subset_of_axes(judge, op):
    for dtype, axes, keepdims in itertools.product((F32, I32), subsets(4), (False, True)):
        check_axes(judge.check_both, op, dtype, (3, 5, 2, 7), axes, keepdims=keepdims)
    for axes in subsets(4):
        check_axes(judge.check, op, F64, (1, 4, 1, 3), axes)


@each_op
def test_every_dtype_along_each_axis(judge, op):
    for dtype, axes in itertools.product(ALL, [None, (0,), (1,), (-1,), (2, -3)]):
        check_axes(judge.check, op, dtype, (5, 19, 37), axes)


@each_op
def test_long_and_narrow_shapes(judge, op):
    for dtype, (shape, axes) in itertools.product(
        (F32, I8),
        [
            ((131_101,), None),
            ((40_009, 3), (0,)),
            ((40_009, 3), (1,)),
            ((3, 40_009), (0,)),
            ((3, 40_009), (1,)),
            ((521, 263), (0,)),
            ((3, 1031, 41), (1,)),
            ((1031, 3, 41), (0, 2)),
        ],
    ):
        check_axes(judge.check, op, dtype, shape, axes)


@each_op
def test_rank_0_to_16(judge, op):
    for axis in (None, (), 0, -1):
        judge.check_both(op, np.array(2.5), axis=axis)
    for rank in range(1, 17):
        shape = ((2, 2, 1, 2) * 4)[:rank]
        for axes in (None, tuple(range(0, rank, 2)), (-1,)):
            check_axes(judge.check, op, F32, shape, axes)


@each_op
def test_empty_inputs(judge, op):
    for dtype in ALL:
        judge.check_both(op, np.empty((0, 3), dtype), axis=0)
    for dtype, shape, axes in itertools.product((F32, I32), [(2, 0, 3), (0, 0, 2)], subsets(3)):
        check_axes(judge.check, op, dtype, shape, axes, keepdims=dtype == F32)


@each_op
@pytest.mark.validation
def test_the_axis_as_a_second_input(judge, op):
    values = values_for(op, F32, (3, 4, 5), 4)
    for dtype in INTEGERS:
        judge.check_both(op, values, np.array(1, dtype))
    for axis in (-1, 3, np.array([0]), np.array([2, -3], I8), np.array([1, 1]), np.array([], I64)):
        judge.check_both(op, values, axis, keepdims=True)


@each_op
@pytest.mark.validation
def test_a_weak_scalar_is_reduced_as_i64_or_f64(judge, op):
    for number in (True, -3, 0.1):
        judge.check_both(op, number)


@pytest.mark.parametrize("op", reductions.ARITHMETIC + reductions.LOGICAL)
def test_the_dtype_attribute(judge, op):
    for source, target in itertools.product(ALL, ALL):
        values = samples.special(source)
        judge.check(op, np.stack([values, np.roll(values, 3)]), axis=0, dtype=target)


def test_the_mean_of_integers_floors_a_64_bit_sum(judge):
    for dtype in INTEGERS:
        info = np.iinfo(dtype)
        rows = [[info.max] * 1000, [info.min] * 999 + [1], [0] * 999 + [info.min]]
        judge.check("mean", np.array(rows, dtype), axis=1)


@pytest.mark.parametrize("dtype", [F16, BF16], ids=dtypes.name)
def test_16_bit_floats_accumulate_in_f32(judge, dtype):
    for op, row in [
        ("sum", [2048, *[1] * 64, -2048]),
        ("mean", [60_000] * 66),
        ("prod", [*[1.0078125] * 62, 1024, 1024, 1 / 1024, 1 / 1024]),
    ]:
        rows = np.array([row] * 3, dtype)
        judge.check(op, rows, axis=1)
        judge.check(op, rows.T, axis=0)


def test_true_counts_as_one_whatever_its_byte(judge):
    for op in reductions.OPS:
        judge.check(op, np.arange(1, 256, dtype=U8).view(BOOL))
