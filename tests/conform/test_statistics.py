"""var and std."""

import itertools

import numpy as np
import pytest

from conform import dtypes, samples
from conform.dtypes import ALL, BF16, F16, F32, F64, FINFO, FLOATS
from conform.expected import Expected
from conform.promotion import promote

LINES = [
    ((20_011,), None),
    ((3, 6_007), 1),
    ((6_007, 3), 0),
    ((301, 67), 0),
    ((2, 1_031, 5), 1),
    ((97, 3, 101), (0, 2)),
    ((50, 2), -1),
]


def check(td, x, axis, correction=0, keepdims=False):
    """The bound does not grow with the mean."""
    dtype = promote([x], needs_float=True)
    wide = dtypes.widen(dtypes.cast(x, dtype))
    variance = (wide - wide.max(axis, keepdims=True)).var(axis, ddof=correction, keepdims=keepdims)
    for op, ideal in [("var", variance), ("std", np.sqrt(variance))]:
        ideal = np.asarray(ideal)
        slack = 8 * float(FINFO[dtypes.working(dtype)].eps) * ideal + dtypes.ulp(ideal, dtype) / 2
        attrs = {"axis": axis, "correction": correction, "keepdims": keepdims}
        got = td.call(op, x, require="deterministic", **attrs)
        Expected.near(ideal, dtype, slack).check(got, f"{op} of {x.dtype}{x.shape} on {axis}")


@pytest.mark.parametrize(
    ("dtype", "mean"), [(F64, 1e8), (F64, -4e15), (F32, 1e4), (F32, 1e7), (F16, 500), (BF16, 100)]
)
def test_a_large_mean_costs_no_accuracy_along_any_axis(td, dtype, mean):
    for shape, axis in LINES:
        check(td, samples.generator(shape).normal(mean, 1, shape).astype(dtype), axis)


def test_a_first_element_far_from_the_others_costs_none_either(td):
    x = samples.generator().normal(0, 1, 100_000).astype(F32)
    x[0] = 300
    check(td, x, None)


def test_every_dtype_and_the_attributes(td):
    for dtype in ALL:
        x = dtypes.cast(samples.generator(dtype).integers(0, 100, (4, 9, 5)) // 9, dtype)
        check(td, x, (0, -1), correction=1, keepdims=True)
        check(td, x, 1, correction=-2.5)


@pytest.mark.parametrize("dtype", FLOATS, ids=dtypes.name)
def test_edges(td, dtype):
    nan, inf, top = np.nan, np.inf, float(FINFO[dtype].max)
    cases = [
        ([[0.1] * 1001, [top] * 1001], {"axis": 1}, [0, 0]),
        ([[1, nan], [inf, 1], [1, -inf], [inf, inf], [1, 3]], {"axis": 1}, [nan] * 4 + [1]),
        ([5, inf, nan], {"axis": []}, [0, nan, nan]),
        (5, {}, 0),
        ([5], {"correction": 1}, nan),
        ([1, 3], {"correction": 2}, nan),
        ([1, 3], {"correction": 2.5}, nan),
        (np.zeros((0, 2)), {"axis": 0}, [nan, nan]),
        (np.zeros((0, 2)), {"axis": 0, "correction": -1}, [nan, nan]),
        (np.zeros((0, 2)), {"axis": 1}, []),
    ]
    for (x, attrs, wanted), op in itertools.product(cases, ("var", "std")):
        x, wanted = (dtypes.cast(np.array(each, F64), dtype) for each in (x, wanted))
        Expected(wanted).check(td.call(op, x, **attrs), f"{op} with {attrs}")


@pytest.mark.validation
def test_a_weak_input_and_axes_as_an_input(td):
    Expected(np.array(0.0)).check(td.call("std", 3))
    Expected(np.array([1.0, 4.0])).check(td.call("var", np.array([[1, 2], [3, 6]]), 0))
