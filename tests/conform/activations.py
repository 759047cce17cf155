"""The activations in long double, and the error that each is allowed."""

import functools
import math

import mpmath
import numpy as np

from conform import dtypes
from conform.dtypes import F32, F64, FINFO, WIDE
from conform.expected import Expected

# Below -3, the bound of gelu and gelu_erf in these dtypes is absolute.
GELU_TAIL_ERROR = {F32: 1e-8, F64: 2e-17}


def sigmoid(x, _dtype):
    return 1 / (1 + np.exp(-x))


def tanh(x, _dtype):
    return np.tanh(x)


def _gate(x, fraction):
    return np.where(x == -np.inf, 0, x * fraction)


def silu(x, dtype):
    return _gate(x, sigmoid(x, dtype))


def gelu(x, dtype):
    # (1 + tanh(u)) / 2 equals sigmoid(2u), which does not cancel.
    u = np.sqrt(2 / np.arccos(WIDE(-1))) * (x + WIDE("0.044715") * x * x * x)
    return _gate(x, sigmoid(2 * u, dtype))


@functools.cache
def _precise_normal_cdf(x):
    if not abs(x) < 40:  # The tail is then too small for f64.
        return WIDE(x > 0)
    with mpmath.workprec(80):
        return WIDE(mpmath.nstr(mpmath.ncdf(x), 24))


def _normal_cdf(x):
    return math.erfc(-x / math.sqrt(2)) / 2


def gelu_erf(x, dtype):
    # NumPy has no erf. The C library's, in f64, is ample for the narrower dtypes.
    cdf = _precise_normal_cdf if dtype == F64 else _normal_cdf
    fractions = [cdf(element) for element in x.astype(F64).ravel().tolist()]
    return _gate(x, np.array(fractions, WIDE).reshape(x.shape))


FUNCTIONS = {function.__name__: function for function in (sigmoid, tanh, silu, gelu, gelu_erf)}


def promised_ulp(op, dtype):
    if dtype.itemsize == 2:
        return 1
    return 16 if op.startswith("gelu") else 5 if op in ("tan", "acosh") else 4


def expect(op, x, dtype, max_ulp=None):
    """Allows max_ulp, by default the documented one, on the range where that bound applies."""
    x = dtypes.widen(x)
    ideal = np.asarray(FUNCTIONS[op](x, dtype))
    step = dtypes.ulp(ideal, dtype)
    tolerance = step * (promised_ulp(op, dtype) if max_ulp is None else max_ulp)
    if op.startswith("gelu") and dtype in GELU_TAIL_ERROR:
        tolerance = np.where(x < -3, GELU_TAIL_ERROR[dtype], tolerance)
    elif op in ("sigmoid", "silu"):
        tiny = float(FINFO[dtype].tiny)
        tolerance = np.where(np.abs(ideal) < tiny, np.maximum(tolerance, tiny), tolerance)
    tolerance = np.where(np.isinf(x), 0, tolerance)  # The limits are given exactly.
    return Expected.near(ideal, dtype, tolerance, any_zero=op != "tanh")
