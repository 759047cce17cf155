"""The functions that find, sort and pick elements."""

from typing import Literal, overload

from numpy.typing import ArrayLike

from .._array import Array
from .._reductions import Axes
from . import _context

__all__ = [
    "argmax", "argmin", "argsort", "count_nonzero", "searchsorted", "sort", "take",
    "take_along_axis", "where",
]  # fmt: skip


def argmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first greatest element along an axis, or in the flattened array."""
    return _context.array(x).argmax(axis, keepdims=keepdims)


def argmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first least element along an axis, or in the flattened array."""
    return _context.array(x).argmin(axis, keepdims=keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero, along some axes or all."""
    return _context.array(x).astype(bool, copy=False).sum(axis, keepdims=keepdims)


def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> Array:
    """Where each element of x2 would go in the vector x1, which is sorted, or sorter sorts."""
    return _context.array(x1, x2).searchsorted(x2, side, sorter)


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...


@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array: ...


def where(
    condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /
) -> Array | tuple[Array, ...]:
    """x1 where the condition is not zero, and x2 elsewhere. With neither, it is `nonzero`."""
    if x1 is None and x2 is None:
        return _context.array(condition).nonzero()
    mask = _context.array(condition, x1, x2).astype(bool, copy=False)
    if type(x1) is bool and type(x2) is bool:  # Numbers alone would give i64.
        x1 = mask._beside(x1)
    return mask._apply("where", mask, x1, x2)


def _ordered(op: str, x: ArrayLike, axis: int | None, descending: bool) -> Array:
    array = _context.array(x)
    array = array.flatten() if axis is None else array
    return array._op(op, axis=axis, descending=descending or None)


def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> Array:
    """The indices from which `sort` takes its elements."""
    return _ordered("argsort", x, axis, descending)


def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> Array:
    """x in order along an axis, or flattened. Every sort is stable, and NaN is the greatest."""
    return _ordered("sort", x, axis, descending)


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """The elements at some indices along an axis, or in the flattened array."""
    return _context.array(x, indices).take(indices, axis)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Array:
    """From each line of x along an axis, the elements at the matching line of indices."""
    return _context.op("take_along_axis", x, indices, axis=axis)
