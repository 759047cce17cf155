"""Pooling, softmax, the norms, indexing, scans and sorting."""

import itertools
import time

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon

from conform import dtypes, routines, samples
from conform.conftest import DEVICE
from conform.dtypes import (
    ALL,
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    U8,
    U64,
)
from conform.expected import Expected
from conform.judge import describe
from conform.oracle import ROUTINE_CATEGORIES
from conform.routines import exactly, near, wide

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtypes.name)
each_size = pytest.mark.parametrize("dtype", [BOOL, I8, F16, F32, U64], ids=dtypes.name)


def values(dtype, *shapes):
    rng = samples.generator(dtype, shapes)
    if dtypes.is_float(dtype):
        return [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    return [dtypes.cast(samples.any_bits(rng, dtype, shape), dtype) for shape in shapes]


def check(td, expected, op, *inputs, **attrs):
    expected = expected if isinstance(expected, Expected) else Expected(np.asarray(expected))
    expected.check(td.call(op, *inputs, **attrs), describe(op, inputs, attrs))


POOLS = [
    ((2, 9, 11, 64), {"window": 3, "stride": 2, "padding": 1}),
    ((1, 8, 7, 3), {"window": [2, 3], "ceil_mode": True}),
    ((1, 8, 7, 5), {"window": 3, "stride": 2, "padding": [0, 1, 1, 2], "ceil_mode": True}),
    ((1, 11, 301), {"window": 3, "stride": 1, "dilation": 2, "padding": 6}),
    ((1, 4, 5, 6, 2), {"window": [2, 3, 2], "stride": 1}),
    ((1, 4200, 2), {"window": 4199, "stride": 1}),
]


@pytest.mark.parametrize("dtype", [*FLOATS, I8, U8, I32, U64], ids=dtypes.name)
def test_max_pool(td, dtype):
    for shape, attrs in POOLS:
        (x,) = values(dtype, shape)
        if dtypes.is_float(dtype):
            x.flat[x.size // 3] = np.nan
        ideal = routines.max_pool(wide(x)[0] if dtypes.is_float(dtype) else x, **attrs)
        check(td, exactly(ideal, dtype), "max_pool", x, channels_last=True, **attrs)
        check(
            td,
            exactly(np.moveaxis(ideal, -1, 1), dtype),
            "max_pool",
            np.moveaxis(x, -1, 1),
            **attrs,
        )


@each_float
def test_avg_pool(td, dtype):
    for (shape, attrs), counts in itertools.product(POOLS, (False, True)):
        (x,) = values(dtype, shape)
        ideal = routines.avg_pool(*wide(x), count_padding=counts, **attrs)
        expected = near(ideal, dtype, 4, 1)
        check(td, expected, "avg_pool", x, channels_last=True, count_padding=counts, **attrs)


ROWS = [(3, 1), (5, 7), (70, 128), (3, 389), (2, 8193), (1, 20_011)]


@each_float
def test_softmax(td, dtype):
    for shape, axis in [*((shape, -1) for shape in ROWS), ((5, 19, 3), 0), ((5, 19, 3), 1)]:
        x = (values(F64, shape)[0] * 3 + 100).astype(dtype)
        logs = routines.log_softmax(*wide(x), axis)
        check(td, near(logs, dtype, 8, 1 + abs(logs)), "log_softmax", x, axis=axis)
        ideal = np.exp(logs)
        check(td, near(ideal, dtype, 8, ideal * (1 + abs(logs))), "softmax", x, axis=axis)


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("width", [3, 67, 17_000])
def test_log_softmax_keeps_the_digits_of_a_result_next_to_zero(td, dtype, width):
    x = np.full((4, width), -60, dtype)
    x[0, 0], x[1, -1], x[2, :-1], x[2, [0, -1]], x[3, [0, -1]] = 0, 0, -np.inf, (-60, 0), 0
    small = np.exp(-60.0)
    logs = x - np.log1p([[(width - 1) * small], [(width - 1) * small], [small], [1]])
    check(td, near(logs, dtype, 64, abs(logs)), "log_softmax", x)


@pytest.mark.parametrize("width", [3, 67, 17_000])
def test_softmax_of_special_values(td, width):
    x = np.zeros((6, width), F32)
    x[0, -1], x[1, 0], x[2], x[3, :-1], x[4, 1], x[5, 1] = (
        np.nan,
        np.inf,
        -np.inf,
        -np.inf,
        3e38,
        -90,
    )
    logs = routines.log_softmax(*wide(x))
    check(td, near(logs, F32, 8, 1 + abs(logs)), "log_softmax", x)
    check(td, near(np.exp(logs), F32, 8, np.exp(logs) + 1e-38), "softmax", x)


@each_float
def test_norms(td, dtype):
    for shape in ROWS:
        x, weight, bias, residual = values(dtype, shape, shape[-1], shape[-1], shape)
        a, w, b, r = wide(x, weight, bias, residual)
        for op, inputs, ideal in [
            ("layer_norm", [x], routines.norm(a, True, 0.25)),
            ("layer_norm", [x, weight, bias, residual], routines.norm(a + r, True, 0.25) * w + b),
            ("rms_norm", [x], routines.norm(a, False, 0.25)),
            ("rms_norm", [x, weight, residual], routines.norm(a + r, False, 0.25) * w),
        ]:
            check(td, near(ideal, dtype, 8, 1 + abs(ideal) + abs(b)), op, *inputs, eps=0.25)


def test_layer_norm_does_not_cancel_far_from_zero(td):
    for shape in ROWS[1:]:
        x = values(F32, shape)[0] + 1000
        check(td, near(routines.norm(*wide(x), True, 1e-5), F32, 4, 1000), "layer_norm", x)


def indices_into(extent, shape, dtype=I64):
    return samples.generator(extent, shape).integers(-extent, extent, shape).astype(dtype)


@each_size
def test_take(td, dtype):
    (x,) = values(dtype, (7, 50, 9))
    for axis, shape in itertools.product((0, 1, -1, None), [(), (0,), (4, 3), (700,)]):
        at = np.asarray(indices_into(x.size if axis is None else x.shape[axis], shape, I16))
        check(td, np.take(x, at, axis), "take", x, at, axis=axis)
    for axis, shape in [(0, (3, 50, 9)), (1, (1, 600, 9)), (2, (7, 1, 2))]:
        at = indices_into(x.shape[axis], shape)
        check(td, np.take_along_axis(x, at, axis), "take_along_axis", x, at, axis=axis)


COMBINE = {"add": np.add, "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum}


@pytest.mark.parametrize("combine", ["replace", *COMBINE])
@pytest.mark.parametrize("dtype", [I8, F16, F32, I64], ids=dtypes.name)
def test_scatter_applies_repeats_in_order(td, dtype, combine):
    def scattered(x, where, updates):
        result = x.copy()
        if combine == "replace":
            result[where] = updates
        else:
            COMBINE[combine].at(result, where, updates)
        return exactly(result, dtype)

    for shape, axis, count in [((9, 140), 0, 30), ((5, 9, 3), 1, 20), ((3000,), 0, 70_000)]:
        changed = (*shape[:axis], count, *shape[axis + 1 :])
        x, updates = values(dtype, shape, changed)
        at = indices_into(shape[axis], count)
        expected = scattered(x, (*[slice(None)] * axis, at), updates)
        check(td, expected, "scatter", x, at, updates, axis=axis, combine=combine)
        where = list(np.indices(changed))
        where[axis] = at = indices_into(shape[axis], changed)
        expected = scattered(x, tuple(where), updates)
        check(td, expected, "scatter_along_axis", x, at, updates, axis=axis, combine=combine)


@pytest.mark.validation
@pytest.mark.parametrize("op", ["take", "take_along_axis", "scatter", "scatter_along_axis"])
def test_the_first_index_outside_its_axis_is_named(td, op):
    x, at = np.zeros(5, F32), np.zeros(100_000, I64)
    for bad in (5, -6, 2**63 - 1, -(2**63)):
        at[[40_000, 90_000]] = bad, 77
        with pytest.raises(tensord.Error, match=rf"(?<![\d-]){bad}\b") as caught:
            td.call(op, x, at, *[1.0] * op.startswith("scatter"), axis=0)
        assert (caught.value.code, caught.value.reason) == ("INVALID_ARGUMENT", "BAD_INDEX")


@each_size
def test_concat_and_pad(td, dtype):
    for axis, shapes in [
        (0, [(2, 5), (0, 5), (70, 5)]),
        (1, [(900, 1, 3), (900, 40, 3)]),
        (-1, [(3, 1)] * 9),
    ]:
        parts = values(dtype, *shapes)
        check(td, np.concatenate(parts, axis), "concat", *parts, axis=axis)
    for mode, (shape, before, after) in itertools.product(
        ("constant", "edge", "reflect", "wrap"),
        [
            ((3, 4), [7, 0], [1, 11]),
            ((1, 2, 5), [2, 1, 9], [0, 3, 2]),
            ((300, 299), [1, 2], [2, 1]),
        ],
    ):
        (x,) = values(dtype, shape)
        sources = [
            np.pad(np.arange(1, n + 1), (b, a), mode)
            for n, b, a in zip(shape, before, after, strict=True)
        ]
        expected = np.pad(x, (1, 0), constant_values=1)[np.ix_(*sources)]
        value = [np.ones((), dtype)] * (mode == "constant")
        check(td, expected, "pad", x, *value, before=before, after=after, mode=mode)


SCANS = [((70_001,), 0), ((3, 50, 7), 1), ((300, 270), 0), ((40, 9), -1), ((0, 3), 0)]


@pytest.mark.parametrize("dtype", [BOOL, I8, I64, U8, *FLOATS], ids=dtypes.name)
def test_scans(td, dtype):
    for (shape, axis), (op, scan, start) in itertools.product(
        SCANS, [("cumulative_sum", np.cumsum, 0), ("cumulative_prod", np.cumprod, 1)]
    ):
        (x,) = values(dtype, shape)
        if dtypes.is_float(dtype):  # Signs and small whole numbers, which never round.
            x = np.where(x < 0, -1, 2 - start).astype(F32).astype(dtype)
            want = dtypes.cast(scan(*wide(x), axis), dtype)
        else:
            x = x | dtype.type(start)  # Even factors soon wrap to zero.
            want = scan(x, axis)
        check(td, want, op, x, axis=axis)
        check(td, np.insert(want, 0, start, axis), op, x, axis=axis, include_initial=True)


@pytest.mark.parametrize("dtype", ALL, ids=dtypes.name)
def test_sorting(td, dtype):
    shapes = [((4, 1), 1), ((3, 37, 2), 1), ((2, 4097), -1), ((21_000,), 0)]
    for (shape, axis), descending in itertools.product(
        shapes[: 4 if dtype in (I8, F32) else 2], (False, True)
    ):
        special = dtypes.cast(samples.special(dtype), dtype)
        x = samples.generator(dtype).choice(np.concatenate([special, *values(dtype, 50)]), shape)
        order = routines.argsort(x, axis, descending)
        check(td, order, "argsort", x, axis=axis, descending=descending)
        check(td, np.take_along_axis(x, order, axis), "sort", x, axis=axis, descending=descending)
        for k in {min(k, shape[axis]) for k in (0, 5, 33, 5000)}:
            top = np.take(order, np.arange(k), axis)
            attrs = {"k": k, "axis": axis, "largest": descending}
            check(td, top, "argtopk", x, **attrs)
            check(td, np.take_along_axis(x, top, axis), "topk", x, **attrs)


@pytest.mark.parametrize("dtype", ALL, ids=dtypes.name)
def test_sorting_long_rows_of_every_range(td, dtype):
    """A row's range decides how many passes it takes."""
    rng, width = samples.generator(dtype), 33_000 if dtype in (BF16, F32, I64) else 4100
    pools = [samples.special(dtype), samples.any_bits(rng, dtype, 2000)]
    pools += [dtypes.cast(np.arange(-reach, reach + 1), dtype) for reach in (0, 3, 3000)]
    x = np.stack([rng.choice(dtypes.cast(pool, dtype), width) for pool in pools])
    for descending in (False, True):
        order = routines.argsort(x, 1, descending)
        check(td, order, "argsort", x, descending=descending)
        check(td, np.take_along_axis(x, order, 1), "sort", x, descending=descending)


@pytest.mark.parametrize("dtype", ALL, ids=dtypes.name)
def test_searchsorted(td, dtype):
    pool = np.concatenate([dtypes.cast(samples.special(dtype), dtype), *values(dtype, 50)])
    queries = np.stack([pool, pool[::-1]])
    for length, side in itertools.product((0, 1, 2, 37, 64), ("left", "right")):
        x = samples.generator(dtype, length).choice(pool, length)
        x = x[routines.argsort(x, 0, descending=False)]
        keys = wide(x, queries) if dtypes.is_float(dtype) else (x, queries)
        check(td, np.searchsorted(*keys, side), "searchsorted", x, queries, side=side)


@pytest.mark.validation
def test_searchsorted_promotes_its_inputs(td):
    x = np.array([1, 2, 200], U8)
    check(td, np.array([0, 2]), "searchsorted", x, np.array([-1, 100], I8))
    check(td, np.array(2), "searchsorted", x, 2.5)
    check(td, np.array(3), "searchsorted", x, 200, side="right")


def large_requests(dtype):
    """One for each op, in several chunks, and in several passes where it has them."""
    rows, image, line = values(dtype, (3, 33_000), (2, 3, 40, 40), 66_000)
    at = indices_into(100, line.shape)
    yield from ((op, [rows], {}) for op in ("softmax", "log_softmax", "layer_norm", "rms_norm"))
    yield from (
        (op, [rows], {"axis": 1}) for op in ("sort", "argsort", "cumulative_sum", "cumulative_prod")
    )
    yield from ((op, [rows], {"k": 40}) for op in ("topk", "argtopk"))
    yield from ((op, [image], {"window": 5, "stride": 1}) for op in ("max_pool", "avg_pool"))
    yield from ((op, [line, at], {"axis": 0}) for op in ("take", "take_along_axis"))
    for op in ("scatter", "scatter_along_axis"):
        yield op, [line, at, line], {"axis": 0, "combine": "add"}
    yield from ((op, [rows], {"axis": axis}) for op in ("var", "std") for axis in (None, 0))
    yield "searchsorted", [line, rows], {}
    many = np.tile(line, 3)
    yield from ((op, [many], {}) for op in ("nonzero", "unique_values"))
    yield "compress", [many, many > 0], {}
    yield "concat", [rows, rows], {"axis": 1}
    yield "pad", [rows], {"before": [2, 1], "mode": "reflect"}
    yield "matmul", [rows.reshape(300, -1), rows.reshape(-1, 300)], {}
    yield "conv", [image, image[:, :, :5, :5]], {}
    yield "attention", [image] * 3, {}


def test_what_is_deterministic_does_not_change_with_threads(flags, connect, registry):
    with (
        Daemon(*flags, "--threads", 1) as one,
        Daemon(*flags, "--threads", 5) as five,
        connect(one) as alone,
        connect(five) as crowded,
    ):
        for dtype in (F32, BF16, I32):
            for op, inputs, attrs in large_requests(dtype):
                (claim,) = (
                    each for each in registry[op].dtypes if each.dtype == dtypes.name(dtype)
                )
                varies = op in ("matmul", "conv", "attention") and claim.result_dtype != "i32"
                assert claim.deterministic != varies, (op, claim)
                if claim.deterministic:
                    first = alone.call(op, *inputs, require="deterministic", **attrs)
                    check(crowded, first, op, *inputs, **attrs)
                    continue
                with pytest.raises(tensord.Error) as caught:
                    alone.call(op, *inputs, require="deterministic", **attrs)
                assert caught.value.reason == "CONTRACT"


@pytest.mark.validation
def test_every_routine_op_is_among_the_large_requests(registry):
    listed = {op.name for op in registry.values() if op.category in ROUTINE_CATEGORIES}
    assert listed == {op for op, _, _ in large_requests(F32)}


@pytest.mark.validation
@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU finishes the kernel that it has begun")
def test_work_that_would_take_hours_stops_at_its_deadline(td):
    line, half = np.ones((1, 1, 4_000_000), F16), np.ones((1, 1, 2_000_000), F16)
    for op, inputs, attrs in [
        ("conv", [line, half], {}),
        ("max_pool", [line], {"window": half.size, "stride": 1}),
        ("attention", [half.reshape(-1, 1)] * 3, {}),
    ]:
        before = td.status().devices[0].busy_seconds
        for timeout in (0.2, 2, 20):
            with pytest.raises(tensord.Error) as caught:
                td.call(op, *inputs, timeout=timeout, **attrs)
            assert caught.value.code == "DEADLINE_EXCEEDED"
            give_up = time.monotonic() + 60
            while (after := td.status().devices[0]).running:
                assert time.monotonic() < give_up, f"{op} runs on"
                time.sleep(0.01)
            if after.busy_seconds > before:  # On a busy machine it may not have begun.
                break
        assert after.busy_seconds > before
