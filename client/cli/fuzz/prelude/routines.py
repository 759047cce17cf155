"""Routine ops. Each float one gives its true value, and a bound on the error in units of eps."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .ops import FORMULAS
from .values import (
    BOOL,
    I64,
    U64,
    Array,
    Attrs,
    Dtype,
    Expected,
    Row,
    Value,
    cast,
    finfo,
    inf,
    is_float,
    named_dtype,
    nan,
    promote,
    spacing,
    widen,
    working,
)


def epilogue(product: Array, magnitude: Array, count: int, rest: list[Array], attrs: Attrs) -> Any:
    total, magnitude = sum(rest, product), sum(map(abs, rest), magnitude)
    if not is_float(total.dtype):
        return total, 0, 0
    name = attrs.get("activation", "none")
    error = (count + 2 + 2**14 * bool(attrs.get("tf32"))) * magnitude
    if name == "none":
        return total, error, magnitude
    return FORMULAS[name](np.asarray(total)), 2 * error + 16 * abs(total) + 1, magnitude


def matmul(inputs: list[Array], attrs: Attrs) -> Any:
    a, b, *rest = inputs
    if rest and b.ndim == 1:
        rest[0] = rest[0][0]
    return epilogue(a @ b, abs(a) @ abs(b), a.shape[-1], rest, attrs)


def windows(x: Array, sizes: Any, attrs: Attrs, stride: Any, fill: Any, beyond: Any) -> Array:
    """From [N, C, ...] it gives [N, C, positions..., taps...]. ceil_mode may reach beyond."""
    axes = x.ndim - 2
    sizes, strides, dilations = (
        np.resize(each, axes)
        for each in (sizes, attrs.get("stride", stride), attrs.get("dilation", 1))
    )
    padding = np.resize(attrs.get("padding", 0), (2, axes))
    for axis, (before, after), size, step, dilation in zip(
        range(2, x.ndim), padding.T, sizes, strides, dilations, strict=True
    ):
        extent = x.shape[axis]
        room = before + extent + after - (size - 1) * dilation - 1
        count = room // step + 1
        if attrs.get("ceil_mode"):
            count = min(-(-room // step) + 1, -(-(before + extent) // step))
        places = np.arange(count)[:, None] * step + np.arange(size) * dilation - before
        places = np.where(
            places >= extent + after,
            extent + 1,
            np.where(places < 0, extent, np.minimum(places, extent)),
        )
        one = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = np.concatenate([x, np.full(one, fill, x.dtype), np.full(one, beyond, x.dtype)], axis)
        x = np.moveaxis(np.take(x, places, axis), axis + 1, -1)
    return x


def channels_first(x: Array, attrs: Attrs) -> Array:
    return np.moveaxis(x, -1, 1) if attrs.get("channels_last") else x


def channels_back(x: Array, attrs: Attrs) -> Array:
    return np.moveaxis(x, 1, -1) if attrs.get("channels_last") else x


def conv(inputs: list[Array], attrs: Attrs) -> Any:
    x, weight = (channels_first(each, attrs) for each in inputs[:2])
    groups, rest = attrs.get("groups", 1), inputs[2:]
    over = [1, *range(x.ndim, 2 * x.ndim - 2)], list(range(1, x.ndim))

    def slide(x: Array, weight: Array) -> Array:
        patches = np.split(windows(x, weight.shape[2:], attrs, 1, 0, 0), groups, 1)
        pairs = zip(patches, np.split(weight, groups), strict=True)
        last = np.concatenate([np.tensordot(p, w, over) for p, w in pairs], -1)
        return channels_back(np.moveaxis(last, -1, 1), attrs)

    if rest and not attrs.get("channels_last"):
        rest[0] = rest[0].reshape(rest[0].shape + (1,) * (x.ndim - 2))
    count = math.prod(weight.shape[1:])
    return epilogue(slide(x, weight), slide(abs(x), abs(weight)), count, rest, attrs)


def pooled(x: Array, attrs: Attrs, reduce: Any, fill: Any, beyond: Any) -> Array:
    taps = windows(channels_first(x, attrs), attrs["window"], attrs, attrs["window"], fill, beyond)
    return channels_back(reduce(taps, tuple(range(x.ndim, taps.ndim))), attrs)


def avg_pool(inputs: list[Array], attrs: Attrs) -> Any:
    x = inputs[0]
    count = pooled(np.ones_like(x), attrs, np.sum, bool(attrs.get("count_padding")), 0)
    magnitude = pooled(abs(x), attrs, np.sum, 0, 0)
    return pooled(x, attrs, np.sum, 0, 0) / count, 3 * magnitude, 0


def max_pool(inputs: list[Array], attrs: Attrs) -> Any:
    x = inputs[0]
    lowest = -inf if is_float(x.dtype) else np.iinfo(x.dtype).min
    largest = pooled(x, attrs, np.max, lowest, lowest)
    if not is_float(x.dtype):
        return largest
    held = pooled((x == 0) & ~np.signbit(x), attrs, np.any, False, False)
    return np.where(largest == 0, np.where(held, 0.0, -0.0), largest)


def log_softmax(inputs: list[Array], attrs: Attrs) -> Any:
    x, axis = inputs[0], attrs.get("axis", -1)
    power = x - np.max(x, axis, keepdims=True, initial=-inf)
    error = x.shape[axis] + 20 + 2 * np.where(np.isfinite(power), abs(power), 0)
    return power - np.log(np.sum(np.exp(power), axis, keepdims=True)), error, 0


def softmax(inputs: list[Array], attrs: Attrs) -> Any:
    logarithm, error, _ = log_softmax(inputs, attrs)
    return np.exp(logarithm), error * np.exp(logarithm), 0


def norm(centres: bool, inputs: list[Array], attrs: Attrs) -> Any:
    x, weight, *rest = inputs if len(inputs) > 1 else [*inputs, np.ones(1)]
    bias = rest.pop(0) if centres and rest else 0
    x, width = sum(rest, x), x.shape[-1]
    apart = x - centres * np.sum(x, -1, keepdims=True) / width
    spread = np.sqrt(np.sum(apart**2, -1, keepdims=True) / width + attrs.get("eps", 1e-5))
    condition = 1 + centres * np.max(abs(x), -1, keepdims=True, initial=0) / spread
    error = 8 * (width + 2) * condition * (1 + abs(apart) / spread) * abs(weight) + abs(bias)
    return apart / spread * weight + bias, np.where(spread > 1e-15, error, inf), 0


def attention(inputs: list[Array], attrs: Attrs) -> Any:
    q, k, v, *masks = inputs
    if q.ndim > 2 and k.shape[-3]:
        k, v = (np.repeat(each, q.shape[-3] // k.shape[-3], -3) for each in (k, v))
    scale = attrs.get("scale", 1 / math.sqrt(max(q.shape[-1], 1)))
    scores, bulk = q @ k.mT * scale, abs(q) @ abs(k.mT) * abs(scale)
    for mask in masks:
        scores = np.where(mask, scores, -inf) if mask.dtype == BOOL else scores + mask
        bulk = bulk + abs(mask)
    if attrs.get("causal"):
        scores = np.where(np.tri(scores.shape[-2], scores.shape[-1]) > 0, scores, -inf)
    hidden = np.all(scores == -inf, -1, keepdims=True)
    weights = np.where(hidden, 0, softmax([scores], {})[0])
    worst = np.max(np.where(scores == -inf, 0, bulk), -1, keepdims=True, initial=0)
    factor = 8 * (q.shape[-1] + 4) * worst + 2 * k.shape[-2] + 32
    magnitude = np.sum(abs(v), -2, keepdims=True)
    result = np.where(hidden & bool(attrs.get("hidden_is_nan")), nan, weights @ v)
    return result, factor * magnitude, magnitude


def scan(multiplies: bool, inputs: list[Array], attrs: Attrs) -> Any:
    def run(x: Array) -> Array:
        axis = attrs.get("axis", 0) % x.ndim
        if attrs.get("include_initial"):
            x = np.insert(x, 0, multiplies, axis)
        return np.asarray((np.cumprod if multiplies else np.cumsum)(x, axis, x.dtype))

    x = inputs[0]
    if not is_float(x.dtype):
        return run(x), 0, 0
    error = x.shape[attrs.get("axis", 0)] * run(abs(x)) * (1 + (x.dtype.kind == "c"))
    if multiplies:  # A partial product may leave the range of f32.
        factors = np.where(np.isfinite(x) & (x != 0), abs(x), 1)
        error = np.where(run(np.maximum(factors, 1 / factors)) > 1e37, inf, error)
    return run(x), error, 0


def picks(x: Array, indices: Array, attrs: Attrs, along: bool) -> Array:
    """The row-major positions in x that indices name."""
    axis = attrs.get("axis", -1 if along else None)
    extent = x.size if axis is None else x.shape[axis]
    positions = np.arange(x.size).reshape(x.shape)
    if not extent:  # Nothing is picked, but NumPy may look at the indices even so.
        positions = np.sum(positions, axis, keepdims=True)
    inside = np.asarray(
        (indices.astype(object) >= -extent) & (indices.astype(object) < extent), BOOL
    )
    take: Any = np.take_along_axis if along else np.take
    found = np.asarray(take(positions, np.where(inside, indices, 0).astype(I64), axis))
    if found.size and not inside.all():
        raise IndexError("an index is outside its axis")
    return found


def gather(along: bool, inputs: list[Array], attrs: Attrs) -> Any:
    return inputs[0].reshape(-1)[picks(inputs[0], inputs[1], attrs, along)]


def scatter(along: bool, dtype: Dtype, inputs: list[Array], attrs: Attrs) -> Any:
    x, indices, updates = inputs
    name, result = attrs.get("combine", "replace"), x.flatten()
    combine: Any = (lambda _, b: b) if name == "replace" else FORMULAS.get(name, np.add)
    places = picks(x, indices, attrs, along)
    for place, update in zip(places.flat, np.broadcast_to(updates, places.shape).flat, strict=True):
        result[place] = np.asarray(combine(result[place], update)).astype(x.dtype).astype(dtype)
    return result.reshape(x.shape)


def pad(inputs: list[Array], attrs: Attrs) -> Any:
    x, mode = inputs[0], attrs.get("mode", "constant")
    positions = np.arange(1, x.size + 1).reshape(x.shape)
    sides = (np.ravel(attrs.get(side, [0] * x.ndim)).tolist() for side in ("before", "after"))
    if x.ndim:
        positions = np.pad(positions, list(zip(*sides, strict=True)), mode)
    return np.append(inputs[1] if len(inputs) > 1 else np.zeros(1, x.dtype), x)[positions]


def ordered(top: bool, positions: bool, inputs: list[Array], attrs: Attrs) -> Any:
    x, axis = inputs[0], attrs.get("axis", -1)
    if attrs.get("largest", True) if top else attrs.get("descending"):
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    if top:
        order = np.take(order, np.arange(attrs["k"]), axis)
    return order if positions else np.take_along_axis(x, order, axis)


def search(inputs: list[Array], attrs: Attrs) -> Any:
    """Drawn vectors are seldom sorted, so this bisects just as tensord does."""
    ranks = np.unique(np.append(*inputs), return_inverse=True)[1]
    line, values = np.split(ranks, [inputs[0].size])
    places, left = np.zeros(values.shape, I64), line.size
    while left:
        step = max(left // 2, 1)
        places += step * (line[places + step - 1] < values + (attrs.get("side") == "right"))
        left -= step
    return places.reshape(inputs[1].shape)


def unique_values(x: Array) -> Array:
    flat = x.ravel()
    numbers = flat.astype(working(x.dtype))
    firsts = np.unique(numbers, return_index=True, equal_nan=False)[1]
    firsts.sort()  # NumPy has its own order for complex numbers that hold a NaN.
    return flat[firsts[np.lexsort((numbers.imag[firsts], numbers.real[firsts]))]]


ROUNDING: dict[str, Callable[[list[Array], Attrs], Any]] = {
    "matmul": matmul,
    "conv": conv,
    "avg_pool": avg_pool,
    "softmax": softmax,
    "log_softmax": log_softmax,
    "layer_norm": partial(norm, True),
    "rms_norm": partial(norm, False),
    "attention": attention,
    "cumulative_sum": partial(scan, False),
    "cumulative_prod": partial(scan, True),
}
MOVING: dict[str, Callable[[list[Array], Attrs], Any]] = {
    "max_pool": max_pool,
    "take": partial(gather, False),
    "take_along_axis": partial(gather, True),
    "concat": lambda inputs, attrs: np.concatenate(inputs, attrs.get("axis", 0)),
    "pad": pad,
    "sort": partial(ordered, False, False),
    "argsort": partial(ordered, False, True),
    "searchsorted": search,
    "topk": partial(ordered, True, False),
    "argtopk": partial(ordered, True, True),
}
FILTERS: dict[str, Callable[..., Any]] = {
    "nonzero": lambda x: np.array(np.nonzero(x), I64),
    "compress": lambda x, mask: x[mask],
    "unique_values": unique_values,
}
SCATTERS = ("scatter", "scatter_along_axis")
VARYING = ("matmul", "conv", "attention")  # In floats they are not deterministic.


def bounded(name: str, dtype: Dtype, operands: list[Array], attrs: Attrs) -> Expected:
    wide = [widen(each) if is_float(each.dtype) else each for each in operands]
    ideal, error, stored = map(np.asarray, ROUNDING[name](wide, attrs))
    info = np.finfo(working(dtype))
    # stored is what a device may keep in f16 or bf16 on the way.
    narrow = float(finfo(dtype).eps) * stored if dtype.itemsize == 2 else 0
    slack = error * info.eps + 2 * narrow + spacing(ideal, dtype) + 2**20 * info.tiny
    numbers = [attrs[each] for each in ("eps", "scale") if each in attrs]
    values = np.concatenate([abs(widen(np.ravel(each))) for each in (*wide, *numbers)])
    # Any result is right where a step may overflow, or a special value may be skipped.
    skips = name in ("conv", "attention", "layer_norm", "rms_norm") or dtype.kind == "c"
    wild = (values > info.max**0.25) & np.isfinite(values) | ~np.isfinite(values) & skips
    unknown = (
        wild.any() | (stored > float(finfo(dtype).max)) | (error * info.eps > abs(ideal) + 1e30)
    )
    return Expected(cast(ideal, dtype), ideal, np.where(unknown, inf, slack))


def routine(row: Row, inputs: list[Value], attrs: Attrs) -> Expected:
    not_data = {"indexed": 1, "attention": 3}.get(row.type_rule)
    data = [each for i, each in enumerate(inputs) if i != not_data]
    dtype = promote(data, row.type_rule in ("float", "attention"))
    if row.type_rule == "accumulate":
        widest = dtype if is_float(dtype) else U64 if dtype.kind == "u" else I64
        dtype = named_dtype(attrs) or widest
    operands = [
        np.asarray(each)
        if i == not_data and not is_float(np.asarray(each).dtype)
        else cast(each, dtype).astype(working(dtype))
        for i, each in enumerate(inputs)
    ]
    if row.name in SCATTERS:
        return Expected(cast(scatter(row.name != "scatter", dtype, operands, attrs), dtype))
    if row.name in MOVING:
        moved = MOVING[row.name](operands, attrs)
        return Expected(cast(moved, I64 if row.type_rule == "index" else dtype))
    if is_float(dtype):
        return bounded(row.name, dtype, operands, attrs)
    return Expected(cast(ROUNDING[row.name](operands, attrs)[0], dtype))
