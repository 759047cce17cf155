"""The daemon's rules for a result's shape, by the names that ListOps gives them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._error import invalid

Shape = tuple[int, ...]
# It takes the operands' shapes and the attributes, in which integers always come as a list.
Rule = Callable[[Sequence[Shape], Mapping[str, Any]], Shape]


def show(shape: Sequence[int]) -> str:
    """A shape as the daemon's messages have it."""
    return f"[{','.join(map(str, shape))}]"


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's rule."""
    result = shapes[0]
    for shape in shapes:
        if not shape or shape == result:
            continue
        rank = max(len(result), len(shape))
        pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (result, shape)), strict=True))
        for x, y in reversed(pairs):
            if x != y and x != 1 and y != 1:
                raise invalid(
                    f"shapes {show(result)} and {show(shape)} do not broadcast ({x} against {y})"
                )
        result = tuple(y if x == 1 else x for x, y in pairs)
    return result


def _need_scalar(shapes: Sequence[Shape], index: int) -> None:
    if shapes[index]:
        raise invalid(
            f"input {index} must be a scalar (rank 0 or an untyped number),"
            f" got shape {show(shapes[index])}"
        )


def _tensor_scalar(shapes: Sequence[Shape], _attrs: Mapping[str, Any]) -> Shape:
    _need_scalar(shapes, 1)
    return shapes[0]


def _scalars(shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    _need_scalar(shapes, 0)
    return _tensor_scalar(shapes, attrs)


def distinct_axes(axes: Sequence[int], shape: Shape) -> list[int]:
    """The axes, counted from the front."""
    found: list[int] = []
    rank = len(shape)
    for axis in axes:
        if not -rank <= axis < rank:
            message = f"axis {axis} is out of range for rank {rank} (shape {show(shape)})"
            raise invalid(message, ValueError, IndexError)
        if axis % rank in found:
            raise invalid(f"axis {axis % rank} is repeated")
        found.append(axis % rank)
    return found


def reduced_axes(shape: Shape, attrs: Mapping[str, Any]) -> list[int]:
    """The axes that a reduction works along."""
    return distinct_axes(attrs.get("axis", range(len(shape))), shape)


def _reduce(shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    axes = reduced_axes(shapes[0], attrs)
    if attrs.get("keepdims"):
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shapes[0]))
    return tuple(extent for axis, extent in enumerate(shapes[0]) if axis not in axes)


def _reduce_one(shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    if "axis" in attrs and len(attrs["axis"]) != 1:
        raise invalid(f"takes one axis or no axis attribute, got a list of {len(attrs['axis'])}")
    return _reduce(shapes, attrs)


def _reshape(shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    wanted: list[int] = attrs["shape"]
    if wanted.count(-1) > 1 or min(wanted, default=0) < -1:
        raise invalid(f"shape {show(wanted)} may have one -1, and no other negative extent")
    count, known = math.prod(shapes[0]), abs(math.prod(wanted))
    if (not known or count % known) if -1 in wanted else count != known:
        raise invalid(
            f"shape {show(shapes[0])} has {count} elements, and cannot become {show(wanted)}"
        )
    return tuple(count // known if extent == -1 else extent for extent in wanted)


def _permute_dims(shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    shape = shapes[0]
    if "axes" not in attrs:
        return shape[::-1]
    if len(attrs["axes"]) != len(shape):
        raise invalid(f"axes {show(attrs['axes'])} must list each axis of shape {show(shape)} once")
    return tuple(shape[axis] for axis in distinct_axes(attrs["axes"], shape))


def _broadcast_to(shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    shape, wanted = shapes[0], tuple(attrs["shape"])
    if min(wanted, default=0) < 0:
        raise invalid(f"shape {show(wanted)} has a negative extent")
    pairs = zip(reversed(shape), reversed(wanted), strict=False)
    if len(shape) > len(wanted) or any(x not in (1, y) for x, y in pairs):
        raise invalid(f"shape {show(shape)} does not broadcast to {show(wanted)}")
    return wanted


def _slice(shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Shape:
    lengths = {len(attrs[name]) for name in ("start", "stop", "step", "axis") if name in attrs}
    if len(lengths) > 1:
        raise invalid("start, stop, step and axis must be lists of one length")
    count = max(lengths, default=0)
    if 0 in attrs.get("step", ()):
        raise invalid("a step must not be 0")
    shape = list(shapes[0])
    bounds = (attrs.get(name, [None] * count) for name in ("start", "stop", "step"))
    axes = distinct_axes(attrs.get("axis", range(count)), shapes[0])
    for axis, part in zip(axes, map(slice, *bounds), strict=True):
        shape[axis] = len(range(shape[axis])[part])
    return tuple(shape)


RULES: dict[str, Rule] = {
    "broadcast": lambda shapes, _attrs: broadcast(*shapes),
    "tensor_scalar": _tensor_scalar,
    "scalars": _scalars,
    "reduce": _reduce,
    "reduce_one": _reduce_one,
    "reshape": _reshape,
    "permute_dims": _permute_dims,
    "broadcast_to": _broadcast_to,
    "slice": _slice,
}
