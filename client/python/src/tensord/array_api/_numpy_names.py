"""NumPy's everyday names that the standard lacks, so that a script need change only its import."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _arguments
from .._array import Array
from .._error import invalid
from .._reductions import Axes
from .._views import axes_of
from . import _context, _creation, _data_types, _elementwise, _manipulation, _statistics
from ._manipulation import concat, together
from ._searching import sort, where

__all__ = [
    "absolute", "allclose", "amax", "amin", "append", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "around", "array", "array_equal", "array_split", "atleast_1d",
    "atleast_2d", "bincount", "bool_", "column_stack", "concatenate", "conjugate", "copy",
    "cumprod", "cumsum", "deg2rad", "diag", "diagonal", "dot", "fmod", "hstack", "identity", "intp",
    "invert", "isclose", "left_shift", "median", "mod", "nan_to_num", "ndarray", "ndim", "outer",
    "pad", "power", "rad2deg", "ravel", "right_shift", "shape", "size", "split", "swapaxes",
    "trace", "transpose", "true_divide", "vstack",
]  # fmt: skip

ndarray = Array
bool_, intp = _data_types.bool, _data_types.int64

absolute, conjugate, around = _elementwise.abs, _elementwise.conj, _elementwise.round
arccos, arcsin, arctan = _elementwise.acos, _elementwise.asin, _elementwise.atan
arccosh, arcsinh, arctanh = _elementwise.acosh, _elementwise.asinh, _elementwise.atanh
arctan2, power = _elementwise.atan2, _elementwise.pow
mod, true_divide = _elementwise.remainder, _elementwise.divide
invert = _elementwise.bitwise_invert
left_shift, right_shift = _elementwise.bitwise_left_shift, _elementwise.bitwise_right_shift
fmod = _elementwise.binary("fmod", "The remainder of x1 / x2 that has the sign of x1.")
amax, amin = _statistics.max, _statistics.min
concatenate, transpose = _manipulation.concat, _manipulation.permute_dims


def array(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    device: str | None = None,
) -> Array:
    """`asarray`, which by default makes a copy."""
    return _creation.asarray(obj, dtype, device=device, copy=copy)


def copy(x: ArrayLike, /) -> Array:
    """An equal array that later writes to either do not reach."""
    return array(x)


def identity(n: int, dtype: DTypeLike | None = None) -> Array:
    """The square matrix with 1 on its diagonal."""
    return _creation.eye(n, dtype=dtype)


def shape(x: ArrayLike, /) -> tuple[int, ...]:
    """The extent of each axis."""
    return _context.described(x).shape


def ndim(x: ArrayLike, /) -> int:
    """The number of axes."""
    return len(shape(x))


def size(x: ArrayLike, /, axis: int | None = None) -> int:
    """The number of elements, or the extent of an axis."""
    return math.prod(shape(x)) if axis is None else shape(x)[axis]


def ravel(x: ArrayLike, /) -> Array:
    """The elements along one axis. It is a view if they follow one another."""
    return _context.array(x).ravel()


def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """A view in which two axes have changed places."""
    return _context.array(x).swapaxes(axis1, axis2)


def _of_rank(x: Array, rank: int) -> Array:
    return x if x.ndim >= rank else x.reshape((*[1] * (rank - x.ndim), *x.shape))


def atleast_1d(x: ArrayLike, /) -> Array:
    """x, as a vector if its rank is 0."""
    return _of_rank(_context.array(x), 1)


def atleast_2d(x: ArrayLike, /) -> Array:
    """x, as a matrix of one row if its rank is less than 2."""
    return _of_rank(_context.array(x), 2)


def vstack(arrays: Iterable[ArrayLike], /) -> Array:
    """The arrays one under another. A vector is a row."""
    return concat(map(atleast_2d, together("vstack", arrays)))


def hstack(arrays: Iterable[ArrayLike], /) -> Array:
    """Matrices side by side, or vectors one after another."""
    parts = [atleast_1d(each) for each in together("hstack", arrays)]
    return concat(parts, 0 if parts[0].ndim == 1 else 1)


def column_stack(arrays: Iterable[ArrayLike], /) -> Array:
    """The arrays side by side. A vector is a column."""
    return concat(
        [x if x.ndim > 1 else atleast_2d(x).T for x in together("column_stack", arrays)], 1
    )


def append(x: ArrayLike, values: ArrayLike, /, axis: int | None = None) -> Array:
    """x and then the values along an axis, or both flattened."""
    return concat((x, values), axis)


def array_split(x: ArrayLike, parts: int | Sequence[int], /, axis: int = 0) -> list[Array]:
    """Views between these indices along an axis, or so many whose extents are nearly equal."""
    whole = _context.array(x)
    (axis,) = axes_of(axis, whole.shape)
    cuts = _arguments.integers(parts, "parts")
    if not np.ndim(parts):
        if cuts[0] < 1:
            raise invalid(f"the number of parts must be positive, got {cuts[0]}")
        least, longer = divmod(whole.shape[axis], cuts[0])
        cuts = [i * least + min(i, longer) for i in range(1, cuts[0])]
    ends = itertools.pairwise([None, *cuts, None])
    return [whole[(*[slice(None)] * axis, slice(*pair))] for pair in ends]


def split(x: ArrayLike, parts: int | Sequence[int], /, axis: int = 0) -> list[Array]:
    """`array_split`, but a number of parts must divide the extent."""
    views = array_split(x, parts, axis)
    if not np.ndim(parts) and views[0].shape != views[-1].shape:
        raise invalid(f"split: {parts} equal parts do not make an extent of {size(x, axis)}")
    return views


def pad(
    x: ArrayLike, /, pad_width: ArrayLike, mode: str = "constant", *, constant_values: complex = 0
) -> Array:
    """x with more at the ends of each axis: a constant, or by "edge", "reflect" or "wrap"."""
    inner = _context.array(x)
    before, after = np.broadcast_to(pad_width, (inner.ndim, 2)).T.tolist()
    value = _arguments.as_array(constant_values, inner.dtype) if mode == "constant" else None
    return inner._apply("pad", inner, value, before=before, after=after, mode=mode)


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal of two axes, as the last axis of a view that cannot be written."""
    return _context.array(x).diagonal(offset, axis1, axis2)


