"""The array API namespace gives what NumPy's functions of the same names do."""

import doctest
import math
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import tensord
import tensord.array_api as xp
from harness.daemon import ROOT
from harness.watch import Calls

HOSTS = {
    "n": np.arange(-7, 17).reshape(2, 3, 4),
    "m": np.arange(12.0).reshape(3, 4) ** 1.5 % 7 - 3,
    "v": np.array([0.25, -0.5, 0.75, 0.125]),
    "k": np.array([3, 0, 2, 2], np.uint8),
    "odd": np.array([np.nan, np.inf, -np.inf, -0.0, 2.5], np.float32),
    "z": np.array([[1 + 2j, -3j], [0.5, -1 - 1j]]),
}


@pytest.fixture(scope="module", autouse=True)
def td(daemon):
    with tensord.connect(daemon.address) as client:
        previous = xp.set_client(client)
        yield client
        xp.set_client(previous)


def arrays():
    return {name: xp.asarray(host) for name, host in HOSTS.items()}


def assert_like(got, wanted, note):
    if isinstance(wanted, (list, tuple)):
        assert len(got) == len(wanted), note
        for pair in zip(got, wanted, strict=True):
            assert_like(*pair, note)
    elif isinstance(wanted, (np.ndarray, np.generic)):
        assert isinstance(got, tensord.Array), note
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), note
        tolerance = 16 * np.finfo(got.dtype).eps if got.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got.numpy(), wanted, tolerance, 0, err_msg=note, strict=True)
    else:
        assert got == wanted, note


def each_of(names, arguments):
    return [f"xp.{name}({arguments})" for name in names.split()]


