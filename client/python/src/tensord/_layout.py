"""Where a view's elements lie among those of its base, as NumPy's strides would say."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._shape_rules import Shape

if TYPE_CHECKING:
    from ._array import Array

# Up to so many positions are listed in the request, which takes fewer nodes than making them.
FEW_POSITIONS = 1024


class Shift(NamedTuple):
    """A part of an offset that only the daemon knows: an index along an axis."""

    at: "Array"
    extent: int
    stride: int


class Layout(NamedTuple):
    """Strides and the offset count elements of the base, which is row-major."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    shifts: tuple[Shift, ...] = ()

    def picked(self, picks: Sequence[range | int | None]) -> "Layout":
        """After basic indexing. There is a pick for each axis, and None adds one."""
        shape, strides, offset = [], [], self.offset
        old = iter(self.strides)
        for pick in picks:
            if isinstance(pick, int):
                offset += pick * next(old)
                continue
            stride, along = (0, range(1)) if pick is None else (next(old), pick)
            offset += along.start * stride
            shape.append(len(along))
            strides.append(along.step * stride)
        return Layout(tuple(shape), tuple(strides), offset, self.shifts)

    def permuted(self, axes: Sequence[int]) -> "Layout":
        """With these axes, in this order."""
        shape, strides = (tuple([old[axis] for axis in axes]) for old in self[:2])
        return Layout(shape, strides, self.offset, self.shifts)

    def reshaped(self, shape: Shape) -> "Layout | None":
        """None if no strides can express it, which is when NumPy copies."""
        if 0 in shape:
            return row_major(shape)
        runs: list[tuple[int, int]] = []  # The length and the stride of evenly spaced elements.
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent != 1:
                joins = runs and runs[-1][1] == extent * stride
                runs.append((runs.pop()[0] * extent if joins else extent, stride))
        strides, left, stride = [], 1, 0
        for extent in reversed(shape):
            if left == 1 != extent:
                left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return Layout(shape, tuple(reversed(strides)), self.offset, self.shifts)

    def is_contiguous(self) -> bool:
        """Whether the elements follow one another, in row-major order."""
        count = math.prod(self.shape)
        flat = self.reshaped((count,))
        return count < 2 or (flat is not None and flat.strides == (1,))

    def positions(self, base: "Array", unit: int = 1) -> Any:
        """Each element's index in the flattened base, over a unit that divides them all."""
        total: Any = self.offset // unit
        is_few = math.prod(self.shape) <= FEW_POSITIONS and 0 not in self.shape
        for axis, (extent, stride) in enumerate(zip(self.shape, self.strides, strict=True)):
            ramp = np.arange(extent) if is_few else base._apply("arange", 0, 1, count=extent)
            step = stride // unit if extent > 1 else 0
            total = total + ramp.reshape((extent, *[1] * (len(self.shape) - axis - 1))) * step
        for shift in self.shifts:
            total = total + from_front(shift.at, shift.extent) * (shift.stride // unit)
        return total


@functools.lru_cache(maxsize=1024)
def row_major(shape: Shape) -> Layout:
    """That of an array which is its own base."""
    strides, stride = [], 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent
    return Layout(shape, tuple(reversed(strides)))


def from_front(index: "Array", extent: int) -> "Array":
    """Indices from 0 up, as i64. Taking zeros through them has the daemon check their range."""
    zeros = index._apply("take", index._apply("broadcast_to", 0, shape=[extent]), index)
    return index.astype(np.int64, copy=False) % max(extent, 1) + zeros
