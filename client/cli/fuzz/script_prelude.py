#!/usr/bin/env python3
"""A program from `tensorctl fuzz`, computed by tensord and by NumPy. It is at the end of the file.

Each node runs by itself, and is compared with NumPy on the same inputs. Then the whole program runs
fused, and must give the same bits. The exit status is 0 if all agree, 1 if not, and 2 if the check
could not be made. It needs NumPy 2 and the tensord package.
"""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import tensord

Array = np.ndarray[Any, Any]
Dtype = np.dtype[Any]
Value = Any  # An array, or a Python number, which is a weak scalar.

DTYPES: dict[str, Dtype] = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"c{8 * size}": np.dtype(f"c{size}") for size in (8, 16)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
BOOL, I64, U64, F32, F64 = (DTYPES[name] for name in ("bool", "i64", "u64", "f32", "f64"))
WIDE = np.dtype(np.longdouble)
inf, nan = math.inf, math.nan
finfo: Any = ml_dtypes.finfo  # NumPy's does not know bf16.
FAULTS = ("ARITHMETIC", "BAD_INDEX")  # Reasons that only a run finds.
NOT_REACHED = ("UNAVAILABLE", "DRAINING", "NO_DEVICE")  # Reasons that say nothing of the program.


class Row(NamedTuple):
    """What the registry says of an op."""

    name: str
    type_rule: str
    max_ulp: float


class Node(NamedTuple):
    op: str
    inputs: list[int]  # Values are numbered from 0: first the inputs, and then each node's result.
    attrs: dict[str, Any]


class Refusal(NamedTuple):
    flaw: str
    code: str
    reason: str
    mention: str | None = None


class Case(NamedTuple):
    note: str | None
    device: str | None
    inputs: list[Value]
    nodes: list[Node]
    outputs: list[int]
    require: list[str]
    error: Refusal | None


class Expected(NamedTuple):
    value: Array
    ideal: Any = None  # If the result may be off: its true value, in more precision,
    slack: Any = 0  # and how far from that it may be.


def tensor(dtype: str, shape: list[int], values: list[Any]) -> Array:
    kind = DTYPES[dtype]
    if kind.kind == "c":  # The values are real and imaginary in turn.
        return np.array(values, finfo(kind).dtype).view(kind).reshape(shape)
    return cast(np.array(values, F64 if is_float(kind) else kind), kind).reshape(shape)


# Types


def is_float(dtype: Dtype) -> bool:
    return dtype.kind not in "biu"


def working(dtype: Dtype) -> Dtype:
    return F32 if is_float(dtype) and dtype.itemsize == 2 else dtype


def widen(x: Array) -> Array:
    return x.astype(working(x.dtype)).astype(np.clongdouble if x.dtype.kind == "c" else WIDE)


def pair(real: Any, imag: Any) -> Array:
    """Unlike real + 1j * imag, it keeps infinities and the signs of zeros."""
    z = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, np.complex64))
    z.real, z.imag = real, imag
    return z


def spacing(x: Array, dtype: Dtype) -> Any:
    """The distance between values of dtype near x."""
    info = finfo(dtype)
    exponent = np.frexp(np.clip(np.abs(x), float(info.tiny), float(info.max)))[1]
    return np.ldexp(WIDE.type(1), exponent - 1 - info.nmant)


def cast(x: Value, dtype: Dtype) -> Array:
    x = np.asarray(x)
    if dtype.kind == "c":
        return pair(*(cast(part, finfo(dtype).dtype) for part in (x.real, x.imag)))
    if is_float(dtype):
        # Rounded by hand, since NumPy reaches f16 and bf16 by way of another rounding.
        wide = widen(x)
        unit = spacing(wide, dtype)
        return np.asarray((np.rint(wide / unit) * unit).astype(working(dtype)).astype(dtype))
    if not is_float(x.dtype) or dtype == BOOL:
        return np.asarray(x.astype(working(x.dtype)).astype(dtype))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    whole = [0 if math.isnan(v) else int(min(max(v, low), high)) for v in map(float, x.flat)]
    return np.array(whole, dtype).reshape(x.shape)


