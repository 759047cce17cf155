"""The judge itself: its arithmetic is right, and it rejects results that are slightly wrong."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import tensord

from conform import activations, dtypes, elementwise, oracle, samples
from conform.dtypes import BF16, BOOL, F16, F32, F64, FINFO, FLOATS, I32, I64, INTEGERS, U8, U64
from conform.judge import Judge


def nearest_even(value, dtype):
    """Rounds by rational arithmetic."""
    info = FINFO[dtype]
    exponent = abs(value).numerator.bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(value / step) * step
    return float(rounded) if abs(rounded) < 2**info.maxexp else math.copysign(math.inf, value)


@pytest.mark.parametrize("target", FLOATS, ids=dtypes.name)
def test_rounding_agrees_with_rational_arithmetic(target):
    rng = samples.generator(target)
    below = dtypes.widen(np.append(samples.any_bits(rng, target, 300), samples.special(target)))
    ties = (below + dtypes.ulp(below, target) / 2).astype(F64)
    floats = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    integers = [samples.any_bits(rng, source, 300) for source in (I64, U64)]
    for values in (floats[np.isfinite(floats)], *integers, np.array([2**62 + 2**54 + 1])):
        want = [nearest_even(Fraction(value), target) for value in values.tolist()]
        assert dtypes.cast(values, target).astype(F64).tolist() == want


DEFINITIONS = {
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "silu": lambda x: x / (1 + mpmath.exp(-x)),
    "tanh": mpmath.tanh,
    "gelu": lambda x: (
        x / 2 * (1 + mpmath.tanh(mpmath.sqrt(2 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3)))
    ),
    "gelu_erf": lambda x: x / 2 * (1 + mpmath.erf(x / mpmath.sqrt(2))),
}


@pytest.mark.parametrize("op", activations.FUNCTIONS)
@pytest.mark.parametrize("dtype", [F32, F64], ids=dtypes.name)
def test_the_activations_agree_with_their_definitions(op, dtype):
    x = np.append(np.linspace(-4, 9, 60), [1e-30, *([] if "gelu" in op else [-90])]).astype(dtype)
    ideal = activations.expect(op, x, dtype).ideal
    with mpmath.workprec(200):
        want = np.array(
            [str(DEFINITIONS[op](mpmath.mpf(each))) for each in x.tolist()], dtypes.WIDE
        )
    assert (np.abs(ideal - want) < dtypes.ulp(want, dtype) / 20).all()


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtypes.name)
def test_the_divisions_and_powers_agree_with_python_integers(dtype):
    a = samples.special(dtype)[:, None]
    for op, compute in [
        ("div", lambda x, y: math.trunc(Fraction(x, y))),
        ("floor_div", lambda x, y: x // y),
        ("remainder", lambda x, y: x % y),
        ("pow", lambda x, y: pow(x, y, 2**64)),
    ]:
        b = samples.second_operand(op, samples.special(dtype))
        want = [[compute(x, y) % 256**dtype.itemsize for y in b.tolist()] for (x,) in a.tolist()]
        assert dtypes.bits(oracle.expect(op, [a, b], {}).values).tolist() == want


class Impostor:
    """A client that gives one answer to everything."""

    def __init__(self, answer):
        self.answer = answer

    def call(self, *_inputs, **_attrs):
        if isinstance(self.answer, Exception):
            raise self.answer
        return np.asarray(self.answer)


def is_accepted(answer, op, *inputs, **attrs):
    try:
        Judge(Impostor(answer)).check(op, *inputs, **attrs)
    except AssertionError:
        return False
    return True


def nudged(values, steps):
    """The last element moves that many values away from zero."""
    values = np.array(values)
    dtypes.bits(values.reshape(-1))[-1] += steps
    return values


@pytest.mark.parametrize(
    ("op", "dtype", "allowed", "too_many"),
    [
        ("add", I64, 0, 1),
        ("div", F64, 0, 1),
        ("mul", BF16, 0, 1),
        ("tanh", F64, 3, 5),
        ("sqrt", F32, 0, 1),
        ("exp", F64, 3, 5),
        ("log", BF16, 0, 2),
        ("pow", F32, 3, 5),
        ("pow", I64, 0, 1),
        ("sigmoid", F32, 3, 5),
        ("silu", F16, 0, 2),
        ("gelu", F32, 15, 17),
        ("gelu_erf", F32, 15, 17),
        ("max", F32, 0, 1),
        ("argmin", F32, 0, 1),
        ("sum", F16, 0, 1),
        ("prod", F64, 0, 4),
    ],
)
def test_one_element_a_few_ulp_off(op, dtype, allowed, too_many):
    inputs = samples.inputs_for(op, lambda _: np.array([3, 1.25, 2.5]).astype(dtype), 3)
    right = oracle.expect(op, inputs, {}).values
    assert is_accepted(nudged(right, allowed), op, *inputs)
    assert not is_accepted(nudged(right, too_many), op, *inputs)


def f32(*values):
    return np.array(values, F32)


TENTHS = np.full(2**16, 0.1, F32)
TRAP = np.array([1 + 2**-8 + 2**-40])
A = f32(123.456)
MISTAKES = {
    "a wider dtype": (np.array([2.0]), "add", f32(1), f32(1)),
    "another shape": (f32(2), "add", F32.type(1), F32.type(1)),
    "the other zero": (f32(-0.0), "maximum", f32(-0.0), f32(0.0)),
    "the other zero of tanh": (f32(0.0), "tanh", f32(-0.0)),
    "a lost NaN": (f32(1), "maximum", f32(np.nan), f32(1)),
    "NaN for a limit": (f32(np.nan), "gelu", f32(-np.inf)),
    "nearly the limit": (f32(1 - 2**-24), "sigmoid", f32(np.inf)),
    "a flushed subnormal": (f32(0), "mul", f32(1e-38), f32(0.01)),
    "a bool that is not 0 or 1": (np.array([2], U8).view(BOOL), "relu", np.array([True])),
    "the other zero of negative": (f32(0.0), "negative", f32(0.0)),
    "the other zero of pow": (f32(-0.0), "pow", f32(-0.0), 0.5),
    "nearly a special case": (f32(1 - 2**-24), "pow", f32(np.nan), 0),
    "an ordered NaN": (np.array([True]), "greater_equal", f32(np.nan), 1),
    "a bound that wrapped": (np.array([False]), "less", np.array([50], U8), 300),
    "a bound that was clamped": (np.array([False]), "less", np.array([255], U8), 300),
    "a bound that stayed f32": (np.array([False]), "equal", np.array([0.1], F16), 0.1),
    "a condition's low bit": (f32(0), "where", np.array([2], U8).view(BOOL), f32(1), 0),
    "floored division": (np.array([-4], I32), "div", np.array([-7], I32), 2),
    "silu whose exp overflowed": (f32(-0.0), "silu", f32(-90)),
    "the other gelu": (oracle.expect("gelu_erf", [f32(1)], {}).values, "gelu", f32(1)),
    "gelu 2e-8 off in its tail": (f32(2e-8), "gelu", f32(-10)),
    "the last of equals": (np.int64(1), "argmax", f32(5, 5)),
    "a running sum": (np.cumsum(TENTHS)[-1], "sum", TENTHS),
    "a sum in 16 lanes": (np.cumsum(TENTHS[:4096])[-1] * F32.type(16), "sum", TENTHS),
    "a dropped term": (TENTHS[1:].sum(), "sum", TENTHS),
    "a result for a bad request": (np.array([0]), "div", np.array([1]), 0),
    "a refusal of a good one": (tensord.Error("no", "INVALID_ARGUMENT"), "add", 1, 2),
    "the wrong code": (tensord.Error("no", "INTERNAL"), "div", 1, 0),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_likely_mistake(mistake):
    assert not is_accepted(*mistake)


def test_double_rounding():
    assert is_accepted(np.array([1 + 2**-7], BF16), "cast", TRAP, dtype=BF16)
    assert not is_accepted(TRAP.astype(F32).astype(BF16), "cast", TRAP, dtype=BF16)


def test_a_contracted_multiply_and_add():
    alpha = F32.type(0.7)
    contracted = (A.astype(F64) * alpha - A * alpha).astype(F32)
    assert is_accepted(f32(0), "fused_scale_add", A, A, alpha=0.7, beta=-0.7)
    assert not is_accepted(contracted, "fused_scale_add", A, A, alpha=0.7, beta=-0.7)


def test_half_an_ulp_admits_only_the_nearest_value():
    expected = elementwise.expect_within("div", [np.array([1.0]), np.array([3.0])], 0.5)
    candidates = [np.nextafter(1 / 3, 0), 1 / 3, np.nextafter(1 / 3, 1)]
    assert [expected.wrong(np.array([each]))[0] for each in candidates] == [True, False, True]
