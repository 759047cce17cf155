"""The operators and methods of lazy arrays mean what NumPy's do."""

import copy
import operator
import pickle
import random

import ml_dtypes
import numpy as np
import pytest
import tensord
from harness.watch import failure

GRID = np.arange(-7, 17).reshape(2, 3, 4)
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
ARITHMETIC = [operator.add, operator.sub, operator.mul]
DIVISIONS = [operator.truediv, operator.floordiv, operator.mod]


@pytest.fixture(scope="module")
def td(daemon):
    with tensord.connect(daemon.address) as client:
        yield client


def assert_same(lazy, wanted, note=""):
    assert isinstance(lazy, tensord.Array), note
    assert (lazy.dtype, lazy.shape) == (wanted.dtype, wanted.shape), note
    np.testing.assert_array_equal(lazy.numpy(), wanted, str(note), strict=True)


@pytest.mark.parametrize("function", [*ARITHMETIC, *DIVISIONS, operator.pow, *COMPARISONS])
def test_an_operator_takes_anything_on_either_side(td, function):
    a = np.array([[1, 2, 4], [8, 2, 1]])
    x = td.put(a)
    for other in (2, 2.0, np.int32(2), np.float64(2), [2, 1, 3], np.array([[3], [1]])):
        assert_same(function(x, other), function(a, other), other)
        assert_same(function(other, x), function(other, a), other)
    assert_same(function(x, x), function(a, a))


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow"])
def test_an_in_place_operator_keeps_the_dtype_and_changes_no_earlier_expression(td, name):
    function, other = getattr(operator, name), np.array([2, 1, 2])
    for dtype in (np.float32, ml_dtypes.bfloat16, *([] if name == "itruediv" else [np.int8])):
        a = np.array([[1, 2, 4], [8, 2, 1]], dtype)
        x, wide = td.put(a), other if dtype is np.int8 else other.astype(float)
        earlier = -x
        assert function(x, wide) is x
        assert_same(x, function(a.astype(wide.dtype), wide).astype(dtype), dtype)
        assert_same(earlier, -a)
    assert_same(function(td.put(3), other * 1.0), function(np.int64(3), other * 1.0))


MEANINGS = [
    "-x",
    "+x",
    "abs(x)",
    "abs(x > 0)",
    "divmod(x, 3)[0] - divmod(40, abs(x) + 1)[1]",
    "(x > 0) + (x % 2 == 0)",
    "(x > 0) * (x % 2 == 0)",
    "(x > 0) + 1",
    "((x > 0) & (x < 9) | (x == -7)) ^ ~(x % 2 == 0)",
    "np.array([True, False, True, True]) & (x > 0)",
    "(x & 6 | 9 & x) ^ ~x ^ [1, 2, 4, 8]",
    "(x << 3) + (x >> 1) + (1 << abs(x)) + (np.int64(-9999) >> abs(x))",
    "np.invert(np.left_shift(x, 2)) + np.right_shift(x, 2)",
    "(x + 0).__iand__(7).__ior__(16).__ixor__(3).__ilshift__(2).__irshift__(1)",
    "x @ x[0].T",
    "[1, 2, 3] @ x @ np.arange(4)",
    "np.ones((5, 3)) @ x.astype(float)",
    "np.matmul(x[0, 0], x[1, 1])",
    "(x > 3) @ (x[0].T < 0)",
    "(x + 0).__imatmul__(x[0].T @ x[1])",
    "x.astype('uint8') < 300",
    "x.astype('f4') + x.astype('u1')",
    "x.mean(0, 'f4') + x.sum(0, 'i2')",
    "x.mean()",
    "x.astype(np.int8).mean(axis=(0, 2), keepdims=True)",
    "(x > 0).mean(1)",
    "x.mean(2, dtype=np.int32)",
    "x.astype(np.float32).mean(0)",
    "(x > 0).sum()",
    "x.astype(np.uint8).sum(-1)",
    "x.sum((), np.float32)",
    "x.prod(axis=0, dtype=np.int8)",
    "x.max(1, keepdims=True) - x.min()",
    "(x * x).argmin() + x.argmax(axis=-2, keepdims=True)",
    "x.argmax(keepdims=True)",
    "x.any(0) != x.all(0)",
    "x.astype(float).astype(bool)",
    "x.reshape(-1)",
    "x.reshape(4, -1).T",
    "x.reshape([1, 24])",
    "x[0, 0, :1].reshape(())",
    "x.transpose(1, 2, 0)",
    "x.transpose((0, -1, 1)).transpose()",
    "x[1, 2, 3].T",
    "x[()]",
    "x[..., None, ::-1]",
    "x[np.int8(-1), 5:, 10**30 :: -(10**30)]",
    "x[:, -100::-1]",
    "np.sum(x, axis=1) + np.mean(x) + np.max(x) + np.argmin(x)",
    "np.transpose(np.reshape(x, (6, 4)))",
    "np.sqrt(np.maximum(x, 0))",
]