FUNCTIONS = {
    "creation": [
        *each_of("zeros ones", "(2, 0, 3)"),
        *each_of("zeros ones eye identity", "3, dtype=xp.int8"),
        *each_of("zeros_like ones_like array copy tril triu", "n"),
        *each_of("tril triu diag", "m, k=1"),
        *each_of("tril triu diag", "v, k=-2"),
        "xp.empty((), dtype=bool).shape, xp.empty_like(m).shape",
        "xp.full((2, 4), v), xp.full(2, True), xp.full((), 1j), xp.full_like(k, 2.9)",
        "xp.arange(5), xp.arange(1, 2, 0.25), xp.arange(3, 1), xp.arange(k[0])[1:] * 1.0",
        "xp.arange(9, 0, -2, dtype=xp.uint8), xp.arange(0.5, 5, 1.5, dtype=int)",
        "xp.arange(2**63 - 3, 2**63 - 1), xp.arange(3, dtype=xp.complex64)",
        "xp.linspace(0, 1), xp.linspace(-1, 1j, 3), xp.linspace(2, 3, 1), xp.linspace(2, 3, 0)",
        "xp.linspace(-5, 5, 4, dtype=xp.int32, endpoint=False), xp.linspace(v, m.max(), 3)",
        "xp.eye(2, 5, 2), xp.eye(3, k=-9), xp.eye(0)",
        "xp.meshgrid(v, k, [1, 2]), xp.meshgrid(v, k, indexing='ij'), xp.meshgrid(v)",
        "xp.asarray([[1, 2.5]]), xp.asarray(7, dtype='f4'), xp.asarray(range(3))",
        "xp.asarray([v, [1, 2, v[0], 4]]), xp.array((m.sum(), 2), dtype=xp.float32)",
        "xp.asarray(np.arange(3, dtype='>i4')) + 0, xp.from_dlpack(np.ones((2, 3)).T)",
    ],
    "dtypes": [
        "xp.astype(m, xp.int16), xp.astype(z, xp.complex64), xp.astype(v, xp.float16)",
        "v * xp.float32(0.1), k + xp.int8(3), [m.dtype == xp.float64, k.dtype == xp.bool]",
        "xp.result_type(k, xp.int8), xp.result_type(odd, 1.0), xp.result_type(odd, 1j, True)",
        "m.astype('int'), k.astype('float'), xp.zeros(1, '<i8'), xp.ones(1, 'f'), k.astype('c16')",
        "xp.can_cast(k, xp.int16), xp.can_cast(xp.float64, xp.float32)",
        "[xp.isdtype(a.dtype, ('integral', xp.float32)) for a in (n, m, odd, z)]",
        "float(xp.finfo(xp.complex64).eps), xp.finfo(xp.float16).bits, xp.iinfo(k.dtype).max",
    ],
    "elementwise": [
        *each_of("abs acos asin asinh atan atanh ceil cos cosh exp expm1 floor log1p", "v"),
        *each_of("negative positive reciprocal sign sin sinh square tan tanh trunc", "v"),
        *each_of("acosh arccosh log log2 log10 sqrt deg2rad rad2deg", "m + 5"),
        *each_of("absolute arccos arcsin arcsinh arctan arctanh real imag conj", "v"),
        *each_of("isfinite isinf isnan signbit round around nan_to_num logical_not", "odd"),
        *each_of("abs real imag conj conjugate exp sqrt sign", "z"),
        *each_of("add subtract multiply divide true_divide floor_divide remainder mod", "m, v"),
        *each_of("atan2 arctan2 copysign hypot logaddexp nextafter fmod", "m, v"),
        *each_of("maximum minimum pow power logical_and logical_or logical_xor", "n, k"),
        *each_of("equal not_equal less less_equal greater greater_equal", "2, n"),
        *each_of("bitwise_and bitwise_or bitwise_xor bitwise_left_shift left_shift", "n, k"),
        *each_of("bitwise_right_shift right_shift", "n, 1"),
        *each_of("bitwise_invert invert", "k"),
        "xp.add(1, 2), xp.subtract(1, np.ones(2, 'f4')), xp.sqrt(2), xp.add(n > 0, n > 9)",
        "xp.clip(m, v, 1), xp.clip(n, None, 2.5), xp.clip(k, -5, 300), xp.clip(odd, min=0)",
        "xp.round(m, 2), xp.round(n * 5, -1), xp.round(z / 3, 1), xp.round(n, 1)",
        "xp.isclose(odd, odd + 1e-6), xp.isclose(odd, odd, equal_nan=True), xp.isclose(k, 2)",
        "xp.allclose(m, m + 1e-9), xp.allclose(m, 0), xp.array_equal(k, [3, 0, 2, 2])",
        "xp.array_equal(odd, odd), xp.array_equal(odd, odd, True), xp.array_equal(m, v)",
    ],
    "manipulation": [
        *each_of("concat concatenate stack vstack hstack column_stack", "[v, k, [1, 2, 3, 4]]"),
        *each_of("concat stack", "(n, n), axis=-1"),
        *each_of("flip ravel transpose squeeze atleast_1d atleast_2d", "n[:1]"),
        *each_of("flip expand_dims", "n, axis=(0, -1)"),
        "xp.concat([m, n], axis=None), xp.append(v, 1), xp.hstack([m, m]), xp.unstack(n, axis=1)",
        "xp.broadcast_arrays(m, k, 1), xp.broadcast_to(v, (2, 1, 4)), xp.reshape(n, (-1, 6))",
        "xp.moveaxis(n, (0, 1), (-1, 0)), xp.permute_dims(n, (1, 2, 0)), xp.swapaxes(n, 0, 2)",
        "xp.roll(n, 5), xp.roll(n, (1, -6), axis=(0, 2)), xp.roll(n, 1, (1, 1)), xp.roll(v[:0], 1)",
        "xp.tile(m, 2), xp.tile(m, (2, 1, 3)), xp.tile(v, 0), xp.tile(v[0], ())",
        "xp.repeat(m, 2, axis=1), xp.repeat(v, k), m.repeat(2)",
        "xp.split(n, 2, -1), xp.split(v, [1, 9]), xp.array_split(n, 3, 2)",
        "xp.pad(m, 1), xp.pad(n, (1, 2), 'wrap'), xp.pad(k, [(2, 0)], constant_values=7)",
        "xp.diagonal(n, 1, 2, 0), xp.diagonal(m, -5), xp.trace(m, -1), xp.matrix_transpose(n)",
        "xp.shape(n), xp.ndim([[1]]), xp.size(n), xp.size(n, -1)",
    ],
    "products": [
        *each_of("matmul dot vecdot outer", "m, v"),
        "xp.dot(n, n.mT), xp.dot(2, v), xp.vecdot(z, z.T, axis=0), xp.vecdot(k, k), z @ z",
        "xp.tensordot(n, n[0]), xp.tensordot(v, k, 0), xp.tensordot(n, n, ([0, -1], [0, 2]))",
    ],
    "searching": [
        *each_of("argmax argmin count_nonzero sort nonzero unique_counts", "n % 5"),
        *each_of("argmax argmin count_nonzero", "m, axis=0, keepdims=True"),
        "xp.unique(k), xp.unique(xp.tile(odd, 2)), xp.unique(z), xp.unique(v[:0])",
        "xp.unique(n % 5, True, True, True), xp.unique(xp.tile(odd, 2), return_counts=True)",
        "xp.argsort(k, stable=True), xp.sort(odd), xp.sort(m, None), xp.argsort(m, axis=0)",
        "xp.searchsorted(xp.sort(v), m), xp.searchsorted(k, 2, 'right', xp.argsort(k))",
        "xp.where(m > 0, m, 0), xp.where(k, 1, 2.5), xp.where(k > 0, True, False), xp.where(m > 0)",
        "xp.take(m, [-1, 0], axis=1), xp.take(n, k), xp.take_along_axis(m, xp.argsort(m), axis=1)",
    ],
    "statistics": [
        *each_of("all any max min amax amin sum prod mean std var median", "n"),
        *each_of("all any max min sum prod mean std var median", "n / 2, (0, 2), keepdims=True"),
        *each_of("sum prod mean std var cumsum", "z, axis=0"),
        *each_of("cumsum cumprod diff", "n"),
        *each_of("cumulative_sum cumulative_prod", "m, axis=1, include_initial=True"),
        "xp.std(m, axis=0, correction=1), xp.var(k, ddof=1), xp.sum(k, dtype=xp.float32)",
        "xp.bincount(k), xp.bincount(k, v, 6), xp.bincount(k[:0], minlength=2)",
        "xp.mean([v.sum(), m.max(), 1]), xp.max([[v], [-v]], axis=0)",
        "xp.diff(m, 2, 0, prepend=1, append=m), xp.diff(n > 0), xp.diff(v, n=9), xp.median(odd)",
    ],
    "methods": [
        "n.copy(), n.flatten(), n.T.ravel(), n[:1].squeeze(0), n.swapaxes(0, 1), n.itemsize",
        "m.clip(-1, 1), m.round(1), m.std(0, ddof=1), m.var(), m.cumsum(), m.cumprod(1)",
        "m.dot(v), m.argsort(), m.trace(), m.take(k), k.nonzero(), xp.sort(v).searchsorted(0)",
        "z.real, z.imag, z.conj(), z.mT, complex(z[0, 0]), round(v[2]), float(round(v[3], 2))",
        "np.clip(m, 0, 1), np.round(m), np.std(m), np.cumsum(m), np.argsort(m), np.squeeze(m)",
    ],
}


