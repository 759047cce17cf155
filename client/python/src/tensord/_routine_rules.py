"""The daemon's rules for the shapes of the ops whose elements depend on many others."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _dtypes, _type_rules
from ._error import invalid
from ._shape_rules import Shape, broadcast, distinct_axes, show

# Every other input of these ops must be a tensor.
MAY_BE_WEAK = frozenset(("indices", "updates", "value", "x2"))

_SPATIAL_AXES = 3
_LARGEST_STEP = 2**31 - 1


@dataclass(frozen=True)
class Use:
    """The shapes of the inputs that are given, by name and in order, and the result's dtype."""

    named: Mapping[str, Shape]
    shapes: Sequence[Shape]
    attrs: Mapping[str, Any]
    dtype: np.dtype[Any]

    def axis(self, absent: int) -> int:
        """The attribute, counted from the front of the first input."""
        return distinct_axes([self.attrs.get("axis", absent)], self.shapes[0])[0]

    def check_vector(self, name: str, extent: int) -> None:
        """Passes an input that was left out, as `check_broadcasts` does."""
        if self.named.get(name, (extent,)) != (extent,):
            raise invalid(f"input {name} must have shape [{extent}], got {show(self.named[name])}")

    def check_broadcasts(self, name: str, shape: Shape) -> None:
        """Refuses an input that would make the shape grow."""
        given = self.named.get(name, ())
        pairs = zip(reversed(given), reversed(shape), strict=False)
        if len(given) > len(shape) or any(x not in (1, y) for x, y in pairs):
            raise invalid(
                f"input {name} has shape {show(given)}, which does not broadcast to {show(shape)}"
            )


Rule = Callable[[Use], Shape]


