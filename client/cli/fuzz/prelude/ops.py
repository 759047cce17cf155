"""Elementwise ops, reductions and views, in NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .values import (
    BOOL,
    F32,
    F64,
    I64,
    U64,
    WIDE,
    Array,
    Expected,
    Row,
    Value,
    cast,
    finfo,
    inf,
    is_float,
    named_dtype,
    nan,
    pair,
    promote,
    spacing,
    widen,
    working,
)


def divide(a: Array, b: Array) -> Any:
    return a / b if is_float(a.dtype) else a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


def multiply(a: Array, b: Array) -> Any:
    if a.dtype.kind != "c":
        return np.multiply(a, b)
    # NumPy may fuse one of the products into the sum.
    return pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def larger(a: Array, b: Array) -> Any:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def smaller(a: Array, b: Array) -> Any:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def power(a: Array, b: Array) -> Any:
    # For a lone exponent of 0.5 NumPy takes the square root, which differs at -0 and -inf.
    x, y = (each.flatten() for each in np.broadcast_arrays(a, b))
    result = np.power(x, y)
    if is_float(a.dtype):
        result = np.where(np.isinf(x), np.power(x.astype(F64), y.astype(F64)), result)
    return result.reshape(np.broadcast_shapes(a.shape, b.shape))


def gated(x: Array, gate: Any) -> Any:
    return np.where(x == -inf, 0, x * gate)


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


ERFC = np.vectorize(lambda x: math.erfc(float(x)), otypes=[WIDE])
ERF = np.vectorize(lambda x: math.erf(float(x)), otypes=[WIDE])

# An op that is not here is looked for in NumPy, under its own name.
FORMULAS: dict[str, Callable[..., Any]] = {
    "sub": np.subtract,
    "mul": multiply,
    "scale": multiply,
    "square": lambda x: multiply(x, x),
    "complex": pair,
    "div": divide,
    "true_div": np.divide,
    "floor_div": np.floor_divide,
    "pow": power,
    "maximum": larger,
    "minimum": smaller,
    "clip": lambda x, low, high: smaller(larger(x, low), high),
    "floor": lambda x: np.floor(x) if is_float(x.dtype) else x,
    "ceil": lambda x: np.ceil(x) if is_float(x.dtype) else x,
    "trunc": lambda x: np.trunc(x) if is_float(x.dtype) else x,
    "erf": ERF,
    "nextafter": lambda a, b: np.where(a == b, b, np.nextafter(a, b)),
    "relu": lambda x: larger(x, np.zeros_like(x)),
    "sigmoid": sigmoid,
    "silu": lambda x: gated(x, sigmoid(x)),
    "gelu": lambda x: gated(x, sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
    "gelu_erf": lambda x: gated(x, ERFC(-x / np.sqrt(WIDE.type(2))) / 2),
    "fused_add_relu": lambda a, b: FORMULAS["relu"](a + b),
    "fused_scale_add": lambda a, b, alpha, beta: alpha * a + beta * b,
}


def of_complex(name: str, formula: Callable[..., Any], operands: list[Array]) -> Expected:
    """An op with a bound in ULP of the modulus. Its special cases are not checked here."""
    z, *rest = map(widen, operands)
    ideal, ulps, dtype = np.asarray(formula(z, *rest)), 9, operands[0].dtype
    if name == "log1p":  # NumPy adds the 1 first.
        near = pair(np.log1p(z.real * (2 + z.real) + z.imag**2) / 2, ideal.imag)
        ideal = np.where(abs(z) < 0.5, near, ideal)
    if name == "pow":
        ulps = 9 * (1 + abs(rest[0]) * (1 + abs(np.log(z))))
    known = (abs(ideal) < finfo(dtype).max) & np.isfinite(sum(map(abs, rest), abs(z)))
    slack = np.where(known & (ulps * finfo(dtype).eps < 0.01), ulps * spacing(ideal, dtype), inf)
    return Expected(cast(ideal, finfo(dtype).dtype if name == "abs" else dtype), ideal, slack)


PART_BY_PART = ("add", "sub", "mul", "scale", "square", "negative", "round", "real", "imag", "conj")


def elementwise(row: Row, inputs: list[Value], attrs: dict[str, Any]) -> Expected:
    name = row.name.removeprefix("scalar_").removesuffix("_scalar")
    formula = FORMULAS.get(name) or getattr(np, name, None)
    if formula is None:
        raise NotImplementedError(f"NumPy has no {name}")
    if name == "fused_scale_add":
        inputs = [*inputs, attrs.get("alpha", 1), attrs.get("beta", 1)]
    if row.type_rule == "truth":
        inputs = [cast(each, BOOL) for each in inputs]
    conditions = inputs[: row.type_rule == "select"]
    inputs = inputs[len(conditions) :]
    dtype = promote(inputs, row.type_rule in ("float", "complex"))
    if row.type_rule == "complex":
        return Expected(pair(*(cast(each, working(dtype)) for each in inputs)))
    if row.type_rule == "compare" and len(inputs) == 2 and not is_float(dtype):
        exact = (np.asarray(each).astype(object) for each in inputs)
        return Expected(np.asarray(formula(*exact), BOOL))

    # In arithmetic a weak scalar does not round to f16 or bf16.
    narrows = row.type_rule in ("compare", "select") or name == "nextafter"
    weak = dtype if narrows else working(dtype)
    typed = (cast(each, dtype if isinstance(each, np.ndarray) else weak) for each in inputs)
    operands = [each.astype(dtype if name == "nextafter" else working(dtype)) for each in typed]
    if dtype.kind == "c":
        if name in PART_BY_PART or row.type_rule in ("compare", "select"):
            return Expected(np.asarray(formula(*conditions, *operands)))
        return of_complex(name, np.power if name == "pow" else formula, operands)
    if not is_float(dtype) and np.broadcast(*operands, 0).size:
        if name in ("div", "floor_div", "remainder", "fmod") and not operands[1].all():
            raise ArithmeticError("an integer divisor is zero")
        if name == "pow" and (operands[1] < 0).any():
            raise ArithmeticError("an integer exponent is negative")
    if not is_float(dtype) or row.max_ulp <= 0.5:
        result = formula(*conditions, *operands)
        return Expected(cast(result, BOOL if row.type_rule == "compare" else dtype))

    # NumPy's own error is allowed for too, and floor_div is defined by its working precision.
    ideal = widen(np.asarray(formula(*(operands if name == "floor_div" else map(widen, operands)))))
    slack = (row.max_ulp + 4 * (dtype == F64) if dtype.itemsize > 2 else 1) * spacing(ideal, dtype)
    if name in ("sigmoid", "silu"):
        slack = np.maximum(slack, (abs(ideal) < (tiny := float(finfo(dtype).tiny))) * tiny)
    if name == "logaddexp":
        slack = np.maximum(slack, 4 * np.finfo(working(dtype)).eps)
    if name in ("gelu", "gelu_erf"):
        slack = np.maximum(slack, (operands[0] < -3) * (2e-17 if dtype == F64 else 1e-8))
    return Expected(cast(ideal, dtype), ideal, slack)


def accumulate(name: str, x: Array, over: dict[str, Any]) -> Expected:
    """The sum, mean or product of floats, which may be taken in any order."""
    wide, info = widen(x), np.finfo(working(x.dtype))
    count = np.sum(np.ones(x.shape, WIDE), **over)
    if name == "prod":
        ideal = np.prod(wide, **over)
        slack = count * info.eps * abs(ideal)
        factors = np.where(np.isfinite(wide) & (wide != 0), abs(wide), 1)
        unsafe = np.prod(np.maximum(factors, 1), **over) > info.max / 2
        unsafe |= np.prod(np.minimum(factors, 1), **over) < info.tiny * 2
    else:
        magnitude = np.sum(np.where(np.isfinite(wide), abs(wide), 0), **over)
        divisor = count if name == "mean" else 1
        ideal = np.sum(wide, **over) / divisor
        slack = 4 * (np.log2(count + 1) + 1) * info.eps * magnitude / divisor
        unsafe = magnitude > info.max / 2
    if x.dtype.kind == "c":
        slack, unsafe = 2 * slack, unsafe | ~np.isfinite(ideal)
    # Where some order leaves the range of the dtype, any result is right.
    slack = np.where(
        unsafe & ((count > 1) | (x.dtype.kind == "c")), inf, slack + spacing(ideal, x.dtype)
    )
    return Expected(cast(ideal, x.dtype), ideal, slack)


def spread(name: str, x: Array, correction: float, over: dict[str, Any]) -> Expected:
    wide, info, lines = widen(x), np.finfo(working(x.dtype)), {**over, "keepdims": True}
    wide = wide - np.max(wide, initial=-inf, **lines)
    ones = np.ones(x.shape, WIDE)
    squares = np.sum((wide - np.sum(wide, **lines) / np.sum(ones, **lines)) ** 2, **over)
    count = np.sum(ones, **over)
    divisor = np.where((count > correction) & (count > 0), count - correction, nan)
    relative = 4 * (np.log2(count + 1) + 2) * info.eps
    error = (1 + relative * count) * relative * squares + count * info.tiny
    root: Any = np.sqrt if name == "std" else np.positive
    ideal = root(squares / divisor)
    slack = 2 * (root((squares + error) / divisor + info.tiny) - ideal) + spacing(ideal, x.dtype)
    unsafe = np.fmax(squares / divisor, np.fmax(squares, divisor)) > info.max / 2
    return Expected(cast(ideal, x.dtype), ideal, np.where(unsafe, inf, slack))


def reduction(row: Row, inputs: list[Value], attrs: dict[str, Any]) -> Expected:
    axes = inputs[1] if len(inputs) > 1 else attrs.get("axis")
    axis = None if axes is None else tuple(np.ravel(axes).tolist())
    over: dict[str, Any] = {"axis": axis, "keepdims": bool(attrs.get("keepdims"))}
    named, dtype = named_dtype(attrs), promote(inputs[:1], False)
    if row.type_rule == "float":
        x = cast(inputs[0], promote(inputs[:1], True))
        return spread(row.name, x, float(attrs.get("correction", 0)), over)
    function = getattr(np, row.name)
    if row.type_rule == "truth":
        return Expected(cast(function(cast(inputs[0], BOOL), **over), named or BOOL))
    if row.type_rule == "accumulate" and not is_float(dtype):
        dtype = U64 if dtype.kind == "u" else I64
    if row.type_rule == "average" and dtype == BOOL:
        dtype = F32
    dtype = named or dtype
    x = cast(inputs[0], dtype)
    if row.type_rule in ("accumulate", "average") and is_float(dtype):
        return accumulate(row.name, x, over)

    x = x.astype(working(dtype))
    if row.type_rule == "index":
        return Expected(cast(function(x, **{**over, "axis": axis[0] if axis else None}), I64))
    if row.type_rule == "average":
        total = np.asarray(np.sum(x, **over))
        return Expected(cast(total // max(x.size // max(total.size, 1), 1), dtype))
    result = function(x, **over)
    if is_float(dtype):
        # +0 is above -0, where NumPy gives whichever it meets.
        zero = 0.0 if row.name == "max" else -0.0
        held = np.any((x == 0) & (np.signbit(x) == np.signbit(zero)), **over)
        result = np.where(result == 0, np.where(held, zero, -zero), result)
    return Expected(cast(result, dtype))


def sliced(x: Array, attrs: dict[str, Any]) -> Any:
    lists = {name: np.ravel(items).tolist() for name, items in attrs.items()}
    index = [slice(None)] * x.ndim
    for i in range(max(map(len, lists.values()), default=0)):
        cut = (lists[name][i] if name in lists else None for name in ("start", "stop", "step"))
        index[lists["axis"][i] if "axis" in lists else i] = slice(*cut)
    return x[tuple(index)]


VIEWS: dict[str, Callable[[Array, dict[str, Any]], Any]] = {
    "reshape": lambda x, attrs: x.reshape(attrs["shape"]),
    "permute_dims": lambda x, attrs: np.transpose(x, attrs.get("axes")),
    "broadcast_to": lambda x, attrs: np.broadcast_to(x, attrs["shape"]),
    "slice": sliced,
}
REDUCTIONS = ("sum", "mean", "prod", "max", "min", "argmax", "argmin", "any", "all", "var", "std")
