"""An array's other methods that give a new array. Their parameters are NumPy's, in its order."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _arguments, _dtypes
from ._error import invalid
from ._graph import Value
from ._indexing import permuted, shaped
from ._reductions import no_out
from ._shape_rules import show

if TYPE_CHECKING:
    from ._array import Array


def copy(x: "Array", /, order: str = "C") -> "Array":
    """An equal array that later writes to either do not reach. It costs nothing until one comes."""
    state = x._value.state
    if isinstance(state, np.ndarray):
        return x._holding(Value(x.dtype, x.shape, state))
    return x._op("reshape", shape=x.shape)


def astype(x: "Array", /, dtype: DTypeLike, *, copy: bool = True) -> "Array":
    """The elements in a dtype. With ``copy=False`` it is the array itself, if that has it."""
    target = _dtypes.parse_as_numpy(dtype)
    if target == x.dtype:
        return x.copy() if copy else x
    return x._op("cast", dtype=target)


def flatten(x: "Array", /, order: str = "C") -> "Array":
    """A copy with one axis."""
    return x._op("reshape", shape=-1) if order == "C" else x.reshape(-1, order=order)


def conj(x: "Array", /) -> "Array":
    """The complex conjugates."""
    return x._op("conj") if x.dtype.kind == "c" else x.copy()


def clip(
    x: "Array", /, min: ArrayLike | None = None, max: ArrayLike | None = None, out: None = None
) -> "Array":
    """The elements, brought within bounds. The dtype stays unless a bound is of another kind."""
    no_out(out)
    if x.dtype.kind in "iu":  # A bound that no element can reach is none.
        limits = np.iinfo(x.dtype)
        min = None if isinstance(min, int) and min <= limits.min else min
        max = None if isinstance(max, int) and max >= limits.max else max
    result = x.copy() if min is None else x._apply("maximum", x, min)
    result = result if max is None else x._apply("minimum", result, max)
    is_same_kind = _dtypes.is_float(result.dtype) == _dtypes.is_float(x.dtype)
    return result.astype(x.dtype, copy=False) if is_same_kind and x.dtype != bool else result


def round(x: "Array", /, decimals: int = 0, out: None = None) -> "Array":
    """The nearest numbers with so many decimals, and the even one of two."""
    no_out(out)
    decimals, is_whole = _arguments.integer(decimals, "decimals"), x.dtype.kind in "biu"
    if is_whole and decimals >= 0:
        return x.copy()
    if not decimals:
        return x._op("round")
    if x.dtype.kind == "c":
        return x._apply("complex", x.real.round(decimals), x.imag.round(decimals))
    scale = 10.0 ** abs(decimals) if abs(decimals) <= 308 else math.inf
    if decimals > 0:
        return (x * scale)._op("round") / scale
    scaled = (x.astype(np.float64) if is_whole else x) / scale
    return (scaled._op("round") * scale).astype(x.dtype, copy=False)


def floor_divide(x: "Array", operands: Sequence[Any]) -> "Array":
    """``//``, of which x is an operand. The standard prefers ``/`` wherever one is infinite."""
    a, b = (each if _arguments.is_weak(each) else x._beside(each) for each in operands)
    floored = x._apply("floor_div", a, b)
    if floored.dtype.kind in "iu":
        return floored
    unbounded = [x._apply("isinf", each) for each in (a, b) if _may_be_infinite(each)]
    if not unbounded:
        return floored
    either = functools.reduce(operator.or_, unbounded)
    return x._apply("where", either, x._apply("true_div", a, b), floored)


def _may_be_infinite(x: Any) -> bool:
    return math.isinf(x) if _arguments.is_weak(x) else x.dtype.kind not in "biu"


def contract(a: "Array", b: "Array", a_axes: Sequence[int], b_axes: Sequence[int]) -> "Array":
    """The sums of products over pairs of axes, which count from the front, as one matmul."""
    inner = [a.shape[axis] for axis in a_axes]
    if inner != [b.shape[axis] for axis in b_axes]:
        raise invalid(
            f"axes {show(a_axes)} of shape {show(a.shape)} do not match axes {show(b_axes)} of"
            f" shape {show(b.shape)}"
        )
    a_rest = [axis for axis in range(a.ndim) if axis not in a_axes]
    b_rest = [axis for axis in range(b.ndim) if axis not in b_axes]
    rows, columns = [a.shape[axis] for axis in a_rest], [b.shape[axis] for axis in b_rest]
    left = shaped(permuted(a, [*a_rest, *a_axes]), (math.prod(rows), math.prod(inner)))
    right = shaped(permuted(b, [*b_axes, *b_rest]), (math.prod(inner), math.prod(columns)))
    return shaped(left @ right, (*rows, *columns))


def dot(x: "Array", /, b: ArrayLike, out: None = None) -> "Array":
    """The sums of products over the last axis and b's last but one, or its only one."""
    no_out(out)
    other = x._beside(b)
    if not x.ndim or not other.ndim:
        return x * other
    return x @ other if other.ndim <= 2 else contract(x, other, [x.ndim - 1], [other.ndim - 2])


def trace(
    x: "Array",
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: None = None,
) -> "Array":
    """The sum of a diagonal."""
    return x.diagonal(offset, axis1, axis2).sum(-1, dtype, out)


def take(
    x: "Array",
    /,
    indices: ArrayLike,
    axis: int | None = None,
    out: None = None,
    mode: str = "raise",
) -> "Array":
    """The elements at some indices along an axis, or in the flattened array."""
    no_out(out)
    if mode != "raise":
        raise invalid(f'take: mode must be "raise", got {mode!r}')
    return x._apply("take", x, indices, axis=axis)


def repeat(x: "Array", /, repeats: ArrayLike, axis: int | None = None) -> "Array":
    """Each element so many times, along an axis or in the flattened array."""
    return x.__array_namespace__().repeat(x, repeats, axis=axis)  # type: ignore[no-any-return]


def nonzero(x: "Array", /) -> "tuple[Array, ...]":
    """The indices of the elements that are not zero, for each axis. It takes a round trip."""
    return x.__array_namespace__().nonzero(x)  # type: ignore[no-any-return]


def argsort(
    x: "Array",
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> "Array":
    """The indices that sort an axis, or the flattened array. Every kind of sort is stable."""
    return (x.flatten() if axis is None else x)._op("argsort", axis=axis)


def searchsorted(
    x: "Array", /, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> "Array":
    """Where the elements of v would go in this sorted vector, or in the order that sorter gives."""
    ordered = x if sorter is None else x.take(sorter)
    return x._apply("searchsorted", ordered, x._beside(v), side=side)
