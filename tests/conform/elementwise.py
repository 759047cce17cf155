"""The oracle of the elementwise ops."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from conform import activations, dtypes
from conform.dtypes import BOOL, is_float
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


@dataclass(frozen=True)
class Formula:
    compute: Callable | None  # None for an activation.
    arity: int = 2
    needs_float: bool = False
    selects: bool = False  # Gives one of its operands, so it never rounds and may give bool.
    divides: bool = False
    rank_0: tuple[int, ...] = ()  # The inputs that must be rank 0 or weak.
    coefficients: tuple[str, ...] = ()  # Attributes that are further weak operands, 1 if absent.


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


def _operands(op, inputs, attrs):
    """The promoted dtype, and the operands broadcast and in its working precision."""
    formula = FORMULAS[op]
    if any(np.ndim(inputs[index]) for index in formula.rank_0):
        raise Refused("not a scalar")
    operands = [*inputs, *(attrs.get(name, 1) for name in formula.coefficients)]
    dtype = promote(operands, formula.needs_float)
    if dtype == BOOL and not formula.selects:
        raise Refused("arithmetic on bool")
    operands = [convert(operand, dtype) for operand in operands]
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
    return Expected(dtypes.cast(formula.compute(*operands), dtype))


def expect_within(op, inputs, max_ulp):
    """The float op's true value, from which a result may be max_ulp away."""
    dtype, operands = _operands(op, inputs, {})
    if FORMULAS[op].compute is None:
        return activations.expect(op, operands[0], dtype, max_ulp)
    ideal = np.asarray(FORMULAS[op].compute(*map(dtypes.widen, operands)))
    return Expected.near(ideal, dtype, max_ulp * dtypes.ulp(ideal, dtype), any_zero=True)


def is_exact(op, inputs):
    """Of typed inputs."""
    dtype, _ = _operands(op, inputs, {})
    lossless = not is_float(dtype) or all(dtypes.holds(dtype, each.dtype) for each in inputs)
    return lossless and (FORMULAS[op].selects or not is_float(dtype))


def expect_cast(operand, dtype):
    return Expected(dtypes.cast(typed_alone(operand) if is_weak(operand) else operand, dtype))
