"""Seeded test values."""

import functools
import zlib

import numpy as np

from conform import dtypes, elementwise
from conform.dtypes import BOOL, F64, FINFO, U8, is_float


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


@functools.cache
def special(dtype):
    """The values at which code goes wrong. A bool's byte may be anything."""
    if dtype == BOOL:
        return np.array([0, 1, 2, 128, 255], U8).view(BOOL)
    if is_float(dtype):
        info = FINFO[dtype]
        least, tiny, eps = float(info.smallest_subnormal), float(info.tiny), float(info.eps)
        sizes = [0, least, tiny - least, tiny, eps / 2, 0.1, 0.5, 1, 1 + eps, 2, 3, 7.5, 100, 1e4]
        sizes += [float(info.max), np.inf, np.nan]
        return dtypes.cast(np.array([*sizes, *np.negative(sizes)]), dtype)
    info = np.iinfo(dtype)
    half = 2 ** (info.bits // 2)
    values = {0, 1, 2, 3, 7, 100, half - 1, half + 1, info.max // 2 + 1, info.max - 1, info.max}
    if info.min < 0:
        values |= {info.min, *(-value for value in values)}
    return np.array(sorted(values), dtype)


def every(dtype):
    """Each bit pattern of an 8 or 16-bit dtype."""
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def any_bits(rng, dtype, shape):
    """Floats of every exponent, and integers of every length."""
    patterns = rng.integers(0, 256**dtype.itemsize, shape, f"u{dtype.itemsize}")
    values = np.asarray(patterns).view(dtype)
    if dtype == BOOL:
        return np.asarray(patterns * rng.integers(0, 2, shape, U8)).view(BOOL)
    if is_float(dtype):
        return values
    return np.asarray(values >> rng.integers(0, 8 * dtype.itemsize, shape, dtype))


def ordinary(rng, dtype, shape):
    """Floats of both signs near 1 in size, whose products stay in range, or any integers."""
    if not is_float(dtype):
        return any_bits(rng, dtype, shape)
    spread = 1 / max(np.prod(shape), 1) ** 0.5
    values = rng.choice([-1.0, 1.0], shape) * np.exp(spread * rng.standard_normal(shape))
    return np.asarray(values, F64).astype(dtype)


def nonzero(values):
    """The same with ones for zeros, unless they are floats, which may be divided by."""
    if is_float(values.dtype):
        return values
    return np.where(dtypes.bits(values) == 0, values.dtype.type(1), values)


def second_operand(op, values):
    """The same, without the integers that op would refuse."""
    if op == "pow" and values.dtype.kind == "i":
        return np.where(values < 0, ~values, values)
    return nonzero(values) if elementwise.FORMULAS[op].divides else values


def valid(op, inputs):
    """Inputs of one dtype, changed as far as an elementwise op needs."""
    first, *others = inputs
    if elementwise.FORMULAS[op].conditional:
        first = np.asarray(dtypes.bits(first) % 3, U8).view(BOOL)
    return [first, *(second_operand(op, each) for each in others)]


def inputs_for(op, make, shape):
    """Valid inputs of an op, from make(shape)."""
    formula = elementwise.FORMULAS.get(op)
    if formula is None:
        return [make(shape)]
    inputs = [make(() if index in formula.rank_0 else shape) for index in range(formula.arity)]
    return valid(op, inputs)
