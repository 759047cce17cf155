"""The elementwise ops: values, promotion, weak scalars and shapes."""

import itertools

import numpy as np
import pytest

from conform import creation, dtypes, oracle, samples
from conform.dtypes import ALL, BF16, BOOL, F16, F32, F64, I8, I32, INTEGERS, U8
from conform.elementwise import FORMULAS
from conform.samples import second_operand

UNARY = [op for op, formula in FORMULAS.items() if formula.arity == 1]
BINARY = [op for op, formula in FORMULAS.items() if formula.arity == 2]
BROADCASTING = [op for op in BINARY if not FORMULAS[op].rank_0]

WEAK = [False, True, 0, 3, -1, 300, 2049, 2**24 + 1, 2**63 - 1, -(2**63), 2**64 - 1]
WEAK += [0.1, -0.0, 2.0, 1e5, 1e-40, 1e300, np.inf, np.nan]


@pytest.mark.validation
def test_every_op_has_an_oracle_and_every_oracle_an_op(registry):
    aliases = {alias: op.name for op in registry.values() for alias in op.aliases}
    others = [op.name for op in registry.values() if op.category not in oracle.ROUTINE_CATEGORIES]
    known = [*oracle.OPS, *oracle.ALIASES, *creation.OPS, "complex"]
    assert sorted([*others, *aliases]) == sorted(known)
    assert aliases.items() >= oracle.ALIASES.items()


@pytest.mark.parametrize("alias", oracle.ALIASES)
@pytest.mark.validation
def test_alias(judge, alias):
    judge.check_both(alias, np.array([7, -7, 1], I32), np.array(2, I8))
    judge.check_both(alias, np.array([7, -7, 1], F32), np.array([[2], [-9]], F32))


@pytest.mark.parametrize("op", UNARY)
def test_unary_special_values(judge, op):
    for dtype in ALL:
        judge.check_both(op, samples.special(dtype))
    for number in WEAK:
        judge.check_both(op, number)


@pytest.mark.parametrize("op", BROADCASTING)
def test_every_pair_of_special_values(judge, op):
    for dtype in ALL:
        a = samples.special(dtype)[:, None]
        b = second_operand(op, samples.special(dtype))
        # Loops differ with whether an operand is contiguous or repeats, and on which side.
        judge.check_both(op, a, b)
        judge.check(op, a.T, b[:, None])
        judge.check(op, *np.broadcast_arrays(a, b))


@pytest.mark.parametrize("op", [op for op in BINARY if op not in BROADCASTING])
def test_scalar_forms_on_special_values(judge, op):
    for dtype in ALL:
        rng = samples.generator(op, dtype)
        values = samples.special(dtype)
        for scalar in rng.permutation(second_operand(op, values))[:8]:
            first = rng.choice(values) if 0 in FORMULAS[op].rank_0 else values
            judge.check(op, np.asarray(first), np.asarray(scalar))


@pytest.mark.parametrize("op", BROADCASTING)
def test_random_values(judge, op):
    for dtype, make in itertools.product(ALL, (samples.any_bits, samples.ordinary)):
        rng = samples.generator(op, dtype)
        judge.check(op, make(rng, dtype, 2053), second_operand(op, make(rng, dtype, 2053)))


@pytest.mark.parametrize("op", BROADCASTING)
def test_every_pair_of_8_bit_values(judge, op):
    for dtype in (I8, U8):
        judge.check(op, samples.every(dtype)[:, None], second_operand(op, samples.every(dtype)))


@pytest.mark.parametrize(
    "op", ["sub", "true_div", "maximum", "less", "fused_add_relu", "fused_scale_add"]
)
def test_values_of_every_pair_of_dtypes(judge, op):
    for a, b in itertools.product(ALL, ALL):
        judge.check(op, samples.special(a)[:, None], samples.special(b))


@pytest.mark.parametrize("op", BINARY)
@pytest.mark.validation
def test_result_dtype_of_every_pair_of_dtypes(judge, op):
    for a, b in itertools.product(ALL, ALL):
        judge.check_dry_run(op, np.ones((), a), np.ones((), b))


@pytest.mark.parametrize("op", BINARY)
@pytest.mark.validation
def test_a_weak_scalar_of_each_kind_with_each_dtype(judge, op):
    rank_0 = FORMULAS[op].rank_0
    for dtype, number in itertools.product(ALL, (True, 3, 0.1)):
        values = second_operand(op, samples.special(dtype))
        judge.check(op, values[-1, ...] if 0 in rank_0 else values, number)
        judge.check(op, number, values[-1, ...] if 1 in rank_0 else values)
    for a, b in itertools.product((True, -7, 2**63, 2.5), repeat=2):
        # Only running finds a negative exponent.
        (judge.check if (op, b) == ("pow", -7) else judge.check_both)(op, a, b)


