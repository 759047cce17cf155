"""cast, between all 169 pairs of dtypes."""

import functools
import itertools

import numpy as np
import pytest

from conform import dtypes, samples
from conform.dtypes import ALL, BF16, F16, F32, F64, FINFO, I32, I64, U32, U64


def around(values):
    """Each value and its two neighbours."""
    patterns = dtypes.bits(values)
    return np.concatenate([patterns - 1, patterns, patterns + 1]).view(values.dtype)


@functools.cache
def sources(dtype):
    if dtype.itemsize <= 2:
        return samples.every(dtype)
    # Powers of two are where the integer dtypes end.
    limits = [
        sign * 2.0**power + step
        for power in range(65)
        for sign in (1, -1)
        for step in (0, 1, -1, -0.5)
    ]
    random = samples.any_bits(samples.generator(dtype), dtype, 4099)
    return np.concatenate([samples.special(dtype), around(dtypes.cast(limits, dtype)), random])


@pytest.mark.parametrize("source", ALL, ids=dtypes.name)
def test_to_every_dtype(judge, source):
    for target in ALL:
        judge.check_both("cast", sources(source), dtype=target)


def midpoints(target):
    """Values halfway between two of the target's, the ones next to zero and infinity included."""
    below = samples.every(target) if target.itemsize == 2 else sources(target)
    below = dtypes.widen(below)
    below = below[np.isfinite(below)]
    return below + np.copysign(dtypes.ulp(below, target) / 2, below)


@pytest.mark.parametrize("target", [F16, BF16, F32], ids=dtypes.name)
def test_values_next_to_a_tie_round_once(judge, target):
    """By way of a dtype in between, these would land on the tie, and half then go the wrong way."""
    ties = midpoints(target)
    for source in (F32, F64):
        judge.check("cast", around(ties.astype(source)), dtype=target)
    for source in (I32, U32, I64, U64):
        info = np.iinfo(source)
        whole = ties[
            (np.abs(ties) > 2 ** FINFO[target].nmant) & (info.min < ties) & (ties < info.max)
        ]
        judge.check("cast", around(whole.astype(source)), dtype=target)


@pytest.mark.parametrize("target", [F32, F64], ids=dtypes.name)
def test_i64_on_either_side_of_the_limit_of_the_quick_way(judge, target):
    near_ties = (2**24 + 1 << np.arange(27))[:, None] + np.array([-1, 0, 1])
    for edge in (2**51 - 1, 2**51, 2**51 + 1):
        for sign in (1, -1):
            judge.check("cast", sign * np.append(near_ties, edge), dtype=target)


def test_a_weak_scalar_is_cast_from_the_widest_dtype_of_its_kind(judge):
    numbers = [True, -1, 300, 2**63 - 1, 2**64 - 1, -2.7, 1 + 2**-11 + 2**-40, 1e300, np.nan]
    for number, target in itertools.product(numbers, ALL):
        judge.check("cast", number, dtype=target)


def test_shapes_are_kept(judge):
    for shape in [(), (0,), (3, 0), (2, 1) * 8]:
        judge.check_both("cast", samples.ordinary(samples.generator(), F32, shape), dtype=BF16)


@pytest.mark.validation
def test_long_names(td):
    for dtype in ALL:
        inference = dtypes.name(dtype).upper()
        for short, long in [("F", "FP"), ("I", "INT"), ("U", "UINT")]:
            if inference.startswith(short):
                inference = long + inference[1:]
                break
        for spelling in (dtype.name, inference):
            assert td.call("cast", 1, dtype=spelling).dtype == dtype
