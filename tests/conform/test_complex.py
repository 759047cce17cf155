"""Complex numbers against NumPy, and against the special cases of the array API standard."""

import itertools

import numpy as np
import pytest
import tensord

from conform import complex_numbers as oracle
from conform import dtypes
from conform.complex_numbers import C64, C128, COMPLEX, edges, error_in_ulp, finite, pair, parts
from conform.dtypes import ALL, BF16, F16, F32, F64
from conform.expected import Expected

inf, nan = np.inf, np.nan
each_dtype = pytest.mark.parametrize("dtype", COMPLEX, ids=dtypes.name)


def assert_bits(got, want, request=""):
    want = np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), request
    if got.dtype.kind == "c":
        got, want = parts(got), parts(want)
    Expected(want).check(got, request)


def whole(dtype, *shape):
    """Their sums and products are exact, and have no part that is zero."""
    rng = np.random.default_rng(shape)
    return pair(*rng.integers(1, 9, (2, *shape)), dtype)


@each_dtype
def test_what_works_part_by_part_has_numpys_bits(td, dtype):
    z = edges(dtype)
    for op, function in oracle.PART_BY_PART.items():
        inputs = (z[:, None], z[::5]) if op in oracle.BINARY else (z,)
        assert_bits(td.call(op, *inputs), function(*inputs), op)
    assert_bits(td.call("complex", z.real, z.imag), z)
    assert_bits(td.call("where", z.real > 0, z, z[::-1]), np.where(z.real > 0, z, z[::-1]))
    for to in (bool, *COMPLEX):
        assert_bits(td.call("cast", z, dtype=to), z.astype(to))


