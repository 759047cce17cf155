"""``x[key] = value``: builds a changed copy of the base's value, and binds the base to that."""

import math
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _indexing, _keys, _views
from ._error import invalid
from ._indexing import Choice, permuted, shaped, sliced
from ._layout import FEW_POSITIONS, Layout, row_major
from ._shape_rules import Shape, show

if TYPE_CHECKING:
    from ._array import Array

# Threads may write different parts of one base. Its address picks the lock.
_LOCKS = [threading.RLock() for _ in range(61)]


def assign(x: "Array", key: Any, value: Any, /) -> None:
    """Changes the elements that a key picks. The value is cast and broadcast as in NumPy."""
    is_own_view = getattr(getattr(value, "_link", None), "base", None) is x
    if (
        x._link is None
        and not is_own_view
        and (place := _keys.leading(key, x._value.shape))
        and x.size
    ):
        count, position = place
        if count and count in (1, x.ndim):
            _assign_one(x, position, x.shape[count:], x._beside(value, x.dtype))
            return
    parsed, base = _keys.parse(key, x.shape), _writable_base(x)
    updates, layout = x._beside(value, x.dtype), _views.layout_of(x)
    x._builder.value_of(updates)
    with _LOCKS[id(base) % len(_LOCKS)]:
        if not parsed.arrays or not parsed.copies:
            layout = _indexing.layout_after(layout, parsed)
            if not _shows(updates, base, layout):
                _store(base, layout, _fitted(updates, layout.shape))
        else:
            choice = Choice(sliced(x, parsed.picks), parsed)
            layout = layout.picked(parsed.picks).permuted(choice.order)
            _store(base, layout, _with_chosen(choice, updates))


def _assign_one(base: "Array", position: int, shape: Shape, updates: "Array") -> None:
    """A loop's index is new at each step, so one element or row of a base has a short way."""
    updates = updates if updates.shape == shape else _fitted(updates, shape)
    with _LOCKS[id(base) % len(_LOCKS)]:
        changed = base._builder.apply(
            "scatter", (base, position, updates), {"axis": 0} if shape else {}
        )
        base._rebind(changed)


def replace(x: "Array", new: "Array") -> None:
    """Gives x the elements of an array of its dtype and shape, which nothing else holds."""
    base = _writable_base(x)
    with _LOCKS[id(base) % len(_LOCKS)]:
        if base is x:
            x._rebind(new._value)
        else:
            _store(base, _views.layout_of(x), new)


def fill(x: "Array", /, value: complex) -> None:
    """Sets every element."""
    x[...] = value


def sort(
    x: "Array", /, axis: int = -1, kind: str | None = None, stable: bool | None = None
) -> None:
    """Sorts the array in place. Every kind of sort is stable."""
    replace(x, x._op("sort", axis=axis))


def _writable_base(x: "Array") -> "Array":
    if x._link and not x._link.is_writable:
        raise invalid("this view is read-only; write to its .copy(), or to the array that it shows")
    return x._link.base if x._link else x


def _shows(x: "Array", base: "Array", layout: Layout) -> bool:
    """Whether x is just that view. ``x[i] += 1`` writes through one, and then assigns it."""
    link = x._link
    if link is None or link.base is not base or x.dtype != base.dtype:
        return False
    return not (layout.shifts or link.layout.shifts) and link.layout == layout


def _stripped(shape: Shape) -> Shape:
    return _stripped(shape[1:]) if shape[:1] == (1,) else shape


def _fitted(updates: "Array", shape: Shape) -> "Array":
    """The updates without leading axes of extent 1. They broadcast to the shape."""
    given = _stripped(updates.shape)
    pairs = zip(reversed(given), reversed(shape), strict=False)
    if len(given) > len(shape) or any(mine not in (1, its) for mine, its in pairs):
        raise invalid(
            f"cannot assign shape {show(updates.shape)}, which does not broadcast to {show(shape)}"
        )
    return shaped(updates, given)


def _spread(updates: "Array", shape: Shape) -> "Array":
    return updates if updates.shape == shape else updates._op("broadcast_to", shape=shape)