def promote(values: list[Value], needs_float: bool) -> Dtype:
    typed = {each.dtype for each in values if isinstance(each, np.ndarray)}
    weak = {type(each) for each in values}
    if any(map(np.iscomplexobj, values)):
        return np.result_type(working(promote([x.real for x in values], True)), np.complex64)
    if floats := [each for each in typed if is_float(each)]:
        return floats[0] if len(floats) == 1 else F64 if F64 in floats else F32
    dtype = np.result_type(*typed) if typed else I64
    if needs_float or float in weak:
        return F32 if dtype.itemsize <= 2 else F64
    return I64 if dtype == BOOL and int in weak else dtype


# Ops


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


# Routine ops. Each float one gives its true value, and a bound on the error in units of eps.

Attrs = dict[str, Any]


def epilogue(product: Array, magnitude: Array, count: int, rest: list[Array], attrs: Attrs) -> Any:
    total, magnitude = sum(rest, product), sum(map(abs, rest), magnitude)
    if not is_float(total.dtype):
        return total, 0, 0
    name = attrs.get("activation", "none")
    error = (count + 2 + 2**14 * bool(attrs.get("tf32"))) * magnitude
    if name == "none":
        return total, error, magnitude
    return FORMULAS[name](np.asarray(total)), 2 * error + 16 * abs(total) + 1, magnitude


def matmul(inputs: list[Array], attrs: Attrs) -> Any:
    a, b, *rest = inputs
    if rest and b.ndim == 1:
        rest[0] = rest[0][0]
    return epilogue(a @ b, abs(a) @ abs(b), a.shape[-1], rest, attrs)


