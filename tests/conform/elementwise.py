"""The oracle of the elementwise ops."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import mpmath
import numpy as np

from conform import activations, dtypes
from conform.dtypes import BOOL, F32, F64, WIDE, is_float
from conform.expected import Expected
from conform.promotion import Refused, convert, is_weak, promote, typed_alone


def div(a, b):
    if a.dtype.kind == "f":
        return a / b
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0))).astype(a.dtype)


def maximum(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def minimum(a, b):
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def relu(a):
    return maximum(a, np.zeros_like(a))


def power(a, b):
    if a.dtype.kind != "f":
        return np.power(a, b)
    # For a repeated exponent of 0.5 NumPy takes sqrt, which differs at -0 and -inf.
    x, y = a.flatten(), b.flatten()
    # glibc's powl(-inf, -2^63) is inf on x86, so f64 gives the powers of infinities.
    result = np.where(np.isinf(x), np.power(x.astype(F64), y.astype(F64)), np.power(x, y))
    return result.astype(a.dtype).reshape(a.shape)


def erf(a):
    """NumPy has none. The C library's, in f64, is ample for values that f32 holds."""
    x = a.astype(F64).ravel()
    result = np.array([math.erf(each) for each in x.tolist()], WIDE)
    with mpmath.workprec(80):
        for i in np.flatnonzero((x != x.astype(F32)) & (np.abs(x) < 7)):
            result[i] = WIDE(mpmath.nstr(mpmath.erf(x[i]), 24))
    return result.reshape(a.shape)


def next_after(a, b):
    """NumPy's gives a in f16 where the two are equal, and so the wrong zero."""
    return np.where(a == b, b, np.nextafter(a, b))


def to_whole(function):
    return lambda a: function(a) if a.dtype.kind == "f" else a


def shift(a, count, left):
    """In Python's integers, since NumPy documents nothing for counts out of range."""
    width = 8 * a.itemsize
    count = np.where((count < 0) | (count > width), width, count).astype(object)
    result = a.astype(object) << count if left else a.astype(object) >> count
    return np.asarray(result & (2**64 - 1), np.uint64).astype(a.dtype)


@dataclass(frozen=True)
class Formula:
    compute: Callable | None  # None for an activation.
    arity: int = 2
    needs_float: bool = False
    selects: bool = False  # Never rounds, and may give bool.
    exact: bool = False  # Never rounds, though it is arithmetic.
    approximate: bool = False  # A float result may be a few ULP off.
    compares: bool = False
    classifies: bool = False  # Gives bool, of one operand.
    logical: bool = False  # Each operand is first cast to bool.
    bitwise: bool = False  # Refuses floats.
    conditional: bool = False  # The first input is a condition, which does not promote.
    divides: bool = False
    steps: bool = False  # Works in the dtype itself, even in f16 and bf16.
    rank_0: tuple[int, ...] = ()  # The inputs that must be rank 0 or weak.
    coefficients: tuple[str, ...] = ()  # Attributes that are further weak operands, 1 if absent.


COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
MATH = {
    "erf": erf,
    **{op: getattr(np, op) for op in ("exp", "expm1", "log", "log1p", "log2", "log10")},
    **{op: getattr(np, op) for op in ("sin", "cos", "tan", "sinh", "cosh")},
    **{f"a{op}": getattr(np, f"arc{op}") for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}

FORMULAS = {
    "add": Formula(np.add),
    "sub": Formula(np.subtract),
    "mul": Formula(np.multiply),
    "div": Formula(div, divides=True),
    "maximum": Formula(maximum, selects=True),
    "minimum": Formula(minimum, selects=True),
    "true_div": Formula(np.divide, needs_float=True),
    "floor_div": Formula(np.floor_divide, divides=True),
    "remainder": Formula(np.remainder, divides=True),
    "pow": Formula(power, approximate=True),
    "abs": Formula(np.abs, arity=1, exact=True),
    "negative": Formula(np.negative, arity=1, exact=True),
    "sqrt": Formula(np.sqrt, arity=1, needs_float=True),
    **{op: Formula(f, arity=1, needs_float=True, approximate=True) for op, f in MATH.items()},
    "atan2": Formula(np.arctan2, needs_float=True, approximate=True),
    "hypot": Formula(np.hypot, needs_float=True, approximate=True),
    "logaddexp": Formula(np.logaddexp, needs_float=True, approximate=True),
    "copysign": Formula(np.copysign, needs_float=True, exact=True),
    "nextafter": Formula(next_after, needs_float=True, exact=True, steps=True),
    "fmod": Formula(np.fmod, exact=True, divides=True),
    **{op: Formula(getattr(np, op), arity=1, exact=True) for op in ("real", "imag", "conj")},
    "square": Formula(np.square, arity=1),
    "reciprocal": Formula(np.reciprocal, arity=1, needs_float=True),
    "sign": Formula(np.sign, arity=1, exact=True),
    **{
        op: Formula(to_whole(getattr(np, op)), arity=1, exact=True)
        for op in ("floor", "ceil", "trunc", "round")
    },
    **{
        op: Formula(getattr(np, op), arity=1, classifies=True)
        for op in ("isnan", "isinf", "isfinite", "signbit")
    },
    **{
        f"logical_{op}": Formula(getattr(np, f"logical_{op}"), logical=True, selects=True)
        for op in ("and", "or", "xor")
    },
    "logical_not": Formula(np.logical_not, arity=1, logical=True, selects=True),
    **{
        f"bitwise_{op}": Formula(getattr(np, f"bitwise_{op}"), bitwise=True, selects=True)
        for op in ("and", "or", "xor")
    },
    "bitwise_invert": Formula(np.invert, arity=1, bitwise=True, selects=True),
    "bitwise_left_shift": Formula(lambda a, b: shift(a, b, left=True), bitwise=True),
    "bitwise_right_shift": Formula(lambda a, b: shift(a, b, left=False), bitwise=True),
    "clip": Formula(lambda x, low, high: minimum(maximum(x, low), high), arity=3, selects=True),
    **{op: Formula(getattr(np, op), compares=True) for op in COMPARISONS},
    "where": Formula(np.where, arity=3, selects=True, conditional=True),
    "relu": Formula(relu, arity=1, selects=True),
    "fused_add_relu": Formula(lambda a, b: relu(a + b)),
    "fused_scale_add": Formula(
        lambda a, b, alpha, beta: alpha * a + beta * b, coefficients=("alpha", "beta")
    ),
    **{op: Formula(None, arity=1, needs_float=True) for op in activations.FUNCTIONS},
}
for _op in ("add", "sub", "mul", "div"):
    FORMULAS[f"{_op}_scalar"] = replace(FORMULAS[_op], rank_0=(1,))
    FORMULAS[f"scalar_{_op}"] = replace(
        FORMULAS["true_div" if _op == "div" else _op], rank_0=(0, 1)
    )
FORMULAS["scale"] = FORMULAS["mul_scalar"]


def _condition(operand):
    if np.asarray(operand).dtype != BOOL:
        raise Refused("the condition is not bool")
    return dtypes.cast(operand, BOOL)


def _convert(formula, operand, dtype):
    if is_weak(operand) and formula.compares and dtype in dtypes.INTEGERS:
        return dtypes.widen(typed_alone(operand))
    narrows = formula.compares or formula.classifies or formula.conditional or formula.steps
    if is_weak(operand) and narrows and is_float(dtype):
        operand = typed_alone(operand)  # So it rounds to f16 or bf16 too.
    return convert(operand, dtype)


def _operands(op, inputs, attrs):
    """The promoted dtype, and the operands broadcast and in its working precision."""
    formula = FORMULAS[op]
    if any(np.ndim(inputs[index]) for index in formula.rank_0):
        raise Refused("not a scalar")
    operands = [*inputs, *(attrs.get(name, 1) for name in formula.coefficients)]
    conditions = [_condition(operands.pop(0))] if formula.conditional else []
    if formula.logical:
        operands = [dtypes.cast(typed_alone(x) if is_weak(x) else x, BOOL) for x in operands]
    dtype = promote(operands, formula.needs_float)
    if dtype == BOOL and not (formula.selects or formula.compares or formula.classifies):
        raise Refused("arithmetic on bool")
    if formula.bitwise and is_float(dtype):
        raise Refused("the bits of a float")
    operands = [*conditions, *(_convert(formula, operand, dtype) for operand in operands)]
    try:
        return dtype, np.broadcast_arrays(*operands)
    except ValueError:
        raise Refused("the shapes do not broadcast") from None


def expect(op, inputs, attrs):
    formula = FORMULAS[op]
    dtype, operands = _operands(op, inputs, attrs)
    if formula.compute is None:
        return activations.expect(op, operands[0], dtype)
    if formula.divides and not is_float(dtype) and not operands[1].all():
        raise Refused("division by zero")
    if op == "pow" and not is_float(dtype) and (operands[1] < 0).any():
        raise Refused("a negative exponent")
    if formula.approximate and is_float(dtype):
        return expect_within(op, inputs, activations.promised_ulp(op, dtype))
    if formula.steps:
        operands = [dtypes.cast(each, dtype) for each in operands]
    result = BOOL if formula.compares or formula.classifies else dtype
    return Expected(dtypes.cast(formula.compute(*operands), result))


def expect_within(op, inputs, max_ulp):
    """The float op's true value, from which a result may be max_ulp away."""
    if FORMULAS[op].steps:
        return expect(op, inputs, {})
    dtype, operands = _operands(op, inputs, {})
    if FORMULAS[op].compute is None:
        return activations.expect(op, operands[0], dtype, max_ulp)
    ideal = np.asarray(FORMULAS[op].compute(*map(dtypes.widen, operands)))
    tolerance = max_ulp * dtypes.ulp(ideal, dtype)
    if not FORMULAS[op].approximate:
        return Expected.near(ideal, dtype, tolerance, any_zero=True)
    if op == "logaddexp":
        cancelling = np.where(np.abs(ideal) < 1, 4 * dtypes.FINFO[dtypes.working(dtype)].eps, 0)
        return Expected.near(ideal, dtype, np.maximum(tolerance, cancelling), any_zero=True)
    # What IEEE 754 lists as a special case is given exactly.
    special = ideal == 0
    for operand in operands:
        special = special | (operand == 0) | ~np.isfinite(operand)
    return Expected.near(ideal, dtype, np.where(special, 0, tolerance))


def is_exact(op, inputs):
    """Of typed inputs."""
    dtype, _ = _operands(op, inputs, {})
    lossless = not is_float(dtype) or all(dtypes.holds(dtype, each.dtype) for each in inputs)
    formula = FORMULAS[op]
    never_rounds = formula.selects or formula.exact or formula.compares or formula.classifies
    return lossless and (never_rounds or not is_float(dtype))


def expect_cast(operand, dtype):
    return Expected(dtypes.cast(typed_alone(operand) if is_weak(operand) else operand, dtype))
