"""What the comparisons and where make of weak scalars, and where's three inputs."""

import itertools

import numpy as np
import pytest

from conform import dtypes, samples
from conform.dtypes import ALL, BF16, BOOL, F16, F32, FLOATS, INTEGERS, U8
from conform.elementwise import COMPARISONS


@pytest.mark.parametrize("op", COMPARISONS)
def test_a_weak_integer_of_any_size(td, op):
    """NumPy is asked directly. Each shape comes with many numbers, so that they share one plan."""
    compare = getattr(np, op)
    for dtype in INTEGERS:
        x, info = np.tile(samples.special(dtype), 7), np.iinfo(dtype)
        numbers = {-(2**63), info.min - 1, info.min, 3, info.max, info.max + 1, 2**64 - 1}
        for number in sorted(numbers - {-(2**63) - 1, 2**64}):
            assert (td.call(op, x, number) == compare(x, number)).all(), (dtype, number)
            assert (td.call(op, number, x) == compare(number, x)).all(), (dtype, number)


@pytest.mark.parametrize("op", COMPARISONS)
@pytest.mark.validation
def test_weak_integers_with_bool_and_with_each_other(judge, op):
    numbers = (-(2**63), -1, 1, 2**63 - 1, 2**63, 2**64 - 1)
    for a, b in itertools.product((samples.special(BOOL), *numbers), repeat=2):
        judge.check(op, a, b)


@pytest.mark.parametrize("dtype", FLOATS, ids=dtypes.name)
def test_a_weak_number_rounds_once_to_the_tensors_dtype(td, dtype):
    # The last two lie just past a tie of f16 and of bf16, which f32 would turn into that tie.
    for number in (0.1, 2049, 70000, 1e-9, 1e300, 1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40):
        x = dtypes.cast(np.array([float(number)]), dtype)
        assert td.call("equal", x, number).all(), number
        assert not td.call("less", number, x).any(), number
        assert td.call("where", False, np.zeros(1, dtype), number).tobytes() == x.tobytes(), number


@pytest.mark.parametrize("dtype", ALL, ids=dtypes.name)
def test_where_on_special_values(judge, dtype):
    condition, values = samples.special(BOOL)[:, None, None], samples.special(dtype)
    judge.check_both("where", condition, values[:, None], values)
    judge.check("where", *np.broadcast_arrays(condition, values[:, None], values))
    for weak in (False, True):
        judge.check("where", weak, values[:, None], values)
    for number in (True, -1, 300, 2**64 - 1, 0.1, -0.0, np.nan):
        judge.check("where", condition, values, number)
        judge.check("where", condition, number, values)


@pytest.mark.validation
def test_where_promotes_only_its_values(judge):
    condition = samples.special(BOOL)[:, None, None]
    for a, b in itertools.product(ALL, ALL):
        judge.check("where", condition, samples.special(a)[:, None], samples.special(b))
    for a, b in itertools.product((True, -7, 2**63, 2.5), repeat=2):
        judge.check_both("where", condition, a, b)
        judge.check_both("where", False, a, b)
    for other in (0, 1, 1.0, *(np.ones(1, dtype) for dtype in ALL)):
        judge.check_both("where", other, np.ones(1, F32), 0)


@pytest.mark.parametrize("dtype", [U8, F16, BF16, F32], ids=dtypes.name)
def test_where_broadcasts_all_three(judge, dtype):
    rng = samples.generator(dtype)
    for shapes in [((4099,), (4099,), ()), ((3, 1, 1), (5, 1), (67,)), ((0, 1), (3,), (1,))]:
        for condition, *values in itertools.permutations(shapes):
            inputs = [samples.any_bits(rng, dtype, shape) for shape in values]
            judge.check_both("where", samples.any_bits(rng, BOOL, condition), *inputs)