@pytest.mark.parametrize("text", MEANINGS)
def test_numpy_meaning(td, text):
    wanted = np.asarray(eval(text, {"np": np, "x": GRID}))
    assert_same(eval(text, {"np": np, "x": td.put(GRID)}), wanted)


def test_what_numpy_alone_can_do_reads_the_array(td):
    x, total = td.put(GRID), np.ones(GRID.shape)
    total += x * 2
    assert type(total) is np.ndarray and np.array_equal(total, GRID * 2 + 1)
    assert np.array_equal(np.sin(x), np.sin(GRID))
    assert np.array_equal(np.add.accumulate(x), np.add.accumulate(GRID))
    assert np.asarray(x + 1, np.float32).dtype == np.float32


def test_conversions(td):
    x = td.put(GRID)
    assert (x.ndim, x.size, x.nbytes, len(x)) == (3, 24, 192, 2)
    assert (float(x.mean()), int(x.sum()), x.max().item()) == (4.5, 108, 16)
    assert bool(x.any()) and not x.all()
    assert "abcdefghijklmnopq"[x.max()] == "q"
    assert [row.tolist() for row in x] == GRID.tolist()
    assert 16 in x and 17 not in x and "a" not in x
    assert (f"{x.mean():.2f}", str(x + 0)) == ("4.50", str(GRID))
    assert float(x.astype(ml_dtypes.bfloat16).max()) == 16
    for other in (copy.copy(x), copy.deepcopy([x])[0]):
        other += 1
        assert_same(other - 1, GRID)
    assert_same(x, GRID)
    assert operator.eq(x, None) is False


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("x + np.ones(3)", tensord.Error, r"add: shapes \[2,3,4\] and \[3\] do not broadcast"),
        ("x < 1j", tensord.Error, "less: takes no complex numbers"),
        ("x * 2**64", tensord.Error, "does not fit in 64 bits"),
        ("x.astype('i8')", tensord.Error, "int64 to NumPy and int8 to tensord"),
        ("np.sum(x, dtype='u8')", tensord.Error, "uint64 to NumPy and uint8 to tensord"),
        ("x.__itruediv__(2)", tensord.Error, "in-place operator cannot turn int64"),
        ("(x > 0).__iadd__(1)", tensord.Error, "in-place operator cannot turn bool"),
        ("x[0].__iadd__(x)", tensord.Error, r"\(3, 4\) into int64 \(2, 3, 4\)"),
        ("td.ops(3)", tensord.Error, "name: expected a string"),
        ("td.op('cast', x, dtype='i8') + 128", tensord.Error, "128 is out of range for i8"),
        ("x & 1.5", tensord.Error, "no bit operations"),
        ("x @ x", tensord.Error, "inner extent .4 against 3"),
        ("x @ 2", tensord.Error, "must be a tensor"),
        ("x.sum(3)", tensord.Error, "axis 3 is out of range"),
        ("x.sum(out=np.ones(1))", tensord.Error, "out is not supported"),
        ("np.add(1, 2, out=x)", tensord.Error, "out is not supported"),
        ("x.reshape(5, -1)", tensord.Error, "24 elements"),
        ("x.astype('f128')", tensord.Error, "unknown dtype"),
        ("td.op('gelo', x)", tensord.Error, "gelu"),
        ("td.op('gelu', x, device='cpu')", tensord.Error, "takes no device"),
        ("x[2]", IndexError, "index 2 is out of bounds for axis 0 with size 2"),
        ("x[0, -4]", tensord.Error, "index -4 is out of bounds for axis 1"),
        ("x[0, 0, 0, 0]", IndexError, "too many indices"),
        ("x[..., ...]", IndexError, "single ellipsis"),
        ("x[::0]", IndexError, "cannot be zero"),
        ("x[0.5:]", IndexError, "must be integers"),
        ("x['a']", IndexError, "got str"),
        ("x + 'a'", TypeError, "unsupported operand"),
        ("bool(x)", ValueError, "not one number"),
        ("float(x)", TypeError, "not one number"),
        ("len(x.sum())", TypeError, "rank 0"),
        ("hash(x)", TypeError, "unhashable"),
        ("pickle.dumps(x)", TypeError, "cannot be pickled"),
    ],
)
def test_a_mistake_is_raised_at_its_line(td, text, kind, cause):
    with pytest.raises(kind, match=cause):
        eval(text, {"np": np, "pickle": pickle, "td": td, "x": td.put(GRID)})


