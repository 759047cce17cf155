"""Views: arrays that follow a base and write through to it, in the cases where NumPy's do."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments, _recall
from ._error import invalid
from ._graph import Node, Recipe, Value
from ._layout import Layout, row_major
from ._shape_rules import Shape, distinct_axes, show

if TYPE_CHECKING:
    from ._array import Array

Step = Callable[["Array"], "Array"]

_MOST_STEPS = 8


class Route:
    """How a view comes from its base. Views of one kind share it.

    The steps make the view's elements from the base's, and the layout leads the other way.
    """

    __slots__ = ("is_writable", "layout", "steps")

    def __init__(self, layout: Layout, steps: tuple[Step, ...], is_writable: bool) -> None:
        self.layout = layout
        self.steps = steps
        self.is_writable = is_writable


class Link:
    """What ties a view to its base, which is never a view itself."""

    __slots__ = ("_latest", "base", "route")

    def __init__(self, base: "Array", route: Route, latest: "tuple[Value, Array] | None") -> None:
        self.base = base
        self.route = route
        self._latest = latest  # A value of the base, and what the steps made of it.

    @property
    def layout(self) -> Layout:
        """Where the view's elements lie in the base."""
        return self.route.layout

    @property
    def is_writable(self) -> bool:
        """Whether a write may go through the view."""
        return self.route.is_writable

    def value(self) -> Value:
        """The view's value, which is built at first need and after the base has been written."""
        now, latest = self.base._value, self._latest
        if latest is None or now is not latest[0] or latest[1] is self.base:
            made = self.base
            for step in self.route.steps:
                made = step(made)
            self._latest = latest = now, made
        return latest[1]._value


def is_scalar(x: "Array") -> bool:
    """Whether x stands for one of NumPy's scalars, which have no views and never change."""
    return x._link is None and not x.shape


def layout_of(x: "Array") -> Layout:
    """Where its elements lie in its base, or in itself."""
    return x._link.layout if x._link else row_major(x.shape)


def view(
    x: "Array",
    step: Step,
    place: Callable[[Layout, Shape], Layout | None],
    is_writable: bool = True,
) -> "Array":
    """What a step makes of x. It is a view if place finds a layout for its shape."""
    link = x._link
    base = link.base if link else x
    seen, made = base._value, step(x)
    layout = None if is_scalar(x) else place(layout_of(x), made.shape)
    if layout is None:
        return x.copy() if made is x else made
    steps = (*link.route.steps, step) if link else (step,)
    if len(steps) > _MOST_STEPS and made.dtype == base.dtype:
        steps = (lambda base: base._apply("take", base, layout.positions(base)),)
    if link:
        is_writable &= link.is_writable
        made = link._latest[1] if made is x and link._latest else made
    return x._viewing(Link(base, Route(layout, steps, is_writable), (seen, made)))


def recall(x: "Array", key: Hashable | None, make: "Callable[..., Array]", given: Any) -> "Array":
    """``make(x, given)``, a view or a copy of some of x's elements. The key stands for both.

    NumPy's views cost so little that only a look-up keeps pace. What a key did to one array it does
    to any other of that form, or with that route.
    """
    link = x._link
    moves = x._builder.moves
    if key is not None:
        key = link.route if link else x._value.form, key
    known = moves.get(key)
    if type(known) is Route:
        if link is None:
            return x._viewing(Link(x, known, None))
        if link._latest is None or type(link._latest[1]._value.state) is Node:
            return x._viewing(Link(link.base, known, None))
    elif known and not isinstance(x._value.state, np.ndarray):
        return _repeat(known, x)
    source, made = x._value, make(x, given)
    if key is not None and (known := _lesson(link, source, made)):
        _recall.store(moves, key, known)
    return made


def _lesson(link: Link | None, source: Value, made: "Array") -> Route | tuple[Recipe, ...] | None:
    """The route of a view, or the ops of a copy, if they would serve for another source."""
    if link and link.layout.shifts:  # Those hold arrays, which must be let go.
        return None
    if made._link and made._link._latest is None:
        return made._link.route
    recipes = _recall.recipes_between(source, made._value)
    if recipes is None or made._link is None:
        return recipes
    step: Step = functools.partial(_repeat, recipes)
    steps = (*link.route.steps, step) if link else (step,)
    if len(steps) > _MOST_STEPS:
        return None
    made._link.route.steps = steps
    return made._link.route


def later(base: "Array", step: Step, layout: Layout) -> "Array":
    """A view whose step waits until it is used. The first time stands for all that follow."""
    recipes = None

    def once(x: "Array") -> "Array":
        nonlocal recipes
        if recipes is not None:
            return _repeat(recipes, x)
        source, made = x._value, step(x)
        recipes = _recall.recipes_between(source, made._value)
        return made

    return base._viewing(Link(base, Route(layout, (once,), True), None))


def _repeat(recipes: tuple[Recipe, ...], x: "Array") -> "Array":
    return x._holding(x._builder.repeat(recipes, x._value)) if recipes else x


