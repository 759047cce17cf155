"""The ops that read no tensor."""

import math
from typing import Any

import numpy as np

from .values import (
    F32,
    F64,
    I64,
    U64,
    Array,
    Attrs,
    Dtype,
    Expected,
    cast,
    finfo,
    is_float,
    named_dtype,
    promote,
    spacing,
    widen,
)


def philox(seed: int, stream: int, shape: Any) -> tuple[Array, Array]:
    """The low and the high half of each element's block."""
    mask, at = 2**32 - 1, np.arange(np.prod(shape, dtype=I64), dtype=U64).reshape(shape)
    x: Any = at & mask, at >> 32, np.uint64(stream & mask), np.uint64(stream >> 32)
    for i in range(10):
        keys = (seed + i * 0x9E3779B9) & mask, ((seed >> 32) + i * 0xBB67AE85) & mask
        left, right = x[0] * 0xD2511F53, x[2] * 0xCD9E8D57
        x = right >> 32 ^ x[1] ^ keys[0], right & mask, left >> 32 ^ x[3] ^ keys[1], left & mask
    return np.asarray(x[1] << 32 | x[0]), np.asarray(x[3] << 32 | x[2])


def wrapped(integers: Any, dtype: Dtype) -> Expected:
    return Expected(np.asarray(integers % 2**64, U64).astype(dtype))


def arange(start: Any, step: Any, attrs: Attrs) -> Expected:
    dtype = named_dtype(attrs) or promote([start, step], False)
    if is_float(dtype):
        return Expected(cast(float(start) + np.arange(attrs["count"]) * float(step), dtype))
    return wrapped(start + np.arange(attrs["count"], dtype=object) * step, dtype)


def random(name: str, inputs: list[int], attrs: Attrs) -> Expected:
    low, high = philox(inputs[0], inputs[1], attrs["shape"])
    if name == "random_integers":
        span = inputs[3] - inputs[2] + bool(attrs.get("endpoint"))
        share = (low.astype(object) << 64 | high.astype(object)) * span >> 128
        return wrapped(inputs[2] + share, named_dtype(attrs) or I64)
    dtype = named_dtype(attrs) or F64
    if name == "random_uniform":
        bits = finfo(dtype).nmant + 1
        return Expected(cast((low >> 64 - bits) / 2**bits, dtype))
    if dtype == F64:
        u, v = ((low >> 11) + 1) / 2**53, (high >> 11) / 2**53
    else:
        u, v = cast(((low >> 24) + 1) / 2**40, F32), cast((low & 2**24 - 1) / 2**24, F32)
    ideal = np.sqrt(-2 * np.log(widen(u))) * np.cos(widen(v * math.tau))
    slack = (16 if dtype.itemsize > 2 else 1) * spacing(ideal, dtype)
    return Expected(cast(ideal, dtype), ideal, slack)