@pytest.mark.parametrize("op", ["mul", "true_div", "minimum", "pow", "equal", "greater"])
def test_weak_scalars_at_the_edges(judge, op):
    for dtype, number in itertools.product(ALL, WEAK):
        judge.check(op, samples.special(dtype), number)


@pytest.mark.validation
def test_a_weak_integer_must_fit(judge):
    for dtype in INTEGERS:
        info = np.iinfo(dtype)
        for number in (info.min - 1, info.min, info.max, info.max + 1):
            if -(2**63) <= number < 2**64:
                judge.check_both("add", np.ones(2, dtype), number)


def test_a_weak_integer_rounds_once_to_f32(judge):
    judge.check("mul", np.ones(1, F32), 2**60 + 2**36 + 1)


@pytest.mark.parametrize(
    "attrs",
    [
        {"alpha": 3},
        {"beta": -2},
        {"alpha": 0.1, "beta": -0.7},
        {"alpha": 0, "beta": 300},
        {"alpha": True, "beta": False},
        {"alpha": 1e5, "beta": -1e5},
    ],
    ids=str,
)
def test_coefficients_of_fused_scale_add(judge, attrs):
    for dtype in ALL:
        values = samples.special(dtype)
        judge.check_both("fused_scale_add", values[:, None], values, **attrs)


def test_clip_of_every_three_special_values(judge):
    for dtype in ALL:
        values = samples.special(dtype)
        judge.check_both("clip", values[:, None, None], values[:, None], values)
        judge.check_both("clip", values, 0, 2.5)


@pytest.mark.parametrize("op", ["bitwise_left_shift", "bitwise_right_shift"])
def test_every_count_of_a_shift(judge, op):
    for dtype in INTEGERS:
        judge.check(op, samples.special(dtype)[:, None], np.arange(-2, 67).astype(dtype))


def test_integer_division_by_zero_is_found_wherever_it_is(judge):
    for op, dtype in itertools.product(("div", "floor_div", "remainder", "fmod"), INTEGERS):
        judge.check(op, np.ones(3, dtype), 0)
        judge.check(op, np.ones(3, dtype), np.array([1, 0, 1], BOOL))
        for size, index in [(1, 0), (67, 66), (100_003, 70_001)]:
            divisor = np.ones(size, dtype)
            divisor[index] = 0
            judge.check(op, divisor, divisor)
        judge.check(op, np.ones(3, dtype), np.ones(3, dtype))  # The fault does not linger.


SHAPE_PAIRS = [
    ((), ()),
    ((), (5,)),
    ((1,), (1, 1, 1)),
    ((3, 1), (4,)),
    ((2, 1, 5), (7, 1)),
    ((3, 1, 4, 1), (1, 5, 1, 2)),
    ((4099, 3), (3,)),
    ((4099, 3), (4099, 1)),
    ((3, 4099), (3, 1)),
    ((257, 1), (263,)),
    ((0,), ()),
    ((0,), (1,)),
    ((2, 0, 3), (2, 1, 1)),
    ((0, 1), (1, 0)),
    ((0,), (2,)),
    ((2, 3), (4,)),
    ((2, 3), (3, 2)),
]


@pytest.mark.parametrize(("left", "right"), [(F32, F32), (I8, F16), (F64, BF16), (BOOL, I32)])
def test_broadcasting(judge, left, right):
    rng = samples.generator(left, right)
    # Axes that alternate between the operands cannot be merged.
    high_ranks = [(((2, 1) * 8)[:rank], ((1, 2) * 8)[:rank]) for rank in range(17)]
    for shapes in SHAPE_PAIRS + high_ranks:
        for a, b in (shapes, shapes[::-1]):
            judge.check_both("sub", samples.any_bits(rng, left, a), samples.any_bits(rng, right, b))


@pytest.mark.parametrize("op", FORMULAS)
def test_every_op_on_odd_shapes(judge, op):
    rng = samples.generator(op)
    for dtype, shape in itertools.product((F32, I32), [(), (0,), (2, 0, 3), (1, 2) * 8]):
        inputs = [samples.ordinary(rng, dtype, shape) for _ in range(FORMULAS[op].arity)]
        judge.check_both(op, *samples.valid(op, inputs))


@pytest.mark.parametrize("dtype", [U8, F16, F32, F64], ids=dtypes.name)
def test_every_length_of_tail(judge, dtype):
    rng = samples.generator(dtype)
    for size in [*range(1, 67), 1023, 1025, 4095, 4097]:
        a, b = samples.ordinary(rng, dtype, (2, size))
        judge.check("sub", a, b)
        judge.check("silu", a)