def _with_chosen(choice: Choice, updates: "Array") -> "Array":
    """The whole part, with the updates where its index arrays point."""
    part, after = choice.part, choice.after
    if choice.mask is not None and len(_stripped(updates.shape)) <= len(after):
        # All that are chosen get the same, so their number does not matter.
        mask = choice.mask.reshape((*choice.extents, *[1] * len(after)))
        return part._apply("where", mask, _fitted(updates, after), part)
    indices = choice.indices()
    updates = _fitted(updates, (*choice.before, *np.shape(indices), *after))
    changed = part._apply("scatter", choice.merged(), indices, updates, axis=len(choice.before))
    return shaped(changed, part.shape)


def _store(base: "Array", layout: Layout, updates: "Array") -> None:
    count = math.prod(layout.shape)
    if not count:
        return
    layout, updates = _ascending(layout, updates)
    if count == base.size and not layout.shifts:
        changed = _spread(updates, layout.shape)._op("reshape", shape=base.shape)
    else:
        changed = _with_part(base, layout, updates)
    changed._value.count_as_stored()
    base._rebind(changed._value)


def _ascending(layout: Layout, updates: "Array") -> tuple[Layout, "Array"]:
    """The same assignment, with positions that only rise and no axis of extent 1."""
    shape = layout.shape
    picks = [
        0 if extent == 1 else range(extent)[:: -1 if stride < 0 else 1]
        for extent, stride in zip(shape, layout.strides, strict=True)
    ]
    layout = layout.picked(picks)
    order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
    if updates.size == 1:
        return layout.permuted(order), shaped(updates, ())
    return layout.permuted(order), permuted(sliced(_spread(updates, shape), picks), order)


def _with_part(base: "Array", layout: Layout, updates: "Array") -> "Array":
    """Scatters whole rows if it can. Where many positions would be left, it joins slices."""
    outer, length = _rows_of(layout, base.size)
    if math.prod(outer.shape) > FEW_POSITIONS and not layout.shifts:
        for frame in (base.shape, (base.size,)):
            if box := _box_in(frame, layout):
                inner = shaped(_spread(updates, layout.shape), tuple(map(len, box)))
                return shaped(_framed(shaped(base, frame), box, inner), base.shape)
    positions = outer.positions(base, length)
    if length == 1:
        return base._apply("scatter", base, positions, updates)
    updates = shaped(updates, (*outer.shape, length)) if updates.ndim else updates
    rows = shaped(base, (base.size // length, length))
    return shaped(base._apply("scatter", rows, positions, updates, axis=0), base.shape)


def _rows_of(layout: Layout, size: int) -> tuple[Layout, int]:
    """The longest rows into which both the layout and its base divide, and where they begin."""
    rank = len(layout.shape)
    for split in range(rank):
        outer, inner = layout.permuted(range(split)), layout.permuted(range(split, rank))
        length = math.prod(inner.shape)
        steps = (size, layout.offset, *outer.strides, *(each.stride for each in layout.shifts))
        if inner.is_contiguous() and not any(step % length for step in steps):
            return outer, length
    return layout, 1


def _box_in(frame: Shape, layout: Layout) -> list[range] | None:
    """The slices of step 1 that pick just this layout from the base in a shape, if any do."""
    box, left = [], dict(zip(layout.strides, layout.shape, strict=True))
    for extent, stride in zip(frame, row_major(frame).strides, strict=True):
        start = layout.offset // stride % extent
        box.append(range(start, start + (left.pop(stride, 1) if extent > 1 else 1)))
        if box[-1].stop > extent:
            return None
    return None if left else box


def _framed(x: "Array", box: list[range], inner: "Array") -> "Array":
    """x, with inner in place of the box."""
    for axis in reversed(range(x.ndim)):
        rest = [*map(range, x.shape[axis + 1 :])]
        before, after = (
            [sliced(x, [*box[:axis], along, *rest])] if along else []
            for along in (range(box[axis].start), range(box[axis].stop, x.shape[axis]))
        )
        if before or after:
            inner = x._apply("concat", *before, inner, *after, axis=axis)
    return inner
