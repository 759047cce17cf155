"""The parts of a case, and tensord's rules for dtypes."""

import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

Array = np.ndarray[Any, Any]
Dtype = np.dtype[Any]
Attrs = dict[str, Any]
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


def named_dtype(attrs: dict[str, Any]) -> Any:
    name = attrs.get("dtype")
    return (
        DTYPES[name] if name in DTYPES else name and np.dtype(name.lower().replace("fp", "float"))
    )
