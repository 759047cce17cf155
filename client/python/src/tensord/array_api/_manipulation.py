"""The functions that rearrange elements. They give views where NumPy's do."""

import math
from collections.abc import Iterable, Sequence

from numpy.typing import ArrayLike

from .. import _arguments, _views
from .._array import Array
from .._error import invalid
from .._shape_rules import broadcast, show
from .._views import axes_of
from . import _context

__all__ = [
    "broadcast_arrays", "broadcast_to", "concat", "expand_dims", "flip", "moveaxis", "permute_dims",
    "reshape", "roll", "squeeze", "stack", "tile", "unstack",
]  # fmt: skip

Integers = int | Sequence[int]


def together(name: str, given: Iterable[ArrayLike]) -> list[Array]:
    """One array or more, those from the host on the client of the others."""
    items = list(given)
    if not items:
        raise invalid(f"{name}: needs at least one array")
    first = next((each for each in items if isinstance(each, Array)), None)
    return [_context.array(each, first) for each in items]


def broadcast_arrays(*arrays: ArrayLike) -> list[Array]:
    """The arrays in the one shape to which all broadcast."""
    parts = together("broadcast_arrays", arrays) if arrays else []
    shape = broadcast((), *(each.shape for each in parts))
    return [each if each.shape == shape else broadcast_to(each, shape) for each in parts]


def broadcast_to(x: ArrayLike, /, shape: Integers) -> Array:
    """x repeated to a shape, as a view that cannot be written."""
    return _views.broadcast_to(_context.array(x), shape)


def concat(arrays: Iterable[ArrayLike], /, axis: int | None = 0) -> Array:
    """The arrays one after another along an axis, or with None all flattened."""
    parts = together("concat", arrays)
    if axis is None:
        parts = [each.flatten() for each in parts]
    return _context.op("concat", *parts, axis=axis)


def expand_dims(x: ArrayLike, /, axis: Integers = 0) -> Array:
    """A view with an axis of extent 1 at each of these places of the result."""
    array, added = _context.array(x), _arguments.integers(axis, "axis")
    shape = list(array.shape)
    for each in sorted(axes_of(added, (*shape, *[1] * len(added)))):
        shape.insert(each, 1)
    return array.reshape(shape)


def flip(x: ArrayLike, /, axis: Integers | None = None) -> Array:
    """A view that runs backward along some axes, or all."""
    array = _context.array(x)
    axes = range(array.ndim) if axis is None else axes_of(axis, array.shape)
    return array[tuple(slice(None, None, -1 if i in axes else 1) for i in range(array.ndim))]


def moveaxis(x: ArrayLike, source: Integers, destination: Integers, /) -> Array:
    """A view in which some axes have new places, and the others keep their order."""
    array = _context.array(x)
    moved, places = axes_of(source, array.shape), axes_of(destination, array.shape)
    if len(moved) != len(places):
        raise invalid(f"moveaxis: {len(moved)} axes cannot go to {len(places)} places")
    order = [axis for axis in range(array.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return array.transpose(order)


def permute_dims(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """A view with the axes in the given order, or reversed."""
    return _context.array(x).transpose(axes)


def reshape(x: ArrayLike, /, shape: Integers, *, copy: bool | None = None) -> Array:
    """The same elements in another shape, of which one extent may be -1.

    It is a view if it can be, unless copy is true. ``copy=False`` refuses to give anything else.
    """
    array = _context.array(x)
    result = array.reshape(shape)
    if copy is False and result._link is None and array.ndim:
        raise invalid(f"reshape: this view cannot become {show(result.shape)} without a copy")
    return result.copy() if copy else result


def roll(x: ArrayLike, /, shift: Integers, axis: Integers | None = None) -> Array:
    """x shifted along some axes, or flattened. What leaves at one end comes in at the other."""
    array = _context.array(x)
    if axis is None:
        return roll(array.flatten(), sum(_arguments.integers(shift, "shift")), 0).reshape(
            array.shape
        )
    shifts, axes = _arguments.integers(shift, "shift"), _arguments.integers(axis, "axis")
    (count,) = broadcast((len(shifts),), (len(axes),))
    result = array.copy()
    for i in range(count):
        (along,) = axes_of(axes[i % len(axes)], array.shape)
        if cut := -shifts[i % len(shifts)] % max(array.shape[along], 1):
            parts = (result._op("slice", axis=along, **{end: cut}) for end in ("start", "stop"))
            result = _context.op("concat", *parts, axis=along)
    return result


def squeeze(x: ArrayLike, /, axis: Integers | None = None) -> Array:
    """A view without these axes of extent 1, or without all such."""
    return _context.array(x).squeeze(axis)


def stack(arrays: Iterable[ArrayLike], /, axis: int = 0) -> Array:
    """Arrays of one shape, side by side along a new axis."""
    parts = together("stack", arrays)
    for each in parts:
        if each.shape != parts[0].shape:
            raise invalid(f"stack: shapes {show(parts[0].shape)} and {show(each.shape)} differ")
    return concat([expand_dims(each, axis) for each in parts], axis)


def tile(x: ArrayLike, repetitions: Integers, /) -> Array:
    """The whole of x, repeated so many times along each axis."""
    array, counts = _context.array(x), _arguments.integers(repetitions, "a repetition")
    extents = [*[1] * (len(counts) - array.ndim), *array.shape]
    counts = [*[1] * (array.ndim - len(counts)), *counts]
    result = array._op("reshape", shape=extents)
    for axis, count in enumerate(counts):
        if count != 1:
            before, rest = math.prod(extents[:axis]), math.prod(extents[axis:])
            result = result._op("reshape", shape=(before, 1, rest))
            result = result._op("broadcast_to", shape=(before, count, rest))
            extents[axis] *= count
    return result._op("reshape", shape=extents)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along an axis."""
    array = moveaxis(x, axis, 0)
    return tuple(array[i] for i in range(len(array)))
