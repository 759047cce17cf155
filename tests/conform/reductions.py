"""The oracle of the reductions."""

import math

import numpy as np

from conform import dtypes
from conform.dtypes import BOOL, F32, FINFO, I64, U64, is_float
from conform.expected import Expected
from conform.promotion import Refused, convert, is_weak, promote

ARITHMETIC = ("sum", "mean", "prod")
LOGICAL = ("any", "all")
EXTREMES = ("max", "min")
INDEXES = ("argmax", "argmin")
OPS = (*ARITHMETIC, *LOGICAL, *EXTREMES, *INDEXES)

# The roundings that a sum may spend on its blocks, before the error has to grow with log n.
BLOCK_ROUNDINGS = 64


def expect(op, inputs, attrs):
    x = inputs[0]
    if is_weak(x):
        x = convert(x, promote([x]))
    axis = np.asarray(inputs[1]).tolist() if len(inputs) > 1 else attrs.get("axis")
    axes = _axes(axis, x.ndim)
    if op in INDEXES and axis is not None and len(axes) != 1:
        raise Refused("more than one axis")
    dtype = attrs.get("dtype")
    if dtype is not None and op not in ARITHMETIC + LOGICAL:
        raise Refused("no such attribute")

    # The reduced axes become the last one, and the others take the result's shape.
    kept = [index for index in range(x.ndim) if index not in axes]
    shape = [x.shape[index] for index in kept]
    if attrs.get("keepdims"):
        shape = [1 if index in axes else extent for index, extent in enumerate(x.shape)]
    count = math.prod(x.shape[index] for index in axes)
    rows = x.transpose(*kept, *axes).reshape(*shape, count)

    if op in ARITHMETIC:
        return _arithmetic(op, rows, dtype)
    if op in LOGICAL:
        truth = getattr(np, op)(dtypes.cast(rows, BOOL), axis=-1)
        return Expected(dtypes.cast(truth, BOOL if dtype is None else dtype))
    if count == 0:
        raise Refused("empty")
    return _select(op, rows)


def _axes(axis, rank):
    if axis is None:
        return list(range(rank))
    axes = np.atleast_1d(axis).tolist()
    if any(not -rank <= each < rank for each in axes):
        raise Refused("an axis is out of range")
    if len({each % rank for each in axes}) < len(axes):
        raise Refused("an axis is repeated")
    return sorted(each % rank for each in axes)


def _select(op, rows):
    wide = dtypes.widen(rows)
    if op in INDEXES:
        return Expected(np.asarray(getattr(np, op)(wide, axis=-1), I64))
    best = getattr(np, op)(wide, axis=-1)
    if not is_float(rows.dtype):
        return Expected(np.asarray(best).astype(rows.dtype))
    winning_zero = -0.0 if op == "min" else 0.0
    present = ((wide == 0) & (np.signbit(wide) == np.signbit(winning_zero))).any(axis=-1)
    best = np.where(best == 0, np.where(present, winning_zero, -winning_zero), best)
    return Expected(dtypes.round_to(best, rows.dtype))


def _arithmetic(op, rows, dtype):
    if dtype is None:
        dtype = rows.dtype
        if op == "mean":
            dtype = F32 if dtype == BOOL else dtype
        elif not is_float(dtype):
            dtype = U64 if dtype.kind == "u" else I64
    if dtype == BOOL:
        raise Refused("arithmetic on bool")
    rows = dtypes.cast(rows, dtype)
    if is_float(dtype):
        return _float_arithmetic(op, dtypes.widen(rows), dtype)

    accumulator = U64 if dtype.kind == "u" else I64
    total = (np.prod if op == "prod" else np.sum)(rows, axis=-1, dtype=accumulator)
    if op == "mean":
        if rows.shape[-1] == 0:
            raise Refused("empty")
        total = total // accumulator.type(rows.shape[-1])
    return Expected(np.asarray(total).astype(dtype))


def _float_arithmetic(op, rows, dtype):
    """Allows any order whose error is within the documented growth."""
    count = rows.shape[-1]
    work = FINFO[dtypes.working(dtype)]
    rounding = float(work.eps) / 2
    rows = np.ascontiguousarray(rows)  # NumPy sums pairwise only along memory.
    magnitudes = np.where(np.isfinite(rows), np.abs(rows), 0)
    if op == "prod":
        ideal = rows.prod(axis=-1)
        error = max(count - 1, 0) * rounding * np.abs(ideal)
        peak = np.maximum(magnitudes, 1).prod(axis=-1)
    else:
        ideal, peak = rows.sum(axis=-1), magnitudes.sum(axis=-1)
        error = min(max(count - 1, 0), BLOCK_ROUNDINGS + math.log2(count + 1)) * rounding * peak
        if op == "mean":
            ideal, error = ideal / count, (error + rounding * peak) / count
    ideal = np.asarray(ideal)
    tolerance = error + dtypes.ulp(ideal, dtype) / 2
    if dtypes.working(dtype) != dtype:
        tolerance = tolerance + dtypes.ulp(ideal, F32) / 2
    # Whether a partial result overflows depends on the order, unless there is only one step.
    overflows = (peak > float(work.max)) & (count > 2 or op == "mean")
    tolerance = np.where(np.isfinite(ideal), tolerance, 0)
    return Expected.near(ideal, dtype, tolerance, any_zero=op != "prod", unspecified=overflows)
