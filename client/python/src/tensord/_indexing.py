"""``x[key]``: a slice and a reshape, and then one take for all the index arrays."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _keys, _program, _recall, _schema, _views
from ._error import Error
from ._graph import SMALL_BYTES, Making, Node, Recipe, Value, form_of
from ._keys import Key
from ._layout import Layout, Shift, from_front, row_major
from ._shape_rules import Shape, broadcast

if TYPE_CHECKING:
    from ._array import Array

_BEFORE_FIRST = -(2**63)
_MOST_LAZY_ROWS = 8
_SLICE: bytes = _schema.Node(op="slice").SerializeToString()


def get(x: "Array", key: Any, /) -> "Array":
    """The elements that a key picks. With no index array they are a view, as in NumPy."""
    plain = _recall.index_key(key)
    if plain is not None and plain == key and x._link is None:  # It has no slice.
        state, count = x._value.state, 1 if type(key) is int else len(key)
        if type(state) is np.ndarray and state.ndim == count and _keys.leading(key, state.shape):
            return _element(x, state[key])
    is_rows = plain is not None and x._link is None and (type(key) is slice or type(key) is int)
    return _views.recall(x, plain, _get_rows if is_rows else _get, key)


def _element(x: "Array", scalar: object) -> "Array":
    """One of x's elements that is on the client, so that reading it asks nothing."""
    return x._holding(Value(x._value.dtype, (), np.array(scalar)))


def _get_rows(x: "Array", key: int | slice) -> "Array":
    """A loop's bounds are new at each step, so one axis of a base has a short way to its view."""
    shape = x._value.shape
    try:
        along = range(shape[0])[key]
    except (IndexError, ValueError):
        return _get(x, key)
    strides = row_major(shape).strides
    if isinstance(along, int) and len(shape) > 1:
        layout = Layout(shape[1:], strides[1:], along * strides[0])
    elif isinstance(along, range) and along.step == 1 and along:
        layout = Layout((len(along), *shape[1:]), strides, along.start * strides[0])
    else:
        return _get(x, key)
    return _views.later(x, lambda x: sliced(x, [along, *map(range, shape[1:])]), layout)


def _get(x: "Array", key: Any) -> "Array":
    parsed = _keys.parse(key, x.shape)
    kept = sum(not isinstance(pick, int) for pick in parsed.picks) - len(parsed.arrays)
    if parsed.copies or (parsed.is_element and not kept):
        picked = _picked(x, parsed)
        return x.copy() if picked is x else picked
    return _views.view(x, lambda x: _picked(x, parsed), lambda old, _: layout_after(old, parsed))


def rows(x: "Array") -> Iterator["Array"]:
    """A long loop computes x first, or else each row that it reads would compute x again."""
    if len(x) > _MOST_LAZY_ROWS:
        value = x._value
        if isinstance(value.state, Node) and value.nbytes <= SMALL_BYTES:
            x.numpy()
        elif isinstance(value.state, Node) and not value.is_spread():
            x.keep()
    return map(x.__getitem__, range(len(x)))


def layout_after(layout: Layout, key: Key) -> Layout:
    """That of what a key picks, if its only arrays are integers of rank 0."""
    layout = layout.picked(key.picks)
    if not key.arrays:
        return layout
    arrays: dict[int, Any] = key.arrays
    shifts = [Shift(at, layout.shape[axis], layout.strides[axis]) for axis, at in arrays.items()]
    rest = layout.permuted([axis for axis in range(len(layout.shape)) if axis not in arrays])
    return rest._replace(shifts=(*layout.shifts, *shifts))


def sliced(x: "Array", picks: Sequence[range | int | None]) -> "Array":
    """The result of basic indexing, which is x itself if that changes nothing."""
    state = x._value.state
    if isinstance(state, np.ndarray) and picks and all(type(pick) is int for pick in picks):
        return _element(x, state[tuple(picks)])
    value = x._value
    axes, alongs, extents = [], [], list(value.shape)
    for axis, pick in enumerate([pick for pick in picks if pick is not None]):
        along = range(pick, pick + 1) if isinstance(pick, int) else pick
        if along != range(extents[axis]):
            axes.append(axis)
            alongs.append(along)
            extents[axis] = len(along)
    if axes:
        # The bounds are checked already, and are often new, so `apply` would only cost time.
        head = _SLICE + _program.integer_attributes(
            axis=axes,
            start=[along.start for along in alongs],
            stop=[_BEFORE_FIRST if along.stop < 0 else along.stop for along in alongs],
            step=[along.step for along in alongs],
        )
        recipe = Recipe(head, form_of(value.dtype, tuple(extents)), Making.VIEW, 0)
        x = x._holding(x._builder.repeat((recipe,), value))
    shape = [1 if pick is None else len(pick) for pick in picks if not isinstance(pick, int)]
    return shaped(x, tuple(shape))


def shaped(x: "Array", shape: Shape) -> "Array":
    """x in a shape, and not as a view."""
    return x if x.shape == shape else x._op("reshape", shape=shape)


def permuted(x: "Array", order: Sequence[int]) -> "Array":
    """x with its axes in an order, and not as a view."""
    return x if list(order) == sorted(order) else x._op("permute_dims", axes=order)


def _picked(x: "Array", key: Key) -> "Array":
    part = sliced(x, key.picks)
    if not key.arrays:
        return part
    choice = Choice(part, key)
    mask = choice.mask
    if mask is not None and not isinstance(mask, np.ndarray) and not key.place:
        return x._apply("compress", choice.part, mask)
    return x._apply("take", choice.merged(), choice.indices(), axis=key.place)


class Choice:
    """A key's index arrays, and the part with the axes that they index side by side.

    Attributes:
        order: The axes of the part as it was, in their new order.
        before, extents, after: The extents before those axes, their own, and those after them.
        mask: The only index array, if that is a mask, with an axis for each of them.
    """

    def __init__(self, part: "Array", key: Key) -> None:
        self._arrays = [
            each.reshape(1) if each.dtype.kind == "b" and not each.ndim else each
            for each in key.arrays.values()
        ]
        axes = [
            axis + more
            for axis, each in zip(key.arrays, self._arrays, strict=True)
            for more in range(each.ndim if each.dtype.kind == "b" else 1)
        ]
        others = [axis for axis in range(part.ndim) if axis not in axes]
        self.order = [*others[: key.place], *axes, *others[key.place :]]
        self.part = permuted(part, self.order)
        shape, end = self.part.shape, key.place + len(axes)
        self.before, self.extents, self.after = (
            shape[: key.place],
            shape[key.place : end],
            shape[end:],
        )
        first = self._arrays[0]
        is_mask = len(self._arrays) == 1 and first.dtype.kind == "b" and first.shape == self.extents
        self.mask = first if is_mask else None

    def merged(self) -> "Array":
        """The part with one axis in place of the indexed ones."""
        return shaped(self.part, (*self.before, math.prod(self.extents), *self.after))

    def indices(self) -> Any:
        """The indices along that axis. A mask on the daemon costs a round trip."""
        indices: list[Any] = []
        for each in self._arrays:
            indices += each.nonzero() if each.dtype.kind == "b" else [each]
        if len(indices) == 1:
            return indices[0]
        try:
            broadcast(*(each.shape for each in indices))
        except Error as error:
            raise _keys.bad(f"the index arrays do not match: {error}") from None
        flat: Any = 0
        for each, extent in zip(indices, self.extents, strict=True):
            if isinstance(each, np.ndarray):
                flat = flat * extent + each.astype(np.int64) % max(extent, 1)
            else:
                flat = flat * extent + from_front(each, extent)
        return flat