@pytest.mark.parametrize("group", FUNCTIONS)
def test_functions_give_what_numpys_do(group):
    ours = {"np": np, "xp": xp, **arrays()}
    for text in FUNCTIONS[group]:
        assert_like(eval(text, ours), eval(text, {"np": np, "xp": np, **HOSTS}), text)


def test_a_range_of_floats_has_numpys_bits():
    for ends in [(1, 2, 0.1), (0, 1, 0.1), (100, -3, -0.7), (1e308, 1.5e308, 1e308)]:
        assert xp.arange(*ends).tolist() == np.arange(*ends).tolist()


def test_an_element_serves_python_as_numpys_scalar_does():
    k = xp.asarray(HOSTS["k"])
    assert Counter(k * 1) == {3: 1, 0: 1, 2: 2} and math.trunc(k.mean()) == 1
    assert type([7] * k.max()) is list and ([7] * k.max(), k[2] * (1, 2)) == ([7] * 3, (1, 2) * 2)
    assert (k[:1] * [7]).tolist() == (xp.asarray(3) * [7]).tolist() == [21]
    for unhashable in (k, xp.zeros(())):
        with pytest.raises(TypeError, match="unhashable"):
            hash(unhashable)


def test_arrays_in_a_list_are_not_fetched(monkeypatch):
    texts = [
        "m[:2, :2] + [v[0], v[1]], [v[:2], [1, v[3]]] @ m[:2], (k > 0)[:2] + [v[0] > 0, False]",
        "m[[k[1], k[2]]], m[:, (k[0], 1)], v + range(4)",
        "xp.where(k[:2], [v[0], 1], [2, v[1]]), xp.take(v, [k[0]]), xp.clip(v[:1], [v[1]], 1)",
        "xp.shape([v, v]), xp.zeros_like([v, v]), xp.maximum([v], [-v]), xp.split(v, 2)",
    ]
    ours, calls = {"xp": xp, **{name: x * 1 for name, x in arrays().items()}}, Calls(monkeypatch)
    results = [eval(text, ours) for text in texts]
    lazy = [ours["v"][0], 1]
    xp.random.normal(lazy, lazy), xp.random.choice(lazy, p=lazy), xp.result_type(lazy)
    assert calls.take() == []
    for got, text in zip(results, texts, strict=True):
        assert_like(got, eval(text, {"xp": np, **HOSTS}), text)


