"""The functions whose results have shapes that depend on the data.

Each takes one round trip to learn those, and its results stay on the daemon.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array
from .._deadline import NO_DEADLINE
from .._error import invalid
from .._shape_rules import distinct_axes, show
from ._context import array, op

__all__ = [
    "nonzero", "repeat", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip

_LARGEST_COUNT = 2**62


class UniqueAllResult(NamedTuple):
    """What `unique_all` gives."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` gives."""

    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` gives."""

    values: Array
    inverse_indices: Array


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """The indices of the elements that are not zero, in row-major order: an array for each axis."""
    return tuple(op("nonzero", array(x)))


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct elements, sorted. Each NaN is distinct, and -0 equals +0."""
    x = array(x)
    return unique_counts(x).values if x.dtype.kind == "c" else op("unique_values", x)


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The values of `unique_values`, and how often each occurs."""
    flat = _flat(array(x))
    ordered = op("take", flat, _order(flat)) if flat.dtype.kind == "c" else op("sort", flat)
    firsts = _firsts(ordered)
    values, starts = _together([("compress", ordered, firsts), ("nonzero", firsts)])
    return UniqueCountsResult(values, _lengths(starts, flat.size))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The values of `unique_values`, and for each element of x its index among them."""
    x = array(x)
    order = _order(flat := _flat(x))
    firsts = _firsts(ordered := op("take", flat, order))
    inverse = _inverse(order, firsts, x.shape)
    (values,) = _together([("compress", ordered, firsts)], inverse)
    return UniqueInverseResult(values, inverse)


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """All of `unique_inverse` and `unique_counts`, and where each value first occurs in x."""
    return _unique_all(array(x), equal_nan=False)


def unique(
    x: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """NumPy's name: the values of `unique_all`, with its other parts if asked. NaN comes once."""
    x, wanted = array(x), (True, return_index, return_inverse, return_counts)
    if x.dtype.kind == "c":  # A NaN in either part then sorts to the end.
        x = op("where", op("isnan", x), math.nan, x)
    if any(wanted[1:]) or x.dtype.kind == "c":
        parts = tuple(itertools.compress(_unique_all(x, equal_nan=True), wanted))
        return parts if len(parts) > 1 else parts[0]
    ordered = op("sort", _flat(x))
    return op("compress", ordered, _firsts(ordered, equal_nan=True))


def _unique_all(x: Array, equal_nan: bool) -> UniqueAllResult:
    order = _order(flat := _flat(x))
    firsts = _firsts(ordered := op("take", flat, order), equal_nan)
    inverse = _inverse(order, firsts, x.shape)
    uses = [("compress", ordered, firsts), ("compress", order, firsts), ("nonzero", firsts)]
    values, indices, starts = _together(uses, inverse)
    return UniqueAllResult(values, indices, inverse, _lengths(starts, x.size))


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> Array:
    """Each element along an axis, or of x flattened, so many times over.

    With one integer the result is lazy. An array of counts takes a round trip, for their sum.
    """
    x = array(x, repeats)
    x = _flat(x) if axis is None else x
    (axis,) = distinct_axes([operator.index(axis or 0)], x.shape)
    if isinstance(repeats, (int, np.integer)):
        return _repeat_evenly(x, repeats, axis)
    counts, extent = array(repeats, x), x.shape[axis]
    if counts.dtype.kind not in "iu" and counts.size:
        raise invalid(f"repeat: the counts must be integers, got {counts.dtype}")
    if counts.shape not in ((), (1,), (extent,)):
        raise invalid(
            f"repeat: counts of shape {show(counts.shape)} do not suit an axis of extent {extent}"
        )
    if not extent:
        return _repeat_evenly(x, 0, axis)
    counts = op("broadcast_to", counts, shape=extent)
    ends = op("cumulative_sum", counts, dtype="i64")
    positions = op("arange", 0, 1, count=_total(counts), dtype="i64", device=x.device)
    return op("take", x, op("searchsorted", ends, positions, side="right"), axis=axis)


def _repeat_evenly(x: Array, count: SupportsIndex, axis: int) -> Array:
    count = operator.index(count)
    _check_count(count)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    outer, inner = math.prod(before) * extent, math.prod(after)
    spread = op(
        "broadcast_to", op("reshape", x, shape=(outer, 1, inner)), shape=(outer, count, inner)
    )
    return op("reshape", spread, shape=(*before, extent * count, *after))


def _check_count(count: int) -> None:
    if count < 0:
        raise invalid(f"repeat: a count must not be negative, got {count}")


def _total(counts: Array) -> int:
    """The sum in floats shows whether that in integers has wrapped."""
    sums = op("min", counts), op("sum", counts), op("sum", counts, dtype="f64")
    evaluation = counts._builder.evaluation(None, None, NO_DEADLINE)
    least, total, rough = (each.item() for each in evaluation.read([x._value for x in sums]))
    _check_count(least)
    if rough > _LARGEST_COUNT:
        raise invalid(f"repeat: the counts add up to {rough:g}, which no array can hold")
    return int(total)


def _flat(x: Array) -> Array:
    return op("reshape", x, shape=x.size)


def _order(flat: Array) -> Array:
    """Stable, so the first of equals comes first. Complex numbers go by their real parts first."""
    if flat.dtype.kind != "c":
        return op("argsort", flat)
    order = op("argsort", op("imag", flat))
    return op("take", order, op("argsort", op("take", op("real", flat), order)))


def _firsts(ordered: Array, equal_nan: bool = False) -> Array:
    """True where a run of equal elements begins."""
    earlier = op("slice", ordered, stop=-1)
    changes = op("slice", ordered, start=1) != earlier
    if equal_nan:
        changes = changes & (earlier == earlier)
    return op("pad", changes, True, before=min(ordered.size, 1))


def _inverse(order: Array, firsts: Array, shape: tuple[int, ...]) -> Array:
    ranks = op("sub", op("cumulative_sum", firsts), 1)
    return op("reshape", op("take", ranks, op("argsort", order)), shape=shape)


def _lengths(starts: Array, end: int) -> Array:
    """Of the runs that begin at the positions which nonzero gave."""
    starts = _flat(starts)
    ends = op("slice", op("pad", starts, end, after=1), start=1)
    return op("sub", ends, starts)


def _together(uses: Sequence[tuple[object, ...]], *others: Array) -> list[Array]:
    """Computes ops of arrays in one program, and other arrays that share their work."""
    source, deadline = uses[0][1], NO_DEADLINE
    assert isinstance(source, Array)
    builder = source._builder
    values = [builder.borrow(str(name), inputs, {}, deadline)[0] for name, *inputs in uses]
    builder.evaluation(None, None, deadline).keep([*values, *(x._value for x in others)])
    return [Array(builder, value) for value in values]
