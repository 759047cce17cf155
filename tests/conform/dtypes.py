"""The 13 real dtypes, and exact conversion between them."""

import ml_dtypes
import numpy as np

BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64 = map(
    np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
BF16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = (I8, I16, I32, I64, U8, U16, U32, U64)
FLOATS = (F16, BF16, F32, F64)
ALL = (BOOL, *INTEGERS, *FLOATS)

# Holds every value of every dtype exactly, with 11 bits or more to spare over f64.
WIDE = np.longdouble
assert np.finfo(WIDE).nmant >= 63, "the judge needs a long double of at least 64 bits"


def name(dtype):
    if dtype in (BOOL, BF16):
        return "bool" if dtype == BOOL else "bf16"
    return f"{dtype.kind}{8 * dtype.itemsize}"


BY_NAME = {name(dtype): dtype for dtype in ALL}
FINFO = {dtype: ml_dtypes.finfo(dtype) for dtype in FLOATS}


def is_float(dtype):
    return dtype in FINFO


def working(dtype):
    """The dtype that arithmetic on this one is carried out in."""
    return F32 if dtype in (F16, BF16) else dtype


def bits(values):
    return values.view(f"u{values.itemsize}")


def widen(values):
    values = np.asarray(values)
    if values.dtype == BOOL:
        return np.asarray(bits(values) != 0, WIDE)
    return values.astype(working(values.dtype)).astype(WIDE)


def ulp(wide, dtype):
    """The distance between the dtype's values around each of these."""
    info = FINFO[dtype]
    _, exponent = np.frexp(np.where(np.isfinite(wide), wide, 0))
    exponent = np.where(wide == 0, info.minexp, np.maximum(exponent - 1, info.minexp))
    return np.ldexp(WIDE(1), exponent - info.nmant)


def round_to(wide, dtype):
    """Rounds once, to nearest even. A library's own conversion may go by way of f32."""
    step = ulp(wide, dtype)
    rounded = np.rint(wide / step) * step
    overflows = np.abs(rounded) > float(FINFO[dtype].max)
    return np.where(overflows, np.copysign(np.inf, wide), rounded).astype(F64).astype(dtype)


def cast(values, dtype):
    values = np.asarray(values)
    if values.dtype == BOOL:
        values = np.asarray(bits(values) != 0, U8)
    if values.dtype == dtype:
        return values
    if dtype == BOOL:
        return np.asarray(widen(values) != 0)
    if is_float(dtype):
        return round_to(widen(values), dtype)
    if not is_float(values.dtype):
        return values.astype(dtype)
    wide, info = widen(values), np.iinfo(dtype)
    lowest, highest = widen(np.array([info.min, info.max], dtype))
    return np.where(np.isnan(wide), 0, np.clip(np.trunc(wide), lowest, highest)).astype(dtype)


def holds(target, source):
    """Whether the float dtype target has every value of source."""
    if source == BOOL:
        return True
    to = FINFO[target]
    if is_float(source):
        return to.nmant >= FINFO[source].nmant and to.maxexp >= FINFO[source].maxexp
    return np.iinfo(source).max < 2 ** (to.nmant + 1)
