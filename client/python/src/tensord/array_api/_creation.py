"""New arrays. Apart from elements that are given, they are expressions that the daemon computes."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _arguments, _dtypes, _recall, _views
from .._array import Array, from_host
from .._builder import first_array
from .._error import invalid
from .._graph import Node, derive
from .._placement import Place
from . import _context

__all__ = [
    "arange", "asarray", "empty", "empty_like", "eye", "from_dlpack", "full", "full_like",
    "linspace", "meshgrid", "ones", "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip

Shape = int | Sequence[int]


def _parsed(dtype: DTypeLike | None, absent: DTypeLike) -> np.dtype[Any]:
    return _dtypes.parse_as_numpy(absent if dtype is None else dtype)


def _made(x: Array) -> Array:
    x._value.count_as_stored()
    return _views.mutable(x)


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """An array of obj's elements. It is obj itself if that is one, and nothing is to change.

    ``copy=False`` refuses what would need a copy, as all that is on the host does.
    """
    inner, dtype = first_array(obj), None if dtype is None else _dtypes.parse_as_numpy(dtype)
    if inner is None:
        if copy is False:
            raise invalid("asarray: the daemon cannot use an array on the host without a copy")
        host = _arguments.as_array(obj, dtype)
        return _views.mutable(from_host(_context.builder_for(device=device), host))
    result = inner._beside(obj, dtype)
    result = result if device is None else result.to_device(device)
    if result is obj:
        return _views.mutable(result.copy()) if copy else result
    if copy is False:
        raise invalid("asarray: another dtype or device needs a copy")
    return _views.mutable(result)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An array of the elements of any array that DLPack can show on the host."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise invalid("from_dlpack: the daemon cannot use that array without a copy", BufferError)
    return asarray(x if isinstance(x, np.ndarray) else np.from_dlpack(x), device=device)


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """An array in which every element is the value, which also gives the dtype if none is named."""
    value = asarray(fill_value, dtype, device=device)
    return _made(value._op("broadcast_to", shape=_arguments.integers(shape, "an extent")))


def _constant(shape: Shape, number: int, dtype: DTypeLike | None, device: str | None) -> Array:
    """NumPy makes these so fast that only a look-up keeps pace."""
    builder, extents = _context.builder_for(device=device), _recall.integers_key("", (shape,))
    key = number, extents, None if dtype is None else _dtypes.parse_as_numpy(dtype)
    if known := builder.moves.get(key):
        return _made(Array(builder, derive(*known)))
    result = full(shape, number, _parsed(dtype, float), device=device)
    if extents and isinstance(node := result._value.state, Node):
        _recall.store(builder.moves, key, (node.recipe, node.inputs))
    return result


def zeros(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array of 0, by default in float64."""
    return _constant(shape, 0, dtype, device)


