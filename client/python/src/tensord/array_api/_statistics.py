"""Reductions, running totals and differences."""

from numpy.typing import ArrayLike, DTypeLike

from .. import _arguments, _dtypes
from .._array import Array
from .._error import invalid
from .._reductions import Axes
from .._views import axes_of
from . import _context

__all__ = [
    "all", "any", "cumulative_prod", "cumulative_sum", "diff", "max", "mean", "min", "prod", "std",
    "sum", "var",
]  # fmt: skip


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether no element is zero, along some axes or all."""
    return _context.array(x).all(axis, keepdims=keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not zero, along some axes or all."""
    return _context.array(x).any(axis, keepdims=keepdims)


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element along some axes, or all. It is NaN if any is."""
    return _context.array(x).max(axis, keepdims=keepdims)


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The least element along some axes, or all. It is NaN if any is."""
    return _context.array(x).min(axis, keepdims=keepdims)


def sum(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The sum along some axes, or all. By default, integers are summed in 64 bits."""
    return _context.array(x).sum(axis, dtype, keepdims=keepdims)


def prod(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The product along some axes, or all, in the dtype that `sum` gives."""
    return _context.array(x).prod(axis, dtype, keepdims=keepdims)


def mean(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The mean along some axes, or all. That of integers is float64."""
    return _context.array(x).mean(axis, dtype, keepdims=keepdims)


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The sum of squared distances from the mean, over the count less the correction (or ddof)."""
    return _context.array(x).var(axis, dtype, ddof=_either(correction, ddof), keepdims=keepdims)


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The square root of `var`."""
    return _context.array(x).std(axis, dtype, ddof=_either(correction, ddof), keepdims=keepdims)


def _either(correction: float, ddof: float) -> float:
    if correction and ddof:
        raise invalid("correction and ddof mean the same; give one of them")
    return correction or ddof


def _running(
    op: str, x: ArrayLike, axis: int | None, dtype: DTypeLike | None, include_initial: bool
) -> Array:
    array = _context.array(x)
    array = array if array.ndim else array.flatten()
    dtype = None if dtype is None else _dtypes.parse_as_numpy(dtype)
    return array._op(op, axis=axis, dtype=dtype, include_initial=include_initial or None)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sums along an axis, which only a vector need not name, from 0 if asked."""
    return _running("cumulative_sum", x, axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running products along an axis, which only a vector need not name, from 1 if asked."""
    return _running("cumulative_prod", x, axis, dtype, include_initial)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Each element less the one before it along an axis, n times, after adding at the ends."""
    result = _context.array(x, prepend, append)
    (axis,) = axes_of(axis, result.shape)
    if _arguments.integer(n, "n") < 0:
        raise invalid(f"diff: n must not be negative, got {n}")
    if n and (prepend is not None or append is not None):
        edge = (*result.shape[:axis], 1, *result.shape[axis + 1 :])
        parts = [result._beside(each) for each in (prepend, result, append) if each is not None]
        parts = [each if each.ndim else each._op("broadcast_to", shape=edge) for each in parts]
        result = result._apply("concat", *parts, axis=axis)
    for _ in range(n if n < result.shape[axis] else result.shape[axis]):
        later, earlier = (result._op("slice", axis=axis, **e) for e in ({"start": 1}, {"stop": -1}))
        result = later != earlier if result.dtype == bool else later - earlier
    return result
