"""pow, where it is hard: large powers, special cases, its shortcuts and integers."""

import functools
import itertools
from fractions import Fraction

import numpy as np
import pytest

from conform import dtypes, oracle, samples
from conform.dtypes import F32, F64, FINFO, FLOATS, I8, I16, I32, I64, U8
from conform.expected import Expected


@functools.cache
def hard_powers(dtype, count=8000):
    """Results over the whole range and at its ends, from bases near 1 and far from it."""
    rng, info = samples.generator(dtype), FINFO[dtype]
    near_one = 1 + rng.uniform(-0.5, 1, count) * 2.0 ** -rng.integers(0, info.nmant, count)
    bases = [near_one, rng.uniform(0.6, 1.5, count), np.abs(samples.any_bits(rng, dtype, count))]
    a = np.concatenate([each.astype(dtype) for each in bases])
    lowest, highest = info.minexp - info.nmant, info.maxexp
    log2_results = [
        rng.uniform(lowest - 2, highest + 2, a.size),
        rng.choice([lowest, info.minexp, highest], a.size) + rng.normal(0, 0.5, a.size),
    ]
    b = (np.array(log2_results) / np.log2(a.astype(F64))).astype(dtype)
    inputs = [np.stack([a, a, -a]), np.stack([*b, np.rint(b[0])])]
    return inputs, oracle.expect("pow", inputs, {})


@pytest.mark.parametrize("dtype", FLOATS, ids=dtypes.name)
def test_the_bound_holds_over_the_whole_range(td, dtype):
    inputs, expected = hard_powers(dtype)
    expected.check(td.call("pow", *inputs), "pow", inputs)


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_odd_even_and_huge_exponents(judge, dtype):
    last_odd = 2.0 ** (FINFO[dtype].nmant + 1) - 1
    sizes = [4, 5, 4.5, last_odd / 2, last_odd, last_odd + 1, 2.0**31, 2.0**31 + 1, 1e30]
    exponents = np.array([*sizes, *np.negative(sizes)], dtype)
    judge.check("pow", samples.special(dtype)[:, None], exponents)


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_the_sign_of_a_finite_power_with_a_huge_exponent(judge, dtype):
    """Adding a large number shows whether an exponent is odd, but only up to some size."""
    info = FINFO[dtype]
    sizes = 2.0 ** (info.nmant + np.arange(-3, 2))[:, None] + np.arange(-2, 2, 0.5)
    bases = np.array([-1, -1 - info.eps, -1 + info.epsneg, -0.0], dtype)
    judge.check("pow", bases[:, None], np.append(sizes, -sizes).astype(dtype))


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_bits_do_not_depend_on_the_neighbours(td, judge, dtype):
    """The loops take shortcuts if a tile has one exponent, or no special operand."""
    x = np.abs(samples.ordinary(samples.generator(dtype), dtype, 1031)) * dtype.type(3)
    for exponent in (2, 3, 0.5, 1.7, 0, 1):
        judge.check("pow", samples.special(dtype), exponent)
        a, b = np.stack([x, -x], 1), np.array([exponent, np.nan], dtype)
        Expected(td.call("pow", x, exponent)).check(td.call("pow", a, b)[:, 0], f"** {exponent}")
    Expected(x * x).check(td.call("pow", x, 2))


@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_small_whole_powers_are_exact(td, dtype):
    a, b = np.arange(-10, 11)[:, None], np.arange(8)
    Expected((a**b).astype(dtype)).check(td.call("pow", a.astype(dtype), b.astype(dtype)))


def test_a_whole_power_that_f64_can_hold_is_exact(td):
    pairs = [(3.0, n) for n in range(34)] + [(-10.0, n) for n in range(23)]
    pairs += [(2.0, n) for n in range(-1074, 1024)] + [(-0.25, n) for n in range(-511, 538)]
    a, b = np.array(pairs).T
    Expected(np.array([float(Fraction(x) ** n) for x, n in pairs])).check(td.call("pow", a, b))


def test_a_negative_integer_exponent_is_found_wherever_it_is(judge):
    for dtype in (I8, I16, I32, I64):
        judge.check("pow", np.ones(3, dtype), -1)
        judge.check("pow", np.ones(3, U8), np.array([0, np.iinfo(dtype).min, 0], dtype))
        judge.check("pow", np.ones(0, dtype), -1)
        for size, index in [(1, 0), (67, 66), (100_003, 70_001)]:
            exponent = np.ones(size, dtype)
            exponent[index] = -2
            judge.check("pow", 2, exponent)


def test_each_weak_integer_exponent(judge):
    for dtype, exponent in itertools.product(dtypes.INTEGERS, (0, 1, 2, 5, 64, 127)):
        judge.check("pow", samples.special(dtype), exponent)
