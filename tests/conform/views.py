"""The oracle of the views."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from conform import dtypes
from conform.expected import Expected
from conform.promotion import Refused, convert, promote


def reshape(x, shape):
    if min(shape, default=0) < -1:
        raise ValueError("NumPy takes any negative extent for -1")
    return x.reshape(shape)


def take_slice(x, **lists):
    (count,) = {len(items) for items in lists.values()} or {0}
    axes = normalize_axis_tuple(lists.get("axis", range(count)), x.ndim)
    bounds = [lists.get(name, [None] * count) for name in ("start", "stop", "step")]
    slices = dict(zip(axes, map(slice, *bounds), strict=True))
    return x[(*(slices.get(axis, slice(None)) for axis in range(x.ndim)), ...)]


OPS = {
    "reshape": reshape,
    "permute_dims": np.transpose,
    "slice": take_slice,
    "broadcast_to": np.broadcast_to,
}


def expect(op, x, attrs):
    dtype = promote([x])
    x = dtypes.cast(convert(x, dtype), dtype)
    lists = {name: [value] if type(value) is int else value for name, value in attrs.items()}
    try:
        return Expected(OPS[op](x, **lists).copy())
    except (ValueError, OverflowError) as error:
        raise Refused(str(error)) from None