def test_arrays_of_two_clients_do_not_mix(td, daemon):
    with tensord.connect(daemon.address) as other:
        x, y = td.put(GRID), other.put(GRID)
        for work in (lambda: x + y, lambda: td.get(y), lambda: td.put(y), lambda: td.rm(y)):
            assert failure(work, "another client")[0] == "INVALID_ARGUMENT"


def random_index(rng, shape):
    def item(extent):
        if extent and rng.random() < 0.25:
            return rng.randrange(-extent, extent)
        start, stop = (rng.choice([None, None, None, rng.randint(-6, 6)]) for _ in range(2))
        return slice(start, stop, rng.choice([None, None, 2, -1, -2]))

    items = [item(extent) for extent in shape]
    if rng.random() < 0.5:
        start = rng.randint(0, len(items))
        items[start : rng.randint(start, len(items))] = [...]
    if rng.random() < 0.3:
        items.insert(rng.randint(0, len(items)), None)
    return tuple(items)


def random_step(rng, a, b, floats):
    """A function of two arrays like these, whose every bit NumPy and the daemon agree on."""
    number = rng.choice([2, -3, 7] if a.dtype.kind != "f" else [2, 0.1, -1.5])
    axes = tuple(rng.sample(range(a.ndim), a.ndim))
    some = {"axis": axes[: rng.randint(0, 2)], "keepdims": rng.random() < 0.5}
    one = {"axis": rng.choice([None, *axes]), "keepdims": rng.random() < 0.5}
    index, compare = random_index(rng, a.shape), rng.choice(COMPARISONS)
    combine, divide = rng.choice(ARITHMETIC), rng.choice(DIVISIONS[a.dtype.kind != "f" :])
    steps = [
        lambda x, _: x[index],
        lambda x, _: x.transpose(axes),
        lambda x, _: x.T.reshape(a.shape),
        lambda x, _: x.astype(floats),
        lambda x, _: compare(x, number),
        lambda x, _: x.any(**some) ^ x.all(**some),
    ]
    if a.size:
        steps += [lambda x, _: x.max(**some), lambda x, _: x.argmin(**one)]
    if a.dtype.kind != "f":
        steps += [lambda x, _: x.sum(**some), lambda x, _: x.prod(**some) ** 2]
    if a.dtype.kind != "b":
        steps += [
            lambda x, _: -abs(x),
            lambda x, _: combine(number, x),
            lambda x, _: divide(x, number),
        ]
    pairs = zip(a.shape[::-1], b.shape[::-1], strict=False)
    if a.dtype == b.dtype != bool and all(m == n or 1 in (m, n) for m, n in pairs):
        steps += [compare, *[combine] * 8]
    return rng.choice(steps)


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(td, seed):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    for trial in range(40):
        floats = rng.choice([np.float32, np.float64])
        dtype, shape = rng.choice([floats, np.int64]), rng.choices([1, 2, 3, 5, 17], k=3)
        hosts = [(values.normal(size=shape[i:]) * 9).astype(dtype) for i in (0, 0, 1)]
        pool = [(td.put(a), a) for a in hosts]
        for _ in range(20):
            (x, a), (y, b) = rng.choice(pool[-4:]), rng.choice(pool)
            step = random_step(rng, a, b, floats)
            with np.errstate(all="ignore"):
                pool.append((step(x, b if rng.random() < 0.2 else y), np.asarray(step(a, b))))
        chosen = [pool[-1], *rng.sample(pool, 3)]
        for got, (_, wanted) in zip(td.get(*(x for x, _ in chosen)), chosen, strict=True):
            np.testing.assert_array_equal(got, wanted, f"trial {trial}", strict=True)
        assert all((x.dtype, x.shape) == (a.dtype, a.shape) for x, a in pool)
