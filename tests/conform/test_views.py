"""The views, each as a call of its own."""

import itertools

import numpy as np
import pytest

from conform import dtypes, oracle, samples, views
from conform.dtypes import ALL, BF16, F32, F64, I32, U8

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def numbered(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=I32).reshape(shape)


@pytest.mark.parametrize("dtype", ALL, ids=dtypes.name)
def test_every_dtype(judge, dtype):
    x = samples.any_bits(samples.generator(dtype), dtype, (6, 5, 67))
    x.reshape(-1)[: samples.special(dtype).size] = samples.special(dtype)
    judge.check_both("reshape", x, shape=[10, -1])
    judge.check_both("permute_dims", x)
    judge.check_both("permute_dims", x, axes=[1, 0, 2])
    judge.check_both("slice", x, start=[1, -1], step=[2, -1], axis=[0, 2])
    judge.check_both("broadcast_to", x[:, :1], shape=[2, 6, 3, 67])


@pytest.mark.parametrize("dtype", [U8, BF16, F32, F64], ids=dtypes.name)
def test_views_of_several_chunks(judge, dtype):
    x = samples.any_bits(samples.generator(dtype), dtype, (515, 530))
    judge.check("permute_dims", x)
    judge.check("slice", x, step=[-1, -1])
    judge.check("slice", x, start=[3, 1], step=[1, 2])
    judge.check("broadcast_to", x[:, :1], shape=x.shape)


@pytest.mark.parametrize("extent", [0, 1, 5])
@pytest.mark.validation
def test_a_slice_is_pythons(judge, extent):
    ends = [None, LOWEST, -6, -5, -1, 0, 2, 5, HIGHEST]
    steps = [None, LOWEST, -2, -1, 3, HIGHEST]
    for bounds in itertools.product(ends, ends, steps):
        named = zip(("start", "stop", "step"), bounds, strict=True)
        given = {name: bound for name, bound in named if bound is not None}
        judge.check("slice", numbered(extent, 2), **given)


@pytest.mark.validation
def test_slices_along_several_axes(judge):
    rng = samples.generator("slice")
    for _ in range(300):
        x = numbered(*rng.integers(1, 6, rng.integers(0, 5)))
        count = rng.integers(0, x.ndim + 1)
        attrs = {
            "start": rng.integers(-6, 3, count),
            "stop": rng.choice([LOWEST, -1, 1, 4, HIGHEST], count),
            "step": rng.choice([-3, -1, 1, 1, 2], count),
            "axis": rng.permutation(x.ndim)[:count] - x.ndim * rng.integers(0, 2, count),
        }
        given = {name: items.tolist() for name, items in attrs.items() if rng.random() < 0.7}
        judge.check_both("slice", x, **given)


@pytest.mark.validation
def test_every_list_of_three_axes(judge):
    for axes in itertools.product((-4, -3, -1, 0, 1, 2, 3), repeat=3):
        judge.check("permute_dims", numbered(2, 3, 4), axes=axes)


@pytest.mark.parametrize("op", ["reshape", "broadcast_to"])
@pytest.mark.validation
def test_small_shapes_to_small_shapes(judge, op):
    targets = [
        shape for rank in range(3) for shape in itertools.product((-2, -1, 0, 1, 2, 3), repeat=rank)
    ]
    targets += [6, (2, 2, 3), (3, -1, 2), (0, 2, 3), (LOWEST,), (HIGHEST,), (HIGHEST, 2, -1)]
    for source, target in itertools.product([(), (0,), (1,), (2, 1), (2, 3), (0, 3)], targets):
        judge.check_both(op, numbered(*source), shape=target)


def test_rank_16(judge):
    x = numbered(*(2, 1, 2, 3, 2, 2, 1, 2) * 2)
    judge.check_both("permute_dims", x)
    judge.check_both("permute_dims", x, axes=samples.generator(16).permutation(16).tolist())
    judge.check_both("slice", x, step=[-1, 1, 1, -2] * 4)
    judge.check_both("reshape", x, shape=x.shape[::-1])
    judge.check_both("reshape", x.ravel(), shape=[*x.shape[:-1], -1])
    judge.check_both("broadcast_to", numbered(*(1, 2) * 7), shape=[2] * 16)


@pytest.mark.parametrize("op", views.OPS)
@pytest.mark.validation
def test_weak_scalars_rank_0_and_nothing(judge, op):
    empty = [np.empty((2, 0, 3), F32), np.empty((0, 2**40), U8)]
    for x in (True, -7, 2**63, 0.1, -0.0, np.array(3, U8), *empty):
        judge.check_both(op, x, **oracle.required_attrs(op, None, np.shape(x)))


@pytest.mark.validation
def test_a_weak_scalar_takes_a_shape(judge):
    judge.check_both("broadcast_to", 0.1, shape=[3, 1031])
    judge.check_both("broadcast_to", 7, shape=[3, 0])
    judge.check_both("reshape", 7, shape=[1, -1])
    judge.check_both("slice", 7, start=0)
