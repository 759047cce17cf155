"""NumPy's basic indexing, as a slice and then a reshape."""

import operator
from typing import Any

import numpy as np

from ._error import BadIndexError, Error

_BEFORE_FIRST = -(2**63)


def translate(key: object, shape: tuple[int, ...]) -> tuple[dict[str, list[int]], tuple[int, ...]]:
    """The attributes of the slice, with empty lists if none is needed, and the result's shape."""
    attrs: dict[str, list[int]] = {"axis": [], "start": [], "stop": [], "step": []}
    result = []
    axis = 0
    for item in _spelt_out(key, len(shape)):
        if item is None:
            result.append(1)
            continue
        extent = shape[axis]
        if isinstance(item, slice):
            picked = _range(item, extent)
            result.append(len(picked))
        else:
            index = _integer(item)
            if not -extent <= index < extent:
                raise _bad(f"index {index} is out of bounds for axis {axis} with size {extent}")
            picked = range(extent)[index:][:1]
        if picked != range(extent):
            if len(picked) < 2:  # Then the step says nothing, and may not fit in 64 bits.
                picked = range(picked[0], picked[0] + 1) if picked else range(0)
            attrs["axis"].append(axis)
            attrs["start"].append(picked.start)
            attrs["stop"].append(_BEFORE_FIRST if picked.stop < 0 else picked.stop)
            attrs["step"].append(picked.step)
        axis += 1
    return attrs, tuple(result)


def _spelt_out(key: object, rank: int) -> list[object]:
    """The items of a key, with a whole slice for each axis that it passes over."""
    items = list(key) if isinstance(key, tuple) else [key]
    gaps = [place for place, item in enumerate(items) if item is Ellipsis]
    if len(gaps) > 1:
        raise _bad("an index can only have a single ellipsis")
    named = sum(item is not None for item in items) - len(gaps)
    if named > rank:
        raise _bad(f"too many indices: the array has rank {rank}, and {named} axes were indexed")
    place = gaps[0] if gaps else len(items)
    items[place : place + 1] = [slice(None)] * (rank - named)
    return items


def _range(item: slice, extent: int) -> range:
    try:
        return range(extent)[item]
    except (TypeError, ValueError) as error:
        raise _bad(str(error)) from None


def _integer(item: Any) -> int:
    if not isinstance(item, (bool, np.bool_)):
        try:
            return operator.index(item)
        except TypeError:
            pass
    raise _bad(f"an index must be an integer, a slice, None or ..., got {type(item).__name__}")


def _bad(message: str) -> Error:
    return BadIndexError(message, "INVALID_ARGUMENT")
