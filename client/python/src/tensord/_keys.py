"""Reads what stands between an array's brackets, by NumPy's rules."""

import operator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _arguments
from ._builder import Holder, first_array
from ._error import Error, invalid
from ._shape_rules import Shape, show

if TYPE_CHECKING:
    from ._array import Array


@dataclass
class Key:
    """Basic indexing, which gives a part of the array, and then index arrays into that part.

    Attributes:
        picks: One for each axis of the array, and None for each new one. An axis that an index
            array will choose from is picked whole.
        arrays: The integer arrays and masks, by the first axis of the part that each indexes.
        place: The axis of the result at which the axes of the index arrays begin.
        is_element: It has integers alone, so NumPy would give a scalar if no axis were left.
        copies: NumPy would not give a view.
    """

    picks: list[range | int | None] = field(default_factory=list)
    arrays: "dict[int, Array | NDArray[Any]]" = field(default_factory=dict)
    place: int = 0
    is_element: bool = True
    copies: bool = False


def parse(key: object, shape: Shape) -> Key:
    """Checks all that is known without the daemon."""
    given = key if isinstance(key, tuple) else (key,)
    items = [_item(each) for each in given]
    gaps = sum(each is Ellipsis for each in items)
    if gaps > 1:
        raise bad("an index can only have a single ellipsis")
    named = sum(map(_width, items))
    if named > len(shape):
        raise bad(f"too many indices: the array has rank {len(shape)}, and {named} were indexed")

    parsed = Key(is_element=not gaps, copies=any(isinstance(each, np.ndarray) for each in given))
    axis = made = 0  # The axes of the array, and of the part, that lie behind.
    advanced: list[tuple[int, int]] = []
    for number, item in enumerate(items if gaps else (*items, ...)):
        width = len(shape) - named if item is Ellipsis else _width(item)
        extents = shape[axis : axis + width]
        picks: list[range | None] = [*map(range, extents)]
        if isinstance(item, int):
            _check_bounds(item, axis, shape[axis])
            parsed.picks.append(item % shape[axis])
            advanced.append((number, made))
            picks = []
        elif isinstance(item, slice):
            picks = [_range(item, shape[axis])]
        elif item is None:
            picks = [None]
        elif item is not Ellipsis:
            parsed.copies |= not _is_lazy_integer(item)
            parsed.arrays[made] = _checked(item, axis, extents)
            advanced.append((number, made))
            picks = picks or [None]  # A mask of rank 0 chooses from a new axis.
        parsed.picks += picks
        axis, made = axis + width, made + len(picks)
    if advanced and advanced[-1][0] - advanced[0][0] < len(advanced):
        parsed.place = advanced[0][1]
    return parsed


def leading(key: object, shape: Shape) -> tuple[int, int] | None:
    """For a key of Python integers that are in range: how many, and their row-major position."""
    items = key if type(key) is tuple else (key,)
    if len(items) > len(shape):
        return None
    position = 0
    for axis, item in enumerate(items):
        extent = shape[axis]
        if type(item) is not int or not -extent <= item < extent:
            return None
        position = position * extent + item % extent
    return len(items), position


def _item(item: Any) -> Any:
    """An int, a slice, None, the ellipsis, or an array of integers or of bool."""
    if type(item) in (int, slice) or item is None or item is Ellipsis:
        return item
    if isinstance(item, (list, tuple)) and (inner := first_array(item)) is not None:
        item = inner._beside(item)
    array: Any = item
    if isinstance(item, (bool, list, tuple, range)) or hasattr(item, "__array__"):
        if not isinstance(item, Holder):
            array = _arguments.as_array(item)
            array = array if array.size or array is item else array.astype(np.int64)
        elif _is_lazy_integer(array) and isinstance(state := item._value.state, np.ndarray):
            array = state
        if array.dtype.kind not in "biu":
            raise bad(f"an array that is an index must hold integers or bool, got {array.dtype}")
        if array.ndim or array.dtype.kind == "b" or isinstance(array, Holder):
            return array
    try:
        return operator.index(array)
    except TypeError:
        raise bad(
            "an index must be an integer, a slice, None, ... or an array of integers or bool, got"
            f" {type(item).__name__}"
        ) from None


def _is_lazy_integer(item: Any) -> bool:
    """Such as a result of argmax, which in NumPy is a scalar and so gives a view."""
    is_scalar = isinstance(item, Holder) and getattr(item, "_link", None) is None
    return is_scalar and not item.ndim and item.dtype.kind in "iu"


def _width(item: Any) -> int:
    """How many axes it indexes."""
    if item is None or item is Ellipsis:
        return 0
    return 1 if isinstance(item, (int, slice)) or item.dtype.kind != "b" else int(item.ndim)


def _range(item: slice, extent: int) -> range:
    try:
        picked = range(extent)[item]
    except TypeError as error:
        raise invalid(str(error), IndexError, TypeError) from None
    except ValueError as error:
        raise invalid(str(error), IndexError, ValueError) from None
    if len(picked) > 1:
        return picked
    return range(picked[0], picked[0] + 1) if picked else range(0)  # Its step may not fit 64 bits.


def _checked(array: Any, axis: int, extents: Shape) -> Any:
    if array.dtype.kind == "b":
        if any(mine not in (0, its) for mine, its in zip(array.shape, extents, strict=True)):
            raise bad(
                f"a mask of shape {show(array.shape)} does not match the extents {show(extents)}"
                f" from axis {axis} on"
            )
        return array if array.size else np.zeros(array.shape, bool)
    if isinstance(array, Holder):
        return array.copy() if _is_lazy_integer(array) else array  # type: ignore[attr-defined]
    if array.size:
        _check_bounds(int(array.min()), axis, extents[0])
        _check_bounds(int(array.max()), axis, extents[0])
    return array


def _check_bounds(index: int, axis: int, extent: int) -> None:
    if not -extent <= index < extent:
        raise bad(f"index {index} is out of bounds for axis {axis} with size {extent}")


def bad(message: str) -> Error:
    """The error for an index that does not fit its array."""
    return invalid(message, IndexError)
