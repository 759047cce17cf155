"""An array's methods that work along axes. Their parameters are NumPy's, in its order."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _dtypes
from ._error import invalid

if TYPE_CHECKING:
    from ._array import Array

Axes = int | Sequence[int] | None


def no_out(out: object) -> None:
    """NumPy's functions pass ``out=None`` on to the methods of the same name."""
    if out is not None:
        raise invalid("out is not supported; write out[...] = result", TypeError)


def _reduce(
    x: "Array", op: str, axis: Axes, out: None, keepdims: bool, dtype: Any = None, **more: object
) -> "Array":
    no_out(out)
    dtype = None if dtype is None else _dtypes.parse_as_numpy(dtype)
    return x._op(op, axis=axis, keepdims=keepdims or None, dtype=dtype, **more)


def sum(
    x: "Array", /, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> "Array":
    """The sum along some axes, or all."""
    return _reduce(x, "sum", axis, out, keepdims, dtype)


def prod(
    x: "Array", /, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> "Array":
    """The product along some axes, or all."""
    return _reduce(x, "prod", axis, out, keepdims, dtype)


def mean(
    x: "Array", /, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> "Array":
    """The mean along some axes, or all. That of integers or bool is f64."""
    if dtype is None and x.dtype.kind in "biu":
        dtype = np.float64
    if dtype is not None and _dtypes.parse_as_numpy(dtype).kind in "biu":
        # NumPy truncates the quotient, where the op would round it down.
        total = x.sum(axis, dtype, out, keepdims)
        return (total.astype(np.float64) / (x.size // (total.size or 1))).astype(dtype)
    return _reduce(x, "mean", axis, out, keepdims, dtype)


def var(
    x: "Array",
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> "Array":
    """The sum of squared distances from the mean, over the count less ddof."""
    return _spread(x, "var", axis, dtype, out, ddof, keepdims)


def std(
    x: "Array",
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> "Array":
    """The square root of `var`."""
    return _spread(x, "std", axis, dtype, out, ddof, keepdims)


def _spread(
    x: "Array", op: str, axis: Axes, dtype: Any, out: None, ddof: float, keepdims: bool
) -> "Array":
    if x.dtype.kind == "c":
        real, imag = (var(each, axis, dtype, out, ddof, keepdims) for each in (x.real, x.imag))
        return real + imag if op == "var" else (real + imag)._op("sqrt")
    if dtype is not None or x.dtype.kind in "biu":
        x = x.astype(np.float64 if dtype is None else dtype, copy=False)
    return _reduce(x, op, axis, out, keepdims, correction=ddof or None)


def max(x: "Array", /, axis: Axes = None, out: None = None, keepdims: bool = False) -> "Array":
    """The greatest element along some axes, or all."""
    return _reduce(x, "max", axis, out, keepdims)


def min(x: "Array", /, axis: Axes = None, out: None = None, keepdims: bool = False) -> "Array":
    """The least element along some axes, or all."""
    return _reduce(x, "min", axis, out, keepdims)


def argmax(
    x: "Array", /, axis: int | None = None, out: None = None, keepdims: bool = False
) -> "Array":
    """The index of the first greatest element along an axis, or in the flattened array."""
    return _reduce(x, "argmax", axis, out, keepdims)


def argmin(
    x: "Array", /, axis: int | None = None, out: None = None, keepdims: bool = False
) -> "Array":
    """The index of the first least element along an axis, or in the flattened array."""
    return _reduce(x, "argmin", axis, out, keepdims)


def any(x: "Array", /, axis: Axes = None, out: None = None, keepdims: bool = False) -> "Array":
    """Whether some element is not zero, along some axes or all."""
    return _reduce(x, "any", axis, out, keepdims)


def all(x: "Array", /, axis: Axes = None, out: None = None, keepdims: bool = False) -> "Array":
    """Whether no element is zero, along some axes or all."""
    return _reduce(x, "all", axis, out, keepdims)


def cumsum(x: "Array", /, axis: int | None = None, dtype: Any = None, out: None = None) -> "Array":
    """The running sums along an axis, or of the flattened array."""
    return _reduce(x.flatten() if axis is None else x, "cumulative_sum", axis, out, False, dtype)


def cumprod(x: "Array", /, axis: int | None = None, dtype: Any = None, out: None = None) -> "Array":
    """The running products along an axis, or of the flattened array."""
    return _reduce(x.flatten() if axis is None else x, "cumulative_prod", axis, out, False, dtype)