def mutable(x: "Array") -> "Array":
    """A new array as one that in-place operators change, although its rank may be 0."""
    if not is_scalar(x):
        return x
    return x._viewing(Link(x, Route(row_major(()), (), True), None))


def reshape(x: "Array", /, *shape: int | Sequence[int], order: str = "C") -> "Array":
    """The same elements in another shape, of which one extent may be -1."""
    if order != "C":
        raise invalid(f'reshape: order must be "C", got {order!r}')
    return recall(x, _recall.integers_key("reshape", shape), _reshape, shape)


def _reshape(x: "Array", shape: tuple[Any, ...]) -> "Array":
    wanted = _frozen(shape[0] if len(shape) == 1 else shape)
    return view(x, lambda x: x._op("reshape", shape=wanted), Layout.reshaped)


def _frozen(shape: object) -> object:
    """A step outlives its call, so it must hold no list or array that the caller may change."""
    shape = _arguments.as_python(shape)
    return tuple(map(_arguments.as_python, shape)) if isinstance(shape, (list, tuple)) else shape


def ravel(x: "Array", /, order: str = "C") -> "Array":
    """The elements along one axis. It is a view if they follow one another."""
    return recall(x, "ravel" if order == "C" else None, _ravel, order)


def _ravel(x: "Array", order: str) -> "Array":
    flat = reshape(x, -1, order=order)
    return flat if layout_of(x).is_contiguous() else flat.copy()


def squeeze(x: "Array", /, axis: int | Sequence[int] | None = None) -> "Array":
    """A view without these axes of extent 1, or without all such."""
    ones = [place for place, extent in enumerate(x.shape) if extent == 1]
    axes = ones if axis is None else axes_of(axis, x.shape)
    for each in set(axes).difference(ones):
        raise invalid(f"squeeze: axis {each} of shape {show(x.shape)} does not have extent 1")
    return reshape(x, [extent for place, extent in enumerate(x.shape) if place not in axes])


def transpose(x: "Array", /, *axes: int | Sequence[int] | None) -> "Array":
    """A view with the axes in the given order, or reversed."""
    return recall(x, _recall.integers_key("transpose", axes), _transpose, axes)


def reverse_axes(x: "Array", /) -> "Array":
    """A view with the axes reversed."""
    return recall(x, "T", _transpose, ())


def _transpose(x: "Array", axes: tuple[Any, ...]) -> "Array":
    given = axes[0] if len(axes) == 1 else axes or None
    order = list(reversed(range(x.ndim))) if given is None else axes_of(given, x.shape)
    return view(x, lambda x: x._op("permute_dims", axes=order), lambda old, _: old.permuted(order))


def swapaxes(x: "Array", /, axis1: int, axis2: int) -> "Array":
    """A view in which two axes have changed places."""
    return recall(x, _recall.integers_key("swapaxes", (axis1, axis2)), _swap, (axis1, axis2))


def swap_last_axes(x: "Array", /) -> "Array":
    """A view with the last two axes swapped."""
    return recall(x, "mT", _swap, (-2, -1))


def _swap(x: "Array", pair: tuple[int, int]) -> "Array":
    (first,), (second,) = axes_of(pair[0], x.shape), axes_of(pair[1], x.shape)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return transpose(x, order)


def diagonal(x: "Array", /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> "Array":
    """A diagonal of two axes, as the last axis of a view that cannot be written."""
    pair = axes_of((axis1, axis2), x.shape)
    x = transpose(x, [*(axis for axis in range(x.ndim) if axis not in pair), *pair])
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    count = min(x.shape[-2:])
    flat = (*x.shape[:-2], count * count)

    def step(square: "Array") -> "Array":
        return square._op("reshape", shape=flat)._op("slice", axis=-1, step=count + 1)

    def place(old: Layout, shape: Shape) -> Layout:
        return old._replace(shape=shape, strides=(*old.strides[:-2], sum(old.strides[-2:])))

    return view(x[..., :count, :count], step, place, is_writable=False)


def broadcast_to(x: "Array", shape: int | Sequence[int]) -> "Array":
    """x repeated to a shape, as a view that cannot be written."""
    wanted = _frozen(shape)

    def place(old: Layout, shape: Shape) -> Layout:
        kept = [0 if n == 1 else stride for n, stride in zip(old.shape, old.strides, strict=True)]
        return old._replace(shape=shape, strides=(*[0] * (len(shape) - len(kept)), *kept))

    return view(x, lambda x: x._op("broadcast_to", shape=wanted), place, is_writable=False)


def component(x: "Array", op: str) -> "Array":
    """The real or the imaginary parts of a complex array."""
    return view(x, lambda x: x._op(op), lambda old, _: old, is_writable=False)


def axes_of(axes: object, shape: Shape) -> list[int]:
    """One axis or several, counted from the front."""
    return distinct_axes(_arguments.integers(axes, "axis"), shape)