def check_bound(td, registry, op, dtype):
    function, *bounds = oracle.BOUNDED[op]
    (claim,) = (each for each in registry[op].dtypes if each.dtype == dtypes.name(dtype))
    assert (claim.max_ulp, claim.exact) == (bounds[dtype == C128], False)
    z = finite(dtype)
    inputs = [z]
    if op in oracle.BINARY:
        other = np.resize(finite(dtype, seed=1), len(z))
        inputs = [np.tile(z, 2), np.concatenate([other, np.roll(other, len(z) // 3)])]
    ideal = function(*(each.astype(np.clongdouble) for each in inputs))
    error = error_in_ulp(td.call(op, *inputs), ideal)
    worst = np.argmax(error)
    assert error[worst] <= claim.max_ulp, [each[worst] for each in inputs]


@each_dtype
@pytest.mark.parametrize("op", ["mul", "div", "abs"])
def test_arithmetic_keeps_its_bound_over_the_whole_range(td, registry, op, dtype):
    check_bound(td, registry, op, dtype)


@each_dtype
@pytest.mark.parametrize("op", oracle.BOUNDED)
@pytest.mark.validation  # One loop serves every instruction set.
def test_a_function_keeps_its_bound_over_the_whole_range(td, registry, op, dtype):
    check_bound(td, registry, op, dtype)


@pytest.mark.parametrize("op", [*oracle.SPECIAL, *oracle.CIRCULAR])
@pytest.mark.validation
def test_the_special_cases(td, op):
    rows = oracle.special_cases(op)
    table = np.array(rows, F64)
    either = np.array([[isinstance(x, oracle.Either) for x in row[2:]] for row in rows])
    for dtype in COMPLEX:
        z = pair(table[:, 0], table[:, 1], dtype)
        got = parts(td.call(op, z))
        want = table[:, 2:].astype(got.dtype)
        Expected(want).check(np.where(either, np.copysign(got, want), got), op, [z[:, None]])


@each_dtype
def test_the_special_cases_of_arithmetic(td, dtype):
    z = edges(dtype)
    size = td.call("abs", z)
    assert_bits(size[np.isinf(z)], np.full(np.isinf(z).sum(), inf, size.dtype))
    assert np.isnan(size[np.isnan(z) & ~np.isinf(z)]).all()
    assert_bits(size[z.imag == 0], abs(z.real[z.imag == 0]))
    for divisor in (1, -3, 0.0):
        assert_bits(td.call("div", z, divisor), pair(z.real / divisor, z.imag / divisor, dtype))
    assert td.call("div", np.array(1 + 2j, dtype), complex(inf, 1)) == 0


@each_dtype
@pytest.mark.validation
def test_pow(td, dtype):
    rng = np.random.default_rng(5)
    a = (pair(*rng.normal(size=(2, 400))) * np.exp(rng.uniform(-5, 5, 400))).astype(dtype)
    b = np.concatenate([pair(*rng.normal(0, 4, (2, 200))), rng.integers(-110, 110, 200)])
    b = b.astype(dtype)
    error = error_in_ulp(td.call("pow", a, b), oracle.precise_power(a, b))
    assert (error <= 8 * (1 + abs(b) * (1 + abs(np.log(a))))).all()

    z = edges(dtype)
    assert_bits(td.call("pow", z, 0), np.ones_like(z))
    assert_bits(td.call("pow", z, 1), z)
    bases, powers = np.array([1j, 1 + 1j, 2j, 0, 0], dtype), np.array([2, 8, -2, 3, 1 + 1j], dtype)
    assert td.call("pow", bases, powers).tolist() == [-1, 16, -0.25, 0, 0]
    assert np.isinf(td.call("pow", np.array(0, dtype), -1))


@each_dtype
def test_reductions_and_scans(td, dtype):
    z = whole(dtype, 5, 300, 16)
    units = (1j ** z.real.astype(int)).round().astype(dtype) * np.where(z.imag > 7, 1 + 1j, 1)
    units = units.astype(dtype)[:, :20]
    for axis in (None, 0, 1, 2, (0, 2)):
        assert_bits(td.call("sum", z, axis=axis), z.sum(axis))
        total, count = z.sum(axis), z.size // np.size(z.sum(axis))
        want = pair(total.real / count, total.imag / count, dtype)
        assert_bits(td.call("mean", z, axis=axis), want)
    for axis in (0, 1, 2):
        assert_bits(td.call("cumulative_sum", z, axis=axis), z.cumsum(axis))
        assert np.array_equal(td.call("prod", units, axis=axis), units.prod(axis))
        got = td.call("cumulative_prod", units, axis=axis, include_initial=True)
        assert np.array_equal(got, np.cumulative_prod(units, axis=axis, include_initial=True))
    odd = np.array([complex(inf, 1), 3j], dtype)
    assert_bits(td.call("mean", odd), np.array(complex(inf, 2), dtype))
    assert_bits(td.call("cumulative_prod", odd)[:1], odd[:1])
    assert_bits(td.call("mean", odd[:0]), pair(nan, nan, dtype))
    assert td.call("prod", odd[:0]) == 1
    assert td.call("all", np.array([1j, 1], dtype))
    assert td.call("any", np.array([[0, 1j], [0, 0]], dtype), axis=1).tolist() == [True, False]
    assert_bits(td.call("sum", z.real, dtype=dtype), z.real.sum().astype(dtype))


@each_dtype
def test_matmul(td, dtype):
    pairs = [((7, 33), (33, 65)), ((9,), (9,)), ((2, 1, 5, 8), (4, 8, 6)), ((3, 8), (8,))]
    for a, b in ((whole(dtype, *x), whole(dtype, *y) + 1) for x, y in pairs):
        assert np.array_equal(td.call("matmul", a, b), a @ b)
        assert np.array_equal(td.call("matmul", a.real, b), a.real @ b)
        assert np.array_equal(td.call("matmul", a, b.imag), a @ b.imag)
    a, bias, residual = whole(dtype, 6, 6), whole(dtype, 6), whole(dtype, 6, 1)
    assert np.array_equal(td.call("matmul", a, a, bias, residual), a @ a + bias + residual)
    assert np.array_equal(td.call("matmul", a[:, :0], a[:0], bias), 0 * a + bias)
    x = td.put(a)
    assert np.array_equal((x.T[::-1] @ x[:, ::2]).numpy(), a.T[::-1] @ a[:, ::2])
    assert np.array_equal((x[1:, 1:] @ x.T[1:]).numpy(), a[1:, 1:] @ a.T[1:])


@each_dtype
def test_moving_elements(td, dtype):
    z, picks = edges(dtype).reshape(18, 18), np.array([3, -1, 3, 0])
    assert_bits(td.call("permute_dims", z), z.T)
    assert_bits(td.call("take", z, picks, axis=1), z[:, picks])
    assert_bits(td.call("compress", z, z.real > 0), z[z.real > 0])
    assert_bits(td.call("nonzero", z), np.array(z.nonzero()))
    assert_bits(td.call("concat", z, z.real), np.concatenate([z, z.real]))
    want = np.pad(z, ((1, 0), (2, 3)), constant_values=1 - 2j)
    assert_bits(td.call("pad", z, 1 - 2j, before=[1, 2], after=[0, 3]), want)
    for combine, function in (("add", np.add), ("mul", np.multiply)):
        x, updates = whole(dtype, 5), whole(dtype, 4)
        got = td.call("scatter", x, picks, updates, combine=combine)
        function.at(x, picks, updates)
        assert np.array_equal(got, x)


@each_dtype
def test_a_long_chain_of_weak_scalars(td, dtype):
    want = whole(dtype, 70)
    x = td.put(want)
    for step in range(40):
        number = complex(step, -1)
        x, want = td.op("where", True, x + number, -number), want + number
    assert_bits(x.numpy(), want)


@pytest.mark.validation
def test_promotion(td):
    def result(op, *inputs):
        return td.call(op, *inputs, dry_run=True).dtype

    for real, z in itertools.product(ALL, COMPLEX):
        x = np.ones(1, real)
        assert result("add", x, np.ones(1, z)) == (C128 if real == F64 else z), real
        narrow = real in (F16, BF16, F32) or real.itemsize <= 2
        assert result("add", x, 1j) == result("complex", x, x) == (C64 if narrow else C128), real
        assert_bits(td.call("cast", x, dtype=z), np.ones(1, z))
    for z, weak in itertools.product(COMPLEX, (True, 2**63, 0.1, 0.1j)):
        assert result("true_div", np.ones(1, z), weak) == z
    assert result("add", np.ones(1, C64), np.ones(1, C128)) == result("mul", 2, 1j) == C128
    assert_bits(td.call("complex", np.array(2049, np.int16), np.array(1, F16)), C64.type(2049 + 1j))


@pytest.mark.validation
def test_every_other_op_refuses(td, registry):
    takes = {*oracle.BOUNDED, *oracle.PART_BY_PART, "pow", "where", "cast", "scale", "matmul"}
    for op in ("add", "sub", "mul", "div"):
        takes |= {f"{op}_scalar", f"scalar_{op}"}
    takes |= {"sum", "mean", "prod", "any", "all", "cumulative_sum", "cumulative_prod"}
    takes |= {"nonzero", "compress", "unique_values"}
    moves = {name for name, op in registry.items() if op.category in ("view", "indexing")}
    for name, op in registry.items():
        listed = {each.dtype for each in op.dtypes} & {"c64", "c128"}
        assert listed == ({"c64", "c128"} if name in takes | moves else set()), name
        if not listed and op.category != "creation" and not any(attr.required for attr in op.attrs):
            inputs = [np.ones(2, C64) for each in op.inputs if not each.optional]
            with pytest.raises(tensord.Error, match=f"{name}: takes no complex numbers.* is c64"):
                td.call(name, *inputs)


Z = np.ones((2, 2), C64)
REFUSALS = [
    ("cast", [Z], {"dtype": "f32"}, "c64 to f32 would drop the imaginary part; take the op real"),
    ("cast", [1j], {"dtype": "i8"}, "would drop the imaginary part"),
    ("sum", [Z], {"dtype": "f64"}, "would drop the imaginary part"),
    ("cumulative_sum", [Z[0]], {"dtype": "f32"}, "would drop the imaginary part"),
    ("less", [Z.real, 1 - 2j], {}, r"input b is 1-2j; take real, imag or abs"),
    ("scatter", [Z.real, [0], 1j], {"combine": "maximum"}, "have no order"),
    ("matmul", [Z, Z], {"activation": "relu"}, "an activation needs floats"),
    ("take", [Z, Z], {}, "indices must be integers, got c64"),
    ("where", [1j, Z, Z], {}, "condition must be bool"),
    ("sum", [Z, 0j], {}, "an axis must be an integer"),
    ("sum", [Z], {"axis": [0j]}, "an axis must be an integer"),
    ("fused_scale_add", [Z.real, Z.real], {"alpha": 1j}, "alpha.* must be real"),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "message"), REFUSALS)
@pytest.mark.validation
def test_a_refusal_names_its_cause(td, op, inputs, attrs, message):
    with pytest.raises(tensord.Error, match=message):
        td.call(op, *inputs, **attrs)
    with pytest.raises(tensord.Error, match=op):
        td.op(op, *inputs, **attrs)


@pytest.mark.validation
def test_exact_looks_at_both_parts(td):
    td.call("where", True, Z, 0.5 + 2j, require="exact")
    td.call("cast", Z, dtype=C128, require="exact")
    for op, *inputs in (("where", True, Z, 0.5 + 0.1j), ("abs", Z), ("add", Z, Z), ("sign", Z)):
        with pytest.raises(tensord.Error, match="requires exact"):
            td.call(op, *inputs, require="exact")