def _with(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def _check_same(a: Shape, b: Shape, what: str, x: int, y: int) -> None:
    if x != y:
        raise invalid(f"shapes {show(a)} and {show(b)} differ in {what} ({x} against {y})")


def _with_epilogue(use: Use, shape: Shape, width: int) -> Shape:
    if use.attrs.get("activation", "none") != "none" and use.dtype.kind in "biuc":
        raise invalid(f"an activation needs floats, and the result is {_dtypes.name_of(use.dtype)}")
    use.check_vector("bias", width)
    use.check_broadcasts("residual", shape)
    return shape


def _matmul(use: Use) -> Shape:
    a, b = use.shapes[:2]
    if not a or not b:
        raise invalid(f"needs rank 1 or more, got shapes {show(a)} and {show(b)}; use mul")
    _check_same(a, b, "the inner extent", a[-1], b[-2:][0])
    columns = b[-1:] if len(b) > 1 else ()
    shape = (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns)
    return _with_epilogue(use, shape, math.prod(columns))


def _per_axis(use: Use, name: str, least: int, absent: Sequence[int]) -> list[int]:
    """As many numbers as absent has: one for each spatial axis, or two."""
    items, axes = use.attrs.get(name, absent), len(use.shapes[0]) - 2
    if len(items) not in (1, axes, len(absent)):
        raise invalid(
            f"attribute {name} has {len(items)} items, and shape {show(use.shapes[0])} has {axes}"
            f" spatial {'axis' if axes == 1 else 'axes'}"
        )
    for item in items:
        if not least <= item <= _LARGEST_STEP:
            raise invalid(f"attribute {name} must be from {least} to {_LARGEST_STEP}, got {item}")
    return list(items) * (len(absent) // len(items))


def _spatial_axes(use: Use) -> range:
    x = use.shapes[0]
    if not 1 <= len(x) - 2 <= _SPATIAL_AXES:
        raise invalid(
            f"x must have a batch, channels and 1 to {_SPATIAL_AXES} spatial axes, got shape"
            f" {show(x)}"
        )
    return range(1, len(x) - 1) if use.attrs.get("channels_last") else range(2, len(x))


def _slide(use: Use, window: Sequence[int], usual_strides: Sequence[int]) -> Shape:
    shape, axes = use.shapes[0], _spatial_axes(use)
    strides = _per_axis(use, "stride", 1, usual_strides)
    dilations = _per_axis(use, "dilation", 1, [1] * len(axes))
    padding = _per_axis(use, "padding", 0, [0] * 2 * len(axes))
    for i, axis in enumerate(axes):
        extent, stride, before = shape[axis], strides[i], padding[i]
        if not extent or not window[i]:
            raise invalid(f"spatial axis {axis} of {'the weight' if extent else 'x'} is empty")
        span, padded = (window[i] - 1) * dilations[i] + 1, before + extent + padding[len(axes) + i]
        rounds_up = use.attrs.get("ceil_mode")
        count = (padded - span + (stride - 1 if rounds_up else 0)) // stride + 1
        if count < 1:
            raise invalid(
                f"the window spans {span} along axis {axis} of shape {show(use.shapes[0])}, which"
                f" has {padded} with its padding"
            )
        starts = -(-(before + extent) // stride)
        shape = _with(shape, axis, min(count, starts) if rounds_up else count)
    return shape


def _conv(use: Use) -> Shape:
    (x, weight), axes = use.shapes[:2], _spatial_axes(use)
    _check_same(x, weight, "rank", len(x), len(weight))
    channel = len(x) - 1 if use.attrs.get("channels_last") else 1
    groups, outputs = use.attrs.get("groups", 1), weight[0]
    if groups < 1 or x[channel] % groups or outputs % groups:
        raise invalid(
            f"groups must be positive and divide {x[channel]} input and {outputs} output channels,"
            f" got {groups}"
        )
    _check_same(x, weight, "the channels of a group", x[channel] // groups, weight[channel])
    shape = _slide(use, [weight[axis] for axis in axes], [1] * len(axes))
    return _with_epilogue(use, _with(shape, channel, outputs), outputs)


def _pool(use: Use) -> Shape:
    window = _per_axis(use, "window", 1, [1] * len(_spatial_axes(use)))
    return _slide(use, window, window)


def _norm(use: Use) -> Shape:
    x = use.shapes[0]
    if not x:
        raise invalid("x must have rank 1 or more, got rank 0")
    if not use.attrs.get("eps", 0) >= 0:
        raise invalid(f"attribute eps must be 0 or more, got {use.attrs['eps']}")
    use.check_vector("weight", x[-1])
    use.check_vector("bias", x[-1])
    use.check_broadcasts("residual", x)
    return x


def _attention(use: Use) -> Shape:
    q, k, v = use.shapes[:3]
    if not 2 <= len(q) == len(k) == len(v) <= 4:
        raise invalid(
            f"q, k and v must have one rank from 2 to 4, got shapes {show(q)}, {show(k)} and"
            f" {show(v)}"
        )
    _check_same(q, k, "the size of a head", q[-1], k[-1])
    _check_same(k, v, "the count of keys", k[-2], v[-2])
    if len(q) > 2:
        _check_same(k, v, "the count of heads", k[-3], v[-3])
        if q[-3] % k[-3] if k[-3] else q[-3]:
            raise invalid(f"the {k[-3]} heads of k do not divide the {q[-3]} of q")
    queries = (*broadcast(q[:-3], k[:-3], v[:-3]), *q[-3:-1])
    use.check_broadcasts("mask", (*queries, k[-2]))
    return (*queries, v[-1])


def _along_axis(use: Use) -> Shape:
    use.axis(-1)
    return use.shapes[0]


def _topk(use: Use) -> Shape:
    x, axis, k = use.shapes[0], use.axis(-1), use.attrs["k"]
    if not 0 <= k <= x[axis]:
        raise invalid(
            f"k must be from 0 to {x[axis]} along axis {axis} of shape {show(x)}, got {k}"
        )
    return _with(x, axis, k)


def _scan(use: Use) -> Shape:
    x = use.shapes[0]
    if len(x) > 1 and "axis" not in use.attrs:
        raise invalid(f"attribute axis is required for shape {show(x)}")
    axis = use.axis(0)
    return _with(x, axis, x[axis] + bool(use.attrs.get("include_initial")))


def _picks(x: Shape, extent: int, shape: Shape) -> Shape:
    if not extent and 0 not in shape:
        raise invalid(f"every index is outside the empty axis of shape {show(x)}")
    return shape


def _take(use: Use) -> Shape:
    x, indices = use.shapes[:2]
    if "axis" not in use.attrs:
        return _picks(x, math.prod(x), indices)
    axis = use.axis(0)
    return _picks(x, x[axis], _with(x, axis, *indices))


def _take_along_axis(use: Use) -> Shape:
    (x, indices), axis = use.shapes[:2], use.axis(-1)
    if len(indices) != len(x):
        raise invalid(f"shapes {show(x)} and {show(indices)} must have one rank")
    return _picks(x, x[axis], broadcast(_with(x, axis, indices[axis]), indices))


def _scattering(take: Rule) -> Rule:
    def rule(use: Use) -> Shape:
        if use.attrs.get("combine") in ("add", "mul"):
            _type_rules.not_bool(use.dtype)
        if use.attrs.get("combine") in ("maximum", "minimum") and use.dtype.kind == "c":
            raise invalid(
                f"the result would be {_dtypes.name_of(use.dtype)}, and complex numbers have no"
                " order"
            )
        use.check_broadcasts("updates", take(use))
        return use.shapes[0]

    return rule


def _concat(use: Use) -> Shape:
    first, axis = use.shapes[0], use.axis(0)
    for index, part in enumerate(use.shapes):
        if len(part) != len(first) or _with(part, axis) != _with(first, axis):
            raise invalid(
                f"input 0 has shape {show(first)} and input {index} has {show(part)}, but only axis"
                f" {axis} may differ"
            )
    return _with(first, axis, sum(part[axis] for part in use.shapes))


def _search(use: Use) -> Shape:
    if len(use.shapes[0]) != 1:
        raise invalid(f"input x1 must be a vector, got shape {show(use.shapes[0])}")
    return use.shapes[1]


def _pad(use: Use) -> Shape:
    shape = x = use.shapes[0]
    constant = use.attrs.get("mode", "constant") == "constant"
    if "value" in use.named and not constant:
        raise invalid("input value is only for the constant mode")
    use.check_broadcasts("value", ())
    for name in ("before", "after"):
        amounts = use.attrs.get(name, [0] * len(x))
        if len(amounts) != len(x):
            raise invalid(
                f"attribute {name} has {len(amounts)} items, and shape {show(x)} has {len(x)} axes"
            )
        for axis, amount in enumerate(amounts):
            if amount < 0:
                raise invalid(
                    f"attribute {name} must not be negative, got {amount}; slice removes elements"
                )
            if amount and not x[axis] and not constant:
                raise invalid(
                    f"axis {axis} of shape {show(x)} is empty, so only a constant can pad it"
                )
            shape = _with(shape, axis, shape[axis] + amount)
    return shape


def _nonzero(use: Use) -> Shape:
    """Like the next two, it gives the bound of the extent that depends on the data."""
    if not (x := use.shapes[0]):
        raise invalid("x must have rank 1 or more, got rank 0")
    return len(x), math.prod(x)


def _compress(use: Use) -> Shape:
    x, mask = use.shapes
    if x[: len(mask)] != mask:
        raise invalid(
            f"the mask has shape {show(mask)}, and x's shape {show(x)} does not begin with that"
        )
    return math.prod(mask), *x[len(mask) :]


def _unique(use: Use) -> Shape:
    return (math.prod(use.shapes[0]),)


RULES: dict[str, Rule] = {
    "matmul": _matmul,
    "conv": _conv,
    "pool": _pool,
    "norm": _norm,
    "attention": _attention,
    "along_axis": _along_axis,
    "search": _search,
    "topk": _topk,
    "scan": _scan,
    "nonzero": _nonzero,
    "compress": _compress,
    "unique": _unique,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "scatter": _scattering(_take),
    "scatter_along_axis": _scattering(_take_along_axis),
    "concat": _concat,
    "pad": _pad,
}