def diag(x: ArrayLike, /, k: int = 0) -> Array:
    """Diagonal k of a matrix, or the matrix that has a vector there and 0 elsewhere."""
    given = _context.array(x)
    if given.ndim not in (1, 2):
        raise invalid(f"diag: needs a vector or a matrix, got rank {given.ndim}")
    if given.ndim == 2:
        return given.diagonal(k)
    by_column = pad(given, (max(k, 0), max(-k, 0)))
    return where(
        _creation.eye(len(by_column), k=k, dtype=bool, device=given.device), by_column, False
    )


def trace(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The sum of a diagonal."""
    return _context.array(x).trace(offset, axis1, axis2)


def dot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sums of products over a's last axis and b's last but one, or its only one."""
    return _context.array(a, b).dot(b)


def outer(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The matrix of each element of a times each of b."""
    column, row = together("outer", (a, b))
    return column.flatten()[:, None] * row.flatten()


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running sums along an axis, or of the flattened array."""
    return _context.array(x).cumsum(axis, dtype)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running products along an axis, or of the flattened array."""
    return _context.array(x).cumprod(axis, dtype)


def median(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle element in order, or the mean of the two, along some axes or all."""
    given = _context.array(x)
    axes = list(range(given.ndim)) if axis is None else axes_of(axis, given.shape)
    others = [each for each in range(given.ndim) if each not in axes]
    count = math.prod(given.shape[each] for each in axes)
    lines = sort(given.transpose(others + axes).reshape([*(given.shape[i] for i in others), count]))
    middle = lines[..., (count - 1) // 2 : count // 2 + 1].mean(-1)
    middle = where(_elementwise.isnan(lines[..., -1:]).any(-1), math.nan, middle)
    return _manipulation.expand_dims(middle, axes) if keepdims else middle


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """How often each integer from 0 up is in a vector, or the sum of its weights there.

    It takes a round trip, to learn the greatest.
    """
    bins = _context.array(x, weights)
    if bins.ndim != 1 or bins.dtype.kind not in "biu":
        raise invalid(f"bincount: needs a vector of integers, got {bins.dtype} {bins.shape}")
    if weights is not None and shape(weights) != bins.shape:
        raise invalid(f"bincount: the weights have shape {shape(weights)}, and x {bins.shape}")
    bins = bins.astype(np.int64, copy=False)
    top = int(where(bins.min() < 0, -1, bins.max())) if bins.size else None
    if top == -1:
        raise invalid("bincount: x has a negative element")
    amounts = bins._beside(1) if weights is None else bins._beside(weights, np.dtype(float))
    length = max(0 if top is None else top + 1, minlength)
    totals = _creation.zeros(length, amounts.dtype, device=bins.device)
    return bins._apply("scatter", totals, bins, amounts, combine="add")


def deg2rad(x: ArrayLike, /) -> Array:
    """Degrees as radians."""
    return _context.array(x) * (math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Array:
    """Radians as degrees."""
    return _context.array(x) * (180 / math.pi)


def nan_to_num(
    x: ArrayLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """x with numbers in place of NaN and the infinities, which by default become the limits."""
    given = _context.array(x)
    if given.dtype.kind in "biu":
        return given.copy()
    if given.dtype.kind == "c":
        parts = (
            nan_to_num(p, nan=nan, posinf=posinf, neginf=neginf) for p in (given.real, given.imag)
        )
        return given._apply("complex", *parts)
    limits = _data_types.finfo(given)
    result = where(given == math.inf, limits.max if posinf is None else posinf, given)
    result = where(given == -math.inf, limits.min if neginf is None else neginf, result)
    return where(_elementwise.isnan(given), nan, result)


def isclose(
    a: ArrayLike, b: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether abs(a - b) <= atol + rtol * abs(b). An infinity is close only to itself."""
    x, y = together("isclose", (a, b))
    x, y = (each.astype(float) if each.dtype.kind in "biu" else each for each in (x, y))
    close = (abs(x - y) <= atol + rtol * abs(y)) & _elementwise.isfinite(y) | (x == y)
    return close | (_elementwise.isnan(x) & _elementwise.isnan(y)) if equal_nan else close


def allclose(
    a: ArrayLike, b: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Reads whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a: ArrayLike, b: ArrayLike, /, equal_nan: bool = False) -> bool:
    """Reads whether two arrays have the same shape and equal elements."""
    if shape(a) != shape(b):
        return False
    x, y = together("array_equal", (a, b))
    return bool(((x == y) | ((x != x) & (y != y)) if equal_nan else x == y).all())