def windows(x: Array, sizes: Any, attrs: Attrs, stride: Any, fill: Any, beyond: Any) -> Array:
    """From [N, C, ...] it gives [N, C, positions..., taps...]. ceil_mode may reach beyond."""
    axes = x.ndim - 2
    sizes, strides, dilations = (
        np.resize(each, axes)
        for each in (sizes, attrs.get("stride", stride), attrs.get("dilation", 1))
    )
    padding = np.resize(attrs.get("padding", 0), (2, axes))
    for axis, (before, after), size, step, dilation in zip(
        range(2, x.ndim), padding.T, sizes, strides, dilations, strict=True
    ):
        extent = x.shape[axis]
        room = before + extent + after - (size - 1) * dilation - 1
        count = room // step + 1
        if attrs.get("ceil_mode"):
            count = min(-(-room // step) + 1, -(-(before + extent) // step))
        places = np.arange(count)[:, None] * step + np.arange(size) * dilation - before
        places = np.where(
            places >= extent + after,
            extent + 1,
            np.where(places < 0, extent, np.minimum(places, extent)),
        )
        one = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = np.concatenate([x, np.full(one, fill, x.dtype), np.full(one, beyond, x.dtype)], axis)
        x = np.moveaxis(np.take(x, places, axis), axis + 1, -1)
    return x


def channels_first(x: Array, attrs: Attrs) -> Array:
    return np.moveaxis(x, -1, 1) if attrs.get("channels_last") else x


def channels_back(x: Array, attrs: Attrs) -> Array:
    return np.moveaxis(x, 1, -1) if attrs.get("channels_last") else x


def conv(inputs: list[Array], attrs: Attrs) -> Any:
    x, weight = (channels_first(each, attrs) for each in inputs[:2])
    groups, rest = attrs.get("groups", 1), inputs[2:]
    over = [1, *range(x.ndim, 2 * x.ndim - 2)], list(range(1, x.ndim))

    def slide(x: Array, weight: Array) -> Array:
        patches = np.split(windows(x, weight.shape[2:], attrs, 1, 0, 0), groups, 1)
        pairs = zip(patches, np.split(weight, groups), strict=True)
        last = np.concatenate([np.tensordot(p, w, over) for p, w in pairs], -1)
        return channels_back(np.moveaxis(last, -1, 1), attrs)

    if rest and not attrs.get("channels_last"):
        rest[0] = rest[0].reshape(rest[0].shape + (1,) * (x.ndim - 2))
    count = math.prod(weight.shape[1:])
    return epilogue(slide(x, weight), slide(abs(x), abs(weight)), count, rest, attrs)


def pooled(x: Array, attrs: Attrs, reduce: Any, fill: Any, beyond: Any) -> Array:
    taps = windows(channels_first(x, attrs), attrs["window"], attrs, attrs["window"], fill, beyond)
    return channels_back(reduce(taps, tuple(range(x.ndim, taps.ndim))), attrs)


def avg_pool(inputs: list[Array], attrs: Attrs) -> Any:
    x = inputs[0]
    count = pooled(np.ones_like(x), attrs, np.sum, bool(attrs.get("count_padding")), 0)
    magnitude = pooled(abs(x), attrs, np.sum, 0, 0)
    return pooled(x, attrs, np.sum, 0, 0) / count, 3 * magnitude, 0


def max_pool(inputs: list[Array], attrs: Attrs) -> Any:
    x = inputs[0]
    lowest = -inf if is_float(x.dtype) else np.iinfo(x.dtype).min
    largest = pooled(x, attrs, np.max, lowest, lowest)
    if not is_float(x.dtype):
        return largest
    held = pooled((x == 0) & ~np.signbit(x), attrs, np.any, False, False)
    return np.where(largest == 0, np.where(held, 0.0, -0.0), largest)


def log_softmax(inputs: list[Array], attrs: Attrs) -> Any:
    x, axis = inputs[0], attrs.get("axis", -1)
    power = x - np.max(x, axis, keepdims=True, initial=-inf)
    error = x.shape[axis] + 20 + 2 * np.where(np.isfinite(power), abs(power), 0)
    return power - np.log(np.sum(np.exp(power), axis, keepdims=True)), error, 0


def softmax(inputs: list[Array], attrs: Attrs) -> Any:
    logarithm, error, _ = log_softmax(inputs, attrs)
    return np.exp(logarithm), error * np.exp(logarithm), 0


def norm(centres: bool, inputs: list[Array], attrs: Attrs) -> Any:
    x, weight, *rest = inputs if len(inputs) > 1 else [*inputs, np.ones(1)]
    bias = rest.pop(0) if centres and rest else 0
    x, width = sum(rest, x), x.shape[-1]
    apart = x - centres * np.sum(x, -1, keepdims=True) / width
    spread = np.sqrt(np.sum(apart**2, -1, keepdims=True) / width + attrs.get("eps", 1e-5))
    condition = 1 + centres * np.max(abs(x), -1, keepdims=True, initial=0) / spread
    error = 8 * (width + 2) * condition * (1 + abs(apart) / spread) * abs(weight) + abs(bias)
    return apart / spread * weight + bias, np.where(spread > 1e-15, error, inf), 0


def attention(inputs: list[Array], attrs: Attrs) -> Any:
    q, k, v, *masks = inputs
    if q.ndim > 2 and k.shape[-3]:
        k, v = (np.repeat(each, q.shape[-3] // k.shape[-3], -3) for each in (k, v))
    scale = attrs.get("scale", 1 / math.sqrt(max(q.shape[-1], 1)))
    scores, bulk = q @ k.mT * scale, abs(q) @ abs(k.mT) * abs(scale)
    for mask in masks:
        scores = np.where(mask, scores, -inf) if mask.dtype == BOOL else scores + mask
        bulk = bulk + abs(mask)
    if attrs.get("causal"):
        scores = np.where(np.tri(scores.shape[-2], scores.shape[-1]) > 0, scores, -inf)
    hidden = np.all(scores == -inf, -1, keepdims=True)
    weights = np.where(hidden, 0, softmax([scores], {})[0])
    worst = np.max(np.where(scores == -inf, 0, bulk), -1, keepdims=True, initial=0)
    factor = 8 * (q.shape[-1] + 4) * worst + 2 * k.shape[-2] + 32
    magnitude = np.sum(abs(v), -2, keepdims=True)
    result = np.where(hidden & bool(attrs.get("hidden_is_nan")), nan, weights @ v)
    return result, factor * magnitude, magnitude


def scan(multiplies: bool, inputs: list[Array], attrs: Attrs) -> Any:
    def run(x: Array) -> Array:
        axis = attrs.get("axis", 0) % x.ndim
        if attrs.get("include_initial"):
            x = np.insert(x, 0, multiplies, axis)
        return np.asarray((np.cumprod if multiplies else np.cumsum)(x, axis, x.dtype))

    x = inputs[0]
    if not is_float(x.dtype):
        return run(x), 0, 0
    error = x.shape[attrs.get("axis", 0)] * run(abs(x)) * (1 + (x.dtype.kind == "c"))
    if multiplies:  # A partial product may leave the range of f32.
        factors = np.where(np.isfinite(x) & (x != 0), abs(x), 1)
        error = np.where(run(np.maximum(factors, 1 / factors)) > 1e37, inf, error)
    return run(x), error, 0


def picks(x: Array, indices: Array, attrs: Attrs, along: bool) -> Array:
    """The row-major positions in x that indices name."""
    axis = attrs.get("axis", -1 if along else None)
    extent = x.size if axis is None else x.shape[axis]
    positions = np.arange(x.size).reshape(x.shape)
    if not extent:  # Nothing is picked, but NumPy may look at the indices even so.
        positions = np.sum(positions, axis, keepdims=True)
    inside = np.asarray(
        (indices.astype(object) >= -extent) & (indices.astype(object) < extent), BOOL
    )
    take: Any = np.take_along_axis if along else np.take
    found = np.asarray(take(positions, np.where(inside, indices, 0).astype(I64), axis))
    if found.size and not inside.all():
        raise IndexError("an index is outside its axis")
    return found


def gather(along: bool, inputs: list[Array], attrs: Attrs) -> Any:
    return inputs[0].reshape(-1)[picks(inputs[0], inputs[1], attrs, along)]


def scatter(along: bool, dtype: Dtype, inputs: list[Array], attrs: Attrs) -> Any:
    x, indices, updates = inputs
    name, result = attrs.get("combine", "replace"), x.flatten()
    combine: Any = (lambda _, b: b) if name == "replace" else FORMULAS.get(name, np.add)
    places = picks(x, indices, attrs, along)
    for place, update in zip(places.flat, np.broadcast_to(updates, places.shape).flat, strict=True):
        result[place] = np.asarray(combine(result[place], update)).astype(x.dtype).astype(dtype)
    return result.reshape(x.shape)


def pad(inputs: list[Array], attrs: Attrs) -> Any:
    x, mode = inputs[0], attrs.get("mode", "constant")
    positions = np.arange(1, x.size + 1).reshape(x.shape)
    sides = (np.ravel(attrs.get(side, [0] * x.ndim)).tolist() for side in ("before", "after"))
    if x.ndim:
        positions = np.pad(positions, list(zip(*sides, strict=True)), mode)
    return np.append(inputs[1] if len(inputs) > 1 else np.zeros(1, x.dtype), x)[positions]


def ordered(top: bool, positions: bool, inputs: list[Array], attrs: Attrs) -> Any:
    x, axis = inputs[0], attrs.get("axis", -1)
    if attrs.get("largest", True) if top else attrs.get("descending"):
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    if top:
        order = np.take(order, np.arange(attrs["k"]), axis)
    return order if positions else np.take_along_axis(x, order, axis)


def search(inputs: list[Array], attrs: Attrs) -> Any:
    """Drawn vectors are seldom sorted, so this bisects just as tensord does."""
    ranks = np.unique(np.append(*inputs), return_inverse=True)[1]
    line, values = np.split(ranks, [inputs[0].size])
    places, left = np.zeros(values.shape, I64), line.size
    while left:
        step = max(left // 2, 1)
        places += step * (line[places + step - 1] < values + (attrs.get("side") == "right"))
        left -= step
    return places.reshape(inputs[1].shape)


def unique_values(x: Array) -> Array:
    flat = x.ravel()
    numbers = flat.astype(working(x.dtype))
    firsts = np.unique(numbers, return_index=True, equal_nan=False)[1]
    firsts.sort()  # NumPy has its own order for complex numbers that hold a NaN.
    return flat[firsts[np.lexsort((numbers.imag[firsts], numbers.real[firsts]))]]


ROUNDING: dict[str, Callable[[list[Array], Attrs], Any]] = {
    "matmul": matmul,
    "conv": conv,
    "avg_pool": avg_pool,
    "softmax": softmax,
    "log_softmax": log_softmax,
    "layer_norm": partial(norm, True),
    "rms_norm": partial(norm, False),
    "attention": attention,
    "cumulative_sum": partial(scan, False),
    "cumulative_prod": partial(scan, True),
}
MOVING: dict[str, Callable[[list[Array], Attrs], Any]] = {
    "max_pool": max_pool,
    "take": partial(gather, False),
    "take_along_axis": partial(gather, True),
    "concat": lambda inputs, attrs: np.concatenate(inputs, attrs.get("axis", 0)),
    "pad": pad,
    "sort": partial(ordered, False, False),
    "argsort": partial(ordered, False, True),
    "searchsorted": search,
    "topk": partial(ordered, True, False),
    "argtopk": partial(ordered, True, True),
}
FILTERS: dict[str, Callable[..., Any]] = {
    "nonzero": lambda x: np.array(np.nonzero(x), I64),
    "compress": lambda x, mask: x[mask],
    "unique_values": unique_values,
}
SCATTERS = ("scatter", "scatter_along_axis")
VARYING = ("matmul", "conv", "attention")  # In floats they are not deterministic.


def bounded(name: str, dtype: Dtype, operands: list[Array], attrs: Attrs) -> Expected:
    wide = [widen(each) if is_float(each.dtype) else each for each in operands]
    ideal, error, stored = map(np.asarray, ROUNDING[name](wide, attrs))
    info = np.finfo(working(dtype))
    # stored is what a device may keep in f16 or bf16 on the way.
    narrow = float(finfo(dtype).eps) * stored if dtype.itemsize == 2 else 0
    slack = error * info.eps + 2 * narrow + spacing(ideal, dtype) + 2**20 * info.tiny
    numbers = [attrs[each] for each in ("eps", "scale") if each in attrs]
    values = np.concatenate([abs(widen(np.ravel(each))) for each in (*wide, *numbers)])
    # Any result is right where a step may overflow, or a special value may be skipped.
    skips = name in ("conv", "attention", "layer_norm", "rms_norm") or dtype.kind == "c"
    wild = (values > info.max**0.25) & np.isfinite(values) | ~np.isfinite(values) & skips
    unknown = (
        wild.any() | (stored > float(finfo(dtype).max)) | (error * info.eps > abs(ideal) + 1e30)
    )
    return Expected(cast(ideal, dtype), ideal, np.where(unknown, inf, slack))


def routine(row: Row, inputs: list[Value], attrs: Attrs) -> Expected:
    not_data = {"indexed": 1, "attention": 3}.get(row.type_rule)
    data = [each for i, each in enumerate(inputs) if i != not_data]
    dtype = promote(data, row.type_rule in ("float", "attention"))
    if row.type_rule == "accumulate":
        widest = dtype if is_float(dtype) else U64 if dtype.kind == "u" else I64
        dtype = named_dtype(attrs) or widest
    operands = [
        np.asarray(each)
        if i == not_data and not is_float(np.asarray(each).dtype)
        else cast(each, dtype).astype(working(dtype))
        for i, each in enumerate(inputs)
    ]
    if row.name in SCATTERS:
        return Expected(cast(scatter(row.name != "scatter", dtype, operands, attrs), dtype))
    if row.name in MOVING:
        moved = MOVING[row.name](operands, attrs)
        return Expected(cast(moved, I64 if row.type_rule == "index" else dtype))
    if is_float(dtype):
        return bounded(row.name, dtype, operands, attrs)
    return Expected(cast(ROUNDING[row.name](operands, attrs)[0], dtype))


# Ops that read no tensor


def philox(seed: int, stream: int, shape: Any) -> tuple[Array, Array]:
    """The low and the high half of each element's block."""
    mask, at = 2**32 - 1, np.arange(np.prod(shape, dtype=I64), dtype=U64).reshape(shape)
    x: Any = at & mask, at >> 32, np.uint64(stream & mask), np.uint64(stream >> 32)
    for i in range(10):
        keys = (seed + i * 0x9E3779B9) & mask, ((seed >> 32) + i * 0xBB67AE85) & mask
        left, right = x[0] * 0xD2511F53, x[2] * 0xCD9E8D57
        x = right >> 32 ^ x[1] ^ keys[0], right & mask, left >> 32 ^ x[3] ^ keys[1], left & mask
    return np.asarray(x[1] << 32 | x[0]), np.asarray(x[3] << 32 | x[2])


def wrapped(integers: Any, dtype: Dtype) -> Expected:
    return Expected(np.asarray(integers % 2**64, U64).astype(dtype))


def arange(start: Any, step: Any, attrs: Attrs) -> Expected:
    dtype = named_dtype(attrs) or promote([start, step], False)
    if is_float(dtype):
        return Expected(cast(float(start) + np.arange(attrs["count"]) * float(step), dtype))
    return wrapped(start + np.arange(attrs["count"], dtype=object) * step, dtype)


def random(name: str, inputs: list[int], attrs: Attrs) -> Expected:
    low, high = philox(inputs[0], inputs[1], attrs["shape"])
    if name == "random_integers":
        span = inputs[3] - inputs[2] + bool(attrs.get("endpoint"))
        share = (low.astype(object) << 64 | high.astype(object)) * span >> 128
        return wrapped(inputs[2] + share, named_dtype(attrs) or I64)
    dtype = named_dtype(attrs) or F64
    if name == "random_uniform":
        bits = finfo(dtype).nmant + 1
        return Expected(cast((low >> 64 - bits) / 2**bits, dtype))
    if dtype == F64:
        u, v = ((low >> 11) + 1) / 2**53, (high >> 11) / 2**53
    else:
        u, v = cast(((low >> 24) + 1) / 2**40, F32), cast((low & 2**24 - 1) / 2**24, F32)
    ideal = np.sqrt(-2 * np.log(widen(u))) * np.cos(widen(v * math.tau))
    slack = (16 if dtype.itemsize > 2 else 1) * spacing(ideal, dtype)
    return Expected(cast(ideal, dtype), ideal, slack)


def named_dtype(attrs: dict[str, Any]) -> Any:
    name = attrs.get("dtype")
    return (
        DTYPES[name] if name in DTYPES else name and np.dtype(name.lower().replace("fp", "float"))
    )


def expect(row: Row, inputs: list[Value], attrs: dict[str, Any]) -> Expected:
    if row.name == "cast":
        return Expected(cast(inputs[0], named_dtype(attrs)))
    if row.name == "arange":
        return arange(inputs[0], inputs[1], attrs)
    if row.name.startswith("random_"):
        return random(row.name, inputs, attrs)
    if row.name in (*ROUNDING, *MOVING, *SCATTERS):
        return routine(row, inputs, attrs)
    if row.name in FILTERS:
        tensors = (x != 0 if x.dtype == BOOL else x for x in map(np.asarray, inputs))
        return Expected(np.asarray(FILTERS[row.name](*tensors)))
    if row.name in VIEWS:
        x = cast(inputs[0], promote(inputs, False))
        return Expected(np.asarray(VIEWS[row.name](x, attrs)))
    return (reduction if row.name in REDUCTIONS else elementwise)(row, inputs, attrs)


# Checks


def describe(x: Array) -> str:
    return f"{x.dtype}{list(x.shape)}"


def agrees(label: str, got: Array, other: str, expected: Expected) -> bool:
    want = expected.value
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        print(f"{label}: DIFFERS: tensord gives {describe(got)}, and {other} {describe(want)}")
        return False
    if got.dtype.kind == "c":  # The parts are compared along one more axis.
        got, want = (np.stack([z.real, z.imag], -1) for z in (got, want))
        if (z := expected.ideal) is not None:
            expected = Expected(want, np.stack([z.real, z.imag], -1), expected.slack[..., None])
    right = got == want
    if is_float(got.dtype):
        a, b = widen(got), widen(want)
        right = ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
        if expected.ideal is not None:
            # Infinity is one step past the largest number.
            top = WIDE.type(2) ** finfo(got.dtype).maxexp
            near = abs(np.clip(a, -top, top) - np.clip(expected.ideal, -top, top)) <= expected.slack
            right |= (near & np.isfinite(expected.ideal)) | (expected.slack == inf)
    wrong = np.argwhere(~np.asarray(right))
    if not len(wrong):
        print(f"{label}: {describe(got)} agrees with {other}")
        return True
    print(f"{label}: DIFFERS in {len(wrong)} of {got.size} elements of {describe(got)}")
    for place in map(tuple, wrong[:5].tolist()):
        print(f"  at {list(place)} tensord gives {got[place].item()}, {other} {want[place].item()}")
    return False


def refuses(send: Callable[[], object], refusal: Refusal) -> bool:
    wanted = f"{refusal.code} ({refusal.reason})"
    try:
        send()
    except tensord.Error as error:
        if error.reason in NOT_REACHED:
            raise
        right = (error.code, error.reason) == (refusal.code, refusal.reason)
        right &= (refusal.mention or "") in error.message
        verdict = "as it should" if right else f"which DIFFERS from {wanted}, {refusal.mention!r}"
        print(f"{refusal.flaw}: tensord gives {error.code} ({error.reason}), {verdict}: {error}")
        return right
    print(f"{refusal.flaw}: DIFFERS: tensord gives a result, and not {wanted}")
    return False


def call(td: tensord.Client, case: Case, node: Node, values: list[Value]) -> Array:
    inputs = (values[each] for each in node.inputs)
    return np.asarray(td.call(node.op, *inputs, require=case.require, **node.attrs))


def check_invalid(td: tensord.Client, case: Case, refusal: Refusal) -> bool:
    def send() -> None:
        values = list(case.inputs)
        for node in case.nodes:
            try:
                values.append(call(td, case, node, values))
            except tensord.Error as error:
                if error.reason not in FAULTS or error.reason == refusal.reason:
                    raise
                # In one program the flaw is met first, so this node needs only its type.
                inputs = (values[each] for each in node.inputs)
                lazy = td.op(node.op, *inputs, **node.attrs)
                values.append(np.ones(lazy.shape, lazy.dtype))

    return refuses(send, refusal)


def check_fused(td: tensord.Client, case: Case, unfused: list[Value]) -> bool:
    for i, node in enumerate(case.nodes, len(case.inputs)):
        last = node.inputs[-1]
        shows_sign = node.op in ("signbit", "copysign") and last >= len(case.inputs)
        if shows_sign and np.isnan(unfused[last]).any():
            print(f"v{i} shows the sign of a computed NaN, which fusion may change")
            return True
        if node.op not in VARYING or not is_float(unfused[i].dtype):
            continue
        if run_fused(td, case._replace(outputs=[i]))[i].tobytes() != unfused[i].tobytes():
            print(f"v{i} has other bits when fused, as {node.op} may, so no more is compared")
            return True
    verdicts = [
        agrees(f"v{i}, fused", x, "the unfused run", Expected(unfused[i]))
        for i, x in run_fused(td, case).items()
    ]
    return all(verdicts)


def run_fused(td: tensord.Client, case: Case) -> dict[int, Array]:
    values = list(case.inputs)
    for node in case.nodes:
        values.append(td.op(node.op, *(values[each] for each in node.inputs), **node.attrs))
    outputs = {each: values[each] for each in case.outputs if each >= len(case.inputs)}
    del values  # Or the client would ask for them all to be kept.
    results: Any = td.get(*outputs.values(), require=case.require) if outputs else ()
    return dict(zip(outputs, [results] if len(outputs) == 1 else results, strict=True))


def check_valid(td: tensord.Client, case: Case, rows: dict[str, Row]) -> bool:
    values, right = list(case.inputs), True
    for node in case.nodes:
        arguments = [f"v{each}" for each in node.inputs]
        arguments += [f"{name}={value!r}" for name, value in node.attrs.items()]
        label = f"v{len(values)} = {node.op}({', '.join(arguments)})"
        try:
            expected = expect(rows[node.op], [values[each] for each in node.inputs], node.attrs)
        except (ArithmeticError, IndexError) as fault:
            reason = "BAD_INDEX" if isinstance(fault, IndexError) else "ARITHMETIC"
            refusal = Refusal(f"{label}: {fault}", "INVALID_ARGUMENT", reason)
            return refuses(partial(call, td, case, node, values), refusal) and right
        values.append(call(td, case, node, values))
        right &= agrees(label, values[-1], "NumPy", expected)
    return check_fused(td, case, values) and right


def check(td: tensord.Client, case: Case, rows: dict[str, Row]) -> bool:
    first = len(case.inputs)
    tensors = {i for i, each in enumerate(case.inputs) if isinstance(each, np.ndarray)}
    tensors.update(range(first, first + len(case.nodes)))
    backward = all(each < i for i, node in enumerate(case.nodes, first) for each in node.inputs)
    if not backward or not tensors.issuperset(case.outputs):
        raise NotImplementedError("the Python client cannot send this; use tensorctl fuzz --replay")
    with np.errstate(all="ignore"):
        return check_invalid(td, case, case.error) if case.error else check_valid(td, case, rows)


def main(case: Case, rows: dict[str, Row]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", nargs="?", help="the daemon; default: TENSORD_ADDR, or local")
    parser.add_argument("device", nargs="?", default=case.device, help="default: %(default)s")
    arguments = parser.parse_args()
    if case.note:
        print(f"tensorctl fuzz found: {case.note!a}")
    try:
        with tensord.connect(arguments.address, device=arguments.device, retry=False) as td:
            return 0 if check(td, case, rows) else 1
    except NotImplementedError as error:
        print(f"cannot check: {error}", file=sys.stderr)
        return 2
    except tensord.Error as error:
        print(f"tensord gives {error.code} ({error.reason}): {error}", file=sys.stderr)
        return 2 if error.reason in NOT_REACHED else 1