def test_floor_division_with_an_infinity_is_as_the_standard_prefers():
    x = xp.asarray([np.inf, -np.inf, 7, -7], xp.float16)
    assert str(x // -2) == str(xp.floor_divide(x, xp.full_like(x, -2))) == "[-inf  inf  -4.   3.]"
    assert (str(x // np.inf), str(7 // x)) == ("[nan nan  0. -0.]", "[ 0. -0.  1. -1.]")
    assert (x // 2).dtype == xp.float16 and str(xp.arange(-1, 1) // np.inf) == "[-0.  0.]"


MISTAKES = [
    ("m + k[:3]", ValueError, "do not broadcast"),
    ("xp.sum(m, axis=2)", IndexError, "axis 2 is out of range"),
    ("xp.flip(m, 2)", ValueError, "axis 2 is out of range"),
    ("xp.zeros((2, -1))", ValueError, "negative"),
    ("xp.zeros(2.5)", TypeError, "must be an integer"),
    ("xp.reshape(m, 5)", ValueError, "12 elements"),
    ("xp.reshape(m.T, 12, copy=False)", ValueError, "without a copy"),
    ("xp.asarray([1], copy=False)", ValueError, "without a copy"),
    ("xp.asarray(m, dtype=xp.int8, copy=False)", ValueError, "needs a copy"),
    ("xp.asarray([[1], [1, 2]])", ValueError, "inhomogeneous"),
    ("xp.asarray([300], dtype=xp.uint8)", OverflowError, "300"),
    ("k + 300", OverflowError, "300 is out of range"),
    ("xp.bitwise_and(m, 1)", TypeError, "no bit operations"),
    ("xp.concat([])", ValueError, "at least one"),
    ("xp.stack([m, v])", ValueError, "differ"),
    ("xp.squeeze(m, 0)", ValueError, "extent 1"),
    ("xp.split(v, 3)", ValueError, "equal parts"),
    ("xp.tensordot(m, m, 1)", ValueError, "do not match"),
    ("xp.vecdot(m, v[:1])", ValueError, "4 and 1"),
    ("xp.arange(0, 1, 0)", ZeroDivisionError, "must not be 0"),
    ("xp.arange(xp.inf)", ValueError, "cannot be counted"),
    ("xp.linspace(0, 1, -1)", ValueError, "negative"),
    ("xp.ones(1, device='gpu')", ValueError, "not a device"),
    ("xp.bincount(n.ravel())", ValueError, "negative"),
    ("xp.max(v[:0])", ValueError, "empty"),
    ("v.mT", ValueError, "out of range"),
    ("xp.take(v, k + 1).numpy()", IndexError, "4"),
]


def test_a_mistake_is_also_of_numpys_kind():
    names = {"xp": xp, **arrays()}
    for text, kind, cause in MISTAKES:
        with pytest.raises(kind, match=cause) as caught:
            eval(text, names)
        again = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(again, tensord.Error) and isinstance(again, kind), text
        assert (again.message, again.reason) == (caught.value.message, caught.value.reason)


def test_creation_sends_no_elements_and_waits_for_a_read(monkeypatch):
    xp.zeros(1)
    calls, side = Calls(monkeypatch), 1000
    x = xp.tril(xp.ones((side, side))) + xp.eye(side) * xp.linspace(0, 2, side) + xp.arange(side)
    assert calls.take() == []
    assert float(x.sum()) == pytest.approx(side**3 / 2 + 1.5 * side, rel=1e-12)
    (run,) = calls.sent
    assert len(run.message) < 4096


def test_a_long_array_prints_as_in_numpy_from_its_corners(td, monkeypatch):
    fetched, read = [], tensord.Array.numpy
    monkeypatch.setattr(tensord.Array, "numpy", lambda x: fetched.append(x.size) or read(x))
    for shape in [(), (0, 3), (2, 3), (1001,), (7, 200), (40, 2, 50)]:
        host = (np.arange(np.prod(shape)) / 8).astype(np.float32).reshape(shape)
        x = xp.asarray(host) * 1
        assert (str(x), repr(x)) == (str(host), repr(host).replace("array", "Array"))
    assert max(fetched) == 7 * 2 * 7
    assert repr(xp.ones(1, device="cpu")) == "Array([1.], dtype=float64, device='cpu')"
    td.rm(x := td.put([1]))
    assert "int64 (1,) that cannot be read: this array was removed" in repr(x)


def test_dlpack_leads_to_a_copy_on_the_host():
    x = xp.arange(6.0).reshape(2, 3).T
    host = np.from_dlpack(x)
    assert np.array_equal(host, np.arange(6.0).reshape(2, 3).T)
    assert xp.from_dlpack(x) is x and xp.from_dlpack(x, copy=True) is not x
    for options in ({"copy": False}, {"dl_device": (2, 0)}):
        with pytest.raises(BufferError):
            x.__dlpack__(**options)


def test_a_device_is_stable_and_leads_to_its_client(td, daemon):
    info = xp.__array_namespace_info__()
    assert (info.default_device(), info.devices()) == ("auto", ["auto", "cpu"])
    x = xp.ones(3)
    assert x.__array_namespace__() is xp and x.to_device(x.device) is x
    assert x.device == (x + 1).device == (x + 1).keep().device == "auto"
    y = x.to_device("cpu")
    assert y.device == (y * x)[1:].device == xp.zeros_like(y).device == td.op("exp", y).device
    assert (y.device, y.resident_on, (y + x).tolist()) == ("cpu", None, [2, 2, 2])
    with tensord.connect(daemon.address) as other:
        far = other.put([1.0, 2.0])
        near = xp.stack([[0, 1], xp.arange(2, device=far.device), xp.exp(far * 0)])
        assert other.get(near).tolist() == [[0, 1], [0, 1], [1, 1]]
        with pytest.raises(ValueError, match="another client"):
            far + x[0]


def test_the_examples_in_the_docs():
    results = doctest.testfile(str(ROOT / "docs" / "array-api.md"), module_relative=False)
    assert results.attempted > 0 and results.failed == 0


def test_importing_does_not_connect_and_the_first_array_does(daemon, tmp_path):
    script = f"""
import os
os.environ["TENSORD_ADDR"] = "unix:{tmp_path}/none"
import tensord.array_api as xp
assert xp.finfo(xp.float32).bits == 32
os.environ["TENSORD_ADDR"] = "{daemon.address}"
assert int(xp.sum(xp.arange(5))) == 10
"""
    subprocess.run([sys.executable, "-c", script], check=True)
