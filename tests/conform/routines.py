"""The routine ops in plain NumPy. Floats come and go as f64, and images have channels last."""

import itertools
import math

import numpy as np

from conform import dtypes
from conform.dtypes import F64, FINFO
from conform.expected import Expected

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
    "gelu_erf": lambda x: x / 2 * np.vectorize(math.erfc, [F64])(-x / math.sqrt(2)),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def wide(*arrays):
    return [each.astype(dtypes.working(each.dtype)).astype(F64) for each in arrays]


def exactly(values, dtype):
    return Expected(dtypes.cast(values, dtype), any_zero=True)


def near(ideal, dtype, roundings, size):
    """Off by so many roundings of numbers of that size, and then rounded to dtype."""
    ideal = dtypes.widen(ideal)
    slack = roundings * float(FINFO[dtypes.working(dtype)].eps) * size
    slack = np.where(np.isfinite(ideal), slack + dtypes.ulp(ideal, dtype) * 0.51, 0)
    return Expected.near(ideal, dtype, slack, any_zero=True)


def per_axis(value, count):
    return np.broadcast_to(value, count).tolist()


def taps(x, window, stride, padding, dilation, fill, ceil_mode=False, beyond=None):
    """Yields each position in the window, and what lies under it for every pixel of the result."""
    axes = x.ndim - 2
    window, stride, dilation = (per_axis(each, axes) for each in (window, stride, dilation))
    before, after = np.resize(padding, 2 * axes).reshape(2, axes).tolist()
    counts = []
    for extent, w, s, d, b, a in zip(
        x.shape[1:-1], window, stride, dilation, before, after, strict=True
    ):
        steps = (extent + b + a - (w - 1) * d - 1) / s
        ceiled = min(math.ceil(steps) + 1, math.ceil((b + extent) / s))
        counts.append(ceiled if ceil_mode else math.floor(steps) + 1)
    x = np.pad(x, [(0, 0), *zip(before, after, strict=True), (0, 0)], constant_values=fill)
    outside = fill if beyond is None else beyond
    x = np.pad(x, [(0, 0), *((0, s) for s in stride), (0, 0)], constant_values=outside)
    for tap in itertools.product(*map(range, window)):
        each = zip(tap, dilation, counts, stride, strict=True)
        yield (
            tap,
            x[(slice(None), *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in each))],
        )


def conv(x, weight, stride=1, padding=0, dilation=1, groups=1):
    total = 0
    for tap, under in taps(x, weight.shape[1:-1], stride, padding, dilation, 0):
        factors = weight[(slice(None), *tap)].reshape(groups, -1, weight.shape[-1])
        rows = under.reshape(-1, groups, weight.shape[-1]).swapaxes(0, 1)
        total = total + (rows @ factors.swapaxes(1, 2)).swapaxes(0, 1).reshape(
            *under.shape[:-1], -1
        )
    return total


def max_pool(x, window, stride=None, padding=0, dilation=1, ceil_mode=False):
    lowest = -np.inf if x.dtype == F64 else np.array(np.iinfo(x.dtype).min, x.dtype)
    every = taps(x, window, stride or window, padding, dilation, lowest, ceil_mode)
    return np.max([under for _, under in every], axis=0)


def avg_pool(x, window, stride=None, padding=0, dilation=1, ceil_mode=False, count_padding=False):
    def total(x, fill):
        every = taps(x, window, stride or window, padding, dilation, fill, ceil_mode, beyond=0)
        return np.sum([under for _, under in every], axis=0, dtype=dtypes.WIDE)

    return total(x, 0) / total(np.ones_like(x), int(count_padding))


def log_softmax(x, axis=-1):
    shifted = x.astype(dtypes.WIDE) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted.astype(F64)).sum(axis, dtypes.WIDE, keepdims=True))


def norm(x, centres, eps):
    x = x.astype(dtypes.WIDE)
    x = x - x.mean(-1, keepdims=True) if centres else x
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


def attention(q, k, v, mask=None, scale=None, causal=False, hidden_is_nan=False):
    if q.ndim > 2:
        k, v = (np.repeat(each, q.shape[-3] // each.shape[-3], -3) for each in (k, v))
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    top = scores.max(-1, keepdims=True)
    weights = np.exp(scores - top)
    result = weights @ v / weights.sum(-1, keepdims=True)
    return result if hidden_is_nan else np.where(top == -np.inf, 0, result)


def argsort(x, axis, descending):
    keys = wide(x)[0] if dtypes.is_float(x.dtype) else x
    if not descending:
        return np.argsort(keys, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(keys, axis), axis, kind="stable"), axis)
