"""What tensorctl prints, beside NumPy. A mock sends the inputs back, so one run prints many."""

import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from harness.mock import Mock
from harness.tensorctl import NUMPY_DTYPES, Tensorctl, assert_same

SHAPES = [(), (0,), (2, 0), (1,), (7,), (40,), (3, 30), (2, 3, 4), (2, 1, 2, 2), (1000,), (1001,)]
SHAPES += [(40, 30), (3, 400), (400, 3), (11, 10, 10)]


def samples(dtype):
    rng = np.random.default_rng(7411)
    for shape in SHAPES:
        size = int(np.prod(shape))
        if dtype.kind == "b":
            yield np.asarray(rng.random(shape) < 0.5)
            continue
        yield np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).reshape(shape)
        yield np.asarray(rng.integers(0, 100, shape)).astype(dtype)
        if dtype.kind == "f":
            yield np.asarray(rng.uniform(-2, 2, shape)).astype(dtype)
            yield np.asarray(rng.uniform(1, 9, shape).round(2)).astype(dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        edges = [0.0, -0.0, 0.1, 1e-4, 9e-5, 999, 1000, 1001, np.nan, np.inf, -np.inf]
        edges += [limits.max, limits.tiny, limits.smallest_subnormal, limits.eps]
        edges += [x for x in (999999, 1e6, 99999999, 1e8, 1e15, 1e16) if x < float(limits.max)]
        for edge in edges:
            yield from (np.array(edge, dtype), np.array([edge], dtype), np.array([1, edge], dtype))


def printed(folder, arrays, *flags):
    safetensors.numpy.save_file({str(i): a for i, a in enumerate(arrays)}, folder / "all")
    with Mock() as mock:
        inputs = [f"all:{i}" for i in range(len(arrays))]
        return Tensorctl(mock.address, folder)("run", "echo", *inputs, *flags)


@pytest.mark.parametrize("name", ["bool", "i8", "i64", "u64", "f16", "f32", "f64"])
def test_a_result_prints_as_numpy_prints_it(tmp_path, name):
    if name in ("f16", "f32") and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("NumPy before 2.3 goes over to exponents at other magnitudes")
    arrays = list(samples(NUMPY_DTYPES[name]))
    results = f"\n{printed(tmp_path, arrays)}".removesuffix("\n").split(f"\n{name} ")[1:]
    for array, result in zip(arrays, results, strict=True):
        assert result == f"{list(array.shape)}".replace(" ", "") + f"\n{array!s}"


def test_bf16_prints_the_fewest_digits_that_tell_it_apart(tmp_path):
    array = np.array([0.1, 3.14159, -2], ml_dtypes.bfloat16)
    assert printed(tmp_path, [array]) == "bf16 [3]\n[ 0.1   3.14 -2.  ]\n"


def test_json_loses_nothing(tmp_path):
    rng = np.random.default_rng(7411)
    arrays = [np.array([[True], [False]]), np.array([-0.0, np.inf, -np.inf, np.nan])]
    for dtype in NUMPY_DTYPES.values():
        if dtype.kind != "b":
            array = np.frombuffer(rng.bytes(2000 * dtype.itemsize), dtype)
            with np.errstate(invalid="ignore"):
                arrays.append(array[~np.isnan(array)])

    def refuse(constant):
        pytest.fail(f"{constant} is not JSON")

    for array, line in zip(arrays, printed(tmp_path, arrays, "--json").splitlines(), strict=True):
        tensor = json.loads(line, parse_constant=refuse)
        assert list(tensor) == ["dtype", "shape", "values"]
        values = [float(v) if isinstance(v, str) else v for v in tensor["values"]]
        got = np.array(values, NUMPY_DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
        assert_same(got, array)