def ones(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array of 1, by default in float64."""
    return _constant(shape, 1, dtype, device)


def empty(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array to be filled. Until then it holds zeros."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """`full` with the shape of x, and by default its dtype and device."""
    like = _context.described(x)
    place = Place(_context.builder_for(x, device=device))
    return full(like.shape, fill_value, _parsed(dtype, like.dtype), device=place)


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """`zeros` with the shape of x, and by default its dtype and device."""
    return full_like(x, 0, dtype, device=device)


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """`ones` with the shape of x, and by default its dtype and device."""
    return full_like(x, 1, dtype, device=device)


def empty_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """`empty` with the shape of x, and by default its dtype and device."""
    return full_like(x, 0, dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """The numbers from start up to but not including stop, or from 0 up to start."""
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, stride = map(_real_number, given)
    if not stride:
        raise invalid("arange: the step must not be 0", ZeroDivisionError, ValueError)
    is_whole = all(isinstance(each, int) for each in (first, end, stride))
    span = -((first - end) // stride) if is_whole else (end - first) / stride
    if not -math.inf < span < 2**63:
        raise invalid(f"arange: the steps of {stride} from {first} to {end} cannot be counted")
    count, wanted = max(math.ceil(span), 0), _parsed(dtype, np.int64 if is_whole else float)
    if wanted.kind in "iu":
        first, stride = int(first), int(stride if is_whole else int(first + stride) - int(first))
        stride = (stride + 2**63) % 2**64 - 2**63  # The elements wrap, so it may too.
        result = _context.op("arange", first, stride, count=count, dtype=wanted, device=device)
    else:
        # NumPy steps by the distance between its first two elements, as they have been rounded.
        first, stride = float(first), float(first + stride) - first if count > 1 else 0.0
        result = _context.op("arange", first, stride, count=count, device=device)
    return _made(result.astype(wanted, copy=False))


def _real_number(value: object) -> Any:
    number = _arguments.as_python(value)
    if not isinstance(number, (int, float)):
        raise invalid(f"arange: expected a real number, got {type(value).__name__}", TypeError)
    return int(number) if isinstance(number, int) else number


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    /,
    num: int = 50,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array:
    """So many evenly spaced numbers from start to stop, or with no endpoint up to it."""
    num = _count(num, "linspace: num")
    place = Place(_context.builder_for(start, stop, device=device))
    ends = [asarray(float(x) if type(x) is int else x, device=place) for x in (start, stop)]
    wide = complex if any(each.dtype.kind == "c" for each in ends) else float
    first, last = (each.astype(wide, copy=False) for each in ends)
    span = last - first
    index = arange(num, device=place).reshape(num, *[1] * span.ndim)
    result = index * (span / max(num - bool(endpoint), 1)) + first
    if endpoint and num > 1:
        result = _context.op("where", index == num - 1, last, result)
    wanted = _parsed(dtype, wide)
    result = result._op("floor") if wanted.kind in "iu" else result
    return _made(result.astype(wanted, copy=False))


def _count(value: object, what: str) -> int:
    count = _arguments.integer(value, what)
    if count < 0:
        raise invalid(f"{what} must not be negative, got {count}")
    return count


def _against_diagonal(op: str, rows: int, columns: int, k: int, device: str | None) -> Array:
    """Compares each element's column with that of diagonal k in its row."""
    k = max(-rows, min(_arguments.integer(k, "k"), columns))
    diagonal = arange(k, k + rows, device=device)[:, None]
    return _context.op(op, arange(columns, device=device), diagonal)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """A matrix of 0 with 1 on a diagonal, which is k above the main one."""
    rows, columns = (
        _count(n, "eye: an extent") for n in (n_rows, n_rows if n_cols is None else n_cols)
    )
    return _made(_against_diagonal("equal", rows, columns, k, device).astype(_parsed(dtype, float)))


def _triangle(name: str, op: str, given: ArrayLike, k: int) -> Array:
    x = _context.array(given)
    if not x.ndim:
        raise invalid(f"{name}: needs rank 1 or more, got rank 0")
    stays = _against_diagonal(op, x.shape[-2:][0], x.shape[-1], k, x.device)
    return x._apply("where", stays, x, False)


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix of x, with 0 above diagonal k."""
    return _triangle("tril", "less_equal", x, k)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix of x, with 0 below diagonal k."""
    return _triangle("triu", "greater_equal", x, k)


def meshgrid(*arrays: ArrayLike, indexing: Literal["xy", "ij"] = "xy") -> list[Array]:
    """Each vector, repeated over a grid with an axis for each. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise invalid(f'meshgrid: indexing must be "xy" or "ij", got {indexing!r}')
    vectors = [_context.array(each, *arrays) for each in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [vectors[axis].size for axis in axes]
    return [
        x.reshape(x.size, *[1] * (len(axes) - axis - 1))._op("broadcast_to", shape=shape)
        for x, axis in zip(vectors, axes, strict=True)
    ]
